/* The calls that describe a model. Each checks what it can tell on its own. */
#include <float.h>

#include "graph.h"
#include "ptxgen/sized.h"

ptx_net *ptx_net_of(ptx_act x)
{
    return x ? x->net : NULL;
}

uint32_t ptx_net_width(ptx_act x)
{
    return x ? x->width : 1;
}

bool ptx_net_enter_layer_at(ptx_net *net, uint32_t layer, uint32_t count, PTX_AT)
{
    if (has_failed(net))
        return false;
    if (layer != net->layer)
        ptxn_fail_at(net, HERE, "a net has one loop over its layers, which takes them in order");
    if (!count || count > MOST_LAYERS)
        ptxn_fail_at(net, HERE, "a model has 1 to %d layers, not %u", MOST_LAYERS, count);
    net->layers = count;
    net->layer = layer + 1;
    net->is_in_layer = layer < count && !has_failed(net);
    return net->is_in_layer;
}

void ptx_net_start_at_block(ptx_net *net, uint32_t block)
{
    if (!has_failed(net) && (net->layer || block > MOST_LAYERS))
        ptx_net_refuse(net, "the first block is set before the layers, to at most %d", MOST_LAYERS);
    if (!has_failed(net))
        net->first_block = block;
}

/* Why the node cannot have that operand; or NULL. */
static const char *objection(const struct ptx_net_node *node, ptx_act operand)
{
    const bool is_expert_linear = node->kind == NODE_LINEAR && node->operands[1];
    if (operand->kind == NODE_CHOICE)
        return is_expert_linear && operand != node->operands[0]
                   ? NULL
                   : "a choice is for expert linears alone";
    if (is_expert_linear)
        return operand->choice && operand->choice != node->operands[1]
                   ? "the input is of another choice"
                   : NULL;
    if (node->kind == NODE_MAP && node->choice)
        return operand->choice == node->choice || operand->kind == NODE_NUMBER ||
                       operand->kind == NODE_VECTOR
                   ? NULL
                   : "experts' results are mapped with their like, with numbers and with vectors";
    return operand->choice ? "experts' results go to maps, to expert linears and to ptx_net_mix"
                           : NULL;
}

static ptx_val itself(ptx_val a, ptx_val b)
{
    return (void)b, a;
}

/* In a pass, a mix is added up by the elementwise stage that has this map. */
static bool needs_map_first(const struct ptx_net_node *node, ptx_act operand)
{
    return choice_of_linear(operand) && !operand->choice && node->kind != NODE_LINEAR &&
           node->kind != NODE_MAP && node->kind != NODE_HEADS;
}

ptx_act ptxn_add(ptx_net *net, struct ptx_net_node node, PTX_AT)
{
    if (has_failed(net))
        return NULL;
    if (net->nodes)
        return REFUSE_ACT(net, "the net has its logits already");
    if (net->node_count++ == MOST_NODES)
        return REFUSE_ACT(net, "a net has up to %d activations", MOST_NODES);
    for (ptx_act *operand = node.operands; operand < node.operands + MOST_OPERANDS; operand++) {
        if (*operand && (*operand)->net != net)
            return REFUSE_ACT(net, "the operands are of two nets");
        if (*operand && (*operand)->kind == NODE_HEADS)
            *operand = (*operand)->operands[0];
        if (*operand && objection(&node, *operand))
            return REFUSE_ACT(net, "%s", objection(&node, *operand));
        if (*operand && needs_map_first(&node, *operand))
            *operand = ptx_net_map_at(itself, *operand, NULL, file, line);
    }
    if (has_failed(net))
        return NULL;
    node.net = net;
    node.at = (site){file ? ptxn_copy_text(net, file, strlen(file)) : NULL, line};
    node.layer = net->layer;
    node.index = node.matrix = NONE;
    ptx_act made = ptxn_allocate(net, 1, sizeof *made);
    if (made)
        *made = node;
    return made;
}

bool ptxn_is_row_width(ptx_net *net, const char *call, uint32_t width, PTX_AT)
{
    if (!width || width % 8 || width > MOST_WIDTH)
        ptxn_fail_at(net, HERE, "%s: its width is a multiple of 8, up to %d, not %u", call,
                     MOST_WIDTH, width);
    return !has_failed(net);
}

