/* The token's row of an embedding, with a warp for each k-block. It lies on the tapes as a
 * product's matrix does, so that a tied model keeps one copy. */
#include "emitter.h"

static void publish_terms(const emitter *e, ptx_val index, const ptx_val values[8])
{
    const stage *s = e->stage;
    ptx_val indices[8];
    held_terms h = {.count = 8};
    for (unsigned i = 0; i < 8; i++) {
        indices[i] = ptx_add(index, i / 4 * SLICE_WEIGHTS / 2 + i % 4);
        for (uint32_t t = 0; t < s->term_count; t++)
            h.values[t][i] =
                s->terms[t].kind == TERM_RESULT
                    ? values[i]
                    : ptxd_constant_term(e, &s->terms[t], ptx_min(indices[i], s->width - 1));
    }
    ptxl_evaluate(s, &h);
    for (uint32_t out = 0; out < s->output_count; out++) {
        const port to = ptxd_port(e, &s->outputs[out]);
        for (unsigned i = 0; i < 8; i++)
            ptxd_publish(e, &to, indices[i], h.values[s->output_terms[out]][i]);
    }
}

static void take_input(const emitter *e, ptx_val index)
{
    ptx_val values[8];
    for (unsigned i = 0; i < 8; i++)
        values[i] =
            ptx_load(e->step_input, ptx_min(ptx_add(index, i / 4 * SLICE_WEIGHTS / 2 + i % 4),
                                            e->stage->width - 1));
    publish_terms(e, index, values);
}

void ptxd_embed_kblock(const emitter *e, ptx_val kblock)
{
    if (!e->stage->matrix_count) {
        take_input(e, ptxd_index_in_kblock(e, kblock, 0));
        return;
    }
    const placed table = {e->k, format_in(&e->plan->list, e->stage, 0), ptx_arg(e->k, "tapes"),
                          .known = &e->plan->layout.placements[e->stage->matrices[0].index],
                          .is_interleaved = e->plan->layout.tape_pages};
    const row_place place = ptxl_find_row(&table, e->token);
    const weight_tile tile = ptxl_row_tile(&table, &place, kblock, e->lane);
    ptx_val weights[SLICES][8], values[8];
    ptxd_unpack(table.format, &tile, 0, weights);
    for (unsigned i = 0; i < 8; i++) {
        values[i] = weights[0][i];
        for (unsigned slice = 1; slice < SLICES; slice++)
            values[i] =
                ptx_select(ptx_eq(ptx_div(e->lane, 4), slice), weights[slice][i], values[i]);
    }
    publish_terms(e, ptxd_index_in_kblock(e, kblock, 0), values);
}

void ptxd_emit_embed(const emitter *e)
{
    PTX_FOR(e->k, kblock, warp_in_grid(e), ceil_div(e->stage->width, KBLOCK_WEIGHTS),
            warps_in_grid(e)) {
        ptx_nounroll(e->k);
        ptxd_embed_kblock(e, kblock);
    }
}
