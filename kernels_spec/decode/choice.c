/* Every block makes the choice of experts for itself, which saves an exchange among them. */
#include "emitter.h"

void ptxd_choose(const emitter *e, ptx_val *expert)
{
    ptx_fn *k = e->k;
    const stage_experts *of = &e->stage->experts;
    const port from = ptxd_port(e, e->stage->inputs);
    const uint32_t held = ceil_div(of->count, WARP);
    ptx_var words[MOST_EXPERTS / WARP] = {0}, tries;
    ptx_val scores[MOST_EXPERTS / WARP] = {0}, share;
    ptx_val sources[MOST_EXPERTS / WARP] = {0};
    for (uint32_t i = 0; i < held; i++)
        sources[i] = ptxd_element(e, &from, ptx_min(ptx_add(e->lane, i * WARP), of->count - 1));
    ptxd_begin_wait(e, &tries);
    for (uint32_t i = 0; i < held; i++) {
        words[i] = ptx_var_new(k, PTX_U32);
        ptx_load_ordered(k, words[i], sources[i], PTX_RELAXED);
    }
    for (uint32_t i = 0; i < held; i++)
        scores[i] = ptxd_staleness(&from, ptx_get(words[i]));
    ptx_break_if(k, ptx_all(ptx_eq(fold(PTX_OR, scores, held), 0)));
    ptxd_end_wait(e, tries, GLOBAL_POLL);
    ptxd_stamp(e, 0);
    for (uint32_t i = 0; i < held; i++)
        scores[i] = ptxd_value_of(&from, ptx_get(words[i]));
    ptxl_top_k(of, e->lane, scores, ptxd_real_by_layer(e, &of->scale), expert, &share);
    ptx_val at = e->row ? ptx_mad(e->row, of->choices, e->lane) : e->lane;
    ptx_guard(k, ptx_lt(e->lane, of->choices));
    ptx_store(k, shared_at(e, PTX_F32, e->plan->shared.shares), at, share);
}

void ptxd_tell_producer(const emitter *e)
{
    ptx_sync_warp(e->k);
    ptx_guard(e->k, ptx_eq(e->lane, 0));
    PTX_INST(e->k, "mbarrier.arrive.shared.b64", ptx_sink(e->k), routed(e));
}

void ptxd_emit_choice(const emitter *e)
{
    PTX_IF(e->k, ptx_eq(e->warp, 0)) {
        ptx_val expert;
        ptxd_choose(e, &expert);
        ptx_val to = chosen_at(e, e->lane);
        ptx_guard(e->k, ptx_lt(e->lane, e->stage->experts.choices));
        ptx_store(e->k, to, 0, expert);
        ptxd_tell_producer(e);
    }
    ptxd_sync_consumers(e);
}
