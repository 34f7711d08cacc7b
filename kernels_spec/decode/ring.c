/* The ring: slots of one chunk each, through which a block's tape passes. Producers signal a slot's
 * `full` mbarrier, and each consumer warp its `empty` one. Lane i of a warp looks after slot i, so
 * a warp checks and gives up any number of chunks in a few instructions. */
#include "emitter.h"

static uint32_t chunk_bytes(const emitter *e)
{
    return e->plan->spec.tuning.chunk;
}

static uint32_t ring_bytes(const emitter *e)
{
    return e->plan->slots * chunk_bytes(e);
}

static ptx_val full(const emitter *e, ptx_val slot)
{
    return ptx_addr(ptx_offset(shared_at(e, PTX_U64, e->plan->shared.full), slot));
}

static ptx_val empty(const emitter *e, ptx_val slot)
{
    return ptx_addr(ptx_offset(shared_at(e, PTX_U64, e->plan->shared.empty), slot));
}

/* Whether the phase of that parity is over; a new mbarrier has just finished one of parity 1. */
static void test(const emitter *e, ptx_var is_over, ptx_val mbarrier, ptx_val parity,
                 bool may_sleep)
{
    PTX_INST(e->k,
             may_sleep && e->plan->spec.bulk_copies ? "mbarrier.try_wait.parity.shared.b64"
                                                    : "mbarrier.test_wait.parity.shared.b64",
             is_over, mbarrier, parity);
}

void ptxd_open_ring(emitter *e)
{
    ptx_fn *k = e->k;
    const decode_plan *plan = e->plan;
    const uint32_t fillers = !plan->blocks ? plan->producers : plan->spec.bulk_copies ? 1 : WARP;
    PTX_IF(k, ptx_lt(e->thread, plan->slots)) {
        PTX_INST(k, "mbarrier.init.shared.b64", full(e, e->thread), fillers);
        PTX_INST(k, "mbarrier.init.shared.b64", empty(e, e->thread), plan->spec.tuning.warps);
        if (plan->spec.bulk_copies)
            PTX_INST(k, "fence.mbarrier_init.release.cluster");
    }
    e->cursor = ptx_var_from(k, ptx_u32(k, 0));
    e->watched = ptx_var_from(
        k, ptx_select(ptx_lt(e->lane, plan->slots), ptx_mul(e->lane, chunk_bytes(e)), UINT32_MAX));
    e->lap = ptx_var_from(k, ptx_cvt(PTX_U32, ptx_ge(e->warp, plan->spec.tuning.warps)));
}

ptx_val ptxd_in_ring(const emitter *e, ptx_val tape_offset)
{
    return ptx_offset(shared_at(e, PTX_U8, e->plan->shared.ring),
                      ptx_rem(tape_offset, ring_bytes(e)));
}

/* One try of a wait for the chunks below `end`, in which those below `start` are passed on. */
static void advance(const emitter *e, ptx_val awaited, ptx_val signalled, ptx_val start,
                    ptx_val end, bool may_sleep)
{
    ptx_fn *k = e->k;
    ptx_sync_warp(k);
    ptx_var is_there = ptx_var_from(k, ptx_bool(k, 0));
    ptx_guard(k, ptx_lt(e->watched, end));
    test(e, is_there, awaited, ptx_get(e->lap), may_sleep);
    ptx_val is_passed = ptx_and(is_there, ptx_le(ptx_add(e->watched, chunk_bytes(e)), start));
    ptx_guard(k, is_passed);
    PTX_INST(k, "mbarrier.arrive.shared.b64", ptx_sink(k), signalled);
    ptx_guard(k, is_passed);
    ptx_set(k, e->watched, ptx_add(e->watched, ring_bytes(e)));
    ptx_guard(k, is_passed);
    ptx_set(k, e->lap, ptx_xor(e->lap, 1));
    ptx_break_if(k, ptx_all(ptx_or(ptx_ge(e->watched, end), ptx_xor(is_there, is_passed))));
}

void ptxd_reach(const emitter *e, ptx_val start, ptx_val end)
{
    ptx_var tries;
    ptxd_begin_wait(e, &tries);
    advance(e, full(e, e->lane), empty(e, e->lane), start, end, !(e->plan->spec.tuning.spin & 1));
    ptxd_end_wait(e, tries, SHARED_POLL);
    ptx_sync_warp(e->k);
}

/* A few chunks at a time: a warp that tests every slot at once holds up the producer's tests. */
void ptxd_pass(const emitter *e, ptx_val end)
{
    ptx_fn *k = e->k;
    PTX_LOOP(k) {
        ptx_nounroll(k);
        ptx_val next = ptx_min(ptx_add(ptx_redux(PTX_MIN, e->watched), 4 * chunk_bytes(e)), end);
        ptxd_reach(e, next, next);
        ptx_break_if(k, ptx_or(ptx_eq(next, end), ptx_eq(e->patience, 0)));
    }
}

