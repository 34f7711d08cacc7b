/* The row table: its memory, the checks on an event, and the launches. */
#include <ptxgen/row_table.h>

#include <inttypes.h>
#include <math.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "event_plan.h"
#include "kernels_spec/common/warp.h"
#include "runtime/device/load_module.h"

enum { STAGE, OPEN, LINK, UPDATE, SPANS, CLOSE, GATHER, BRING_CURRENT, KERNEL_COUNT };
static const char *const kernel_names[KERNEL_COUNT] = {
    "stage_event",  "open_event",  "link_entries", "update_rows",
    "update_spans", "close_event", "gather_rows",  "bring_rows_current"};

enum { TABLE, MOMENT, LAST_EVENT, HISTORY, SCRATCH, ARRAY_COUNT };

/* The kernels around close_event ask for shared memory that they do not use, so that an SM need not
 * divide its L1 anew between them. */
enum { IDLE_SHARED_BYTES = 7 << 10 };

#define ONE_AS_BITS 0x3f800000U

struct ptx_row_table {
    ptx_device *device;
    ptx_row_table_options options;
    ptx_devptr owned[ARRAY_COUNT];
    ptx_program *program;
    ptx_entry *kernels[KERNEL_COUNT];
    _Atomic uint32_t *wants_spans; /* pinned; close_event may write it at any time */
    ptx_row_event_args args;       /* all but an event's own */
    uint32_t past_event;           /* the host knows that no event up to this one can run */
};

/* One array of a table's memory. */
typedef struct table_array {
    const char *name;
    ptx_devptr *address;
    uint64_t bytes;
    unsigned alignment;
} table_array;

static const ptx_row_table_options default_options = {.size = sizeof default_options,
                                                      .max_entries = 65536,
                                                      .history_length = 1 << 20,
                                                      .row_bits = 32};

static const ptx_row_step default_step = {.size = sizeof default_step,
                                          .event = 1,
                                          .beta2 = 0.999F,
                                          .eps = 1e-8F,
                                          .step_size = 1e-3F,
                                          .grad_mul = 1,
                                          .sq_mul = 1e-3F};

void ptx_row_table_options_init_sized(ptx_row_table_options *options, size_t size)
{
    ptx_write_struct(options, size, &default_options, sizeof default_options);
}

void ptx_row_step_init_sized(ptx_row_step *step, size_t size)
{
    ptx_write_struct(step, size, &default_step, sizeof default_step);
}

/* ---- Memory ---- */

static uint64_t take(uint64_t *cursor, uint64_t count, size_t element_bytes)
{
    uint64_t start = *cursor;
    *cursor += (count * element_bytes + 255) / 256 * 256;
    return start;
}

/* Cuts the scratch into its parts, and returns its size. */
static uint64_t lay_out_scratch(const ptx_row_table_options *o, ptx_row_event_args *args)
{
    uint64_t cursor = o->scratch, entries = o->max_entries;
    args->control = take(&cursor, 1, sizeof(ptx_row_control));
    args->claims = take(&cursor, entries * PTX_ROW_CLAIMS_PER_ENTRY, sizeof(uint32_t));
    args->links = take(&cursor, entries, sizeof(ptx_row_link));
    args->rooms = take(&cursor, entries, sizeof(uint32_t));
    args->order = take(&cursor, entries * PTX_ROW_ORDER_PER_ENTRY, sizeof(uint32_t));
    args->hot_rows = take(&cursor, entries / PTX_ROW_WARP_ENTRIES, sizeof(uint32_t));
    args->sums = take(&cursor, ptx_row_sum_rows(o), o->dim * sizeof(float));
    return cursor - o->scratch;
}

static void list_arrays(ptx_row_table_options *o, table_array arrays[ARRAY_COUNT])
{
    ptx_row_event_args parts;
    arrays[TABLE] = (table_array){"table", &o->table, o->rows * o->dim * 2, 2};
    arrays[MOMENT] =
        (table_array){"moment", &o->moment, o->rows * moment_pitch(o), moment_pitch(o)};
    arrays[LAST_EVENT] =
        (table_array){"last_event", &o->last_event, o->paired ? 0 : o->rows * 4, 4};
    arrays[HISTORY] = (table_array){"history", &o->history, (uint64_t)o->history_length * 4, 4};

    arrays[SCRATCH] = (table_array){"scratch", &o->scratch, lay_out_scratch(o, &parts), 16};
}

