/* The first walk of lowering: which stage computes each node. */
#include "lowerer.h"

static uint32_t open_stage(const lowerer *l, stage_kind kind, ptx_act head, uint32_t layer)
{
    const uint32_t index = l->list->count++;
    l->drafts[index] = (draft){kind,
                               most(layer, index ? l->drafts[index - 1].layer : 0),
                               head,
                               .is_even = true,
                               .operand_from = NONE,
                               .first = NONE};
    return index;
}

/* Gives an elementwise stage the node, and all before it that no stage has yet. */
static void claim(const lowerer *l, ptx_act node, uint32_t index, unsigned depth)
{
    home *h = home_of(l, node);
    h->is_stored |= h->stage != NONE && h->stage != index;
    if (h->stage != NONE || h->is_free || has_failed(l->net))
        return;
    if (depth == MOST_TERMS)
        ptxn_fail_at(l->net, node->at, "a stage has up to %d maps, norms and operands", MOST_TERMS);
    if (node->kind == NODE_NORM && node->head_dim)
        ptxn_fail_at(l->net, node->at, "a norm by head goes straight into attention");
    if (node->choice && l->how == FUSED)
        ptxn_fail_at(l->net, node->at, "a map takes experts' results of one input and one width");
    h->stage = index;
    for (unsigned i = 0; i < MOST_OPERANDS && node->operands[i] && node->kind != NODE_PART; i++)
        claim(l, node->operands[i], index, depth + 1);
}

static uint32_t open_elementwise(const lowerer *l, ptx_act node, uint32_t layer)
{
    const uint32_t index = open_stage(l, STAGE_ELEMENTWISE, node, layer);
    if (home_of(l, node)->is_free)
        ptxn_fail_at(l->net, node->at, "a linear and attention take what depends on the token");
    l->drafts[index].choice = node->choice;
    claim(l, node, index, 0);
    return index;
}

static void store(const lowerer *l, ptx_act node)
{
    if (home_of(l, node)->stage == NONE)
        open_elementwise(l, node, node->layer);
    home_of(l, node)->is_stored = true;
}

static bool joins(const lowerer *l, ptx_act first, ptx_act other)
{
    const bool is_alike = other->operands[1] == first->operands[1] &&
                          (!first->operands[1] || (first->choice && other->choice));
    return other == first || (home_of(l, other)->stage == NONE && other->layer == first->layer &&
                              other != l->last_linear && is_alike);
}

static void place_choice(const lowerer *l, ptx_act node)
{
    if (!node || home_of(l, node)->stage != NONE)
        return;
    store(l, node->operands[0]);
    const uint32_t index = home_of(l, node)->stage = open_stage(l, STAGE_CHOICE, node, node->layer);
    l->drafts[index].choice = node;
}

/* The stage that turns a linear's input into f16, or NONE. In a pass, experts take the operand that
 * their router has. In a chunk, each has its own tokens side by side. */
static uint32_t place_operand(const lowerer *l, ptx_act node)
{
    ptx_act input = node->operands[0], source = under_norm(input, 0),
            choice = choice_of_linear(node);
    home *h = home_of(l, input);
    const bool is_seated = choice && l->how == APART_AND_SPLIT;
    if (l->how == FUSED) {
        store(l, source);
        return NONE;
    }
    if (is_mixer(input) && !h->needs_f32)
        return NONE;
    if (choice && !is_seated && h->operand_from != NONE)
        return h->operand_from;
    if (is_seated && !input->choice)
        store(l, source);
    const uint32_t index = open_elementwise(l, source, node->layer);
    l->drafts[index].operand_for = node;
    l->drafts[index].choice = is_seated ? choice : input->choice;
    return h->operand_from = index;
}

/* The linears of one input share a stage. */
static void open_product(const lowerer *l, ptx_act node, uint32_t operand_from)
{
    const uint32_t index = open_stage(l, STAGE_PRODUCT, node,
                                      node == l->last_linear ? l->net->layers + 1 : node->layer);
    l->drafts[index].operand_from = operand_from;
    l->drafts[index].choice = choice_of_linear(node);
    unsigned count = 0;
    for (uint32_t i = node->index; i != NONE && count < MOST_MATRICES;
         i = l->homes[i].next_linear) {
        if (joins(l, node, l->net->nodes[i])) {
            l->homes[i].stage = index;
            l->drafts[index].is_even &= l->net->nodes[i]->width == node->width;
            count++;
        }
    }
}

/* Unless it is NULL or placed. */
static void place_product(const lowerer *l, ptx_act node)
{
    if (node && home_of(l, node)->stage == NONE)
        open_product(l, node, place_operand(l, node));
}

/* The sooner experts are chosen, the sooner their weights are on their way. So a router goes before
 * the products that have its input under another norm, and its scores travel during the first.
 *
 * In a pass the operands' stages cover that, and the two chains then take turns: the experts come
 * before the next product, so that each chain's results travel while the other works. */
static void place_linear(lowerer *l, ptx_act node)
{
    const home *source = home_of(l, under_norm(node->operands[0], 0));
    ptx_act router = source->router, choice = router ? home_of(l, router)->chooser : NULL,
            experts = source->experts;
    const bool goes_first = router && router->layer == node->layer &&
                            router->operands[0] != node->operands[0] &&
                            home_of(l, router)->stage == NONE;
    if (goes_first)
        place_product(l, router);
    const uint32_t operand_from = place_operand(l, node);
    if (!choice_of_linear(node))
        place_product(l, l->ready_experts);
    if (goes_first && l->how == APART && experts && experts->layer == node->layer &&
        choice_of_linear(experts) == choice) {
        place_operand(l, experts);
        place_choice(l, choice);
        l->ready_experts = experts;
    }
    open_product(l, node, operand_from);
    if (router && home_of(l, router)->stage != NONE)
        place_choice(l, choice);
}

