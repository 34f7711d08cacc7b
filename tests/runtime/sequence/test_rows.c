/* Many tokens in one pass: their accuracy, and that no token's bits depend on its company. */
#include <stdlib.h>
#include <string.h>

#include "runtime/model/model.h"
#include "tests/support/models.h"

static void match_reference(gguf_writer *file, const ptx_model_options *options, uint32_t depth)
{
    test_model t = test_open_model(test_save_model(file), NULL, options, depth + 2);
    test_match_reference(&t, depth, 2, false);
    test_close_model(&t);
}

static ptx_model_options with_rows(uint32_t rows)
{
    ptx_model_options options = test_model_options();
    options.rows = rows;
    return options;
}

TEST(every_format_in_whole_and_short_kblocks)
{
    const ptx_model_options options = with_rows(2);
    random_model shape = random_model_default();
    shape.every_format = true;
    shape.layers = 4;
    match_reference(random_model_build(&shape), &options, 0);
    shape.hidden = 288;
    shape.ffn = 352;
    shape.all_biases = true;
    match_reference(random_model_build(&shape), &options, 0);
}

/* In the first, shares of 247 are padded to 256, and the last is empty. In the second they have an
 * odd number of strips. */
TEST(logits_go_out_in_whole_lines)
{
    enum { COUNT = 11 };
    const uint32_t vocabs[] = {9850, 205}, blocks[] = {40, 3}, shares[] = {256, 69};
    for (size_t i = 0; i < COUNT_OF(vocabs); i++) {
        const ptx_model_options options = {sizeof options, .blocks = blocks[i], .rows = 16};
        random_model shape = random_model_default();
        shape.layers = 1;
        shape.hidden = shape.ffn = 64;
        shape.vocab = vocabs[i];
        shape.tied = true;
        ptx_device *device = test_on_gpu() ? test_device() : test_open_sim(90, blocks[i]);
        test_model t =
            test_open_model(test_save_model(random_model_build(&shape)), device, &options, COUNT);
        const tape_layout *layout = &t.model->plan.layout;
        assert_int_equal(layout->products[layout->list->body_count - 1].share_rows, shares[i]);
        test_match_reference(&t, 0, 2, false);
        uint32_t *tokens = test_tokens(&t, 0, COUNT);
        float *found[2];
        for (size_t way = 0; way < COUNT_OF(found); way++) {
            assert_ok(ptx_sequence_rewind(t.sequence, NULL, 0));
            found[way] = test_feed(&t, tokens, COUNT, way ? COUNT : 4, PTX_PATH_DECODE);
        }
        assert_memory_equal(found[0], found[1], sizeof(float) * COUNT * t.vocab);
        free(found[0]);
        free(found[1]);
        free(tokens);
        test_close_model(&t);
        if (!test_on_gpu())
            ptx_device_close(device);
    }
}

TEST(heads_of_each_size_over_a_split_context)
{
    const uint32_t sizes[] = {80, 128, 256};
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        ptx_model_options options = with_rows(8);
        random_model shape = random_model_default();
        shape.arch = ptx_architecture_name(i);
        shape.layers = 1;
        shape.hidden = shape.ffn = 64;
        shape.heads = i ? 4 : 10;
        shape.kv_heads = i ? 2 : 1;
        shape.head_dim = sizes[i];
        options.tuning = i < 2 ? "solo=5,copies=2" : "solo=5,warps=12"; /* which trade registers */
        match_reference(random_model_build(&shape), &options, i == 1 ? 700 : 45);
    }
}

TEST(the_portable_form_with_groups_rounds_and_little_shared_memory)
{
    ptx_model_options options = with_rows(2);
    random_model shape = random_model_default();
    shape.layers = 1;
    shape.hidden = 768;
    shape.ffn = 1280;
    options.portable = 1;
    options.shared_bytes = 48 * 1024;
    options.tuning = "warps=2,sums=2048";
    match_reference(random_model_build(&shape), &options, 3);
}

