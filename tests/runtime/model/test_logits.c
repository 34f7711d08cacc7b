/* The whole-token kernel against the float64 reference, on the shapes that trip engines up. */
#include <ptxgen/spec.h>

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tests/support/models.h"

static void check(random_model shape, uint32_t depth, size_t count)
{
    test_model t = test_open_random(&shape, depth + (uint32_t)count);
    test_match_reference(&t, depth, count, false);
    test_close_model(&t);
}

static random_model with_heads(uint32_t hidden, uint32_t heads, uint32_t kv_heads,
                               uint32_t head_dim)
{
    random_model shape = random_model_default();
    shape.hidden = hidden;
    shape.heads = heads;
    shape.kv_heads = kv_heads;
    shape.head_dim = head_dim;
    return shape;
}

TEST(each_architecture)
{
    for (size_t i = 0; ptx_architecture_name(i); i++) {
        random_model shape = random_model_default();
        shape.arch = ptx_architecture_name(i);
        check(shape, 0, 11);
    }
}

TEST(each_format_alone_and_tied)
{
    for (size_t i = 0; i < WEIGHTS_FORMAT_COUNT; i++) {
        random_model shape = random_model_default();
        shape.format = shape.finer_format = weights_formats[i].type;
        shape.tied = true;
        check(shape, 0, 3);
    }
}

TEST(formats_that_change_from_tensor_to_tensor)
{
    random_model shape = random_model_default();
    shape.every_format = true;
    shape.layers = 5;
    check(shape, 0, 3);
    shape.hidden = 576;
    shape.ffn = 352;
    check(shape, 0, 3);
}

TEST(grouped_heads_short_and_long)
{
    const uint32_t heads[][2] = {{28, 4}, {9, 3}, {24, 2}, {5, 5}, {17, 1}};
    for (size_t i = 0; i < COUNT_OF(heads); i++) {
        const random_model shape = with_heads(256, heads[i][0], heads[i][1], 64);
        test_model t = test_open_random(&shape, 1000);
        test_match_reference(&t, 0, 10, false);
        test_match_reference(&t, 222, 5, false);
        test_match_reference(&t, 901, 2, false);
        test_close_model(&t);
    }
}

TEST(a_window_short_and_long)
{
    const uint32_t windows[] = {1, 9, 300};
    for (size_t i = 0; i < COUNT_OF(windows); i++) {
        const random_model shape = with_heads(256, 6, 2, 64);
        gguf_writer *file = random_model_build(&shape);
        gguf_set_u32(file, "llama.attention.sliding_window", windows[i]);
        test_model t = test_open_model(test_save_model(file), NULL, NULL, 1000);
        test_match_reference(&t, 298, 4, false);
        test_match_reference(&t, 901, 1, false);
        test_close_model(&t);
    }
}

TEST(each_head_size)
{
    const uint32_t sizes[] = {16, 48, 64, 80, 96, 112, 128, 192, 256};
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        random_model shape = with_heads(256, 6, 2, sizes[i]);
        shape.arch = ptx_architecture_name(i % 3);
        test_model t = test_open_random(&shape, 500);
        test_match_reference(&t, 0, 3, false);
        test_match_reference(&t, 150, 1, false);
        test_match_reference(&t, 450, 2, false);
        test_close_model(&t);
    }
}

TEST(widths_that_are_no_whole_kblocks)
{
    check(with_heads(576, 9, 3, 64), 0, 3);
    check(with_heads(896, 14, 2, 64), 0, 3);
    random_model narrow = with_heads(32, 2, 1, 16);
    narrow.ffn = 32;
    check(narrow, 0, 3);
    narrow.hidden = 72;
    narrow.ffn = 264;
    check(narrow, 0, 3);
}

TEST(rows_of_several_groups_and_rounds)
{
    random_model shape = with_heads(4352, 2, 1, 64);
    shape.layers = 1;
    check(shape, 0, 2);
    shape = random_model_default();
    shape.ffn = 8704 + 96;
    check(shape, 0, 2);
}

/* A block has 7 strips of gate and up, or 8 of which the last is short; and 2 of down. */
TEST(strips_two_at_a_time_with_an_odd_or_a_short_last_one)
{
    for (uint32_t blocks = 9; blocks <= 10; blocks++) {
        random_model shape = random_model_default();
        shape.layers = 1;
        shape.ffn = 512;
        ptx_model_options options = test_model_options();
        options.blocks = blocks;
        options.tuning = "warps=1";
        ptx_device *device = test_on_gpu() ? test_device() : test_open_sim(90, blocks);
        test_model t =
            test_open_model(test_save_model(random_model_build(&shape)), device, &options, 0);
        test_match_reference(&t, 0, 2, false);
        test_close_model(&t);
        if (!test_on_gpu())
            ptx_device_close(device);
    }
}

