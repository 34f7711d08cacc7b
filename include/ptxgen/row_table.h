/* A large bf16 embedding table that row-sparse Adam steps, one whole event a call.
 *
 *     ptx_row_table_options options;
 *     ptx_row_table_options_init(&options);
 *     options.rows = 10575360, options.dim = 768, options.max_entries = 400000;
 *     options.table = weights;
 *     ptx_row_table_new(device, &options, &table);
 *
 *     ptx_row_step step;
 *     ptx_row_step_init(&step);
 *     for (step.event = 1; step.event <= events; step.event++) {
 *         ptx_row_table_gather(table, stream, activations, rows, entries);
 *         ...
 *         ptx_row_table_step(table, stream, &step, rows, grad, entries);
 *     }
 *
 * An event brings entries, each a row number and a gradient row. A row's entries are summed in f32
 * in entry order, and the row is updated as adam_spec.h says. Its new bits depend on those
 * gradients and their order alone: not on other entries, on alignment, or on the run.
 *
 * Calls that take a stream queue their work there, and neither allocate nor wait, except
 * ptx_row_table_read_report. They can be captured. One that is refused has queued nothing. A table
 * serves one thread at a time, and its events must not overlap: keep them on one stream. */
#ifndef PTXGEN_ROW_TABLE_H
#define PTXGEN_ROW_TABLE_H

#include "adam_spec.h"
#include "device.h"

PTX_BEGIN_DECLS

typedef struct ptx_row_table ptx_row_table;

typedef struct ptx_row_table_options {
    size_t size;
    uint64_t rows;           /* 1 to 2^31 - 1 */
    uint32_t dim;            /* 1 to PTX_ADAM_MAX_DIM */
    uint32_t max_entries;    /* of one event, up to PTX_ADAM_MAX_ENTRIES; default 65,536 */
    uint32_t history_length; /* events run from 1 to one less than this; default 2^20 */
    uint32_t row_bits;       /* 32 (default) or 64: row numbers are i32 or i64 */
    uint32_t grad_type;      /* a ptx_grad_type; default PTX_GRAD_BF16 */
    uint32_t stochastic;     /* 1: weights round up or down at random, without bias */
    uint64_t seed;           /* the random bits are a function of seed, event, row and column */
    uint64_t first_row;      /* added to the row there, so that a shard rounds like the whole */

    /* The caller's memory, each aligned to its element. The table allocates each that is 0, and
     * fills it as shown. The first four are all that a checkpoint needs. */
    ptx_devptr table;      /* bf16 [rows, dim]; zeros */
    ptx_devptr moment;     /* f32 [rows]; zeros */
    ptx_devptr last_event; /* i32 [rows]; zeros */
    ptx_devptr history;    /* f32 [history_length]; ones, so that a skipped event decays nothing */
    ptx_devptr scratch;    /* see ptx_row_table_bytes; aligned to 16 bytes; may hold anything */

    /* 1: a row's moment and last event lie side by side, which makes an event a little faster.
     * `moment` then points to [rows] such pairs, and `last_event` is 0 or 4 bytes past it. */
    uint32_t paired;
    uint32_t reserved;
} ptx_row_table_options;

void ptx_row_table_options_init_sized(ptx_row_table_options *options, size_t size);
#define ptx_row_table_options_init(options)                                                        \
    ptx_row_table_options_init_sized(options, sizeof *(options))

/* The size of the scratch, which grows with max_entries and not with rows, and all that
 * ptx_row_table_new would allocate. Either pointer may be NULL. */
ptx_status ptx_row_table_bytes(const ptx_row_table_options *options, uint64_t *scratch_bytes,
                               uint64_t *allocated_bytes);

/* Compiles every kernel that the table will use, and waits until its memory is set. */
ptx_status ptx_row_table_new(ptx_device *device, const ptx_row_table_options *options,
                             ptx_row_table **table);
void ptx_row_table_free(ptx_row_table *table);

/* The options in force, with every address filled in. Owned by the table. */
const ptx_row_table_options *ptx_row_table_get_options(const ptx_row_table *table);

/* The scalars of one event. All must be finite. */
typedef struct ptx_row_step {
    size_t size;
    uint32_t event;  /* 0 < event < history_length, and rising from call to call; default 1 */
    float beta2;     /* 0 to 1; default 0.999 */
    float eps;       /* not negative; default 1e-8 */
    float step_size; /* default 1e-3 */
    float decay;     /* default 0 */
    float grad_mul;  /* default 1; fold 1/world in here */
    float sq_mul;    /* not negative; default 0.001, which is 1 - beta2; fold 1/world^2 in here */
    uint32_t reserved;
} ptx_row_step;

void ptx_row_step_init_sized(ptx_row_step *step, size_t size);
#define ptx_row_step_init(step) ptx_row_step_init_sized(step, sizeof *(step))

/* Runs one event and writes history[event]. `rows` holds `entries` row numbers, and `grad` is
 * [entries, dim]; neither is changed. A row number out of range changes nothing and is counted in
 * the report. With no entries, the event's beta2 is still recorded. An event that does not rise is
 * refused; in a graph's replay it changes nothing, and is counted in the report. */
ptx_status ptx_row_table_step(ptx_row_table *table, ptx_stream *stream, const ptx_row_step *step,
                              ptx_devptr rows, ptx_devptr grad, uint32_t entries);

/* Whether ptx_row_table_step would take this step with so many entries. Queues nothing. */
ptx_status ptx_row_table_check_step(const ptx_row_table *table, const ptx_row_step *step,
                                    uint32_t entries);

/* ptx_row_table_step in two halves, for graphs: capture `apply` once, and call `stage` on the
 * graph's stream before each replay. Staging puts the scalars in device memory, and an apply uses
 * them up: one that finds none staged changes nothing and is counted in the report. */
ptx_status ptx_row_table_stage(ptx_row_table *table, ptx_stream *stream, const ptx_row_step *step);
ptx_status ptx_row_table_apply(ptx_row_table *table, ptx_stream *stream, ptx_devptr rows,
                               ptx_devptr grad, uint32_t entries);

/* Says that the table's four arrays now hold a checkpoint that was taken after `event`, so that the
 * next event must rise from there. A table goes back only by this call. */
ptx_status ptx_row_table_restore(ptx_row_table *table, ptx_stream *stream, uint32_t event);

/* out[i] = table[rows[i]], bf16 [count, dim]. A row number out of range gives zeros. */
ptx_status ptx_row_table_gather(ptx_row_table *table, ptx_stream *stream, ptx_devptr out,
                                ptx_devptr rows, uint32_t count);

/* Replays the decay of these rows, which must not repeat, through `event`, which must have run,
 * and stamps them. A row that is current, or out of range, is left alone. */
ptx_status ptx_row_table_bring_current(ptx_row_table *table, ptx_stream *stream, uint32_t event,
                                       ptx_devptr rows, uint32_t count);

/* Totals since the table was made. */
typedef struct ptx_row_report {
    size_t size;
    uint64_t out_of_range; /* entries whose row number was */
    uint32_t event;        /* the last that ran; 0 for none */
    uint32_t unstaged;     /* applies that found no scalars */
    uint32_t repeated;     /* replays whose event did not rise, and which so changed nothing */
    uint32_t reserved;
} ptx_row_report;

/* Waits for the stream. */
ptx_status ptx_row_table_read_report_sized(ptx_row_table *table, ptx_stream *stream,
                                           ptx_row_report *report, size_t size);
#define ptx_row_table_read_report(table, stream, report)                                           \
    ptx_row_table_read_report_sized(table, stream, report, sizeof *(report))

PTX_END_DECLS

#endif
