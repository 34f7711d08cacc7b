/* Products on tensor cores: a warpgroup's by wgmma, or a warp's by ldmatrix and mma.sync. */
#include <stdio.h>

#include "tiles.h"

enum { STEP_BYTES = 32 /* of K, in one instruction */, GROUP_ROWS = GROUP_WARPS * BLOCK_SIDE };

/* A or B in shared memory. Its side is A's rows, or B's columns. */
typedef struct operand {
    const ptx_view *view;
    bool is_b;
    bool k_major; /* a stored row runs along K */
    uint32_t side, depth;
} operand;

typedef struct product {
    ptx_fn *k;
    ptx_var sums;
    const ptx_layout *l;
    warp_grid warps;
    ptx_type type;
    operand a, b;
    ptx_val a_tile;         /* in place of a's view */
    uint32_t steps, strips; /* along K; and the blocks of a warp, one above the other */
    bool adds;
} product;

static operand operand_of(const ptx_view *v, bool is_b)
{
    const bool k_major = v->is_transposed == is_b;
    return (operand){v, is_b, k_major, k_major ? v->rows : v->cols, k_major ? v->cols : v->rows};
}

static ptx_val sums_from(const product *p, uint32_t first, uint32_t count)
{
    ptx_val each[MOST_LANES];
    for (uint32_t i = 0; i < count; i++)
        each[i] = (ptx_val)ptx_var_elem(p->sums, first + i);
    return ptx_vec_of(each, count);
}

static ptx_val registers_of_a(const product *p, uint32_t strip, uint32_t step)
{
    const uint32_t first = (strip * p->steps + step) * 4;
    return ptx_vec(ptx_elem(p->a_tile, first), ptx_elem(p->a_tile, first + 1),
                   ptx_elem(p->a_tile, first + 2), ptx_elem(p->a_tile, first + 3));
}

/* ---- wgmma ---- */

/* wgmma cuts a tf32 short, so it takes only those that a tensor copy has rounded. */
static bool suits_wgmma(const operand *x)
{
    const ptx_view *v = x->view;
    return !v || (!v->pitch &&
                  (v->type != PTX_TF32 || (x->k_major && v->pipe && v->pipe->team->has_maps)));
}

static bool has_warpgroups(const ptx_fn *k, warp_grid warps)
{
    return warps.across == 1 && are_warpgroups(k, warps.down);
}

static uint32_t bytes_to(const operand *x, uint32_t side, uint32_t step)
{
    const uint32_t bytes = bytes_of(x->view->type), panel = x->view->rows * PANEL_BYTES;
    const uint32_t row = x->k_major ? side : step * STEP_BYTES / bytes;
    const uint32_t byte = x->k_major ? step * STEP_BYTES : side * bytes;
    return byte / PANEL_BYTES * panel + row * PANEL_BYTES + byte % PANEL_BYTES;
}

static ptx_val start_of(const operand *x)
{
    const ptx_pipe *p = x->view->pipe;
    if (!p || p->team->phase != CONSUMING)
        return described(ptx_view_start(x->view));
    return ptx_add(ptx_mad(p->stage, p->stage_bytes / 16, p->team->described),
                   (p->offset + x->view->offset) / 16);
}

static ptx_val descriptor(const operand *x, ptx_val start, uint32_t side, uint32_t step)
{
    const uint32_t to_next_panel = x->k_major ? PIECE_BYTES : x->view->rows * PANEL_BYTES;
    const uint32_t swizzle_128 = 1U << 30;
    return ptx_pack(PTX_U64,
                    ptx_add(start, bytes_to(x, side, step) / 16 + (to_next_panel / 16 << 16)),
                    ptx_u32(x->view->k, SWIZZLE_BYTES / 16 | swizzle_128));
}

