#include "tools/ptxbench/cublas.h"

#include <dlfcn.h>
#include <string.h>

/* cudaDataType and cublasComputeType_t. */
enum {
    R_32F = 0,
    R_16F = 2,
    R_16BF = 14,
    COMPUTE_32F = 68,
    COMPUTE_32F_FAST_TF32 = 77,
    DEFAULT_ALGORITHM = -1
};

static struct {
    int (*create)(void **handle);
    int (*destroy)(void *handle);
    int (*set_stream)(void *handle, void *stream);
    int (*set_workspace)(void *handle, ptx_devptr memory, size_t bytes);
    int (*gemm)(void *handle, int turns_a, int turns_b, int m, int n, int k, const float *alpha,
                ptx_devptr a, int a_type, int lda, ptx_devptr b, int b_type, int ldb,
                const float *beta, ptx_devptr c, int c_type, int ldc, int compute, int algorithm);
} calls;

void *cublas_open(ptx_stream *stream, ptx_devptr workspace, size_t workspace_bytes)
{
    static const char *const names[] = {"cublasCreate_v2", "cublasDestroy_v2", "cublasSetStream_v2",
                                        "cublasSetWorkspace_v2", "cublasGemmEx"};
    void *library = dlopen("libcublas.so.13", RTLD_NOW), *handle;
    library = library ? library : dlopen("libcublas.so.12", RTLD_NOW);
    for (size_t i = 0; i < sizeof names / sizeof *names; i++) {
        void *call = library ? dlsym(library, names[i]) : NULL;
        if (!call)
            return NULL;
        memcpy((char *)&calls + i * sizeof call, &call, sizeof call);
    }
    if (calls.create(&handle))
        return NULL;
    calls.set_stream(handle, ptx_stream_native(stream));
    calls.set_workspace(handle, workspace, workspace_bytes);
    return handle;
}

void cublas_close(void *handle)
{
    if (handle)
        calls.destroy(handle);
}

/* Its matrices go by columns, so it computes the transpose. */
ptx_status cublas_gemm(void *handle, const ptx_gemm_call *c)
{
    const int type = (int[]){R_32F, R_32F, R_16BF, R_16F}[c->type];
    return calls.gemm(handle, (c->layout & PTX_GEMM_NT) != 0, (c->layout & PTX_GEMM_TN) != 0,
                      (int)c->n, (int)c->m, (int)c->k, &c->alpha, c->b, type, (int)c->ldb, c->a,
                      type, (int)c->lda, &c->beta, c->c, c->f32_output ? R_32F : type, (int)c->ldc,
                      c->type == PTX_GEMM_TF32 ? COMPUTE_32F_FAST_TF32 : COMPUTE_32F,
                      DEFAULT_ALGORITHM)
               ? PTX_ERR_DRIVER
               : PTX_OK;
}
