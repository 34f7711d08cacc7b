/* The batched path: against the float64 reference, against itself in other chunks, and beside the
 * megakernel. */
#include <stdlib.h>
#include <string.h>

#include "tests/support/models.h"
#include "tools/models/planted_cache.h"

#define TOLERANCE 1e-2

static uint32_t *some_tokens(const test_model *t, size_t count)
{
    uint32_t *tokens = test_zeroed(count, sizeof *tokens);
    for (size_t i = 0; i < count; i++)
        tokens[i] = test_token(t, i);
    return tokens;
}

static ptx_step batch_of(const test_model *t, const uint32_t *tokens, size_t count)
{
    return (ptx_step){sizeof(ptx_step), t->sequence, tokens, .count = count,
                      .path = PTX_PATH_BATCH};
}

static float *feed(const test_model *t, const uint32_t *tokens, size_t count, size_t each)
{
    return test_feed(t, tokens, count, each, PTX_PATH_BATCH);
}

/* The megakernel takes one more token, from the cache that the batch left. */
static void match_reference(const test_model *t, uint32_t depth, size_t count)
{
    reference_options past = planted_cache_new(ptx_model_get_info(t->model)->shape, depth);
    assert_ok(planted_cache_upload(&past, t->sequence));
    uint32_t *tokens = some_tokens(t, count + 1);
    float *expected = test_zeroed((count + 1) * t->vocab, sizeof *expected),
          *found = feed(t, tokens, count, count);
    reference *r = reference_new(t->file, &past);
    reference_feed(r, tokens, count + 1, expected);
    const float *next;
    assert_ok(ptx_decode(t->sequence, tokens[count], &next));
    for (size_t i = 0; i <= count; i++) {
        const double error = reference_error(i < count ? found + i * t->vocab : next,
                                             expected + i * t->vocab, t->vocab);
        if (error > TOLERANCE)
            test_fail("of %zu tokens, the logits at position %zu are off by %g", count, depth + i,
                      error);
    }
    reference_free(r);
    planted_cache_free(&past);
    free(tokens);
    free(expected);
    free(found);
}

static void check(random_model shape, uint32_t depth, size_t count)
{
    test_model t = test_open_random(&shape, depth + (uint32_t)count + 1);
    match_reference(&t, depth, count);
    test_close_model(&t);
}

static random_model tiny(void)
{
    random_model shape = random_model_default();
    shape.hidden = shape.ffn = 64;
    shape.heads = 2;
    shape.kv_heads = 1;
    shape.head_dim = 16;
    shape.vocab = 77;
    return shape;
}

TEST(lengths_around_a_tile_and_long)
{
    const random_model shape = tiny();
    const size_t counts[] = {1, 2, 63, 64, 65, 700};
    test_model t = test_open_random(&shape, 701);
    for (size_t i = 0; i < COUNT_OF(counts); i++)
        match_reference(&t, 0, counts[i]);
    test_close_model(&t);
}

TEST(each_architecture_and_head_size_after_a_past)
{
    const uint32_t sizes[] = {64, 80, 96, 48, 256, 128, 128};
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        random_model shape = tiny();
        shape.arch = ptx_architecture_name(i % 3);
        shape.heads = 6;
        shape.kv_heads = 2;
        shape.head_dim = sizes[i];
        shape.rope_factors = i == 0;
        shape.all_biases = i == 6;
        shape.tied = i == 2;
        check(shape, 123, 9);
    }
}

TEST(every_format_in_whole_and_short_kblocks)
{
    random_model shape = random_model_default();
    shape.every_format = true;
    shape.layers = 4;
    check(shape, 0, 3);
    shape.hidden = 288;
    shape.ffn = 320;
    check(shape, 0, 3);
}

/* As in gpt-oss. Its scales are a tile's tail, which in a short k-block follows fewer pieces. */
TEST(mxfp4_in_rows_of_2880)
{
    random_model shape = tiny();
    shape.format = shape.finer_format = WEIGHTS_MXFP4;
    shape.layers = 1;
    shape.hidden = 2880;
    shape.ffn = 96;
    check(shape, 0, 3);
}

/* Where q, k and v are equally wide, the product itself applies them. */
TEST(scales_of_whole_matrices_with_biases_fused_and_tied)
{
    for (unsigned i = 0; i < 4; i++) {
        random_model shape = tiny();
        shape.format = shape.finer_format = i ? WEIGHTS_NVFP4 : WEIGHTS_Q8_0;
        shape.scales = true;
        shape.fused_qkv = i % 2;
        shape.all_biases = i / 2;
        shape.tied = i == 1;
        shape.kv_heads = i == 2 ? 2 : 1;
        check(shape, 0, 3);
    }
}

