/* One weight tile times one k-block of all rows.
 *
 * Rounding a K-quant's scales and minimums to f16 would cost three times the error of all the rest.
 * But its scales are small integers, and so are their products with the codes. So the tensor cores
 * get those as they are, the minimums meet the slices' sums in one more mma, and the k-block's own
 * factors come last, in f32. Other formats go through halves.h. */
#include "kernels_spec/formats/halves.h"
#include "kernels_spec/formats/parts.h"
#include "pass.h"

#define WHOLE_SCALE 0x1p8 /* brings a scale of up to 128 near the top of f16's range */

static ptx_val multiply(ptx_val a, ptx_val b, ptx_val sums)
{
    ptx_fn *k = ptx_fn_of(a);
    ptx_val zero = ptx_f32(k, 0);
    return PTX_EVAL_VEC(k, PTX_F32, 4, "mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32", a, b,
                        sums ? sums : ptx_vec(zero, zero, zero, zero));
}

static ptx_val pair_of(ptx_val low, ptx_val high)
{
    return ptx_bitcast(PTX_U32, ptx_pack(PTX_F16X2, low, high));
}

/* Here the operand is mma's A, with a half of each slice in the rows from 8 on, and column j of B
 * picks slice j. A mean, unlike a sum, stays within f16's range. */
void ptxr_average_slices(const emitter *e, operand *x)
{
    ptx_fn *k = e->k;
    ptx_val own = ptx_add(ptx_div(e->lane, 4), fresh_zero(e));
    for (uint32_t group = 0; group < e->rows / ROW_GROUP; group++) {
        ptx_val sums = NULL, means[2];
        for (unsigned slice = 0; slice < SLICES; slice++) {
            const ptx_val *steps = &x->steps[group][2 * slice];
            ptx_val picks = ptx_select(ptx_eq(own, slice), 0x28002800, ptx_u32(k, 0));
            sums = multiply(ptx_vec(ptx_elem(steps[0], 0), ptx_elem(steps[0], 1),
                                    ptx_elem(steps[1], 0), ptx_elem(steps[1], 1)),
                            ptx_vec(picks, picks), sums);
        }
        for (unsigned i = 0; i < 2; i++)
            means[i] = ptx_add(ptx_elem(sums, i), ptx_elem(sums, 2 + i));
        ptx_val coarse = pair_of(means[0], means[1]);
        x->means[group] =
            ptx_vec(coarse, pair_of(ptx_sub(means[0], ptxd_half_to_float(coarse, 0)),
                                    ptx_sub(means[1], ptxd_half_to_float(coarse, 1))));
    }
}

/* A result is its sum times `outer`, plus that of the minimums times `outer_offset`. */
typedef struct converted_tile {
    half_tile halves;     /* unless its scales are integers */
    ptx_val scales[2][2]; /* if they are, for each side: of the lane's two slices, or of each one's
                             halves */
    ptx_val minimums;
    ptx_val outer[2], outer_offset[2];
} converted_tile;

/* Under the exponent of 2^15 a byte counts in 32s. Both of a lane's scales go in one shuffle. */
static void convert_with_minimums(const weight_format *format, const weight_tile *tile,
                                  converted_tile *c)
{
    ptx_fn *k = ptx_fn_of(tile->t);
    const double even = 1.0 / (1 << format->code_shift[0]),
                 odd = 1.0 / (1 << format->code_shift[1]);
    ptx_val minimums[2];
    for (int side = 0; side < 2; side++) {
        slice_scales s = {0};
        format->scales(tile, side, &s);
        ptx_val units = ptx_pack(PTX_F16X2, ptx_f32(k, even), ptx_f32(k, odd));
        c->scales[side][0] =
            s.bytes ? ptx_fma(ptx_bitcast(PTX_F16X2, ptx_prmt(s.bytes, 0x78, 0x4140)), units,
                              ptx_pack(PTX_F16X2, ptx_f32(k, -0x1p15 * even),
                                       ptx_f32(k, -0x1p15 * odd)))
                    : ptx_pack(PTX_F16X2, ptx_mul(s.scale[0][0], 32 * even),
                               ptx_mul(s.scale[1][0], 32 * odd));
        minimums[side] =
            s.bytes ? ptx_prmt(s.bytes, 0, 0x4342) : pair_of(s.offset[0][0], s.offset[1][0]);
        c->outer[side] = ptx_mul(s.outer, 0x1p24 / 32);
        c->outer_offset[side] = ptx_mul(s.outer_offset, (s.bytes ? 0x1p24 : 1) * SLICE_WEIGHTS);
    }
    c->minimums = ptx_vec(minimums[0], minimums[1], minimums[0], minimums[1]);
}

