/* Models that are split by layers, in one process and over a wire. Each is held to the whole model:
 * the same calls must leave the same bytes. */
#include <ptxgen/split.h>

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "tests/support/models.h"
#include "tools/common/memory.h"
#include "tools/ptxbench/solo.h"

enum { MOST = 8, CONTEXT = 128, PAGE = 64, PATIENCE = 300 };

/* ---- A model in parts ---- */

typedef struct rank {
    ptx_wire *wire;
    const char *path;
    const uint32_t *layers;
    ptx_model_options options;
    pthread_t thread;
    ptx_status status;
    char message[1024];
} rank;

typedef struct rig {
    test_model t;
    uint32_t parts;
    ptx_device *devices[MOST];
    rank ranks[MOST]; /* with a wire */
    byte_buffer record;
} rig;

static void open_devices(rig *r, uint32_t parts)
{
    *r = (rig){.parts = parts};
    for (uint32_t i = 0; i < parts; i++)
        r->devices[i] = test_open_device(NULL);
}

static void take_model(rig *r)
{
    const ptx_model_info *info = ptx_model_get_info(r->t.model);
    assert_int_equal(info->parts, r->parts);
    r->t.device = info->device;
    r->t.vocab = info->shape->vocab;
    r->t.sequence = test_another_sequence(&r->t, NULL, CONTEXT).sequence;
}

static void open_split(rig *r, const char *path, uint32_t parts, const uint32_t *layers,
                       const ptx_model_options *options)
{
    open_devices(r, parts);
    assert_ok(ptx_model_load_split(r->devices, parts, layers, path, options, &r->t.model));
    take_model(r);
}

static void open_wires(rig *r, const char *path, uint32_t parts, const ptx_model_options *options)
{
    const ptx_wire_options bounded = {sizeof bounded, .timeout_s = 60};
    ptx_wire *wires[MOST];
    open_devices(r, parts);
    assert_ok(ptx_wire_open_local(r->devices, parts, &bounded, wires));
    for (uint32_t i = 0; i < parts; i++)
        r->ranks[i] = (rank){wires[i], path, .options = *options};
}

static void *follow(void *argument)
{
    rank *own = argument;
    own->status = ptx_model_follow(own->wire, own->layers, own->path, &own->options);
    (void)snprintf(own->message, sizeof own->message, "%s", ptx_status_message());
    return NULL;
}

static ptx_status lead(rig *r)
{
    const rank *first = r->ranks;
    for (rank *own = r->ranks + 1; own < r->ranks + r->parts; own++)
        require(pthread_create(&own->thread, NULL, follow, own) == 0);
    const ptx_status status =
        ptx_model_lead(first->wire, first->layers, first->path, &first->options, &r->t.model);
    if (status == PTX_OK)
        take_model(r);
    return status;
}

/* The other ranks end with that status, and `part` in their messages. Nothing is left behind. */
static void close_rig_with(rig *r, ptx_status status, const char *part)
{
    test_close_model(&r->t);
    for (rank *own = r->ranks + 1; own < r->ranks + r->parts && own->wire; own++) {
        require(pthread_join(own->thread, NULL) == 0);
        require(status == PTX_OK ? own->status == PTX_OK : own->status != PTX_OK);
        assert_contains(own->message, part);
    }
    for (uint32_t i = 0; i < r->parts; i++) {
        ptx_memory_info left;
        (void)ptx_wire_close(r->ranks[i].wire);
        assert_ok(ptx_device_memory(r->devices[i], &left));
        assert_int_equal(left.used_bytes + left.host_bytes, 0);
        ptx_device_close(r->devices[i]);
    }
    free(r->record.bytes);
}

static void close_rig(rig *r)
{
    close_rig_with(r, PTX_OK, "");
}

static gguf_writer *tiny_file(uint32_t layers, uint64_t seed)
{
    random_model shape = random_model_default();
    shape.layers = layers;
    shape.hidden = shape.ffn = shape.head_dim = 32;
    shape.heads = shape.kv_heads = 1;
    shape.vocab = 77;
    shape.tied = true;
    shape.seed += seed;
    return random_model_build(&shape);
}

static const char *tiny(uint32_t layers)
{
    return test_save_model(tiny_file(layers, 0));
}