/* A block has 7 strips of gate and up, of which one, two or three teams hold two each. The ring is
 * short, so their slots are filled again meanwhile. */
TEST(tiles_that_wait_in_registers_give_up_their_slots)
{
    static const char *const tunings[] = {"warps=2,chunk=2048", "warps=4,chunk=2048",
                                          "warps=6,chunk=2048"};
    random_model shape = random_model_default();
    shape.layers = 1;
    shape.hidden = 512;
    shape.ffn = 256;
    shape.heads = 8; /* a layer is then over twice the shared memory */
    const char *path = test_save_model(random_model_build(&shape));
    ptx_device *device;
    assert_ok(ptx_device_open("sim:sm=90,sms=5,checks=511", NULL, &device));
    for (size_t i = 0; i < COUNT_OF(tunings); i++) {
        const ptx_model_options options = {sizeof options, .blocks = 5, .shared_bytes = 50000,
                                           .tuning = tunings[i]};
        test_model t = test_open_model(path, device, &options, 0);
        assert_non_null(
            strstr(strstr(ptx_model_get_info(t.model)->text, "==== gate_up"), "wait in registers"));
        test_match_reference(&t, 0, 2, false);
        test_close_model(&t);
    }
    ptx_device_close(device);
}

/* The simulator's memory counts as fast for so few SMs. Down has several groups, the last of them
 * short; a turn is less than a chunk, or most of the ring. */
TEST(tiles_leave_the_ring_before_they_are_multiplied)
{
    static const struct {
        uint32_t format;
        const char *tuning;
    } cases[] = {{WEIGHTS_Q4_K, "warps=2,chunk=2048"},
                 {WEIGHTS_Q6_K, "warps=4,chunk=1536,depth=2"},
                 {WEIGHTS_Q8_0, "warps=3,chunk=8192"},
                 {WEIGHTS_Q5_K, "warps=5,chunk=4096,lead=20000"}};
    ptx_device *device;
    assert_ok(ptx_device_open("sim:sm=90,sms=5,checks=511", NULL, &device));
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        random_model shape = random_model_default();
        shape.layers = 1;
        shape.hidden = 512;
        shape.ffn = 1280;
        shape.finer_format = cases[i].format;
        const ptx_model_options options = {sizeof options, .blocks = 5, .shared_bytes = 60000,
                                           .tuning = cases[i].tuning};
        test_model t =
            test_open_model(test_save_model(random_model_build(&shape)), device, &options, 0);
        assert_non_null(
            strstr(strstr(ptx_model_get_info(t.model)->text, "==== down"), "leave the ring"));
        test_match_reference(&t, 0, 2, false);
        test_close_model(&t);
    }
    ptx_device_close(device);
}

/* Each of 12 teams has one strip of qkv, of 16 KB in f32 and half that in f16. */
TEST(teams_whose_tiles_do_not_fit_in_the_ring_together)
{
    const uint32_t formats[] = {WEIGHTS_F32, WEIGHTS_F16};
    for (size_t i = 0; i < 2 * COUNT_OF(formats); i++) {
        random_model shape = with_heads(256, 2, 2, 32);
        shape.format = shape.finer_format = formats[i / 2];
        shape.layers = 1;
        ptx_model_options options = test_model_options();
        options.shared_bytes = i % 2 ? 99 * 1024 : 0;
        options.blocks = 1;
        options.patience = 1 << 14;
        options.tuning = "warps=12";
        test_model t =
            test_open_model(test_save_model(random_model_build(&shape)), NULL, &options, 0);
        test_match_reference(&t, 0, 2, false);
        test_close_model(&t);
    }
}

TEST(a_relay_takes_no_shared_memory_that_the_ring_needs)
{
    const random_model shape = with_heads(512, 2, 2, 128);
    const char *path = test_save_model(random_model_build(&shape));
    for (uint32_t kib = 66; kib <= 96; kib += 30) {
        ptx_model_options options = test_model_options();
        options.shared_bytes = kib * 1024;
        options.blocks = 4;
        options.tuning = "warps=12";
        test_model t = test_open_model(path, NULL, &options, 0);
        assert_int_equal(strstr(ptx_model_get_info(t.model)->text, "bar.arrive") != NULL,
                         kib == 96);
        test_match_reference(&t, 0, 1, false);
        test_close_model(&t);
    }
}

