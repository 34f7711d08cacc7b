/* Whole events of row-sparse Adam, against the eager dense optimiser. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/table/event_plan.h"
#include "tests/reference/dense_adam.h"

typedef struct rig {
    ptx_device *device;
    ptx_stream *stream;
    ptx_row_table *table;
    const ptx_row_table_options *o;
    dense_adam dense;
    ptx_row_step step;
    test_rng rng;
    int64_t *rows;
    float *grad;
    ptx_devptr memory[3], device_rows, device_grad;
} rig;

static ptx_row_table_options options_of(uint64_t rows, uint32_t dim, uint32_t max_entries)
{
    ptx_row_table_options o;
    ptx_row_table_options_init(&o);
    o.rows = rows;
    o.dim = dim;
    o.max_entries = max_entries;
    o.history_length = 300;
    return o;
}

/* The table and the gradients start `skew` elements past an aligned address. */
static rig open_rig(ptx_device *device, ptx_row_table_options o, size_t skew)
{
    rig r = {device, ptx_device_stream(device), .rng = {o.dim}};
    r.dense = dense_adam_new((uint32_t)o.rows, o.dim, &r.rng);
    r.rows = test_zeroed(o.max_entries, sizeof *r.rows);
    r.grad = test_zeroed((size_t)o.max_entries * o.dim, sizeof *r.grad);
    o.table = (r.memory[0] = test_upload(device, NULL, (o.rows * o.dim + skew) * 2)) + skew * 2;
    r.device_rows = r.memory[1] = test_upload(device, NULL, (size_t)o.max_entries * 8);
    r.memory[2] = test_upload(device, NULL, ((size_t)o.max_entries * o.dim + skew) * 4);
    r.device_grad = r.memory[2] + skew * (o.grad_type == PTX_GRAD_F32 ? 4 : 2);
    assert_ok(ptx_upload(device, o.table, r.dense.weights, o.rows * o.dim * 2));
    assert_ok(ptx_row_table_new(device, &o, &r.table));
    r.o = ptx_row_table_get_options(r.table);
    ptx_row_step_init(&r.step);
    r.step.event = 0;
    return r;
}

static void close_rig(rig *r)
{
    ptx_row_table_free(r->table);
    for (size_t i = 0; i < COUNT_OF(r->memory); i++)
        ptx_free(r->device, r->memory[i]);
    dense_adam_free(&r->dense);
    free(r->rows);
    free(r->grad);
}

static void upload_rows(rig *r, uint32_t entries)
{
    char *bytes = test_zeroed(entries + 1, 8);
    for (size_t e = 0; e < entries; e++)
        memcpy(bytes + e * r->o->row_bits / 8, r->rows + e, r->o->row_bits / 8);
    assert_ok(ptx_upload(r->device, r->device_rows, bytes, (size_t)entries * 8));
    free(bytes);
}

/* Rounds the gradients to their type, uploads the entries, and steps the reference. */
static void prepare_event(rig *r, uint32_t entries)
{
    const size_t count = (size_t)entries * r->o->dim;
    const uint32_t type = r->o->grad_type;
    uint16_t *narrow = test_zeroed(count + 1, 2);
    for (size_t i = 0; type != PTX_GRAD_F32 && i < count; i++) {
        narrow[i] =
            type == PTX_GRAD_F16 ? half_from_double(r->grad[i]) : bf16_from_float(r->grad[i]);
        r->grad[i] = (type == PTX_GRAD_F16 ? half_to_float : bf16_to_float)(narrow[i]);
    }
    assert_ok(type == PTX_GRAD_F32 ? ptx_upload(r->device, r->device_grad, r->grad, count * 4)
                                   : ptx_upload(r->device, r->device_grad, narrow, count * 2));
    free(narrow);
    upload_rows(r, entries);
    r->step.event++;
    dense_adam_step(&r->dense, &r->step, r->rows, r->grad, entries);
}

static void run_event(rig *r, uint32_t entries)
{
    prepare_event(r, entries);
    assert_ok(
        ptx_row_table_step(r->table, r->stream, &r->step, r->device_rows, r->device_grad, entries));
}

static void draw_event(rig *r, uint32_t entries, uint64_t below)
{
    for (size_t e = 0; e < entries; e++)
        r->rows[e] = (int64_t)test_random_below(&r->rng, below);
    for (size_t i = 0; i < (size_t)entries * r->o->dim; i++)
        r->grad[i] = test_random_normal(&r->rng);
    r->step.beta2 = test_random_uniform(&r->rng, 0.9F, 1);
    r->step.step_size = test_random_uniform(&r->rng, 0.001F, 0.01F);
    r->step.decay = 0.01F;
    r->step.grad_mul = 0.5F;
    r->step.sq_mul = (1 - r->step.beta2) / 4;
}

