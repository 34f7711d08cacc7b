/* A group's segments for one token, as a device function. */
#include "calls.h"
#include "product.h"

/* After the common ones. The lowest bit of the sums' address tells that the group is not the first.
 */
enum { SUMS = COMMON_ARGUMENTS, VALUES, ARGUMENTS = VALUES + 8 };

typedef struct multiplier {
    callee c;
    activations x;
    ptx_val adds;
    ptx_var sums, strip; /* of the segment in hand; the teams' turns go on from one to the next */
} multiplier;

static void multiply_tile(const multiplier *m, const stretch *s, const activations *x)
{
    const emitter *e = &m->c.e;
    const tile_place place = ptxd_tile_place(e, s, ptx_get(m->strip), m->c.own.kblock);
    const weight_tile tile = ptxd_ring_tile(e, s, &place);
    ptxd_reach(e, place.start, place.end);
    tile_codes weights = ptxd_codes_of(s->format, &tile, READY_CODES);
    ptx_val product = ptxd_product(s->format, &weights, x), row = row_of_product(e->lane);
    ptxd_keep_sum(ptx_and(ptx_lt(tile.t, 2), ptx_lt(row, place.rows)), m->adds,
                  ptx_offset(ptx_get(m->sums), ptx_mad(m->strip, TILE_ROWS, row)), product);
    ptx_set(e->k, m->strip, ptx_add(m->strip, m->c.teams));
}

static void multiply_segment(const void *user, unsigned segment_index, const stretch *s)
{
    const multiplier *m = user;
    const emitter *e = &m->c.e;
    ptx_fn *k = e->k;
    (void)segment_index;
    const activations x = s->format->terms ? ptxd_activations(m->x.values, e->lane) : m->x;
    PTX_LOOP(k) {
        ptx_nounroll(k);
        ptx_break_if(k, ptx_ge(m->strip, s->strips));
        multiply_tile(m, s, &x);
    }
    ptx_set(k, m->strip, ptx_sub(m->strip, s->strips));
    ptx_set(k, m->sums, ptx_offset(ptx_get(m->sums), s->rows));
}

ptx_fn *ptxd_segments_function(ptx_module *module, const decode_plan *plan,
                               const segment_calls *calls)
{
    multiplier m = {.c = ptxd_begin_callee(module, plan, calls, "segments")};
    ptx_fn *k = m.c.e.k;
    ptx_val sums = ptxd_next_parameter(&m.c, "u32"), values[8];
    for (unsigned i = 0; i < 8; i++)
        values[i] = ptxd_next_parameter(&m.c, "f32");
    m.x = ptxd_activations(values, m.c.e.lane);
    m.adds = ptx_ne(ptx_and(sums, 1), 0);
    m.sums = ptx_var_from(k, ptx_to_pointer(PTX_SHARED, PTX_F32, ptx_and(sums, ~1U)));
    m.strip = ptx_var_from(k, ptx_select(m.c.own.is_busy, m.c.own.team, INT32_MAX));
    ptxd_end_callee(&m.c, multiply_segment, &m);
    return k;
}

void ptxd_multiply_by_call(const emitter *e, seat own, const ptx_val *formats, ptx_val group,
                           const ptx_val x[8], ptx_val sums)
{
    ptx_val arguments[ARGUMENTS];
    arguments[SUMS] = ptx_or(ptx_to_int(sums), ptx_min(group, 1));
    for (unsigned i = 0; i < 8; i++)
        arguments[VALUES + i] = x[i];
    ptxd_call_segments(e, own, formats, NULL, group, arguments, ARGUMENTS);
    ptxd_skip_segments(e, group);
}
