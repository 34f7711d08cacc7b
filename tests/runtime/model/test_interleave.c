/* Interleaved tapes give the bits of tapes in one piece, on every path that reads or writes them.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/model/model.h"
#include "tests/support/models.h"
#include "tools/models/planted_cache.h"

enum { TOKENS = 3 };

/* The tests below mean little unless the survey's timings have left the pages in no simple order.
 */
static void assert_irregular(const ptx_model *model)
{
    const tape_layout *layout = &model->plan.layout;
    const ptx_devptr pairs = (model->memory + SURVEYED_SMS + PAGE_PAIR - 1) / PAGE_PAIR * PAGE_PAIR;
    uint32_t word;
    assert_true(layout->tape_pages >= 32);
    assert_ok(ptx_download(model->device, &word, pairs + (uint64_t)layout->tape_pages * PAGE_PAIR,
                           sizeof word));
    assert_in_range(__builtin_popcount(word), 4, 28);
}

/* Of tokens one by one after `depth` positions, and then of as many in a batch. */
static float *logits_of(const test_model *t, uint32_t depth)
{
    const size_t count = (size_t)TOKENS * t->vocab;
    float *all = test_zeroed(2 * count, sizeof *all);
    uint32_t *tokens = test_tokens(t, 0, TOKENS);
    reference_options past = planted_cache_new(ptx_model_get_info(t->model)->shape, depth);
    if (depth)
        assert_ok(planted_cache_upload(&past, t->sequence));
    for (size_t i = 0; i < 2; i++) {
        float *some = test_feed(t, tokens, TOKENS, TOKENS, i ? PTX_PATH_BATCH : PTX_PATH_DECODE);
        memcpy(all + i * count, some, count * sizeof *all);
        free(some);
    }
    planted_cache_free(&past);
    free(tokens);
    return all;
}

static void compare(const char *path, ptx_device *device, uint32_t blocks, const char *tuning,
                    uint32_t depth)
{
    float *logits[2];
    size_t bytes = 0;
    for (int i = 0; i < 2; i++) {
        char whole[96];
        (void)snprintf(whole, sizeof whole, "interleave=%d,%s", i + 1, tuning);
        ptx_model_options options = test_model_options();
        options.blocks = blocks;
        options.tuning = whole;
        test_model t = test_open_model(path, device, &options, depth + 2 * TOKENS);
        assert_int_equal(t.model->plan.layout.tape_pages != 0, i);
        if (i)
            assert_irregular(t.model);
        logits[i] = logits_of(&t, depth);
        bytes = sizeof(float) * 2 * TOKENS * t.vocab;
        test_close_model(&t);
    }
    assert_memory_equal(logits[0], logits[1], bytes);
    free(logits[0]);
    free(logits[1]);
}

/* Tied, so that embeddings are looked up in each format too. Over so many pages, rows' tails lie
 * across their ends. */
TEST(each_format)
{
    test_require_sm(90);
    for (size_t i = 0; i < WEIGHTS_FORMAT_COUNT; i++) {
        random_model shape = random_model_default();
        shape.format = shape.finer_format = weights_formats[i].type;
        shape.layers = 1;
        shape.ffn = 2048;
        shape.tied = true;
        compare(test_save_model(random_model_build(&shape)), NULL, 2, "", 0);
    }
}

/* A group of down's tiles is longer than a window. */
TEST(long_rows_of_f32)
{
    test_require_sm(90);
    random_model shape = random_model_default();
    shape.layers = 1;
    shape.ffn = 3072;
    shape.finer_format = WEIGHTS_F32;
    compare(test_save_model(random_model_build(&shape)), NULL, 2, "warps=12", 0);
}

TEST(short_kblocks)
{
    test_require_sm(90);
    random_model shape = random_model_default();
    shape.every_format = true;
    shape.layers = 3;
    shape.hidden = 576;
    shape.ffn = 352;
    compare(test_save_model(random_model_build(&shape)), NULL, 3, "", 0);
}

