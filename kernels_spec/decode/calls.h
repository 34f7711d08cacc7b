/* In a net of many formats, a group's segments go through one device function. ptxas then compiles
 * each format once, and not once for each matrix of a layer, and a layer finds that code in the
 * instruction cache. This is what the functions for one token and for a pass share. */
#ifndef PTXGEN_KERNELS_SPEC_DECODE_CALLS_H
#define PTXGEN_KERNELS_SPEC_DECODE_CALLS_H

#include "emitter.h"

typedef struct segment_calls {
    bool is_caller[MOST_BODIES];
    uint32_t formats;       /* of the callers: a bit for each, as ptxd_format_at counts them */
    uint32_t short_formats; /* those of them that meet a short k-block */
    bool has_experts;       /* one of them */
    ptx_fn *function;
} segment_calls;

/* It leaves `function` to be made, before the kernel, if there is any format. */
segment_calls ptxd_choose_calls(const decode_plan *plan);

static inline bool is_caller(const emitter *e)
{
    return e->calls && e->calls->is_caller[e->stage->body];
}

/* A warp's part in a group. */
typedef struct seat {
    ptx_val kblock, team, is_busy;
} seat;

/* ---- In the kernel ---- */

enum { COMMON_ARGUMENTS = 8 + MOST_MATRICES };

/* `formats` are NULL after the last. `rows` are those of a run, or NULL for the product's segments.
 * `arguments` has `count`, of which this fills in the common ones, which come first. */
void ptxd_call_segments(const emitter *e, seat own, const ptx_val *formats, ptx_val rows,
                        ptx_val group, ptx_val *arguments, unsigned count);
/* Moves the cursor past a group. */
void ptxd_skip_segments(const emitter *e, ptx_val group);

/* ---- In the function ---- */

typedef struct callee {
    emitter e;
    seat own;
    ptx_val teams, width, last_weights, segments[MOST_MATRICES];
    unsigned parameters;
} callee;

callee ptxd_begin_callee(ptx_module *m, const decode_plan *plan, const segment_calls *calls,
                         const char *name);
ptx_val ptxd_next_parameter(callee *c, const char *type);
/* Calls `each` with each segment in turn, in a branch for each format, and returns. */
void ptxd_end_callee(const callee *c, stretch_fn each, const void *user);

/* ---- For one token (segments.c) ---- */

ptx_fn *ptxd_segments_function(ptx_module *m, const decode_plan *plan, const segment_calls *calls);
/* `x` is the lane's part of the k-block, and `sums` that k-block's for the share's first row. */
void ptxd_multiply_by_call(const emitter *e, seat own, const ptx_val *formats, ptx_val group,
                           const ptx_val x[8], ptx_val sums);

#endif
