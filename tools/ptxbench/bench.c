/* The part of ptxbench's frame that needs no device: options, the host's clock and the report. */
#include "tools/ptxbench/bench.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int bench_parse(bench_context *bench, const cli_command *command, int argc, char **argv,
                cli_operands *operands)
{
    *bench = (bench_context){0};
    const cli_option shared[] = {
        CLI_DEVICES_OPTION(&bench->device_name),
        CLI_SPLIT_OPTION(&bench->split),
        {"--json", NULL, "print each figure as a line of JSON", .flag = &bench->json},
        {0},
    };
    cli_command whole = *command;
    whole.shared_options = shared;
    return cli_parse(&whole, argc, argv, operands);
}

int bench_read_list(number_list *list, const char *flag, uint32_t least, uint32_t most)
{
    for (const char *at = list->text; at; list->count++) {
        char word[32];
        size_t length = strcspn(at, ",;");
        uint64_t number;
        (void)snprintf(word, sizeof word, "%.*s", (int)length, at);
        if (!cli_read_count(word, &number) || number < least || number > most ||
            list->count == MOST_NUMBERS)
            return cli_bad_usage("%s takes up to %d numbers from %u to %u, not '%s'", flag,
                                 MOST_NUMBERS, least, most, list->text);
        list->numbers[list->count] = (uint32_t)number;
        at = at[length] ? at + length + 1 : NULL;
    }
    return CLI_OK;
}

static ptx_status time_batches(bench_work work, void *user, int samples, int batch, double *times)
{
    for (int sample = 0; sample <= samples; sample++) {
        double start = timing_now();
        for (int call = 0; call < batch; call++) {
            ptx_status status = work(user);
            if (status != PTX_OK)
                return status;
        }
        times[sample] = (timing_now() - start) / batch;
    }
    return PTX_OK;
}

int bench_time_host(bench_work work, void *user, int samples, int batch, timing_summary *seconds)
{
    double *times = calloc((size_t)samples + 1, sizeof *times);
    if (!times)
        return cli_fail("out of memory");
    ptx_status status = time_batches(work, user, samples, batch, times);
    *seconds = timing_summarise(times + 1, (size_t)samples);
    free(times);
    CLI_TRY(status);
    return CLI_OK;
}

static void print_json_text(const char *key, const char *text)
{
    printf("\"%s\": \"", key);
    for (const unsigned char *c = (const unsigned char *)text; *c; c++) {
        if (*c == '"' || *c == '\\')
            printf("\\%c", *c);
        else if (*c < ' ')
            printf("\\u%04x", *c);
        else
            putchar(*c);
    }
    putchar('"');
}

static void print_json_number(const char *key, double value)
{
    if (isfinite(value))
        printf(", \"%s\": %.9g", key, value);
    else
        printf(", \"%s\": null", key);
}

static void print_json(const bench_figure *figure)
{
    putchar('{');
    print_json_text("name", figure->name);
    print_json_number("value", figure->value);
    printf(", ");
    print_json_text("unit", figure->unit);
    if (figure->spread != 0)
        print_json_number("spread", figure->spread);
    if (figure->peer != 0)
        print_json_number("peer", figure->peer);
    if (figure->floor != 0)
        print_json_number("floor", figure->floor);
    if (figure->note) {
        printf(", ");
        print_json_text("note", figure->note);
    }
    printf("}\n");
}

int bench_decimals(double value)
{
    if (!isfinite(value) || value == floor(value))
        return 0;
    return (int)fmax(0, fmin(9, 3 - floor(log10(fabs(value)))));
}

static void print_beside(const char *label, double other, double value)
{
    printf("  %s %.*f (x%.2f)", label, bench_decimals(other), other, value / other);
}

static void print_text(const bench_figure *figure)
{
    printf("%-32s %10.*f %-8s", figure->name, bench_decimals(figure->value), figure->value,
           figure->unit);
    if (figure->spread != 0)
        printf("  spread %.1f%%", 100 * figure->spread);
    if (figure->peer != 0)
        print_beside(figure->peer_name ? figure->peer_name : "peer", figure->peer, figure->value);
    if (figure->floor != 0)
        print_beside("floor", figure->floor, figure->value);
    if (figure->note)
        printf("  %s", figure->note);
    putchar('\n');
}

void (*bench_listener)(const bench_figure *figure);

void bench_report(const bench_context *bench, const bench_figure *figure)
{
    if (bench_listener)
        bench_listener(figure);
    else if (bench->json)
        print_json(figure);
    else
        print_text(figure);
    (void)fflush(stdout);
}
