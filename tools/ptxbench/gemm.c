/* ptxbench gemm: matrix products beside cuBLAS. Both are replayed as graphs, so that the host's
 * speed does not count, and in turns, so that they meet the same clocks. */
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tools/common/memory.h"
#include "tools/models/gemm_reference.h"
#include "tools/ptxbench/bench.h"
#include "tools/ptxbench/cublas.h"

enum { WORKSPACE_BYTES = 32 << 20, IN_GRAPH = 16, TURNS = 7, MOST_SHAPES = 32 };

typedef struct gemm_bench {
    bench_context bench;
    const char *type, *layout, *shapes, *tilings;
    bool tunes;
    uint64_t sizes[MOST_SHAPES][3];
    size_t shape_count;
    ptx_gemm *gemms[MOST_SHAPES]; /* one with the built-in routes, or one for each tiling */
    size_t gemm_count;
    void *cublas;
    ptx_devptr workspace;
    gemm_problem problem;
    ptx_graph *graph; /* the one to launch */
    const ptx_gemm_choice *choice;
} gemm_bench;

static ptx_status replay(void *user)
{
    const gemm_bench *b = user;
    return ptx_graph_launch(b->graph, b->bench.stream);
}

/* Of cuBLAS, if `gemm` is NULL. */
static ptx_status queue(gemm_bench *b, ptx_gemm *gemm)
{
    return gemm ? ptx_gemm_run(gemm, &b->problem.call, b->bench.stream, &b->choice)
                : cublas_gemm(b->cublas, &b->problem.call);
}

static int check_and_capture(gemm_bench *b, ptx_gemm *gemm, int count, ptx_graph **graph)
{
    const gemm_problem *p = &b->problem;
    CLI_TRY(ptx_fill(p->device, p->call.c, 0xFF, p->bytes[2]));
    CLI_TRY(queue(b, gemm));
    void *result = memory_zeroed(p->bytes[2] + 1, 1);
    const double error = ptx_download(p->device, result, p->call.c, p->bytes[2]) == PTX_OK
                             ? gemm_problem_error(p, result, 200)
                             : INFINITY;
    free(result);
    if (error > (gemm ? 1 : 100)) /* cuBLAS may round partial sums */
        return cli_fail("%s is off by %.3g times what rounding allows",
                        gemm ? b->choice->route : "cuBLAS", error);
    CLI_TRY(ptx_capture_begin(b->bench.stream));
    for (int i = 0; i < count; i++)
        CLI_TRY(queue(b, gemm));
    CLI_TRY(ptx_capture_end(b->bench.stream, graph));
    return CLI_OK;
}

static int measure(gemm_bench *b, ptx_gemm *gemm, ptx_graph *graphs[2], double *ratio)
{
    const ptx_gemm_call *c = &b->problem.call;
    const double work = 2e-12 * (double)c->m * (double)c->n * (double)c->k;
    const int sides = b->cublas ? 2 : 1,
              count = b->bench.simulated || work > 0.01 ? 4 : 4 * IN_GRAPH,
              turns = b->bench.simulated ? 1 : TURNS;
    double rates[2][TURNS] = {{0}};
    if (b->tunes)
        CLI_TRY(ptx_gemm_tune(gemm, c, b->bench.stream, NULL));
    for (int side = 0; side < sides; side++)
        CLI_PASS(check_and_capture(b, side ? NULL : gemm, count, &graphs[side]));
    for (int i = 0; i < turns * sides; i++) {
        timing_summary seconds;
        b->graph = graphs[i % sides];
        CLI_PASS(bench_time_device(&b->bench, replay, b, 1, 2, &seconds));
        rates[i % sides][i / sides] = work * count / seconds.median;
    }
    char name[80], note[100];
    const timing_summary ours = timing_summarise(rates[0], (size_t)turns),
                         theirs = timing_summarise(rates[1], (size_t)turns);
    (void)snprintf(name, sizeof name, "gemm_%s_%s_%" PRIu64 "x%" PRIu64 "x%" PRIu64,
                   ptx_gemm_type_name(c->type), ptx_gemm_layout_name(c->layout), c->m, c->n, c->k);
    (void)snprintf(note, sizeof note, "%s, %s", b->choice->route,
                   ptx_admission_name(b->choice->admission));
    bench_report(&b->bench, &(bench_figure){name, ours.median, "TFLOP/s", ours.spread,
                                            theirs.median, "cuBLAS", .note = note});
    *ratio = b->cublas ? fmax(*ratio, ours.median / theirs.median) : 0;
    return CLI_OK;
}

