/* The state stays in registers: lane (g, t) of warp w has the rows 16w + g and 16w + g + 8, and of
 * every 16 keys 4t to 4t + 3. Tokens go in batches, for each of which the warps first share out the
 * convolutions, then all go through the recurrence, and last share out the results' norms. */
#include "delta.h"

/* A token's items, of which a warp prepares one at a time. The first three are QUERY, KEY and
 * VALUE. */
enum { GATE = PARTS, RATES, ITEMS };

typedef struct runner {
    const delta_task *t;
    ptx_fn *k;
    uint32_t dim;
    ptx_val from, to;        /* the head's part of each slot */
    ptx_val four, is_inside; /* the first of the lane's values of a head; lanes past its end repeat
                                the last */
    ptx_val first;           /* position of the batch */
    ptx_var state[2][MOST_DELTA_DIM / 16];
} runner;

static ptx_val entry_in(const runner *r, ptx_val head, ptx_val position)
{
    return ptx_offset(
        head, ptx_mad(ptx_rem(position, LOG_ENTRIES), entry_floats(r->t->shape), r->dim * r->dim));
}

static ptx_val prepared(const runner *r, ptx_val position)
{
    return ptx_offset(r->t->shared,
                      ptx_mul(ptx_sub(position, r->first), prepared_floats(r->t->shape)));
}

/* Whether the slot that is written lacks that position's entry, and needs it. */
static ptx_val is_to_be_logged(const runner *r, ptx_val position)
{
    const state_move *m = &r->t->move;
    ptx_val is_missing =
        ptx_or(ptx_ne(ptx_to_int(r->from), ptx_to_int(r->to)), ptx_ge(position, m->position));
    return ptx_and(ptx_and(r->t->writes, is_missing),
                   ptx_ge(ptx_add(position, MOST_TAPS - 1), m->new_base));
}

static ptx_val silu(ptx_val x)
{
    return ptx_mul(x, ptx_sigmoid(x));
}

static ptx_val sum_of_squares(const runner *r, const ptx_val *values)
{
    ptx_val sum = NULL;
    for (unsigned i = 0; i < 4; i++)
        sum = scale_add(values[i], values[i], sum);
    return across_lanes(PTX_ADD, ptx_select(r->is_inside, sum, 0), WARP);
}

/* ---- Preparing a token ---- */

/* Tap i has the inputs of i positions ago. */
static void load_taps(const runner *r, ptx_val position, ptx_val part, ptx_val channel, bool is_new,
                      ptx_val taps[][4])
{
    const delta_task *t = r->t;
    ptx_val token = ptx_sub(position, t->move.position);
    delta_request request = {DELTA_QKV, 4, t->is_one_token ? 1 : t->shape->taps, .index = channel};
    for (uint32_t tap = is_new; tap < t->shape->taps; tap++) {
        ptx_val is_logged = ptx_ge(position, tap);
        ptx_val logged =
            ptx_load_vec_if(is_new ? ptx_and(is_logged, ptx_lt(token, tap)) : is_logged,
                            entry_in(r, r->from, ptx_sub(position, tap)),
                            ptx_mad(part, r->dim, r->four), 4, PTX_CG, 0);
        for (unsigned i = 0; i < 4; i++)
            taps[tap][i] = ptx_elem(logged, i);
    }
    if (!is_new)
        return;
    for (uint32_t tap = 0; tap < request.count; tap++)
        request.tokens[tap] = ptx_sub(token, ptx_min(token, tap));
    t->fetch(t->user, &request, 1);
    for (uint32_t tap = 0; tap < request.count; tap++)
        for (unsigned i = 0; i < 4; i++)
            taps[tap][i] =
                tap ? ptx_select(ptx_lt(token, tap), taps[tap][i], request.values[tap][i])
                    : request.values[tap][i];
}

/* Among all those of q, k and v. */
static ptx_val head_of_part(const delta_task *t, ptx_val part)
{
    const uint32_t key_heads = t->shape->key_heads;
    return ptx_mad(part, key_heads,
                   ptx_select(ptx_eq(part, VALUE), t->head, ptx_rem(t->head, key_heads)));
}

