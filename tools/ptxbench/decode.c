/* ptxbench decode: the rate of tokens through the megakernel, one sequence at a time. */
#include <ptxgen/generate.h>

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tools/common/file.h"
#include "tools/common/memory.h"
#include "tools/common/progress.h"
#include "tools/models/planted_cache.h"
#include "tools/models/random_model.h"
#include "tools/ptxbench/agreement.h"
#include "tools/ptxbench/bound.h"
#include "tools/ptxbench/company.h"
#include "tools/ptxbench/decode_trace.h"

enum { CHECKED_TOKENS = 2, NOTE_BYTES = 256 };

/* A context to measure at. Its past and its right logits are made once, for all tunings. */
typedef struct depth {
    uint32_t positions;
    reference_options past;
    float *expected;
} depth;

typedef struct decode_bench {
    bench_context bench;
    const char *path, *tuning_list, *trace_path;
    number_list depth_list, sequence_list, verify_list;
    uint64_t tokens, runs, shared_bytes, blocks, rows;
    double peer, warm_seconds;
    bool portable, unchecked, fed_only;

    ptx_gguf *file;
    depth depths[MOST_NUMBERS];
    size_t depth_count;
    unsigned traces_written;

    /* Of the tuning and the depth in hand. */
    const char *tuning;
    depth *depth;
    ptx_model *model;
    const ptx_model_info *info;
    ptx_sequence *sequence;
    ptx_generator *generator;
    ptx_sampling sampling;
} decode_bench;

static uint32_t token_at(const decode_bench *d, uint64_t index)
{
    return (uint32_t)((index * 7919 + 13) % d->info->shape->vocab);
}

static int read_lists(decode_bench *d)
{
    CLI_PASS(bench_read_list(&d->depth_list, "--depth", 0, BENCH_POSITIONS));
    CLI_PASS(bench_read_list(&d->sequence_list, "--sequences", 1, BENCH_COMPANY));
    CLI_PASS(bench_read_list(&d->verify_list, "--verify", 1, BENCH_COMPANY));
    for (; d->depth_count < d->depth_list.count; d->depth_count++)
        d->depths[d->depth_count].positions = d->depth_list.numbers[d->depth_count];
    if (!d->rows && d->sequence_list.count + d->verify_list.count)
        d->rows = BENCH_COMPANY;
    return CLI_OK;
}

static void unload(decode_bench *d)
{
    ptx_generator_free(d->generator);
    ptx_sequence_free(d->sequence);
    ptx_model_free(d->model);
    d->generator = NULL;
    d->sequence = NULL;
    d->model = NULL;
}

static int load(decode_bench *d, bool traced)
{
    progress_bar bar = progress_start("loading");
    ptx_model_options options;
    ptx_model_options_init(&options);
    options.progress = progress_show;
    options.progress_user = &bar;
    options.portable = d->portable;
    options.shared_bytes = (uint32_t)d->shared_bytes;
    options.blocks = (uint32_t)d->blocks;
    options.tuning = d->tuning;
    options.trace = traced;
    options.rows = (uint32_t)d->rows;
    ptx_status status = cli_load_model(&d->bench.devices, d->path, &options, &d->model);
    progress_end(&bar);
    CLI_TRY(status);
    d->info = ptx_model_get_info(d->model);

    ptx_sequence_options sequence;
    ptx_sequence_options_init(&sequence);
    for (size_t i = 0; i < d->depth_count; i++)
        if (d->depths[i].positions > sequence.context)
            sequence.context = d->depths[i].positions;
    sequence.context += d->tokens + CHECKED_TOKENS;
    CLI_TRY(ptx_sequence_new(d->model, &sequence, &d->sequence));
    return CLI_OK;
}

static int go_to_depth(decode_bench *d, depth *next)
{
    d->depth = next;
    if (!next->past.planted_keys)
        next->past = planted_cache_new(d->info->shape, next->positions);
    CLI_TRY(planted_cache_upload(&next->past, d->sequence));
    return CLI_OK;
}

/* Names the depth and tuning in hand, or is NULL. */
static const char *note_of(const decode_bench *d, char note[NOTE_BYTES])
{
    *note = '\0';
    if (d->depth && d->depth->positions)
        (void)snprintf(note, NOTE_BYTES, "depth %" PRIu32, d->depth->positions);
    if (d->tuning)
        (void)snprintf(note + strlen(note), NOTE_BYTES - strlen(note), "%s%s", *note ? ", " : "",
                       d->tuning);
    return *note ? note : NULL;
}

static void report(const decode_bench *d, bench_figure figure)
{
    char note[NOTE_BYTES];
    figure.note = note_of(d, note);
    bench_report(&d->bench, &figure);
}

