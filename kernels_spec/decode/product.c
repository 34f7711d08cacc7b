#include "product.h"

#include <string.h>

/* The largest value whose coarse byte still fits once the fine one is signed. It fits an f16 too.
 */
static const double full_scale = 127 * 256;
/* Added to a float, this leaves its rounded value, plus 128, in the low bits. */
static const double rounding_bias = 0x1.8p23 + 128;
static const uint32_t rounding_bias_bits = 0x4b400080;

/* The bits of the largest magnitude, and at least those of 2^-100. A NaN counts as the largest, and
 * so reaches the result. */
static ptx_val largest_bits(const ptx_val x[8])
{
    ptx_val sizes[8];
    for (int i = 0; i < 8; i++)
        sizes[i] = ptx_abs(x[i]);
    for (int count = 4; count; count /= 2)
        for (int i = 0; i < count; i++)
            sizes[i] =
                PTX_EVAL(ptx_fn_of(x[0]), PTX_F32, "max.NaN.f32", sizes[i], sizes[count + i]);
    return ptx_max(ptx_bitcast(PTX_U32, sizes[0]), 27 << 23);
}

/* A lane has both planes of slice g. B's k-block g wants one plane, of that slice and of its
 * neighbour: even k-blocks the coarse plane and odd k-blocks the fine one. */
static void trade_planes(ptx_val coarse, ptx_val fine, ptx_val lane, ptx_val *even, ptx_val *odd)
{
    ptx_val has_odd = ptx_ne(ptx_and(lane, 4), 0);
    ptx_val traded = ptx_shfl_xor(ptx_select(has_odd, coarse, fine), 4);
    *even = ptx_select(has_odd, traded, coarse);
    *odd = ptx_select(has_odd, fine, traded);
}

/* Of `count` rounded values in each of a slice's four lanes. */
static ptx_val sum_of(const ptx_val *rounded, unsigned count, ptx_val step)
{
    ptx_val own[8] = {0};
    for (unsigned i = 0; i < count; i++)
        own[i] = rounded[i];
    ptx_val total =
        across_lanes(PTX_ADD, ptx_sub(fold(PTX_ADD, own, count), count * rounding_bias_bits), 4);
    return ptx_mul(ptx_cvt(PTX_F32, ptx_bitcast(PTX_S32, total)), step);
}

/* 16-bit integers, with a step for each slice. */
static void quantise(activations *out, const ptx_val x[8], ptx_val lane)
{
    ptx_val top = ptx_bitcast(PTX_F32, across_lanes(PTX_MAX, largest_bits(x), 4));
    ptx_val steps = ptx_mul(ptx_fast_rcp(top), full_scale), step = ptx_mul(top, 1 / full_scale);
    ptx_val q[8];
    for (int i = 0; i < 8; i++)
        q[i] = ptx_bitcast(PTX_U32, ptx_fma(x[i], steps, rounding_bias));

    for (size_t half = 0; half < 2; half++) {
        const ptx_val *four = q + 4 * half;
        ptx_val low = ptx_prmt(four[0], four[1], 0x5140), high = ptx_prmt(four[2], four[3], 0x5140);
        ptx_val planes[2];
        trade_planes(ptx_prmt(low, high, 0x7632), ptx_xor(ptx_prmt(low, high, 0x5410), 0x80808080),
                     lane, &planes[0], &planes[1]);
        for (unsigned slice = 0; slice < SLICES; slice++)
            out->bytes[slice][half] =
                ptx_select(ptx_eq(ptx_shr(lane, 3), slice / 2), planes[slice % 2], 0);
    }

    ptx_val sum = sum_of(q, 8, step), half_sums[2] = {sum_of(q, 4, step), sum_of(q + 4, 4, step)};
    for (int odd = 0; odd < 2; odd++) {
        ptx_val holder = ptx_mad(out->t, 8, 4 * odd);
        out->step[odd][0] = ptx_shfl(step, holder);
        for (int i = 1; i < CODE_SHIFTS; i++)
            out->step[odd][i] = ptx_mul(out->step[odd][0], 1.0 / (1 << i));
        out->sum[odd] = ptx_shfl(sum, holder);
        for (int half = 0; half < 2; half++)
            out->half_sum[odd][half] = ptx_shfl(half_sums[half], holder);
    }
}

/* Two 16-bit floats for each value, with one step for the k-block. */
static void split_into_terms(activations *out, const ptx_val x[8], ptx_val lane)
{
    ptx_val top = ptx_bitcast(PTX_F32, ptx_redux(PTX_MAX, largest_bits(x)));
    ptx_val steps = ptx_mul(ptx_fast_rcp(top), full_scale);
    out->term_step = ptx_mul(top, 1 / full_scale);
    for (int bf16 = 0; bf16 < 2; bf16++) {
        const ptx_type pair = bf16 ? PTX_BF16X2 : PTX_F16X2;
        for (int i = 0; i < 8; i += 2) {
            ptx_val a = ptx_mul(x[i], steps), b = ptx_mul(x[i + 1], steps);
            ptx_val coarse = ptx_pack(pair, a, b);
            ptx_val fine = ptx_pack(pair, ptx_sub(a, ptx_half(PTX_F32, coarse, 0)),
                                    ptx_sub(b, ptx_half(PTX_F32, coarse, 1)));
            trade_planes(ptx_bitcast(PTX_U32, coarse), ptx_bitcast(PTX_U32, fine), lane,
                         &out->terms[bf16][0][i / 4][i / 2 % 2],
                         &out->terms[bf16][1][i / 4][i / 2 % 2]);
        }
    }
}

