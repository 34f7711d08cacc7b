/* A product: each warp waits for its k-block of the input, multiplies the tiles of that k-block as
 * the ring brings them, and leaves a sum for each row in shared memory. */
#include "calls.h"
#include "worker.h"

enum { HELD_TILES = 2 };

static ptx_val product_of(const worker *w, const weight_format *format, const weight_tile *tile)
{
    tile_codes weights = ptxd_codes_of(format, tile, READY_CODES);
    worker own = *w;
    if (w->reads_first)
        ptxd_take_input(&own, w->round);
    return ptxd_product(format, &weights, &own.x);
}

/* Two at once hide each other's latencies, where a scheduler has too few warps for that. An odd
 * last one is done twice. With delta nets or many formats, the longer code costs more than that in
 * misses of the instruction cache. */
static uint32_t tiles_at_once(const worker *w, const stretch *s)
{
    const decode_plan *plan = w->e->plan;
    const uint32_t turns = ceil_div(ceil_div(s->most_rows, TILE_ROWS), w->p->teams),
                   turn_bytes = w->p->teams * w->p->width *
                                tile_bytes(TILE_ROWS, ptxd_pitch(s->format, KBLOCK_WEIGHTS));
    return !plan->net->deltas && w->p->rounds && s->format->codes &&
                   (turns % 2 == 0 || turns > 6) &&
                   5 * turn_bytes <= plan->slots * plan->spec.tuning.chunk &&
                   ptxl_census(plan->net).count <= COMMON_FORMATS
               ? 2
               : 1;
}

/* The codes of two tiles spill, unless they can stay packed. */
static bool releases_early(const worker *w, const stretch *s)
{
    const bool has_room = tiles_at_once(w, s) == 1 || s->format->unmasked_codes;
    return w->e->plan->spares_ring && s->format->codes && !w->reads_first && has_room;
}

/* Of the first segment, by all teams. */
static uint32_t held_strips(const worker *w)
{
    return w->holds ? HELD_TILES * w->p->teams : 0;
}

/* A warp's tiles of one or two strips. */
typedef struct tile_turn {
    uint32_t count;
    ptx_val has_next, strips[2];
    tile_place places[2];
    weight_tile tiles[2];
} tile_turn;

static tile_turn reach_tiles(const worker *w, const stretch *s, ptx_val strip, uint32_t count,
                             bool is_even)
{
    const emitter *e = w->e;
    ptx_val next = ptx_add(strip, w->p->teams),
            has_next = is_even ? ptx_bool(e->k, 1) : ptx_lt(next, s->strips);
    tile_turn t = {count, has_next, .strips = {strip, ptx_select(has_next, next, strip)}};
    for (uint32_t i = 0; i < count; i++) {
        t.places[i] = ptxd_tile_place(e, s, t.strips[i], w->kblock);
        t.tiles[i] = ptxd_ring_tile(e, s, &t.places[i]);
    }
    (releases_early(w, s) ? ptxd_reach_unless_landed : ptxd_reach)(e, t.places[0].start,
                                                                   t.places[count - 1].end);
    return t;
}

static void keep_products(const worker *w, const tile_turn *t, const ptx_val *products,
                          ptx_val first_row)
{
    const emitter *e = w->e;
    ptx_val row = row_of_product(e->lane), is_first = ptx_lt(t->tiles[0].t, 2);
    ptx_val sums = ptx_offset(product_sums(e),
                              ptx_mad(w->first_sum, w->p->share_rows, ptx_add(first_row, row)));
    const uint32_t last = t->count - 1;
    ptxd_accumulate(
        w,
        ptx_and(ptx_or(is_first, last ? t->has_next : ptx_bool(e->k, 0)),
                ptx_lt(row, ptx_select(is_first, t->places[0].rows, t->places[last].rows))),
        ptx_offset(sums, ptx_mul(ptx_select(is_first, t->strips[0], t->strips[last]), TILE_ROWS)),
        ptx_select(is_first, products[0], products[last]));
}

