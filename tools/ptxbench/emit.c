/* ptxbench emit: building a kernel beside NVRTC, and how the compiler's costs grow with the text.
 */
#include <ptxgen/builder.h>
#include <ptxgen/ir.h>
#include <ptxgen/nvrtc.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tools/ptxbench/bench.h"

enum { THREADS = 256, SAMPLES = 7 };

/* ---- A block's sum, twice ---- */

static const char twin[] =
    "extern \"C\" __global__ void block_sum(float *out, const float *in, unsigned n) {\n"
    "  __shared__ float parts[256];\n"
    "  float sum = 0;\n"
    "  for (unsigned i = threadIdx.x; i < n; i += 256) sum += in[i];\n"
    "  parts[threadIdx.x] = sum;\n"
    "  for (unsigned half = 128; half; half /= 2) {\n"
    "    __syncthreads();\n"
    "    if (threadIdx.x < half) parts[threadIdx.x] += parts[threadIdx.x + half];\n"
    "  }\n"
    "  if (threadIdx.x == 0) *out = parts[0];\n"
    "}\n";

static ptx_module *build_sum(const char *target)
{
    ptx_module *m = ptx_module_new(target);
    ptx_fn *k = ptx_kernel(m, "block_sum", "f32 *out, f32 *in, u32 n");
    ptx_val thread = ptx_sreg(k, PTX_TID_X), parts = ptx_shared(k, "parts", PTX_F32, THREADS);
    ptx_var sum = ptx_var_from(k, ptx_f32(k, 0));
    PTX_FOR(k, i, thread, ptx_arg(k, "n"), THREADS) {
        ptx_set(k, sum, ptx_add(sum, ptx_load(ptx_arg(k, "in"), i)));
    }
    ptx_store(k, parts, thread, sum);
    for (unsigned half = THREADS / 2; half; half /= 2) {
        ptx_barrier(k);
        PTX_IF(k, ptx_lt(thread, half)) {
            ptx_store(k, parts, thread,
                      ptx_add(ptx_load(parts, thread), ptx_load(parts, ptx_add(thread, half))));
        }
    }
    PTX_IF(k, ptx_eq(thread, 0)) {
        ptx_store(k, ptx_arg(k, "out"), 0, ptx_load(parts, 0));
    }
    return m;
}

static ptx_status emit_sum(void *target)
{
    ptx_module *m = build_sum(target);
    const ptx_status status = ptx_text(m) ? PTX_OK : PTX_ERR_NO_MEMORY;
    ptx_module_free(m);
    return status;
}

static ptx_status compile_sum(void *target)
{
    char *text;
    const ptx_status status = ptx_nvrtc_compile(twin, NULL, target, NULL, 0, &text);
    ptx_nvrtc_free(text);
    return status;
}

static int check_sum(const bench_context *bench, const char *text)
{
    enum { COUNT = 1000 };
    float values[COUNT], sum = 0;
    for (int i = 0; i < COUNT; i++)
        values[i] = (float)i;
    struct {
        ptx_devptr out, in;
        uint32_t n;
    } args = {.n = COUNT};
    ptx_program *program;
    ptx_entry *entry;
    ptx_launch launch;
    ptx_launch_init(&launch);
    launch.block[0] = THREADS;
    CLI_TRY(ptx_program_load_entry(bench->device, text, NULL, &program, &entry));
    const bool has_run =
        ptx_alloc(bench->device, sizeof values, &args.in) == PTX_OK &&
        ptx_alloc(bench->device, sizeof sum, &args.out) == PTX_OK &&
        ptx_upload(bench->device, args.in, values, sizeof values) == PTX_OK &&
        ptx_launch_kernel(bench->stream, entry, &launch, &args, sizeof args) == PTX_OK &&
        ptx_stream_sync(bench->stream) == PTX_OK &&
        ptx_download(bench->device, &sum, args.out, sizeof sum) == PTX_OK;
    ptx_free(bench->device, args.in);
    ptx_free(bench->device, args.out);
    ptx_program_free(program);
    if (!has_run)
        return cli_fail("%s", ptx_status_message());
    return 2 * sum == COUNT * (COUNT - 1) ? CLI_OK : cli_fail("the kernel's sum is %g", sum);
}

static int time_twins(const bench_context *bench)
{
    char *target = (char *)ptx_device_get_info(bench->device)->target, *text;
    ptx_module *m = build_sum(target);
    int code = check_sum(bench, ptx_text(m));
    ptx_module_free(m);
    CLI_PASS(code);
    timing_summary ours, theirs = {0};
    CLI_PASS(bench_time_host(emit_sum, target, SAMPLES, 200, &ours));
    if (ptx_nvrtc_compile(twin, NULL, target, NULL, 0, &text) == PTX_OK) {
        code = check_sum(bench, text);
        ptx_nvrtc_free(text);
        CLI_PASS(code);
        CLI_PASS(bench_time_host(compile_sum, target, SAMPLES, 1, &theirs));
    } else {
        cli_note("there is no peer: %s", ptx_status_message());
    }
    bench_report(bench, &(bench_figure){"emit", 1e6 * ours.median, "us", ours.spread,
                                        1e6 * theirs.median, .peer_name = "NVRTC"});
    return CLI_OK;
}

