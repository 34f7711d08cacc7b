/* A product's workers: which k-block each has, of which expert, and when it loads its operand. */
#include "worker.h"

static void take_segment(const void *user, unsigned segment_index, const stretch *s)
{
    const worker *w = user;
    const product_plan *p = w->p;
    const uint32_t strips = ceil_div(p->segments[segment_index].rows, TILE_ROWS),
                   turns = turns_of(p, segment_index);
    ptx_fn *k = w->e->k;
    ptx_comment(k, "Matrix %u in %s.", p->segments[segment_index].first, s->format->name);
    const strip_walk walk = {ptx_u32(k, strips),   ptx_u32(k, p->teams),
                             ptx_u32(k, turns),    ptx_u32(k, strips_before(p, segment_index)),
                             .known_turns = turns, .may_idle = strips % p->teams != 0};
    ptxr_take_turns(w, s, &walk);
}

static void take_segments(const worker *w, const share *s, const ptx_val *formats, ptx_val group)
{
    if (is_caller(w->e)) {
        ptxr_call_segments(w, formats, NULL, group);
        ptxd_skip_segments(w->e, group);
        return;
    }
    for (unsigned i = 0; i < w->p->segment_count; i++)
        ptxd_walk_segment(w->e, w->p, s, i, formats[i], group, take_segment, w);
}

static ptx_val is_in_team(const worker *w)
{
    const uint32_t busy = w->p->width * w->p->teams;
    return busy < consumer_warps(w->e) ? ptx_lt(w->e->warp, busy) : ptx_bool(w->e->k, 1);
}

/* `chosen` is the word of the expert whose operand it is, or NULL. Where `is_leading`, the first
 * team hands the squares to the finishers. */
static void take_operand(worker *w, ptx_val chosen, ptx_val group, ptx_val is_first,
                         ptx_val is_leading)
{
    const emitter *e = w->e;
    ptx_val kblock = ptx_mad(group, w->p->width, w->kblock);
    ptxr_aim_loads(e, &w->loads, chosen, ptx_min(kblock, w->p->kblocks - 1),
                   ptx_and(ptx_and(is_first, is_in_team(w)), ptx_gt(rows_in_use(e), 2)));
    w->is_busy = ptx_and(ptxd_has_kblock(w->p, group, w->kblock), is_in_team(w));
    is_leading = ptx_and(is_leading, ptx_eq(w->team, 0));
    w->x = ptxr_await_operand(e, &w->loads, w->is_busy);
    ptxr_average_slices(e, &w->x);
    for (uint32_t i = 0; i < e->rows / ROW_GROUP && w->x.squares[i]; i++) {
        ptx_val to = ptx_offset(squares_of(e, kblock), ptx_div(e->lane, 4));
        ptx_guard(e->k, ptx_and(ptx_and(w->is_busy, is_leading), ptx_eq(ptx_rem(e->lane, 4), 0)));
        ptx_store(e->k, to, i * ROW_GROUP, w->x.squares[i]);
    }
    if (e->plan->spec.trace) {
        PTX_IF(e->k, is_first) {
            ptxd_stamp(e, 0);
        }
    }
}

static worker new_worker(const emitter *e, const product_plan *p)
{
    return (worker){e, p, p->teams > 1 ? ptx_rem(e->warp, p->width) : e->warp,
                    .team = p->teams > 1 ? ptx_div(e->warp, p->width) : ptx_u32(e->k, 0),
                    .loads = ptxr_new_loads(e)};
}

static void multiply_share(const emitter *e, const product_plan *p, ptx_val round)
{
    ptx_fn *k = e->k;
    const share s = ptxd_share(e, p, round);
    worker w = new_worker(e, p);
    ptx_val formats[MOST_MATRICES] = {0}, group;
    ptxd_segment_formats(e, p, formats);
    ptx_val start = ptx_get(e->cursor), split = ptxd_split_of_block(e, p), turn;
    if (e->plan->spec.bulk_copies) /* before Hopper it would spill */
        ptxd_look_ahead(e);
    ptxd_repeat(k, groups_in_block(p), ptx_u32(k, groups_in_block(p)), &turn);
    group = split ? split : turn;
    take_operand(&w, NULL, group, ptx_eq(ptx_or(round, turn), 0), ptx_bool(k, 1));
    take_segments(&w, &s, formats, group);
    ptxd_end_repeat(k, groups_in_block(p));
    if (split) /* the last split may be shorter than its room */
        ptx_set(k, e->cursor, ptx_add(start, PLACED_BY_LAYER(e, 0, round_bytes)));
}

