/* IQ3_S: an f16 factor; for each four weights an index of nine bits into a grid of odd magnitudes,
 * and four signs; and a four-bit scale for each slice.
 *
 * In a tile, a lane has four words of indices, two of signs, and in the tail 16 ninth bits. */
#include "parts.h"

enum { BYTES = 110, INDICES = 2, NINTH_BITS = 66, SIGNS = 74, SCALES = 106 }; /* in GGUF */
enum { SIGN_PIECES = 4, TAIL = 96, TAIL_SCALES = 8, TAIL_FACTOR = 12 };

/* ggml's iq3s_grid (MIT licence, the ggml authors). Word i has entry i in its high nibbles, and
 * entry 256 + i in its low ones. A magnitude m is there as (m + 15) / 2, whose complement stands
 * for -m. */
static const uint32_t words[256] = {
    0x8a8c8a8b, 0x8a8c8b9a, 0x8a8c8bad, 0x8a8c8cd9, 0x8a8c8ffa, 0x8a8c9f8d, 0x8a8d989c, 0x8a8d99a9,
    0x8a8d9aca, 0x8a8d9bef, 0x8a8dac88, 0x8a8dad9b, 0x8a8dafd8, 0x8a8eb8b8, 0x8a8ec88a, 0x8a8ec8af,
    0x8a8ecad9, 0x8a8ecdfd, 0x8a8ede99, 0x8a8fd8bd, 0x8a8fe989, 0x8a8feaae, 0x8a8ffb98, 0x8a8ffccb,
    0x8a8ffdf8, 0x8b98888a, 0x8b988999, 0x8b9889ab, 0x8b9889cd, 0x8b98998f, 0x8b989a9a, 0x8b989bd9,
    0x8b98ab8b, 0x8b98abbd, 0x8b98acfa, 0x8b98bc9c, 0x8b98bcdf, 0x8b98cdc9, 0x8b98ee9b, 0x8b98efd9,
    0x8b99f8a9, 0x8ba9888b, 0x8ba9889d, 0x8ba989dc, 0x8ba98af9, 0x8ba99a8b, 0x8ba99cb8, 0x8ba99ee8,
    0x8ba9af9a, 0x8ba9afde, 0x8baab888, 0x8baab9ca, 0x8baacaa8, 0x8baacbda, 0x8baacbfc, 0x8baadd98,
    0x8babd8b9, 0x8babf988, 0x8babf9bc, 0x8bbb8ab9, 0x8bbb9a9b, 0x8bbb9adf, 0x8bbbab88, 0x8bbbaca9,
    0x8bbbbc9b, 0x8bbbbcbf, 0x8bbbbded, 0x8bbbcfcb, 0x8bbcd88b, 0x8bbcd9a9, 0x8bbce9fe, 0x8bbcfa9a,
    0x8bbcfbd9, 0x8bcc8d8a, 0x8bcc9eb8, 0x8bcc9efc, 0x8bcda899, 0x8bcda9c8, 0x8bcdb9aa, 0x8bcdca8d,
    0x8bcdcbba, 0x8bcddc9c, 0x8bcdfd8e, 0x8bdd8fab, 0x8bde89ce, 0x8bdeac89, 0x8bdfa8a9, 0x8bdfa8eb,
    0x8bdfbab8, 0x8bdfca9a, 0x8bdfcbdd, 0x8cd8c8f8, 0x8cd8e8ec, 0x8cd8f9ba, 0x8ce88ae8, 0x8ce89a9c,
    0x8ce89abf, 0x8ce8bb9a, 0x8ce8dca9, 0x8ce8fd98, 0x8cf88f88, 0x8cf988aa, 0x8cf988cf, 0x8cf9a989,
    0x8cf9a9ab, 0x8cf9aaea, 0x8cf9bbb8, 0x8cf9db8d, 0x8cf9dccb, 0x9c898d89, 0x9c898d9d, 0x9c8a88a9,
    0x9c8a88cb, 0x9c8a9988, 0x9c8a999d, 0x9c8a9ab9, 0x9c8a9bdb, 0x9c8a9cf8, 0x9c8aad8f, 0x9c8aaeaa,
    0x9c8abf98, 0x9c8bb8cc, 0x9c8bb9e9, 0x9c8bd9cb, 0x9c8bdae8, 0x9c8bea9a, 0x9c8bfba9, 0x9c9b8b8d,
    0x9c9c8898, 0x9c9c88ba, 0x9c9c8aec, 0x9c9c9b8f, 0x9c9c9cc8, 0x9c9caf99, 0x9c9db88d, 0x9c9db8bf,
    0x9c9dca99, 0x9c9dde8a, 0x9c9ed9ab, 0x9c9efb8c, 0x9c9efee8, 0x9caf8988, 0x9caf99ad, 0x9caf9bd8,
    0x9caf9cfb, 0x9cafad89, 0x9da8a8ca, 0x9da8b9a8, 0x9da8c98c, 0x9da8caba, 0x9da8dcd8, 0x9da8ec8c,
    0x9da8fcaf, 0x9db88d9a, 0x9db88ece, 0x9db88ffc, 0x9db99889, 0x9db998bb, 0x9db9a89d, 0x9db9a9fa,
    0x9db9ba89, 0x9db9bbca, 0x9db9cf9a, 0x9dbae8a8, 0x9dbaf989, 0x9dca8abb, 0x9dca8bd8, 0x9dca9bae,
    0x9dca9dcb, 0x9dcbb89a, 0x9dcbb8bf, 0x9dcbc9a8, 0x9dcbcaef, 0x9dcbdc8c, 0x9dcbddc9, 0x9ddb8e9d,
    0x9ddb9f8b, 0x9ddc98b9, 0x9ddca89c, 0x9ddcba88, 0x9ddcbbaa, 0x9ddcdc9e, 0x9deda98a, 0x9dedaace,
    0x9dedadf9, 0x9dedcdcb, 0x9deeccea, 0x9dff889a, 0x9dff88bc, 0x9dff9a8a, 0x9ef899a9, 0x9ef8a99b,
    0x9ef8b9dd, 0x9ef8cb99, 0x9ef8ebab, 0x9ef8fe88, 0xae898888, 0xae898a98, 0xae898abf, 0xae898edc,
    0xae8a89fa, 0xae8a9b8c, 0xae8a9caa, 0xae8a9dcd, 0xae8a9eea, 0xae8aaf98, 0xae8ba8b8, 0xae8ba9fc,
    0xae8bba89, 0xae8bbca8, 0xae8cca9d, 0xae8cccbb, 0xae8cceda, 0xae8dd888, 0xae8dd8ab, 0xae8debfc,
    0xae8dfe88, 0xae8ef8bd, 0xae8efcd8, 0xae9f8989, 0xae9f89ab, 0xaf989888, 0xaf9898bc, 0xaf9898ff,
    0xaf98aaa8, 0xaf98aada, 0xaf98bb9e, 0xaf98bcc8, 0xaf98cdac, 0xaf98de9a, 0xafa9889a, 0xafa989c9,
    0xafa98afc, 0xafa9ac9b, 0xafa9acbd, 0xafaab889, 0xafaab8fc, 0xafaac998, 0xafaad9be, 0xafaadaf9,
    0xafaafb98, 0xafaafdc9, 0xafbb888a, 0xafbb8baa, 0xafbb8bdd, 0xafbb9d9b, 0xafbca8a9, 0xafbca8cd,
    0xafbcb99b, 0xafbcbab8, 0xafbccda8, 0xafbdda8a, 0xafbdecea, 0xafce889a, 0xafce8bf9, 0xafcfa888,
};
static const codebook grid = {"iq3s_grid", words, 256};

