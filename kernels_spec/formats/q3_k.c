/* Q3_K: 256 codes of three bits, centred on 4; a six-bit scale for each half of a slice, centred on
 * 32; and an f16 factor.
 *
 * In a tile, a byte has the codes of two slices in its top six bits. Three such bytes, two pieces
 * apart, have a fourth's six bits below those. The tail has 24 bits of scales for each lane. */
#include "parts.h"

enum { BYTES = 110, LOW_BITS = 32, SCALES = 96, FACTOR = 12 };

static void arrange(bit_order *order)
{
    for (unsigned e = 0; e < KBLOCK_WEIGHTS; e++) {
        const unsigned slice = e / 32, byte = 8 * (e % 32);
        const unsigned low = 8 * (LOW_BITS + 32 * (e / 128)) + byte + 2 * (slice % 4);
        for (unsigned bit = 0; bit < 3; bit++) {
            const unsigned of_six = 3 * (slice % 2) + bit;
            move_bits(order,
                      slice < 6 ? bit_of_word(slice / 2 * 2, 0, byte + 2 + of_six)
                                : bit_of_word(of_six / 2 * 2, 0, byte + of_six % 2),
                      bit < 2 ? low + bit : byte + slice, 1);
        }
    }
    for (unsigned half = 0; half < 2 * SLICES; half++) {
        for (unsigned bit = 0; bit < 6; bit++) {
            const unsigned t = half / 4, own = 6 * (half % 4) + bit;
            move_bits(order, 8 * SCALES + (own < 16 ? 16 * t + own : 48 + 8 * t + own),
                      8 * SCALES + (bit < 4 ? 8 * (half % 8) + half / 8 * 4 + bit
                                            : 60 + 8 * (half % 4) + half / 4 * 2 + bit),
                      1);
        }
    }
}

static void codes(const weight_tile *tile, ptx_val out[SLICES][4])
{
    ptx_val words[4][4];
    for (unsigned pair = 0; pair < 3; pair++) {
        ptx_val stored = ptxd_two_pieces(tile, 2 * pair);
        for (unsigned i = 0; i < 4; i++) {
            ptx_val raised = ptx_shl(words[pair][i] = ptx_elem(stored, i), 2 + 2 * pair);
            words[3][i] = pair ? merge_bits(0x0c0c0c0cU << 2 * pair, raised, words[3][i]) : raised;
        }
    }
    for (unsigned slice = 0; slice < SLICES; slice++)
        for (unsigned i = 0; i < 4; i++)
            out[slice][i] = ptx_and(words[slice / 2][i], slice % 2 ? 0xe0e0e0e0 : 0x1c1c1c1c);
}

static void scales(const weight_tile *tile, int side, slice_scales *out)
{
    ptx_val tail = ptxd_tail(tile, side, BYTES), low = ptxd_lane_field(tile, tail, PTX_U16, 0);
    ptx_val high = ptx_mad(ptxd_lane_field(tile, tail, PTX_U8, 8), 16, ptx_shr(low, 12));
    for (unsigned i = 0; i < 4; i++)
        out->scale[i / 2][i % 2] = out->offset[i / 2][i % 2] =
            ptxd_bits_to_float(i / 2 ? high : low, 6 * (i % 2), 6, 32);
    out->outer = ptxd_factor_at(tile, tail, FACTOR);
    out->outer_offset = ptx_mul(out->outer, -4);
}

const weight_format ptxd_format_q3_k = {
    .id = PTX_FORMAT_Q3_K,
    .name = "q3_k",
    .block_weights = 256,
    .block_bytes = BYTES,
    .fields = {{0, BYTES}},
    .arrange = arrange,
    .kind = UNSIGNED_CODES,
    .codes = codes,
    .scales = scales,
    .code_shift = {2, 5},
    .half_scales = true,
};