static bool can_finish(const lowerer *l, uint32_t index, ptx_act map)
{
    const draft *d = &l->drafts[index];
    const bool is_last = d->head == l->last_linear;
    if ((d->kind != STAGE_PRODUCT && d->kind != STAGE_EMBED) || !d->is_even ||
        map->width != d->head->width || (l->how != FUSED && !is_last))
        return false;
    for (unsigned i = 0; i < MOST_OPERANDS && map->operands[i]; i++) {
        const home *h = home_of(l, map->operands[i]);
        if (h->is_free || h->stage == index)
            continue;
        if (is_last || d->kind == STAGE_EMBED || map->choice ||
            (map->operands[i]->width != map->width && map->operands[i]->width != 1))
            return false;
    }
    return true;
}

static void place_map(const lowerer *l, ptx_act node)
{
    home *h = home_of(l, node);
    uint32_t latest = 0;
    h->is_free = true;
    for (unsigned i = 0; i < MOST_OPERANDS && node->operands[i]; i++) {
        const home *operand = home_of(l, node->operands[i]);
        h->is_free &= operand->is_free;
        latest = operand->is_free ? latest : most(latest, operand->stage);
    }
    if (h->is_free || latest == NONE || !can_finish(l, latest, node))
        return;
    h->stage = latest;
    l->drafts[latest].has_maps = true;
    for (unsigned i = 0; i < MOST_OPERANDS && node->operands[i]; i++) {
        home *operand = home_of(l, node->operands[i]);
        operand->is_stored |= !operand->is_free && operand->stage != latest;
    }
}

/* In a pass, such a norm has one block for a row, to which all the experts' results would take long
 * to come. So they are added up by a stage that is spread over many. */
static bool is_norm_of_mix(const lowerer *l, ptx_act node)
{
    ptx_act sum = is_norm(node, 0) ? node->operands[0] : NULL;
    return sum && home_of(l, node)->first_linear == NONE && sum->kind == NODE_MAP &&
           choice_of_linear(sum->operands[0]);
}

static void place_node(lowerer *l, ptx_act node)
{
    home *h = home_of(l, node);
    if (node->kind == NODE_NUMBER || node->kind == NODE_VECTOR) {
        h->is_free = true;
    } else if (node->kind == NODE_LINEAR && h->stage == NONE) {
        place_linear(l, node);
    } else if (node->kind == NODE_MAP) {
        place_map(l, node);
    } else if (node->kind == NODE_ATTENTION) {
        for (unsigned part = 0; part < PARTS; part++)
            store(l, under_norm(node->operands[part], node->head_dim));
        h->stage = open_stage(l, STAGE_ATTENTION, node, node->layer);
    } else if (node->kind == NODE_DELTA) {
        for (unsigned i = 0; i < DELTA_INPUTS; i++)
            store(l, node->operands[i]);
        h->stage = open_stage(l, STAGE_DELTA, node, node->layer);
    } else if (node->kind == NODE_CHOICE) {
        place_choice(l, node);
    } else if (node->kind == NODE_PART || (l->how == APART && is_norm_of_mix(l, node))) {
        store(l, node->operands[0]);
    }
}

void ptxn_place_nodes(lowerer *l)
{
    const ptx_net *net = l->net;
    for (uint32_t i = 0; i < net->walked_count; i++)
        l->homes[i] =
            (home){.stage = NONE, .first_linear = NONE, .term_of = NONE, .operand_from = NONE};
    for (uint32_t i = net->walked_count; i-- > 0;) {
        ptx_act node = net->nodes[i];
        if (node->kind == NODE_LINEAR) {
            home *input = home_of(l, node->operands[0]);
            l->homes[i].next_linear = input->first_linear;
            input->first_linear = i;
            l->last_linear = l->last_linear ? l->last_linear : node;
        }
        if (node->kind == NODE_CHOICE)
            home_of(l, node->operands[0])->chooser = node;
        if (node->kind == NODE_LINEAR && l->homes[i].chooser && !choice_of_linear(node))
            home_of(l, under_norm(node->operands[0], 0))->router = node;
        if (choice_of_linear(node))
            home_of(l, under_norm(node->operands[0], 0))->experts = node;
        for (unsigned j = 0; j < MOST_OPERANDS && node->operands[j]; j++) {
            home *operand = home_of(l, node->operands[j]);
            operand->needs_f32 |=
                node->kind != NODE_LINEAR || node == l->last_linear || choice_of_linear(node);
            operand->is_read_whole |=
                node->kind != NODE_LINEAR && node->kind != NODE_MAP && !is_norm(node, 0);
        }
    }
    for (uint32_t i = 0; i < net->walked_count; i++)
        if (net->nodes[i]->kind == NODE_EMBED)
            l->homes[i].stage = open_stage(l, STAGE_EMBED, net->nodes[i], 0);
    for (uint32_t i = 0; i < net->walked_count && !has_failed(net); i++)
        place_node(l, net->nodes[i]);
    ptx_act logits = net->nodes[net->walked_count - 1];
    if (!l->last_linear || choice_of_linear(l->last_linear) ||
        home_of(l, logits)->stage != home_of(l, l->last_linear)->stage)
        ptxn_fail_at(l->net, logits->at,
                     "the logits are a linear, or maps of one with numbers and vectors");
    for (uint32_t i = net->walked_count; i-- > 0 && !has_failed(net);) {
        if (l->homes[i].stage != NONE) {
            l->homes[i].next = l->drafts[l->homes[i].stage].first;
            l->drafts[l->homes[i].stage].first = i;
        }
    }
}
