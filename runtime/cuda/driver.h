/* The CUDA driver, opened at first use, and how its calls are made and their failures told. */
#ifndef PTXGEN_RUNTIME_CUDA_DRIVER_H
#define PTXGEN_RUNTIME_CUDA_DRIVER_H

#include "runtime/cuda/driver_types.h"
#include "runtime/device/backend.h"

/* NOLINTNEXTLINE(bugprone-macro-parentheses): a declarator */
#define PTX_CUDA_MEMBER(name, version, parameters) CUresult(*name) parameters;

typedef struct ptx_cuda_driver {
    PTX_CUDA_CALLS(PTX_CUDA_MEMBER)
    int version;
} ptx_cuda_driver;

/* Constant once ptx_cuda_load has succeeded. */
extern ptx_cuda_driver ptx_cu;

/* PTX_ERR_UNAVAILABLE, with the reason, if there is no driver that works. */
ptx_status ptx_cuda_load(void);

/* The status for a call's result, with a message if it is a failure. */
ptx_status ptx_cuda_status(const char *call, CUresult result);

/* A call that needs no context, or has it already. */
#define CU_CALL(name, ...) ptx_cuda_status(#name, ptx_cu.name(__VA_ARGS__))

ptx_status ptx_cuda_enter(ptx_device *device);
void ptx_cuda_leave(ptx_device *device);
ptx_status ptx_cuda_left(ptx_device *device, ptx_status status);

/* Evaluates `work`, a status, with the device's context current. */
#define CU_WITHIN(device, work)                                                                    \
    (ptx_cuda_enter(device) == PTX_OK ? ptx_cuda_left(device, work) : PTX_ERR_DRIVER)

/* The same for calls that a capture elsewhere in the process would forbid, though they do it no
 * harm: allocating and loading. `mode` is a variable that keeps the thread's capture mode. */
#define CU_RELAXED(device, mode, work)                                                             \
    CU_WITHIN(device, ((mode) = CU_STREAM_CAPTURE_MODE_RELAXED,                                    \
                       ptx_cuda_swap_mode(&(mode), PTX_OK), ptx_cuda_swap_mode(&(mode), work)))
ptx_status ptx_cuda_swap_mode(CUstreamCaptureMode *mode, ptx_status status);

#endif
