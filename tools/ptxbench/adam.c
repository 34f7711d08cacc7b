/* ptxbench adam: whole events of row-sparse Adam, and bringing rows current. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tools/common/memory.h"
#include "tools/common/numbers.h"
#include "tools/models/adam_reference.h"
#include "tools/ptxbench/bench.h"

enum {
    DIM = 768,
    ROW_BYTES = 2 * DIM,
    RANKS = 8,
    GRADIENTS = 509, /* different ones, which the entries take in turn */
    DRAWS = 16,      /* sets of entries, which the events take in turn */
    CHECKED_ROWS = 64,
    MISSED_EVENTS = 100,
    MOST_ENTRIES = 392296,
};

/* An event's entries, which come as sorted runs with no repeat in a run. */
typedef struct event_kind {
    const char *name;
    uint32_t entries, runs; /* with 0 runs, each entry is one */
    bool is_zipf;
} event_kind;

static const event_kind kinds[] = {{"adam_65k", 65504, RANKS, false},
                                   {"adam", 261736, RANKS, false},
                                   {"adam_zipf", 262144, RANKS, true},
                                   {"adam_392k", MOST_ENTRIES, RANKS, false},
                                   {"adam_zipf_repeats", 65536, 0, true}};

typedef struct adam_bench {
    bench_context bench;
    uint64_t table_rows, seed;
    uint32_t shrink; /* the sizes are divided by it */
    ptx_row_table *table;
    ptx_row_step step;
    ptx_devptr rows, grad;                  /* `rows` has room for each draw */
    uint32_t *host_rows, entries, distinct; /* of the last draw */
    uint32_t draws;
    uint16_t gradients[GRADIENTS][DIM];
} adam_bench;

/* Zipf's law with exponent 1.1, by its continuous inverse; ranks are spread over the table. */
static uint32_t draw_row(adam_bench *b, bool is_zipf)
{
    const uint64_t bits = random_bits(&b->seed);
    if (!is_zipf)
        return (uint32_t)(bits % b->table_rows);
    const double rank =
        pow(1 - (double)(bits >> 11) * 0x1p-53 * (1 - pow((double)b->table_rows, -0.1)), -10);
    return (uint32_t)((uint64_t)rank * 2654435761U % b->table_rows);
}

static int compare_rows(const void *a, const void *b)
{
    const uint32_t first = *(const uint32_t *)a, second = *(const uint32_t *)b;
    return (first > second) - (first < second);
}

/* Adds a draw to the `draws` that there are. */
static int draw_entries(adam_bench *b, const event_kind *kind)
{
    const uint32_t each = kind->runs ? kind->entries / kind->runs / b->shrink : 1,
                   runs = kind->runs ? kind->runs : kind->entries / b->shrink;
    uint32_t *last_run = memory_zeroed(b->table_rows, sizeof *last_run);
    b->entries = b->distinct = 0;
    for (uint32_t run = 1; run <= runs; run++) {
        while (b->entries < run * each) {
            const uint32_t row = draw_row(b, kind->is_zipf);
            b->distinct += !last_run[row];
            if (last_run[row] != run)
                b->host_rows[b->entries++] = row;
            last_run[row] = run;
        }
        qsort(b->host_rows + b->entries - each, each, sizeof(uint32_t), compare_rows);
    }
    free(last_run);
    const uint64_t bytes = b->entries * sizeof(uint32_t);
    CLI_TRY(ptx_upload(b->bench.device, b->rows + b->draws++ * bytes, b->host_rows, bytes));
    return CLI_OK;
}

static ptx_status queue_event(void *user)
{
    adam_bench *b = user;
    const ptx_devptr rows = b->rows + ++b->step.event % b->draws * b->entries * sizeof(uint32_t);
    return ptx_row_table_step(b->table, b->bench.stream, &b->step, rows, b->grad, b->entries);
}

