/* The loop over the layers, and the stages in it and around it. */
#include "delta.h"

void ptxd_emit_stage(emitter *e)
{
    switch (e->stage->kind) {
    case STAGE_EMBED:
        ptxd_emit_embed(e);
        return;
    case STAGE_PRODUCT:
        ptxd_foresee_delta(e, ptxd_prefetch_states);
        ptxd_emit_product(e);
        break;
    case STAGE_ATTENTION:
        ptxd_emit_attention(e);
        break;
    case STAGE_DELTA:
        ptxd_emit_delta(e);
        break;
    case STAGE_CHOICE:
        ptxd_emit_choice(e);
        break;
    case STAGE_ELEMENTWISE:
        ptxd_emit_elementwise(e);
        break;
    }
    ptxd_stamp(e, STAMPS - 1);
}

const stage *ptxd_next_body(const emitter *e, stage_kind kind)
{
    const stage *next = e->stage + 1;
    const bool follows = next < e->plan->list.stages + e->plan->list.count && next->kind == kind &&
                         next->layer == e->stage->layer;
    return follows ? body_of(&e->plan->list, next->body) : NULL;
}

static bool is_ever_run(const stage_list *list, uint32_t body)
{
    for (const stage *s = list->stages + list->first; s < list->stages + list->end; s++)
        if (s->body == body)
            return true;
    return false;
}

static void emit_body(emitter *e, uint32_t body, body_fn each)
{
    e->stage = body_of(&e->plan->list, body);
    if (!is_ever_run(&e->plan->list, body) || e->plan->is_in_product[body] ||
        (e->has_part && !e->has_part(e)))
        return;
    ptx_val is_there = ptxd_is_in_layer(e);
    ptx_comment(e->k, "==== %s ====", ptxn_stage_name(e->plan->net, e->stage));
    if (is_there)
        ptx_if(e->k, is_there);
    each(e);
    if (is_there)
        ptx_end(e->k);
}

void ptxd_emit_bodies(emitter *e, uint32_t first, uint32_t end, body_fn each)
{
    const stage_list *list = &e->plan->list;
    const uint32_t layers = layers_here(e->plan->net), skipped = first_layer_here(e->plan->net);
    for (uint32_t body = first; body < end; body++) {
        const bool is_looped = body >= list->loop_first && body < list->loop_end;
        if (is_looped && (body == list->loop_first || body == first)) {
            ptxd_repeat(e->k, layers, ptx_u32(e->k, layers), &e->layer);
            e->layer = skipped ? ptx_add(e->layer, skipped) : e->layer;
        }
        emit_body(e, body, each);
        if (is_looped && (body + 1 == list->loop_end || body + 1 == end))
            ptxd_end_repeat(e->k, layers);
    }
}
