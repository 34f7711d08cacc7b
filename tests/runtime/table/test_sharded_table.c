/* A sharded table ends like one table that is given the entries in rank order. */
#include <ptxgen/sharded_table.h>

#include <stdlib.h>
#include <string.h>

#include "tests/support/ranks.h"

enum { ROWS = 37, DIM = 12, MOST = 20, RANKS = 8, EVENTS = 6, ROW_BYTES = 2 * DIM };

typedef struct rig {
    test_rank *r;
    ptx_sharded_table *sharded;
    ptx_row_table *whole;
    ptx_row_step step;
    ptx_devptr rows, grad, out; /* of all ranks */
    uint32_t first, count, total, strays;
} rig;

static ptx_status open_rig(rig *g, test_rank *r, uint32_t max_owned)
{
    *g = (rig){r, .rows = r->memory, .grad = r->memory + 4096, .out = r->memory + 65536};
    ptx_row_table_options o;
    ptx_row_table_options_init(&o);
    o.rows = ROWS;
    o.dim = DIM;
    o.max_entries = RANKS * MOST;
    o.history_length = 99;
    o.row_bits = 64;
    o.grad_type = r->seed % 2 ? PTX_GRAD_F32 : PTX_GRAD_BF16;
    o.stochastic = r->seed % 2;
    o.size = r->seed % 2 ? offsetof(ptx_row_table_options, paired) : sizeof o;
    ptx_row_step_init(&g->step);
    g->step.event = 0;
    expect_ok(ptx_row_table_new(r->device, &o, &g->whole));
    return ptx_sharded_table_new(r->wire,
                                 &(ptx_sharded_table_options){sizeof(ptx_sharded_table_options),
                                                              ROWS, MOST, max_owned, .shard = &o},
                                 &g->sharded);
}

static void close_rig(const rig *g)
{
    ptx_sharded_table_free(g->sharded);
    ptx_row_table_free(g->whole);
}

static size_t grad_bytes(const rig *g)
{
    return g->r->seed % 2 ? 4 * DIM : 2 * DIM;
}

/* Every rank draws the entries of all. */
static void draw_event(rig *g)
{
    test_rng rng = {++g->step.event};
    int64_t rows[RANKS * MOST];
    uint16_t grad[RANKS * MOST * DIM * 2];
    g->total = 0;
    for (uint32_t rank = 0; rank < g->r->ranks; rank++) {
        const uint32_t count =
            (rank + g->step.event) % 4 ? 1 + (uint32_t)test_random_below(&rng, MOST) : 0;
        if (rank == g->r->rank) {
            g->first = g->total;
            g->count = count;
        }
        for (uint32_t end = g->total + count; g->total < end; g->total++) {
            rows[g->total] = (int64_t)test_random_below(&rng, ROWS + 2) - 1;
            g->strays += rank == g->r->rank && (uint64_t)rows[g->total] >= ROWS;
        }
    }
    for (size_t i = 0; i < COUNT_OF(grad); i++)
        grad[i] = bf16_from_float(test_random_normal(&rng));
    expect_ok(ptx_upload(g->r->device, g->rows, rows, g->total * sizeof *rows));
    expect_ok(ptx_upload(g->r->device, g->grad, grad, sizeof grad));
}

static void expect_same(const rig *g, ptx_devptr a, ptx_devptr b, size_t bytes)
{
    uint8_t left[ROWS * ROW_BYTES], right[ROWS * ROW_BYTES];
    expect_ok(ptx_download(g->r->device, left, a, bytes));
    expect_ok(ptx_download(g->r->device, right, b, bytes));
    expect(memcmp(left, right, bytes) == 0);
}

