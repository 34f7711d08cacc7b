/* What the parts of ptxbench tables share: the figures of other verbs' runs, and Markdown. */
#ifndef PTXGEN_TOOLS_PTXBENCH_TABLES_H
#define PTXGEN_TOOLS_PTXBENCH_TABLES_H

#include "tools/ptxbench/bench.h"

/* ---- Runs (runs.c) ---- */

typedef struct kept_figure {
    char name[80], note[100];
    double value, peer, floor;
} kept_figure;

/* Start with {0}, and free `figures`. */
typedef struct run {
    kept_figure *figures;
    size_t count, room;
} run;

typedef struct tables {
    bench_context bench;
    number_list depths, sequences, prompts;
    const char *only;
    bool unchecked;
    int code; /* the worst of all runs */
} tables;

/* Appends a verb's figures to `into`, as far as it gets. The words end with NULL. */
void tables_run(tables *t, run *into, int (*verb)(int argc, char **argv), const char *const *words);
/* The figure of that name after `skipped` others; one that is missing is all zeros. */
const kept_figure *tables_find(const run *r, size_t skipped, const char *format, ...)
    PTX_PRINTF(3, 4);

/* ---- Markdown (markdown.c) ---- */

typedef struct number_text {
    char text[40];
} number_text;

/* At least three digits, with commas between thousands. */
number_text markdown_number(double value);
/* The columns' names have bars between them. */
void markdown_table(const char *title, const char *columns);
/* Each ends its cell. A value of 0 leaves it empty, and `other`, in brackets, out. */
void markdown_text(const char *format, ...) PTX_PRINTF(1, 2);
void markdown_value(double value, const char *unit);
void markdown_beside(double value, double other);
void markdown_percent(double part, double whole);
void markdown_end_row(void);

/* ---- The tables ---- */

bool tables_wants(const tables *t, const char *name);
void tables_of_models(tables *t, char *const *paths, size_t count); /* models.c */
void tables_of_kernels(tables *t);                                  /* kernels.c */

#endif
