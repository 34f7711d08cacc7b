/* A product's finishers. They take turns at the strips: each adds up the workers' sums in a fixed
 * order, and publishes the results, or hands out the logits. A lane has mma's part of a strip:
 * weights' rows g and g + 8, for the rows 2t and 2t + 1 of each group. */
#ifndef PTXGEN_KERNELS_SPEC_ROWS_FINISHER_H
#define PTXGEN_KERNELS_SPEC_ROWS_FINISHER_H

#include "kernels_spec/decode/runs.h"
#include "pass.h"

typedef struct finisher {
    const emitter *e;
    const product_plan *p;
    ptx_val index; /* among the block's */
    uint32_t rows; /* of the lane */
    ptx_val is_in_use[LANE_ROWS];
    port ports[LANE_ROWS];
    ptx_var best[LANE_ROWS];
    ptx_var held[LANE_ROWS][2]; /* the logits of an even strip, until the next is done */
    ptx_var norms[LANE_ROWS];   /* what the operand's norm multiplies by; NULL if it has none */

    /* With experts: the run in hand. For it, the rows in use are those that have chosen its expert.
     */
    const expert_run *run;
    ptx_val place;         /* of its first row, among the results */
    ptx_val scale, biases; /* the second points to that row's. Each may be NULL */
    ptx_val has_biases, shares[LANE_ROWS];
} finisher;

/* All the turns of a round, or of a run (turns.c). */
void ptxr_finish_turns(const finisher *f);

/* A strip's whole sums (results.c). */
void ptxr_hand_on(const finisher *f, ptx_val strip, ptx_val sums[][4]);

/* For one of the lane's rows, a logit from its product's result; that row's best, at the end; and a
 * strip's logits, by row and side (logits.c). */
ptx_val ptxr_take_logit(const finisher *f, uint32_t row, ptx_val token, ptx_val is_there,
                        ptx_val result);
void ptxr_report_best(const finisher *f, uint32_t row);
void ptxr_hand_out_logits(const finisher *f, ptx_val strip, ptx_val logits[][2]);

/* A strip's whole sums in a run; and all the runs of a product (experts.c). */
void ptxr_hand_on_in_run(const finisher *f, ptx_val strip, ptx_val sums[][4]);
void ptxr_finish_experts(finisher *f);

#endif