TEST(biases_factors_and_fused_tensors)
{
    random_model shape = random_model_default();
    shape.all_biases = shape.rope_factors = shape.fused_qkv = true;
    check(shape, 300, 3);
}

TEST(the_best_token_is_the_last_of_an_odd_vocabulary_past_65535)
{
    random_model shape = with_heads(32, 2, 1, 16);
    shape.vocab = 70001;
    shape.all_biases = true;
    gguf_writer *file = random_model_build(&shape);
    ((float *)gguf_tensor_bytes(file, "output.bias"))[shape.vocab - 1] = 30;
    test_model t = test_open_model(test_save_model(file), NULL, NULL, 0);
    test_match_reference(&t, 0, 2, false);
    uint32_t *best =
        test_download(t.device, ptx_sequence_get_info(t.sequence)->token, sizeof *best);
    assert_int_equal(*best, shape.vocab - 1);
    free(best);
    test_close_model(&t);
}

TEST(query_and_key_biases_of_100)
{
    random_model shape = random_model_default();
    shape.arch = "qwen2";
    gguf_writer *file = random_model_build(&shape);
    for (size_t i = 0; i < 128; i += 31) {
        ((float *)gguf_tensor_bytes(file, "blk.0.attn_q.bias"))[i] = 100;
        ((float *)gguf_tensor_bytes(file, "blk.0.attn_k.bias"))[i] = -100;
    }
    test_model t = test_open_model(test_save_model(file), NULL, NULL, 0);
    test_match_reference(&t, 0, 12, true);
    test_close_model(&t);
}

TEST(thirty_two_neighbouring_activations_of_4000)
{
    random_model shape = random_model_default();
    shape.all_biases = true;
    gguf_writer *file = random_model_build(&shape);
    for (size_t i = 80; i < 112; i++) {
        ((float *)gguf_tensor_bytes(file, "blk.0.ffn_down.bias"))[i] = 4000;
        ((float *)gguf_tensor_bytes(file, "blk.1.ffn_gate.bias"))[i] = 63;
        ((float *)gguf_tensor_bytes(file, "blk.1.ffn_up.bias"))[i] = 63;
    }
    test_model t = test_open_model(test_save_model(file), NULL, NULL, 0);
    test_match_reference(&t, 0, 4, false);
    test_close_model(&t);
}

/* The key is its bias alone, so what the cache holds is the rotation. */
TEST(rope_at_position_131071)
{
    enum { POSITION = 131071, HEAD = 64 };
    random_model shape = with_heads(64, 1, 1, HEAD);
    shape.arch = "qwen2";
    shape.layers = 1;
    shape.rope_base = 500000;
    gguf_writer *file = random_model_build(&shape);
    gguf_set_tensor(file, "blk.0.attn_k.weight", WEIGHTS_F32, 64, HEAD, sizeof(float) * 64 * HEAD);
    for (size_t i = 0; i < HEAD; i++)
        ((float *)gguf_tensor_bytes(file, "blk.0.attn_k.bias"))[i] = i < HEAD / 2 ? 1 : 0;
    test_model t = test_open_model(test_save_model(file), NULL, NULL, POSITION + 1);
    test_match_reference(&t, POSITION, 1, false);
    const ptx_cache *cache = ptx_sequence_get_info(t.sequence)->cache;
    uint16_t *key = test_download(t.device, cache->keys + POSITION * cache->position_stride,
                                  sizeof *key * HEAD);
    for (int i = 0; i < HEAD / 2; i++) {
        const double angle = POSITION * pow(500000, -2.0 * i / HEAD);
        assert_true(fabs(half_to_float(key[i]) - cos(angle)) < 2.6e-4);
        assert_true(fabs(half_to_float(key[HEAD / 2 + i]) - sin(angle)) < 2.6e-4);
    }
    free(key);
    test_close_model(&t);
}

TEST(each_form_grid_and_tuning)
{
    const struct {
        uint32_t portable, shared_bytes, blocks;
        const char *tuning;
    } forms[] = {
        {1, 0, 0, NULL},
        {1, 99 * 1024, 3, NULL},
        {0, 40000, 1, NULL},
        {0, 0, 2, "warps=3,chunk=512,depth=1,copies=1,solo=4"},
        {1, 0, 0, "warps=7,sums=1024,depth=6,solo=9"},
    };
    random_model shape = with_heads(512, 6, 2, 64);
    shape.ffn = 1280;
    const char *path = test_save_model(random_model_build(&shape));
    for (size_t i = 0; i < COUNT_OF(forms); i++) {
        ptx_model_options options = test_model_options();
        options.portable = forms[i].portable;
        options.shared_bytes = forms[i].shared_bytes;
        options.blocks = forms[i].blocks;
        options.tuning = forms[i].tuning;
        test_model t = test_open_model(path, NULL, &options, 0);
        test_match_reference(&t, 7, 5, false);
        test_close_model(&t);
    }
}