static void prepare_part(const runner *r, ptx_val position, ptx_val part, bool is_new)
{
    const delta_task *t = r->t;
    const delta_shape *d = t->shape;
    ptx_val channel = ptx_mad(head_of_part(t, part), r->dim, r->four), weights[MOST_TAPS] = {0},
            taps[MOST_TAPS][4] = {0}, values[4] = {0};
    for (uint32_t i = 0; i < d->taps; i++)
        weights[i] =
            ptx_load_vec(t->vectors[CONVOLUTION], ptx_mad(channel, d->taps, 4 * i), 4, PTX_NC);
    load_taps(r, position, part, channel, is_new, taps);
    ptx_val logged = ptx_offset(entry_in(r, r->to, position), ptx_mad(part, r->dim, r->four));
    ptx_guard(r->k, ptx_and(r->is_inside, is_to_be_logged(r, position)));
    ptx_store(r->k, logged, 0, ptx_vec_of(taps[0], 4));
    for (uint32_t i = 0; i < 4; i++) {
        for (uint32_t at = i * d->taps, tap = d->taps; tap-- > 0; at++)
            values[i] = scale_add(taps[tap][i], ptx_elem(weights[at / 4], at % 4), values[i]);
        values[i] = silu(values[i]);
    }
    ptx_val scale =
        ptx_rsqrt(ptx_max(sum_of_squares(r, values), ptx_max(ptx_mul(t->eps, t->eps), 1e-36)));
    scale = ptx_select(ptx_eq(part, QUERY), ptx_mul(scale, ptx_net_root(1.0 / r->dim, 2)),
                       ptx_select(ptx_eq(part, KEY), scale, 1));
    for (uint32_t i = 0; i < 4; i++)
        values[i] = ptx_mul(values[i], scale);
    ptx_val to = ptx_offset(prepared(r, position), ptx_mad(part, r->dim, r->four));
    ptx_guard(r->k, r->is_inside);
    ptx_store(r->k, to, 0, ptx_vec_of(values, 4));
}

/* It takes in the weights of the result's norm. */
static void prepare_gate(const runner *r, ptx_val position)
{
    const delta_task *t = r->t;
    delta_request gate = {DELTA_GATE, 4, 1, ptx_mad(t->head, r->dim, r->four),
                          .tokens = {ptx_sub(position, t->move.position)}};
    ptx_val weights = ptx_load_vec(t->vectors[RESULT_NORM], r->four, 4, PTX_NC), values[4];
    t->fetch(t->user, &gate, 1);
    for (unsigned i = 0; i < 4; i++)
        values[i] = ptx_mul(silu(gate.values[0][i]), ptx_elem(weights, i));
    ptx_val to = ptx_offset(prepared(r, position), ptx_add(r->four, GATE * r->dim));
    ptx_guard(r->k, r->is_inside);
    ptx_store(r->k, to, 0, ptx_vec_of(values, 4));
}

/* In bits. For a small power, the logarithm of 1 plus it would lose its digits. */
static ptx_val softplus(ptx_val x)
{
    ptx_val bits = ptx_mul(x, LOG2_E), power = ptx_fast_ex2(ptx_neg(ptx_abs(bits)));
    ptx_val series =
        ptx_mul(power, ptx_fma(power, ptx_fma(power, LOG2_E / 3, -LOG2_E / 2), LOG2_E));
    return ptx_add(ptx_max(bits, 0),
                   ptx_select(ptx_lt(power, 0.01), series, ptx_lg2(ptx_add(power, 1))));
}

/* The log has them as they multiply. */
static void prepare_rates(const runner *r, ptx_val position, bool is_new)
{
    const delta_task *t = r->t;
    ptx_val token = ptx_sub(position, t->move.position), rates;
    if (is_new) {
        delta_request both[2] = {{DELTA_DECAY, 1, 1, t->head, .tokens = {token}},
                                 {DELTA_BETA, 1, 1, t->head, .tokens = {token}}};
        ptx_val bias = ptx_load_with(t->vectors[DECAY_BIAS], t->head, PTX_NC),
                rate = ptx_load_with(t->vectors[DECAY_RATE], t->head, PTX_NC);
        t->fetch(t->user, both, 2);
        rates = ptx_vec(ptx_fast_ex2(ptx_mul(rate, softplus(ptx_add(both[0].values[0][0], bias)))),
                        ptx_sigmoid(both[1].values[0][0]));
    } else {
        rates = ptx_load_vec(entry_in(r, r->from, position), PARTS * r->dim, 2, PTX_CG);
    }
    PTX_IF(r->k, ptx_eq(t->lane, 0)) {
        ptx_store(r->k, prepared(r, position), RATES * r->dim, rates);
        ptx_val logged = entry_in(r, r->to, position);
        ptx_guard(r->k, is_to_be_logged(r, position));
        ptx_store(r->k, logged, PARTS * r->dim, rates);
    }
}