static void compare_and_close(rig *r)
{
    for (uint32_t row = 0; row < r->o->rows; row++)
        r->rows[row] = row;
    upload_rows(r, (uint32_t)r->o->rows);
    assert_ok(ptx_row_table_bring_current(r->table, r->stream, r->step.event, r->device_rows,
                                          (uint32_t)r->o->rows));
    dense_adam_compare(&r->dense, r->device, r->o->table, r->o->moment, r->o->paired);
    close_rig(r);
}

TEST(two_hundred_events_equal_the_dense_optimiser_bit_for_bit)
{
    rig r = open_rig(test_device(), options_of(300, 40, 300), 0);
    for (int event = 0; event < 200; event++) {
        const uint32_t entries = event % 7 ? (uint32_t)test_random_below(&r.rng, 60) : 0;
        draw_event(&r, entries, event % 3 ? 300 : 10);
        run_event(&r, entries);
    }
    compare_and_close(&r);
}

TEST(a_row_replays_any_number_of_missed_events)
{
    const uint32_t missed[] = {0, 1, 3, 4, 5, 127, 128, 129, 256, 290};
    rig r = open_rig(test_device(), options_of(COUNT_OF(missed), 8, COUNT_OF(missed)), 0);
    for (uint32_t event = 1; event < 295; event++) {
        uint32_t entries = 0;
        draw_event(&r, COUNT_OF(missed), 1);
        for (size_t row = 0; row < COUNT_OF(missed); row++)
            if (event == 1 || event == missed[row] + 2)
                r.rows[entries++] = (int64_t)row;
        run_event(&r, entries);
    }
    compare_and_close(&r);
}

/* The entries are cut into stretches, of which the last are short or empty; in the larger table,
 * only from 16 on. With no repeats, the claims' searches are at their longest. */
TEST(any_number_of_entries_updates_each_row_once)
{
    enum { MOST = 300 };
    const uint32_t rows[] = {MOST, 4000};
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        rig r = open_rig(test_device(), options_of(rows[i], 8, rows[i]), 0);
        for (uint32_t entries = 1; entries <= MOST; entries += entries < 70 ? 1 : 23) {
            draw_event(&r, entries, 1);
            for (uint32_t e = 0; e < entries; e++)
                r.rows[e] = (7 * e + entries) % MOST;
            run_event(&r, entries);
        }
        compare_and_close(&r);
    }
}

TEST(any_dim_type_and_alignment)
{
    const uint32_t dims[] = {1, 2, 7, 8, 9, 255, 256, 264, 768, 1024, 1032, 1536, 2051};
    for (size_t turn = 0; turn < 4 * COUNT_OF(dims); turn++) {
        const size_t i = turn / 2;
        ptx_row_table_options o = options_of(9, dims[i / 2], 90);
        o.grad_type = i % 3;
        o.paired = turn % 2;
        o.row_bits = i % 4 < 2 ? 32 : 64;
        rig r = open_rig(test_device(), o, i % 2);
        for (uint32_t below = 9; below > 1; below /= 2) {
            draw_event(&r, below > 2 ? 12 : 90, below);
            run_event(&r, below > 2 ? 12 : 90);
        }
        compare_and_close(&r);
    }
}

TEST(any_order_of_warps_and_either_target_give_the_same_bits)
{
    const char *const names[] = {"sim:seed=1,checks=3", "sim:seed=2,sm=80"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        ptx_device *device;
        assert_ok(ptx_device_open(names[i], NULL, &device));
        rig r = open_rig(device, options_of(40, 16, 1200), 0);
        for (uint32_t below = 40; below; below /= 3) {
            draw_event(&r, 1200, below);
            run_event(&r, 1200);
        }
        compare_and_close(&r);
        ptx_device_close(device);
    }
}

TEST(one_row_can_have_a_hundred_thousand_entries)
{
    rig r = open_rig(test_device(), options_of(2, 8, 100000), 0);
    draw_event(&r, 100000, 1);
    run_event(&r, 100000);
    compare_and_close(&r);
}