/* What ptxas makes of the portable form's copies has depended on such things. */
TEST(the_portable_form_with_any_number_of_warps)
{
    test_require_gpu();
    random_model shape = with_heads(3584, 28, 4, 128);
    shape.arch = "qwen2";
    const char *path = test_save_model(random_model_build(&shape));
    for (int warps = 8; warps <= 15; warps++) {
        char tuning[32];
        (void)snprintf(tuning, sizeof tuning, "warps=%d", warps);
        ptx_model_options options = test_model_options();
        options.portable = 1;
        options.shared_bytes = 99 * 1024;
        options.tuning = tuning;
        test_model t = test_open_model(path, NULL, &options, 401);
        test_match_reference(&t, 400, 1, false);
        test_close_model(&t);
    }
}

/* With so little shared memory the ring is often full, and the prefetcher fetches the tape too. */
TEST(the_prefetcher_changes_no_bit)
{
    const char *const tunings[] = {"lead=1", "lead=5000", "lead=65536", "lead=65536",
                                   "lead=16777216"};
    random_model shape = with_heads(512, 6, 2, 64);
    shape.ffn = 1280;
    const char *path = test_save_model(random_model_build(&shape));
    const size_t bytes = shape.vocab * sizeof(float);
    float *plain = test_zeroed(bytes, 1);
    for (size_t i = 0; i < COUNT_OF(tunings); i++) {
        ptx_model_options options = test_model_options();
        options.shared_bytes = 40000;
        options.blocks = 4;
        options.portable = i == 2;
        options.tuning = tunings[i];
        test_model t = test_open_model(path, NULL, &options, 1000);
        const ptx_device_info *device = ptx_device_get_info(t.device);
        const float *logits;
        assert_int_equal(strstr(ptx_model_get_info(t.model)->text, "bulk.prefetch") != NULL,
                         i > 0 && !options.portable && device->sm >= 90 && device->sm < 120);
        test_match_reference(&t, 998, 1, false);
        assert_ok(ptx_decode(t.sequence, 1, &logits));
        if (i == 0)
            memcpy(plain, logits, bytes);
        assert_memory_equal(logits, plain, bytes);
        test_close_model(&t);
    }
    free(plain);
}

/* In the portable form it needs a warp of its own, which 15 consumers do not leave. */
TEST(a_large_model_has_a_prefetcher_only_where_that_pays)
{
    const struct {
        const char *keys[3];
        bool has_prefetcher;
    } cases[] = {{{"rate=1693", "ffn=18944"}, true},
                 {{"rate=2431", "ffn=18944"}, true},
                 {{"rate=2431", "ffn=1024"}, true},
                 {{"rate=2431", "format=iq3_s", "finer=iq3_s"}, false},
                 {{"rate=2431", "format=q8_0"}, true},
                 {{"rate=2431", "format=q8_0", "tuning=interleave=1"}, false},
                 {{"rate=1693", "format=iq3_s", "finer=iq3_s"}, true},
                 {{"rate=2431", "tuning=lead=1"}, false},
                 {{"rate=0", "ffn=1024"}, false},
                 {{"portable=yes", "tuning=warps=14"}, true},
                 {{"portable=yes", "tuning=warps=15"}, false}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        ptx_module *m = ptx_module_new("sm_90a");
        assert_non_null(
            ptx_catalogue_build(m, "decode_token", cases[i].keys, cases[i].keys[2] ? 3 : 2));
        assert_int_equal(strstr(ptx_text(m), "Prefetch") != NULL, cases[i].has_prefetcher);
        ptx_module_free(m);
    }
}

/* Its heads lie side by side, so that no two of a head's rows do. */
static ptx_sequence *interleaved_sequence(const test_model *t, uint32_t context, ptx_cache *cache)
{
    const ptx_transformer *shape = ptx_model_get_info(t->model)->shape;
    ptx_sequence *sequence;
    ptx_cache_init(cache);
    cache->head_stride = sizeof(uint16_t) * shape->head_dim;
    cache->position_stride = shape->kv_heads * cache->head_stride;
    cache->layer_stride = context * cache->position_stride;
    cache->keys = test_upload(t->device, NULL, 2 * cache->layer_stride * shape->layers);
    cache->values = cache->keys + shape->layers * cache->layer_stride;
    assert_ok(ptx_sequence_new(
        t->model, &(ptx_sequence_options){sizeof(ptx_sequence_options), cache, .context = context},
        &sequence));
    return sequence;
}