static ptx_status check_range(const char *call, const char *name, uint64_t value, uint64_t low,
                              uint64_t high)
{
    if (value >= low && value <= high)
        return PTX_OK;
    return PTX_FAIL(PTX_ERR_INVALID, "%s: %s is %" PRIu64 "; it must be %" PRIu64 " to %" PRIu64,
                    call, name, value, low, high);
}

static ptx_status check_aligned(const char *call, const char *name, ptx_devptr address,
                                unsigned alignment)
{
    if (address % alignment == 0)
        return PTX_OK;
    return PTX_FAIL(PTX_ERR_INVALID, "%s: %s is at 0x%" PRIx64 "; align it to %u bytes", call, name,
                    address, alignment);
}

static ptx_status read_options(const char *call, const ptx_row_table_options *given,
                               ptx_row_table_options *o, table_array arrays[ARRAY_COUNT])
{
    *o = default_options;
    PTX_TRY(ptx_read_struct(call, o, sizeof *o, given));
    PTX_TRY(check_range(call, "rows", o->rows, 1, INT32_MAX));
    PTX_TRY(check_range(call, "dim", o->dim, 1, PTX_ADAM_MAX_DIM));
    PTX_TRY(check_range(call, "max_entries", o->max_entries, 0, PTX_ADAM_MAX_ENTRIES));
    PTX_TRY(check_range(call, "history_length", o->history_length, 2, INT32_MAX));
    PTX_TRY(check_range(call, "grad_type", o->grad_type, PTX_GRAD_BF16, PTX_GRAD_F32));
    if (o->row_bits != 32 && o->row_bits != 64)
        return PTX_FAIL(PTX_ERR_INVALID, "%s: row_bits is %u; it must be 32 or 64", call,
                        o->row_bits);
    PTX_TRY(check_range(call, "paired", o->paired, 0, 1));
    if (o->paired && o->last_event && (!o->moment || o->last_event != o->moment + sizeof(float)))
        return PTX_FAIL(PTX_ERR_INVALID,
                        "%s: with paired, last_event must be 0 or lie 4 bytes past moment", call);
    list_arrays(o, arrays);
    for (int i = 0; i < ARRAY_COUNT; i++)
        PTX_TRY(check_aligned(call, arrays[i].name, *arrays[i].address, arrays[i].alignment));
    return PTX_OK;
}

ptx_status ptx_row_table_bytes(const ptx_row_table_options *options, uint64_t *scratch_bytes,
                               uint64_t *allocated_bytes)
{
    ptx_row_table_options o;
    table_array arrays[ARRAY_COUNT];
    PTX_TRY(read_options("ptx_row_table_bytes", options, &o, arrays));
    uint64_t allocated = 0;
    for (int i = 0; i < ARRAY_COUNT; i++)
        allocated += *arrays[i].address ? 0 : arrays[i].bytes;
    if (scratch_bytes)
        *scratch_bytes = arrays[SCRATCH].bytes;
    if (allocated_bytes)
        *allocated_bytes = allocated;
    return PTX_OK;
}

