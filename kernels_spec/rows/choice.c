/* The experts of a pass. Each is read once, for all the rows that have chosen it. */
#include "pass.h"

static void list_experts(const emitter *e)
{
    ptx_fn *k = e->k;
    const uint32_t experts = e->stage->experts.count;
    ptx_val count = ptx_u32(k, 0), lower_lanes = ptx_sub(ptx_shl(ptx_u32(k, 1), e->lane), 1);
    for (uint32_t first = 0; first < experts; first += WARP) {
        ptx_val expert = ptx_add(e->lane, first), row = ptx_u32(k, NONE);
        ptx_val ranks =
            ptx_load_v4(ptx_cast(PTX_U32, ranks_of(e, ptx_min(expert, experts - 1))), 0);
        for (uint32_t word = e->rows / 4; word-- > 0;) {
            ptx_val four = ptx_elem(ranks, word);
            row = ptx_select(ptx_ne(four, 0),
                             ptx_add(ptx_div(ptx_clz(ptx_brev(four)), 8), 4 * word), row);
        }
        ptx_val is_chosen = ptx_and(ptx_lt(expert, experts), ptx_ne(row, NONE)),
                all = ptx_ballot(is_chosen);
        ptx_val to = chosen_at(e, ptx_add(count, ptx_popc(ptx_and(all, lower_lanes)))),
                word = ptx_or(expert, ptx_shl(row, 16));
        ptx_guard(k, is_chosen);
        ptx_store(k, to, 0, word);
        count = ptx_add(count, ptx_popc(all));
    }
    ptx_guard(k, ptx_eq(e->lane, 0));
    ptx_store(k, shared_at(e, PTX_U32, e->plan->shared.chosen), 0, count);
}

/* The finishers are done with the last choice, since a product has come between. */
void ptxr_emit_choice(const emitter *e)
{
    ptx_fn *k = e->k;
    const stage_experts *of = &e->stage->experts;
    ptx_val zero = ptx_u32(k, 0);
    PTX_FOR(k, expert, e->thread, of->count, consumer_warps(e) * WARP) {
        ptx_store(k, ptx_cast(PTX_U32, ranks_of(e, expert)), 0, ptx_vec(zero, zero, zero, zero));
    }
    ptxd_sync_consumers(e);
    PTX_FOR(k, row, e->warp, rows_in_use(e), consumer_warps(e)) {
        ptx_nounroll(k);
        const emitter own = ptxr_with_row(e, row);
        ptx_val expert;
        ptxd_choose(&own, &expert);
        ptx_val to = ptx_offset(ranks_of(e, expert), row),
                rank = ptx_cvt(PTX_U8, ptx_add(e->lane, 1));
        ptx_guard(k, ptx_lt(e->lane, of->choices));
        ptx_store(k, to, 0, rank);
    }
    ptxd_sync_consumers(e);
    PTX_IF(k, ptx_eq(e->warp, 0)) {
        list_experts(e);
        ptxd_tell_producer(e);
    }
}
