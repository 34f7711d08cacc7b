/* A delta net for many rows. A task is one head for all the rows of one part. */
#include "pass.h"

static emitter with_token(const emitter *e, ptx_val token)
{
    return ptxr_with_row(e, ptx_add(e->row, token));
}

static void for_each_task(const emitter *e,
                          void (*each)(const emitter *e, const delta_part *part, ptx_val head))
{
    ptx_fn *k = e->k;
    const uint32_t heads = e->plan->net->delta.heads;
    const emitter lanes = ptxr_with_row(e, e->lane);
    ptx_val firsts =
        ptx_ballot(ptx_and(ptx_lt(e->lane, rows_in_use(e)), ptx_eq(ROW(&lanes, earlier), 0)));
    PTX_FOR(k, index, e->block, ptx_mul(ptx_popc(firsts), heads), e->blocks) {
        ptx_nounroll(k);
        ptx_val parts = ptx_popc(ptx_and(firsts, ptx_sub(ptx_shl(ptx_u32(k, 2), e->lane), 1)));
        const emitter own =
            ptxr_with_row(e, ptx_popc(ptx_ballot(ptx_le(parts, ptx_div(index, heads)))));
        delta_part part = {.writes = is_sound(&own), .with_token = with_token, ptxr_publish_four};
        ptxd_find_slots(&own, ptx_select(part.writes, ROW(&own, done), 0), ROW(&own, count), &part);
        each(&own, &part, ptx_rem(index, heads));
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
