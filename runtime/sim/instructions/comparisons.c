/* Comparison and selection. */
#include "real.h"

#define RELATIONS "eq|ne|lt|le|gt|ge|lo|ls|hi|hs|equ|neu|ltu|leu|gtu|geu|num|nan"

enum { LESS = 1, EQUAL = 2, GREATER = 4, UNORDERED = 8 };

static unsigned order_of(const sim_form *f, ptx_type type, uint64_t a, uint64_t b)
{
    const sim_format *format = ptx_sim_format_of(type);
    if (format) {
        const double x = sim_real(format, f->ftz, a), y = sim_real(format, f->ftz, b);
        return x < y ? LESS : x > y ? GREATER : x == y ? EQUAL : UNORDERED;
    }
    const uint64_t bias = (uint64_t)sim_is_signed(type) << 63;
    a = sim_extend(a, ptx_type_bits(type), bias) ^ bias;
    b = sim_extend(b, ptx_type_bits(type), bias) ^ bias;
    return a < b ? LESS : a > b ? GREATER : EQUAL;
}

/* Of the sources' halves, if they are packed. */
static bool holds(const sim_warp *w, const sim_op *op, ptx_type type, unsigned half, size_t lane)
{
    static const uint8_t accepted[] = {2, 5, 1, 3, 4, 6, 1, 3, 4, 6, 10, 13, 9, 11, 12, 14, 7, 8};
    return accepted[op->form->variant] & order_of(op->form, type,
                                                  sim_value(w, op, 1, lane) >> 16 * half,
                                                  sim_value(w, op, 2, lane) >> 16 * half);
}

static bool combined(const sim_warp *w, const sim_op *op, size_t lane, bool value)
{
    const int how = op->form->combine;
    const bool other = how >= 0 && sim_value(w, op, 3, lane);
    return how == 0 ? value && other : how == 1 ? value || other : value != other;
}

static void set_predicate(sim_warp *w, const sim_op *op)
{
    const sim_form *f = op->form;
    SIM_EACH_LANE(lane, w->active) {
        const bool first = holds(w, op, f->types[0], 0, lane);
        const bool second = f->packed ? holds(w, op, f->types[0], 1, lane) : !first;
        const bool results[] = {combined(w, op, lane, first), combined(w, op, lane, second)};
        for (unsigned i = 0; i < 2 && i < sim_length(op, 0); i++)
            sim_put(w, op->args + i, lane, sim_truth(results[i]));
    }
}

static void set_value(sim_warp *w, const sim_op *op)
{
    const sim_form *f = op->form;
    const unsigned halves = f->types[1] == f->ir->types[1] ? 1 : 2;
    const uint64_t one =
        f->format ? ptx_sim_from_double(f->format, 1, SIM_NEAREST) : sim_mask(32 / halves);
    SIM_EACH_LANE(lane, w->active) {
        uint64_t result = 0;
        for (unsigned half = 0; half < halves; half++)
            result |=
                combined(w, op, lane, holds(w, op, f->types[1], half, lane)) ? one << 16 * half : 0;
        sim_put(w, op->args, lane, result);
    }
}

static uint64_t select_by_predicate(const sim_form *f, const uint64_t *in)
{
    (void)f;
    return in[!in[2]];
}

static uint64_t select_by_sign(const sim_form *f, const uint64_t *in)
{
    return in[!(order_of(f, f->types[1], in[2], 0) & (EQUAL | GREATER))];
}

const sim_instruction ptx_sim_comparisons[] = {
    {"setp *", SIM_LANES, .run = set_predicate, .variants = RELATIONS},
    {"set *", SIM_LANES, .run = set_value, .variants = RELATIONS},
    {"selp *", SIM_LANES, .lane = select_by_predicate},
    {"slct *", SIM_LANES, .lane = select_by_sign},
    {0},
};
