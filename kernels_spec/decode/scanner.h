/* Attention over the cache, on the tensor cores. Each warp takes eight positions at a time,
 * and keeps a running softmax. Lane (g, t) is (lane / 4, lane % 4).
 *
 *     scores = queries x keys:  it brings a quarter of key g, and gets head g at 2t and 2t + 1
 *     sums = values x weights:  it brings an eighth of values 2t and 2t + 1, and gets that eighth
 *                               for heads 2t and 2t + 1 */
#ifndef PTXGEN_KERNELS_SPEC_DECODE_SCANNER_H
#define PTXGEN_KERNELS_SPEC_DECODE_SCANNER_H

#include "attention.h"

enum { KEY_LANES = 4, VALUE_LANES = 8, MOST_WORDS = MOST_HEAD_DIM / 2 / KEY_LANES };

typedef struct scanner {
    const emitter *e;
    const task *task;
    const task_steps *steps;
    uint32_t head_dim, value_dim;
    ptx_val sink; /* of head g; may be NULL */
    ptx_val g, t;
    ptx_val cached_end; /* of the positions that are read from the cache */
    ptx_val is_streamed;
    ptx_val looks_ahead; /* it sends each step's rows to L2 during the step before */
    ptx_var keys, values[2];
    ptx_var top, total; /* of head g; the total is of the lane's positions alone */
    ptx_var sums[MOST_CACHED_DIM / 16];
} scanner;

/* ---- Rows of f16, shared among `lanes` lanes in loads as wide as the row's length allows ---- */

static inline uint32_t words_in_load(uint32_t head_dim, uint32_t lanes, uint32_t word)
{
    const uint32_t words = head_dim / 2 / lanes;
    return word < words / 4 * 4 ? 4 : word < words / 2 * 2 ? 2 : 1;
}

static inline uint32_t dim_of(const scanner *s, uint32_t lanes)
{
    return lanes == KEY_LANES ? s->head_dim : s->value_dim;
}

/* Where the lane's `word` lies in a row that has two elements for each word. */
static inline ptx_val word_in_row(const scanner *s, ptx_val row, uint32_t lanes, uint32_t word)
{
    const uint32_t width = words_in_load(dim_of(s, lanes), lanes, word),
                   first = word / width * width;
    ptx_val part = lanes == KEY_LANES ? s->t : s->g;
    return ptx_offset(ptx_offset(row, ptx_mul(part, 2 * width)),
                      2 * (first * lanes + word - first));
}

/* ---- A step's keys and values (fetch.c) ---- */

/* Of the step at `first`: its keys, and after them its values. */
void ptxd_fetch_step(const scanner *s, unsigned part, ptx_val first);
/* Lanes whose position is not in the cache yet take it from shared memory instead. */
void ptxd_take_fresh_rows(const scanner *s, ptx_val first);
/* The lines of a later step go on their way to L2, from the position `unfetched` on. */
void ptxd_foresee_step(const scanner *s, ptx_val first, ptx_val unfetched);

/* Adds up the warps' sums, and hands the results on (merge.c). */
void ptxd_merge_warps(const scanner *s);

#endif