/* Row i gets counts[i] entries, in random places. The other entries are out of range. */
static void draw_counts(rig *r, uint32_t entries, const uint32_t *counts, size_t rows)
{
    size_t e = 0;
    draw_event(r, entries, 1);
    for (size_t row = 0; row < rows; row++)
        for (uint32_t i = 0; i < counts[row]; i++)
            r->rows[e++] = (int64_t)row;
    while (e < entries)
        r->rows[e++] = -1;
    for (e = 1; e < entries; e++) {
        const size_t other = test_random_below(&r->rng, e + 1);
        const int64_t row = r->rows[e];
        r->rows[e] = r->rows[other];
        r->rows[other] = row;
    }
}

/* Past 32 entries a row is hot, and past 256 it is split: here into one part, into several with a
 * narrow last one, and into parts of more than one slice. */
TEST(hot_rows_of_any_size_and_width_are_summed_in_entry_order)
{
    const uint32_t counts[] = {32, 33, 63, 64, 65, 256, 257, 385}, dims[] = {5, 72, 300, 1100};
    const char *const devices[] = {NULL, "sim:seed=3,checks=3,sms=1"};
    for (size_t i = 0; i < COUNT_OF(dims) * COUNT_OF(devices); i++) {
        ptx_device *device = test_device();
        if (devices[i % 2])
            assert_ok(ptx_device_open(devices[i % 2], NULL, &device));
        ptx_row_table_options o = options_of(COUNT_OF(counts), dims[i / 2], 1200);
        o.grad_type = i % 3;
        rig r = open_rig(device, o, i / 2 % 2);
        for (int event = 0; event < 2; event++) {
            draw_counts(&r, 1200, counts, COUNT_OF(counts));
            run_event(&r, 1200);
        }
        compare_and_close(&r);
        if (devices[i % 2])
            ptx_device_close(device);
    }
}

/* A batch has 4,096 entries, and a window 65,536. The last row has none in the second window. */
TEST(a_hot_row_can_span_batches_and_windows)
{
    enum { WINDOW = 65536, ENTRIES = 2 * WINDOW + 5000 };
    const uint32_t counts[] = {40, 2048, 2049, 4096, 4097, 20000, 9000};
    const int64_t last = COUNT_OF(counts) - 1;
    ptx_row_table_options o = options_of(COUNT_OF(counts), 3, ENTRIES);
    o.grad_type = PTX_GRAD_F32;
    ptx_device *shuffled;
    assert_ok(ptx_device_open("sim:seed=5", NULL, &shuffled));
    for (int is_shuffled = 0; is_shuffled < 2; is_shuffled++) {
        rig r = open_rig(is_shuffled ? shuffled : test_device(), o, 0);
        draw_counts(&r, ENTRIES, counts, COUNT_OF(counts));
        for (size_t e = WINDOW; e < 2 * (size_t)WINDOW; e++)
            r.rows[e] = r.rows[e] == last ? -1 : r.rows[e];
        run_event(&r, ENTRIES);
        compare_and_close(&r);
    }
    ptx_device_close(shuffled);
}

TEST(an_event_can_split_as_many_rows_as_its_size_allows)
{
    enum { EACH = 257, MOST = (PTX_ROW_MOST_SPLITS + 1) * EACH };
    rig r = open_rig(test_device(), options_of(PTX_ROW_MOST_SPLITS + 1, 2, MOST), 0);
    for (uint32_t entries = MOST - EACH; entries <= MOST; entries += EACH) {
        draw_event(&r, entries, 1);
        for (uint32_t e = 0; e < entries; e++)
            r.rows[e] = e % (entries / EACH);
        run_event(&r, entries);
    }
    compare_and_close(&r);
}

TEST(the_scratch_has_sums_for_every_block_and_split_row)
{
    const ptx_device_info *device = ptx_device_get_info(test_device());
    const uint32_t dims[] = {1, 768, 40000, 1 << 21, PTX_ADAM_MAX_DIM},
                   sizes[] = {33, 256, 257, 514, 129 * 257, 1 << 20, PTX_ADAM_MAX_ENTRIES};
    for (size_t i = 0; i < COUNT_OF(dims) * COUNT_OF(sizes); i++) {
        const uint32_t entries = sizes[i % COUNT_OF(sizes)];
        const ptx_row_table_options o = options_of(9, dims[i / COUNT_OF(sizes)], entries);
        ptx_row_plan plan = {0};
        ptx_row_plan_event(device, &o, entries, false, &plan);
        const uint32_t splits = entries / (plan.split_rank + 1);
        assert_in_range(splits, 0, PTX_ROW_MOST_SPLITS);
        assert_in_range(ptx_row_closers(device, &o, entries), 1, ptx_row_sum_rows(&o) - splits);
    }
}