/* ---- Growth ---- */

enum { BUILD, PARSE, CHECK, STAGES };

typedef struct heap_use {
    size_t now, peak;
} heap_use;

static void *counted(void *user, void *block, size_t old_size, size_t new_size)
{
    heap_use *use = user;
    use->now += new_size - old_size;
    use->peak = use->now > use->peak ? use->now : use->peak;
    if (new_size)
        return realloc(block, new_size);
    free(block);
    return NULL;
}

/* Each round has arithmetic, a divergent branch and a barrier. */
static void build_long(ptx_module *m, unsigned rounds)
{
    ptx_fn *k = ptx_kernel(m, "long_kernel", "u32 *data");
    ptx_val thread = ptx_sreg(k, PTX_TID_X), data = ptx_offset(ptx_arg(k, "data"), thread);
    ptx_var x = ptx_var_from(k, thread);
    for (unsigned i = 0; i < rounds; i++) {
        PTX_IF(k, ptx_lt(x, i + 1)) {
            ptx_set(k, x, ptx_xor(ptx_mad(x, 31, ptx_load(data, i)), ptx_shr(x, 3)));
        }
        ptx_store(k, data, i, x);
        ptx_barrier(k);
    }
}

static int measure_stages(unsigned rounds, double seconds[STAGES], double bytes[STAGES])
{
    heap_use building = {0}, reading = {0};
    ptx_module *built = ptx_module_new_with("sm_80", counted, &building),
               *read = ptx_module_new_with(NULL, counted, &reading);
    const double start = timing_now();
    build_long(built, rounds);
    const char *text = ptx_text(built);
    const double printed = timing_now();
    ptx_module_parse(read, "long.ptx", text ? text : "", text ? strlen(text) : 0);
    const double parsed = timing_now();
    bytes[BUILD] = (double)building.peak;
    bytes[PARSE] = (double)reading.peak;
    const ptx_report *report = ptx_check(read);
    seconds[CHECK] = timing_now() - parsed;
    seconds[PARSE] = parsed - printed;
    seconds[BUILD] = printed - start;
    bytes[CHECK] = (double)reading.peak;
    const int code =
        report && !report->count ? CLI_OK : cli_fail("the long kernel does not pass its checks");
    ptx_module_free(built);
    ptx_module_free(read);
    return code;
}

static int time_growth(const bench_context *bench, unsigned rounds)
{
    static const char *const names[STAGES] = {"build", "parse", "check"};
    double ratios[STAGES][SAMPLES], seconds[2][STAGES], bytes[2][STAGES];
    for (int i = 0; i < SAMPLES; i++) {
        CLI_PASS(measure_stages(rounds, seconds[0], bytes[0]));
        CLI_PASS(measure_stages(10 * rounds, seconds[1], bytes[1]));
        for (int stage = 0; stage < STAGES; stage++)
            ratios[stage][i] = seconds[1][stage] / seconds[0][stage];
    }
    for (int stage = 0; stage < STAGES; stage++) {
        char name[32];
        const timing_summary ratio = timing_summarise(ratios[stage], SAMPLES);
        (void)snprintf(name, sizeof name, "%s_time_growth", names[stage]);
        bench_report(bench, &(bench_figure){name, ratio.median, "times", ratio.spread,
                                            .note = "for ten times the instructions"});
        (void)snprintf(name, sizeof name, "%s_memory_growth", names[stage]);
        bench_report(bench,
                     &(bench_figure){name, bytes[1][stage] / bytes[0][stage], .unit = "times"});
    }
    return CLI_OK;
}

int bench_emit(int argc, char **argv)
{
    bench_context bench;
    uint64_t rounds = 2000;
    const cli_option options[] = {
        {"--rounds", "N", "of the shorter kernel, each with a branch and a barrier (default 2000)",
         .count = &rounds, .least = 1, .most = 100000},
        {0}};
    const cli_command command = {
        "ptxbench emit", "[options]",
        "Times building and printing a kernel, beside NVRTC on its twin in CUDA C; and how "
        "building,\nparsing and checking grow with the number of instructions.",
        .options = options};
    int code = bench_parse(&bench, &command, argc, argv, NULL);
    if (code != CLI_GO_ON)
        return code;
    code = bench_open(&bench);
    code = code == CLI_OK ? time_twins(&bench) : code;
    code = code == CLI_OK ? time_growth(&bench, (unsigned)rounds) : code;
    bench_close(&bench);
    return code;
}