/* A shuffle tells ptxas that the lanes agree, so that descriptors get uniform registers. */
static ptx_val start_of_group(const operand *a)
{
    const ptx_view *v = a->view;
    ptx_val group = v->pipe ? v->pipe->team->group
                            : ptx_shfl(ptx_div(ptx_sreg(v->k, PTX_TID_X), GROUP_WARPS * WARP), 0);
    return ptx_mad(group, bytes_to(a, GROUP_ROWS, 0) / 16, start_of(a));
}

static void multiply_in_groups(const product *p)
{
    char name[80];
    const char *type = ptx_type_name(p->type);
    (void)snprintf(name, sizeof name, "wgmma.mma_async.sync.aligned.m64n%uk%u.f32.%s.%s",
                   p->l->cols, STEP_BYTES / bytes_of(p->type), type, type);
    ptx_val a = p->a.view ? start_of_group(&p->a) : NULL, b = start_of(&p->b);
    const uint32_t each = p->l->lanes / p->strips;
    PTX_INST(p->k, "wgmma.fence.sync.aligned");
    for (uint32_t step = 0; step < p->steps; step++) {
        for (uint32_t i = 0; i < p->strips; i++) {
            ptx_val one = ptx_s32(p->k, 1), b_turns = ptx_s32(p->k, !p->b.k_major);
            const ptx_val operands[] = {
                sums_from(p, i * each, each),
                a ? descriptor(&p->a, a, i * p->warps.down * BLOCK_SIDE, step)
                  : registers_of_a(p, i, step),
                descriptor(&p->b, b, 0, step),
                ptx_bool(p->k, p->adds || step),
                one,
                one,
                a ? ptx_s32(p->k, !p->a.k_major) : b_turns,
                b_turns};
            ptx_inst(p->k, name, operands, p->type == PTX_TF32 ? 6 : a ? 8 : 7);
        }
    }
}

/* ---- mma.sync ---- */

/* A fragment covers 16 of an operand's side, over one step of K. Its four registers are the
 * quarters of that; mma wants A's with the side changing first, and B's with K first. ldmatrix
 * cannot transpose 32-bit elements, so those are gathered. */
static bool is_gathered(const operand *x)
{
    return !x->k_major && x->view->type == PTX_TF32;
}

static view_cursor cursor_of(const operand *x, ptx_val side, ptx_val depth)
{
    return ptx_cursor_at(x->view, x->k_major ? side : depth,
                         ptx_mul(x->k_major ? depth : side, bytes_of(x->view->type)));
}

/* What this lane names for the warp's first fragment. A gather has a second place, 4 along K. */
static void aim(const product *p, const operand *x, view_cursor at[2])
{
    ptx_val lane = ptx_sreg(p->k, PTX_LANEID), warp = ptx_div(ptx_sreg(p->k, PTX_TID_X), WARP);
    ptx_val side = ptx_mul(x->is_b ? ptx_rem(ptx_div(warp, p->warps.down), p->warps.across)
                                   : ptx_rem(warp, p->warps.down),
                           BLOCK_SIDE);
    if (is_gathered(x)) {
        for (uint32_t i = 0; i < 2; i++)
            at[i] = cursor_of(x, ptx_add(side, ptx_shr(lane, 2)), ptx_add(ptx_and(lane, 3), 4 * i));
        return;
    }
    side = ptx_mad(ptx_and(ptx_shr(lane, 3 + x->is_b), 1), 8, side);
    ptx_val depth =
        ptx_mul(ptx_and(ptx_shr(lane, 4 - x->is_b), 1), PIECE_BYTES / bytes_of(p->type));
    at[0] = x->k_major ? cursor_of(x, ptx_add(side, ptx_and(lane, 7)), depth)
                       : cursor_of(x, side, ptx_add(depth, ptx_and(lane, 7)));
}

/* To the nearest tf32, ties to even, as tensor copies round. Before sm_90 cvt breaks ties away
 * from zero, so a tie above an even number is left for the tensor core to truncate. */
