/* Q4_1: an f16 scale, an f16 minimum, and 32 nibbles. */
#include "parts.h"

static void codes(const weight_tile *tile, ptx_val out[SLICES][4])
{
    ptxd_nibble_codes(tile, 2, out);
}

const weight_format ptxd_format_q4_1 = {
    .id = PTX_FORMAT_Q4_1,
    .name = "q4_1",
    .block_weights = 32,
    .block_bytes = 20,
    .fields = {{0, 4}, {4, 16}},
    .kind = UNSIGNED_CODES,
    .codes = codes,
    .scales = ptxd_scales_and_minimums,
};
