/* Where each stage has its sums in shared memory. Some warps are still reading them while the rest
 * begin the next stage, so neighbours take turns at the two ends of one buffer. */
#include "plan.h"

enum { SMALL_ROOM = 4096 /* the most that is added to the buffer, to keep two rooms apart */ };

static uint32_t floats_of(const decode_plan *plan, const stage *s)
{
    const product_plan *p = &plan->layout.products[s->body];
    const uint32_t warps = plan->spec.tuning.warps;
    if (s->kind == STAGE_ATTENTION) {
        const attention_plan a = ptxd_plan_attention(plan, &s->attention);
        return a.merged_heads * warps * a.value_dim;
    }
    if (s->kind == STAGE_DELTA)
        return DELTA_BATCH * prepared_floats(&plan->net->delta);
    if (s->kind != STAGE_PRODUCT || (gives_logits(s) && !plan->layout.blocks))
        return 0;
    return plan->spec.has_rows ? 2 * warps * TILE_ROWS * MOST_ROWS
                               : relay_floats(plan, p) + WARP + sums_of(p);
}

static bool is_plain_product(const stage_list *list, uint32_t body)
{
    return body_of(list, body)->kind == STAGE_PRODUCT && !gives_logits(body_of(list, body));
}

/* A layer's last product is at the top, since the next layer's first is at the bottom; and so is
 * one after attention. */
static bool is_at_top(const decode_plan *plan, uint32_t body)
{
    const stage_list *list = &plan->list;
    if (!plan->has_relay || !is_plain_product(list, body))
        return false;
    if (body + 1 == list->loop_end)
        return true;
    return is_plain_product(list, body + 1) ? !is_at_top(plan, body + 1)
                                            : body_of(list, body - 1)->kind == STAGE_ATTENTION;
}

uint32_t ptxd_place_rooms(decode_plan *plan, uint32_t start)
{
    const stage_list *list = &plan->list;
    sums_room *rooms = plan->shared.rooms;
    uint32_t largest = 0, bottom = 0, top = 0;
    for (uint32_t body = 0; body < list->body_count; body++) {
        const stage *s = body_of(list, body);
        const uint32_t bytes = round_up(floats_of(plan, s) * (uint32_t)sizeof(float), 128);
        rooms[body] = (sums_room){start, .bytes = bytes};
        largest = most(largest, bytes);
        if (is_at_top(plan, body))
            top = most(top, bytes <= SMALL_ROOM ? bytes : 0);
        else if (s->kind == STAGE_ATTENTION || is_plain_product(list, body))
            bottom = most(bottom, bytes);
    }
    const uint32_t bytes = plan->spares_rooms ? largest : most(largest, bottom + top);
    for (uint32_t body = 0; body < list->body_count; body++)
        rooms[body].at += is_at_top(plan, body) ? bytes - rooms[body].bytes : 0;
    return bytes;
}

/* An elementwise stage of its own and a choice end with a barrier, and one comes before the logits.
 * Attention and a delta net have one before they write, but may have no task for a block. */
static bool is_written_next(const decode_plan *plan, const stage *s)
{
    const stage_list *list = &plan->list;
    const stage *next = s + 1, *end = list->stages + list->count;
    while (next < end && (next->kind == STAGE_ATTENTION || next->kind == STAGE_DELTA ||
                          plan->is_in_product[next->body]))
        next++;
    if (next == end || !is_plain_product(list, next->body))
        return false;
    const sums_room a = plan->shared.rooms[s->body], b = plan->shared.rooms[next->body];
    return a.at < b.at + b.bytes && b.at < a.at + a.bytes;
}

bool ptxd_is_room_needed_next(const decode_plan *plan, uint32_t body)
{
    for (const stage *s = plan->list.stages; s < plan->list.stages + plan->list.count; s++)
        if (s->body == body && is_written_next(plan, s))
            return true;
    return false;
}
