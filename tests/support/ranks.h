/* Runs a test's body on every rank of a wire: as threads on the in-process wire, and on a GPU also
 * as processes over NCCL, which share the card. cmocka serves one thread, so a rank that fails
 * aborts. */
#ifndef PTXGEN_TESTS_SUPPORT_RANKS_H
#define PTXGEN_TESTS_SUPPORT_RANKS_H

#include <ptxgen/wire.h>

#include "tests/support/support.h"

typedef struct test_rank {
    ptx_wire *wire; /* closed afterwards, unless the body sets it to NULL */
    ptx_device *device;
    ptx_stream *stream;
    uint32_t rank, ranks;
    uint64_t seed;
    bool is_nccl;
    ptx_devptr memory; /* RANK_BYTES of it */
} test_rank;

enum { RANK_BYTES = 1 << 22 };

typedef void rank_body(test_rank *r);

void test_threads(uint32_t ranks, uint64_t seed, rank_body *body);
/* Skips without a GPU and NCCL. Each process runs the test of that name, and comes to this call. */
void test_processes(const char *test, uint32_t ranks, rank_body *body);

/* The tests NAME_in_process and NAME_over_nccl, of the body that follows. */
#define RANKS_TEST(name, ranks)                                                                    \
    static rank_body name;                                                                         \
    TEST(name##_in_process)                                                                        \
    {                                                                                              \
        test_threads(ranks, 0, name);                                                              \
    }                                                                                              \
    TEST(name##_over_nccl)                                                                         \
    {                                                                                              \
        test_processes(__func__, ranks, name);                                                     \
    }                                                                                              \
    static void name(test_rank *r)

_Noreturn void rank_fail(const char *file, int line, const char *what);
#define expect(condition) ((condition) ? (void)0 : rank_fail(__FILE__, __LINE__, #condition))
#define expect_ok(call) expect((call) == PTX_OK)
#define expect_failure(call, status, part)                                                         \
    expect((call) == (status) && strstr(ptx_status_message(), part))

/* Every pair of ranks talks once, which under NCCL takes long; later waits have this bound. */
void rank_warm_up(const test_rank *r, double timeout_s);

#endif
