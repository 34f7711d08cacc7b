/* Planning an exchange: the ranks swap their skeletons, check them, and agree on the chunks. Each
 * size that a swap uses has been voted on before it. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/wire/exchange.h"
#include "runtime/wire/skeleton.h"

/* A skeleton on the wire is these words, and then its offsets. */
enum { BUCKETS, ROWS, WIDTH, NUMBER, HEAD_WORDS };
enum { SHARED_BLOCKS = sizeof(exchange_layout) / sizeof(uint32_t) /* the word after the layout */ };

typedef struct planning {
    ptx_exchange *x;
    uint64_t *out, *in; /* the skeletons, by peer */
    size_t *places;     /* of each block among them, in words */
    size_t *starts;     /* [ranks + 1]: of each peer's */
    uint64_t *before;   /* [buckets + 1]: the rows that are received in earlier buckets */
} planning;

static size_t skeleton_words(const ptx_exchange *x)
{
    return HEAD_WORDS + offsets_in_block(x);
}

static ptx_status write_skeletons(planning *p)
{
    ptx_exchange *x = p->x;
    const size_t words = skeleton_words(x), length = offsets_in_block(x);
    const ptx_status refusal = x->refusal;
    if (refusal != PTX_OK)
        return PTX_FAIL(refusal, "%s", x->reason);
    PTX_TRY(PTX_RESERVE(x->received, x->received_room, x->count * length + 1));
    PTX_TRY(PTX_RESERVE(x->block_starts, x->start_room, x->count + 1));
    PTX_TRY(PTX_RESERVE(x->chunk_starts, x->chunk_room, length + 1));
    p->out = calloc(x->count * words + 1, sizeof *p->out);
    p->in = calloc(x->count * words + 1, sizeof *p->in);
    p->places = calloc(x->count + 1, sizeof *p->places);
    p->starts = calloc((size_t)x->wire->ranks + 1, sizeof *p->starts);
    p->before = calloc(length, sizeof *p->before);
    if (!p->out || !p->in || !p->places || !p->starts || !p->before)
        return PTX_OUT_OF_MEMORY();
    for (size_t i = 0; i < x->count; i++)
        p->places[i] = ptx_wire_words_to(x->wire, x->partners[i])[SHARED_BLOCKS]++ * words;
    for (uint32_t peer = 0; peer < x->wire->ranks; peer++)
        p->starts[peer + 1] =
            p->starts[peer] + ptx_wire_words_to(x->wire, peer)[SHARED_BLOCKS] * words;
    for (size_t i = 0; i < x->count; i++) {
        uint64_t *skeleton = p->out + (p->places[i] += p->starts[x->partners[i]]);
        memcpy(skeleton,
               (uint64_t[]){x->layout.buckets, x->sent[(i + 1) * length - 1], x->width,
                            x->blocks[i].number},
               HEAD_WORDS * sizeof *skeleton);
        memcpy(skeleton + HEAD_WORDS, x->sent + i * length, length * sizeof *skeleton);
    }
    return PTX_OK;
}

/* Two partners that count their blocks differently both know it, and swap nothing. */
static ptx_status add_letters(const planning *p)
{
    ptx_wire *wire = p->x->wire;
    ptx_status status = PTX_OK;
    for (uint32_t peer = 0; peer < wire->ranks; peer++) {
        const uint32_t own = ptx_wire_words_to(wire, peer)[SHARED_BLOCKS],
                       theirs = ptx_wire_words_from(wire, peer)[SHARED_BLOCKS];
        if (own != theirs)
            status =
                PTX_FAIL(PTX_ERR_INVALID, "rank %u has %u blocks for rank %u, which has %u for it",
                         wire->rank, own, peer, theirs);
        else if (own)
            ptx_wire_add_letter(wire, peer, p->out + p->starts[peer], p->in + p->starts[peer],
                                (p->starts[peer + 1] - p->starts[peer]) * sizeof *p->out);
    }
    return status;
}

static ptx_status read_skeletons(const planning *p)
{
    ptx_exchange *x = p->x;
    const size_t length = offsets_in_block(x);
    for (size_t i = 0; i < x->count; i++) {
        const uint64_t *words = p->in + p->places[i];
        uint64_t *offsets =
            memcpy(x->received + i * length, words + HEAD_WORDS, length * sizeof *offsets);
        const ptx_skeleton skeleton = {sizeof skeleton, words[BUCKETS], words[ROWS], words[WIDTH],
                                       words[NUMBER],   offsets,        length};
        const ptx_status status = ptx_read_skeleton(&skeleton, x->width, &x->blocks[i].received);
        if (status != PTX_OK)
            return PTX_FAIL(status, "block %zu from rank %u: %s", i, x->partners[i],
                            ptx_status_message());
        if (skeleton.number != x->blocks[i].number)
            return PTX_FAIL(PTX_ERR_INVALID,
                            "block %zu has the number %" PRIu64
                            ", and its partner on rank %u has %" PRIu64
                            "; add shared blocks in the same order",
                            i, x->blocks[i].number, x->partners[i], skeleton.number);
        for (size_t bucket = 0; bucket < length; bucket++)
            p->before[bucket] += offsets[bucket];
    }
    if (p->before[length - 1] > x->max_rows)
        return PTX_FAIL(PTX_ERR_LIMIT, "%" PRIu64 " rows would come, and it takes %" PRIu64,
                        p->before[length - 1], x->max_rows);
    return PTX_OK;
}

