/* Draws a token from logits on the device, with one block. */
#ifndef PTXGEN_KERNELS_SPEC_SAMPLE_SAMPLE_H
#define PTXGEN_KERNELS_SPEC_SAMPLE_SAMPLE_H

#include <ptxgen/spec.h>

enum { SAMPLE_THREADS = 1024 };

typedef struct sample_arguments {
    uint64_t logits, counter, token;
    uint64_t copy;    /* a second place for the token; may be 0 */
    uint64_t scratch; /* a u64 for each token */
    uint64_t seed;
    float sharpness; /* log2(e) / temperature */
    float top_p;
    uint32_t top_k; /* 1 to vocab */
    uint32_t vocab;
} sample_arguments;

ptx_fn *ptxd_sample_kernel(ptx_module *m);

#endif