static void prepare_batch(const runner *r, ptx_val end, bool is_new)
{
    ptx_fn *k = r->k;
    PTX_FOR(k, index, r->t->warp, ptx_mul(ptx_sub(end, r->first), ITEMS), r->t->warps) {
        ptx_nounroll(k);
        ptx_val position = ptx_add(r->first, ptx_div(index, ITEMS)), item = ptx_rem(index, ITEMS);
        PTX_IF(k, ptx_lt(item, PARTS)) {
            prepare_part(r, position, item, is_new);
        }
        PTX_IF(k, ptx_eq(item, RATES)) {
            prepare_rates(r, position, is_new);
        }
        if (is_new) {
            PTX_IF(k, ptx_eq(item, GATE)) {
                prepare_gate(r, position);
            }
        }
    }
}

/* ---- The state ---- */

static ptx_val holds_state(const runner *r)
{
    return ptx_lt(r->t->warp, least_delta_warps(r->t->shape));
}

static ptx_val row_on(const runner *r, unsigned side)
{
    return ptx_mad(r->t->warp, 16, ptx_add(ptx_div(r->t->lane, 4), 8 * side));
}

static ptx_val own_keys(const runner *r, ptx_val row)
{
    return ptx_offset(row, ptx_mul(ptx_rem(r->t->lane, 4), 4));
}

static void load_state(runner *r)
{
    ptx_val is_there = ptx_and(holds_state(r), ptx_ne(r->t->move.base, 0));
    ptx_val rows[2] = {row_on(r, 0), row_on(r, 1)}, found[2];
    for (unsigned side = 0; side < 2; side++)
        found[side] = ptx_offset(r->from, ptx_mul(rows[side], r->dim));
    if (r->t->await_rows)
        r->t->await_rows(r->t->user, rows, found);
    for (unsigned side = 0; side < 2; side++)
        for (uint32_t i = 0; i < r->dim / 16; i++)
            r->state[side][i] =
                ptx_var_from(r->k, ptx_load_vec_if(is_there, own_keys(r, found[side]), 16 * i, 4,
                                                   r->t->await_rows ? 0 : PTX_CG, 0));
}

static void store_state(const runner *r)
{
    for (unsigned side = 0; side < 2; side++) {
        ptx_val row = own_keys(r, ptx_offset(r->to, ptx_mul(row_on(r, side), r->dim)));
        for (uint32_t i = 0; i < r->dim / 16; i++)
            ptx_store(r->k, row, 16 * i, r->state[side][i]);
    }
}

/* The lane's part of each row's product with a vector in shared memory. */
static void multiply_state(const runner *r, ptx_val vector, ptx_val products[2])
{
    ptx_val sums[2][4] = {0};
    for (uint32_t i = 0; i < r->dim / 16; i++) {
        ptx_val four = ptx_load_v4(own_keys(r, vector), 16 * i);
        for (unsigned j = 0; j < 8; j++)
            sums[j / 4][j % 4] = scale_add(ptx_elem(r->state[j / 4][i], j % 4),
                                           ptx_elem(four, j % 4), sums[j / 4][j % 4]);
    }
    for (unsigned side = 0; side < 2; side++)
        products[side] = fold(PTX_ADD, sums[side], 4);
}

