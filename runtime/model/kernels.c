/* Builds and loads a model's one-launch kernels. */
#include "kernels_spec/rows/rows.h"
#include "model.h"

static void unload(model_program *own)
{
    ptx_program_free(own->program);
    ptx_module_free(own->module);
    *own = (model_program){0};
}

static ptx_module *begin(const ptx_model *model, model_program *own)
{
    unload(own);
    return own->module = ptx_module_new(ptx_device_get_info(model->device)->target);
}

static ptx_status find(const model_program *own, const ptx_fn *k, ptx_named_kernel *kernel)
{
    ptx_named_kernel found;
    uint32_t resident;
    PTX_TRY(ptx_find_kernel(own->program, k, &found));
    PTX_TRY(ptx_entry_resident_blocks(found.entry, &found.launch, &resident));
    if (resident < found.launch.grid[0])
        return PTX_FAIL(PTX_ERR_LAUNCH,
                        "a grid of %u blocks cannot be resident; the device holds %u",
                        found.launch.grid[0], resident);
    *kernel = found;
    return PTX_OK;
}

/* The two kernels of a pass share a module, since the driver compiles a module's kernels side by
 * side, but one module at a time. */
ptx_status ptx_load_kernels(ptx_model *model)
{
    model_program *own = &model->program;
    ptx_module *m = begin(model, own);
    const ptx_fn *first = model->spec.has_rows ? ptxr_pass_kernel(m, &model->plan, ROW_GROUP)
                                               : ptxd_token_kernel(m, &model->plan, false),
                 *second = model->info.rows > ROW_GROUP
                               ? ptxr_pass_kernel(m, &model->plan, MOST_ROWS)
                               : NULL,
                 *rewinder = ptxl_rewind_kernel(m);
    PTX_TRY(ptx_load_module(model->device, m, &own->program));
    PTX_TRY(ptx_find_kernel(own->program, rewinder, &model->rewinder));
    PTX_TRY(find(own, first, &model->kernels[0]));
    if (second)
        PTX_TRY(find(own, second, &model->kernels[1]));
    model->info.text = ptx_text(m);
    model->info.registers = ptx_entry_get_info(model->kernels[0].entry)->registers;
    return PTX_OK;
}

static ptx_status survey(ptx_model *model, model_program *own)
{
    ptx_stream *stream = ptx_device_stream(model->device);
    const ptx_fn *k = ptxl_survey_kernel(begin(model, own), &model->plan.layout);
    ptx_named_kernel kernel;
    PTX_TRY(ptx_load_module(model->device, own->module, &own->program));
    PTX_TRY(ptx_find_kernel(own->program, k, &kernel));
    ptx_launch launch = ptx_on_grid(&kernel, model->spec.sm_count, 1);
    launch.shared_bytes = model->spec.shared_bytes / 2; /* so that no SM takes two blocks */
    PTX_TRY(PTX_LAUNCH(stream, &kernel, &launch, PTX_ARG("tapes", model->memory)));
    return ptx_stream_sync(stream);
}

ptx_status ptx_survey_memory(ptx_model *model)
{
    model_program own = {0};
    const ptx_status status = model->net->has_interleaved_tapes ? survey(model, &own) : PTX_OK;
    unload(&own);
    return status;
}

static ptx_status load_paged(ptx_model *model)
{
    model_program *own = &model->paged_program;
    const ptx_fn *k = ptxd_token_kernel(begin(model, own), &model->plan, true);
    PTX_TRY(ptx_load_module(model->device, own->module, &own->program));
    return find(own, k, &model->kernels[1]);
}

ptx_status ptx_load_paged_kernel(ptx_model *model)
{
    pthread_mutex_lock(&model->lock);
    const ptx_status status =
        model->spec.has_rows || model->kernels[1].entry ? PTX_OK : load_paged(model);
    pthread_mutex_unlock(&model->lock);
    return status;
}

void ptx_unload_kernels(ptx_model *model)
{
    unload(&model->program);
    unload(&model->paged_program);
    ptx_program_free(model->cache_program);
}