TEST(a_window_that_ends_within_a_tile_and_before_it)
{
    const uint32_t windows[] = {1, 30, 100};
    for (size_t i = 0; i < COUNT_OF(windows); i++) {
        const random_model shape = tiny();
        gguf_writer *file = random_model_build(&shape);
        gguf_set_u32(file, "llama.attention.sliding_window", windows[i]);
        test_model t = test_open_model(test_save_model(file), NULL, NULL, 300);
        match_reference(&t, 150, 90);
        test_close_model(&t);
    }
}

TEST(a_product_that_is_split_along_k)
{
    random_model shape = tiny();
    shape.ffn = 3 * 2048 + 96;
    check(shape, 0, 3);
    shape.ffn = 64;
    shape.hidden = 2 * 2048;
    shape.all_biases = true;
    check(shape, 0, 3);
}

/* Gate and up make 7 groups of rows for each of two tiles, and so a short last wave on 6 SMs and on
 * 13, and none on 7. */
TEST(the_bits_do_not_depend_on_how_the_last_wave_is_cut)
{
    random_model shape = tiny();
    shape.ffn = 416;
    const char *path = test_save_model(random_model_build(&shape));
    ptx_model_options options = test_model_options();
    options.tuning = "tile=16,tile_warps=8";
    float *logits[3];
    for (uint32_t i = 0; i < 3; i++) {
        ptx_device *device = test_open_sim(90, i < 2 ? 7 - i : 13);
        test_model t = test_open_model(path, device, &options, 30);
        uint32_t *tokens = some_tokens(&t, 29);
        logits[i] = feed(&t, tokens, 29, 29);
        assert_memory_equal(logits[i], logits[0], sizeof(float) * 29 * t.vocab);
        free(tokens);
        test_close_model(&t);
        ptx_device_close(device);
    }
    for (uint32_t i = 0; i < 3; i++)
        free(logits[i]);
}

TEST(a_vocabulary_in_several_parts)
{
    random_model shape = tiny();
    shape.hidden = 32;
    shape.vocab = 20481 + 16;
    check(shape, 0, 2);
}

TEST(activations_past_the_range_of_f16)
{
    random_model shape = tiny();
    shape.all_biases = true;
    gguf_writer *file = random_model_build(&shape);
    for (size_t i = 8; i < 40; i++) {
        ((float *)gguf_tensor_bytes(file, "blk.0.ffn_down.bias"))[i] = 1e5F;
        ((float *)gguf_tensor_bytes(file, "blk.1.ffn_gate.bias"))[i] = 1000;
        ((float *)gguf_tensor_bytes(file, "blk.1.ffn_up.bias"))[i] = 1000;
    }
    test_model t = test_open_model(test_save_model(file), NULL, NULL, 0);
    match_reference(&t, 0, 4);
    test_close_model(&t);
}

/* Each row of weights has a range of its own. */
TEST(weights_past_the_range_of_f16_either_way)
{
    const uint32_t formats[] = {WEIGHTS_F32, WEIGHTS_BF16, WEIGHTS_Q8_0, WEIGHTS_Q4_K,
                                WEIGHTS_Q6_K};
    for (size_t i = 0; i < COUNT_OF(formats); i++) {
        test_model t =
            test_open_model(test_save_model(test_extreme_model(formats[i])), NULL, NULL, 0);
        match_reference(&t, 0, 3);
        test_close_model(&t);
    }
}

static void compare_cuts(random_model shape, size_t count, const size_t *cuts)
{
    test_model t = test_open_random(&shape, (uint32_t)count);
    uint32_t *tokens = some_tokens(&t, count);
    float *whole = feed(&t, tokens, count, count);
    for (; *cuts; cuts++) {
        assert_ok(ptx_sequence_rewind(t.sequence, NULL, 0));
        float *cut = feed(&t, tokens, count, *cuts);
        assert_memory_equal(cut, whole, count * t.vocab * sizeof *cut);
        free(cut);
    }
    free(whole);
    free(tokens);
    test_close_model(&t);
}

TEST(the_bits_do_not_depend_on_the_cuts)
{
    compare_cuts(tiny(), 140, (const size_t[]){139, 64, 37, 0});
}