TEST(a_long_matrix_is_split_along_k_over_grids_that_it_divides_or_not)
{
    random_model shape = random_model_default();
    shape.hidden = 64;
    shape.ffn = 7 * 256 + 32;
    shape.format = shape.finer_format = WEIGHTS_Q8_0;
    const char *path = test_save_model(random_model_build(&shape));
    ptx_device *device = test_on_gpu() ? test_device() : test_open_sim(90, 9);
    for (uint32_t blocks = 8; blocks <= 9; blocks++) {
        const ptx_model_options options = {sizeof options, .blocks = blocks,
                                           .patience = test_rows(2)->patience,
                                           .tuning = "warps=2,splits=4", .rows = 2};
        test_model t = test_open_model(path, device, &options, 0);
        assert_int_equal(t.model->plan.list.stages[t.model->plan.list.count - 3].outputs[0].splits,
                         4);
        test_match_reference(&t, 0, 2, true);
        assert_ok(ptx_sequence_rewind(t.sequence, NULL, 0));
        uint32_t *tokens = test_tokens(&t, 0, 2);
        float *found = test_feed(&t, tokens, 2, 2, PTX_PATH_BATCH);
        assert_true(reference_hold(
                        &(reference_check){t.file, NULL, tokens, 2, found, .bound = 1e-2}) <= 1e-2);
        free(found);
        free(tokens);
        test_close_model(&t);
    }
    if (!test_on_gpu())
        ptx_device_close(device);
}

TEST(weights_and_activations_past_the_range_of_f16)
{
    const uint32_t formats[] = {WEIGHTS_F32, WEIGHTS_BF16, WEIGHTS_Q8_0, WEIGHTS_Q4_K,
                                WEIGHTS_Q6_K};
    for (size_t i = 0; i < COUNT_OF(formats); i++)
        match_reference(test_extreme_model(formats[i]), test_rows(2), 0);
    random_model shape = random_model_default();
    shape.all_biases = true;
    gguf_writer *file = random_model_build(&shape);
    for (uint32_t i = 0; i < shape.ffn; i += 3) {
        ((float *)gguf_tensor_bytes(file, "blk.0.ffn_gate.bias"))[i] = 1000;
        ((float *)gguf_tensor_bytes(file, "blk.0.ffn_up.bias"))[i] = 1000;
    }
    match_reference(file, test_rows(2), 0);
}

TEST(the_bits_depend_neither_on_the_cuts_nor_on_the_rows)
{
    enum { COUNT = 70 };
    const struct {
        uint32_t rows, each;
    } cases[] = {{16, COUNT}, {2, 1}, {8, 5}, {13, COUNT}, {100, 9}};
    const char *path = test_tiny_model(60);
    float *first = NULL;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        test_model t = test_open_model(path, NULL, test_rows(cases[i].rows), COUNT);
        uint32_t *tokens = test_tokens(&t, 0, COUNT);
        float *logits = test_feed(&t, tokens, COUNT, cases[i].each, PTX_PATH_DECODE);
        assert_int_equal(ptx_model_get_info(t.model)->rows,
                         cases[i].rows > 16 ? 16 : cases[i].rows);
        if (first)
            assert_memory_equal(logits, first, sizeof(float) * COUNT * t.vocab);
        free(first);
        first = logits;
        free(tokens);
        test_close_model(&t);
    }
    free(first);
}

/* ---- Company ---- */

enum { SEQUENCES = 6, MOST_TOKENS = 8 };

typedef struct company {
    test_model t, each[SEQUENCES];
    ptx_step steps[SEQUENCES];
    uint32_t *tokens;
    ptx_devptr memory;
} company;

