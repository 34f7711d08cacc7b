/* MXFP4: an f32's exponent for a scale, and 32 floats of four bits. A k-block's scales are its
 * tail. The exponent 0 counts as a scale of 0, and not of 2^-127. */
#include "parts.h"

enum { PITCH = 17 * SLICES };

static void arrange(bit_order *order)
{
    ptxd_arrange_nibbles(order, 0, 32);
}

static void codes(const weight_tile *tile, ptx_val out[SLICES][4])
{
    ptxd_fp4_codes(tile, 0, out);
}

/* E2M1 is an f16's sign, the two low bits of its exponent, and the top bit of its fraction. */
static void small_floats(const weight_tile *tile, ptx_val pairs[SLICES][4][2])
{
    for (unsigned slice = 0; slice < SLICES; slice += 2) {
        ptx_val words = ptxd_two_pieces(tile, slice);
        for (unsigned i = 0; i < 8; i++) {
            const unsigned which = i / 4;
            ptx_val nibbles = ptx_elem(words, i % 4), signs = which ? nibbles : ptx_shl(nibbles, 4),
                    sizes = which ? ptx_shr(nibbles, 3) : ptx_shl(nibbles, 1),
                    tops = ptx_or(ptx_and(signs, 0x80808080), ptx_and(sizes, 0x0e0e0e0e));
            for (unsigned half = 0; half < 2; half++)
                pairs[slice + i % 4 / 2][2 * half + i % 2][which] =
                    ptx_prmt(tops, 0, half ? 0x3424 : 0x1404);
        }
    }
}

static void scales(const weight_tile *tile, int side, slice_scales *out)
{
    ptx_val both = ptxd_lane_field(tile, ptxd_tail(tile, side, PITCH), PTX_U16, 0);
    for (unsigned i = 0; i < 2; i++)
        out->scale[i][0] = out->offset[i][0] =
            ptx_bitcast(PTX_F32, ptx_and(ptx_shl(both, 23 - 8 * i), 0x7f800000));
    out->outer_offset = ptx_f32(ptx_fn_of(both), -0.5 * FP4_CENTRE);
}

const weight_format ptxd_format_mxfp4 = {
    .id = PTX_FORMAT_MXFP4,
    .name = "mxfp4",
    .block_weights = 32,
    .block_bytes = 17,
    .fields = {{1, 16}, {0, 1}},
    .arrange = arrange,
    .kind = UNSIGNED_CODES,
    .codes = codes,
    .small_floats = small_floats,
    .scales = scales,
    .code_shift = {1, 1},
};
