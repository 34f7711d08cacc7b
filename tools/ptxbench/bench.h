/* What ptxbench's verbs share: --device and --json, timing, the card's read rate, and reporting.
 *
 * A verb is `int bench_NAME(int argc, char **argv)`, declared below and listed in main.c. It calls
 * bench_parse, then bench_open if it needs a device, checks its result, times it, reports each
 * figure, and calls bench_close. Calls that return an int return an exit code, and have said why.
 */
#ifndef PTXGEN_TOOLS_BENCH_H
#define PTXGEN_TOOLS_BENCH_H

#include "tools/common/devices.h"
#include "tools/common/timing.h"

typedef struct bench_context {
    const char *device_name; /* from --device, or NULL */
    const char *split;       /* likewise */
    bool json;
    cli_devices devices; /* after bench_open */
    ptx_device *device;  /* the last of them */
    ptx_stream *stream;  /* the device's own */
    bool simulated;      /* the verb then takes small sizes */
    double read_rate;    /* bytes a second, after bench_read_rate */
} bench_context;

typedef struct bench_figure {
    const char *name;
    double value;
    const char *unit;
    double spread;         /* relative; 0 for none */
    double peer;           /* the peer's value in the same unit; 0 for none */
    const char *peer_name; /* "cuBLAS" */
    double floor;          /* the value at the hardware's limit, in the same unit; 0 for none */
    const char *note;      /* or NULL */
} bench_figure;

/* cli_parse, with --device and --json added. Sets up `bench`. Returns CLI_GO_ON to go on. */
int bench_parse(bench_context *bench, const cli_command *command, int argc, char **argv,
                cli_operands *operands);

/* The most of a list's numbers, of a step's sequences, and of a context's positions. */
enum { MOST_NUMBERS = 16, BENCH_COMPANY = 256, BENCH_POSITIONS = 1 << 24 };

typedef struct number_list {
    const char *text;
    uint32_t numbers[MOST_NUMBERS];
    size_t count;
} number_list;

/* Reads an option's `text`, which may be NULL. */
int bench_read_list(number_list *list, const char *flag, uint32_t least, uint32_t most);

/* Opens the device, and names the card on stderr. */
int bench_open(bench_context *bench);
/* The same for a verb that loads a model, which may have several. */
int bench_open_several(bench_context *bench);
void bench_close(bench_context *bench);

/* Sets bench->read_rate from a large reduction, and reports it, on the first call. */
int bench_read_rate(bench_context *bench);

/* Does, or queues on bench->stream, the work to be timed, once. */
typedef ptx_status (*bench_work)(void *user);

/* Both warm up with one batch, then take `samples` times of `batch` calls each, and give the
 * seconds of one call: by events on bench->stream, or by the host's clock. */
int bench_time_device(bench_context *bench, bench_work work, void *user, int samples, int batch,
                      timing_summary *seconds);
int bench_time_host(bench_work work, void *user, int samples, int batch, timing_summary *seconds);

/* One line on stdout, as text or JSON. */
void bench_report(const bench_context *bench, const bench_figure *figure);

/* Unless it is NULL, it gets the figures instead. */
extern void (*bench_listener)(const bench_figure *figure);
/* Enough decimals for four digits, with no exponent. */
int bench_decimals(double value);

/* The verbs. */
int bench_decode(int argc, char **argv);
int bench_prompt(int argc, char **argv);
int bench_serve(int argc, char **argv);
int bench_draft(int argc, char **argv);
int bench_soak(int argc, char **argv);
int bench_emit(int argc, char **argv);
int bench_sim(int argc, char **argv);
int bench_checks(int argc, char **argv);
int bench_block(int argc, char **argv);
int bench_gemm(int argc, char **argv);
int bench_wire(int argc, char **argv);
int bench_plan(int argc, char **argv);
int bench_adam(int argc, char **argv);
int bench_sample(int argc, char **argv);
int bench_tables(int argc, char **argv);

#endif
