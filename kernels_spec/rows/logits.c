/* The finishers hand a pass's logits out in whole lines, which the host's memory takes at about
 * twice the rate of their parts. */
#include "finisher.h"
#include "kernels_spec/common/rank.h"

ptx_val ptxr_take_logit(const finisher *f, uint32_t row, ptx_val token, ptx_val is_there,
                        ptx_val result)
{
    const emitter *e = f->e;
    const stage *s = e->stage;
    held_terms h = {.count = 1};
    for (uint32_t i = 0; i < s->term_count; i++)
        h.values[i][0] =
            s->terms[i].kind == TERM_RESULT ? result : ptxd_constant_term(e, &s->terms[i], token);
    ptxl_evaluate(s, &h);
    ptx_val logit = h.values[s->logit_term][0];
    ptx_set(e->k, f->best[row],
            ptx_max(f->best[row], ptx_select(is_there, rank_of(logit, token), 0)));
    return logit;
}

/* Lane t of a quad gets the value t of each of its four lanes. */
static void transpose(ptx_val lane, ptx_val values[4])
{
    for (uint32_t bit = 1; bit < 4; bit *= 2) {
        ptx_val is_high = ptx_ne(ptx_and(lane, bit), 0);
        for (uint32_t low = 0; low < 4; low++) {
            if (low & bit)
                continue;
            ptx_val traded = ptx_shfl_xor(ptx_select(is_high, values[low], values[low | bit]), bit);
            values[low] = ptx_select(is_high, traded, values[low]);
            values[low | bit] = ptx_select(is_high, values[low | bit], traded);
        }
    }
}

/* Each store has one row's logits of this strip's pair. */
static void store_lines(const finisher *f, ptx_val strip, ptx_val logits[][2])
{
    const emitter *e = f->e;
    const uint32_t entries = f->p->strips * TILE_ROWS;
    ptx_val index = ptx_mad(ptx_div(strip, 2), LINE_LOGITS,
                            ptx_mad(ptx_rem(e->lane, 4), TILE_ROWS / 2, ptx_div(e->lane, 4))),
            entry =
                ptx_load_if(ptx_lt(index, entries), shared_at(e, PTX_U32, e->plan->shared.table),
                            ptx_mul(index, 2), ptx_u32(e->k, 0));
    for (uint32_t i = 0; i < f->rows; i++) {
        ptx_val line[4] = {ptx_get(f->held[i][0]), ptx_get(f->held[i][1]), logits[i][0],
                           logits[i][1]};
        transpose(e->lane, line);
        for (uint32_t t = 0; t < 4; t++) {
            ptx_val row = ptx_add(fresh_zero(e), row_in_lane(t, i));
            const emitter own = ptxr_with_row(e, row);
            ptx_val to = ROW_POINTER(&own, PTX_F32, logits),
                    is_wanted = ptx_and(ptx_lt(row, rows_in_use(e)), is_sound(&own));
            ptx_guard(e->k,
                      ptx_and(ptx_and(is_wanted, is_given(to)), ptx_ne(ptx_and(entry, 255), 0)));
            ptx_store(e->k, to, ptx_shr(entry, 8), line[t]);
        }
    }
}

void ptxr_hand_out_logits(const finisher *f, ptx_val strip, ptx_val logits[][2])
{
    ptx_fn *k = f->e->k;
    ptx_val is_odd = ptx_ne(ptx_rem(strip, 2), 0);
    for (uint32_t i = 0; i < 2 * f->rows; i++)
        ptx_set(k, f->held[i / 2][i % 2],
                ptx_select(is_odd, f->held[i / 2][i % 2], logits[i / 2][i % 2]));
    PTX_IF(k, ptx_or(is_odd, ptx_eq(strip, f->p->strips - 1))) {
        store_lines(f, strip, logits);
    }
}

void ptxr_report_best(const finisher *f, uint32_t row)
{
    const emitter *e = f->e;
    ptx_val best = across_quads(PTX_MAX, ptx_get(f->best[row]));
    ptx_val to = ptx_offset(STATE(e, PTX_U64, row_best), row_of(e, row));
    ptx_guard(e->k, ptx_and(ptx_lt(e->lane, 4), f->is_in_use[row]));
    ptx_reduce(e->k, PTX_MAX, to, best, 0);
}
