/* Shapes a product's launch. No choice here changes a bit of its results. */
#include <float.h>
#include <math.h>

#include "batch.h"

typedef struct product_shape {
    unsigned size;
    uint32_t tile_tokens, tiles; /* of a block */
    uint32_t warps, slots, shared_bytes;
    uint32_t groups, blocks;
    uint32_t halved; /* of the last blocks, each tile of which runs as two with half the warps */
} product_shape;

static bool has_wgmma(const batch *b)
{
    return b->model->spec.is_sm_90a;
}

unsigned ptx_tile_sizes(const batch *b)
{
    return TILE_SIZES - (most_tile_tokens(has_wgmma(b)) < MOST_TILE_TOKENS);
}

/* Of K. The parts of a mix are whole products. */
static uint32_t splits_of(const stage *s)
{
    return s->output_count && !has_experts(s) ? s->outputs[0].splits : 1;
}

ptx_status ptx_load_multiplier(batch *b, unsigned size)
{
    multiplier *u = &b->multipliers[size];
    if (u->program)
        return PTX_OK;
    ptx_module *m = ptx_module_new(ptx_device_get_info(b->model->device)->target);
    ptx_fn *made[MOST_FORMATS];
    ptxp_multiply_kernels(m, &b->list, LEAST_TILE_TOKENS << size, has_wgmma(b), made);
    ptx_status status = ptx_load_module(b->model->device, m, &u->program);
    for (uint32_t i = 0; status == PTX_OK && made[i]; i++)
        status = ptx_find_kernel(u->program, made[i], &u->kernels[i]);
    if (status != PTX_OK) {
        ptx_program_free(u->program);
        u->program = NULL;
    }
    ptx_module_free(m);
    return status;
}

/* The tokens get the shared memory that the weights leave. */
static bool fit_ring(product_shape *p, const stage_list *list, const stage *s, uint32_t room)
{
    uint32_t gathered = 0;
    for (unsigned i = 0; i < s->matrix_count; i++)
        gathered = most(gathered, weights_room(format_in(list, s, i), p->tile_tokens, p->warps));
    for (p->slots = MOST_MULTIPLY_SLOTS; p->slots >= 2; p->slots--) {
        p->shared_bytes = multiply_shared_bytes(p->tile_tokens, p->slots, gathered);
        if (p->shared_bytes <= room)
            return true;
    }
    return false;
}

/* Of a block; the last two of a weight tile, in the stage's dearest format. */
typedef struct product_work {
    uint32_t kblocks, tile_bytes, conversion;
} product_work;

static product_work work_of(const stage_list *list, const stage *s)
{
    product_work w = {.kblocks = ceil_div(s->width, splits_of(s) * KBLOCK_WEIGHTS)};
    for (unsigned i = 0; i < s->matrix_count; i++) {
        w.tile_bytes = most(w.tile_bytes, gathered_bytes(format_in(list, s, i)));
        w.conversion = most(w.conversion, format_in(list, s, i)->half_scales ? 900 : 540);
    }
    return w;
}

/* In clocks, as measured on an H100. A warpgroup's k-block takes what the tensor cores need, or
 * what converting it does; the fewer warpgroups, the less of their latencies they hide. */
static double cost_of_block(const product_shape *p, uint32_t warps, uint32_t tiles,
                            const product_work *w)
{
    const uint32_t teams = ceil_div(warps, 4), tokens = p->tile_tokens;
    const uint32_t work = teams * most(8 * tokens + 60, w->conversion + 5 * tokens / 2),
                   latencies = tokens == MOST_TILE_TOKENS && teams > 1 ? 0 : 350,
                   loads = (tokens * 2 * KBLOCK_WEIGHTS + warps * w->tile_bytes) / 40;
    const double kblock = most(work + latencies, loads) * (p->slots < 3 ? 1.2 : 1),
                 stores = 1000 + tokens * warps * 1.3;
    return 3000 + tiles * (w->kblocks * kblock + stores);
}

static double cost_of(const product_shape *p, const product_work *w, uint32_t sms)
{
    return ceil_div(p->blocks - p->halved, sms) * cost_of_block(p, p->warps, p->tiles, w) +
           (p->halved ? cost_of_block(p, p->warps / 2, 1, w) : 0);
}

static uint32_t groups_of(const stage *s, uint32_t matrices, uint32_t warps)
{
    uint32_t groups = 0;
    for (uint32_t i = 0; i < matrices; i++)
        groups += ceil_div(s->matrices[i].rows, warps * TILE_ROWS);
    return groups;
}

/* The tokens that few experts exceed, if the choices are even. */
static uint32_t usual_tokens(const stage *s, uint32_t tokens)
{
    const double mean =
        has_experts(s) ? (double)tokens * s->experts.choices / s->experts.count : tokens;
    return least((uint32_t)(mean + 1.5 * sqrt(mean)) + 1, tokens);
}

