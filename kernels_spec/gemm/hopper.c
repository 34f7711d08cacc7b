/* The Hopper kernel. Blocks stay resident and loop over tiles. The producer loads slabs with tensor
 * copies, and runs ahead into the next tile while the consumers multiply. In a cluster each block
 * loads a part of what it shares, and multicasts it. */
#include "kernels_spec/gemm/gemm.h"

static void fetch(const gemm_operand *x, const ptx_view *view, ptx_val side, ptx_val depth,
                  ptx_sharing sharing)
{
    ptx_fetch_shared(view, x->matrix, x->k_major ? side : depth, x->k_major ? depth : side,
                     sharing);
}

/* ---- wgmma takes tf32 only with rows along K ---- */

enum { PANEL = SLAB_BYTES / sizeof(float), QUAD = 4, CONSUMERS_BARRIER = 1 };

static bool needs_turning(const gemm_kernel *g, const gemm_operand *x)
{
    return g->spec.engine == PTX_GEMM_WGMMA && g->input == PTX_TF32 && !x->k_major;
}

/* A warp transposes a panel of 32 x 32 where it lies. A lane takes two squares of 4 x 4, chosen so
 * that no eight lanes share a bank, in loading or in storing. */
static void turn_panel(ptx_fn *k, const ptx_view *panels, ptx_val number)
{
    ptx_val lane = ptx_sreg(k, PTX_LANEID), across = ptx_and(lane, 7);
    ptx_val col = ptx_mul(across, QUAD),
            row = ptx_mul(ptx_xor(ptx_shr(lane, 3), ptx_shr(across, 1)), QUAD);
    ptx_val panel = ptx_mul(number, PANEL * PANEL), loaded[2][QUAD];
    for (uint32_t half = 0; half < 2; half++)
        for (uint32_t i = 0; i < QUAD; i++)
            loaded[half][i] =
                ptx_load_v4(ptx_offset(ptx_view_element(panels, ptx_add(row, i), col), panel),
                            half * PANEL * PANEL / 2);
    ptx_sync_warp(k);
    for (uint32_t half = 0; half < 2; half++) {
        const ptx_val *square = loaded[half];
        for (uint32_t i = 0; i < QUAD; i++)
            ptx_store(k, ptx_view_element(panels, ptx_add(col, i), ptx_add(row, half * PANEL / 2)),
                      panel,
                      ptx_vec(ptx_elem(square[0], i), ptx_elem(square[1], i),
                              ptx_elem(square[2], i), ptx_elem(square[3], i)));
    }
}

/* B's panels follow A's, so they are dealt to the warps as one run. */
static void turn_panels(const gemm_kernel *g, const ptx_view *a, const ptx_view *b)
{
    ptx_fn *k = g->k;
    const uint32_t of_a = needs_turning(g, &g->a) ? g->a.tile / PANEL : 0, warps = g->spec.warps_m;
    const uint32_t count = of_a + (needs_turning(g, &g->b) ? g->b.tile / PANEL : 0);
    if (!count)
        return;
    const ptx_view *panels = ptx_view_reshaped(of_a ? a : b, of_a ? g->a.tile : g->b.tile, PANEL);
    ptx_val warp = ptx_div(ptx_sreg(k, PTX_TID_X), WARP_LANES);
    for (uint32_t first = 0; first < count; first += warps) {
        PTX_IF(k, first + warps <= count ? ptx_bool(k, true) : ptx_lt(warp, count - first)) {
            turn_panel(k, panels, ptx_add(warp, first));
        }
    }
    PTX_INST(k, "fence.proxy.async.shared::cta");
    ptx_barrier_sync(k, CONSUMERS_BARRIER, warps * WARP_LANES);
}

/* ---- Of two warpgroups, one stores while the other multiplies ---- */

enum { LEAD_SLABS = 3, STAGGER_BARRIER = 2, BOTH_GROUPS = 2 * GROUP_WARPS * WARP_LANES };

/* The second pauses before a tile's last slabs, until the first has queued all of its own. */
typedef struct stagger {
    ptx_val leads; /* whether this is the first, and the second will wait for it */
    ptx_val pause; /* the depth at which this one waits, or 1, which is no slab's */
} stagger;

/* NULLs for none. The ring must hold the lead, beside the slab that the second has not released.
 * K must outlast the ring, or the first could arrive for two tiles before the second has for one.
 */
static stagger stagger_of(const gemm_kernel *g)
{
    ptx_fn *k = g->k;
    const ptx_gemm_spec *s = &g->spec;
    if (s->engine != PTX_GEMM_WGMMA || s->warps_m != 2 * GROUP_WARPS || s->stages <= LEAD_SLABS ||
        needs_turning(g, &g->a) || needs_turning(g, &g->b))
        return (stagger){0};
    ptx_val is_long = ptx_gt(ptx_arg(k, "k"), s->stages * g->slab);
    ptx_val is_second = ptx_ge(ptx_shfl(ptx_sreg(k, PTX_TID_X), 0), GROUP_WARPS * WARP_LANES);
    ptx_val last = ptx_and(ptx_sub(ptx_arg(k, "k"), 1), ~(g->slab - 1));
    return (stagger){
        ptx_and(is_long, ptx_not(is_second)),
        ptx_select(ptx_and(is_long, is_second), ptx_sub(last, (LEAD_SLABS - 1) * g->slab), 1)};
}

/* ---- The kernel ---- */

