/* Attention for many rows. A task is one row's set of heads over one split of its context, and how
 * a context is split follows from the row's position alone. */
#include "kernels_spec/decode/attention.h"
#include "pass.h"

/* ---- Splits ---- */

static ptx_val first_seen(const emitter *e)
{
    if (!e->plan->net->has_windows)
        return ptx_u32(e->k, 0);
    return window_start(e->position, ptxd_by_layer(e, &e->stage->attention.window));
}

/* Few splits suit a pass of many rows, and many suit a lone row. So their count grows with the root
 * of the length, until each has four times `solo` positions. */
static ptx_val splits_of(const emitter *e)
{
    ptx_val solos = ptx_div(ptx_sub(e->position, first_seen(e)), e->plan->spec.tuning.solo);
    ptx_val root =
        ptx_add(ptx_add(ptx_cvt(PTX_U32, ptx_ge(solos, 4)), ptx_cvt(PTX_U32, ptx_ge(solos, 9))), 1);
    return ptx_min(ptx_max(root, ptx_div(solos, 4)), MAX_SPLITS);
}

static task task_of(const emitter *e, ptx_val set, ptx_val set_heads, ptx_val split)
{
    const attention_plan plan = plan_of(e);
    task t = {ptx_gt(splits_of(e), 1), .split = split};
    set = take_part(&plan, set, &t);
    const stage_attention *a = &e->stage->attention;
    const uint32_t group = a->heads / a->kv_heads;
    ptx_val in_group = ptx_mul(ptx_div(set, a->kv_heads), set_heads), end = ptx_add(e->position, 1);
    ptx_val span = span_of(ptx_sub(end, first_seen(e)), splits_of(e));
    t.kv_head = ptx_rem(set, a->kv_heads);
    t.head = ptx_mad(t.kv_head, group, in_group);
    t.heads = ptx_min(ptx_sub(group, in_group), set_heads);
    t.begin = ptx_min(ptx_mad(split, span, first_seen(e)), end);
    t.end = ptx_min(ptx_add(t.begin, span), end);
    t.cache = paged_head(copied_sequence(e), ptxd_by_layer(e, &a->cache_layer),
                         ptx_mul(t.kv_head, cached_parts(a)));
    t.fresh = ptx_sub(e->position, ROW(e, earlier));
    return t;
}

/* ---- What a task starts and ends with ---- */

/* It falls to a row's own task to append to the cache. */
static emitter at_position(const emitter *e, ptx_val position, ptx_val *may_append)
{
    *may_append = ptx_and(ptx_eq(position, e->position), is_sound(e));
    return ptxr_with_row(e, ptx_sub(e->row, ptx_sub(e->position, position)));
}

static void publish(const emitter *e, ptx_val head, ptx_val dim, const ptx_val *means)
{
    ptxr_publish_four(e, ptx_mad(head, e->stage->attention.head_dim, dim), means);
}

static void hand_on(const emitter *e, const task *t, const task_result *r)
{
    PTX_IF(e->k, t->is_split) {
        ptxd_partial(e, t, r);
    }
    PTX_ELSE(e->k) {
        publish(e, r->head, r->dim, r->means);
    }
}