/* ---- What a model is put through. Its record has all that came of it. ---- */

typedef void script(rig *r);

static void note_status(rig *r, ptx_sequence *sequence, ptx_status wanted)
{
    uint32_t position;
    assert_fails(ptx_sequence_wait(sequence, NULL, NULL), wanted, "");
    assert_ok(ptx_sequence_wait(sequence, NULL, &position));
    buffer_append(&r->record, &position, sizeof position);
}

static void feed(rig *r, const test_model *t, size_t first, size_t count, ptx_path path)
{
    uint32_t *tokens = test_tokens(t, first, count);
    float *logits = test_feed(t, tokens, count, count, path);
    buffer_append(&r->record, logits, count * t->vocab * sizeof *logits);
    free(logits);
    free(tokens);
}

/* The bytes last until the record grows. */
static const char *save(rig *r, ptx_sequence *sequence, uint64_t *bytes)
{
    assert_ok(ptx_sequence_save(sequence, NULL, NULL, 0, bytes));
    void *saved = test_zeroed(*bytes, 1);
    assert_ok(ptx_sequence_save(sequence, NULL, saved, *bytes, bytes));
    buffer_append(&r->record, saved, *bytes);
    free(saved);
    return r->record.bytes + r->record.length - *bytes;
}

static void both_paths(rig *r)
{
    uint64_t bytes;
    feed(r, &r->t, 0, 3, PTX_PATH_BATCH);
    feed(r, &r->t, 3, 2, PTX_PATH_DECODE);
    const ptx_step greedy = {sizeof greedy, r->t.sequence, .count = 1};
    assert_ok(ptx_model_step(r->t.model, NULL, &greedy, 1));
    save(r, r->t.sequence, &bytes);
}

static void a_full_pass(rig *r)
{
    feed(r, &r->t, 0, 16, PTX_PATH_DECODE);
}

static void rewinds_and_forks(rig *r)
{
    ptx_pool *pool;
    uint64_t bytes;
    both_paths(r);
    assert_ok(ptx_pool_new(
        r->t.model, &(ptx_pool_options){sizeof(ptx_pool_options), .positions = 2 * PAGE}, &pool));
    const test_model first = test_another_sequence(&r->t, pool, CONTEXT),
                     second = test_another_sequence(&r->t, pool, CONTEXT);
    assert_ok(ptx_sequence_fork(r->t.sequence, first.sequence, NULL));
    assert_ok(ptx_sequence_snapshot(first.sequence, NULL));
    feed(r, &first, 9, 2, PTX_PATH_DECODE);
    assert_ok(ptx_sequence_rewind(first.sequence, NULL, 7));
    assert_ok(ptx_sequence_fork(first.sequence, second.sequence, NULL));
    feed(r, &second, 20, 1, PTX_PATH_DECODE);
    assert_ok(ptx_sequence_rewind(first.sequence, NULL, 6));
    feed(r, &first, 30, 1, PTX_PATH_DECODE);
    const char *saved = save(r, second.sequence, &bytes);
    assert_ok(ptx_sequence_restore(r->t.sequence, NULL, saved, bytes));
    feed(r, &r->t, 40, 1, PTX_PATH_DECODE);
    ptx_sequence_free(first.sequence);
    ptx_sequence_free(second.sequence);
    ptx_pool_free(pool);
}

