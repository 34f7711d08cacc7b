/* The tables that have rows for each model. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "tables.h"
#include "tools/common/memory.h"

enum {
    COMPANY = 8 /* the sequences of a table of their own, which are also timed after a context */
};

typedef struct model_runs {
    const char *name;
    int name_length;
    run decode, rows, deep_rows, prompts[MOST_NUMBERS], serve, draft;
} model_runs;

/* ---- Running ---- */

static uint32_t middle_of(const number_list *list)
{
    return list->numbers[list->count / 2];
}

static void run_decode(tables *t, run *into, const char *path, const char *flag, const char *list,
                       const char *more)
{
    const char *words[] = {"--no-check", "--no-generate", flag, list, more, "--", path, NULL};
    tables_run(t, into, bench_decode, words + !t->unchecked);
}

static void run_model(tables *t, const char *path, model_runs *m)
{
    const char *slash = strrchr(path, '/');
    char number[16];
    m->name = slash ? slash + 1 : path;
    m->name_length = (int)strlen(m->name);
    if (m->name_length > 5 && strcmp(m->name + m->name_length - 5, ".gguf") == 0)
        m->name_length -= 5;
    (void)snprintf(number, sizeof number, "%" PRIu32, middle_of(&t->depths));
    if (tables_wants(t, "decode"))
        run_decode(t, &m->decode, path, "--depth", t->depths.text, "--rows=1");
    if (tables_wants(t, "rows")) {
        run_decode(t, &m->rows, path, "--sequences", t->sequences.text, "--verify=8");
        run_decode(t, &m->deep_rows, path, "--depth", number, "--sequences=8");
    }
    for (size_t i = 0; tables_wants(t, "prompt") && i < t->prompts.count; i++) {
        (void)snprintf(number, sizeof number, "%" PRIu32, t->prompts.numbers[i]);
        const char *words[] = {"--no-check", "--tokens", number, "--", path, NULL};
        tables_run(t, &m->prompts[i], bench_prompt, words + !t->unchecked);
    }
    if (tables_wants(t, "serve"))
        tables_run(t, &m->serve, bench_serve, (const char *[]){"--", path, NULL});
    if (tables_wants(t, "draft"))
        tables_run(t, &m->draft, bench_draft, (const char *[]){"--", path, NULL});
}

static void free_runs(model_runs *m)
{
    run *all[] = {&m->decode, &m->rows, &m->deep_rows, &m->serve, &m->draft};
    for (size_t i = 0; i < sizeof all / sizeof(run *); i++)
        free(all[i]->figures);
    for (size_t i = 0; i < MOST_NUMBERS; i++)
        free(m->prompts[i].figures);
}

/* ---- Rows ---- */

static void begin_row(const model_runs *m)
{
    markdown_text("%.*s", m->name_length, m->name);
}

static void print_decode(const tables *t, const model_runs *m)
{
    for (size_t i = 0; i < t->depths.count; i++) {
        const kept_figure *rate = tables_find(&m->decode, i, "decode");
        begin_row(m);
        markdown_text("%s",
                      t->depths.numbers[i] ? markdown_number(t->depths.numbers[i]).text : "short");
        markdown_value(rate->value, "");
        markdown_percent(rate->value, rate->floor);
        markdown_end_row();
    }
}

static void print_summary(const tables *t, const model_runs *m)
{
    const kept_figure *rate = tables_find(&m->decode, 0, "decode");
    begin_row(m);
    markdown_value(rate->value, "");
    markdown_percent(rate->value, rate->floor);
    markdown_value(tables_find(&m->decode, t->depths.count / 2, "decode")->value, "");
    markdown_value(tables_find(&m->prompts[t->prompts.count / 2], 0, "prompt")->value, "");
    markdown_end_row();
}

static void print_company(const tables *t, const model_runs *m)
{
    const kept_figure *step = tables_find(&m->rows, 0, "step_%d", COMPANY);
    (void)t;
    begin_row(m);
    markdown_value(step->value, "");
    markdown_percent(step->floor, step->value);
    markdown_value(tables_find(&m->rows, 0, "step_%d_host", COMPANY)->value, "");
    markdown_value(tables_find(&m->rows, 0, "step_%d_mapped", COMPANY)->value, "");
    markdown_end_row();
}

