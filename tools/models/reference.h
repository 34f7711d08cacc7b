/* A transformer in scalar float64, straight from a GGUF file: what the kernels are checked against.
 * It shares no code with the nets. It trusts the sizes in the file, so give it only one that the
 * library has loaded, or that you made. */
#ifndef PTXGEN_TOOLS_REFERENCE_H
#define PTXGEN_TOOLS_REFERENCE_H

#include <ptxgen/gguf.h>

/* The most that a token's logits may differ from the reference's, by reference_error. */
#define REFERENCE_TOLERANCE 5e-3

/* One sequence of one model. */
typedef struct reference reference;

typedef struct reference_options {
    bool f16_cache; /* round keys and values as the kernels' cache does */
    bool no_rope;
    size_t context; /* the sequence's, which picks between long and short RoPE factors */
    /* A past to start from: f16 keys (after RoPE) and values, each [position][kv_heads][head_dim].
     * Each layer's lie `planted_stride` elements after the last one's, and may overlap them. */
    uint32_t planted;
    const uint16_t *planted_keys, *planted_values;
    size_t planted_stride;
    size_t planted_dim; /* unless 0, a position has planted_stride values, and each head room for so
                           many */
} reference_options;

/* `options` may be NULL. The file and a planted past must outlast the reference. */
reference *reference_new(const ptx_gguf *file, const reference_options *options);
void reference_free(reference *r);

uint32_t reference_vocab(const reference *r);

/* NULL, or the first tensor that it needed and the file lacks. From then on its results are NaN. */
const char *reference_missing(const reference *r);

/* Feeds tokens at the next positions, and writes a row of logits for each. */
void reference_feed(reference *r, const uint32_t *tokens, size_t count, float *logits);

/* The input of the last token's logits, of the model's width. */
const float *reference_hidden(const reference *r);

/* Feeds one hidden vector through the layers at the next position, with no embedding and no final
 * norm. */
void reference_feed_hidden(reference *r, const float *input, float *output);

/* Makes a new reference that of qwen35's draft head, and feeds it tokens with a hidden state for
 * each. */
void reference_feed_draft_head(reference *r, const uint32_t *tokens, const float *states,
                               size_t count, float *logits);

/* The norm of found - expected over that of expected; infinite if either holds a NaN. */
double reference_error(const float *found, const float *expected, size_t count);
/* The largest of those errors, over so many rows. */
double reference_worst_error(const float *found, const float *expected, size_t rows, size_t vocab);

/* A router's scores that differ by less, over their deviation, may come out in either order. */
#define REFERENCE_TIE 0.02

typedef struct reference_check {
    const ptx_gguf *file;
    const reference_options *options;
    const uint32_t *tokens;
    size_t count;
    const float *found; /* a row of logits for each */
    double bound;
    size_t ties; /* set to the number of those that it has decided the other way */
} reference_check;

/* The largest error of a row. If that is past the bound, it looks for near-ties that explain it. */
double reference_hold(reference_check *c);

/* The largest error of a row that comes, to first order, of rounding each layer's input to f16 and
 * nothing else. It needs neither `found` nor `bound`. */
double reference_rounding_error(const reference_check *c);

#endif