/* After each failure, a token shows that all parts are where they were. */
static void failures(rig *r)
{
    ptx_pool *pool;
    const uint32_t tokens[] = {1, 2, 3, r->t.vocab, 4};
    const ptx_devptr on_device = test_upload(r->t.device, tokens, sizeof tokens);
    assert_ok(ptx_pool_new(
        r->t.model, &(ptx_pool_options){sizeof(ptx_pool_options), .positions = PAGE}, &pool));
    const test_model first = test_another_sequence(&r->t, pool, 8),
                     second = test_another_sequence(&r->t, pool, 8);
    for (uint32_t path = PTX_PATH_DECODE; path <= PTX_PATH_BATCH; path++) {
        const ptx_step steps[] = {
            {sizeof *steps, first.sequence, .device_tokens = on_device, .count = 5, .path = path},
            {sizeof *steps, r->t.sequence, .device_tokens = on_device, .count = 1, .path = path},
            {sizeof *steps, first.sequence, tokens, .count = 1, .path = path}};
        assert_ok(ptx_model_step(r->t.model, NULL, steps, COUNT_OF(steps)));
        note_status(r, first.sequence, PTX_ERR_INVALID);
        note_status(r, r->t.sequence, PTX_OK);
        feed(r, &first, path, 1, (ptx_path)path);
    }
    uint32_t *many = test_tokens(&first, 0, 7);
    ptx_step step = {sizeof step, first.sequence, many, .count = 7};
    assert_ok(ptx_model_step(r->t.model, NULL, &step, 1));
    note_status(r, first.sequence, PTX_ERR_LIMIT);
    step = (ptx_step){sizeof step, second.sequence, many, .count = 1};
    assert_ok(ptx_model_step(r->t.model, NULL, &step, 1));
    note_status(r, second.sequence, PTX_ERR_NO_MEMORY);
    assert_ok(ptx_sequence_rewind(first.sequence, NULL, 5));
    note_status(r, first.sequence, PTX_ERR_INVALID);
    feed(r, &first, 5, 1, PTX_PATH_DECODE);
    ptx_sequence_free(first.sequence);
    feed(r, &second, 6, 1, PTX_PATH_DECODE);
    ptx_sequence_free(second.sequence);
    ptx_pool_free(pool);
    ptx_free(r->t.device, on_device);
    free(many);
}

/* Passes of one call, and calls on several streams, are under way together. */
static void many_groups(rig *r)
{
    enum { SEQUENCES = 5 };
    const size_t row = r->t.vocab * sizeof(float);
    const ptx_devptr logits = test_upload(r->t.device, NULL, SEQUENCES * row);
    uint32_t *tokens = test_tokens(&r->t, 0, SEQUENCES + 2);
    ptx_step steps[SEQUENCES];
    ptx_stream *streams[2];
    for (size_t i = 0; i < SEQUENCES; i++)
        steps[i] = (ptx_step){sizeof *steps, test_another_sequence(&r->t, NULL, 8).sequence,
                              tokens + i, .count = 1 + i % 2, logits + i * row};
    assert_ok(ptx_model_step(r->t.model, NULL, steps, SEQUENCES));
    assert_ok(ptx_device_sync(r->t.device));
    for (size_t i = 0; i < SEQUENCES; i++)
        steps[i].tokens = NULL;
    for (size_t i = 0; i < 2; i++) {
        assert_ok(ptx_stream_new(r->t.device, &streams[i]));
        assert_ok(ptx_model_step(r->t.model, streams[i], steps + 2 * i, 2 + i));
    }
    void *found = test_download(r->t.device, logits, SEQUENCES * row);
    buffer_append(&r->record, found, SEQUENCES * row);
    for (size_t i = 0; i < SEQUENCES; i++) {
        note_status(r, steps[i].sequence, PTX_OK);
        ptx_sequence_free(steps[i].sequence);
    }
    for (size_t i = 0; i < 2; i++)
        ptx_stream_free(streams[i]);
    ptx_free(r->t.device, logits);
    free(found);
    free(tokens);
}

static uint32_t guess_again(void *user, const uint32_t *text, uint64_t count, uint32_t *guesses,
                            uint32_t most)
{
    (void)user;
    for (uint32_t i = 0; i < most; i++)
        guesses[i] = text[count - 1];
    return most;
}

static void speculation(rig *r)
{
    const ptx_drafting drafting = {sizeof drafting, .draft = guess_again, .max_tokens = 2};
    const uint32_t prompt[] = {5, 6};
    ptx_generator *generator;
    ptx_generation generation;
    uint64_t bytes;
    ptx_generation_init(&generation);
    generation.prompt = prompt;
    generation.prompt_count = COUNT_OF(prompt);
    generation.max_tokens = 5;
    assert_ok(ptx_generator_new(r->t.sequence, &generator));
    assert_ok(ptx_generator_set_drafting(generator, &drafting));
    assert_ok(ptx_generate(generator, NULL, &generation, NULL));
    ptx_generator_free(generator);
    save(r, r->t.sequence, &bytes);
}

