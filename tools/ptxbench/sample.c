/* ptxbench sample: a launch of the sampler, for several settings and numbers of rows. */
#include <ptxgen/generate.h>

#include <stdlib.h>

#include "tools/common/memory.h"
#include "tools/common/numbers.h"
#include "tools/ptxbench/bench.h"

enum { MOST_ROWS = 64, HISTORY = 512, TOP_LOGPROBS = 5 };

typedef struct sample_case {
    const char *name, *note;
    ptx_sampling sampling;
    bool has_all; /* a mask and logprobs too */
} sample_case;

static const sample_case cases[] = {
    {"greedy", "the best token", {sizeof(ptx_sampling), .top_p = 1}, false},
    {"top_k",
     "top-k 40, top-p 0.95, min-p 0.05",
     {sizeof(ptx_sampling), 0.8, 0.95, 40, .min_p = 0.05},
     false},
    {"penalties",
     "those, and penalties",
     {sizeof(ptx_sampling), 0.8, 0.95, 40, 0, 0.05, 1.1, 0.1, .frequency_penalty = 0.1},
     false},
    {"all",
     "those, a mask and 5 logprobs",
     {sizeof(ptx_sampling), 0.8, 0.95, 40, 0, 0.05, 1.1, 0.1, .frequency_penalty = 0.1},
     true},
    {"top_p", "top-p 0.95 of all tokens", {sizeof(ptx_sampling), 0.8, .top_p = 0.95}, false},
};

typedef struct sample_bench {
    bench_context bench;
    uint64_t vocab;
    ptx_sampler *sampler;
    float *host_logits;
    ptx_devptr logits, history, mask, tokens, logprobs;
    ptx_sample_row rows[MOST_ROWS];
    size_t count;
} sample_bench;

/* Each call draws at another position. */
static ptx_status queue_draws(void *user)
{
    sample_bench *b = user;
    for (size_t i = 0; i < b->count; i++)
        b->rows[i].position = HISTORY + (b->rows[i].position + 1) % HISTORY;
    return ptx_sample_rows(b->sampler, b->bench.stream, b->rows, b->count);
}

/* Few logits lie above the token's; the history's can lose their places to penalties. */
static int check_draws(sample_bench *b, const sample_case *c)
{
    uint32_t tokens[MOST_ROWS];
    const uint64_t most_above = !c->sampling.temperature ? 0
                                : c->sampling.top_k      ? 2 * c->sampling.top_k
                                                         : b->vocab * 9 / 10;
    CLI_TRY(queue_draws(b));
    CLI_TRY(ptx_sampler_wait(b->sampler, b->bench.stream));
    CLI_TRY(ptx_download(b->bench.device, tokens, b->tokens, b->count * sizeof *tokens));
    for (size_t row = 0; row < b->count; row++) {
        const float *logits = b->host_logits + row * b->vocab;
        uint64_t above = 0;
        for (uint64_t i = 0; i < b->vocab && tokens[row] < b->vocab; i++)
            above += logits[i] > logits[tokens[row]];
        if (tokens[row] >= b->vocab || above > most_above)
            return cli_fail("with %s, a token was drawn that the settings rule out", c->note);
    }
    return CLI_OK;
}

static int time_case(sample_bench *b, const sample_case *c, size_t count)
{
    char name[64];
    timing_summary seconds;
    b->count = count;
    for (size_t i = 0; i < count; i++)
        b->rows[i] = (ptx_sample_row){
            sizeof(ptx_sample_row),
            &c->sampling,
            b->logits + i * b->vocab * sizeof(float),
            i * 7,
            .history = b->history,
            .mask = c->has_all ? b->mask : 0,
            .token = b->tokens + i * sizeof(uint32_t),
            .logprobs = c->has_all ? b->logprobs + i * (1 + TOP_LOGPROBS) * sizeof(ptx_logprob) : 0,
            .top_logprobs = c->has_all ? TOP_LOGPROBS : 0};
    CLI_PASS(check_draws(b, c));
    CLI_PASS(bench_time_device(&b->bench, queue_draws, b, b->bench.simulated ? 1 : 9,
                               b->bench.simulated ? 1 : 50, &seconds));
    (void)snprintf(name, sizeof name, "sample_%s_%zu", c->name, count);
    bench_report(&b->bench, &(bench_figure){name, 1e6 * seconds.median, "us", seconds.spread,
                                            .note = c->note});
    return CLI_OK;
}

static int run(sample_bench *b)
{
    CLI_PASS(bench_open(&b->bench));
    ptx_device *device = b->bench.device;
    uint64_t seed = 1;
    uint32_t history[2 * HISTORY];
    b->vocab = b->vocab ? b->vocab : b->bench.simulated ? 32000 : 152064;
    const size_t rows = b->bench.simulated ? 1 : MOST_ROWS, count = rows * b->vocab;
    b->host_logits = memory_zeroed(count, sizeof(float));
    for (size_t i = 0; i < count; i++) /* about normal, with a deviation of 2 */
        for (int term = 0; term < 3; term++)
            b->host_logits[i] += 4 * random_fraction(&seed) - 2;
    for (size_t i = 0; i < sizeof history / sizeof *history; i++)
        history[i] = (uint32_t)(random_fraction(&seed) * (float)b->vocab);
    CLI_TRY(ptx_sampler_new_for_rows(device, (uint32_t)b->vocab, (uint32_t)rows, &b->sampler));
    CLI_TRY(ptx_alloc(device, count * sizeof(float), &b->logits));
    CLI_TRY(ptx_alloc(device, sizeof history, &b->history));
    CLI_TRY(ptx_alloc(device, b->vocab / 8 + 4, &b->mask));
    CLI_TRY(ptx_alloc(device, rows * sizeof(uint32_t), &b->tokens));
    CLI_TRY(ptx_alloc(device, rows * (1 + TOP_LOGPROBS) * sizeof(ptx_logprob), &b->logprobs));
    CLI_TRY(ptx_upload(device, b->logits, b->host_logits, count * sizeof(float)));
    CLI_TRY(ptx_upload(device, b->history, history, sizeof history));
    CLI_TRY(ptx_fill(device, b->mask, 0xFE, b->vocab / 8 + 4));
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
        for (size_t n = 1; n <= rows; n *= n == 1 ? 16 : 4)
            CLI_PASS(time_case(b, &cases[i], n));
    return CLI_OK;
}

int bench_sample(int argc, char **argv)
{
    sample_bench b = {0};
    const cli_option options[] = {{"--vocab", "N", "logits in a row (default 152064)",
                                   .count = &b.vocab, .least = 32000, .most = 1 << 20},
                                  {0}};
    const cli_command command = {"ptxbench sample", "[options]",
                                 "Times the sampler at 1, 16 and 64 rows of random logits.",
                                 .options = options};
    int code = bench_parse(&b.bench, &command, argc, argv, NULL);
    if (code != CLI_GO_ON)
        return code;
    code = run(&b);
    const ptx_devptr buffers[] = {b.logits, b.history, b.mask, b.tokens, b.logprobs};
    for (size_t i = 0; i < sizeof buffers / sizeof *buffers; i++)
        ptx_free(b.bench.device, buffers[i]);
    ptx_sampler_free(b.sampler);
    free(b.host_logits);
    bench_close(&b.bench);
    return code;
}