/* Lane (g, t) has the splits g, g + 8 and so on, and four of a warp's 16 dimensions. */
static void combine(const emitter *e, ptx_val head, ptx_val first_dim)
{
    ptx_fn *k = e->k;
    ptx_val dim = ptx_mad(ptx_rem(e->lane, 4), 4, first_dim), splits = splits_of(e), means[4];
    ptx_var top = ptx_var_from(k, ptx_f32(k, NO_SCORE)), sums[5];
    for (unsigned i = 0; i < 5; i++)
        sums[i] = ptx_var_from(k, ptx_f32(k, 0));
    PTX_FOR(k, first, 0, splits, WARP / 4) {
        ptx_nounroll(k);
        ptx_val split = ptx_add(first, ptx_div(e->lane, 4));
        task_result r = {head, .dim = dim};
        ptxd_await_partial(e, ptx_min(split, ptx_sub(splits, 1)), 4, &r);
        ptx_val next = ptx_max(top, r.top), fade = ptx_fast_ex2(ptx_sub(top, next));
        ptx_val weight = ptx_select(ptx_lt(split, splits),
                                    ptx_mul(ptx_fast_ex2(ptx_sub(r.top, next)), r.total), 0);
        for (unsigned i = 0; i < 5; i++)
            ptx_set(k, sums[i],
                    ptx_fma(sums[i], fade, scale_add(weight, i < 4 ? r.means[i] : NULL, NULL)));
        ptx_set(k, top, next);
    }
    ptx_val fade = ptx_fast_ex2(ptx_sub(top, across_quads(PTX_MAX, ptx_get(top))));
    ptx_val part = ptx_mul(fade, ptx_fast_rcp(across_quads(PTX_ADD, ptx_mul(sums[4], fade))));
    for (unsigned i = 0; i < 4; i++)
        means[i] = across_quads(PTX_ADD, ptx_mul(sums[i], part));
    PTX_IF(k, ptx_lt(e->lane, 4)) {
        publish(e, head, dim, means);
    }
}

/* ---- The stage ---- */

static ptx_val splits_of_lane(const emitter *e)
{
    const emitter own = ptxr_with_row(e, e->lane);
    return ptx_select(ptx_lt(e->lane, rows_in_use(e)), splits_of(&own), 0);
}

/* Lane r counts the splits of the rows up to r. */
static ptx_val count_splits(const emitter *e)
{
    ptx_val ends = splits_of_lane(e);
    for (uint32_t apart = 1; apart < e->rows; apart *= 2)
        ends = ptx_add(ends, ptx_select(ptx_ge(e->lane, apart), ptx_shfl_up(ends, apart), 0));
    return ends;
}

void ptxr_emit_attention(const emitter *e)
{
    ptx_fn *k = e->k;
    const stage_attention *a = &e->stage->attention;
    const attention_plan plan = plan_of(e);
    const uint32_t dim = a->head_dim, sixteens = e->stage->width / 16,
                   few_heads = least(plan.merged_heads, plan.set_heads),
                   many_sets =
                       plan.parts * a->kv_heads * ceil_div(a->heads / a->kv_heads, few_heads);
    ptx_val all = ptx_redux(PTX_ADD, splits_of_lane(e));
    ptx_comment(k, "With blocks to spare, a set has no more heads than are merged at once.");
    ptx_val has_room = ptx_le(ptx_mul(all, many_sets), e->blocks),
            sets = ptx_select(has_room, many_sets, ptx_u32(k, plan.parts * plan.sets));
    PTX_FOR(k, index, e->block, ptx_mul(all, sets), e->blocks) {
        ptx_nounroll(k);
        ptx_val split = ptx_div(index, sets), ends = count_splits(e);
        ptx_val row = ptx_popc(ptx_ballot(ptx_and(ptx_lt(e->lane, e->rows), ptx_le(ends, split))));
        const emitter own = ptxr_with_row(e, row);
        task t = task_of(&own, ptx_rem(index, sets),
                         ptx_select(has_room, few_heads, ptx_u32(k, plan.set_heads)),
                         ptx_sub(ptx_add(split, splits_of(&own)),
                                 uniform(ptx_select(ptx_eq(e->lane, row), ends, 0))));
        t.is_crowded = ptx_and(t.is_split, are_crowded(e, a, ptx_mul(all, sets)));
        ptxd_run_task(&own, &t, &(task_steps){ptxr_await_finishers, at_position, hand_on, 4});
    }
    ptx_comment(k, "Combine the splits.");
    PTX_FOR(k, index, warp_in_grid(e),
            ptx_select(ptx_gt(all, rows_in_use(e)), ptx_mul(rows_in_use(e), sixteens), 0),
            warps_in_grid(e)) {
        ptx_nounroll(k);
        const emitter own = ptxr_with_row(e, ptx_div(index, sixteens));
        ptx_val first = ptx_mul(ptx_rem(index, sixteens), 16);
        ptx_continue_if(k, ptx_eq(splits_of(&own), 1));
        combine(&own, ptx_div(first, dim), ptx_rem(first, dim));
    }
}
