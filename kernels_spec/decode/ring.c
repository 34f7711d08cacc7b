/* The ring: slots of one chunk each, through which a block's tape passes. Producers signal a slot's
 * `full` mbarrier, and each consumer warp its `empty` one. Lane i of a warp looks after slot i, so
 * a warp checks and gives up any number of chunks in a few instructions. It tests ahead, so while
 * the ring is well stocked most tiles need no test. */
#include "ring.h"

void ptxd_open_ring(emitter *e)
{
    ptx_fn *k = e->k;
    const decode_plan *plan = e->plan;
    const uint32_t fillers = plan->copies_only_rows   ? plan->producers
                             : !plan->layout.blocks   ? plan->producers * (WARP + 1)
                             : plan->spec.bulk_copies ? 1
                                                      : WARP;
    /* Were each slot a lane's, ptxas would loop over the lanes, with a fence in each turn. */
    PTX_IF(k, ptx_eq(e->warp, 0)) {
        if_elected(k);
        for (uint32_t slot = 0; slot < plan->slots; slot++) {
            PTX_INST(k, "mbarrier.init.shared.b64", full(e, ptx_u32(k, slot)), fillers);
            PTX_INST(k, "mbarrier.init.shared.b64", empty(e, ptx_u32(k, slot)),
                     plan->spec.tuning.warps);
        }
        if (plan->net->experts)
            PTX_INST(k, "mbarrier.init.shared.b64", routed(e), 1);
        if (plan->spec.bulk_copies)
            PTX_INST(k, "fence.mbarrier_init.release.cluster");
        ptx_end(k);
    }
    e->cursor = ptx_var_from(k, ptx_u32(k, 0));
    e->watched = ptx_var_from(
        k, ptx_select(ptx_lt(e->lane, plan->slots), ptx_mul(e->lane, chunk_bytes(e)), UINT32_MAX));
    e->landed = ptx_var_from(k, ptx_u32(k, 0));
    e->lap = ptx_var_from(k, ptx_cvt(PTX_U32, ptx_ge(e->warp, plan->spec.tuning.warps)));
}

ptx_val ptxd_in_ring(const emitter *e, ptx_val tape_offset)
{
    return ptx_offset(shared_at(e, PTX_U8, e->plan->shared.ring),
                      ptx_rem(tape_offset, ring_bytes(e)));
}

ptx_val ptxd_next_chunk(const emitter *e)
{
    return round_up_val(ptx_get(e->cursor), chunk_bytes(e));
}

void ptxd_test_phase(const emitter *e, ptx_var is_over, ptx_val mbarrier, ptx_val parity)
{
    PTX_INST(e->k,
             e->plan->spec.bulk_copies ? "mbarrier.try_wait.parity.shared.b64"
                                       : "mbarrier.test_wait.parity.shared.b64",
             is_over, mbarrier, parity);
}

/* Signals the lane's slot, and goes on to its next chunk. */
static void pass_on(const emitter *e, ptx_val signalled, ptx_val is_passed)
{
    ptx_fn *k = e->k;
    ptx_guard(k, is_passed);
    PTX_INST(k, "mbarrier.arrive.shared.b64", ptx_sink(k), signalled);
    ptx_guard(k, is_passed);
    ptx_set(k, e->watched, ptx_add(e->watched, ring_bytes(e)));
    ptx_guard(k, is_passed);
    ptx_set(k, e->lap, ptx_xor(e->lap, 1));
}

/* Whether the lane's chunk is among the next few. An SM takes 4 clocks for each mbarrier that is
 * tested, so a warp that tests every slot at once holds up the producer's tests. */
static ptx_val is_next(const emitter *e)
{
    enum { MOST_CHUNKS = 8, MOST_BYTES = 72 * 1024 };
    return ptx_lt(ptx_sub(e->watched, e->landed), least(MOST_CHUNKS * chunk_bytes(e), MOST_BYTES));
}

/* Finds out how far the tape has landed. Lanes test their chunks where `tests`, and wait a while
 * for them where `awaits`, which may be NULL. */
static void look(const emitter *e, ptx_val tests, ptx_val awaits)
{
    ptx_fn *k = e->k;
    ptx_var is_there = ptx_var_from(k, ptx_lt(e->watched, e->landed));
    ptx_guard(k, tests);
    PTX_INST(k, "mbarrier.test_wait.parity.shared.b64", is_there, full(e, e->lane), e->lap);
    if (awaits) {
        ptx_guard(k, awaits);
        ptxd_test_phase(e, is_there, full(e, e->lane), ptx_get(e->lap));
    }
    ptx_set(
        k, e->landed,
        ptx_redux(PTX_MIN, ptx_select(is_there, ptx_add(e->watched, ring_bytes(e)), e->watched)));
}

