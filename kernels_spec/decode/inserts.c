/* What the producer puts in between the weights that every token reads: the block's split of a long
 * cache, a delta net's state, and the chosen experts. */
#include "delta.h"
#include "runs.h"
#include "streamer.h"

static void send_tape_until(const streamer *s, ptx_val end)
{
    ptxd_send_weights(s, ptx_get(s->sent), end);
    ptx_set(s->e.k, s->sent, end);
}

/* Up to the stage in hand. If nothing is put in there, the tape goes on in whole chunks. */
static void break_tape(const streamer *s, ptx_val is_broken)
{
    ptx_val end = ptxd_streamed_before(&s->e),
            rest = ptx_rem(ptx_sub(end, s->sent), chunk_bytes(&s->e));
    send_tape_until(s, ptx_sub(end, ptx_select(is_broken, 0, rest)));
}

static void send_state(const streamer *s)
{
    const emitter *e = &s->e;
    streamer own = *s;
    ptx_val is_there;
    own.source = in_one_piece(ptxd_streamed_state(e, &is_there));
    break_tape(s, is_there);
    ptxd_send_weights(&own, ptx_u32(e->k, 0),
                      ptx_select(is_there, ptx_u32(e->k, state_bytes(e->plan)), 0));
}

/* Those of the block's tasks in a pass. */
static void send_states(const streamer *s)
{
    const emitter *e = &s->e;
    ptx_fn *k = e->k;
    const uint32_t heads = e->plan->net->delta.heads;
    streamer own = *s;
    break_tape(s, ptx_bool(k, 0));
    ptxd_await_phase(s, ptx_addr(PARTS_AT(e, PTX_U64, listed)), ptx_u32(k, 0));
    PTX_FOR(k, task, e->block, ptx_select(ptx_eq(e->patience, 0), 0, delta_tasks(e)), e->blocks) {
        ptx_nounroll(k);
        ptx_val part = ptx_div(task, heads), slot = ptx_load(MOVE_AT(e, part, PTX_U64, from), 0);
        ptx_continue_if(k, ptx_eq(ptx_load(MOVE_AT(e, part, PTX_U32, base), 0), 0));
        send_tape_until(s, ptxd_streamed_before(e));
        own.source = in_one_piece(
            ptxd_state_in(e, ptx_to_pointer(PTX_GLOBAL, PTX_F32, slot), ptx_rem(task, heads)));
        ptxd_send_weights(&own, ptx_u32(k, 0), ptx_u32(k, state_bytes(e->plan)));
    }
}

static void send_cache(const streamer *s)
{
    const emitter *e = &s->e;
    const uint32_t row_bytes = 2 * e->stage->attention.head_dim,
                   positions = chunk_positions(e, &e->stage->attention);
    const task t = ptxd_streamed_task(e);
    break_tape(s, ptx_ne(t.chunks, 0));
    ptx_comment(e->k, "The block's split of the cache.");
    PTX_FOR(e->k, index, 0, t.chunks, 1) {
        ptx_nounroll(e->k);
        ptx_val first = ptx_mad(index, positions, t.begin), at = ptx_mul_wide(first, row_bytes),
                count = ptx_min(ptx_sub(ptx_min(t.end, t.fresh), first), positions);
        ptxd_send_rows(s, (ptx_val[]){ptx_offset(t.cache.keys, at), ptx_offset(t.cache.values, at)},
                       ptx_mul(count, row_bytes), positions * row_bytes);
    }
}

static void send_shares(const streamer *s)
{
    const emitter *e = &s->e;
    ptx_fn *k = e->k;
    const uint32_t rounds = product_in_hand(e)->rounds;
    ptx_val count = ptx_select(ptx_eq(e->patience, 0), 0, chosen_count(e)), round,
            bytes = PLACED_BY_LAYER(e, 0, round_bytes), first = PLACED_BY_LAYER(e, 0, start);
    ptxd_repeat(k, rounds, ptx_u32(k, rounds), &round);
    PTX_FOR(k, index, 0, count, 1) {
        ptx_nounroll(k);
        ptx_val expert = ptx_min(chosen_expert(e, index), e->stage->experts.count - 1),
                start = ptx_mad(ptx_mad(expert, rounds, round), bytes, first);
        if (!e->plan->spec.bulk_copies)
            ptx_sync_warp(k);
        ptxd_send_weights(s, start, ptx_add(start, bytes));
    }
    ptxd_end_repeat(k, rounds);
}

/* Whether a dense product works between the experts' products of the choice in hand. */
static bool meets_dense_chain(const emitter *e)
{
    const stage_list *list = &e->plan->list;
    const buffer *choice = &list->buffers[e->stage->experts.buffer];
    for (uint32_t i = choice->writer; i < choice->last_reader; i++)
        if (has_experts(&list->stages[i]) && list->stages[i + 1].kind == STAGE_PRODUCT &&
            !has_experts(&list->stages[i + 1]))
            return true;
    return false;
}

/* They take long, and few polls meet them unless a dense chain does. */
static void send_runs(const streamer *s)
{
    const emitter *e = &s->e;
    ptx_fn *k = e->k;
    const uint32_t groups = product_in_hand(e)->groups;
    streamer own = *s;
    ptx_val group;
    if (!meets_dense_chain(e))
        ptxd_deepen_window(&own, e->plan->spec.tuning.depth * 3 / 2);
    PTX_IF(k, for_producer(e, ptx_ne(e->patience, 0))) {
        const expert_run run = ptxd_begin_runs(e);
        if (!e->plan->spec.bulk_copies)
            ptx_sync_warp(k);
        ptxd_repeat(k, groups, ptx_u32(k, groups), &group);
        own.source = in_one_piece(ptxd_run_weights(e, &run, group));
        ptxd_send_weights(&own, ptx_u32(k, 0), ptxd_run_bytes(e, &run, group));
        ptxd_end_repeat(k, groups);
        ptx_break_if(k, ptx_eq(e->patience, 0));
        ptxd_end_runs(e, &run);
    }
}

static void send_experts(const streamer *s)
{
    send_tape_until(s, ptxd_streamed_before(&s->e));
    ptxd_await_choice(s);
    (s->e.plan->spec.has_rows ? send_runs : send_shares)(s);
}

static bool breaks_tape(const emitter *e)
{
    const stage *s = e->stage;
    return s->kind == STAGE_CHOICE || has_experts(s) ||
           (s->kind == STAGE_DELTA && streams_states(e->plan)) ||
           (s->kind == STAGE_ATTENTION && streams_cache(e, &s->attention));
}

static void send_for_stage(emitter *e)
{
    const streamer *s = (const streamer *)e;
    if (e->stage->kind == STAGE_CHOICE)
        ptx_set(e->k, s->choices, ptx_add(s->choices, 1));
    else if (e->stage->kind == STAGE_DELTA)
        (e->plan->spec.has_rows ? send_states : send_state)(s);
    else
        (has_experts(e->stage) ? send_experts : send_cache)(s);
}

void ptxd_send_inserts(streamer *s)
{
    const stage_list *list = &s->e.plan->list;
    bool has_any = false;
    for (uint32_t body = 0; body < list->body_count; body++) {
        s->e.stage = body_of(list, body);
        has_any |= breaks_tape(&s->e);
    }
    if (!has_any)
        return;
    s->choices = ptx_var_from(s->e.k, ptx_u32(s->e.k, 0));
    s->e.has_part = breaks_tape;
    ptxd_emit_bodies(&s->e, 0, list->body_count, send_for_stage);
}
