/* What the reference's files share. Activations are [token][value], in memory that the caller
 * frees. */
#ifndef PTXGEN_TOOLS_REFERENCE_PARTS_H
#define PTXGEN_TOOLS_REFERENCE_PARTS_H

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tools/common/memory.h"
#include "tools/models/reference.h"
#include "tools/models/weights.h"

enum { NAME_BYTES = 128, OPERATIONS_FOR_A_THREAD = 1 << 19 };

/* What a layer keeps of the past. */
typedef struct layer_past {
    double *cache[2];        /* keys and values, as [position - planted][head][value] */
    size_t planted_at;       /* its place among the layers that have one */
    double *states, *inputs; /* of a delta net; the second are the last before the convolution */
} layer_past;

/* A router's decision: how far the last expert that it chose lay above the next, over the scores'
 * deviation. */
typedef struct decision {
    size_t index;
    double margin;
} decision;

struct reference {
    const ptx_gguf *file;
    reference_options options;
    char arch[32];
    size_t layers, hidden, vocab;
    double eps;
    layer_past *past;
    size_t position; /* of the next token */
    size_t layer;    /* in hand */
    char prefix[32]; /* of the names of the tensors in use */
    char missing[NAME_BYTES];
    float *last_hidden;
    double rounding; /* the part of the way to f16 that each layer's input goes */

    decision *decisions;
    size_t decision_count;
    const size_t *overruled; /* the decisions that take the runner-up */
    size_t overruled_count;
};

static inline bool is(const reference *r, const char *architecture)
{
    return strcmp(r->arch, architecture) == 0;
}

static inline bool is_kin_of(const reference *r, const char *family)
{
    return strncmp(r->arch, family, strlen(family)) == 0;
}

static inline double sigmoid(double x)
{
    return 1 / (1 + exp(-x));
}

static inline double gelu(double x)
{
    return x / 2 * (1 + tanh(sqrt(2 / acos(-1)) * (x + 0.044715 * x * x * x)));
}

/* ---- tensors.c. A key that is an array is read at the layer in hand. ---- */

double ref_setting(const reference *r, const char *name, double otherwise);
size_t ref_size(const reference *r, const char *name, size_t otherwise);
bool ref_text_is(const reference *r, const char *name, const char *wanted);
/* `ending` has its dot, or is empty. A name that starts with "/" is of no layer. */
const ptx_gguf_tensor *ref_tensor(const reference *r, const char *name, const char *ending);
/* All its values; or NULL if the file has none of that name. */
float *ref_vector(const reference *r, const char *name, const char *ending);
/* Likewise, but zeros stand in for one that is missing. */
float *ref_needed_vector(reference *r, const char *name, const char *ending, size_t count);
double *ref_embed(reference *r, const char *name, const uint32_t *tokens, size_t count,
                  size_t width, double gain);
/* Some rows of a linear layer, or of one of its experts, applied to each token's x. */
double *ref_expert_rows(reference *r, const char *name, size_t expert, size_t first_row,
                        size_t rows, const double *x, size_t tokens);

static inline double *ref_linear(reference *r, const char *name, size_t rows, const double *x,
                                 size_t tokens)
{
    return ref_expert_rows(r, name, 0, 0, rows, x, tokens);
}

/* RMSNorm of each run of `length` values, in place. With a NULL name it has no weights. */
void ref_normalise(reference *r, const char *name, double *x, size_t runs, size_t length);
double *ref_normalised(reference *r, const char *name, const double *x, size_t tokens);

/* As `rounding` says, and with no overflow (rounding.c). */
void ref_round(const reference *r, double *x, size_t count);

/* ---- A layer's branches, before they are added ---- */

double *ref_attention(reference *r, const double *input, size_t tokens);
double *ref_delta_net(reference *r, const double *input, size_t tokens);
double *ref_feed_forward(reference *r, const double *x, size_t tokens);

#endif
