/* The update of one row by one warp.
 *
 * A row is cut into chunks of 8 columns, which are dealt to the lanes in turn. Each lane sums its
 * squares in column order, and a butterfly joins the lanes. That order depends on `dim` alone, so
 * the bits are the same whether a chunk moves as 16 bytes or column by column. */
#include "rows.h"

#include <float.h>

#include <ptxgen/collective.h>
#include <ptxgen/random.h>

#include "event.h"
#include "kernels_spec/common/warp.h"

enum {
    CHUNK = 8,
    TILE = 32 * CHUNK, /* the columns that a warp takes in one step */
    MAX_TILES = 4      /* held in registers at once */
};

/* Consecutive tiles of the row, as one lane sees them. */
typedef struct span {
    const ptx_adam_update *update;
    bool wide;       /* chunks are whole and aligned to 16 bytes */
    unsigned tiles;  /* 1 to MAX_TILES */
    unsigned inside; /* how many of them lie inside the row for every lane */
    ptx_val column;  /* this lane's first */
} span;

/* A chunk as it was loaded: its columns, or packed pairs of them. */
typedef struct chunk {
    ptx_val parts[CHUNK];
} chunk;

typedef struct span_sums {
    ptx_var of[MAX_TILES][CHUNK];
} span_sums;

/* Each is read where it is used, so that it holds no register while the row is on its way. */
#define SCALAR(u, name) scalar(u, #name, offsetof(ptx_row_scalars, name))

static ptx_val scalar(const ptx_adam_update *u, const char *name, size_t offset)
{
    return u->scalars ? ptx_load(ptx_cast(PTX_F32, ptx_offset_bytes(u->scalars, offset)), 0)
                      : ptx_arg(ptx_fn_of(u->row), name);
}

static ptx_val weights_of(const ptx_adam_update *u)
{
    return ptx_adam_row_at(ptx_arg(ptx_fn_of(u->row), "table"), u->row, u->dim);
}

static ptx_val column_of(const span *s, unsigned tile, unsigned i)
{
    return ptx_add(s->column, tile * TILE + i);
}

static ptx_val in_row(const span *s, unsigned tile, unsigned i)
{
    return ptx_lt(column_of(s, tile, s->wide ? 0 : i), s->update->dim);
}

/* Past the end of the row, this reads its last columns again; they are masked later. The loads have
 * no hint: one that asks for early eviction makes an event 4% slower. */
static chunk load_chunk(const span *s, ptx_val row, unsigned tile)
{
    ptx_type type = ptx_type_of(row);
    unsigned width = s->wide ? ptx_adam_elements_in(row, 16) : 1;
    chunk c = {{0}};
    for (unsigned i = 0; i < CHUNK; i += width) {
        ptx_val at = ptx_offset(ptx_offset(row, s->column), tile * TILE + i);
        if (tile >= s->inside)
            at = ptx_offset(row, ptx_min(column_of(s, tile, i), s->update->dim - width));
        if (!s->wide) {
            c.parts[i] = ptx_load(at, 0);
            continue;
        }
        ptx_type word = type == PTX_BF16 ? PTX_BF16X2 : type == PTX_F16 ? PTX_F16X2 : type;
        ptx_val words = ptx_load_v4(ptx_cast(word, at), 0);
        for (unsigned j = 0; j < width; j++)
            c.parts[i + j] = ptx_elem(words, j * 4 / width);
    }
    return c;
}

static ptx_val chunk_value(const chunk *c, unsigned i)
{
    ptx_type type = ptx_type_of(c->parts[i]);
    if (type == PTX_BF16X2 || type == PTX_F16X2)
        return ptx_half(PTX_F32, c->parts[i], i % 2);
    return ptx_cvt(PTX_F32, c->parts[i]);
}

static void load_span(const span *s, ptx_val row, chunk chunks[MAX_TILES])
{
    for (unsigned tile = 0; tile < s->tiles; tile++)
        chunks[tile] = load_chunk(s, row, tile);
}

