/* Checks a spec, and works out its threads, registers and shared memory. */
#include "kernels_spec/gemm/gemm.h"

#include <stdio.h>

enum {
    MOST_WARPS = 16,
    MOST_STAGES = 32,
    MOST_CLUSTER = 8,
    MOST_SUMS = 192,                  /* of a thread */
    PIECE_BYTES = 16,                 /* one cp.async, and one row of an ldmatrix */
    QUARTER_REGISTERS = 512,          /* for each lane of one of an SM's four schedulers */
    HOPPER_SHARED_BYTES = 227 * 1024, /* what sm_90a allows a block */
    /* What a team takes of that, beside its stages. */
    BARRIER_PAIR_BYTES = 16,
    CHUNK_BYTES = PTX_MATRIX_STORE_ROWS * SLAB_BYTES,
    MOST_CHUNKS = 4,
    CHUNK_ALIGN = 1024
};

static bool is_power_of_two(uint32_t n)
{
    return n && !(n & (n - 1));
}

/* A tile of fewer rows than a wgmma has. The others multiply whatever lies after A, and are not
 * stored: that is quicker than having a tensor copy fill them with zeros. */
static bool is_short(const ptx_gemm_spec *s)
{
    return s->engine == PTX_GEMM_WGMMA && s->warps_m == GROUP_WARPS && s->tile_m < GROUP_ROWS;
}

static const char *check_ranges(const ptx_gemm_spec *s)
{
    if (s->type > PTX_GEMM_F16)
        return "the type is none of f32, tf32, bf16 and f16";
    if (s->layout > PTX_GEMM_TT)
        return "the layout is none of nn, nt, tn and tt";
    if (s->engine > PTX_GEMM_TMA)
        return "the engine is none of portable, wgmma and tma";
    if (!s->tile_m || !s->tile_n || s->tile_m > MOST_TILE || s->tile_n > MOST_TILE)
        return "a tile's sides must be from 1 to 256";
    if (!s->warps_m || !s->warps_n || (uint64_t)s->warps_m * s->warps_n > MOST_WARPS)
        return "from 1 to 16 warps can share a tile";
    if (s->stages < 2 || s->stages > MOST_STAGES)
        return "there must be from 2 to 32 stages";
    if (!is_power_of_two(s->cluster_m) || !is_power_of_two(s->cluster_n) ||
        (uint64_t)s->cluster_m * s->cluster_n > MOST_CLUSTER)
        return "a cluster must have 1, 2, 4 or 8 blocks";
    if (s->tile_m % WARP_ROWS ||
        (!is_short(s) &&
         s->tile_m % (s->warps_m * (s->type == PTX_GEMM_F32 ? LANES_DOWN : WARP_ROWS))))
        return "tile_m must be a multiple of 16, and so must a warp's share of it, or for f32 of 4";
    if (s->engine != PTX_GEMM_WGMMA && (!is_power_of_two(s->tile_m) || !is_power_of_two(s->tile_n)))
        return "a tile's sides must be powers of two, but for wgmma";
    if (s->engine != PTX_GEMM_WGMMA &&
        s->tile_n % (s->warps_n * (s->type == PTX_GEMM_F32 ? LANES_ACROSS : WARP_ROWS)))
        return "a warp's share of tile_n must be a multiple of 16, or for f32 of 8";
    if (s->tile_m * s->tile_n > s->warps_m * s->warps_n * WARP_LANES * MOST_SUMS)
        return "a thread would hold more than 192 sums; use more warps";
    return NULL;
}

/* The most that a thread can have. */
static uint32_t register_budget(uint32_t threads)
{
    return least(QUARTER_REGISTERS / ceil_div(threads / WARP_LANES, 4) / 8 * 8, 248);
}

/* Rows are padded so that the eight of an ldmatrix, or the four of a tf32 gather, share no bank. */
static void place_padded(gemm_kernel *g, gemm_operand *x)
{
    bool gathered = !x->k_major && g->spec.type == PTX_GEMM_TF32;
    x->pitch = x->cols * g->needs.element_bytes + (gathered ? 2 * PIECE_BYTES : PIECE_BYTES);
    x->offset = g->stage_bytes;
    g->stage_bytes += x->rows * x->pitch;
}

static const char *lay_out_portable(gemm_kernel *g)
{
    const ptx_gemm_spec *s = &g->spec;
    bool fma = s->type == PTX_GEMM_F32;
    if (s->cluster_m * s->cluster_n != 1)
        return "only kernels with tensor copies take clusters";
    place_padded(g, &g->a);
    place_padded(g, &g->b);
    g->needs.threads = s->warps_m * s->warps_n * WARP_LANES;
    g->needs.shared_bytes = s->stages * g->stage_bytes;
    const uint32_t sums = s->tile_m * s->tile_n / g->needs.threads;
    g->needs.registers = least(register_budget(g->needs.threads), sums > 32 ? 248 : 128);
    (void)snprintf(g->needs.name, sizeof g->needs.name, "%s_%ux%u_w%ux%u_s%u", fma ? "fma" : "mma",
                   s->tile_m, s->tile_n, s->warps_m, s->warps_n, s->stages);
    return NULL;
}