activations ptxd_activations(const ptx_val x[8], ptx_val lane)
{
    activations out = {.t = ptx_and(lane, 3)};
    memcpy(out.values, x, sizeof out.values);
    quantise(&out, x, lane);
    split_into_terms(&out, x, lane);
    return out;
}

/* One mma takes two halves, whether of one slice or of two. */
typedef struct slice_half {
    size_t slice, half;
} slice_half;

static ptx_val add_halves(const weight_format *format, const tile_codes *weights,
                          const activations *x, const slice_half two[2], ptx_val sums)
{
    ptx_val codes[4], bytes[2];
    for (size_t i = 0; i < 4; i++)
        codes[i] = weights->codes[two[i / 2].slice][2 * two[i / 2].half + i % 2];
    for (size_t i = 0; i < 2; i++)
        bytes[i] = x->bytes[two[i].slice][two[i].half];
    return PTX_EVAL_VEC(ptx_fn_of(sums), PTX_S32, 4,
                        format->kind == SIGNED_CODES
                            ? "mma.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32"
                            : "mma.sync.aligned.m16n8k32.row.col.s32.u8.s8.s32",
                        ptx_vec_of(codes, 4), ptx_vec_of(bytes, 2), sums);
}

/* The exact sums of the even or the odd slices: of one half where halves have scales of their own,
 * else of both. An mma has the same half of two slices, so that B's registers pair alike for
 * both kinds. Only codes that are stored as bytes stay as they are loaded, slice by slice. */
static ptx_val integer_sums(const weight_format *format, const tile_codes *weights,
                            const activations *x, unsigned odd, size_t half)
{
    const bool are_bytes = !format->half_scales && format->block_bytes > format->block_weights;
    ptx_val zero = ptx_s32(ptx_fn_of(x->t), 0), sums = ptx_vec(zero, zero, zero, zero);
    for (size_t i = 0; i < (format->half_scales ? 2U : 4U); i++) {
        const size_t slice = odd + i % 2 * 4, own = half + i / 2;
        const slice_half crossed[2] = {{slice, own}, {slice + 2, own}},
                         whole[2] = {{odd + 2 * i, 0}, {odd + 2 * i, 1}};
        sums = add_halves(format, weights, x, are_bytes ? whole : crossed, sums);
    }
    return sums;
}

static void multiply_codes(const weight_format *format, const tile_codes *weights,
                           const activations *x, ptx_val shares[2])
{
    const unsigned halves = format->half_scales ? 2 : 1;
    ptx_val sums[2][2];
    for (unsigned odd = 0; odd < 2; odd++)
        for (unsigned half = 0; half < halves; half++)
            sums[odd][half] = integer_sums(format, weights, x, odd, half);

    const bool is_folded = has_one_side(weights->tile);
    for (unsigned side = 0; side < 2U - is_folded; side++) {
        const slice_scales s = weights->scales[side];
        ptx_val scaled = NULL, offsets = NULL;
        for (unsigned odd = 0; odd < 2; odd++) {
            ptx_val slice = NULL;
            for (unsigned half = 0; half < halves; half++) {
                ptx_val planes = sums[odd][half];
                const unsigned coarse = 2 * (is_folded ? odd : side);
                ptx_val sum = ptx_mad(ptx_elem(planes, coarse), 256, ptx_elem(planes, coarse + 1));
                slice = scale_add(ptx_cvt(PTX_F32, sum), s.scale[odd][half], slice);
                if (s.offset[odd][half])
                    offsets = scale_add(s.offset[odd][half],
                                        halves > 1 ? x->half_sum[odd][half] : x->sum[odd], offsets);
            }
            scaled = scale_add(slice, x->step[odd][format->code_shift[odd]], scaled);
        }
        shares[side] =
            scale_add(scaled, s.outer, offsets ? scale_add(offsets, s.outer_offset, NULL) : NULL);
    }
}

/* B is not zeroed here, which would take 32 registers. Each pair of slices has sums of its own
 * instead, of which a lane keeps those that are right in its k-blocks. */
