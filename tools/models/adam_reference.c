#include "tools/models/adam_reference.h"

#include <math.h>

#include "tools/common/numbers.h"

/* Runs of 8 columns go to 32 sums in turn, and those are added as a tree. */
static float sum_of_squares(const float *values, uint32_t count)
{
    float sums[32] = {0};
    for (uint32_t i = 0; i < count; i++)
        sums[i / 8 % 32] = fmaf(values[i], values[i], sums[i / 8 % 32]);
    for (int apart = 1; apart < 32; apart *= 2)
        for (int i = 0; i < 32; i += 2 * apart)
            sums[i] += sums[i + apart];
    return sums[0];
}

void adam_reference_row(const ptx_row_step *step, uint32_t dim, const float *gradient,
                        float *moment, uint16_t *weights)
{
    *moment = *moment * step->beta2 + sum_of_squares(gradient, dim) / (float)dim * step->sq_mul;
    for (uint32_t i = 0; i < dim; i++) {
        const float p = bf16_to_float(weights[i]);
        float u = gradient[i] * step->grad_mul / (sqrtf(*moment) + step->eps) * step->step_size;
        if (u * p > 0)
            u += p * step->decay;
        weights[i] = bf16_from_float(p - u);
    }
}
