/* Models with experts, delta nets, sinks or wide heads: what their logits must not depend on. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tests/support/models.h"
#include "tools/models/reference/parts.h"

enum { SEQUENCES = 3, MOST = 11 };

static size_t count_of(const char *text, const char *part)
{
    size_t count = 0;
    for (; (text = strstr(text, part)); text++)
        count++;
    return count;
}

/* Sequences of 11, 7 and 3 tokens in one call give the bits of each token alone. */
static void assert_alike_in_company(const test_model *t, ptx_path path)
{
    const size_t row = sizeof(float) * t->vocab;
    uint32_t *tokens = test_tokens(t, 0, MOST + SEQUENCES);
    float *together = test_zeroed(MOST, row);
    ptx_step steps[SEQUENCES];
    ptx_pool *pool;
    assert_ok(ptx_pool_new(t->model,
                           &(ptx_pool_options){sizeof(ptx_pool_options), .positions = 256}, &pool));
    for (size_t i = 0; i < SEQUENCES; i++) {
        steps[i] = (ptx_step){sizeof *steps,
                              test_another_sequence(t, pool, 0).sequence,
                              tokens + i,
                              .count = MOST - 4 * i,
                              .outputs = PTX_OUTPUTS_ALL,
                              path};
        assert_ok(ptx_alloc(t->device, MOST * row, &steps[i].logits));
    }
    assert_ok(ptx_model_step(t->model, NULL, steps, SEQUENCES));
    for (const ptx_step *step = steps; step < steps + SEQUENCES; step++) {
        assert_ok(ptx_sequence_wait(step->sequence, NULL, NULL));
        assert_ok(ptx_download(t->device, together, step->logits, step->count * row));
        assert_ok(ptx_sequence_rewind(t->sequence, NULL, 0));
        float *alone = test_feed(t, step->tokens, step->count, step == steps ? 4 : 1, path);
        assert_memory_equal(together, alone, step->count * row);
        free(alone);
        ptx_free(t->device, step->logits);
        ptx_sequence_free(step->sequence);
    }
    ptx_pool_free(pool);
    free(together);
    free(tokens);
}

TEST(no_token_depends_on_its_company)
{
    static const char *const shapes[] = {(TEST_EXPERTS), (TEST_DELTA_NET),
                                         ("tiny-gpt-oss --set ffn=64 --set layers=1" TEST_SMALL)};
    for (size_t i = 0; i < COUNT_OF(shapes); i++) {
        test_model t = test_open_model(test_shape(shapes[i]), NULL, test_rows(16), 0);
        assert_alike_in_company(&t, PTX_PATH_DECODE);
        assert_alike_in_company(&t, PTX_PATH_BATCH);
        test_close_model(&t);
    }
}

/* For one token, among the experts' shares are those of 8 rows, of 16 and 8, and of 16 and 10. */
TEST(a_tile_of_up_to_eight_rows_is_folded_with_the_right_sums)
{
    static const char *const shapes[] = {
        "tiny-gpt-oss --mix mxfp4 --set ffn=32" TEST_SMALL " --set hidden=32",
        "tiny-gpt-oss --mix mxfp4 --set ffn=288" TEST_SMALL " --set hidden=96",
        TEST_EXPERTS " --mix q4_k_m --set hidden=256 --set expert_ffn=16",
        TEST_EXPERTS " --mix q6_k --set hidden=256 --set expert_ffn=48",
        TEST_EXPERTS " --mix f16 --set hidden=104 --set expert_ffn=48"};
    for (size_t i = 0; i < 2 * COUNT_OF(shapes); i++) {
        char shape[256];
        (void)snprintf(shape, sizeof shape, "%s --set layers=1", shapes[i / 2]);
        const ptx_model_options options = {sizeof options, .blocks = 4, .rows = i % 2 ? 16 : 1};
        test_model t = test_open_model(test_shape(shape), NULL, &options, 0);
        test_match_reference(&t, 0, 2, true);
        if (i % 2)
            assert_alike_in_company(&t, PTX_PATH_DECODE);
        test_close_model(&t);
    }
}

/* Odd seeds take the portable form. */
static ptx_device *checking_device(size_t seed)
{
    char name[64];
    ptx_device *device;
    (void)snprintf(name, sizeof name, "sim:sm=%d,sms=5,seed=%zu,checks=511", seed % 2 ? 80 : 90,
                   seed);
    assert_ok(ptx_device_open(name, NULL, &device));
    return device;
}

