/* The end of a product: one thread adds up each output, maps it, and passes it on. */
#include "emitter.h"
#include "kernels_spec/common/rank.h"

ptx_val ptxd_constant_term(const emitter *e, const term *t, ptx_val index)
{
    if (t->kind == TERM_NUMBER)
        return ptxd_real_by_layer(e, &t->datum);
    if (t->kind != TERM_SCALAR && t->kind != TERM_VECTOR)
        return NULL;
    return ptx_load_with(ptxd_vector(e, &t->datum),
                         t->kind == TERM_VECTOR ? index : ptx_u32(e->k, 0), PTX_NC);
}

static ptx_val bias_at(const emitter *e, unsigned matrix, ptx_val row)
{
    ptx_val bias = has_experts(e->stage) ? NULL : ptxd_vector(e, &e->stage->matrices[matrix].bias);
    return bias ? ptx_offset(bias, row) : NULL;
}

/* The thread that is number i has row i of the share's matrices, one after the other. */
static output joined(const emitter *e, const share *s, ptx_val number, ptx_val *has_bias)
{
    ptx_fn *k = e->k;
    output o = {ptx_bool(k, 0), ptx_u32(k, 0), .sum_row = {number}};
    ptx_val in_share = number;
    *has_bias = ptx_bool(k, 0);
    for (unsigned i = 0; i < e->stage->matrix_count; i++) {
        ptx_val is_here = ptx_lt(in_share, s->count[i]), row = ptx_add(s->first[i], in_share);
        ptx_val bias = bias_at(e, i, row);
        o.is_there = ptx_or(o.is_there, is_here);
        o.index = ptx_select(is_here, ptx_add(row, joined_at(e->stage, i)), o.index);
        if (bias) {
            o.bias[0] = o.bias[0] ? ptx_select(is_here, bias, o.bias[0]) : bias;
            *has_bias = ptx_or(*has_bias, is_here);
        }
        in_share = ptx_sub(in_share, s->stored[i]);
    }
    return o;
}

/* It has row i of each. */
static output zipped(const emitter *e, const share *s, ptx_val number, ptx_val *has_bias)
{
    output o = {ptx_lt(number, s->count[0]), .index = ptx_add(s->first[0], number)};
    for (unsigned i = 0; i < e->stage->matrix_count; i++) {
        o.sum_row[i] = i ? ptx_add(o.sum_row[i - 1], s->stored[i - 1]) : number;
        o.bias[i] = bias_at(e, i, o.index);
    }
    *has_bias = o.is_there;
    return o;
}

/* The load is an ordered one, or ptxas would put it off until the sums are there, and every block
 * would wait for the memory. */
static ptx_val load_early(ptx_val is_there, ptx_val address, double otherwise)
{
    ptx_fn *k = ptx_fn_of(address);
    ptx_var value = ptx_var_from(k, ptx_f32(k, otherwise));
    ptx_guard(k, is_there);
    ptx_load_ordered(k, value, address, PTX_RELAXED | PTX_CTA);
    return ptx_get(value);
}

matrix_terms ptxd_matrix_terms(const emitter *e, unsigned matrix, ptx_val expert, ptx_val index,
                               ptx_val is_there)
{
    const stage *s = e->stage;
    matrix_terms t = {0};
    for (unsigned i = matrix == NONE ? 0 : matrix;
         i < (matrix == NONE ? s->matrix_count : matrix + 1); i++) {
        const stage_matrix *m = &s->matrices[i];
        ptx_val row = matrix == NONE ? ptx_sub(index, joined_at(s, i)) : index,
                is_here = ptx_and(is_there, ptx_lt(row, m->rows));
        if (m->scale != NONE)
            t.scale =
                scale_add(load_early(is_here, ptx_offset(ptxd_vector(e, &m->scale), expert), 1),
                          t.scale, NULL);
        if (m->bias != NONE && has_experts(s))
            t.bias = scale_add(load_early(is_here,
                                          ptx_offset(ptxd_vector(e, &m->bias),
                                                     ptx_mad(expert, m->bias_pitch, row)),
                                          0),
                               NULL, t.bias);
    }
    return t;
}

