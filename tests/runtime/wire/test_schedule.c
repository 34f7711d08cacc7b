/* The schedule alone: both ends of every pair list the same transfers, and every row arrives once.
 */
#include <ptxgen/schedule.h>

#include <stdlib.h>

#include "tests/support/support.h"

enum { BUCKETS = 5, COLUMNS = 2, MOST_BLOCKS = 64 };

typedef struct rank {
    uint32_t blocks, partners[MOST_BLOCKS], twins[MOST_BLOCKS];
    uint64_t sent[MOST_BLOCKS][BUCKETS + 1], received[MOST_BLOCKS][BUCKETS + 1];
    ptx_schedule *schedule;
} rank;

/* The last rank of several has nothing at all. */
static void share_blocks(rank *all, uint32_t ranks, test_rng *rng)
{
    for (uint32_t pair = 0; pair < 6 * ranks; pair++) {
        const uint32_t ends[] = {(uint32_t)test_random_below(rng, ranks - (ranks > 1)),
                                 (uint32_t)test_random_below(rng, ranks - (ranks > 1))};
        const uint32_t blocks[] = {all[ends[0]].blocks, all[ends[1]].blocks};
        for (int side = 0; side < 1 + (ends[0] != ends[1]); side++) {
            rank *own = &all[ends[side]];
            own->partners[own->blocks] = ends[!side];
            own->twins[own->blocks++] = blocks[!side];
            for (int k = 0; k < BUCKETS; k++)
                all[ends[!side]].received[blocks[!side]][k + 1] = own->sent[blocks[side]][k + 1] =
                    own->sent[blocks[side]][k] + 48 * (test_random_below(rng, 5) / 3);
        }
    }
}

static uint64_t order_of(const ptx_piece *p)
{
    return (uint64_t)p->receive << 60 | (uint64_t)p->chunk << 50 |
           (uint64_t)(p->receive ? 0 : p->peer) << 30 | p->column << 20 | p->block;
}

static const ptx_piece *next_send(const rank *from, uint32_t to, size_t *index)
{
    while (*index < ptx_schedule_sends(from->schedule))
        if (ptx_schedule_piece(from->schedule, (*index)++)->peer == to)
            return ptx_schedule_piece(from->schedule, *index - 1);
    return NULL;
}

static void check_rank(const rank *all, uint32_t ranks, uint32_t own)
{
    const rank *r = &all[own];
    size_t *cursors = test_zeroed(ranks, sizeof *cursors);
    uint64_t arrived[MOST_BLOCKS][COLUMNS] = {{0}}, filled[BUCKETS][COLUMNS] = {{0}};
    for (size_t i = 0; i < ptx_schedule_count(r->schedule); i++) {
        const ptx_piece *p = ptx_schedule_piece(r->schedule, i);
        require(p->rows && (!i || order_of(ptx_schedule_piece(r->schedule, i - 1)) < order_of(p)));
        if (!p->receive)
            continue;
        const ptx_piece *send = next_send(&all[p->peer], own, &cursors[p->peer]);
        require(send && send->rows == p->rows && send->chunk == p->chunk &&
                send->column == p->column && send->block == r->twins[p->block]);
        require(send->first_row == arrived[p->block][p->column] &&
                p->first_row == filled[p->chunk][p->column]);
        arrived[p->block][p->column] += p->rows;
        filled[p->chunk][p->column] += p->rows;
    }
    for (uint32_t block = 0; block < r->blocks; block++)
        require(arrived[block][0] == r->received[block][BUCKETS] &&
                arrived[block][1] == arrived[block][0] &&
                !next_send(&all[r->partners[block]], own, &cursors[r->partners[block]]));
    free(cursors);
}

static void check_ranks(uint32_t ranks, uint64_t seed)
{
    static const uint32_t maps[][BUCKETS + 1] = {{0, 5}, {0, 2, 5}, {0, 1, 1, 5}, {0, 1, 2, 4, 5}};
    test_rng rng = {seed};
    rank *all = test_zeroed(ranks, sizeof *all);
    share_blocks(all, ranks, &rng);
    for (rank *r = all; r < all + ranks; r++) {
        const ptx_schedule_spec spec = {sizeof spec, r->blocks,    BUCKETS,
                                        COLUMNS,     1 + seed % 4, r->partners,
                                        *r->sent,    *r->received, maps[seed % 4]};
        assert_ok(ptx_schedule_new(&spec, &r->schedule));
    }
    for (uint32_t i = 0; i < ranks; i++)
        check_rank(all, ranks, i);
    for (uint32_t i = 0; i < ranks; i++)
        ptx_schedule_free(all[i].schedule);
    free(all);
}

TEST(for_1_to_16_ranks_and_for_1024)
{
    for (uint32_t seed = 0; seed < 320; seed++)
        check_ranks(1 + seed / 20, seed);
    check_ranks(1024, 3);
}

TEST(a_piece_with_no_rows_is_left_out)
{
    const uint64_t offsets[] = {0, 0, 48, 48};
    ptx_schedule_spec spec = {
        sizeof spec, 1, 3, 1, 3, (uint32_t[]){7}, offsets, offsets, (uint32_t[]){0, 1, 2, 3}};
    ptx_schedule *schedule;
    assert_ok(ptx_schedule_new(&spec, &schedule));
    assert_int_equal(ptx_schedule_count(schedule), 2);
    require(ptx_schedule_piece(schedule, 1)->chunk == 1 &&
            ptx_schedule_piece(schedule, 1)->rows == 48);
    ptx_schedule_free(schedule);
    spec.received_offsets = (uint64_t[]){0, 5, 4, 6};
    assert_fails(ptx_schedule_new(&spec, &schedule), PTX_ERR_INVALID, "fall");
}