/* A row's first lane reads its value, and leaves the result in that one's place. */
static void take_token(const runner *r, ptx_val position)
{
    ptx_fn *k = r->k;
    ptx_val token = prepared(r, position), keys = ptx_offset(token, KEY * r->dim),
            values = ptx_offset(token, VALUE * r->dim);
    ptx_val rates = ptx_load_v2(token, RATES * r->dim), decay = ptx_elem(rates, 0),
            leads = ptx_eq(ptx_rem(r->t->lane, 4), 0), sums[2];
    multiply_state(r, keys, sums);
    for (unsigned side = 0; side < 2; side++) {
        ptx_val value = ptx_load_if(leads, values, row_on(r, side), ptx_f32(k, 0));
        sums[side] = ptx_mul(across_lanes(PTX_ADD, ptx_fma(ptx_neg(decay), sums[side], value), 4),
                             ptx_elem(rates, 1));
    }
    for (uint32_t i = 0; i < r->dim / 16; i++) {
        ptx_val four = ptx_load_v4(own_keys(r, keys), 16 * i);
        for (unsigned j = 0; j < 8; j++) {
            ptx_var cell = ptx_var_elem(r->state[j / 4][i], j % 4);
            ptx_set(k, cell, ptx_fma(sums[j / 4], ptx_elem(four, j % 4), ptx_mul(cell, decay)));
        }
    }
    PTX_IF(k, ptx_ge(position, r->t->move.position)) {
        multiply_state(r, ptx_offset(token, QUERY * r->dim), sums);
        for (unsigned side = 0; side < 2; side++) {
            ptx_val result = across_lanes(PTX_ADD, sums[side], 4),
                    to = ptx_offset(values, row_on(r, side));
            ptx_guard(k, leads);
            ptx_store(k, to, 0, result);
        }
    }
}

/* ---- The task ---- */

static void finish_batch(const runner *r, ptx_val end)
{
    const delta_task *t = r->t;
    PTX_FOR(r->k, position, ptx_add(r->first, t->warp), end, t->warps) {
        ptx_nounroll(r->k);
        ptx_val own = ptx_offset(prepared(r, position), r->four), values[4];
        ptx_val results = ptx_load_v4(own, VALUE * r->dim), gates = ptx_load_v4(own, GATE * r->dim);
        for (unsigned i = 0; i < 4; i++)
            values[i] = ptx_elem(results, i);
        ptx_val scale = ptx_rsqrt(ptx_fma(sum_of_squares(r, values), 1.0 / r->dim, t->eps));
        for (unsigned i = 0; i < 4; i++)
            values[i] = ptx_mul(ptx_mul(values[i], scale), ptx_elem(gates, i));
        PTX_IF(r->k, r->is_inside) {
            t->hand_on(t->user, ptx_sub(position, t->move.position),
                       ptx_mad(t->head, r->dim, r->four), values);
        }
    }
}

/* The entries before the base, which no token of this task brings, are copied. */
enum { MOST_COPIES = ((MOST_TAPS - 1) * (3 * MOST_DELTA_DIM + 4) / 4 + WARP - 1) / WARP };

typedef struct copied_four {
    ptx_val is_wanted, to, values;
} copied_four;

static void load_earlier_entries(const runner *r, copied_four copies[MOST_COPIES])
{
    const delta_task *t = r->t;
    const uint32_t fours = entry_floats(t->shape) / 4, threads = t->warps * WARP;
    for (uint32_t i = 0; i < ceil_div((MOST_TAPS - 1) * fours, threads); i++) {
        ptx_val index = ptx_add(ptx_mad(t->warp, WARP, t->lane), i * threads),
                back = ptx_add(ptx_div(index, fours), 1), position = ptx_sub(t->move.base, back),
                at = ptx_mul(ptx_rem(index, fours), 4);
        copied_four *c = &copies[i];
        c->is_wanted = ptx_and(ptx_le(back, ptx_min(t->move.base, MOST_TAPS - 1)),
                               is_to_be_logged(r, position));
        c->to = ptx_offset(entry_in(r, r->to, position), at);
        c->values = ptx_load_vec_if(c->is_wanted, entry_in(r, r->from, position), at, 4, PTX_CG, 0);
    }
}

/* A batch is all old or all new, and one starts at the new base. */
static ptx_val end_of_batch(const runner *r)
{
    const state_move *m = &r->t->move;
    ptx_val end = ptx_min(ptx_add(r->first, r->t->batch),
                          ptx_select(ptx_lt(r->first, m->position), m->position, m->end));
    return ptx_select(ptx_lt(r->first, m->new_base), ptx_min(end, m->new_base), end);
}

