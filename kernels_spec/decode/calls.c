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

static uint32_t formats_of(const decode_plan *plan, const product_plan *p, unsigned segment_index)
{
    return ptxd_formats_of(&(emitter){.plan = plan, .stage = p->stage},
                           matrix_of(p, segment_index));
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
        calls.has_experts |= has_experts(p->stage);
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

typedef struct called_segment {
    const callee *c;
    ptx_val rows;
    stretch_fn each;
    const void *user;
} called_segment;

static void take_segment(const void *user, const weight_format *format)
{
    const called_segment *own = user;
    const callee *c = own->c;
    size_t index = 0;
    while (ptxd_format_at(index) != format)
        index++;
    const stretch s =
        ptxd_any_stretch(format, own->rows, c->width,
                         c->e.calls->short_formats >> index & 1 ? c->last_weights : NULL);
    ptx_comment(c->e.k, "In %s.", format->name);
    own->each(own->user, NONE, &s);
    ptx_set(c->e.k, c->e.cursor, ptx_add(c->e.cursor, s.bytes));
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
        ptxd_switch_format(ptx_and(left[0], (1 << FORMAT_BITS) - 1), e->calls->formats,
                           take_segment,
                           &(called_segment){c, ptx_shr(left[0], FORMAT_BITS), each, user});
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

void ptxd_call_segments(const emitter *e, seat own, const ptx_val *formats, ptx_val rows,
                        ptx_val group, ptx_val *arguments, unsigned count)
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
        arguments[SEGMENTS + i] = !formats[i]
                                      ? ptx_u32(k, 0)
                                      : ptx_mad(rows ? rows : ptx_u32(k, p->segments[i].rows),
                                                1U << FORMAT_BITS, formats[i]);
    ptx_var state = ptx_var_new(k, PTX_U64);
    ptx_call_at(k, state, e->calls->function, arguments, count, PTX_HERE);
    take_ring_state(e, ptx_get(state));
}

void ptxd_skip_segments(const emitter *e, ptx_val group)
{
    const uint32_t last = product_in_hand(e)->groups - 1;
    ptx_val whole = PLACED_BY_LAYER(e, 0, group_bytes),
            rest = ptx_sub(PLACED_BY_LAYER(e, 0, round_bytes), ptx_mul(whole, last));
    ptx_set(e->k, e->cursor, ptx_add(e->cursor, ptx_select(ptx_eq(group, last), rest, whole)));
}