TEST(gradients_are_rushed_only_for_rows_neither_short_nor_long)
{
    ptx_device_info device = *ptx_device_get_info(test_device());
    device.sm = 90;
    device.sm_count = 132;
    device.l2_bytes = 50 << 20;
    const uint32_t dims[] = {256, 512, 768, 1024, 4096};
    for (size_t i = 0; i < COUNT_OF(dims); i++) {
        const ptx_row_table_options o = options_of(9, dims[i], 65536);
        ptx_row_plan plan = {0};
        ptx_row_plan_event(&device, &o, o.max_entries, false, &plan);
        assert_int_equal(plan.few_followers != 0, o.dim >= 512 && o.dim <= 1024);
    }
}

/* Small events find the scratch as the last one left it. The largest here clear it for themselves,
 * and drop their claims from L2. */
TEST(events_of_any_size_can_follow_each_other)
{
    enum { ROWS = 300 };
    const ptx_row_table_options huge = options_of(ROWS, 8, PTX_ADAM_MAX_ENTRIES);
    const uint32_t kept = ptx_row_kept_entries(ptx_device_get_info(test_device()), &huge),
                   sizes[] = {kept, kept + 1, 40, kept, kept * 3 / 2, 0, kept / 2, 33, kept};
    rig r = open_rig(test_device(), options_of(ROWS, 8, 2 * kept), 0);
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        draw_event(&r, sizes[i], ROWS);
        for (size_t e = i; e < sizes[i]; e += 2)
            r.rows[e] = e % 3 ? (int64_t)i : -1;
        run_event(&r, sizes[i]);
    }
    compare_and_close(&r);
}

/* An event is planned by the last one, so each mix runs by its own plan and by the other's. One
 * entry in ten pads, and one in fifty is out of range. */
TEST(events_with_many_and_with_few_repeats_can_follow_each_other)
{
    enum { ROWS = 40000, EVENTS = 16 };
    ptx_device *checked;
    assert_ok(ptx_device_open("sim:seed=4,checks=3", NULL, &checked));
    for (int is_checked = 0; is_checked < 2; is_checked++) {
        ptx_device *device = is_checked ? checked : test_device();
        const uint32_t wave = ptx_device_get_info(device)->sm_count * PTX_ROW_RESIDENT_WARPS,
                       rows = test_on_gpu() && !is_checked ? ROWS : ROWS / 10;
        rig r = open_rig(device, options_of(rows, 8, 2 * rows), 0);
        uint64_t out_of_range = 0;
        for (int event = 0; event < EVENTS; event++) {
            const bool repeats = event % 4 < 2;
            const uint32_t entries = wave + (uint32_t)test_random_below(&r.rng, rows / 2);
            draw_event(&r, entries, repeats ? entries / 8 : rows);
            for (uint32_t e = 0; e < entries; e++) {
                const uint64_t draw = test_random_below(&r.rng, 50);
                r.rows[e] = draw > 5 ? r.rows[e] : draw ? 0 : -1;
                out_of_range += !draw;
            }
            run_event(&r, entries);
        }
        ptx_row_report report;
        assert_ok(ptx_row_table_read_report(r.table, r.stream, &report));
        assert_int_equal(report.out_of_range, out_of_range);
        compare_and_close(&r);
    }
    ptx_device_close(checked);
}

/* A fault names its kernel. An event of 20 entries is too small to count. */
TEST(spans_are_taken_up_after_many_repeats_and_given_up_after_few)
{
    enum { ROWS = 5000, ENTRIES = 600 };
    const struct {
        uint32_t entries, below;
        const char *next;
    } seconds[] = {
        {ENTRIES, 50, "update_spans"}, {ENTRIES, ROWS, "update_rows"}, {20, ROWS, "update_spans"}};
    for (size_t i = 0; i < COUNT_OF(seconds); i++) {
        ptx_device *device = test_open_sim(90, 4);
        rig r = open_rig(device, options_of(ROWS, 8, ENTRIES), 0);
        draw_event(&r, ENTRIES, 50);
        run_event(&r, ENTRIES);
        draw_event(&r, seconds[i].entries, seconds[i].below);
        run_event(&r, seconds[i].entries);
        assert_ok(ptx_stream_sync(r.stream));
        r.step.event++;
        const ptx_devptr nowhere = 256;
        const ptx_status status =
            ptx_row_table_step(r.table, r.stream, &r.step, r.device_rows, nowhere, ENTRIES);
        assert_fails(status ? status : ptx_stream_sync(r.stream), PTX_ERR_FAULT, seconds[i].next);
        close_rig(&r);
        ptx_device_close(device);
    }
}

