/* update_rows: a warp for each entry, which updates the row if the entry leads a chain. */
#include "event_frame.h"

#include "kernels_spec/common/warp.h"

enum { PREFETCH_BYTES = 64, LINKS_AHEAD = 256, COLUMNS_AHEAD = 1024 };

/* The entries of a hot row put themselves in its room. */
static void enter_room(ptx_fn *k, ptx_val e, ptx_val role)
{
    ptx_val follows = ptx_ge(role, FOLLOWER);
    ptx_val leader = ptx_select(follows, ptx_xor(role, FOLLOWER), e);
    PTX_IF(k, ptx_ne(ptx_load(ptx_arg(k, "rooms"), leader), 0)) {
        ptx_store(k, room_of(k, leader), ptx_select(follows, ptx_load(ptx_arg(k, "rooms"), e), 0),
                  e);
    }
}

static void prefetch_row(ptx_fn *k, ptx_val start, uint32_t dim, ptx_val lane)
{
    const uint32_t step = ptx_adam_elements_in(start, PREFETCH_BYTES);
    PTX_FOR(k, column, ptx_mul(lane, step), dim, 32 * step) {
        PTX_INST(k, "prefetch.global.L2", ptx_addr(ptx_offset(start, column)));
    }
}

/* Gradients are summed one after the other, so the followers' go to L2 as they are found. */
static void update_chain(ptx_fn *k, const ptx_adam_spec *spec, ptx_val e, ptx_val row, ptx_val link)
{
    ptx_adam_update update = ptx_row_update_of(k, spec, row);
    ptx_comment(k, "lane i takes the row's i-th entry along the chain");
    update.count = ptx_add(ptx_elem(link, ROLE), 1);
    ptx_var mine = ptx_var_from(k, ptx_select(ptx_eq(update.lane, 0), e, PTX_ADAM_NONE));
    ptx_var next = ptx_var_from(k, ptx_elem(link, NEXT));
    PTX_FOR(k, i, 1, update.count, 1) {
        ptx_nounroll(k);
        ptx_set(k, mine, ptx_select(ptx_eq(update.lane, i), next, mine));
        prefetch_row(k, ptx_adam_row_at(ptx_arg(k, "grad"), ptx_get(next), spec->dim),
                     least(spec->dim, COLUMNS_AHEAD), update.lane);
        ptx_break_if(k, ptx_eq(i, ptx_elem(link, ROLE)));
        ptx_set(k, next, ptx_load(link_of(k, ptx_get(next)), NEXT));
    }
    update.grad = ptx_arg(k, "grad");
    update.entries = ptx_get(mine);
    ptx_adam_update_row(k, &update);
}

/* Entries often come as sorted runs, one from each rank. Taken abreast, those meet a part of the
 * table together, and share their trips to the lines of `moment` and `last_event`. */
static ptx_val entry_of(ptx_fn *k, ptx_val warp)
{
    ptx_val length = ceil_div_val(ptx_arg(k, "entries"), ptx_u32(k, PTX_ROW_STRETCHES));
    return ptx_mad(ptx_rem(warp, PTX_ROW_STRETCHES), length, ptx_div(warp, PTX_ROW_STRETCHES));
}

/* The first warps start while the entries are linked, when memory is idle. They fetch their rows
 * into L2 in turn, since a burst would hold up the linking. */
static void foresee_entry(ptx_fn *k, uint32_t dim, ptx_val warp, ptx_val e, ptx_val lane)
{
    ptx_val foreseen = ptx_arg(k, "foreseen");
    PTX_IF(k, ptx_and(ptx_lt(warp, foreseen), ptx_lt(e, ptx_arg(k, "entries")))) {
        ptx_val row = ptx_adam_row_of(k, e);
        PTX_IF(k, ptx_ne(row, PTX_ADAM_NONE)) {
            PTX_INST(k, "nanosleep.u32",
                     ptx_div(ptx_mul(warp, ptx_arg(k, "foresight_ns")), foreseen));
            prefetch_row(k, ptx_adam_row_at(ptx_arg(k, "grad"), e, dim), dim, lane);
            prefetch_row(k, ptx_adam_row_at(ptx_arg(k, "table"), row, dim), dim, lane);
        }
    }
}

