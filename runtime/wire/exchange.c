/* An exchange and its blocks. */
#include "runtime/wire/exchange.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/wire/skeleton.h"

static const ptx_exchange_options defaults = {.size = sizeof defaults, .buckets = 1, .columns = 1};

void ptx_exchange_options_init_sized(ptx_exchange_options *options, size_t size)
{
    ptx_write_struct(options, size, &defaults, sizeof defaults);
}

static ptx_status set_up(ptx_exchange *x, const ptx_exchange_options *given)
{
    ptx_exchange_options o = defaults;
    PTX_TRY(ptx_wire_alive(x->wire));
    PTX_TRY(ptx_read_struct("the options", &o, sizeof o, given));
    if (!o.columns || o.columns > PTX_SCHEDULE_MAX_COLUMNS || !o.column_bytes)
        return PTX_FAIL(PTX_ERR_INVALID, "give column_bytes for 1 to %d columns",
                        PTX_SCHEDULE_MAX_COLUMNS);
    x->layout = (exchange_layout){o.buckets, o.columns, {0}};
    for (uint32_t i = 0; i < o.columns; i++) {
        x->width += x->layout.column_bytes[i] = o.column_bytes[i];
        if (!o.column_bytes[i])
            return PTX_FAIL(PTX_ERR_INVALID, "column %u has no bytes", i);
    }
    if (o.buckets > PTX_EXCHANGE_MAX_BUCKETS || x->width > PTX_EXCHANGE_MAX_WIDTH)
        return PTX_FAIL(PTX_ERR_LIMIT,
                        "%u buckets and a width of %" PRIu64 " are past the limits of %d and %d",
                        o.buckets, x->width, PTX_EXCHANGE_MAX_BUCKETS, PTX_EXCHANGE_MAX_WIDTH);
    x->max_rows = o.max_rows ? o.max_rows : UINT64_MAX;
    x->receive_cap = o.receive_cap ? o.receive_cap : UINT64_MAX;
    for (int i = 0; i < 2; i++)
        PTX_TRY(ptx_event_new(x->wire->device, false, &x->consumed[i]));
    return ptx_stream_new(x->wire->device, &x->travel);
}

ptx_status ptx_exchange_new(ptx_wire *wire, const ptx_exchange_options *options,
                            ptx_exchange **exchange)
{
    PTX_NEED(exchange);
    *exchange = NULL;
    PTX_NEED(wire);
    ptx_exchange *made = calloc(1, sizeof *made);
    if (!made)
        return ptx_blame(__func__, PTX_OUT_OF_MEMORY());
    made->wire = wire;
    const ptx_status status = set_up(made, options);
    if (status == PTX_OK)
        *exchange = made;
    else
        ptx_exchange_free(made);
    return ptx_blame(__func__, status);
}

void ptx_exchange_free(ptx_exchange *exchange)
{
    if (!exchange)
        return;
    ptx_wire_release(exchange->wire, exchange->own_memory);
    ptx_exchange_forget_plan(exchange);
    ptx_stream_free(exchange->travel);
    ptx_event_free(exchange->consumed[0]);
    ptx_event_free(exchange->consumed[1]);
    free(exchange->group.transfers);
    free(exchange->blocks);
    free(exchange->partners);
    free(exchange->sent);
    free(exchange->received);
    free(exchange->block_starts);
    free(exchange->chunk_starts);
    free(exchange);
}

void ptx_exchange_forget_plan(ptx_exchange *x)
{
    ptx_schedule_free(x->schedule);
    x->schedule = NULL;
    x->chunk.size = 0;
}

void ptx_exchange_clear(ptx_exchange *exchange)
{
    if (!exchange)
        return;
    ptx_exchange_forget_plan(exchange);
    exchange->count = 0;
    exchange->refusal = PTX_OK;
}

static ptx_status add(ptx_exchange *x, uint32_t partner, const ptx_skeleton *given,
                      const ptx_devptr *columns)
{
    ptx_skeleton skeleton;
    const size_t length = offsets_in_block(x);
    if (partner >= x->wire->ranks)
        return PTX_FAIL(PTX_ERR_INVALID, "the partner is rank %u, and the last is %u", partner,
                        x->wire->ranks - 1);
    if (x->count == PTX_EXCHANGE_MAX_BLOCKS)
        return PTX_FAIL(PTX_ERR_LIMIT, "a rank has at most %d blocks", PTX_EXCHANGE_MAX_BLOCKS);
    PTX_TRY(ptx_read_skeleton(given, x->width, &skeleton));
    if (skeleton.buckets != x->layout.buckets)
        return PTX_FAIL(PTX_ERR_INVALID, "it has %" PRIu64 " buckets, not the agreed %u",
                        skeleton.buckets, x->layout.buckets);
    exchange_block block = {.number = skeleton.number};
    for (uint32_t i = 0; skeleton.rows && i < x->layout.columns; i++) {
        if (!columns || !columns[i] || columns[i] > UINT64_MAX - skeleton.rows * x->width)
            return PTX_FAIL(PTX_ERR_INVALID, "it has rows, and no memory for column %u", i);
        block.columns[i] = columns[i];
    }
    PTX_TRY(PTX_RESERVE(x->blocks, x->block_room, x->count + 1));
    PTX_TRY(PTX_RESERVE(x->partners, x->partner_room, x->count + 1));
    PTX_TRY(PTX_RESERVE(x->sent, x->sent_room, (x->count + 1) * length));
    memcpy(x->sent + x->count * length, skeleton.offsets, length * sizeof *x->sent);
    x->partners[x->count] = partner;
    x->blocks[x->count++] = block;
    return PTX_OK;
}

ptx_status ptx_exchange_add(ptx_exchange *exchange, uint32_t partner, const ptx_skeleton *skeleton,
                            const ptx_devptr *columns)
{
    PTX_NEED(exchange);
    ptx_exchange_forget_plan(exchange);
    const ptx_status status = add(exchange, partner, skeleton, columns);
    if (status != PTX_OK && exchange->refusal == PTX_OK) {
        exchange->refusal = status;
        (void)snprintf(exchange->reason, sizeof exchange->reason, "block %zu: %s", exchange->count,
                       ptx_status_message());
    }
    return ptx_blame(__func__, status);
}

const ptx_skeleton *ptx_exchange_received(const ptx_exchange *exchange, uint32_t block)
{
    return ptx_exchange_schedule(exchange) && block < exchange->count
               ? &exchange->blocks[block].received
               : NULL;
}

const ptx_schedule *ptx_exchange_schedule(const ptx_exchange *exchange)
{
    return exchange ? exchange->schedule : NULL;
}

uint32_t ptx_exchange_chunks(const ptx_exchange *exchange)
{
    return ptx_exchange_schedule(exchange) ? exchange->chunks : 0;
}

uint64_t ptx_exchange_receive_bytes(const ptx_exchange *exchange)
{
    return ptx_exchange_schedule(exchange) ? exchange->slot_bytes * (exchange->chunks > 1 ? 2 : 1)
                                           : 0;
}

void ptx_exchange_set_memory(ptx_exchange *exchange, ptx_devptr memory, uint64_t bytes)
{
    if (!exchange)
        return;
    exchange->given_memory = memory;
    exchange->given_bytes = bytes;
}

const ptx_chunk *ptx_exchange_last_chunk(const ptx_exchange *exchange)
{
    return exchange && exchange->chunk.size ? &exchange->chunk : NULL;
}
