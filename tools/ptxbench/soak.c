/* ptxbench soak: threads send requests of every kind to a scheduler with a small pool and a short
 * queue, and cancel some. Every token, logprob and ending must be what the request has alone. */
#include <inttypes.h>
#include <math.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <time.h>

#include "tools/common/memory.h"
#include "tools/common/numbers.h"
#include "tools/ptxbench/solo.h"

enum { PAGE = 64, STEMS = 5, MOST_CLIENTS = 256, MOST_PAGES = 4 };

typedef struct soak_case {
    uint32_t *prompt, stop_token;
    ptx_sampling sampling;
    ptx_logit_bias bias;
    ptx_request request;
    solo_answer alone;
} soak_case;

typedef struct soak {
    bench_context bench;
    uint64_t requests, distinct, clients, pool, seed;
    uint32_t pages, longest; /* of a prompt, and of an answer */
    solo solo;
    soak_case *cases;
    ptx_scheduler *scheduler;
    atomic_uint_fast64_t taken;
    atomic_bool has_failed;
} soak;

static uint32_t below(uint64_t *seed, uint64_t bound)
{
    return (uint32_t)(random_bits(seed) % bound);
}

/* A prompt follows one of a few stems for a while. It ends near the end of a page, so that a short
 * answer needs another. Biases make for repeats, which lookup can guess. */
static void make_case(const soak *s, soak_case *c, uint64_t *seed)
{
    const uint32_t vocab = s->solo.vocab,
                   count = (1 + below(seed, s->pages)) * PAGE + 1 - below(seed, 4),
                   on_stem = below(seed, 3) ? count - below(seed, 2) * below(seed, count) : 0;
    uint64_t stem = below(seed, s->bench.simulated ? 2 : STEMS);
    c->prompt = memory_zeroed(count, sizeof *c->prompt);
    for (uint32_t i = 0; i < count; i++)
        c->prompt[i] = below(i < on_stem ? &stem : seed, vocab);
    c->sampling = (ptx_sampling){sizeof c->sampling,
                                 0.9 * below(seed, 2),
                                 0.95,
                                 40,
                                 random_bits(seed),
                                 .presence_penalty = below(seed, 3) ? 0 : 0.5};
    c->bias = (ptx_logit_bias){below(seed, vocab), (float)below(seed, 12)};
    c->request =
        (ptx_request){sizeof c->request,
                      c->prompt,
                      count,
                      1 + below(seed, s->longest) / (s->bench.simulated || !below(seed, 4) ? 1 : 8),
                      &c->sampling,
                      &c->stop_token,
                      .biases = &c->bias};
    c->request.bias_count = below(seed, 2);
    c->request.logprobs = below(seed, 4) != 0;
    c->request.masked = !below(seed, 6);
}

/* One case in four then stops at a token of that answer. */
static int answer_cases(soak *s)
{
    uint64_t seed = s->seed;
    s->cases = memory_zeroed(s->distinct, sizeof *s->cases);
    for (soak_case *c = s->cases; c < s->cases + s->distinct; c++) {
        make_case(s, c, &seed);
        CLI_PASS(solo_answer_request(&s->solo, &c->request, &c->alone));
        if (below(&seed, 4))
            continue;
        c->stop_token = c->alone.tokens[below(&seed, c->alone.count)].token;
        c->request.stop_count = 1;
        for (c->alone.count = 0; c->alone.tokens[c->alone.count].token != c->stop_token;)
            c->alone.count++;
        c->alone.result.ending = PTX_ENDED_AT_STOP_TOKEN;
    }
    return CLI_OK;
}

/* ---- A client ---- */

static int follow(const soak *s, const soak_case *c, uint64_t id, uint64_t patience, uint32_t *mask)
{
    ptx_request_event event;
    ptx_request_event_init(&event);
    for (size_t got, heard = 0; event.kind == PTX_REQUEST_TOKEN; heard++) {
        if (heard == patience)
            CLI_TRY(ptx_scheduler_cancel(s->scheduler, id));
        if (c->request.masked && heard < patience) {
            solo_fill_mask(s->solo.vocab, event.token, mask);
            CLI_TRY(ptx_scheduler_set_mask(s->scheduler, id, mask, (s->solo.vocab + 31) / 32));
        }
        CLI_TRY(ptx_scheduler_poll(s->scheduler, id, INFINITY, &event, 1, &got));
        const bool is_cancelled =
            (heard >= patience || s->has_failed) && event.ending == PTX_ENDED_BY_CALLER;
        if (!got || event.count != heard + (event.kind == PTX_REQUEST_TOKEN) ||
            !(is_cancelled || solo_is_event(&c->alone, &event)))
            return cli_fail("event %zu of request %" PRIu64 " is not what it is alone. %s", heard,
                            id, event.message);
    }
    return CLI_OK;
}

static int send_request(const soak *s, uint64_t index, uint32_t *mask)
{
    uint64_t seed = s->seed + index, id;
    const soak_case *c = &s->cases[index < s->distinct ? index : below(&seed, s->distinct)];
    ptx_status status;
    while ((status = ptx_scheduler_submit(s->scheduler, &c->request, &id)) == PTX_ERR_BUSY)
        nanosleep(&(struct timespec){.tv_nsec = 1000000}, NULL);
    if (status != PTX_OK && s->has_failed)
        return CLI_FAILED;
    CLI_TRY(status);
    return follow(s, c, id, index % 7 == 3 ? below(&seed, c->alone.count + 1) : UINT64_MAX, mask);
}

