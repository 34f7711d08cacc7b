/* ptxbench plan: the height and the time of packings, and what a run costs the host. */
#include <ptxgen/plan.h>
#include <ptxgen/spec.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tools/common/lifetimes.h"
#include "tools/common/numbers.h"
#include "tools/ptxbench/bench.h"

enum { KERNELS = 300, ELEMENTS = 256, SAMPLES = 21 };

/* ---- Packing ---- */

static int check_packing(const lifetimes *list)
{
    for (const ptx_lifetime *a = list->buffers; a < list->buffers + list->count; a++)
        for (const ptx_lifetime *b = list->buffers; b < a; b++)
            if (a->lower < b->upper && b->lower < a->upper && a->offset < b->offset + b->bytes &&
                b->offset < a->offset + a->bytes && a->bytes && b->bytes && a->lower < a->upper &&
                b->lower < b->upper)
                return cli_fail("two buffers that live together overlap");
    return CLI_OK;
}

static int search_file(const bench_context *bench, const char *path, lifetimes *list)
{
    CLI_PASS(lifetimes_read(list, path));
    for (int is_mirrored = 0; is_mirrored < 2; is_mirrored++) {
        uint64_t quick, height, least;
        char note[300];
        CLI_TRY(ptx_arena_pack(list->buffers, list->count, 0, &quick, NULL));
        const double start = timing_now();
        CLI_TRY(
            ptx_arena_pack(list->buffers, list->count, PTX_ARENA_SEARCH_STEPS, &height, &least));
        (void)snprintf(note, sizeof note, "%s%s, in %.2f s",
                       strrchr(path, '/') ? strrchr(path, '/') + 1 : path,
                       is_mirrored ? " mirrored" : "", timing_now() - start);
        CLI_PASS(check_packing(list));
        bench_report(bench, &(bench_figure){"arena", (double)height, "bytes", 0, (double)quick,
                                            "quick", (double)least, note});
        for (ptx_lifetime *b = list->buffers; b < list->buffers + list->count; b++)
            *b = (ptx_lifetime){~b->upper, ~b->lower, b->bytes, 0};
    }
    return CLI_OK;
}

/* Most values live for a few steps, and one in sixteen for any part of the whole. Each sample is
 * new, since a packing that meets the bound ends early. */
static int time_packing_of(const bench_context *bench, const char *name, lifetimes *list,
                           double *seconds)
{
    enum { PROBLEMS = 9 };
    for (uint64_t problem = 0, seed = 1, height; problem < PROBLEMS; problem++) {
        for (uint64_t i = 0; i < list->count; i++)
            list->buffers[i] = (ptx_lifetime){
                (int64_t)i, (int64_t)(i + 2 + random_bits(&seed) % (i % 16 ? 16 : list->count)),
                256 * (1 + random_bits(&seed) % 4096), 0};
        const double start = timing_now();
        CLI_TRY(ptx_arena_pack(list->buffers, list->count, 0, &height, NULL));
        *seconds += (timing_now() - start) / PROBLEMS;
    }
    CLI_PASS(check_packing(&(lifetimes){list->buffers, 10000, {0}}));
    bench_report(bench,
                 &(bench_figure){name, 1e3 * *seconds, "ms", .note = "the mean of nine problems"});
    return CLI_OK;
}

static int time_packing(const bench_context *bench)
{
    double seconds[2] = {0};
    for (int is_large = 0; is_large < 2; is_large++) {
        lifetimes list = {.count = is_large ? 100000 : 10000};
        list.buffers = memory_zeroed(list.count, sizeof *list.buffers);
        const int code = time_packing_of(bench, is_large ? "pack_100000" : "pack_10000", &list,
                                         &seconds[is_large]);
        lifetimes_free(&list);
        CLI_PASS(code);
    }
    bench_report(bench, &(bench_figure){"pack_growth", seconds[1] / seconds[0], "times",
                                        .note = "for ten times the values"});
    return CLI_OK;
}

/* ---- Running ---- */

typedef struct chain {
    bench_context *bench;
    ptx_program *program;
    ptx_entry *add;
    ptx_launch launch;
    ptx_devptr ones, sum;
    ptx_launcher *launcher;
    ptx_value result;
} chain;

