/* Groups, waits and deaths, on both wires. */
#include <math.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "tests/support/ranks.h"
#include "tools/common/timing.h"

static double short_bound(const test_rank *r)
{
    return r->is_nccl ? 3 : 0.2;
}

/* Posts one send and one receive; a peer of -1 leaves that out. */
static ptx_status post(const test_rank *r, int to, uint64_t sent, int from, uint64_t received)
{
    ptx_wire_group *group;
    expect_ok(ptx_wire_group_new(&group));
    if (to >= 0)
        expect_ok(ptx_wire_group_send(group, r->stream, (uint32_t)to, r->memory, sent));
    if (from >= 0)
        expect_ok(ptx_wire_group_receive(group, r->stream, (uint32_t)from,
                                         r->memory + RANK_BYTES / 2, received));
    const ptx_status status = ptx_wire_post(r->wire, group);
    ptx_wire_group_free(group);
    return status == PTX_OK ? ptx_wire_wait(r->wire, r->stream) : status;
}

RANKS_TEST(parts_arrive_in_order_and_in_the_order_of_the_streams, 4)
{
    const uint32_t peers[] = {3, 0, 1, 2, 0, 1, 2, 3};
    const uint64_t sizes[] = {0, 48, 0, 7, 1, 100000, 3, 5};
    static _Thread_local uint8_t got[200000];
    ptx_wire_group *group;
    ptx_stream *second;
    expect_ok(ptx_wire_group_new(&group));
    expect_ok(ptx_stream_new(r->device, &second));
    for (size_t i = 0; i < COUNT_OF(peers); i++)
        expect_ok(ptx_fill_async(second, r->memory + i * sizeof got, (uint8_t)(i + 1), sizeof got));
    for (size_t i = 0; i < COUNT_OF(peers); i++)
        for (uint32_t to = 0; peers[i] == r->rank && to < r->ranks; to++)
            expect_ok(ptx_wire_group_send(group, second, to, r->memory + i * sizeof got, sizes[i]));
    const ptx_devptr buffer = r->memory + RANK_BYTES / 2;
    expect_failure(ptx_wire_group_receive_parts(group, r->stream, buffer, 100063, peers, sizes, 8),
                   PTX_ERR_INVALID, "longer than the buffer");
    expect_ok(ptx_wire_group_receive_parts(group, r->stream, buffer, 100064, peers, sizes, 8));
    expect_ok(ptx_wire_post(r->wire, group));
    expect_ok(ptx_copy_async(r->stream, buffer + sizeof got, buffer, sizeof got));
    expect_ok(ptx_wire_wait(r->wire, r->stream));
    expect_ok(ptx_download(r->device, got, buffer + sizeof got, sizeof got));
    for (size_t i = 0, at = 0; i < COUNT_OF(peers); i++)
        for (size_t end = at + sizes[i]; at < end; at++)
            expect(got[at] == i + 1);
    ptx_wire_group_free(group);
    ptx_stream_free(second);
}

RANKS_TEST(a_refused_argument_leaves_the_wire_alive_and_a_lone_send_to_oneself_does_not, 1)
{
    expect_failure(post(r, 1, 8, -1, 0), PTX_ERR_INVALID, "rank 1");
    expect_ok(post(r, 0, 8, 0, 8));
    expect_failure(post(r, 0, 8, -1, 0), PTX_ERR_INVALID, "no receive");
    expect_failure(ptx_wire_check(r->wire), PTX_ERR_INVALID, "dead");
    expect_failure(ptx_wire_wait(r->wire, r->stream), PTX_ERR_INVALID, "dead");
}

static void mismatch(test_rank *r)
{
    const ptx_status status = r->rank ? post(r, -1, 0, 0, 9) : post(r, 1, 8, -1, 0);
    expect(status != PTX_OK);
    expect(strstr(ptx_status_message(), "rank 0 sends 8 bytes, and rank 1 receives 9 bytes") ||
           strstr(ptx_status_message(), "closed"));
}

