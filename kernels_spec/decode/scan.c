/* A task's scan of its keys and values. */
#include "prefetcher.h"
#include "scanner.h"

/* ---- One step ---- */

/* For a second chain of mma, and for loading keys early. */
static bool has_room(const scanner *s)
{
    return ptx_sm(ptx_module_of(s->e->k)) >= 90 && !s->task->first_value;
}

static void score(const scanner *s, ptx_val first, ptx_val scores[2])
{
    const emitter *e = s->e;
    ptx_fn *k = e->k;
    ptx_val head = ptx_min(s->g, ptx_sub(s->task->heads, 1)), zero = ptx_f32(k, 0);
    const unsigned chains = has_room(s) ? 2 : 1;
    ptx_val sums[2] = {ptx_vec(zero, zero, zero, zero), ptx_vec(zero, zero, zero, zero)};
    for (uint32_t word = 0; word < s->head_dim / 2 / KEY_LANES; word += 2) {
        ptx_val terms = word_in_row(s, ptx_cast(PTX_U32, query_row(e, head)), KEY_LANES, word);
        sums[word / 2 % chains] = PTX_EVAL_VEC(
            k, PTX_F32, 4, "mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32",
            ptx_load_v4(terms, 0), ptx_vec(ptx_elem(s->keys, word), ptx_elem(s->keys, word + 1)),
            sums[word / 2 % chains]);
    }
    for (unsigned i = 0; i < 2; i++) {
        ptx_val sum = NULL;
        for (unsigned chain = 0; chain < chains; chain++)
            sum = scale_add(ptx_add(ptx_elem(sums[chain], i), ptx_elem(sums[chain], 2 + i)), NULL,
                            sum);
        scores[i] = ptx_select(ptx_lt(ptx_add(first, ptx_mad(s->t, 2, i)), s->task->end), sum,
                               2 * NO_SCORE);
    }
}

static void add_values(const scanner *s, const ptx_val scores[2])
{
    ptx_fn *k = s->e->k;
    ptx_val top = ptx_max(s->top, across_lanes(PTX_MAX, ptx_max(scores[0], scores[1]), 4));
    ptx_val fade = ptx_fast_ex2(ptx_sub(s->top, top)), weights[2], fades[2];
    for (unsigned i = 0; i < 2; i++) {
        weights[i] = ptx_mul(ptx_fast_ex2(ptx_sub(scores[i], top)), WEIGHT_SCALE);
        fades[i] = ptx_shfl(fade, ptx_mad(s->t, 8, 4 * i));
    }
    ptx_val rounded = ptx_pack(PTX_F16X2, weights[0], weights[1]);
    ptx_set(k, s->top, top);
    ptx_set(k, s->total,
            ptx_fma(s->total, fade,
                    ptx_add(ptx_half(PTX_F32, rounded, 0), ptx_half(PTX_F32, rounded, 1))));
    for (uint32_t word = 0; word < s->value_dim / 2 / VALUE_LANES; word++) {
        ptx_val even = ptx_elem(s->values[0], word), odd = ptx_elem(s->values[1], word), faded[4];
        for (unsigned i = 0; i < 4; i++)
            faded[i] = ptx_mul(ptx_elem(s->sums[word], i), fades[i % 2]);
        PTX_INST(k, "mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32", s->sums[word],
                 ptx_vec(ptx_prmt(even, odd, 0x5410), ptx_prmt(even, odd, 0x7632)), rounded,
                 ptx_vec_of(faded, 4));
    }
}

/* ---- Tasks ---- */

static ptx_var zeroed(ptx_fn *k, ptx_type type, uint32_t lanes)
{
    ptx_var made = ptx_var_vec(k, type, lanes);
    ptx_set(k, made, 0);
    return made;
}

/* A step's keys and values are loaded as soon as their registers are free. */
static void scan(scanner *s, ptx_val start, ptx_val unfetched)
{
    ptx_fn *k = s->e->k;
    const uint32_t stride = consumer_warps(s->e) * STEP;
    s->top = ptx_var_from(k, ptx_f32(k, NO_SCORE));
    s->total = zeroed(k, PTX_F32, 1);
    for (uint32_t word = 0; word < s->value_dim / 2 / VALUE_LANES; word++)
        s->sums[word] = zeroed(k, PTX_F32, 4);
    PTX_FOR(k, first, start, s->task->end, stride) {
        ptx_nounroll(k);
        ptx_val scores[2], next = ptx_add(first, stride), is_cached = ptx_lt(next, s->cached_end);
        ptxd_take_fresh_rows(s, first);
        score(s, first, scores);
        if (has_room(s)) {
            PTX_IF(k, is_cached) {
                ptxd_fetch_step(s, KEY, next);
            }
        }
        add_values(s, scores);
        ptx_continue_if(k, ptx_not(is_cached));
        if (!has_room(s))
            ptxd_fetch_step(s, KEY, next);
        ptxd_fetch_step(s, VALUE, next);
        PTX_IF(k, s->looks_ahead) {
            ptxd_foresee_step(s, ptx_add(next, stride), unfetched);
        }
    }
}

