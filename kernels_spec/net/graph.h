/* The insides of a net. */
#ifndef PTXGEN_KERNELS_SPEC_NET_GRAPH_H
#define PTXGEN_KERNELS_SPEC_NET_GRAPH_H

#include <ptxgen/net.h>

#include "kernels_spec/formats/format.h"

#define NONE UINT32_MAX

enum {
    MOST_LAYERS = 1024,
    MOST_NODES = 1 << 18,
    MOST_WIDTH = 1 << 18,
    MOST_VOCAB = 1 << 24,
    MOST_HEADS = 1024,
    MOST_HEAD_DIM = 512,
    MOST_CACHED_DIM = 256, /* a wider head lies in the cache as two */
    MOST_EXPERTS = 512,
    MOST_CHOICES = 16,
    MOST_DELTA_DIM = 128,
    MOST_TAPS = 4,
    MOST_ROTATIONS = 16,
    MOST_OPERANDS = 4,
    NAME_BYTES = 128,
    ERROR_BYTES = 512,
    BUCKETS = 4096
};

typedef struct site {
    const char *file;
    int line;
} site;

/* How keys and tensors begin, so that they can be found by name. */
typedef struct named {
    struct named *next; /* in its bucket */
    const char *name;
} named;

typedef struct net_key {
    named named;
    const double *values; /* NULL for a text */
    size_t count;
    const char *text;
    bool is_read;
} net_key;

typedef struct net_tensor {
    named named;
    ptx_net_tensor wanted; /* of rank 0 until a node asks for it */
    uint64_t declared_dims[4];
    bool has_dims, is_in_layer, may_be_unused;
    uint32_t rows_read; /* of an expert's vectors, by a token; else 0 */
    struct net_tensor *next_declared;
    uint32_t index; /* among those that the logits need; else NONE */
    uint32_t at;    /* a vector: where it lies among the model's floats */
} net_tensor;

/* Rows of a tensor that a linear or an embedding reads. A router's copy for a forecast has no
 * `choices`, since no result needs it. */
typedef struct net_matrix {
    const net_tensor *tensor;
    uint32_t first_row, rows, weights;
    uint32_t first_column;
    uint32_t run, stride;      /* its rows lie in runs, which start so far apart */
    uint32_t experts, choices; /* the matrices that it stands for, and those that a token reads */
    bool is_multiplied;        /* else only looked up */
    bool is_elsewhere;         /* in another part of a split model */
} net_matrix;

/* What gives the cosine and sine of each of a head's pairs at a position, and the queries' gain. */
typedef struct rotation {
    double rates[MOST_HEAD_DIM / 2]; /* in turns for each position */
    double gain, temperature;
    const net_tensor *factors, *long_factors;
    uint32_t pairs, turning; /* the pairs after the first `turning` stand still */
    uint32_t original_context;
} rotation;

typedef struct net_attention {
    ptx_attention how;
    net_tensor *factors, *long_factors, *sinks;
    uint32_t kv_heads;

    /* Set by the walk. */
    uint32_t rotation; /* NONE if nothing turns */
    uint32_t number, cache_layer;
    bool is_borrowed; /* its cache is an earlier attention's */
} net_attention;

typedef struct delta_shape {
    uint32_t heads, key_heads, dim, taps;
} delta_shape;

typedef enum delta_vector {
    CONVOLUTION,
    DECAY_BIAS,
    DECAY_RATE,
    RESULT_NORM,
    DELTA_VECTORS
} delta_vector;

typedef struct net_delta {
    delta_shape shape;
    net_tensor *vectors[DELTA_VECTORS];
    uint32_t number; /* set by the walk */
} net_delta;

typedef enum node_kind {
    NODE_EMBED,
    NODE_NUMBER,
    NODE_VECTOR,
    NODE_LINEAR,
    NODE_NORM,
    NODE_MAP,
    NODE_ATTENTION,
    NODE_DELTA,
    NODE_CHOICE, /* as wide as it has choices */
    NODE_PART,   /* of an earlier activation, from `first_row` on */
    NODE_HEADS   /* a view of its operand; it is never an operand itself */
} node_kind;

struct ptx_net_node {
    ptx_net *net;
    node_kind kind;
    site at;
    uint32_t layer;    /* 0 before the loop over the layers, then 1 + the layer, then one more */
    uint32_t width;    /* 1 where it suits any */
    uint32_t head_dim; /* 0 if it has no heads */
    ptx_act operands[MOST_OPERANDS]; /* an expert linear's second is its choice */
    ptx_act choice;                  /* if it has a result for each chosen expert */

    net_tensor *tensor, *bias, *scale;
    uint32_t first_row; /* of a linear or a vector, in its tensor */
    uint32_t first_column;
    uint32_t run, stride; /* of a linear whose rows lie apart; else 0 */
    double number;        /* or an eps, or a choice's scale */
    ptx_map_fn map;
    net_attention *attention;
    net_delta *delta;

    /* Set by the walk. */
    uint32_t index, matrix;
    ptx_act came_from;
};

/* The layers that one device runs of a split model, counted as a node's are. */
typedef struct net_part {
    uint32_t from, to; /* both 0 for a whole model */
    uint32_t first_cache_layer, first_delta;
} net_part;

struct ptx_net {
    const char *architecture;
    struct allocation *allocations;
    ptx_status status;
    char error[ERROR_BYTES];
    named *keys[BUCKETS], *names[BUCKETS];
    net_tensor *first_declared, **last_declared;