/* Few stages end with a barrier, and a mix's maps wait for a shared expert that no block has read.
 */
TEST(one_token_has_no_race_among_experts_and_delta_nets)
{
    static const char *const shapes[] = {"tiny-qwen35moe --set layers=2 --set period=2" TEST_SMALL,
                                         "tiny-gemma4-moe --set layers=2 --set period=2" TEST_SMALL,
                                         TEST_EXPERTS};
    for (size_t i = 0; i < 2 * COUNT_OF(shapes); i++) {
        ptx_device *device = checking_device(i);
        test_model t = test_open_model(test_shape(shapes[i / 2]), device, NULL, 0);
        assert_ok(ptx_sequence_rewind(t.sequence, NULL, 0)); /* to a slot that has no memory */
        free(test_feed(&t, (uint32_t[]){3}, 1, 1, PTX_PATH_DECODE));
        test_match_reference(&t, 0, 2, false);
        if (i < 2) /* products work out attention's gate, and the shared expert's map */
            assert_int_equal(count_of(ptx_model_get_info(t.model)->text, "==== elementwise"), 0);
        test_close_model(&t);
        ptx_device_close(device);
    }
}

/* The last part has no state yet, so a block's states may start anywhere in its tape. */
TEST(a_pass_has_no_race_among_experts_and_delta_nets)
{
    static const char *const shapes[] = {
        "tiny-qwen35moe --set layers=2 --set period=2 --set delta_dim=32" TEST_SMALL,
        "tiny-gemma4-moe --set layers=2 --set period=2" TEST_SMALL};
    for (size_t i = 0; i < 2 * COUNT_OF(shapes); i++) {
        ptx_device *device = checking_device(i);
        test_model t =
            test_open_model(test_shape(shapes[i / 2]), device,
                            &(ptx_model_options){sizeof(ptx_model_options), .rows = 3}, 8);
        const test_model fresh = test_another_sequence(&t, NULL, 8);
        const uint32_t tokens[] = {3, 1, 4};
        float *alone = test_feed(&t, tokens, 3, 1, PTX_PATH_DECODE);
        const size_t row = sizeof(float) * t.vocab;
        const ptx_devptr logits = test_upload(device, NULL, 2 * row);
        const ptx_step steps[] = {
            {sizeof *steps, t.sequence, tokens + 2, .count = 1, logits},
            {sizeof *steps, fresh.sequence, tokens, .count = 2, logits + row}};
        assert_ok(ptx_sequence_rewind(t.sequence, NULL, 2));
        assert_ok(ptx_model_step(t.model, NULL, steps, 2));
        assert_ok(ptx_sequence_wait(t.sequence, NULL, NULL));
        float *together = test_download(device, logits, 2 * row);
        assert_memory_equal(together, alone + (size_t)2 * t.vocab, row);
        assert_memory_equal(together + t.vocab, alone + t.vocab, row);
        free(together);
        free(alone);
        ptx_free(device, logits);
        ptx_sequence_free(fresh.sequence);
        test_close_model(&t);
        ptx_device_close(device);
    }
}

TEST(in_a_pass_a_dense_ffn_takes_turns_with_the_experts)
{
    static const char *const order[] = {"==== the finishers", "==== embed",       "==== router",
                                        "==== top_k",         "==== gate_up",     "==== experts_up",
                                        "==== down",          "==== experts_down"};
    test_model t =
        test_open_model(test_shape("tiny-gemma4-moe --set layers=2 --set period=2" TEST_SMALL),
                        NULL, test_rows(2), 0);
    const char *text = ptx_model_get_info(t.model)->text;
    for (size_t i = 0; i < COUNT_OF(order); i++)
        assert_non_null(text = strstr(text, order[i]));
    test_match_reference(&t, 0, 2, true);
    test_close_model(&t);
}

TEST(fetching_experts_before_they_are_chosen_changes_no_bit)
{
    const char *path = test_shape(TEST_EXPERTS " --mix f16");
    const uint32_t tokens[] = {3, 1, 4, 1};
    float *found[2];
    for (size_t i = 0; i < COUNT_OF(found); i++) {
        const ptx_model_options options = {sizeof options, .blocks = 2, .rows = 4,
                                           .tuning = i ? "lead=20000" : "lead=1"};
        test_model t = test_open_model(path, NULL, &options, 0);
        const uint32_t sm = ptx_device_get_info(t.device)->sm;
        assert_int_equal(count_of(ptx_model_get_info(t.model)->text, "bulk.prefetch"),
                         i && sm >= 90 && sm < 120);
        found[i] = test_feed(&t, tokens, 4, 4, PTX_PATH_DECODE);
        assert_memory_equal(found[i], found[0], 4 * sizeof(float) * t.vocab);
        test_close_model(&t);
    }
    free(found[0]);
    free(found[1]);
}

