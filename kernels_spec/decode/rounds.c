/* A product's rounds for one token. In each, the first warps multiply, and after one barrier the
 * last ones finish. */
#include "emitter.h"

static uint32_t working_warps(const emitter *e, const product_plan *p)
{
    return p->width * (has_experts(e->stage) ? ptxd_expert_teams(e->plan, e->stage) : p->teams);
}

/* Whether a warp can hold on to its part of the ring until all are done. */
static bool fits_in_ring(const emitter *e, const product_plan *p)
{
    return p->rounds &&
           ptxd_most_chunks(e->plan, p) * most(p->stage->experts.choices, 1) < e->plan->slots;
}

static void finish(const emitter *e, const product_plan *p, const output *o)
{
    PTX_IF(e->k, o->is_there) {
        ptxd_finish_output(e, p, o);
    }
}

/* The workers go on to the next stage, and are ready for its input by the time that comes. */
static void finish_apart(emitter *e, const product_plan *p, const share *s, ptx_val round)
{
    const bool passes_late = fits_in_ring(e, p);
    PTX_IF(e->k, ptx_lt(e->warp, working_warps(e, p))) {
        ptxd_multiply_share(e, p, s, round, true);
        if (!passes_late)
            ptxd_pass(e, ptx_get(e->cursor));
        ptxd_sync_consumers(e);
        ptxd_stamp(e, 1);
        if (passes_late)
            ptxd_pass(e, ptx_get(e->cursor));
    }
    PTX_ELSE(e->k) {
        output o;
        ptxd_begin_output(e, p, s, &o);
        ptxd_multiply_share(e, p, s, round, false);
        ptxd_pass(e, ptx_get(e->cursor));
        ptxd_await_terms(e, &o);
        ptxd_sync_consumers(e);
        finish(e, p, &o);
    }
}

static void finish_together(emitter *e, const product_plan *p, const share *s, ptx_val round)
{
    const bool passes_late = fits_in_ring(e, p);
    output o;
    ptxd_begin_output(e, p, s, &o);
    if (working_warps(e, p) == consumer_warps(e)) {
        ptxd_multiply_share(e, p, s, round, true);
    } else {
        PTX_IF(e->k, ptx_lt(e->warp, working_warps(e, p))) {
            ptxd_multiply_share(e, p, s, round, true);
        }
        PTX_ELSE(e->k) {
            ptxd_multiply_share(e, p, s, round, false);
        }
    }
    if (!passes_late)
        ptxd_pass(e, ptx_get(e->cursor));
    ptxd_await_terms(e, &o);
    ptxd_sync_consumers(e);
    ptxd_stamp(e, 1);
    finish(e, p, &o);
    if (passes_late)
        ptxd_pass(e, ptx_get(e->cursor));
}

void ptxd_emit_product(emitter *e)
{
    const product_plan *p = product_in_hand(e);
    ptx_val round;
    ptxd_repeat(e->k, p->rounds, ptxd_rounds(e, p), &round);
    const share s = ptxd_share(e, p, round);
    const bool has_finishers = first_finisher(e->plan, p) >= working_warps(e, p);
    (has_finishers ? finish_apart : finish_together)(e, p, &s, round);
    (p->rounds == 1 ? ptxd_release_sums : ptxd_sync_consumers)(e);
    ptxd_end_repeat(e->k, p->rounds);
}
