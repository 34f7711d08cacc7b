/* What the finishers know of a product's rows, and where its results go. */
#include "finisher.h"

/* ---- The table ---- */

static ptx_val entry_of(const finisher *f, const share *s, ptx_val index)
{
    const emitter *e = f->e;
    const product_plan *p = f->p;
    ptx_val zero = ptx_u32(e->k, 0), place = zero, exponent = zero, bias = zero,
            is_there = ptx_bool(e->k, 0), has_bias = is_there;
    for (unsigned which = 0; which < p->segment_count; which++) {
        const segment *part = &p->segments[which];
        uint32_t first = strips_before(p, which) * TILE_ROWS;
        for (unsigned i = part->first; i < part->first + part->count; first += p->rows[i++]) {
            const stage_matrix *matrix = &e->stage->matrices[i];
            ptx_val in_share = ptx_sub(index, first), is_here = ptx_lt(in_share, s->count[i]),
                    row = ptx_add(s->first[i], in_share);
            is_there = ptx_or(is_there, is_here);
            place = ptx_select(is_here, ptx_add(row, joined_at(e->stage, i)), place);
            exponent =
                ptx_select(is_here, ptx_add(PLACED_BY_LAYER(e, i, first_exponent), row), exponent);
            if (matrix->bias == NONE)
                continue;
            has_bias = ptx_or(has_bias, p->splits > 1
                                            ? ptx_and(is_here, ptx_eq(ptxd_split_of_block(e, p), 0))
                                            : is_here);
            bias = ptx_select(is_here, ptx_add(ptxd_by_layer(e, &matrix->bias), row), bias);
        }
    }
    exponent = ptx_cvt(PTX_U32, ptx_load_with(ptx_arg(e->k, "exponents"), exponent, PTX_NC));
    return ptx_vec(
        ptx_select(is_there, ptx_or(ptx_shl(place, 8), exponent), 0),
        ptx_select(has_bias, ptx_load_with(ptx_cast(PTX_U32, e->vectors), bias, PTX_NC), 0));
}

/* Its loads come from memory, and are done while the input is still being made. */
static void fill_table(const finisher *f, ptx_val round)
{
    const emitter *e = f->e;
    const share s = ptxd_share(e, f->p, round);
    const uint32_t entries = f->p->strips * TILE_ROWS, threads = e->plan->finishers * WARP;
    ptx_val thread = ptx_add(ptx_mad(f->index, WARP, e->lane), fresh_zero(e));
    for (uint32_t first = 0; first < entries; first += threads) {
        ptx_val index = ptx_add(thread, first), entry = entry_of(f, &s, index);
        ptx_guard(e->k, ptx_lt(index, entries));
        ptx_store(e->k, shared_at(e, PTX_U32, e->plan->shared.table), ptx_mul(index, 2), entry);
    }
}

/* ---- A strip ---- */

void ptxr_hand_on(const finisher *f, ptx_val strip, ptx_val sums[][4])
{
    const emitter *e = f->e;
    ptx_val logits[LANE_ROWS][2] = {0};
    for (unsigned side = 0; side < 2; side++) {
        ptx_val entry = ptx_load_v2(table_entry(e, strip), side * TILE_ROWS),
                exponent = ptx_and(ptx_elem(entry, 0), 255), place = ptx_shr(ptx_elem(entry, 0), 8);
        ptx_val scale =
            ptxd_matrix_terms(e, NONE, ptx_u32(e->k, 0), place, ptx_ne(exponent, 0)).scale;
        for (uint32_t row = 0; row < f->rows; row++) {
            ptx_val result = scale_add(sums[row / 2][2 * side + row % 2], scale,
                                       ptx_bitcast(PTX_F32, ptx_elem(entry, 1))),
                    is_there = ptx_and(ptx_ne(exponent, 0), f->is_in_use[row]);
            if (gives_logits(e->stage)) {
                logits[row][side] = ptxr_take_logit(f, row, place, is_there, result);
                continue;
            }
            ptx_guard(e->k, is_there);
            ptxd_publish(e, &f->ports[row], place, result);
        }
    }
    if (gives_logits(e->stage))
        ptxr_hand_out_logits(f, strip, logits);
}

/* ---- The stage ---- */

static void take_row(finisher *f, uint32_t i)
{
    const emitter *e = f->e;
    emitter own = ptxr_with_row(e, row_of(e, i));
    own.rank = ptxd_split_of_block(e, f->p);
    f->is_in_use[i] = ptx_lt(row_of(e, i), rows_in_use(e));
    if (e->stage->norm.is_there)
        f->norms[i] = ptx_var_from(e->k, ptx_f32(e->k, 0));
    if (!gives_logits(e->stage)) {
        f->ports[i] = ptxd_port(&own, e->stage->outputs);
        return;
    }
    f->is_in_use[i] = ptx_and(f->is_in_use[i], is_sound(&own));
    f->best[i] = ptx_var_from(e->k, ptx_u64(e->k, 0));
    for (unsigned side = 0; side < 2; side++)
        f->held[i][side] = ptx_var_from(e->k, ptx_f32(e->k, 0));
}

void ptxr_finish_product(emitter *e)
{
    ptx_fn *k = e->k;
    const product_plan *p = product_in_hand(e);
    finisher f = {e, p, ptx_sub(e->warp, consumer_warps(e)), .rows = 2 * e->rows / ROW_GROUP};
    ptx_val round;
    for (uint32_t i = 0; i < f.rows; i++)
        take_row(&f, i);
    if (has_experts(e->stage)) {
        ptxr_finish_experts(&f);
        return;
    }
    ptxd_repeat(k, p->rounds, ptxd_rounds(e, p), &round);
    fill_table(&f, round);
    ptxr_meet(e);
    ptxr_finish_turns(&f);
    ptxr_sync_finishers(e);
    ptxd_end_repeat(k, p->rounds);
    for (uint32_t i = 0; gives_logits(e->stage) && i < f.rows; i++)
        ptxr_report_best(&f, i);
}
