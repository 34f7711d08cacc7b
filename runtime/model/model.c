/* A model's life: it gets a net, a plan is made, its tensors are set, and its kernel is built. */
#include "model.h"

#include <inttypes.h>
#include <stdlib.h>

#include "kernels_spec/decode/parcel.h"
#include "runtime/split/split.h"

enum { MEMORY_ALIGN = 256 };

void ptx_model_options_init_sized(ptx_model_options *options, size_t size)
{
    ptx_write_struct(options, size, &(ptx_model_options){0}, sizeof *options);
}

static ptx_status fit_device(decode_spec *spec, const ptx_device_info *device,
                             const ptx_model_options *options)
{
    if (device->sm < 80 || !device->cooperative)
        return PTX_FAIL(PTX_ERR_UNSUPPORTED,
                        "decoding needs sm_80 or later, with cooperative launches; this is %s",
                        device->model);
    if (options->shared_bytes > device->shared_per_block)
        return PTX_FAIL(PTX_ERR_INVALID,
                        "a block of this device has %u bytes of shared memory, not %u",
                        device->shared_per_block, options->shared_bytes);
    if (options->blocks > device->sm_count)
        return PTX_FAIL(PTX_ERR_LAUNCH,
                        "a grid of %u blocks cannot be resident on %u SMs; ask for no more",
                        options->blocks, device->sm_count);
    spec->sm_count = device->sm_count;
    spec->l2_bytes = (uint32_t)device->l2_bytes;
    if (device->clock_khz)
        spec->bytes_per_clock = (uint32_t)(device->memory_rate / 1000 / device->clock_khz);
    spec->blocks = options->blocks;
    spec->shared_bytes = options->shared_bytes ? options->shared_bytes : device->shared_per_block;
    spec->bulk_copies = !options->portable && has_bulk_copies(device->sm);
    spec->is_sm_90a = spec->bulk_copies && strcmp(device->target, "sm_90a") == 0;
    spec->has_rows = options->rows > 1;
    spec->trace = options->trace;
    spec->patience = options->patience;
    return PTX_OK;
}

ptx_status ptx_open_model(ptx_device *device, const ptx_model_options *given, ptx_model **model)
{
    ptx_model_options options;
    decode_spec spec = {0};
    char fault[ERROR_BYTES];
    ptx_model_options_init(&options);
    PTX_TRY(ptx_read_struct("the options", &options, sizeof options, given));
    if (!ptxd_read_tuning(options.tuning, &spec.tuning, fault))
        return PTX_FAIL(PTX_ERR_INVALID, "%s", fault);
    PTX_TRY(fit_device(&spec, ptx_device_get_info(device), &options));
    ptx_model *made = calloc(1, sizeof *made);
    if (!made)
        return PTX_OUT_OF_MEMORY();
    made->device = device;
    made->spec = spec;
    made->info = (ptx_model_info){sizeof made->info, &made->shape, .device = device,
                                  .rows = least(most(options.rows, 1), MOST_ROWS), .parts = 1};
    pthread_mutex_init(&made->lock, NULL);
    *model = made;
    return PTX_OK;
}

void ptx_model_free(ptx_model *model)
{
    if (!model)
        return;
    ptx_split_free(model->split);
    ptx_batch_free(model->batch);
    ptx_event_free(model->scratch_done);
    pthread_mutex_destroy(&model->lock);
    ptx_uploader_free(model->uploader);
    if (model->owns_memory)
        ptx_free(model->device, model->memory);
    ptx_unload_kernels(model);
    ptxd_free_plan(&model->plan);
    ptx_net_free(model->net);
    free(model->tensors);
    free(model->declared);
    free(model);
}

const ptx_model_info *ptx_model_get_info(const ptx_model *model)
{
    return model ? &model->info : NULL;
}

ptx_status ptx_model_stream(const ptx_model *model, ptx_stream **stream)
{
    if (!*stream)
        *stream = ptx_device_stream(model->device);
    if (ptx_stream_device(*stream) != model->device)
        return PTX_FAIL(PTX_ERR_INVALID, "the stream is not one of the model's device");
    return PTX_OK;
}

/* ---- Planning ---- */

static uint64_t vectors_bytes(const ptx_model *model)
{
    return sizeof(float) * (uint64_t)model->net->floats;
}

static uint64_t weights_bytes(const ptx_model *model)
{
    const uint64_t bytes =
        model->plan.layout.bytes + vectors_bytes(model) + model->plan.layout.rows;
    return (bytes + MEMORY_ALIGN - 1) / MEMORY_ALIGN * MEMORY_ALIGN;
}

/* What a part of a split model has for itself. */
static void measure_part(ptx_model *model)
{
    const ptx_net *net = model->net;
    ptx_model_info *info = &model->info;
    info->cache_layers = net->cache_layers;
    info->position_bytes =
        (uint64_t)4 * net->cache_layers * net->shape.kv_heads * net->shape.head_dim;
    info->memory_bytes =
        weights_bytes(model) + (model->spec.has_rows ? model->plan.scratch_bytes : 0);
    model->part = (ptx_part_info){sizeof model->part, first_layer_here(net), layers_here(net),
                                  info->memory_bytes, info->position_bytes};
}