TEST(an_event_counts_on_nothing_in_the_callers_scratch)
{
    ptx_row_table_options o = options_of(20, 24, 100);
    uint64_t bytes;
    assert_ok(ptx_row_table_bytes(&o, &bytes, NULL));
    const ptx_devptr memory = test_upload(test_device(), NULL, bytes + 16);
    o.scratch = memory + 16;
    assert_ok(ptx_fill(test_device(), o.scratch, 0x5a, bytes));
    rig r = open_rig(test_device(), o, 0);
    for (uint32_t below = 20; below; below /= 2) {
        draw_event(&r, 100, below);
        run_event(&r, 100);
        assert_ok(ptx_fill_async(r.stream, o.scratch, 0, bytes));
    }
    compare_and_close(&r);
    ptx_free(test_device(), memory);
}

/* The one row is hot, so it changes only in the last launch. */
TEST(an_event_whose_launch_fails_can_be_run_again)
{
    ptx_device *device;
    assert_ok(ptx_device_open("sim:threads=1", NULL, &device));
    rig r = open_rig(device, options_of(4, 8, 40), 0);
    size_t failures = 0;
    for (;;) {
        draw_event(&r, 40, 1);
        prepare_event(&r, 40);
        test_fail_allocation(failures + 1);
        const ptx_status status =
            ptx_row_table_step(r.table, r.stream, &r.step, r.device_rows, r.device_grad, 40);
        test_fail_allocation(0);
        if (status == PTX_OK)
            break;
        failures++;
        assert_ok(ptx_row_table_restore(r.table, r.stream, r.step.event - 1));
        assert_ok(ptx_row_table_step(r.table, r.stream, &r.step, r.device_rows, r.device_grad, 40));
    }
    assert_true(failures >= 3);
    compare_and_close(&r);
    ptx_device_close(device);
}

/* What fails is an unstaged event, which changes no row. Its first entry leads a hot row; that of
 * the next event leads a chain, and must find no room. */
TEST(an_event_whose_launch_fails_leaves_no_room_behind)
{
    enum { ENTRIES = 40 };
    ptx_device *device;
    assert_ok(ptx_device_open("sim:threads=1", NULL, &device));
    rig r = open_rig(device, options_of(4, 8, ENTRIES), 0);
    size_t tries = 0;
    for (ptx_status status = PTX_ERR_NO_MEMORY; status != PTX_OK;) {
        draw_event(&r, ENTRIES, 1);
        upload_rows(&r, ENTRIES);
        test_fail_allocation(++tries);
        status = ptx_row_table_apply(r.table, r.stream, r.device_rows, r.device_grad, ENTRIES);
        test_fail_allocation(0);
        r.rows[0] = r.rows[1] = r.rows[31] = 1;
        run_event(&r, ENTRIES);
    }
    assert_true(tries > 3);
    compare_and_close(&r);
    ptx_device_close(device);
}

TEST(sums_are_in_f32_and_opposites_cancel)
{
    rig r = open_rig(test_device(), options_of(2, 1, 5), 0);
    const uint16_t before = r.dense.weights[1];
    memcpy(r.rows, (int64_t[]){0, 1, 0, 0, 1}, 5 * sizeof *r.rows);
    memcpy(r.grad, (float[]){256, 3, 1, 1, -3}, 5 * sizeof *r.grad);
    r.step.sq_mul = r.step.decay = 1;
    run_event(&r, 5);
    require(r.dense.moment[0] == 258 * 258 && r.dense.weights[1] == before);
    compare_and_close(&r);
}

TEST(a_row_out_of_range_changes_nothing_and_is_counted)
{
    ptx_row_table_options o = options_of(4, 8, 6);
    o.row_bits = 64;
    rig r = open_rig(test_device(), o, 0);
    draw_event(&r, 6, 4);
    memcpy(r.rows, (int64_t[]){-1, 4, 2, INT64_C(1) << 32, INT64_MIN, 2}, 6 * sizeof *r.rows);
    run_event(&r, 6);
    ptx_row_report report;
    assert_ok(ptx_row_table_read_report(r.table, r.stream, &report));
    assert_int_equal(report.out_of_range, 4);
    assert_int_equal(report.event, 1);

    assert_ok(ptx_row_table_gather(r.table, r.stream, r.device_grad, r.device_rows, 3));
    uint16_t *gathered = test_download(r.device, r.device_grad, 48);
    assert_memory_equal(gathered, (uint16_t[16]){0}, 32);
    assert_memory_equal(gathered + 16, r.dense.weights + 16, 16);
    free(gathered);
    compare_and_close(&r);
}

