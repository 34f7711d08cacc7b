/* Memory would idle between two events and while the entries are linked, so the rows of the first
 * turns go to L2 then.
 *
 * The first blocks of link_entries are seers, which glimpse the very first turns. Those of
 * the update go on at memory's pace, and the later warps of update_rows give that lead up by
 * degrees. All of it takes dependent launches, and so sm_90 or later. */
#include "event_frame.h"

enum {
    MOST_POLLS = 1000,
    POLL_NS = 30,
    BULK_BYTES = 16, /* the unit of a bulk prefetch */
    TAPER = 5        /* the lead shrinks by one turn in so many */
};

static bool has_foresight(ptx_fn *k)
{
    return ptx_sm(ptx_module_of(k)) >= 90;
}

static void prefetch_row(ptx_fn *k, const char *matrix, ptx_val index, uint32_t dim)
{
    ptx_val row = ptx_adam_row_at(ptx_arg(k, matrix), index, dim);
    const uint32_t units = dim / ptx_adam_elements_in(row, BULK_BYTES);
    if (units)
        PTX_INST(
            k, "cp.async.bulk.prefetch.L2.global",
            ptx_addr(ptx_to_pointer(PTX_GLOBAL, PTX_U8, ptx_and(ptx_to_int(row), -BULK_BYTES))),
            units * BULK_BYTES);
}

static void prefetch_entry(ptx_fn *k, uint32_t dim, ptx_val e, ptx_val row)
{
    PTX_IF(k, ptx_ne(row, PTX_ADAM_NONE)) {
        prefetch_row(k, "grad", e, dim);
        prefetch_row(k, "table", row, dim);
    }
}

static ptx_val nanoseconds(ptx_fn *k)
{
    ptx_var now = ptx_var_new(k, PTX_U64);
    ptx_read_sreg(k, now, PTX_GLOBALTIMER);
    return ptx_cvt(PTX_U32, now);
}

static ptx_val seer_warp(ptx_fn *k)
{
    return ptx_mad(ptx_div(ptx_sreg(k, PTX_TID_X), WARP_SIZE), PLAN(k, seers),
                   ptx_sreg(k, PTX_CTAID_X));
}

/* A lane for each turn, after the warp has waited so many `paces`. One burst would hold up the
 * linking, and the end of the kernel before. That one may still be writing `rows`, which costs no
 * more than a prefetch in vain. */
static void send_turns(ptx_fn *k, uint32_t dim, ptx_val first, ptx_val end, ptx_val paces)
{
    if (!has_foresight(k))
        return;
    PTX_IF(k, ptx_lt(ptx_sreg(k, PTX_CTAID_X), PLAN(k, seers))) {
        ptx_start_next_kernel(k);
        ptx_val start = nanoseconds(k), due = ptx_mul(paces, PLAN(k, pace_ns)),
                turn = ptx_add(ptx_mad(seer_warp(k), PTX_ROW_SEER_TURNS, first), lane_in_warp(k)),
                e = entry_in_turn(k, turn);
        ptx_return_if(k, ptx_ge(lane_in_warp(k), PTX_ROW_SEER_TURNS));
        ptx_return_if(k, ptx_or(ptx_ge(turn, end), ptx_ge(e, ptx_arg(k, "entries"))));
        ptx_val row = ptx_adam_row_of(k, e);
        PTX_FOR(k, polls, 0, MOST_POLLS, 1) {
            ptx_nounroll(k);
            ptx_break_if(k, ptx_ge(ptx_sub(nanoseconds(k), start), due));
            PTX_INST(k, "nanosleep.u32", POLL_NS);
        }
        prefetch_entry(k, dim, e, row);
        ptx_return(k);
    }
}

/* Memory has run dry by now. So half of the turns go at once, and the rest at half the pace. */
void ptx_row_glimpse(ptx_fn *k, uint32_t dim)
{
    ptx_val glimpsed = PLAN(k, glimpsed), warps = ptx_div(glimpsed, PTX_ROW_SEER_TURNS);
    send_turns(k, dim, ptx_u32(k, 0), glimpsed,
               ptx_sub(ptx_max(ptx_mul(seer_warp(k), 2), warps), warps));
}

void ptx_row_foresee(ptx_fn *k, uint32_t dim)
{
    send_turns(k, dim, PLAN(k, glimpsed), PLAN(k, foreseen), seer_warp(k));
}

/* Memory serves the gradients best if each is asked for as its warp starts, before its role has
 * come. But a follower's may then be read twice. The first warps see only part of the sample. */
void ptx_row_rush_gradient(ptx_fn *k, uint32_t dim, ptx_val e)
{
    if (!has_foresight(k))
        return;
    PTX_IF(k, ptx_ne(PLAN(k, few_followers), 0)) {
        ptx_val are_few =
            ptx_lt(ptx_load(CONTROL(k, sampled_followers), 0), PLAN(k, few_followers));
        PTX_IF(k, ptx_and(ptx_and(are_few, ptx_lt(e, ptx_arg(k, "entries"))),
                          ptx_eq(lane_in_warp(k), 0))) {
            prefetch_row(k, "grad", e, dim);
        }
    }
}

/* If prefetching stopped at once, memory would idle until the rows in L2 were used up. */
void ptx_row_taper(ptx_fn *k, uint32_t dim, ptx_val own_turn)
{
    if (!has_foresight(k))
        return;
    ptx_val lead = PLAN(k, lead), past = ptx_sub(ptx_add(own_turn, lead), PLAN(k, foreseen));
    PTX_IF(k, ptx_and(ptx_lt(past, ptx_mul(lead, TAPER)), ptx_eq(lane_in_warp(k), 0))) {
        ptx_val e = entry_in_turn(k, ptx_sub(ptx_add(own_turn, lead), ptx_div(past, TAPER)));
        ptx_val is_new = ptx_ne(ptx_rem(past, TAPER), 0);
        PTX_IF(k, ptx_and(is_new, ptx_lt(e, ptx_arg(k, "entries")))) {
            prefetch_entry(k, dim, e, ptx_adam_row_of(k, e));
        }
    }
}
