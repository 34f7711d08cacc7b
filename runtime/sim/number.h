/* Integers of any width, and floats of any format, held in 64 bits. */
#ifndef PTXGEN_RUNTIME_SIM_NUMBER_H
#define PTXGEN_RUNTIME_SIM_NUMBER_H

#include <string.h>

#include <ptxgen/module.h>

static inline uint64_t sim_mask(unsigned bits)
{
    return bits >= 64 ? UINT64_MAX : ((uint64_t)1 << bits) - 1;
}

/* The low `bits` of a value, with zeros or its sign above them. */
static inline uint64_t sim_extend(uint64_t value, unsigned bits, bool is_signed)
{
    uint64_t mask = sim_mask(bits);
    uint64_t sign = is_signed ? mask ^ (mask >> 1) : 0;
    return ((value & mask) ^ sign) - sign;
}

static inline bool sim_is_signed(ptx_type type)
{
    return (type >= PTX_S8 && type <= PTX_S64) || type == PTX_S4 || type == PTX_S2;
}

/* The value of that width which is nearest to `value`. */
uint64_t ptx_sim_saturate(int64_t value, unsigned bits, bool is_signed);

static inline float sim_f32(uint32_t bits)
{
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static inline uint32_t sim_f32_bits(float value)
{
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

static inline double sim_f64(uint64_t bits)
{
    double value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static inline uint64_t sim_f64_bits(double value)
{
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

/* An f16 as an f32, without a branch, so that loops over it vectorise. */
static inline uint32_t sim_widen_f16(uint32_t half)
{
    uint32_t magnitude = half & 0x7FFF;
    uint32_t subnormal = sim_f32_bits((float)(int32_t)magnitude * 0x1p-24F);
    uint32_t normal = (magnitude << 13) + (magnitude >= 0x7C00 ? 0x70000000 : 0x38000000);
    uint32_t is_subnormal = 0U - (magnitude < 0x400);
    return (half & 0x8000) << 16 | (subnormal & is_subnormal) | (normal & ~is_subnormal);
}

/* In the order of .rn, .rz, .rm, .rp and .rna. */
typedef enum sim_rounding { SIM_NEAREST, SIM_TO_ZERO, SIM_DOWN, SIM_UP, SIM_AWAY } sim_rounding;

typedef struct sim_format {
    unsigned exponent_bits, fraction_bits;
    uint64_t largest; /* the bits of the largest finite value */
    bool has_infinity;
} sim_format;

/* NULL unless the type is a single float. A tf32 counts as its upper 19 bits. */
const sim_format *ptx_sim_format_of(ptx_type type);

static inline uint64_t sim_sign_bit(const sim_format *format)
{
    return (uint64_t)1 << (format->exponent_bits + format->fraction_bits);
}

/* The NaN that a GPU makes: every bit but the sign. */
static inline uint64_t sim_nan(const sim_format *format)
{
    return sim_sign_bit(format) - 1;
}

/* Turns a subnormal into a zero of its sign. */
static inline uint64_t sim_flush(const sim_format *format, uint64_t bits)
{
    return (bits & sim_nan(format)) >> format->fraction_bits ? bits : bits & sim_sign_bit(format);
}

/* Exact. Bits above the format's are ignored. */
double ptx_sim_to_double(const sim_format *format, uint64_t bits);
uint64_t ptx_sim_from_double(const sim_format *format, double value, sim_rounding rounding);

/* a + b, with the last bit set if that is inexact: rounding it again to a narrower format gives
 * what rounding the exact sum would. `rounding` only decides the sign of a zero. */
double ptx_sim_sticky_sum(double a, double b, sim_rounding rounding);

/* Sets the host's rounding, for operations on f64, which has no wider format to work in. */
void ptx_sim_round_host(sim_rounding rounding);

#endif
