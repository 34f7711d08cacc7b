/* How the finishers add up what the workers hand them, from turn to turn. */
#include "finisher.h"

/* Once the workers have had all of the operand. */
static void take_norms(const finisher *f, ptx_val is_time)
{
    const emitter *e = f->e;
    if (!f->norms[0])
        return;
    PTX_IF(e->k, is_time) {
        for (uint32_t i = 0; i < f->rows; i++) {
            ptx_val sum = NULL;
            for (uint32_t first = 0; first < f->p->kblocks; first += WARP / 4) {
                ptx_val kblock = ptx_add(ptx_div(e->lane, 4), first);
                sum = scale_add(ptx_load_if(ptx_lt(kblock, f->p->kblocks), squares_of(e, kblock),
                                            row_of(e, i), ptx_f32(e->k, 0)),
                                NULL, sum);
            }
            sum = across_quads(PTX_ADD, sum);
            ptx_set(e->k, f->norms[i],
                    ptx_rsqrt(ptx_fma(sum, 1.0 / f->p->weights,
                                      ptxd_real_by_layer(e, &e->stage->norm.eps))));
        }
    }
}

/* A pointer to the lane's four of some strip's kept sums. */
static ptx_val kept_sums(const finisher *f, ptx_val strip, uint32_t row_group)
{
    const emitter *e = f->e;
    return ptx_offset_bytes(
        shared_at(e, PTX_F32, e->plan->shared.totals_of_rows),
        ptx_mad(strip, FRAGMENT_BYTES, ptx_mad(e->lane, 16, row_group * 16 * WARP)));
}

/* Adds up a team's workers. Unless `has_more` is NULL the total is kept, and where it holds, starts
 * with what was kept. */
static void add_up(const finisher *f, ptx_val team, ptx_val strip, ptx_val has_more,
                   ptx_val sums[][4])
{
    const emitter *e = f->e;
    const uint32_t width = f->p->width;
    for (uint32_t rows = 0; rows < f->rows / 2; rows++) {
        /* It adds 0, but keeps ptxas from loading both groups at once, which spills. */
        ptx_val after =
            rows ? ptx_min(ptx_bitcast(PTX_U32, fold(PTX_ADD, sums[0], 4)), fresh_zero(e)) : NULL;
        ptx_val worker = ptx_mul(team, width), kept = kept_sums(f, strip, rows);
        ptx_val first = ptxr_sums_of(e, after ? ptx_add(worker, after) : worker, rows),
                before = has_more ? ptx_load_vec_if(has_more, kept, 0, 4, 0, 0) : NULL,
                parts[4][WARP] = {0};
        for (uint32_t w = 0; w < width; w++) {
            ptx_val four = ptx_load_v4(ptx_offset_bytes(first, w * FRAGMENT_BYTES), 0);
            for (unsigned i = 0; i < 4; i++)
                parts[i][w] = ptx_elem(four, i);
        }
        for (unsigned i = 0; i < 4; i++)
            sums[rows][i] = scale_add(fold(PTX_ADD, parts[i], width), NULL,
                                      before ? ptx_elem(before, i) : NULL);
        if (has_more)
            ptx_store(e->k, kept, 0, ptx_vec_of(sums[rows], 4));
    }
}

static void apply_norms(const finisher *f, ptx_val sums[][4])
{
    for (uint32_t i = 0; f->norms[0] && i < 2 * f->rows; i++)
        sums[i / 4][i % 4] = ptx_mul(sums[i / 4][i % 4], f->norms[i / 4 * 2 + i % 2]);
}

/* The workers get their slot back after the last strip's loads. */
static void finish_strip(const finisher *f, ptx_val team, ptx_val strip, ptx_val group,
                         ptx_val is_last)
{
    const uint32_t groups = groups_in_block(f->p);
    ptx_val sums[LANE_ROWS / 2][4] = {0};
    add_up(f, team, strip, groups > 1 ? ptx_ne(group, 0) : NULL, sums);
    ptxr_leave_slot(f->e, FINISHERS, is_last);
    PTX_IF(f->e->k, ptx_eq(group, groups - 1)) {
        apply_norms(f, sums);
        (f->run ? ptxr_hand_on_in_run : ptxr_hand_on)(f, strip, sums);
    }
}

/* Finishers take turns at the strips, or at the pairs of them that fill a line of logits. */
static uint32_t span_of(const finisher *f)
{
    return gives_logits(f->e->stage) ? LINE_LOGITS / TILE_ROWS : 1;
}

/* From a strip on, how far it is to the first of this finisher's. */
static ptx_val distance_to_own(const finisher *f, ptx_val strip)
{
    const uint32_t span = span_of(f), period = span * f->e->plan->finishers;
    ptx_val to_last = ptx_rem(
        ptx_sub(ptx_mad(f->index, span, period + span - 1), ptx_rem(strip, period)), period);
    return span > 1 ? ptx_sub(ptx_max(to_last, span - 1), span - 1) : to_last;
}

/* Of a turn's `count` strips, from `start` on. */
static void finish_own(const finisher *f, ptx_val start, ptx_val count, ptx_val group)
{
    ptx_fn *k = f->e->k;
    const bool has_pairs = span_of(f) > 1;
    const uint32_t step = has_pairs ? 1 : f->e->plan->finishers;
    ptx_val own = distance_to_own(f, start);
    PTX_FOR(k, team, own, count, step) {
        ptx_nounroll(k);
        ptx_val strip = ptx_add(start, team), next = ptx_add(team, step);
        if (has_pairs) {
            ptx_continue_if(k, ptx_ne(distance_to_own(f, strip), 0));
            next = ptx_add(next, distance_to_own(f, ptx_add(strip, 1)));
        }
        finish_strip(f, team, strip, group, ptx_ge(next, count));
    }
    ptxr_end_turn(f->e, FINISHERS, ptx_ge(own, count));
}

/* The same finisher has a strip in every group. */
static void take_turns(const finisher *f, ptx_val group)
{
    const emitter *e = f->e;
    const product_plan *p = f->p;
    ptx_val strips = f->run ? f->run->strips : ptx_u32(e->k, p->strips),
            has_squares = ptx_eq(group, groups_in_block(p) - 1);
    has_squares = f->run ? ptx_and(has_squares, f->run->is_first) : has_squares;
    ptx_var first = ptx_var_from(e->k, ptx_u32(e->k, 0));
    PTX_LOOP(e->k) {
        ptx_nounroll(e->k);
        ptx_val start = ptx_get(first), end = strips;
        for (unsigned i = f->run ? 0 : p->segment_count - 1; i > 0; i--)
            end = ptx_select(ptx_lt(start, strips_before(p, i)), strips_before(p, i), end);
        end = ptx_min(ptx_add(start, p->teams), end);
        ptxr_begin_turn(e, FINISHERS);
        take_norms(f, ptx_and(ptx_eq(start, 0), has_squares));
        finish_own(f, start, ptx_sub(end, start), group);
        ptx_set(e->k, first, end);
        ptx_break_if(e->k, ptx_eq(end, strips));
    }
}

void ptxr_finish_turns(const finisher *f)
{
    const uint32_t groups = groups_in_block(f->p);
    ptx_val group;
    ptxd_repeat(f->e->k, groups, ptx_u32(f->e->k, groups), &group);
    take_turns(f, group);
    ptxd_end_repeat(f->e->k, groups);
}