/* A block takes all the tiles of its expert. */
static product_shape best_shape(const batch *b, const stage *s, uint32_t tokens)
{
    const uint32_t count = usual_tokens(s, tokens),
                   experts = most(least(s->experts.count, tokens * s->experts.choices), 1);
    const ptx_device_info *device = ptx_device_get_info(b->model->device);
    const decode_tuning *wish = &b->model->spec.tuning;
    const uint32_t warp_step = has_wgmma(b) ? 4 : 1;
    const product_work work = work_of(&b->list, s);
    product_shape best = {0}, p = {.tile_tokens = LEAST_TILE_TOKENS};
    double least_cost = DBL_MAX;
    for (; p.size < ptx_tile_sizes(b) && (!p.size || p.tile_tokens / 2 < count);
         p.size++, p.tile_tokens *= 2) {
        const uint32_t tiles = ceil_div(count, p.tile_tokens);
        for (p.warps = warp_step; p.warps <= most_worker_warps(p.tile_tokens, has_wgmma(b));
             p.warps += warp_step) {
            if (!fit_ring(&p, &b->list, s, device->shared_per_block))
                break;
            p.groups = groups_of(s, s->matrix_count, p.warps);
            for (p.tiles = has_experts(s) ? tiles : 1;
                 p.tiles <= least(tiles, has_experts(s) ? tiles : 16); p.tiles *= 2) {
                p.blocks = experts * p.groups * splits_of(s) * ceil_div(tiles, p.tiles);
                p.halved = p.blocks % device->sm_count;
                if (has_experts(s) || p.warps % (2 * warp_step) ||
                    2 * p.tiles * p.halved > device->sm_count)
                    p.halved = 0;
                const double cost = cost_of(&p, &work, device->sm_count) *
                                    (wish->tile && wish->tile != p.tile_tokens ? 1e3 : 1) *
                                    (wish->tile_warps && wish->tile_warps != p.warps ? 1e3 : 1);
                best = cost < least_cost ? p : best;
                least_cost = cost < least_cost ? cost : least_cost;
            }
        }
    }
    return best;
}

/* Launches one of the kernels, for those of the stage's matrices whose formats it has. */
static ptx_status queue_part(batch *b, ptx_stream *stream, const stage *whole, uint32_t which,
                             ptx_devptr out, uint32_t first, uint32_t count, uint32_t pitch)
{
    const ptx_model *model = b->model;
    stage part = *whole;
    const stage *s = &part;
    uint32_t columns[MOST_MATRICES];
    part.matrix_count = 0;
    for (uint32_t i = 0; i < whole->matrix_count; i++) {
        if (multiplier_of(&b->census, format_in(&b->list, whole, i)) == which) {
            columns[part.matrix_count] = joined_at(whole, i);
            part.matrices[part.matrix_count++] = whole->matrices[i];
        }
    }
    if (!part.matrix_count)
        return PTX_OK;
    const product_shape p = best_shape(b, s, count);
    if (!p.blocks)
        return PTX_FAIL(PTX_ERR_UNSUPPORTED,
                        "a block's shared memory is too small for the batched path");
    PTX_TRY(ptx_load_multiplier(b, p.size));
    product_matrix matrices[MOST_MATRICES];
    for (uint32_t i = 0; i < MOST_MATRICES; i++)
        matrices[i] = i < s->matrix_count
                          ? (product_matrix){model->plan.layout.placements[s->matrices[i].index],
                                             format_in(&b->list, s, i)->id,
                                             s->matrices[i].bias,
                                             s->matrices[i].bias_pitch,
                                             s->matrices[i].scale,
                                             columns[i],
                                             groups_of(s, i, p.warps)}
                          : (product_matrix){.first_group = NONE};
    const ptx_named_kernel *kernel = &b->multipliers[p.size].kernels[which];
    ptx_launch launch =
        ptx_on_grid(kernel, has_experts(s) ? p.groups : p.blocks + (2 * p.tiles - 1) * p.halved, 1);
    launch.grid[2] = most(s->experts.count, 1);
    launch.block[0] = (p.warps + loader_warps(p.tile_tokens, has_wgmma(b))) * WARP;
    launch.shared_bytes = p.shared_bytes;
    launch.dependent = 1;
    return PTX_LAUNCH(
        stream, kernel, &launch, PTX_ARG("out", out),
        PTX_ARG("operand", buffer_at(b, s->inputs[0].buffer) + (uint64_t)first * SLAB_BYTES),
        PTX_ARG("scales", scales_at(b, &s->inputs[0]) + first * sizeof(float)),
        PTX_ARG("vectors", model->vectors), PTX_ARG("tapes", model->memory),
        PTX_ARG("exponents", model->exponents), PTX_ARG("tokens", has_experts(s) ? 1 : count),
        PTX_ARG("ranges", LIST_AT(b, s, ranges)), PTX_ARG("seats", LIST_AT(b, s, seats)),
        PTX_ARG("mixes", s->experts.mixes), PTX_ARG("pitch", pitch),
        PTX_ARG("packs", s->outputs[0].is_packed),
        PTX_ARG("out_width", joined_at(whole, whole->matrix_count)),
        PTX_ARG("splits", splits_of(s)), PTX_ARG("tiles", p.tiles), PTX_ARG("slots", p.slots),
        PTX_ARG("in_split", p.blocks / splits_of(s)), PTX_ARG("whole", p.blocks - p.halved),
        PTX_BYTES("matrices", matrices, sizeof matrices));
}

ptx_status ptx_queue_product(batch *b, ptx_stream *stream, const stage *s, ptx_devptr out,
                             uint32_t first, uint32_t count, uint32_t pitch)
{
    for (uint32_t which = 0; which < b->census.count; which++)
        PTX_TRY(queue_part(b, stream, s, which, out, first, count, pitch));
    return PTX_OK;
}
