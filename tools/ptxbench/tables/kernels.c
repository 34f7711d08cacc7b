/* The tables that need no model. */
#include <stdlib.h>
#include <string.h>

#include "tables.h"

static const char *const types[] = {"bf16", "f16", "tf32", "f32"};

/* What follows the prefix in the figure's name; NULL if it has another. */
static const char *after(const kept_figure *figure, const char *prefix)
{
    return strncmp(figure->name, prefix, strlen(prefix)) == 0 ? figure->name + strlen(prefix)
                                                              : NULL;
}

static void print_block(const run *r)
{
    const kept_figure *block = tables_find(r, 0, "block");
    markdown_text("transformer_block_megakernel");
    markdown_value(block->value, " µs");
    markdown_value(block->peer, " µs");
    markdown_value(block->floor, " µs");
    markdown_end_row();
}

static void print_sampling(const run *r)
{
    for (size_t i = 0; i < r->count; i++) {
        const char *name = r->figures[i].name, *rows = strrchr(name, '_');
        if (strcmp(rows, "_1") != 0)
            continue;
        markdown_text("%s", r->figures[i].note);
        for (int count = 1; count <= 64; count *= count == 1 ? 16 : 4)
            markdown_value(tables_find(r, 0, "%.*s_%d", (int)(rows - name), name, count)->value,
                           "");
        markdown_end_row();
    }
}

static void print_products(const run *r)
{
    static const char *const means[][2] = {
        {"nt", "Geometric mean over cuBLAS"}, {"nn", "The same in NN"}, {"tn", "The same in TN"}};
    for (size_t i = 0; i < r->count; i++) {
        const char *shape = after(&r->figures[i], "gemm_bf16_nt_");
        if (!shape)
            continue;
        const char *n = strchr(shape, 'x') + 1, *k = strchr(n, 'x') + 1;
        markdown_text("%.*s x %.*s x %s", (int)(n - shape - 1), shape, (int)(k - n - 1), n, k);
        for (size_t type = 0; type < 4; type++) {
            const kept_figure *rate = tables_find(r, 0, "gemm_%s_nt_%s", types[type], shape);
            markdown_beside(rate->value, rate->peer);
        }
        markdown_end_row();
    }
    for (size_t layout = 0; layout < 3; layout++) {
        markdown_text("%s", means[layout][1]);
        for (size_t type = 0; type < 4; type++)
            markdown_value(tables_find(r, 0, "gemm_%s_%s", types[type], means[layout][0])->value,
                           "");
        markdown_end_row();
    }
}

static void print_adam(const run *r)
{
    for (size_t i = 0; i < r->count; i++) {
        const kept_figure *event = &r->figures[i];
        if (!after(event, "adam") || event->floor == 0 || strstr(event->name, "_paired"))
            continue;
        markdown_text("%s, %s%s", markdown_number(strtod(event->note, NULL)).text,
                      after(event, "adam_zipf") ? "Zipf" : "uniform",
                      strstr(event->name, "_repeats") ? " with all repeats" : "");
        const kept_figure *layouts[] = {event, tables_find(r, 0, "%s_paired", event->name)};
        markdown_value(event->floor, " µs");
        for (size_t layout = 0; layout < 2; layout++) {
            markdown_value(layouts[layout]->value, " µs");
            markdown_percent(event->floor, layouts[layout]->value);
        }
        markdown_end_row();
    }
}

static void print_wire(const run *r)
{
    static const char *const ways[] = {"exchange", "nccl", "nccl_beside_blocking"};
    for (size_t i = 0; i < r->count; i++) {
        const char *size = after(&r->figures[i], "exchange_");
        if (!size)
            continue;
        markdown_value(strtod(size, NULL), " MiB");
        for (size_t way = 0; way < 3; way++) {
            const kept_figure *rate = tables_find(r, 0, "%s_%s", ways[way], size);
            markdown_beside(rate->value, rate->peer);
        }
        markdown_end_row();
    }
}

static void print_growth(const run *r)
{
    static const char *const stages[] = {"build", "parse", "check"};
    for (size_t i = 0; i < 3; i++) {
        markdown_text("To %s", stages[i]);
        markdown_value(tables_find(r, 0, "%s_time_growth", stages[i])->value, " times");
        markdown_value(tables_find(r, 0, "%s_memory_growth", stages[i])->value, " times");
        markdown_end_row();
    }
}

void tables_of_kernels(tables *t)
{
    static const struct {
        const char *name, *title, *columns;
        int (*verb)(int argc, char **argv);
        void (*print)(const run *r);
    } kinds[] = {
        {"block", "One block", "Kernel | One launch | Its phases one by one | Floor", bench_block,
         print_block},
        {"sample", "Sampling, in µs", "Settings | 1 row | 16 rows | 64 rows", bench_sample,
         print_sampling},
        {"gemm", "Matrix products, in TFLOP/s (cuBLAS)", "M x N x K | bf16 | f16 | tf32 | f32",
         bench_gemm, print_products},
        {"adam", "Row-sparse Adam",
         "Entries | Floor | Event | Of the floor's rate | Paired | Of the floor's rate", bench_adam,
         print_adam},
        {"wire", "The wire, in GB/s",
         "Size | In-process exchange (a plain copy) | Over NCCL (bare, non-blocking) | Over NCCL "
         "(bare, blocking)",
         bench_wire, print_wire},
        {"emit", "The compiler", "Ten times the instructions take | Time | Memory", bench_emit,
         print_growth},
    };
    for (size_t i = 0; i < sizeof kinds / sizeof *kinds; i++) {
        run r = {0};
        if (!tables_wants(t, kinds[i].name))
            continue;
        tables_run(t, &r, kinds[i].verb, (const char *[]){NULL});
        markdown_table(kinds[i].title, kinds[i].columns);
        kinds[i].print(&r);
        (void)fflush(stdout);
        free(r.figures);
    }
}