static void load_gradient(const span *s, ptx_val entry, chunk chunks[MAX_TILES])
{
    const ptx_adam_update *u = s->update;
    load_span(s, ptx_adam_row_at(u->grad, entry, u->dim), chunks);
}

/* Sums the row's gradients in entry order: each time, the least entry that is left. */
static void sum_gradients(ptx_fn *k, const span *s, span_sums *g)
{
    const ptx_adam_update *u = s->update;
    ptx_var entry = ptx_var_from(k, u->count ? ptx_redux(PTX_MIN, u->entries) : u->entries);
    chunk chunks[MAX_TILES];
    load_gradient(s, ptx_get(entry), chunks);
    for (unsigned tile = 0; tile < s->tiles; tile++)
        for (unsigned i = 0; i < CHUNK; i++)
            g->of[tile][i] = ptx_var_from(k, chunk_value(&chunks[tile], i));
    if (!u->count)
        return;

    PTX_FOR(k, added, 1, u->count, 1) {
        ptx_nounroll(k);
        ptx_val left = ptx_select(ptx_gt(u->entries, entry), u->entries, PTX_ADAM_NONE);
        ptx_set(k, entry, ptx_redux(PTX_MIN, left));
        load_gradient(s, ptx_get(entry), chunks);
        for (unsigned tile = 0; tile < s->tiles; tile++)
            for (unsigned i = 0; i < CHUNK; i++)
                ptx_set(k, g->of[tile][i], ptx_add(g->of[tile][i], chunk_value(&chunks[tile], i)));
    }
}

static ptx_val add_squares(const span *s, const span_sums *g, ptx_val squares)
{
    for (unsigned tile = 0; tile < s->tiles; tile++) {
        for (unsigned i = 0; i < CHUNK; i++) {
            ptx_val x = ptx_get(g->of[tile][i]);
            if (tile >= s->inside)
                x = ptx_select(in_row(s, tile, i), x, 0);
            squares = ptx_fma(x, x, squares);
        }
    }
    return squares;
}

/* A row has one divisor. With its reciprocal, three operations give a quotient that is rounded as a
 * division's is, but in the subnormal range. */
typedef struct divisor {
    ptx_val negated, reciprocal;
} divisor;

/* What turns a row's gradients into its steps. */
typedef struct stepper {
    divisor by;
    ptx_val grad_mul, step_size, decay;
} stepper;

static ptx_val divided(ptx_val x, const divisor *by)
{
    ptx_val guess = ptx_mul(x, by->reciprocal);
    return ptx_fma(ptx_fma(guess, by->negated, x), by->reciprocal, guess);
}

/* Beside its weights, a row has two words of state. Each is the business of one lane. */
enum { MOMENT_LANE, LAST_EVENT_LANE, STATE_LANES };

static ptx_val state_of(ptx_fn *k, const ptx_adam_update *u)
{
    return ptx_offset(ptx_select(ptx_eq(u->lane, MOMENT_LANE),
                                 ptx_cast(PTX_U32, ptx_arg(k, "moment")),
                                 ptx_cast(PTX_U32, ptx_arg(k, "last_event"))),
                      ptx_adam_state_index(u->row, u->is_paired));
}

/* By an atomic that changes nothing: with loads, a large event takes over 1% longer. */
static void read_state(ptx_fn *k, const ptx_adam_update *u, ptx_var *state)
{
    *state = ptx_var_from(k, ptx_u32(k, 0));
    ptx_guard(k, ptx_lt(u->lane, STATE_LANES));
    ptx_atomic(k, *state, PTX_OR, state_of(k, u), 0, 0);
}

/* The lanes fetch a stretch of the history together, so that it costs one trip to memory. The
 * products are those of ptx_adam_replay, and a 1 changes nothing. */