TEST(what_cannot_be_run_is_refused)
{
    ptx_row_table *table;
    const ptx_row_table_options huge = options_of(UINT64_C(1) << 31, 8, 1),
                                flat = options_of(1, 0, 1);
    assert_fails(ptx_row_table_new(test_device(), &huge, &table), PTX_ERR_INVALID,
                 "rows is 2147483648");
    assert_fails(ptx_row_table_new(test_device(), &flat, &table), PTX_ERR_INVALID, "dim");
    ptx_row_table_options paired = options_of(4, 8, 6);
    paired.paired = 2;
    assert_fails(ptx_row_table_bytes(&paired, NULL, NULL), PTX_ERR_INVALID, "paired is 2");
    paired.paired = 1;
    paired.last_event = 4;
    assert_fails(ptx_row_table_bytes(&paired, NULL, NULL), PTX_ERR_INVALID, "4 bytes past moment");
    paired.moment = 64;
    assert_fails(ptx_row_table_bytes(&paired, NULL, NULL), PTX_ERR_INVALID, "4 bytes past moment");
    rig r = open_rig(test_device(), options_of(4, 8, 6), 0);
    for (r.step.event = 0; r.step.event <= 300; r.step.event += 300)
        assert_fails(
            ptx_row_table_step(r.table, r.stream, &r.step, r.device_rows, r.device_grad, 1),
            PTX_ERR_INVALID, "history_length");
    r.step.event = 299;
    assert_fails(ptx_row_table_step(r.table, r.stream, &r.step, r.device_rows, r.device_grad, 7),
                 PTX_ERR_LIMIT, "max_entries");
    r.step.eps = NAN;
    assert_fails(ptx_row_table_step(r.table, r.stream, &r.step, r.device_rows, r.device_grad, 1),
                 PTX_ERR_INVALID, "eps");
    compare_and_close(&r);
}

TEST(options_from_before_paired_come_back_in_their_own_size)
{
    ptx_row_table_options o = options_of(4, 8, 6);
    o.size = offsetof(ptx_row_table_options, paired);
    o.paired = 7;
    rig r = open_rig(test_device(), o, 0);
    assert_int_equal(r.o->size, o.size);
    assert_int_equal(r.o->paired, 0);
    draw_event(&r, 6, 4);
    run_event(&r, 6);
    compare_and_close(&r);
}

TEST(a_graph_replays_with_new_scalars)
{
    rig r = open_rig(test_device(), options_of(20, 24, 50), 0);
    ptx_graph *graph;
    assert_ok(ptx_capture_begin(r.stream));
    assert_ok(ptx_row_table_apply(r.table, r.stream, r.device_rows, r.device_grad, 50));
    assert_ok(ptx_capture_end(r.stream, &graph));
    for (int event = 0; event < 5; event++) {
        draw_event(&r, 50, event ? 20 : 1);
        prepare_event(&r, 50);
        assert_ok(ptx_row_table_stage(r.table, r.stream, &r.step));
        assert_ok(ptx_graph_launch(graph, r.stream));
    }
    assert_ok(ptx_graph_launch(graph, r.stream));
    ptx_row_report report;
    assert_ok(ptx_row_table_read_report(r.table, r.stream, &report));
    assert_int_equal(report.unstaged, 1);
    ptx_graph_free(graph);
    compare_and_close(&r);
}

TEST(an_event_that_does_not_rise_changes_nothing)
{
    rig r = open_rig(test_device(), options_of(20, 24, 50), 0);
    ptx_graph *graph;
    ptx_row_report report;
    draw_event(&r, 50, 20);
    run_event(&r, 50);
    run_event(&r, 50);
    ptx_row_step old = r.step;
    for (; old.event; old.event--) {
        assert_fails(ptx_row_table_step(r.table, r.stream, &old, r.device_rows, r.device_grad, 50),
                     PTX_ERR_INVALID, "does not rise above 2");
        assert_fails(ptx_row_table_stage(r.table, r.stream, &old), PTX_ERR_INVALID,
                     "does not rise");
    }
    memset(r.rows, 0, 40 * sizeof *r.rows);
    prepare_event(&r, 50);
    assert_ok(ptx_capture_begin(r.stream));
    assert_ok(ptx_row_table_step(r.table, r.stream, &r.step, r.device_rows, r.device_grad, 50));
    assert_ok(ptx_capture_end(r.stream, &graph));
    for (int replay = 0; replay < 3; replay++)
        assert_ok(ptx_graph_launch(graph, r.stream));
    assert_ok(ptx_row_table_read_report(r.table, r.stream, &report));
    assert_true(report.event == 3 && report.repeated == 2 && report.unstaged == 0);
    ptx_graph_free(graph);
    draw_event(&r, 50, 20);
    run_event(&r, 50);
    compare_and_close(&r);
}

