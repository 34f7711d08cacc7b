/* IQ1_M: for each eight weights an index into IQ1_S's grid, and the sign of an eighth that is added
 * to them; and four times 16 bits, with four three-bit scales and a nibble of the f16 factor. */
#include "parts.h"

enum { BYTES = 56, NIBBLES = 32, TAIL = 48 };

static void arrange(bit_order *order)
{
    for (unsigned group = 0; group < GROUPS; group++) {
        const unsigned from = 8 * NIBBLES + 4 * group, to = bit_of_iq1_nibble(group);
        ptxd_arrange_index(order, &ptxd_iq1_grid, group, 8 * group, 8, from, to);
        move_bits(order, to + 3, from + 3, 1);
    }
    for (unsigned t = 0; t < 4; t++) {
        move_bits(order, 8 * TAIL + 4 * t, 8 * TAIL + 16 * t + 12, 4);
        move_bits(order, 8 * TAIL + 16 + 12 * t, 8 * TAIL + 16 * t, 12);
    }
}

/* Codes count in eighths: -7, 1 and 9 in prmt's first word, and -9, -1 and 7 in its second. */
static void codes(const weight_tile *tile, ptx_val out[SLICES][4])
{
    ptx_val levels = held(tile, 0x0901f9);
    for (int side = 0; side < 2; side++) {
        ptx_val stored = ptxd_pair_words(tile, side, 2), nibbles[HALVES];
        ptxd_look_up_iq1(tile, side, stored, nibbles);
        for (unsigned half = 0; half < HALVES; half++) {
            ptx_val on_top = ptx_shl(ptx_elem(stored, half / 8), half / 4 % 2 ? 0 : 4);
            ptx_val is_less = ptx_prmt(on_top, 0, 0x1111 * (8 + half % 4));
            out[half / 2][half % 2 * 2 + side] =
                ptx_prmt(levels, 0x07fff7, merge_bits(0x4444, is_less, nibbles[half]));
        }
    }
}

/* A scale s stands for 2s + 1. */
static void scales(const weight_tile *tile, int side, slice_scales *out)
{
    ptx_val factor, own = ptxd_twelve_bits(tile, ptxd_tail(tile, side, BYTES), &factor);
    for (unsigned i = 0; i < 4; i++)
        out->scale[i / 2][i % 2] = ptxd_bits_to_float(own, 3 * i, 3, -0.5);
    out->outer = ptx_mul(factor, 0.25);
}

const weight_format ptxd_format_iq1_m = {
    .id = PTX_FORMAT_IQ1_M,
    .name = "iq1_m",
    .block_weights = 256,
    .block_bytes = BYTES,
    .fields = {{0, BYTES}},
    .arrange = arrange,
    .codebook = &ptxd_iq1_grid,
    .kind = SIGNED_CODES,
    .codes = codes,
    .scales = scales,
    .half_scales = true,
};
