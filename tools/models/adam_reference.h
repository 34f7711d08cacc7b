/* Row-sparse Adam's update of one row, in plain C and with the kernels' bits. */
#ifndef PTXGEN_TOOLS_ADAM_REFERENCE_H
#define PTXGEN_TOOLS_ADAM_REFERENCE_H

#include <ptxgen/row_table.h>

/* `moment` has been decayed through the event before; `weights` are bf16. */
void adam_reference_row(const ptx_row_step *step, uint32_t dim, const float *gradient,
                        float *moment, uint16_t *weights);

#endif
