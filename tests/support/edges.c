/* The operands that instructions are probed with. */
#include <math.h>
#include <string.h>

#include "tests/support/probe.h"

ptx_type probe_real_type(ptx_type type)
{
    if (type == PTX_F16X2 || type == PTX_BF16X2)
        return type == PTX_F16X2 ? PTX_F16 : PTX_BF16;
    return type == PTX_F16 || type == PTX_BF16 || type == PTX_F32 || type == PTX_F64 ? type
                                                                                     : PTX_VOID;
}

double probe_real(ptx_type type, uint64_t bits)
{
    double wide;
    memcpy(&wide, &bits, sizeof wide);
    return type == PTX_F64   ? wide
           : type == PTX_F32 ? float_from_bits((uint32_t)bits)
                             : (type == PTX_F16 ? half_to_float : bf16_to_float)((uint16_t)bits);
}

static uint64_t real_bits(ptx_type type, double value)
{
    uint64_t bits = 0;
    if (type == PTX_F64)
        memcpy(&bits, &value, sizeof value);
    else
        memcpy(&bits, &(float){(float)value}, sizeof(float));
    return type == PTX_F16    ? half_from_double(value)
           : type == PTX_BF16 ? bf16_from_float((float)value)
                              : bits;
}

static uint64_t real_edge(int kind, ptx_type type, unsigned index)
{
    static const double moderate[] = {
        0,   -0.0, 1, -1,  INFINITY, -INFINITY,         NAN,   0.5,
        1.5, -2.5, 3, 0.1, -1.0 / 3, 2.718281828459045, 0.999, 0.0123};
    static const double large[] = {127.5,         -128.5,     255.5,        464,
                                   65519,         -65520,     2147483648.0, -2147483904.0,
                                   1.00048828125, 1.00390625, 1.8e19};
    const unsigned bits = ptx_type_bits(type), fraction = type == PTX_F64   ? 52
                                                          : type == PTX_F32 ? 23
                                                          : type == PTX_F16 ? 10
                                                                            : 7;
    const uint64_t sign = UINT64_C(1) << (bits - 1), normal = UINT64_C(1) << fraction;
    const uint64_t by_bits[] = {1, sign | (normal - 1), normal, real_bits(type, 1) + 1,
                                sign - normal - 1};
    if (index < COUNT_OF(moderate))
        return real_bits(type, moderate[index]);
    if (kind == MODERATE)
        return index < 19 ? by_bits[index - 16] : real_bits(type, ((double)index - 24.3) / 2.5);
    return index < 21 ? by_bits[index - 16] : real_bits(type, large[index - 21]);
}

static uint64_t integer_edge(unsigned bits, unsigned index)
{
    static const int64_t plain[] = {0,
                                    1,
                                    -1,
                                    2,
                                    3,
                                    -2,
                                    7,
                                    8,
                                    15,
                                    16,
                                    31,
                                    32,
                                    33,
                                    63,
                                    64,
                                    127,
                                    128,
                                    255,
                                    256,
                                    -129,
                                    32767,
                                    65535,
                                    0xFFFFFF,
                                    0x1000001,
                                    0x123456789ABCDEF,
                                    -0x5A3C96E1B2D4F087,
                                    0x7654321080000001,
                                    -0x100000001};
    const uint64_t sign = UINT64_C(1) << (bits - 1);
    return index < COUNT_OF(plain) ? (uint64_t)plain[index] : sign + index - 30;
}

static uint64_t element(int kind, ptx_type type, unsigned bits, unsigned index)
{
    test_rng rng = {index};
    const uint64_t random = test_random(&rng);
    if (kind != SMALL)
        return probe_real_type(type) ? real_edge(kind, probe_real_type(type), index % EDGES)
                                     : integer_edge(bits, index % EDGES);
    if (type == PTX_E4M3 || type == PTX_E5M2)
        return (random & 0x80) | (type == PTX_E4M3 ? (uint8_t[]){0, 0x38, 0x40, 0x44}
                                                   : (uint8_t[]){0, 0x3C, 0x40, 0x42})[random % 4];
    if (probe_real_type(type) || type == PTX_TF32)
        return real_bits(type == PTX_TF32 ? PTX_F32 : type, (double)(random % 7) - 3);
    return type == PTX_S32 && random % 4 == 0 ? INT32_MAX + (random >> 2 & 1) : random;
}

uint64_t probe_operand(int kind, ptx_type type, unsigned index)
{
    const bool is_pair =
        type == PTX_F16X2 || type == PTX_BF16X2 || (type >= PTX_E4M3X2 && type <= PTX_S16X2);
    const unsigned bits =
        type == PTX_B128 || type == PTX_VOID ? 64 : ptx_type_bits(type) / (is_pair ? 2 : 1);
    uint64_t word = 0;
    for (unsigned at = 0; at < 64; at += bits)
        word |= (element(kind, type, bits, index + at / bits * (kind == SMALL ? EDGES : 7)) &
                 UINT64_MAX >> (64 - bits))
                << at;
    return word;
}
