/* The producer's loop. It must outpace the memory, so it has one wait and little arithmetic. */
#include "streamer.h"

#include "guess.h"

/* Each lane sees for itself, so that what it then copies comes after. */
static ptx_val is_phase_over(const emitter *e, ptx_val mbarrier, ptx_val parity)
{
    ptx_var is_over = ptx_var_new(e->k, PTX_PRED);
    PTX_INST(e->k, "mbarrier.test_wait.parity.shared.b64", is_over, mbarrier, parity);
    return ptx_get(is_over);
}

/* The portable form, and pages, are quickest for the `usual` bytes, if that is not 0. */
static void copy(const emitter *e, const ring_copy *c, uint32_t usual)
{
    ptx_fn *k = e->k;
    ptx_val to = c->to, from = c->from.pointer, bytes = c->bytes, policy = c->policy;
    if (!from) {
        ptxd_copy_pages(e, c, usual);
        return;
    }
    if (e->plan->spec.bulk_copies) {
        copy_in_bulk(e, to, from, bytes, c->slot, policy);
        return;
    }
    ptx_val first = ptx_mul(e->lane, PIECE_BYTES);
    to = not_uniform(ptx_offset(to, first), e->lane);
    from = ptx_offset(from, first);
    PTX_IF(k, usual ? ptx_eq(bytes, usual) : ptx_bool(k, 0)) {
        for (uint32_t at = 0; at < usual; at += CHUNK_UNIT)
            copy_piece(ptx_offset(to, at), ptx_offset(from, at), policy);
    }
    PTX_ELSE(k) {
        PTX_FOR(k, at, 0, ptx_sub(ptx_max(bytes, first), first), CHUNK_UNIT) {
            ptx_nounroll(k);
            copy_piece(ptx_offset(to, at), ptx_offset(from, at), policy);
        }
    }
}

/* A slot's copies stand between these two. */
static void announce(const emitter *e, ptx_val slot, ptx_val bytes)
{
    if (e->plan->spec.bulk_copies)
        PTX_INST(e->k, "mbarrier.arrive.expect_tx.shared.b64", ptx_sink(e->k), full(e, slot),
                 bytes);
}

static void seal(const emitter *e, ptx_val slot)
{
    if (!e->plan->spec.bulk_copies)
        PTX_INST(e->k, "cp.async.mbarrier.arrive.noinc.shared.b64", full(e, slot));
}

/* The ring's first bytes are copied after its end too, so that no tile wraps. */
static void send_chunk(const emitter *e, source_place from, ptx_val bytes, ptx_val slot,
                       ptx_val policy)
{
    ptx_fn *k = e->k;
    ptx_val offset = ptx_mul(slot, chunk_bytes(e));
    ptx_val to = ptx_offset(shared_at(e, PTX_U8, e->plan->shared.ring), offset);
    PTX_IF(k, ptx_lt(offset, e->plan->mirror)) {
        ptx_val mirrored = ptx_min(ptx_sub(e->plan->mirror, offset), bytes);
        if (e->plan->spec.bulk_copies)
            PTX_INST(k, "mbarrier.expect_tx.shared.b64", full(e, slot), mirrored);
        copy(e, &(ring_copy){ptx_offset(to, ring_bytes(e)), from, mirrored, slot, policy}, 0);
    }
    announce(e, slot, bytes);
    copy(e, &(ring_copy){to, from, bytes, slot, policy}, chunk_bytes(e));
    seal(e, slot);
}

/* Where latency sets the pace, a chunk fewer is in flight unless the consumers are hungry. */
static slot_poller start_slot_poller(const emitter *e)
{
    const decode_plan *plan = e->plan;
    const uint32_t depth = least(plan->spec.tuning.depth, plan->slots),
                   hungry = plan->slots * 2 / 5;
    const bool eases =
        plan->prefetch_period && !plan->is_memory_bound && depth > 1 && hungry > depth;
    return (slot_poller){(eases ? IS_SHALLOWER : IS_SHALLOW) + 1,
                         {plan->slots, depth, hungry, depth - 1},
                         ptx_var_from(e->k, ptx_u32(e->k, 0)),
                         ptx_var_from(e->k, ptx_u32(e->k, 1))};
}

