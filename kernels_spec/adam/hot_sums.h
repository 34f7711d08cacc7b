/* How a block of close_event adds a hot row's gradients in entry order: it sorts the entries a
 * batch at a time into shared memory (batches.c), and sums each batch (relay.c). */
#ifndef PTXGEN_KERNELS_SPEC_ADAM_HOT_SUMS_H
#define PTXGEN_KERNELS_SPEC_ADAM_HOT_SUMS_H

#include "event_frame.h"

enum {
    WARP_BITS = 5,
    THREADS = PTX_ROW_ENTRY_THREADS,
    LEG = WARP_SIZE /* entries that a thread adds in one go */
};

typedef struct ptx_row_batches {
    ptx_val room, entries; /* the row's, in any order, and their number */
    ptx_val list;          /* the batch, rising; its last leg is filled up with entry 0 */
    ptx_var size, done;    /* of the batch, and of those before it */
    /* Of the window of entry numbers that is being read out. */
    ptx_var window, marked, taken, before_thread;
} ptx_row_batches;

/* All are for the whole block. */
void ptx_row_start_batches(ptx_fn *k, ptx_row_batches *b, ptx_val room, ptx_val entries);
/* Leaves the loop around it if there is no more. */
void ptx_row_next_batch(ptx_fn *k, const ptx_row_batches *b);

/* A block's columns: slices of 1 << width_bits, a warp's or more, at `first` and at every `step`
 * from there. */
typedef struct ptx_row_slices {
    ptx_val first, step, width_bits;
} ptx_row_slices;

/* Adds the batch's gradients to those columns of `sums`, which the first batch starts anew. */
void ptx_row_sum_batch(ptx_fn *k, uint32_t dim, const ptx_row_batches *b,
                       const ptx_row_slices *slices, ptx_val sums);

#endif
