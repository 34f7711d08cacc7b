/* How an event of the row table goes about its work, by its size and the device. */
#ifndef PTXGEN_RUNTIME_TABLE_EVENT_PLAN_H
#define PTXGEN_RUNTIME_TABLE_EVENT_PLAN_H

#include <ptxgen/row_table.h>

#include "kernels_spec/adam/event.h"

enum { CLAIM_BYTES = PTX_ROW_CLAIMS_PER_ENTRY * sizeof(uint32_t) /* of an entry */ };

static inline unsigned grad_bytes(const ptx_row_table_options *o)
{
    return o->grad_type == PTX_GRAD_F32 ? 4 : 2;
}

/* From a row's moment to the next one's. */
static inline unsigned moment_pitch(const ptx_row_table_options *o)
{
    return o->paired ? 8 : 4;
}

/* The largest event for which the one before clears the scratch. */
uint32_t ptx_row_kept_entries(const ptx_device_info *device, const ptx_row_table_options *o);

/* The rows of `sums`, and the blocks of close_event. */
uint32_t ptx_row_sum_rows(const ptx_row_table_options *o);
uint32_t ptx_row_closers(const ptx_device_info *device, const ptx_row_table_options *o,
                         uint32_t entries);

/* Sets all but `kept`. */
void ptx_row_plan_event(const ptx_device_info *device, const ptx_row_table_options *o,
                        uint32_t entries, bool wants_spans, ptx_row_plan *plan);

#endif