static uint64_t bytes_between(const planning *p, uint32_t first, uint32_t end)
{
    return column_start(p->x, p->before[end] - p->before[first], p->x->layout.columns);
}

/* After a vote on one word. */
static uint32_t least_word(const ptx_wire *wire)
{
    uint32_t least = UINT32_MAX;
    for (uint32_t peer = 0; peer < wire->ranks; peer++)
        least = *ptx_wire_words_from(wire, peer) < least ? *ptx_wire_words_from(wire, peer) : least;
    return least;
}

/* Each chunk goes as far as every rank can take it, which gives the fewest. */
static ptx_status agree_on_chunks(const planning *p)
{
    ptx_exchange *x = p->x;
    for (uint32_t first = 0, reach = 0; first < x->layout.buckets;
         x->chunk_starts[++x->chunks] = first = least_word(x->wire)) {
        while (reach < x->layout.buckets &&
               bytes_between(p, first, reach + 1) <= x->receive_cap / 2)
            reach++;
        ptx_wire_draft(x->wire, &reach, sizeof reach);
        PTX_TRY(ptx_wire_vote(
            x->wire, WIRE_TOPIC_SCHEDULE,
            reach > first ? PTX_OK
                          : PTX_FAIL(PTX_ERR_LIMIT,
                                     "bucket %u needs %" PRIu64
                                     " bytes, more than half the receive cap of %" PRIu64
                                     "; use more buckets",
                                     first, bytes_between(p, first, first + 1), x->receive_cap)));
    }
    return PTX_OK;
}

static ptx_status make_schedule(const planning *p)
{
    ptx_exchange *x = p->x;
    x->slot_bytes = 0;
    for (uint32_t i = 0; i < x->chunks; i++) {
        const uint64_t bytes = bytes_between(p, x->chunk_starts[i], x->chunk_starts[i + 1]);
        x->slot_bytes = bytes > x->slot_bytes ? bytes : x->slot_bytes;
    }
    const ptx_schedule_spec spec = {sizeof spec,       (uint32_t)x->count, x->layout.buckets,
                                    x->layout.columns, x->chunks,          x->partners,
                                    x->sent,           x->received,        x->chunk_starts};
    PTX_TRY(ptx_wire_group_reserve(&x->group, 2 * x->count * x->layout.columns));
    return ptx_schedule_new(&spec, &x->schedule);
}

static ptx_status plan(planning *p)
{
    ptx_exchange *x = p->x;
    ptx_wire *wire = x->wire;
    ptx_wire_draft(wire, &x->layout, sizeof x->layout);
    const ptx_status written = write_skeletons(p);
    PTX_TRY(ptx_wire_vote(wire, WIRE_TOPIC_GREET, written));
    PTX_TRY(written);
    if (ptx_wire_dissenter(wire, sizeof x->layout))
        return PTX_FAIL(PTX_ERR_INVALID,
                        "ranks 0 and %u differ in their buckets, or in the width of their columns",
                        ptx_wire_dissenter(wire, sizeof x->layout));
    ptx_status status = add_letters(p);
    PTX_TRY(ptx_wire_swap(wire));
    status = status == PTX_OK ? read_skeletons(p) : status;
    const uint32_t fits = bytes_between(p, 0, x->layout.buckets) <= x->receive_cap;
    ptx_wire_draft(wire, &fits, sizeof fits);
    PTX_TRY(ptx_wire_vote(wire, WIRE_TOPIC_ACCEPT, status));
    x->chunks = least_word(wire);
    x->chunk_starts[0] = 0;
    x->chunk_starts[1] = x->layout.buckets;
    if (!x->chunks)
        PTX_TRY(agree_on_chunks(p));
    return ptx_wire_vote(wire, WIRE_TOPIC_SCHEDULE, make_schedule(p));
}

ptx_status ptx_exchange_plan(ptx_exchange *exchange)
{
    PTX_NEED(exchange);
    ptx_exchange_forget_plan(exchange);
    planning p = {.x = exchange};
    const ptx_status status = plan(&p);
    free(p.out);
    free(p.in);
    free(p.places);
    free(p.starts);
    free(p.before);
    if (status != PTX_OK)
        ptx_exchange_forget_plan(exchange);
    exchange->serial = exchange->wire->plans++;
    return ptx_blame(__func__, status);
}
