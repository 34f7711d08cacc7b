/* ptxbench prompt: the rate at which the batched path reads a prompt. */
#include <ptxgen/decoder.h>

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "tools/common/file.h"
#include "tools/common/memory.h"
#include "tools/models/planted_cache.h"
#include "tools/models/random_model.h"
#include "tools/ptxbench/agreement.h"

typedef struct prompt_bench {
    bench_context bench;
    uint64_t count, depth, runs;
    double peer;
    const char *tuning;
    bool portable, unchecked;
    ptx_model *model;
    ptx_sequence *sequence;
    reference_options past;
    uint32_t *tokens;
    ptx_step step;
} prompt_bench;

static ptx_status read_prompt(void *user)
{
    const prompt_bench *p = user;
    ptx_status status = ptx_sequence_rewind(p->sequence, NULL, (uint32_t)p->depth);
    if (status == PTX_OK)
        status = ptx_model_step(p->model, NULL, &p->step, 1);
    return status == PTX_OK ? ptx_sequence_wait(p->sequence, NULL, NULL) : status;
}

/* ptxbench decode holds the megakernel to the reference. */
static int check(const prompt_bench *p, const char *path)
{
    return agreement_check(&p->bench, path, &p->past, &p->step,
                           (bench_figure){"prompt_error", .unit = "of the logits' norm",
                                          .note = "against the megakernel"});
}

static int measure(prompt_bench *p, const char *path)
{
    CLI_PASS(bench_open_several(&p->bench));
    p->count = p->count ? p->count : p->bench.simulated ? 8 : 512;
    const ptx_model_options model = {sizeof model, .portable = p->portable, .tuning = p->tuning};
    CLI_TRY(cli_load_model(&p->bench.devices, path, &model, &p->model));
    const ptx_transformer *shape = ptx_model_get_info(p->model)->shape;
    const ptx_sequence_options options = {sizeof options, .context = p->depth + p->count};
    CLI_TRY(ptx_sequence_new(p->model, &options, &p->sequence));
    p->past = planted_cache_new(shape, (uint32_t)p->depth);
    CLI_TRY(planted_cache_upload(&p->past, p->sequence));
    p->tokens = memory_zeroed(p->count, sizeof *p->tokens);
    for (uint64_t i = 0; i < p->count; i++)
        p->tokens[i] = (uint32_t)((i * 7919 + 13) % shape->vocab);
    p->step = (ptx_step){sizeof p->step, p->sequence, p->tokens, .count = p->count,
                         .path = PTX_PATH_BATCH};
    CLI_TRY(ptx_alloc(p->bench.device, sizeof(float) * shape->vocab, &p->step.logits));

    ptx_memory_info before, after;
    timing_summary seconds;
    CLI_TRY(ptx_device_memory(p->bench.device, &before));
    const double start = timing_now();
    CLI_TRY(read_prompt(p));
    bench_report(&p->bench, &(bench_figure){"prompt_first", timing_now() - start, "s",
                                            .note = "with compiling"});
    CLI_TRY(ptx_device_memory(p->bench.device, &after));
    CLI_PASS(p->unchecked ? CLI_OK : check(p, path));
    CLI_PASS(bench_time_host(read_prompt, p, (int)p->runs, 1, &seconds));
    bench_report(&p->bench, &(bench_figure){"prompt", (double)p->count / seconds.median, "tok/s",
                                            seconds.spread, p->peer, .peer_name = "peer"});
    bench_report(&p->bench,
                 &(bench_figure){"prompt_scratch",
                                 ((double)before.free_bytes - (double)after.free_bytes) / (1 << 20),
                                 "MiB", .note = "beside weights and cache"});
    return CLI_OK;
}

static int measure_random_model(prompt_bench *p)
{
    char path[FILE_PATH_BYTES];
    const random_model model = random_model_default();
    CLI_PASS(file_temporary(path));
    cli_note("no model was given, so this is a small random one");
    int code = random_model_save(&model, path);
    code = code == CLI_OK ? measure(p, path) : code;
    (void)remove(path);
    return code;
}

int bench_prompt(int argc, char **argv)
{
    prompt_bench p = {.runs = 5};
    const cli_option options[] = {
        {"--tokens", "N", "the prompt's length (default 512; 8 on sim)", .count = &p.count,
         .least = 1, .most = BENCH_POSITIONS},
        {"--depth", "N", "start after N positions of random cache", .count = &p.depth,
         .most = BENCH_POSITIONS},
        {"--runs", "N", "timed runs (default 5)", .count = &p.runs, .least = 1, .most = 1000},
        {"--peer", "TOK/S", "another engine's rate, to set beside ours", .real = &p.peer},
        {"--no-check", NULL, "skip the comparison with the decode path", .flag = &p.unchecked},
        {"--portable", NULL, "leave Hopper's instructions out", .flag = &p.portable},
        {"--tuning", "K=V,K=V", "the kernels' tuning", .text = &p.tuning},
        {0},
    };
    const cli_command command = {
        "ptxbench prompt", "[MODEL.gguf] [options]",
        "Times a prompt on the batched path, from the host's tokens to the last one's logits.",
        options, .most_operands = 1};
    cli_operands operands;
    int code = bench_parse(&p.bench, &command, argc, argv, &operands);
    if (code != CLI_GO_ON)
        return code;
    code = operands.count ? measure(&p, operands.words[0]) : measure_random_model(&p);
    ptx_free(p.bench.device, p.step.logits);
    ptx_sequence_free(p.sequence);
    ptx_model_free(p.model);
    planted_cache_free(&p.past);
    free(p.tokens);
    bench_close(&p.bench);
    return code;
}