/* After the cache, a tape goes on in the middle of a page. Small rings keep the prefetcher busy. */
TEST(any_chunk_and_grid_after_a_long_cache_with_no_race)
{
    static const char *const tunings[] = {"", "chunk=4096,lead=30000", "chunk=9216",
                                          "chunk=512,warps=3", "chunk=32768"};
    random_model shape = random_model_default();
    shape.ffn = 2560;
    const char *path = test_save_model(random_model_build(&shape));
    for (uint32_t i = 0; i < COUNT_OF(tunings); i++) {
        char name[64];
        ptx_device *device;
        (void)snprintf(name, sizeof name, "sim:sm=90,sms=5,checks=511,seed=%u", i);
        assert_ok(ptx_device_open(name, NULL, &device));
        compare(path, device, 5 - i, tunings[i], 300);
        ptx_device_close(device);
    }
}

TEST(a_large_dense_model_on_hopper_has_them_by_default)
{
    const struct {
        const char *kernel, *keys[2];
        bool is_interleaved;
    } cases[] = {{"decode_token", {"rate=2431", "ffn=18944"}, true},
                 {"decode_token", {"rate=1693", "ffn=18944"}, true},
                 {"decode_token", {"rate=2431", "ffn=1024"}, false},
                 {"decode_token", {"rate=2431", "portable=yes"}, false},
                 {"decode_token", {"rate=2431", "tuning=interleave=1"}, false},
                 {"decode_token", {"rate=1693", "tuning=chunk=9216"}, false},
                 {"decode_token", {"rate=1693", "tuning=chunk=8192"}, false},
                 {"decode_token", {"rate=1693", "tuning=chunk=20480"}, true},
                 {"decode_token", {"sms=2", "tuning=interleave=2"}, false},
                 {"decode_rows", {"rate=2431", "tuning=interleave=2"}, false}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        ptx_module *m = ptx_module_new("sm_90a");
        assert_non_null(ptx_catalogue_build(m, cases[i].kernel, cases[i].keys, 2));
        assert_int_equal(strstr(ptx_text(m), "Which tape") != NULL, cases[i].is_interleaved);
        ptx_module_free(m);
    }
}

/* Each part surveys its own memory, and the first has a copy of the tied embedding. */
TEST(a_model_in_two_parts)
{
    test_require_sm(90);
    random_model shape = random_model_default();
    shape.tied = true;
    const char *path = test_save_model(random_model_build(&shape));
    ptx_device *devices[] = {test_device(), test_device()};
    ptx_model_options options = test_model_options();
    test_model whole = test_open_model(path, NULL, &options, 0),
               split = {whole.device, .vocab = whole.vocab};
    options.tuning = "interleave=2";
    assert_ok(ptx_model_load_split(devices, 2, NULL, path, &options, &split.model));
    assert_ok(ptx_sequence_new(split.model, NULL, &split.sequence));
    assert_true(split.model->net->has_interleaved_tapes);
    float *wanted = logits_of(&whole, 0), *found = logits_of(&split, 0);
    assert_memory_equal(found, wanted, sizeof(float) * 2 * TOKENS * whole.vocab);
    free(wanted);
    free(found);
    test_close_model(&split);
    test_close_model(&whole);
}

TEST(a_launch_that_is_refused_keeps_no_tape)
{
    test_require_sm(90);
    const random_model shape = random_model_default();
    ptx_model_options options = test_model_options();
    options.tuning = "interleave=2";
    test_model t = test_open_model(test_save_model(random_model_build(&shape)), NULL, &options, 2);
    const float *logits;
    test_match_reference(&t, 0, 2, false);
    assert_fails(ptx_decode(t.sequence, 1, &logits), PTX_ERR_LIMIT, "is full");
    test_match_reference(&t, 0, 2, false);
    test_close_model(&t);
}

TEST(experts_and_delta_nets)
{
    test_require_sm(90);
    compare(test_shape("tiny-qwen3moe"), NULL, 2, "", 0);
    compare(test_shape("tiny-qwen35"), NULL, 4, "", 0);
}
