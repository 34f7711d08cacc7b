/* Rings of stages. Each stage has two barriers: `full` counts the producer and the bytes that
 * arrive, and `empty` the consumers' warps of the whole cluster. */
#include <stdio.h>

#include "tiles.h"

enum { MOST_STAGES = 32, FULL = 0, EMPTY = 1 };

static ptx_fn *function_of(const ptx_pipe *p)
{
    return p ? p->team->k : NULL;
}

static ptx_pipe *new_pipe(ptx_team *t, uint32_t stages)
{
    if (!stages || stages > MOST_STAGES) {
        REFUSE(t->k, "a pipe has 1 to %d stages, not %u", MOST_STAGES, stages);
        return NULL;
    }
    ptx_pipe *made =
        ptx_team_is(t, SETTING_UP) ? ptx_module_alloc(ptx_module_of(t->k), sizeof *made) : NULL;
    if (made) {
        *made = (ptx_pipe){t, t->pipes, .stages = stages};
        t->pipes = made;
    }
    return made;
}

ptx_pipe *ptx_pipe_new_at(ptx_team *team, uint32_t stages, PTX_AT)
{
    ptx_pipe *made = NULL;
    AS_HELPER(team ? team->k : NULL, "pipe", made = new_pipe(team, stages));
    return made;
}

static ptx_view *add_view(ptx_pipe *p, const ptx_matrix *x, uint32_t rows, uint32_t cols)
{
    ptx_team *t = p->team;
    if (!x)
        REFUSE(t->k, "the matrix is NULL");
    ptx_view *made = x && ptx_team_is(t, SETTING_UP)
                         ? ptx_view_of(t->k, x->type, rows, cols, PTX_SWIZZLED)
                         : NULL;
    if (!made)
        return NULL;
    made->pipe = p;
    made->offset = p->stage_bytes;
    p->stage_bytes += rows * cols * bytes_of(x->type);
    if (p->stage_bytes > ptx_shared_limit(ptx_module_of(t->k)))
        REFUSE(t->k, "a stage is more than shared memory holds");
    t->has_maps &= x->load_map != NULL;
    if (t->map_count < MOST_PREFETCHED)
        t->maps[t->map_count++] = x->load_map;
    return made;
}

ptx_view *ptx_pipe_view_at(ptx_pipe *pipe, const ptx_matrix *matrix, uint32_t rows, uint32_t cols,
                           PTX_AT)
{
    ptx_view *made = NULL;
    AS_HELPER(function_of(pipe), "pipe_view", made = add_view(pipe, matrix, rows, cols));
    return made;
}

/* ---- Barriers ---- */

static ptx_val barrier_of(const ptx_pipe *p, ptx_val stage, uint32_t which)
{
    ptx_val pair =
        ptx_offset(team_memory(p->team, p->barriers), ptx_mul(stage, 2 * sizeof(uint64_t)));
    return ptx_offset(ptx_cast(PTX_U64, pair), which);
}

/* One thread makes all the barriers. Were each a lane's, ptxas would loop over the lanes, with a
 * fence in each turn. */
void ptx_pipe_start(ptx_pipe *p)
{
    const ptx_team *t = p->team;
    ptx_fn *k = t->k;
    PTX_IF(k, ptx_eq(ptx_shfl(ptx_div(ptx_sreg(k, PTX_TID_X), WARP), 0), 0)) {
        ptx_if_elected(k);
        for (uint32_t i = 0; i < p->stages; i++) {
            PTX_INST(k, "mbarrier.init.shared.b64", ptx_addr(barrier_of(p, ptx_u32(k, i), FULL)),
                     t->has_maps ? 1 : PRODUCER_THREADS);
            PTX_INST(k, "mbarrier.init.shared.b64", ptx_addr(barrier_of(p, ptx_u32(k, i), EMPTY)),
                     t->warps * cluster_size(t));
        }
        if (sm_of(k) >= 90)
            PTX_INST(k, "fence.mbarrier_init.release.cluster");
        ptx_end(k);
    }
    p->stage = ptx_var_from(k, ptx_u32(k, 0));
    p->upcoming = ptx_var_from(k, ptx_u32(k, 0));
    p->parity = ptx_var_from(k, ptx_u32(k, 0));
    p->oldest = ptx_var_from(k, ptx_u32(k, 0));
}

static ptx_val after(const ptx_pipe *p, ptx_var stage)
{
    return is_power_of_two(p->stages)
               ? ptx_rem(ptx_add(stage, 1), p->stages)
               : ptx_select(ptx_eq(stage, p->stages - 1), 0, ptx_add(stage, 1));
}

/* Products may be in flight. With no wait for them the driver adds one, and prints that it has. */
static void give_up_if(const ptx_pipe *p, uint32_t which, ptx_val is_late)
{
    ptx_fn *k = p->team->k;
    PTX_IF(k, is_late) {
        if (which == FULL && are_warpgroups(k, p->team->warps))
            PTX_INST(k, "wgmma.wait_group.sync.aligned", 0);
        PTX_INST(k, "trap");
    }
}

