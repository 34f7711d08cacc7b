/* ptxbench: checks and times each part of ptxgen. */
#include "tools/ptxbench/bench.h"

static const cli_verb verbs[] = {
    {"decode", bench_decode, "tokens a second through the megakernel"},
    {"prompt", bench_prompt, "tokens a second through the batched path"},
    {"serve", bench_serve, "a scheduler under many clients"},
    {"draft", bench_draft, "speculation, with drafters that are right and wrong"},
    {"soak", bench_soak, "a crowded scheduler's answers, beside their runs alone"},
    {"block", bench_block, "one transformer block, beside its phases launched in turn"},
    {"sample", bench_sample, "a draw from each of many rows of logits"},
    {"adam", bench_adam, "an event of row-sparse Adam"},
    {"plan", bench_plan, "arenas, and a plan beside its launches one by one"},
    {"wire", bench_wire, "an exchange beside a copy, and the wire beside bare NCCL"},
    {"gemm", bench_gemm, "matrix products beside cuBLAS"},
    {"emit", bench_emit, "building, parsing and checking, beside NVRTC"},
    {"sim", bench_sim, "decode, on the simulator"},
    {"checks", bench_checks, "the simulator on one core, on all, and with its checks"},
    {"tables", bench_tables, "several of these, as the tables of docs/performance.md"},
    {0},
};

int main(int argc, char **argv)
{
    static const char about[] =
        "Checks a result, then times it: median and spread, beside a peer and the card's floor.";
    return cli_finish(cli_dispatch("ptxbench", about, verbs, argc, argv));
}