typedef struct row_state {
    uint16_t weights[DIM];
    float moment;
    uint32_t last_event;
} row_state;

/* With its moment decayed through the last event. */
static int read_row(const adam_bench *b, uint64_t row, row_state *state)
{
    const ptx_row_table_options *o = ptx_row_table_get_options(b->table);
    const uint64_t at = row * (o->paired ? 8 : 4);
    CLI_TRY(ptx_download(b->bench.device, state->weights, o->table + row * ROW_BYTES, ROW_BYTES));
    CLI_TRY(ptx_download(b->bench.device, &state->moment, o->moment + at, 4));
    CLI_TRY(ptx_download(b->bench.device, &state->last_event, o->last_event + at, 4));
    for (uint32_t event = state->last_event; event < b->step.event; event++)
        state->moment *= b->step.beta2;
    return CLI_OK;
}

static int check_event(adam_bench *b)
{
    for (uint32_t i = 0; i < (b->bench.simulated ? 1 : CHECKED_ROWS); i++) {
        const uint32_t row = b->host_rows[random_bits(&b->seed) % b->entries];
        row_state wanted, got;
        float sum[DIM] = {0};
        for (uint32_t e = 0; e < b->entries; e++)
            for (uint32_t column = 0; b->host_rows[e] == row && column < DIM; column++)
                sum[column] += bf16_to_float(b->gradients[e % GRADIENTS][column]);
        CLI_PASS(read_row(b, row, &wanted));
        adam_reference_row(&b->step, DIM, sum, &wanted.moment, wanted.weights);
        CLI_TRY(queue_event(b));
        CLI_PASS(read_row(b, row, &got));
        if (got.moment != wanted.moment || memcmp(got.weights, wanted.weights, ROW_BYTES) != 0)
            return cli_fail("row %u differs from the reference", row);
    }
    return CLI_OK;
}

static int time_event(adam_bench *b, const event_kind *kind)
{
    timing_summary seconds;
    char name[32], note[64];
    (void)snprintf(name, sizeof name, "%s%s", kind->name,
                   ptx_row_table_get_options(b->table)->paired ? "_paired" : "");
    b->draws = 0;
    CLI_PASS(draw_entries(b, kind));
    CLI_PASS(check_event(b));
    double distinct = b->distinct;
    while (b->draws < DRAWS) {
        CLI_PASS(draw_entries(b, kind));
        distinct += b->distinct;
    }
    distinct /= DRAWS;
    for (int i = 0; i < DRAWS && !b->bench.simulated;
         i++) /* so that every row has decay to replay */
        CLI_TRY(queue_event(b));
    CLI_PASS(bench_time_device(&b->bench, queue_event, b, b->bench.simulated ? 3 : 9,
                               b->bench.simulated ? 1 : DRAWS, &seconds));
    (void)snprintf(note, sizeof note, "%u entries, %.0f rows", b->entries, distinct);
    const double bytes = (b->entries + 2 * distinct) * ROW_BYTES;
    bench_report(&b->bench,
                 &(bench_figure){name, 1e6 * seconds.median, "us", seconds.spread,
                                 .floor = 1e6 * bytes / b->bench.read_rate, .note = note});
    return CLI_OK;
}

/* Each call goes MISSED_EVENTS further along the history. */
static ptx_status queue_catch_up(void *user)
{
    adam_bench *b = user;
    b->step.event += MISSED_EVENTS;
    return ptx_row_table_bring_current(b->table, b->bench.stream, b->step.event, b->rows,
                                       b->entries);
}