static void fragments_of(const converted_tile *c, unsigned first, unsigned count,
                         ptx_val *fragments)
{
    ptx_val codes[SLICES][4];
    const weight_format *format = c->halves.format;
    (format->unmasked_codes ? format->unmasked_codes : format->codes)(c->halves.tile, codes);
    for (unsigned step = first; step < first + count; step++) {
        ptx_val words[4];
        for (unsigned i = 0; i < 4; i++) {
            ptx_val scale = ptx_half(PTX_F16, ptxd_from_owner(c->scales[i % 2][0], step / 4 * 2),
                                     step / 2 % 2),
                    four = codes[step / 2][step % 2 * 2 + i % 2],
                    two = format->unmasked_codes
                              ? ptx_and(ptx_shr(four, i / 2 * 8),
                                        0x000f000f << format->code_shift[step / 2 % 2])
                              : two_codes(&c->halves, four, i / 2);
            words[i] = ptx_bitcast(
                PTX_U32, ptx_mul(ptx_bitcast(PTX_F16X2, two), ptx_pack(PTX_F16X2, scale, scale)));
        }
        fragments[step - first] = ptx_vec_of(words, 4);
    }
}

static void convert_centred(const weight_format *format, const weight_tile *tile, converted_tile *c)
{
    for (int side = 0; side < 2; side++) {
        slice_scales s = {0};
        format->scales(tile, side, &s);
        for (unsigned odd = 0; odd < 2; odd++)
            c->scales[side][odd] = ptx_mul(ptx_pack(PTX_F16X2, s.scale[odd][0], s.scale[odd][1]),
                                           WHOLE_SCALE / (1 << format->code_shift[odd]));
        c->outer[side] = ptx_mul(s.outer, 0x1p24 / WHOLE_SCALE);
    }
}

/* The scales of a slice's halves go in one shuffle. Codes are raised by 128, which the offsets take
 * off. */
static void centred_fragments(const converted_tile *c, unsigned first, unsigned count,
                              ptx_val *fragments)
{
    ptx_val codes[SLICES][4], scales[2] = {NULL, NULL}, offsets[2] = {NULL, NULL};
    c->halves.format->raised_codes(c->halves.tile, codes);
    for (unsigned step = first; step < first + count; step++) {
        const unsigned slice = step / 2, half = step % 2;
        ptx_val words[4];
        for (unsigned side = 0; side < 2; side++) {
            if (!half) {
                scales[side] = ptxd_from_owner(c->scales[side][slice % 2], slice);
                offsets[side] = ptx_mul(scales[side], -0x1p-17);
            }
            ptx_val four = codes[slice][2 * half + side];
            for (unsigned word = 0; word < 2; word++)
                words[2 * word + side] = ptx_bitcast(
                    PTX_U32, ptx_fma(ptx_bitcast(PTX_F16X2, two_codes(&c->halves, four, word)),
                                     twice(scales[side], half), twice(offsets[side], half)));
        }
        fragments[step - first] = ptx_vec_of(words, 4);
    }
}

static void convert_by_row(const weight_format *format, const weight_tile *tile,
                           const ptx_val exponents[2], converted_tile *c)
{
    ptx_val factors[2];
    for (unsigned side = 0; side < 2; side++) {
        ptx_val exponent = ptx_cvt(PTX_U32, ptx_load(exponents[side], 0));
        factors[side] = ptxd_row_factor(exponent);
        c->outer[side] = ptxd_row_inverse(exponent);
    }
    c->halves = ptxd_half_tile(format, tile, factors);
}

/* A tile of up to 8 rows has an odd step's weights on side 1, beside those of the step before. */
static void fold_steps(ptx_val *fragments, unsigned count)
{
    for (ptx_val *even = fragments; even < fragments + count; even += 2)
        even[0] = even[1] = ptx_vec(ptx_elem(even[0], 0), ptx_elem(even[1], 0),
                                    ptx_elem(even[0], 2), ptx_elem(even[1], 2));
}

/* One of mma's four results, from those of the even and the odd steps. The second may be NULL. */
static ptx_val sum_of_chains(const weight_tile *tile, const ptx_val chains[2], unsigned i)
{
    if (has_one_side(tile))
        return ptx_add(ptx_elem(chains[0], i % 2), ptx_elem(chains[1], 2 + i % 2));
    return scale_add(ptx_elem(chains[0], i), NULL, chains[1] ? ptx_elem(chains[1], i) : NULL);
}

static unsigned side_of(const weight_tile *tile, unsigned result)
{
    return has_one_side(tile) ? 0 : result / 2;
}

/* As registers allow. A warp's barrier keeps ptxas from starting on the next ones. */
static unsigned steps_at_once(const emitter *e)
{
    return e->rows == ROW_GROUP ? STEPS : STEPS / (ptx_sm(ptx_module_of(e->k)) < 90 ? 4 : 2);
}

