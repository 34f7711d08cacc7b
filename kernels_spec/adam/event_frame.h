/* What the emitters of a whole event's kernels share; event.h tells how those work together. */
#ifndef PTXGEN_KERNELS_SPEC_ADAM_EVENT_FRAME_H
#define PTXGEN_KERNELS_SPEC_ADAM_EVENT_FRAME_H

#include "event.h"
#include "kernels_spec/common/dependent.h"
#include "kernels_spec/common/warp.h"
#include "rows.h"

enum { WARP_SIZE = 32, PREFETCH_BYTES = 64 };

/* The flags in a follower's role. One of a rank from PTX_ROW_WARP_ENTRIES on is late. */
#define FOLLOWER 0x80000000U
#define LATE 0x40000000U
/* Indices of 32-bit words. */
enum { ROLE, NEXT, LINK_WORDS };
enum { LEADER, FINISHED_PARTS, SPLIT_WORDS };
enum { EVENT, BETA2, SCALAR_WORDS = 8 };
_Static_assert(sizeof(ptx_row_link) == LINK_WORDS * sizeof(uint32_t), "a link's words");
_Static_assert(sizeof(ptx_row_split) == SPLIT_WORDS * sizeof(uint32_t), "a split's words");
_Static_assert(sizeof(ptx_row_scalars) == SCALAR_WORDS * sizeof(uint32_t), "the scalars' words");

_Static_assert(sizeof(ptx_row_plan) == 52, "the parameter `plan`");

/* A room in `order` is one word: the logarithm of its size, above its start in units of the least
 * room. So the greatest word is the largest room. */
enum { LEAST_ROOM = 2 * PTX_ROW_WARP_ENTRIES, ROOM_START_BITS = 26 };

#define CONTROL(k, field) ptx_offset_bytes(ptx_arg(k, "control"), offsetof(ptx_row_control, field))

#define PLAN(k, field)                                                                             \
    ptx_load(ptx_cast(PTX_U32, ptx_arg(k, "plan")),                                                \
             offsetof(ptx_row_plan, field) / sizeof(uint32_t))

static inline ptx_val lane_in_warp(ptx_fn *k)
{
    return ptx_rem(ptx_sreg(k, PTX_TID_X), WARP_SIZE);
}

static inline ptx_val thread_in_grid(ptx_fn *k)
{
    return ptx_mad(ptx_sreg(k, PTX_CTAID_X), ptx_sreg(k, PTX_NTID_X), ptx_sreg(k, PTX_TID_X));
}

static inline ptx_val block_past_seers(ptx_fn *k)
{
    return ptx_sub(ptx_sreg(k, PTX_CTAID_X), PLAN(k, seers));
}

/* That of a warp of update_rows; a few turns have one out of range. They go from the last entry to
 * the first, since L2 still holds the gradients that were written last. */
static inline ptx_val entry_in_turn(ptx_fn *k, ptx_val turn)
{
    ptx_val block = ptx_div(turn, PTX_ROW_UPDATE_WARPS), bits = PLAN(k, stretch_bits),
            along = ptx_shr(block, bits);
    ptx_val from_last =
        ptx_mad(ptx_sub(block, ptx_shl(along, bits)), PLAN(k, stretch),
                ptx_mad(along, PTX_ROW_UPDATE_WARPS, ptx_rem(turn, PTX_ROW_UPDATE_WARPS)));
    return ptx_sub(ptx_sub(ptx_arg(k, "entries"), 1), from_last);
}

static inline ptx_val link_of(ptx_fn *k, ptx_val entry)
{
    return ptx_offset(ptx_arg(k, "links"), ptx_mul(entry, LINK_WORDS));
}

static inline ptx_val split_at(ptx_fn *k, ptx_val index)
{
    return ptx_offset(CONTROL(k, splits), ptx_mul(index, SPLIT_WORDS));
}

/* False if the event was never staged. */
static inline ptx_val is_event(ptx_fn *k)
{
    return ptx_ne(ptx_load(CONTROL(k, current), EVENT), 0);
}

/* A kernel whose parameters are a ptx_row_event_args. */
void ptx_row_begin_kernel(ptx_module *m, const ptx_adam_spec *spec, const char *name, ptx_fn **out);

/* The update of a row, but for its gradients. */
ptx_adam_update ptx_row_update_of(ptx_fn *k, const ptx_adam_spec *spec, ptx_val row);

/* For one thread. Makes the given scalars, or else the staged ones, those of this event. */
void ptx_row_start_event(ptx_fn *k);

void ptx_row_emit_link_entries(ptx_module *m, const ptx_adam_spec *spec); /* links.c */
void ptx_row_emit_update_rows(ptx_module *m, const ptx_adam_spec *spec);  /* turns.c */
void ptx_row_emit_update_spans(ptx_module *m, const ptx_adam_spec *spec); /* spans.c */

/* ---- hot_rows.c ---- */

/* For one thread of the update. It does nothing if the entry's row is not hot. */
void ptx_row_enter_room(ptx_fn *k, ptx_val e, ptx_val role);
/* For all of close_event's threads, if `count` is not 0. */
void ptx_row_update_hot_rows(ptx_fn *k, const ptx_adam_spec *spec, ptx_val count);

/* ---- foresight.c ---- */

/* The start of link_entries and of either update, from which their seers return. */
void ptx_row_glimpse(ptx_fn *k, uint32_t dim);
void ptx_row_foresee(ptx_fn *k, uint32_t dim);
/* Each for a whole warp of update_rows. */
void ptx_row_rush_gradient(ptx_fn *k, uint32_t dim, ptx_val e);
void ptx_row_taper(ptx_fn *k, uint32_t dim, ptx_val own_turn);

#endif