static ptx_val round_to_tf32(void *k, const ptx_val *bits)
{
    ptx_val x = ptx_bitcast(PTX_F32, *bits);
    if (sm_of(k) >= 90)
        return PTX_EVAL(k, PTX_U32, "cvt.rn.tf32.f32", x);
    ptx_val away = PTX_EVAL(k, PTX_U32, "cvt.rna.tf32.f32", x);
    return ptx_select(ptx_eq(ptx_and(*bits, 0x3fff), 0x1000), *bits, away);
}

static ptx_val load_fragment(const product *p, const operand *x, const view_cursor at[2],
                             uint32_t side, uint32_t step)
{
    const uint32_t bytes = bytes_of(p->type), depth = step * STEP_BYTES / bytes;
    const uint32_t row = x->k_major ? side : depth, byte = (x->k_major ? depth : side) * bytes;
    ptx_val fragment, quarters[4];
    if (is_gathered(x)) {
        for (uint32_t i = 0; i < 4; i++) {
            ptx_val from =
                ptx_cursor_plus(&at[i >> !x->is_b & 1], row, byte + (i >> x->is_b & 1) * 8 * bytes);
            quarters[i] = ptx_load(ptx_cast(PTX_U32, from), 0);
        }
        fragment = ptx_vec_of(quarters, 4);
    } else {
        const char *name = x->k_major ? "ldmatrix.sync.aligned.m8n8.x4.shared.b16"
                                      : "ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16";
        fragment = PTX_EVAL_VEC(p->k, PTX_U32, 4, name, ptx_addr(ptx_cursor_plus(at, row, byte)));
    }
    return p->type == PTX_TF32 ? ptx_each(round_to_tf32, p->k, fragment) : fragment;
}

/* Adds to the 16 x 16 block whose registers start at `first`. */
static void multiply_block(const product *p, uint32_t first, ptx_val a, ptx_val b)
{
    const char *name = p->type == PTX_TF32   ? "mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32"
                       : p->type == PTX_BF16 ? "mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32"
                                             : "mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32";
    for (uint32_t half = 0; half < 2; half++) {
        ptx_val sums = sums_from(p, first + 4 * half, 4);
        PTX_INST(p->k, name, sums, a, ptx_vec(ptx_elem(b, 2 * half), ptx_elem(b, 2 * half + 1)),
                 sums);
    }
}

static void multiply_in_warps(const product *p)
{
    const uint32_t height = p->warps.down * BLOCK_SIDE, width = p->warps.across * BLOCK_SIDE;
    view_cursor at_a[2] = {{0}}, at_b[2] = {{0}};
    if (p->l->cols % BLOCK_SIDE)
        REFUSE(p->k, "mma.sync takes a multiple of 16 columns, not %u", p->l->cols);
    if (!p->adds)
        ptx_set(p->k, p->sums, 0);
    if (p->a.view)
        aim(p, &p->a, at_a);
    aim(p, &p->b, at_b);
    for (uint32_t step = 0; step < p->steps; step++) {
        ptx_val a[MOST_LANES / 4];
        for (uint32_t i = 0; i < p->strips; i++)
            a[i] = !p->a.view ? registers_of_a(p, i, step)
                              : load_fragment(p, &p->a, at_a, i * height, step);
        for (uint32_t j = 0; j < p->l->cols / width; j++) {
            ptx_val b = load_fragment(p, &p->b, at_b, j * width, step);
            for (uint32_t i = 0; i < p->strips; i++)
                multiply_block(p, i * p->l->lanes / p->strips + 8 * j, a[i], b);
        }
    }
}

/* ---- The calls ---- */