static void multiply_released(const worker *w, const stretch *s, const tile_turn *t,
                              ptx_val *products)
{
    const emitter *e = w->e;
    const uint32_t strips = t->count * w->p->teams;
    tile_codes weights[2];
    for (uint32_t i = 0; i < t->count; i++)
        weights[i] = ptxd_codes_of(s->format, &t->tiles[i], PACKED_CODES);
    ptx_val next = ptx_add(
        e->cursor, ptx_min(ptx_mul(ptx_add(t->strips[0], strips), s->strip_bytes), s->bytes));
    ptx_comment(e->k, "The tiles leave the ring first.");
    ptxd_release_early(e, next, ptx_mad(s->strip_bytes, strips, next));
    for (uint32_t i = 0; i < t->count; i++)
        products[i] = ptxd_product(s->format, &weights[i], &w->x);
}

static void multiply_tiles(const worker *w, const stretch *s, ptx_val strip, uint32_t count,
                           ptx_val first_row)
{
    const tile_turn t = reach_tiles(w, s, strip, count,
                                    ceil_div(s->most_rows, TILE_ROWS) % (count * w->p->teams) == 0);
    ptx_val products[2] = {NULL, NULL};
    if (releases_early(w, s))
        multiply_released(w, s, &t, products);
    else
        for (uint32_t i = 0; i < count; i++)
            products[i] = product_of(w, s->format, &t.tiles[i]);
    keep_products(w, &t, products, first_row);
}

/* Registers then hold weights while the input is awaited, and the ring has that much more room. */
static void multiply_held(worker *w)
{
    const emitter *e = w->e;
    const weight_format *format = format_in(&e->plan->list, e->stage, 0);
    const stretch s = ptxd_stretch(e, w->p, w->share, 0, format, w->group);
    ptx_comment(e->k, "The first tiles wait in registers.");
    const tile_turn t = reach_tiles(w, &s, w->team, HELD_TILES, true);
    tile_codes weights[HELD_TILES];
    ptx_val products[HELD_TILES];
    for (uint32_t i = 0; i < HELD_TILES; i++)
        weights[i] = ptxd_codes_of(format, &t.tiles[i], READY_CODES);
    ptxd_pass(e, ptx_add(e->cursor, ptx_min(ptx_mul(s.strip_bytes, held_strips(w)), s.bytes)));
    ptxd_look_ahead(e);
    ptxd_take_input(w, w->round);
    for (uint32_t i = 0; i < HELD_TILES; i++)
        products[i] = ptxd_product(format, &weights[i], &w->x);
    keep_products(w, &t, products, ptx_u32(e->k, 0));
}

/* Only plain nibbles are held as they are. */
static bool can_hold(const worker *w)
{
    const emitter *e = w->e;
    const decode_plan *plan = e->plan;
    const product_plan *p = w->p;
    const uint32_t formats = ptxd_formats_of(e, matrix_of(p, 0)), strips = HELD_TILES * p->teams;
    const weight_format *format = format_in(&plan->list, e->stage, 0);
    const uint32_t bytes =
        strips * p->width * tile_bytes(TILE_ROWS, ptxd_pitch(format, KBLOCK_WEIGHTS));
    const bool is_plain = p->rounds == 1 && p->groups == 1 && !is_caller(e) &&
                          !(formats & (formats - 1)) && format->unmasked_codes;
    return plan->spares_ring && is_plain && ceil_div(p->segments[0].rows, TILE_ROWS) >= strips &&
           ceil_div(bytes, plan->spec.tuning.chunk) + 2 <= plan->slots;
}

/* A lone team's are. Where they take a loop and a turn after it, the loop must be long enough to
 * pay for the second copy of the code. With early release, two strips are written out even if they
 * take a turn each. */
static bool has_known_strips(const worker *w, const stretch *s, uint32_t first)
{
    const uint32_t count = tiles_at_once(w, s), left = ceil_div(s->most_rows, TILE_ROWS) - first;
    return w->p->rounds && w->p->teams == 1 &&
           (left <= (releases_early(w, s) ? 2 : count) || (count == 2 && left > 6));
}