/* The rows that pass through L2 have pushed the links out, and a chain's are read one by one. */
static void prefetch_links(ptx_fn *k, ptx_val e)
{
    ptx_val later = ptx_add(e, LINKS_AHEAD);
    PTX_IF(k, ptx_and(ptx_eq(ptx_rem(e, PREFETCH_BYTES / sizeof(ptx_row_link)), 0),
                      ptx_lt(later, ptx_arg(k, "entries")))) {
        PTX_INST(k, "prefetch.global.L2", ptx_addr(link_of(k, later)));
        PTX_INST(k, "prefetch.global.L2", ptx_addr(ptx_offset(ptx_arg(k, "rows"), later)));
    }
}

/* The claims have done their work, and need not be written back from L2. The first warps see to
 * that, a whole line for each lane. */
static void discard_claims(ptx_fn *k, ptx_val warp, ptx_val lane)
{
    enum { LINE_BYTES = 128, LINE_ENTRIES = LINE_BYTES / sizeof(uint32_t) };
    ptx_val lines = ptx_div(ptx_arg(k, "entries"), LINE_ENTRIES / PTX_ROW_CLAIMS_PER_ENTRY);
    PTX_IF(k, ptx_le(warp, ptx_div(lines, 32))) {
        ptx_val line = ptx_mad(warp, 32, lane);
        ptx_val start =
            ptx_and(ptx_add(ptx_to_int(ptx_arg(k, "claims")), LINE_BYTES - 1), -LINE_BYTES);
        ptx_guard(k, ptx_lt(ptx_add(line, 1), lines));
        PTX_INST(
            k, "discard.global.L2",
            ptx_addr(ptx_to_pointer(PTX_GLOBAL, PTX_U8, ptx_mad_wide(line, LINE_BYTES, start))),
            LINE_BYTES);
    }
}

/* With 72 registers, an SM has rows enough in flight to keep memory busy. */
void ptx_row_emit_update_rows(ptx_module *m, const ptx_adam_spec *spec)
{
    ptx_fn *k;
    ptx_row_begin_kernel(m, spec, "update_rows", &k);
    ptx_reqntid(k, PTX_ROW_UPDATE_THREADS);
    if (ptx_sm(m) <= 90 && spec->dim <= 768 && spec->grad_type != PTX_GRAD_F32)
        ptx_minnctapersm(k, PTX_ROW_RESIDENT_WARPS * 32 / PTX_ROW_UPDATE_THREADS);
    ptx_val thread = ptx_sreg(k, PTX_TID_X), lane = ptx_and(thread, 31);
    ptx_val warp =
        ptx_mad(ptx_sreg(k, PTX_CTAID_X), PTX_ROW_UPDATE_THREADS / 32, ptx_shr(thread, 5));
    ptx_val e = entry_of(k, warp);
    if (ptx_sm(m) >= 90)
        foresee_entry(k, spec->dim, warp, e, lane);
    follow_previous_kernel(k);
    discard_claims(k, warp, lane);
    ptx_return_if(k, ptx_ge(e, ptx_arg(k, "entries")));
    prefetch_links(k, e);
    ptx_val row = ptx_adam_row_of(k, e);
    ptx_val link = ptx_load_v2(link_of(k, e), 0), role = ptx_elem(link, ROLE);
    ptx_val is_live = ptx_and(ptx_ne(row, PTX_ADAM_NONE), is_event(k));
    PTX_IF(k, ptx_and(is_live, ptx_lt(role, PTX_ROW_WARP_ENTRIES))) {
        update_chain(k, spec, e, row, link);
        ptx_return(k);
    }
    ptx_val has_hot_rows = ptx_ne(ptx_load(CONTROL(k, hot_rows), 0), 0);
    PTX_IF(k, ptx_and(is_live, ptx_and(has_hot_rows, ptx_eq(lane, 0)))) {
        enter_room(k, e, role);
    }
}