/* After a failure, the others must not wait behind a request that has lost its client. */
static void *run_client(void *user)
{
    soak *s = user;
    uint32_t *mask = memory_zeroed((s->solo.vocab + 31) / 32, sizeof *mask);
    for (uint64_t index; !s->has_failed && (index = s->taken++) < s->requests;) {
        if (send_request(s, index, mask) != CLI_OK) {
            s->has_failed = true;
            (void)ptx_scheduler_drain(s->scheduler, 0);
            (void)ptx_scheduler_cancel(s->scheduler, 0);
        }
    }
    free(mask);
    return NULL;
}

/* ---- The whole ---- */

static int run_clients(soak *s)
{
    pthread_t threads[MOST_CLIENTS];
    size_t started = 0;
    while (started < s->clients && pthread_create(&threads[started], NULL, run_client, s) == 0)
        started++;
    for (size_t i = 0; i < started; i++)
        pthread_join(threads[i], NULL);
    if (started < s->clients)
        return cli_fail("only %zu threads could be started", started);
    return s->has_failed ? CLI_FAILED : CLI_OK;
}

static int check_end(const soak *s)
{
    ptx_pool *pool = ptx_scheduler_get_info(s->scheduler)->pool;
    ptx_scheduler_stats stats;
    uint32_t free_pages;
    CLI_TRY(ptx_scheduler_drain(s->scheduler, INFINITY));
    CLI_TRY(ptx_scheduler_get_stats(s->scheduler, &stats));
    CLI_TRY(ptx_pool_free_pages(pool, NULL, &free_pages));
    if (free_pages != ptx_pool_get_info(pool)->pages || stats.ended != s->requests)
        return cli_fail("%u of %u pages are free, and %" PRIu64 " requests have ended", free_pages,
                        ptx_pool_get_info(pool)->pages, stats.ended);
    const bench_figure figures[] = {
        {"soak", (double)stats.ended, "requests",
         .note = "each as it is alone; every page is free"},
        {"soak_tokens", (double)stats.generated_tokens, .unit = "tokens"},
        {"soak_cancelled", (double)stats.cancelled, .unit = "requests"},
        {"soak_refused", (double)stats.refused, .unit = "times"},
        {"soak_preempted", (double)stats.preempted, .unit = "times"},
        {"soak_reused", (double)stats.reused_tokens, .unit = "tokens"},
        {"soak_accepted", (double)stats.accepted_tokens, .unit = "guesses"}};
    for (size_t i = 0; i < sizeof figures / sizeof *figures; i++)
        bench_report(&s->bench, &figures[i]);
    return CLI_OK;
}

static int run(soak *s, const cli_operands *operands)
{
    CLI_PASS(bench_open_several(&s->bench));
    const bool is_small = s->bench.simulated;
    s->requests = s->requests ? s->requests : is_small ? 24 : 10000;
    s->distinct = s->distinct ? s->distinct : is_small ? 6 : 500;
    s->clients = s->clients ? s->clients : is_small ? 6 : 32;
    s->pages = is_small ? 2 : MOST_PAGES;
    s->longest = is_small ? 8 : 200;
    s->pool = s->pool ? s->pool : is_small ? 4 : 32;
    const ptx_drafting lookup = {.size = sizeof lookup};
    const ptx_scheduler_options options = {
        sizeof options,           s->pages * PAGE + s->longest / 2,
        s->pool * PAGE,           (uint32_t)(s->clients + 1) * 5 / 8,
        (uint32_t)s->clients / 4, .chunk = 100,
        .prefixes = STEMS,        .drafting = &lookup};
    CLI_PASS(solo_open(&s->solo, &s->bench, operands, options.context));
    CLI_PASS(answer_cases(s));
    CLI_TRY(ptx_scheduler_new(s->solo.model, &options, &s->scheduler));
    CLI_PASS(run_clients(s));
    return check_end(s);
}

int bench_soak(int argc, char **argv)
{
    soak s = {.seed = 1};
    const cli_option options[] = {
        {"--requests", "N", "in all (default 10000; 24 on sim)", .count = &s.requests, .least = 1},
        {"--distinct", "N", "different ones among them (default 500; 6 on sim)",
         .count = &s.distinct, .least = 1, .most = 1 << 20},
        {"--clients", "N", "threads (default 32; 6 on sim)", .count = &s.clients, .least = 1,
         .most = MOST_CLIENTS},
        {"--pool", "N", "its size, in pages of each layer (default 32; 4 on sim)", .count = &s.pool,
         .least = 1, .most = 1 << 20},
        {"--seed", "S", "of the requests (default 1)", .count = &s.seed},
        {0},
    };
    const cli_command command = {
        "ptxbench soak", "[MODEL.gguf] [options]",
        "Holds a crowded scheduler's answers to their runs alone, and counts its pages at the end.",
        options, .most_operands = 1};
    cli_operands operands;
    int code = bench_parse(&s.bench, &command, argc, argv, &operands);
    if (code != CLI_GO_ON)
        return code;
    code = run(&s, &operands);
    ptx_scheduler_free(s.scheduler);
    solo_close(&s.solo);
    for (size_t i = 0; s.cases && i < s.distinct; i++) {
        free(s.cases[i].prompt);
        free(s.cases[i].alone.tokens);
    }
    free(s.cases);
    bench_close(&s.bench);
    return code;
}
