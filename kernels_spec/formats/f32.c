/* F32: each weight goes to the tensor cores as two bf16, which keep 16 of its bits. */
#include "parts.h"

static ptx_val below_top_half(ptx_val word)
{
    return ptx_sub(ptx_bitcast(PTX_F32, word), ptx_bitcast(PTX_F32, ptx_and(word, 0xffff0000)));
}

static ptx_val floats(const weight_tile *tile, int side, unsigned half)
{
    ptx_val words = ptxd_lane_words(tile, side, 4 * half, 4), four[4];
    for (unsigned i = 0; i < 4; i++)
        four[i] = ptx_bitcast(PTX_F32, ptx_elem(words, i));
    return ptx_vec_of(four, 4);
}

static int terms(const weight_tile *tile, int side, unsigned half, ptx_val out[2][2])
{
    ptx_val words = ptxd_lane_words(tile, side, 4 * half, 4);
    for (unsigned i = 0; i < 2; i++) {
        ptx_val even = ptx_elem(words, 2 * i), odd = ptx_elem(words, 2 * i + 1);
        out[0][i] = ptx_prmt(even, odd, 0x7632);
        out[1][i] =
            ptx_bitcast(PTX_U32, ptx_pack(PTX_BF16X2, below_top_half(even), below_top_half(odd)));
    }
    return 2;
}

const weight_format ptxd_format_f32 = {
    .id = PTX_FORMAT_F32,
    .name = "f32",
    .block_weights = 1,
    .block_bytes = 4,
    .fields = {{0, 4}},
    .kind = BF16_TERMS,
    .terms = terms,
    .floats = floats,
};
