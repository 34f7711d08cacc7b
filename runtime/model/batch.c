/* Plans the batched path: how long a chunk is, where its buffers lie, and its kernels. */
#include "batch.h"

#include <stdlib.h>

enum {
    SUMS_BYTES = 160 << 20, /* of a product's results, unless the shortest chunk needs more */
    ALIGN = 256
};

/* ---- Memory ---- */

static void choose_chunk(batch *b)
{
    uint32_t widest = 1;
    for (uint32_t i = 0; i < b->list.buffer_count; i++)
        widest = most(widest, b->list.buffers[i].width * b->list.buffers[i].splits *
                                  b->list.buffers[i].choices);
    const uint32_t floats = SUMS_BYTES / sizeof(float);
    b->chunk = least(most(floats / widest / MOST_TILE_TOKENS, 1) * MOST_TILE_TOKENS, MOST_CHUNK);
    b->logit_rows = least(floats / round_up(b->list.net->shape.vocab, 8), b->chunk);
    b->logit_rows = b->logit_rows > MOST_TILE_TOKENS
                        ? b->logit_rows / MOST_TILE_TOKENS * MOST_TILE_TOKENS
                        : most(b->logit_rows / 8, 1) * 8;
}

static ptx_lifetime lasting(uint32_t first, uint32_t last, uint64_t bytes)
{
    return (ptx_lifetime){first, (int64_t)last + 1, (bytes + ALIGN - 1) / ALIGN * ALIGN, 0};
}

/* A tile of tokens may run on past the last token of an operand. */
static uint64_t bytes_of(const batch *b, const buffer *each)
{
    const stage *writer = &b->list.stages[each->writer];
    if (each->kind == BUFFER_OPERAND)
        return halves_bytes(b, each) +
               sizeof(float) * (pitch_of(writer, b->chunk) + MOST_TILE_TOKENS) +
               MOST_TILE_TOKENS * SLAB_BYTES;
    if (each->kind == BUFFER_CHOICE)
        return lists_for(&writer->experts, b->chunk).bytes;
    return b->chunk * token_bytes_in(each);
}

static void list_lifetimes(const batch *b, ptx_lifetime *next)
{
    const stage_list *list = &b->list;
    const uint64_t chunk = b->chunk, word = sizeof(uint32_t), room = chunk + MOST_TILE_TOKENS;
    for (const buffer *each = list->buffers; each < list->buffers + list->buffer_count; each++)
        *next++ = lasting(each->writer, each->last_reader, bytes_of(b, each));
    for (const stage *s = list->stages; s < list->stages + list->count; s++)
        if (s->kind == STAGE_ATTENTION)
            *next++ =
                lasting(s->index, s->index, 2 * chunk * query_terms(&s->attention) * s->width);
    for (batch_table table = 0; table < TABLE_LOGITS; table++)
        *next++ =
            lasting(0, list->count,
                    room * (table == TABLE_SEGMENTS ? sizeof(chunk_segment) : sizeof(uint64_t)));
    *next = lasting(list->count - 1, list->count,
                    b->logit_rows * word * round_up(list->net->shape.vocab, 8));
}

/* They follow the last that keeps anything, or that deals out the experts' seats for them. */
static uint32_t tail_of(const stage_list *list)
{
    uint32_t tail = list->count - 2;
    while (has_logits(list) && tail > list->first && list->stages[tail - 1].kind != STAGE_EMBED &&
           list->stages[tail - 1].kind != STAGE_ATTENTION &&
           list->stages[tail - 1].kind != STAGE_DELTA)
        tail--;
    for (const buffer *each = list->buffers; each < list->buffers + list->buffer_count; each++)
        if (each->kind == BUFFER_CHOICE && crosses(each, tail))
            tail = least(each->last_reader + 1, list->count - 2);
    return tail;
}

static ptx_status plan(batch *b, ptx_model *model)
{
    b->model = model;
    if (!ptxn_lower(model->net, APART_AND_SPLIT, &b->list))
        return ptx_pass_on(model->net);
    b->census = ptxl_census(model->net);
    b->tail = tail_of(&b->list);
    choose_chunk(b);
    const size_t count = (size_t)b->list.buffer_count + model->net->attentions + BATCH_TABLES;
    b->places = calloc(count, sizeof *b->places);
    b->kernels = calloc(b->list.body_count, sizeof *b->kernels);
    if (!b->places || !b->kernels)
        return PTX_OUT_OF_MEMORY();
    list_lifetimes(b, b->places);
    return ptx_arena_pack(b->places, count, 0, &b->bytes, NULL);
}

