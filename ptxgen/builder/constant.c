/* C numbers as constants of PTX's types. */
#include "build.h"

#include <float.h>
#include <inttypes.h>
#include <string.h>

static bool is_finite(double value)
{
    return value >= -DBL_MAX && value <= DBL_MAX;
}

/* Rounds to the nearest float of so many exponent and fraction bits. False if it overflows. */
static bool narrow(double value, unsigned exponent_bits, unsigned fraction_bits, uint64_t *out)
{
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    const uint64_t sign = bits >> 63 << (exponent_bits + fraction_bits);
    const uint64_t infinity = ((UINT64_C(1) << exponent_bits) - 1) << fraction_bits;
    const uint64_t fraction = bits & ((UINT64_C(1) << 52) - 1);
    if (!is_finite(value)) {
        *out = fraction ? infinity | ((UINT64_C(1) << fraction_bits) - 1) : sign | infinity;
        return true;
    }
    int steps = (int)(bits >> 52 & 0x7FF) - 1023 - (2 - (1 << (exponent_bits - 1)));
    unsigned shift = 52 - fraction_bits + (steps < 0 ? (unsigned)-steps : 0);
    shift = shift > 62 ? 62 : shift;
    uint64_t significand = fraction | UINT64_C(1) << 52;
    significand += (UINT64_C(1) << (shift - 1)) - 1 + (significand >> shift & 1);
    uint64_t magnitude =
        ((uint64_t)(steps < 0 ? 0 : steps) << fraction_bits) + (significand >> shift);
    *out = sign | magnitude;
    return magnitude < infinity;
}

static ptx_val real_constant(const site *at, double value, ptx_type type)
{
    uint64_t bits = 0;
    bool fits = true;
    if (type == PTX_F64)
        memcpy(&bits, &value, sizeof bits);
    else if (type == PTX_F32)
        fits = narrow(value, 8, 23, &bits);
    else if (type == PTX_TF32)
        fits = narrow(value, 8, 10, &bits);
    else if (type == PTX_F16 || type == PTX_F16X2)
        fits = narrow(value, 5, 10, &bits);
    else if (type == PTX_BF16 || type == PTX_BF16X2)
        fits = narrow(value, 8, 7, &bits);
    else
        return ptx_reject(at, "a real number cannot be a constant of %s", ptx_type_name(type));
    if (!fits)
        return ptx_reject(at, "a number is too large for %s", ptx_type_name(type));
    if (type == PTX_F16X2 || type == PTX_BF16X2)
        bits |= bits << 16;
    return ptx_constant(at, type, type == PTX_TF32 ? bits << 13 : bits);
}

static bool integer_fits(const ptx_number *n, ptx_type type, bool is_mask)
{
    const unsigned width = ptx_type_bits(type);
    const uint64_t all = width >= 64 ? UINT64_MAX : (UINT64_C(1) << width) - 1;
    const bool either = type != PTX_PRED && (is_mask || ptx_type_is_bits(type));
    if (n->kind == PTX_NUMBER_SIGNED && n->bits >> 63)
        return (either || is_signed(type)) && ~n->bits <= all >> 1;
    return n->bits <= (is_signed(type) && !either ? all >> 1 : all);
}

ptx_val ptx_typed_number(const site *at, ptx_val number, ptx_type type, bool is_mask)
{
    const ptx_number *n = (const ptx_number *)(const void *)number;
    if (n->kind == PTX_NUMBER_REAL)
        return real_constant(at, n->real, type);
    const bool has_sign = n->kind == PTX_NUMBER_SIGNED;
    if (is_real(type))
        return real_constant(at, has_sign ? (double)(int64_t)n->bits : (double)n->bits, type);
    if (type != PTX_PRED && !is_whole(type))
        return ptx_reject(at, "there are no constants of %s", ptx_type_name(type));
    if (integer_fits(n, type, is_mask))
        return ptx_constant(at, type, n->bits);
    if (has_sign)
        return ptx_reject(at, "%" PRId64 " does not fit %s", (int64_t)n->bits, ptx_type_name(type));
    return ptx_reject(at, "%" PRIu64 " does not fit %s", n->bits, ptx_type_name(type));
}

ptx_val ptx_const_at(ptx_fn *k, ptx_type type, ptx_val number, PTX_AT)
{
    site *at = SITE("const", k);
    if (!ptx_begin_value(at, &number, 1) || !ptx_check_type(at, type))
        return POISON;
    return ptx_exactly(at, number, type);
}

ptx_val ptx_int_at(ptx_fn *k, ptx_type type, int64_t value, PTX_AT)
{
    return ptx_const_at(k, type, type == PTX_U64 ? PTX_VAL((uint64_t)value) : PTX_VAL(value), file,
                        line);
}

ptx_val ptx_float_at(ptx_fn *k, ptx_type type, double value, PTX_AT)
{
    return ptx_const_at(k, type, PTX_VAL(value), file, line);
}
