/* Runs routes into stand-ins for a call's output, to compare or to time them.
 *
 * A proof has three rounds. The call's own operands, over a copy of its output. Random operands
 * over a random output, which shows a skipped tile even where the real output held the right
 * answer. And zeros, which show the sign of a zero. The margins are compared too, which shows a
 * write outside the output. */
#include <inttypes.h>
#include <stdio.h>

#include "runtime/route/prover.h"

enum { MARGIN = 256, THREADS = 256 };

typedef enum proof_round { OWN_OPERANDS, RANDOM_OPERANDS, ZERO_OPERANDS, ROUNDS } proof_round;

static bool lies_in_output(const ptx_route_call *call, const ptx_route_buffer *input)
{
    return input->address >= call->output.address &&
           input->address - call->output.address < call->output.bytes &&
           input->bytes <= call->output.bytes - (input->address - call->output.address);
}

static ptx_status borrow(const trial *t, const ptx_route_buffer *real, stand_in *s)
{
    if (real->bytes > INT64_MAX)
        return PTX_FAIL(PTX_ERR_INVALID, "a buffer of %" PRIu64 " bytes cannot exist", real->bytes);
    s->words = (real->bytes + 3 * (uint64_t)MARGIN) / sizeof(uint32_t);
    PTX_TRY(ptx_alloc(t->prover->device, s->words * sizeof(uint32_t), &s->memory));
    s->buffer =
        (ptx_route_buffer){s->memory + MARGIN + real->address % MARGIN, real->bytes, real->data};
    return PTX_OK;
}

ptx_status ptx_trial_open(trial *t)
{
    if (t->first)
        return PTX_OK;
    for (int i = 0; i < 2; i++)
        PTX_TRY(borrow(t, &t->call->output, &t->outputs[i]));
    for (int i = 0; i < PTX_ROUTE_INPUTS; i++) {
        const ptx_route_buffer *input = &t->call->inputs[i];
        if (input->bytes && input->data != PTX_DATA_OPAQUE && !lies_in_output(t->call, input))
            PTX_TRY(borrow(t, input, &t->inputs[i]));
    }
    return ptx_alloc(t->prover->device, sizeof(uint64_t), &t->first);
}

void ptx_trial_close(trial *t)
{
    for (int i = 0; i < PTX_ROUTE_INPUTS; i++)
        ptx_free(t->prover->device, t->inputs[i].memory);
    ptx_free(t->prover->device, t->outputs[0].memory);
    ptx_free(t->prover->device, t->outputs[1].memory);
    ptx_free(t->prover->device, t->first);
}

static ptx_status launch_over(const trial *t, ptx_entry *entry, uint64_t words, const void *args)
{
    const uint64_t blocks = words / THREADS + 1,
                   most = 8 * (uint64_t)ptx_device_get_info(t->prover->device)->sm_count;
    ptx_launch launch;
    ptx_launch_init(&launch);
    launch.grid[0] = (uint32_t)(blocks < most ? blocks : most);
    launch.block[0] = THREADS;
    return ptx_launch_kernel(t->call->stream, entry, &launch, args, 4 * sizeof(uint64_t));
}

/* A random float has either sign, every bit of its fraction, and one of four exponents: 1/8 up
 * to 2. */
static ptx_status fill(const trial *t, const stand_in *s, uint64_t number, bool is_zero)
{
    static const uint32_t masks[][2] = {[PTX_DATA_OPAQUE] = {UINT32_MAX, 0},
                                        [PTX_DATA_F32] = {0x81FFFFFF, 0x3E000000},
                                        [PTX_DATA_F16] = {0x8FFF8FFF, 0x30003000},
                                        [PTX_DATA_BF16] = {0x81FF81FF, 0x3E003E00},
                                        [PTX_DATA_BITS] = {UINT32_MAX, 0}};
    const uint32_t *mask = masks[s->buffer.data];
    const uint64_t args[] = {s->memory, s->words, t->prover->options.seed * 16 + number,
                             is_zero ? 0 : (uint64_t)mask[1] << 32 | mask[0]};
    return s->memory ? launch_over(t, t->prover->fill, s->words, args) : PTX_OK;
}

static ptx_status set_stage(const trial *t, proof_round which)
{
    const ptx_route_call *call = t->call;
    for (int i = 0; i < 2; i++) {
        PTX_TRY(fill(t, &t->outputs[i], PTX_ROUTE_INPUTS, which == ZERO_OPERANDS));
        if (which == OWN_OPERANDS)
            PTX_TRY(ptx_copy_async(call->stream, t->outputs[i].buffer.address, call->output.address,
                                   call->output.bytes));
    }
    for (int i = 0; i < PTX_ROUTE_INPUTS && which != OWN_OPERANDS; i++)
        PTX_TRY(fill(t, &t->inputs[i], (uint64_t)i, which == ZERO_OPERANDS));
    return PTX_OK;
}

