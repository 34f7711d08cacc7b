/* A warp of a product for one token, with one k-block of the input in its registers. */
#ifndef PTXGEN_KERNELS_SPEC_DECODE_WORKER_H
#define PTXGEN_KERNELS_SPEC_DECODE_WORKER_H

#include "emitter.h"
#include "product.h"

typedef struct worker {
    emitter *e;
    const product_plan *p;
    const share *share;
    port input;
    ptx_val kblock, team; /* within a group */
    ptx_val group, round;
    ptx_val first_sum;  /* of its k-block, in rows of sums */
    ptx_val is_leading; /* its team adds up the squares */
    ptx_val is_busy;    /* the last group may have no k-block for it; NULL if it is in no team */
    kblock_words words; /* the lane's part of the input, as last polled */
    ptx_var source;     /* where that lies, if it is dear to find again; else NULL */
    activations x;
    bool reads_first; /* its one tile, before it waits for the input */
    bool holds;       /* its first HELD_TILES in registers, while it waits */
} worker;

/* ---- Its input (input.c) ---- */

/* These start the loads: of the first group; of any; and of the next one, if there is one. */
void ptxd_begin_polling(worker *w);
void ptxd_poll_input(const worker *w, ptx_val group);
void ptxd_poll_ahead(const worker *w);
/* Waits for those of the group in hand, and sets `x`. */
void ptxd_take_input(worker *w, ptx_val round);

/* Adds to a sum that the warp keeps in shared memory from group to group. */
void ptxd_accumulate(const worker *w, ptx_val condition, ptx_val sum, ptx_val value);

#endif