static void run_batch(const runner *r, ptx_val end)
{
    const delta_task *t = r->t;
    ptx_fn *k = r->k;
    ptx_val is_new = ptx_ge(r->first, t->move.position);
    PTX_IF(k, ptx_not(is_new)) {
        prepare_batch(r, end, false);
    }
    if (t->fetch) {
        PTX_IF(k, is_new) {
            prepare_batch(r, end, true);
        }
    }
    t->sync(t->user);
    PTX_FOR(k, position, r->first, ptx_select(holds_state(r), end, 0), 1) {
        ptx_nounroll(k);
        take_token(r, position);
    }
    t->sync(t->user);
    if (t->fetch) {
        PTX_IF(k, is_new) {
            finish_batch(r, end);
            t->sync(t->user);
        }
    }
}

void ptxl_prefetch_delta(const delta_task *t, ptx_val piece)
{
    ptx_fn *k = ptx_fn_of(piece);
    const delta_shape *d = t->shape;
    const runner r = {t, k, .dim = d->dim};
    const uint32_t state_floats = d->dim * d->dim / STATE_PIECES;
    ptx_val state = row_at(t->from, ptx_mad(t->number, d->heads, t->head), head_floats(d)),
            part = ptx_sub(piece, DELTA_PIECES - PARTS), is_state = ptx_lt(piece, STATE_PIECES),
            is_weight = ptx_lt(part, PARTS);
    ptx_val weights = ptx_offset(t->vectors[CONVOLUTION],
                                 ptx_mul(head_of_part(t, part), d->dim * d->taps)),
            entry =
                entry_in(&r, state, ptx_sub(t->move.position, ptx_sub(piece, STATE_PIECES - 1)));
    ptx_val floats =
        ptx_select(is_state, state_floats,
                   ptx_select(is_weight, d->dim * d->taps, ptx_u32(k, entry_floats(d))));
    PTX_IF(k, ptx_and(ptx_lt(piece, DELTA_PIECES), ptx_ne(t->move.position, 0))) {
        PTX_INST(k, "cp.async.bulk.prefetch.L2.global",
                 ptx_addr(ptx_select(is_state, ptx_offset(state, ptx_mul(piece, state_floats)),
                                     ptx_select(is_weight, weights, entry))),
                 ptx_mul(floats, 4));
    }
}

void ptxl_run_delta(const delta_task *t)
{
    ptx_fn *k = ptx_fn_of(t->lane);
    const state_move *m = &t->move;
    ptx_val head = ptx_mad(t->number, t->shape->heads, t->head);
    runner r = {t,
                k,
                t->shape->dim,
                row_at(t->from, head, head_floats(t->shape)),
                row_at(t->to, head, head_floats(t->shape)),
                ptx_min(ptx_mul(t->lane, 4), t->shape->dim - 4),
                .is_inside = ptx_lt(t->lane, t->shape->dim / 4)};
    copied_four copies[MOST_COPIES] = {0};
    load_earlier_entries(&r, copies);
    load_state(&r);
    if (t->begin)
        t->begin(t->user);
    ptx_val is_new_state =
        ptx_or(ptx_ne(ptx_to_int(r.from), ptx_to_int(r.to)), ptx_ne(m->base, m->new_base));
    ptx_var first = ptx_var_from(k, m->base);
    PTX_LOOP(k) {
        ptx_nounroll(k);
        r.first = ptx_get(first);
        PTX_IF(k, ptx_and(ptx_and(ptx_eq(r.first, m->new_base), is_new_state),
                          ptx_and(t->writes_rows ? t->writes_rows : t->writes, holds_state(&r)))) {
            store_state(&r);
        }
        ptx_break_if(k, ptx_eq(r.first, m->end));
        ptx_val end = end_of_batch(&r);
        run_batch(&r, end);
        ptx_set(k, first, end);
    }
    for (const copied_four *c = copies; c < copies + MOST_COPIES && c->to; c++) {
        ptx_guard(k, c->is_wanted);
        ptx_store(k, c->to, 0, c->values);
    }
}
