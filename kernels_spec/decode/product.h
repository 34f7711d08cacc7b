/* The inner loop: a tile of weights times 256 activations, on the tensor cores.
 *
 * Activations go in as two planes, a coarse one and a fine one for what that leaves, which together
 * hold 16 bits or more. The eight k-blocks of mma's B are the two planes of four slices, so lane
 * (g, t) ends up with the sums of slices 2t and 2t + 1: those whose scales it decodes. */
#ifndef PTXGEN_KERNELS_SPEC_DECODE_PRODUCT_H
#define PTXGEN_KERNELS_SPEC_DECODE_PRODUCT_H

#include "kernels_spec/layout/codebooks.h"
#include "kernels_spec/layout/census.h"
#include "kernels_spec/layout/tapes.h"

enum { CODE_SHIFTS = 8, FEW_ROWS = 4 };

/* A k-block's activations, ready for each kind of weight. What no format uses is never emitted. */
typedef struct activations {
    ptx_val t;
    ptx_val bytes[SLICES][2];     /* [slice][half]: signed bytes; zero in other slices' k-blocks */
    ptx_val sum[2];               /* of the lane's two slices */
    ptx_val half_sum[2][2];       /* of their halves */
    ptx_val step[2][CODE_SHIFTS]; /* of the two slices, for each code_shift */
    ptx_val terms[2][2][2][2];    /* [is bf16][slice % 2][half][word] */
    ptx_val term_step;
    ptx_val values[8]; /* as they were given */
} activations;

/* Lane (g, t) brings x[4 * half + i], which is 32g + 16 * half + 4t + i of the k-block. */
activations ptxd_activations(const ptx_val x[8], ptx_val lane);

/* Packed, plain nibbles stay two to a byte until the product, in half the registers. */
typedef enum codes_form { READY_CODES, PACKED_CODES } codes_form;

/* What can be read of a tile before its activations are there. Terms stay in the tile. */
typedef struct tile_codes {
    const weight_tile *tile;
    ptx_val codes[SLICES][4];
    codes_form form;
    slice_scales scales[2];
    ptx_val floats[FEW_ROWS][2]; /* of so few rows of f32: those that meet the lane's values */
} tile_codes;

tile_codes ptxd_codes_of(const weight_format *format, const weight_tile *tile, codes_form wish);
/* The products of the tile's rows: even lanes get that of side 0, and odd lanes that of side 1. */
ptx_val ptxd_product(const weight_format *format, tile_codes *weights, const activations *x);

static inline ptx_val row_of_product(ptx_val lane)
{
    return ptx_mad(ptx_and(lane, 1), TILE_ROWS / 2, ptx_div(lane, 4));
}

/* Stores a sum in shared memory, after adding what is there where `adds`, which may be NULL. */
void ptxd_keep_sum(ptx_val condition, ptx_val adds, ptx_val sum, ptx_val value);

#endif
