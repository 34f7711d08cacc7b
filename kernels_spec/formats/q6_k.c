/* Q6_K: 256 nibbles, 256 pairs of top bits, a signed scale for each half of a slice, and an f16
 * factor. Codes are centred on 32. Four slices share 64 bytes of nibbles and 32 of top bits. */
#include "parts.h"

enum { TOP_BITS = 8, SCALES = 12 }; /* where they start, in pieces */
enum { BYTES = 210 };

/* A code goes to the top of its byte. With every other pair of top bits cleared, nothing but zeros
 * comes below it. */
static void join_bits(const weight_tile *tile, uint32_t flips, ptx_val out[SLICES][4])
{
    for (unsigned first = 0; first < SLICES; first += 4) {
        ptx_val tops = ptxd_two_pieces(tile, TOP_BITS + first / 2);
        for (unsigned odd = 0; odd < 2; odd++) {
            ptx_val nibbles = ptxd_two_pieces(tile, first + 2 * odd);
            for (unsigned i = 0; i < 4; i++) {
                ptx_val word = ptx_elem(nibbles, i),
                        pairs = BITWISE((BIT_A & BIT_B) ^ (BIT_B & BIT_C), ptx_elem(tops, i),
                                        0x33333333U << 2 * odd, flips);
                out[first + odd][i] =
                    merge_bits(0x3c3c3c3c, ptx_shl(word, 2), ptx_shl(pairs, 6 - 2 * odd));
                out[first + 2 + odd][i] =
                    merge_bits(0x3c3c3c3c, ptx_shr(word, 2), ptx_shl(pairs, 2 - 2 * odd));
            }
        }
    }
}

/* With its sign bit flipped, a code is signed, and centred on 0. */
static void codes(const weight_tile *tile, ptx_val out[SLICES][4])
{
    join_bits(tile, 0xaaaaaaaa, out);
}

static void raised_codes(const weight_tile *tile, ptx_val out[SLICES][4])
{
    join_bits(tile, 0, out);
}

static void scales(const weight_tile *tile, int side, slice_scales *out)
{
    ptx_val bytes = ptxd_lane_words(tile, side, SCALES, 1);
    for (unsigned i = 0; i < 4; i++)
        out->scale[i / 2][i % 2] = ptxd_signed_byte(bytes, i);
    out->outer = ptxd_factor_at(ptxd_tail(tile, side, BYTES), 0);
}

const weight_format ptxd_format_q6_k = {
    .id = PTX_FORMAT_Q6_K,
    .name = "q6_k",
    .block_weights = 256,
    .block_bytes = BYTES,
    .fields = {{0, BYTES}},
    .kind = SIGNED_CODES,
    .codes = codes,
    .raised_codes = raised_codes,
    .scales = scales,
    .code_shift = {2, 2},
    .half_scales = true,
    .integer_scales = true,
};