TEST(the_in_process_wire_reports_a_mismatch)
{
    test_threads(2, 0, mismatch);
}

static void pause_for(double seconds)
{
    nanosleep(&(struct timespec){(time_t)seconds, (long)(fmod(seconds, 1) * 1e9)}, NULL);
}

/* The silent rank stays until the other has timed out. */
static void fall_silent(test_rank *r, ptx_wire_fault fault)
{
    const int other = 1 - (int)r->rank;
    rank_warm_up(r, short_bound(r));
    if (r->rank) {
        expect_ok(ptx_wire_inject(r->wire, fault, 0));
        expect_failure(post(r, other, 16, other, 16), PTX_ERR_ABORTED, "injected");
        pause_for(1.5 * short_bound(r));
        return;
    }
    if (fault == PTX_WIRE_FAULT_AT_WAIT)
        expect_ok(post(r, other, 16, other, 16));
    const double start = timing_now();
    expect_failure(post(r, -1, 0, other, 24), PTX_ERR_TIMEOUT, "(24 bytes from rank 1)");
    expect(timing_now() - start >= short_bound(r));
    expect_failure(post(r, 0, 1, 0, 1), PTX_ERR_TIMEOUT, "dead");
}

RANKS_TEST(a_fault_at_a_post_sends_nothing, 2)
{
    fall_silent(r, PTX_WIRE_FAULT_AT_POST);
}

RANKS_TEST(a_fault_at_a_wait_comes_after_the_data_has_gone, 2)
{
    fall_silent(r, PTX_WIRE_FAULT_AT_WAIT);
}

static void *abort_soon(void *wire)
{
    pause_for(0.1);
    ptx_wire_abort(wire);
    return NULL;
}

RANKS_TEST(an_abort_from_another_thread_ends_a_wait, 2)
{
    pthread_t aborter;
    rank_warm_up(r, 60);
    expect(pthread_create(&aborter, NULL, abort_soon, r->wire) == 0);
    const ptx_status status = post(r, -1, 0, 1 - (int)r->rank, 8);
    expect(status == PTX_ERR_ABORTED || (r->is_nccl && status == PTX_ERR_DRIVER));
    expect(pthread_join(aborter, NULL) == 0);
}

TEST(joining_nccl_alone_times_out)
{
    char id[PTX_WIRE_ID_BYTES];
    ptx_wire *wire;
    test_require_gpu();
    require(setenv("NCCL_SOCKET_IFNAME", "lo", 1) == 0);
    if (ptx_wire_nccl_id(id) != PTX_OK)
        test_skip("it needs NCCL");
    const ptx_wire_options options = {sizeof options, .timeout_s = 2};
    assert_fails(ptx_wire_open_nccl(test_device(), id, 0, 2, &options, &wire), PTX_ERR_TIMEOUT,
                 "join");
}

static void keep_notice(void *user, const char *text)
{
    (void)snprintf(user, 200, "%s", text);
}

TEST(a_bound_that_is_not_positive_and_finite_is_named_and_ignored)
{
    const char *const values[] = {"2.5", "0", "-1", "nan", "inf", "soon", "5s"};
    for (size_t i = 0; i < COUNT_OF(values); i++) {
        char notice[200] = "";
        ptx_wire_options options;
        ptx_wire *wire;
        ptx_wire_options_init(&options);
        options.notice = keep_notice;
        options.notice_user = notice;
        require(setenv("PTXGEN_WIRE_TIMEOUT_S", values[i], 1) == 0);
        assert_ok(ptx_wire_open_local((ptx_device *[]){test_device()}, 1, &options, &wire));
        require(ptx_wire_timeout(wire) == (i ? 300 : 2.5));
        assert_contains(notice, i ? values[i] : "");
        ptx_wire_set_timeout(wire, -7);
        assert_contains(notice, "-7");
        assert_ok(ptx_wire_close(wire));
    }
    require(unsetenv("PTXGEN_WIRE_TIMEOUT_S") == 0);
}
