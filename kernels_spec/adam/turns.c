/* update_rows: a warp for each entry, which updates the row if the entry leads a chain. */
#include "chains.h"

enum { LINKS_AHEAD = 128 };

/* The rows that pass through L2 have pushed the links out, and a chain's are read one by one. */
static void prefetch_links(ptx_fn *k, ptx_val e)
{
    ptx_val later = ptx_sub(e, LINKS_AHEAD);
    PTX_IF(k, ptx_and(ptx_eq(ptx_rem(e, PREFETCH_BYTES / sizeof(ptx_row_link)), 0),
                      ptx_lt(later, ptx_arg(k, "entries")))) {
        PTX_INST(k, "prefetch.global.L2", ptx_addr(link_of(k, later)));
        PTX_INST(k, "prefetch.global.L2", ptx_addr(ptx_offset(ptx_arg(k, "rows"), later)));
    }
}

static void clear_role(ptx_fn *k, ptx_val e, ptx_val role, ptx_val lane)
{
    PTX_IF(k, is_spent(k, e, role)) {
        ptx_sync_warp(k);
        ptx_guard(k, ptx_eq(lane, 0));
        ptx_store(k, link_of(k, e), ROLE, 0);
    }
}

void ptx_row_emit_update_rows(ptx_module *m, const ptx_adam_spec *spec)
{
    ptx_fn *k;
    ptx_row_begin_update(m, spec, "update_rows", &k);
    ptx_val lane = lane_in_warp(k),
            turn = ptx_mad(block_past_seers(k), PTX_ROW_UPDATE_WARPS,
                           ptx_div(ptx_sreg(k, PTX_TID_X), WARP_SIZE)),
            e = entry_in_turn(k, turn);
    ptx_row_rush_gradient(k, spec->dim, e);
    ptx_await_previous_kernel(k);
    ptx_row_discard_claims(k);
    ptx_start_next_kernel(k);
    ptx_return_if(k, ptx_ge(e, ptx_arg(k, "entries")));
    prefetch_links(k, e);
    ptx_val row = ptx_adam_row_of(k, e), role = ptx_load(link_of(k, e), ROLE), runs = is_event(k);
    ptx_row_taper(k, spec->dim, turn);
    clear_role(k, e, role, lane);
    PTX_IF(k, leads_chain(runs, row, role)) {
        ptx_row_update_chain(k, spec, e, row, role);
        ptx_return(k);
    }
    ptx_return_if(k, ptx_ne(lane, 0));
    PTX_IF(k, ptx_eq(row, PTX_ADAM_NONE)) {
        count_out_of_range(k, runs);
    }
    PTX_IF(k, has_hot_rows(k)) {
        ptx_row_enter_room(k, e, role);
    }
}