static void replay_in_warp(ptx_fn *k, const ptx_adam_update *u, ptx_var moment, ptx_val last_event)
{
    enum { EACH = 4 };
    ptx_val first = ptx_adam_first_missed(last_event);
    PTX_FOR(k, start, first, ptx_select(ptx_eq(moment, 0), 0, u->event), 32 * EACH) {
        ptx_nounroll(k);
        ptx_val betas[EACH];
        for (unsigned i = 0; i < EACH; i++) {
            ptx_val event = ptx_add(ptx_mad(u->lane, EACH, start), i);
            betas[i] = ptx_select(
                ptx_lt(event, u->event),
                ptx_load(ptx_arg(k, "history"), ptx_min(event, ptx_sub(u->event, 1))), 1);
        }
        PTX_FOR(k, holder, 0, ptx_min(ceil_div_val(ptx_sub(u->event, start), ptx_u32(k, EACH)), 32),
                1) {
            for (unsigned i = 0; i < EACH; i++)
                ptx_set(k, moment, ptx_mul(moment, ptx_shfl(betas[i], holder)));
        }
    }
}

/* Stores the row's new moment, stamps it, and gives how its weights step. */
static void update_moment(ptx_fn *k, const ptx_adam_update *u, ptx_val state, ptx_val squares,
                          stepper *how)
{
    ptx_val mean = ptx_div(ptx_warp_reduce(PTX_ADD, squares, 32), (double)u->dim);
    ptx_var moment = ptx_var_from(k, ptx_bitcast(PTX_F32, ptx_shfl(state, MOMENT_LANE)));
    replay_in_warp(k, u, moment, ptx_bitcast(PTX_S32, ptx_shfl(state, LAST_EVENT_LANE)));
    ptx_val v = ptx_add(ptx_mul(moment, SCALAR(u, beta2)), ptx_mul(mean, SCALAR(u, sq_mul)));
    ptx_sync_warp(k); /* lanes past the end have read the last columns */
    ptx_guard(k, ptx_lt(u->lane, STATE_LANES));
    ptx_store_with(k, state_of(k, u), 0,
                   ptx_select(ptx_eq(u->lane, MOMENT_LANE), ptx_bitcast(PTX_U32, v), u->event),
                   PTX_CS);
    ptx_val root = ptx_add(ptx_sqrt(v), SCALAR(u, eps));
    *how = (stepper){{ptx_max(ptx_neg(root), -FLT_MAX), ptx_rcp(root)},
                     SCALAR(u, grad_mul),
                     SCALAR(u, step_size),
                     SCALAR(u, decay)};
}

static ptx_val stepped(ptx_val p, ptx_val g, const stepper *how)
{
    ptx_val step = ptx_mul(divided(ptx_mul(g, how->grad_mul), &how->by), how->step_size);
    ptx_val shrinks = ptx_gt(ptx_mul(step, p), 0);
    return ptx_sub(p, ptx_select(shrinks, ptx_add(step, ptx_mul(p, how->decay)), step));
}

ptx_val ptx_adam_noise_key(ptx_val seed, ptx_val event, ptx_val row)
{
    return ptx_cvt(PTX_U32, ptx_mix(ptx_add(ptx_mix(ptx_add(ptx_mix(seed), event)), row)));
}

/* Adds 16 random bits below those that bf16 keeps, so that cutting them off has no bias. */
static ptx_val dithered(ptx_val x, ptx_val noise)
{
    ptx_val bits = ptx_bitcast(PTX_U32, x);
    return ptx_select(ptx_eq(x, x), ptx_add(bits, noise), bits);
}

/* Two neighbours as bf16, the first at an even `column`, in a u32. */
static ptx_val round_pair(const ptx_adam_update *u, ptx_val low, ptx_val high, ptx_val column)
{
    if (!u->noise_key)
        return ptx_bitcast(PTX_U32, ptx_pack(PTX_BF16X2, low, high));
    ptx_val noise = ptx_mix(ptx_mad(column, 0x9e3779b9U, u->noise_key));
    return ptx_prmt(dithered(low, ptx_and(noise, 0xffff)), dithered(high, ptx_shr(noise, 16)),
                    0x7632);
}