/* Each block that shares an operand loads an equal run of its rows. */
static const char *choose_box(const gemm_kernel *g, const gemm_operand *x, ptx_gemm_box *box)
{
    if (x->cols % g->slab)
        return "tensor copies need whole 128 bytes for a side of the tile along which a matrix is "
               "stored";
    if (x->rows % (8 * x->sharers))
        return "each block of the cluster must load a multiple of 8 rows";
    *box = (ptx_gemm_box){x->rows / x->sharers, g->slab};
    return NULL;
}

/* Chunks of C get the shared memory that the stages leave. */
static void add_output_buffers(gemm_kernel *g)
{
    const ptx_gemm_spec *s = &g->spec;
    if (!s->aligned_c || s->tile_n * g->needs.output_bytes < SLAB_BYTES ||
        g->needs.shared_bytes > HOPPER_SHARED_BYTES)
        return;
    const uint32_t room = HOPPER_SHARED_BYTES - g->needs.shared_bytes;
    const uint32_t chunks = least(MOST_CHUNKS, room / (s->warps_m * CHUNK_BYTES));
    if (!chunks)
        return;
    g->needs.shared_bytes =
        round_up(g->needs.shared_bytes, CHUNK_ALIGN) + chunks * s->warps_m * CHUNK_BYTES;
    g->needs.c = (ptx_gemm_box){PTX_MATRIX_STORE_ROWS, SLAB_BYTES / g->needs.output_bytes};
}

/* The smallest slabs take less time than their barriers do. A ring of them keeps four parts. */
static uint32_t joined_stages(const ptx_gemm_spec *s)
{
    const bool is_small = is_short(s) && s->tile_m + s->tile_n < GROUP_ROWS;
    return is_small && s->stages % MOST_JOINED == 0 && s->stages / MOST_JOINED >= 4 ? MOST_JOINED
                                                                                    : 1;
}

static const char *lay_out_hopper(gemm_kernel *g)
{
    const ptx_gemm_spec *s = &g->spec;
    const bool is_wgmma = s->engine == PTX_GEMM_WGMMA;
    const uint32_t warps = s->warps_m * s->warps_n;
    if (is_wgmma && s->type == PTX_GEMM_F32)
        return "wgmma has no f32; use tf32 or another engine";
    if (!s->aligned_ab)
        return "tensor copies need the rows of A and B aligned to 16 bytes";
    if (is_wgmma && (s->warps_n != 1 || s->warps_m % GROUP_WARPS || s->warps_m > 3 * GROUP_WARPS))
        return "wgmma needs warps_m of 4, 8 or 12, and warps_n of 1";
    const char *problem = choose_box(g, &g->a, &g->needs.a);
    if (problem || (problem = choose_box(g, &g->b, &g->needs.b)))
        return problem;
    g->stage_bytes = most(s->tile_m + s->tile_n, is_wgmma ? GROUP_ROWS : 0) * SLAB_BYTES;
    g->joined = joined_stages(s);
    g->needs.shared_bytes = s->stages * g->stage_bytes + s->stages / g->joined * BARRIER_PAIR_BYTES;
    if (is_wgmma)
        add_output_buffers(g);
    g->needs.threads = (warps + (warps > GROUP_WARPS ? GROUP_WARPS : 1)) * WARP_LANES;
    g->needs.registers = register_budget(g->needs.threads);
    (void)snprintf(g->needs.name, sizeof g->needs.name, "%s_%ux%u_w%ux%u_s%u_c%ux%u",
                   is_wgmma ? "wgmma" : "tma", s->tile_m, s->tile_n, s->warps_m, s->warps_n,
                   s->stages, s->cluster_m, s->cluster_n);
    return NULL;
}

static gemm_operand operand_of(const gemm_kernel *g, bool k_major, uint32_t tile, uint32_t sharers)
{
    return (gemm_operand){k_major, tile, sharers, k_major ? tile : g->slab,
                          .cols = k_major ? g->slab : tile};
}

const char *ptx_gemm_lay_out(const ptx_gemm_spec *spec, gemm_kernel *g)
{
    const char *problem = check_ranges(spec);
    if (problem)
        return problem;
    bool narrow = spec->type == PTX_GEMM_BF16 || spec->type == PTX_GEMM_F16;
    static const ptx_type types[] = {PTX_F32, PTX_TF32, PTX_BF16, PTX_F16};
    *g = (gemm_kernel){.spec = *spec, .input = types[spec->type]};
    g->output = narrow && !spec->f32_output ? g->input : PTX_F32;
    g->needs.element_bytes = narrow ? 2 : 4;
    g->needs.output_bytes = ptx_type_bits(g->output) / 8;
    g->slab = SLAB_BYTES / g->needs.element_bytes;
    g->a = operand_of(g, spec->layout == PTX_GEMM_NN || spec->layout == PTX_GEMM_NT, spec->tile_m,
                      spec->cluster_n);
    g->b = operand_of(g, spec->layout == PTX_GEMM_NT || spec->layout == PTX_GEMM_TT, spec->tile_n,
                      spec->cluster_m);
    return spec->engine == PTX_GEMM_PORTABLE ? lay_out_portable(g) : lay_out_hopper(g);
}