static ptx_status set_up_memory(ptx_row_table *t, const table_array arrays[ARRAY_COUNT])
{
    ptx_row_table_options *o = &t->options;
    ptx_stream *stream = ptx_device_stream(t->device);
    for (int i = 0; i < ARRAY_COUNT; i++) {
        if (*arrays[i].address || !arrays[i].bytes)
            continue;
        PTX_TRY(ptx_alloc(t->device, arrays[i].bytes, &t->owned[i]));
        *arrays[i].address = t->owned[i];
        if (i == HISTORY)
            PTX_TRY(ptx_fill32_async(stream, o->history, ONE_AS_BITS, o->history_length));
        else
            PTX_TRY(ptx_fill_async(stream, t->owned[i], 0, arrays[i].bytes));
    }
    if (o->paired)
        o->last_event = o->moment + sizeof(float);
    t->args = (ptx_row_event_args){.table = o->table,
                                   .moment = o->moment,
                                   .last_event = o->last_event,
                                   .history = o->history,
                                   .seed = o->seed,
                                   .first_row = o->first_row,
                                   .table_rows = (uint32_t)o->rows};
    lay_out_scratch(o, &t->args);
    void *pinned;
    PTX_TRY(ptx_alloc_host(t->device, sizeof *t->wants_spans, &pinned, &t->args.wants_spans));
    t->wants_spans = pinned;
    atomic_init(t->wants_spans, 0);
    t->args.plan.kept =
        t->owned[SCRATCH] ? ptx_row_kept_entries(ptx_device_get_info(t->device), o) : 0;
    PTX_TRY(
        ptx_fill_async(stream, t->args.claims, 0xff, (uint64_t)t->args.plan.kept * CLAIM_BYTES));
    if (!t->owned[SCRATCH]) /* the caller may still be using it, on another stream */
        PTX_TRY(ptx_device_sync(t->device));
    return ptx_fill(t->device, t->args.control, 0, sizeof(ptx_row_control));
}

/* ---- Making and freeing ---- */

static ptx_status load_kernels(ptx_row_table *t)
{
    const ptx_device_info *info = ptx_device_get_info(t->device);
    if (info->sm < 80)
        return PTX_FAIL(PTX_ERR_UNSUPPORTED, "the kernels need sm_80, and %s is %s", info->name,
                        info->target);
    ptx_adam_spec spec;
    ptx_adam_spec_init(&spec);
    spec.dim = t->options.dim;
    spec.row_bits = t->options.row_bits;
    spec.grad_type = t->options.grad_type;
    spec.stochastic = t->options.stochastic;
    spec.paired = t->options.paired;

    ptx_module *m = ptx_module_new(info->sm >= 90 ? "sm_90" : "sm_80");
    ptx_emit_row_event(m, &spec);
    ptx_emit_gather_rows(m, &spec);
    ptx_emit_bring_rows_current(m, &spec);
    ptx_status status = ptx_load_module(t->device, m, &t->program);
    ptx_module_free(m);
    for (int i = 0; i < KERNEL_COUNT && status == PTX_OK; i++)
        status = ptx_program_entry(t->program, kernel_names[i], &t->kernels[i]);
    return status;
}

static ptx_status set_up(const char *call, ptx_row_table *t, const ptx_row_table_options *options)
{
    table_array arrays[ARRAY_COUNT];
    PTX_TRY(read_options(call, options, &t->options, arrays));
    /* A program built on an earlier header may copy these into its shorter struct. */
    t->options.size = least((uint32_t)options->size, sizeof t->options);
    ptx_status status = load_kernels(t);
    if (status == PTX_OK)
        status = set_up_memory(t, arrays);
    return ptx_blame(call, status);
}

ptx_status ptx_row_table_new(ptx_device *device, const ptx_row_table_options *options,
                             ptx_row_table **table)
{
    const char *call = "ptx_row_table_new";
    if (table)
        *table = NULL;
    if (!device || !table)
        return PTX_FAIL(PTX_ERR_INVALID, "%s: %s is NULL", call, device ? "table" : "device");
    ptx_row_table *t = calloc(1, sizeof *t);
    if (!t)
        return PTX_FAIL(PTX_ERR_NO_MEMORY, "%s: out of host memory", call);
    t->device = device;
    ptx_status status = set_up(call, t, options);
    if (status == PTX_OK)
        *table = t;
    else
        ptx_row_table_free(t);
    return status;
}

void ptx_row_table_free(ptx_row_table *table)
{
    if (!table)
        return;
    for (int i = 0; i < ARRAY_COUNT; i++)
        ptx_free(table->device, table->owned[i]);
    ptx_free_host(table->device, (void *)table->wants_spans);
    ptx_program_free(table->program);
    free(table);
}