static ptx_status launch_route(const trial *t, const ptx_route *route, proof_round which, int side)
{
    ptx_route_call call = *t->call;
    call.output = t->outputs[side].buffer;
    for (int i = 0; i < PTX_ROUTE_INPUTS; i++) {
        if (lies_in_output(t->call, &call.inputs[i]))
            call.inputs[i].address += call.output.address - t->call->output.address;
        else if (which != OWN_OPERANDS && t->inputs[i].memory)
            call.inputs[i] = t->inputs[i].buffer;
    }
    return route->launch(route->user, &call);
}

static ptx_status fetch(const trial *t, void *to, ptx_devptr from, size_t bytes)
{
    PTX_TRY(ptx_download_async(t->call->stream, to, from, bytes));
    return ptx_stream_sync(t->call->stream);
}

static ptx_status compare(const trial *t, proof_round which, char reason[REASON_BYTES])
{
    static const char *const operands[] = {"the call's operands", "random operands",
                                           "operands of zero"};
    const stand_in *out = t->outputs;
    uint64_t first;
    uint32_t words[2];
    PTX_TRY(ptx_fill_async(t->call->stream, t->first, 0xFF, sizeof first));
    PTX_TRY(launch_over(t, t->prover->compare, out->words,
                        (uint64_t[]){out[0].memory, out[1].memory, out->words, t->first}));
    PTX_TRY(fetch(t, &first, t->first, sizeof first));
    if (first == UINT64_MAX)
        return PTX_OK;
    for (int i = 0; i < 2; i++)
        PTX_TRY(fetch(t, &words[i], out[i].memory + first * sizeof *words, sizeof *words));
    (void)snprintf(
        reason, REASON_BYTES,
        "on %s, word %" PRId64 " is 0x%08" PRIx32 ", and the reference's is 0x%08" PRIx32,
        operands[which], (int64_t)(first - (out->buffer.address - out->memory) / sizeof *words),
        words[1], words[0]);
    return PTX_OK;
}

ptx_status ptx_trial_prove(trial *t, const ptx_route *reference, const ptx_route *candidate,
                           char reason[REASON_BYTES])
{
    *reason = 0;
    for (proof_round which = OWN_OPERANDS; which < ROUNDS && !*reason; which++) {
        PTX_TRY(set_stage(t, which));
        PTX_TRY(ptx_blame(reference->name, launch_route(t, reference, which, 0)));
        ptx_set_message("it gave no reason");
        const ptx_status status = launch_route(t, candidate, which, 1);
        if (status == PTX_ERR_FAULT)
            return ptx_blame(candidate->name, status);
        if (status != PTX_OK)
            (void)snprintf(reason, REASON_BYTES, "its launch was refused: %s",
                           ptx_status_message());
        else
            PTX_TRY(ptx_blame(candidate->name, compare(t, which, reason)));
    }
    return PTX_OK;
}

static ptx_status time_batch(const trial *t, const ptx_route *route, ptx_event *const events[2],
                             int batch, double *seconds)
{
    PTX_TRY(ptx_event_record(events[0], t->call->stream));
    for (int i = 0; i < batch; i++)
        PTX_TRY(launch_route(t, route, RANDOM_OPERANDS, 0));
    PTX_TRY(ptx_event_record(events[1], t->call->stream));
    PTX_TRY(ptx_event_elapsed(events[0], events[1], seconds));
    *seconds = *seconds / batch + 1e-12; /* 0 means untimed */
    return PTX_OK;
}

/* The best of a few batches, each of about a millisecond. */
ptx_status ptx_trial_time(trial *t, const ptx_route *route, double *seconds)
{
    enum { BATCHES = 4, MOST_BATCH = 32 };
    ptx_event *events[2] = {NULL, NULL};
    ptx_status status = set_stage(t, RANDOM_OPERANDS);
    for (int i = 0; i < 2 && status == PTX_OK; i++)
        status = ptx_event_new(t->prover->device, true, &events[i]);
    *seconds = 1e9;
    for (int i = 0; i < BATCHES && status == PTX_OK; i++) {
        double each = *seconds;
        status = time_batch(t, route, events,
                            *seconds < 1e-3 / MOST_BATCH ? MOST_BATCH : 1 + (int)(1e-3 / *seconds),
                            &each);
        *seconds = each < *seconds ? each : *seconds;
    }
    ptx_event_free(events[0]);
    ptx_event_free(events[1]);
    return status;
}
