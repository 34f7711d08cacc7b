/* IQ4_XS: an f16 factor, a six-bit scale for each slice that is centred on 32, and 256 nibbles with
 * the levels of IQ4_NL. */
#include "parts.h"

enum { BYTES = 136, TAIL = 8 * 128 };

/* The scales' two high bits and four low ones are joined. */
static void arrange(bit_order *order)
{
    ptxd_arrange_nibbles(order, 0, 32);
    for (unsigned slice = 0; slice < SLICES; slice++) {
        move_bits(order, TAIL + 16 + 6 * slice, TAIL + 32 + 4 * slice, 4);
        move_bits(order, TAIL + 20 + 6 * slice, TAIL + 16 + 2 * slice, 2);
    }
}

static void codes(const weight_tile *tile, ptx_val out[SLICES][4])
{
    ptxd_iq4_codes(tile, 0, out);
}

static void scales(const weight_tile *tile, int side, slice_scales *out)
{
    ptx_val own = ptxd_twelve_bits(tile, ptxd_tail(tile, side, BYTES), &out->outer);
    for (unsigned i = 0; i < 2; i++)
        out->scale[i][0] = out->offset[i][0] = ptxd_bits_to_float(own, 6 * i, 6, 32);
    out->outer_offset = ptx_mul(out->outer, -IQ4_CENTRE);
}

const weight_format ptxd_format_iq4_xs = {
    .id = PTX_FORMAT_IQ4_XS,
    .name = "iq4_xs",
    .block_weights = 256,
    .block_bytes = BYTES,
    .fields = {{8, 128}, {0, 8}},
    .arrange = arrange,
    .kind = UNSIGNED_CODES,
    .codes = codes,
    .scales = scales,
};
