/* A code alone in the low byte of an f16 is a subnormal number, so one fma makes two weights of two
 * codes, with no conversion. */
#include "halves.h"

enum { BIAS = 127, TOP_EXPONENT = 14 };

/* Of one half of one of the lane's slices: what multiplies the subnormal code, and what is added.
 */
static void scale_and_offset(const weight_format *format, const slice_scales *s, unsigned odd,
                             unsigned half, ptx_val factor, ptx_val out[2])
{
    const double per_code = 1.0 / (1U << format->code_shift[odd]);
    ptx_val outer = s->outer ? ptx_mul(s->outer, factor) : factor, offset = s->offset[odd][half];
    out[0] = ptx_mul(s->scale[odd][half], ptx_mul(outer, 0x1p24 * per_code));
    out[1] = ptx_f32(ptx_fn_of(factor), 0);
    if (offset)
        out[1] = ptx_mul(offset, s->outer_offset ? ptx_mul(s->outer_offset, factor) : factor);
    if (format->kind == SIGNED_CODES)
        out[1] = offset ? ptx_fma(out[0], -0x1p-17, out[1]) : ptx_mul(out[0], -0x1p-17);
}

/* The lane's four weights of a step, in a format of bf16 terms. */
static ptx_val floats_of(const weight_format *format, const weight_tile *tile, int side,
                         unsigned step)
{
    if (format->floats)
        return format->floats(tile, side, step);
    ptx_val terms[2][2], four[4];
    format->terms(tile, side, step, terms);
    for (unsigned i = 0; i < 4; i++)
        four[i] = ptx_half(PTX_F32, ptx_bitcast(PTX_BF16X2, terms[0][i / 2]), i % 2);
    return ptx_vec_of(four, 4);
}

ptx_val ptxd_magnitude(const weight_format *format, const weight_tile *tile)
{
    ptx_fn *k = ptx_fn_of(tile->t);
    ptx_val largest = ptx_f32(k, 0), both[2];
    for (unsigned step = 0; format->kind == BF16_TERMS && step < STEPS; step++) {
        ptx_val four = floats_of(format, tile, 0, step);
        for (unsigned i = 0; i < 4; i++)
            largest = ptx_max(largest, ptx_abs(ptx_elem(four, i)));
    }
    if (format->terms)
        return largest;
    slice_scales s = {0};
    format->scales(tile, 0, &s);
    for (unsigned i = 0; i < (format->half_scales ? 4U : 2U); i++) {
        scale_and_offset(format, &s, i % 2, i / 2, ptx_f32(k, 1), both);
        largest = ptx_max(largest, ptx_max(ptx_abs(both[0]), ptx_abs(both[1])));
    }
    return largest;
}

/* Its bounds keep every product with it finite and normal. */
ptx_val ptxd_row_exponent(const weight_format *format, ptx_val magnitude)
{
    if (format->kind == F16_TERMS)
        return ptx_u32(ptx_fn_of(magnitude), BIAS);
    ptx_val exponent = ptx_shr(ptx_bitcast(PTX_U32, magnitude), 23);
    return ptx_sub(2 * BIAS + TOP_EXPONENT, ptx_max(exponent, format->terms ? 16 : BIAS - 50));
}

ptx_val ptxd_row_factor(ptx_val exponent)
{
    return ptx_bitcast(PTX_F32, ptx_shl(exponent, 23));
}

ptx_val ptxd_row_inverse(ptx_val exponent)
{
    return ptxd_row_factor(ptx_sub(2 * BIAS, exponent));
}

half_tile ptxd_half_tile(const weight_format *format, const weight_tile *tile,
                         const ptx_val factors[2])
{
    half_tile h = {format, tile, .factors = {factors[0], factors[1]}};
    for (int side = 0; !format->terms && side < 2; side++) {
        slice_scales s = {0};
        format->scales(tile, side, &s);
        for (unsigned i = 0; i < (format->half_scales ? 4U : 2U); i++) {
            ptx_val both[2];
            scale_and_offset(format, &s, i % 2, i / 2, factors[side], both);
            h.scales[side][i % 2][i / 2] = ptx_pack(PTX_F16X2, both[0], both[1]);
        }
    }
    return h;
}

/* Rows that the tile cannot have repeat those of the first side. */
static ptx_val fragment_of_terms(const half_tile *h, unsigned step)
{
    const bool is_short = has_one_side(h->tile);
    ptx_val words[4];
    for (int side = 0; side < 2 - is_short; side++) {
        ptx_val terms[2][2],
            four = h->format->kind == BF16_TERMS ? floats_of(h->format, h->tile, side, step) : NULL;
        if (!four)
            h->format->terms(h->tile, side, step, terms);
        for (unsigned word = 0; word < 2; word++) {
            const unsigned first = h->is_crossed ? word : 2 * word,
                           second = first + 1 + h->is_crossed;
            words[2 * word + side] =
                four            ? ptx_bitcast(PTX_U32,
                                              ptx_pack(PTX_F16X2,
                                                       ptx_mul(ptx_elem(four, first), h->factors[side]),
                                                       ptx_mul(ptx_elem(four, second), h->factors[side])))
                : h->is_crossed ? ptx_prmt(terms[0][0], terms[0][1], word ? 0x7632 : 0x5410)
                                : terms[0][word];
        }
    }
    return is_short ? ptx_vec(words[0], words[0], words[2], words[2]) : ptx_vec_of(words, 4);
}

void ptxd_fragments(const half_tile *h, unsigned first, unsigned count, ptx_val *fragments)
{
    const weight_format *format = h->format;
    ptx_val codes[SLICES][4], scales[2] = {NULL, NULL};
    if (!format->terms)
        (format->raised_codes ? format->raised_codes : format->codes)(h->tile, codes);
    for (unsigned step = first; step < first + count; step++) {
        const unsigned slice = step / 2, half = step % 2;
        ptx_val words[4];
        for (int side = 0; !format->terms && side < 2; side++) {
            if (!half || format->half_scales)
                scales[side] = ptxd_from_owner(h->scales[side][slice % 2][half], slice);
            ptx_val bytes = codes[slice][2 * half + side];
            if (format->kind == SIGNED_CODES && !format->raised_codes)
                bytes = ptx_xor(bytes, 0x80808080);
            for (unsigned word = 0; word < 2; word++)
                words[2 * word + side] =
                    ptx_bitcast(PTX_U32, ptx_fma(ptx_bitcast(PTX_F16X2, two_codes(h, bytes, word)),
                                                 twice(scales[side], 0), twice(scales[side], 1)));
        }
        fragments[step - first] = format->terms ? fragment_of_terms(h, step) : ptx_vec_of(words, 4);
    }
}
