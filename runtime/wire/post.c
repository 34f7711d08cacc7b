/* Posting and waiting, whatever the transport. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "runtime/wire/wire.h"

static wire_post *post_at(ptx_wire *wire, uint64_t number)
{
    return &wire->posts[number % WIRE_POSTS_IN_FLIGHT];
}

/* ---- Waiting ---- */

/* Counts those of the first `count` posts that have finished since the last look. */
static ptx_status retire_posts(ptx_wire *wire, uint64_t count)
{
    for (; wire->finished < count; wire->finished++) {
        bool done;
        PTX_TRY(ptx_event_query(post_at(wire, wire->finished)->finished, &done));
        if (!done)
            break;
    }
    return PTX_OK;
}

static ptx_status report_timeout(ptx_wire *wire)
{
    PTX_TRY(retire_posts(wire, wire->posted));
    if (wire->finished == wire->posted)
        return WIRE_TIMEOUT(wire, "work on the stream that is not a transfer");
    wire_text group = ptx_wire_summary_text(&post_at(wire, wire->finished)->summary);
    ptx_set_message("the group of %s", group.text);
    return WIRE_TIMEOUT(wire, ptx_status_message());
}

/* Waits for the stream or, if that is NULL, for the first `count` posts. A transport that fails
 * lets its work finish with wrong bytes, so the look at it comes after the look at the work. */
static ptx_status await(ptx_wire *wire, ptx_stream *stream, uint64_t count)
{
    wire_deadline deadline = ptx_deadline_after(wire->options.timeout_s);
    for (;; ptx_deadline_rest(&deadline)) {
        bool late = ptx_deadline_passed(&deadline), done = true;
        PTX_TRY(retire_posts(wire, count));
        if (stream)
            PTX_TRY(ptx_stream_query(stream, &done));
        PTX_TRY(ptx_wire_poll(wire));
        if (done && wire->finished >= count)
            return PTX_OK;
        if (late)
            return report_timeout(wire);
    }
}

ptx_status ptx_wire_await_posts(ptx_wire *wire, uint64_t count)
{
    return ptx_wire_fatal(wire, await(wire, NULL, count));
}

ptx_status ptx_wire_await_stream(ptx_wire *wire, ptx_stream *stream)
{
    return ptx_wire_fatal(wire, await(wire, stream, 0));
}

void ptx_wire_outwait(ptx_wire *wire)
{
    wire_deadline deadline = ptx_deadline_after(wire->options.timeout_s);
    while (retire_posts(wire, wire->posted) == PTX_OK && wire->finished < wire->posted &&
           !ptx_deadline_passed(&deadline))
        ptx_deadline_rest(&deadline);
}

bool ptx_wire_release(ptx_wire *wire, ptx_devptr memory)
{
    char message[WIRE_CAUSE_BYTES];
    (void)snprintf(message, sizeof message, "%s", ptx_status_message());
    if (ptx_wire_await_posts(wire, wire->posted) != PTX_OK)
        ptx_wire_outwait(wire);
    ptx_set_message("%s", message);
    if (wire->finished == wire->posted)
        ptx_free(wire->device, memory);
    return wire->finished == wire->posted;
}

ptx_status ptx_wire_check_stream(const ptx_wire *wire, ptx_stream *stream)
{
    if (!stream)
        return PTX_FAIL(PTX_ERR_INVALID, "the stream is NULL");
    if (ptx_stream_device(stream) != wire->device)
        return PTX_FAIL(PTX_ERR_INVALID, "the stream is not of the wire's device");
    bool capturing;
    PTX_TRY(ptx_stream_is_capturing(stream, &capturing));
    if (capturing)
        return PTX_FAIL(PTX_ERR_UNSUPPORTED, "the stream is being captured, and a replay's waits "
                                             "could not be bounded; use the wire between graphs");
    return PTX_OK;
}

static ptx_status wait_on(ptx_wire *wire, ptx_stream *stream)
{
    PTX_TRY(ptx_wire_alive(wire));
    PTX_TRY(ptx_wire_check_stream(wire, stream));
    PTX_TRY(ptx_wire_reach(wire, PTX_WIRE_FAULT_AT_WAIT));
    return ptx_wire_await_stream(wire, stream);
}

ptx_status ptx_wire_wait(ptx_wire *wire, ptx_stream *stream)
{
    return ptx_blame(__func__, wait_on(wire, stream));
}

/* ---- Posting ---- */

static bool starts_a_stream(const ptx_wire_group *group, size_t i)
{
    return i == 0 || group->transfers[i].stream != group->transfers[i - 1].stream;
}

static ptx_status check_group(const ptx_wire *wire, const ptx_wire_group *group)
{
    if (!group)
        return PTX_FAIL(PTX_ERR_INVALID, "the group is NULL");
    for (size_t i = 0; i < group->count; i++) {
        const wire_transfer *transfer = &group->transfers[i];
        if (transfer->peer >= wire->ranks)
            return PTX_FAIL(PTX_ERR_INVALID,
                            "transfer %zu is with rank %" PRIu32 ", and the last is %" PRIu32, i,
                            transfer->peer, wire->ranks - 1);
        if (starts_a_stream(group, i))
            PTX_TRY(ptx_wire_check_stream(wire, transfer->stream));
    }
    return PTX_OK;
}

