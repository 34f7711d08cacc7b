/* How fast the card reads its memory: the rate of a large sum, which every floor is based on. */
#include <ptxgen/builder.h>

#include "tools/ptxbench/bench.h"

enum { THREADS = 512, LOADS_IN_FLIGHT = 4, WORDS_IN_LOAD = 4 };
enum { TILE_WORDS = THREADS * LOADS_IN_FLIGHT * WORDS_IN_LOAD };

/* Word i holds i times this, so that the data is not flat and its sum is known. */
static const uint32_t multiplier = 2654435761U;

typedef struct probe {
    bench_context *bench;
    ptx_program *program;
    ptx_entry *fill, *sum;
    ptx_launch launch;
    struct {
        ptx_devptr words, total;
        uint32_t count;
    } args;
} probe;

static const char signature[] = "u32 *words, u32 *total, u32 count";

static void emit_fill(ptx_module *m)
{
    ptx_fn *k = ptx_kernel(m, "fill", signature);
    ptx_val first = ptx_mad(ptx_sreg(k, PTX_CTAID_X), THREADS, ptx_sreg(k, PTX_TID_X));
    PTX_FOR(k, i, first, ptx_arg(k, "count"), ptx_mul(ptx_sreg(k, PTX_NCTAID_X), THREADS)) {
        ptx_store(k, ptx_arg(k, "words"), i, ptx_mul(i, multiplier));
    }
}

static void emit_sum(ptx_module *m)
{
    ptx_fn *k = ptx_kernel(m, "sum", signature);
    ptx_val first = ptx_mad(ptx_sreg(k, PTX_CTAID_X), TILE_WORDS,
                            ptx_mul(ptx_sreg(k, PTX_TID_X), WORDS_IN_LOAD));
    ptx_var sum = ptx_var_from(k, ptx_u32(k, 0));
    PTX_FOR(k, i, first, ptx_arg(k, "count"), ptx_mul(ptx_sreg(k, PTX_NCTAID_X), TILE_WORDS)) {
        ptx_val tile = ptx_offset(ptx_arg(k, "words"), i), partial = ptx_get(sum);
        for (int load = 0; load < LOADS_IN_FLIGHT; load++) {
            ptx_val words = ptx_load_vec(tile, load * THREADS * WORDS_IN_LOAD, WORDS_IN_LOAD,
                                         PTX_NC | PTX_L1_NO_ALLOCATE);
            for (unsigned word = 0; word < WORDS_IN_LOAD; word++)
                partial = ptx_add(partial, ptx_elem(words, word));
        }
        ptx_set(k, sum, partial);
    }
    ptx_val warp_sum = ptx_redux(PTX_ADD, sum);
    PTX_IF(k, ptx_eq(ptx_sreg(k, PTX_LANEID), 0)) {
        ptx_reduce(k, PTX_ADD, ptx_arg(k, "total"), warp_sum, 0);
    }
}

static int load_kernels(probe *p)
{
    ptx_module *m = ptx_module_new("sm_80");
    emit_fill(m);
    emit_sum(m);
    const char *text = ptx_text(m);
    int code = text ? CLI_OK : cli_fail("%s", ptx_error(m));
    if (text &&
        ptx_program_load_entry(p->bench->device, text, "sum", &p->program, &p->sum) != PTX_OK)
        code = cli_fail("%s", ptx_status_message());
    ptx_module_free(m);
    CLI_PASS(code);
    CLI_TRY(ptx_program_entry(p->program, "fill", &p->fill));
    ptx_launch_init(&p->launch);
    p->launch.block[0] = THREADS;
    CLI_TRY(ptx_entry_resident_blocks(p->sum, &p->launch, &p->launch.grid[0]));
    return CLI_OK;
}

static int allocate(probe *p)
{
    ptx_memory_info memory;
    CLI_TRY(ptx_device_memory(p->bench->device, &memory));
    uint64_t bytes = (uint64_t)1 << (p->bench->simulated ? 19 : 32);
    while (bytes > memory.free_bytes / 2 && bytes > TILE_WORDS * sizeof(uint32_t))
        bytes /= 2;
    p->args.count = (uint32_t)(bytes / sizeof(uint32_t));
    CLI_TRY(ptx_alloc(p->bench->device, bytes, &p->args.words));
    CLI_TRY(ptx_alloc(p->bench->device, sizeof(uint32_t), &p->args.total));
    return CLI_OK;
}

static ptx_status launch_sum(void *user)
{
    probe *p = user;
    return ptx_launch_kernel(p->bench->stream, p->sum, &p->launch, &p->args, sizeof p->args);
}

static int measure(probe *p, timing_summary *seconds)
{
    CLI_PASS(load_kernels(p));
    CLI_PASS(allocate(p));
    uint32_t total;
    uint64_t count = p->args.count;
    CLI_TRY(ptx_fill(p->bench->device, p->args.total, 0, sizeof total));
    CLI_TRY(ptx_launch_kernel(p->bench->stream, p->fill, &p->launch, &p->args, sizeof p->args));
    CLI_TRY(launch_sum(p));
    CLI_TRY(ptx_download(p->bench->device, &total, p->args.total, sizeof total));
    if (total != (uint32_t)(count * (count - 1) / 2 * multiplier))
        return cli_fail("the sum that measures the read rate came out wrong");
    return bench_time_device(p->bench, launch_sum, p, 7, p->bench->simulated ? 1 : 2, seconds);
}

int bench_read_rate(bench_context *bench)
{
    if (bench->read_rate > 0)
        return CLI_OK;
    probe p = {.bench = bench};
    timing_summary seconds = {0};
    int code = measure(&p, &seconds);
    ptx_free(bench->device, p.args.words);
    ptx_free(bench->device, p.args.total);
    ptx_program_free(p.program);
    CLI_PASS(code);
    bench->read_rate = (double)sizeof(uint32_t) * p.args.count / seconds.median;
    bench_report(bench, &(bench_figure){"read_rate", bench->read_rate / 1e9, "GB/s",
                                        .spread = seconds.spread});
    return CLI_OK;
}
