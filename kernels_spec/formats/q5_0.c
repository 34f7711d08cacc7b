/* Q5_0: an f16 scale, 32 fifth bits, and 32 nibbles; codes are centred on 16. */
#include "parts.h"

static void arrange(bit_order *order)
{
    ptxd_arrange_fifth_bits(order, 1);
}

static void codes(const weight_tile *tile, ptx_val out[SLICES][4])
{
    ptxd_nibble_codes(tile, 3, out);
    ptxd_add_fifth_bits(tile, 1, true, out);
}

static void unarranged_codes(const weight_tile *tile, ptx_val out[SLICES][4])
{
    ptxd_nibble_codes(tile, 3, out);
    ptxd_add_fifth_bits(tile, 1, false, out);
}

static void scales(const weight_tile *tile, int side, slice_scales *out)
{
    ptxd_centred_scales(tile, side, 16, out);
}

#define EITHER_WAY                                                                                 \
    .id = PTX_FORMAT_Q5_0, .name = "q5_0", .block_weights = 32, .block_bytes = 22,                 \
    .fields = {{0, 2}, {2, 4}, {6, 16}}, .kind = UNSIGNED_CODES, .scales = scales

static const weight_format unarranged = {EITHER_WAY, .codes = unarranged_codes};
const weight_format ptxd_format_q5_0 = {EITHER_WAY, .arrange = arrange, .unarranged = &unarranged,
                                        .codes = codes};
