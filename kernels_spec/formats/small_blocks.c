/* What the formats with blocks of 32 weights share. A slice is one block. */
#include "parts.h"

/* In a block's word of them, the four that a lane has of a half come to lie a byte apart. */
void ptxd_arrange_fifth_bits(bit_order *order, unsigned piece)
{
    for (unsigned e = 0; e < KBLOCK_WEIGHTS; e++)
        move_bits(order, bit_of_word(piece, e / 32, e % 4 * 8 + e / 4 % 8),
                  bit_of_word(piece, 0, e), 1);
}

/* The lane's four of a half, each as bit 4 of a byte, among junk. */
static ptx_val spread_bits(const weight_tile *tile, ptx_val word, unsigned half, bool is_arranged)
{
    if (is_arranged)
        return ptx_shl(ptx_shr(word, tile->t), 4 - 4 * half);
    return ptx_mul(ptx_and(ptx_shr(ptx_shr(word, ptx_mul(tile->t, 4)), 16 * half), 15), 0x02040810);
}

void ptxd_add_fifth_bits(const weight_tile *tile, unsigned first_piece, bool is_arranged,
                         ptx_val codes[SLICES][4])
{
    for (int side = 0; side < 2; side++) {
        for (unsigned piece = 0; piece < 2; piece++) {
            ptx_val words = ptx_load_v4(ptxd_piece(tile, side, first_piece + piece), 0);
            for (unsigned i = 0; i < 8; i++) {
                ptx_val *code = &codes[4 * piece + i / 2][i % 2 * 2 + side],
                        bits = spread_bits(tile, ptx_elem(words, i / 2), i % 2, is_arranged);
                *code = BITWISE(BIT_A | (BIT_B & BIT_C), *code, bits, 0x10101010);
            }
        }
    }
}

/* A block's low nibbles are its first half, and its high nibbles the second. */
void ptxd_nibble_codes(const weight_tile *tile, unsigned nibbles, ptx_val codes[SLICES][4])
{
    for (unsigned slice = 0; slice < SLICES; slice += 2) {
        ptx_val words = ptxd_two_pieces(tile, nibbles + slice);
        for (unsigned i = 0; i < 4; i++) {
            ptx_val word = ptx_elem(words, i);
            codes[slice + i / 2][i % 2] = ptx_and(word, 0x0f0f0f0f);
            codes[slice + i / 2][2 + i % 2] = ptx_and(ptx_shr(word, 4), 0x0f0f0f0f);
        }
    }
}

void ptxd_centred_scales(const weight_tile *tile, int side, int centre, slice_scales *scales)
{
    ptx_val both = ptxd_lane_words(tile, side, 0, 1);
    for (unsigned i = 0; i < 2; i++) {
        scales->scale[i][0] = ptxd_half_to_float(both, i);
        scales->offset[i][0] = centre ? scales->scale[i][0] : NULL;
    }
    scales->outer_offset = ptx_f32(ptx_fn_of(both), -centre);
}

void ptxd_scales_and_minimums(const weight_tile *tile, int side, slice_scales *scales)
{
    ptx_val both = ptxd_lane_words(tile, side, 0, 2);
    for (unsigned i = 0; i < 2; i++) {
        scales->scale[i][0] = ptxd_half_to_float(ptx_elem(both, i), 0);
        scales->offset[i][0] = ptxd_half_to_float(ptx_elem(both, i), 1);
    }
}
