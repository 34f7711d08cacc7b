/* A product's finishers. They take turns at the strips: each adds up the workers' sums in a fixed
 * order, and publishes the results, or hands out the logits. A lane has mma's part of a strip:
 * weights' rows g and g + 8, for the rows 2t and 2t + 1 of each group. */
#ifndef PTXGEN_KERNELS_SPEC_ROWS_FINISHER_H
#define PTXGEN_KERNELS_SPEC_ROWS_FINISHER_H

#include "pass.h"

typedef struct finisher {
    const emitter *e;
    const product_plan *p;
    ptx_val index; /* among the block's */
    uint32_t rows; /* of the lane */
    ptx_val is_in_use[LANE_ROWS];
    port ports[LANE_ROWS];
    ptx_var best[LANE_ROWS];
    ptx_var norms[LANE_ROWS]; /* what the operand's norm multiplies by; NULL if it has none */
} finisher;

/* All the turns of a round (turns.c). */
void ptxr_finish_round(const finisher *f);

/* A strip's whole sums (results.c). Those of the expert that is number `index` in the list go to
 * the rows that have chosen it. */
void ptxr_hand_on(const finisher *f, ptx_val strip, ptx_val sums[][4]);
void ptxr_hand_on_expert(const finisher *f, ptx_val index, ptx_val strip, ptx_val sums[][4]);

#endif