/* Step i has i + 1 tokens, and gives all their outputs. */
static void gather(company *c, ptx_path path)
{
    c->t = test_open_model(test_tiny_model(0), NULL, test_rows(16), 0);
    c->tokens = test_tokens(&c->t, 0, SEQUENCES + MOST_TOKENS);
    const size_t room = sizeof(float) * MOST_TOKENS * c->t.vocab;
    c->memory = test_upload(c->t.device, NULL, 3 * room * SEQUENCES);
    for (uint32_t i = 0; i < SEQUENCES; i++) {
        const ptx_devptr own = c->memory + 3 * room * i;
        c->each[i] = test_another_sequence(&c->t, NULL, 2 * MOST_TOKENS);
        c->steps[i] =
            (ptx_step){sizeof(ptx_step), c->each[i].sequence, c->tokens + i, .count = i + 1, own,
                       own + room,       PTX_OUTPUTS_ALL,     path,          own + 2 * room};
    }
}

static void disband(company *c)
{
    for (uint32_t i = 0; i < SEQUENCES; i++)
        ptx_sequence_free(c->each[i].sequence);
    ptx_free(c->t.device, c->memory);
    free(c->tokens);
    test_close_model(&c->t);
}

static size_t output_bytes(const company *c)
{
    return 3 * sizeof(float) * MOST_TOKENS * c->t.vocab * SEQUENCES;
}

/* Takes the outputs, and starts afresh. */
static void *take_outputs(const company *c)
{
    void *outputs = test_download(c->t.device, c->memory, output_bytes(c));
    assert_ok(ptx_fill(c->t.device, c->memory, 0, output_bytes(c)));
    for (uint32_t i = 0; i < SEQUENCES; i++)
        assert_ok(ptx_sequence_rewind(c->each[i].sequence, NULL, 0));
    return outputs;
}

static void *outputs_alone(const company *c, uint32_t skipped)
{
    for (uint32_t i = 0; i < SEQUENCES; i++)
        assert_ok(ptx_model_step(c->t.model, NULL, &c->steps[i], !(skipped >> i & 1)));
    return take_outputs(c);
}

static void assert_outputs(const company *c, void *expected)
{
    void *found = take_outputs(c);
    assert_memory_equal(found, expected, output_bytes(c));
    free(found);
    free(expected);
}

TEST(sequences_get_together_what_they_get_alone_on_both_paths)
{
    for (ptx_path path = PTX_PATH_DECODE; path <= PTX_PATH_BATCH; path++) {
        company c;
        gather(&c, path);
        void *alone = outputs_alone(&c, 0);
        assert_ok(ptx_model_step(c.t.model, NULL, c.steps, SEQUENCES));
        for (uint32_t i = 0; i < SEQUENCES; i++)
            assert_int_equal(test_position(&c.each[i]), i + 1);
        assert_outputs(&c, alone);
        disband(&c);
    }
}

TEST(one_that_fails_touches_no_other)
{
    for (ptx_path path = PTX_PATH_DECODE; path <= PTX_PATH_BATCH; path++) {
        company c;
        gather(&c, path);
        void *alone = outputs_alone(&c, 1 << 1 | 1 << 3);
        c.steps[1].tokens = NULL;
        c.steps[1].device_tokens = test_upload(c.t.device, (uint32_t[]){1, c.t.vocab}, 8);
        assert_ok(ptx_sequence_seek(c.each[3].sequence, NULL, 2 * MOST_TOKENS - 3));
        assert_ok(ptx_model_step(c.t.model, NULL, c.steps, SEQUENCES));
        uint32_t position;
        assert_fails(ptx_sequence_wait(c.each[1].sequence, NULL, &position), PTX_ERR_INVALID,
                     "vocabulary");
        assert_int_equal(position, 0);
        assert_fails(ptx_sequence_wait(c.each[3].sequence, NULL, &position), PTX_ERR_LIMIT,
                     "is full");
        assert_int_equal(position, 2 * MOST_TOKENS - 3);
        assert_int_equal(test_position(&c.each[5]), 6);
        assert_outputs(&c, alone);
        ptx_free(c.t.device, c.steps[1].device_tokens);
        disband(&c);
    }
}