ptx_status ptx_cut_model(ptx_model *model, uint32_t first, uint32_t count)
{
    if (!ptxd_cut_plan(&model->plan, model->net, first, count))
        return ptx_pass_on(model->net);
    measure_part(model);
    return PTX_OK;
}

ptx_status ptx_adopt_net(ptx_model *model, ptx_net *net)
{
    const decode_plan *p = &model->plan;
    if (ptxd_plan(&model->plan, net, &model->spec))
        model->tensors = calloc(net->tensor_count, sizeof *model->tensors);
    if (!model->tensors) {
        const ptx_status status = ptx_net_error(net) ? ptx_pass_on(net) : PTX_OUT_OF_MEMORY();
        ptxd_free_plan(&model->plan);
        ptx_net_free(net);
        return status;
    }
    model->net = net;
    if (!model->declared)
        model->shape = net->shape;
    ptx_model_info *info = &model->info;
    measure_part(model);
    info->token_bytes = ptxn_token_bytes(net);
    info->state_bytes =
        sizeof(float) * net->deltas * net->delta.heads * net->delta.dim * net->delta.dim;
    for (const net_matrix *m = net->matrices; m < net->matrices + net->matrix_count; m++)
        info->expert_bytes += m->experts > 1 ? bytes_of_row(m) * m->rows * m->experts : 0;
    info->input_width = net->input_width;
    info->experts = net->experts;
    info->chosen_experts = net->choices;
    info->rows = least(info->rows, p->most_rows);
    info->blocks = p->layout.blocks;
    info->threads = p->threads;
    info->shared_bytes = p->shared.bytes;
    model->stage = MODEL_PLANNED;
    return PTX_OK;
}

ptx_status ptx_model_from_net(ptx_device *device, ptx_net *net, const ptx_model_options *options,
                              ptx_model **model)
{
    ptx_model *made = NULL;
    ptx_status status = device && model
                            ? ptx_open_model(device, options, &made)
                            : PTX_FAIL(PTX_ERR_INVALID, "the device or the result is NULL");
    if (status == PTX_OK)
        status = ptx_adopt_net(made, net);
    else
        ptx_net_free(net);
    if (status != PTX_OK)
        ptx_model_free(made);
    if (model)
        *model = status == PTX_OK ? made : NULL;
    return ptx_blame(__func__, status);
}

ptx_status ptx_model_memory_need(ptx_model *model, uint64_t *bytes)
{
    PTX_NEED(model);
    PTX_NEED(bytes);
    PTX_TRY(ptx_blame(__func__, ptx_plan_declared(model)));
    *bytes = model->info.memory_bytes;
    return PTX_OK;
}

ptx_status ptx_model_batch_memory_need(ptx_model *model, uint64_t *bytes)
{
    PTX_NEED(model);
    PTX_NEED(bytes);
    PTX_TRY(ptx_blame(__func__, ptx_plan_declared(model)));
    return ptx_blame(__func__, ptx_batch_memory(model, bytes));
}

uint64_t ptx_model_cache_read(const ptx_model *model, uint64_t positions)
{
    uint64_t bytes = 0;
    for (uint32_t i = 0; model && i < model->plan.list.count; i++) {
        const stage_attention *a = &model->plan.list.stages[i].attention;
        bytes += (positions < a->window ? positions : a->window) * 4 * a->kv_heads * a->head_dim;
    }
    return bytes;
}

ptx_status ptx_model_use_memory(ptx_model *model, ptx_devptr memory, uint64_t bytes)
{
    PTX_NEED(model);
    PTX_TRY(ptx_blame(__func__, ptx_plan_declared(model)));
    if (model->memory)
        return PTX_FAIL(PTX_ERR_INVALID,
                        "%s: the model has its memory; call this once, before any tensor is set",
                        __func__);
    if (!memory || memory % MEMORY_ALIGN || bytes < model->info.memory_bytes)
        return PTX_FAIL(PTX_ERR_INVALID, "%s: the model needs %" PRIu64 " bytes, aligned to %d",
                        __func__, model->info.memory_bytes, MEMORY_ALIGN);
    model->memory = memory;
    return PTX_OK;
}

/* ---- Setting ---- */

static ptx_status allocate(ptx_model *model)
{
    ptx_memory_info memory;
    const ptx_status status = ptx_alloc(model->device, model->info.memory_bytes, &model->memory);
    model->owns_memory = status == PTX_OK;
    if (status == PTX_ERR_NO_MEMORY && is_part(model->net) &&
        ptx_device_memory(model->device, &memory) == PTX_OK)
        return PTX_FAIL(
            status,
            "the weights of layers %u to %u do not fit in memory: they take %.1f MiB, and %s has "
            "%.1f MiB free; use more devices, or a smaller quantisation",
            model->part.first_layer, model->part.first_layer + model->part.layers - 1,
            (double)model->info.memory_bytes / 0x1p20, ptx_device_get_info(model->device)->name,
            (double)memory.free_bytes / 0x1p20);
    if (status == PTX_ERR_NO_MEMORY && ptx_device_memory(model->device, &memory) == PTX_OK)
        return PTX_FAIL(
            status,
            "the weights do not fit in memory: they take %.1f MiB, and the device has %.1f MiB "
            "free, of %.1f; use a smaller quantisation",
            (double)model->info.memory_bytes / 0x1p20, (double)memory.free_bytes / 0x1p20,
            (double)memory.total_bytes / 0x1p20);
    return ptx_blame("the weights do not fit", status);
}

