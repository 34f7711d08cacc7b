/* The order of the tapes, on the device. With a known grid nearly all of it folds into constants.
 */
#include "ring.h"

static ptx_val bytes_of_tile(const stretch *s, ptx_val rows, ptx_val pitch)
{
    ptx_val bytes = tile_bytes_val(rows, pitch);
    return s->tile_unit ? round_up_val(bytes, s->tile_unit) : bytes;
}

static ptx_val strip_bytes(const stretch *s, ptx_val rows)
{
    if (s->row_pitch)
        return ptx_mul(rows, s->row_pitch);
    ptx_val whole =
        bytes_of_tile(s, rows, ptx_u32(ptx_fn_of(rows), ptxd_pitch(s->format, KBLOCK_WEIGHTS)));
    if (!s->may_be_short)
        return ptx_mul(s->width, whole);
    return ptx_mad(ptx_sub(s->width, 1), whole,
                   bytes_of_tile(s, rows, ptxd_pitch_val(s->format, s->last_weights)));
}

static void find_bytes(stretch *s)
{
    s->strip_bytes = strip_bytes(s, ptx_u32(ptx_fn_of(s->rows), TILE_ROWS));
    s->bytes = ptx_mad(ptx_div(s->rows, TILE_ROWS), s->strip_bytes,
                       strip_bytes(s, ptx_rem(s->rows, TILE_ROWS)));
}

ptx_val ptxd_group_width(const product_plan *p, ptx_val group)
{
    return p->kblocks % p->width ? ptx_min(ptx_sub(p->kblocks, ptx_mul(group, p->width)), p->width)
                                 : ptx_u32(ptx_fn_of(group), p->width);
}

ptx_val ptxd_has_kblock(const product_plan *p, ptx_val group, ptx_val kblock)
{
    return p->kblocks % p->width ? ptx_lt(ptx_mad(group, p->width, kblock), p->kblocks)
                                 : ptx_bool(ptx_fn_of(group), 1);
}

ptx_val ptxd_last_weights(const product_plan *p, ptx_val group)
{
    const uint32_t rest = p->weights - (p->kblocks - 1) * KBLOCK_WEIGHTS;
    return ptx_select(ptx_eq(group, p->groups - 1), ptx_u32(ptx_fn_of(group), rest),
                      KBLOCK_WEIGHTS);
}

stretch ptxd_any_stretch(const weight_format *format, ptx_val rows, ptx_val width,
                         ptx_val last_weights)
{
    stretch s = {format,
                 last_weights != NULL,
                 .most_rows = TILE_ROWS,
                 .rows = rows,
                 .strips = ptx_div(ptx_add(rows, TILE_ROWS - 1), TILE_ROWS),
                 .width = width,
                 last_weights};
    find_bytes(&s);
    return s;
}

stretch ptxd_stretch(const emitter *e, const product_plan *p, const share *from,
                     unsigned segment_index, const weight_format *format, ptx_val group)
{
    ptx_fn *k = ptx_fn_of(group);
    const segment *which = &p->segments[segment_index];
    format = !e->plan->layout.blocks && format->unarranged ? format->unarranged : format;
    stretch s = {format,
                 p->weights % KBLOCK_WEIGHTS != 0,
                 .most_rows = which->rows,
                 strip_pitch(e->plan, p, format),
                 e->plan->tile_unit,
                 .rows = ptx_u32(k, 0)};
    for (unsigned i = which->first; i < which->first + which->count; i++)
        s.rows = ptx_add(s.rows, from->stored[i]);
    s.is_one_size = p->rounds && (which->rows < TILE_ROWS || which->rows % TILE_ROWS == 0);
    s.strips = ptx_div(ptx_add(s.rows, TILE_ROWS - 1), TILE_ROWS);
    s.width = ptxd_group_width(p, group);
    s.last_weights = ptxd_last_weights(p, group);
    find_bytes(&s);
    return s;
}

