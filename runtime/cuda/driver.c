#include "runtime/cuda/driver.h"

#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

enum { OLDEST_DRIVER = 12000 };

typedef CUresult find_call(const char *name, void **call, int version, uint64_t flags);

#define CALL_ROW(name, version, parameters) {#name, version, offsetof(ptx_cuda_driver, name)},

static const struct {
    const char *name;
    int version;
    size_t offset;
} calls[] = {PTX_CUDA_CALLS(CALL_ROW)};

ptx_cuda_driver ptx_cu;

static pthread_once_t once = PTHREAD_ONCE_INIT;
static char failure[256]; /* empty if the driver works */

static ptx_status find_calls(find_call *find)
{
    for (size_t i = 0; i < sizeof calls / sizeof *calls; i++) {
        /* The oldest driver's version names the same ABI, unless a newer one came in between. */
        void *call = NULL;
        CUresult result = find(calls[i].name, &call, calls[i].version, 0);
        if (!call)
            result = find(calls[i].name, &call, OLDEST_DRIVER, 0);
        if (result != CUDA_SUCCESS || !call)
            return PTX_FAIL(PTX_ERR_UNAVAILABLE,
                            "libcuda.so.1 lacks %s (error %u); it is a stub, or older than CUDA 12",
                            calls[i].name, result);
        memcpy((char *)&ptx_cu + calls[i].offset, &call, sizeof call);
    }
    return PTX_OK;
}

/* The library stays open: the driver runs threads of its own. */
static ptx_status open_driver(void)
{
    void *library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
    if (!library)
        return PTX_FAIL(PTX_ERR_UNAVAILABLE, "no NVIDIA driver: libcuda.so.1 cannot be opened");
    void *symbol = dlsym(library, "cuGetProcAddress");
    if (!symbol)
        return PTX_FAIL(PTX_ERR_UNAVAILABLE, "the NVIDIA driver is too old; install 525 or later");
    find_call *find;
    memcpy(&find, &symbol, sizeof find);
    PTX_TRY(find_calls(find));
    PTX_TRY(CU_CALL(cuInit, 0));
    return CU_CALL(cuDriverGetVersion, &ptx_cu.version);
}

static void open_driver_once(void)
{
    if (open_driver() != PTX_OK)
        (void)snprintf(failure, sizeof failure, "%s", ptx_status_message());
}

ptx_status ptx_cuda_load(void)
{
    pthread_once(&once, open_driver_once);
    return *failure ? PTX_FAIL(PTX_ERR_UNAVAILABLE, "%s", failure) : PTX_OK;
}

static ptx_status status_of(CUresult result)
{
    if (result >= CUDA_ERROR_HARDWARE_STACK_ERROR && result <= CUDA_ERROR_LAUNCH_FAILED)
        return PTX_ERR_FAULT;
    if (result >= CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED &&
        result <= CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD)
        return PTX_ERR_INVALID;
    switch (result) {
    case CUDA_ERROR_INVALID_VALUE:
    case CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED:
        return PTX_ERR_INVALID;
    case CUDA_ERROR_OUT_OF_MEMORY:
        return PTX_ERR_NO_MEMORY;
    case CUDA_ERROR_INVALID_IMAGE:
    case CUDA_ERROR_NO_BINARY_FOR_GPU:
    case CUDA_ERROR_INVALID_PTX:
    case CUDA_ERROR_UNSUPPORTED_PTX_VERSION:
        return PTX_ERR_COMPILE;
    case CUDA_ERROR_CONTAINED:
    case CUDA_ERROR_ILLEGAL_ADDRESS:
    case CUDA_ERROR_LAUNCH_TIMEOUT:
    case CUDA_ERROR_ASSERT:
    case CUDA_ERROR_TENSOR_MEMORY_LEAK:
    case CUDA_ERROR_MPS_CLIENT_TERMINATED:
    case CUDA_ERROR_EXTERNAL_DEVICE:
        return PTX_ERR_FAULT;
    default:
        return PTX_ERR_DRIVER;
    }
}

ptx_status ptx_cuda_status(const char *call, CUresult result)
{
    if (result == CUDA_SUCCESS)
        return PTX_OK;
    const char *name = NULL, *meaning = NULL;
    ptx_cu.cuGetErrorName(result, &name);
    ptx_cu.cuGetErrorString(result, &meaning);
    ptx_status status = status_of(result);
    const char *mend = status != PTX_ERR_FAULT
                           ? ""
                           : "; a kernel faulted, perhaps an earlier one, and the GPU needs a new "
                             "process; the simulator finds the line";
    return PTX_FAIL(status, "%s: %s (%s, %u)%s", call, meaning ? meaning : "failed",
                    name ? name : "unknown error", result, mend);
}

ptx_status ptx_cuda_enter(ptx_device *device)
{
    return CU_CALL(cuCtxPushCurrent, device->native);
}

void ptx_cuda_leave(ptx_device *device)
{
    (void)device;
    CUcontext left;
    ptx_cu.cuCtxPopCurrent(&left);
}

ptx_status ptx_cuda_left(ptx_device *device, ptx_status status)
{
    ptx_cuda_leave(device);
    return status;
}

ptx_status ptx_cuda_swap_mode(CUstreamCaptureMode *mode, ptx_status status)
{
    ptx_cu.cuThreadExchangeStreamCaptureMode(mode);
    return status;
}
