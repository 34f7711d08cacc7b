/* The producer of a kernel that has a tape: one warp, which copies it chunk by chunk into the ring.
 * Its loop must outpace the memory, so it has one wait and little arithmetic. With bulk copies one
 * lane does it all. */
#include "ring.h"
#include "prefetcher.h"

/* Each lane sees for itself, so that what it then copies comes after. */
static ptx_val is_phase_over(const emitter *e, ptx_val mbarrier, ptx_val parity)
{
    ptx_var is_over = ptx_var_new(e->k, PTX_PRED);
    PTX_INST(e->k, "mbarrier.test_wait.parity.shared.b64", is_over, mbarrier, parity);
    return ptx_get(is_over);
}

static void copy(const emitter *e, ptx_val to, ptx_val from, ptx_val bytes, ptx_val slot,
                 ptx_val policy)
{
    ptx_fn *k = e->k;
    if (e->plan->spec.bulk_copies) {
        PTX_INST(k,
                 "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes.L2::cache_hint",
                 ptx_addr(to), ptx_addr(from), bytes, full(e, slot), policy);
        return;
    }
    ptx_val first = ptx_mul(e->lane, PIECE_BYTES);
    /* The shuffle hides that a part of the address is uniform. ptxas 13.0 would keep that part in a
     * uniform register, and with a cache hint then makes an illegal instruction for sm_90. */
    to = ptx_shfl(ptx_offset(to, first), e->lane);
    from = ptx_offset(from, first);
    for (uint32_t at = 0; at < chunk_bytes(e); at += WARP * PIECE_BYTES) {
        ptx_guard(k, ptx_lt(ptx_add(first, at), bytes));
        PTX_INST(k, "cp.async.cg.shared.global.L2::cache_hint", ptx_addr(ptx_offset(to, at)),
                 ptx_addr(ptx_offset(from, at)), PIECE_BYTES, policy);
    }
}

/* The ring's first bytes are copied after its end too, so that no tile wraps. */
static void send_chunk(const emitter *e, ptx_val from, ptx_val bytes, ptx_val slot, ptx_val policy)
{
    ptx_fn *k = e->k;
    const bool is_bulk = e->plan->spec.bulk_copies;
    ptx_val offset = ptx_mul(slot, chunk_bytes(e));
    ptx_val to = ptx_offset(shared_at(e, PTX_U8, e->plan->shared.ring), offset);
    PTX_IF(k, ptx_lt(offset, e->plan->mirror)) {
        ptx_val mirrored = ptx_min(ptx_sub(e->plan->mirror, offset), bytes);
        if (is_bulk)
            PTX_INST(k, "mbarrier.expect_tx.shared.b64", full(e, slot), mirrored);
        copy(e, ptx_offset(to, ring_bytes(e)), from, mirrored, slot, policy);
    }
    if (is_bulk)
        PTX_INST(k, "mbarrier.arrive.expect_tx.shared.b64", ptx_sink(k), full(e, slot), bytes);
    copy(e, to, from, bytes, slot, policy);
    if (!is_bulk)
        PTX_INST(k, "cp.async.mbarrier.arrive.noinc.shared.b64", full(e, slot));
}

/* The producer goes round some sets of mbarriers, each some way behind the chunk to be sent. */
enum {
    HAS_ROOM,     /* `empty`, a lap behind */
    IS_SHALLOW,   /* `full`, `depth` behind: more in flight add no bandwidth, and slow every poll */
    IS_HUNGRY,    /* `empty`, a part of a lap behind: the consumers have little left to read */
    IS_SHALLOWER, /* `full`, one nearer */
    CONDITIONS
};

typedef struct slot_poller {
    uint32_t count, behind[CONDITIONS];
    ptx_var slot, parity; /* of the chunk to be sent, and of the lap before it */
} slot_poller;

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

/* It never sleeps, or the prefetcher would. */
static ptx_val holds(const emitter *e, const slot_poller *l, unsigned condition)
{
    const uint32_t slots = e->plan->slots, behind = l->behind[condition];
    ptx_val is_this_lap = behind < slots ? ptx_ge(l->slot, behind) : ptx_bool(e->k, 0),
            slot =
                ptx_select(is_this_lap, ptx_sub(l->slot, behind), ptx_add(l->slot, slots - behind));
    return is_phase_over(e, (condition % 2 ? full : empty)(e, slot),
                         ptx_xor(l->parity, ptx_cvt(PTX_U32, is_this_lap)));
}

static void await_turn(const emitter *e, const slot_poller *l, const prefetcher *s, ptx_val sent)
{
    ptx_val held[CONDITIONS] = {0};
    ptx_var tries;
    ptxd_begin_wait(e, &tries);
    ptx_val now = s ? ptxd_clock(e) : NULL;
    for (unsigned i = 0; i < l->count; i++)
        held[i] = holds(e, l, i);
    ptx_val is_time = ptx_and(held[HAS_ROOM], held[IS_SHALLOW]);
    if (held[IS_HUNGRY])
        is_time = ptx_and(is_time, ptx_or(held[IS_HUNGRY], held[IS_SHALLOWER]));
    if (s)
        ptxd_prefetch(s, now, sent, ptx_not(held[HAS_ROOM]));
    ptx_break_if(e->k, for_producer(e, is_time));
    ptxd_end_wait(e, tries, SHARED_POLL);
}