static ptx_status run_event(rig *g)
{
    ptx_stream *stream = g->r->stream;
    draw_event(g);
    const ptx_devptr rows = g->rows + g->first * sizeof(int64_t);
    ptx_status status = ptx_sharded_table_gather(g->sharded, stream, g->out, rows, g->count);
    if (status != PTX_OK)
        return status;
    expect_ok(ptx_row_table_gather(g->whole, stream, g->out + 4096, rows, g->count));
    expect_same(g, g->out, g->out + 4096, (size_t)g->count * ROW_BYTES);
    status = ptx_sharded_table_step(g->sharded, stream, &g->step, rows,
                                    g->grad + g->first * grad_bytes(g), g->count);
    if (status == PTX_OK)
        expect_ok(ptx_row_table_step(g->whole, stream, &g->step, g->rows, g->grad, g->total));
    return status;
}

static void compare_shard(const rig *g)
{
    const ptx_row_table_options *shard =
                                    ptx_row_table_get_options(ptx_sharded_table_shard(g->sharded)),
                                *whole = ptx_row_table_get_options(g->whole);
    expect(shard->size == whole->size);
    expect_same(g, shard->table, whole->table + shard->first_row * ROW_BYTES,
                shard->rows * ROW_BYTES);
    expect_same(g, shard->moment, whole->moment + shard->first_row * 4, shard->rows * 4);
    expect_same(g, shard->last_event, whole->last_event + shard->first_row * 4, shard->rows * 4);
}

RANKS_TEST(the_shards_end_bit_for_bit_like_one_table, 2)
{
    rig g;
    expect_ok(open_rig(&g, r, 0));
    while (g.step.event < EVENTS)
        expect_ok(run_event(&g));
    compare_shard(&g);
    expect(ptx_sharded_table_event(g.sharded) == EVENTS &&
           ptx_sharded_table_out_of_range(g.sharded) == g.strays);
    close_rig(&g);
}

TEST(for_1_2_3_and_8_ranks)
{
    for (uint32_t i = 0; i < 8; i++)
        test_threads((uint32_t[]){1, 2, 3, 8}[i / 2], i, the_shards_end_bit_for_bit_like_one_table);
}

static void refuse_together(test_rank *r)
{
    rig g;
    expect_ok(open_rig(&g, r, 1));
    draw_event(&g);
    expect_failure(ptx_sharded_table_step(g.sharded, r->stream, &g.step, g.rows, g.grad,
                                          r->rank ? MOST + 1 : 0),
                   PTX_ERR_LIMIT, "max_entries");
    expect_ok(ptx_fill(r->device, g.rows, 0, 16));
    expect_failure(ptx_sharded_table_step(g.sharded, r->stream, &g.step, g.rows, g.grad, 1),
                   PTX_ERR_LIMIT, "3 rows would come");
    g.step.beta2 = r->rank ? 0.5F : 0.9F;
    expect_failure(ptx_sharded_table_step(g.sharded, r->stream, &g.step, 0, 0, 0), PTX_ERR_INVALID,
                   "different steps");
    expect(ptx_sharded_table_event(g.sharded) == 0);
    compare_shard(&g);
    close_rig(&g);
}

TEST(a_step_that_one_rank_refuses_changes_no_shard)
{
    test_threads(3, 0, refuse_together);
}

/* The whole table takes only the steps that this rank's shard took. */
static void suffer_a_fault(test_rank *r)
{
    rig g;
    expect_ok(open_rig(&g, r, 0));
    rank_warm_up(r, 0.05);
    if (r->rank == r->seed % r->ranks)
        expect_ok(
            ptx_wire_inject(r->wire, (ptx_wire_fault)(1 + r->seed % 2), (uint32_t)r->seed / 2));
    while (run_event(&g) == PTX_OK)
        expect(g.step.event < 9);
    expect(ptx_sharded_table_event(g.sharded) == g.step.event - 1);
    compare_shard(&g);
    close_rig(&g);
}

TEST(after_a_fault_each_shard_is_at_a_whole_event_and_knows_which)
{
    for (uint64_t seed = 0; seed < 44; seed += test_on_gpu() ? 7 : 1)
        test_threads(3, seed, suffer_a_fault);
}
