/* From the logits back to the embedding: puts the nodes in order, and numbers what they read. */
#include <string.h>

#include "graph.h"

/* Operands come first, from left to right. It needs no stack, however deep the graph is. */
static void order_nodes(ptx_net *net, ptx_act node)
{
    while (node) {
        ptx_act *operand = node->operands, *end = operand + MOST_OPERANDS;
        while (operand < end && (!*operand || (*operand)->index != NONE))
            operand++;
        if (operand < end) {
            (*operand)->came_from = node;
            node = *operand;
        } else {
            node->index = net->walked_count;
            net->nodes[net->walked_count++] = node;
            node = node->came_from;
        }
    }
}

static void list_tensor(ptx_net *net, net_tensor *t)
{
    if (t && t->index == NONE) {
        t->index = net->tensor_count;
        net->tensors[net->tensor_count++] = t;
    }
}

/* The model's own come first, so that like layers' vectors lie equally far apart. */
static void place_vectors(ptx_net *net)
{
    uint64_t floats = 0;
    for (int of_layers = 0; of_layers < 2; of_layers++) {
        for (net_tensor **t = net->tensors; t < net->tensors + net->tensor_count; t++) {
            if ((*t)->wanted.is_vector && (*t)->is_in_layer == of_layers) {
                (*t)->at = (uint32_t)floats;
                floats += round_up((uint32_t)((*t)->wanted.dims[0] * (*t)->wanted.dims[1]), 32);
            }
        }
    }
    if (floats > INT32_MAX / 2)
        ptxn_fail(net, PTX_ERR_LIMIT, "a model's norms and biases have up to 2^30 numbers in all");
    net->floats = (uint32_t)floats;
}

static void list_matrix(ptx_net *net, ptx_act node)
{
    const ptx_net_tensor *t = &node->tensor->wanted;
    const bool is_multiplied = node->kind == NODE_LINEAR;
    const uint32_t rows = is_multiplied ? node->width : (uint32_t)t->dims[1];
    ptx_act choice = choice_of_linear(node);
    node->matrix = net->matrix_count;
    net->matrices[net->matrix_count++] =
        (net_matrix){.tensor = node->tensor,
                     .first_row = node->first_row,
                     .rows = rows,
                     .weights = is_multiplied ? node->operands[0]->width : (uint32_t)t->dims[0],
                     .first_column = node->first_column,
                     .run = node->run ? node->run : rows,
                     .stride = node->stride,
                     .experts = (uint32_t)t->dims[2],
                     .choices = choice ? choice->width : 1,
                     .is_multiplied = is_multiplied};
}

/* An embedding that is multiplied too, as a tied output is, has one copy. */
static void list_embedding(ptx_net *net, ptx_act node)
{
    for (node->matrix = 0; node->matrix < net->matrix_count; node->matrix++) {
        const net_matrix *m = &net->matrices[node->matrix];
        if (m->rows == node->tensor->wanted.dims[1] && m->tensor == node->tensor)
            return;
    }
    list_matrix(net, node);
}

static void find_cache(ptx_net *net, ptx_act node)
{
    net_attention *a = node->attention;
    for (uint32_t i = 0; i < node->index && !a->is_borrowed; i++) {
        ptx_act other = net->nodes[i];
        a->is_borrowed = other->kind == NODE_ATTENTION && other->operands[1] == node->operands[1] &&
                         other->operands[2] == node->operands[2] &&
                         other->head_dim == node->head_dim &&
                         other->attention->rotation == a->rotation &&
                         other->attention->how.rope == a->how.rope &&
                         other->attention->how.window == a->how.window;
        a->cache_layer = a->is_borrowed ? other->attention->cache_layer : net->cache_layers;
    }
    net->cache_layers += !a->is_borrowed;
}

static void list_attention(ptx_net *net, ptx_act node)
{
    net_attention *a = node->attention;
    ptx_transformer *shape = &net->shape;
    list_tensor(net, a->factors);
    list_tensor(net, a->long_factors);
    list_tensor(net, a->sinks);
    a->rotation = ptxn_enter_rotation(net, node);
    a->number = net->attentions++;
    if (net->attentions > MOST_LAYERS)
        ptxn_fail_at(net, node->at, "a model has up to %d attentions", MOST_LAYERS);
    else
        find_cache(net, node);
    net->has_windows |= a->how.window != 0;
    shape->heads = most(shape->heads, node->width / node->head_dim);
    shape->kv_heads =
        most(shape->kv_heads, a->kv_heads * ceil_div(node->head_dim, MOST_CACHED_DIM));
    net->widest_head = most(net->widest_head, node->head_dim);
    shape->head_dim = least(net->widest_head, MOST_CACHED_DIM);
    shape->rope_base = a->how.rope_base;
    shape->rope_scale = a->how.rope_scale;
}

static void list_delta(ptx_net *net, ptx_act node)
{
    net_delta *d = node->delta;
    for (unsigned i = 0; i < DELTA_VECTORS; i++)
        list_tensor(net, d->vectors[i]);
    d->number = net->deltas++;
    if (net->deltas > MOST_LAYERS ||
        (d->number && memcmp(&net->delta, &d->shape, sizeof d->shape) != 0))
        ptxn_fail_at(net, node->at, "a model has up to %d delta nets, all of one shape",
                     MOST_LAYERS);
    net->delta = d->shape;
}

static void list_node(ptx_net *net, ptx_act node)
{
    list_tensor(net, node->tensor);
    list_tensor(net, node->bias);
    list_tensor(net, node->scale);
    net->has_scales |= node->scale != NULL;
    if (node->kind == NODE_DELTA)
        list_delta(net, node);
    if (node->kind == NODE_CHOICE) {
        net->experts = most(net->experts, node->operands[0]->width);
        net->choices = most(net->choices, node->width);
    }
    if (node->kind == NODE_ATTENTION)
        list_attention(net, node);
    if (node->kind == NODE_NORM)
        net->shape.eps = node->number;
    if (node->kind == NODE_LINEAR) {
        list_matrix(net, node);
        net->shape.hidden = node->operands[0]->width; /* the last is that of the logits */
        if (node->operands[0]->kind == NODE_MAP)
            net->shape.ffn = most(net->shape.ffn, node->operands[0]->width);
    }
}

void ptxn_walk(ptx_net *net, ptx_act logits)
{
    net->nodes = ptxn_allocate(net, net->node_count, sizeof(ptx_act));
    net->tensors =
        ptxn_allocate(net, DELTA_VECTORS * (size_t)net->node_count, sizeof(net_tensor *));
    net->matrices = ptxn_allocate(net, net->node_count, sizeof *net->matrices);
    if (has_failed(net))
        return;
    order_nodes(net, logits);
    ptx_transformer_init(&net->shape);
    net->shape.architecture = net->architecture;
    net->shape.layers = net->layers;
    net->shape.vocab = logits->width;
    net->shape.trained_context = ptx_net_size_or(net, "context_length", 0);
    for (uint32_t i = 0; i < net->walked_count; i++)
        list_node(net, net->nodes[i]);
    for (uint32_t i = 0; i < net->walked_count; i++)
        if (net->nodes[i]->kind == NODE_EMBED && net->nodes[i]->tensor)
            list_embedding(net, net->nodes[i]);
    place_vectors(net);
    net->input_width = net->input && net->input->index != NONE ? net->input->width : 0;
}