/* It counts in a head's first split. */
static ptx_val sink_of(const emitter *e, const task *t)
{
    ptx_val sinks = ptxd_vector(e, &e->stage->attention.sinks);
    if (!sinks)
        return NULL;
    ptx_var sink = ptx_var_new(e->k, PTX_F32);
    ptx_load_ordered(
        e->k, sink,
        ptx_offset(sinks, ptx_add(t->head, ptx_min(ptx_div(e->lane, 4), ptx_sub(t->heads, 1)))),
        PTX_RELAXED | PTX_CTA);
    return ptx_select(ptx_eq(t->split, 0), ptx_mul(sink, LOG2_E), 2 * NO_SCORE);
}

static void fetch_first(scanner *s, ptx_val start)
{
    ptx_fn *k = s->e->k;
    s->keys = zeroed(k, PTX_U32, s->head_dim / 2 / KEY_LANES);
    for (int i = 0; i < 2; i++)
        s->values[i] = zeroed(k, PTX_U32, s->value_dim / 2 / VALUE_LANES);
    PTX_IF(k, ptx_lt(start, s->cached_end)) {
        ptxd_fetch_step(s, KEY, start);
        ptxd_fetch_step(s, VALUE, start);
    }
}

/* The first keys and values are on their way before the query is waited for; and all of a short
 * context, whose few blocks would otherwise meet the memory's latency at each step. */
static void begin_fetching(scanner *s, ptx_val start, ptx_val unfetched)
{
    const emitter *e = s->e;
    const task *t = s->task;
    const uint32_t stride = consumer_warps(e) * STEP;
    ptx_val second = ptx_add(start, stride),
            end =
                ptx_select(s->is_streamed, 0, ptx_select(t->is_split, ptx_add(second, 1), t->end));
    if (t->chunks)
        ptx_set(e->k, e->cursor, ptx_select(s->is_streamed, ptxd_next_chunk(e), e->cursor));
    if (!t->first_value)
        fetch_first(s, start);
    PTX_FOR(e->k, later, t->first_value ? start : second, end, stride) {
        ptx_nounroll(e->k);
        ptxd_foresee_step(s, later, unfetched);
    }
}

static void pass_cached_rows(const scanner *s)
{
    const emitter *e = s->e;
    PTX_IF(e->k, s->is_streamed) {
        ptx_set(e->k, e->cursor, ptx_mad(s->task->chunks, e->plan->spec.tuning.chunk, e->cursor));
        ptxd_pass(e, ptx_get(e->cursor));
    }
}

void ptxd_run_task(const emitter *e, const task *t, const task_steps *steps)
{
    ptx_fn *k = e->k;
    const uint32_t head_dim = e->stage->attention.head_dim;
    scanner s = {e,
                 t,
                 steps,
                 head_dim,
                 plan_of(e).value_dim,
                 sink_of(e, t),
                 ptx_div(e->lane, 4),
                 ptx_rem(e->lane, 4),
                 .cached_end = ptx_min(t->fresh, t->end),
                 t->chunks ? ptx_ne(t->chunks, 0) : ptx_bool(k, 0)};
    /* A short scan leaves memory idle, in which a pass fetches experts. */
    PTX_IF(k, e->row && e->plan->net->experts ? t->is_split : ptx_bool(k, 1)) {
        ptxd_tell_prefetcher(e, SCAN_BEGINS);
    }
    ptx_val start = ptx_mad(e->warp, STEP, t->begin);
    ptx_val unfetched =
        ptx_select(t->is_split, ptx_add(t->begin, ptxd_prefetched_positions(e, head_dim)), 0);
    s.looks_ahead = ptx_and(t->is_split, ptx_not(ptx_or(s.is_streamed, t->is_crowded)));
    begin_fetching(&s, start, unfetched);
    if (steps->claim_memory)
        steps->claim_memory(e);
    ptxd_prepare_heads(e, t, steps);
    if (t->first_value) /* a wide head would leave too few registers to prepare in */
        fetch_first(&s, start);
    ptxd_sync_consumers(e);
    scan(&s, start, unfetched);
    if (t->chunks)
        pass_cached_rows(&s);
    ptxd_tell_prefetcher(e, SCAN_IS_OVER);
    ptxd_merge_warps(&s);
}
