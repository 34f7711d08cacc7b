/* A group's segments for a pass, as a device function. A call takes all of them, since an operand
 * that outlives a call is held twice, and spills. */
#include "worker.h"

/* After the common ones. Then, for each group of rows, come the operand's steps, and the scales of
 * the lane's two rows. Last, where experts call, come the worker's exponents and their pitch. */
enum {
    WARP_INDEX = COMMON_ARGUMENTS,
    TURN,
    WORDS,
    MOST_ARGUMENTS = WORDS + MOST_ROWS / ROW_GROUP * (2 * SLICES + 2) + 2
};

/* ---- The function ---- */

typedef struct called_worker {
    callee c;
    worker w;
    ptx_var strips_before;
} called_worker;

static void receive_operand(callee *c, worker *w)
{
    for (uint32_t group = 0; group < w->e->rows / ROW_GROUP; group++) {
        for (unsigned step = 0; step < 2 * SLICES; step++) {
            ptx_val both = ptxd_next_parameter(c, "u64");
            w->x.steps[group][step] =
                ptx_vec(ptx_half(PTX_U32, both, 0), ptx_half(PTX_U32, both, 1));
        }
        for (unsigned row = 0; row < 2; row++)
            w->x.scales[group][row] = ptxd_next_parameter(c, "f32");
    }
    ptxr_average_slices(w->e, &w->x);
}

static void take_segment(const void *user, unsigned segment_index, const stretch *s)
{
    const called_worker *own = user;
    const strip_walk walk = {s->strips, own->c.teams, ceil_div_val(s->strips, own->c.teams),
                             ptx_get(own->strips_before), .may_idle = true};
    (void)segment_index;
    ptxr_take_turns(&own->w, s, &walk);
    ptx_set(own->c.e.k, own->strips_before, ptx_add(own->strips_before, s->strips));
}

ptx_fn *ptxr_segments_function(ptx_module *m, const decode_plan *plan, uint32_t rows,
                               const segment_calls *calls)
{
    called_worker own = {
        .c = ptxd_begin_callee(m, plan, calls,
                               rows == MOST_ROWS ? "segments_of_rows" : "segments_of_few_rows")};
    emitter *e = &own.c.e;

    e->rows = rows;
    e->warp = uniform(ptxd_next_parameter(&own.c, "u32"));
    e->turn = ptx_var_from(e->k, uniform(ptxd_next_parameter(&own.c, "u32")));
    own.w = (worker){e, .kblock = own.c.own.kblock, own.c.own.team, own.c.own.is_busy};
    receive_operand(&own.c, &own.w);
    if (calls->has_experts) {
        own.w.exponents = ptx_to_pointer(PTX_GENERIC, PTX_U8, ptxd_next_parameter(&own.c, "u64"));
        own.w.exponent_pitch = ptxd_next_parameter(&own.c, "u32");
    }
    own.strips_before = ptx_var_from(e->k, ptx_u32(e->k, 0));
    ptxd_end_callee(&own.c, take_segment, &own);
    return e->k;
}

/* ---- A call ---- */

/* An operand with no scales passes ones, which change no bit. Returns the count of all. */
static unsigned pass_operand(const worker *w, ptx_val *values)
{
    unsigned count = WORDS;
    for (uint32_t group = 0; group < w->e->rows / ROW_GROUP; group++) {
        for (const ptx_val *step = w->x.steps[group]; step < w->x.steps[group] + 2 * SLICES; step++)
            values[count++] = ptx_pack(PTX_U64, ptx_elem(*step, 0), ptx_elem(*step, 1));
        for (unsigned row = 0; row < 2; row++)
            values[count++] = w->x.scales[group][0] ? w->x.scales[group][row] : ptx_f32(w->e->k, 1);
    }
    return count;
}

void ptxr_call_segments(const worker *w, const ptx_val *formats, ptx_val rows, ptx_val group)
{
    const emitter *e = w->e;
    ptx_fn *k = e->k;
    ptx_val values[MOST_ARGUMENTS];
    values[WARP_INDEX] = e->warp;
    values[TURN] = ptx_get(e->turn);
    unsigned count = pass_operand(w, values);
    if (e->calls->has_experts) {
        values[count++] = ptx_to_int(ptx_to_space(
            PTX_GENERIC, rows ? w->exponents : shared_at(e, PTX_U8, e->plan->shared.table)));
        values[count++] = rows ? w->exponent_pitch : ptx_u32(k, 2 * sizeof(uint32_t));
    }
    ptxd_call_segments(e, (seat){w->kblock, w->team, w->is_busy}, formats, rows, group, values,
                       count);
    if (rows)
        ptx_set(k, e->turn,
                ptx_add(e->turn, ceil_div_val(rows, ptx_u32(k, TILE_ROWS * w->p->teams))));
    for (unsigned i = 0; !rows && i < w->p->segment_count; i++)
        ptx_set(k, e->turn, ptx_add(e->turn, turns_of(w->p, i)));
}
