/* Qwen3, without experts. */
#include "kernels_spec/decode/architecture.h"

const architecture ptxd_qwen3 = {
    .name = "qwen3",
    .rope = PTX_ROPE_HALVES,
    .head_norms = true,
    .phases = {&ptxd_qkv, &ptxd_attention, &ptxd_out, &ptxd_gate_up, &ptxd_down},
};
