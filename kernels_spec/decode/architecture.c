/* The list of architectures, and the phases that they are made of. */
#include "architecture.h"

#include <string.h>

const phase ptxd_qkv = {
    .name = "qkv",
    .kind = CONCATENATE,
    .input = HIDDEN,
    .output = QKV,
    .normalises = true,
    .norm = PTX_TENSOR_ATTN_NORM,
    .matrix_count = 3,
    .matrices = {PTX_TENSOR_Q, PTX_TENSOR_K, PTX_TENSOR_V},
};

const phase ptxd_attention = {
    .name = "attention",
    .kind = ATTEND,
    .input = QKV,
    .output = ATTENDED,
};

const phase ptxd_out = {
    .name = "out",
    .kind = ADD_RESIDUAL,
    .input = ATTENDED,
    .output = MIDWAY,
    .residual = HIDDEN,
    .matrix_count = 1,
    .matrices = {PTX_TENSOR_O},
};

const phase ptxd_gate_up = {
    .name = "gate_up",
    .kind = GATE,
    .input = MIDWAY,
    .output = ACTIVATED,
    .normalises = true,
    .norm = PTX_TENSOR_FFN_NORM,
    .matrix_count = 2,
    .matrices = {PTX_TENSOR_GATE, PTX_TENSOR_UP},
};

const phase ptxd_down = {
    .name = "down",
    .kind = ADD_RESIDUAL,
    .input = ACTIVATED,
    .output = HIDDEN,
    .residual = MIDWAY,
    .matrix_count = 1,
    .matrices = {PTX_TENSOR_DOWN},
};

const phase ptxd_logits = {
    .name = "logits",
    .kind = LOGITS,
    .input = HIDDEN,
    .normalises = true,
    .norm = PTX_TENSOR_OUTPUT_NORM,
    .matrix_count = 1,
    .matrices = {PTX_TENSOR_OUTPUT},
};

extern const architecture ptxd_llama, ptxd_qwen2, ptxd_qwen3;
static const architecture *const architectures[] = {&ptxd_llama, &ptxd_qwen2, &ptxd_qwen3, NULL};

const architecture *ptxd_architecture(const char *name)
{
    const architecture *const *each = architectures;
    while (*each && !(name && strcmp((*each)->name, name) == 0))
        each++;
    return *each;
}

const char *ptx_architecture_name(size_t index)
{
    for (size_t i = 0; architectures[i]; i++)
        if (i == index)
            return architectures[i]->name;
    return NULL;
}
