/* Q4_0: an f16 scale, and 32 nibbles that are centred on 8. */
#include "parts.h"

static void codes(const weight_tile *tile, ptx_val out[SLICES][4])
{
    ptxd_nibble_codes(tile, 1, out);
}

static void scales(const weight_tile *tile, int side, slice_scales *out)
{
    ptxd_centred_scales(tile, side, 8, out);
}

const weight_format ptxd_format_q4_0 = {
    .id = PTX_FORMAT_Q4_0,
    .name = "q4_0",
    .block_weights = 32,
    .block_bytes = 18,
    .fields = {{0, 2}, {2, 16}},
    .kind = UNSIGNED_CODES,
    .codes = codes,
    .scales = scales,
};
