/* Runs a transformer: one launch for each new token, and a prompt in batches.
 *
 *     ptx_model *model;
 *     ptx_sequence *sequence;
 *     const float *logits;
 *     ptx_model_load(device, "model.gguf", NULL, &model);
 *     ptx_sequence_new(model, NULL, &sequence);
 *     ptx_decode(sequence, token, &logits);
 *
 * A model holds the weights and is constant once ready; any number of sequences can share it, from
 * any threads. A sequence holds a cache and a position, and serves one thread and one stream at a
 * time. The same tokens give the same bits on every run with the same device and options. */
#ifndef PTXGEN_DECODER_H
#define PTXGEN_DECODER_H

#include "device.h"
#include "gguf.h"
#include "net.h"

PTX_BEGIN_DECLS

typedef struct ptx_model ptx_model;
typedef struct ptx_sequence ptx_sequence;
typedef struct ptx_pool ptx_pool; /* cache.h */

/* ---- Models ---- */

/* Told how many bytes of a file's weights are on the device so far. */
typedef void (*ptx_progress_fn)(void *user, uint64_t done, uint64_t total);

typedef struct ptx_model_options {
    size_t size;
    ptx_progress_fn progress; /* for ptx_model_load; may be NULL */
    void *progress_user;
    uint32_t portable;     /* 1: leave Hopper's instructions out */
    uint32_t shared_bytes; /* the most that a block may use; 0 for all that the device allows */
    uint32_t blocks;       /* the grid; 0 for the best that fits the device */
    uint32_t trace;        /* 1: each step records its times, for ptx_sequence_trace */
    uint32_t patience;     /* polls after which a wait runs out; 0 for some seconds' worth */
    uint32_t reserved;
    const char *tuning; /* "key=value,key=value", of docs/decode.md; may be NULL */
    /* Your own, which ptx_model_load looks through before the built-in ones. */
    const ptx_architecture *architectures;
    size_t architecture_count;
    /* The most tokens that go through the weights in one launch; more than 16 count as 16. Any
     * value above 1 gives a token the same bits, whatever its company. 0 or 1 is quickest for one
     * token. */
    uint32_t rows;
    /* 1: load the file's draft head in place of its model, for ptx_drafting. A description reads
     * this as the key "draft_head". */
    uint32_t draft_head;
} ptx_model_options;

void ptx_model_options_init_sized(ptx_model_options *options, size_t size);
#define ptx_model_options_init(options) ptx_model_options_init_sized(options, sizeof *(options))

/* Loads a GGUF file, or the first part of a split one. `options` may be NULL. */
ptx_status ptx_model_load(ptx_device *device, const char *path, const ptx_model_options *options,
                          ptx_model **model);

/* Describes a file's model, with no device. Of `options`, it reads the architectures and
 * draft_head. */
ptx_status ptx_net_from_gguf(const ptx_gguf *file, const ptx_model_options *options, ptx_net **net);

/* A model from the caller's net, whose tensors are all declared: this, ptx_model_set_named for
 * every tensor, in any order, and ptx_model_finish. It takes the net over, even if it fails. */
ptx_status ptx_model_from_net(ptx_device *device, ptx_net *net, const ptx_model_options *options,
                              ptx_model **model);

/* The same from a ptx_transformer: ptx_model_new, ptx_model_declare for every tensor,
 * ptx_model_set for every tensor, in any order, and ptx_model_finish. `layer` is 0 for a tensor
 * that is in no layer. Vectors are F32, F16 or BF16. */
ptx_status ptx_model_new(ptx_device *device, const ptx_transformer *shape,
                         const ptx_model_options *options, ptx_model **model);
ptx_status ptx_model_declare(ptx_model *model, ptx_tensor tensor, uint32_t layer,
                             ptx_format format);

/* Ends the declaring, and tells the device memory that the model will take. Optional. */
ptx_status ptx_model_memory_need(ptx_model *model, uint64_t *bytes);
/* Has the model live in that much of the caller's memory, aligned to 256 bytes. Optional. */
ptx_status ptx_model_use_memory(ptx_model *model, ptx_devptr memory, uint64_t bytes);

/* Repacks a tensor, laid out as in GGUF. The caller can free it when the call returns. */
ptx_status ptx_model_set(ptx_model *model, ptx_tensor tensor, uint32_t layer, const void *data,
                         uint64_t bytes);
/* The same from device memory, which is aligned to 16 bytes and has no writes pending. */
ptx_status ptx_model_set_from_device(ptx_model *model, ptx_tensor tensor, uint32_t layer,
                                     ptx_devptr data, uint64_t bytes);
/* Both again, by a tensor's whole name. */
ptx_status ptx_model_set_named(ptx_model *model, const char *name, const void *data,
                               uint64_t bytes);
