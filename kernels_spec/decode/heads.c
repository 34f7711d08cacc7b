/* The token's own query, key and value, and the append to the cache. */
#include "attention.h"

static ptx_val rotation_table(const emitter *e, ptx_val which)
{
    return ptx_offset(shared_at(e, PTX_F32, e->plan->shared.rotations),
                      ptx_mul(which, rotation_floats(e->plan)));
}

void ptxd_tabulate_rotations(const emitter *e)
{
    ptx_fn *k = e->k;
    const ptx_net *net = e->plan->net;
    for (uint32_t which = 0; which < net->rotation_count; which++) {
        const rotor r = {net, e->vectors, ptx_u32(k, which), e->position, e->context};
        ptx_val table = rotation_table(e, r.which);
        ptx_comment(k, "The cosine and sine of each pair's angle at this position.");
        PTX_FOR(k, pair, e->thread, net->rotations[which].pairs, consumer_warps(e) * WARP) {
            ptx_nounroll(k);
            ptx_val turn[2];
            ptxl_turn(&r, pair, turn);
            ptx_store(k, table, ptx_mul(pair, 2), ptx_vec_of(turn, 2));
        }
        if (net->rotations[which].temperature != 0) {
            ptx_guard(k, ptx_eq(e->thread, 0));
            ptx_store(k, table, net->widest_head, ptxl_query_gain(&r));
        }
    }
}

static ptx_val word_of(const emitter *e, const head_lanes *h, const port *p, ptx_val head,
                       uint32_t value)
{
    const uint32_t dim = h->a->head_dim;
    const head_place place = ptxl_place_of(h, value);
    const bool is_in_one_page = KBLOCK_WEIGHTS % dim == 0 && p->view->first % dim == 0;
    ptx_val first = ptx_mul(head, dim);
    return p->view->kind == BUFFER_JOINED && (!p->twins || is_in_one_page)
               ? ptxl_in_head(h, ptxd_element(e, p, first), value)
               : ptxd_element(e, p, ptx_add(ptx_add(first, place.index), place.plus));
}

/* A part whose head is NULL is not waited for. */
static void await_parts(const emitter *e, const head_lanes *h, const ptx_val heads[PARTS],
                        head_values parts[PARTS])
{
    ptx_fn *k = e->k;
    port from[PARTS];
    ptx_var words[PARTS * 2 * MOST_PAIRS] = {0}, tries;
    ptx_val stale[PARTS * 2 * MOST_PAIRS] = {0};
    const uint32_t count = PARTS * values_in_lane(h);
    for (unsigned part = 0; part < PARTS; part++)
        from[part] = ptxd_port(e, &e->stage->inputs[part]);
    ptx_val sources[PARTS * 2 * MOST_PAIRS] = {0};
    for (uint32_t i = 0; i < count; i++)
        if (heads[i % PARTS])
            sources[i] = word_of(e, h, &from[i % PARTS], heads[i % PARTS], i / PARTS);
    ptxd_begin_wait(e, &tries);
    for (uint32_t i = 0; i < count; i++) {
        if (!sources[i])
            continue;
        words[i] = ptx_var_new(k, PTX_U32);
        ptx_load_ordered(k, words[i], sources[i], PTX_RELAXED);
    }
    for (uint32_t i = 0; i < count; i++)
        stale[i] =
            heads[i % PARTS] ? ptxd_staleness(&from[i % PARTS], ptx_get(words[i])) : ptx_u32(k, 0);
    ptx_break_if(k, ptx_all(ptx_eq(fold(PTX_OR, stale, count), 0)));
    ptxd_end_wait(e, tries, GLOBAL_POLL);
    for (uint32_t i = 0; i < count; i++)
        if (heads[i % PARTS])
            parts[i % PARTS].at[i / PARTS] = ptxd_value_of(&from[i % PARTS], ptx_get(words[i]));
}

