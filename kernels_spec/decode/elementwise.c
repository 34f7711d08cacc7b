/* Maps and norms that no product can take on. For one row, every block computes them whole and
 * keeps the result in shared memory, which costs a barrier where a channel would cost a trip
 * through L2. */
#include "emitter.h"

enum { MOST_TURNS = MOST_HELD / 8, MOST_SOURCES = MOST_INPUTS * MOST_SPLITS_OF_K };

typedef struct row_work {
    const emitter *e;
    const held_kblocks *held;
    /* A source is an input, or one of its splits. */
    uint32_t source_count, first_source[MOST_INPUTS];
    port inputs[MOST_SOURCES];
    kblock_words words[MOST_SOURCES][MOST_TURNS];
} row_work;

static void add_up(const void *user, unsigned norm, ptx_val *sum)
{
    const emitter *e = user;
    ptx_val parts = ptx_offset(shared_at(e, PTX_F32, e->plan->shared.squares), norm * WARP);
    ptx_val own = across_lanes(PTX_ADD, *sum, WARP), all[WARP] = {0};
    ptx_guard(e->k, ptx_eq(e->lane, 0));
    ptx_store(e->k, parts, e->warp, own);
    ptxd_sync_consumers(e);
    for (uint32_t warp = 0; warp < consumer_warps(e); warp++)
        all[warp] = ptx_load(parts, warp);
    *sum = fold(PTX_ADD, all, consumer_warps(e));
}

static void await_inputs(const row_work *w)
{
    const emitter *e = w->e;
    const uint32_t count = w->source_count * w->held->turns;
    kblock_source from[MOST_SOURCES * MOST_TURNS];
    ptx_var tries;
    for (uint32_t i = 0; i < count; i++)
        from[i] =
            ptxd_source(e, &w->inputs[i / w->held->turns], w->held->kblock[i % w->held->turns]);
    ptxd_begin_wait(e, &tries);
    for (uint32_t i = 0; i < count; i++)
        ptxd_poll(from[i], &w->words[i / w->held->turns][i % w->held->turns]);
    ptx_val stale = ptx_u32(e->k, 0);
    for (uint32_t i = 0; i < count; i++) {
        const uint32_t source = i / w->held->turns, turn = i % w->held->turns;
        ptx_val own =
            ptxd_strip_tags(e, &w->inputs[source], w->held->kblock[turn], &w->words[source][turn]);
        stale = ptx_or(stale, own);
    }
    ptx_break_if(e->k, ptx_all(ptx_eq(stale, 0)));
    ptxd_end_wait(e, tries, GLOBAL_POLL);
}

void ptxd_hold_vector(const emitter *e, const held_kblocks *held, ptx_val vector, ptx_val *values)
{
    for (uint32_t i = 0; i < 8 * held->turns; i += 4) {
        ptx_val from = ptxd_four_of(e, vector, e->stage->width, held->kblock[i / 8], i / 4 % 2);
        ptx_val four = ptx_load_vec(from, 0, 4, PTX_NC);
        for (unsigned j = 0; j < 4; j++)
            values[i + j] = ptx_elem(four, j);
    }
}

static void load_constants(const row_work *w, held_terms *h)
{
    const emitter *e = w->e;
    for (uint32_t which = 0; which < e->stage->term_count; which++) {
        const term *t = &e->stage->terms[which];
        ptxl_fill(h, which, ptxd_constant_term(e, t, e->thread));
        if (t->kind == TERM_VECTOR)
            ptxd_hold_vector(e, w->held, ptxd_vector(e, &t->datum), h->values[which]);
    }
}

