/* Turns the stamps that a traced kernel left into spans. */
#include <stdlib.h>

#include "sequence.h"

/* A stamp that is older than the block's start was not reached by this token. Different warps leave
 * them, so one may be a little older than the one before it. */
static void tell_block(const decode_plan *plan, const uint64_t *stamps, uint32_t block,
                       uint64_t origin, ptx_trace_fn each, void *user)
{
    static const char *const parts[STAMPS] = {"wait", "work", "finish"};
    uint64_t before = stamps[0];
    for (uint32_t i = 0; i + 1 < stamps_in_block(plan); i++) {
        const stage *s = &plan->list.stages[i / STAMPS];
        if (stamps[1 + i] < stamps[0])
            continue;
        const uint64_t end = stamps[1 + i] < before ? before : stamps[1 + i];
        each(user, &(ptx_trace_span){ptxn_stage_name(plan->net, s), parts[i % STAMPS], block,
                                     most(s->layer, 1) - 1, before - origin, end - origin});
        before = end;
    }
}

ptx_status ptx_sequence_trace(ptx_sequence *sequence, ptx_trace_fn each, void *user)
{
    PTX_NEED(sequence);
    PTX_NEED(each);
    const decode_plan *plan = &sequence->model->plan;
    if (!plan->spec.trace)
        return PTX_FAIL(PTX_ERR_INVALID, "%s: the model was not made with options.trace", __func__);
    const size_t count = stamps_in_block(plan),
                 bytes = plan->layout.blocks * count * sizeof(uint64_t);
    uint64_t *stamps = malloc(bytes), origin = UINT64_MAX;
    if (!stamps)
        return PTX_OUT_OF_MEMORY();
    const ptx_status status =
        ptx_download(sequence->model->device, stamps, sequence->scratch + plan->trace_at, bytes);
    for (uint32_t block = 0; status == PTX_OK && block < plan->layout.blocks; block++)
        origin = stamps[block * count] < origin ? stamps[block * count] : origin;
    for (uint32_t block = 0; status == PTX_OK && block < plan->layout.blocks; block++)
        tell_block(plan, stamps + block * count, block, origin, each, user);
    free(stamps);
    return ptx_blame(__func__, status);
}
