/* What an architecture's layer does, as a list of phases. */
#ifndef PTXGEN_KERNELS_SPEC_DECODE_ARCHITECTURE_H
#define PTXGEN_KERNELS_SPEC_DECODE_ARCHITECTURE_H

#include <ptxgen/decode_spec.h>

enum {
    MATRIX_COUNT = PTX_TENSOR_EMBEDDING + 1,
    TENSOR_COUNT = PTX_TENSOR_ROPE_FACTORS + 1,
    MAX_PHASE_MATRICES = 3,
    MAX_PHASES = 8
};

static inline ptx_tensor bias_of(ptx_tensor matrix)
{
    return (ptx_tensor)(PTX_TENSOR_Q_BIAS + matrix);
}

/* The vectors that pass from phase to phase. A layer writes each of them once. */
typedef enum channel { HIDDEN, QKV, ATTENDED, MIDWAY, ACTIVATED, CHANNEL_COUNT } channel;

/* What a phase makes of its matrices' products. */
typedef enum phase_kind {
    CONCATENATE,  /* one after the other */
    ADD_RESIDUAL, /* the product plus the same row of `residual` */
    GATE,         /* SwiGLU: silu(first) * second */
    LOGITS,
    ATTEND /* it has no matrices */
} phase_kind;

typedef struct phase {
    const char *name;
    phase_kind kind;
    channel input, output, residual;
    bool normalises; /* its input, with the weights `norm` */
    ptx_tensor norm;
    unsigned matrix_count;
    ptx_tensor matrices[MAX_PHASE_MATRICES];
} phase;

extern const phase ptxd_qkv, ptxd_attention, ptxd_out, ptxd_gate_up, ptxd_down, ptxd_logits;

typedef struct architecture {
    const char *name; /* GGUF's general.architecture */
    ptx_rope rope;
    bool head_norms;                 /* q and k are normalised head by head, before RoPE */
    const phase *phases[MAX_PHASES]; /* ends with NULL */
} architecture;

/* NULL if there is none. */
const architecture *ptxd_architecture(const char *name);

#endif