static int time_catch_up(adam_bench *b)
{
    const ptx_row_table_options *o = ptx_row_table_get_options(b->table);
    uint32_t beta2;
    timing_summary seconds;
    row_state before, after;
    memcpy(&beta2, &b->step.beta2, sizeof beta2);
    b->draws = 0;
    CLI_PASS(draw_entries(b, &(event_kind){.entries = 131072, .runs = 1}));
    CLI_TRY(queue_event(b));
    CLI_TRY(ptx_fill32_async(b->bench.stream, o->history, beta2, o->history_length));
    b->step.event += MISSED_EVENTS;
    CLI_PASS(read_row(b, b->host_rows[0], &before));
    b->step.event -= MISSED_EVENTS;
    CLI_TRY(queue_catch_up(b));
    CLI_PASS(read_row(b, b->host_rows[0], &after));
    if (after.moment != before.moment || after.last_event != b->step.event)
        return cli_fail("a row that was brought current differs from the reference");
    CLI_PASS(bench_time_device(&b->bench, queue_catch_up, b, 15, 1, &seconds));
    bench_report(&b->bench, &(bench_figure){"adam_bring_current", 1e6 * seconds.median, "us",
                                            seconds.spread, .note = "after 100 missed events"});
    return CLI_OK;
}

/* On a new table, and with the same draws for each. */
static int time_events(adam_bench *b, const ptx_row_table_options *options)
{
    ptx_row_table_free(b->table);
    CLI_TRY(ptx_row_table_new(b->bench.device, options, &b->table));
    ptx_row_step_init(&b->step);
    b->step.event = 0;
    b->step.decay = 1e-4F;
    b->seed = 1;
    for (size_t i = 0; i < sizeof kinds / sizeof *kinds; i++)
        CLI_PASS(time_event(b, &kinds[i]));
    return CLI_OK;
}

static int run(adam_bench *b)
{
    CLI_PASS(bench_open(&b->bench));
    CLI_PASS(bench_read_rate(&b->bench));
    ptx_device *device = b->bench.device;
    ptx_row_table_options options;
    ptx_row_table_options_init(&options);
    b->shrink = b->bench.simulated ? 2048 : 1;
    options.rows = b->table_rows /= b->shrink;
    options.dim = DIM;
    options.max_entries = MOST_ENTRIES / b->shrink + GRADIENTS;
    b->host_rows = memory_zeroed(options.max_entries, sizeof(uint32_t));
    CLI_TRY(ptx_alloc(device, DRAWS * options.max_entries * sizeof(uint32_t), &b->rows));
    CLI_TRY(ptx_alloc(device, (uint64_t)options.max_entries * ROW_BYTES, &b->grad));
    for (size_t i = 0; i < (size_t)GRADIENTS * DIM; i++)
        b->gradients[i / DIM][i % DIM] = bf16_from_float(random_fraction(&b->seed) - 0.5F);
    for (uint64_t e = 0; e + GRADIENTS <= options.max_entries; e += GRADIENTS)
        CLI_TRY(ptx_upload(device, b->grad + e * ROW_BYTES, b->gradients, sizeof b->gradients));
    CLI_PASS(time_events(b, &options));
    CLI_PASS(time_catch_up(b));
    options.paired = 1;
    return time_events(b, &options);
}

int bench_adam(int argc, char **argv)
{
    static adam_bench b = {.table_rows = 10575360};
    const cli_option options[] = {{"--rows", "N",
                                   "of the table (default 10575360, which take 16 GB)",
                                   .count = &b.table_rows, .least = 1 << 20, .most = INT32_MAX},
                                  {0}};
    const cli_command command = {
        "ptxbench adam", "[options]",
        "Checks and times whole events on a table of 768 columns, each with other rows than\n"
        "the last. The floor reads each gradient once, and reads and writes each distinct row\n"
        "once. The *_paired figures are of a table with that option.",
        .options = options};
    int code = bench_parse(&b.bench, &command, argc, argv, NULL);
    if (code != CLI_GO_ON)
        return code;
    code = run(&b);
    free(b.host_rows);
    ptx_free(b.bench.device, b.rows);
    ptx_free(b.bench.device, b.grad);
    ptx_row_table_free(b.table);
    bench_close(&b.bench);
    return code;
}
