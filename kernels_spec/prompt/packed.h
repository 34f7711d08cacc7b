/* Two neighbouring results in one word: an exponent of 8 bits above two fields of 12. The larger is
 * as exact as an f16, and the other has the same step. The range is an f32's up to 2^113; past
 * that, or if one is NaN, both become NaN. */
#ifndef PTXGEN_KERNELS_SPEC_PROMPT_PACKED_H
#define PTXGEN_KERNELS_SPEC_PROMPT_PACKED_H

#include <ptxgen/builder.h>

enum { F32_EXPONENT = 0x7f800000, FIELD_BITS = 12, FIELD_ZERO = 1 << (FIELD_BITS - 1) };

/* Added to a number 2^13 times as large, a value is rounded into its last bits. The factor is a
 * little more, so that rounding up stays within the field. */
static inline ptx_val packed(const ptx_val both[2])
{
    ptx_val top =
        PTX_EVAL(ptx_fn_of(both[0]), PTX_F32, "max.NaN.f32", ptx_abs(both[0]), ptx_abs(both[1]));
    ptx_val zero = ptx_or(ptx_and(ptx_bitcast(PTX_U32, ptx_mul(top, 0x1.004p13)), F32_EXPONENT),
                          FIELD_ZERO),
            sums[2];
    for (unsigned i = 0; i < 2; i++)
        sums[i] = ptx_bitcast(PTX_U32, ptx_add(both[i], ptx_bitcast(PTX_F32, zero)));
    return ptx_add(ptx_mad(sums[1], 1 << FIELD_BITS, sums[0]), ptx_sub(zero, FIELD_ZERO));
}

static inline ptx_val unpacked(ptx_val word, unsigned which)
{
    ptx_val exponent = ptx_and(ptx_shr(word, 1), F32_EXPONENT),
            field = ptx_and(ptx_shr(word, which * FIELD_BITS), (1 << FIELD_BITS) - 1);
    return ptx_sub(ptx_bitcast(PTX_F32, ptx_or(exponent, field)),
                   ptx_bitcast(PTX_F32, ptx_or(exponent, FIELD_ZERO)));
}

#endif