/* Unless the stage mixes them, each expert has threads of its own. */
static void begin_expert_output(const emitter *e, const product_plan *p, const share *s, output *o)
{
    const stage_experts *of = &p->stage->experts;
    const bool zips = is_zipped(p->stage);
    const uint32_t each = zips ? p->rows[0] : p->share_rows;
    ptx_val has_bias, rank = of->mixes ? NULL : ptx_div(e->thread, each);
    *o = (zips ? zipped : joined)(e, s, rank ? ptx_rem(e->thread, each) : e->thread, &has_bias);
    if (rank) {
        o->is_there = ptx_and(o->is_there, ptx_lt(rank, of->choices));
        o->rank = ptx_min(rank, of->choices - 1);
    }
    for (unsigned i = 0; i < (of->mixes ? of->choices : zips ? p->stage->matrix_count : 1); i++)
        o->terms[i] = ptxd_matrix_terms(e,
                                        of->mixes ? 0
                                        : zips    ? i
                                                  : NONE,
                                        chosen_expert(e, rank ? o->rank : ptx_u32(e->k, i)),
                                        o->index, o->is_there);
    for (unsigned i = 0; of->mixes && i < of->choices; i++)
        o->shares[i] = ptx_load(shared_at(e, PTX_F32, e->plan->shared.shares), i);
}

static void begin_plain_output(const emitter *e, const share *s, output *o, ptx_val *has_bias)
{
    const bool zips = is_zipped(e->stage);
    *o = (zips ? zipped : joined)(e, s, e->thread, has_bias);
    for (unsigned i = 0; i < (zips ? e->stage->matrix_count : 1); i++)
        o->terms[i] =
            ptxd_matrix_terms(e, zips ? i : NONE, ptx_u32(e->k, 0), o->index, o->is_there);
}

static port port_of_term(const emitter *e, const term *t)
{
    return ptxd_port(e, &e->stage->inputs[t->a]);
}

static void poll_term(const emitter *e, const output *o, uint32_t which)
{
    const port from = port_of_term(e, &e->stage->terms[which]);
    ptxd_poll_word(e, &from, from.view->width > 1 ? o->index : ptx_u32(e->k, 0), o->is_there,
                   o->polled[which]);
}

void ptxd_begin_output(const emitter *block, const product_plan *p, const share *s, output *o)
{
    emitter own = *block, *e = &own;
    own.thread = ptx_sub(block->thread, first_finisher(block->plan, p) * WARP);
    ptx_val has_bias = NULL;
    if (has_experts(p->stage))
        begin_expert_output(e, p, s, o);
    else
        begin_plain_output(e, s, o, &has_bias);
    for (unsigned i = 0; i < MOST_MATRICES; i++)
        if (o->bias[i])
            o->bias[i] = load_early(has_bias, o->bias[i], 0);
    for (uint32_t i = 0; i < p->stage->term_count; i++) {
        const term *t = &p->stage->terms[i];
        if (t->kind == TERM_INPUT) {
            const port from = port_of_term(e, t);
            o->polled[i] = ptxd_new_word(e, &from);
            poll_term(e, o, i);
        } else if (t->kind == TERM_VECTOR || t->kind == TERM_SCALAR) {
            o->loaded[i] = ptxd_vector(e, &t->datum);
            if (t->kind == TERM_VECTOR)
                o->loaded[i] = ptx_offset(o->loaded[i], o->index);
            o->loaded[i] = load_early(o->is_there, o->loaded[i], 0);
        }
    }
    own.rank = o->rank;
    for (uint32_t out = 0; out < p->stage->output_count; out++)
        o->ports[out] = ptxd_port(e, &p->stage->outputs[out]);
}

void ptxd_await_terms(const emitter *e, const output *o)
{
    const stage *s = e->stage;
    bool waits = false;
    for (const term *t = s->terms; t < s->terms + s->term_count; t++)
        waits |= t->kind == TERM_INPUT && port_of_term(e, t).tag;
    if (!waits)
        return;
    ptx_val stale = ptx_u32(e->k, 0);
    ptx_var tries;
    ptxd_begin_wait(e, &tries);
    for (uint32_t i = 0; i < s->term_count; i++) {
        if (!o->polled[i])
            continue;
        const port from = port_of_term(e, &s->terms[i]);
        stale = ptx_or(stale, ptxd_staleness(&from, ptx_get(o->polled[i])));
    }
    ptx_break_if(e->k, ptx_all(ptx_or(ptx_eq(stale, 0), ptx_not(o->is_there))));
    for (uint32_t i = 0; i < s->term_count; i++)
        if (o->polled[i])
            poll_term(e, o, i);
    ptxd_end_wait(e, tries, GLOBAL_POLL);
}

