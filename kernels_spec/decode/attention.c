/* One token's attention: how it is cut into tasks, and what each starts and ends with. */
#include "attention.h"

/* How an attention is cut into tasks at this position. */
typedef struct division {
    const stage_attention *a;
    attention_plan plan;
    ptx_val first; /* of the positions that the token sees */
    ptx_val is_split, splits, tasks;
} division;

static division divide(const emitter *e, const stage_attention *a, ptx_val window)
{
    division d = {a, ptxd_plan_attention(e->plan, a),
                  .first = window ? window_start(e->position, window) : ptx_u32(e->k, 0)};
    d.is_split = ptx_gt(ptx_sub(e->position, d.first), e->plan->spec.tuning.solo);
    d.splits = ptx_min(ptx_max(ptx_div(e->blocks, d.plan.sets * d.plan.parts), 1), MAX_SPLITS);
    d.tasks =
        ptx_mul(ptx_select(d.is_split, ptx_mul(d.splits, d.plan.sets), a->heads), d.plan.parts);
    return d;
}

static head_cache cache_of(const emitter *e, ptx_val layer, ptx_val kv_head)
{
    const strided_cache *c = &e->cache;
    if (!c->keys)
        return paged_head(e->sequence, layer, kv_head);
    ptx_val start = ptx_mad(ptx_cvt(PTX_U64, layer), c->layer_stride,
                            ptx_mul(ptx_cvt(PTX_U64, kv_head), c->head_stride));
    return (head_cache){ptx_offset(c->keys, start), ptx_offset(c->values, start),
                        .position_stride = c->position_stride, .head_stride = c->head_stride};
}

/* A block's first task gets a split of a dense cache through the ring. */
static ptx_val chunks_of(const emitter *e, const division *d, const task *t, ptx_val index)
{
    if (!streams_cache(e, d->a))
        return NULL;
    ptx_val cached = ptx_sub(ptx_max(ptx_min(t->end, t->fresh), t->begin), t->begin),
            chunks = ceil_div_val(cached, ptx_u32(e->k, chunk_positions(e, d->a))),
            is_dense = ptx_eq(e->cache.position_stride, 2 * d->a->head_dim),
            is_first = ptx_lt(index, ptx_min(d->tasks, e->blocks));
    return ptx_select(ptx_and(ptx_and(d->is_split, is_first),
                              ptx_and(is_dense, ptx_lt(chunks, e->plan->spare_chunks))),
                      chunks, 0);
}

static task task_at(const emitter *e, const division *d, ptx_val number, ptx_val layer)
{
    const uint32_t kv_heads = d->a->kv_heads, group = d->a->heads / kv_heads, sets = d->plan.sets;
    task t = {.is_split = d->is_split, .fresh = e->position};
    ptx_val end = ptx_add(e->position, 1);
    ptx_val index = take_part(&d->plan, number, &t);
    ptx_val set = ptx_rem(index, sets),
            in_group = ptx_mul(ptx_div(set, kv_heads), d->plan.set_heads);
    ptx_val span = span_of(ptx_sub(end, d->first), d->splits);
    t.split = ptx_select(d->is_split, ptx_div(index, sets), 0);
    t.head = ptx_select(d->is_split, ptx_mad(ptx_rem(set, kv_heads), group, in_group), index);
    t.heads = ptx_select(d->is_split, ptx_min(ptx_sub(group, in_group), d->plan.set_heads), 1);
    t.kv_head = ptx_div(t.head, group);
    t.begin = ptx_min(ptx_mad(t.split, span, d->first), end);
    t.end = ptx_select(d->is_split, ptx_min(ptx_add(t.begin, span), end), end);
    t.cache = cache_of(e, layer, ptx_mul(t.kv_head, cached_parts(d->a)));
    t.chunks = chunks_of(e, d, &t, number);
    t.is_crowded = ptx_and(d->is_split, are_crowded(e, d->a, d->tasks));
    return t;
}

task ptxd_first_task(const emitter *e, const stage_attention *a, ptx_val *is_there)
{
    const division d = divide(e, a, a->window == NONE ? NULL : ptx_u32(e->k, a->window));
    *is_there = ptx_lt(e->block, d.tasks);
    return task_at(e, &d, e->block, ptx_u32(e->k, 0));
}

static division division_in_hand(const emitter *e)
{
    const stage_attention *a = &e->stage->attention;
    return divide(e, a, e->plan->net->has_windows ? ptxd_by_layer(e, &a->window) : NULL);
}

task ptxd_streamed_task(const emitter *e)
{
    const division d = division_in_hand(e);
    return task_at(e, &d, e->block, ptxd_by_layer(e, &d.a->cache_layer));
}

static void hand_on(const emitter *e, const task *t, const task_result *r)
{
    PTX_IF(e->k, t->is_split) {
        ptxd_partial(e, t, r);
    }
    PTX_ELSE(e->k) {
        const port to = ptxd_port(e, &e->stage->outputs[0]);
        ptx_val first = ptx_mad(r->head, e->stage->attention.head_dim, r->dim);
        for (unsigned i = 0; i < 4 && r->means[i]; i++)
            ptxd_publish(e, &to, ptx_add(first, i), r->means[i]);
    }
}

void ptxd_emit_attention(const emitter *e)
{
    ptx_fn *k = e->k;
    const stage_attention *a = &e->stage->attention;
    const division d = division_in_hand(e);
    PTX_FOR(k, index, e->block, d.tasks, e->blocks) {
        ptx_nounroll(k);
        const task t = task_at(e, &d, index, ptxd_by_layer(e, &a->cache_layer));
        ptxd_run_task(e, &t, &(task_steps){.hand_on = hand_on, 2});
    }
    PTX_IF(k, d.is_split) {
        const port to = ptxd_port(e, &e->stage->outputs[0]);
        ptxd_combine_partials(e, d.splits, &to);
    }
}
