/* What lies between the products, worked out once and published. A warp takes one k-block of one
 * row; where a norm within it needs the whole row, a block takes it. */
#include "pass.h"

typedef void (*kblock_fn)(const emitter *e, ptx_val kblock);

static void for_each_kblock(const emitter *e, kblock_fn each)
{
    const uint32_t kblocks = ceil_div(e->stage->width, KBLOCK_WEIGHTS),
                   choices = most(e->stage->experts.choices, 1);
    PTX_FOR(e->k, task, warp_in_grid(e), ptx_mul(rows_in_use(e), choices * kblocks),
            warps_in_grid(e)) {
        ptx_nounroll(e->k);
        emitter own = ptxr_with_row(e, ptx_div(task, choices * kblocks));
        own.rank = ptx_rem(ptx_div(task, kblocks), choices);
        own.step_input = ROW_POINTER(&own, PTX_F32, input);
        each(&own, ptx_rem(task, kblocks));
    }
}

void ptxr_emit_embed(const emitter *e)
{
    for_each_kblock(e, ptxd_embed_kblock);
}

static ptx_val index_of(const emitter *e, const held_kblocks *held, uint32_t value)
{
    return ptx_add(ptxd_index_in_kblock(e, held->kblock[value / 8], value / 4 % 2), value % 4);
}

static void store_hidden(const emitter *e, const held_kblocks *held, const held_terms *h,
                         const ptx_val *values, ptx_val scale)
{
    ptx_val hidden = ROW_POINTER(e, PTX_F32, hidden);
    PTX_IF(e->k, ptx_and(is_given(hidden), is_sound(e))) {
        for (uint32_t i = 0; i < h->count; i++) {
            ptx_guard(e->k, h->is_inside[i]);
            ptx_store(e->k, hidden, index_of(e, held, i), scale_add(values[i], scale, NULL));
        }
    }
}

/* `values` are the weights of its norm, if that has any. */
static void publish_operand(const emitter *e, const held_kblocks *held, const held_terms *h,
                            uint32_t out, ptx_val *values)
{
    const stage *s = e->stage;
    const ptx_val *given = h->values[s->output_terms[out]];
    const port to = ptxd_port(e, &s->outputs[out]);
    ptx_val scale = NULL;
    if (s->norm.is_there)
        ptxl_norm_scale(h, given, s->width, ptxd_real_by_layer(e, &s->norm.eps), s->term_count,
                        &scale);
    for (uint32_t i = 0; i < h->count; i++)
        values[i] = ptx_select(h->is_inside[i], scale_add(given[i], values[i], NULL), 0);
    for (size_t turn = 0; turn < held->turns; turn++) {
        PTX_IF(e->k, held->is_there[turn]) {
            ptx_val squares = NULL;
            for (size_t i = 8 * turn; to.view->has_squares && i < 8 * turn + 8; i++) {
                ptx_val value = ptx_select(h->is_inside[i], given[i], 0);
                squares = scale_add(value, value, squares);
            }
            ptxr_publish_kblock(e, &to, held->kblock[turn], values + 8 * turn, scale, squares);
        }
    }
    if (s->index + 2 == e->plan->list.count)
        store_hidden(e, held, h, values, scale);
}

/* The operand is the last output, and is needed first. */
static void work_out(const emitter *e, const held_kblocks *held)
{
    const stage *s = e->stage;
    ptx_val weights[MOST_HELD] = {0};
    held_terms h;
    if (s->norm.weights != NONE)
        ptxd_hold_vector(e, held, ptxd_vector(e, &s->norm.weights), weights);
    ptxd_evaluate(e, held, &h);
    for (uint32_t out = s->output_count; out-- > 0;) {
        if (s->outputs[out].kind == BUFFER_OPERAND) {
            publish_operand(e, held, &h, out, weights);
            continue;
        }
        const port to = ptxd_port(e, &s->outputs[out]);
        for (uint32_t i = 0; i < h.count; i += 4) {
            ptx_guard(e->k, held->is_there[i / 8]);
            ptxd_post_four(e, &to, index_of(e, held, i), &h.values[s->output_terms[out]][i]);
        }
    }
}

static void work_out_kblock(const emitter *e, ptx_val kblock)
{
    work_out(e, &(held_kblocks){1, {kblock}, {ptx_bool(e->k, 1)}});
}

void ptxr_emit_elementwise(const emitter *e)
{
    if (!has_norms(e->stage)) {
        for_each_kblock(e, work_out_kblock);
        return;
    }
    PTX_FOR(e->k, row, e->block, rows_in_use(e), e->blocks) {
        ptx_nounroll(e->k);
        const emitter own = ptxr_with_row(e, row);
        const held_kblocks held = ptxd_whole_row(e);
        work_out(&own, &held);
        ptxd_sync_consumers(e);
    }
}