void ptxd_look_ahead(const emitter *e)
{
    look(e, is_next(e), NULL);
}

/* The chunks that have landed and lie wholly before `start`. */
static void release(const emitter *e, ptx_val start)
{
    ptx_sync_warp(e->k);
    ptx_val passed = ptx_max(ptx_min(start, e->landed), chunk_bytes(e) - 1);
    pass_on(e, empty(e, e->lane), ptx_lt(e->watched, ptx_sub(passed, chunk_bytes(e) - 1)));
}

void ptxd_reach(const emitter *e, ptx_val start, ptx_val end)
{
    ptx_var tries;
    ptxd_begin_wait(e, &tries);
    release(e, start);
    ptx_break_if(e->k, ptx_ge(e->landed, end));
    ptx_val next = is_next(e), sleeps = ptx_ne(tries, 0);
    if (e->plan->spec.bulk_copies)
        look(e, ptx_and(next, ptx_not(sleeps)),
             ptx_and(ptx_and(next, sleeps), ptx_lt(e->watched, end)));
    else
        look(e, next, NULL);
    ptxd_end_wait(e, tries, SHARED_POLL);
}

void ptxd_reach_unless_landed(const emitter *e, ptx_val start, ptx_val end)
{
    ptx_sync_warp(e->k);
    PTX_IF(e->k, ptx_lt(e->landed, end)) {
        ptxd_reach(e, start, end);
    }
}

/* The branch also keeps ptxas from putting the release off until the products are done. */
void ptxd_release_early(const emitter *e, ptx_val start, ptx_val end)
{
    release(e, start);
    PTX_IF(e->k, ptx_lt(e->landed, end)) {
        look(e, ptx_and(ptx_ge(e->watched, e->landed), ptx_lt(e->watched, end)), NULL);
    }
}

void ptxd_pass(const emitter *e, ptx_val end)
{
    ptxd_reach(e, end, end);
}

/* No copy may outlast the block. A producer that has given up may have bulk copies on their way to
 * a chunk that will never be full, so it waits far longer than those take. */
void ptxd_drain(const emitter *e)
{
    enum { TRIES = 1 << 16 };
    ptx_fn *k = e->k;
    PTX_INST(k, "cp.async.wait_all");
    if (!e->plan->copies_rows)
        return;
    PTX_FOR(k, tries, 0, TRIES, 1) {
        ptx_nounroll(k);
        ptx_var is_full = ptx_var_from(k, ptx_bool(k, 1));
        ptx_guard(k, ptx_lt(e->lane, e->plan->slots));
        PTX_INST(k, "mbarrier.test_wait.parity.shared.b64", is_full, full(e, e->lane), e->lap);
        ptx_break_if(k, ptx_all(ptx_and(is_full, ptx_ne(e->patience, 0))));
    }
}

void ptxd_claim(const emitter *e, ptx_val end)
{
    ptx_fn *k = e->k;
    ptx_var tries;
    ptxd_begin_wait(e, &tries);
    ptx_var is_free = ptx_var_from(k, ptx_bool(k, 1));
    ptx_guard(k, ptx_lt(e->watched, end));
    ptxd_test_phase(e, is_free, empty(e, e->lane), ptx_get(e->lap));
    ptx_break_if(k, ptx_all(is_free));
    ptxd_end_wait(e, tries, SHARED_POLL);
    PTX_IF(k, ptx_eq(e->patience, 0)) {
        ptxd_drain(e);
        ptx_return(k);
    }
    ptx_sync_warp(k);
}

/* Each lane arrives when its copies have landed, and one more for the warp's stores. Bulk copies
 * need only the last. */
void ptxd_hand_over(const emitter *e, ptx_val start, ptx_val end)
{
    ptx_fn *k = e->k;
    if (!e->plan->copies_only_rows) {
        PTX_FOR(k, chunk, ptx_div(start, chunk_bytes(e)), ptx_div(end, chunk_bytes(e)), 1) {
            ptx_nounroll(k);
            PTX_INST(k, "cp.async.mbarrier.arrive.noinc.shared.b64",
                     full(e, ptx_rem(chunk, e->plan->slots)));
        }
    }
    ptx_sync_warp(k);
    pass_on(e, full(e, e->lane), ptx_lt(e->watched, ptx_sub(end, ptx_rem(end, chunk_bytes(e)))));
}
