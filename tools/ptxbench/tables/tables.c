/* ptxbench tables: the other verbs' figures, as the tables of docs/performance.md. */
#include <string.h>

#include "tables.h"

#define OF_MODELS "decode,rows,prompt,serve,draft"
#define OF_KERNELS "block,sample,gemm,adam,wire,emit"

static bool is_listed(const char *list, const char *word, size_t length)
{
    for (size_t own; *list; list += own + (list[own] == ',')) {
        own = strcspn(list, ",");
        if (own == length && strncmp(list, word, length) == 0)
            return true;
    }
    return false;
}

bool tables_wants(const tables *t, const char *name)
{
    return !t->only || is_listed(t->only, name, strlen(name));
}

static int check_names(const char *list, bool has_models)
{
    for (size_t length; list; list = list[length] ? list + length + 1 : NULL) {
        length = strcspn(list, ",");
        if (!is_listed(has_models ? OF_MODELS : OF_KERNELS, list, length))
            return cli_bad_usage("--only takes " OF_MODELS " with models, and " OF_KERNELS
                                 " with none; not '%.*s'",
                                 (int)length, list);
    }
    return CLI_OK;
}

static int read_sizes(tables *t)
{
    CLI_PASS(bench_open_several(&t->bench));
    const bool is_small = t->bench.simulated;
    bench_close(&t->bench);
    t->depths.text = t->depths.text ? t->depths.text : is_small ? "0,16" : "0,4096,16384";
    t->sequences.text = t->sequences.text ? t->sequences.text : is_small ? "8" : "1,8,16,32,64";
    t->prompts.text = t->prompts.text ? t->prompts.text : is_small ? "8" : "32,512,8192";
    CLI_PASS(bench_read_list(&t->depths, "--depth", 0, BENCH_POSITIONS));
    CLI_PASS(bench_read_list(&t->sequences, "--sequences", 1, BENCH_COMPANY));
    return bench_read_list(&t->prompts, "--prompts", 1, BENCH_POSITIONS);
}

int bench_tables(int argc, char **argv)
{
    tables t = {0};
    const cli_option options[] = {
        {"--only", "NAME,...", "of " OF_MODELS "; or " OF_KERNELS, .text = &t.only},
        {"--depth", "N,...", "the contexts (default 0,4096,16384; 0,16 on sim)",
         .text = &t.depths.text},
        {"--sequences", "N,...", "of a step (default 1,8,16,32,64; 8 on sim)",
         .text = &t.sequences.text},
        {"--prompts", "N,...", "their tokens (default 32,512,8192; 8 on sim)",
         .text = &t.prompts.text},
        {"--no-check", NULL, "skip the models' reference, which is slow", .flag = &t.unchecked},
        {0},
    };
    const cli_command command = {"ptxbench tables", "[MODEL.gguf...] [options]",
                                 "Prints the tables of docs/performance.md, less llama.cpp's "
                                 "columns: those of the models, or with\n"
                                 "none those of the kernels. Where a table has one context or "
                                 "prompt, it is the list's middle one.\n"
                                 "A run that fails leaves its cells empty, and the exit code 1.",
                                 options, .most_operands = -1};
    cli_operands operands;
    const int code = bench_parse(&t.bench, &command, argc, argv, &operands);
    if (code != CLI_GO_ON)
        return code;
    if (t.bench.json || t.bench.split)
        return cli_bad_usage("tables takes neither --json nor --split");
    CLI_PASS(check_names(t.only, operands.count > 0));
    CLI_PASS(read_sizes(&t));
    if (operands.count)
        tables_of_models(&t, operands.words, (size_t)operands.count);
    else
        tables_of_kernels(&t);
    return t.code;
}