/* A producer that has to wait hands over all it has, or the consumers might wait for that. */
void ptxd_claim(const emitter *e, ptx_val written, ptx_val start, ptx_val end)
{
    ptx_fn *k = e->k;
    ptx_var handed = ptx_var_from(k, written), tries;
    ptxd_begin_wait(e, &tries);
    advance(e, empty(e, e->lane), full(e, e->lane), ptx_get(handed), end, false);
    PTX_INST(k, "cp.async.wait_all");
    ptx_set(k, handed, start);
    ptxd_end_wait(e, tries, SHARED_POLL);
    ptx_sync_warp(k);
    ptx_return_if(k, ptx_eq(e->patience, 0));
}

/* ---- The producer of a tape ---- */

typedef struct ring_place {
    ptx_val slot, parity;
} ring_place;

static ring_place behind(const emitter *e, ring_place at, ptx_val chunks)
{
    ptx_val wraps = ptx_lt(at.slot, chunks);
    return (ring_place){
        ptx_sub(ptx_select(wraps, ptx_add(at.slot, e->plan->slots), at.slot), chunks),
        ptx_xor(at.parity, ptx_cvt(PTX_U32, wraps))};
}

static void await(const emitter *e, ptx_val mbarrier, ptx_val parity)
{
    ptx_var is_over = ptx_var_new(e->k, PTX_PRED), tries;
    ptxd_begin_wait(e, &tries);
    test(e, is_over, mbarrier, parity, !(e->plan->spec.tuning.spin & 2));
    ptx_break_if(e->k, is_over);
    ptxd_end_wait(e, tries, SHARED_POLL);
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
    to = ptx_offset(to, first);
    from = ptx_offset(from, first);
    for (uint32_t at = 0; at < chunk_bytes(e); at += WARP * PIECE_BYTES) {
        ptx_guard(k, ptx_lt(ptx_add(first, at), bytes));
        PTX_INST(k, "cp.async.cg.shared.global.L2::cache_hint", ptx_addr(ptx_offset(to, at)),
                 ptx_addr(ptx_offset(from, at)), PIECE_BYTES, policy);
    }
}

/* The ring's first bytes are copied after its end too, so that no unit wraps. */
static void send_chunk(const emitter *e, ptx_val from, ptx_val bytes, ptx_val slot, ptx_val policy)
{
    ptx_fn *k = e->k;
    const bool is_bulk = e->plan->spec.bulk_copies;
    ptx_val offset = ptx_mul(slot, chunk_bytes(e));
    ptx_val to = ptx_offset(shared_at(e, PTX_U8, e->plan->shared.ring), offset);
    ptx_val mirrored = ptx_min(ptx_sub(ptx_max(offset, e->plan->mirror), offset), bytes);
    if (is_bulk) {
        ptx_var is_leader = ptx_var_new(k, PTX_PRED);
        PTX_INST(k, "elect.sync", ptx_pair(ptx_sink(k), is_leader), PTX_ALL_LANES);
        ptx_if(k, is_leader);
        PTX_INST(k, "mbarrier.arrive.expect_tx.shared.b64", ptx_sink(k), full(e, slot),
                 ptx_add(bytes, mirrored));
    }
    copy(e, to, from, bytes, slot, policy);
    PTX_IF(k, ptx_ne(mirrored, 0)) {
        copy(e, ptx_offset(to, ring_bytes(e)), from, mirrored, slot, policy);
    }
    if (is_bulk)
        ptx_end(k);
    else
        PTX_INST(k, "cp.async.mbarrier.arrive.noinc.shared.b64", full(e, slot));
}

/* Few copies are in flight, since more add no bandwidth and slow every poll; and one fewer while
 * weights wait unread, which leaves the memory to the blocks that are behind. */
static void pace(const emitter *e, ring_place at)
{
    ptx_fn *k = e->k;
    const decode_tuning *t = &e->plan->spec.tuning;
    const uint32_t depth = least(t->depth, e->plan->slots);
    ptx_val allowed = ptx_u32(k, depth);
    if (depth > 1 && depth + t->backlog < e->plan->slots) {
        const ring_place old = behind(e, at, ptx_u32(k, depth + t->backlog));
        ptx_var is_read = ptx_var_new(k, PTX_PRED);
        test(e, is_read, empty(e, old.slot), old.parity, false);
        allowed = ptx_select(ptx_all(is_read), allowed, depth - 1);
    }
    const ring_place oldest = behind(e, at, allowed);
    await(e, full(e, oldest.slot), oldest.parity);
}

