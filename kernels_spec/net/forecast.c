/* A layer changes the residual stream little, so the next layer's router, given this layer's input,
 * tells which experts it will rank first. Those scores feed no result; a pass prefetches by them.
 */
#include "stages.h"

static stage *router_of(const stage_list *list, const stage *choice)
{
    return &list->stages[list->buffers[choice->inputs[0].buffer].writer];
}

/* Or the end of the stages. */
static stage *next_choice(const stage_list *list, stage *from)
{
    while (from < list->stages + list->count && from->kind != STAGE_CHOICE)
        from++;
    return from;
}

static bool is_lone_router(const stage_list *list, const stage *choice)
{
    const stage *router = router_of(list, choice);
    const view *scores = choice->inputs;
    bool is =
        router->kind == STAGE_PRODUCT && router->matrix_count == 1 && !has_experts(router) &&
        router->layer == choice->layer && scores->kind == BUFFER_JOINED && scores->splits == 1 &&
        scores->width == router->matrices[0].rows &&
        list->buffers[scores->buffer].last_reader == choice->index &&
        list->stages[list->buffers[choice->experts.buffer].last_reader].layer == choice->layer;
    for (const stage *s = router; s < choice; s++)
        for (uint32_t i = 0; i < s->input_count; i++)
            is &= s->inputs[i].buffer != scores->buffer;
    return is;
}

/* The layers' routers have one body, and so have their choices. */
static bool can_forecast(const stage_list *list, stage *first)
{
    const stage *end = list->stages + list->count;
    uint32_t routers = 0, choices = 0;
    for (stage *s = first; s < end; s = next_choice(list, s + 1), choices++)
        if (s->body != first->body || !is_lone_router(list, s) ||
            router_of(list, s)->body != router_of(list, first)->body)
            return false;
    for (const stage *s = list->stages; choices && s < end; s++)
        routers += s->body == router_of(list, first)->body;
    return choices > 1 && routers == choices;
}

static void add_router(ptx_net *net, stage_list *list, stage *choice, const stage *later)
{
    stage *router = router_of(list, choice);
    stage_matrix *added = &router->matrices[router->matrix_count++];
    *added = router_of(list, later)->matrices[0];
    net->matrices[net->matrix_count] = net->matrices[added->index];
    net->matrices[net->matrix_count].choices = 0;
    added->index = net->matrix_count++;
    view *out = router->outputs;
    list->buffers[out->buffer].width = choice->inputs[0].whole = out->whole = out->width =
        joined_at(router, router->matrix_count);
}

/* The last layer has its own router twice, to be like the rest. The net's list has room, since a
 * choice is a node with no matrix. */
bool ptxn_add_forecasts(ptx_net *net, stage_list *list)
{
    stage *first = next_choice(list, list->stages), *end = list->stages + list->count;
    if (!can_forecast(list, first))
        return false;
    for (stage *s = first, *later; s < end; s = later) {
        later = next_choice(list, s + 1);
        add_router(net, list, s, later < end ? later : s);
    }
    return true;
}
