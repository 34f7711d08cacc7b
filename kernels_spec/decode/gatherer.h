/* How a kernel that has no tape gets its weights out of GGUF's layout. A format whose rows can be
 * read as they are comes by bulk copies, and any other is gathered tile by tile. */
#ifndef PTXGEN_KERNELS_SPEC_DECODE_GATHERER_H
#define PTXGEN_KERNELS_SPEC_DECODE_GATHERER_H

#include "ring.h"

/* ---- The order of the weights, and tiles (gatherer.c) ---- */

/* Completes a plan that has no tapes. */
void ptxd_plan_gathering(decode_plan *plan);
/* For all warps after the consumers: the weights of the bodies from `first` to `end`. */
void ptxd_gather_bodies(emitter *e, unsigned first, unsigned end);

static inline uint32_t gguf_bytes(const weight_format *format, uint32_t weights)
{
    return weights / format->block_weights * format->block_bytes;
}

static inline ptx_val producer(const emitter *e)
{
    return ptx_sub(e->warp, consumer_warps(e) + e->plan->prefetchers);
}

/* ---- Rows (bands.c) ---- */

/* One group's k-blocks of a share's rows in one matrix. In the ring they start at the cursor. */
typedef struct band {
    ptx_val from, rows;
    ptx_val bytes;          /* of each row */
    uint32_t stride, pitch; /* from row to row, in the matrix and in the ring */
} band;

/* For all producers. */
void ptxd_copy_band(const emitter *e, const band *b);

/* For all threads, before the block's first barrier. */
void ptxd_open_bands(const emitter *e);
/* For the prefetcher. `turn` starts as 0. */
void ptxd_prefetch_band(const emitter *e, const band *b, ptx_var turn);
/* For all threads, as the kernel's first statement: the start of the product's weights. */
void ptxd_prefetch_first_rows(ptx_fn *k, const decode_plan *plan, const product_plan *p,
                              ptx_val matrix);

#endif