TEST(a_bad_token_in_a_later_pass_takes_back_the_whole_step)
{
    test_model t = test_open_model(test_tiny_model(0), NULL, test_rows(4), 0);
    uint32_t tokens[7] = {[6] = 77}, position;
    const ptx_step step = {sizeof step, t.sequence, NULL,
                           test_upload(t.device, tokens, sizeof tokens), .count = 7};
    assert_ok(ptx_model_step(
        t.model, NULL, (ptx_step[]){{sizeof step, t.sequence, tokens, .count = 2}, step, step}, 3));
    assert_fails(ptx_sequence_wait(t.sequence, NULL, &position), PTX_ERR_INVALID, "vocabulary");
    assert_int_equal(position, 2);
    ptx_free(t.device, step.device_tokens);
    test_close_model(&t);
}

static void feed_themselves(company *c)
{
    for (uint32_t i = 0; i < SEQUENCES; i++) {
        c->steps[i].tokens = NULL;
        assert_ok(ptx_upload(c->t.device, ptx_sequence_get_info(c->each[i].sequence)->token, &i,
                             sizeof i));
    }
}

TEST(steps_that_feed_themselves_go_abreast_and_can_be_captured)
{
    company c;
    ptx_stream *stream;
    ptx_graph *graph;
    gather(&c, PTX_PATH_AUTO);
    feed_themselves(&c);
    void *alone = outputs_alone(&c, 0);
    assert_ok(ptx_stream_new(c.t.device, &stream));
    assert_ok(ptx_capture_begin(stream));
    assert_ok(ptx_model_step(c.t.model, stream, c.steps, SEQUENCES));
    assert_int_equal(ptx_capture_node_count(stream), SEQUENCES);
    assert_ok(ptx_capture_end(stream, &graph));
    feed_themselves(&c);
    assert_ok(ptx_graph_launch(graph, stream));
    assert_outputs(&c, alone);
    ptx_graph_free(graph);
    ptx_stream_free(stream);
    disband(&c);
}

TEST(a_batch_can_be_captured_once_it_is_prepared)
{
    company c;
    ptx_stream *stream;
    ptx_graph *graph;
    gather(&c, PTX_PATH_BATCH);
    assert_ok(ptx_stream_new(c.t.device, &stream));
    assert_ok(ptx_capture_begin(stream));
    assert_fails(ptx_model_step(c.t.model, stream, c.steps, 1), PTX_ERR_UNSUPPORTED,
                 "prepare_batch");
    assert_ok(ptx_capture_end(stream, &graph));
    ptx_graph_free(graph);
    assert_ok(ptx_model_prepare_batch(c.t.model));
    void *alone = outputs_alone(&c, 0);
    assert_ok(ptx_device_sync(c.t.device));
    assert_ok(ptx_capture_begin(stream));
    assert_ok(ptx_model_step(c.t.model, stream, c.steps, SEQUENCES));
    assert_ok(ptx_capture_end(stream, &graph));
    assert_ok(ptx_graph_launch(graph, stream));
    assert_outputs(&c, alone);
    ptx_graph_free(graph);
    ptx_stream_free(stream);
    disband(&c);
}

TEST(a_wait_that_runs_out_fails_every_row_and_leaves_the_scratch_clean)
{
    ptx_model_options options = *test_rows(4);
    options.patience = 1;
    test_model t = test_open_model(test_tiny_model(0), NULL, &options, 0),
               other = test_another_sequence(&t, NULL, 8);
    const ptx_step steps[] = {{sizeof *steps, t.sequence, (uint32_t[]){1, 2}, .count = 2},
                              {sizeof *steps, other.sequence, (uint32_t[]){3}, .count = 1}};
    for (int again = 0; again < 2; again++) {
        assert_ok(ptx_model_step(t.model, NULL, steps, 2));
        for (int i = 0; i < 2; i++) {
            uint32_t position;
            assert_fails(ptx_sequence_wait(steps[i].sequence, NULL, &position), PTX_ERR_TIMEOUT,
                         "ran out");
            assert_int_equal(position, 0);
        }
    }
    ptx_sequence_free(other.sequence);
    test_close_model(&t);
}
