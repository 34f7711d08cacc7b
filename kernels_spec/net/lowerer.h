/* Lowering. A first walk gives each node the stage that computes it (place.c). A second spells out
 * each stage's terms and buffers (lower.c). */
#ifndef PTXGEN_KERNELS_SPEC_NET_LOWERER_H
#define PTXGEN_KERNELS_SPEC_NET_LOWERER_H

#include "stages.h"

typedef struct home {
    uint32_t stage;                     /* NONE until something needs it, and for what is free */
    bool is_free;                       /* it needs no activation, so any stage can work it out */
    bool is_stored;                     /* another stage reads it */
    bool is_read_whole;                 /* by something that is not elementwise, nor a linear */
    bool needs_f32;                     /* something else than a linear within the model reads it */
    uint32_t next;                      /* the next node of its stage */
    uint32_t next_linear, first_linear; /* the linears that have one input, in a list */
    uint32_t term, term_of;             /* its term in the stage `term_of` */
    view stored;
    uint32_t operand_from; /* the stage that has made an operand of it, or NONE */
    ptx_act chooser;       /* the choice whose scores it is */
    ptx_act router;        /* a linear of it, or of its norm, that gives such scores */
    ptx_act experts;       /* the first expert linear of it, or of its norm */
} home;

/* A stage, between the two walks. */
typedef struct draft {
    stage_kind kind;
    uint32_t layer;
    ptx_act head; /* its first linear, its attention, its embedding, or its last term */
    bool is_even; /* its matrices have equally many rows */
    bool has_maps;
    ptx_act operand_for;   /* the linear whose input it turns into f16, or NULL */
    uint32_t operand_from; /* of a product: that stage, or NONE */
    ptx_act choice;        /* for each of whose experts it works */
    uint32_t first;        /* node */
} draft;

typedef struct lowerer {
    ptx_net *net;
    lowering how;
    stage_list *list;
    home *homes;
    draft *drafts;
    ptx_act last_linear;
    ptx_act ready_experts; /* a linear whose operand and choice were placed ahead of it; or NULL */
} lowerer;

static inline home *home_of(const lowerer *l, ptx_act node)
{
    /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): a node has the operands of its kind */
    return &l->homes[node->index];
}

/* One that mixes tokens. Its result can be an operand as it stands. */
static inline bool is_mixer(ptx_act node)
{
    return node->kind == NODE_ATTENTION || node->kind == NODE_DELTA;
}

static inline bool is_norm(ptx_act node, uint32_t head_dim)
{
    return node && node->kind == NODE_NORM && node->head_dim == head_dim;
}

/* What a norm of that kind is taken of; or the node itself, if it is none. */
static inline ptx_act under_norm(ptx_act node, uint32_t head_dim)
{
    return is_norm(node, head_dim) ? node->operands[0] : node;
}

void ptxn_place_nodes(lowerer *l);

#endif
