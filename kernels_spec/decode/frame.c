/* How a decode kernel begins and ends, waits, and tells the time. */
#include "emitter.h"

void ptxd_begin_kernel(emitter *e, ptx_fn *k, const decode_plan *plan, ptx_val scratch,
                       bool is_callers)
{
    ptx_shape shape;
    ptx_shape_init(&shape);
    shape.grid[0] = most(plan->layout.blocks, 1);
    shape.blocks_per_sm = !plan->layout.blocks;
    shape.block[0] = plan->threads;
    shape.shared_bytes = plan->shared.bytes;
    shape.cooperative = 1;
    shape.scratch_bytes = is_callers ? plan->scratch_bytes : 0;
    ptx_set_shape(k, &shape);
    ptx_reqntid(k, plan->threads);
    ptx_minnctapersm(k, 1);

    *e = (emitter){.k = k, .plan = plan, .scratch = ptx_cast(PTX_U8, scratch)};
    e->thread = ptx_sreg(k, PTX_TID_X);
    e->lane = ptx_and(e->thread, WARP - 1);
    e->block = ptx_sreg(k, PTX_CTAID_X);
    e->blocks = plan->layout.blocks ? ptx_u32(k, plan->layout.blocks) : ptx_sreg(k, PTX_NCTAID_X);
    /* Through a shuffle, ptxas knows that these are uniform, and does not work them out again. */
    e->warp = ptx_shfl(ptx_div(e->thread, WARP), 0);
    e->shared = ptx_shfl(ptx_dynamic_shared(k, PTX_U8), 0);
    e->layer = ptx_u32(k, 0);
    e->patience = ptx_var_from(k, ptx_u32(k, plan->spec.patience * GLOBAL_POLL));
    ptxd_open_ring(e);
}

void ptxd_sync_consumers(const emitter *e)
{
    ptx_barrier_sync(e->k, CONSUMERS_BARRIER, consumer_warps(e) * WARP);
}

/* After lanes have parted over a write to a channel, ptxas guards every warp-wide instruction until
 * it meets a barrier. The block's first is free by now. */
void ptxd_rejoin_lanes(const emitter *e)
{
    ptx_barrier_sync(e->k, 0, WARP);
}

void ptxd_release_sums(const emitter *e)
{
    const bool waits = e->plan->spec.has_rows || ptxd_is_room_needed_next(e->plan, e->stage->body);
    (waits ? ptxd_sync_consumers : ptxd_rejoin_lanes)(e);
}

void ptxd_fetch_codebooks(const emitter *e)
{
    ptxl_share_codebooks(&e->plan->codebooks, shared_at(e, PTX_U8, e->plan->shared.codebooks),
                         e->thread, consumer_warps(e) * WARP);
}

void ptxd_stamp(const emitter *e, unsigned which)
{
    if (!e->plan->spec.trace)
        return;
    ptx_val stamps = ptx_offset(ptx_cast(PTX_U64, ptx_offset(e->scratch, e->plan->trace_at)),
                                ptx_mul(e->block, stamps_in_block(e->plan)));
    if (e->stage)
        stamps = ptx_offset(stamps, ptx_mad(ptxd_by_layer(e, &e->stage->index), STAMPS, 1));
    ptx_var now = ptx_var_new(e->k, PTX_U64);
    ptx_read_sreg(e->k, now, PTX_GLOBALTIMER);
    const bool is_finishers =
        e->stage && which == STAMPS - 1 && !e->plan->spec.has_rows &&
        (e->stage->kind == STAGE_PRODUCT || e->stage->kind == STAGE_ATTENTION);
    ptx_guard(e->k, ptx_eq(e->thread, is_finishers * (consumer_warps(e) - 1) * WARP));
    ptx_store(e->k, stamps, which, now);
}

void ptxd_report_lateness(const emitter *e)
{
    ptx_guard(e->k, ptx_eq(e->patience, 0));
    ptx_store_with(e->k, STATE(e, PTX_U32, late), 0, 1, PTX_RELAXED);
}

ptx_val ptxd_arrive(const emitter *e)
{
    ptx_var before = ptx_var_new(e->k, PTX_U32);
    ptx_val last = ptx_sub(e->blocks, 1);
    ptx_atomic(e->k, before, PTX_INC, STATE(e, PTX_U32, arrived), last, PTX_ACQ_REL);
    return ptx_eq(before, last);
}

void ptxd_repeat(ptx_fn *k, uint32_t known, ptx_val count, ptx_val *index)
{
    if (known == 1) {
        *index = ptx_u32(k, 0);
        return;
    }
    ptx_for(k, 0, count, 1);
    ptx_nounroll(k);
    *index = ptx_index(k);
}

void ptxd_end_repeat(ptx_fn *k, uint32_t known)
{
    if (known != 1)
        ptx_end(k);
}

void ptxd_begin_wait(const emitter *e, ptx_var *tries)
{
    *tries = ptx_var_from(e->k, ptx_u32(e->k, 0));
    ptx_loop(e->k);
    ptx_nounroll(e->k);
}

void ptxd_end_wait(const emitter *e, ptx_var tries, wait_cost cost)
{
    ptx_fn *k = e->k;
    ptx_set(k, tries, ptx_add(tries, cost));
    ptx_continue_if(k, ptx_lt(tries, e->patience));
    ptx_set(k, e->patience, 0);
    ptx_break(k);
    ptx_end(k);
}
