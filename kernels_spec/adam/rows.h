/* What the Adam kernels share: the spec, the walk over entries, and the update of one row. */
#ifndef PTXGEN_KERNELS_SPEC_ADAM_ROWS_H
#define PTXGEN_KERNELS_SPEC_ADAM_ROWS_H

#include <ptxgen/adam_spec.h>

/* No row and no entry has this number, and it is greater than theirs. */
#define PTX_ADAM_NONE 0xffffffffU

/* Reads the caller's spec over the defaults. False if the module has an error, as after a bad
 * spec. */
bool ptx_adam_read_spec(ptx_module *m, const ptx_adam_spec *given, ptx_adam_spec *spec);

ptx_type ptx_adam_grad_type(const ptx_adam_spec *spec);

/* Append the parameters `rows` and `grad`, whose types the spec chooses. */
void ptx_adam_rows_param(ptx_fn *k, const ptx_adam_spec *spec);
void ptx_adam_grad_param(ptx_fn *k, const ptx_adam_spec *spec);

/* A kernel's share of its argument `entries`: PTX_FOR(k, e, walk.first, walk.end, walk.step). */
typedef struct ptx_adam_walk {
    ptx_val first, end, step;
    ptx_val lane, lanes; /* this thread's place in the team that shares an entry, and its size */
} ptx_adam_walk;

/* A thread for each entry, in a grid of any shape. */
ptx_adam_walk ptx_adam_walk_by_thread(ptx_fn *k);
/* A warp for each. A block of under 32 threads is one team; other part-filled warps get nothing. */
ptx_adam_walk ptx_adam_walk_by_warp(ptx_fn *k);

/* rows[entry] as a u32, or PTX_ADAM_NONE if it is not below the argument `table_rows`. */
ptx_val ptx_adam_row_of(ptx_fn *k, ptx_val entry);

/* Row `index` of a dense matrix. It is counted in bytes, which takes one instruction. */
ptx_val ptx_adam_row_at(ptx_val matrix, ptx_val index, uint32_t dim);

/* A row's index in `moment` and in `last_event`. */
ptx_val ptx_adam_state_index(ptx_val row, bool is_paired);

/* How many of its elements fill `bytes`; 1 if an error left it with no type. */
uint32_t ptx_adam_elements_in(ptx_val pointer, uint32_t bytes);

/* Whether both pointers are aligned to 16 bytes. */
ptx_val ptx_adam_aligned(ptx_val a, ptx_val b);

/* The first event, as a u32, whose decay a row with this `last_event` (s32) has missed. */
ptx_val ptx_adam_first_missed(ptx_val last_event);

/* Multiplies `moment` by history[e] for each e after `last_event` (s32) and before `end`. */
void ptx_adam_replay(ptx_fn *k, ptx_var moment, ptx_val last_event, ptx_val end);

/* One warp's update of one row. */
typedef struct ptx_adam_update {
    uint32_t dim;
    bool is_paired;
    ptx_val lane;
    ptx_val row, event; /* the row's state is in the arguments `table`, `moment` and `last_event` */
    ptx_val grad;       /* the matrix of gradients */
    ptx_val entries;    /* with `count`, one of the row's entries or PTX_ADAM_NONE in each lane */
    ptx_val count;      /* of entries; NULL for one, which every lane then holds */
    ptx_val scalars;    /* points to a ptx_row_scalars; NULL if they are arguments of those names */
    ptx_val noise_key;  /* a u32 that seeds stochastic rounding; NULL rounds to nearest */
} ptx_adam_update;

void ptx_adam_update_row(ptx_fn *k, const ptx_adam_update *update);

/* A noise_key from three u64. */
ptx_val ptx_adam_noise_key(ptx_val seed, ptx_val event, ptx_val row);

#endif