static void move_on(const emitter *e, const slot_poller *l)
{
    ptx_val wraps = ptx_eq(l->slot, e->plan->slots - 1);
    ptx_set(e->k, l->parity, ptx_xor(l->parity, ptx_cvt(PTX_U32, wraps)));
    ptx_set(e->k, l->slot, ptx_select(wraps, 0, ptx_add(l->slot, 1)));
}

static void await_copies(const emitter *e, const slot_poller *l)
{
    ptx_fn *k = e->k;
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

typedef struct streamer {
    emitter e; /* first, so that a body's emitter leads here */
    ptx_val tape, policy;
    slot_poller poller;
    prefetcher prefetcher;
    ptx_var sent;    /* of the weights that every token reads */
    ptx_var choices; /* that the block has come to */
} streamer;

/* From the start of a chunk on. */
static void send(const streamer *s, ptx_val start, ptx_val end)
{
    const emitter *e = &s->e;
    ptx_fn *k = e->k;
    PTX_FOR(k, from, start, end, chunk_bytes(e)) {
        ptx_nounroll(k);
        await_turn(e, &s->poller, e->plan->prefetch_period ? &s->prefetcher : NULL, from);
        ptx_break_if(k, ptx_eq(e->patience, 0));
        send_chunk(e, ptx_offset(s->tape, from), ptx_min(ptx_sub(end, from), chunk_bytes(e)),
                   ptx_get(s->poller.slot), s->policy);
        move_on(e, &s->poller);
    }
}

static void await_choice(const streamer *s)
{
    const emitter *e = &s->e;
    ptx_var tries;
    ptxd_begin_wait(e, &tries);
    ptx_break_if(e->k,
                 for_producer(e, is_phase_over(e, routed(e), ptx_and(ptx_not(s->choices), 1))));
    if (e->plan->prefetch_period)
        ptxd_prefetch(&s->prefetcher, ptxd_clock(e), ptx_get(s->sent), ptx_bool(e->k, 1));
    ptxd_end_wait(e, tries, SHARED_POLL);
}

static bool is_routed(const stage *s)
{
    return s->kind == STAGE_CHOICE || has_experts(s);
}

static void send_experts(emitter *e)
{
    const streamer *s = (const streamer *)e;
    ptx_fn *k = e->k;
    if (e->stage->kind == STAGE_CHOICE)
        ptx_set(k, s->choices, ptx_add(s->choices, 1));
    if (!has_experts(e->stage))
        return;
    const uint32_t rounds = e->plan->layout.products[e->stage->body].rounds;
    const expert_tape t = ptxd_expert_tape(e);
    send(s, ptx_get(s->sent), t.streamed_before);
    ptx_set(k, s->sent, t.streamed_before);
    await_choice(s);
    ptx_val count = ptx_select(ptx_eq(e->patience, 0), 0, chosen_count(e)), round;
    ptxd_repeat(k, rounds, ptx_u32(k, rounds), &round);
    PTX_FOR(k, index, 0, count, 1) {
        ptx_nounroll(k);
        ptx_val expert = ptx_min(chosen_expert(e, index), e->stage->experts.count - 1),
                start = ptx_mad(ptx_mad(expert, rounds, round), t.round_bytes, t.start);
        if (!e->plan->spec.bulk_copies)
            ptx_sync_warp(k);
        send(s, start, ptx_add(start, t.round_bytes));
    }
    ptxd_end_repeat(k, rounds);
}

void ptxd_stream_tape(const emitter *e, ptx_val tape, ptx_val bytes, ptx_val prefetched)
{
    ptx_fn *k = e->k;
    const decode_plan *plan = e->plan;
    ptx_comment(k, "==== the producer streams the tape, whatever the stage ====");
    if (plan->spec.bulk_copies)
        if_elected(k);
    streamer s = {*e, tape,
                  .policy =
                      PTX_EVAL(k, PTX_U64, "createpolicy.fractional.L2::evict_first.b64", 1.0),
                  start_slot_poller(e)};
    if (plan->prefetch_period)
        ptxd_begin_prefetcher(e, tape, prefetched, &s.prefetcher);
    if (plan->net->experts) {
        s.sent = ptx_var_from(k, ptx_u32(k, 0));
        s.choices = ptx_var_from(k, ptx_u32(k, 0));
        s.e.has_part = is_routed;
        ptxd_emit_bodies(&s.e, 0, plan->list.body_count, send_experts);
    }
    send(&s, s.sent ? ptx_get(s.sent) : ptx_u32(k, 0), bytes);
    await_copies(e, &s.poller);
    if (plan->spec.bulk_copies)
        ptx_end(k);
}
