/* A block's part of the experts in a pass. The strips of all that are chosen make one list, of
 * which each block takes an equal stretch. It does so in runs: neighbouring strips of one matrix of
 * one expert. Producer, workers and finishers each walk the runs for themselves. */
#ifndef PTXGEN_KERNELS_SPEC_DECODE_RUNS_H
#define PTXGEN_KERNELS_SPEC_DECODE_RUNS_H

#include "emitter.h"

typedef struct expert_run {
    ptx_val chosen, expert; /* its word in the block's choice, and its number */
    ptx_val matrix;         /* among the stage's */
    ptx_val first, strips, rows;
    ptx_val is_first; /* of the block */
    /* With fewer strips than blocks, some multiply the last again, for nothing. So every block
     * waits for its producer, which is then done with the choice. */
    ptx_val is_spare;
    ptx_var at; /* in the list */
    ptx_val end;
} expert_run;

/* A loop over the runs of the product in hand. */
expert_run ptxd_begin_runs(const emitter *e);
void ptxd_end_runs(const emitter *e, const expert_run *run);

/* Of values for each of the stage's matrices, that of the run's. */
ptx_val ptxd_of_run(const emitter *e, const expert_run *run, const ptx_val *values);
ptx_val ptxd_placed_in_run(const emitter *e, const expert_run *run, size_t offset);
#define PLACED_IN_RUN(e, run, field) ptxd_placed_in_run(e, run, offsetof(placement, field))

/* Of its weights in one group of k-blocks. In the ring they start a chunk. */
ptx_val ptxd_run_bytes(const emitter *e, const expert_run *run, ptx_val group);
ptx_val ptxd_run_weights(const emitter *e, const expert_run *run, ptx_val group);
/* A pointer to its expert's matrix. Of the run, this needs those two alone. */
ptx_val ptxd_run_matrix(const emitter *e, const expert_run *run);

#endif