static void multiply_slab(const gemm_kernel *g, ptx_var sums, const ptx_view *a, const ptx_view *b)
{
    if (g->input == PTX_F32) {
        ptx_gemm_fma(g, sums, a, b);
        return;
    }
    turn_panels(g, a, b);
    ptx_mma(sums, needs_turning(g, &g->a) ? ptx_view_reshaped(a, g->a.tile, g->slab) : as_a(g, a),
            needs_turning(g, &g->b) ? ptx_transposed(ptx_view_reshaped(b, g->b.tile, g->slab))
                                    : as_b(g, b));
}

/* A stage of the pipe has a slab of A and of B for each of the joined stages. */
typedef struct slab_ring {
    ptx_pipe *pipe;
    const ptx_view *a[MOST_JOINED], *b[MOST_JOINED];
} slab_ring;

/* One slab's wgmmas are always in flight: a stage is released when those of the next are queued. */
static void multiply(const gemm_kernel *g, const slab_ring *ring, ptx_var sums)
{
    ptx_fn *k = g->k;
    const bool lags = g->spec.engine == PTX_GEMM_WGMMA;
    const stagger turns = stagger_of(g);
    ptx_var depth = ptx_var_from(k, ptx_u32(k, 0));
    PTX_LOOP(k) {
        ptx_nounroll(k);
        if (turns.pause) {
            ptx_guard(k, ptx_eq(depth, turns.pause));
            ptx_barrier_sync(k, STAGGER_BARRIER, BOTH_GROUPS);
        }
        ptx_pipe_wait(ring->pipe);
        for (uint32_t i = 0; i < g->joined; i++) {
            multiply_slab(g, sums, ring->a[i], ring->b[i]);
            if (i == 0 && g->input != PTX_F32)
                ptx_mma_wait(sums, lags);
            if (i == 0)
                ptx_pipe_release_if(ring->pipe, ptx_or(ptx_ne(depth, 0), !lags));
            ptx_set(k, depth, ptx_add(depth, g->slab));
            ptx_break_if(k, ptx_ge(depth, ptx_arg(k, "k")));
        }
    }
    if (turns.leads) {
        ptx_guard(k, turns.leads);
        ptx_barrier_arrive(k, STAGGER_BARRIER, BOTH_GROUPS);
    }
    if (lags) {
        ptx_mma_wait(sums, 0);
        ptx_pipe_release(ring->pipe);
    }
}

/* The wait for the kernel before comes last, so that all else is done by the time it ends. */
static void fill(const gemm_kernel *g, const slab_ring *ring, ptx_val row, ptx_val col)
{
    ptx_fn *k = g->k;
    PTX_FOR(k, depth, 0, ptx_arg(k, "k"), g->joined * g->slab) {
        ptx_nounroll(k);
        PTX_FILL(ring->pipe) {
            ptx_await_previous_kernel(k);
            for (uint32_t i = 0; i < g->joined; i++) {
                fetch(&g->b, ring->b[i], col, ptx_add(depth, i * g->slab), PTX_SAME_DOWN);
                fetch(&g->a, ring->a[i], row, ptx_add(depth, i * g->slab), PTX_SAME_ACROSS);
            }
        }
    }
}

void ptx_gemm_hopper_body(const gemm_kernel *g)
{
    ptx_fn *k = g->k;
    const ptx_gemm_spec *s = &g->spec;
    const uint32_t rows = s->engine == PTX_GEMM_WGMMA ? most(s->tile_m, GROUP_ROWS) : s->tile_m;
    ptx_team *team = ptx_team_new(k, s->warps_m * s->warps_n);
    ptx_team_cluster(team, s->cluster_m, s->cluster_n);
    slab_ring ring = {.pipe = ptx_pipe_new(team, s->stages / g->joined)};
    for (uint32_t i = 0; i < g->joined; i++) {
        ring.a[i] = ptx_pipe_view(ring.pipe, g->a.matrix, g->a.rows, g->a.cols);
        ring.b[i] = ptx_pipe_view(ring.pipe, g->b.matrix, g->b.rows, g->b.cols);
        if (s->tile_m + s->tile_n < rows) /* the rows that wgmma reads past a short A */
            ptx_pipe_view(ring.pipe, g->a.matrix, GROUP_ROWS - s->tile_m - s->tile_n, g->slab);
    }
    ptx_team_start(team);
    ptx_start_next_kernel(k);

    PTX_PRODUCER(team) {
        PTX_FOR_TILES(team, row, col, g->c, s->tile_m, s->tile_n) {
            fill(g, &ring, row, col);
        }
    }
    PTX_CONSUMER(team) {
        const ptx_layout *layout = g->input == PTX_F32
                                       ? ptx_gemm_fma_layout(g)
                                       : ptx_mma_layout(k, rows, s->tile_n, s->warps_m, s->warps_n);
        ptx_await_previous_kernel(k);
        PTX_FOR_TILES(team, row, col, g->c, s->tile_m, s->tile_n) {
            ptx_var sums = ptx_tile_var(k, layout, PTX_F32, 0);
            PTX_IF(k, ptx_ne(ptx_arg(k, "k"), 0)) {
                multiply(g, &ring, sums);
            }
            if (s->tile_m < rows)
                ptx_continue_if(k,
                                ptx_ge(ptx_sreg(k, PTX_TID_X), s->tile_m / WARP_ROWS * WARP_LANES));
            ptx_gemm_finish(g, team, sums, row, col);
        }
    }
}