/* More requests than slots, in a pool that holds fewer still. */
static void scheduling(rig *r)
{
    enum { REQUESTS = 5 };
    const ptx_drafting drafting = {sizeof drafting, .draft = guess_again, .max_tokens = 1};
    ptx_scheduler_options options;
    ptx_scheduler *scheduler;
    uint64_t ids[REQUESTS];
    uint32_t *text = test_tokens(&r->t, 0, 2 * REQUESTS);
    ptx_scheduler_options_init(&options);
    options.context = PAGE;
    options.positions = 5 * PAGE;
    options.max_running = 4;
    options.prefixes = 1;
    options.drafting = &drafting;
    assert_ok(ptx_scheduler_new(r->t.model, &options, &scheduler));
    for (size_t i = 0; i < REQUESTS; i++) {
        const ptx_request request = {sizeof request, text + i, 1 + i % 3, 4 - i % 2, .logprobs = 1};
        assert_ok(ptx_scheduler_submit(scheduler, &request, &ids[i]));
    }
    for (size_t i = 0; i < REQUESTS; i++) {
        ptx_request_event event;
        ptx_request_event_init(&event);
        for (size_t count = 0; !count || event.kind == PTX_REQUEST_TOKEN;) {
            assert_ok(ptx_scheduler_poll(scheduler, ids[i], PATIENCE, &event, 1, &count));
            require(count == 1 && event.status == PTX_OK);
            if (event.kind == PTX_REQUEST_TOKEN)
                buffer_append(&r->record, event.logprobs, sizeof *event.logprobs);
        }
    }
    ptx_scheduler_free(scheduler);
    free(text);
}

/* ---- The same bytes ---- */

typedef struct cut {
    uint32_t parts;
    bool has_ranks;
    uint32_t layers[MOST]; /* all 0 to leave them to the library */
} cut;

static void hold_to_whole(const char *path, const ptx_model_options *options, script *run,
                          const cut *cuts, size_t count)
{
    rig whole, split;
    open_split(&whole, path, 1, NULL, options);
    run(&whole);
    require(whole.record.length);
    for (const cut *c = cuts; c < cuts + count; c++) {
        const uint32_t *layers = *c->layers ? c->layers : NULL;
        if (c->has_ranks) {
            open_wires(&split, path, c->parts, options);
            for (uint32_t i = 0; i < c->parts; i++)
                split.ranks[i].layers = layers;
            assert_ok(lead(&split));
        } else {
            open_split(&split, path, c->parts, layers, options);
        }
        for (uint32_t i = 0; layers && i < c->parts; i++)
            assert_int_equal(ptx_model_get_part(split.t.model, i)->layers,
                             layers[(i + c->has_ranks) % c->parts]);
        run(&split);
        assert_int_equal(split.record.length, whole.record.length);
        if (memcmp(split.record.bytes, whole.record.bytes, whole.record.length) != 0)
            test_fail("cut %td gives other bytes than the whole model", c - cuts);
        close_rig(&split);
    }
    close_rig(&whole);
}

#define HOLD(path, options, run, ...)                                                              \
    hold_to_whole(path, options, run, (const cut[]){__VA_ARGS__},                                  \
                  sizeof((const cut[]){__VA_ARGS__}) / sizeof(cut))
#define HERE(parts, ...)                                                                           \
    {                                                                                              \
        parts, false,                                                                              \
        {                                                                                          \
            __VA_ARGS__                                                                            \
        }                                                                                          \
    }
#define RANKS(parts, ...)                                                                          \
    {                                                                                              \
        parts, true,                                                                               \
        {                                                                                          \
            __VA_ARGS__                                                                            \
        }                                                                                          \
    }

TEST(two_three_and_eight_parts_give_the_bits_of_one)
{
    const char *path = tiny(8);
    HOLD(path, test_rows(1), both_paths, HERE(2, 7, 1), HERE(3, 1, 4, 3), RANKS(8, 0));
    HOLD(path, test_rows(2), both_paths, RANKS(2, 5, 3), HERE(8, 0));
}

TEST(sequences_are_rewound_forked_and_saved)
{
    gguf_writer *file = tiny_file(3, 0);
    gguf_set_u32(file, "llama.attention.sliding_window", 5);
    HOLD(test_save_model(file), test_rows(1), rewinds_and_forks, HERE(2, 0), RANKS(3, 0));
}