/* Maps x with the vector that has this ending, if that is declared. */
static ptx_act map_if_declared(ptx_map_fn f, ptx_act x, const char *name, const char *ending,
                               uint32_t width, PTX_AT)
{
    ptx_net *net = ptx_net_of(x);
    if (!x || !ptxn_is_declared(net, name, ending, net->is_in_layer))
        return x;
    net_tensor *t = ptxn_want(net, HERE, name, ending, net->is_in_layer, width, 0);
    return ptx_net_map_at(f, x, ADD(net, NODE_VECTOR, .width = width, .tensor = t), file, line);
}

ptx_act ptx_net_embed_at(ptx_net *net, const char *name, uint32_t width, PTX_AT)
{
    const uint32_t vocab = ptx_net_vocab(net);
    if (!ptxn_is_row_width(net, "an embedding", width, file, line))
        return NULL;
    if (net->is_in_layer)
        return REFUSE_ACT(net, "an embedding is looked up outside the loop over the layers");
    if (vocab > MOST_VOCAB)
        return REFUSE_ACT(net, "a vocabulary has 1 to %d tokens, not %u", MOST_VOCAB, vocab);
    ptx_act row = ADD(net, NODE_EMBED, .width = width,
                      .tensor = ptxn_want(net, HERE, name, ".weight", false, width, vocab));
    return map_if_declared(ptx_times, row, name, ".scale", 1, file, line);
}

ptx_act ptx_net_input_at(ptx_net *net, uint32_t width, PTX_AT)
{
    if (!ptxn_is_row_width(net, "an input", width, file, line))
        return NULL;
    if (net->is_in_layer || net->input)
        return REFUSE_ACT(net,
                          "a net has one input, which it takes outside the loop over the layers");
    return net->input = ADD(net, NODE_EMBED, .width = width);
}

ptx_act ptx_net_number_at(ptx_net *net, double value, PTX_AT)
{
    if (!(value >= -FLT_MAX && value <= FLT_MAX))
        return REFUSE_ACT(net, "a number is a finite f32");
    return ADD(net, NODE_NUMBER, .width = 1, .number = value);
}

ptx_act ptx_net_vector_at(ptx_net *net, const char *name, uint32_t width, PTX_AT)
{
    if (has_failed(net) || !width || width > MOST_VOCAB)
        return REFUSE_ACT(net, "a vector has 1 to %d values, not %u", MOST_VOCAB, width);
    return ADD(net, NODE_VECTOR, .width = width,
               .tensor = ptxn_want(net, HERE, name, "", net->is_in_layer, width, 0));
}

ptx_act ptx_net_linear_at(ptx_act x, const char *name, uint32_t width, PTX_AT)
{
    ptx_net *net = ptx_net_of(x);
    if (!x || !ptxn_is_row_width(net, "a linear's input", x->width, file, line))
        return NULL;
    if (!width || width > MOST_VOCAB)
        return REFUSE_ACT(net, "a linear has 1 to %d outputs, not %u", MOST_VOCAB, width);
    const bool is_in_layer = net->is_in_layer;
    net_tensor *weight = ptxn_want(net, HERE, name, ".weight", is_in_layer, x->width, width);
    net_tensor *scale =
        ptxn_has_scale(net, name) ? ptxn_want(net, HERE, name, ".scale", is_in_layer, 1, 0) : NULL;
    net_tensor *bias = ptxn_is_declared(net, name, ".bias", is_in_layer)
                           ? ptxn_want(net, HERE, name, ".bias", is_in_layer, width, 0)
                           : NULL;
    return ADD(net, NODE_LINEAR, .width = width, .operands = {x}, .tensor = weight, .bias = bias,
               .scale = scale);
}

ptx_act ptx_net_linear_of_both_at(ptx_act a, ptx_act b, const char *name, uint32_t width, PTX_AT)
{
    ptx_net *net = ptx_net_of(a ? a : b);
    if (!a || !b)
        return REFUSE_ACT(net, "an input of a linear is NULL");
    const uint32_t widths[] = {a->width, b->width, width};
    for (unsigned i = 0; i < 3; i++)
        if (!ptxn_is_row_width(net, "a linear of two inputs", widths[i], file, line))
            return NULL;
    net_tensor *weight =
        ptxn_want(net, HERE, name, ".weight", net->is_in_layer, a->width + b->width, width);
    ptx_act first = ADD(net, NODE_LINEAR, .width = width, .operands = {a}, .tensor = weight),
            second = ADD(net, NODE_LINEAR, .width = width, .operands = {b}, .tensor = weight,
                         .first_column = a->width);
    ptx_act x = map_if_declared(ptx_times, ptx_net_map_at(ptx_plus, first, second, file, line),
                                name, ".scale", 1, file, line);
    return map_if_declared(ptx_plus, x, name, ".bias", width, file, line);
}

