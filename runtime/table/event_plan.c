#include "event_plan.h"

#include "kernels_spec/common/warp.h"

enum { ABREAST_BITS = 3, LEAST_SPLIT_RANK = 256, MOST_CLOSERS = 384, MOST_SUM_BYTES = 16 << 20 };

/* The warps of update_rows that are resident at once. */
static uint32_t wave_of(const ptx_device_info *device)
{
    return device->sm_count * PTX_ROW_RESIDENT_WARPS;
}

/* That spares the event a launch. But the claims may go to memory and back meanwhile, which for
 * more entries would take longer. */
uint32_t ptx_row_kept_entries(const ptx_device_info *device, const ptx_row_table_options *o)
{
    return least((uint32_t)(device->l2_bytes / 24 / CLAIM_BYTES), o->max_entries);
}

/* ---- Hot rows: each block of close_event has a row of sums, and so has each split row ---- */

static uint32_t fitting_sums(const ptx_row_table_options *o)
{
    return most(MOST_SUM_BYTES / (o->dim * sizeof(float)), 1);
}

static uint32_t most_splits(const ptx_row_table_options *o)
{
    return least(least(fitting_sums(o) / 2, o->max_entries / LEAST_SPLIT_RANK),
                 PTX_ROW_MOST_SPLITS);
}

static uint32_t most_closers(const ptx_row_table_options *o, uint32_t entries)
{
    return least(least(fitting_sums(o) - most_splits(o), entries / (PTX_ROW_WARP_ENTRIES + 1)),
                 MOST_CLOSERS);
}

uint32_t ptx_row_sum_rows(const ptx_row_table_options *o)
{
    return most_closers(o, o->max_entries) + most_splits(o);
}

/* One wave, since a second would hold up the next kernel's launch. */
uint32_t ptx_row_closers(const ptx_device_info *device, const ptx_row_table_options *o,
                         uint32_t entries)
{
    const uint32_t resident = PTX_ROW_RESIDENT_CLOSERS * device->sm_count;
    return entries ? most(least(most_closers(o, entries), resident), 1) : 0;
}

/* No more rows can pass it than there is room to split. */
static uint32_t split_rank(const ptx_row_table_options *o, uint32_t entries)
{
    uint32_t rank = LEAST_SPLIT_RANK;
    while (entries / (rank + 1) > most_splits(o))
        rank *= 2;
    return rank;
}

/* ---- The update ---- */

/* Entries often come as sorted runs, one from each rank. Taken abreast, those meet a part of the
 * table together, and share their trips to the lines of its state. That pays once there is an entry
 * for one line in eight. */
static void plan_stretches(const ptx_row_table_options *o, uint32_t entries, ptx_row_plan *plan)
{
    const uint64_t lines = o->rows * moment_pitch(o) / PTX_ROW_LINE_BYTES;
    plan->stretch_bits = entries > lines / 8 ? ABREAST_BITS : 0;
    plan->stretch = round_up(ceil_div(entries, 1U << plan->stretch_bits), PTX_ROW_UPDATE_WARPS);
}

/* With under 3 followers in 8 entries, update_rows is faster, for its foresight. An event of less
 * than a wave has no warps to wait for. */
static void plan_spans(const ptx_device_info *device, uint32_t entries, bool wants_spans,
                       ptx_row_plan *plan)
{
    if (entries < wave_of(device))
        return;
    plan->has_spans = wants_spans;
    plan->many_followers = ceil_div(entries / 8 * 3, PTX_ROW_SAMPLE);
}

/* Rows that fill over half of L2 are gone again before their turn. They come at the pace of an
 * update, since the last event's rows are still being written. An event of short rows is bound by
 * its warps and not by memory, so prefetching would only hold it up. */
static void plan_foresight(const ptx_device_info *device, const ptx_row_table_options *o,
                           uint32_t entries, ptx_row_plan *plan)
{
    const uint32_t wave = wave_of(device);
    const uint64_t read = (uint64_t)o->dim * (2 + grad_bytes(o)), moved = read + 2ULL * o->dim;
    if (device->sm < 90 || !device->memory_rate || wave * read < device->l2_bytes / 8)
        return;
    plan->foreseen = least((uint32_t)(device->l2_bytes / 2 / read), least(wave * 17 / 8, entries));
    plan->glimpsed = plan->foreseen * 3 / 8;
    plan->lead = least(plan->glimpsed, most(plan->foreseen, wave) - wave);
    plan->seers =
        ceil_div(plan->foreseen - plan->glimpsed, PTX_ROW_UPDATE_WARPS * PTX_ROW_SEER_TURNS);
    /* Longer rows crowd L2 as it is, and rushing slows them. */
    plan->few_followers = wave * read <= device->l2_bytes / 3 ? entries / 32 / PTX_ROW_SAMPLE : 0;
    plan->pace_ns = (uint32_t)(1e9 * (double)(PTX_ROW_SEER_TURNS * moved) /
                               (0.9 * (double)device->memory_rate));
}

void ptx_row_plan_event(const ptx_device_info *device, const ptx_row_table_options *o,
                        uint32_t entries, bool wants_spans, ptx_row_plan *plan)
{
    *plan = (ptx_row_plan){.kept = plan->kept};
    /* A small event's claims stay in L2 anyway. They may start in the middle of a line. */
    plan->spent_lines =
        entries > 4 * wave_of(device) ? entries / (PTX_ROW_LINE_BYTES / CLAIM_BYTES) - 1 : 0;
    plan->split_rank = split_rank(o, entries);
    plan_stretches(o, entries, plan);
    plan_spans(device, entries, wants_spans, plan);
    plan_foresight(device, o, entries, plan);
}
