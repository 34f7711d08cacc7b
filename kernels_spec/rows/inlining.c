/* Which products have their tiles in line, and which call the function of calls.c. */
#include "worker.h"

/* The most that a usual file gives one matrix, over its layers. */
enum { USUAL_FORMATS = 3 };

static uint32_t formats_of(const decode_plan *plan, const product_plan *p, unsigned segment_index)
{
    const emitter e = {.plan = plan, .stage = p->stage};
    uint32_t formats = 0;
    for (size_t i = 0; ptxd_format_at(i); i++)
        if (ptxd_is_ever_in(&e, matrix_of(p, segment_index), ptxd_format_at(i)))
            formats |= 1U << i;
    return formats;
}

/* The function takes no short k-block. */
static bool has_many_formats(const decode_plan *plan, const product_plan *p)
{
    uint32_t count = 0;
    for (unsigned i = 0; i < p->segment_count; i++)
        for (uint32_t formats = formats_of(plan, p, i); formats; formats &= formats - 1)
            count++;
    return count > USUAL_FORMATS * p->segment_count && p->weights % KBLOCK_WEIGHTS == 0;
}

segment_calls ptxr_choose_calls(const decode_plan *plan)
{
    segment_calls calls = {0};
    for (uint32_t body = 0; body < plan->list.body_count; body++) {
        const product_plan *p = &plan->layout.products[body];
        if (body_of(&plan->list, body)->kind != STAGE_PRODUCT || !has_many_formats(plan, p))
            continue;
        calls.is_caller[body] = true;
        calls.mixes |= p->stage->experts.mixes;
        for (unsigned i = 0; i < p->segment_count; i++)
            calls.formats |= formats_of(plan, p, i);
    }
    return calls;
}
