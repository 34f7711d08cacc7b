/* What the parts of attention share.
 *
 * A task is some query heads of one KV head, over a range of the cache. While the context is short,
 * each head is a task, whose result is final. Later a task is a set of heads that read their keys
 * and values once, over one split of the context; its results are partials, to be combined.
 *
 * No block reads from the cache what this launch appends to it. A task works those keys and values
 * out for itself, keeps them in shared memory, and scans them just as it would the cache. So it
 * makes no difference which tokens came in one pass. */
#ifndef PTXGEN_KERNELS_SPEC_DECODE_ATTENTION_H
#define PTXGEN_KERNELS_SPEC_DECODE_ATTENTION_H

#include "emitter.h"

/* A softmax's weights are multiplied by this, to keep small ones within an f16's normal range. */
#define WEIGHT_SCALE 16384.0

enum { STEP = 8 /* the positions that a warp takes at a time */ };

typedef struct task {
    ptx_val is_split, split;
    ptx_val head, heads, kv_head;
    ptx_val begin, end;  /* of its positions */
    ptx_val first_value; /* of a head's, which it sums from there on; NULL if it has them all */
    head_cache cache;
    ptx_val fresh; /* the positions from this one on are of this launch, and lie in shared memory */
    ptx_val chunks; /* that bring its cached rows through the ring; 0 or NULL if it loads them */
    ptx_val is_crowded; /* the tasks' own loads keep memory busy */
} task;

/* For some neighbouring dimensions: the mean values, whose weights add up to exp2(top) * total. */
typedef struct task_result {
    ptx_val head, dim;
    ptx_val means[SECTOR_DIMS], top, total;
} task_result;

typedef struct task_steps {
    /* With rows; else NULL. The first comes before shared memory is written. The second takes the
     * row of a fresh position in hand, and tells whether it is for this task's row to append it. */
    void (*claim_memory)(const emitter *e);
    emitter (*at_position)(const emitter *e, ptx_val position, ptx_val *may_append);
    void (*hand_on)(const emitter *e, const task *t, const task_result *r);
    unsigned dims; /* of a result: 2 or 4 */
} task_steps;

void ptxd_run_task(const emitter *e, const task *t, const task_steps *steps); /* scan.c */

/* Of a position from `fresh` on. `part` is KEY or VALUE. */
static inline ptx_val fresh_row(const emitter *e, unsigned part, ptx_val index)
{
    return ptx_offset(shared_at(e, PTX_F16, e->plan->shared.fresh_rows),
                      ptx_mul(ptx_mad(index, 2, part - KEY), e->stage->attention.head_dim));
}

static inline attention_plan plan_of(const emitter *e)
{
    return ptxd_plan_attention(e->plan, &e->stage->attention);
}

/* Takes a wide head's part out of a task's index. */
static inline ptx_val take_part(const attention_plan *plan, ptx_val index, task *t)
{
    if (plan->parts == 1)
        return index;
    t->first_value = ptx_mul(ptx_rem(index, plan->parts), plan->value_dim);
    return ptx_div(index, plan->parts);
}

/* The positions in each of `splits`, which are whole steps. */
static inline ptx_val span_of(ptx_val positions, ptx_val splits)
{
    return ptx_mul(ceil_div_val(positions, ptx_mul(splits, STEP)), STEP);
}

/* A chunk of the cache has the keys of so many positions, and then their values. */
static inline uint32_t chunk_positions(const emitter *e, const stage_attention *a)
{
    return e->plan->spec.tuning.chunk / (4 * a->head_dim * STEP) * STEP;
}

/* The warps meet at a barrier with their first steps in hand, so the ring must hold all those, and
 * the short chunk before them. */
static inline bool streams_cache(const emitter *e, const stage_attention *a)
{
    const uint32_t positions = chunk_positions(e, a);
    return e->plan->streams_cache && e->cache.keys && cached_parts(a) == 1 && positions &&
           ceil_div(consumer_warps(e) * STEP, positions) < e->plan->slots;
}

/* Whether one step of each of their warps is enough to keep memory busy. */
static inline ptx_val are_crowded(const emitter *e, const stage_attention *a, ptx_val tasks)
{
    enum { BUSY_BYTES = 40 * 1024 /* in flight on each SM */ };
    const uint32_t step_bytes = consumer_warps(e) * STEP * 4 * a->head_dim;
    return step_bytes < BUSY_BYTES || cached_parts(a) > 1
               ? ptx_bool(e->k, 0)
               : ptx_ge(ptx_mul(tasks, step_bytes / 1024), ptx_mul(e->blocks, BUSY_BYTES / 1024));
}

/* A query head in shared memory, as two f16 terms whose sum it is. Each pair of dimensions has a
 * word of coarse terms and a word of fine ones, so that one load is an operand of mma as it stands.
 */
static inline ptx_val query_row(const emitter *e, ptx_val head)
{
    return ptx_offset_bytes(shared_at(e, PTX_F16, e->plan->shared.queries),
                            ptx_mul(head, plan_of(e).query_pitch));
}

/* The block's first task in an attention with that window, which it may not have. Its cache is
 * that of the first layer. */
task ptxd_first_task(const emitter *e, const stage_attention *a, ptx_val *is_there);

/* Likewise in the attention in hand, with that one's cache. */
task ptxd_streamed_task(const emitter *e);

/* A warp waits for each query, and one for each fresh key and value, and leaves them in shared
 * memory. */
void ptxd_prepare_heads(const emitter *e, const task *t, const task_steps *steps); /* heads.c */

/* ---- partials.c ---- */

/* Fills in the result of one split, for its head and 4 or 8 dimensions. */
void ptxd_await_partial(const emitter *e, ptx_val split, unsigned dims, task_result *r);
void ptxd_partial(const emitter *e, const task *t, const task_result *r);
void ptxd_combine_partials(const emitter *e, ptx_val splits, const port *to);

#endif