const ptx_row_table_options *ptx_row_table_get_options(const ptx_row_table *table)
{
    return table ? &table->options : NULL;
}

/* ---- Checks on a call ---- */

static ptx_status check_handles(const char *call, const ptx_row_table *t, const ptx_stream *stream)
{
    if (!t || !stream)
        return PTX_FAIL(PTX_ERR_INVALID, "%s: the %s is NULL", call, t ? "stream" : "table");
    if (ptx_stream_device(stream) != t->device)
        return PTX_FAIL(PTX_ERR_INVALID, "%s: the stream is of another device than the table",
                        call);
    return PTX_OK;
}

static ptx_status check_array(const char *call, const char *name, ptx_devptr address,
                              unsigned element_bytes, uint32_t count)
{
    if (count > 0 && !address)
        return PTX_FAIL(PTX_ERR_INVALID, "%s: %s is 0, with %u entries", call, name, count);
    return check_aligned(call, name, address, element_bytes);
}

static ptx_status check_rows(const char *call, const ptx_row_table *t, const ptx_stream *stream,
                             ptx_devptr rows, uint32_t count)
{
    PTX_TRY(check_handles(call, t, stream));
    PTX_TRY(check_range(call, "the number of entries", count, 0, INT32_MAX));
    return check_array(call, "rows", rows, t->options.row_bits / 8, count);
}

static ptx_status check_event(const char *call, const ptx_row_table *t, uint32_t event)
{
    if (event > 0 && event < t->options.history_length)
        return PTX_OK;
    return PTX_FAIL(PTX_ERR_INVALID, "%s: event %u is outside 0 < event < history_length, %u", call,
                    event, t->options.history_length);
}

static ptx_status check_entries(const char *call, const ptx_row_table *t, uint32_t entries)
{
    if (entries <= t->options.max_entries)
        return PTX_OK;
    return PTX_FAIL(PTX_ERR_LIMIT, "%s: %u entries are more than the table's max_entries, %u", call,
                    entries, t->options.max_entries);
}

static ptx_status read_step(const char *call, const ptx_row_table *t, const ptx_row_step *given,
                            ptx_row_scalars *scalars)
{
    ptx_row_step s = default_step;
    if (!given)
        return PTX_FAIL(PTX_ERR_INVALID, "%s: the step is NULL", call);
    PTX_TRY(ptx_read_struct(call, &s, sizeof s, given));
    PTX_TRY(check_event(call, t, s.event));
    if (s.event <= t->past_event)
        return PTX_FAIL(PTX_ERR_INVALID,
                        "%s: event %u does not rise above %u; to go back to a checkpoint, call "
                        "ptx_row_table_restore",
                        call, s.event, t->past_event);
    const struct {
        const char *name, *rule;
        float value;
        bool in_range;
    } fields[] = {{"beta2", "0 to 1", s.beta2, s.beta2 >= 0 && s.beta2 <= 1},
                  {"eps", "finite and not negative", s.eps, s.eps >= 0},
                  {"step_size", "finite", s.step_size, true},
                  {"decay", "finite", s.decay, true},
                  {"grad_mul", "finite", s.grad_mul, true},
                  {"sq_mul", "finite and not negative", s.sq_mul, s.sq_mul >= 0}};
    for (size_t i = 0; i < sizeof fields / sizeof *fields; i++)
        if (!isfinite(fields[i].value) || !fields[i].in_range)
            return PTX_FAIL(PTX_ERR_INVALID, "%s: %s must be %s", call, fields[i].name,
                            fields[i].rule);
    *scalars =
        (ptx_row_scalars){s.event, s.beta2, s.eps, s.step_size, s.decay, s.grad_mul, s.sq_mul, 0};
    return PTX_OK;
}

ptx_status ptx_row_table_check_step(const ptx_row_table *table, const ptx_row_step *step,
                                    uint32_t entries)
{
    const char *call = "ptx_row_table_check_step";
    ptx_row_scalars scalars;
    if (!table)
        return PTX_FAIL(PTX_ERR_INVALID, "%s: the table is NULL", call);
    PTX_TRY(read_step(call, table, step, &scalars));
    return check_entries(call, table, entries);
}