/* No row fits a chunk of 512 bytes. In heads of 256, 99 KB hold a step of each
 * warp, and 64 KB do not. The context ends at the end of a chunk, and then after it. */
TEST(a_long_cache_gives_the_same_bits_through_the_ring_and_past_it)
{
    enum { DEPTH = 383, CONTEXT = DEPTH + 3 };
    const uint32_t sizes[] = {64, 80, 256};
    const struct {
        uint32_t portable, shared_bytes;
        const char *tuning;
    } forms[] = {{0, 0, "warps=6,sums=6144,chunk=512,copies=1"},
                 {0, 0, "warps=6,sums=6144"},
                 {0, 0, "warps=6,sums=6144,chunk=13824,copies=6"},
                 {1, 99 * 1024, "warps=6,sums=6144,copies=3"},
                 {0, 64 * 1024, "warps=6,sums=6144,chunk=8192"}};
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        random_model shape = with_heads(256, 4, 2, sizes[i]);
        shape.ffn = 1280; /* a smaller layer leaves memory idle, and the cache out of the ring */
        const char *path = test_save_model(random_model_build(&shape));
        const size_t bytes = shape.vocab * sizeof(float);
        float *plain = test_zeroed(bytes, 1);
        for (size_t j = 0; j <= COUNT_OF(forms); j++) {
            const size_t form = j < COUNT_OF(forms) ? j : 1;
            ptx_model_options options = test_model_options();
            ptx_cache cache = {0};
            const float *logits;
            options.portable = forms[form].portable;
            options.shared_bytes = forms[form].shared_bytes;
            options.tuning = forms[form].tuning;
            options.blocks = 4;
            test_model t = test_open_model(path, NULL, &options, CONTEXT);
            assert_int_equal(strstr(ptx_model_get_info(t.model)->text, "split of the cache") !=
                                 NULL,
                             form > 0 && (form < 4 || sizes[i] < 256));
            if (j != form) {
                ptx_sequence_free(t.sequence);
                t.sequence = interleaved_sequence(&t, CONTEXT, &cache);
            }
            test_match_reference(&t, DEPTH, 2, false);
            assert_ok(ptx_decode(t.sequence, 1, &logits));
            if (j == 0)
                memcpy(plain, logits, bytes);
            assert_memory_equal(logits, plain, bytes);
            ptx_free(t.device, cache.keys);
            test_close_model(&t);
        }
        free(plain);
    }
}

TEST(each_target_has_no_race_in_any_order)
{
    const uint32_t targets[] = {80, 86, 90, 120};
    random_model shape = with_heads(256, 6, 2, 32);
    shape.ffn = 1024;
    const char *path = test_save_model(random_model_build(&shape));
    for (size_t i = 0; i < COUNT_OF(targets); i++) {
        ptx_device_options simulated;
        ptx_device *device;
        ptx_device_options_init(&simulated);
        simulated.sim_sm = targets[i];
        simulated.sim_sm_count = 2 + (uint32_t)i;
        simulated.sim_seed = i;
        simulated.sim_checks = PTX_SIM_CHECK_ALL;
        assert_ok(ptx_device_open("sim", &simulated, &device));
        ptx_model_options options = test_model_options();
        options.tuning = "solo=20";
        test_model t = test_open_model(path, device, &options, 0);
        test_match_reference(&t, 20, 2, false);
        test_close_model(&t);
        ptx_device_close(device);
    }
}

TEST(a_real_model)
{
    test_model t = test_open_model(test_real_model("q4_k_m"), NULL, NULL, 0);
    test_match_reference(&t, 0, 4, false);
    test_close_model(&t);
}

TEST(the_first_layers_of_a_real_model)
{
    test_model t = test_open_model(test_real_model("first-layers"), NULL, NULL, 0);
    test_match_reference(&t, 0, test_on_gpu() ? 40 : 4, false);
    test_close_model(&t);
}

TEST(a_cache_of_8_gib_at_65536_positions)
{
    test_require_gpu();
    random_model shape = with_heads(256, 32, 8, 128); /* the attention of Llama 3.1 8B */
    shape.layers = 32;
    shape.context = 65536;
    check(shape, 65535, 1);
}
