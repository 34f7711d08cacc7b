/* Floats of 16 bits, and random numbers that are the same everywhere. */
#ifndef PTXGEN_TOOLS_NUMBERS_H
#define PTXGEN_TOOLS_NUMBERS_H

#include <stdint.h>

float float_from_bits(uint32_t bits);

/* These round to the nearest, and ties to even. */
uint16_t half_from_double(double value);
float half_to_float(uint16_t bits);
uint16_t bf16_from_float(float value);
float bf16_to_float(uint16_t bits);

/* The next of a sequence; `*seed` moves on. A fraction is at least 0 and below 1. */
uint64_t random_bits(uint64_t *seed);
float random_fraction(uint64_t *seed);

#endif