/* Waits until this lap has filled the next stage, or the one before emptied it, and takes it. A try
 * may sleep, from sm_90 on. The counting comes last, where it holds nothing up. */
static void take_next(const ptx_pipe *p, uint32_t which)
{
    ptx_fn *k = p->team->k;
    const bool sleeps = sm_of(k) >= 90;
    ptx_val barrier = barrier_of(p, ptx_get(p->upcoming), which);
    ptx_var is_ready = ptx_var_new(k, PTX_PRED), tries = ptx_var_from(k, ptx_u32(k, 0));
    PTX_LOOP(k) {
        ptx_nounroll(k);
        PTX_INST(k,
                 sleeps ? "mbarrier.try_wait.parity.shared.b64"
                        : "mbarrier.test_wait.parity.shared.b64",
                 is_ready, ptx_addr(barrier), p->parity);
        ptx_break_if(k, is_ready);
        ptx_set(k, tries, ptx_add(tries, 1));
        give_up_if(p, which, ptx_eq(tries, sleeps ? 1 << 24 : 1 << 28));
    }
    ptx_set(k, p->stage, p->upcoming);
    ptx_set(k, p->upcoming, after(p, p->stage));
    ptx_set(k, p->parity, ptx_xor(p->parity, ptx_cvt(PTX_U32, ptx_eq(p->stage, p->stages - 1))));
}

void ptx_pipe_drain(ptx_pipe *p)
{
    PTX_FOR(p->team->k, stage, 0, p->stages, 1) {
        ptx_nounroll(p->team->k);
        take_next(p, EMPTY);
    }
}

/* ---- The producer ---- */

static void begin_fill(ptx_pipe *p)
{
    if (!ptx_team_is(p->team, PRODUCING))
        return;
    take_next(p, EMPTY);
    p->is_filling = true;
    p->fetched_bytes = 0;
}

/* Bytes may arrive before they are expected: the phase stays open until this arrival. */
static void end_fill(ptx_pipe *p)
{
    ptx_fn *k = p->team->k;
    if (!p->is_filling) {
        REFUSE(k, "no stage is being filled");
        return;
    }
    p->is_filling = false;
    ptx_val full = ptx_addr(barrier_of(p, ptx_get(p->stage), FULL));
    if (p->team->has_maps) {
        PTX_INST(k, "mbarrier.arrive.expect_tx.shared.b64", ptx_sink(k), full, p->fetched_bytes);
        return;
    }
    PTX_INST(k, "cp.async.mbarrier.arrive.shared.b64", full);
    PTX_INST(k, "mbarrier.arrive.shared.b64", ptx_var_new(k, PTX_B64), full);
}

void ptx_fill_begin_at(ptx_pipe *pipe, PTX_AT)
{
    AS_HELPER(function_of(pipe), "fill", begin_fill(pipe));
}

void ptx_fill_end_at(ptx_pipe *pipe, PTX_AT)
{
    AS_HELPER(function_of(pipe), "fill", end_fill(pipe));
}

/* The ranks of the blocks that share a part with this one, as a mask. */
static ptx_val sharers_of(const ptx_team *t, ptx_sharing sharing)
{
    const bool is_across = sharing == PTX_SAME_ACROSS;
    uint32_t mask = 0;
    for (uint32_t i = 0; i < (is_across ? t->across : t->down); i++)
        mask |= 1U << i * (is_across ? t->down : 1);
    ptx_val first = is_across ? ptx_cluster_place(t, PTX_ROWS)
                              : ptx_mul(ptx_cluster_place(t, PTX_COLS), t->down);
    return ptx_cvt(PTX_U16, ptx_shl(ptx_u32(t->k, mask), first));
}

