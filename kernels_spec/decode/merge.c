/* The end of a scan: each warp has a softmax of its own positions, and the block makes one of them.
 */
#include "scanner.h"

static ptx_val of_warps(const emitter *e, uint32_t table, ptx_val head)
{
    return ptx_offset(shared_at(e, PTX_F32, table), ptx_mul(head, round_up(consumer_warps(e), 4)));
}

static void store_totals(const scanner *s)
{
    const emitter *e = s->e;
    ptx_val total = across_lanes(PTX_ADD, ptx_get(s->total), 4);
    PTX_IF(e->k, ptx_eq(s->t, 0)) {
        ptx_store(e->k, of_warps(e, e->plan->shared.tops, s->g), e->warp, s->top);
        ptx_store(e->k, of_warps(e, e->plan->shared.totals, s->g), e->warp, total);
    }
    if (s->sink) {
        ptx_guard(e->k, ptx_eq(ptx_or(e->warp, s->t), 0));
        ptx_store(e->k, shared_at(e, PTX_F32, e->plan->shared.sinks), s->g, s->sink);
    }
}

/* Sets a head's top and total, and what each warp's sums count for. */
static void weigh_warps(const scanner *s, ptx_val head, task_result *r, ptx_val *weights)
{
    const emitter *e = s->e;
    const shared_layout *shared = &e->plan->shared;
    const uint32_t warps = consumer_warps(e);
    ptx_val tops[WARP + 1] = {0}, totals[WARP + 1] = {0};
    uint32_t count = warps;
    for (uint32_t first = 0; first < warps; first += 4) {
        ptx_val four_tops = ptx_load_v4(of_warps(e, shared->tops, head), first),
                four_totals = ptx_load_v4(of_warps(e, shared->totals, head), first);
        for (uint32_t i = 0; i < least(warps - first, 4); i++) {
            tops[first + i] = ptx_elem(four_tops, i);
            totals[first + i] = ptx_elem(four_totals, i);
        }
    }
    if (s->sink)
        tops[count++] = ptx_load(shared_at(e, PTX_F32, shared->sinks), head);
    r->top = fold(PTX_MAX, tops, count);
    for (uint32_t i = 0; i < count; i++) {
        weights[i] = ptx_fast_ex2(ptx_sub(tops[i], r->top));
        weights[i] = i < warps ? weights[i] : ptx_mul(weights[i], WEIGHT_SCALE);
        totals[i] = scale_add(weights[i], totals[i], NULL);
    }
    r->total = fold(PTX_ADD, totals, count);
}

static ptx_val merged_row(const scanner *s, ptx_val head, ptx_val warp)
{
    return ptx_offset(shared_at(s->e, PTX_F32, s->e->plan->shared.sums),
                      ptx_mul(ptx_mad(head, consumer_warps(s->e), warp), s->value_dim));
}

/* Of the lane's head 2t + side, which is number `head` in this round. */
static void store_sums(const scanner *s, unsigned side, ptx_val head)
{
    ptx_val row = merged_row(s, head, s->e->warp), values[4];
    for (uint32_t word = 0, count; word < s->value_dim / 2 / VALUE_LANES; word += count / 2) {
        count = least(2 * words_in_load(s->value_dim, VALUE_LANES, word), 4);
        for (uint32_t i = 0; i < count; i++)
            values[i] = ptx_elem(s->sums[word + i / 2], i % 2 * 2 + side);
        ptx_store(s->e->k, word_in_row(s, row, VALUE_LANES, word), 0, ptx_vec_of(values, count));
    }
}

static void merge_dimensions(const scanner *s, ptx_val first, ptx_val in_round, ptx_val dim)
{
    const emitter *e = s->e;
    const uint32_t warps = consumer_warps(e), dims = s->steps->dims;
    ptx_val row = ptx_offset(merged_row(s, in_round, ptx_u32(e->k, 0)), dim),
            weights[WARP + 1] = {0}, sums[4] = {0};
    task_result r = {ptx_add(ptx_add(s->task->head, first), in_round),
                     .dim = s->task->first_value ? ptx_add(dim, s->task->first_value) : dim};
    weigh_warps(s, ptx_add(first, in_round), &r, weights);
    for (uint32_t w = 0; w < warps; w++) {
        ptx_val loaded = ptx_load_vec(row, w * s->value_dim, dims, 0);
        for (uint32_t i = 0; i < dims; i++)
            sums[i] = scale_add(ptx_elem(loaded, i), weights[w], sums[i]);
    }
    ptx_val inverse =
        ptx_select(ptx_eq(r.total, 0), 0, ptx_fast_rcp(r.total)); /* a split may be empty */
    for (uint32_t i = 0; i < dims; i++)
        r.means[i] = ptx_mul(sums[i], inverse);
    s->steps->hand_on(e, s->task, &r);
}

/* For one token the last warps go first, since the first have the most to do in the next stage. */
static void merge_heads(const scanner *s, ptx_val first, ptx_val count)
{
    const emitter *e = s->e;
    ptx_fn *k = e->k;
    ptx_val thread =
        e->row ? e->thread : ptx_mad(ptx_sub(consumer_warps(e) - 1, e->warp), WARP, e->lane);
    for (unsigned side = 0; side < 2; side++) {
        ptx_val head = ptx_sub(ptx_mad(s->t, 2, side), first);
        PTX_IF(k, ptx_lt(head, count)) {
            store_sums(s, side, head);
        }
    }
    ptxd_sync_consumers(e);
    ptxd_stamp(e, 1);
    PTX_FOR(k, i, ptx_mul(thread, s->steps->dims), ptx_mul(count, s->value_dim),
            consumer_warps(e) * WARP * s->steps->dims) {
        ptx_nounroll(k);
        merge_dimensions(s, first, ptx_div(i, s->value_dim), ptx_rem(i, s->value_dim));
    }
}

/* In rounds of as many heads as the buffer holds. */
void ptxd_merge_warps(const scanner *s)
{
    const emitter *e = s->e;
    ptx_fn *k = e->k;
    const uint32_t at_once = plan_of(e).merged_heads,
                   rounds = ceil_div(plan_of(e).set_heads, at_once);
    ptx_val round;
    store_totals(s);
    ptxd_repeat(k, rounds, ceil_div_val(s->task->heads, ptx_u32(k, at_once)), &round);
    ptx_val first = ptx_mul(round, at_once);
    PTX_IF(k, ptx_ne(round, 0)) {
        ptxd_sync_consumers(e);
    }
    merge_heads(s, first, ptx_min(ptx_sub(s->task->heads, first), at_once));
    ptxd_end_repeat(k, rounds);
    ptxd_release_sums(e);
}
