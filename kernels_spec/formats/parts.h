/* What the formats' own files are made of. A `half` is one of a k-block's 16, and a `group` one of
 * its 32 runs of eight weights. */
#ifndef PTXGEN_KERNELS_SPEC_FORMATS_PARTS_H
#define PTXGEN_KERNELS_SPEC_FORMATS_PARTS_H

#include "format.h"

enum { HALVES = 2 * SLICES, GROUPS = 4 * SLICES };

/* ---- Arranging ---- */

static inline unsigned bit_of_word(unsigned piece, unsigned word, unsigned bit)
{
    return 8 * PIECE_BYTES * piece + 32 * word + bit;
}

static inline void move_bits(bit_order *order, unsigned to, unsigned from, unsigned count)
{
    for (unsigned i = 0; i < count; i++)
        order->from[to + i] = (uint16_t)(from + i);
}

/* ---- Bits and numbers (weight_tile.c) ---- */

/* A function of three words, bit by bit. Give it as an expression in these, of which ptxas would
 * often make two instructions. */
enum { BIT_A = 0xf0, BIT_B = 0xcc, BIT_C = 0xaa };
#define BITWISE(function, a, b, c)                                                                 \
    PTX_EVAL(ptx_fn_of(a), PTX_U32, "lop3.b32", a, b, c, (function)&0xff)

/* The bits of `chosen` where the mask has ones, and else those of `other`. */
static inline ptx_val merge_bits(uint32_t mask, ptx_val chosen, ptx_val other)
{
    return BITWISE((BIT_A & BIT_C) | (BIT_B & ~BIT_C), chosen, other, mask);
}

/* A constant that stays in a register. prmt takes one constant itself, and ptxas would set the
 * other anew before each use. It does not see that this product is 0. */
static inline ptx_val held(const weight_tile *tile, uint32_t constant)
{
    return ptx_dp4a(tile->t, 0x100, constant);
}

/* A word's signed byte as an f32; and some of its low 23 bits, less `zero`. */
ptx_val ptxd_signed_byte(ptx_val word, unsigned index);
ptx_val ptxd_bits_to_float(ptx_val word, unsigned first, unsigned count, double zero);
/* One of the two f16 in a word, as an f32. */
ptx_val ptxd_half_to_float(ptx_val word, unsigned index);

/* What lies at byte `at` of a tail. */
ptx_val ptxd_tail_field(const weight_tile *tile, ptx_val tail, ptx_type type, unsigned at);
/* The lane's own u8 or u16, of the four that lie from there on, as a u32. */
ptx_val ptxd_lane_field(const weight_tile *tile, ptx_val tail, ptx_type type, unsigned at);
/* The f16 there, as an f32. */
ptx_val ptxd_factor_at(const weight_tile *tile, ptx_val tail, unsigned at);
/* Of a tail of 8 bytes that has an f16 factor, and then twelve bits for each lane. */
ptx_val ptxd_twelve_bits(const weight_tile *tile, ptx_val tail, ptx_val *factor);

/* ---- Blocks of 32 (small_blocks.c), Q4_K and Q5_K, F16 and BF16 ---- */

void ptxd_nibble_codes(const weight_tile *tile, unsigned nibbles, ptx_val codes[SLICES][4]);
void ptxd_arrange_fifth_bits(bit_order *order, unsigned piece);
void ptxd_add_fifth_bits(const weight_tile *tile, unsigned first_piece, bool is_arranged,
                         ptx_val codes[SLICES][4]);
void ptxd_centred_scales(const weight_tile *tile, int side, int centre, slice_scales *scales);
void ptxd_scales_and_minimums(const weight_tile *tile, int side, slice_scales *scales);
void ptxd_six_bit_scales(const weight_tile *tile, int side, slice_scales *scales);
int ptxd_stored_terms(const weight_tile *tile, int side, unsigned half, ptx_val terms[2][2]);

/* ---- Nibbles that choose among 16 levels (levels.c) ---- */

