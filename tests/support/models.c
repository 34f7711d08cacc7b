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

uint32_t test_token(const test_model *t, size_t index)
{
    return t->vocab - 1 - (uint32_t)(index * 7919 % t->vocab);
}

void test_match_reference(test_model *t, uint32_t depth, size_t count, bool f16_cache)
{
    reference_options past = planted_cache_new(ptx_model_get_info(t->model)->shape, depth);
    past.f16_cache = f16_cache;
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

const char *test_real_model(const char *format)
{
    static char path[4096];
    const char *folder = getenv("PTXGEN_TEST_MODELS");
    (void)snprintf(path, sizeof path, "%s/smollm2-%s.gguf", folder ? folder : "", format);
    if (!folder || access(path, R_OK) != 0)
        test_skip("$PTXGEN_TEST_MODELS has no SmolLM2 in that format");
    return path;
}
