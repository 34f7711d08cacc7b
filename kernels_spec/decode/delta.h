/* A delta net between channels, for one token or for the parts of a pass. */
#ifndef PTXGEN_KERNELS_SPEC_DECODE_DELTA_H
#define PTXGEN_KERNELS_SPEC_DECODE_DELTA_H

#include "emitter.h"

/* What a launch has of one sequence's tokens. */
typedef struct delta_part {
    state_move move;
    ptx_val from, to, writes, writes_rows;                  /* as a delta_task has them */
    emitter (*with_token)(const emitter *e, ptx_val token); /* NULL if there is one */
    void (*publish)(const emitter *e, ptx_val index, const ptx_val *values);
} delta_part;

/* For `count` tokens from the one in hand on, whose step has `done` before them. */
void ptxd_find_slots(const emitter *e, ptx_val done, ptx_val count, delta_part *part);
/* A pointer to the bytes of a head's state in a slot, in the delta net in hand. */
ptx_val ptxd_state_in(const emitter *e, ptx_val slot, ptx_val head);
/* At the start of a product: if a delta net follows, one warp calls `prefetch` with that in hand.
 */
void ptxd_foresee_delta(const emitter *e, void (*prefetch)(const emitter *e));
/* For a warp on Hopper. */
void ptxd_prefetch_delta(const emitter *e, const delta_part *part, ptx_val head);
void ptxd_run_delta(const emitter *e, const delta_part *part, ptx_val head);

/* ---- For one token ---- */

delta_part ptxd_one_token(const emitter *e);
void ptxd_prefetch_states(const emitter *e);
/* That of the block's task in the delta net in hand, which it may not have. */
ptx_val ptxd_streamed_state(const emitter *e, ptx_val *is_there);
void ptxd_emit_delta(const emitter *e);

/* ---- In a pass, a task is one head of one part. A block has every so manieth. ---- */

#define PARTS_AT(e, type, field)                                                                   \
    shared_at(e, type, (e)->plan->shared.parts + (uint32_t)offsetof(part_list, field))
#define MOVE_AT(e, part, type, field)                                                              \
    ptx_offset_bytes(PARTS_AT(e, type, moves[0].field), ptx_mul(part, (uint32_t)sizeof(part_move)))

static inline ptx_val delta_tasks(const emitter *e)
{
    return ptx_mul(ptx_load(PARTS_AT(e, PTX_U32, count), 0), e->plan->net->delta.heads);
}

#endif
