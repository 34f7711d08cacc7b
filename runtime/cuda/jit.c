/* From PTX text to a loaded module. */
#include <stdlib.h>
#include <string.h>

#include "runtime/array.h"
#include "runtime/cuda/device.h"

enum { LOG_BYTES = 1 << 16, OPTION_COUNT = 5 };

typedef struct jit_options {
    CUjit_option keys[OPTION_COUNT];
    void *values[OPTION_COUNT];
    char info[LOG_BYTES], errors[LOG_BYTES];
} jit_options;

/* The driver writes into the values, so each compilation needs them afresh. */
static void ask_for_logs(jit_options *jit)
{
    static const CUjit_option keys[] = {CU_JIT_INFO_LOG_BUFFER, CU_JIT_INFO_LOG_BUFFER_SIZE_BYTES,
                                        CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES,
                                        CU_JIT_LOG_VERBOSE};
    void *room = ptx_host_pointer(LOG_BYTES - 1);
    void *values[] = {jit->info, room, jit->errors, room, ptx_host_pointer(1)};
    memset(jit, 0, sizeof *jit);
    memcpy(jit->keys, keys, sizeof keys);
    memcpy(jit->values, values, sizeof values);
}

static ptx_status load_text(ptx_program *program, const char *text, jit_options *jit)
{
    ask_for_logs(jit);
    CUmodule module = NULL;
    CUresult result =
        ptx_cu.cuModuleLoadDataEx(&module, text, OPTION_COUNT, jit->keys, jit->values);
    ptx_status status = ptx_cuda_status("cuModuleLoadData", result);
    const ptx_device_info *info = &program->device->info;
    if (result == CUDA_ERROR_UNSUPPORTED_PTX_VERSION)
        ptx_set_message("%s; this driver loads PTX up to %u.%u, so lower .version or update it",
                        ptx_status_message(), info->ptx_version / 10, info->ptx_version % 10);
    if (status != PTX_OK)
        return PTX_FAIL(status, "%s%s%s", ptx_status_message(), *jit->errors ? "\n" : "",
                        jit->errors);
    program->native = module;
    program->log = strdup(jit->info);
    return PTX_OK;
}

ptx_status ptx_cuda_jit(ptx_program *program, const char *text)
{
    jit_options *jit = malloc(sizeof *jit);
    if (!jit)
        return PTX_OUT_OF_MEMORY();
    ptx_status status = load_text(program, text, jit);
    free(jit);
    return status;
}