/* ---- Launches ---- */

static ptx_status launch(ptx_row_table *t, ptx_stream *stream, int kernel, uint32_t blocks,
                         uint32_t threads, const void *args, size_t bytes)
{
    if (blocks == 0)
        return PTX_OK;
    ptx_launch shape;
    ptx_launch_init(&shape);
    shape.grid[0] = blocks;
    shape.block[0] = threads;
    shape.dependent = kernel >= OPEN && kernel <= CLOSE;
    shape.shared_bytes = kernel >= LINK && kernel < CLOSE ? IDLE_SHARED_BYTES : 0;
    return ptx_launch_kernel(stream, t->kernels[kernel], &shape, args, bytes);
}

static ptx_status launch_step(ptx_row_table *t, ptx_stream *stream, int kernel,
                              const ptx_row_event_args *args)
{
    const ptx_device_info *device = ptx_device_get_info(t->device);
    const ptx_row_plan *plan = &args->plan;
    const uint32_t turns = plan->stretch << plan->stretch_bits;
    const uint32_t blocks[] = {
        [OPEN] = 2 * device->sm_count,
        [LINK] = plan->seers + round_up(args->entries, 32) / PTX_ROW_ENTRY_THREADS + 1,
        [UPDATE] = plan->seers + turns / PTX_ROW_UPDATE_WARPS,
        [SPANS] = plan->seers + round_up(ceil_div(turns, PTX_ROW_SPAN), PTX_ROW_SPANS_ABREAST),
        [CLOSE] = ptx_row_closers(device, &t->options, args->entries)};
    return launch(t, stream, kernel, blocks[kernel],
                  kernel == UPDATE || kernel == SPANS ? PTX_ROW_UPDATE_WARPS * 32
                                                      : PTX_ROW_ENTRY_THREADS,
                  args, sizeof *args);
}

/* `scalars` is NULL for the staged ones. */
static ptx_status run_event(const char *call, ptx_row_table *t, ptx_stream *stream,
                            const ptx_row_scalars *scalars, ptx_devptr rows, ptx_devptr grad,
                            uint32_t entries)
{
    PTX_TRY(check_rows(call, t, stream, rows, entries));
    PTX_TRY(check_entries(call, t, entries));
    PTX_TRY(check_array(call, "grad", grad, grad_bytes(&t->options), entries));
    ptx_row_event_args args = t->args;
    args.rows = rows;
    args.grad = grad;
    args.entries = entries;
    if (scalars)
        args.scalars = *scalars;
    ptx_row_plan_event(ptx_device_get_info(t->device), &t->options, entries,
                       atomic_load_explicit(t->wants_spans, memory_order_relaxed), &args.plan);

    if (entries > args.plan.kept)
        PTX_TRY(launch_step(t, stream, OPEN, &args));
    PTX_TRY(launch_step(t, stream, LINK, &args));
    ptx_status status = launch_step(t, stream, args.plan.has_spans ? SPANS : UPDATE, &args);
    if (status == PTX_OK)
        status = launch_step(t, stream, CLOSE, &args);
    if (status != PTX_OK) { /* the next event may count on a clear scratch */
        args.entries = most(entries, args.plan.kept);
        args.plan.kept = 0;
        (void)launch_step(t, stream, OPEN, &args);
    }
    return status;
}

/* What is captured may run any number of times, or never. The device then keeps count. */
static ptx_status note_past_event(ptx_row_table *t, ptx_stream *stream, uint32_t event)
{
    bool is_captured;
    PTX_TRY(ptx_stream_is_capturing(stream, &is_captured));
    t->past_event = is_captured ? t->past_event : event;
    return PTX_OK;
}

ptx_status ptx_row_table_step(ptx_row_table *table, ptx_stream *stream, const ptx_row_step *step,
                              ptx_devptr rows, ptx_devptr grad, uint32_t entries)
{
    const char *call = "ptx_row_table_step";
    ptx_row_scalars scalars;
    PTX_TRY(check_handles(call, table, stream));
    PTX_TRY(read_step(call, table, step, &scalars));
    PTX_TRY(run_event(call, table, stream, &scalars, rows, grad, entries));
    return note_past_event(table, stream, scalars.event);
}