/* `stride` is 0 for one run. */
static ptx_act rows_of(ptx_act x, uint32_t stride, uint32_t first, uint32_t width, PTX_AT)
{
    struct ptx_net_node part = *x;
    if (x->stride || (stride && x->bias))
        return REFUSE_ACT(x->net,
                          "a linear that is sliced in runs has no bias, and is sliced once");
    part.first_row += first;
    part.width = stride ? x->width / stride * width : width;
    part.run = stride ? width : 0;
    part.stride = stride;
    return ptxn_add(x->net, part, file, line);
}

static bool lies_within(ptx_net *net, uint32_t whole, uint32_t multiple, uint32_t first,
                        uint32_t width, PTX_AT)
{
    if (first % multiple || !width || first > whole || width > whole - first)
        ptxn_fail_at(
            net, HERE,
            "a slice starts at a multiple of %u and lies within its %u values; this has %u "
            "from %u on",
            multiple, whole, width, first);
    return !has_failed(net);
}

ptx_act ptx_net_slice_at(ptx_act x, uint32_t first, uint32_t width, PTX_AT)
{
    if (!x)
        return NULL;
    const bool is_earlier = x->layer < x->net->layer;
    if (x->kind != NODE_LINEAR && !is_earlier)
        return REFUSE_ACT(x->net,
                          "only a linear's result can be sliced, or what is of an earlier layer");
    if (!lies_within(x->net, x->width, x->kind == NODE_LINEAR ? 8 : KBLOCK_WEIGHTS, first, width,
                     file, line))
        return NULL;
    const bool is_view =
        x->kind != NODE_LINEAR || (is_earlier && (first | width) % KBLOCK_WEIGHTS == 0);
    return is_view ? ADD(x->net, NODE_PART, .width = width, .operands = {x}, .first_row = first)
                   : rows_of(x, 0, first, width, file, line);
}

ptx_act ptx_net_slice_each_at(ptx_act x, uint32_t stride, uint32_t first, uint32_t width, PTX_AT)
{
    if (!x)
        return NULL;
    if (x->kind != NODE_LINEAR || !stride || x->width % stride)
        return REFUSE_ACT(x->net, "only a linear's result can be sliced, in whole runs");
    return lies_within(x->net, stride, 8, first, width, file, line)
               ? rows_of(x, stride, first, width, file, line)
               : NULL;
}

ptx_act ptx_net_heads_at(ptx_act x, uint32_t dim, PTX_AT)
{
    if (!x)
        return NULL;
    if (!dim || x->width % dim)
        return REFUSE_ACT(x->net, "%u values are no whole heads of %u", x->width, dim);
    return ADD(x->net, NODE_HEADS, .width = x->width, .head_dim = dim, .operands = {x});
}

ptx_act ptx_net_norm_at(ptx_act x, const char *name, double eps, PTX_AT)
{
    ptx_net *net = ptx_net_of(x);
    if (!x || !ptxn_is_row_width(net, "a norm", x->width, file, line))
        return NULL;
    if (!(eps >= 0 && eps <= 1))
        return REFUSE_ACT(net, "eps is a number from 0 to 1");
    const bool is_whole = name && ptx_net_has(net, name);
    net_tensor *weights = name
                              ? ptxn_want(net, HERE, name, is_whole ? "" : ".weight",
                                          net->is_in_layer, x->head_dim ? x->head_dim : x->width, 0)
                              : NULL;
    return ADD(net, NODE_NORM, .width = x->width, .head_dim = x->head_dim, .operands = {x},
               .tensor = weights, .number = eps);
}