TEST(a_step_fails_in_all_parts_or_in_none)
{
    const char *path = tiny(3);
    HOLD(path, test_rows(1), failures, HERE(3, 0));
    HOLD(path, test_rows(2), failures, RANKS(2, 0));
}

TEST(many_groups_are_under_way)
{
    HOLD(tiny(3), test_rows(2), many_groups, HERE(3, 0), RANKS(3, 0));
}

TEST(speculation_changes_nothing)
{
    HOLD(tiny(2), test_rows(4), speculation, HERE(2, 0), RANKS(2, 0));
}

TEST(the_scheduler_answers_alike)
{
    HOLD(tiny(3), test_rows(4), scheduling, HERE(2, 0), RANKS(3, 0));
}

/* One part has no attention, and the other no delta net. */
TEST(delta_nets_are_split)
{
    const char *path = test_shape(TEST_DELTA_NET);
    HOLD(path, test_rows(1), rewinds_and_forks, HERE(2, 0));
    HOLD(path, test_rows(2), failures, RANKS(2, 0));
}

TEST(experts_are_split)
{
    const char *path = test_shape(TEST_EXPERTS);
    for (uint32_t rows = 1; rows <= 2; rows++)
        HOLD(path, test_rows(rows), both_paths, HERE(2, 0));
    HOLD(path, test_rows(16), a_full_pass, HERE(2, 0), RANKS(2, 0));
}

/* Its embeddings for each layer pass through the middle part, and for one token its residual
 * stream lies in shared memory. */
TEST(gemma_4_is_split_before_its_shared_caches)
{
    const char *path = test_shape(
        "tiny-gemma4-ple --set layers=4 --set shared_kv_layers=1 --set "
        "period=1 --set full_head_dim=64 --set ffn=64 --set shared_kv_ffn=64" TEST_SMALL);
    rig r;
    for (uint32_t rows = 1; rows <= 2; rows++)
        HOLD(path, test_rows(rows), both_paths, HERE(3, 0));
    open_devices(&r, 4);
    assert_fails(ptx_model_load_split(r.devices, 2, (uint32_t[]){3, 1}, path, NULL, &r.t.model),
                 PTX_ERR_UNSUPPORTED, "before layer 3: layers on both sides share a cache");
    assert_fails(ptx_model_load_split(r.devices, 4, NULL, path, NULL, &r.t.model),
                 PTX_ERR_UNSUPPORTED, "into 4 parts: layers on both sides share a cache");
    close_rig(&r);
}

/* ---- Memory ---- */

static ptx_status load_within(rig *r, const char *path, uint64_t first, uint64_t second)
{
    ptx_device_options options;
    ptx_device_options_init(&options);
    *r = (rig){.parts = 2};
    for (uint32_t i = 0; i < 2; i++) {
        options.memory_bytes = i ? second : first;
        r->devices[i] = test_open_device(&options);
    }
    return ptx_model_load_split(r->devices, 2, NULL, path, test_rows(1), &r->t.model);
}

TEST(a_model_that_fits_on_no_device_goes_by_their_free_memory)
{
    random_model shape = random_model_default();
    shape.layers = 8;
    shape.vocab = 77;
    const char *path = test_save_model(random_model_build(&shape));
    rig r;
    ptx_model *whole;
    uint64_t positions;
    assert_ok(load_within(&r, path, 1 << 30, 1 << 30));
    const uint64_t all = ptx_model_get_part(r.t.model, 0)->memory_bytes +
                         ptx_model_get_part(r.t.model, 1)->memory_bytes;
    assert_int_equal(ptx_model_get_part(r.t.model, 1)->first_layer, 4);
    assert_null(ptx_model_get_part(r.t.model, 2));
    close_rig(&r);

    assert_fails(load_within(&r, path, all / 3, all / 3), PTX_ERR_NO_MEMORY,
                 "layers 0 to 3 do not fit");
    close_rig(&r);

    assert_ok(load_within(&r, path, all * 3 / 10, all * 9 / 10));
    assert_int_equal(ptx_model_get_part(r.t.model, 0)->layers, 2);
    assert_ok(ptx_model_free_positions(r.t.model, &positions));
    const ptx_sequence_options longer = {sizeof longer, .context = positions + 1};
    assert_fails(ptx_sequence_new(r.t.model, &longer, &r.t.sequence), PTX_ERR_NO_MEMORY, "");
    ptx_model_free(r.t.model);
    r.t.model = NULL;
    assert_fails(ptx_model_load(r.devices[1], path, test_rows(1), &whole), PTX_ERR_NO_MEMORY, "");
    close_rig(&r);
}