/* The reference is slow, so it runs again only to explain an error past the bound. */
static double worst_error(depth *at, reference_check *c, size_t vocab)
{
    if (!at->expected) {
        at->expected = memory_zeroed(vocab, c->count * sizeof *at->expected);
        reference *r = reference_new(c->file, c->options);
        reference_feed(r, c->tokens, c->count, at->expected);
        reference_free(r);
    }
    const double worst = reference_worst_error(c->found, at->expected, c->count, vocab);
    if (worst > c->bound)
        c->bound = bound_for_model(c);
    return worst > c->bound ? reference_hold(c) : worst;
}

static int check(decode_bench *d)
{
    const size_t vocab = d->info->shape->vocab;
    uint32_t tokens[CHECKED_TOKENS];
    float *found = memory_zeroed(vocab, CHECKED_TOKENS * sizeof *found);
    ptx_status status = PTX_OK;
    for (size_t i = 0; i < CHECKED_TOKENS && status == PTX_OK; i++) {
        const float *logits;
        tokens[i] = token_at(d, i);
        if ((status = ptx_decode(d->sequence, tokens[i], &logits)) == PTX_OK)
            memcpy(found + i * vocab, logits, vocab * sizeof *found);
    }
    d->depth->past.context = ptx_sequence_get_info(d->sequence)->context;
    reference_check c = {d->file,        &d->depth->past, tokens,
                         CHECKED_TOKENS, found,           .bound = REFERENCE_TOLERANCE};
    const double worst = status == PTX_OK ? worst_error(d->depth, &c, vocab) : 0;
    free(found);
    CLI_TRY(status);
    report(d, (bench_figure){"logit_error", worst, .unit = "relative"});
    if (c.ties)
        cli_note("that is with %zu near-ties of a router decided the other way", c.ties);
    if (worst > c.bound)
        return cli_fail("the logits are off by %.2g from the float64 reference; the bound is %.2g",
                        worst, c.bound);
    return CLI_OK;
}

/* For a past that was fed, and not planted. It takes several tokens, since a router's near-tie may
 * spoil one. */
static int check_by_batch(decode_bench *d)
{
    char note[NOTE_BYTES];
    const uint64_t count = d->tokens + CHECKED_TOKENS;
    uint32_t *tokens = memory_zeroed(count, sizeof *tokens);
    for (uint64_t i = 0; i < count; i++)
        tokens[i] = token_at(d, i);
    const ptx_step step = {sizeof step, d->sequence, tokens, .count = count};
    const int code =
        agreement_check(&d->bench, d->path, &d->depth->past, &step,
                        (bench_figure){"path_error", .unit = "relative", .note = note_of(d, note)});
    free(tokens);
    return code;
}

static ptx_status feed_tokens(void *user)
{
    decode_bench *d = user;
    const float *logits;
    ptx_status status = ptx_sequence_rewind(d->sequence, NULL, d->depth->positions);
    for (uint64_t i = 0; i < d->tokens && status == PTX_OK; i++)
        status = ptx_decode(d->sequence, token_at(d, i), &logits);
    return status;
}

static ptx_status generate_tokens(void *user)
{
    decode_bench *d = user;
    uint32_t first = token_at(d, 0);
    ptx_generation generation;
    ptx_generation_init(&generation);
    generation.prompt = &first;
    generation.prompt_count = 1;
    generation.max_tokens = d->tokens;
    generation.sampling = &d->sampling;
    ptx_status status = ptx_sequence_rewind(d->sequence, NULL, d->depth->positions);
    return status == PTX_OK ? ptx_generate(d->generator, NULL, &generation, NULL) : status;
}

static int time_tokens(decode_bench *d, const char *name, bench_work work, double peer)
{
    timing_summary seconds;
    for (const double start = timing_now(); timing_now() - start < d->warm_seconds;)
        CLI_TRY(work(d));
    CLI_PASS(bench_time_host(work, d, (int)d->runs, 1, &seconds));
    double tokens = (double)d->tokens, mean_context = d->depth->positions + (tokens + 1) / 2;
    double bytes = (double)d->info->token_bytes + (double)d->info->state_bytes +
                   (double)ptx_model_cache_read(d->model, (uint64_t)mean_context);
    report(d, (bench_figure){name, tokens / seconds.median, "tok/s", seconds.spread, peer,
                             .floor = d->bench.read_rate / bytes});
    return CLI_OK;
}

static int time_generation(decode_bench *d)
{
    if (!d->generator)
        CLI_TRY(ptx_generator_new(d->sequence, &d->generator));
    ptx_sampling_init(&d->sampling);
    CLI_PASS(time_tokens(d, "generate_greedy", generate_tokens, 0));
    d->sampling.temperature = 0.8;
    d->sampling.top_k = 40;
    d->sampling.top_p = 0.95;
    return time_tokens(d, "generate_sampled", generate_tokens, 0);
}

