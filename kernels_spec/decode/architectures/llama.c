/* Llama, Mistral and SmolLM. GGUF's converter orders their Q and K rows for neighbouring pairs. */
#include "kernels_spec/decode/architecture.h"

const architecture ptxd_llama = {
    .name = "llama",
    .rope = PTX_ROPE_NEIGHBOURS,
    .phases = {&ptxd_qkv, &ptxd_attention, &ptxd_out, &ptxd_gate_up, &ptxd_down},
};
