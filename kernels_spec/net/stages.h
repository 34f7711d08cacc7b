/* A net, lowered to the stages that kernels run one after the other. A stage reads what earlier
 * ones left in buffers. Stages of one structure in different layers share a body, which is emitted
 * once; the fields marked "by layer" are all that may differ between them. */
#ifndef PTXGEN_KERNELS_SPEC_NET_STAGES_H
#define PTXGEN_KERNELS_SPEC_NET_STAGES_H

#include <string.h>

#include "graph.h"

enum { MOST_MATRICES = 4, MOST_INPUTS = 6, MOST_OUTPUTS = 4, MOST_TERMS = 32, MOST_BODIES = 256 };

typedef enum lowering {
    /* For one row. A product applies the norm of its input, and the maps of its results. Every
     * block computes an elementwise stage whole, for itself. */
    FUSED,
    /* For many rows. A product only multiplies, by an operand in f16 that the stage before made. */
    APART,
    /* The same, where a matrix with few rows is split along K. */
    APART_AND_SPLIT
} lowering;

typedef enum stage_kind {
    STAGE_EMBED, /* with no matrix, it takes the step's input */
    STAGE_PRODUCT,
    STAGE_ATTENTION,
    STAGE_ELEMENTWISE,
    STAGE_DELTA,
    STAGE_CHOICE
} stage_kind;

typedef enum buffer_kind {
    BUFFER_PLAIN,   /* one activation */
    BUFFER_JOINED,  /* a product's results side by side, each from a multiple of 8 on */
    BUFFER_LOCAL,   /* FUSED: of an elementwise stage */
    BUFFER_OPERAND, /* APART: in f16 */
    BUFFER_CHOICE   /* which experts each token has, and their shares */
} buffer_kind;

typedef struct buffer {
    buffer_kind kind;
    uint32_t width;
    uint32_t writer, last_reader; /* stages */
    uint32_t splits, choices;
} buffer;

/* An activation in a buffer. */
typedef struct view {
    uint32_t buffer, shift; /* by layer; the second counts like `first`, in whole k-blocks */
    buffer_kind kind;
    uint32_t first, width;
    uint32_t whole; /* the width of the buffer */
    uint32_t
        splits; /* a product's result is the sum of so many, each of a part of K or of one expert */
    uint32_t choices;    /* it has a row for each chosen expert; else 1 */
    uint32_t has_scales; /* of an operand; one that attention or a delta net makes is in range as it
                            is */
    uint32_t has_squares; /* of an operand in a pass, whose norm is left to its product */
    uint32_t is_packed;   /* in a batch: two results to a word, in the first half of each row */
} view;

typedef enum term_kind {
    TERM_INPUT,  /* the stage's input `a` */
    TERM_RESULT, /* of its matrix `a`, with the scale and the bias */
    TERM_NUMBER,
    TERM_SCALAR, /* a vector of one value */
    TERM_VECTOR,
    TERM_MAP, /* of the terms a and b */
    TERM_NORM /* of the term a, with the weights b and the eps c */
} term_kind;

/* A step of elementwise work, on earlier terms. An operand that it lacks is NONE. */
typedef struct term {
    ptx_map_fn map;
    term_kind kind;
    uint32_t a, b, c;
    uint32_t datum; /* by layer: a number's bits, or where a vector lies */
    uint32_t padding;
} term;

typedef struct stage_norm {
    uint32_t is_there;
    uint32_t weights, eps; /* by layer: where they lie, or NONE; and its bits */
} stage_norm;

typedef struct stage_matrix {
    uint32_t rows;
    uint32_t bias_pitch;  /* from one expert's to the next */
    uint32_t index, bias; /* by layer: in the net's list; and where it lies, or NONE */
    uint32_t scale;       /* likewise; one value, or one for each expert */
} stage_matrix;

enum { QUERY, KEY, VALUE, PARTS };

typedef struct stage_attention {
    uint32_t heads, kv_heads, head_dim;
    uint32_t rope, rope_dims, has_temperature, has_query_bias;
    stage_norm norms[PARTS];
    /* By layer. A window is NONE for all positions. */
    uint32_t window, scale, rotation, sinks;
    uint32_t number, cache_layer, is_borrowed;
} stage_attention;

/* Its inputs, in their order. */
enum { DELTA_QKV, DELTA_GATE, DELTA_DECAY, DELTA_BETA, DELTA_INPUTS };

/* By layer. Its shape is the net's. */
typedef struct stage_delta {
    uint32_t number, eps;
    uint32_t vectors[DELTA_VECTORS];
} stage_delta;

/* Of a choice, and of the stages that work for each chosen expert. Else all is 0. */
typedef struct stage_experts {
    uint32_t count, choices;
    uint32_t mixes;         /* a product adds its results up, by their shares */
    uint32_t buffer, scale; /* by layer: of the choice */
    uint32_t padding;
} stage_experts;

