/* While the producer of a pass waits for a choice, memory is idle. So it fetches into L2 the
 * experts that the layer before has forecast as each row's best. None of it changes a result. */
#ifndef PTXGEN_KERNELS_SPEC_DECODE_GUESS_H
#define PTXGEN_KERNELS_SPEC_DECODE_GUESS_H

#include "emitter.h"

/* The blocks of a team take turns at the chunks of one expert's matrix. */
typedef struct expert_guess {
    ptx_val start; /* of that matrix; NULL if the stage in hand never guesses */
    ptx_val end, step;
    ptx_var at, last_step;
} expert_guess;

expert_guess ptxd_begin_guess(const emitter *e);
/* It fetches a chunk if it is time to, and the ring's own copies have landed. */
void ptxd_guess(const emitter *e, const expert_guess *g, ptx_val have_landed);

#endif
