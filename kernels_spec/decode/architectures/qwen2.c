/* Qwen2 and Qwen2.5. Their files have biases on q, k and v. */
#include "kernels_spec/decode/architecture.h"

const architecture ptxd_qwen2 = {
    .name = "qwen2",
    .rope = PTX_ROPE_HALVES,
    .phases = {&ptxd_qkv, &ptxd_attention, &ptxd_out, &ptxd_gate_up, &ptxd_down},
};
