/* Written from the formats' definitions, and sharing nothing with the library that they test. */
#include "tests/support/support.h"

#include <math.h>
#include <string.h>

/* SplitMix64. */
uint64_t test_random(test_rng *rng)
{
    uint64_t z = rng->state += UINT64_C(0x9E3779B97F4A7C15);
    z = (z ^ (z >> 30)) * UINT64_C(0xBF58476D1CE4E5B9);
    z = (z ^ (z >> 27)) * UINT64_C(0x94D049BB133111EB);
    return z ^ (z >> 31);
}

uint64_t test_random_below(test_rng *rng, uint64_t bound)
{
    require(bound);
    return test_random(rng) % bound;
}

/* In [0, 1). */
static double fraction(test_rng *rng)
{
    return (double)(test_random(rng) >> 11) * 0x1p-53;
}

float test_random_uniform(test_rng *rng, float low, float high)
{
    return (float)(low + ((double)high - low) * fraction(rng));
}

float test_random_normal(test_rng *rng)
{
    double radius = sqrt(-2 * log(1 - fraction(rng)));
    return (float)(radius * cos(6.283185307179586 * fraction(rng)));
}

void test_random_bytes(test_rng *rng, void *into, size_t bytes)
{
    for (size_t at = 0; at < bytes; at += sizeof(uint64_t)) {
        uint64_t word = test_random(rng);
        memcpy((char *)into + at, &word, bytes - at < sizeof word ? bytes - at : sizeof word);
    }
}

uint16_t test_f16_from_float(float value)
{
    unsigned sign = signbit(value) ? 0x8000 : 0;
    float size = fabsf(value);
    if (isnan(value))
        return 0x7FFF;
    if (size >= 65520)
        return (uint16_t)(sign | 0x7C00);
    int exponent = size < 0x1p-14f ? -14 : ilogbf(size);
    /* A mantissa that rounds up to 2048 carries into the exponent by itself. */
    unsigned mantissa = (unsigned)rintf(ldexpf(size, 10 - exponent));
    return (uint16_t)(sign | (((unsigned)(exponent + 14) << 10) + mantissa));
}

float test_f16_to_float(uint16_t bits)
{
    uint32_t exponent = bits >> 10 & 31, mantissa = bits & 1023u;
    float size = (float)mantissa * 0x1p-24f;
    if (exponent) {
        uint32_t wide = (exponent == 31 ? 255 : exponent + 112) << 23 | mantissa << 13;
        memcpy(&size, &wide, sizeof size);
    }
    return bits >> 15 ? -size : size;
}

uint16_t test_bf16_from_float(float value)
{
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return isnan(value) ? 0x7FFF : (uint16_t)((bits + 0x7FFF + (bits >> 16 & 1)) >> 16);
}

float test_bf16_to_float(uint16_t bits)
{
    uint32_t wide = (uint32_t)bits << 16;
    float value;
    memcpy(&value, &wide, sizeof value);
    return value;
}

double test_relative_error(const float *got, const float *wanted, size_t count)
{
    double error = 0, norm = 0;
    for (size_t i = 0; i < count; i++) {
        double difference = (double)got[i] - wanted[i];
        error += difference * difference;
        norm += (double)wanted[i] * wanted[i];
    }
    if (isnan(error))
        return INFINITY;
    return error == 0 ? 0 : sqrt(error / norm);
}
