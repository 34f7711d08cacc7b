/* Weights as f16 in registers, for products with many tokens.
 *
 * Each row is multiplied by a power of two of its own, which brings it within f16's range whatever
 * its size; the row's sums are divided by it again. Loading finds it, and keeps its f32's exponent.
 *
 * A step is one mma: 16 weights of each row. The lane's 4t to 4t + 3 count as mma's k of 2t, 2t +
 * 1, 2t + 8 and 2t + 9, so activations must lie in that order too. Crossed, the middle two change
 * places, which lets a mask take two nibbles out of a word. */
#ifndef PTXGEN_KERNELS_SPEC_FORMATS_HALVES_H
#define PTXGEN_KERNELS_SPEC_FORMATS_HALVES_H

#include "format.h"

enum { STEP_WEIGHTS = 16, STEPS = KBLOCK_WEIGHTS / STEP_WEIGHTS };

/* The lane's part of the row on side 0, as the largest number that must fit an f16. */
ptx_val ptxd_magnitude(const weight_format *format, const weight_tile *tile);
/* From the largest of a row's magnitudes; and from that to the factor, and to its inverse. */
ptx_val ptxd_row_exponent(const weight_format *format, ptx_val magnitude);
ptx_val ptxd_row_factor(ptx_val exponent);
ptx_val ptxd_row_inverse(ptx_val exponent);

typedef struct half_tile {
    const weight_format *format;
    const weight_tile *tile;
    ptx_val factors[2]; /* of the row on each side */
    ptx_val scales[2][2]
                  [2]; /* [side][slice][half] of the lane's two slices: a scale and an offset */
    bool is_crossed;
} half_tile;

/* The first or the second two of a word's four codes, each in the low byte of a half. */
static inline ptx_val two_codes(const half_tile *h, ptx_val codes, unsigned which)
{
    return ptx_prmt(codes, 0, h->is_crossed ? 0x4240 + 0x101 * which : 0x4140 + 0x202 * which);
}

/* One of a pair, in both halves. */
static inline ptx_val twice(ptx_val pair, unsigned which)
{
    ptx_val half = ptx_half(PTX_F16, pair, which);
    return ptx_pack(PTX_F16X2, half, half);
}

half_tile ptxd_half_tile(const weight_format *format, const weight_tile *tile,
                         const ptx_val factors[2]);

/* mma's operand A for `count` steps from `first` on. Both are even. */
void ptxd_fragments(const half_tile *h, unsigned first, unsigned count, ptx_val *fragments);

#endif