/* The last layer leaves out the tokens before the first output. */
TEST(a_batch_gives_the_same_last_output_alone_as_among_all)
{
    enum { COUNT = 21, UNSEEN = 9 };
    static const char *const shapes[] = {(TEST_EXPERTS), "tiny-qwen35moe --set layers=2",
                                         "tiny-gemma4-moe --set layers=2 --set period=2"};
    for (size_t i = 0; i < COUNT_OF(shapes); i++) {
        test_model t = test_open_model(test_shape(shapes[i]), NULL, NULL, 0),
                   other = test_another_sequence(&t, NULL, 0);
        const size_t row = sizeof(float) * t.vocab;
        uint32_t *tokens = test_tokens(&t, 0, COUNT);
        float *all = test_feed(&t, tokens, COUNT, COUNT, PTX_PATH_BATCH);
        ptx_step steps[] = {
            {sizeof *steps, other.sequence, tokens, .count = UNSEEN, .outputs = PTX_OUTPUTS_NONE,
             PTX_PATH_BATCH},
            {sizeof *steps, t.sequence, tokens, .count = COUNT, .path = PTX_PATH_BATCH}};
        assert_ok(ptx_alloc(t.device, row, &steps[1].logits));
        assert_ok(ptx_sequence_rewind(t.sequence, NULL, 0));
        assert_ok(ptx_model_step(t.model, NULL, steps, 2));
        assert_ok(ptx_sequence_wait(t.sequence, NULL, NULL));
        float *last = test_download(t.device, steps[1].logits, row),
              *next = test_feed(&other, tokens + UNSEEN, 1, 1, PTX_PATH_BATCH);
        assert_memory_equal(last, all + (size_t)(COUNT - 1) * t.vocab, row);
        assert_memory_equal(next, all + (size_t)UNSEEN * t.vocab, row);
        free(next);
        free(last);
        free(all);
        free(tokens);
        ptx_free(t.device, steps[1].logits);
        ptx_sequence_free(other.sequence);
        test_close_model(&t);
    }
}

/* The first has two groups of K in `down`, the last with a short k-block. The second mixes experts
 * in the function. */
TEST(the_products_of_many_formats_share_one_function)
{
    enum { COUNT = 9 };
    static const char *const shapes[] = {
        "tiny --set layers=14 --set ffn=2336",
        "tiny-qwen3moe --set layers=7 --set expert_ffn=256 --set experts=4 --set experts_used=2"};
    for (size_t i = 0; i < 2 * COUNT_OF(shapes); i++) {
        char shape[256];
        (void)snprintf(shape, sizeof shape, "%s --mix motley" TEST_SMALL " --set hidden=256",
                       shapes[i / 2]);
        const ptx_model_options options = {sizeof options, .blocks = 2, .rows = i % 2 ? 16 : 1,
                                           .tuning = "warps=8,splits=1"};
        test_model t = test_open_model(test_shape(shape), NULL, &options, 0);
        const char *text = ptx_model_get_info(t.model)->text;
        const size_t kernels = 1 + i % 2;
        assert_in_range(count_of(text, "// In "), 13 * kernels, 17 * kernels);
        if (i % 2)
            assert_in_range(count_of(text, "// Matrix "), kernels, 5 * kernels);
        else /* for one token, the short products before these stay in line */
            assert_int_equal(
                count_of(strstr(strstr(text, "==== out"), i ? "==== experts_up" : "==== gate_up"),
                         "// Matrix "),
                1);
        uint32_t *tokens = test_tokens(&t, 0, COUNT);
        float *at_once = test_feed(&t, tokens, COUNT, COUNT, PTX_PATH_DECODE);
        assert_ok(ptx_sequence_rewind(t.sequence, NULL, 0));
        float *in_two = test_feed(&t, tokens, COUNT, 5, PTX_PATH_DECODE);
        assert_memory_equal(at_once, in_two, sizeof(float) * COUNT * t.vocab);
        assert_true(reference_hold(&(reference_check){t.file, NULL, tokens, COUNT, at_once,
                                                      .bound = REFERENCE_TOLERANCE}) <=
                    REFERENCE_TOLERANCE);
        free(at_once);
        free(in_two);
        free(tokens);
        test_close_model(&t);
    }
}

