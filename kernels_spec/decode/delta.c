/* A delta net between channels. A block takes a head, and has its state on the way, and the last
 * step replayed, before it waits for its input. */
#include "emitter.h"

typedef struct delta_frame {
    const emitter *e;
    const delta_part *part;
} delta_frame;

static emitter with_token(const delta_frame *f, ptx_val token)
{
    return f->part->with_token ? f->part->with_token(f->e, token) : *f->e;
}

static void fetch(const void *user, delta_request *requests, unsigned count)
{
    const emitter *e = ((const delta_frame *)user)->e;
    ptx_var words[2 * MOST_TAPS] = {0}, tries;
    port ports[2 * MOST_TAPS] = {0};
    ptx_val stale = ptx_u32(e->k, 0);
    ptxd_begin_wait(e, &tries);
    for (unsigned i = 0; i < count * MOST_TAPS; i++) {
        const delta_request *r = &requests[i / MOST_TAPS];
        if (i % MOST_TAPS >= r->count)
            continue;
        const emitter own = with_token(user, r->tokens[i % MOST_TAPS]);
        ports[i] = ptxd_port(&own, &e->stage->inputs[r->input]);
        words[i] = ptx_var_vec(e->k, PTX_U32, r->width);
        ptx_load_ordered(e->k, words[i], ptxd_element(e, &ports[i], r->index), PTX_RELAXED);
    }
    for (unsigned i = 0; i < count * MOST_TAPS; i++)
        for (unsigned j = 0; words[i] && j < requests[i / MOST_TAPS].width; j++)
            stale = ptx_or(stale, ptxd_staleness(&ports[i], ptx_elem(words[i], j)));
    ptx_break_if(e->k, ptx_all(ptx_eq(stale, 0)));
    ptxd_end_wait(e, tries, GLOBAL_POLL);
    ptxd_stamp(e, 0);
    for (unsigned i = 0; i < count * MOST_TAPS; i++)
        for (unsigned j = 0; words[i] && j < requests[i / MOST_TAPS].width; j++)
            requests[i / MOST_TAPS].values[i % MOST_TAPS][j] =
                ptxd_value_of(&ports[i], ptx_elem(words[i], j));
}

static void hand_on(const void *user, ptx_val token, ptx_val index, const ptx_val *values)
{
    const delta_frame *f = user;
    const emitter own = with_token(f, token);
    f->part->publish(&own, index, values);
}

static void sync_block(const void *user)
{
    ptxd_sync_consumers(((const delta_frame *)user)->e);
}

static delta_task task_of(const emitter *e, const delta_part *part, ptx_val head)
{
    const stage_delta *d = &e->stage->delta;
    delta_task t = {.shape = &e->plan->net->delta,
                    .warps = consumer_warps(e),
                    .batch = DELTA_BATCH,
                    .is_one_token = !part->with_token,
                    .lane = e->lane,
                    .warp = e->warp,
                    .shared = shared_at(e, PTX_F32, e->plan->shared.sums),
                    .eps = ptxd_real_by_layer(e, &d->eps),
                    .number = ptxd_by_layer(e, &d->number),
                    .head = head,
                    .move = ptxl_state_move(e->sequence, e->position, part->done, part->count),
                    .writes = part->writes,
                    .fetch = fetch,
                    .hand_on = hand_on,
                    .sync = sync_block};
    t.from = ptxl_slot(e->sequence, t.move.from);
    t.to = ptxl_slot(e->sequence, t.move.to);
    for (unsigned i = 0; i < DELTA_VECTORS; i++)
        t.vectors[i] = ptxd_vector(e, &d->vectors[i]);
    return t;
}

void ptxd_prefetch_delta(const emitter *e, const delta_part *part, ptx_val head)
{
    const delta_task t = task_of(e, part, head);
    ptxl_prefetch_delta(&t);
}

void ptxd_run_delta(const emitter *e, const delta_part *part, ptx_val head)
{
    const delta_frame f = {e, part};
    delta_task t = task_of(e, part, head);
    t.user = &f;
    ptxl_run_delta(&t);
}

static void publish(const emitter *e, ptx_val index, const ptx_val *values)
{
    const port to = ptxd_port(e, e->stage->outputs);
    for (unsigned i = 0; i < 4; i++)
        ptxd_publish(e, &to, ptx_add(index, i), values[i]);
}

static delta_part one_token(ptx_fn *k)
{
    return (delta_part){ptx_arg(k, "done"), ptx_u32(k, 1), ptx_bool(k, 1), NULL, publish};
}

void ptxd_prefetch_states(const emitter *e)
{
    const delta_part part = one_token(e->k);
    PTX_IF(e->k, ptx_lt(e->block, e->plan->net->delta.heads)) {
        ptxd_prefetch_delta(e, &part, e->block);
    }
}

void ptxd_foresee_delta(const emitter *e, void (*prefetch)(const emitter *e))
{
    emitter later = *e;
    later.stage = ptxd_next_body(e, STAGE_DELTA);
    if (!later.stage || !e->plan->spec.bulk_copies)
        return;
    ptx_val is_there = ptxd_is_in_layer(&later), is_last = ptx_eq(e->warp, consumer_warps(e) - 1);
    PTX_IF(e->k, is_there ? ptx_and(is_there, is_last) : is_last) {
        prefetch(&later);
    }
}

void ptxd_emit_delta(const emitter *e)
{
    ptx_fn *k = e->k;
    const delta_part part = one_token(k);
    PTX_FOR(k, head, e->block, e->plan->net->delta.heads, e->blocks) {
        ptx_nounroll(k);
        ptxd_run_delta(e, &part, head);
    }
}
