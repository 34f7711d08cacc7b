#include "tools/ptxbench/decode_trace.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tools/common/cli.h"
#include "tools/common/file.h"
#include "tools/common/memory.h"

enum { MOST_KINDS = 64, NAME_BYTES = 64, EVENT_BYTES = 320 };

/* All the spans of one part of one phase. */
typedef struct span_kind {
    char name[NAME_BYTES];
    uint64_t spans, total_ns, longest_ns;
} span_kind;

typedef struct trace {
    byte_buffer json;
    span_kind kinds[MOST_KINDS];
    size_t kind_count;
    uint64_t end_ns;
} trace;

static void tally(trace *t, const char *name, uint64_t ns)
{
    size_t i = 0;
    while (i < t->kind_count && strcmp(t->kinds[i].name, name) != 0)
        i++;
    if (i == MOST_KINDS)
        return;
    span_kind *kind = &t->kinds[i];
    if (i == t->kind_count) {
        (void)snprintf(kind->name, sizeof kind->name, "%s", name);
        t->kind_count++;
    }
    kind->spans++;
    kind->total_ns += ns;
    kind->longest_ns = ns > kind->longest_ns ? ns : kind->longest_ns;
}

static void add_span(void *user, const ptx_trace_span *span)
{
    trace *t = user;
    char name[NAME_BYTES], event[EVENT_BYTES];
    uint64_t ns = span->end_ns > span->start_ns ? span->end_ns - span->start_ns : 0;
    (void)snprintf(name, sizeof name, "%s %s", span->phase, span->part);
    (void)snprintf(event, sizeof event,
                   ",\n{\"name\":\"%s\",\"cat\":\"%s\",\"ph\":\"X\",\"pid\":1,\"tid\":%" PRIu32
                   ",\"ts\":%.3f,\"dur\":%.3f,\"args\":{\"layer\":%" PRIu32 "}}",
                   name, span->part, span->block + 1, 1e-3 * (double)span->start_ns,
                   1e-3 * (double)ns, span->layer);
    buffer_append_text(&t->json, event);
    tally(t, name, ns);
    t->end_ns = span->end_ns > t->end_ns ? span->end_ns : t->end_ns;
}

static void name_tracks(trace *t, uint32_t blocks)
{
    buffer_append_text(&t->json, "{\"displayTimeUnit\":\"ns\",\"traceEvents\":[\n"
                                 "{\"name\":\"process_name\",\"ph\":\"M\",\"pid\":1,"
                                 "\"args\":{\"name\":\"decode\"}}");
    for (uint32_t block = 0; block < blocks; block++) {
        char event[EVENT_BYTES];
        (void)snprintf(event, sizeof event,
                       ",\n{\"name\":\"thread_name\",\"ph\":\"M\",\"pid\":1,\"tid\":%" PRIu32
                       ",\"args\":{\"name\":\"block %03" PRIu32 "\"}}",
                       block + 1, block);
        buffer_append_text(&t->json, event);
    }
}

static void print_summary(const trace *t, uint32_t blocks)
{
    (void)fprintf(stderr, "%-24s %10s %10s %12s\n", "microseconds", "mean", "longest",
                  "in a token");
    for (const span_kind *kind = t->kinds; kind < t->kinds + t->kind_count; kind++) {
        double total = 1e-3 * (double)kind->total_ns;
        (void)fprintf(stderr, "%-24s %10.2f %10.2f %12.1f\n", kind->name,
                      total / (double)kind->spans, 1e-3 * (double)kind->longest_ns, total / blocks);
    }
    (void)fprintf(stderr, "%-24s %34.1f\n", "the launch", 1e-3 * (double)t->end_ns);
}

int decode_trace_write(ptx_sequence *sequence, const char *path)
{
    uint32_t blocks = ptx_model_get_info(ptx_sequence_get_info(sequence)->model)->blocks;
    trace t = {0};
    name_tracks(&t, blocks);
    ptx_status status = ptx_sequence_trace(sequence, add_span, &t);
    buffer_append_text(&t.json, "\n]}\n");
    int code = status == PTX_OK ? file_write(path, t.json.bytes, t.json.length)
                                : cli_fail("%s", ptx_status_message());
    if (code == CLI_OK)
        print_summary(&t, blocks);
    free(t.json.bytes);
    return code;
}