/* A run has as many tokens for each sequence as one of decode's, and at least a step. */
static int time_company(decode_bench *d, const number_list *list, size_t index, uint32_t runs)
{
    const bool is_one = list == &d->verify_list;
    const uint32_t count = list->numbers[index], tokens = is_one ? count : 1;
    char name[32], note[NOTE_BYTES];
    (void)snprintf(name, sizeof name, "%s_%" PRIu32, is_one ? "verify" : "step", count);
    CLI_TRY(ptx_sequence_rewind(d->sequence, NULL, d->depth->positions));
    return company_measure(
        &(company_job){&d->bench, d->sequence, d->depth->positions, count / tokens, tokens,
                       ((uint32_t)d->tokens + tokens - 1) / tokens, runs, name, note_of(d, note)});
}

static int load_and_report(decode_bench *d)
{
    double start = timing_now();
    const float *logits;
    CLI_PASS(load(d, false));
    CLI_TRY(ptx_decode(d->sequence, token_at(d, 0), &logits));
    double seconds = timing_now() - start;
    cli_note("%" PRIu32 " blocks of %" PRIu32 " threads, %" PRIu32 " bytes of shared memory",
             d->info->blocks, d->info->threads, d->info->shared_bytes);
    const ptx_sequence_info *sequence = ptx_sequence_get_info(d->sequence);
    uint64_t bytes = d->info->memory_bytes + sequence->memory_bytes -
                     sequence->context * d->info->position_bytes;
    for (uint32_t i = 0; i + 1 < d->info->parts; i++)
        bytes += ptx_model_get_part(d->model, i)->memory_bytes;
    cli_note_parts(d->model);
    d->depth = NULL;
    report(d, (bench_figure){"load", seconds, .unit = "s"});
    report(d, (bench_figure){"memory", (double)bytes / (double)ptx_gguf_file_bytes(d->file),
                             .unit = "x file"});
    return CLI_OK;
}

static int measure(decode_bench *d)
{
    CLI_PASS(load_and_report(d));
    for (size_t i = 0; i < d->depth_count; i++) {
        CLI_PASS(go_to_depth(d, &d->depths[i]));
        const bool was_fed = (d->info->state_bytes || d->info->parts > 1) && d->depth->positions;
        if (!d->unchecked)
            CLI_PASS(was_fed ? check_by_batch(d) : check(d));
        CLI_PASS(time_tokens(d, "decode", feed_tokens, d->peer));
        if (!d->fed_only)
            CLI_PASS(time_generation(d));
        for (size_t j = 0; j < d->sequence_list.count; j++)
            CLI_PASS(time_company(d, &d->sequence_list, j, (uint32_t)d->runs));
        for (size_t j = 0; j < d->verify_list.count; j++)
            CLI_PASS(time_company(d, &d->verify_list, j, (uint32_t)d->runs));
    }
    return CLI_OK;
}

/* Tracing has a kernel of its own, so that the figures are those of the plain one. */
static int trace(decode_bench *d)
{
    CLI_PASS(load(d, true));
    for (size_t i = 0; i < d->depth_count; i++) {
        char path[FILE_PATH_BYTES];
        if (d->traces_written++)
            (void)snprintf(path, sizeof path, "%s.%u", d->trace_path, d->traces_written);
        else
            (void)snprintf(path, sizeof path, "%s", d->trace_path);
        CLI_PASS(go_to_depth(d, &d->depths[i]));
        CLI_TRY(feed_tokens(d));
        if (d->sequence_list.count)
            CLI_PASS(time_company(d, &d->sequence_list, d->sequence_list.count - 1, 1));
        cli_note("%s: the last token after depth %" PRIu32, path, d->depth->positions);
        CLI_PASS(decode_trace_write(d->sequence, path));
    }
    return CLI_OK;
}

/* A tuning that fails does not keep the others from being tried. */
static int run_tunings(decode_bench *d)
{
    int worst = CLI_OK;
    for (const char *at = d->tuning_list; at;) {
        byte_buffer tuning = {0};
        buffer_append(&tuning, at, strcspn(at, ";"));
        d->tuning = tuning.length ? tuning.bytes : NULL;
        int code = measure(d);
        unload(d);
        if (code == CLI_OK && d->trace_path)
            code = trace(d);
        unload(d);
        worst = code == CLI_OK ? worst : code;
        at = at[tuning.length] ? at + tuning.length + 1 : NULL;
        free(tuning.bytes);
    }
    return worst;
}