ptx_status ptx_model_set_named_from_device(ptx_model *model, const char *name, ptx_devptr data,
                                           uint64_t bytes);
ptx_status ptx_model_finish(ptx_model *model);

/* The batched path has one scratch for the model, besides its memory. It is allocated, and kernels
 * are compiled, as steps first need them; or all at once by ptx_model_prepare_batch. */
ptx_status ptx_model_batch_memory_need(ptx_model *model, uint64_t *bytes);
ptx_status ptx_model_prepare_batch(ptx_model *model);

/* Free its sequences first. */
void ptx_model_free(ptx_model *model);

/* Owned by the model, and complete once it is finished. Later versions add fields at the end. */
typedef struct ptx_model_info {
    size_t size;
    const ptx_transformer *shape; /* with kv_heads and head_dim filled in. Where layers differ, it
                                     has the largest sizes */
    ptx_device *device;
    uint64_t memory_bytes;    /* on the device, less sequences */
    uint64_t token_bytes;     /* of the weights that a token reads, as GGUF stores them */
    uint64_t position_bytes;  /* of the cache, for each position */
    uint32_t blocks, threads; /* of the launch */
    uint32_t shared_bytes;    /* of each block */
    uint32_t registers;       /* of each thread; 0 on the simulator */
    const char *text;         /* the kernel's PTX */
    uint32_t cache_layers;    /* the attentions that have keys and values of their own */
    uint32_t rows;            /* the most tokens of a launch */
    uint64_t state_bytes;  /* of the delta nets' states, which a token reads and writes; 0 if there
                              are none */
    uint64_t expert_bytes; /* of all experts, of which token_bytes has the chosen ones' part */
    uint32_t experts, chosen_experts; /* of a layer, and for a token; 0 if there are none */
    uint32_t input_width;             /* of ptx_step.input; 0 if it takes none */
    uint32_t parts; /* 1, unless it is split (split.h). Then memory_bytes, position_bytes,
                       cache_layers and the kernel's figures are those of `device` alone */
} ptx_model_info;

const ptx_model_info *ptx_model_get_info(const ptx_model *model);

/* The bytes of keys and values that a token reads when so many positions are filled. */
uint64_t ptx_model_cache_read(const ptx_model *model, uint64_t positions);

/* ---- Sequences ---- */

/* A cache of f16 keys (after RoPE) and values. A head's head_dim values lie together, at
 *     keys + layer * layer_stride + kv_head * head_stride + position * position_stride.
 * Addresses and strides are in bytes, and multiples of 16. No two heads may overlap.
 *
 * With a table it is paged. The position above is then that within its page, and to the address
 * comes table[layer * table_stride + position / page_positions] * page_stride. The caller fills in
 * the entries that a step needs before it runs. Sequences may share pages that no step of the same
 * call writes to. */
typedef struct ptx_cache {
    size_t size;
    ptx_devptr keys, values;
    uint64_t layer_stride, head_stride, position_stride;
    ptx_devptr table; /* of u32; may be 0 */
    uint64_t page_stride;
    uint32_t page_positions; /* a power of two, at least 64 */
    uint32_t table_stride;   /* in entries; 0 if all layers have one table */
} ptx_cache;

void ptx_cache_init_sized(ptx_cache *cache, size_t size);
#define ptx_cache_init(cache) ptx_cache_init_sized(cache, sizeof *(cache))

typedef struct ptx_sequence_options {
    size_t size;
    const ptx_cache *cache; /* the caller's, of `context` positions; NULL to allocate one */
    uint64_t context;       /* the most positions; 0 for 4096, or the trained context if less */
    ptx_pool *pool;         /* to take pages from, in place of a cache; may be NULL */
    /* With a pool, a layer with a window gives up its old pages. It keeps those for a rewind to
     * this many positions before the last step; default 0. A rewind to 0 always works. */
    uint64_t history;
} ptx_sequence_options;

void ptx_sequence_options_init_sized(ptx_sequence_options *options, size_t size);
#define ptx_sequence_options_init(options)                                                         \
    ptx_sequence_options_init_sized(options, sizeof *(options))

/* `options` may be NULL. */
ptx_status ptx_sequence_new(ptx_model *model, const ptx_sequence_options *options,
                            ptx_sequence **sequence);
void ptx_sequence_free(ptx_sequence *sequence);

/* Owned by the sequence, and constant. Later versions add fields at the end. */
typedef struct ptx_sequence_info {
    size_t size;
    ptx_model *model;
    const ptx_cache *cache;
    uint64_t context;
    uint64_t memory_bytes; /* on the device, with the cache if it is not the caller's, and with no
                              snapshot */
    ptx_devptr token;      /* a u32: what a step takes when given no tokens. A step that computes
                            * logits leaves the best token here, and a sampler may replace it. */
    ptx_devptr position;   /* a u32, to be read only: the number of tokens in the cache */
} ptx_sequence_info;