static int run_kind(gemm_bench *b, ptx_gemm_call call)
{
    double product = 1;
    for (size_t i = 0; i < b->shape_count; i++) {
        double ratio = 0;
        call.m = b->sizes[i][0];
        call.n = b->sizes[i][1];
        call.k = b->sizes[i][2];
        int code = gemm_problem_open(&b->problem, b->bench.device, &call, 0) == PTX_OK
                       ? CLI_OK
                       : cli_fail("%s", ptx_status_message());
        for (size_t j = 0; j < b->gemm_count && code == CLI_OK; j++) {
            ptx_graph *graphs[2] = {NULL, NULL};
            code = measure(b, b->gemms[j], graphs, &ratio);
            ptx_graph_free(graphs[0]);
            ptx_graph_free(graphs[1]);
        }
        gemm_problem_close(&b->problem);
        CLI_PASS(code);
        product *= ratio;
    }
    char name[64];
    (void)snprintf(name, sizeof name, "gemm_%s_%s", ptx_gemm_type_name(call.type),
                   ptx_gemm_layout_name(call.layout));
    if (b->cublas)
        bench_report(&b->bench, &(bench_figure){name, pow(product, 1.0 / (double)b->shape_count),
                                                "of cuBLAS", .note = "geometric mean"});
    return CLI_OK;
}

static ptx_status choose_only(void *user)
{
    gemm_bench *b = user;
    return ptx_gemm_prepare(b->gemms[0], &b->problem.call, b->bench.stream, &b->choice);
}

static ptx_status launch_only(void *user)
{
    const gemm_bench *b = user;
    return ptx_launch_kernel(b->bench.stream, b->choice->entry, b->choice->launch, b->choice->args,
                             b->choice->arg_bytes);
}

static int time_choosing(gemm_bench *b)
{
    const ptx_gemm_call call = {sizeof call, PTX_GEMM_BF16, PTX_GEMM_NT, 64, 64, 64, .alpha = 1};
    timing_summary choosing, launching;
    CLI_TRY(gemm_problem_open(&b->problem, b->bench.device, &call, 0));
    int code = bench_time_host(choose_only, b, 9, 1000, &choosing);
    code = code == CLI_OK
               ? bench_time_host(launch_only, b, 9, b->bench.simulated ? 1 : 50, &launching)
               : code;
    gemm_problem_close(&b->problem);
    if (code == CLI_OK)
        bench_report(&b->bench,
                     &(bench_figure){"gemm_choice", 1e9 * choosing.median, "ns", choosing.spread,
                                     1e9 * launching.median, .peer_name = "the launch"});
    return code;
}

static int read_shapes(gemm_bench *b)
{
    const char *at =
        b->shapes ? b->shapes
        : b->bench.simulated
            ? "64x96x128"
            : "4096x4096x4096,2048x1536x768,4621x384x768,512x18944x3584,16x4096x4096,64x4096x4096";
    for (size_t i = 0; *at; i++, b->shape_count = i / 3) {
        char *end;
        if (i == (size_t)3 * MOST_SHAPES || !(b->sizes[i / 3][i % 3] = strtoull(at, &end, 10)) ||
            (i % 3 < 2 ? *end != 'x' || !end[1] : *end && *end != ','))
            return cli_bad_usage("--shapes takes up to %d of MxNxK, with commas between",
                                 MOST_SHAPES);
        at = end + (*end != 0);
    }
    return CLI_OK;
}