static void multiply_terms(const weight_format *format, const weight_tile *tile,
                           const activations *x, ptx_val shares[2])
{
    const bool bf16 = format->kind == BF16_TERMS;
    const char *mma = bf16 ? "mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32"
                           : "mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32";
    ptx_fn *k = ptx_fn_of(x->t);
    ptx_val zero = ptx_f32(k, 0);
    shares[0] = shares[1] = zero;
    for (unsigned pair = 0; pair < SLICES / 2; pair++) {
        ptx_val sums = ptx_vec(zero, zero, zero, zero);
        for (unsigned half = 0; half < 4; half++) {
            ptx_val upper[2][2], lower[2][2];
            int count = format->terms(tile, 0, 4 * pair + half, upper);
            format->terms(tile, 1, 4 * pair + half, lower);
            for (int i = 0; i < count; i++)
                sums = PTX_EVAL_VEC(k, PTX_F32, 4, mma,
                                    ptx_vec(upper[i][0], lower[i][0], upper[i][1], lower[i][1]),
                                    ptx_vec_of(x->terms[bf16][half / 2][half % 2], 2), sums);
        }
        for (unsigned side = 0; side < 2; side++)
            shares[side] = ptx_select(
                ptx_eq(x->t, pair), ptx_add(ptx_elem(sums, 2 * side), ptx_elem(sums, 2 * side + 1)),
                shares[side]);
    }
    for (int side = 0; side < 2; side++)
        shares[side] = ptx_mul(shares[side], x->term_step);
}

/* A router has a row or two in each block, and is waited for by all. */
static ptx_val multiply_floats(const tile_codes *weights, const activations *x)
{
    ptx_val result = NULL;
    for (uint32_t row = 0; row < weights->tile->most_rows; row++) {
        ptx_val halves[2] = {NULL, NULL};
        for (unsigned i = 0; i < 8; i++)
            halves[i / 4] = scale_add(ptx_elem(weights->floats[row][i / 4], i % 4), x->values[i],
                                      halves[i / 4]);
        ptx_val sum = across_lanes(PTX_ADD, ptx_add(halves[0], halves[1]), WARP);
        result = row ? ptx_select(ptx_eq(weights->tile->row[0], row), sum, result) : sum;
    }
    return result;
}

/* A tile of up to 8 rows has an odd slice's codes on side 1, beside those of the slice before. */
static void fold_slices(ptx_val codes[SLICES][4])
{
    for (unsigned even = 0; even < SLICES; even += 2) {
        for (unsigned i = 0; i < 4; i += 2) {
            codes[even][i + 1] = codes[even + 1][i + 1] = codes[even + 1][i];
            codes[even + 1][i] = codes[even][i];
        }
    }
}

tile_codes ptxd_codes_of(const weight_format *format, const weight_tile *tile, codes_form wish)
{
    const bool can_pack = format->unmasked_codes && !has_one_side(tile);
    tile_codes weights = {tile, .form = can_pack ? wish : READY_CODES};
    for (uint32_t i = 0; format->floats && tile->most_rows <= FEW_ROWS && i < 2 * tile->most_rows;
         i++) {
        weight_tile own = *tile;
        own.row[0] = ptx_min(ptx_sub(tile->rows, 1), i / 2);
        own.t = ptx_mad(ptx_div(tile->matrix_lane, 4), 8, tile->t);
        weights.floats[i / 2][i % 2] = format->floats(&own, 0, i % 2);
    }
    if (format->terms)
        return weights;
    (weights.form == PACKED_CODES ? format->unmasked_codes : format->codes)(tile, weights.codes);
    if (has_one_side(tile))
        fold_slices(weights.codes);
    for (int side = 0; side < 2; side++)
        format->scales(tile, side, &weights.scales[side]);
    return weights;
}

ptx_val ptxd_product(const weight_format *format, tile_codes *weights, const activations *x)
{
    if (weights->form == PACKED_CODES)
        ptxd_mask_nibbles(weights->codes);
    weights->form = READY_CODES;
    if (weights->floats[0][0])
        return multiply_floats(weights, x);
    ptx_val shares[2] = {NULL, NULL};
    if (format->terms)
        multiply_terms(format, weights->tile, x, shares);
    else
        multiply_codes(format, weights, x, shares);
    if (has_one_side(weights->tile))
        return across_lanes(PTX_ADD, shares[0], 4);
    ptx_val odd = ptx_ne(ptx_and(x->t, 1), 0);
    ptx_val pair = ptx_add(ptx_select(odd, shares[1], shares[0]),
                           ptx_shfl_xor(ptx_select(odd, shares[0], shares[1]), 1));
    return ptx_add(pair, ptx_shfl_xor(pair, 2));
}

void ptxd_keep_sum(ptx_val condition, ptx_val adds, ptx_val sum, ptx_val value)
{
    ptx_fn *k = ptx_fn_of(sum);
    if (adds) {
        ptx_var before = ptx_var_from(k, ptx_f32(k, 0));
        ptx_guard(k, ptx_and(condition, adds));
        ptx_set(k, before, ptx_load(sum, 0));
        value = ptx_add(value, before);
    }
    ptx_guard(k, condition);
    ptx_store(k, sum, 0, value);
}