/* wgmma has 64 rows. Those past a shorter A are made of what follows it, and mean nothing. */
static bool fits(const product *p, bool in_groups)
{
    const bool is_short =
        in_groups && p->l->rows == GROUP_ROWS && p->a.k_major && p->a.side < GROUP_ROWS;
    if ((p->a.side == p->l->rows || is_short) && p->b.side == p->l->cols &&
        p->a.depth == p->b.depth && p->b.depth * bytes_of(p->type) % STEP_BYTES == 0)
        return true;
    REFUSE(p->k, "%u x %u times %u x %u is not %u x %u, with 32 bytes at a time between them",
           p->a.side, p->a.depth, p->b.depth, p->b.side, p->l->rows, p->l->cols);
    return false;
}

static bool read_a(product *p, const ptx_view *view)
{
    const ptx_layout *l = ptx_layout_of(p->a_tile);
    warp_grid warps;
    if (view && view->type == p->type) {
        p->a = operand_of(view, false);
        return true;
    }
    if (!view && p->type != PTX_TF32 &&
        ptx_type_of(p->a_tile) == (p->type == PTX_F16 ? PTX_F16X2 : PTX_BF16X2) &&
        ptx_warps_of(l, true, &warps) && warps.across * p->warps.across == 1 &&
        warps.down == p->warps.down) {
        p->a = (operand){.side = l->rows, .depth = 2 * l->cols};
        return true;
    }
    REFUSE(p->k, "a must be a view of b's type, or a tile of its pairs, with the same warps as the "
                 "sums in one column");
    return false;
}

static bool are_sums(ptx_fn *k, ptx_var sums, warp_grid *warps)
{
    if (ptx_warps_of(ptx_layout_of((ptx_val)sums), false, warps) &&
        ptx_type_of((ptx_val)sums) == PTX_F32)
        return true;
    REFUSE(k, "the sums must be a variable of f32 with a ptx_mma_layout");
    return false;
}

static void multiply(product p, const ptx_view *a, const ptx_view *b)
{
    p.l = ptx_layout_of((ptx_val)p.sums);
    if (!are_sums(p.k, p.sums, &p.warps))
        return;
    if (!b || (b->type != PTX_F16 && b->type != PTX_BF16 && b->type != PTX_TF32)) {
        REFUSE(p.k, "b must be a view of f16, bf16 or tf32");
        return;
    }
    p.type = b->type;
    p.b = operand_of(b, true);
    p.steps = p.b.depth * bytes_of(p.type) / STEP_BYTES;
    p.strips = p.l->rows / (p.warps.down * BLOCK_SIDE);
    if (!read_a(&p, a))
        return;
    const bool in_groups =
        has_warpgroups(p.k, p.warps) && p.l->cols <= 256 && suits_wgmma(&p.a) && suits_wgmma(&p.b);
    if (fits(&p, in_groups))
        (in_groups ? multiply_in_groups : multiply_in_warps)(&p);
    if (has_warpgroups(p.k, p.warps)) /* by either way, so that a wait counts products */
        PTX_INST(p.k, "wgmma.commit_group.sync.aligned");
}

void ptx_mma_at(ptx_var sums, const ptx_view *a, const ptx_view *b, bool adds, PTX_AT)
{
    const product p = {b ? b->k : ptx_fn_of((ptx_val)sums), sums, .adds = adds};
    AS_HELPER(p.k, "mma", multiply(p, a, b));
}

void ptx_mma_tile_at(ptx_var sums, ptx_val a, const ptx_view *b, bool adds, PTX_AT)
{
    const product p = {b ? b->k : ptx_fn_of((ptx_val)sums), sums, .a_tile = a, .adds = adds};
    AS_HELPER(p.k, "mma", multiply(p, NULL, b));
}

static void await(ptx_fn *k, ptx_var sums, unsigned pending)
{
    warp_grid warps;
    if (are_sums(k, sums, &warps) && has_warpgroups(k, warps))
        PTX_INST(k, "wgmma.wait_group.sync.aligned", pending);
}

void ptx_mma_wait_at(ptx_var sums, unsigned pending, PTX_AT)
{
    ptx_fn *k = ptx_fn_of((ptx_val)sums);
    AS_HELPER(k, "mma_wait", await(k, sums, pending));
}
