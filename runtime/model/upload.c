/* Brings tensors to the device. A matrix goes in pieces through two buffers, so that the host fills
 * one while the device copies and repacks the other. */
#include <stdlib.h>
#include <string.h>

#include "model.h"
#include "runtime/base/parallel.h"

enum { LANES = 2, MOST_PIECE_BYTES = 8 << 20 };

typedef struct lane {
    uint8_t *host;
    ptx_devptr device;
    ptx_event *done;
} lane;

/* A kernel for each format, which is built when it is first asked for. */
typedef struct format_kernel {
    const weight_format *format;
    ptx_program *program;
    ptx_named_kernel kernel;
} format_kernel;

typedef struct format_kernels {
    const ptx_model *model;
    ptx_fn *(*emit)(ptx_module *m, const weight_format *format, bool is_interleaved);
    format_kernel *all;
    size_t count, room;
} format_kernels;

struct uploader {
    ptx_model *model;
    ptx_stream *stream;
    format_kernels repackers;
    size_t piece_bytes;
    lane lanes[LANES];
    unsigned turn;
};

static ptx_status load_kernel(format_kernels *list, format_kernel *made)
{
    ptx_module *m = ptx_module_new("sm_80");
    const ptx_fn *k = list->emit(m, made->format, list->model->net->has_interleaved_tapes);
    ptx_status status = ptx_load_module(list->model->device, m, &made->program);
    if (status == PTX_OK)
        status = ptx_find_kernel(made->program, k, &made->kernel);
    if (status != PTX_OK)
        ptx_program_free(made->program);
    ptx_module_free(m);
    return status;
}

static ptx_status kernel_for(format_kernels *list, const weight_format *format,
                             const ptx_named_kernel **kernel)
{
    size_t i = 0;
    while (i < list->count && list->all[i].format != format)
        i++;
    if (i == list->count) {
        PTX_TRY(PTX_RESERVE(list->all, list->room, i + 1));
        list->all[i].format = format;
        PTX_TRY(load_kernel(list, &list->all[i]));
        list->count++;
    }
    *kernel = &list->all[i].kernel;
    return PTX_OK;
}

static void free_kernels(format_kernels *list)
{
    while (list->count)
        ptx_program_free(list->all[--list->count].program);
    free(list->all);
}

static ptx_status open_lanes(uploader *u)
{
    ptx_device *device = u->model->device;
    const ptx_net *net = u->model->net;
    const uint64_t share = u->model->info.memory_bytes / 64;
    u->piece_bytes = share < MOST_PIECE_BYTES ? share : MOST_PIECE_BYTES;
    for (uint32_t i = 0; i < net->matrix_count; i++)
        u->piece_bytes = most((uint32_t)u->piece_bytes,
                              (uint32_t)net->matrices[i].tensor->wanted.dims[0] * sizeof(float));
    PTX_TRY(ptx_stream_new(device, &u->stream));
    for (lane *l = u->lanes; l < u->lanes + LANES; l++) {
        void *host;
        PTX_TRY(ptx_alloc_host(device, u->piece_bytes, &host, NULL));
        l->host = host;
        PTX_TRY(ptx_alloc(device, u->piece_bytes, &l->device));
        PTX_TRY(ptx_event_new(device, false, &l->done));
    }
    return PTX_OK;
}

ptx_status ptx_uploader_new(ptx_model *model, uploader **made)
{
    uploader *u = calloc(1, sizeof *u);
    if (!u)
        return PTX_OUT_OF_MEMORY();
    u->model = model;
    u->repackers = (format_kernels){model, .emit = ptxl_repack_kernel};
    const ptx_status status = open_lanes(u);
    if (status == PTX_OK)
        *made = u;
    else
        ptx_uploader_free(u);
    return status;
}

ptx_status ptx_uploader_finish(uploader *u)
{
    return ptx_stream_sync(u->stream);
}

void ptx_uploader_free(uploader *u)
{
    if (!u)
        return;
    for (lane *l = u->lanes; l < u->lanes + LANES; l++) {
        ptx_free(u->model->device, l->device);
        ptx_free_host(u->model->device, l->host);
        ptx_event_free(l->done);
    }
    free_kernels(&u->repackers);
    ptx_stream_free(u->stream);
    free(u);
}

static ptx_status take_lane(uploader *u, lane **taken)
{
    *taken = &u->lanes[u->turn++ % LANES];
    return ptx_event_sync((*taken)->done);
}

/* ---- Matrices ---- */

static uint64_t bytes_of_tensor_row(const net_tensor *t)
{
    return t->wanted.bytes / (t->wanted.dims[1] * t->wanted.dims[2]);
}

