/* Each of two slots has an mbarrier at which the workers arrive when they have filled it, and one
 * at which the finishers do when they have read it. So a worker may be a turn ahead of the rest. */
#include "pass.h"

enum { MEETING_BARRIER = 2, FINISHERS_BARRIER };

static ptx_val mbarrier(const emitter *e, ptx_val slot, exchange_end whose)
{
    return ptx_addr(ptx_offset(shared_at(e, PTX_U64, e->plan->shared.turns),
                               ptx_mad(slot, 2, (uint32_t)whose)));
}

void ptxr_open_exchange(emitter *e)
{
    PTX_IF(e->k, ptx_lt(e->thread, 2)) {
        PTX_INST(e->k, "mbarrier.init.shared.b64", mbarrier(e, e->thread, WORKERS),
                 consumer_warps(e));
        PTX_INST(e->k, "mbarrier.init.shared.b64", mbarrier(e, e->thread, FINISHERS),
                 e->plan->finishers);
    }
    e->turn = ptx_var_from(e->k, ptx_u32(e->k, 0));
}

static void await_turn(const emitter *e, exchange_end who, ptx_val turn)
{
    ptx_val lap = ptx_shr(who == WORKERS ? ptx_not(turn) : turn, 1);
    ptx_val awaited = mbarrier(e, ptx_and(turn, 1), who == WORKERS ? FINISHERS : WORKERS);
    ptx_var is_over = ptx_var_new(e->k, PTX_PRED), tries;
    ptxd_begin_wait(e, &tries);
    ptxd_test_phase(e, is_over, awaited, ptx_and(lap, 1));
    ptx_break_if(e->k, ptx_all(is_over));
    ptxd_end_wait(e, tries, SHARED_POLL);
}

void ptxr_begin_turn(const emitter *e, exchange_end who)
{
    await_turn(e, who, ptx_get(e->turn));
}

void ptxr_await_finishers(const emitter *e)
{
    await_turn(e, WORKERS, ptx_add(e->turn, 1));
}

void ptxr_leave_slot(const emitter *e, exchange_end who, ptx_val condition)
{
    ptx_val own = mbarrier(e, ptx_and(e->turn, 1), who), is_first = ptx_eq(e->lane, 0);
    ptx_sync_warp(e->k);
    ptx_guard(e->k, condition ? ptx_and(condition, is_first) : is_first);
    PTX_INST(e->k, "mbarrier.arrive.shared.b64", ptx_sink(e->k), own);
}

void ptxr_end_turn(const emitter *e, exchange_end who, ptx_val leaves)
{
    ptxr_leave_slot(e, who, leaves);
    ptx_set(e->k, e->turn, ptx_add(e->turn, 1));
}

ptx_val ptxr_sums_of(const emitter *e, ptx_val worker, uint32_t row_group)
{
    const uint32_t floats = FRAGMENT_BYTES / sizeof(float);
    ptx_val slot =
        ptx_offset(shared_at(e, PTX_F32, e->plan->shared.sums),
                   ptx_mad(ptx_and(e->turn, 1), consumer_warps(e) * floats, ptx_mul(e->lane, 4)));
    return ptx_offset(ptx_offset(slot, ptx_mul(worker, floats)), row_group * 4 * WARP);
}

void ptxr_meet(const emitter *e)
{
    ptx_barrier_sync(e->k, MEETING_BARRIER, (consumer_warps(e) + e->plan->finishers) * WARP);
}

void ptxr_sync_finishers(const emitter *e)
{
    ptx_barrier_sync(e->k, FINISHERS_BARRIER, e->plan->finishers * WARP);
}
