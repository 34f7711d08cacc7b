/* Which products have their tiles in line, and which call the function of calls.c. */
#include "worker.h"

/* In line are the products that have no more formats than in a usual file, and of the others the
 * heaviest, up to so many pairs of a segment and a format. Each pair takes ptxas about 0.2 s. */
enum { USUAL_FORMATS = 3, INLINE_PAIRS = 12 };

static uint32_t formats_of(const decode_plan *plan, const product_plan *p, unsigned segment_index)
{
    const emitter e = {.plan = plan, .stage = p->stage};
    uint32_t formats = 0;
    for (size_t i = 0; ptxd_format_at(i); i++)
        if (ptxd_is_ever_in(&e, matrix_of(p, segment_index), ptxd_format_at(i)))
            formats |= 1U << i;
    return formats;
}

/* 0 for a body that is always in line. The function takes no short k-block. */
static uint32_t pairs_of(const decode_plan *plan, uint32_t body)
{
    const product_plan *p = &plan->layout.products[body];
    uint32_t pairs = 0;
    if (body_of(&plan->list, body)->kind != STAGE_PRODUCT || p->weights % KBLOCK_WEIGHTS)
        return 0;
    for (unsigned i = 0; i < p->segment_count; i++)
        for (uint32_t formats = formats_of(plan, p, i); formats; formats &= formats - 1)
            pairs++;
    return pairs > USUAL_FORMATS * p->segment_count ? pairs : 0;
}

/* Those that one token meets. */
static double weights_of(const decode_plan *plan, uint32_t body)
{
    const product_plan *p = &plan->layout.products[body];
    double rows = 0;
    for (const stage *s = plan->list.stages; s < plan->list.stages + plan->list.count; s++)
        for (unsigned i = 0; s->body == body && i < s->matrix_count; i++)
            rows += s->matrices[i].rows;
    return rows * p->weights * (has_experts(p->stage) ? p->stage->experts.choices : 1);
}

segment_calls ptxr_choose_calls(const decode_plan *plan)
{
    segment_calls calls = {0};
    uint32_t pairs[MOST_BODIES];
    for (uint32_t body = 0; body < plan->list.body_count; body++) {
        pairs[body] = pairs_of(plan, body);
        calls.is_caller[body] = pairs[body] != 0;
    }
    for (uint32_t left = INLINE_PAIRS;;) {
        uint32_t heaviest = NONE;
        for (uint32_t body = 0; body < plan->list.body_count; body++)
            if (calls.is_caller[body] && pairs[body] <= left &&
                (heaviest == NONE || weights_of(plan, body) > weights_of(plan, heaviest)))
                heaviest = body;
        if (heaviest == NONE)
            break;
        calls.is_caller[heaviest] = false;
        left -= pairs[heaviest];
    }
    for (uint32_t body = 0; body < plan->list.body_count; body++) {
        const product_plan *p = &plan->layout.products[body];
        for (unsigned i = 0; calls.is_caller[body] && i < p->segment_count; i++)
            calls.formats |= formats_of(plan, p, i);
        calls.mixes |= calls.is_caller[body] && p->stage->experts.mixes;
    }
    return calls;
}
