/* One body serves many layers. What differs between them is looked up by the layer's index. */
#include "emitter.h"

static uint32_t same_field(const emitter *e, const uint32_t *field, const stage *other)
{
    uint32_t value;
    memcpy(&value, (const char *)other + ((const char *)field - (const char *)e->stage),
           sizeof value);
    return value;
}

/* Of a field's value. `which` is the meaning's own. */
typedef uint32_t (*meaning)(const decode_plan *plan, uint32_t field, size_t which);

static uint32_t itself(const decode_plan *plan, uint32_t field, size_t which)
{
    return (void)plan, (void)which, field;
}

static uint32_t format_id(const decode_plan *plan, uint32_t matrix, size_t which)
{
    return (void)which, format_of(&plan->net->matrices[matrix])->id;
}

static uint32_t in_placement(const decode_plan *plan, uint32_t matrix, size_t offset)
{
    uint32_t value;
    memcpy(&value, (const char *)&plan->layout.placements[matrix] + offset, sizeof value);
    return value;
}

static uint32_t streamed_before(const decode_plan *plan, uint32_t stage_index, size_t which)
{
    const stage_list *list = &plan->list;
    (void)which;
    while (stage_index-- > list->first) {
        const stage *s = &list->stages[stage_index];
        const placement *first = &plan->layout.placements[s->matrices[0].index];
        if (s->kind == STAGE_PRODUCT && !has_experts(s))
            return first->start + first->expert_bytes;
    }
    return 0;
}

static uint32_t place_of(const decode_plan *plan, uint32_t home, size_t past)
{
    return plan->homes[home + past].at;
}

static uint32_t write_of(const decode_plan *plan, uint32_t home, size_t past)
{
    return plan->homes[home + past].write;
}

static uint32_t writes_of(const decode_plan *plan, uint32_t home, size_t past)
{
    return plan->homes[home + past].writes;
}

static ptx_val look_up(const emitter *e, const uint32_t *field, size_t which, meaning of)
{
    const stage_list *list = &e->plan->list;
    if (e->stage->body < list->loop_first || e->stage->body >= list->loop_end)
        return ptx_u32(e->k, of(e->plan, *field, which));
    int64_t values[MOST_LAYERS];
    for (uint32_t layer = 0; layer < e->plan->net->layers; layer++)
        values[layer] = ANY_VALUE;
    for (const stage *s = e->stage; s < list->stages + list->count; s++)
        if (s->body == e->stage->body && runs_here(list, s))
            values[s->layer - 1] = of(e->plan, same_field(e, field, s), which);
    return ptxl_lookup(e->layer, values, e->plan->net->layers);
}

ptx_val ptxd_by_layer(const emitter *e, const uint32_t *field)
{
    return look_up(e, field, 0, itself);
}

ptx_val ptxd_real_by_layer(const emitter *e, const uint32_t *field)
{
    return ptx_bitcast(PTX_F32, ptxd_by_layer(e, field));
}

ptx_val ptxd_vector(const emitter *e, const uint32_t *field)
{
    const ptx_net *net = e->plan->net;
    if (*field == NONE)
        return NULL;
    for (uint32_t i = 0; e->tensors && i < net->tensor_count; i++)
        if (net->tensors[i]->wanted.is_vector && net->tensors[i]->at == *field)
            return e->tensors[i];
    return ptx_offset(e->vectors, ptxd_by_layer(e, field));
}

ptx_val ptxd_format_by_layer(const emitter *e, const uint32_t *field)
{
    return look_up(e, field, 0, format_id);
}

ptx_val ptxd_placed_by_layer(const emitter *e, uint32_t matrix, size_t offset)
{
    return look_up(e, &e->stage->matrices[matrix].index, offset, in_placement);
}

ptx_val ptxd_streamed_before(const emitter *e)
{
    return look_up(e, &e->stage->index, 0, streamed_before);
}

uint32_t ptxd_formats_of(const emitter *e, const uint32_t *field)
{
    const stage_list *list = &e->plan->list;
    uint32_t formats = 0;
    for (const stage *s = e->stage; s < list->stages + list->count; s++)
        for (size_t i = 0; s->body == e->stage->body && ptxd_format_at(i); i++)
            if (ptxd_format_at(i)->id == format_id(e->plan, same_field(e, field, s), 0))
                formats |= 1U << i;
    return formats;
}

ptx_val ptxd_home_at(const emitter *e, const uint32_t *field, uint32_t past)
{
    return look_up(e, field, past, place_of);
}

ptx_val ptxd_home_tag(const emitter *e, const uint32_t *field, uint32_t past)
{
    return ptx_mad(e->launches, look_up(e, field, past, writes_of),
                   look_up(e, field, past, write_of));
}

ptx_val ptxd_is_in_layer(const emitter *e)
{
    const stage_list *list = &e->plan->list;
    int64_t has_it[MOST_LAYERS] = {0};
    uint32_t count = 0;
    if (e->stage->body < list->loop_first || e->stage->body >= list->loop_end)
        return NULL;
    for (const stage *s = e->stage; s < list->stages + list->count; s++)
        if (s->body == e->stage->body && runs_here(list, s))
            count += (uint32_t)(has_it[s->layer - 1] = 1);
    if (count == layers_here(e->plan->net))
        return NULL;
    return ptx_ne(ptxl_lookup(e->layer, has_it, e->plan->net->layers), 0);
}
