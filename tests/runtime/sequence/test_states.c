/* The states of delta nets, which belong to a sequence: rewinds, snapshots, forks, saving and
 * failures. */
#include <stdlib.h>
#include <string.h>

#include "tests/support/models.h"

enum { CONTEXT = 80 };

typedef struct rig {
    test_model t, plain; /* the second never goes back, but to 0 */
    ptx_pool *pool;
    ptx_path path;
} rig;

static void feed(const rig *r, const test_model *t, size_t first, size_t count)
{
    uint32_t *tokens = test_tokens(t, first, count);
    const ptx_step step = {
        sizeof step, t->sequence, tokens, .count = count, .outputs = PTX_OUTPUTS_NONE, r->path};
    assert_ok(ptx_model_step(t->model, NULL, &step, 1));
    free(tokens);
}

/* It goes on as a sequence does that has only ever had the first `position` tokens. */
static void assert_at(const rig *r, const test_model *t, uint32_t position)
{
    assert_int_equal(test_position(t), position);
    assert_ok(ptx_sequence_rewind(r->plain.sequence, NULL, 0));
    feed(r, &r->plain, 0, position);
    uint32_t *tokens = test_tokens(t, position, 2);
    float *found = test_feed(t, tokens, 2, 2, r->path),
          *expected = test_feed(&r->plain, tokens, 2, 2, r->path);
    assert_memory_equal(found, expected, sizeof(float) * 2 * t->vocab);
    free(found);
    free(expected);
    free(tokens);
}

static void go_back(const rig *r, uint32_t position)
{
    assert_ok(ptx_sequence_rewind(r->t.sequence, NULL, position));
    assert_at(r, &r->t, position);
}

static void assert_out_of_reach(const test_model *t, uint32_t position)
{
    assert_ok(ptx_sequence_rewind(t->sequence, NULL, position));
    assert_fails(ptx_sequence_wait(t->sequence, NULL, NULL), PTX_ERR_INVALID,
                 "cannot be rewound that far");
}

/* One token a launch in a cache of its own; then rows, and the batched path, in a pool. */
static void on_every_path(void (*check)(const rig *r))
{
    const char *path = test_shape(TEST_DELTA_NET);
    for (int way = 0; way < 3; way++) {
        rig r = {.plain = test_open_model(path, NULL, test_rows(way == 1 ? 8 : 1), CONTEXT),
                 .path = way < 2 ? PTX_PATH_DECODE : PTX_PATH_BATCH};
        if (way)
            assert_ok(ptx_pool_new(r.plain.model,
                                   &(ptx_pool_options){sizeof(ptx_pool_options), .positions = 512},
                                   &r.pool));
        r.t = test_another_sequence(&r.plain, r.pool, CONTEXT);
        check(&r);
        ptx_sequence_free(r.t.sequence);
        ptx_pool_free(r.pool);
        test_close_model(&r.plain);
    }
}

static void rewind_within_steps(const rig *r)
{
    feed(r, &r->t, 0, 5);
    go_back(r, 1);
    feed(r, &r->t, 3, 22);
    go_back(r, 20);
    feed(r, &r->t, 22, 3);
    assert_out_of_reach(&r->t, 19);
    go_back(r, 22);
    go_back(r, 0);
    feed(r, &r->t, 2, 21);
    go_back(r, 4);
    assert_fails(ptx_sequence_seek(r->t.sequence, NULL, 1), PTX_ERR_UNSUPPORTED, "fork or restore");
}

TEST(a_rewind_within_the_last_step_is_exact_and_one_further_back_is_refused)
{
    on_every_path(rewind_within_steps);
}

static void rewind_to_snapshot(const rig *r)
{
    feed(r, &r->t, 0, 6);
    assert_ok(ptx_sequence_snapshot(r->t.sequence, NULL));
    for (int turn = 0; turn < 2; turn++) {
        for (size_t step = 0; step < 3; step++)
            feed(r, &r->t, 50 + step, 2);
        assert_out_of_reach(&r->t, 5);
        go_back(r, 6);
    }
    go_back(r, 0);
    for (size_t step = 0; step < 4; step++)
        feed(r, &r->t, 50 + step, 3);
    assert_out_of_reach(&r->t, 6);
}