tile_place ptxd_tile_place(const emitter *e, const stretch *s, ptx_val strip, ptx_val kblock)
{
    tile_place u = {.rows = s->is_one_size
                                ? ptx_u32(e->k, least(s->most_rows, TILE_ROWS))
                                : ptx_min(ptx_sub(s->rows, ptx_mul(strip, TILE_ROWS)), TILE_ROWS)};
    if (s->row_pitch) {
        u.start = ptx_mad(strip, s->strip_bytes, e->cursor);
        u.end = ptx_mad(u.rows, s->row_pitch, u.start);
        u.kblock = kblock;
        return u;
    }
    const uint32_t pitch = ptxd_pitch(s->format, KBLOCK_WEIGHTS);
    ptx_val bytes = pitch % PIECE_BYTES || s->tile_unit
                        ? bytes_of_tile(s, u.rows, ptx_u32(e->k, pitch))
                        : ptx_mul(u.rows, pitch);
    u.start = ptx_mad(kblock, bytes, ptx_mad(strip, s->strip_bytes, e->cursor));
    if (s->may_be_short) {
        u.weights =
            ptx_select(ptx_eq(ptx_add(kblock, 1), s->width), s->last_weights, KBLOCK_WEIGHTS);
        bytes = bytes_of_tile(s, u.rows, ptxd_pitch_val(s->format, u.weights));
    }
    u.end = ptx_add(u.start, bytes);
    return u;
}

weight_tile ptxd_ring_tile(const emitter *e, const stretch *s, const tile_place *place)
{
    weight_tile tile = ptxd_tile(ptxd_in_ring(e, place->start), place->rows, e->lane);
    tile.matrix_lane = e->lane;
    tile.most_rows = least(s->most_rows, TILE_ROWS);
    tile.is_whole = s->is_one_size && s->most_rows >= TILE_ROWS;
    for (unsigned side = 0; tile.is_whole && side < 2; side++)
        tile.row[side] = ptx_add(ptx_div(e->lane, 4), side * TILE_ROWS / 2);
    tile.codebook = ptxl_codebook_of(&e->plan->codebooks, s->format,
                                     shared_at(e, PTX_U8, e->plan->shared.codebooks), e->lane);
    tile.row_pitch = e->plan->layout.blocks ? 0 : ptxd_copied_pitch(s->format);
    if (s->row_pitch) {
        tile.start = ptx_offset_bytes(tile.start, ptx_mul(place->kblock, tile.row_pitch));
        tile.row_pitch = s->row_pitch;
        tile.wrap = ring_bytes(e);
        tile.wrapped_row = ptx_div(
            ptx_sub(tile.wrap + s->row_pitch - 1, ptx_rem(place->start, tile.wrap)), s->row_pitch);
    }
    if (place->weights)
        tile.last_piece = ptxd_last_piece(s->format, place->weights);
    return tile;
}

void ptxd_segment_formats(const emitter *e, const product_plan *p, ptx_val formats[MOST_MATRICES])
{
    for (unsigned i = 0; i < p->segment_count; i++)
        formats[i] = ptxd_format_by_layer(e, matrix_of(p, i));
}

void ptxd_switch_format(ptx_val id, uint32_t formats, format_fn each, const void *user)
{
    ptx_fn *k = ptx_fn_of(id);
    unsigned open = 0;
    for (size_t i = 0; formats; i++, formats >>= 1) {
        if (!(formats & 1))
            continue;
        if (formats > 1)
            ptx_if(k, ptx_eq(id, (uint32_t)ptxd_format_at(i)->id));
        each(user, ptxd_format_at(i));
        if (formats > 1) {
            ptx_else(k);
            open++;
        }
    }
    while (open--)
        ptx_end(k);
}

typedef struct segment_walk {
    const emitter *e;
    const product_plan *p;
    const share *from;
    unsigned index;
    ptx_val group;
    stretch_fn each;
    const void *user;
} segment_walk;

static void walk_stretch(const void *user, const weight_format *format)
{
    const segment_walk *w = user;
    const stretch s = ptxd_stretch(w->e, w->p, w->from, w->index, format, w->group);
    w->each(w->user, w->index, &s);
    ptx_set(w->e->k, w->e->cursor, ptx_add(w->e->cursor, s.bytes));
}

void ptxd_walk_segment(const emitter *e, const product_plan *p, const share *from,
                       unsigned segment_index, ptx_val format, ptx_val group, stretch_fn each,
                       const void *user)
{
    ptxd_switch_format(format, ptxd_formats_of(e, matrix_of(p, segment_index)), walk_stretch,
                       &(segment_walk){e, p, from, segment_index, group, each, user});
}
