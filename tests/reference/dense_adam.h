/* The eager optimiser that row-sparse Adam must equal: every row decays at every event. */
#ifndef PTXGEN_TESTS_REFERENCE_DENSE_ADAM_H
#define PTXGEN_TESTS_REFERENCE_DENSE_ADAM_H

#include <ptxgen/row_table.h>

#include "tests/support/support.h"

typedef struct dense_adam {
    uint32_t rows, dim;
    uint16_t *weights;
    float *moment;
} dense_adam;

/* With random weights. */
dense_adam dense_adam_new(uint32_t rows, uint32_t dim, test_rng *rng);
void dense_adam_free(dense_adam *d);
void dense_adam_step(dense_adam *d, const ptx_row_step *step, const int64_t *rows,
                     const float *grad, size_t entries);
/* The device's weights and moments have the same bits. */
void dense_adam_compare(const dense_adam *d, ptx_device *device, ptx_devptr table,
                        ptx_devptr moment, bool is_paired);

#endif