/* It does not wait, or the prefetcher would. */
static ptx_val holds(const emitter *e, const slot_poller *l, unsigned condition)
{
    const uint32_t slots = e->plan->slots, behind = l->behind[condition];
    ptx_val is_this_lap = behind < slots ? ptx_ge(l->slot, behind) : ptx_bool(e->k, 0),
            slot =
                ptx_select(is_this_lap, ptx_sub(l->slot, behind), ptx_add(l->slot, slots - behind));
    return is_phase_over(e, (condition % 2 ? full : empty)(e, slot),
                         ptx_xor(l->parity, ptx_cvt(PTX_U32, is_this_lap)));
}

/* Sixteen consumers are there to unpack weights as fast as they can. The ring is then mostly full,
 * and a producer that spins on it holds up the four with which it shares a scheduler. */
static void stand_back(const emitter *e, ptx_val is_ring_full)
{
    enum { NANOSECONDS = 100 };
    if (consumer_warps(e) < 16 || !e->plan->spec.bulk_copies)
        return;
    ptx_guard(e->k, is_ring_full);
    PTX_INST(e->k, "nanosleep.u32", NANOSECONDS);
}

static void await_turn(const streamer *s, ptx_val sent)
{
    const emitter *e = &s->e;
    const slot_poller *l = &s->poller;
    ptx_val held[CONDITIONS] = {0};
    ptx_var tries;
    ptxd_begin_wait(e, &tries);
    for (unsigned i = 0; i < l->count; i++)
        held[i] = holds(e, l, i);
    ptx_val is_time = ptx_and(held[HAS_ROOM], held[IS_SHALLOW]);
    if (held[IS_HUNGRY])
        is_time = ptx_and(is_time, ptx_or(held[IS_HUNGRY], held[IS_SHALLOWER]));
    ptxd_prefetch_until(&s->prefetcher, for_producer(e, is_time), sent, ptx_not(held[HAS_ROOM]));
    stand_back(e, ptx_not(held[HAS_ROOM]));
    ptxd_end_wait(e, tries, SHARED_POLL);
}

static void move_on(const emitter *e, const slot_poller *l)
{
    ptx_val wraps = ptx_eq(l->slot, e->plan->slots - 1);
    ptx_set(e->k, l->parity, ptx_xor(l->parity, ptx_cvt(PTX_U32, wraps)));
    ptx_set(e->k, l->slot, ptx_select(wraps, 0, ptx_add(l->slot, 1)));
}

/* It waits for every slot, since the window has not had one depth throughout. */
static void await_copies(const emitter *e, slot_poller *l)
{
    ptx_fn *k = e->k;
    l->behind[IS_SHALLOW] = e->plan->slots;
    ptx_comment(k, "No copy may outlast the block, even if the consumers gave up.");
    ptx_set(k, e->patience, INT32_MAX);
    PTX_FOR(k, left, 0, l->behind[IS_SHALLOW], 1) {
        ptx_nounroll(k);
        ptx_var tries;
        ptxd_begin_wait(e, &tries);
        ptx_break_if(k, for_producer(e, holds(e, l, IS_SHALLOW)));
        ptxd_end_wait(e, tries, SHARED_POLL);
        move_on(e, l);
    }
}

void ptxd_send_weights(const streamer *s, ptx_val start, ptx_val end)
{
    const emitter *e = &s->e;
    ptx_fn *k = e->k;
    PTX_FOR(k, from, start, end, chunk_bytes(e)) {
        ptx_nounroll(k);
        const source_place place = ptxd_find_in(e, &s->source, from);
        await_turn(s, from);
        ptx_break_if(k, ptx_eq(e->patience, 0));
        send_chunk(e, place, ptx_min(ptx_sub(end, from), chunk_bytes(e)), ptx_get(s->poller.slot),
                   s->policy);
        move_on(e, &s->poller);
    }
}

