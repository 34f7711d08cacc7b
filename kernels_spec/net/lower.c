/* The second walk of lowering: each stage's terms and buffers. */
#include <stdlib.h>

#include "lowerer.h"

/* The next of a stage's things; past their limit, the first again. */
static uint32_t take(const lowerer *l, const stage *s, uint32_t *count, uint32_t limit,
                     const char *things)
{
    if (*count < limit)
        return (*count)++;
    ptxn_fail_at(l->net, l->drafts[s->index].head->at, "a stage has up to %u %s", limit, things);
    return 0;
}

static uint32_t add_term(const lowerer *l, stage *s, term t)
{
    const uint32_t index = take(l, s, &s->term_count, MOST_TERMS, "maps, norms and operands");
    s->terms[index] = t;
    return index;
}

static uint32_t add_leaf(const lowerer *l, stage *s, term_kind kind, uint32_t a, uint32_t datum)
{
    return add_term(l, s, (term){NULL, kind, a, NONE, NONE, .datum = datum});
}

static uint32_t add_input(const lowerer *l, stage *s, view from)
{
    const uint32_t index = take(l, s, &s->input_count, MOST_INPUTS, "inputs");
    s->inputs[index] = from;
    l->list->buffers[from.buffer].last_reader = s->index;
    return index;
}

/* A matrix with few rows would leave a few tokens too few warps. Its shape alone decides, since
 * the order of the sums must not depend on the tokens' count. */
static uint32_t splits_of(const stage *s)
{
    const uint32_t enough_rows = 16384, least_weights = 7 * KBLOCK_WEIGHTS, most_splits = 4;
    const uint32_t splits =
        least(s->width / least_weights, enough_rows / most(joined_at(s, s->matrix_count), 1));
    return most(least(splits, most_splits), 1);
}

/* In a pass, every block would read all of a long operand, which takes longer than its weights do.
 * So each has one split of K, and as many times the rows. The elementwise stage after it adds them
 * up. Between experts, where the chain of stages sets the pace, even two groups one after the other
 * are too slow. */
static uint32_t splits_in_pass(const lowerer *l, const stage *s)
{
    const uint32_t splits =
        l->net->split_kblocks ? ceil_div(s->width, l->net->split_kblocks * KBLOCK_WEIGHTS) : 1;
    const bool is_simple = s->matrix_count == 1 && !s->norm.is_there &&
                           s->matrices[0].rows <= l->net->split_kblocks * KBLOCK_WEIGHTS &&
                           !home_of(l, l->drafts[s->index].head)->is_read_whole;
    return is_simple && splits >= (l->net->experts ? 2U : 4U) && splits <= l->net->most_splits
               ? splits
               : 1;
}

static view add_output(const lowerer *l, stage *s, buffer_kind kind, uint32_t width, uint32_t of)
{
    const uint32_t index = take(l, s, &s->output_count, MOST_OUTPUTS, "outputs");
    if (has_failed(l->net))
        return (view){0};
    const uint32_t splits = kind != BUFFER_JOINED || l->how == FUSED ? 1
                            : s->experts.mixes                       ? s->experts.choices
                            : s->experts.count                       ? 1
                            : l->how == APART                        ? splits_in_pass(l, s)
                                                                     : splits_of(s);
    const uint32_t choices = s->experts.mixes ? 1 : most(s->experts.choices, 1);
    l->list->buffers[l->list->buffer_count] =
        (buffer){kind, width, s->index, s->index, splits, choices};
    s->output_terms[index] = of;
    return s->outputs[index] =
               (view){l->list->buffer_count++,
                      0,
                      kind,
                      0,
                      width,
                      width,
                      splits,
                      choices,
                      .has_scales = kind == BUFFER_OPERAND && s->kind == STAGE_ELEMENTWISE};
}

static view view_of_part(const lowerer *l, ptx_act node)
{
    view part = home_of(l, node->operands[0])->stored;
    part.shift = node->first_row;
    part.width = node->width;
    return part;
}

static uint32_t term_of(const lowerer *l, stage *s, ptx_act node, unsigned depth);

