/* The arithmetic that both paths share. */
#ifndef PTXGEN_KERNELS_SPEC_LAYERS_LAYERS_H
#define PTXGEN_KERNELS_SPEC_LAYERS_LAYERS_H

#include "kernels_spec/layout/sequence.h"
#include "kernels_spec/layout/tapes.h"

/* Below every score, and finite, so that differences of it are numbers. */
#define NO_SCORE (-1e30)

static inline ptx_val is_given(ptx_val pointer)
{
    return ptx_ne(ptx_to_int(pointer), 0);
}

static inline ptx_val is_same(ptx_val pointer, ptx_val other)
{
    return ptx_eq(ptx_to_int(pointer), ptx_to_int(other));
}

/* ---- lookup.c ---- */

enum { ANY_VALUE = -1 };

/* values[index] as a u32: a constant, a line, or else a table. ANY_VALUE is never looked up. */
ptx_val ptxl_lookup(ptx_val index, const int64_t *values, uint32_t count);

/* ---- Maps and norms (terms.c) ---- */

enum { MOST_HELD = 256 };

/* What a thread holds of each of a stage's terms. The caller fills in the leaves. */
typedef struct held_terms {
    uint32_t count;
    ptx_val values[MOST_TERMS][MOST_HELD];
    /* For norms: whether a value lies within the row, and the sum over all its threads. */
    ptx_val is_inside[MOST_HELD];
    void (*add_up)(const void *user, unsigned norm, ptx_val *sum);
    const void *user;
} held_terms;

void ptxl_fill(held_terms *h, uint32_t which, ptx_val value);
void ptxl_evaluate(const stage *s, held_terms *h);
/* What RMSNorm multiplies a row by. `norm` counts those of the stage. */
void ptxl_norm_scale(const held_terms *h, const ptx_val *values, uint32_t width, ptx_val eps,
                     unsigned norm, ptx_val *scale);

/* From the bits of the largest magnitude among some values: the power of two that brings it to
 * 2^14, and its inverse. */
void ptxl_half_range(ptx_val largest, ptx_val *up, ptx_val *down);

/* ---- One head in a warp (head.c) ---- */

enum { MOST_PAIRS = MOST_HEAD_DIM / 2 / WARP };

/* A lane has the pairs `lane`, `lane + 32` and so on, each of two values that turn together. Lanes
 * past the head's end repeat its last pair. */
typedef struct head_lanes {
    const stage_attention *a;
    ptx_val lane;
} head_lanes;

typedef struct head_values {
    ptx_val at[2 * MOST_PAIRS];
} head_values;

/* A value's place in its head is index + plus, where an odd `plus` has an even index. */
typedef struct head_place {
    ptx_val index;
    uint32_t plus;
} head_place;

static inline uint32_t values_in_lane(const head_lanes *h)
{
    return 2 * ceil_div(h->a->head_dim / 2, WARP);
}

ptx_val ptxl_pair_of(const head_lanes *h, uint32_t value);
head_place ptxl_place_of(const head_lanes *h, uint32_t value);
ptx_val ptxl_in_head(const head_lanes *h, ptx_val row, uint32_t value);

/* A NULL `row` gives NULL values. */
head_values ptxl_load_head(const head_lanes *h, ptx_val row, ptx_flags flags);
void ptxl_store_head(const head_lanes *h, ptx_val row, head_values v);
/* Of the key or the value at a position, which is f16. */
void ptxl_cache_head(const head_lanes *h, const head_cache *cache, unsigned part, ptx_val position,
                     head_values v);
head_values ptxl_convert_head(const head_lanes *h, ptx_type type, head_values v);
ptx_val ptxl_dot(const head_lanes *h, const head_values *a, const head_values *b);

/* What happens to a head, in this order. NULL leaves a step out. */
typedef struct head_change {
    ptx_val eps; /* of its norm */
    head_values weights;
    head_values turns; /* each pair's cosine and sine */
    ptx_val scale;
} head_change;

head_values ptxl_change_head(const head_lanes *h, head_values v, const head_change *change);

/* ---- top_k.c ---- */

/* Lane i has the scores i, i + 32 and so on; past the last, anything. Lane i of the first `choices`
 * gets the expert of rank i, and its share. `scale` makes a score bits. */
void ptxl_top_k(const stage_experts *of, ptx_val lane, const ptx_val *scores, ptx_val scale,
                ptx_val *expert, ptx_val *share);

/* ---- rotation.c ---- */

typedef struct rotor {
    const ptx_net *net;
    ptx_val vectors;
    ptx_val which; /* of the net's rotations */
    ptx_val position, context;
} rotor;

/* A pair's cosine and sine. */
void ptxl_turn(const rotor *r, ptx_val pair, ptx_val turn[2]);
/* What the temperature multiplies queries by. */
ptx_val ptxl_query_gain(const rotor *r);

#endif
