/* A worker of a product, with one k-block of all rows in its registers. */
#ifndef PTXGEN_KERNELS_SPEC_ROWS_WORKER_H
#define PTXGEN_KERNELS_SPEC_ROWS_WORKER_H

#include "kernels_spec/decode/calls.h"
#include "kernels_spec/decode/runs.h"
#include "pass.h"

typedef struct worker {
    const emitter *e;
    const product_plan *p; /* NULL in the device function, which serves many */
    ptx_val kblock, team;  /* within a group */
    ptx_val is_busy;       /* it may be in no team, and the last group may have no k-block for it */
    operand_loads loads;
    operand x;
    /* For a run, or in a function that serves runs too: those of its rows, and the bytes from one
     * to the next. NULL if they are in the table. */
    ptx_val exponents, exponent_pitch;
} worker;

/* ---- One segment (strips.c) ---- */

typedef struct strip_walk {
    ptx_val strips, teams, turns;
    ptx_val strips_before; /* in the table */
    uint32_t known_turns;  /* or 0 */
    bool may_idle;         /* a team has no strip in the last turn */
} strip_walk;

static inline uint32_t turns_of(const product_plan *p, unsigned segment_index)
{
    return ceil_div(ceil_div(p->segments[segment_index].rows, TILE_ROWS), p->teams);
}

void ptxr_take_turns(const worker *w, const stretch *s, const strip_walk *walk);

/* ---- Segments of many formats (segments.c) ---- */

ptx_fn *ptxr_segments_function(ptx_module *m, const decode_plan *plan, uint32_t rows,
                               const segment_calls *calls);
/* For all of a group's segments; or if `rows` is not NULL, for those of a run. It leaves the
 * cursor. */
void ptxr_call_segments(const worker *w, const ptx_val *formats, ptx_val rows, ptx_val group);

#endif
