/* Which experts a block fetches by the forecast, and when. */
#include "guess.h"

#include <math.h>

#include "prefetcher.h"
#include "ring.h"
#include "runs.h"

/* Of `count` neighbouring scores. A score's low bits make way for its index. */
static ptx_val best_of(const emitter *e, ptx_val scores, uint32_t count)
{
    enum { MOST_AT_ONCE = 32, INDEX_MASK = MOST_EXPERTS - 1 };
    ptx_fn *k = e->k;
    const uint32_t at_once = least(count & -count, MOST_AT_ONCE);
    ptx_var best = ptx_var_from(k, ptx_f32(k, -INFINITY)), words[MOST_AT_ONCE / 4];
    PTX_FOR(k, first, 0, count, at_once) {
        ptx_nounroll(k);
        ptx_val keys[MOST_AT_ONCE];
        for (uint32_t i = 0; i < at_once; i += 4) {
            words[i / 4] = ptx_var_vec(k, PTX_U32, 4);
            ptx_load_ordered(k, words[i / 4], ptx_offset(ptx_offset(scores, first), i),
                             PTX_RELAXED);
        }
        for (uint32_t i = 0; i < at_once; i++)
            keys[i] = ptx_bitcast(PTX_F32,
                                  ptx_or(ptx_and(ptx_elem(words[i / 4], i % 4), ~INDEX_MASK), i));
        ptx_val key = ptx_or(ptx_bitcast(PTX_U32, fold(PTX_MAX, keys, at_once)), first);
        ptx_set(k, best, ptx_max(best, ptx_bitcast(PTX_F32, key)));
    }
    return ptx_and(ptx_bitcast(PTX_U32, best), INDEX_MASK);
}

/* The layers' routers take turns at one channel, so it has the forecast until this layer's has run.
 * Any words will do, and their tags are not looked at. */
static ptx_val forecast_of(const emitter *e, ptx_val row)
{
    const stage_list *list = &e->plan->list;
    emitter own = *e;
    own.stage = body_of(list, list->stages[list->buffers[e->stage->experts.buffer].writer].body);
    own.row = row;
    own.launches = ptx_u32(e->k, 0);
    return ptx_offset(ptxd_port(&own, own.stage->inputs).start, own.stage->inputs[0].whole / 2);
}

/* A row with many choices has two guesses: the best of each half of the experts, which is cheaper
 * to find than the second best of all, and nearly as sure. */
static uint32_t guesses_of_row(const stage_experts *of)
{
    return of->choices >= 4 ? 2 : 1;
}

static ptx_val guessed_expert(const emitter *e, ptx_val guess)
{
    const stage_experts *of = &e->stage->experts;
    const uint32_t parts = guesses_of_row(of), each = round_up(ceil_div(of->count, parts), 4);
    ptx_val first = ptx_mul(ptx_rem(guess, parts), each),
            scores = ptx_offset(forecast_of(e, ptx_div(guess, parts)), first);
    return ptx_add(first, best_of(e, scores, each));
}

expert_guess ptxd_begin_guess(const emitter *e)
{
    const decode_plan *plan = e->plan;
    const stage *s = e->stage;
    ptx_fn *k = e->k;
    if (!plan->has_forecasts || !plan->prefetch_period || s->inputs[0].choices > 1)
        return (expert_guess){0};
    const uint32_t chunk = chunk_bytes(e), most_chunks = 2 * plan->spec.tuning.lead / chunk;
    ptx_val teams = ptx_mul(ptx_arg(k, "count"), guesses_of_row(&s->experts) * s->matrix_count),
            team = ptx_rem(e->block, teams),
            step = ptx_mul(ceil_div_val(ptx_sub(e->blocks, team), teams), chunk),
            expert = guessed_expert(e, ptx_div(team, s->matrix_count));
    const expert_run run = {.matrix = ptx_rem(team, s->matrix_count), .expert = expert};
    ptx_val start = ptxd_run_matrix(e, &run);
    return (expert_guess){start,
                          ptx_min(PLACED_IN_RUN(e, &run, expert_bytes), ptx_mul(step, most_chunks)),
                          step, ptx_var_from(k, ptx_mul(ptx_div(e->block, teams), chunk)),
                          ptx_var_from(k, read_now(e->k, PTX_CLOCK))};
}

/* At three quarters of the prefetcher's pace, since the polls that it holds up are all on the way
 * to the choice. Like the tape's, it stands back for a scan. */
void ptxd_guess(const emitter *e, const expert_guess *g, ptx_val have_landed)
{
    ptx_fn *k = e->k;
    ptx_val is_idle = ptx_and(have_landed, ptx_not(ptxd_is_scanning(e))),
            now = read_now(e->k, PTX_CLOCK),
            is_time = ptx_ge(ptx_sub(now, g->last_step), e->plan->prefetch_period * 4 / 3);
    PTX_IF(k, ptx_and(ptx_and(is_time, is_idle), ptx_lt(g->at, g->end))) {
        ptxd_fetch_to_l2(e, ptx_offset(g->start, g->at),
                         ptx_min(ptx_sub(g->end, g->at), chunk_bytes(e)), chunk_bytes(e));
        ptx_set(k, g->at, ptx_add(g->at, g->step));
        ptx_set(k, g->last_step, now);
    }
}
