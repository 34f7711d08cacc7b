/* The kernels of a PTX text and their parameters. The driver does not tell a parameter's alignment,
 * so this reads the heads of kernels, and skips all else: it needs to know no instruction. */
#ifndef PTXGEN_RUNTIME_CUDA_SIGNATURE_H
#define PTXGEN_RUNTIME_CUDA_SIGNATURE_H

#include <ptxgen/device.h>

enum { PTX_MOST_PARAMS = 4096 };

typedef struct ptx_signature {
    char *name;
    ptx_entry_param *params;
    size_t param_count, param_capacity;
    uint32_t param_bytes;
    uint32_t required_block[3], required_cluster[3];
} ptx_signature;

typedef struct ptx_signatures {
    ptx_signature *kernels;
    size_t count, capacity;
} ptx_signatures;

/* For text that the driver has accepted. `found` starts zeroed, and needs freeing in any case. */
ptx_status ptx_signatures_read(const char *text, ptx_signatures *found);
void ptx_signatures_free(ptx_signatures *found);

#endif