/* A loop over whole strips, and then the rest, has no sizes to work out. */
static void multiply_known_strips(const worker *w, const stretch *s, uint32_t first,
                                  ptx_val first_row)
{
    ptx_fn *k = w->e->k;
    const uint32_t count = tiles_at_once(w, s),
                   end = first + (s->most_rows / TILE_ROWS - first) / count * count;
    stretch whole = *s, rest = *s;
    whole.is_one_size = true;
    whole.most_rows = count * TILE_ROWS;
    rest.most_rows = s->most_rows - end * TILE_ROWS;
    rest.is_one_size = rest.most_rows <= TILE_ROWS;
    PTX_IF(k, w->is_busy) {
        if (first < end) {
            ptx_val turn;
            ptxd_repeat(k, (end - first) / count, ptx_u32(k, (end - first) / count), &turn);
            multiply_tiles(w, &whole, ptx_mad(turn, count, first), count, first_row);
            ptxd_end_repeat(k, (end - first) / count);
        }
        if (rest.most_rows)
            multiply_tiles(w, &rest, ptx_u32(k, end), rest.is_one_size ? 1 : 2, first_row);
    }
}

static void multiply_strips(const void *user, unsigned segment_index, const stretch *s)
{
    const worker *w = user;
    ptx_fn *k = w->e->k;
    const product_plan *p = w->p;
    const unsigned first = p->segments[segment_index].first;
    const uint32_t held = segment_index ? 0 : held_strips(w), count = tiles_at_once(w, s);
    if (!w->is_busy || held * TILE_ROWS >= s->most_rows)
        return;
    ptx_val first_row = ptx_u32(k, 0);
    for (unsigned i = 0; i < first; i++)
        first_row = ptx_add(first_row, w->share->stored[i]);
    ptx_val first_strip =
        ptx_rem(ptx_add(w->team, p->teams - strips_before(p, segment_index) % p->teams), p->teams);
    first_strip = ptx_add(first_strip, held);
    ptx_comment(k, "Matrix %u in %s.", first, s->format->name);
    if (has_known_strips(w, s, held)) {
        multiply_known_strips(w, s, held, first_row);
        return;
    }
    PTX_FOR(k, strip, ptx_select(w->is_busy, first_strip, s->strips), s->strips, p->teams * count) {
        ptx_nounroll(k);
        multiply_tiles(w, s, strip, count, first_row);
    }
}

static void take_segments(const worker *w, const ptx_val *formats)
{
    const emitter *e = w->e;
    if (!is_caller(e))
        for (unsigned i = 0; i < w->p->segment_count; i++)
            ptxd_walk_segment(e, w->p, w->share, i, formats[i], w->group, multiply_strips, w);
    else if (!w->is_busy)
        ptxd_skip_segments(e, w->group);
    else
        ptxd_multiply_by_call(e, (seat){w->kblock, w->team, w->is_busy}, formats, w->group,
                              w->x.values,
                              ptx_offset(product_sums(e), ptx_mul(w->first_sum, w->p->share_rows)));
}

static void begin_group(worker *w, ptx_val round)
{
    w->is_busy = ptxd_has_kblock(w->p, w->group, w->kblock);
    if (is_caller(w->e) && w->p->groups > 1) { /* a call would wait for a load that is on its way */
        PTX_IF(w->e->k, ptx_ne(w->group, 0)) {
            ptxd_poll_input(w, w->group);
        }
    }
    if (w->holds)
        multiply_held(w);
    else if (!w->reads_first)
        ptxd_take_input(w, round);
    if (w->p->groups > 1 && !is_caller(w->e))
        ptxd_poll_ahead(w);
}