static ptx_val sum_of_kblocks(const product_plan *p, ptx_val first, uint32_t stride)
{
    ptx_val sums[WARP] = {0};
    for (uint32_t i = 0; i < p->width; i++)
        sums[i] = ptx_load(first, i * stride);
    return fold(PTX_ADD, sums, p->width);
}

/* What the norm of the input multiplies by; NULL if there is none. */
static ptx_val norm_scale(const emitter *e, const product_plan *p)
{
    if (!p->stage->norm.is_there)
        return NULL;
    ptx_val squares = sum_of_kblocks(p, product_squares(e), 1);
    return ptx_rsqrt(
        ptx_fma(squares, 1.0 / p->weights, ptxd_real_by_layer(e, &p->stage->norm.eps)));
}

static ptx_val leaf_of(const emitter *e, const output *o, uint32_t which, const ptx_val *results)
{
    const term *t = &e->stage->terms[which];
    if (t->kind == TERM_RESULT)
        return results[t->a];
    if (t->kind != TERM_INPUT)
        return o->loaded[which] ? o->loaded[which] : ptxd_constant_term(e, t, NULL);
    const port from = port_of_term(e, t);
    return ptxd_value_of(&from, ptx_get(o->polled[which]));
}

static ptx_val result_of(const emitter *e, const product_plan *p, const output *o, unsigned matrix,
                         ptx_val scale)
{
    const stage_experts *of = &p->stage->experts;
    const uint32_t expert_sums = p->width * p->share_rows;
    ptx_val sums = ptx_offset(product_sums(e), o->sum_row[matrix]), mixed = NULL;
    if (!of->count)
        return scale_add(sum_of_kblocks(p, sums, p->share_rows),
                         scale ? scale_add(scale, o->terms[matrix].scale, NULL)
                               : o->terms[matrix].scale,
                         o->bias[matrix]);
    for (uint32_t i = 0; i < (of->mixes ? of->choices : 1); i++) {
        const matrix_terms *t = &o->terms[of->mixes ? i : matrix];
        ptx_val first =
            ptx_offset(sums, ptx_mul(of->mixes ? ptx_u32(e->k, i) : o->rank, expert_sums));
        ptx_val result = scale_add(scale_add(sum_of_kblocks(p, first, p->share_rows), scale, NULL),
                                   t->scale, t->bias);
        mixed = scale_add(result, o->shares[i], mixed);
    }
    return mixed;
}

void ptxd_finish_output(const emitter *e, const product_plan *p, const output *o)
{
    ptx_fn *k = e->k;
    const stage *s = p->stage;
    ptx_val scale = norm_scale(e, p), results[MOST_MATRICES] = {0};
    for (unsigned i = 0; i < MOST_MATRICES && o->sum_row[i]; i++)
        results[i] = result_of(e, p, o, i, scale);
    held_terms h = {.count = 1};
    for (uint32_t which = 0; which < s->term_count; which++)
        h.values[which][0] = leaf_of(e, o, which, results);
    ptxl_evaluate(s, &h);

    for (uint32_t out = 0; out < s->output_count; out++)
        ptxd_publish(e, &o->ports[out], o->index,
                     is_zipped(s) ? h.values[s->output_terms[out]][0] : results[0]);
    if (gives_logits(s)) {
        ptx_val logit = h.values[s->logit_term][0];
        ptx_guard(k, is_given(e->logits));
        ptx_store(k, e->logits, o->index, logit);
        ptx_set(k, e->best, ptx_max(e->best, rank_of(logit, o->index)));
    }
}

void ptxd_store_hidden(const emitter *e, ptx_val to)
{
    const product_plan *p = product_in_hand(e);
    const port from = ptxd_port(e, &p->stage->inputs[0]);
    ptx_val weights = ptxd_vector(e, &p->stage->norm.weights), scale = norm_scale(e, p);
    ptx_var word = ptxd_new_word(e, &from);
    PTX_FOR(e->k, i, ptx_mad(e->warp, ptx_mul(e->blocks, WARP), ptx_mad(e->block, WARP, e->lane)),
            p->weights, ptx_mul(e->blocks, consumer_warps(e) * WARP)) {
        ptx_nounroll(e->k);
        ptxd_poll_word(e, &from, i, ptx_bool(e->k, 1), word);
        ptx_val value = ptxd_value_of(&from, ptx_get(word));
        ptx_store(
            e->k, to, i,
            scale_add(scale_add(value, weights ? ptx_load(weights, i) : NULL, NULL), scale, NULL));
    }
}