ptx_status ptx_row_table_stage(ptx_row_table *table, ptx_stream *stream, const ptx_row_step *step)
{
    const char *call = "ptx_row_table_stage";
    PTX_TRY(check_handles(call, table, stream));
    ptx_row_event_args args = table->args;
    PTX_TRY(read_step(call, table, step, &args.scalars));
    PTX_TRY(launch(table, stream, STAGE, 1, 1, &args, sizeof args));
    return note_past_event(table, stream, args.scalars.event - 1); /* it may be staged anew */
}

ptx_status ptx_row_table_restore(ptx_row_table *table, ptx_stream *stream, uint32_t event)
{
    const char *call = "ptx_row_table_restore";
    PTX_TRY(check_handles(call, table, stream));
    PTX_TRY(check_range(call, "event", event, 0, table->options.history_length - 1));
    const ptx_devptr control = table->args.control;
    PTX_TRY(ptx_fill32_async(stream, control + offsetof(ptx_row_control, staged.event), 0, 1));
    PTX_TRY(ptx_fill32_async(stream, control + offsetof(ptx_row_control, newest_event), event, 1));
    table->past_event = event;
    return PTX_OK;
}

ptx_status ptx_row_table_apply(ptx_row_table *table, ptx_stream *stream, ptx_devptr rows,
                               ptx_devptr grad, uint32_t entries)
{
    return run_event("ptx_row_table_apply", table, stream, NULL, rows, grad, entries);
}

ptx_status ptx_row_table_gather(ptx_row_table *table, ptx_stream *stream, ptx_devptr out,
                                ptx_devptr rows, uint32_t count)
{
    const char *call = "ptx_row_table_gather";
    PTX_TRY(check_rows(call, table, stream, rows, count));
    PTX_TRY(check_array(call, "out", out, 2, count));
    struct {
        ptx_devptr out, table, rows;
        uint32_t entries, table_rows;
    } args = {out, table->args.table, rows, count, table->args.table_rows};
    return launch(table, stream, GATHER, ceil_div(count, PTX_ROW_ENTRY_THREADS / 32),
                  PTX_ROW_ENTRY_THREADS, &args, sizeof args);
}

ptx_status ptx_row_table_bring_current(ptx_row_table *table, ptx_stream *stream, uint32_t event,
                                       ptx_devptr rows, uint32_t count)
{
    const char *call = "ptx_row_table_bring_current";
    PTX_TRY(check_rows(call, table, stream, rows, count));
    PTX_TRY(check_event(call, table, event));
    const ptx_row_event_args *own = &table->args;
    struct {
        ptx_devptr moment, last_event, history, rows;
        uint32_t entries, table_rows, event, padding;
    } args = {own->moment, own->last_event, own->history, rows, count, own->table_rows, event, 0};
    return launch(table, stream, BRING_CURRENT, ceil_div(count, PTX_ROW_ENTRY_THREADS),
                  PTX_ROW_ENTRY_THREADS, &args, sizeof args);
}

ptx_status ptx_row_table_read_report_sized(ptx_row_table *table, ptx_stream *stream,
                                           ptx_row_report *report, size_t size)
{
    const char *call = "ptx_row_table_read_report";
    PTX_TRY(check_handles(call, table, stream));
    if (!report)
        return PTX_FAIL(PTX_ERR_INVALID, "%s: the report is NULL", call);
    ptx_row_control control;
    PTX_TRY(ptx_stream_sync(stream));
    PTX_TRY(ptx_download_async(stream, &control, table->args.control, sizeof control));
    PTX_TRY(ptx_stream_sync(stream));
    ptx_row_report whole = {sizeof whole,     control.out_of_range, control.newest_event,
                            control.unstaged, control.repeated,     0};
    ptx_write_struct(report, size, &whole, sizeof whole);
    return PTX_OK;
}