/* Only the first size leaves room for whole chunks beside the router's tile of f32. */
TEST(the_ring_shrinks_to_the_shared_memory_and_changes_no_bit)
{
    const uint32_t sizes[] = {160 * 1024, 99 * 1024, 88 * 1024}, tokens[] = {3, 1, 4};
    const char *path = test_shape(
        TEST_EXPERTS
        " --set hidden=256 --set head_dim=256 --set experts=64 --set layers=1 --mix iq3_s");
    for (uint32_t rows = 1; rows < 3; rows++) {
        float *first = NULL;
        ptx_model_options options = {sizeof options, .portable = 1, .blocks = 2, .rows = rows};
        for (size_t i = 0; i < COUNT_OF(sizes); i++) {
            options.shared_bytes = sizes[i];
            test_model t = test_open_model(path, NULL, &options, 0);
            float *found = test_feed(&t, tokens, 3, 3, PTX_PATH_DECODE);
            first = i ? first : found;
            assert_memory_equal(found, first, 3 * sizeof(float) * t.vocab);
            free(i ? found : NULL);
            test_close_model(&t);
        }
        free(first);
    }
}

TEST(an_expert_takes_more_tokens_than_a_tile_has_in_the_portable_form_too)
{
    enum { COUNT = 70 };
    const char *path = test_shape(TEST_EXPERTS " --set experts=4 --set layers=1");
    for (uint32_t portable = 0; portable < 2; portable++) {
        const ptx_model_options options = {sizeof options, .portable = portable,
                                           .tuning = "tile=16"};
        test_model t = test_open_model(path, NULL, &options, COUNT);
        uint32_t *tokens = test_tokens(&t, 0, COUNT);
        float *found = test_feed(&t, tokens, COUNT, COUNT, PTX_PATH_BATCH);
        assert_true(reference_hold(&(reference_check){t.file, NULL, tokens, COUNT, found,
                                                      .bound = 1e-2}) <= 1e-2);
        assert_ok(ptx_sequence_rewind(t.sequence, NULL, 0));
        test_match_reference(&t, 0, 2, true);
        free(found);
        free(tokens);
        test_close_model(&t);
    }
}

TEST(wide_heads_and_shared_keys_attend_to_a_long_past_and_are_saved)
{
    const char *path =
        test_shape("tiny-gemma4-ple --set ffn=64 --set shared_kv_ffn=64 --set per_layer=256 --set "
                   "layers=4 --set period=2 --set shared_kv_layers=2" TEST_SMALL);
    for (uint32_t rows = 1; rows < 3; rows++) {
        test_model t = test_open_model(path, NULL, test_rows(rows), 160);
        const test_model other = test_another_sequence(&t, NULL, 160);
        assert_int_equal(ptx_model_get_info(t.model)->cache_layers, 2);
        test_match_reference(&t, 150, 1, true);
        assert_ok(ptx_sequence_save_file(t.sequence, NULL, test_path("saved")));
        assert_ok(ptx_sequence_restore_file(other.sequence, NULL, test_path("saved")));
        float *decoded = test_feed(&t, (uint32_t[]){5}, 1, 1, PTX_PATH_DECODE),
              *batched = test_feed(&other, (uint32_t[]){5}, 1, 1, PTX_PATH_BATCH);
        assert_true(reference_error(batched, decoded, t.vocab) < 1e-2);
        free(decoded);
        free(batched);
        ptx_sequence_free(other.sequence);
        test_close_model(&t);
    }
}

TEST(a_token_is_said_to_read_the_chosen_experts_alone)
{
    test_model t = test_open_model(test_shape(TEST_EXPERTS " --mix f16"), NULL, NULL, 0);
    const ptx_model_info *info = ptx_model_get_info(t.model);
    assert_true(info->experts == 12 && info->chosen_experts == 3 && !info->state_bytes);
    assert_int_equal(info->expert_bytes, 2 * 12 * 3 * 64 * 64 * 2);
    assert_in_range(info->token_bytes, info->expert_bytes / 4, info->expert_bytes / 2);
    test_close_model(&t);
}

