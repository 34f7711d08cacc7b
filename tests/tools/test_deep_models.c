/* Deep nets magnify rounding. ptxbench's checks must not take that for a fault, nor go blind. */
#include <stdlib.h>
#include <string.h>

#include "tests/support/models.h"
#include "tools/models/planted_cache.h"
#include "tools/models/reference/parts.h"

#define NARROW TEST_SMALL " --set ffn=64 --mix f16"
#define DELTA_NET "tiny-qwen35 --set delta_dim=32 --set delta_key_heads=1 --set delta_value_heads=2"
#define ONCE " --runs 1 --device sim:sms=1"
#define ONE_TOKEN " --tokens 1 --no-generate" ONCE

enum { VOCAB = 77 };

static ptx_gguf *open_shape(const char *shape)
{
    ptx_gguf *file;
    assert_ok(ptx_gguf_open(test_shape(shape), &file));
    return file;
}

static void feed(const reference_check *c, double rounding, float logits[VOCAB])
{
    reference *r = reference_new(c->file, c->options);
    r->rounding = rounding;
    reference_feed(r, c->tokens, 1, logits);
    reference_free(r);
}

TEST(the_rounding_error_is_that_of_rounding_in_full)
{
    ptx_gguf *file = open_shape("tiny --set layers=12" NARROW);
    const reference_check c = {file, .tokens = (uint32_t[]){13}, .count = 1};
    float exact[VOCAB], rounded[VOCAB];
    feed(&c, 0, exact);
    feed(&c, 1, rounded);
    const double error = reference_error(rounded, exact, VOCAB);
    assert_true(error > 1e-4 && fabs(log2(reference_rounding_error(&c) / error)) < 1);
    ptx_gguf_close(file);
}

TEST(a_deep_nets_planted_past_hides_neither_its_token_nor_a_lost_position)
{
    enum { LAYERS = 32, LENGTH = 4096, WIDTH = 64 };
    ptx_gguf *file = open_shape("tiny --set layers=32" NARROW);
    reference_options past = planted_cache_new(
        &(ptx_transformer){.layers = LAYERS, .kv_heads = 1, .head_dim = WIDTH}, LENGTH);
    const reference_check c = {file, &past, (uint32_t[]){13}, .count = 1},
                          other = {file, &past, (uint32_t[]){14}, .count = 1};
    float whole[VOCAB], found[VOCAB];
    assert_true(reference_rounding_error(&c) < REFERENCE_TOLERANCE / 2);
    feed(&c, 0, whole);
    feed(&other, 0, found);
    assert_true(reference_error(found, whole, VOCAB) > 1);
    memset((void *)(past.planted_values + (size_t)LENGTH / 2 * WIDTH), 0, WIDTH * sizeof(uint16_t));
    feed(&c, 0, found);
    assert_true(reference_error(found, whole, VOCAB) > 2 * REFERENCE_TOLERANCE);
    planted_cache_free(&past);
    ptx_gguf_close(file);
}

TEST(deep_random_models_keep_to_the_usual_bound)
{
    const char *const shapes[] = {
        "tiny --set layers=32" NARROW,
        "tiny-gemma4 --set layers=30 --set period=6 --set full_head_dim=64" NARROW};
    for (size_t i = 0; i < COUNT_OF(shapes); i++) {
        test_result run =
            test_shell("ptxbench decode %s --depth 0,300" ONE_TOKEN, test_shape(shapes[i]));
        assert_int_equal(run.status, 0);
        assert_null(strstr(run.err, "magnifies"));
        test_result_free(&run);
    }
}

TEST(a_model_that_magnifies_rounding_has_a_wider_bound_up_to_a_limit)
{
    const char *path = test_shape(DELTA_NET " --set layers=24 --seed 2" NARROW);
    assert_shell(0, "magnifies rounding", "ptxbench decode %s --rows 2" ONE_TOKEN, path);
    assert_shell(0, "magnifies rounding", "ptxbench prompt %s --tokens 2" ONCE, path);
    path = test_shape(
        "tiny-granite --set layers=48 --set attention_scale=2 --set residual_scale=64" NARROW);
    assert_shell(1, "reference; the bound is 0.5", "ptxbench decode %s --depth 300" ONE_TOKEN,
                 path);
    assert_shell(1, "; the bound is 0.5", "ptxbench prompt %s --depth 300 --tokens 2" ONCE, path);
}

TEST(paths_whose_routers_part_are_compared_after_the_same_past)
{
    assert_shell(0, "after the same past", "ptxbench prompt %s --tokens 4" ONCE,
                 test_shape("tiny-gpt-oss --set layers=24 --set experts=32 --set experts_used=4 "
                            "--set expert_ffn=32 --seed 6" NARROW));
}