/* Each block that shares a view loads an equal run of the rows of each panel. */
static void fetch_boxes(const ptx_view *v, const ptx_matrix *x, ptx_val row, ptx_val col,
                        ptx_sharing sharing)
{
    const ptx_team *t = v->pipe->team;
    const uint32_t sharers = sharing == PTX_SAME_ACROSS ? t->across
                             : sharing == PTX_SAME_DOWN ? t->down
                                                        : 1;
    const uint32_t share = v->rows / sharers, panel = PANEL_BYTES / bytes_of(v->type);
    if (!x->load_map || v->rows % (sharers * x->load_rows)) {
        REFUSE(t->k, "the matrix needs a tensor map whose box divides %u rows", share);
        return;
    }
    /* A copy to the block's own memory says so where PTX lets it: on sm_120 any other is a call. */
    char name[112];
    (void)snprintf(name, sizeof name,
                   "cp.async.bulk.tensor.%dd.shared::%s.global.mbarrier::complete_tx::bytes%s",
                   x->slice ? 3 : 2, sharers == 1 && sm_of(t->k) >= 100 ? "cta" : "cluster",
                   sharers > 1 ? ".multicast::cluster" : "");
    ptx_val mine = ptx_mul(ptx_cluster_place(t, sharing == PTX_SAME_ACROSS ? PTX_COLS : PTX_ROWS),
                           sharers > 1 ? share : 0);
    ptx_val into = ptx_offset(ptx_view_start(v), ptx_mul(mine, PANEL_BYTES));
    ptx_val map = ptx_to_space(PTX_GENERIC, x->load_map), mask = sharers_of(t, sharing);
    ptx_val full = ptx_addr(barrier_of(v->pipe, ptx_get(v->pipe->stage), FULL));
    row = ptx_add(mine, row);
    col = ptx_u32(t->k, col);
    for (uint32_t across = 0; across < v->cols; across += panel) {
        for (uint32_t down = 0; down < share; down += x->load_rows) {
            const ptx_val operands[] = {
                ptx_addr(ptx_offset(into, (across / panel * v->rows + down) * PANEL_BYTES)),
                ptx_matrix_box(x, map, ptx_add(row, down), ptx_add(col, across)), full, mask};
            ptx_inst(t->k, name, operands, sharers > 1 ? 4 : 3);
        }
    }
    v->pipe->fetched_bytes += v->rows * v->cols * bytes_of(v->type);
}

static void fetch(ptx_fn *k, const ptx_view *v, const ptx_matrix *x, ptx_val row, ptx_val col,
                  ptx_sharing sharing)
{
    if (!v || !v->pipe || v->is_transposed || !x || x->type != v->type ||
        (unsigned)sharing > PTX_SAME_DOWN) {
        REFUSE(k, "it takes a pipe's view that is not transposed, a matrix of its type, and a "
                  "ptx_sharing");
        return;
    }
    const ptx_team *t = v->pipe->team;
    const bool is_alone = !v->pipe->is_filling;
    if (!ptx_team_is(t, PRODUCING))
        return;
    if (is_alone)
        begin_fill(v->pipe);
    if (t->has_maps)
        fetch_boxes(v, x, row, col, sharing);
    else
        ptx_view_copy(v, x, row, col, ptx_sub(ptx_sreg(k, PTX_TID_X), t->warps * WARP),
                      PRODUCER_THREADS);
    if (is_alone)
        end_fill(v->pipe);
}

void ptx_fetch_at(const ptx_view *to, const ptx_matrix *from, ptx_val row, ptx_val col,
                  ptx_sharing sharing, PTX_AT)
{
    ptx_fn *k = to ? to->k : from ? from->k : NULL;
    AS_HELPER(k, "fetch", fetch(k, to, from, row, col, sharing));
}

/* ---- The consumers ---- */

static void wait_for_stage(const ptx_pipe *p)
{
    if (!ptx_team_is(p->team, CONSUMING))
        return;
    take_next(p, FULL);
    if (!p->team->has_maps && sm_of(p->team->k) >= 90) /* wgmma reads through the other proxy */
        PTX_INST(p->team->k, "fence.proxy.async.shared::cta");
}

void ptx_pipe_wait_at(ptx_pipe *pipe, PTX_AT)
{
    AS_HELPER(function_of(pipe), "pipe_wait", wait_for_stage(pipe));
}

/* A lane tells each block of the cluster. */
static void release(const ptx_pipe *p, ptx_val condition)
{
    const ptx_team *t = p->team;
    ptx_fn *k = t->k;
    if (!ptx_team_is(t, CONSUMING))
        return;
    ptx_val lane = ptx_sreg(k, PTX_LANEID), empty = barrier_of(p, ptx_get(p->oldest), EMPTY);
    condition = ptx_bool(k, condition);
    ptx_val tells = ptx_and(condition, ptx_lt(lane, cluster_size(t)));
    ptx_sync_warp(k);
    if (cluster_size(t) > 1) {
        ptx_val theirs =
            PTX_EVAL(k, PTX_U32, "mapa.shared::cluster.u32", empty, ptx_rem(lane, cluster_size(t)));
        ptx_guard(k, tells);
        PTX_INST(k, "mbarrier.arrive.shared::cluster.b64", ptx_sink(k),
                 ptx_addr(ptx_to_pointer(PTX_SHARED_CLUSTER, PTX_U64, theirs)));
    } else {
        ptx_val state = sm_of(k) >= 90 ? ptx_sink(k) : (ptx_val)ptx_var_new(k, PTX_B64);
        ptx_guard(k, tells);
        PTX_INST(k, "mbarrier.arrive.shared.b64", state, ptx_addr(empty));
    }
    ptx_set(k, p->oldest, ptx_select(condition, after(p, p->oldest), p->oldest));
}

void ptx_pipe_release_at(ptx_pipe *pipe, ptx_val condition, PTX_AT)
{
    AS_HELPER(function_of(pipe), "pipe_release", release(pipe, condition));
}
