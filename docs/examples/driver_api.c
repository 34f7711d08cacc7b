/* The emitter alone, in a plain program of the CUDA driver API.
 *
 *     cc driver_api.c $(pkg-config --cflags --libs ptxgen) -I/usr/local/cuda/include -lcuda -o
 * driver_api */
#include <ptxgen/builder.h>

#include <stdio.h>
#include <stdlib.h>

#if __has_include(<cuda.h>)
#include <cuda.h>

enum { THREADS = 32 };

static void check(CUresult result)
{
    const char *cause = "an unknown error";
    if (result == CUDA_SUCCESS)
        return;
    cuGetErrorString(result, &cause);
    (void)fprintf(stderr, "%s\n", cause);
    exit(1);
}

int main(void)
{
    ptx_module *m = ptx_module_new("sm_75");
    ptx_fn *k = ptx_kernel(m, "squares", "u32 *out");
    ptx_val i = ptx_sreg(k, PTX_TID_X);
    ptx_store(k, ptx_arg(k, "out"), i, ptx_mul(i, i));

    CUdevice device;
    CUcontext context;
    CUmodule module;
    CUfunction function;
    CUdeviceptr out;
    unsigned squares[THREADS];
    check(cuInit(0));
    check(cuDeviceGet(&device, 0));
    check(cuDevicePrimaryCtxRetain(&context, device));
    check(cuCtxSetCurrent(context));
    check(cuModuleLoadData(&module, ptx_text(m)));
    ptx_module_free(m);
    check(cuModuleGetFunction(&function, module, "squares"));
    check(cuMemAlloc(&out, sizeof squares));
    check(cuLaunchKernel(function, 1, 1, 1, THREADS, 1, 1, 0, NULL, (void *[]){&out}, NULL));
    check(cuMemcpyDtoH(squares, out, sizeof squares));
    printf("31 squared is %u\n", squares[31]);
    check(cuDevicePrimaryCtxRelease(device));
    return 0;
}
#else
int main(void)
{
    (void)fputs("this example needs the CUDA toolkit's cuda.h\n", stderr);
    return 1;
}
#endif
