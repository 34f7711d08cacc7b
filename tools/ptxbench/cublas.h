/* cuBLAS, as a peer. It is opened when asked for, so building needs no toolkit. */
#ifndef PTXGEN_TOOLS_PTXBENCH_CUBLAS_H
#define PTXGEN_TOOLS_PTXBENCH_CUBLAS_H

#include <ptxgen/gemm.h>

/* The stream's device must have been entered. NULL if cuBLAS cannot be had. */
void *cublas_open(ptx_stream *stream, ptx_devptr workspace, size_t workspace_bytes);
void cublas_close(void *handle);
/* A call with every leading dimension given, and no bias. */
ptx_status cublas_gemm(void *handle, const ptx_gemm_call *call);

#endif
