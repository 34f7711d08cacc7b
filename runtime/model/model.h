/* The insides of a model. */
#ifndef PTXGEN_RUNTIME_MODEL_H
#define PTXGEN_RUNTIME_MODEL_H

#include <ptxgen/split.h>

#include <pthread.h>

#include "kernels_spec/decode/plan.h"
#include "runtime/base/array.h"
#include "runtime/device/kernel.h"

typedef enum model_stage { MODEL_DECLARING, MODEL_PLANNED, MODEL_SETTING, MODEL_READY } model_stage;

typedef struct uploader uploader;
typedef struct batch batch;
typedef struct split split; /* runtime/split */

typedef struct model_program {
    ptx_module *module;
    ptx_program *program;
} model_program;

typedef struct model_tensor {
    bool is_set;
    uint64_t digest;
} model_tensor;

struct ptx_model {
    ptx_model_info info;
    ptx_transformer shape;
    ptx_device *device;
    model_stage stage;
    decode_spec spec;
    uint8_t *declared; /* by ptx_model_declare: 1 + the format, for each [layer][ptx_tensor] */

    ptx_net *net;
    decode_plan plan;
    model_tensor *tensors; /* as the net lists them */

    ptx_devptr memory, vectors, exponents,
        scratch; /* the tapes come first; only passes have a scratch */
    bool owns_memory, has_exponents;
    uploader *uploader;
    /* For strided caches and for paged ones; or with rows, for up to 8 and for up to 16. */
    ptx_named_kernel kernels[2];
    model_program program, paged_program;
    ptx_program *cache_program;
    ptx_named_kernel rewinder, page_mover, cache_copier, state_keeper;

    pthread_mutex_t
        lock; /* of what is made at its first use, and of the scratch that sequences share */
    ptx_event *scratch_done;
    batch *batch;

    ptx_part_info part;
    split *split; /* of the last part of a split model, which leads the others */
};

/* ---- model.c ---- */

/* A model that has its options, and no net yet. */
ptx_status ptx_open_model(ptx_device *device, const ptx_model_options *given, ptx_model **model);
/* Takes a described net over, and frees it if it cannot run. */
ptx_status ptx_adopt_net(ptx_model *model, ptx_net *net);
/* Makes a model that has no tensor yet the part with `count` layers from `first` on. */
ptx_status ptx_cut_model(ptx_model *model, uint32_t first, uint32_t count);
/* The data is at `host`, or if that is NULL at `device`. */
ptx_status ptx_set_tensor(ptx_model *model, const char *name, const void *host, ptx_devptr device,
                          uint64_t bytes);
/* NULL is the device's own. */
ptx_status ptx_model_stream(const ptx_model *model, ptx_stream **stream);

static inline ptx_status ptx_pass_on(const ptx_net *net)
{
    return ptx_net_error(net) ? PTX_FAIL(ptx_net_status(net), "%s", ptx_net_error(net)) : PTX_OK;
}

/* Whether every sequence can go back to any earlier position, also in a pool and after a fork.
 * Otherwise only a position of its last step, or 0, is sure to be there. */
static inline bool ptx_rewinds_anywhere(const ptx_model *model)
{
    return !model->net->has_windows && !model->net->deltas;
}

/* ---- model_gguf.c ---- */

/* Sets all tensors, of a model or of its parts. */
ptx_status ptx_set_from_file(ptx_model *const *models, uint32_t count, const ptx_gguf *file,
                             const ptx_model_options *options);

/* ---- kernels.c ---- */

/* Settles where the pages of interleaved tapes lie, and waits. */
ptx_status ptx_survey_memory(ptx_model *model);
ptx_status ptx_load_kernels(ptx_model *model);
/* Unless the model has a kernel that takes paged caches. */
ptx_status ptx_load_paged_kernel(ptx_model *model);
void ptx_unload_kernels(ptx_model *model);

/* ---- identity.c ---- */

ptx_status ptx_digest_tensor(const ptx_model *model, const net_tensor *tensor, const uint8_t *host,
                             ptx_devptr device, uint64_t *digest);
uint64_t ptx_model_identity(const ptx_model *model);
/* That which it will have, once it is loaded from the file. */
uint64_t ptx_file_identity(const ptx_model *model, const ptx_gguf *file);

/* ---- model_shape.c ---- */

/* Ends the declaring of a model from ptx_model_new, unless it has its net. */
ptx_status ptx_plan_declared(ptx_model *model);

/* ---- Weights on their way to the device (upload.c) ---- */

ptx_status ptx_uploader_new(ptx_model *model, uploader **made);
/* Waits for the work that it queued. */
ptx_status ptx_uploader_finish(uploader *u);
void ptx_uploader_free(uploader *u);
ptx_status ptx_upload_tensor(uploader *u, const net_tensor *tensor, const void *host,
                             ptx_devptr device);
/* Fills in the rows' exponents, unless they are there, and waits. */
ptx_status ptx_measure_rows(ptx_model *model);

/* ---- Some tokens of a step, which go through the weights together ---- */

typedef struct step_part {
    ptx_devptr sequence;    /* its state */
    const uint32_t *tokens; /* on the host; or else */
    ptx_devptr device_tokens;
    ptx_devptr logits, best, hidden; /* of its first output */
    uint32_t count, outputs;         /* its last tokens give them */
    uint32_t done, left;             /* the step's tokens before it, and from it on */
    ptx_devptr input;                /* of its first token */
    bool is_checked;                 /* its step's tokens on the device are known to be sound */
} step_part;

/* An address of 0 stays 0. */
static inline ptx_devptr moved(ptx_devptr address, uint64_t words)
{
    return address ? address + words * sizeof(uint32_t) : 0;
}

/* Of up to info.rows tokens (pass.c). */
ptx_status ptx_queue_pass(const ptx_model *model, ptx_stream *stream, const step_part *parts,
                          size_t count);

/* ---- The batched path (batch.c, batch_chunk.c). All but the first take the model's lock as held.
 */

enum { MOST_CHUNK = 2048 };

ptx_status ptx_batch_memory(ptx_model *model, uint64_t *bytes);
/* Makes model->batch, unless it is there. With `whole`, no step will have to compile. */
ptx_status ptx_batch_prepare(ptx_model *model, bool whole);
bool ptx_batch_is_whole(const batch *b);
uint32_t ptx_batch_chunk(const batch *b); /* the most tokens at once */
ptx_status ptx_batch_queue(batch *b, ptx_stream *stream, const step_part *parts, size_t count);
void ptx_batch_free(batch *b);

#endif
