#include "tests/support/models.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "tools/models/planted_cache.h"

const char *test_save_model(gguf_writer *file)
{
    static const char *path;
    path = path ? path : test_path("model.gguf");
    (void)remove(path);
    require(gguf_writer_save(file, path) == 0);
    gguf_writer_free(file);
    return path;
}

gguf_writer *test_extreme_model(uint32_t format)
{
    random_model shape = random_model_default();
    shape.format = shape.finer_format = format;
    gguf_writer *file = random_model_build(&shape);
    const size_t count = (size_t)shape.hidden * shape.ffn;
    weights_randomise(format, gguf_tensor_bytes(file, "blk.0.ffn_up.weight"), count,
                      format == WEIGHTS_Q6_K || format == WEIGHTS_Q4_K ? 2e-4F : 3e-6F,
                      &shape.seed);
    weights_randomise(format, gguf_tensor_bytes(file, "blk.0.ffn_down.weight"), count, 5e4F,
                      &shape.seed);
    return file;
}

test_model test_open_model(const char *path, ptx_device *device, const ptx_model_options *options,
                           uint32_t context)
{
    test_model t = {.device = device ? device : test_device()};
    ptx_sequence_options sequence;
    ptx_sequence_options_init(&sequence);
    sequence.context = context ? context : 64;
    assert_ok(ptx_gguf_open(path, &t.file));
    assert_ok(ptx_model_load(t.device, path, options, &t.model));
    assert_ok(ptx_sequence_new(t.model, &sequence, &t.sequence));
    t.vocab = ptx_model_get_info(t.model)->shape->vocab;
    return t;
}

test_model test_open_random(const random_model *shape, uint32_t context)
{
    return test_open_model(test_save_model(random_model_build(shape)), NULL, NULL, context);
}

void test_close_model(test_model *t)
{
    ptx_sequence_free(t->sequence);
    ptx_model_free(t->model);
    ptx_gguf_close(t->file);
}

ptx_model_options test_model_options(void)
{
    ptx_model_options options;
    ptx_model_options_init(&options);
    return options;
}

const char *test_tiny_model(uint32_t window)
{
    random_model shape = random_model_default();
    shape.hidden = shape.ffn = 64;
    shape.heads = 4;
    shape.kv_heads = 2;
    shape.head_dim = 16;
    shape.vocab = 77;
    gguf_writer *file = random_model_build(&shape);
    if (window)
        gguf_set_u32(file, "llama.attention.sliding_window", window);
    return test_save_model(file);
}

const ptx_model_options *test_rows_for_deltas(uint32_t rows)
{
    static ptx_model_options options;
    options = *test_rows(rows);
    options.tuning = test_on_gpu() ? "solo=6" : "solo=6,warps=8";
    return &options;
}

const ptx_model_options *test_rows(uint32_t rows)
{
    static ptx_model_options options;
    options = test_model_options();
    options.rows = rows;
    options.patience = test_on_gpu() ? 0 : 1 << 20;
    options.tuning = test_on_gpu() ? "solo=6" : "solo=6,warps=3";
    options.blocks = test_on_gpu() ? 0 : 3;
    return &options;
}

test_model test_another_sequence(const test_model *t, ptx_pool *pool, uint32_t context)
{
    test_model other = *t;
    ptx_sequence_options options;
    ptx_sequence_options_init(&options);
    options.context = context;
    options.pool = pool;
    assert_ok(ptx_sequence_new(t->model, &options, &other.sequence));
    return other;
}

uint32_t test_position(const test_model *t)
{
    uint32_t position;
    assert_ok(ptx_sequence_wait(t->sequence, NULL, &position));
    return position;
}

uint32_t *test_tokens(const test_model *t, size_t first, size_t count)
{
    uint32_t *tokens = test_zeroed(count, sizeof *tokens);
    for (size_t i = 0; i < count; i++)
        tokens[i] = test_token(t, first + i);
    return tokens;
}

uint32_t test_token(const test_model *t, size_t index)
{
    return t->vocab - 1 - (uint32_t)(index * 7919 % t->vocab);
}

float *test_feed(const test_model *t, const uint32_t *tokens, size_t count, size_t each,
                 ptx_path path)
{
    const size_t row = t->vocab * sizeof(float);
    float *logits = test_zeroed(count, row);
    ptx_devptr out;
    assert_ok(ptx_alloc(t->device, count * row, &out));
    for (size_t first = 0; first < count; first += each) {
        ptx_step step = {sizeof step, t->sequence, tokens + first,
                         .count = count - first < each ? count - first : each, .path = path};
        step.outputs = PTX_OUTPUTS_ALL;
        step.logits = out + first * row;
        assert_ok(ptx_model_step(t->model, NULL, &step, 1));
    }
    assert_ok(ptx_sequence_wait(t->sequence, NULL, NULL));
    assert_ok(ptx_download(t->device, logits, out, count * row));
    ptx_free(t->device, out);
    return logits;
}

void test_match_reference(test_model *t, uint32_t depth, size_t count, bool f16_cache)
{
    reference_options past = planted_cache_new(ptx_model_get_info(t->model)->shape, depth);
    past.f16_cache = f16_cache;
    past.context = ptx_sequence_get_info(t->sequence)->context;
    assert_ok(planted_cache_upload(&past, t->sequence));
    uint32_t *tokens = test_zeroed(count, sizeof *tokens);
    float *expected = test_zeroed(count * t->vocab, sizeof *expected);
    for (size_t i = 0; i < count; i++)
        tokens[i] = test_token(t, i);
    reference *r = reference_new(t->file, &past);
    reference_feed(r, tokens, count, expected);
    for (size_t i = 0; i < count; i++) {
        const float *logits;
        assert_ok(ptx_decode(t->sequence, tokens[i], &logits));
        const double error = reference_error(logits, expected + i * t->vocab, t->vocab);
        if (error > REFERENCE_TOLERANCE)
            test_fail("the logits at position %zu are off by %g", depth + i, error);
    }
    reference_free(r);
    planted_cache_free(&past);
    free(tokens);
    free(expected);
}

const char *test_shape(const char *shape)
{
    static const char *path;
    test_result run = test_shell("python3 -c 'import numpy'");
    const int status = run.status;
    test_result_free(&run);
    if (status)
        test_skip("it needs Python's numpy");
    path = path ? path : test_path("shape.gguf");
    (void)remove(path);
    assert_shell(0, "", "python3 tools/make_gguf.py --seed 1 %s %s", shape, path);
    return path;
}

const char *test_real_model(const char *format)
{
    static char path[4096];
    const char *folder = getenv("PTXGEN_TEST_MODELS");
    (void)snprintf(path, sizeof path, "%s/smollm2-%s.gguf", folder ? folder : "", format);
    if (!folder || access(path, R_OK) != 0)
        test_skip("$PTXGEN_TEST_MODELS has no SmolLM2 in that format");
    return path;
}
