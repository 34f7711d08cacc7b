/* Which products call, and what passes between them and the function. */
#include "calls.h"

#include <stdio.h>

#include "ring.h"

enum {
    USUAL_FORMATS = 3, /* the most that a usual file gives one matrix, over its layers */
    LONG_CALL = 6,     /* the tiles beside which a call's own time does not hold a token up */
    MOST_IN_LINE = 72  /* the pairs of a segment and a format that still compile quickly */
};

/* The common arguments, each a u32. From SHARED on they are the same in all lanes. */
enum {
    LANE,
    WATCHED,
    SHARED,
    CURSOR,
    LANDED,
    PATIENCE,
    SEAT,         /* with the teams and the group's width, in fields of SEAT_BITS */
    LAST_WEIGHTS, /* of the group's last k-block */
    SEGMENTS      /* a format's id, with the rows above FORMAT_BITS; 0 after the last */
};

enum { SEAT_BITS = 6, SEAT_FIELDS = 5, FORMAT_BITS = 8 };

static const product_plan *product_in_hand(const emitter *e)
{
    return &e->plan->layout.products[e->stage->body];
}

static uint32_t formats_of(const decode_plan *plan, const product_plan *p, unsigned segment_index)
{
    const emitter e = {.plan = plan, .stage = p->stage};
    uint32_t formats = 0;
    for (size_t i = 0; ptxd_format_at(i); i++)
        if (ptxd_is_ever_in(&e, matrix_of(p, segment_index), ptxd_format_at(i)))
            formats |= 1U << i;
    return formats;
}

static uint32_t pairs_of(const decode_plan *plan, uint32_t body)
{
    const product_plan *p = &plan->layout.products[body];
    uint32_t count = 0;
    for (unsigned i = 0; body_of(&plan->list, body)->kind == STAGE_PRODUCT && i < p->segment_count;
         i++)
        for (uint32_t formats = formats_of(plan, p, i); formats; formats &= formats - 1)
            count++;
    return count;
}

/* Where latency sets the pace of one token, short products stay in line if they can. */
segment_calls ptxd_choose_calls(const decode_plan *plan)
{
    segment_calls calls = {0};
    uint32_t pairs = 0;
    for (uint32_t body = 0; body < plan->list.body_count; body++)
        pairs += pairs_of(plan, body);
    const bool calls_short = plan->spec.has_rows || plan->is_memory_bound || pairs > MOST_IN_LINE;
    for (uint32_t body = 0; body < plan->list.body_count; body++) {
        const product_plan *p = &plan->layout.products[body];
        if (pairs_of(plan, body) <= USUAL_FORMATS * p->segment_count ||
            (!calls_short && p->strips < LONG_CALL * p->teams))
            continue;
        calls.is_caller[body] = true;
        calls.mixes |= p->stage->experts.mixes;
        for (unsigned i = 0; i < p->segment_count; i++) {
            calls.formats |= formats_of(plan, p, i);
            calls.short_formats |= p->weights % KBLOCK_WEIGHTS ? formats_of(plan, p, i) : 0;
        }
    }
    return calls;
}

static ptx_val lap_of(const emitter *e, ptx_val watched)
{
    return ptx_and(ptx_div(watched, ring_bytes(e)), 1);
}

/* ---- In the function ---- */

ptx_val ptxd_next_parameter(callee *c, const char *type)
{
    char name[16], declaration[32];
    (void)snprintf(name, sizeof name, "a%u", c->parameters++);
    (void)snprintf(declaration, sizeof declaration, "%s %s", type, name);
    ptx_params(c->e.k, declaration);
    return ptx_arg(c->e.k, name);
}

callee ptxd_begin_callee(ptx_module *m, const decode_plan *plan, const segment_calls *calls,
                         const char *name)
{
    ptx_fn *k = ptx_function(m, "u64", name, "");
    callee c = {.e = {k, .plan = plan, .calls = calls}};
    ptx_val words[COMMON_ARGUMENTS], fields[SEAT_FIELDS];
    for (unsigned i = 0; i < COMMON_ARGUMENTS; i++) {
        ptx_val given = ptxd_next_parameter(&c, "u32");
        words[i] = i < SHARED ? given : uniform(given);
    }
    emitter *e = &c.e;
    e->lane = words[LANE];
    e->shared = ptx_to_pointer(PTX_SHARED, PTX_U8, words[SHARED]);
    e->patience = ptx_var_from(k, words[PATIENCE]);
    e->cursor = ptx_var_from(k, words[CURSOR]);
    e->watched = ptx_var_from(k, words[WATCHED]);
    e->lap = ptx_var_from(k, lap_of(e, words[WATCHED]));
    e->landed = ptx_var_from(k, words[LANDED]);
    for (unsigned i = 0; i < SEAT_FIELDS; i++)
        fields[i] = ptx_and(ptx_shr(words[SEAT], i * SEAT_BITS), (1 << SEAT_BITS) - 1);
    c.own = (seat){fields[0], fields[1], ptx_ne(fields[2], 0)};
    c.teams = fields[3];
    c.width = fields[4];
    c.last_weights = words[LAST_WEIGHTS];
    memcpy(c.segments, words + SEGMENTS, sizeof c.segments);
    return c;
}