void ptxd_deepen_window(streamer *s, uint32_t depth)
{
    s->poller.count = IS_SHALLOW + 1;
    s->poller.behind[IS_SHALLOW] = least(depth, s->e.plan->slots);
}

/* No poll meets the logits' weights, past those that the ring holds when they begin. */
static void send_rest(streamer *s, ptx_val bytes)
{
    const emitter *e = &s->e;
    const decode_plan *plan = e->plan;
    const uint32_t early = plan->layout.layers_bytes + ring_bytes(e);
    ptx_val start = ptx_get(s->sent);
    if (!plan->spec.has_rows && early < plan->layout.streamed_bytes) {
        ptx_val chunks = ptx_div(ptx_sub(early, start), chunk_bytes(e)),
                end = ptx_mad(chunks, chunk_bytes(e), start);
        ptxd_send_weights(s, start, ptx_min(end, bytes));
        start = end;
        ptxd_deepen_window(s, 2 * plan->spec.tuning.depth);
    }
    ptxd_send_weights(s, start, bytes);
}

void ptxd_send_rows(const streamer *s, const ptx_val from[2], ptx_val bytes, uint32_t half)
{
    const emitter *e = &s->e;
    ptx_fn *k = e->k;
    await_turn(s, ptx_get(s->sent));
    ptx_break_if(k, ptx_eq(e->patience, 0));
    ptx_val slot = ptx_get(s->poller.slot);
    announce(e, slot, ptx_mul(bytes, 2));
    for (unsigned i = 0; i < 2; i++) {
        ptx_val to = ptx_offset(shared_at(e, PTX_U8, e->plan->shared.ring),
                                ptx_mad(slot, chunk_bytes(e), i * half));
        copy(e, &(ring_copy){to, {.pointer = from[i]}, bytes, slot, s->policy},
             half % CHUNK_UNIT ? 0 : half);
    }
    seal(e, slot);
    move_on(e, &s->poller);
}

void ptxd_await_phase(const streamer *s, ptx_val mbarrier, ptx_val parity)
{
    const emitter *e = &s->e;
    ptx_var tries;
    ptxd_begin_wait(e, &tries);
    ptxd_prefetch_until(&s->prefetcher, for_producer(e, is_phase_over(e, mbarrier, parity)),
                        ptx_get(s->sent), ptx_bool(e->k, 1));
    ptxd_end_wait(e, tries, SHARED_POLL);
}

void ptxd_await_choice(const streamer *s)
{
    const emitter *e = &s->e;
    const expert_guess guess = ptxd_begin_guess(e);
    ptx_val parity = ptx_and(ptx_not(s->choices), 1);
    if (!guess.start) {
        ptxd_await_phase(s, routed(e), parity);
        return;
    }
    ptx_var tries;
    ptxd_begin_wait(e, &tries);
    ptx_break_if(e->k, is_phase_over(e, routed(e), parity));
    ptxd_guess(e, &guess, holds(e, &s->poller, IS_SHALLOW));
    ptxd_end_wait(e, tries, SHARED_POLL);
}

void ptxd_stream_tape(const emitter *e, ptx_val bytes, ptx_val prefetched)
{
    ptx_fn *k = e->k;
    const decode_plan *plan = e->plan;
    ptx_comment(k, "==== the producer streams the tape, whatever the stage ====");
    const weight_source tape = ptxd_open_tape(e);
    if (plan->spec.bulk_copies)
        if_elected(k);
    ptxd_run_prefetcher(e, tape, prefetched);
    streamer s = {*e, tape, .policy = read_once(k), start_slot_poller(e)};
    ptxd_begin_prefetcher(e, tape, prefetched, &s.prefetcher);
    s.sent = ptx_var_from(k, ptx_u32(k, 0));
    ptxd_send_inserts(&s);
    send_rest(&s, bytes);
    ptxd_stop_prefetcher(e);
    await_copies(e, &s.poller);
    if (plan->spec.bulk_copies)
        ptx_end(k);
}