const ptx_sequence_info *ptx_sequence_get_info(const ptx_sequence *sequence);

/* Waits for the stream, and reports what went wrong on the device since the last such call: a wait
 * that ran out, a token outside the vocabulary, a full context, an empty pool. A step that failed,
 * and those queued behind it, have left the position as it was. `position` may be NULL. In this and
 * the calls below, a NULL stream is the device's own. */
ptx_status ptx_sequence_wait(ptx_sequence *sequence, ptx_stream *stream, uint32_t *position);

/* Forgets the tokens from `position` on, in the stream's order. With delta nets that is 0, a
 * position of the last step, or the snapshot's; for any other, ptx_sequence_wait gives an error. To
 * go more than 16 positions into a step it waits, and computes the rest of that step again. */
ptx_status ptx_sequence_rewind(ptx_sequence *sequence, ptx_stream *stream, uint32_t position);

/* Keeps the delta nets' states as they are now, for any number of rewinds to this position. It
 * lasts until the next snapshot, a rewind to before it, or a fork or restore into the sequence. The
 * first call allocates. With no delta nets it does nothing. */
ptx_status ptx_sequence_snapshot(ptx_sequence *sequence, ptx_stream *stream);

/* Goes to any position within the context: the caller has filled the cache below it. A pool's
 * sequence refuses it, and so does one with delta nets. */
ptx_status ptx_sequence_seek(ptx_sequence *sequence, ptx_stream *stream, uint32_t position);

/* ---- Steps ---- */

typedef enum ptx_outputs {
    PTX_OUTPUTS_LAST = 0, /* of the last token */
    PTX_OUTPUTS_ALL = 1,  /* of every token, one after the other */
    PTX_OUTPUTS_NONE = 2  /* only fill the cache, which is quicker */
} ptx_outputs;

typedef enum ptx_path {
    PTX_PATH_AUTO = 0,   /* by the step's own length: the batched one from 32 tokens on */
    PTX_PATH_DECODE = 1, /* one launch for each token, or for as many as options.rows */
    PTX_PATH_BATCH =
        2 /* matrix products over chunks of tokens; the bits do not depend on the chunks */
} ptx_path;

/* Tokens for one sequence. They come from `tokens`, else `device_tokens`, else one at a time from
 * the sequence's own token word: greedy generation. */
typedef struct ptx_step {
    size_t size;
    ptx_sequence *sequence;
    const uint32_t *tokens;   /* on the host; read before the call returns */
    ptx_devptr device_tokens; /* u32; read when the step runs */
    uint64_t count;           /* default 1 */
    ptx_devptr logits;        /* f32 [vocab] for each output; may be 0 */
    ptx_devptr best;          /* u32 for each output: the first largest logit; may be 0 */
    uint32_t outputs;         /* a ptx_outputs */
    uint32_t path;            /* a ptx_path */
    ptx_devptr hidden;        /* f32 [hidden] for each output: the logits' input; may be 0 */
    ptx_devptr input;         /* f32 [input_width] for each token, if the model takes that */
} ptx_step;

void ptx_step_init_sized(ptx_step *step, size_t size);
#define ptx_step_init(step) ptx_step_init_sized(step, sizeof *(step))

/* Queues `count` steps on the stream. If one of them is refused, none is queued. The decode path
 * neither allocates nor waits, and can be captured: position and token live on the device, so each
 * replay goes on from the last. Neighbouring steps on one path share its launches, unless one
 * needs what another gives. One that fails touches no other sequence. The batched path can be
 * captured only after ptx_model_prepare_batch; before, PTX_PATH_AUTO decodes there, or with
 * options.rows refuses, since that would give other bits. */
ptx_status ptx_model_step(ptx_model *model, ptx_stream *stream, const ptx_step *steps,
                          size_t count);

/* The simple case: feeds a token on the device's stream, and waits. `*logits` are the sequence's,
 * on the host, and last until its next ptx_decode. */
ptx_status ptx_decode(ptx_sequence *sequence, uint32_t token, const float **logits);

/* ---- Traces ---- */

/* A stretch of one block's time. */
typedef struct ptx_trace_span {
    const char *phase; /* "qkv", "attention" ... */
    const char *part;  /* "wait" for its input, "work", or "finish" */
    uint32_t block, layer;
    uint64_t start_ns, end_ns; /* from the start of the launch */
} ptx_trace_span;

typedef void (*ptx_trace_fn)(void *user, const ptx_trace_span *span);

/* Hands over each span of the sequence's last token, which has been waited for. The model needs
 * options.trace. */
ptx_status ptx_sequence_trace(ptx_sequence *sequence, ptx_trace_fn each, void *user);

PTX_END_DECLS

#endif