static void prefetch(const emitter *e, ptx_val from, ptx_val policy)
{
    enum { LINE = 128 };
    ptx_fn *k = e->k;
    if (e->plan->spec.bulk_copies) {
        ptx_var is_leader = ptx_var_new(k, PTX_PRED);
        PTX_INST(k, "elect.sync", ptx_pair(ptx_sink(k), is_leader), PTX_ALL_LANES);
        ptx_guard(k, is_leader);
        PTX_INST(k, "cp.async.bulk.prefetch.L2.global.L2::cache_hint", ptx_addr(from),
                 chunk_bytes(e), policy);
        return;
    }
    for (uint32_t at = 0; at < chunk_bytes(e); at += WARP * LINE)
        PTX_INST(
            k, "prefetch.global.L2",
            ptx_addr(ptx_offset(from, ptx_min(ptx_mad(e->lane, LINE, at), chunk_bytes(e) - LINE))));
}

typedef struct stream {
    ptx_val tape, bytes, policy;
    ptx_var prefetched;
} stream;

/* While the ring is full the tape goes on into L2, at about the pace of this block's share of the
 * memory, so that a long wait for other blocks leaves the memory busy. */
static void await_room(const emitter *e, const stream *s, ring_place at, ptx_val from)
{
    ptx_fn *k = e->k;
    const decode_tuning *t = &e->plan->spec.tuning;
    if (t->ahead < chunk_bytes(e)) {
        await(e, empty(e, at.slot), ptx_xor(at.parity, 1));
        return;
    }
    ptx_var has_room = ptx_var_new(k, PTX_PRED), now = ptx_var_new(k, PTX_U32),
            last = ptx_var_new(k, PTX_U32), tries;
    ptx_read_sreg(k, last, PTX_CLOCK);
    ptx_set(k, s->prefetched, ptx_max(s->prefetched, from));
    ptxd_begin_wait(e, &tries);
    test(e, has_room, empty(e, at.slot), ptx_xor(at.parity, 1), false);
    ptx_break_if(k, ptx_all(has_room));
    ptx_read_sreg(k, now, PTX_CLOCK);
    ptx_val end = ptx_add(s->prefetched, chunk_bytes(e));
    PTX_IF(k, ptx_all(ptx_and(ptx_le(end, ptx_min(ptx_add(from, t->ahead), s->bytes)),
                              ptx_ge(ptx_sub(now, last), chunk_bytes(e) / t->pace)))) {
        prefetch(e, ptx_offset(s->tape, s->prefetched), s->policy);
        ptx_set(k, s->prefetched, end);
        ptx_set(k, last, now);
    }
    ptxd_end_wait(e, tries, SHARED_POLL);
}

void ptxd_stream_tape(const emitter *e, ptx_val tape, ptx_val bytes)
{
    ptx_fn *k = e->k;
    ptx_comment(k, "==== the producer streams the tape, whatever the phase ====");
    ptx_val policy = PTX_EVAL(k, PTX_U64, "createpolicy.fractional.L2::evict_first.b64", 1.0);
    const stream s = {tape, bytes, policy, ptx_var_from(k, ptx_u32(k, 0))};
    ptx_var slot = ptx_var_from(k, ptx_u32(k, 0)), parity = ptx_var_from(k, ptx_u32(k, 0));
    PTX_FOR(k, from, 0, bytes, chunk_bytes(e)) {
        ptx_nounroll(k);
        const ring_place at = {ptx_get(slot), ptx_get(parity)};
        await_room(e, &s, at, from);
        pace(e, at);
        ptx_break_if(k, ptx_any(ptx_eq(e->patience, 0)));
        send_chunk(e, ptx_offset(tape, from), ptx_min(ptx_sub(bytes, from), chunk_bytes(e)),
                   at.slot, policy);
        ptx_val wraps = ptx_eq(at.slot, e->plan->slots - 1);
        ptx_set(k, parity, ptx_xor(parity, ptx_cvt(PTX_U32, wraps)));
        ptx_set(k, slot, ptx_select(wraps, 0, ptx_add(slot, 1)));
    }
    ptx_comment(k, "No copy may outlast the block, even if the consumers gave up.");
    ptx_set(k, e->patience, INT32_MAX);
    PTX_FOR(k, back, 1, least(e->plan->spec.tuning.depth, e->plan->slots) + 1, 1) {
        ptx_nounroll(k);
        const ring_place sent = behind(e, (ring_place){ptx_get(slot), ptx_get(parity)}, back);
        await(e, full(e, sent.slot), sent.parity);
    }
}