    /* While it is described. */
    uint32_t layer, layers, first_block, node_count;
    ptx_act input; /* an embedding with no tensor */
    bool is_in_layer;
    struct checked_map *checked_maps;

    /* Once it has its logits, which are the last node. */
    ptx_act *nodes;
    net_tensor **tensors;
    net_matrix *matrices;
    rotation rotations[MOST_ROTATIONS];
    uint32_t walked_count, tensor_count, matrix_count, rotation_count;
    uint32_t floats; /* of all vectors */
    uint32_t attentions, cache_layers, widest_head;
    uint32_t deltas, input_width;
    delta_shape delta;
    uint32_t experts, choices; /* the most of any choice */
    /* Set by the plan of a pass: the k-blocks of a split of K, and the most splits. 0 for none. */
    uint32_t split_kblocks, most_splits;
    bool has_interleaved_tapes; /* set by the plan too */
    bool has_windows, has_scales;
    net_part part;         /* `cache_layers` and `deltas` count its own */
    ptx_transformer shape; /* the largest of each size, with the heads as the cache has them */
};

static inline bool is_part(const ptx_net *net)
{
    return net->part.to;
}

/* Counted from 0. */
static inline uint32_t first_layer_here(const ptx_net *net)
{
    return most(net->part.from, 1) - 1;
}

static inline uint32_t layers_here(const ptx_net *net)
{
    return (is_part(net) ? least(net->part.to - 1, net->layers) : net->layers) -
           first_layer_here(net);
}

/* ---- net.c ---- */

/* An error of the file or the tensors; and one of the description, at its line. */
void ptxn_fail(ptx_net *net, ptx_status status, const char *format, ...) PTX_PRINTF(3, 4);
void ptxn_fail_at(ptx_net *net, site at, const char *format, ...) PTX_PRINTF(3, 4);

static inline bool has_failed(const ptx_net *net)
{
    return !net || net->status != PTX_OK;
}

/* Zeroed memory that lasts as long as the net. NULL after an error. */
void *ptxn_allocate(ptx_net *net, size_t count, size_t size);
const char *ptxn_copy_text(ptx_net *net, const char *text, size_t length);

/* The entry of that name. With a `size`, one that is missing is added. */
void *ptxn_find(ptx_net *net, named **buckets, const char *name, size_t size);

/* ---- nodes.c, for experts.c and delta.c ---- */

#define HERE ((site){file, line})
#define REFUSE_ACT(net, ...) (ptxn_fail_at(net, HERE, __VA_ARGS__), (ptx_act)NULL)
#define ADD(net, ...) ptxn_add(net, (struct ptx_net_node){.kind = __VA_ARGS__}, file, line)

/* NULL after an error. */
ptx_act ptxn_add(ptx_net *net, struct ptx_net_node node, PTX_AT);
bool ptxn_is_row_width(ptx_net *net, const char *call, uint32_t width, PTX_AT);

static inline ptx_act choice_of_linear(ptx_act node)
{
    return node->kind == NODE_LINEAR ? node->operands[1] : NULL;
}

/* ---- keys.c ---- */

void ptxn_check_keys(ptx_net *net);

/* ---- tensors.c ---- */

/* A matrix, or with 0 `rows` a vector. `ending` follows the name. */
net_tensor *ptxn_want(ptx_net *net, site at, const char *name, const char *ending, bool is_in_layer,
                      uint32_t length, uint32_t rows);
/* The same so many `times`, in a further dimension. */
net_tensor *ptxn_want_many(ptx_net *net, site at, const char *name, const char *ending,
                           bool is_in_layer, uint32_t length, uint32_t rows, uint32_t times);
bool ptxn_is_declared(ptx_net *net, const char *name, const char *ending, bool is_in_layer);
/* Whether NAME.scale is declared, and has not been wanted with more than one value. */
bool ptxn_has_scale(ptx_net *net, const char *name);
void ptxn_check_tensors(ptx_net *net);

static inline const weight_format *format_of(const net_matrix *matrix)
{
    return ptxd_format((ptx_format)matrix->tensor->wanted.format);
}

/* As GGUF stores it. */
static inline uint64_t bytes_of_row(const net_matrix *matrix)
{
    const weight_format *format = format_of(matrix);
    return (uint64_t)matrix->weights / format->block_weights * format->block_bytes;
}

/* ---- maps.c, rope.c, walk.c ---- */

void ptxn_check_map(ptx_net *net, site at, ptx_map_fn f, bool is_binary);
void ptxn_check_attention(ptx_net *net, site at, const ptx_attention *how, uint32_t head_dim);
/* Its index in the net's list, where it is entered unless it is there. */
uint32_t ptxn_enter_rotation(ptx_net *net, ptx_act attention);
void ptxn_walk(ptx_net *net, ptx_act logits);

/* ---- transformer.c: the released way to give a model's shape ---- */

PTX_BEGIN_DECLS

/* Checks a shape, and fills in its defaults. False, with the reason in `fault`, if it is wrong. */
bool ptxn_complete_shape(ptx_transformer *shape, char fault[ERROR_BYTES]);
/* A net with the keys of a complete shape, to be described. */
ptx_net *ptxn_net_of_shape(const ptx_transformer *shape);
/* The whole name of one of ptx_tensor. */
void ptxn_name_tensor(ptx_tensor tensor, uint32_t layer, char name[NAME_BYTES]);
/* NULL unless the logits need it. */
const net_tensor *ptxn_tensor_named(ptx_net *net, const char *name);
bool ptxn_is_passed_over(ptx_net *net, const char *name);

PTX_END_DECLS

#endif
