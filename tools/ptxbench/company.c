#include "tools/ptxbench/company.h"

#include <ptxgen/cache.h>

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tools/common/memory.h"

typedef enum logits_place { ON_DEVICE, COPIED, MAPPED, PLACES } logits_place;

typedef struct company {
    const company_job *job;
    ptx_model *model;
    const ptx_model_info *info;
    ptx_pool *pool;
    ptx_step *steps;
    uint32_t *tokens;
    ptx_devptr logits, mapped; /* the second is `on_host` */
    float *on_host;
    logits_place place;
} company;

static size_t row_bytes(const company *c)
{
    return sizeof(float) * c->info->shape->vocab;
}

static size_t rows_of(const company *c)
{
    return (size_t)c->job->sequences * c->job->tokens;
}

static int gather(company *c)
{
    const company_job *job = c->job;
    const uint64_t context = job->depth + (uint64_t)job->steps * job->tokens;
    const uint64_t own = ptx_sequence_get_info(job->past)->context;
    CLI_TRY(ptx_pool_new(
        c->model,
        &(ptx_pool_options){sizeof(ptx_pool_options), .positions = job->sequences * (context + 64)},
        &c->pool));
    CLI_TRY(ptx_alloc(c->info->device, rows_of(c) * row_bytes(c), &c->logits));
    CLI_TRY(ptx_alloc_host(c->info->device, (rows_of(c) + 1) * row_bytes(c), (void **)&c->on_host,
                           &c->mapped));
    const ptx_sequence_options options = {sizeof options, .context = context > own ? context : own,
                                          c->pool, context};
    for (size_t i = 0; i < job->sequences; i++) {
        c->steps[i] = (ptx_step){sizeof(ptx_step), .tokens = c->tokens + i * job->tokens,
                                 .count = job->tokens, .outputs = PTX_OUTPUTS_ALL,
                                 rows_of(c) > c->info->rows ? PTX_PATH_BATCH : PTX_PATH_DECODE};
        CLI_TRY(ptx_sequence_new(c->model, &options, &c->steps[i].sequence));
        CLI_TRY(ptx_sequence_fork(job->past, c->steps[i].sequence, NULL));
        CLI_TRY(ptx_sequence_snapshot(c->steps[i].sequence, NULL));
    }
    return CLI_OK;
}

static void send_logits(company *c, logits_place place)
{
    c->place = place;
    for (size_t i = 0; i < c->job->sequences; i++)
        c->steps[i].logits =
            (place == MAPPED ? c->mapped : c->logits) + i * c->job->tokens * row_bytes(c);
}

static ptx_status go_back(const company *c)
{
    ptx_status status = PTX_OK;
    for (size_t i = 0; i < c->job->sequences && status == PTX_OK; i++)
        status = ptx_sequence_rewind(c->steps[i].sequence, NULL, c->job->depth);
    return status == PTX_OK ? ptx_stream_sync(c->job->bench->stream) : status;
}

static ptx_status take_step(const company *c, size_t index)
{
    ptx_stream *stream = c->job->bench->stream;
    for (size_t i = 0; i < rows_of(c); i++)
        c->tokens[i] = (uint32_t)((index * 7919 + i * 101 + 13) % c->info->shape->vocab);
    ptx_status status = ptx_model_step(c->model, stream, c->steps, c->job->sequences);
    if (status == PTX_OK && c->place == COPIED)
        status = ptx_download_async(stream, c->on_host, c->logits, rows_of(c) * row_bytes(c));
    return status == PTX_OK ? ptx_sequence_wait(c->steps->sequence, stream, NULL) : status;
}

/* The last sequence's tokens, fed alone and one at a time, give the same bits. */
static int check(company *c, logits_place place)
{
    const size_t last = rows_of(c) - 1, vocab = c->info->shape->vocab;
    ptx_step alone = c->steps[c->job->sequences - 1];
    alone.logits = c->logits;
    send_logits(c, place);
    memset(c->on_host + last * vocab, 0, row_bytes(c));
    CLI_TRY(go_back(c));
    CLI_TRY(take_step(c, 0));
    CLI_TRY(go_back(c));
    alone.count = 1;
    for (uint32_t i = 0; i < c->job->tokens; i++, alone.tokens++)
        CLI_TRY(ptx_model_step(c->model, NULL, &alone, 1));
    CLI_TRY(ptx_sequence_wait(alone.sequence, NULL, NULL));
    CLI_TRY(
        ptx_download(c->info->device, c->on_host + (last + 1) * vocab, alone.logits, row_bytes(c)));
    if (memcmp(c->on_host + last * vocab, c->on_host + (last + 1) * vocab, row_bytes(c)) != 0)
        return cli_fail("%s: a token's logits are not those that it has alone", c->job->name);
    return CLI_OK;
}

/* With the experts that a step is expected to choose, if its rows choose evenly and each for
 * itself. */
static double weights_of_step(const company *c)
{
    const double each = c->info->experts ? (double)c->info->chosen_experts / c->info->experts : 0;
    return (double)c->info->token_bytes +
           (double)c->info->expert_bytes * (1 - pow(1 - each, (double)rows_of(c)) - each);
}

static int time_steps(company *c, logits_place place)
{
    static const char *const endings[PLACES] = {"", "_host", "_mapped"};
    const company_job *job = c->job;
    double *times = memory_zeroed(job->runs + 1, sizeof *times);
    ptx_status status = PTX_OK;
    send_logits(c, place);
    for (uint32_t run = 0; run <= job->runs && status == PTX_OK; run++) {
        status = go_back(c);
        const double start = timing_now();
        for (uint32_t i = 0; i < job->steps && status == PTX_OK; i++)
            status = take_step(c, i);
        times[run] = (timing_now() - start) / job->steps;
    }
    const timing_summary seconds = timing_summarise(times + 1, job->runs);
    free(times);
    for (size_t i = 0; i < job->sequences && status == PTX_OK; i++)
        status = ptx_sequence_wait(c->steps[i].sequence, NULL, NULL);
    CLI_TRY(status);
    char name[48];
    const uint64_t cached =
        c->info->state_bytes +
        ptx_model_cache_read(c->model, job->depth + job->steps * job->tokens / 2);
    (void)snprintf(name, sizeof name, "%s%s", job->name, endings[place]);
    bench_report(
        job->bench,
        &(bench_figure){name, 1e3 * seconds.median, "ms", seconds.spread,
                        .floor = 1e3 * (weights_of_step(c) + (double)(job->sequences * cached)) /
                                 job->bench->read_rate,
                        job->note});
    return CLI_OK;
}

static int measure(company *c)
{
    CLI_PASS(gather(c));
    CLI_PASS(check(c, COPIED));
    CLI_PASS(check(c, MAPPED));
    for (logits_place place = 0; place < PLACES; place++)
        CLI_PASS(time_steps(c, place));
    return CLI_OK;
}

int company_measure(const company_job *job)
{
    company c = {job, .model = ptx_sequence_get_info(job->past)->model};
    c.info = ptx_model_get_info(c.model);
    c.steps = memory_zeroed(job->sequences, sizeof *c.steps);
    c.tokens = memory_zeroed(rows_of(&c), sizeof *c.tokens);
    const int code = measure(&c);
    for (size_t i = 0; i < job->sequences; i++)
        ptx_sequence_free(c.steps[i].sequence);
    ptx_pool_free(c.pool);
    ptx_free(c.info->device, c.logits);
    ptx_free_host(c.info->device, c.on_host);
    free(c.steps);
    free(c.tokens);
    return code;
}
