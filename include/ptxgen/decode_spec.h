/* A transformer's shape, and the kernel that takes one token through one of its blocks.
 * For a whole model, see decoder.h. */
#ifndef PTXGEN_DECODE_SPEC_H
#define PTXGEN_DECODE_SPEC_H

#include "format.h"
#include "spec.h"

PTX_BEGIN_DECLS

/* Which two of a head's values turn together. */
typedef enum ptx_rope {
    PTX_ROPE_NONE = 0,
    PTX_ROPE_NEIGHBOURS = 1, /* 2i and 2i + 1 */
    PTX_ROPE_HALVES = 2      /* i and i + head_dim / 2 */
} ptx_rope;

/* A model's tensors. Matrices have a row for each output. */
typedef enum ptx_tensor {
    /* A layer's matrices. */
    PTX_TENSOR_Q = 0,    /* [heads * head_dim, hidden] */
    PTX_TENSOR_K = 1,    /* [kv_heads * head_dim, hidden] */
    PTX_TENSOR_V = 2,    /* [kv_heads * head_dim, hidden] */
    PTX_TENSOR_O = 3,    /* [hidden, heads * head_dim] */
    PTX_TENSOR_GATE = 4, /* [ffn, hidden] */
    PTX_TENSOR_UP = 5,   /* [ffn, hidden] */
    PTX_TENSOR_DOWN = 6, /* [hidden, ffn] */
    /* The model's matrices, both [vocab, hidden]. With no OUTPUT, the embedding serves as both. */
    PTX_TENSOR_OUTPUT = 7,
    PTX_TENSOR_EMBEDDING = 8,
    /* Optional biases, one for each row of their matrix. */
    PTX_TENSOR_Q_BIAS = 9,
    PTX_TENSOR_K_BIAS = 10,
    PTX_TENSOR_V_BIAS = 11,
    PTX_TENSOR_O_BIAS = 12,
    PTX_TENSOR_GATE_BIAS = 13,
    PTX_TENSOR_UP_BIAS = 14,
    PTX_TENSOR_DOWN_BIAS = 15,
    PTX_TENSOR_OUTPUT_BIAS = 16,
    /* Norms: [hidden], but [head_dim] for q and k, which only qwen3 has. */
    PTX_TENSOR_ATTN_NORM = 17,
    PTX_TENSOR_FFN_NORM = 18,
    PTX_TENSOR_Q_NORM = 19,
    PTX_TENSOR_K_NORM = 20,
    PTX_TENSOR_OUTPUT_NORM = 21,
    PTX_TENSOR_ROPE_FACTORS = 22 /* optional, [head_dim / 2]: they divide RoPE's frequencies */
} ptx_tensor;

/* GGUF's name for it, less "blk.N.": "attn_q.weight". NULL past the last, so the enum can be
 * walked from 0. */
const char *ptx_tensor_name(ptx_tensor tensor);

/* Whether each layer has its own. */
bool ptx_tensor_in_layer(ptx_tensor tensor);

/* Widths are multiples of 8, and of the block of each format that has rows so long. */
typedef struct ptx_transformer {
    size_t size;
    const char *architecture; /* "llama" (default; Mistral too), "qwen2" or "qwen3" */
    uint32_t layers;
    uint32_t hidden;
    uint32_t ffn;
    uint32_t heads;
    uint32_t kv_heads; /* divides heads; 0 for as many as heads */
    uint32_t head_dim; /* a multiple of 16, up to 256; 0 for hidden / heads */
    uint32_t vocab;
    uint32_t trained_context; /* the positions that the model was made for; 0 if unknown */
    double eps;               /* of the norms; default 1e-6 */
    double rope_base;         /* default 10000 */
    double rope_scale;        /* linear scaling: it divides positions; default 1 */
} ptx_transformer;

void ptx_transformer_init_sized(ptx_transformer *shape, size_t size);
#define ptx_transformer_init(shape) ptx_transformer_init_sized(shape, sizeof *(shape))

/* The architecture at `index`; NULL past the last. */
const char *ptx_architecture_name(size_t index);

/* A tensor's rows (1 for a vector) and the length of each. */
uint32_t ptx_tensor_rows(const ptx_transformer *shape, ptx_tensor tensor);
uint32_t ptx_tensor_columns(const ptx_transformer *shape, ptx_tensor tensor);

/* transformer_block_megakernel: RMSNorm, Q/K/V, append to the cache, attention, O, residual,
 * RMSNorm, gate and up, SwiGLU, down, residual. Its parameters:
 *
 *     input, output           f16 [hidden]; they may be the same
 *     q, k, v, o, gate, up, down   matrices as GGUF stores them
 *     attn_norm, ffn_norm     f32 [hidden]
 *     k_cache, v_cache        f16 [position, kv_heads, head_dim]
 *     seq_pos                 u32: the token's position; it attends to 0..seq_pos
 *     workspace               if asked for: the shape's scratch_bytes, zeroed once
 *     q_bias ... down_bias    those asked for, in the order of the matrices: f32
 *
 * Pointers are aligned to 16 bytes. The grid may have any number of blocks that are resident
 * together. Scratch is ready again after each launch, and serves one launch at a time. If a wait
 * runs out, the kernel ends and leaves the first u32 of the scratch nonzero; without a workspace
 * that is the module's global transformer_block_scratch. */
typedef struct ptx_block_spec {
    size_t size;
    uint32_t hidden;       /* default 3584 */
    uint32_t ffn;          /* default 18944 */
    uint32_t heads;        /* default 28 */
    uint32_t kv_heads;     /* default 1 */
    uint32_t head_dim;     /* 0 (default) for hidden / heads */
    uint32_t rope;         /* a ptx_rope; default none */
    double eps;            /* default 1e-6 */
    double rope_base;      /* default 10000 */
    uint32_t formats[7];   /* a ptx_format for each of PTX_TENSOR_Q to _DOWN; default Q4_K */
    uint32_t biases;       /* 1 << PTX_TENSOR_Q and so on, for each matrix that has one */
    uint32_t workspace;    /* 1: scratch is a parameter, not a global */
    uint32_t shared_bytes; /* the most that it may use; 0 for all that the target allows */
    uint32_t patience;     /* polls after which a wait runs out; 0 for some seconds' worth */
    uint32_t phase;        /* 0: the whole block. 1 to 5: only Q/K/V, attention, O, gate and up,
                            * or down; launched in turn on one workspace, they do the same */
} ptx_block_spec;

void ptx_block_spec_init_sized(ptx_block_spec *spec, size_t size);
#define ptx_block_spec_init(spec) ptx_block_spec_init_sized(spec, sizeof *(spec))

/* Adds the kernel to m. NULL, and an error of the module, if the spec is wrong. */
ptx_fn *ptx_block_kernel(ptx_module *m, const ptx_block_spec *spec);

PTX_END_DECLS

#endif
