/* Exchanges of ragged blocks: every row arrives once, refusals reach all, and no fault hangs a
 * rank. */
#include <ptxgen/exchange.h>

#include <signal.h>
#include <stdlib.h>
#include <string.h>

#include "tests/support/ranks.h"
#include "tools/common/timing.h"

enum {
    BUCKETS = 6,
    MOST_ROWS = 48 * BUCKETS,
    COPIES = 2 /* blocks that a pair shares */,
    WIDTH = 11
};

static const uint32_t column_bytes[] = {8, 3};

typedef struct tally {
    const test_rank *r;
    uint64_t cap, rows;
    uint32_t blocks, next_bucket;
    ptx_exchange *exchange;
} tally;

/* With some seeds, the last rank has nothing at all. */
static uint32_t busy_ranks(const test_rank *r)
{
    return r->ranks - (r->seed % 3 == 1);
}

static uint64_t rows_in(const test_rank *r, uint32_t from, uint32_t to, uint32_t copy,
                        uint32_t bucket)
{
    test_rng rng = {r->seed << 32 | from << 24 | to << 16 | copy << 8 | bucket};
    return test_random_below(&rng, 3) ? test_random_below(&rng, 49) : 0;
}

static uint64_t label(uint32_t from, uint32_t to, uint32_t copy, uint64_t row)
{
    return (uint64_t)from << 40 | (uint64_t)to << 32 | copy << 20 | row;
}

static ptx_exchange *new_exchange(const test_rank *r, uint64_t cap)
{
    const ptx_exchange_options options = {sizeof options, BUCKETS, 2, column_bytes, 0, cap};
    ptx_exchange *exchange;
    expect_ok(ptx_exchange_new(r->wire, &options, &exchange));
    return exchange;
}

/* A row's second column is the first three bytes of its first. */
static void add_blocks(tally *t)
{
    const test_rank *r = t->r;
    for (t->blocks = 0; r->rank < busy_ranks(r) && t->blocks < COPIES * busy_ranks(r);
         t->blocks++) {
        const uint32_t to = t->blocks % busy_ranks(r), copy = t->blocks / busy_ranks(r);
        uint64_t offsets[BUCKETS + 1] = {0}, labels[MOST_ROWS];
        uint8_t tags[MOST_ROWS][3];
        for (uint32_t k = 0; k < BUCKETS; k++)
            offsets[k + 1] = offsets[k] + rows_in(r, r->rank, to, copy, k);
        for (uint64_t row = 0; row < MOST_ROWS; row++) {
            labels[row] = label(r->rank, to, copy, row);
            memcpy(tags[row], &labels[row], 3);
        }
        const ptx_devptr columns[] = {r->memory + (uint64_t)t->blocks * MOST_ROWS * 16,
                                      columns[0] + sizeof labels};
        expect_ok(ptx_upload(r->device, columns[0], labels, sizeof labels));
        expect_ok(ptx_upload(r->device, columns[1], tags, sizeof tags));
        expect_ok(ptx_exchange_add(t->exchange, to,
                                   &(ptx_skeleton){sizeof(ptx_skeleton), BUCKETS, offsets[BUCKETS],
                                                   WIDTH, copy, offsets, BUCKETS + 1},
                                   columns));
    }
}

static ptx_status check_chunk(void *user, const ptx_chunk *chunk, ptx_stream *stream)
{
    tally *t = user;
    expect(chunk->first_bucket == t->next_bucket && stream == t->r->stream);
    t->next_bucket = chunk->end_bucket;
    for (uint32_t block = 0; block < t->blocks; block++) {
        const uint32_t from = block % busy_ranks(t->r), copy = block / busy_ranks(t->r);
        const uint64_t start = chunk->block_starts[block],
                       count = chunk->block_starts[block + 1] - start;
        uint64_t labels[MOST_ROWS], first = 0, end = 0;
        uint8_t tags[MOST_ROWS][3];
        for (uint32_t k = 0; k < chunk->end_bucket; k++)
            *(k < chunk->first_bucket ? &first : &end) += rows_in(t->r, from, t->r->rank, copy, k);
        expect(count == end &&
               ptx_exchange_received(t->exchange, block)->offsets[chunk->first_bucket] == first);
        expect_ok(ptx_download(t->r->device, labels, chunk->columns[0] + 8 * start, 8 * count));
        expect_ok(ptx_download(t->r->device, tags, chunk->columns[1] + 3 * start, 3 * count));
        for (uint64_t row = 0; row < count; row++)
            expect(labels[row] == label(from, t->r->rank, copy, first + row) &&
                   memcmp(tags[row], &labels[row], 3) == 0);
    }
    return PTX_OK;
}

