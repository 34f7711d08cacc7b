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
    if (is_caller(w->e))
        ptxr_call_segments(w, formats, group);
    else
        for (unsigned i = 0; i < w->p->segment_count; i++)
            ptxd_walk_segment(w->e, w->p, s, i, formats[i], group, take_segment, w);
}

static ptx_val kblock_in(const worker *w, ptx_val group)
{
    return ptx_mad(group, w->p->width, w->kblock);
}

static void aim_loads(const worker *w, ptx_val chosen, ptx_val group, ptx_val is_first)
{
    ptxr_aim_loads(w->e, &w->loads, chosen, ptx_min(kblock_in(w, group), w->p->kblocks - 1),
                   is_first ? ptx_and(is_first, ptx_gt(rows_in_use(w->e), 2)) : NULL);
}

/* Those that are leading hand the squares to the finishers. */
static void take_operand(worker *w, ptx_val group, ptx_val is_in_team, ptx_val is_first,
                         ptx_val is_leading)
{
    const emitter *e = w->e;
    ptx_val kblock = kblock_in(w, group);
    w->is_busy = ptx_and(ptxd_has_kblock(w->p, group, w->kblock), is_in_team);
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

static void multiply_share(const emitter *e, const product_plan *p, ptx_val round)
{
    ptx_fn *k = e->k;
    const share s = ptxd_share(e, p, round);
    worker w = {e, p, p->teams > 1 ? ptx_rem(e->warp, p->width) : e->warp,
                .team = p->teams > 1 ? ptx_div(e->warp, p->width) : ptx_u32(k, 0),
                .loads = ptxr_new_loads(e, false)};
    ptx_val formats[MOST_MATRICES] = {0}, group;
    ptxd_segment_formats(e, p, formats);
    ptx_val start = ptx_get(e->cursor), split = ptxd_split_of_block(e, p), turn;
    ptxd_repeat(k, groups_in_block(p), ptx_u32(k, groups_in_block(p)), &turn);
    group = split ? split : turn;
    ptx_val is_first = ptx_eq(ptx_or(round, turn), 0),
            is_in_team = p->width * p->teams < consumer_warps(e)
                             ? ptx_lt(e->warp, p->width * p->teams)
                             : ptx_bool(k, 1);
    aim_loads(&w, NULL, group, ptx_and(is_first, is_in_team));
    take_operand(&w, group, is_in_team, is_first, ptx_eq(w.team, 0));
    take_segments(&w, &s, formats, group);
    ptxd_end_repeat(k, groups_in_block(p));
    if (split) /* the last split may be shorter than its room */
        ptx_set(k, e->cursor, ptx_add(start, ptxd_expert_tape(e).round_bytes));
}

static void take_shares(worker *w, ptx_val expert)
{
    const emitter *e = w->e;
    ptx_val scales = ptxd_vector(e, &e->stage->matrices[0].scale);
    w->scale = scales ? ptx_load_with(scales, expert, PTX_NC) : NULL;
    for (uint32_t i = 0; i < 2 * e->rows / ROW_GROUP; i++) {
        ptx_val rank = rank_in(e, expert, row_of(e, i));
        w->is_chosen[i] = ptx_ne(rank, 0);
        w->shares[i] =
            ptx_load_if(w->is_chosen[i], shared_at(e, PTX_F32, e->plan->shared.shares),
                        pair_number(e, row_of(e, i), ptx_sub(rank, 1)), ptx_f32(e->k, 0));
    }
}

/* The word of the expert that is number `index` in the list, or of the last, if each has an operand
 * of its own. */
static ptx_val owner_of_operand(const emitter *e, ptx_val index, ptx_val count)
{
    return e->stage->inputs[0].choices > 1
               ? ptx_load(chosen_at(e, ptx_min(index, ptx_sub(count, 1))), 0)
               : NULL;
}

/* Each team takes an expert. A worker that has none goes along with the first team. An operand that
 * all experts have, in one group, is loaded once; any other a turn ahead, if registers allow.
 * Neither is held through a call. */
static void multiply_experts(const emitter *e, const product_plan *p, ptx_val round)
{
    ptx_fn *k = e->k;
    const uint32_t teams = ptxd_expert_teams(e->plan, e->stage);
    const bool is_kept = !is_caller(e) && p->groups == 1 && e->stage->inputs[0].choices == 1,
               loads_ahead =
                   !is_caller(e) && !is_kept && e->rows == ROW_GROUP && has_spare_registers(e);
    const share s = ptxd_share(e, p, round);
    worker w = {e, p, ptx_rem(e->warp, p->width), .team = ptx_u32(k, 0),
                .loads = ptxr_new_loads(e, loads_ahead)};
    ptx_val formats[MOST_MATRICES] = {0}, group, team = ptx_div(e->warp, p->width),
            count = chosen_count(e), is_in_team = ptx_lt(team, teams);
    ptxd_segment_formats(e, p, formats);
    ptx_set(e->k, e->cursor, ptxd_next_chunk(e));
    ptx_val start = ptx_get(e->cursor), in_ring = ptxd_expert_tape(e).in_ring;
    if (is_kept || loads_ahead)
        aim_loads(&w, owner_of_operand(e, team, count), w.team, is_kept ? NULL : is_in_team);
    if (is_kept)
        take_operand(&w, w.team, is_in_team, ptx_eq(round, 0), ptx_eq(team, 0));
    PTX_FOR(k, first, 0, count, teams) {
        ptx_nounroll(k);
        ptx_val has_one = ptx_lt(team, ptx_min(ptx_sub(count, first), teams)),
                index = ptx_add(first, ptx_select(has_one, team, 0));
        ptx_set(k, e->cursor, ptx_mad(index, in_ring, start));
        if (e->stage->experts.mixes)
            take_shares(&w, chosen_expert(e, index));
        ptxd_repeat(k, p->groups, ptx_u32(k, p->groups), &group);
        ptx_val is_first = ptx_eq(ptx_or(ptx_or(round, first), group), 0),
                is_last = ptx_eq(group, p->groups - 1);
        if (!is_kept && !loads_ahead)
            aim_loads(&w, owner_of_operand(e, index, count), group, ptx_and(is_first, has_one));
        if (is_kept)
            w.is_busy = has_one;
        else
            take_operand(&w, group, has_one, is_first, ptx_eq(index, 0));
        if (loads_ahead)
            aim_loads(&w,
                      owner_of_operand(e, ptx_select(is_last, ptx_add(index, teams), index), count),
                      ptx_select(is_last, 0, ptx_add(group, 1)), NULL);
        take_segments(&w, &s, formats, group);
        ptxd_end_repeat(k, p->groups);
    }
    ptx_set(k, e->cursor, ptx_mad(count, in_ring, start));
}

/* At the first meeting the table is filled in. With experts there is a second, after which their
 * list and the mix are free again. */
void ptxr_emit_product(emitter *e)
{
    const product_plan *p = &e->plan->layout.products[e->stage->body];
    ptx_val round;
    ptxd_repeat(e->k, p->rounds, ptxd_rounds(e, p), &round);
    ptxr_meet(e);
    if (!has_experts(e->stage) && e->plan->spec.bulk_copies) /* before Hopper it would spill */
        ptxd_look_ahead(e);
    (has_experts(e->stage) ? multiply_experts : multiply_share)(e, p, round);
    ptxd_pass(e, ptx_get(e->cursor));
    ptxd_stamp(e, 1);
    if (has_experts(e->stage))
        ptxr_meet(e);
    ptxd_end_repeat(e->k, p->rounds);
}
