/* update_spans, which stands in for update_rows where many entries are followers.
 *
 * A warp for each entry would leave most warps idle. So a block takes a span of turns. Its last
 * warp reads their links, with a lane for each, and all its warps then share the chains. The rooms
 * are full before close_event starts, so that one sums the hot rows beside the last chains. */
#include "chains.h"

enum { CHAIN_ENTRY, CHAIN_ROW, CHAIN_FOLLOWERS, CHAIN_WORDS = 4 };

/* What a lane of the last warp has read. One with no entry has no row, and a role of 0. */
typedef struct span_entry {
    ptx_val e, exists;
    ptx_var row, role;
} span_entry;

/* The chains of a span, in shared memory. */
typedef struct chain_list {
    ptx_val chains, count;
} chain_list;

/* Leaders lie close together, in the warps that linked first. So a span's turns lie far apart. */
static span_entry entry_of_lane(ptx_fn *k)
{
    ptx_val lane = lane_in_warp(k), block = block_past_seers(k),
            turn = ptx_mad(ptx_mad(ptx_div(block, PTX_ROW_SPANS_ABREAST), PTX_ROW_SPAN, lane),
                           PTX_ROW_SPANS_ABREAST, ptx_rem(block, PTX_ROW_SPANS_ABREAST)),
            e = entry_in_turn(k, turn),
            has_turn = ptx_and(ptx_lt(lane, PTX_ROW_SPAN),
                               ptx_lt(turn, ptx_shl(PLAN(k, stretch), PLAN(k, stretch_bits))));
    return (span_entry){e, ptx_and(has_turn, ptx_lt(e, ptx_arg(k, "entries"))),
                        ptx_var_from(k, ptx_u32(k, PTX_ADAM_NONE)), ptx_var_from(k, ptx_u32(k, 0))};
}

static void list_chains(ptx_fn *k, const span_entry *own, const chain_list *list)
{
    PTX_IF(k, own->exists) {
        ptx_set(k, own->role, ptx_load(link_of(k, own->e), ROLE));
        ptx_set(k, own->row, ptx_adam_row_of(k, own->e));
    }
    ptx_val leads = leads_chain(is_event(k), ptx_get(own->row), ptx_get(own->role)),
            leaders = ptx_ballot(leads),
            place = ptx_popc(ptx_and(leaders, ptx_sreg(k, PTX_LANEMASK_LT)));
    PTX_IF(k, leads) {
        ptx_val chain = ptx_offset(list->chains, ptx_mul(place, CHAIN_WORDS));
        ptx_store(k, chain, CHAIN_ENTRY, own->e);
        ptx_store(k, chain, CHAIN_ROW, own->row);
        ptx_store(k, chain, CHAIN_FOLLOWERS, own->role);
    }
    PTX_IF(k, ptx_eq(lane_in_warp(k), 0)) {
        ptx_store(k, list->count, 0, ptx_popc(leaders));
    }
}

/* No other warp lets close_event start. */
static void settle_entries(ptx_fn *k, const span_entry *own)
{
    ptx_val role = ptx_get(own->role);
    PTX_IF(k, is_spent(k, own->e, role)) {
        ptx_store(k, link_of(k, own->e), ROLE, 0);
    }
    PTX_IF(k, ptx_and(own->exists, ptx_eq(own->row, PTX_ADAM_NONE))) {
        count_out_of_range(k, is_event(k));
    }
    PTX_IF(k, has_hot_rows(k)) {
        PTX_IF(k, ptx_ge(role, PTX_ROW_WARP_ENTRIES)) {
            ptx_row_enter_room(k, own->e, role);
        }
        ptx_fence(k, PTX_GPU);
    }
    ptx_sync_warp(k);
    ptx_start_next_kernel(k);
}

void ptx_row_emit_update_spans(ptx_module *m, const ptx_adam_spec *spec)
{
    ptx_fn *k;
    ptx_row_begin_update(m, spec, "update_spans", &k);
    ptx_val warp = ptx_div(ptx_sreg(k, PTX_TID_X), WARP_SIZE),
            is_last = ptx_eq(warp, PTX_ROW_UPDATE_WARPS - 1);
    const chain_list list = {ptx_shared(k, "chains", PTX_U32, (size_t)PTX_ROW_SPAN * CHAIN_WORDS),
                             ptx_shared(k, "chain_count", PTX_U32, 1)};
    const span_entry own = entry_of_lane(k);
    ptx_await_previous_kernel(k);
    ptx_row_discard_claims(k);
    PTX_IF(k, is_last) {
        list_chains(k, &own, &list);
    }
    ptx_barrier(k);
    PTX_IF(k, is_last) {
        settle_entries(k, &own);
    }
    PTX_FOR(k, i, warp, ptx_load(list.count, 0), PTX_ROW_UPDATE_WARPS) {
        ptx_nounroll(k);
        ptx_val chain = ptx_offset(list.chains, ptx_mul(i, CHAIN_WORDS));
        ptx_row_update_chain(k, spec, ptx_load(chain, CHAIN_ENTRY), ptx_load(chain, CHAIN_ROW),
                             ptx_load(chain, CHAIN_FOLLOWERS));
    }
}
