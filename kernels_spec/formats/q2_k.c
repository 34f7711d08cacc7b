/* Q2_K: a byte for each half of a slice, with a four-bit scale and minimum; 256 codes of two bits,
 * of which four slices share 32 bytes; and two f16 factors. */
#include "parts.h"

enum { BYTES = 84 };

/* Codes stay where they are in their bytes, so those of the odd lanes' slices are 16 times more. */
static void codes(const weight_tile *tile, ptx_val out[SLICES][4])
{
    for (unsigned first = 0; first < SLICES; first += 4) {
        ptx_val words = ptxd_two_pieces(tile, 1 + first / 2);
        for (unsigned j = 0; j < 4; j++)
            for (unsigned i = 0; i < 4; i++)
                out[first + j][i] = ptx_and(ptx_elem(words, i), 0x03030303U << 2 * j);
    }
}

/* A nibble alone in an f16 is a subnormal number, which counts in 2^-24. */
static void scales(const weight_tile *tile, int side, slice_scales *out)
{
    ptx_val bytes = ptxd_lane_words(tile, side, 0, 1);
    for (unsigned half = 0; half < 2; half++) {
        ptx_val both = ptx_shr(bytes, 8 * half);
        ptx_val low = ptx_and(both, 0x000f000f), high = ptx_and(both, 0x00f000f0);
        for (unsigned i = 0; i < 2; i++) {
            out->scale[i][half] = ptxd_half_to_float(low, i);
            out->offset[i][half] = ptxd_half_to_float(high, i);
        }
    }
    ptx_val factors = ptxd_tail_field(tile, ptxd_tail(tile, side, BYTES), PTX_U32, 0);
    ptx_val unit =
        ptx_select(ptx_ne(ptx_and(tile->t, 1), 0), ptx_f32(ptx_fn_of(bytes), 0x1p20), 0x1p24);
    out->outer = ptx_mul(ptxd_half_to_float(factors, 0), unit);
    out->outer_offset = ptx_mul(ptxd_half_to_float(factors, 1), -0x1p20);
}

const weight_format ptxd_format_q2_k = {
    .id = PTX_FORMAT_Q2_K,
    .name = "q2_k",
    .block_weights = 256,
    .block_bytes = BYTES,
    .fields = {{0, BYTES}},
    .kind = UNSIGNED_CODES,
    .codes = codes,
    .scales = scales,
    .code_shift = {0, 2},
    .half_scales = true,
};