static ptx_status plan_chain(chain *c)
{
    ptx_dag *dag = ptx_dag_new();
    const ptx_dim n = ptx_dim_constant(dag, ELEMENTS);
    const ptx_value ones = c->result =
        ptx_dag_leaf(dag, "ones", c->bench->device, n, sizeof(float));
    for (int i = 0; i < KERNELS; i++) {
        const ptx_value sum = ptx_dag_value(dag, "sum", n, sizeof(float));
        ptx_dag_kernel(dag, c->add, &c->launch);
        ptx_dag_writes(dag, sum);
        ptx_dag_reads(dag, c->result);
        ptx_dag_reads(dag, ones);
        ptx_dag_passes(dag, n);
        c->result = sum;
    }
    ptx_dag_want(dag, c->result);
    ptx_plan *plan;
    ptx_status status = ptx_planner_plan(NULL, dag, &plan);
    if (status == PTX_OK)
        status = ptx_launcher_new(plan, &c->launcher);
    ptx_plan_free(plan);
    ptx_dag_free(dag);
    return status == PTX_OK ? ptx_launcher_bind(c->launcher, ones, c->bench->device, c->ones,
                                                ELEMENTS * sizeof(float))
                            : status;
}

/* The host's time to queue the chain on an idle stream. */
static int time_queueing(const chain *c, bool is_planned, timing_summary *seconds)
{
    const struct {
        ptx_devptr c, a, b;
        uint32_t n;
    } args = {c->sum, c->sum, c->ones, ELEMENTS};
    double samples[SAMPLES];
    for (int i = 0; i < SAMPLES; i++) {
        const double start = timing_now();
        for (int k = 0; k < (is_planned ? 1 : KERNELS); k++)
            CLI_TRY(is_planned ? ptx_launcher_run(c->launcher, c->bench->stream)
                               : ptx_launch_kernel(c->bench->stream, c->add, &c->launch, &args,
                                                   sizeof args));
        samples[i] = timing_now() - start;
        CLI_TRY(ptx_stream_sync(c->bench->stream));
    }
    *seconds = timing_summarise(samples, SAMPLES);
    return CLI_OK;
}

static int time_chain(chain *c)
{
    ptx_device *device = c->bench->device;
    ptx_module *m = ptx_module_new(ptx_device_get_info(device)->target);
    ptx_catalogue_build(m, "vector_add", NULL, 0);
    const ptx_status loaded =
        ptx_program_load_entry(device, ptx_text(m), NULL, &c->program, &c->add);
    ptx_module_free(m);
    CLI_TRY(loaded);
    ptx_launch_init(&c->launch);
    c->launch.block[0] = ELEMENTS;
    CLI_TRY(ptx_alloc(device, 2 * sizeof(float) * ELEMENTS, &c->ones));
    c->sum = c->ones + ELEMENTS * sizeof(float);
    CLI_TRY(ptx_fill32_async(c->bench->stream, c->ones, 0x3F800000, 2 * (uint64_t)ELEMENTS));
    CLI_TRY(plan_chain(c));

    ptx_devptr result;
    float got;
    CLI_TRY(ptx_launcher_run(c->launcher, c->bench->stream));
    CLI_TRY(ptx_launcher_output(c->launcher, c->result, &result, NULL));
    CLI_TRY(ptx_download(device, &got, result, sizeof got));
    if (got != KERNELS + 1)
        return cli_fail("the chain gives %g, not %d", got, KERNELS + 1);
    timing_summary planned, in_turn;
    ptx_memory_info before, after;
    CLI_TRY(ptx_device_memory(device, &before));
    CLI_PASS(time_queueing(c, true, &planned));
    CLI_TRY(ptx_device_memory(device, &after));
    CLI_PASS(time_queueing(c, false, &in_turn));
    bench_report(c->bench, &(bench_figure){"plan", 1e6 * planned.median, "us", planned.spread,
                                           1e6 * in_turn.median, "one by one",
                                           .note = "of the host, for 300 kernels"});
    bench_report(c->bench, &(bench_figure){"plan_allocations",
                                           (double)(after.allocations - before.allocations),
                                           "calls", .note = "in steady runs"});
    return CLI_OK;
}

int bench_plan(int argc, char **argv)
{
    const cli_command command = {"ptxbench plan", "[FILE.csv...] [options]",
                                 "Searches an arena for each CSV of lifetimes, and for it mirrored "
                                 "in time; times the quick\n"
                                 "packing; and times a chain of kernels as a plan and one by one.",
                                 .most_operands = -1};
    bench_context bench;
    cli_operands operands;
    int code = bench_parse(&bench, &command, argc, argv, &operands);
    if (code != CLI_GO_ON)
        return code;
    for (int i = 0; i < operands.count; i++) {
        lifetimes list;
        code = search_file(&bench, operands.words[i], &list);
        lifetimes_free(&list);
        CLI_PASS(code);
    }
    CLI_PASS(time_packing(&bench));
    CLI_PASS(bench_open(&bench));
    chain c = {.bench = &bench};
    code = time_chain(&c);
    ptx_launcher_free(c.launcher);
    ptx_program_free(c.program);
    ptx_free(bench.device, c.ones);
    bench_close(&bench);
    return code;
}
