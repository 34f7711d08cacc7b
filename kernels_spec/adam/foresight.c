/* Memory would idle while the entries are linked, so the rows of the first turns go to L2 then.
 *
 * link_entries glimpses the very first as it starts. The first warps of update_rows, its seers, go
 * on at memory's pace, and its later warps give that lead up by degrees. All of it takes dependent
 * launches, and so sm_90 or later. */
#include "event_frame.h"

enum {
    MOST_POLLS = 1000,
    POLL_NS = 30,
    TAPER = 5 /* the lead shrinks by one turn in so many */
};

static bool has_foresight(ptx_fn *k)
{
    return ptx_sm(ptx_module_of(k)) >= 90;
}

void ptx_row_prefetch(ptx_val start, uint32_t columns)
{
    ptx_fn *k = ptx_fn_of(start);
    const uint32_t step = ptx_adam_elements_in(start, PREFETCH_BYTES);
    PTX_FOR(k, column, ptx_mul(lane_in_warp(k), step), columns, WARP_SIZE * step) {
        ptx_nounroll(k);
        PTX_INST(k, "prefetch.global.L2", ptx_addr(ptx_offset(start, column)));
    }
}

static void prefetch_gradient(ptx_fn *k, uint32_t dim, ptx_val e)
{
    PTX_IF(k, ptx_lt(e, ptx_arg(k, "entries"))) {
        ptx_row_prefetch(ptx_adam_row_at(ptx_arg(k, "grad"), e, dim), dim);
    }
}

static void prefetch_weights(ptx_fn *k, uint32_t dim, ptx_val row)
{
    PTX_IF(k, ptx_ne(row, PTX_ADAM_NONE)) {
        ptx_row_prefetch(ptx_adam_row_at(ptx_arg(k, "table"), row, dim), dim);
    }
}

/* A turn with no entry gets the last one's. */
static ptx_val row_near(ptx_fn *k, ptx_val e)
{
    return ptx_adam_row_of(k, ptx_min(e, ptx_sub(ptx_arg(k, "entries"), 1)));
}

void ptx_row_glimpse(ptx_fn *k, uint32_t dim, bool of_weights)
{
    if (!has_foresight(k))
        return;
    ptx_val blocks = ptx_sreg(k, PTX_NCTAID_X),
            first = ptx_mad(ptx_div(ptx_sreg(k, PTX_TID_X), WARP_SIZE), blocks,
                            ptx_sreg(k, PTX_CTAID_X));
    PTX_IF(k, ptx_lt(first, PLAN(k, glimpsed))) {
        ptx_val e = entry_in_turn(k, first);
        if (of_weights)
            prefetch_weights(k, dim, row_near(k, e));
        else
            prefetch_gradient(k, dim, e);
    }
}

static ptx_val nanoseconds(ptx_fn *k)
{
    ptx_var now = ptx_var_new(k, PTX_U64);
    ptx_read_sreg(k, now, PTX_GLOBALTIMER);
    return ptx_cvt(PTX_U32, now);
}

/* A burst would hold up the linking. */
void ptx_row_foresee(ptx_fn *k, uint32_t dim, ptx_val own_turn)
{
    if (!has_foresight(k))
        return;
    PTX_IF(k, ptx_lt(own_turn, PLAN(k, seers))) {
        ptx_val start = nanoseconds(k), glimpsed = PLAN(k, glimpsed);
        PTX_FOR(k, turn, ptx_add(own_turn, glimpsed), PLAN(k, foreseen), PLAN(k, seers)) {
            ptx_nounroll(k);
            ptx_val e = entry_in_turn(k, turn), row = row_near(k, e),
                    due = ptx_div(ptx_mul(ptx_sub(turn, glimpsed), PLAN(k, foresight_ns)),
                                  PLAN(k, foreseen));
            PTX_FOR(k, polls, 0, MOST_POLLS, 1) {
                ptx_nounroll(k);
                ptx_break_if(k, ptx_ge(ptx_sub(nanoseconds(k), start), due));
                PTX_INST(k, "nanosleep.u32", POLL_NS);
            }
            prefetch_gradient(k, dim, e);
            prefetch_weights(k, dim, row);
        }
    }
}

/* If prefetching stopped at once, memory would idle until the rows in L2 were used up. */
void ptx_row_taper(ptx_fn *k, uint32_t dim, ptx_val own_turn)
{
    if (!has_foresight(k))
        return;
    ptx_val wave = PLAN(k, wave), past = ptx_sub(own_turn, wave),
            lead = ptx_sub(ptx_max(PLAN(k, foreseen), wave), wave);
    PTX_IF(k, ptx_lt(past, ptx_mul(lead, TAPER))) {
        ptx_val e = entry_in_turn(k, ptx_sub(ptx_add(own_turn, lead), ptx_div(past, TAPER)));
        prefetch_gradient(k, dim, e);
        prefetch_weights(k, dim, row_near(k, e));
    }
}
