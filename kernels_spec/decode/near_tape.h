/* Where the producer's weights come from: a tape, which may be interleaved, or other memory. */
#ifndef PTXGEN_KERNELS_SPEC_DECODE_NEAR_TAPE_H
#define PTXGEN_KERNELS_SPEC_DECODE_NEAR_TAPE_H

#include "ring.h"

typedef struct weight_source {
    ptx_val start; /* of its bytes, or of its pairs of pages */
    ptx_val table; /* in shared memory; NULL for a source of one piece */
} weight_source;

static inline weight_source in_one_piece(ptx_val start)
{
    return (weight_source){start, NULL};
}

typedef struct source_place {
    ptx_val pointer; /* in a source of one piece; or else */
    page_window window;
    ptx_val in_page;
} source_place;

typedef struct ring_copy {
    ptx_val to;
    source_place from;
    ptx_val bytes, slot, policy;
} ring_copy;

/* For all threads, once the launch is sure to reach its end, where one returns all blocks' tapes.
 * `side_of_sm` is the byte at ptxl_side_of_sm. */
void ptxd_take_tape(emitter *e, ptx_val side_of_sm);
void ptxd_return_tapes(const emitter *e);

/* The block's tape, for the producer's whole warp. */
weight_source ptxd_open_tape(const emitter *e);
source_place ptxd_find_in(const emitter *e, const weight_source *source, ptx_val offset);
/* From an interleaved tape. It is quickest for the `usual` bytes, if those are whole pages. */
void ptxd_copy_pages(const emitter *e, const ring_copy *c, uint32_t usual);

#endif