static void store_chunk(ptx_fn *k, const span *s, unsigned tile, const ptx_val pairs[CHUNK / 2])
{
    ptx_val at = ptx_offset(ptx_offset(weights_of(s->update), s->column), tile * TILE);
    for (unsigned i = 0; i < (s->wide ? 1 : CHUNK); i++) {
        if (tile >= s->inside)
            ptx_guard(k, in_row(s, tile, i));
        if (s->wide)
            ptx_store(k, ptx_cast(PTX_U32, at), 0, ptx_vec_of(pairs, CHUNK / 2));
        else
            ptx_store(k, ptx_cast(PTX_U16, at), i, ptx_half(PTX_U16, pairs[i / 2], i % 2));
    }
}

static void step_weights(ptx_fn *k, const span *s, const chunk weights[MAX_TILES],
                         const span_sums *g, const stepper *how)
{
    const ptx_adam_update *u = s->update;
    for (unsigned tile = 0; tile < s->tiles; tile++) {
        ptx_val p[CHUNK], pairs[CHUNK / 2];
        for (unsigned i = 0; i < CHUNK; i++)
            p[i] = stepped(chunk_value(&weights[tile], i), ptx_get(g->of[tile][i]), how);
        for (unsigned i = 0; i < CHUNK; i += 2)
            pairs[i / 2] = round_pair(u, p[i], p[i + 1], column_of(s, tile, i));
        store_chunk(k, s, tile, pairs);
    }
}

/* A row that fits the registers is read once. */
static void update_held(ptx_fn *k, const ptx_adam_update *u, bool wide)
{
    span s = {u, wide, (u->dim + TILE - 1) / TILE, u->dim / TILE, ptx_mul(u->lane, CHUNK)};
    chunk weights[MAX_TILES];
    span_sums g;
    stepper how;
    ptx_var state;
    load_span(&s, weights_of(u), weights);
    read_state(k, u, &state);
    sum_gradients(k, &s, &g);
    update_moment(k, u, ptx_get(state), add_squares(&s, &g, ptx_f32(k, 0)), &how);
    step_weights(k, &s, weights, &g, &how);
}

/* A longer one sums its gradients twice: for the moment, and for the weights. */
static void update_streamed(ptx_fn *k, const ptx_adam_update *u, bool wide, unsigned tiles)
{
    span s = {u, wide, tiles, u->dim % (tiles * TILE) == 0 ? tiles : 0, NULL};
    chunk weights[MAX_TILES];
    span_sums g;
    ptx_var state;
    read_state(k, u, &state);
    ptx_var squares = ptx_var_from(k, ptx_f32(k, 0));
    PTX_FOR(k, start, 0, u->dim, tiles * TILE) {
        ptx_nounroll(k);
        s.column = ptx_mad(u->lane, CHUNK, start);
        sum_gradients(k, &s, &g);
        ptx_set(k, squares, add_squares(&s, &g, ptx_get(squares)));
    }
    stepper how;
    update_moment(k, u, ptx_get(state), ptx_get(squares), &how);
    PTX_FOR(k, start, 0, u->dim, tiles * TILE) {
        ptx_nounroll(k);
        s.column = ptx_mad(u->lane, CHUNK, start);
        load_span(&s, weights_of(u), weights);
        sum_gradients(k, &s, &g);
        if (s.inside < tiles)
            ptx_sync_warp(k); /* lanes past the end have read the last columns */
        step_weights(k, &s, weights, &g, &how);
    }
}

static void update_with(ptx_fn *k, const ptx_adam_update *u, bool wide)
{
    unsigned tiles = wide ? MAX_TILES : 1;
    if (u->dim <= tiles * TILE)
        update_held(k, u, wide);
    else
        update_streamed(k, u, wide, (tiles + 1) / 2);
}

void ptx_adam_update_row(ptx_fn *k, const ptx_adam_update *update)
{
    if (update->dim % CHUNK != 0) {
        update_with(k, update, false);
        return;
    }
    PTX_IF(k, ptx_adam_aligned(weights_of(update), update->grad)) {
        update_with(k, update, true);
    }
    PTX_ELSE(k) {
        update_with(k, update, false);
    }
}