static void take_segment(const callee *c, ptx_val word, stretch_fn each, const void *user)
{
    ptx_fn *k = c->e.k;
    ptx_val rows = ptx_shr(word, FORMAT_BITS), id = ptx_and(word, (1 << FORMAT_BITS) - 1);
    uint32_t formats = c->e.calls->formats;
    unsigned open = 0;
    for (size_t i = 0; formats; i++, formats >>= 1) {
        if (!(formats & 1))
            continue;
        const stretch s =
            ptxd_any_stretch(ptxd_format_at(i), rows, c->width,
                             c->e.calls->short_formats >> i & 1 ? c->last_weights : NULL);
        if (formats > 1)
            ptx_if(k, ptx_eq(id, (uint32_t)s.format->id));
        ptx_comment(k, "In %s.", s.format->name);
        each(user, NONE, &s);
        ptx_set(k, c->e.cursor, ptx_add(c->e.cursor, s.bytes));
        if (formats > 1) {
            ptx_else(k);
            open++;
        }
    }
    while (open--)
        ptx_end(k);
}

/* The result is what the caller cannot work out. `landed` is whole chunks, which leaves its low bit
 * for whether patience has run out. */
void ptxd_end_callee(const callee *c, stretch_fn each, const void *user)
{
    const emitter *e = &c->e;
    ptx_fn *k = e->k;
    ptx_var left[MOST_MATRICES];
    for (unsigned i = 0; i < MOST_MATRICES; i++)
        left[i] = ptx_var_from(k, c->segments[i]);
    PTX_LOOP(k) {
        ptx_nounroll(k);
        take_segment(c, ptx_get(left[0]), each, user);
        for (unsigned i = 0; i < MOST_MATRICES; i++)
            ptx_set(k, left[i], i + 1 < MOST_MATRICES ? ptx_get(left[i + 1]) : ptx_u32(k, 0));
        ptx_break_if(k, ptx_eq(left[0], 0));
    }
    ptx_return_value(k, ptx_pack(PTX_U64, e->watched,
                                 ptx_or(e->landed, ptx_cvt(PTX_U32, ptx_eq(e->patience, 0)))));
}

/* ---- In the kernel ---- */

static void take_ring_state(const emitter *e, ptx_val state)
{
    ptx_val watched = ptx_half(PTX_U32, state, 0), landed = uniform(ptx_half(PTX_U32, state, 1));
    ptx_set(e->k, e->watched, watched);
    ptx_set(e->k, e->lap, lap_of(e, watched));
    ptx_set(e->k, e->landed, ptx_and(landed, ~1U));
    ptx_set(e->k, e->patience, ptx_select(ptx_ne(ptx_and(landed, 1), 0), 0, ptx_get(e->patience)));
}

void ptxd_call_segments(const emitter *e, seat own, const ptx_val *formats, ptx_val group,
                        ptx_val *arguments, unsigned count)
{
    const product_plan *p = product_in_hand(e);
    ptx_fn *k = e->k;
    const ptx_val fields[SEAT_FIELDS] = {own.kblock, own.team, ptx_cvt(PTX_U32, own.is_busy),
                                         ptx_u32(k, p->teams), ptxd_group_width(p, group)};
    arguments[LANE] = e->lane;
    arguments[WATCHED] = ptx_get(e->watched);
    arguments[SHARED] = ptx_to_int(e->shared);
    arguments[CURSOR] = ptx_get(e->cursor);
    arguments[LANDED] = ptx_get(e->landed);
    arguments[PATIENCE] = ptx_get(e->patience);
    arguments[LAST_WEIGHTS] = ptxd_last_weights(p, group);
    arguments[SEAT] = fields[0];
    for (unsigned i = 1; i < SEAT_FIELDS; i++)
        arguments[SEAT] = ptx_mad(fields[i], 1U << i * SEAT_BITS, arguments[SEAT]);
    for (unsigned i = 0; i < MOST_MATRICES; i++)
        arguments[SEGMENTS + i] = i < p->segment_count
                                      ? ptx_or(formats[i], p->segments[i].rows << FORMAT_BITS)
                                      : ptx_u32(k, 0);
    ptx_var state = ptx_var_new(k, PTX_U64);
    ptx_call_at(k, state, e->calls->function, arguments, count, PTX_HERE);
    take_ring_state(e, ptx_get(state));
    ptxd_skip_segments(e, group);
}

void ptxd_skip_segments(const emitter *e, ptx_val group)
{
    const uint32_t last = product_in_hand(e)->groups - 1;
    ptx_val whole = ptxd_group_bytes(e),
            rest = ptx_sub(ptxd_expert_tape(e).round_bytes, ptx_mul(whole, last));
    ptx_set(e->k, e->cursor, ptx_add(e->cursor, ptx_select(ptx_eq(group, last), rest, whole)));
}
