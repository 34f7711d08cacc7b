/* One head of a gated delta net over some tokens of one sequence, in one block. Every path runs
 * this same arithmetic, so any of them can replay what another has logged. */
#ifndef PTXGEN_KERNELS_SPEC_LAYERS_DELTA_H
#define PTXGEN_KERNELS_SPEC_LAYERS_DELTA_H

#include "kernels_spec/layout/states.h"
#include "layers.h"

/* Some values of one input, from `index` on, for each of some tokens. These count from the move's
 * position. */
typedef struct delta_request {
    unsigned input, width, count; /* a width of 1 or 4 */
    ptx_val index, tokens[MOST_TAPS];
    ptx_val values[MOST_TAPS][4];
} delta_request;

typedef struct delta_task {
    const delta_shape *shape;
    uint32_t warps, batch; /* the tokens that shared memory takes at once */
    bool is_one_token;
    ptx_val lane, warp, shared;
    ptx_val vectors[DELTA_VECTORS], eps;
    ptx_val number, head; /* of the delta net, and in it */
    state_move move;
    ptx_val from, to;    /* pointers to the slots */
    ptx_val writes;      /* to the second */
    ptx_val writes_rows; /* whether this warp stores its rows of the state; NULL for `writes` */

    /* For all warps: where the lane finds a row of the state in shared memory; or NULL, and it is
     * loaded from its slot. */
    void (*await_rows)(const void *user, const ptx_val rows[2], ptx_val found[2]);
    /* For all warps, once they have the state, and before they write to `shared`; or NULL. */
    void (*begin)(const void *user);
    /* For a warp, which waits if it must; NULL where there are no new tokens. */
    void (*fetch)(const void *user, delta_request *requests, unsigned count);
    /* For some lanes: four neighbouring values of a token's result. */
    void (*hand_on)(const void *user, ptx_val token, ptx_val index, const ptx_val *values);
    void (*sync)(const void *user);
    const void *user;
} delta_task;

/* A warp holds 16 rows of the state. */
static inline uint32_t least_delta_warps(const delta_shape *d)
{
    return d->dim / 16;
}

/* Of a token in shared memory: its q, k, v and gate, then its decay and its beta. */
static inline uint32_t prepared_floats(const delta_shape *d)
{
    return 4 * d->dim + 4;
}

/* What a task starts from: its state, the latest entries, and the weights of q, k and v. */
enum { STATE_PIECES = 8, DELTA_PIECES = STATE_PIECES + MOST_TAPS + PARTS };

/* On Hopper: each lane's piece of that, if there is one, goes on its way to L2. */
void ptxl_prefetch_delta(const delta_task *t, ptx_val piece);
void ptxl_run_delta(const delta_task *t);

#endif
