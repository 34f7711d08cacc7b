/* A group's segments as a device function, which ptxas compiles once for each format, and not once
 * for each format of each matrix. A call takes all segments, since an operand that outlives a call
 * is held twice, and spills. */
#include "kernels_spec/decode/product.h"
#include "kernels_spec/decode/ring.h"
#include "worker.h"

/* The first arguments, each a u32. After them, for each group of rows, come the operand's steps,
 * and the scale and share of each of the lane's two rows. */
enum {
    LANE,
    WATCHED,
    CHOSEN, /* a bit for each of the lane's rows */
    SHARED, /* from here on they are the same in all lanes */
    WARP_INDEX,
    CURSOR,
    LANDED,
    PATIENCE,
    TURN,
    KBLOCK,
    TEAM,
    IS_BUSY,
    TEAMS,
    WIDTH,
    SEGMENTS, /* a format's id, with the rows above FORMAT_BITS; 0 after the last */
    WORDS = SEGMENTS + MOST_MATRICES,
    MOST_ARGUMENTS = WORDS + MOST_ROWS / ROW_GROUP * (2 * SLICES + 4)
};

enum { FORMAT_BITS = 8 };

/* The result is what the caller cannot work out. `landed` is whole chunks, which leaves its low bit
 * for whether patience has run out. */
static ptx_val ring_state(const emitter *e)
{
    return ptx_pack(PTX_U64, e->watched,
                    ptx_or(e->landed, ptx_cvt(PTX_U32, ptx_eq(e->patience, 0))));
}

static ptx_val lap_of(const emitter *e, ptx_val watched)
{
    return ptx_and(ptx_div(watched, ring_bytes(e)), 1);
}

static void take_ring_state(const emitter *e, ptx_val state)
{
    ptx_val watched = ptx_half(PTX_U32, state, 0), landed = uniform(ptx_half(PTX_U32, state, 1));
    ptx_set(e->k, e->watched, watched);
    ptx_set(e->k, e->lap, lap_of(e, watched));
    ptx_set(e->k, e->landed, ptx_and(landed, ~1U));
    ptx_set(e->k, e->patience, ptx_select(ptx_ne(ptx_and(landed, 1), 0), 0, ptx_get(e->patience)));
}

/* ---- The function ---- */

static void receive_operand(worker *w, ptx_val chosen, bool mixes)
{
    ptx_fn *k = w->e->k;
    unsigned count = WORDS;
    for (uint32_t group = 0; group < w->e->rows / ROW_GROUP; group++) {
        for (unsigned step = 0; step < 2 * SLICES; step++) {
            ptx_val both = ptxd_next_parameter(k, "u64", &count);
            w->x.steps[group][step] =
                ptx_vec(ptx_half(PTX_U32, both, 0), ptx_half(PTX_U32, both, 1));
        }
        for (unsigned row = 2 * group; row < 2 * group + 2; row++) {
            w->x.scales[group][row % 2] = ptxd_next_parameter(k, "f32", &count);
            w->shares[row] = mixes ? ptxd_next_parameter(k, "f32", &count) : NULL;
            w->is_chosen[row] = ptx_ne(ptx_and(chosen, 1U << row), 0);
        }
    }
    ptxr_average_slices(w->e, &w->x);
}

static void take_segment(const worker *w, uint32_t formats, const ptx_val *words, ptx_val word,
                         ptx_var strips_before)
{
    ptx_fn *k = w->e->k;
    ptx_val rows = ptx_shr(word, FORMAT_BITS), id = ptx_and(word, (1 << FORMAT_BITS) - 1),
            strips = ptx_div(ptx_add(rows, TILE_ROWS - 1), TILE_ROWS);
    const strip_walk walk = {strips, words[TEAMS], ceil_div_val(strips, words[TEAMS]),
                             ptx_get(strips_before), .may_idle = true};
    unsigned open = 0;
    for (size_t i = 0; formats; i++, formats >>= 1) {
        if (!(formats & 1))
            continue;
        const stretch s = ptxd_whole_stretch(ptxd_format_at(i), rows, words[WIDTH]);
        if (formats > 1)
            ptx_if(k, ptx_eq(id, (uint32_t)s.format->id));
        ptx_comment(k, "In %s.", s.format->name);
        ptxr_take_turns(w, &s, &walk);
        ptx_set(k, w->e->cursor, ptx_add(w->e->cursor, s.bytes));
        if (formats > 1) {
            ptx_else(k);
            open++;
        }
    }
    while (open--)
        ptx_end(k);
    ptx_set(k, strips_before, ptx_add(strips_before, strips));
}

