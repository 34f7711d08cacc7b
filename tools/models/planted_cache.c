#include "tools/models/planted_cache.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "tools/common/memory.h"
#include "tools/models/weights.h"

/* Layer n starts n positions into the array. */
static size_t array_positions(const ptx_transformer *shape, uint32_t length)
{
    return (size_t)length + shape->layers;
}

/* Draws from a table, since a past can have a hundred million elements. */
static uint16_t *random_halves(size_t count, float deviation, uint64_t seed)
{
    enum { TABLE = 1 << 12 };
    uint16_t table[TABLE], *halves = memory_zeroed(count, sizeof *halves);
    weights_randomise(WEIGHTS_F16, table, TABLE, deviation, &seed);
    uint64_t bits = 0;
    for (size_t i = 0; i < count; i++, bits /= TABLE) {
        if (i % 4 == 0)
            bits = random_bits(&seed);
        halves[i] = table[bits % TABLE];
    }
    return halves;
}

/* The mean of the values is the same for all tokens, and would make their routers choose alike. */
static void cancel_neighbours(uint16_t *values, size_t count, size_t width)
{
    enum { SIGN = 0x8000 };
    for (size_t i = 0; i < count; i++)
        if (i / width % 2)
            values[i] = values[i - width] ^ SIGN;
}

/* With large keys a few positions take most of the attention, so losing one of them shows. But each
 * layer then magnifies rounding, until a deep net's logits say nothing. That gets small keys, and
 * values so large that one still shows among all. */
reference_options planted_cache_new(const ptx_transformer *shape, uint32_t length)
{
    enum { SHALLOW_LAYERS = 8 };
    size_t width = (size_t)shape->kv_heads * shape->head_dim;
    size_t count = array_positions(shape, length) * width;
    const bool unscaled_scores = shape->architecture && strcmp(shape->architecture, "gemma4") == 0,
               is_deep = shape->layers > SHALLOW_LAYERS;
    const float key_deviation = (is_deep ? 0.5F : 3) / (unscaled_scores ? 16.0F : 1),
                value_deviation = is_deep ? sqrtf((float)length) : 2;
    uint16_t *values = random_halves(count, value_deviation, 2);
    if (is_deep)
        cancel_neighbours(values, count, width);
    return (reference_options){.planted = length,
                               .planted_keys = random_halves(count, key_deviation, 1),
                               .planted_values = values,
                               .planted_stride = width,
                               .planted_dim = shape->head_dim};
}

void planted_cache_free(reference_options *past)
{
    free((void *)past->planted_keys);
    free((void *)past->planted_values);
    *past = (reference_options){0};
}

/* The cache of one layer is `count` runs, each with `bytes` for every position. */
typedef struct runs {
    const ptx_model_info *model;
    const ptx_cache *cache;
    size_t count, bytes;
    uint32_t length;
} runs;

/* Uploads one run of the array once, and copies it from there to every layer. */
static ptx_status spread_run(const runs *r, const uint16_t *array, size_t run, ptx_devptr to)
{
    ptx_device *device = r->model->device;
    size_t positions = array_positions(r->model->shape, r->length);
    char *gathered = memory_zeroed(positions, r->bytes);
    for (size_t i = 0; i < positions; i++)
        memcpy(gathered + i * r->bytes, (const char *)array + (i * r->count + run) * r->bytes,
               r->bytes);
    ptx_devptr staged = 0;
    ptx_status status = ptx_alloc(device, positions * r->bytes, &staged);
    if (status == PTX_OK)
        status = ptx_upload(device, staged, gathered, positions * r->bytes);
    for (uint32_t layer = 0; layer < r->model->cache_layers && status == PTX_OK; layer++)
        status = ptx_copy_async(ptx_device_stream(device), to + layer * r->cache->layer_stride,
                                staged + layer * r->bytes, r->length * r->bytes);
    ptx_free(device, staged);
    free(gathered);
    return status;
}

static ptx_status feed_past(ptx_sequence *sequence, uint32_t length)
{
    ptx_model *model = ptx_sequence_get_info(sequence)->model;
    uint32_t *tokens = memory_zeroed((size_t)length + 1, sizeof *tokens);
    uint64_t seed = 3;
    for (uint32_t i = 0; i < length; i++)
        tokens[i] = (uint32_t)(random_bits(&seed) % ptx_model_get_info(model)->shape->vocab);
    const ptx_step step = {sizeof step, sequence, tokens, .count = length,
                           .outputs = PTX_OUTPUTS_NONE};
    const ptx_status status = ptx_model_step(model, NULL, &step, 1);
    free(tokens);
    return status == PTX_OK ? ptx_sequence_snapshot(sequence, NULL) : status;
}

ptx_status planted_cache_upload(const reference_options *past, ptx_sequence *sequence)
{
    const ptx_sequence_info *info = ptx_sequence_get_info(sequence);
    runs r = {ptx_model_get_info(info->model), info->cache, .length = past->planted};
    r.bytes = r.cache->position_stride;
    r.count = past->planted_stride * sizeof(uint16_t) / r.bytes;
    ptx_status status = ptx_sequence_rewind(sequence, NULL, 0);
    if (r.model->state_bytes || r.model->parts > 1)
        return status == PTX_OK ? feed_past(sequence, past->planted) : status;
    for (size_t run = 0; run < r.count && status == PTX_OK; run++) {
        uint64_t offset = run * r.cache->head_stride;
        status = spread_run(&r, past->planted_keys, run, r.cache->keys + offset);
        if (status == PTX_OK)
            status = spread_run(&r, past->planted_values, run, r.cache->values + offset);
    }
    return status == PTX_OK ? ptx_sequence_seek(sequence, NULL, past->planted) : status;
}
