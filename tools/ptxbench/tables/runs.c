/* Runs another verb, and keeps its figures. */
#include <stdarg.h>
#include <string.h>

#include "tables.h"
#include "tools/common/memory.h"

enum { MOST_WORDS = 16 };

static run *listening;

static void keep(const bench_figure *figure)
{
    MEMORY_RESERVE(listening->figures, listening->room, listening->count + 1);
    kept_figure *kept = &listening->figures[listening->count++];
    *kept = (kept_figure){.value = figure->value, figure->peer, figure->floor};
    (void)snprintf(kept->name, sizeof kept->name, "%s", figure->name);
    (void)snprintf(kept->note, sizeof kept->note, "%s", figure->note ? figure->note : "");
}

void tables_run(tables *t, run *into, int (*verb)(int argc, char **argv), const char *const *words)
{
    char *argv[MOST_WORDS] = {"tables"};
    int count = 1;
    if (t->bench.device_name) {
        argv[count++] = "--device";
        argv[count++] = (char *)t->bench.device_name;
    }
    while (*words)
        argv[count++] = (char *)*words++;
    listening = into;
    bench_listener = keep;
    if (verb(count, argv) != CLI_OK)
        t->code = CLI_FAILED;
    bench_listener = NULL;
}

const kept_figure *tables_find(const run *r, size_t skipped, const char *format, ...)
{
    static const kept_figure missing;
    char name[sizeof missing.name];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(name, sizeof name, format, arguments);
    va_end(arguments);
    for (size_t i = 0; i < r->count; i++)
        if (strcmp(r->figures[i].name, name) == 0 && !skipped--)
            return &r->figures[i];
    return &missing;
}