static int run(decode_bench *d)
{
    file_guard(d->path);
    CLI_PASS(file_check_output(d->trace_path));
    CLI_TRY(ptx_gguf_open(d->path, &d->file));
    CLI_PASS(bench_open_several(&d->bench));
    if (!d->tokens)
        d->tokens = d->bench.simulated ? 2 : 128;
    if (!d->runs)
        d->runs = d->bench.simulated ? 3 : 5;
    CLI_PASS(bench_read_rate(&d->bench));
    return run_tunings(d);
}

static int run_on_random_model(decode_bench *d)
{
    static char path[FILE_PATH_BYTES];
    random_model model = random_model_default();
    CLI_PASS(file_temporary(path));
    d->path = path;
    cli_note("no model was given, so this is a random one of %" PRIu32 " layers, %" PRIu32 " wide",
             model.layers, model.hidden);
    int code = random_model_save(&model, path);
    if (code == CLI_OK)
        code = run(d);
    (void)remove(path);
    return code;
}

static const char about[] =
    "Loads a model, checks its logits against a float64 reference, and times it. 'decode' is the\n"
    "rate with each token fed by the host and its logits awaited; 'generate_*' are the rates with\n"
    "tokens chosen on the device. The floor is the card's read rate over the bytes of weights and\n"
    "cache and state that a token reads. With no file, it makes a small random model. One with\n"
    "delta nets, or over several devices, is held to the batched path past depth 0.\n"
    "step_N and verify_N are the times of a step in a paged cache, with the logits on the device,\n"
    "as *_host copied to the host, or as *_mapped written there by the kernel. Past the model's\n"
    "rows they take the batched path.";

int bench_decode(int argc, char **argv)
{
    decode_bench d = {.depth_list.text = "0", .tuning_list = ""};
    const cli_option options[] = {
        {"--depth", "N[,N...]", "start after N positions of random cache",
         .text = &d.depth_list.text},
        {"--sequences", "N[,N...]", "time steps of N sequences, as step_N",
         .text = &d.sequence_list.text},
        {"--verify", "N[,N...]", "time steps of N tokens of one sequence, as verify_N",
         .text = &d.verify_list.text},
        {"--rows", "N", "the model's option (default 1; with either of those, the most)",
         .count = &d.rows, .least = 1, .most = UINT32_MAX},
        {"--tokens", "N", "tokens in a run (default 128; 2 on sim)", .count = &d.tokens, .least = 1,
         .most = BENCH_POSITIONS},
        {"--runs", "N", "timed runs (default 5; 3 on sim)", .count = &d.runs, .least = 1,
         .most = 1000},
        {"--warm-up", "SECONDS", "run so long first; a card at its power limit settles in about 5",
         .real = &d.warm_seconds, .most = 3600},
        {"--trace", "FILE", "write each block's time in each phase as a Chrome trace",
         .text = &d.trace_path},
        {"--peer", "TOK/S", "another engine's rate, to set beside ours", .real = &d.peer},
        {"--no-check", NULL, "skip the reference, which is slow", .flag = &d.unchecked},
        {"--no-generate", NULL, "skip the generate_* figures", .flag = &d.fed_only},
        {"--portable", NULL, "leave Hopper's instructions out", .flag = &d.portable},
        {"--shared", "BYTES", "the most shared memory for a block", .count = &d.shared_bytes,
         .most = UINT32_MAX},
        {"--blocks", "N", "the size of the grid", .count = &d.blocks, .most = UINT32_MAX},
        {"--tuning", "K=V,K=V[;...]", "the kernel's tuning; each set between ';' is timed in turn",
         .text = &d.tuning_list},
        {0},
    };
    cli_command command = {"ptxbench decode", "[MODEL.gguf] [options]", about, options,
                           .most_operands = 1};
    cli_operands operands;
    int code = bench_parse(&d.bench, &command, argc, argv, &operands);
    if (code != CLI_GO_ON)
        return code;
    CLI_PASS(read_lists(&d));
    d.path = operands.count ? operands.words[0] : NULL;
    code = d.path ? run(&d) : run_on_random_model(&d);
    for (size_t i = 0; i < d.depth_count; i++) {
        planted_cache_free(&d.depths[i].past);
        free(d.depths[i].expected);
    }
    ptx_gguf_close(d.file);
    bench_close(&d.bench);
    return code;
}

int bench_sim(int argc, char **argv)
{
    char **words = memory_zeroed((size_t)argc + 3, sizeof *words);
    memcpy(words + 2, argv, (size_t)argc * sizeof *words);
    memcpy(words, (char *[]){argv[0], "--device=sim", "--no-generate"}, 3 * sizeof *words);
    const int code = bench_decode(argc + 2, words);
    free(words);
    return code;
}