/* ---- Refusals ---- */

TEST(what_cannot_be_split_is_refused)
{
    const char *path = tiny(2);
    const ptx_model_options traced = {sizeof traced, .trace = 1};
    rig r;
    ptx_model **model = &r.t.model;
    open_devices(&r, 3);
    assert_fails(ptx_model_load_split(r.devices, 0, NULL, path, NULL, model), PTX_ERR_INVALID,
                 "1 to 64");
    assert_fails(ptx_model_load_split(r.devices, 3, NULL, path, NULL, model), PTX_ERR_INVALID,
                 "2 layers cannot be cut into 3");
    assert_fails(ptx_model_load_split(r.devices, 2, (uint32_t[]){2, 0}, path, NULL, model),
                 PTX_ERR_INVALID, "at least one layer");
    assert_fails(ptx_model_load_split(r.devices, 2, (uint32_t[]){UINT32_MAX, 3}, path, NULL, model),
                 PTX_ERR_INVALID, "and the model 2");
    assert_fails(ptx_model_load_split(r.devices, 2, NULL, path, &traced, model),
                 PTX_ERR_UNSUPPORTED, "traced");
    close_rig(&r);

    ptx_sequence *sequence;
    ptx_pool *pool;
    ptx_graph *graph;
    open_split(&r, path, 2, NULL, test_rows(1));
    const ptx_sequence_options own = {sizeof own, ptx_sequence_get_info(r.t.sequence)->cache,
                                      .context = 8};
    const ptx_pool_options lent = {sizeof lent, .memory = 256};
    const ptx_step step = {sizeof step, r.t.sequence, .count = 1};
    assert_fails(ptx_sequence_new(*model, &own, &sequence), PTX_ERR_UNSUPPORTED, "split");
    assert_fails(ptx_pool_new(*model, &lent, &pool), PTX_ERR_UNSUPPORTED, "split");
    assert_fails(ptx_sequence_seek(r.t.sequence, NULL, 1), PTX_ERR_UNSUPPORTED, "split");
    assert_ok(ptx_capture_begin(ptx_device_stream(r.t.device)));
    assert_fails(ptx_model_step(*model, NULL, &step, 1), PTX_ERR_UNSUPPORTED, "captured");
    assert_ok(ptx_capture_end(ptx_device_stream(r.t.device), &graph));
    ptx_graph_free(graph);
    close_rig(&r);
}

static void assert_all_refuse(rig *r, ptx_status status, const char *part)
{
    assert_fails(lead(r), status, part);
    close_rig_with(r, status, part);
}

TEST(ranks_that_differ_are_refused_at_the_start)
{
    const char *path = tiny(3), *other = test_path("other.gguf");
    gguf_writer *file = tiny_file(3, 1);
    require(gguf_writer_save(file, other) == 0);
    gguf_writer_free(file);
    rig r;
    open_wires(&r, path, 3, test_rows(1));
    r.ranks[2].path = other;
    assert_all_refuse(&r, PTX_ERR_INVALID, "rank 2 has another model in its file than rank 0");
    open_wires(&r, path, 3, test_rows(1));
    r.ranks[1].options.rows = 2;
    assert_all_refuse(&r, PTX_ERR_INVALID, "rank 1 has another options.rows");
    open_wires(&r, path, 2, test_rows(1));
    r.ranks[1].layers = (uint32_t[]){1, 2};
    assert_all_refuse(&r, PTX_ERR_INVALID, "another split");
    open_wires(&r, path, 3, test_rows(1));
    r.ranks[1].path = test_path("missing.gguf");
    assert_all_refuse(&r, PTX_ERR_IO, "missing.gguf");
}

/* ---- Death ---- */