TEST(a_table_goes_back_to_a_checkpoint)
{
    rig r = open_rig(test_device(), options_of(20, 24, 50), 0);
    const ptx_devptr arrays[] = {r.o->table, r.o->moment, r.o->last_event, r.o->history};
    const size_t bytes[] = {960, 80, 80, 1200};
    void *saved[4];
    draw_event(&r, 50, 20);
    run_event(&r, 50);
    for (size_t i = 0; i < 4; i++)
        saved[i] = test_download(r.device, arrays[i], bytes[i]);
    ptx_row_step lost = r.step;
    lost.event = 9;
    assert_ok(ptx_row_table_step(r.table, r.stream, &lost, r.device_rows, r.device_grad, 50));
    for (size_t i = 0; i < 4; i++) {
        assert_ok(ptx_upload(r.device, arrays[i], saved[i], bytes[i]));
        free(saved[i]);
    }
    assert_ok(ptx_row_table_restore(r.table, r.stream, 1));
    assert_fails(ptx_row_table_check_step(r.table, &r.step, 1), PTX_ERR_INVALID, "above 1");
    run_event(&r, 50);
    compare_and_close(&r);
}

/* Makes the rig's table anew with the other layout, on the same weights and history. */
static void change_layout(rig *r, ptx_devptr state)
{
    ptx_row_table_options o = *r->o;
    const size_t bytes = o.rows * sizeof(uint32_t);
    uint32_t *moved = test_zeroed(2, bytes);
    for (size_t i = 0; i < 2 * o.rows; i++) {
        const size_t row = i / 2, apart = i % 2 * o.rows + row;
        const ptx_devptr from = (i % 2 ? o.last_event : o.moment) + row * (o.paired ? 8 : 4);
        assert_ok(ptx_download(r->device, moved + (o.paired ? apart : i), from, sizeof *moved));
    }
    assert_ok(ptx_upload(r->device, state, moved, 2 * bytes));
    free(moved);
    ptx_row_table_free(r->table);
    o.paired = !o.paired;
    o.moment = state;
    o.last_event = state + (o.paired ? 4 : bytes);
    o.scratch = 0;
    assert_ok(ptx_row_table_new(r->device, &o, &r->table));
    r->o = ptx_row_table_get_options(r->table);
    assert_ok(ptx_row_table_restore(r->table, r->stream, r->step.event));
}

TEST(a_checkpoint_moves_into_pairs_and_back)
{
    enum { ROWS = 50 };
    ptx_row_table_options o = options_of(ROWS, 24, ROWS);
    uint64_t bytes[2];
    for (uint32_t paired = 2; paired--;) {
        o.paired = paired;
        assert_ok(ptx_row_table_bytes(&o, NULL, &bytes[paired]));
    }
    assert_int_equal(bytes[0], bytes[1]);
    const ptx_devptr words = test_upload(test_device(), NULL, (size_t)ROWS * 8);
    o.history = test_upload(test_device(), NULL, o.history_length * sizeof(float));
    rig r = open_rig(test_device(), o, 0);
    for (int event = 1; event <= 12; event++) {
        draw_event(&r, 20, ROWS);
        run_event(&r, 20);
        if (event % 5 == 0)
            change_layout(&r, words);
    }
    compare_and_close(&r);
    ptx_free(test_device(), o.history);
    ptx_free(test_device(), words);
}

