/* How a worker comes by its k-block of a product's input, and makes it ready for the tensor cores.
 */
#include "calls.h"
#include "worker.h"

/* A warp with no k-block takes the last one, so that its loads need no guard. */
static ptx_val kblock_in(const worker *w, ptx_val group)
{
    return ptx_min(ptx_mad(group, w->p->width, w->kblock), w->p->kblocks - 1);
}

static kblock_source source_in(const worker *w, ptx_val group)
{
    return ptxd_source(w->e, &w->input, kblock_in(w, group));
}

void ptxd_poll_input(const worker *w, ptx_val group)
{
    ptxd_poll(source_in(w, group), &w->words);
}

void ptxd_poll_ahead(const worker *w)
{
    const kblock_source from = source_in(w, ptx_add(w->group, 1));
    if (w->source)
        ptx_set(w->e->k, w->source, from.halves[0]);
    PTX_IF(w->e->k, ptx_lt(w->group, w->p->groups - 1)) {
        ptxd_poll(from, &w->words);
    }
}

static void await_input(const worker *w)
{
    const emitter *e = w->e;
    const kblock_source from =
        w->source ? (kblock_source){&w->input,
                                    {ptx_get(w->source), ptx_offset(w->source, KBLOCK_WEIGHTS / 2)}}
                  : source_in(w, w->group);
    ptx_var tries;
    ptxd_begin_wait(e, &tries);
    ptx_val stale = ptxd_strip_tags(e, &w->input, kblock_in(w, w->group), &w->words);
    ptx_break_if(e->k, ptx_all(ptx_or(ptx_eq(stale, 0), ptx_not(w->is_busy))));
    ptxd_poll(from, &w->words);
    ptxd_end_wait(e, tries, GLOBAL_POLL);
}

/* Teams that read first come to the relay with their tiles in hand, so the ring must hold all. */
static bool relays(const worker *w)
{
    const decode_plan *plan = w->e->plan;
    return may_relay(plan, w->p) && (!w->reads_first || ptxd_most_chunks(plan, w->p) < plan->slots);
}

/* Polls hold up the writes that they wait for, so one team waits for all. */
static void relay_input(const worker *w)
{
    const emitter *e = w->e;
    ptx_fn *k = e->k;
    ptx_val relay = ptx_offset(relayed_input(e),
                               ptx_mad(w->kblock, KBLOCK_WEIGHTS, ptx_mul(e->lane, 4))),
            barrier = ptx_add(w->kblock, FIRST_RELAY_BARRIER);
    PTX_IF(k, w->is_leading) {
        await_input(w);
        for (unsigned half = 0; half < 2; half++)
            ptx_store(k, relay, half * KBLOCK_WEIGHTS / 2, w->words.halves[half]);
        PTX_INST(k, "bar.arrive", barrier, w->p->teams * WARP);
    }
    PTX_ELSE(k) {
        PTX_INST(k, "bar.sync", barrier, w->p->teams * WARP);
        for (unsigned half = 0; half < 2; half++)
            ptx_set(k, w->words.halves[half], ptx_load_v4(relay, half * KBLOCK_WEIGHTS / 2));
    }
}

void ptxd_begin_polling(worker *w)
{
    ptx_fn *k = w->e->k;
    if (w->p->groups > 1 && !is_caller(w->e) && w->input.twins &&
        w->input.view->kind == BUFFER_PLAIN)
        w->source = ptx_var_from(k, source_in(w, ptx_u32(k, 0)).halves[0]);
    if (!relays(w)) {
        ptxd_poll_input(w, ptx_u32(k, 0));
        return;
    }
    for (unsigned half = 0; half < 2; half++)
        ptx_set(k, w->words.halves[half], 0);
    PTX_IF(k, w->is_leading) {
        ptxd_poll_input(w, ptx_u32(k, 0));
    }
}

void ptxd_accumulate(const worker *w, ptx_val condition, ptx_val sum, ptx_val value)
{
    ptxd_keep_sum(condition, w->p->groups > 1 ? ptx_ne(w->group, 0) : NULL, sum, value);
}

static void map_input(const worker *w, ptx_val x[8])
{
    emitter maps = *w->e;
    held_terms h;
    maps.stage = body_of(&maps.plan->list, maps.stage->body - 1);
    ptxd_evaluate(&maps, &(held_kblocks){1, {kblock_in(w, w->group)}, {ptx_bool(maps.k, 1)}}, &h);
    for (unsigned i = 0; i < 8; i++)
        x[i] = ptx_select(h.is_inside[i], h.values[maps.stage->output_terms[0]][i], 0);
}

/* RMSNorm's scalar is applied to the results, so that no warp waits for another here. */
static void prepare_input(worker *w)
{
    const emitter *e = w->e;
    const stage_norm *norm = &e->stage->norm;
    ptx_val vector = ptxd_vector(e, &norm->weights), weights[2] = {NULL, NULL}, x[8],
            squares = NULL;
    for (unsigned half = 0; vector && half < 2; half++)
        weights[half] = ptx_load_vec(
            ptxd_four_of(e, vector, w->p->weights, kblock_in(w, w->group), half), 0, 4, PTX_NC);
    if (w->input.tag)
        (relays(w) ? relay_input : await_input)(w);
    if (e->plan->is_in_product[e->stage->body - 1])
        map_input(w, x);
    else
        ptxd_words_values(e, &w->input, kblock_in(w, w->group), &w->words, x);
    for (unsigned i = 0; norm->is_there && i < 8; i++) {
        squares = scale_add(x[i], x[i], squares);
        x[i] = scale_add(x[i], vector ? ptx_elem(weights[i / 4], i % 4) : NULL, NULL);
    }
    w->x = ptxd_activations(x, e->lane);
    if (squares)
        ptxd_accumulate(w, ptx_and(ptx_and(w->is_busy, w->is_leading), ptx_eq(e->lane, 0)),
                        ptx_offset(product_squares(e), w->kblock),
                        across_lanes(PTX_ADD, squares, WARP));
}

void ptxd_take_input(worker *w, ptx_val round)
{
    prepare_input(w);
    if (w->e->plan->spec.trace) {
        PTX_IF(w->e->k, ptx_eq(ptx_or(round, w->group), 0)) {
            ptxd_stamp(w->e, 0);
        }
    }
}