/* ---- Experts ---- */

typedef struct run_work {
    const worker *w;
    const expert_run *run;
    ptx_val group;
} run_work;

static void take_run(const void *user, const weight_format *format)
{
    const run_work *r = user;
    const product_plan *p = r->w->p;
    ptx_fn *k = r->w->e->k;
    ptx_val teams = ptx_u32(k, p->teams);
    stretch s =
        ptxd_any_stretch(format, r->run->rows, ptxd_group_width(p, r->group),
                         p->weights % KBLOCK_WEIGHTS ? ptxd_last_weights(p, r->group) : NULL);
    s.is_one_size = has_whole_strips(p->stage);
    ptx_comment(k, "Matrix of an expert in %s.", format->name);
    ptxr_take_turns(r->w, &s,
                    &(strip_walk){s.strips, teams, ceil_div_val(s.strips, teams), ptx_u32(k, 0),
                                  .may_idle = p->teams > 1});
}

/* One load brings them into L1, where the tiles find them. It adds 0, so that ptxas keeps it. */
static ptx_val exponents_of(const emitter *e, const expert_run *run, uint32_t formats)
{
    ptx_val exponents =
        ptx_offset(ptx_arg(e->k, "exponents"),
                   ptx_mad(run->first, TILE_ROWS, PLACED_IN_RUN(e, run, first_exponent)));
    bool are_needed = false;
    for (size_t i = 0; ptxd_format_at(i); i++)
        are_needed |= formats >> i & 1 && needs_exponents(ptxd_format_at(i));
    if (!are_needed)
        return exponents;
    ptx_val early = ptx_load(exponents, ptx_min(ptx_mul(e->lane, 32), ptx_sub(run->rows, 1)));
    return ptx_offset(exponents, ptx_min(ptx_cvt(PTX_U32, early), fresh_zero(e)));
}

/* An operand that all experts have, in one group, is loaded once, but not held through a call. */
static void multiply_experts(const emitter *e, const product_plan *p)
{
    ptx_fn *k = e->k;
    const bool is_common = e->stage->inputs[0].choices == 1,
               is_kept = is_common && p->groups == 1 && !is_caller(e);
    worker w = new_worker(e, p);
    ptx_val formats[MOST_MATRICES] = {0}, group, always = ptx_bool(k, 1);
    uint32_t all_formats = 0;
    ptxd_segment_formats(e, p, formats);
    for (unsigned i = 0; i < p->segment_count; i++)
        all_formats |= ptxd_formats_of(e, matrix_of(p, i));
    if (is_kept)
        take_operand(&w, NULL, ptx_u32(k, 0), always, always);
    ptx_set(k, e->cursor, ptxd_next_chunk(e));
    const expert_run run = ptxd_begin_runs(e);
    ptx_val format = ptxd_of_run(e, &run, formats);
    w.exponents = exponents_of(e, &run, all_formats);
    w.exponent_pitch = ptx_u32(k, 1);
    ptxd_repeat(k, p->groups, ptx_u32(k, p->groups), &group);
    if (!is_kept)
        take_operand(&w, is_common ? NULL : run.chosen, group,
                     ptx_and(run.is_first, ptx_eq(group, 0)), run.is_first);
    if (is_caller(e))
        ptxr_call_segments(&w, (ptx_val[MOST_MATRICES]){format}, run.rows, group);
    else
        ptxd_switch_format(format, all_formats, take_run, &(run_work){&w, &run, group});
    ptx_set(k, e->cursor, ptx_add(e->cursor, ptxd_run_bytes(e, &run, group)));
    ptx_set(k, e->cursor, ptxd_next_chunk(e));
    ptxd_end_repeat(k, p->groups);
    ptxd_end_runs(e, &run);
}

/* At the first meeting the table is filled in, or the experts are listed. With those there is a
 * second, after which the list is free again. */
void ptxr_emit_product(emitter *e)
{
    const product_plan *p = product_in_hand(e);
    ptx_val round;
    ptxd_repeat(e->k, p->rounds, ptx_u32(e->k, p->rounds), &round);
    ptxr_meet(e);
    if (has_experts(e->stage))
        multiply_experts(e, p);
    else
        multiply_share(e, p, round);
    ptxd_pass(e, ptx_get(e->cursor));
    ptxd_stamp(e, 1);
    if (has_experts(e->stage))
        ptxr_meet(e);
    ptxd_end_repeat(e->k, p->rounds);
}
