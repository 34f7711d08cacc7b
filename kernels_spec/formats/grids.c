/* What the formats share whose indices choose from a grid. */
#include "parts.h"

void ptxd_look_up_quartets(const weight_tile *tile, const codebook *grid, int side,
                           ptx_val words[HALVES])
{
    ptx_val indices[2] = {ptxd_two_pieces(tile, 0), ptxd_two_pieces(tile, 2)};
    for (unsigned half = 0; half < HALVES; half++)
        words[half] = ptx_load(
            ptxd_in_codebook(tile, grid, ptx_elem(indices[half / 8], half / 4 % 2 * 2 + side),
                             1U << 8 * (half % 4), ptx_u32(ptx_fn_of(tile->t), 0)),
            0);
}

/* ---- Groups of eight ---- */

void ptxd_arrange_index(bit_order *order, const codebook *grid, unsigned group, unsigned low,
                        unsigned low_bits, unsigned high, unsigned rest)
{
    const unsigned half = group / 2;
    unsigned top = bit_of_word(half / 8, group % 2 * 2 + half / 4 % 2, half % 4 * 8);
    for (unsigned bit = 0; 1U << bit < grid->count; bit++)
        move_bits(order, 256U << bit < grid->count ? rest++ : top++,
                  bit < low_bits ? low + bit : high + bit - low_bits, 1);
}

ptx_val ptxd_pair_words(const weight_tile *tile, int side, unsigned piece)
{
    weight_tile of_pair = *tile;
    of_pair.t = ptx_shr(tile->t, 1);
    return ptxd_lane_words(&of_pair, side, piece, 2);
}

void ptxd_look_up_groups(const weight_tile *tile, const codebook *grid, int side,
                         const ptx_val *rests, ptx_val nibbles[HALVES])
{
    const uint32_t span = grid->count / 256;
    ptx_val tops[2] = {ptxd_pair_words(tile, side, 0), ptxd_pair_words(tile, side, 1)};
    ptx_val own = ptx_mul(ptx_and(tile->t, 1), 2);
    for (unsigned half = 0; half < HALVES; half++) {
        ptx_val indices = ptx_elem(tops[half / 8], half / 4 % 2);
        uint32_t multipliers = 1U << 8 * (half % 4);
        if (rests) {
            indices = ptx_prmt(indices, ptx_and(rests[half / 4], (span - 1) * 0x01010101),
                               half % 4 < 2 ? 0x5140 : 0x7362);
            multipliers = (0x100 | span) << 16 * (half % 2);
        }
        ptx_val at = ptxd_in_codebook(tile, grid, indices, multipliers, own);
        nibbles[half] = ptx_cvt(PTX_U32, ptx_load(ptx_cast(PTX_U16, at), 0));
    }
}

/* ---- Signs ---- */

/* The fold leaves the parity in the top nibble of each 16 bits, with the spare bits added. */
static ptx_val with_parity(const weight_tile *tile, ptx_val pair)
{
    ptx_val folded = ptx_xor(ptx_elem(pair, 0), ptx_elem(pair, 1));
    folded = ptx_xor(folded, ptx_shl(folded, 8));
    folded = ptx_xor(folded, ptx_shl(folded, 4));
    return ptx_select(ptx_eq(ptx_and(tile->t, 1), 0), ptx_elem(pair, 0),
                      BITWISE(BIT_A ^ (BIT_B & BIT_C), ptx_elem(pair, 1), folded, 0xf000f000));
}

void ptxd_signs(const weight_tile *tile, int side, unsigned piece, bool has_parity, unsigned bit,
                ptx_val signs[HALVES])
{
    for (unsigned first = 0; first < HALVES; first += 8, piece++) {
        ptx_val word = has_parity ? with_parity(tile, ptxd_pair_words(tile, side, piece))
                                  : ptxd_lane_words(tile, side, piece, 1);
        for (unsigned i = 0; i < 8; i++) {
            const unsigned place = i / 4 * 16 + i % 4;
            signs[first + i] =
                place < bit ? ptx_shl(word, bit - place) : ptx_shr(word, place - bit);
        }
    }
}

ptx_val ptxd_spare_bits(const weight_tile *tile, int side, unsigned piece)
{
    return ptx_prmt(ptx_elem(ptxd_pair_words(tile, side, piece), 1),
                    ptx_elem(ptxd_pair_words(tile, side, piece + 1), 1), 0x7531);
}

void ptxd_arrange_signs_and_scale(bit_order *order, unsigned piece, unsigned slice, unsigned from)
{
    for (unsigned i = 0; i < 28; i++)
        move_bits(order, bit_of_sign(piece, SLICE_WEIGHTS * slice + i / 7 * 8 + i % 7), from + i,
                  1);
    for (unsigned i = 0; i < 4; i++)
        move_bits(order, bit_of_spare(piece, slice / 4, slice % 4, i), from + 28 + i, 1);
}

/* ---- Scales. One of s stands for (2s + 1) / 8. ---- */

void ptxd_spare_scales(const weight_tile *tile, int side, unsigned piece, slice_scales *scales)
{
    ptx_val own = ptx_shr(ptxd_spare_bits(tile, side, piece), ptx_mul(ptx_and(tile->t, 1), 16));
    for (unsigned i = 0; i < 2; i++)
        scales->scale[i][0] = ptxd_bits_to_float(own, 8 * i + 4, 4, -0.5);
    scales->outer = ptx_mul(
        ptxd_factor_at(tile, ptxd_tail(tile, side, (piece + 2) * PIECE_BYTES + 2), 0), 0.25);
}

void ptxd_half_scales(ptx_val nibbles, ptx_val factor, slice_scales *scales)
{
    for (unsigned i = 0; i < 4; i++)
        scales->scale[i / 2][i % 2] = ptxd_bits_to_float(nibbles, 4 * i, 4, -0.5);
    scales->outer = ptx_mul(factor, 0.25);
}

/* The levels are 8, 25 and 43. A sign chooses prmt's second word, which has their negatives. */
void ptxd_iq2_codes(const weight_tile *tile, const codebook *grid, int side, const ptx_val *rests,
                    bool has_parity, ptx_val codes[SLICES][4])
{
    ptx_val nibbles[HALVES], signs[HALVES], levels = held(tile, 0x2b1908);
    ptxd_look_up_groups(tile, grid, side, rests, nibbles);
    ptxd_signs(tile, side, 2, has_parity, 2, signs);
    for (unsigned half = 0; half < HALVES; half++)
        codes[half / 2][half % 2 * 2 + side] =
            ptx_prmt(levels, 0xd5e7f8, merge_bits(0x4444, signs[half], nibbles[half]));
}
