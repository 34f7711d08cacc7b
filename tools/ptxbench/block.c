/* ptxbench block: transformer_block_megakernel, beside its own phases launched one by one. */
#include <stdio.h>

#include "tools/common/file.h"
#include "tools/models/block_runner.h"
#include "tools/models/reference.h"
#include "tools/models/weights.h"
#include "tools/ptxbench/bench.h"

enum { COPIES = 4 /* of the weights, in turn, so that none comes from the L2 cache */ };

typedef struct block_bench {
    bench_context bench;
    uint64_t depth;
    random_model shape;
    ptx_gguf *file;
    block_runner runners[COPIES];
    size_t count, turn;
} block_bench;

static ptx_status queue_block(void *user)
{
    block_bench *b = user;
    return block_runner_queue(&b->runners[b->turn++ % b->count], (uint32_t)b->depth);
}

static int measure(block_bench *b, bool in_phases, timing_summary *seconds)
{
    ptx_block_spec spec;
    double error;
    ptx_block_spec_init(&spec);
    spec.workspace = in_phases;
    while (b->count < (b->bench.simulated ? 1 : COPIES))
        CLI_PASS(block_runner_open(&b->runners[b->count++], b->bench.device, b->file, &b->shape,
                                   &spec, (uint32_t)b->depth + 1, in_phases));
    CLI_PASS(block_runner_check(b->runners, (uint32_t)b->depth, 1, &error));
    if (error > REFERENCE_TOLERANCE)
        return cli_fail("the output is off by %.2g from the float64 reference", error);
    return bench_time_device(&b->bench, queue_block, b, b->bench.simulated ? 3 : 9,
                             b->bench.simulated ? 1 : 10 * COPIES, seconds);
}

static int run(block_bench *b, const char *path)
{
    timing_summary seconds[2];
    CLI_PASS(bench_open(&b->bench));
    CLI_PASS(bench_read_rate(&b->bench));
    b->shape = random_model_default();
    b->shape.layers = b->shape.kv_heads = 1;
    b->shape.finer_format = WEIGHTS_Q4_K;
    if (!b->bench.simulated) {
        b->shape.hidden = 3584;
        b->shape.ffn = 18944;
        b->shape.heads = 28;
        b->shape.head_dim = 128;
    }
    CLI_PASS(random_model_save(&b->shape, path));
    CLI_TRY(ptx_gguf_open(path, &b->file));
    for (int in_phases = 0; in_phases < 2; in_phases++) {
        const int code = measure(b, in_phases, &seconds[in_phases]);
        while (b->count)
            block_runner_close(&b->runners[--b->count]);
        CLI_PASS(code);
    }
    bench_report(
        &b->bench,
        &(bench_figure){"block", 1e6 * seconds[0].median, "us", seconds[0].spread,
                        1e6 * seconds[1].median, "five launches",
                        .floor = 1e6 * (double)b->runners[0].weight_bytes / b->bench.read_rate});
    return CLI_OK;
}

int bench_block(int argc, char **argv)
{
    block_bench b = {.depth = 64};
    const cli_option options[] = {
        {"--depth", "N", "the token's position (default 64)", .count = &b.depth, .most = 1 << 24},
        {0}};
    const cli_command command = {
        "ptxbench block", "[options]",
        "Checks and times transformer_block_megakernel at its default sizes, on random weights.",
        .options = options};
    char path[FILE_PATH_BYTES];
    int code = bench_parse(&b.bench, &command, argc, argv, NULL);
    if (code != CLI_GO_ON)
        return code;
    CLI_PASS(file_temporary(path));
    code = run(&b, path);
    (void)remove(path);
    ptx_gguf_close(b.file);
    bench_close(&b.bench);
    return code;
}