/* For one token the turns are in a table. Scores are in bits, so that a weight is one ex2. */
static head_change change_of(const emitter *e, const head_lanes *h, unsigned part)
{
    const stage_norm *norm = &h->a->norms[part];
    head_change change = {norm->is_there ? ptxd_real_by_layer(e, &norm->eps) : NULL,
                          ptxl_load_head(h, ptxd_vector(e, &norm->weights), PTX_NC),
                          .scale = part == QUERY ? ptxd_real_by_layer(e, &h->a->scale) : NULL};
    if (part == VALUE || h->a->rotation == NONE)
        return change;
    const rotor r = {e->plan->net, e->vectors, ptxd_by_layer(e, &h->a->rotation), e->position,
                     e->context};
    ptx_val table = e->row ? NULL : rotation_table(e, r.which);
    for (uint32_t i = 0; i < values_in_lane(h); i += 2) {
        ptx_val turn = table ? ptx_load_v2(table, ptx_mul(ptxl_pair_of(h, i), 2)) : NULL;
        for (unsigned side = 0; turn && side < 2; side++)
            change.turns.at[i + side] = ptx_elem(turn, side);
        if (!turn)
            ptxl_turn(&r, ptxl_pair_of(h, i), &change.turns.at[i]);
    }
    if (part == QUERY && h->a->has_temperature)
        change.scale = ptx_mul(change.scale, table ? ptx_load(table, e->plan->net->widest_head)
                                                   : ptxl_query_gain(&r));
    return change;
}

static void prepare_query(const emitter *e, const task *t, ptx_val head)
{
    const head_lanes h = {&e->stage->attention, e->lane};
    const head_change change = change_of(e, &h, QUERY);
    head_values parts[PARTS] = {0};
    await_parts(e, &h, (ptx_val[PARTS]){ptx_add(t->head, head)}, parts);
    ptxd_stamp(e, 0);
    const head_values query = ptxl_change_head(&h, parts[QUERY], &change);
    for (uint32_t i = 0; i < values_in_lane(&h); i++) {
        const head_place place = ptxl_place_of(&h, i);
        ptx_val coarse = ptx_cvt(PTX_F16, query.at[i]);
        ptx_val to = ptx_offset(
            ptx_offset(query_row(e, head), ptx_add(place.index, ptx_and(place.index, ~1))),
            place.plus + (place.plus & ~1U));
        ptx_store(e->k, to, 0, coarse);
        ptx_store(e->k, to, 2, ptx_cvt(PTX_F16, ptx_sub(query.at[i], ptx_cvt(PTX_F32, coarse))));
    }
}

/* Of the tasks that have a position's key and value, one appends them, unless an earlier layer has.
 */
static ptx_val is_appending(const emitter *e, const task *t)
{
    const stage_attention *a = &e->stage->attention;
    ptx_val others =
        ptx_or(ptx_rem(t->head, a->heads / a->kv_heads), ptxd_by_layer(e, &a->is_borrowed));
    return ptx_eq(t->first_value ? ptx_or(others, t->first_value) : others, 0);
}

/* Of the position in hand. */
static void prepare_fresh(const emitter *e, const task *t, ptx_val may_append)
{
    const head_lanes h = {&e->stage->attention, e->lane};
    const head_change changes[PARTS] = {[KEY] = change_of(e, &h, KEY), change_of(e, &h, VALUE)};
    head_values parts[PARTS] = {0};
    await_parts(e, &h, (ptx_val[]){NULL, t->kv_head, t->kv_head}, parts);
    for (unsigned part = KEY; part < PARTS; part++) {
        parts[part] =
            ptxl_convert_head(&h, PTX_F16, ptxl_change_head(&h, parts[part], &changes[part]));
        ptxl_store_head(&h, fresh_row(e, part, ptx_sub(e->position, t->fresh)), parts[part]);
    }
    PTX_IF(e->k, ptx_and(may_append, is_appending(e, t))) {
        for (unsigned part = KEY; part < PARTS; part++)
            ptxl_cache_head(&h, &t->cache, part, e->position, parts[part]);
    }
}

void ptxd_prepare_heads(const emitter *e, const task *t, const task_steps *steps)
{
    ptx_val first = ptx_min(ptx_max(t->fresh, t->begin), t->end);
    PTX_FOR(e->k, item, e->warp, ptx_add(t->heads, ptx_sub(t->end, first)), consumer_warps(e)) {
        ptx_nounroll(e->k);
        PTX_IF(e->k, ptx_lt(item, t->heads)) {
            prepare_query(e, t, item);
        }
        PTX_ELSE(e->k) {
            ptx_val may_append = ptx_bool(e->k, 1);
            const emitter own =
                steps->at_position
                    ? steps->at_position(e, ptx_add(first, ptx_sub(item, t->heads)), &may_append)
                    : *e;
            prepare_fresh(&own, t, may_append);
        }
    }
}
