/* What both updates, update_rows (turns.c) and update_spans (spans.c), are made of. */
#ifndef PTXGEN_KERNELS_SPEC_ADAM_CHAINS_H
#define PTXGEN_KERNELS_SPEC_ADAM_CHAINS_H

#include "event_frame.h"

static inline ptx_val has_hot_rows(ptx_fn *k)
{
    return ptx_ne(ptx_load(CONTROL(k, hot_rows), 0), 0);
}

/* `runs` is what is_event gave. */
static inline ptx_val leads_chain(ptx_val runs, ptx_val row, ptx_val role)
{
    return ptx_and(ptx_and(runs, ptx_ne(row, PTX_ADAM_NONE)), ptx_lt(role, PTX_ROW_WARP_ENTRIES));
}

static inline void count_out_of_range(ptx_fn *k, ptx_val runs)
{
    ptx_reduce(k, PTX_ADD, ptx_cast(PTX_U64, CONTROL(k, out_of_range)), ptx_cvt(PTX_U64, runs), 0);
}

/* Whether the update is to clear this role. A hot row's leader keeps its own until close_event. */
static inline ptx_val is_spent(ptx_fn *k, ptx_val e, ptx_val role)
{
    return ptx_and(
        ptx_or(ptx_ge(role, FOLLOWER), ptx_lt(ptx_sub(role, 1), PTX_ROW_WARP_ENTRIES - 1)),
        ptx_lt(e, PLAN(k, kept)));
}

/* The kernel, up to where its seers have returned. */
void ptx_row_begin_update(ptx_module *m, const ptx_adam_spec *spec, const char *name, ptx_fn **out);
/* For all threads, after the wait and before any of them lets close_event start. */
void ptx_row_discard_claims(ptx_fn *k);
/* For a whole warp. */
void ptx_row_update_chain(ptx_fn *k, const ptx_adam_spec *spec, ptx_val e, ptx_val row,
                          ptx_val followers);

#endif
