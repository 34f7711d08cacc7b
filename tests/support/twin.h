/* Describes a net and computes it in float64 at once, for some tokens. Weights follow from their
 * names. With a NULL net it only computes. */
#ifndef PTXGEN_TESTS_SUPPORT_TWIN_H
#define PTXGEN_TESTS_SUPPORT_TWIN_H

#include <ptxgen/decoder.h>

#include "tests/support/support.h"

enum { TWIN_TOKENS = 6, TWIN_VOCAB = 50, TWIN_MOST_WIDTH = 640 };

typedef struct twin {
    ptx_act act;
    uint32_t width, head_dim;
    double at[TWIN_TOKENS][TWIN_MOST_WIDTH];
} twin;

typedef struct twins {
    ptx_net *net;
    int layer; /* within the net's loop, else -1 */
    twin **all;
    size_t count;
} twins;

typedef enum twin_map { TWIN_PLUS, TWIN_TIMES, TWIN_SWIGLU, TWIN_SQUARED_RELU, TWIN_CAP } twin_map;

twins twins_new(bool has_net);
/* All but the net. */
void twins_free(twins *t);

const twin *twin_embed(twins *t, uint32_t width);
const twin *twin_number(twins *t, double value);
const twin *twin_vector(twins *t, const char *name, uint32_t width);
const twin *twin_linear(twins *t, const twin *x, const char *name, uint32_t width, bool has_bias);
const twin *twin_slice(twins *t, const twin *x, uint32_t first, uint32_t width);
const twin *twin_heads(twins *t, const twin *x, uint32_t dim);
const twin *twin_norm(twins *t, const twin *x, const char *name);
const twin *twin_apply(twins *t, twin_map map, const twin *a, const twin *b);
/* With RoPE in halves at the default base, if it `turns`. */
const twin *twin_attention(twins *t, const twin *q, const twin *k, const twin *v, uint32_t window,
                           bool turns);

/* The best `choices` by `scores` of experts that each have a gate with a bias, an up with a scale,
 * and a down with both. */
const twin *twin_mixture(twins *t, const twin *x, const twin *scores, uint32_t choices,
                         const char *name, uint32_t inner, uint32_t width);

/* Makes a model of a net that has its logits, and holds both paths to `logits` and `hidden`. */
void twin_check(ptx_device *device, ptx_net *net, const ptx_model_options *options,
                const twin *logits, const twin *hidden);

#endif