TEST(a_snapshot_serves_until_a_rewind_goes_past_it)
{
    on_every_path(rewind_to_snapshot);
}

TEST(a_snapshot_where_the_last_one_is_has_no_race_and_changes_nothing)
{
    ptx_device *device;
    const uint32_t tokens[] = {3, 1, 4};
    assert_ok(ptx_device_open("sim:checks=511", NULL, &device));
    test_model t = test_open_model(test_shape(TEST_DELTA_NET), device, NULL, 0);
    float *logits[2];
    free(test_feed(&t, tokens, 2, 2, PTX_PATH_DECODE));
    for (size_t i = 0; i < 2; i++) {
        assert_ok(ptx_sequence_snapshot(t.sequence, NULL));
        logits[i] = test_feed(&t, tokens, 3, 1, PTX_PATH_DECODE);
        assert_ok(ptx_sequence_rewind(t.sequence, NULL, 2));
    }
    assert_memory_equal(logits[0], logits[1], 3 * sizeof(float) * t.vocab);
    free(logits[0]);
    free(logits[1]);
    test_close_model(&t);
    ptx_device_close(device);
}

static void fork_and_save(const rig *r)
{
    const test_model other = test_another_sequence(&r->t, r->pool, CONTEXT),
                     small = test_another_sequence(&r->t, r->pool, 8);
    uint64_t bytes;
    feed(r, &small, 0, 2);
    for (uint32_t position = 2; position < 30; position += 20) {
        assert_ok(ptx_sequence_rewind(r->t.sequence, NULL, 0));
        feed(r, &r->t, 0, position);
        feed(r, &other, 60, 3);
        assert_ok(ptx_sequence_fork(r->t.sequence, other.sequence, NULL));
        assert_out_of_reach(&other, position - 1);
        assert_ok(ptx_sequence_save(r->t.sequence, NULL, NULL, 0, &bytes));
        assert_int_equal(bytes,
                         56 + position * 4 * 64 + 4 * sizeof(float) * (32 * 32 + 3 * 3 * 32));
        uint8_t *saved = test_zeroed(2, bytes);
        assert_ok(ptx_sequence_save(r->t.sequence, NULL, saved, bytes, &bytes));
        assert_ok(ptx_sequence_save(other.sequence, NULL, saved + bytes, bytes, &bytes));
        assert_memory_equal(saved, saved + bytes, bytes);
        assert_at(r, &other, position);
        assert_ok(ptx_sequence_restore(other.sequence, NULL, saved, bytes));
        assert_at(r, &other, position);
        go_back(r, position - 1);
        free(saved);
    }
    const ptx_status forked = ptx_sequence_fork(r->t.sequence, small.sequence, NULL);
    assert_int_equal(forked != PTX_OK ? forked : ptx_sequence_wait(small.sequence, NULL, NULL),
                     PTX_ERR_LIMIT);
    assert_at(r, &small, 2);
    ptx_sequence_free(other.sequence);
    ptx_sequence_free(small.sequence);
}

TEST(states_are_forked_saved_and_restored)
{
    on_every_path(fork_and_save);
}

static void fail_steps(const rig *r)
{
    uint32_t *tokens = test_tokens(&r->t, 30, 20);
    ptx_step step = {sizeof step, r->t.sequence, .count = 20, .outputs = PTX_OUTPUTS_NONE, r->path};
    tokens[18] = r->t.vocab;
    assert_ok(ptx_alloc(r->t.device, 20 * sizeof *tokens, &step.device_tokens));
    assert_ok(ptx_upload(r->t.device, step.device_tokens, tokens, 20 * sizeof *tokens));
    feed(r, &r->t, 0, 5);
    assert_ok(ptx_model_step(r->t.model, NULL, &step, 1));
    assert_fails(ptx_sequence_wait(r->t.sequence, NULL, NULL), PTX_ERR_INVALID, "vocabulary");
    assert_at(r, &r->t, 5);
    feed(r, &r->t, 0, CONTEXT - 1);
    assert_fails(ptx_sequence_wait(r->t.sequence, NULL, NULL), PTX_ERR_LIMIT, "is full");
    assert_at(r, &r->t, 7);
    ptx_free(r->t.device, step.device_tokens);
    free(tokens);
}

TEST(a_failed_step_leaves_the_states_as_they_were)
{
    on_every_path(fail_steps);
}
