/* Maps and norms that no product can take on. For one row, every block computes them whole and
 * keeps the result in shared memory, which costs a barrier where a channel would cost a trip
 * through L2. */
#include "emitter.h"

enum {
    MOST_TURNS = MOST_HELD / 8,
    MOST_POLLED = 11 /* k-blocks that a lane waits for at once, with 8 words of each */
};

/* An input, or one of its splits. */
typedef struct source {
    uint32_t input, split;
    port from;
    kblock_words words[MOST_TURNS];
} source;

typedef struct row_work {
    const emitter *e;
    const held_kblocks *held;
    source sources[MOST_POLLED];
    uint32_t count;
    ptx_val inputs[MOST_INPUTS][MOST_HELD]; /* as far as their splits have been added up */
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

static void await_sources(const row_work *w)
{
    const emitter *e = w->e;
    const uint32_t turns = w->held->turns, count = w->count * turns;
    kblock_source from[MOST_POLLED * MOST_TURNS];
    ptx_var tries;
    for (uint32_t i = 0; i < count; i++)
        from[i] = ptxd_source(e, &w->sources[i / turns].from, w->held->kblock[i % turns]);
    ptxd_begin_wait(e, &tries);
    for (uint32_t i = 0; i < count; i++)
        ptxd_poll(from[i], &w->sources[i / turns].words[i % turns]);
    ptx_val stale = ptx_u32(e->k, 0);
    for (uint32_t i = 0; i < count; i++) {
        const source *s = &w->sources[i / turns];
        stale = ptx_or(
            stale, ptxd_strip_tags(e, &s->from, w->held->kblock[i % turns], &s->words[i % turns]));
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
static void load_source(const row_work *w, const source *s, uint32_t turn, ptx_val values[8])
{
    const emitter *e = w->e;
    const port *p = &s->from;
    const kblock_words *words = &s->words[turn];
    if (p->tag) {
        ptxd_words_values(e, p, w->held->kblock[turn], words, values);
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

static void take_sources(row_work *w)
{
    await_sources(w);
    ptxd_stamp(w->e, 0);
    for (const source *s = w->sources; s < w->sources + w->count; s++) {
        for (size_t turn = 0; turn < w->held->turns; turn++) {
            ptx_val values[8], *sums = &w->inputs[s->input][8 * turn];
            load_source(w, s, (uint32_t)turn, values);
            for (unsigned i = 0; i < 8; i++)
                sums[i] = s->split ? ptx_add(sums[i], values[i]) : values[i];
        }
    }
    w->count = 0;
}

static void add_source(row_work *w, uint32_t input, uint32_t split)
{
    const stage *s = w->e->stage;
    emitter own = *w->e;
    if (w->count >= s->input_count && (w->count + 1) * w->held->turns > MOST_POLLED)
        take_sources(w);
    own.rank = s->inputs[input].splits > 1 ? ptx_u32(own.k, split) : own.rank;
    source *added = &w->sources[w->count++];
    *added = (source){input, split, .from = ptxd_port(&own, &s->inputs[input])};
    for (uint32_t turn = 0; turn < w->held->turns; turn++)
        added->words[turn] = ptxd_new_words(w->e);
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
    for (uint32_t i = 0; i < h->count; i++)
        h->is_inside[i] =
            i % 4 ? h->is_inside[i - 1]
                  : ptx_and(held->is_there[i / 8],
                            ptxd_is_inside(e, s->width, held->kblock[i / 8], i / 4 % 2));
    load_constants(&w, h);
    for (uint32_t input = 0; input < s->input_count; input++)
        for (uint32_t split = 0; split < s->inputs[input].splits; split++)
            add_source(&w, input, split);
    take_sources(&w);
    for (uint32_t which = 0; which < s->term_count; which++)
        if (s->terms[which].kind == TERM_INPUT)
            memcpy(h->values[which], w.inputs[s->terms[which].a], sizeof *w.inputs);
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