ptx_fn *ptxr_segments_function(ptx_module *m, const decode_plan *plan, uint32_t rows,
                               const segment_calls *calls)
{
    ptx_fn *k =
        ptx_function(m, "u64", rows == MOST_ROWS ? "segments_of_rows" : "segments_of_few_rows", "");
    ptx_val words[WORDS];
    for (unsigned i = 0, count = 0; i < WORDS; i++) {
        ptx_val given = ptxd_next_parameter(k, "u32", &count);
        words[i] = i < SHARED ? given : uniform(given);
    }
    emitter e = {k,
                 plan,
                 .lane = words[LANE],
                 .warp = words[WARP_INDEX],
                 .shared = ptx_to_pointer(PTX_SHARED, PTX_U8, words[SHARED]),
                 .rows = rows};
    e.patience = ptx_var_from(k, words[PATIENCE]);
    e.cursor = ptx_var_from(k, words[CURSOR]);
    e.watched = ptx_var_from(k, words[WATCHED]);
    e.lap = ptx_var_from(k, lap_of(&e, words[WATCHED]));
    e.landed = ptx_var_from(k, words[LANDED]);
    e.turn = ptx_var_from(k, words[TURN]);
    worker w = {&e, .kblock = words[KBLOCK], words[TEAM], ptx_ne(words[IS_BUSY], 0)};
    receive_operand(&w, words[CHOSEN], calls->mixes);

    ptx_var left[MOST_MATRICES], strips_before = ptx_var_from(k, ptx_u32(k, 0));
    for (unsigned i = 0; i < MOST_MATRICES; i++)
        left[i] = ptx_var_from(k, words[SEGMENTS + i]);
    ptx_loop(k);
    ptx_nounroll(k);
    take_segment(&w, calls->formats, words, ptx_get(left[0]), strips_before);
    for (unsigned i = 0; i < MOST_MATRICES; i++)
        ptx_set(k, left[i], i + 1 < MOST_MATRICES ? ptx_get(left[i + 1]) : ptx_u32(k, 0));
    ptx_break_if(k, ptx_eq(left[0], 0));
    ptx_end(k);
    ptx_return_value(k, ring_state(&e));
    return k;
}

/* ---- A call ---- */

/* A product with no scales or no mix passes ones, which change no bit. Returns the count of all. */
static unsigned pass_operand(const worker *w, ptx_val *values)
{
    ptx_fn *k = w->e->k;
    ptx_val one = ptx_f32(k, 1), zero = ptx_u32(k, 0);
    unsigned count = WORDS;
    values[CHOSEN] = w->shares[0] ? zero : ptx_not(zero);
    for (uint32_t group = 0; group < w->e->rows / ROW_GROUP; group++) {
        for (const ptx_val *step = w->x.steps[group]; step < w->x.steps[group] + 2 * SLICES; step++)
            values[count++] = ptx_pack(PTX_U64, ptx_elem(*step, 0), ptx_elem(*step, 1));
        for (unsigned row = 2 * group; row < 2 * group + 2; row++) {
            values[count++] = w->x.scales[group][0] ? w->x.scales[group][row % 2] : one;
            if (w->e->segment_calls->mixes)
                values[count++] = w->shares[0] ? scale_add(w->shares[row], w->scale, NULL) : one;
            if (w->shares[0])
                values[CHOSEN] =
                    ptx_or(values[CHOSEN], ptx_select(w->is_chosen[row], 1U << row, zero));
        }
    }
    return count;
}

/* Of one k-block of a segment's rows. */
static ptx_val kblock_bytes(const worker *w, unsigned segment_index)
{
    const uint32_t rows = w->p->segments[segment_index].rows, rest = rows % TILE_ROWS;
    ptx_val pitch = ptxd_pitch_by_layer(w->e, matrix_of(w->p, segment_index));
    return ptx_mad(pitch, rows - rest, tile_bytes_val(ptx_u32(w->e->k, rest), pitch));
}

void ptxr_call_segments(const worker *w, const ptx_val *formats, ptx_val group)
{
    const emitter *e = w->e;
    const product_plan *p = w->p;
    ptx_fn *k = e->k;
    ptx_val values[MOST_ARGUMENTS];
    values[LANE] = e->lane;
    values[WATCHED] = ptx_get(e->watched);
    values[SHARED] = ptx_to_int(e->shared);
    values[WARP_INDEX] = e->warp;
    values[CURSOR] = ptx_get(e->cursor);
    values[LANDED] = ptx_get(e->landed);
    values[PATIENCE] = ptx_get(e->patience);
    values[TURN] = ptx_get(e->turn);
    values[KBLOCK] = w->kblock;
    values[TEAM] = w->team;
    values[IS_BUSY] = ptx_cvt(PTX_U32, w->is_busy);
    values[TEAMS] = ptx_u32(k, p->teams);
    values[WIDTH] = ptxd_group_width(p, group);
    for (unsigned i = 0; i < MOST_MATRICES; i++)
        values[SEGMENTS + i] = i < p->segment_count
                                   ? ptx_or(formats[i], p->segments[i].rows << FORMAT_BITS)
                                   : ptx_u32(k, 0);
    const unsigned count = pass_operand(w, values);
    ptx_var state = ptx_var_new(k, PTX_U64);
    ptx_call_at(k, state, e->segment_calls->function, values, count, PTX_HERE);
    take_ring_state(e, ptx_get(state));
    for (unsigned i = 0; i < p->segment_count; i++) {
        ptx_set(k, e->cursor, ptx_mad(kblock_bytes(w, i), values[WIDTH], e->cursor));
        ptx_set(k, e->turn, ptx_add(e->turn, turns_of(p, i)));
    }
}
