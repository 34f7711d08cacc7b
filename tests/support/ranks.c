#include "tests/support/ranks.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { MOST_RANKS = 16 };

typedef struct rank_thread {
    test_rank rank;
    rank_body *body;
    pthread_t thread;
} rank_thread;

void rank_fail(const char *file, int line, const char *what)
{
    (void)fprintf(stderr, "%s:%d: %s is false; the last message is: %s\n", file, line, what,
                  ptx_status_message());
    _exit(1);
}

static void *run_rank(void *argument)
{
    rank_thread *t = argument;
    t->body(&t->rank);
    const bool is_alive = t->rank.wire && ptx_wire_check(t->rank.wire) == PTX_OK;
    expect(ptx_wire_close(t->rank.wire) == PTX_OK || !is_alive);
    return NULL;
}

static test_rank open_rank(uint32_t rank, uint32_t ranks, uint64_t seed)
{
    test_rank r = {.device = test_open_device(NULL), .rank = rank, .ranks = ranks, .seed = seed};
    r.stream = ptx_device_stream(r.device);
    assert_ok(ptx_alloc(r.device, RANK_BYTES, &r.memory));
    return r;
}

static void close_rank(const test_rank *r)
{
    ptx_memory_info left;
    ptx_free(r->device, r->memory);
    assert_ok(ptx_device_memory(r->device, &left));
    assert_int_equal(left.used_bytes + left.host_bytes, 0);
    ptx_device_close(r->device);
}

static ptx_wire_options bounded(void)
{
    ptx_wire_options options;
    ptx_wire_options_init(&options);
    options.timeout_s = 60;
    return options;
}

void test_threads(uint32_t ranks, uint64_t seed, rank_body *body)
{
    rank_thread threads[MOST_RANKS];
    ptx_device *devices[MOST_RANKS];
    ptx_wire *wires[MOST_RANKS];
    const ptx_wire_options options = bounded();
    for (uint32_t i = 0; i < ranks; i++) {
        threads[i] = (rank_thread){open_rank(i, ranks, seed), .body = body};
        devices[i] = threads[i].rank.device;
    }
    assert_ok(ptx_wire_open_local(devices, ranks, &options, wires));
    for (uint32_t i = 0; i < ranks; i++) {
        threads[i].rank.wire = wires[i];
        require(pthread_create(&threads[i].thread, NULL, run_rank, &threads[i]) == 0);
    }
    for (uint32_t i = 0; i < ranks; i++)
        require(pthread_join(threads[i].thread, NULL) == 0);
    for (uint32_t i = 0; i < ranks; i++)
        close_rank(&threads[i].rank);
}

static void run_as_process(uint32_t rank, uint32_t ranks, rank_body *body)
{
    char *id = test_read_file(getenv("PTXGEN_TEST_ID"), NULL);
    const ptx_wire_options options = bounded();
    rank_thread t = {open_rank(rank, ranks, 0), .body = body};
    t.rank.is_nccl = true;
    assert_ok(ptx_wire_open_nccl(t.rank.device, id, rank, ranks, &options, &t.rank.wire));
    run_rank(&t);
    close_rank(&t.rank);
    free(id);
}

/* NCCL lets processes share a card if each takes itself for another host. A rank may kill itself.
 */
void test_processes(const char *test, uint32_t ranks, rank_body *body)
{
    char id[PTX_WIRE_ID_BYTES];
    const char *rank = getenv("PTXGEN_TEST_RANK");
    test_require_gpu();
    if (rank) {
        run_as_process((uint32_t)strtoul(rank, NULL, 10), ranks, body);
        return;
    }
    require(setenv("NCCL_SOCKET_IFNAME", "lo", 1) == 0 && setenv("NCCL_IB_DISABLE", "1", 1) == 0);
    if (ptx_wire_nccl_id(id) != PTX_OK)
        test_skip("it needs NCCL");
    assert_shell(
        0, "",
        "for r in $(seq 0 %u); do NCCL_HOSTID=rank$r PTXGEN_TEST_RANK=$r PTXGEN_TEST_ID=%s timeout "
        "100 /proc/%d/exe %s >&2 & ranks=\"$ranks $!\"; done;"
        "for each in $ranks; do wait $each || [ $? = 137 ] || failed=1; done; exit ${failed:-0}",
        ranks - 1, test_write_file("id", id, sizeof id), (int)getpid(), test);
}

void rank_warm_up(const test_rank *r, double timeout_s)
{
    ptx_wire_group *group;
    expect_ok(ptx_wire_group_new(&group));
    for (uint32_t peer = 0; peer < r->ranks; peer++) {
        expect_ok(ptx_wire_group_send(group, r->stream, peer, r->memory, 1 << 16));
        expect_ok(ptx_wire_group_receive(group, r->stream, peer, r->memory + ((peer + 1) << 16),
                                         1 << 16));
    }
    for (int twice = 0; twice < 2; twice++) {
        expect_ok(ptx_wire_post(r->wire, group));
        expect_ok(ptx_wire_wait(r->wire, r->stream));
    }
    ptx_wire_group_free(group);
    ptx_wire_set_timeout(r->wire, timeout_s);
}