ptx_act ptx_net_map_at(ptx_map_fn f, ptx_act a, ptx_act b, PTX_AT)
{
    if (!a)
        return REFUSE_ACT(ptx_net_of(b), "a map's first operand is NULL");
    if (b && a->width != b->width && a->width != 1 && b->width != 1)
        return REFUSE_ACT(a->net, "a map's operands are equally wide; these have %u and %u values",
                          a->width, b->width);
    ptxn_check_map(a->net, HERE, f, b);
    ptx_act wider = b && b->width > a->width ? b : a;
    return ADD(a->net, NODE_MAP, .width = wider->width, .head_dim = wider->head_dim,
               .operands = {a, b}, .choice = b && b->choice ? b->choice : a->choice, .map = f);
}

static bool are_heads(ptx_act q, ptx_act k, ptx_act v, PTX_AT)
{
    const uint32_t dim = q->head_dim;
    if (!dim || k->head_dim != dim || v->head_dim != dim)
        ptxn_fail_at(q->net, HERE, "q, k and v are heads of one size, from ptx_net_heads");
    else if (dim % 16 || (dim > MOST_CACHED_DIM && dim != MOST_HEAD_DIM))
        ptxn_fail_at(q->net, HERE, "head_dim is a multiple of 16, up to %d, or %d, not %u",
                     MOST_CACHED_DIM, MOST_HEAD_DIM, dim);
    else if (q->width / dim > MOST_HEADS)
        ptxn_fail_at(q->net, HERE, "a layer has 1 to %d heads, not %u", MOST_HEADS, q->width / dim);
    else if (k->width != v->width || q->width % k->width)
        ptxn_fail_at(q->net, HERE,
                     "k and v have equally many heads, which divide those of q; there are %u, %u "
                     "and %u",
                     k->width / dim, v->width / dim, q->width / dim);
    return !has_failed(q->net);
}

static net_tensor *want_factors(ptx_net *net, const char *name, const ptx_attention *how, PTX_AT)
{
    return name && how->rope != PTX_ROPE_NONE
               ? ptxn_want(net, HERE, name, "", false, how->rope_dims / 2, 0)
               : NULL;
}

ptx_act ptx_net_attention_at(ptx_act q, ptx_act k, ptx_act v, const ptx_attention *how, PTX_AT)
{
    ptx_net *net = ptx_net_of(q ? q : k ? k : v);
    if (!q || !k || !v)
        return REFUSE_ACT(net, "an operand of attention is NULL");
    net_attention *a = are_heads(q, k, v, file, line) ? ptxn_allocate(net, 1, sizeof *a) : NULL;
    if (!a)
        return NULL;
    ptx_attention_init(&a->how);
    if (how && !ptx_read_sized(&a->how, sizeof a->how, how))
        return REFUSE_ACT(net, "the attention was not set up by ptx_attention_init");
    if (!a->how.rope_dims || a->how.rope == PTX_ROPE_NONE)
        a->how.rope_dims = q->head_dim;
    ptxn_check_attention(net, HERE, &a->how, q->head_dim);
    a->factors = want_factors(net, a->how.rope_factors, &a->how, file, line);
    a->long_factors = want_factors(net, a->how.long_rope_factors, &a->how, file, line);
    if (a->how.sinks)
        a->sinks =
            ptxn_want(net, HERE, a->how.sinks, "", net->is_in_layer, q->width / q->head_dim, 0);
    a->how.rope_factors = a->how.long_rope_factors = a->how.sinks = NULL;
    a->kv_heads = k->width / k->head_dim;
    return ADD(net, NODE_ATTENTION, .width = q->width, .head_dim = q->head_dim,
               .operands = {q, k, v}, .attention = a);
}

void ptx_net_logits_at(ptx_act x, PTX_AT)
{
    ptx_net *net = ptx_net_of(x);
    if (has_failed(net))
        return;
    if (net->nodes || net->is_in_layer)
        ptxn_fail_at(net, HERE, "a net has one row of logits, after its layers");
    else if (x->choice || x->kind == NODE_CHOICE)
        ptxn_fail_at(net, HERE, "the logits are no experts' results");
    else if (x->width != ptx_net_vocab(net))
        ptxn_fail_at(net, HERE, "there are %u logits for a vocabulary of %u", x->width,
                     ptx_net_vocab(net));
    else
        ptxn_walk(net, x->kind == NODE_HEADS ? x->operands[0] : x);
}