TEST(nor_on_the_chunks_of_a_long_prompt)
{
    test_require_gpu();
    random_model shape = random_model_default();
    shape.arch = "qwen2";
    compare_cuts(shape, 5000, (const size_t[]){2047, 300, 1, 0});
}

/* A batch packs the results of so wide a product. */
TEST(gate_and_up_of_8192_rows_past_the_range_of_f16_and_in_any_cuts)
{
    random_model shape = tiny();
    shape.ffn = 4096;
    shape.all_biases = true;
    compare_cuts(shape, 5, (const size_t[]){2, 0});
    gguf_writer *file = random_model_build(&shape);
    ((float *)gguf_tensor_bytes(file, "blk.1.ffn_gate.bias"))[7] = 1e5F;
    ((float *)gguf_tensor_bytes(file, "blk.1.ffn_up.bias"))[7] = 1e-3F;
    ((float *)gguf_tensor_bytes(file, "blk.0.ffn_gate.bias"))[12] = -100;
    test_model t = test_open_model(test_save_model(file), NULL, NULL, 0);
    match_reference(&t, 0, 3);
    test_close_model(&t);
}

static uint32_t word_at(const test_model *t, ptx_devptr address)
{
    uint32_t word;
    assert_ok(ptx_download(t->device, &word, address, sizeof word));
    return word;
}

TEST(the_last_output_is_the_last_of_all_and_leaves_its_best_token)
{
    const random_model shape = tiny();
    test_model t = test_open_random(&shape, 40);
    uint32_t *tokens = some_tokens(&t, 40), best = 0, position;
    float *all = feed(&t, tokens, 40, 40), last[77];
    ptx_step steps[] = {batch_of(&t, tokens, 7), batch_of(&t, NULL, 33)};
    steps[0].outputs = PTX_OUTPUTS_NONE;
    steps[1].path = PTX_PATH_AUTO;
    assert_ok(ptx_alloc(t.device, 1024, &steps[1].logits));
    steps[1].best = steps[1].logits + 400;
    steps[1].device_tokens = steps[1].logits + 512;
    assert_ok(ptx_upload(t.device, steps[1].device_tokens, tokens + 7, 33 * sizeof *tokens));
    assert_ok(ptx_sequence_rewind(t.sequence, NULL, 0));
    assert_ok(ptx_model_step(t.model, NULL, steps, 2));
    assert_ok(ptx_sequence_wait(t.sequence, NULL, &position));
    assert_int_equal(position, 40);
    assert_ok(ptx_download(t.device, last, steps[1].logits, sizeof last));
    assert_memory_equal(last, all + (size_t)39 * t.vocab, sizeof last);
    for (uint32_t i = 0; i < t.vocab; i++)
        best = last[i] > last[best] ? i : best;
    assert_int_equal(word_at(&t, steps[1].best), best);
    assert_int_equal(word_at(&t, ptx_sequence_get_info(t.sequence)->token), best);
    ptx_free(t.device, steps[1].logits);
    free(all);
    free(tokens);
    test_close_model(&t);
}

TEST(a_step_that_fails_leaves_the_position)
{
    const random_model shape = tiny();
    test_model t = test_open_random(&shape, 5);
    const uint32_t tokens[] = {1, 2, 3, 77};
    ptx_step steps[] = {batch_of(&t, tokens, 3), batch_of(&t, tokens, 3)};
    uint32_t position;
    assert_ok(ptx_model_step(t.model, NULL, steps, 2));
    assert_fails(ptx_sequence_wait(t.sequence, NULL, &position), PTX_ERR_LIMIT, "is full");
    assert_int_equal(position, 3);

    steps[0] = batch_of(&t, NULL, 2);
    assert_fails(ptx_model_step(t.model, NULL, steps, 1), PTX_ERR_UNSUPPORTED, "tokens beforehand");
    assert_ok(ptx_alloc(t.device, 8, &steps[0].device_tokens));
    assert_ok(ptx_upload(t.device, steps[0].device_tokens, tokens + 2, 8));
    assert_ok(ptx_model_step(t.model, NULL, steps, 1));
    assert_fails(ptx_sequence_wait(t.sequence, NULL, &position), PTX_ERR_INVALID,
                 "outside the vocabulary");
    assert_int_equal(position, 3);
    ptx_free(t.device, steps[0].device_tokens);
    test_close_model(&t);
}