/* The bound is shortened after the loading, which a slow machine needs longer for. */
TEST(a_silent_rank_is_an_error_within_the_bound)
{
    rig r;
    const float *logits;
    ptx_status status = PTX_OK;
    open_wires(&r, tiny(3), 3, test_rows(1));
    assert_ok(ptx_wire_inject(r.ranks[2].wire, PTX_WIRE_FAULT_AT_POST, 8));
    assert_ok(lead(&r));
    assert_ok(ptx_decode(r.t.sequence, 1, &logits));
    ptx_wire_set_timeout(r.ranks[0].wire, 0.3);
    const time_t start = time(NULL);
    for (int i = 0; i < 3 && status == PTX_OK; i++)
        status = ptx_decode(r.t.sequence, 1, &logits);
    assert_fails(status, PTX_ERR_TIMEOUT, "timed out after 0.3 s");
    require(time(NULL) - start < 20);
    assert_fails(ptx_decode(r.t.sequence, 1, &logits), PTX_ERR_TIMEOUT, "the wire is dead");
    ptx_wire_abort(r.ranks[1].wire);
    close_rig_with(&r, PTX_ERR_TIMEOUT, "rank");
}

TEST(the_scheduler_outlives_a_dead_rank)
{
    rig r;
    const uint32_t prompt[] = {1, 2};
    const ptx_request request = {sizeof request, prompt, 2, .max_tokens = 60};
    ptx_scheduler_options options;
    ptx_scheduler *scheduler;
    ptx_request_event event;
    uint64_t id;
    size_t count;
    open_wires(&r, tiny(2), 2, test_rows(2));
    assert_ok(lead(&r));
    ptx_scheduler_options_init(&options);
    options.context = PAGE;
    options.max_running = 2;
    options.prefixes = 0;
    assert_ok(ptx_scheduler_new(r.t.model, &options, &scheduler));
    ptx_wire_abort(r.ranks[1].wire);
    assert_ok(ptx_scheduler_submit(scheduler, &request, &id));
    ptx_request_event_init(&event);
    assert_ok(ptx_scheduler_poll(scheduler, id, PATIENCE, &event, 1, &count));
    require(count == 1 && event.ending == PTX_ENDED_IN_ERROR);
    assert_contains(event.message, "rank 1 was aborted");
    ptx_scheduler_free(scheduler);
    close_rig_with(&r, PTX_ERR_ABORTED, "aborted");
}

TEST(ranks_outlast_a_leader_that_is_idle_for_longer_than_the_bound)
{
    rig r;
    const float *logits;
    const time_t bound = test_on_gpu() ? 8 : 2;
    open_wires(&r, tiny(2), 2, test_rows(1));
    ptx_wire_set_timeout(r.ranks[1].wire, (double)bound);
    assert_ok(lead(&r));
    nanosleep(&(struct timespec){bound, 300000000}, NULL);
    assert_ok(ptx_decode(r.t.sequence, 1, &logits));
    close_rig(&r);
}

/* The middle part has no patience, so the first goes on alone. */
TEST(parts_agree_again_after_a_wait_has_run_out)
{
    rig r;
    const float *logits;
    uint64_t bytes;
    open_wires(&r, tiny(3), 3, test_rows(1));
    r.ranks[2].options.patience = 1;
    assert_ok(lead(&r));
    feed(&r, &r.t, 0, 2, PTX_PATH_BATCH);
    assert_fails(ptx_decode(r.t.sequence, 1, &logits), PTX_ERR_TIMEOUT, "ran out");
    assert_int_equal(test_position(&r.t), 2);
    feed(&r, &r.t, 2, 1, PTX_PATH_BATCH);
    save(&r, r.t.sequence, &bytes);
    close_rig(&r);
}

TEST(a_result_that_is_split_along_k_crosses_a_cut)
{
    random_model shape = random_model_default();
    shape.hidden = 64;
    shape.ffn = 4 * 256;
    const char *path = test_save_model(random_model_build(&shape));
    ptx_model_options options = *test_rows(16);
    options.tuning = "warps=1,splits=4";
    options.blocks = 4;
    HOLD(path, &options, a_full_pass, HERE(2, 0));
    options.rows = 2;
    HOLD(path, &options, both_paths, HERE(2, 0));
}
