/* A block takes a head, and has its state on the way, and the last step replayed, before it waits
 * for its input. */
#include "delta.h"

#include "ring.h"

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

void ptxd_find_slots(const emitter *e, ptx_val done, ptx_val count, delta_part *part)
{
    part->move = ptxl_state_move(e->sequence, e->position, done, count);
    part->from = ptxl_slot(e->sequence, part->move.from);
    part->to = ptxl_slot(e->sequence, part->move.to);
}

ptx_val ptxd_state_in(const emitter *e, ptx_val slot, ptx_val head)
{
    const delta_shape *d = &e->plan->net->delta;
    return ptx_cast(PTX_U8,
                    row_at(slot, ptx_mad(ptxd_by_layer(e, &e->stage->delta.number), d->heads, head),
                           head_floats(d)));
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
                    .move = part->move,
                    .from = part->from,
                    .to = part->to,
                    .writes = part->writes,
                    .fetch = fetch,
                    .hand_on = hand_on,
                    .sync = sync_block};
    for (unsigned i = 0; i < DELTA_VECTORS; i++)
        t.vectors[i] = ptxd_vector(e, &d->vectors[i]);
    return t;
}

static void prefetch_piece(const emitter *e, const delta_part *part, ptx_val head, ptx_val piece)
{
    const delta_task t = task_of(e, part, head);
    ptxl_prefetch_delta(&t, ptx_add(piece, streams_states(e->plan) ? STATE_PIECES : 0));
}

void ptxd_prefetch_delta(const emitter *e, const delta_part *part, ptx_val head)
{
    prefetch_piece(e, part, head, e->lane);
}

/* Position 0 needs none, and its slot may not exist. */
static ptx_val has_state(const delta_part *part)
{
    return ptx_ne(part->move.base, 0);
}

static void await_rows(const void *user, const ptx_val rows[2], ptx_val found[2])
{
    const emitter *e = ((const delta_frame *)user)->e;
    const uint32_t dim = e->plan->net->delta.dim, row_bytes = dim * (uint32_t)sizeof(float);
    PTX_IF(e->k, has_state(((const delta_frame *)user)->part)) {
        ptx_set(e->k, e->cursor, ptxd_next_chunk(e));
        ptxd_reach(e, ptx_get(e->cursor),
                   ptx_mad(ptx_min(ptx_mad(e->warp, 16, 16), dim), row_bytes, e->cursor));
    }
    for (unsigned side = 0; side < 2; side++)
        found[side] = ptx_cast(PTX_F32, ptxd_in_ring(e, ptx_mad(rows[side], row_bytes, e->cursor)));
}

/* For one token, the stage before may still be reading its sums. */
static void begin_task(const void *user)
{
    const delta_frame *f = user;
    const emitter *e = f->e;
    if (streams_states(e->plan)) {
        ptx_set(e->k, e->cursor,
                ptx_mad(ptx_cvt(PTX_U32, has_state(f->part)),
                        round_up(state_bytes(e->plan), chunk_bytes(e)), e->cursor));
        ptxd_pass(e, ptx_get(e->cursor));
    }
    if (!f->part->with_token)
        ptxd_sync_consumers(e);
}

void ptxd_run_delta(const emitter *e, const delta_part *part, ptx_val head)
{
    const delta_frame f = {e, part};
    delta_task t = task_of(e, part, head);
    t.user = &f;
    t.begin = begin_task;
    t.writes_rows = part->writes_rows;
    t.await_rows = streams_states(e->plan) ? await_rows : NULL;
    ptxl_run_delta(&t);
}

/* ---- For one token ---- */

static ptx_val is_first_sharer(const emitter *e)
{
    const uint32_t heads = e->plan->net->delta.heads;
    return heads < e->plan->layout.blocks ? ptx_lt(e->block, heads) : ptx_bool(e->k, 1);
}

static void publish(const emitter *e, ptx_val index, const ptx_val *values)
{
    const port to = ptxd_port(e, e->stage->outputs);
    PTX_IF(e->k, is_first_sharer(e)) {
        for (unsigned i = 0; i < 4; i++)
            ptxd_publish(e, &to, ptx_add(index, i), values[i]);
    }
}

delta_part ptxd_one_token(const emitter *e)
{
    delta_part part = {.writes = is_first_sharer(e), .publish = publish};
    ptxd_find_slots(e, ptx_arg(e->k, "done"), ptx_u32(e->k, 1), &part);
    return part;
}

/* All blocks share that out, since it holds up their tapes. */
void ptxd_prefetch_states(const emitter *e)
{
    const uint32_t heads = e->plan->net->delta.heads;
    ptx_val index = ptx_mad(e->lane, e->blocks, e->block);
    prefetch_piece(e, e->delta, ptx_rem(index, heads), ptx_div(index, heads));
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

/* Storing a state holds a block up, so where there are enough, several work each head out, and
 * store a part of it. Only the first may run where the state is changed in place. */
static uint32_t sharers_of(const decode_plan *plan)
{
    const delta_shape *d = &plan->net->delta;
    return most(least(plan->layout.blocks / d->heads, least_delta_warps(d)), 1);
}

static ptx_val sharers_now(const emitter *e)
{
    return ptx_select(ptx_eq(e->delta->move.from, e->delta->move.to), 1,
                      ptx_u32(e->k, sharers_of(e->plan)));
}

ptx_val ptxd_streamed_state(const emitter *e, ptx_val *is_there)
{
    const uint32_t heads = e->plan->net->delta.heads;
    *is_there = ptx_and(has_state(e->delta), ptx_lt(e->block, ptx_mul(sharers_now(e), heads)));
    return ptxd_state_in(e, e->delta->from, ptx_rem(e->block, heads));
}

void ptxd_emit_delta(const emitter *e)
{
    ptx_fn *k = e->k;
    const uint32_t heads = e->plan->net->delta.heads;
    PTX_FOR(k, index, e->block, ptx_mul(sharers_now(e), heads), e->blocks) {
        ptx_nounroll(k);
        delta_part part = *e->delta;
        part.writes_rows =
            ptx_or(ptx_eq(sharers_now(e), 1),
                   ptx_eq(ptx_rem(e->warp, sharers_of(e->plan)), ptx_div(index, heads)));
        ptxd_run_delta(e, &part, ptx_rem(index, heads));
    }
}