/* The most that a rank receives in these buckets. */
static uint64_t largest_bytes(const test_rank *r, uint32_t first, uint32_t end)
{
    uint64_t most = 0;
    for (uint32_t to = 0; to < busy_ranks(r); to++) {
        uint64_t rows = 0;
        for (uint32_t i = 0; i < COPIES * busy_ranks(r); i++)
            for (uint32_t k = first; k < end; k++)
                rows += rows_in(r, i / COPIES, to, i % COPIES, k);
        const uint64_t bytes = (8 * rows + 15) / 16 * 16 + (3 * rows + 15) / 16 * 16;
        most = bytes > most ? bytes : most;
    }
    return most;
}

/* By trying every way to cut the buckets. */
static uint32_t fewest_chunks(const test_rank *r, uint64_t cap)
{
    uint32_t fewest[BUCKETS + 1] = {0};
    for (uint32_t end = 1; end <= BUCKETS; end++) {
        fewest[end] = 99;
        for (uint32_t first = 0; first < end; first++)
            if (2 * largest_bytes(r, first, end) <= cap && fewest[first] < fewest[end])
                fewest[end] = fewest[first] + 1;
    }
    return !cap || largest_bytes(r, 0, BUCKETS) <= cap ? 1 : fewest[BUCKETS];
}

static ptx_status exchange_once(const test_rank *r)
{
    tally t = {
        r, r->seed % 4 == 3 ? 0 : (2 * 48 * WIDTH * COPIES * r->ranks + 64) * (8 + r->seed % 4) / 8,
        .rows = 0};
    t.exchange = new_exchange(r, t.cap);
    add_blocks(&t);
    ptx_status status = ptx_exchange_plan(t.exchange);
    expect(status != PTX_OK || (ptx_exchange_chunks(t.exchange) == fewest_chunks(r, t.cap) &&
                                (!t.cap || ptx_exchange_receive_bytes(t.exchange) <= t.cap)));
    for (int twice = 0; twice < 2 && status == PTX_OK; twice++) {
        t.next_bucket = 0;
        status = ptx_exchange_run(t.exchange, r->stream, check_chunk, &t);
        expect(status != PTX_OK || t.next_bucket == BUCKETS);
    }
    ptx_exchange_free(t.exchange);
    return status;
}

RANKS_TEST(every_row_arrives_once, 4)
{
    for (uint64_t last = r->seed + 3; r->seed <= last; r->seed++)
        expect_ok(exchange_once(r));
}

TEST(for_1_to_16_ranks)
{
    for (uint32_t ranks = 1; ranks <= 16; ranks++)
        test_threads(ranks, 4 * (uint64_t)ranks, every_row_arrives_once);
}

TEST(a_faulty_skeleton_is_refused_by_name)
{
    const uint64_t sound[] = {0, 0, 48, 48};
    const struct {
        ptx_skeleton skeleton;
        const char *part;
    } cases[] = {
        {{sizeof(ptx_skeleton), 3, 48, 9, 0, sound, 4}, "not the agreed 8"},
        {{sizeof(ptx_skeleton), 3, 48, 8, 0, sound, 3}, "one more than buckets"},
        {{sizeof(ptx_skeleton), 1, 48, 8, 0, sound + 2, 2}, "start at 48"},
        {{sizeof(ptx_skeleton), 2, 1, 8, 0, (uint64_t[]){0, 2, 1}, 3}, "fall"},
        {{sizeof(ptx_skeleton), 3, 47, 8, 0, sound, 4}, "row count 47"},
        {{sizeof(ptx_skeleton), UINT64_MAX, 0, 8, 0, sound, 0}, "limit"},
        {{sizeof(ptx_skeleton), 1, UINT64_MAX, 8, 0, (uint64_t[]){0, UINT64_MAX}, 2}, "limit"},
    };
    assert_ok(ptx_skeleton_check(&(ptx_skeleton){sizeof(ptx_skeleton), 3, 48, 8, 0, sound, 4}, 8));
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_int_not_equal(ptx_skeleton_check(&cases[i].skeleton, 8), PTX_OK);
        assert_contains(ptx_status_message(), cases[i].part);
    }
}

static ptx_status plan_one_block(const test_rank *r, ptx_exchange *exchange, uint32_t blocks,
                                 uint64_t width, uint64_t number)
{
    const uint64_t offsets[BUCKETS + 1] = {0, 0, 48, 48, 48, 48, 48};
    ptx_exchange_clear(exchange);
    while (blocks--)
        (void)ptx_exchange_add(
            exchange, 1 - r->rank,
            &(ptx_skeleton){sizeof(ptx_skeleton), BUCKETS, 48, width, number, offsets, BUCKETS + 1},
            (ptx_devptr[]){r->memory, r->memory});
    return ptx_exchange_plan(exchange);
}