/* A warp that repeats a k-block must not read what its owner may be writing in place. */
static void load_input(const row_work *w, uint32_t input, uint32_t turn, ptx_val values[8])
{
    const emitter *e = w->e;
    const port *p = &w->inputs[w->first_source[input]];
    const kblock_words *words = &w->words[w->first_source[input]][turn];
    if (p->tag) {
        ptxd_words_values(e, p, w->held->kblock[turn], words, values);
        for (uint32_t split = 1; split < p->view->splits; split++) {
            ptx_val more[8];
            ptxd_words_values(e, p + split, w->held->kblock[turn],
                              &w->words[w->first_source[input] + split][turn], more);
            for (unsigned i = 0; i < 8; i++)
                values[i] = ptx_add(values[i], more[i]);
        }
        return;
    }
    for (unsigned half = 0; half < 2; half++) {
        ptx_set(e->k, words->halves[half], 0);
        ptx_guard(e->k, w->held->is_there[turn]);
        ptx_set(e->k, words->halves[half],
                ptx_load_v4(ptxd_four_in(e, p, w->held->kblock[turn], half), 0));
        for (unsigned i = 0; i < 4; i++)
            values[4 * half + i] = ptxd_value_of(p, ptx_elem(words->halves[half], i));
    }
}

/* A warp takes the k-blocks `warp`, `warp + warps` and so on; past the end, the last one again. */
held_kblocks ptxd_whole_row(const emitter *e)
{
    const uint32_t kblocks = ceil_div(e->stage->width, KBLOCK_WEIGHTS), warps = consumer_warps(e);
    held_kblocks held = {.turns = ceil_div(kblocks, warps)};
    for (uint32_t turn = 0; turn < held.turns; turn++) {
        ptx_val kblock = ptx_add(e->warp, turn * warps);
        const bool is_whole = (turn + 1) * warps <= kblocks;
        held.is_there[turn] = is_whole ? ptx_bool(e->k, 1) : ptx_lt(kblock, kblocks);
        held.kblock[turn] = is_whole ? kblock : ptx_min(kblock, kblocks - 1);
    }
    return held;
}

void ptxd_evaluate(const emitter *e, const held_kblocks *held, held_terms *h)
{
    const stage *s = e->stage;
    row_work w = {e, .held = held};
    *h = (held_terms){8 * held->turns, .add_up = add_up, .user = e};
    for (uint32_t input = 0; input < s->input_count; w.source_count += s->inputs[input++].splits)
        w.first_source[input] = w.source_count;
    for (uint32_t turn = 0; turn < held->turns; turn++) {
        for (unsigned i = 0; i < 8; i++)
            h->is_inside[8 * turn + i] = ptx_and(
                held->is_there[turn], ptxd_is_inside(e, s->width, held->kblock[turn], i / 4));
        for (uint32_t source = 0; source < w.source_count; source++)
            w.words[source][turn] = ptxd_new_words(e);
    }
    for (uint32_t input = 0; input < s->input_count; input++) {
        for (uint32_t split = 0; split < s->inputs[input].splits; split++) {
            emitter own = *e;
            own.rank = s->inputs[input].splits > 1 ? ptx_u32(e->k, split) : e->rank;
            w.inputs[w.first_source[input] + split] = ptxd_port(&own, &s->inputs[input]);
        }
    }
    load_constants(&w, h);
    await_inputs(&w);
    ptxd_stamp(e, 0);
    for (uint32_t which = 0; which < s->term_count; which++)
        for (uint32_t turn = 0; s->terms[which].kind == TERM_INPUT && turn < held->turns; turn++)
            load_input(&w, s->terms[which].a, turn, &h->values[which][8 * turn]);
    ptxl_evaluate(s, h);
}

void ptxd_emit_elementwise(const emitter *e)
{
    const held_kblocks held = ptxd_whole_row(e);
    held_terms h;
    ptxd_evaluate(e, &held, &h);
    for (uint32_t out = 0; out < e->stage->output_count; out++) {
        const port to = ptxd_port(e, &e->stage->outputs[out]);
        for (uint32_t i = 0; i < h.count; i += 4) {
            ptx_val four = ptx_vec_of(&h.values[e->stage->output_terms[out]][i], 4),
                    at = ptx_cast(PTX_F32, ptxd_four_in(e, &to, held.kblock[i / 8], i / 4 % 2));
            ptx_guard(e->k, held.is_there[i / 8]);
            ptx_store(e->k, at, 0, four);
        }
    }
    ptxd_sync_consumers(e);
}