static uint32_t add_operation(const lowerer *l, stage *s, ptx_act node, unsigned depth)
{
    term t = {node->map, node->map ? TERM_MAP : TERM_NORM, .b = NONE, .c = NONE};
    t.a = term_of(l, s, node->operands[0], depth + 1);
    if (node->operands[1])
        t.b = term_of(l, s, node->operands[1], depth + 1);
    if (node->tensor)
        t.b = add_leaf(l, s, TERM_VECTOR, NONE, node->tensor->at);
    if (t.kind == TERM_NORM)
        t.c = add_leaf(l, s, TERM_NUMBER, NONE, bits_of(node->number));
    return add_term(l, s, t);
}

static uint32_t term_of(const lowerer *l, stage *s, ptx_act node, unsigned depth)
{
    home *h = home_of(l, node);
    if (depth > MOST_TERMS ||
        (s->kind == STAGE_ELEMENTWISE &&
         (s->width % 8 || (node->width != s->width && h->stage == s->index && h->is_stored))))
        ptxn_fail_at(l->net, node->at,
                     "up to %d maps follow each other, on widths that are multiples of 8",
                     MOST_TERMS);
    if (h->term_of == s->index || has_failed(l->net))
        return h->term;
    if (node->kind == NODE_NUMBER)
        h->term = add_leaf(l, s, TERM_NUMBER, NONE, bits_of(node->number));
    else if (node->kind == NODE_VECTOR)
        h->term = add_leaf(l, s, node->width > 1 ? TERM_VECTOR : TERM_SCALAR, NONE,
                           node->tensor->at + node->first_row);
    else if (!h->is_free && h->stage != s->index)
        h->term = add_leaf(l, s, TERM_INPUT, add_input(l, s, h->stored), 0);
    else if (node->kind == NODE_PART)
        h->term = add_leaf(l, s, TERM_INPUT, add_input(l, s, view_of_part(l, node)), 0);
    else
        h->term = add_operation(l, s, node, depth);
    h->term_of = s->index;
    return h->term;
}

static void store_terms(const lowerer *l, stage *s, buffer_kind kind)
{
    for (uint32_t i = l->drafts[s->index].first; i != NONE; i = l->homes[i].next)
        if (l->homes[i].is_stored)
            l->homes[i].stored =
                add_output(l, s, kind, l->net->nodes[i]->width, term_of(l, s, l->net->nodes[i], 0));
}

static uint32_t place_of(const net_tensor *vector)
{
    return vector ? vector->at : NONE;
}

static stage_norm norm_of(ptx_act node, uint32_t head_dim)
{
    if (!is_norm(node, head_dim))
        return (stage_norm){false, NONE, 0};
    return (stage_norm){true, place_of(node->tensor), bits_of(node->number)};
}

static void join_results(const lowerer *l, stage *s)
{
    view part = add_output(l, s, BUFFER_JOINED, joined_at(s, s->matrix_count), NONE);
    for (uint32_t i = l->drafts[s->index].first, matrix = 0; i != NONE;
         i = l->homes[i].next, matrix++) {
        part.first = joined_at(s, matrix);
        part.width = s->matrices[matrix].rows;
        l->homes[i].stored = part;
    }
}

static void spell_matrices(const lowerer *l, stage *s)
{
    const draft *d = &l->drafts[s->index];
    for (uint32_t i = d->first; i != NONE; i = l->homes[i].next) {
        ptx_act node = l->net->nodes[i];
        if (node->kind == NODE_MAP)
            continue;
        l->homes[i].term = add_leaf(l, s, TERM_RESULT, s->matrix_count, 0);
        l->homes[i].term_of = s->index;
        if (node->tensor)
            s->matrices[s->matrix_count++] = (stage_matrix){
                l->net->matrices[node->matrix].rows,
                node->bias && d->choice ? (uint32_t)node->bias->wanted.dims[0] : 0, node->matrix,
                node->bias ? node->bias->at + node->first_row : NONE, place_of(node->scale)};
    }
    if (d->head == l->last_linear)
        s->logit_term = term_of(l, s, l->net->nodes[l->net->walked_count - 1], 0);
    else if (s->kind == STAGE_EMBED || d->has_maps || (l->how == FUSED && s->matrix_count == 1))
        store_terms(l, s, BUFFER_PLAIN);
    else
        join_results(l, s);
}

