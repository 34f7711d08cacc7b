#include "chains.h"

enum { COLUMNS_AHEAD = 1024 };

static void prefetch_start(ptx_fn *k, const char *matrix, ptx_val index, uint32_t dim)
{
    ptx_val start = ptx_adam_row_at(ptx_arg(k, matrix), index, dim);
    const uint32_t step = ptx_adam_elements_in(start, PREFETCH_BYTES);
    PTX_FOR(k, column, ptx_mul(lane_in_warp(k), step), least(dim, COLUMNS_AHEAD),
            WARP_SIZE * step) {
        ptx_nounroll(k);
        PTX_INST(k, "prefetch.global.L2", ptx_addr(ptx_offset(start, column)));
    }
}

/* A chain is walked, and its gradients are summed, one after the other. So what the row needs goes
 * to L2 as soon as it is known. */
void ptx_row_update_chain(ptx_fn *k, const ptx_adam_spec *spec, ptx_val e, ptx_val row,
                          ptx_val followers)
{
    ptx_adam_update update = ptx_row_update_of(k, spec, row);
    ptx_comment(k, "lane i takes the row's i-th entry along the chain");
    update.count = ptx_add(followers, 1);
    ptx_var mine = ptx_var_from(k, ptx_select(ptx_eq(update.lane, 0), e, PTX_ADAM_NONE));
    ptx_var next = ptx_var_from(k, e);
    PTX_IF(k, ptx_ne(followers, 0)) {
        prefetch_start(k, "grad", e, spec->dim);
        prefetch_start(k, "table", row, spec->dim);
    }
    PTX_FOR(k, i, 1, update.count, 1) {
        ptx_nounroll(k);
        ptx_set(k, next, ptx_load(link_of(k, ptx_get(next)), NEXT));
        ptx_set(k, mine, ptx_select(ptx_eq(update.lane, i), next, mine));
        prefetch_start(k, "grad", ptx_get(next), spec->dim);
    }
    update.grad = ptx_arg(k, "grad");
    update.entries = ptx_get(mine);
    ptx_adam_update_row(k, &update);
}

static ptx_val thread_past_seers(ptx_fn *k)
{
    return ptx_mad(block_past_seers(k), ptx_sreg(k, PTX_NTID_X), ptx_sreg(k, PTX_TID_X));
}

/* The claims have done their work, and need not be written back from L2. The first blocks see to
 * that, a whole line for each thread. All of it must be over before any thread lets close_event
 * start to clear them. */
void ptx_row_discard_claims(ptx_fn *k)
{
    PTX_IF(k, ptx_lt(block_past_seers(k),
                     ptx_div(PLAN(k, spent_lines), PTX_ROW_UPDATE_WARPS * WARP_SIZE))) {
        ptx_val start = ptx_and(ptx_add(ptx_to_int(ptx_arg(k, "claims")), PTX_ROW_LINE_BYTES - 1),
                                -PTX_ROW_LINE_BYTES);
        ptx_val line = ptx_mad_wide(thread_past_seers(k), PTX_ROW_LINE_BYTES, start);
        PTX_INST(k, "discard.global.L2", ptx_addr(ptx_to_pointer(PTX_GLOBAL, PTX_U8, line)),
                 PTX_ROW_LINE_BYTES);
        ptx_fence(k, PTX_GPU);
        ptx_barrier(k);
    }
}

/* With 72 registers, an SM has rows enough in flight to keep memory busy. */
void ptx_row_begin_update(ptx_module *m, const ptx_adam_spec *spec, const char *name, ptx_fn **out)
{
    ptx_row_begin_kernel(m, spec, name, out);
    ptx_fn *k = *out;
    ptx_reqntid(k, PTX_ROW_UPDATE_WARPS * WARP_SIZE);
    if (ptx_sm(m) <= 90 && spec->dim <= 768 && spec->grad_type != PTX_GRAD_F32)
        ptx_minnctapersm(k, PTX_ROW_RESIDENT_WARPS / PTX_ROW_UPDATE_WARPS);
    ptx_row_foresee(k, spec->dim);
}
