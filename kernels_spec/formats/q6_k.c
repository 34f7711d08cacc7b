/* Q6_K: 256 nibbles, 256 pairs of top bits, a signed scale for each half of a slice, and an f16
 * factor. Codes are centred on 32. Four slices share 64 bytes of nibbles and 32 of top bits.
 *
 * In a tile, three of the four have their codes in the top six bits of bytes, two pieces apart, and
 * the fourth has two bits below each of those. */
#include "parts.h"

enum { TOP_BITS = 8, SCALES = 12 }; /* where they start, in pieces */
enum { BYTES = 210 };

/* With this bit flipped, a code at the top of its byte is signed, and centred on 0. */
#define SIGNS 0x80808080U

static void arrange(bit_order *order)
{
    for (unsigned e = 0; e < KBLOCK_WEIGHTS; e++) {
        const unsigned four = e / 128, slice = e / 32 % 4, byte = 8 * (e % 32);
        const unsigned nibble = bit_of_word(4 * four + slice % 2 * 2, 0, byte + slice / 2 * 4),
                       top = bit_of_word(TOP_BITS + 2 * four, 0, byte + 2 * slice);
        for (unsigned bit = 0; bit < 6; bit++)
            move_bits(order,
                      slice < 3 ? bit_of_word(6 * four + 2 * slice, 0, byte + 2 + bit)
                                : bit_of_word(6 * four + bit / 2 * 2, 0, byte + bit % 2),
                      bit < 4 ? nibble + bit : top + bit - 4, 1);
    }
}

static ptx_val masked(ptx_val word, uint32_t mask, uint32_t flips)
{
    return BITWISE((BIT_A & BIT_B) ^ BIT_C, word, mask, flips & mask);
}

/* The multiplier shares the work with the logic unit. */
static void take_codes(const weight_tile *tile, uint32_t flips, ptx_val out[SLICES][4])
{
    for (unsigned stored = 0; stored < 6; stored++) {
        const unsigned first = stored / 3 * 4, slice = stored % 3;
        ptx_val words = ptxd_two_pieces(tile, 2 * stored), *fourth = out[first + 3];
        for (unsigned i = 0; i < 4; i++) {
            ptx_val word = ptx_elem(words, i),
                    low = masked(word, 0x03030303, flips >> (2 + 2 * slice));
            out[first + slice][i] = flips ? masked(word, 0xfcfcfcfc, flips) : ptx_sub(word, low);
            fourth[i] = slice ? ptx_mad(low, 4 << 2 * slice, fourth[i]) : ptx_mul(low, 4);
        }
    }
}

static void codes(const weight_tile *tile, ptx_val out[SLICES][4])
{
    take_codes(tile, SIGNS, out);
}

static void raised_codes(const weight_tile *tile, ptx_val out[SLICES][4])
{
    take_codes(tile, 0, out);
}

/* With every other pair of top bits cleared, nothing but zeros comes below a code. */
static void unarranged_codes(const weight_tile *tile, ptx_val out[SLICES][4])
{
    for (unsigned first = 0; first < SLICES; first += 4) {
        ptx_val tops = ptxd_two_pieces(tile, TOP_BITS + first / 2);
        for (unsigned odd = 0; odd < 2; odd++) {
            ptx_val nibbles = ptxd_two_pieces(tile, first + 2 * odd);
            for (unsigned i = 0; i < 4; i++) {
                ptx_val word = ptx_elem(nibbles, i),
                        pairs = masked(ptx_elem(tops, i), 0x33333333U << 2 * odd, 0xaaaaaaaa);
                out[first + odd][i] =
                    merge_bits(0x3c3c3c3c, ptx_shl(word, 2), ptx_shl(pairs, 6 - 2 * odd));
                out[first + 2 + odd][i] =
                    merge_bits(0x3c3c3c3c, ptx_shr(word, 2), ptx_shl(pairs, 2 - 2 * odd));
            }
        }
    }
}

static void scales(const weight_tile *tile, int side, slice_scales *out)
{
    ptx_val bytes = ptxd_lane_words(tile, side, SCALES, 1);
    for (unsigned i = 0; i < 4; i++)
        out->scale[i / 2][i % 2] = ptxd_signed_byte(bytes, i);
    out->outer = ptxd_factor_at(tile, ptxd_tail(tile, side, BYTES), 0);
}

#define EITHER_WAY                                                                                 \
    .id = PTX_FORMAT_Q6_K, .name = "q6_k", .block_weights = 256, .block_bytes = BYTES,             \
    .fields = {{0, BYTES}}, .kind = SIGNED_CODES, .scales = scales, .code_shift = {2, 2},          \
    .half_scales = true

static const weight_format unarranged = {EITHER_WAY, .codes = unarranged_codes};
const weight_format ptxd_format_q6_k = {
    EITHER_WAY,     .arrange = arrange,           .unarranged = &unarranged,
    .codes = codes, .raised_codes = raised_codes, .integer_scales = true};