/* They start at piece `first`. In GGUF, each `run` weights have their first half in low nibbles. */
void ptxd_arrange_nibbles(bit_order *order, unsigned first, unsigned run);
/* Their codes are the levels plus a centre; twice the levels, for the floats. */
enum { IQ4_CENTRE = 128, FP4_CENTRE = 16 };
void ptxd_iq4_codes(const weight_tile *tile, unsigned first, ptx_val codes[SLICES][4]);
void ptxd_fp4_codes(const weight_tile *tile, unsigned first, ptx_val codes[SLICES][4]);

/* ---- Indices into a grid (grids.c) ---- */

/* With an index for each four weights, of which there is a byte in pieces 0 to 3. */
static inline unsigned bit_of_quartet(unsigned four)
{
    return bit_of_word(four / 16, four % 4, four / 4 % 4 * 8);
}

/* The codebook's word for the lane in each half. */
void ptxd_look_up_quartets(const weight_tile *tile, const codebook *grid, int side,
                           ptx_val words[HALVES]);

/* With an index for each group, which a pair of lanes shares. A word of the grid has a nibble for
 * each weight. The index is the `low_bits` at `low` and those at `high`: this moves its top eight
 * to pieces 0 and 1, and the rest to `rest`. */
void ptxd_arrange_index(bit_order *order, const codebook *grid, unsigned group, unsigned low,
                        unsigned low_bits, unsigned high, unsigned rest);
/* The pair's two words of a piece. */
ptx_val ptxd_pair_words(const weight_tile *tile, int side, unsigned piece);
/* The lane's four nibbles in each half. Byte i of rests[j] has the rest of half 4j + i's index, in
 * its low bits; NULL if there is none. */
void ptxd_look_up_groups(const weight_tile *tile, const codebook *grid, int side,
                         const ptx_val *rests, ptx_val nibbles[HALVES]);

/* Signs take two pieces, where a lane's four of a half lie a nibble apart. */
static inline unsigned bit_of_sign(unsigned piece, unsigned weight)
{
    const unsigned half = weight / 16;
    return bit_of_word(piece + half / 8, weight / 4 % 4,
                       half / 4 % 2 * 16 + weight % 4 * 4 + half % 4);
}

/* For each half, a word with the lane's signs as bit `bit` of its low nibbles. `has_parity`: a
 * group's last sign is not stored, and makes their number even. */
void ptxd_signs(const weight_tile *tile, int side, unsigned piece, bool has_parity, unsigned bit,
                ptx_val signs[HALVES]);
/* That leaves a pair of lanes 16 spare bits: these are the high nibbles of a word's bytes. */
static inline unsigned bit_of_spare(unsigned piece, unsigned pair, unsigned byte, unsigned bit)
{
    return bit_of_sign(piece, 16 * (4 * byte + bit) + 8 * pair + 7);
}

ptx_val ptxd_spare_bits(const weight_tile *tile, int side, unsigned piece);
/* IQ2_XXS and IQ3_XXS: a slice has a word at `from`, with 28 signs and then its scale. The factor
 * is the tail. Like the next, it leaves `outer` at what a scale s, as s + 1/2, is multiplied by in
 * IQ2. */
void ptxd_arrange_signs_and_scale(bit_order *order, unsigned piece, unsigned slice, unsigned from);
void ptxd_spare_scales(const weight_tile *tile, int side, unsigned piece, slice_scales *scales);
/* IQ2_XS and IQ2_S: `nibbles` has the scales of the lane's four halves. */
void ptxd_half_scales(ptx_val nibbles, ptx_val factor, slice_scales *scales);
/* The three formats IQ2, whose signs are pieces 2 and 3. */
void ptxd_iq2_codes(const weight_tile *tile, const codebook *grid, int side, const ptx_val *rests,
                    bool has_parity, ptx_val codes[SLICES][4]);

/* IQ1_S and IQ1_M (iq1_s.c). A group has a nibble in piece 2: the rest of its index, and a bit
 * more.
 */
extern const codebook ptxd_iq1_grid;

static inline unsigned bit_of_iq1_nibble(unsigned group)
{
    const unsigned half = group / 2;
    return bit_of_word(2, group % 2 * 2 + half / 8, half % 4 * 8 + half / 4 % 2 * 4);
}

/* `stored` are the pair's words of that piece. */
void ptxd_look_up_iq1(const weight_tile *tile, int side, ptx_val stored, ptx_val nibbles[HALVES]);

#endif
