/* The kernels of row-sparse Adam. */
#ifndef PTXGEN_ADAM_SPEC_H
#define PTXGEN_ADAM_SPEC_H

#include "base.h"

PTX_BEGIN_DECLS

enum { PTX_ADAM_MAX_DIM = 1 << 24, PTX_ADAM_MAX_ENTRIES = 1 << 28 };

typedef enum ptx_grad_type { PTX_GRAD_BF16 = 0, PTX_GRAD_F16 = 1, PTX_GRAD_F32 = 2 } ptx_grad_type;

PTX_END_DECLS

#endif