/* Padding is zeros. */
static ptx_status begin_setting(ptx_model *model)
{
    if (model->stage >= MODEL_SETTING)
        return PTX_OK;
    if (!model->memory)
        PTX_TRY(allocate(model));
    model->vectors = model->memory + model->plan.layout.bytes;
    model->exponents = model->vectors + vectors_bytes(model);
    model->scratch = model->memory + weights_bytes(model);
    PTX_TRY(ptx_fill(model->device, model->memory, 0, model->info.memory_bytes));
    PTX_TRY(ptx_survey_memory(model));
    PTX_TRY(ptx_uploader_new(model, &model->uploader));
    model->stage = MODEL_SETTING;
    return PTX_OK;
}

ptx_status ptx_set_tensor(ptx_model *model, const char *name, const void *host, ptx_devptr device,
                          uint64_t bytes)
{
    if (!host && (!device || device % PIECE_BYTES))
        return PTX_FAIL(PTX_ERR_INVALID, "the data is not at a multiple of %d bytes", PIECE_BYTES);
    PTX_TRY(ptx_plan_declared(model));
    const net_tensor *t = ptxn_tensor_named(model->net, name);
    if (model->stage != MODEL_READY && ptxn_is_passed_over(model->net, name))
        return PTX_OK;
    if (model->stage == MODEL_READY || !t)
        return PTX_FAIL(
            PTX_ERR_INVALID,
            "%s: a tensor is set after it is declared, and before the model is finished", name);
    if (bytes != t->wanted.bytes)
        return PTX_FAIL(PTX_ERR_INVALID, "%s has %" PRIu64 " bytes in %s, not %" PRIu64, name,
                        t->wanted.bytes, ptx_format_name((ptx_format)t->wanted.format), bytes);
    PTX_TRY(begin_setting(model));
    PTX_TRY(ptx_upload_tensor(model->uploader, t, host, device));
    PTX_TRY(ptx_digest_tensor(model, t, host, device, &model->tensors[t->index].digest));
    model->tensors[t->index].is_set = true;
    return PTX_OK;
}

ptx_status ptx_model_set_named(ptx_model *model, const char *name, const void *data, uint64_t bytes)
{
    PTX_NEED(model);
    PTX_NEED(name);
    PTX_NEED(data);
    return ptx_blame(__func__, ptx_set_tensor(model, name, data, 0, bytes));
}

ptx_status ptx_model_set_named_from_device(ptx_model *model, const char *name, ptx_devptr data,
                                           uint64_t bytes)
{
    PTX_NEED(model);
    PTX_NEED(name);
    return ptx_blame(__func__, ptx_set_tensor(model, name, NULL, data, bytes));
}

/* ---- Finishing ---- */

static ptx_status finish(ptx_model *model)
{
    if (model->stage == MODEL_READY)
        return PTX_OK;
    PTX_TRY(ptx_plan_declared(model));
    for (uint32_t i = 0; i < model->net->tensor_count; i++)
        if (!model->tensors[i].is_set)
            return PTX_FAIL(PTX_ERR_INVALID, "%s was declared and never set",
                            model->net->tensors[i]->named.name);
    PTX_TRY(ptx_load_kernels(model));
    if (!model->scratch_done)
        PTX_TRY(ptx_event_new(model->device, false, &model->scratch_done));
    PTX_TRY(ptx_uploader_finish(model->uploader));
    if (model->spec.has_rows)
        PTX_TRY(ptx_measure_rows(model));
    ptx_uploader_free(model->uploader);
    model->uploader = NULL;
    model->stage = MODEL_READY;
    return PTX_OK;
}

ptx_status ptx_model_finish(ptx_model *model)
{
    PTX_NEED(model);
    return ptx_blame(__func__, finish(model));
}

ptx_status ptx_model_prepare_batch(ptx_model *model)
{
    PTX_NEED(model);
    if (model->stage != MODEL_READY)
        return PTX_FAIL(PTX_ERR_INVALID, "%s: the model is not finished", __func__);
    PTX_TRY(ptx_blame(__func__, ptx_begin_relay(model, ptx_device_stream(model->device))));
    pthread_mutex_lock(&model->lock);
    ptx_status status = ptx_batch_prepare(model, true);
    status = status == PTX_OK ? ptx_prepare_parts(model, true) : status;
    pthread_mutex_unlock(&model->lock);
    return ptx_blame(__func__, ptx_end_relay(model, status, NULL));
}