static void spell_product(const lowerer *l, stage *s)
{
    ptx_act input = l->drafts[s->index].head->operands[0];
    s->width = input->width;
    const uint32_t from = l->drafts[s->index].operand_from;
    if (from != NONE)
        add_input(l, s, l->list->stages[from].outputs[l->list->stages[from].output_count - 1]);
    else
        add_input(l, s, home_of(l, under_norm(input, 0))->stored);
    if (l->how == FUSED || s->inputs[0].has_squares)
        s->norm = norm_of(input, 0);
    if (l->how != FUSED)
        s->norm.weights = NONE;
    spell_matrices(l, s);
}

/* A norm that waits for the whole row would leave a pass's rows to one block each. The last one is
 * worked out all the same, for the hidden state. */
static void spell_elementwise(const lowerer *l, stage *s)
{
    const draft *d = &l->drafts[s->index];
    store_terms(l, s, l->how == FUSED ? BUFFER_LOCAL : BUFFER_PLAIN);
    if (d->operand_for) {
        s->norm = norm_of(d->operand_for->operands[0], 0);
        add_output(l, s, BUFFER_OPERAND, s->width, term_of(l, s, d->head, 0));
    }
    if (l->how == APART && s->norm.is_there && d->operand_for != l->last_linear &&
        !has_failed(l->net)) {
        s->outputs[s->output_count - 1].has_squares = true;
        s->norm.is_there = false;
    }
}

static void end_mixer(const lowerer *l, stage *s, ptx_act node)
{
    home *h = home_of(l, node);
    h->stored = add_output(l, s, l->how == FUSED || h->needs_f32 ? BUFFER_PLAIN : BUFFER_OPERAND,
                           node->width, NONE);
}

static void spell_attention(const lowerer *l, stage *s)
{
    ptx_act node = l->drafts[s->index].head;
    const net_attention *a = node->attention;
    const uint32_t dim = node->head_dim;
    const double scale = a->how.scale != 0 ? a->how.scale : ptx_net_root(1.0 / dim, 2);
    s->attention = (stage_attention){.heads = node->width / dim,
                                     .kv_heads = a->kv_heads,
                                     .head_dim = dim,
                                     .rope = a->how.rope,
                                     .rope_dims = a->how.rope_dims,
                                     .has_temperature = a->how.temperature != 0,
                                     .has_query_bias = node->operands[QUERY]->bias != NULL,
                                     .window = a->how.window ? a->how.window : NONE,
                                     .scale = bits_of(LOG2_E * scale),
                                     .rotation = a->rotation,
                                     .sinks = place_of(a->sinks),
                                     .number = a->number,
                                     .cache_layer = a->cache_layer,
                                     .is_borrowed = a->is_borrowed};
    for (unsigned part = 0; part < PARTS; part++) {
        s->attention.norms[part] = norm_of(node->operands[part], dim);
        add_input(l, s, home_of(l, under_norm(node->operands[part], dim))->stored);
    }
    end_mixer(l, s, node);
}

static void spell_delta(const lowerer *l, stage *s)
{
    ptx_act node = l->drafts[s->index].head;
    s->delta.number = node->delta->number;
    s->delta.eps = bits_of(node->number);
    for (unsigned i = 0; i < DELTA_VECTORS; i++)
        s->delta.vectors[i] = node->delta->vectors[i]->at;
    for (unsigned i = 0; i < DELTA_INPUTS; i++)
        add_input(l, s, home_of(l, node->operands[i])->stored);
    end_mixer(l, s, node);
}

static void spell_choice(const lowerer *l, stage *s)
{
    ptx_act node = l->drafts[s->index].head;
    add_input(l, s, home_of(l, node->operands[0])->stored);
    home_of(l, node)->stored = add_output(l, s, BUFFER_CHOICE, node->width, NONE);
    s->experts.buffer = home_of(l, node)->stored.buffer;
    s->experts.scale = bits_of(LOG2_E * node->number);
}