TEST(a_model_too_large_for_the_device_is_refused_with_both_sizes)
{
    ptx_device *device;
    ptx_model *model;
    const char *path = test_shape("tiny-mixtral");
    assert_ok(ptx_device_open("sim:memory=1048576", NULL, &device));
    assert_fails(ptx_model_load(device, path, NULL, &model), PTX_ERR_NO_MEMORY,
                 "MiB, and the device has 1.0 MiB free");
    ptx_device_close(device);
}

TEST(the_reference_tells_a_near_tie_from_a_fault)
{
    enum { COUNT = 3 };
    const char *path = test_shape(TEST_EXPERTS " --set layers=3");
    ptx_gguf *file;
    assert_ok(ptx_gguf_open(path, &file));
    uint32_t tokens[COUNT];
    float logits[COUNT * 77];
    reference_check check = {file, NULL, tokens, COUNT, logits, .bound = 1e-6};
    bool has_tie = false;
    for (uint32_t first = 0; first < 74 && !has_tie; first++) {
        for (uint32_t i = 0; i < COUNT; i++)
            tokens[i] = first + i;
        reference *r = reference_new(file, NULL);
        reference_feed(r, tokens, COUNT, logits);
        const decision *d = r->decisions;
        while (d < r->decisions + r->decision_count && d->margin >= REFERENCE_TIE)
            d++;
        has_tie = d < r->decisions + r->decision_count;
        reference *other = reference_new(file, NULL);
        other->overruled = &d->index;
        other->overruled_count = has_tie;
        reference_feed(other, tokens, COUNT, logits);
        reference_free(other);
        reference_free(r);
    }
    assert_true(has_tie && reference_hold(&check) <= check.bound && check.ties == 1);
    logits[5] += 1;
    assert_true(reference_hold(&check) > 1e-2);
    ptx_gguf_close(file);
}

/* One to three of a file's numeric keys get other values. The model is then planned, or there is a
 * message. */
TEST(no_value_of_a_key_breaks_a_description)
{
    static const char *const shapes[] = {"tiny-qwen35moe --set draft_layers=1",
                                         "tiny-gemma4-ple --set ffn=64", "tiny-gemma4-moe",
                                         "tiny-gpt-oss"};
    static const uint32_t values[] = {0,   1,   2,    3,       5,       16,        17,
                                      256, 513, 1025, 1 << 20, 1 << 30, INT32_MAX, UINT32_MAX};
    enum { HEADER_BYTES = 8192, ROUNDS = 150 };
    uint64_t seed = 1;
    unsigned refused = 0;
    for (size_t i = 0; i < COUNT_OF(shapes); i++) {
        const char *path = test_shape(shapes[i]);
        char *whole = test_read_file(path, NULL), header[HEADER_BYTES];
        size_t places[64], count = 0;
        ptx_gguf *file;
        assert_ok(ptx_gguf_open(path, &file));
        for (size_t j = 0; j < ptx_gguf_entry_count(file) && count < COUNT_OF(places); j++) {
            const char *key = ptx_gguf_entry_key(ptx_gguf_entry_at(file, j));
            for (size_t at = 0, end; (end = at + strlen(key)) + 8 < HEADER_BYTES; at++)
                if (memcmp(whole + at, key, strlen(key)) == 0 &&
                    (whole[end] == 4 || whole[end] == 6) && strncmp(key, "general", 7) != 0)
                    places[count++] = end + 4;
        }
        ptx_gguf_close(file);
        require(count > 8);
        for (unsigned round = 0; round < ROUNDS; round++) {
            memcpy(header, whole, sizeof header);
            for (uint64_t left = 1 + random_bits(&seed) % 3; left--;) {
                char *value = header + places[random_bits(&seed) % count];
                memcpy(value, &values[random_bits(&seed) % COUNT_OF(values)], sizeof *values);
            }
            FILE *stream = fopen(path, "r+b");
            require(stream && fwrite(header, sizeof header, 1, stream) == 1 && fclose(stream) == 0);
            assert_ok(ptx_gguf_open(path, &file));
            const ptx_model_options options = {sizeof options, .draft_head = !i && round % 2};
            ptx_net *net;
            ptx_model *model = NULL;
            const bool is_sound =
                ptx_net_from_gguf(file, &options, &net) == PTX_OK &&
                ptx_model_from_net(test_device(), net, &options, &model) == PTX_OK;
            assert_true(is_sound || strlen(ptx_status_message()) > 20);
            refused += !is_sound;
            ptx_model_free(model);
            ptx_gguf_close(file);
        }
        free(whole);
    }
    assert_in_range(refused, ROUNDS, 4 * ROUNDS - 20);
}