static void multiply_scaled(const emitter *e, const weight_format *format, const weight_tile *tile,
                            const ptx_val exponents[2], const operand *x, ptx_val results[][4])
{
    const uint32_t groups = e->rows / ROW_GROUP;
    converted_tile c = {.halves = {format, .tile = tile}};
    const unsigned at_once = steps_at_once(e);
    /* Few warps do not hide the wait of each mma for the one before, and have registers to spare.
     */
    const unsigned chains = has_spare_registers(e) || has_one_side(tile) ? 2 : 1;
    ptx_val sums[MOST_ROWS / ROW_GROUP][2] = {0};
    if (format->integer_scales && !format->half_scales)
        convert_with_minimums(format, tile, &c);
    else if (format->integer_scales)
        convert_centred(format, tile, &c);
    else
        convert_by_row(format, tile, exponents, &c);
    c.halves.is_crossed = true;
    for (unsigned first = 0; first < STEPS; first += at_once) {
        ptx_val fragments[STEPS];
        if (first)
            ptx_sync_warp(e->k);
        if (c.minimums)
            fragments_of(&c, first, at_once, fragments);
        else if (c.scales[0][0])
            centred_fragments(&c, first, at_once, fragments);
        else
            ptxd_fragments(&c.halves, first, at_once, fragments);
        if (has_one_side(tile))
            fold_steps(fragments, at_once);
        for (unsigned step = 0; step < at_once; step++)
            for (uint32_t group = 0; group < groups; group++)
                sums[group][step % chains] = multiply(
                    fragments[step], x->steps[group][first + step], sums[group][step % chains]);
    }
    for (uint32_t group = 0; group < groups; group++) {
        ptx_val offsets = c.minimums ? multiply(c.minimums, x->means[group], NULL) : NULL;
        for (unsigned i = 0; i < 4; i++) {
            const unsigned side = side_of(tile, i);
            results[group][i] = scale_add(
                sum_of_chains(tile, sums[group], i), c.outer[side],
                offsets ? ptx_mul(ptx_elem(offsets, 2 * side + i % 2), c.outer_offset[side])
                        : NULL);
        }
    }
}

/* These go to the tensor cores as they are, and each slice's sums are scaled. */
static void multiply_small_floats(const emitter *e, const weight_format *format,
                                  const weight_tile *tile, const operand *x, ptx_val results[][4])
{
    ptx_val pairs[SLICES][4][2];
    slice_scales s[2] = {0};
    for (int side = 0; side < 2; side++)
        format->scales(tile, side, &s[side]);
    for (unsigned slice = 0; slice < SLICES; slice++) {
        ptx_val fragments[2], scales[2];
        if (2 * slice % steps_at_once(e) == 0) {
            weight_tile later = *tile;
            if (slice) /* it adds 0, but keeps ptxas from doing all slices at once, which spills */
                later.start = ptx_offset(
                    tile->start, ptx_min(ptx_bitcast(PTX_U32, results[e->rows / ROW_GROUP - 1][3]),
                                         fresh_zero(e)));
            format->small_floats(&later, pairs);
        }
        for (size_t i = 0; i < 2; i++) {
            ptx_val(*sides)[2] = pairs[slice] + 2 * i;
            fragments[i] = ptx_vec(sides[0][0], sides[1][0], sides[0][1], sides[1][1]);
            scales[i] = ptxd_from_owner(s[i].scale[slice % 2][0], slice);
        }
        if (has_one_side(tile))
            fold_steps(fragments, 2);
        for (uint32_t group = 0; group < e->rows / ROW_GROUP; group++) {
            const ptx_val *steps = &x->steps[group][2 * slice];
            ptx_val sums = multiply(fragments[0], steps[0], NULL);
            if (has_one_side(tile))
                sums = ptx_vec(ptx_elem(sums, 2), ptx_elem(sums, 3), ptx_elem(sums, 0),
                               ptx_elem(sums, 1));
            sums = multiply(fragments[1], steps[1], sums);
            for (unsigned i = 0; i < 4; i++)
                results[group][i] = scale_add(ptx_elem(sums, has_one_side(tile) ? 2 + i % 2 : i),
                                              scales[side_of(tile, i)], results[group][i]);
        }
    }
    for (uint32_t i = 0; i < 4 * e->rows / ROW_GROUP; i++)
        results[i / 4][i % 4] = ptx_mul(results[i / 4][i % 4], SMALL_FLOAT_UNIT);
}

void ptxr_multiply_tile(const emitter *e, const weight_format *format, const weight_tile *tile,
                        const ptx_val exponents[2], const operand *x, const ptx_var *results)
{
    ptx_val sums[MOST_ROWS / ROW_GROUP][4] = {0};
    if (format->small_floats)
        multiply_small_floats(e, format, tile, x, sums);
    else
        multiply_scaled(e, format, tile, exponents, x, sums);
    for (uint32_t group = 0; group < e->rows / ROW_GROUP; group++)
        for (unsigned i = 0; i < 4; i++)
            ptx_set(e->k, ptx_var_elem(results[group], i),
                    scale_add(sums[group][i], x->scales[group][i % 2], NULL));
}