/* An event's kernels start early, and must still see what was queued just before them. */
TEST(events_and_copies_can_follow_each_other_with_no_wait)
{
    enum {
        EVENTS = 6,
        ENTRIES = 600,
        DIM = 8,
        ROW_BYTES = 4 * ENTRIES,
        GRAD_BYTES = 2 * DIM * ENTRIES
    };
    for (int is_captured = 0; is_captured < 2; is_captured++) {
        rig r = open_rig(test_device(), options_of(400, DIM, ENTRIES), 0);
        const ptx_devptr rows = test_upload(r.device, NULL, (size_t)EVENTS * ROW_BYTES),
                         grad = test_upload(r.device, NULL, (size_t)EVENTS * GRAD_BYTES);
        ptx_row_step steps[EVENTS];
        ptx_graph *graph = NULL;
        for (size_t i = 0; i < EVENTS; i++) {
            draw_event(&r, ENTRIES, i % 3 ? 400 : 9);
            prepare_event(&r, ENTRIES);
            steps[i] = r.step;
            assert_ok(ptx_copy_async(r.stream, rows + i * ROW_BYTES, r.device_rows, ROW_BYTES));
            assert_ok(ptx_copy_async(r.stream, grad + i * GRAD_BYTES, r.device_grad, GRAD_BYTES));
            assert_ok(ptx_stream_sync(r.stream));
        }
        if (is_captured)
            assert_ok(ptx_capture_begin(r.stream));
        for (size_t i = 0; i < EVENTS; i++) {
            if (i % 2)
                assert_ok(ptx_copy_async(r.stream, r.device_rows, rows + i * ROW_BYTES, ROW_BYTES));
            assert_ok(ptx_row_table_step(r.table, r.stream, &steps[i],
                                         i % 2 ? r.device_rows : rows + i * ROW_BYTES,
                                         grad + i * GRAD_BYTES, ENTRIES));
        }
        if (is_captured) {
            assert_ok(ptx_capture_end(r.stream, &graph));
            assert_ok(ptx_graph_launch(graph, r.stream));
        }
        assert_ok(ptx_stream_sync(r.stream));
        ptx_graph_free(graph);
        ptx_free(r.device, rows);
        ptx_free(r.device, grad);
        compare_and_close(&r);
    }
}

TEST(stochastic_rounding_moves_a_weight_of_one_by_small_steps)
{
    enum { DIM = 4096, EVENTS = 100 };
    uint16_t *results[3];
    for (int run = 0; run < 3; run++) {
        ptx_row_table_options o = options_of(1, DIM, 1);
        o.stochastic = 1;
        o.seed = (uint64_t)run / 2;
        rig r = open_rig(test_device(), o, 0);
        assert_ok(ptx_fill32_async(r.stream, r.o->table, 0x3F803F80, DIM / 2));
        for (size_t i = 0; i < DIM; i++)
            r.grad[i] = r.step.sq_mul = 1;
        r.step.beta2 = 0;
        r.step.step_size = 1e-4F;
        for (int event = 0; event < EVENTS; event++)
            run_event(&r, 1);
        results[run] = test_download(r.device, r.o->table, (size_t)DIM * 2);
        double mean = 0;
        for (size_t i = 0; i < DIM; i++)
            mean += bf16_to_float(results[run][i]) / DIM;
        require(fabs(mean - 0.99) < 5e-4);
        close_rig(&r);
    }
    assert_memory_equal(results[0], results[1], (size_t)DIM * 2);
    assert_memory_not_equal(results[0], results[2], (size_t)DIM * 2);
    for (int run = 0; run < 3; run++)
        free(results[run]);
}

TEST(rows_past_32_bit_offsets_update_and_no_other_does)
{
    enum { ROWS = 5600000, DIM = 768, AT_ONCE = 50000 };
    test_require_gpu();
    const ptx_row_table_options o = options_of(ROWS, DIM, 2);
    const int32_t rows[] = {2796203, 5592406};
    ptx_device *device = test_device();
    ptx_row_table *table;
    ptx_row_step step;
    ptx_row_step_init(&step);
    assert_ok(ptx_row_table_new(device, &o, &table));
    const ptx_devptr list = test_upload(device, rows, sizeof rows),
                     grad = test_upload(device, NULL, (size_t)4 * DIM);
    assert_ok(ptx_fill(device, grad, 0x3F, (size_t)4 * DIM));
    assert_ok(ptx_row_table_step(table, ptx_device_stream(device), &step, list, grad, 2));
    uint16_t *part = test_zeroed((size_t)AT_ONCE * DIM, 2);
    for (size_t first = 0; first < ROWS; first += AT_ONCE) {
        assert_ok(ptx_download(device, part,
                               ptx_row_table_get_options(table)->table + first * DIM * 2,
                               (size_t)AT_ONCE * DIM * 2));
        for (size_t row = first; row < first + AT_ONCE; row++) {
            int changed = 0;
            for (size_t i = 0; i < DIM; i++)
                changed += part[(row - first) * DIM + i] != 0;
            require(changed == ((int32_t)row == rows[0] || (int32_t)row == rows[1] ? DIM : 0));
        }
    }
    free(part);
    ptx_free(device, list);
    ptx_free(device, grad);
    ptx_row_table_free(table);
}