void ptx_batch_free(batch *b)
{
    if (!b)
        return;
    ptx_free(b->model->device, b->scratch);
    ptx_program_free(b->program);
    for (unsigned size = 0; size < TILE_SIZES; size++)
        ptx_program_free(b->multipliers[size].program);
    ptxn_free_stages(&b->list);
    free(b->places);
    free(b->kernels);
    free(b);
}

ptx_status ptx_batch_memory(ptx_model *model, uint64_t *bytes)
{
    batch *b = calloc(1, sizeof *b);
    const ptx_status status = b ? plan(b, model) : PTX_OUT_OF_MEMORY();
    if (status == PTX_OK)
        *bytes = b->bytes;
    ptx_batch_free(b);
    return status;
}

/* ---- Kernels ---- */

static ptx_status find(const batch *b, const ptx_fn *k, ptx_named_kernel *kernel)
{
    if (!k)
        return PTX_OK;
    PTX_TRY(ptx_find_kernel(b->program, k, kernel));
    kernel->launch.dependent = 1;
    return PTX_OK;
}

static ptx_status load_kernels(batch *b, ptx_module *m)
{
    const stage_list *list = &b->list;
    ptx_fn *of_bodies[MOST_BODIES][2];
    const ptx_fn *take = ptxp_take_kernel(m), *begin = ptxp_begin_kernel(m, list->net),
                 *end = ptxp_end_kernel(m, list->net),
                 *logits = ptxp_logits_kernel(m, &list->stages[list->count - 1]);
    ptxp_stage_kernels(m, list, of_bodies);
    PTX_TRY(ptx_load_module(b->model->device, m, &b->program));
    for (uint32_t i = 0; i < 2 * list->body_count; i++)
        PTX_TRY(find(b, of_bodies[i / 2][i % 2], &b->kernels[i / 2][i % 2]));
    PTX_TRY(find(b, take, &b->take));
    PTX_TRY(find(b, begin, &b->begin));
    PTX_TRY(find(b, end, &b->end));
    return find(b, logits, &b->logits);
}

static ptx_status open_batch(batch *b, ptx_model *model)
{
    ptx_device *device = model->device;
    ptx_stream *stream = ptx_device_stream(device);
    PTX_TRY(plan(b, model));
    PTX_TRY(ptx_alloc(device, b->bytes, &b->scratch));
    ptx_module *m = ptx_module_new(ptx_device_get_info(device)->target);
    const ptx_status status = load_kernels(b, m);
    ptx_module_free(m);
    PTX_TRY(status);
    PTX_TRY(ptx_measure_rows(model));
    PTX_TRY(ptx_fill_async(stream, b->scratch, 0, b->bytes));
    PTX_TRY(
        ptx_fill32_async(stream, table_at(b, TABLE_ONES), bits_of(1), b->chunk + MOST_TILE_TOKENS));
    return ptx_stream_sync(stream);
}

static ptx_status prepare(ptx_model *model, bool whole)
{
    if (!model->batch) {
        batch *b = calloc(1, sizeof *b);
        const ptx_status status = b ? open_batch(b, model) : PTX_OUT_OF_MEMORY();
        if (status != PTX_OK) {
            ptx_batch_free(b);
            return status;
        }
        model->batch = b;
    }
    for (unsigned size = 0; whole && size < ptx_tile_sizes(model->batch); size++)
        PTX_TRY(ptx_load_multiplier(model->batch, size));
    model->batch->is_whole |= whole;
    return PTX_OK;
}

ptx_status ptx_batch_prepare(ptx_model *model, bool whole)
{
    return ptx_blame("the batched path", prepare(model, whole));
}

bool ptx_batch_is_whole(const batch *b)
{
    return b && b->is_whole;
}

uint32_t ptx_batch_chunk(const batch *b)
{
    return b->chunk;
}