RANKS_TEST(what_one_rank_refuses_all_do_and_the_wire_lives, 2)
{
    ptx_exchange *exchange = new_exchange(r, 0), *tight = new_exchange(r, r->rank ? 100 : 0);
    expect_failure(plan_one_block(r, exchange, 1, WIDTH + r->rank, 0), PTX_ERR_INVALID,
                   "not the agreed 11");
    expect_failure(plan_one_block(r, exchange, 1 + r->rank, WIDTH, 0), PTX_ERR_INVALID,
                   "blocks for rank");
    expect_failure(plan_one_block(r, exchange, 1, WIDTH, r->rank), PTX_ERR_INVALID,
                   "the same order");
    expect_failure(plan_one_block(r, tight, 1, WIDTH, 0), PTX_ERR_LIMIT, "bucket 1");
    expect_failure(ptx_exchange_run(tight, r->stream, NULL, NULL), PTX_ERR_INVALID, "no plan");
    expect_ok(plan_one_block(r, exchange, 1, WIDTH, 0));
    expect_failure(r->rank ? ptx_exchange_run(exchange, r->stream, NULL, NULL)
                           : ptx_exchange_plan(tight),
                   PTX_ERR_INVALID, "out of step");
    expect_ok(ptx_exchange_run(exchange, r->stream, NULL, NULL));
    expect_ok(ptx_wire_wait(r->wire, r->stream));
    expect(ptx_exchange_last_chunk(exchange)->rows == 48);
    ptx_exchange_free(exchange);
    ptx_exchange_free(tight);
}

/* A fault can strike so late that some ranks finish; none may hang, leak, or get a wrong row. */
static void suffer_a_fault(test_rank *r)
{
    test_rng rng = {r->seed};
    const bool is_struck = test_random_below(&rng, r->ranks) == r->rank;
    ptx_wire_set_timeout(r->wire, 0.01);
    if (is_struck)
        expect_ok(ptx_wire_inject(r->wire, (ptx_wire_fault)(1 + test_random_below(&rng, 2)),
                                  (uint32_t)test_random_below(&rng, r->seed % 4 == 3 ? 8 : 16)));
    const ptx_status status = exchange_once(r);
    expect(status == PTX_OK || ((status == PTX_ERR_ABORTED || status == PTX_ERR_TIMEOUT) &&
                                ptx_wire_check(r->wire) != PTX_OK));
    (void)ptx_wire_close(r->wire);
    r->wire = NULL;
}

TEST(a_thousand_seeded_faults_hang_nothing)
{
#ifdef __SANITIZE_THREAD__
    const uint32_t seeds = 150; /* each takes ten times as long */
#else
    const uint32_t seeds = test_on_gpu() ? 50 : 1000;
#endif
    for (uint32_t seed = 0; seed < seeds; seed++)
        test_threads(1 + seed % 5, seed, suffer_a_fault);
}

static ptx_status die(void *user, const ptx_chunk *chunk, ptx_stream *stream)
{
    (void)user, (void)chunk, (void)stream;
    return (ptx_status)raise(SIGKILL);
}

/* The last rank is killed, or falls silent, when its first chunk has come. */
static void lose_a_rank(test_rank *r, bool is_killed)
{
    enum { BOUND_S = 4 };
    rank_warm_up(r, 60);
    tally t = {r, (uint64_t)2 * 48 * WIDTH * COPIES * r->ranks + 64, .rows = 0};
    t.exchange = new_exchange(r, t.cap);
    add_blocks(&t);
    expect_ok(ptx_exchange_plan(t.exchange));
    ptx_wire_set_timeout(r->wire, BOUND_S);
    const bool is_lost = r->rank + 1 == r->ranks;
    if (is_lost && !is_killed)
        expect_ok(ptx_wire_inject(r->wire, PTX_WIRE_FAULT_AT_WAIT, 1));
    const double start = timing_now();
    ptx_status status = PTX_OK;
    for (int run = 0; run < 2 && status == PTX_OK; run++, t.next_bucket = 0)
        status = ptx_exchange_run(t.exchange, r->stream, is_lost ? die : check_chunk, &t);
    expect(status != PTX_OK && ptx_wire_check(r->wire) != PTX_OK);
    while (is_lost && timing_now() - start < BOUND_S + 1)
        continue;
    ptx_exchange_free(t.exchange);
}

static void kill_a_rank(test_rank *r)
{
    lose_a_rank(r, true);
}

static void silence_a_rank(test_rank *r)
{
    lose_a_rank(r, false);
}

#define LOSS_TEST(name, ranks, body)                                                               \
    TEST(name)                                                                                     \
    {                                                                                              \
        test_processes(__func__, ranks, body);                                                     \
    }
LOSS_TEST(one_of_two_processes_is_killed, 2, kill_a_rank)
LOSS_TEST(one_of_four_processes_is_killed, 4, kill_a_rank)
LOSS_TEST(one_of_two_processes_falls_silent, 2, silence_a_rank)
LOSS_TEST(one_of_four_processes_falls_silent, 4, silence_a_rank)
