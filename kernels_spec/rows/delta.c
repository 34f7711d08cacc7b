/* A delta net for many rows. A task is one head for all the rows of one part. */
#include "kernels_spec/decode/delta.h"
#include "pass.h"

static emitter with_token(const emitter *e, ptx_val token)
{
    return ptxr_with_row(e, ptx_add(e->row, token));
}

void ptxr_open_parts(const emitter *e)
{
    if (!e->plan->net->deltas)
        return;
    ptx_val listed = ptx_addr(PARTS_AT(e, PTX_U64, listed));
    ptx_guard(e->k, ptx_eq(e->thread, 0));
    PTX_INST(e->k, "mbarrier.init.shared.b64", listed, 1);
}

/* Finding a part's slots takes three loads in a row, so it is done once for all layers. */
void ptxr_list_parts(const emitter *e)
{
    ptx_fn *k = e->k;
    if (!e->plan->net->deltas)
        return;
    ptx_sync_warp(k);
    const emitter own = ptxr_with_row(e, e->lane);
    delta_part part = {0};
    ptxd_find_slots(&own, ptx_select(is_sound(&own), ROW(&own, done), 0), ROW(&own, count), &part);
    ptx_val is_first = ptx_and(ptx_eq(own.row, e->lane), ptx_eq(ROW(&own, earlier), 0)),
            firsts = ptx_ballot(is_first),
            index = ptx_popc(ptx_and(firsts, ptx_sub(ptx_shl(ptx_u32(k, 1), e->lane), 1)));
    PTX_IF(k, is_first) {
        ptx_store(k, MOVE_AT(e, index, PTX_U32, row), 0,
                  ptx_vec(own.row, ROW(&own, count), part.move.base, part.move.new_base));
        ptx_store(k, MOVE_AT(e, index, PTX_U64, from), 0,
                  ptx_vec(ptx_to_int(part.from), ptx_to_int(part.to)));
    }
    ptx_sync_warp(k);
    PTX_IF(k, ptx_eq(e->lane, 0)) {
        ptx_store(k, PARTS_AT(e, PTX_U32, count), 0, ptx_popc(firsts));
        PTX_INST(k, "mbarrier.arrive.shared.b64", ptx_sink(k),
                 ptx_addr(PARTS_AT(e, PTX_U64, listed)));
    }
}

static void for_each_task(const emitter *e,
                          void (*each)(const emitter *e, const delta_part *part, ptx_val head))
{
    ptx_fn *k = e->k;
    const uint32_t heads = e->plan->net->delta.heads;
    PTX_FOR(k, task, e->block, delta_tasks(e), e->blocks) {
        ptx_nounroll(k);
        ptx_val index = ptx_div(task, heads),
                move = ptx_load_v4(MOVE_AT(e, index, PTX_U32, row), 0),
                slots = ptx_load_v2(MOVE_AT(e, index, PTX_U64, from), 0);
        const emitter own = ptxr_with_row(e, ptx_elem(move, 0));
        const delta_part part = {{.base = ptx_elem(move, 2),
                                  ptx_elem(move, 3),
                                  own.position,
                                  ptx_add(own.position, ptx_elem(move, 1))},
                                 ptx_to_pointer(PTX_GLOBAL, PTX_F32, ptx_elem(slots, 0)),
                                 ptx_to_pointer(PTX_GLOBAL, PTX_F32, ptx_elem(slots, 1)),
                                 is_sound(&own),
                                 .with_token = with_token,
                                 ptxr_publish_four};
        each(&own, &part, ptx_rem(task, heads));
    }
}

void ptxr_prefetch_states(const emitter *e)
{
    for_each_task(e, ptxd_prefetch_delta);
}

void ptxr_emit_delta(const emitter *e)
{
    ptxr_await_finishers(e);
    for_each_task(e, ptxd_run_delta);
}
