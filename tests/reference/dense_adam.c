#include "tests/reference/dense_adam.h"

#include <stdlib.h>

#include "tools/models/adam_reference.h"

dense_adam dense_adam_new(uint32_t rows, uint32_t dim, test_rng *rng)
{
    const dense_adam d = {rows, dim, test_zeroed((size_t)rows * dim, 2), test_zeroed(rows, 4)};
    for (size_t i = 0; i < (size_t)rows * dim; i++)
        d.weights[i] = bf16_from_float(test_random_normal(rng) / 16);
    return d;
}

void dense_adam_free(dense_adam *d)
{
    free(d->weights);
    free(d->moment);
}

void dense_adam_step(dense_adam *d, const ptx_row_step *step, const int64_t *rows,
                     const float *grad, size_t entries)
{
    float *sum = test_zeroed(d->dim, sizeof *sum);
    for (uint32_t row = 0; row < d->rows; row++) {
        bool is_touched = false;
        for (size_t e = 0; e < entries; e++) {
            for (uint32_t i = 0; rows[e] == row && i < d->dim; i++)
                sum[i] = is_touched ? sum[i] + grad[e * d->dim + i] : grad[e * d->dim + i];
            is_touched |= rows[e] == row;
        }
        if (is_touched)
            adam_reference_row(step, d->dim, sum, d->moment + row,
                               d->weights + (size_t)row * d->dim);
        else
            d->moment[row] *= step->beta2;
    }
    free(sum);
}

void dense_adam_compare(const dense_adam *d, ptx_device *device, ptx_devptr table,
                        ptx_devptr moment, bool is_paired)
{
    const size_t bytes = (size_t)d->rows * d->dim * 2, pitch = is_paired ? 8 : 4;
    char *got[] = {test_download(device, table, bytes),
                   test_download(device, moment, d->rows * pitch)};
    assert_memory_equal(got[0], d->weights, bytes);
    for (size_t row = 0; row < d->rows; row++)
        assert_memory_equal(got[1] + row * pitch, d->moment + row, sizeof *d->moment);
    free(got[0]);
    free(got[1]);
}
