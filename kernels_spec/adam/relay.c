/* The sum of a batch's gradients. A column's terms must be added one by one, but can be loaded side
 * by side. So the block forms teams as wide as a slice, which take the legs of the batch in turn
 * and hand the sums on. Team t is handed them at barrier 1 + t. */
#include "hot_sums.h"

enum { LAPS_AHEAD = 3 /* whose legs are on their way to L2 */ };

/* One thread's part in the sum of a slice. */
typedef struct runner {
    uint32_t dim;
    const ptx_row_batches *batch;
    ptx_val team, teams, width;
    ptx_val column; /* past the row's end, the last one is read */
    ptx_val baton;  /* the column's sum so far, in shared memory */
} runner;

static ptx_val term_at(ptx_fn *k, const runner *r, ptx_val entry, ptx_val column)
{
    return ptx_adam_row_at(ptx_offset(ptx_arg(k, "grad"), ptx_min(column, r->dim - 1)), entry,
                           r->dim);
}

/* A lane for each entry, and all the warp's columns. */
static void prefetch_leg(ptx_fn *k, const runner *r, ptx_val leg, unsigned laps_later)
{
    const uint32_t step = ptx_adam_elements_in(ptx_arg(k, "grad"), PREFETCH_BYTES);
    ptx_val at = ptx_add(ptx_mad(r->teams, laps_later * LEG, leg), lane_in_warp(k));
    PTX_IF(k, ptx_lt(at, r->batch->size)) {
        ptx_val entry = ptx_load(r->batch->list, at), first = ptx_sub(r->column, lane_in_warp(k));
        for (uint32_t i = 0; i < WARP_SIZE; i += step)
            PTX_INST(k, "prefetch.global.L2", ptx_addr(term_at(k, r, entry, ptx_add(first, i))));
    }
}

static void run_leg(ptx_fn *k, const runner *r, ptx_val leg)
{
    ptx_val terms[LEG], left = ptx_sub(r->batch->size, leg), is_relay = ptx_gt(r->teams, 1);
    for (unsigned i = 0; i < LEG; i += 4) {
        ptx_val entries = ptx_load_v4(ptx_offset(r->batch->list, leg), i);
        for (unsigned j = 0; j < 4; j++)
            terms[i + j] = ptx_load(term_at(k, r, ptx_elem(entries, j), r->column), 0);
    }
    prefetch_leg(k, r, leg, LAPS_AHEAD);
    PTX_IF(k, ptx_and(is_relay, ptx_ne(leg, 0))) {
        ptx_barrier_sync(k, ptx_add(r->team, 1), ptx_mul(r->width, 2));
    }
    ptx_val sum = ptx_load(r->baton, 0);
    for (unsigned i = 0; i < LEG; i++) {
        ptx_val g = ptx_cvt(PTX_F32, terms[i]);
        sum = ptx_select(ptx_gt(left, i), ptx_add(sum, g), sum);
    }
    ptx_store(k, r->baton, 0, sum);
    PTX_IF(k, ptx_and(is_relay, ptx_gt(left, LEG))) {
        ptx_val next = ptx_and(ptx_add(r->team, 1), ptx_sub(r->teams, 1));
        ptx_barrier_arrive(k, ptx_add(next, 1), ptx_mul(r->width, 2));
    }
}

/* A sum starts as -0, since x + -0 is x for every x. */
static void sum_slice(ptx_fn *k, const runner *r, ptx_val sums)
{
    ptx_val first = ptx_mul(r->team, LEG), is_first_team = ptx_eq(r->team, 0),
            is_keeper = ptx_and(is_first_team, ptx_lt(r->column, r->dim));
    PTX_IF(k, is_first_team) {
        ptx_store(k, r->baton, 0, -0.0);
    }
    PTX_IF(k, ptx_and(is_keeper, ptx_ne(r->batch->done, 0))) {
        ptx_store(k, r->baton, 0, ptx_load(sums, r->column));
    }
    for (unsigned laps = 1; laps < LAPS_AHEAD; laps++)
        prefetch_leg(k, r, first, laps);
    PTX_FOR(k, leg, first, r->batch->size, ptx_mul(r->teams, LEG)) {
        ptx_nounroll(k);
        run_leg(k, r, leg);
    }
    ptx_barrier(k);
    PTX_IF(k, is_keeper) {
        ptx_store(k, sums, r->column, ptx_load(r->baton, 0));
    }
}

void ptx_row_sum_batch(ptx_fn *k, uint32_t dim, const ptx_row_batches *b,
                       const ptx_row_slices *slices, ptx_val sums)
{
    ptx_val thread = ptx_sreg(k, PTX_TID_X), width = ptx_shl(ptx_u32(k, 1), slices->width_bits),
            across = ptx_and(thread, ptx_sub(width, 1));
    runner r = {.dim = dim,
                .batch = b,
                .team = ptx_shr(ptx_div(thread, WARP_SIZE), ptx_sub(slices->width_bits, WARP_BITS)),
                .teams = ptx_shr(ptx_u32(k, THREADS), slices->width_bits),
                .width = width,
                .baton = ptx_offset(ptx_shared(k, "batons", PTX_F32, THREADS), across)};
    PTX_FOR(k, start, slices->first, dim, slices->step) {
        ptx_nounroll(k);
        r.column = ptx_add(start, across);
        sum_slice(k, &r, sums);
    }
}