static int open_handles(gemm_bench *b)
{
    const ptx_gemm_options options = {sizeof options, .builtin_routes = !b->tilings};
    const char *at = b->tilings;
    do {
        ptx_gemm_spec spec;
        char name[64];
        CLI_TRY(ptx_gemm_new(b->bench.device, &options, &b->gemms[b->gemm_count++]));
        if (!at)
            break;
        ptx_gemm_spec_init(&spec);
        (void)snprintf(name, sizeof name, "%.*s", (int)strcspn(at, ","), at);
        if (!ptx_gemm_spec_set_tiling(&spec, name))
            return cli_bad_usage("'%s' is no tiling, such as wgmma_128x256_w8x1_s4_c2x1", name);
        CLI_TRY(ptx_gemm_add_kernel(b->gemms[b->gemm_count - 1], &spec));
        at = strchr(at, ',');
    } while (at && *++at && b->gemm_count < MOST_SHAPES);
    CLI_TRY(ptx_alloc(b->bench.device, b->bench.simulated ? 0 : WORKSPACE_BYTES, &b->workspace));
    b->cublas =
        b->bench.simulated ? NULL : cublas_open(b->bench.stream, b->workspace, WORKSPACE_BYTES);
    if (!b->cublas)
        cli_note("cuBLAS is left out: it needs a GPU, and libcublas.so.13 or .12");
    return CLI_OK;
}

static int run(gemm_bench *b)
{
    int kinds = 0;
    CLI_PASS(read_shapes(b));
    CLI_PASS(open_handles(b));
    for (uint32_t i = 0; i < 12; i++) {
        const ptx_gemm_call call = {
            sizeof call,
            (uint32_t[]){PTX_GEMM_BF16, PTX_GEMM_F16, PTX_GEMM_TF32, PTX_GEMM_F32}[i % 4],
            (uint32_t[]){PTX_GEMM_NT, PTX_GEMM_NN, PTX_GEMM_TN}[i / 4], .alpha = 1};
        if ((b->type && strcmp(b->type, ptx_gemm_type_name(call.type)) != 0) ||
            (b->layout && strcmp(b->layout, ptx_gemm_layout_name(call.layout)) != 0))
            continue;
        CLI_PASS(run_kind(b, call));
        kinds++;
    }
    return kinds ? time_choosing(b)
                 : cli_bad_usage("--type is bf16, f16, tf32 or f32, and --layout nt, nn or tn");
}

int bench_gemm(int argc, char **argv)
{
    gemm_bench b = {0};
    const cli_option options[] = {
        {"--type", "T", "only bf16, f16, tf32 or f32", .text = &b.type},
        {"--layout", "L", "only nt, nn or tn", .text = &b.layout},
        {"--shapes", "MxNxK,...", "in place of the six of docs/performance.md", .text = &b.shapes},
        {"--tune", NULL, "time every built-in route first, and keep the fastest", .flag = &b.tunes},
        {"--tilings", "NAME,...", "time each of these, in place of the built-in routes",
         .text = &b.tilings},
        {0}};
    const cli_command command = {
        "ptxbench gemm", "[options]",
        "Checks and times matrix products beside cuBLAS, and the choosing of a route.",
        .options = options};
    int code = bench_parse(&b.bench, &command, argc, argv, NULL);
    if (code != CLI_GO_ON)
        return code;
    CLI_PASS(bench_open(&b.bench));
    CLI_TRY(ptx_device_enter(b.bench.device));
    code = run(&b);
    cublas_close(b.cublas);
    ptx_free(b.bench.device, b.workspace);
    while (b.gemm_count)
        ptx_gemm_free(b.gemms[--b.gemm_count]);
    ptx_device_leave(b.bench.device);
    bench_close(&b.bench);
    return code;
}