static void arrange(bit_order *order)
{
    for (unsigned four = 0; four < KBLOCK_WEIGHTS / 4; four++) {
        move_bits(order, bit_of_quartet(four), 8 * (INDICES + four), 8);
        move_bits(order, 8 * TAIL + four % 4 * 16 + four / 4, 8 * NINTH_BITS + four, 1);
    }
    for (unsigned e = 0; e < KBLOCK_WEIGHTS; e++)
        move_bits(order, bit_of_word(SIGN_PIECES + e / 128, e / 4 % 4, e % 4 * 8 + 7 - e / 16 % 8),
                  8 * SIGNS + e, 1);
    move_bits(order, 8 * (TAIL + TAIL_SCALES), 8 * SCALES, 32);
    move_bits(order, 8 * (TAIL + TAIL_FACTOR), 0, 16);
}

/* The comment keeps the tests of a byte's bits together, and so ptxas makes one instruction of
 * them. */
static void choose_nibbles(ptx_val ninths, unsigned first, ptx_val entries[HALVES])
{
    ptx_comment(ptx_fn_of(ninths), "Ninth bits.");
    for (unsigned half = first; half < first + 8; half++)
        entries[half] = ptx_select(ptx_ne(ptx_and(ninths, 1U << half), 0),
                                   ptx_shl(entries[half], 4), entries[half]);
}

static void codes(const weight_tile *tile, ptx_val out[SLICES][4])
{
    ptx_val signs = ptxd_two_pieces(tile, SIGN_PIECES), entries[2][HALVES], ninths[2];
    for (int side = 0; side < 2; side++) {
        ptxd_look_up_quartets(tile, &grid, side, entries[side]);
        ninths[side] = ptxd_lane_field(tile, ptxd_tail(tile, side, BYTES), PTX_U16, 0);
    }
    for (unsigned i = 0; i < 4; i++)
        choose_nibbles(ninths[i % 2], i / 2 * 8, entries[i % 2]);
    ptx_comment(ptx_fn_of(signs), "Signs.");
    for (unsigned half = 0; half < HALVES; half++) {
        for (unsigned side = 0; side < 2; side++) {
            ptx_val on_top = ptx_shl(ptx_elem(signs, half / 8 * 2 + side), half % 8);
            out[half / 2][half % 2 * 2 + side] =
                BITWISE((BIT_A ^ BIT_B) & BIT_C, entries[side][half], ptx_prmt(on_top, 0, 0xba98),
                        0xf0f0f0f0);
        }
    }
}

/* A scale s stands for 2s + 1. */
static void scales(const weight_tile *tile, int side, slice_scales *out)
{
    ptx_val tail = ptxd_tail(tile, side, BYTES);
    ptx_val both = ptxd_lane_field(tile, tail, PTX_U8, TAIL_SCALES);
    for (unsigned i = 0; i < 2; i++)
        out->scale[i][0] = out->offset[i][0] = ptxd_bits_to_float(both, 4 * i, 4, -0.5);
    out->outer = ptxd_factor_at(tile, tail, TAIL_FACTOR);
    out->outer_offset = ptx_mul(out->outer, -30);
}

const weight_format ptxd_format_iq3_s = {
    .id = PTX_FORMAT_IQ3_S,
    .name = "iq3_s",
    .block_weights = 256,
    .block_bytes = BYTES,
    .fields = {{0, BYTES}},
    .arrange = arrange,
    .codebook = &grid,
    .kind = UNSIGNED_CODES,
    .codes = codes,
    .scales = scales,
    .integer_scales = true,
    .code_shift = {2, 2},
};
