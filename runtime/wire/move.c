/* Running an exchange. Chunks take two slots of memory in turn: one travels, on a stream of the
 * exchange's own, while the other is consumed on the caller's. */
#include <inttypes.h>
#include <stdio.h>

#include "runtime/wire/exchange.h"

typedef struct mover {
    ptx_exchange *x;
    ptx_devptr memory;
    size_t next[2]; /* the first send and the first receive that are not posted yet */
} mover;

static ptx_status prepare(mover *m, ptx_stream *stream, bool has_consumer)
{
    ptx_exchange *x = m->x;
    const uint64_t bytes = ptx_exchange_receive_bytes(x);
    if (!x->schedule)
        return PTX_FAIL(PTX_ERR_INVALID,
                        "the exchange has no plan; call ptx_exchange_plan after the last block");
    if (x->chunks > 1 && !has_consumer)
        return PTX_FAIL(PTX_ERR_INVALID, "the rows come in %u chunks, and nothing consumes them",
                        x->chunks);
    PTX_TRY(ptx_wire_check_stream(x->wire, stream));
    if (x->given_memory && (x->given_bytes < bytes || x->given_memory % COLUMN_ALIGN))
        return PTX_FAIL(PTX_ERR_LIMIT,
                        "the memory to receive into needs %" PRIu64 " bytes, aligned to %d", bytes,
                        COLUMN_ALIGN);
    if (!x->given_memory && x->own_bytes < bytes) {
        ptx_wire_release(x->wire, x->own_memory);
        x->own_bytes = 0;
        PTX_TRY(ptx_alloc(x->wire->device, bytes, &x->own_memory));
        x->own_bytes = bytes;
    }
    m->memory = x->given_memory ? x->given_memory : x->own_memory;
    m->next[1] = ptx_schedule_sends(x->schedule);
    return PTX_OK;
}

static void describe_chunk(const mover *m, uint32_t index)
{
    ptx_exchange *x = m->x;
    const uint32_t first = x->chunk_starts[index], end = x->chunk_starts[index + 1];
    x->block_starts[0] = 0;
    for (size_t block = 0; block < x->count; block++)
        x->block_starts[block + 1] = x->block_starts[block] + rows_between(x, block, first, end);
    x->chunk = (ptx_chunk){sizeof x->chunk,           index,           first,     end,
                           x->block_starts[x->count], x->block_starts, x->columns};
    for (uint32_t column = 0; column < x->layout.columns; column++)
        x->columns[column] =
            m->memory + index % 2 * x->slot_bytes + column_start(x, x->chunk.rows, column);
}

static ptx_status post_chunk(mover *m, uint32_t index, ptx_stream *stream)
{
    ptx_exchange *x = m->x;
    describe_chunk(m, index);
    ptx_wire_group_clear(&x->group);
    for (int receives = 0; receives < 2; receives++) {
        for (const ptx_piece *p; (p = ptx_schedule_piece(x->schedule, m->next[receives])) &&
                                 p->chunk == index && p->receive == receives;
             m->next[receives]++) {
            const uint64_t row_bytes = x->layout.column_bytes[p->column];
            const ptx_devptr column =
                receives ? x->columns[p->column] : x->blocks[p->block].columns[p->column];
            PTX_TRY((receives ? ptx_wire_group_receive : ptx_wire_group_send)(
                &x->group, stream, p->peer, column + p->first_row * row_bytes,
                p->rows * row_bytes));
        }
    }
    return ptx_wire_post(x->wire, &x->group);
}

/* What `consume` said, if it failed. */
typedef struct verdict {
    ptx_status status;
    char reason[WIRE_CAUSE_BYTES];
} verdict;

static ptx_status move_chunks(mover *m, ptx_stream *stream, ptx_chunk_fn consume, void *user,
                              verdict *consumer)
{
    ptx_exchange *x = m->x;
    ptx_stream *travel = x->chunks > 1 ? x->travel : stream;
    if (travel != stream) {
        PTX_TRY(ptx_event_record(x->consumed[1], stream));
        PTX_TRY(ptx_stream_wait(travel, x->consumed[1]));
    }
    PTX_TRY(post_chunk(m, 0, travel));
    for (uint32_t index = 0; consume && index < x->chunks; index++) {
        const uint64_t posts = x->wire->posted;
        if (index + 1 < x->chunks) {
            PTX_TRY(ptx_stream_wait(travel, x->consumed[(index + 1) % 2]));
            PTX_TRY(post_chunk(m, index + 1, travel));
        }
        PTX_TRY(ptx_wire_reach(x->wire, PTX_WIRE_FAULT_AT_WAIT));
        PTX_TRY(ptx_wire_await_posts(x->wire, posts));
        describe_chunk(m, index);
        if (consumer->status == PTX_OK &&
            (consumer->status = consume(user, &x->chunk, stream)) != PTX_OK)
            (void)snprintf(consumer->reason, sizeof consumer->reason, "consuming chunk %u: %s",
                           index, ptx_status_message());
        PTX_TRY(ptx_event_record(x->consumed[index % 2], stream));
    }
    return PTX_OK;
}

static ptx_status run(ptx_exchange *x, ptx_stream *stream, ptx_chunk_fn consume, void *user)
{
    mover m = {.x = x};
    verdict consumer = {PTX_OK, ""};
    ptx_wire_draft(x->wire, &x->serial, sizeof x->serial);
    PTX_TRY(ptx_wire_vote(x->wire, WIRE_TOPIC_RUN, prepare(&m, stream, consume != NULL)));
    if (ptx_wire_dissenter(x->wire, sizeof x->serial))
        return PTX_FAIL(PTX_ERR_INVALID, "ranks 0 and %u run different exchanges",
                        ptx_wire_dissenter(x->wire, sizeof x->serial));
    PTX_TRY(ptx_wire_fatal(x->wire, move_chunks(&m, stream, consume, user, &consumer)));
    return consumer.status == PTX_OK ? PTX_OK : PTX_FAIL(consumer.status, "%s", consumer.reason);
}

ptx_status ptx_exchange_run(ptx_exchange *exchange, ptx_stream *stream, ptx_chunk_fn consume,
                            void *user)
{
    PTX_NEED(exchange);
    return ptx_blame(__func__, run(exchange, stream, consume, user));
}