static void number_transfers(ptx_wire *wire, ptx_wire_group *group)
{
    for (size_t i = 0; i < group->count; i++) {
        wire_transfer *transfer = &group->transfers[i];
        wire_counts *counts = &wire->counts[transfer->peer];
        transfer->number = transfer->receive ? ++counts->receives : ++counts->sends;
    }
}

/* The first transfer with `peer` in this direction at *index or later, which it then passes. */
static const wire_transfer *next_with(const ptx_wire_group *group, uint32_t peer, bool receive,
                                      size_t *index)
{
    while (*index < group->count) {
        const wire_transfer *transfer = &group->transfers[(*index)++];
        if (transfer->peer == peer && transfer->receive == receive)
            return transfer;
    }
    return NULL;
}

/* Both ends of a transfer to oneself are at hand, so every wire can check them. */
static ptx_status check_own_pairs(uint32_t rank, const ptx_wire_group *group)
{
    for (size_t sends = 0, receives = 0;;) {
        const wire_transfer *send = next_with(group, rank, false, &sends);
        const wire_transfer *receive = next_with(group, rank, true, &receives);
        if (!send && !receive)
            return PTX_OK;
        if (!send || !receive)
            return PTX_FAIL(PTX_ERR_INVALID,
                            "rank %" PRIu32 " has a %s itself with no %s in the same group", rank,
                            send ? "send to" : "receive from", send ? "receive" : "send");
        PTX_TRY(ptx_wire_check_pair(send, receive));
    }
}

/* A group runs on its first stream, after the post before it and the work on its other streams. */
static ptx_status join_streams(ptx_wire *wire, const ptx_wire_group *group, ptx_stream *first)
{
    if (wire->finished < wire->posted)
        PTX_TRY(ptx_stream_wait(first, post_at(wire, wire->posted - 1)->finished));
    for (size_t i = 1; i < group->count; i++) {
        if (starts_a_stream(group, i)) {
            PTX_TRY(ptx_event_record(wire->joined, group->transfers[i].stream));
            PTX_TRY(ptx_stream_wait(first, wire->joined));
        }
    }
    return PTX_OK;
}

ptx_status ptx_wire_track(ptx_wire *wire, ptx_wire_group *group, ptx_stream *stream)
{
    /* This also keeps the driver's queue from filling up, where a launch waits with no bound. */
    if (wire->posted - wire->finished == WIRE_POSTS_IN_FLIGHT)
        PTX_TRY(await(wire, NULL, wire->finished + 1));
    const ptx_status status = wire->transport->post(wire, group, stream);

    /* Even a post that failed may have left work on the stream, which closing waits for. */
    wire_post *post = post_at(wire, wire->posted++);
    ptx_wire_summarise(group, wire->rank, &post->summary);
    PTX_TRY(ptx_event_record(post->finished, stream));
    return status;
}

static ptx_status post_checked(ptx_wire *wire, ptx_wire_group *group)
{
    ptx_stream *first = group->transfers[0].stream;
    number_transfers(wire, group);
    PTX_TRY(check_own_pairs(wire->rank, group));
    PTX_TRY(join_streams(wire, group, first));
    PTX_TRY(ptx_wire_track(wire, group, first));
    const wire_post *post = post_at(wire, wire->posted - 1);
    for (size_t i = 1; i < group->count; i++)
        if (starts_a_stream(group, i))
            PTX_TRY(ptx_stream_wait(group->transfers[i].stream, post->finished));
    return PTX_OK;
}

static ptx_status post_group(ptx_wire *wire, ptx_wire_group *group)
{
    PTX_TRY(ptx_wire_alive(wire));
    PTX_TRY(check_group(wire, group));
    PTX_TRY(ptx_wire_reach(wire, PTX_WIRE_FAULT_AT_POST));
    return group->count ? ptx_wire_fatal(wire, post_checked(wire, group)) : PTX_OK;
}

ptx_status ptx_wire_post(ptx_wire *wire, ptx_wire_group *group)
{
    return ptx_blame(__func__, post_group(wire, group));
}

/* ---- Swapping host memory ---- */

void ptx_wire_add_letter(ptx_wire *wire, uint32_t peer, const void *out, void *in, size_t bytes)
{
    if (peer == wire->rank) {
        memcpy(in, out, bytes);
        return;
    }
    wire_transfer *pair = &wire->letters.transfers[wire->letters.count];
    pair[0] = (wire_transfer){.from = out, .bytes = bytes, .peer = peer};
    pair[1] = (wire_transfer){.to = in, .bytes = bytes, .peer = peer, .receive = true};
    wire->letters.count += 2;
}

ptx_status ptx_wire_swap(ptx_wire *wire)
{
    ptx_wire_group letters = wire->letters;
    ptx_wire_group_clear(&wire->letters);
    PTX_TRY(ptx_wire_reach(wire, PTX_WIRE_FAULT_AT_POST));
    number_transfers(wire, &letters);
    if (letters.count)
        PTX_TRY(ptx_wire_fatal(wire, wire->transport->swap(wire, &letters)));
    return ptx_wire_reach(wire, PTX_WIRE_FAULT_AT_WAIT);
}