/* A block keeps one choice at a time. */
static void take_choice(const lowerer *l, stage *s, ptx_act latest)
{
    const draft *d = &l->drafts[s->index];
    if (d->choice != latest)
        ptxn_fail_at(l->net, d->head->at,
                     "all experts of one choice come before the next choice is made");
    s->experts = (stage_experts){d->choice->operands[0]->width, d->choice->width,
                                 .mixes = s->kind == STAGE_PRODUCT && !d->head->choice,
                                 .buffer = home_of(l, d->choice)->stored.buffer};
    if (s->kind != STAGE_CHOICE)
        l->list->buffers[s->experts.buffer].last_reader = s->index;
}

static void spell_stages(const lowerer *l)
{
    static void (*const spell[])(const lowerer *, stage *) = {
        [STAGE_EMBED] = spell_matrices,      [STAGE_PRODUCT] = spell_product,
        [STAGE_ATTENTION] = spell_attention, [STAGE_ELEMENTWISE] = spell_elementwise,
        [STAGE_DELTA] = spell_delta,         [STAGE_CHOICE] = spell_choice};
    ptx_act latest = NULL;
    stage_list *list = l->list;
    if (has_failed(l->net))
        return;
    list->stages = calloc(list->count, sizeof *list->stages);
    list->buffers = calloc((size_t)list->count * MOST_OUTPUTS, sizeof *list->buffers);
    if (!list->stages || !list->buffers)
        ptxn_fail(l->net, PTX_ERR_NO_MEMORY, "out of memory");
    for (uint32_t i = 0; list->stages && list->buffers && i < list->count && !has_failed(l->net);
         i++) {
        const draft *d = &l->drafts[i];
        /* NOLINTBEGIN(clang-analyzer-core.NullDereference): every draft has a head */
        list->stages[i] = (stage){.kind = d->kind,
                                  .index = i,
                                  .layer = d->layer,
                                  .width = d->head->width,
                                  .norm.weights = NONE,
                                  .logit_term = NONE};
        /* NOLINTEND(clang-analyzer-core.NullDereference) */
        latest = d->kind == STAGE_CHOICE ? d->head : latest;
        if (d->choice)
            take_choice(l, &list->stages[i], latest);
        spell[d->kind](l, &list->stages[i]);
    }
}

/* Such results are rounded to f16 next, so they lose little by being packed. */
static bool only_makes_operands(const stage *s, const view *of)
{
    bool does = s->kind == STAGE_ELEMENTWISE;
    for (const view *in = s->inputs; in < s->inputs + s->input_count; in++)
        does &= in->buffer != of->buffer || (!in->shift && in->width > 1);
    for (const view *out = s->outputs; out < s->outputs + s->output_count; out++)
        does &= out->kind == BUFFER_OPERAND;
    return does;
}

/* As f32, a chunk of wide results does not stay in L2. */
static void pack_results(stage_list *list)
{
    const uint32_t least_width = 8192;
    for (stage *s = list->stages; s + 1 < list->stages + list->count; s++) {
        view *out = s->outputs;
        out->is_packed = s->kind == STAGE_PRODUCT && !s->experts.count && out->splits == 1 &&
                         out->width >= least_width &&
                         list->buffers[out->buffer].last_reader == s->index + 1 &&
                         only_makes_operands(s + 1, out);
        for (view *in = s[1].inputs; in < s[1].inputs + s[1].input_count; in++)
            in->is_packed = out->is_packed && in->buffer == out->buffer;
    }
}

bool ptxn_lower(ptx_net *net, lowering how, stage_list *list)
{
    *list = (stage_list){.net = net};
    if (has_failed(net))
        return false;
    lowerer l = {net, how, list, calloc(net->walked_count, sizeof *l.homes),
                 .drafts = calloc(3 * (size_t)net->walked_count, sizeof *l.drafts)};
    if (l.homes && l.drafts) {
        ptxn_place_nodes(&l);
        spell_stages(&l);
    } else {
        ptxn_fail(net, PTX_ERR_NO_MEMORY, "out of memory");
    }
    if (!has_failed(net) && how == APART_AND_SPLIT)
        pack_results(list);
    if (!has_failed(net))
        ptxn_share_bodies(net, list);
    if (!has_failed(net))
        ptxn_narrow_to_part(list);
    free(l.homes);
    free(l.drafts);
    return !has_failed(net);
}

void ptxn_free_stages(stage_list *list)
{
    free(list->stages);
    free(list->buffers);
    *list = (stage_list){0};
}
