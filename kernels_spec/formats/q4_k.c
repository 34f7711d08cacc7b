/* Q4_K: two f16 factors, twelve bytes with a six-bit scale and minimum for each slice, and 256
 * nibbles. Each 32 bytes of those hold an even slice low and the next one high. */
#include "parts.h"

static void unmasked_codes(const weight_tile *tile, ptx_val out[SLICES][4])
{
    for (unsigned slice = 0; slice < SLICES; slice += 2) {
        ptx_val words = ptxd_two_pieces(tile, 1 + slice);
        for (unsigned i = 0; i < 4; i++)
            out[slice][i] = out[slice + 1][i] = ptx_elem(words, i);
    }
}

/* High nibbles stay where they are. Low ones come by subtraction, which can run on the multiplier
 * while the logic unit is the busy one. */
void ptxd_mask_nibbles(ptx_val out[SLICES][4])
{
    for (unsigned slice = 0; slice < SLICES; slice += 2) {
        for (unsigned i = 0; i < 4; i++) {
            out[slice + 1][i] = ptx_and(out[slice][i], 0xf0f0f0f0);
            out[slice][i] = ptx_sub(out[slice][i], out[slice + 1][i]);
        }
    }
}

static void codes(const weight_tile *tile, ptx_val out[SLICES][4])
{
    unmasked_codes(tile, out);
    ptxd_mask_nibbles(out);
}

/* The bytes {scale 2t, scale 2t + 1, minimum 2t, minimum 2t + 1}. Slices 0 to 3 have their six bits
 * in words 1 and 2; slices 4 to 7 have two bits above those, and four in word 3. */
static ptx_val six_bit_fields(ptx_val header, ptx_val t)
{
    ptx_fn *k = ptx_fn_of(t);
    ptx_val pick = ptx_mad(ptx_and(t, 1), 0x2222, 0x5410);
    ptx_val late = ptx_select(ptx_ge(t, 2), ptx_u32(k, 0x0f0f0f0f), 0);
    ptx_val sixes = ptx_prmt(ptx_elem(header, 1), ptx_elem(header, 2), pick);
    ptx_val fours = ptx_prmt(ptx_elem(header, 3), ptx_shr(ptx_elem(header, 3), 4), pick);
    return ptx_or(ptx_and(ptx_shr(sixes, ptx_and(t, 2)), ptx_xor(late, 0x3f3f3f3f)),
                  ptx_and(fours, late));
}

void ptxd_six_bit_scales(const weight_tile *tile, int side, slice_scales *scales)
{
    ptx_val header = ptx_load_v4(ptxd_piece(tile, side, 0), 0);
    ptx_val fields = scales->bytes = six_bit_fields(header, tile->t);
    for (unsigned i = 0; i < 2; i++) {
        scales->scale[i][0] = ptxd_signed_byte(fields, i);
        scales->offset[i][0] = ptxd_signed_byte(fields, 2 + i);
    }
    scales->outer = ptxd_half_to_float(ptx_elem(header, 0), 0);
    scales->outer_offset = ptx_neg(ptxd_half_to_float(ptx_elem(header, 0), 1));
}

const weight_format ptxd_format_q4_k = {
    .id = PTX_FORMAT_Q4_K,
    .name = "q4_k",
    .block_weights = 256,
    .block_bytes = 144,
    .fields = {{0, 144}},
    .kind = UNSIGNED_CODES,
    .codes = codes,
    .unmasked_codes = unmasked_codes,
    .scales = ptxd_six_bit_scales,
    .integer_scales = true,
    .code_shift = {0, 4},
};
