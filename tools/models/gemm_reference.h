/* Random operands for a matrix product, and its result in float64. */
#ifndef PTXGEN_TOOLS_GEMM_REFERENCE_H
#define PTXGEN_TOOLS_GEMM_REFERENCE_H

#include <ptxgen/gemm.h>

/* A product with its matrices on the host too. */
typedef struct gemm_problem {
    ptx_device *device;
    ptx_gemm_call call;
    void *host[4]; /* a, b, c as it was at first, and the bias */
    size_t bytes[4];
    ptx_devptr memory[4];
} gemm_problem;

/* Takes all of `call` but its addresses, and has a bias if that is not 0. Each matrix starts `skew`
 * elements past an aligned address. The first row of A does not depend on m, if A is not
 * transposed. */
ptx_status gemm_problem_open(gemm_problem *p, ptx_device *device, const ptx_gemm_call *call,
                             size_t skew);
void gemm_problem_close(gemm_problem *p);

/* The largest error among about `samples` elements of `c`, a copy of the result, as a share of what
 * rounding allows: at most 1 if it is right. */
double gemm_problem_error(const gemm_problem *p, const void *c, uint64_t samples);

#endif