/* Of one expert's rows, or of a plain matrix's. */
static ptx_status upload_rows(uploader *u, uint32_t index, uint32_t expert, const uint8_t *host,
                              ptx_devptr device)
{
    const net_matrix *matrix = &u->model->net->matrices[index];
    const placement *place = &u->model->plan.layout.placements[index];
    const weight_format *format = format_of(matrix);
    const uint64_t row_bytes = bytes_of_tensor_row(matrix->tensor),
                   start = expert * matrix->tensor->wanted.dims[1] * bytes_of_row(matrix),
                   skipped =
                       (uint64_t)matrix->first_column / format->block_weights * format->block_bytes;
    const ptx_named_kernel *kernel;
    PTX_TRY(kernel_for(&u->repackers, format, &kernel));
    for (uint32_t first = 0, count; first < matrix->rows; first += count) {
        const uint64_t at = start + (matrix->first_row + first / matrix->run * matrix->stride +
                                     first % matrix->run) *
                                        row_bytes;
        lane *l;
        PTX_TRY(take_lane(u, &l));
        count = least(matrix->run - first % matrix->run,
                      host ? (uint32_t)(u->piece_bytes / row_bytes) : NONE);
        if (host) {
            ptx_copy_on_host(l->host, host + at, count * row_bytes);
            PTX_TRY(ptx_upload_async(u->stream, l->device, l->host, count * row_bytes));
        }
        const ptx_launch launch = ptx_on_grid(kernel, ceil_div(count, REPACK_THREADS),
                                              ceil_div(matrix->weights, KBLOCK_WEIGHTS));
        PTX_TRY(PTX_LAUNCH(u->stream, kernel, &launch, PTX_ARG("tapes", u->model->memory),
                           PTX_ARG("from", (host ? l->device : device + at) + skipped),
                           PTX_ARG("row_bytes", row_bytes), PTX_ARG("expert", expert),
                           PTX_ARG("first", first), PTX_ARG("count", count),
                           PTX_BYTES("matrix", place, sizeof *place)));
        PTX_TRY(ptx_event_record(l->done, u->stream));
    }
    return PTX_OK;
}

static ptx_status upload_matrix(uploader *u, uint32_t index, const uint8_t *host, ptx_devptr device)
{
    for (uint32_t expert = 0; expert < u->model->net->matrices[index].experts; expert++)
        PTX_TRY(upload_rows(u, index, expert, host, device));
    return host ? PTX_OK : ptx_stream_sync(u->stream);
}

static ptx_status measure_all(ptx_model *model, format_kernels *measurers, ptx_stream *stream)
{
    for (uint32_t i = 0; i < model->net->matrix_count; i++) {
        const placement *place = &model->plan.layout.placements[i];
        const ptx_named_kernel *kernel;
        if (!model->net->matrices[i].is_multiplied || model->net->matrices[i].is_elsewhere)
            continue;
        PTX_TRY(kernel_for(measurers, format_of(&model->net->matrices[i]), &kernel));
        const ptx_launch launch = ptx_on_grid(kernel, ceil_div(4 * place->rows, REPACK_THREADS), 1);
        PTX_TRY(PTX_LAUNCH(stream, kernel, &launch, PTX_ARG("tapes", model->memory),
                           PTX_ARG("exponents", model->exponents),
                           PTX_BYTES("matrix", place, sizeof *place)));
    }
    return ptx_stream_sync(stream);
}

ptx_status ptx_measure_rows(ptx_model *model)
{
    if (model->has_exponents)
        return PTX_OK;
    format_kernels measurers = {model, .emit = ptxl_measure_kernel};
    ptx_stream *stream;
    PTX_TRY(ptx_stream_new(model->device, &stream));
    const ptx_status status = measure_all(model, &measurers, stream);
    ptx_stream_free(stream);
    free_kernels(&measurers);
    model->has_exponents = status == PTX_OK;
    return status;
}

/* ---- Vectors, which are kept as f32 ---- */

static uint32_t widen(ptx_format format, uint32_t bits)
{
    if (format == PTX_FORMAT_BF16)
        return bits << 16;
    const uint32_t sign = bits >> 15 << 31, magnitude = bits & 0x7FFF;
    if (magnitude >= 0x400)
        return sign | ((magnitude << 13) + (magnitude >= 0x7C00 ? 0x70000000 : 0x38000000));
    const float small = (float)magnitude * 0x1p-24F;
    memcpy(&bits, &small, sizeof bits);
    return sign | bits;
}

static ptx_status upload_vector(uploader *u, const net_tensor *tensor, const uint8_t *host,
                                ptx_devptr device)
{
    const ptx_format format = (ptx_format)tensor->wanted.format;
    const size_t count = tensor->wanted.dims[0] * tensor->wanted.dims[1],
                 size = ptx_format_block_bytes(format);
    const ptx_devptr to = u->model->vectors + sizeof(float) * tensor->at;
    for (size_t first = 0, piece; first < count; first += piece) {
        lane *l;
        PTX_TRY(take_lane(u, &l));
        piece = least((uint32_t)(count - first), (uint32_t)(u->piece_bytes / sizeof(float)));
        if (host)
            memcpy(l->host, host + first * size, piece * size);
        else
            PTX_TRY(ptx_download(u->model->device, l->host, device + first * size, piece * size));
        for (size_t i = piece; format != PTX_FORMAT_F32 && i-- > 0;) {
            const uint32_t bits = widen(format, l->host[2 * i] | (uint32_t)l->host[2 * i + 1] << 8);
            memcpy(l->host + i * sizeof bits, &bits, sizeof bits);
        }
        PTX_TRY(ptx_upload_async(u->stream, to + first * sizeof(float), l->host,
                                 piece * sizeof(float)));
        PTX_TRY(ptx_event_record(l->done, u->stream));
    }
    return PTX_OK;
}

ptx_status ptx_upload_tensor(uploader *u, const net_tensor *tensor, const void *host,
                             ptx_devptr device)
{
    if (tensor->wanted.is_vector)
        return upload_vector(u, tensor, host, device);
    for (uint32_t i = 0; i < u->model->net->matrix_count; i++)
        if (u->model->net->matrices[i].tensor == tensor && !u->model->net->matrices[i].is_elsewhere)
            PTX_TRY(upload_matrix(u, i, host, device));
    return PTX_OK;
}
