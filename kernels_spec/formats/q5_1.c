/* Q5_1: an f16 scale, an f16 minimum, 32 fifth bits, and 32 nibbles. */
#include "parts.h"

static void arrange(bit_order *order)
{
    ptxd_arrange_fifth_bits(order, 2);
}

static void codes(const weight_tile *tile, ptx_val out[SLICES][4])
{
    ptxd_nibble_codes(tile, 4, out);
    ptxd_add_fifth_bits(tile, 2, true, out);
}

static void unarranged_codes(const weight_tile *tile, ptx_val out[SLICES][4])
{
    ptxd_nibble_codes(tile, 4, out);
    ptxd_add_fifth_bits(tile, 2, false, out);
}

#define EITHER_WAY                                                                                 \
    .id = PTX_FORMAT_Q5_1, .name = "q5_1", .block_weights = 32, .block_bytes = 24,                 \
    .fields = {{0, 4}, {4, 4}, {8, 16}}, .kind = UNSIGNED_CODES,                                   \
    .scales = ptxd_scales_and_minimums

static const weight_format unarranged = {EITHER_WAY, .codes = unarranged_codes};
const weight_format ptxd_format_q5_1 = {EITHER_WAY, .arrange = arrange, .unarranged = &unarranged,
                                        .codes = codes};