static void end_step(const run *r, const char *kind, uint32_t count)
{
    markdown_value(tables_find(r, 0, "%s_%" PRIu32, kind, count)->value, "");
    markdown_value(tables_find(r, 0, "%s_%" PRIu32 "_host", kind, count)->value, "");
    markdown_end_row();
}

static void print_steps(const tables *t, const model_runs *m)
{
    for (size_t i = 0; i < t->sequences.count; i++) {
        begin_row(m);
        markdown_value(t->sequences.numbers[i], "");
        end_step(&m->rows, "step", t->sequences.numbers[i]);
    }
    begin_row(m);
    markdown_text("%d tokens of one", COMPANY);
    end_step(&m->rows, "verify", COMPANY);
    begin_row(m);
    markdown_text("%d, after %s tokens each", COMPANY, markdown_number(middle_of(&t->depths)).text);
    end_step(&m->deep_rows, "step", COMPANY);
}

static void print_prompts(const tables *t, const model_runs *m)
{
    for (size_t i = 0; i < t->prompts.count; i++) {
        begin_row(m);
        markdown_value(t->prompts.numbers[i], "");
        markdown_value(tables_find(&m->prompts[i], 0, "prompt")->value, "");
        markdown_end_row();
    }
}

static void print_latency(const run *r, const char *name)
{
    const double median = tables_find(r, 0, "%s_p50", name)->value;
    if (median != 0)
        markdown_text("%s ms, %s ms", markdown_number(median).text,
                      markdown_number(tables_find(r, 0, "%s_p99", name)->value).text);
    else
        markdown_value(0, "");
}

static void print_serving(const tables *t, const model_runs *m)
{
    (void)t;
    begin_row(m);
    markdown_value(tables_find(&m->serve, 0, "serve")->value, " tok/s");
    print_latency(&m->serve, "first_token");
    print_latency(&m->serve, "between_tokens");
    markdown_value(tables_find(&m->serve, 0, "serve_idle")->value, "%");
    markdown_end_row();
}

static void print_speculation(const tables *t, const model_runs *m)
{
    (void)t;
    begin_row(m);
    markdown_value(tables_find(&m->draft, 0, "draft_none")->value, "");
    markdown_value(tables_find(&m->draft, 0, "draft_wrong")->value, "");
    markdown_value(tables_find(&m->draft, 0, "draft")->value, "");
    markdown_end_row();
}

void tables_of_models(tables *t, char *const *paths, size_t count)
{
    char summary[160];
    (void)snprintf(
        summary, sizeof summary, "Shape | One sequence | Of the floor | After %s | Prompt of %s",
        markdown_number(middle_of(&t->depths)).text, markdown_number(middle_of(&t->prompts)).text);
    const struct {
        const char *name, *title, *columns;
        void (*print)(const tables *t, const model_runs *m);
    } kinds[] = {
        {"decode", "Decode, in tok/s", "Shape | Context | ptxgen | Of the floor", print_decode},
        {"decode", "Each model, in tok/s", summary, print_summary},
        {"rows", "A step of 8 sequences, in ms",
         "Shape | On the device | Of that step's floor | Copied | Written", print_company},
        {"rows", "Many rows, in ms a step", "Shape | Sequences | On the device | On the host",
         print_steps},
        {"prompt", "Prompts, in tok/s", "Shape | Tokens | ptxgen", print_prompts},
        {"serve", "Serving",
         "Shape | Output | First token, p50 and p99 | Between tokens, p50 and p99 | The card is "
         "idle",
         print_serving},
        {"draft", "Speculation with synthetic drafters, in tok/s",
         "Shape | No drafter | Always wrong | Right 4 times in 5", print_speculation},
    };
    model_runs *models = memory_zeroed(count, sizeof *models);
    for (size_t i = 0; i < count; i++)
        run_model(t, paths[i], &models[i]);
    for (size_t kind = 0; kind < sizeof kinds / sizeof *kinds; kind++) {
        if (!tables_wants(t, kinds[kind].name))
            continue;
        markdown_table(kinds[kind].title, kinds[kind].columns);
        for (size_t i = 0; i < count; i++)
            kinds[kind].print(t, &models[i]);
    }
    for (size_t i = 0; i < count; i++)
        free_runs(&models[i]);
    free(models);
}