/* It has no padding, so that structures can be compared as bytes. */
typedef struct stage {
    term terms[MOST_TERMS];
    stage_kind kind;
    uint32_t index, layer, body; /* no part of its structure; the layer is counted as a node's is */
    uint32_t width;              /* of a product's input; else of the result */
    uint32_t term_count, input_count, output_count, matrix_count;
    view inputs[MOST_INPUTS]; /* a product multiplies the first; attention has q, k and v */
    view outputs[MOST_OUTPUTS];
    uint32_t output_terms[MOST_OUTPUTS]; /* NONE where it is no term's value */
    stage_matrix matrices[MOST_MATRICES];
    /* Of a product's input, or of an operand before it is stored. With `has_squares` the operand's
     * stage has the weights, and the product the rest. */
    stage_norm norm;
    uint32_t logit_term; /* NONE but in the last stage */
    stage_attention attention;
    stage_delta delta;
    stage_experts experts;
} stage;

typedef struct stage_list {
    const ptx_net *net;
    stage *stages;
    buffer *buffers;
    uint32_t count, buffer_count;
    uint32_t first, end; /* the stages that run here: all, unless the net is a part */
    /* Each body's first stage, in the order of emitting. A layer runs a part of those in the loop.
     */
    uint32_t bodies[MOST_BODIES], body_count, loop_first, loop_end;
} stage_list;

PTX_BEGIN_DECLS

/* False, and an error of the net, if it cannot be done. Free the list in any case. */
bool ptxn_lower(ptx_net *net, lowering how, stage_list *list);
void ptxn_free_stages(stage_list *list);

/* "qkv", "attention" and so on; it lasts as long as the net. */
const char *ptxn_stage_name(const ptx_net *net, const stage *s);
/* Of the weights and vectors that a token reads, as GGUF stores them. */
uint64_t ptxn_token_bytes(const ptx_net *net);

/* ---- Parts of a split model (cut.c) ---- */

/* What the stages of some layers have, counted as a node's layers are. */
typedef struct layer_totals {
    uint64_t weight_bytes; /* as GGUF stores them */
    uint32_t cache_layers, deltas;
} layer_totals;

layer_totals ptxn_totals(const stage_list *list, uint32_t from, uint32_t to);
/* For each layer, from 0, that cannot be the first of a part, it sets the reason. */
void ptxn_object_to_cuts(const stage_list *list, const char **objections);
/* Makes the net, and `list` which is of it, the part that has `count` layers from `first` on. */
void ptxn_cut(ptx_net *net, stage_list *list, uint32_t first, uint32_t count);

PTX_END_DECLS

/* Sets the list's `first` and `end`, and numbers caches and states from the part's first on. */
void ptxn_narrow_to_part(stage_list *list);

/* For a pass, once: gives each router a copy of the next one as a second matrix. False if the net's
 * routers do not allow that (forecast.c). */
bool ptxn_add_forecasts(ptx_net *net, stage_list *list);

/* Sets each stage's body, and the list's (bodies.c). */
void ptxn_share_bodies(ptx_net *net, stage_list *list);
/* Whether they have one structure. */
bool ptxn_is_alike(const stage *a, const stage *b);

/* As an f32. */
static inline uint32_t bits_of(double number)
{
    const float narrow = (float)number;
    uint32_t bits;
    memcpy(&bits, &narrow, sizeof bits);
    return bits;
}

static inline const stage *body_of(const stage_list *list, uint32_t body)
{
    return &list->stages[list->bodies[body]];
}

static inline bool runs_here(const stage_list *list, const stage *s)
{
    return s->index >= list->first && s->index < list->end;
}

static inline bool has_logits(const stage_list *list)
{
    return list->end == list->count;
}

/* Whether it is written before that stage, and read from there on. */
static inline bool crosses(const buffer *b, uint32_t stage_index)
{
    return b->writer < stage_index && b->last_reader >= stage_index;
}

static inline bool has_experts(const stage *s)
{
    return s->kind == STAGE_PRODUCT && s->experts.count;
}

/* Whether a layer of the cache is this stage's own. */
static inline bool has_cache(const stage *s)
{
    return s->kind == STAGE_ATTENTION && !s->attention.is_borrowed;
}

/* The heads of the cache that one of its own takes. */
static inline uint32_t cached_parts(const stage_attention *a)
{
    return ceil_div(a->head_dim, MOST_CACHED_DIM);
}

static inline bool gives_logits(const stage *s)
{
    return s->logit_term != NONE;
}

/* Whether a value of an elementwise stage depends on the rest of its row. */
static inline bool has_norms(const stage *s)
{
    for (uint32_t i = 0; i < s->term_count; i++)
        if (s->terms[i].kind == TERM_NORM)
            return true;
    return s->norm.is_there;
}

/* Whether a product's outputs each take the same row of all its matrices. */
static inline bool is_zipped(const stage *s)
{
    return !s->output_count || s->outputs[0].kind != BUFFER_JOINED;
}

/* Where a matrix's results start in a joined buffer; past the last, its width. */
static inline uint32_t joined_at(const stage *s, uint32_t matrix)
{
    uint32_t at = 0;
    for (uint32_t i = 0; i < matrix; i++)
        at += round_up(s->matrices[i].rows, 8);
    return at;
}

#endif