static void walk_share(emitter *e, const product_plan *p, const share *s, ptx_val round,
                       bool is_in_team)
{
    ptx_fn *k = e->k;
    ptx_val formats[MOST_MATRICES] = {0};
    ptxd_segment_formats(e, p, formats);
    worker w = {e,
                p,
                s,
                ptxd_port(e, &p->stage->inputs[0]),
                p->teams > 1 ? ptx_rem(e->warp, p->width) : e->warp,
                p->teams > 1 ? ptx_div(e->warp, p->width) : ptx_u32(k, 0),
                .round = round,
                .words = ptxd_new_words(e),
                .reads_first =
                    p->rounds && p->groups == 1 && p->strips <= p->teams && !is_caller(e)};
    w.holds = can_hold(&w);
    w.first_sum = w.kblock;
    w.is_leading = ptx_eq(w.team, 0);
    if (is_in_team)
        ptxd_begin_polling(&w);
    if (is_in_team && !w.reads_first && !w.holds)
        ptxd_look_ahead(e);
    ptxd_repeat(k, p->groups, ptx_u32(k, p->groups), &w.group);
    if (is_in_team)
        begin_group(&w, round);
    take_segments(&w, formats);
    ptxd_end_repeat(k, p->groups);
}

static port input_of(const emitter *e, ptx_val rank)
{
    emitter own = *e;
    own.rank = ptx_min(rank, e->stage->experts.choices - 1);
    return ptxd_port(&own, e->stage->inputs);
}

/* Each team takes every so manieth expert. An input that all have, in one group, is made ready
 * once. */
static void walk_experts(emitter *e, const product_plan *p, const share *s, ptx_val round,
                         uint32_t teams, ptx_val in_ring)
{
    ptx_fn *k = e->k;
    const bool is_kept = p->groups == 1 && p->stage->inputs[0].choices == 1;
    ptx_val formats[MOST_MATRICES] = {0}, start = ptx_get(e->cursor),
            team = ptx_div(e->warp, p->width), zero = ptx_u32(k, 0);
    ptxd_segment_formats(e, p, formats);
    worker w = {e,
                p,
                s,
                input_of(e, team),
                ptx_rem(e->warp, p->width),
                zero,
                zero,
                .is_leading = ptx_eq(team, 0),
                .words = ptxd_new_words(e)};
    ptxd_poll_input(&w, zero);
    if (is_kept)
        begin_group(&w, round);
    PTX_FOR(k, rank, team, p->stage->experts.choices, teams) {
        ptx_nounroll(k);
        ptx_set(k, e->cursor, ptx_mad(rank, in_ring, start));
        w.first_sum = ptx_mad(rank, p->width, w.kblock);
        ptxd_repeat(k, p->groups, ptx_u32(k, p->groups), &w.group);
        if (!is_kept) {
            w.input = input_of(e, rank);
            w.is_busy = ptxd_has_kblock(p, w.group, w.kblock);
            ptxd_take_input(&w, ptx_or(round, rank));
            ptx_val is_last = ptx_eq(w.group, p->groups - 1);
            w.input = input_of(e, ptx_select(is_last, ptx_add(rank, teams), rank));
            PTX_IF(k, ptx_or(ptx_not(is_last),
                             ptx_lt(ptx_add(rank, teams), p->stage->experts.choices))) {
                ptxd_poll_input(&w, ptx_select(is_last, 0, ptx_add(w.group, 1)));
            }
        }
        take_segments(&w, formats);
        ptxd_end_repeat(k, p->groups);
    }
}

void ptxd_multiply_share(emitter *e, const product_plan *p, const share *s, ptx_val round,
                         bool is_in_team)
{
    if (!has_experts(e->stage)) {
        walk_share(e, p, s, round, is_in_team);
        return;
    }
    ptx_set(e->k, e->cursor, ptxd_next_chunk(e));
    ptx_val in_ring = round_up_val(PLACED_BY_LAYER(e, 0, round_bytes), e->plan->spec.tuning.chunk),
            end = ptx_mad(in_ring, p->stage->experts.choices, e->cursor);
    if (is_in_team)
        walk_experts(e, p, s, round, ptxd_expert_teams(e->plan, e->stage), in_ring);
    ptx_set(e->k, e->cursor, end);
}
