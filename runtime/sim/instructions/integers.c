/* Integer arithmetic and bit operations, a lane at a time. */
#include "runtime/sim/machine.h"

__extension__ typedef __int128 s128;
__extension__ typedef unsigned __int128 u128;

static uint64_t in_type(const sim_form *f, uint64_t value)
{
    return sim_extend(value, f->bits, f->is_signed);
}

static s128 number(const sim_form *f, uint64_t value)
{
    return f->is_signed ? (s128)(int64_t)in_type(f, value) : (s128)in_type(f, value);
}

static uint64_t saturated(const sim_form *f, s128 value)
{
    return f->sat ? ptx_sim_saturate((int64_t)value, 32, true) : (uint64_t)value;
}

static uint64_t add(const sim_form *f, const uint64_t *in)
{
    return saturated(f, number(f, in[0]) + number(f, in[1]));
}

static uint64_t subtract(const sim_form *f, const uint64_t *in)
{
    return saturated(f, number(f, in[0]) - number(f, in[1]));
}

static uint64_t multiply(const sim_form *f, const uint64_t *in)
{
    const u128 product = (u128)number(f, in[0]) * (u128)number(f, in[1]);
    return (uint64_t)(f->hi ? product >> f->bits : product);
}

static uint64_t multiply_add(const sim_form *f, const uint64_t *in)
{
    return f->sat ? add(f, (uint64_t[]){multiply(f, in), in[2]}) : multiply(f, in) + in[2];
}

static uint64_t multiply_24(const sim_form *f, const uint64_t *in)
{
    const uint64_t product =
        sim_extend(in[0], 24, f->is_signed) * sim_extend(in[1], 24, f->is_signed);
    return f->hi ? product >> 16 : product;
}

static uint64_t multiply_add_24(const sim_form *f, const uint64_t *in)
{
    return add(f, (uint64_t[]){multiply_24(f, in), in[2]});
}

/* By zero, a GPU gives all ones. */
static uint64_t divide(const sim_form *f, const uint64_t *in)
{
    const s128 a = number(f, in[0]), b = number(f, in[1]);
    const bool remains = *f->ir->name == 'r';
    if (b && !((a | b) >> 32))
        return remains ? (uint32_t)a % (uint32_t)b : (uint32_t)a / (uint32_t)b;
    return b ? (uint64_t)(remains ? a % b : a / b) : UINT64_MAX;
}

static uint64_t absolute(const sim_form *f, const uint64_t *in)
{
    return number(f, in[0]) < 0 ? 0 - in[0] : in[0];
}

static uint64_t negate(const sim_form *f, const uint64_t *in)
{
    return in_type(f, 0 - in[0]);
}

static uint64_t sum_of_difference(const sim_form *f, const uint64_t *in)
{
    return in[2] + (number(f, in[0]) < number(f, in[1]) ? in[1] - in[0] : in[0] - in[1]);
}

static uint64_t rectified(const sim_form *f, uint64_t value)
{
    return f->relu && number(f, value) < 0 ? 0 : value;
}

static uint64_t minimum(const sim_form *f, const uint64_t *in)
{
    return rectified(f, in[number(f, in[1]) < number(f, in[0])]);
}

static uint64_t maximum(const sim_form *f, const uint64_t *in)
{
    return rectified(f, in[number(f, in[1]) > number(f, in[0])]);
}

static uint64_t dot(const sim_form *f, const uint64_t *in, unsigned a_bits)
{
    uint64_t sum = in[2];
    for (unsigned i = 0; i < 32 / a_bits; i++)
        sum += sim_extend(in[0] >> i * a_bits, a_bits, f->is_signed) *
               sim_extend(in[1] >> (8 * i + (f->hi ? 16 : 0)), 8, sim_is_signed(f->types[1]));
    return sum;
}

static uint64_t dot_of_4(const sim_form *f, const uint64_t *in)
{
    return dot(f, in, 8);
}

static uint64_t dot_of_2(const sim_form *f, const uint64_t *in)
{
    return dot(f, in, 16);
}

/* add, sub and mad that read or write the carry. A subtraction's carry is the absence of a borrow.
 */
static void with_carry(sim_warp *w, const sim_op *op)
{
    const sim_form *f = op->form;
    const bool subtracts = *f->ir->name == 's', multiplies = *f->ir->name == 'm';
    const uint64_t mask = sim_mask(f->bits);
    SIM_EACH_LANE(lane, w->active) {
        uint64_t in[] = {sim_value(w, op, 1, lane), sim_value(w, op, 2, lane)};
        if (multiplies) {
            in[0] = multiply(f, in);
            in[1] = sim_value(w, op, 3, lane);
        }
        const unsigned carry = f->carry_in ? w->carry >> lane & 1 : subtracts;
        const u128 sum = (u128)(in[0] & mask) + ((subtracts ? ~in[1] : in[1]) & mask) + carry;
        sim_put(w, op->args, lane, (uint64_t)sum);
        if (f->carry_out)
            w->carry = (w->carry & ~(1U << lane)) | (uint32_t)(sum >> f->bits) << lane;
    }
}

/* ---- Bits ---- */

static uint64_t logic(const sim_form *f, const uint64_t *in)
{
    return *f->ir->name == 'a'   ? in[0] & in[1]
           : *f->ir->name == 'o' ? in[0] | in[1]
                                 : in[0] ^ in[1];
}

static uint64_t invert(const sim_form *f, const uint64_t *in)
{
    return in_type(f, ~in[0]);
}

static uint64_t is_zero(const sim_form *f, const uint64_t *in)
{
    return !in_type(f, in[0]);
}

static void by_table(sim_warp *w, const sim_op *op)
{
    SIM_EACH_LANE(lane, w->active) {
        const uint64_t a = sim_value(w, op, 1, lane), b = sim_value(w, op, 2, lane),
                       c = sim_value(w, op, 3, lane);
        uint32_t result = 0;
        for (unsigned i = 0; i < 8; i++)
            if (sim_value(w, op, 4, lane) >> i & 1)
                result |= (uint32_t)((i & 4 ? a : ~a) & (i & 2 ? b : ~b) & (i & 1 ? c : ~c));
        if (op->form->combine >= 0) {
            const bool other = sim_value(w, op, 5, lane);
            sim_put(w, op->args + 1, lane,
                    sim_truth(op->form->combine ? result || other : result && other));
        }
        sim_put(w, op->args, lane, result);
    }
}

static uint64_t shift_left(const sim_form *f, const uint64_t *in)
{
    return (uint32_t)in[1] < f->bits ? in[0] << (uint32_t)in[1] : 0;
}

static uint64_t shift_right(const sim_form *f, const uint64_t *in)
{
    return (uint64_t)(number(f, in[0]) >> ((uint32_t)in[1] < 64 ? (uint32_t)in[1] : 64));
}

static unsigned bit_count(const sim_form *f, uint64_t count)
{
    return !f->clamps ? count & 31 : (uint32_t)count < 32 ? (unsigned)count : 32;
}

static uint64_t funnel(const sim_form *f, const uint64_t *in)
{
    const uint64_t both = in[1] << 32 | (uint32_t)in[0];
    return f->shifts_right ? both >> bit_count(f, in[2]) : both << bit_count(f, in[2]) >> 32;
}

static uint64_t population(const sim_form *f, const uint64_t *in)
{
    return sim_popcount(in_type(f, in[0]));
}

static unsigned significant_bits(uint64_t value)
{
    return value ? 64 - (unsigned)__builtin_clzll(value) : 0;
}

static uint64_t leading_zeros(const sim_form *f, const uint64_t *in)
{
    return f->bits - significant_bits(in_type(f, in[0]));
}

static uint64_t find_top_bit(const sim_form *f, const uint64_t *in)
{
    const uint64_t value = in_type(f, in[0]);
    const unsigned bits = significant_bits(number(f, value) < 0 ? ~value : value);
    return !bits ? UINT32_MAX : f->variant == 0 ? f->bits - bits : bits - 1;
}

static uint64_t find_nth_bit(const sim_form *f, const uint64_t *in)
{
    const int64_t offset = (int32_t)in[2], way = offset < 0 ? -1 : 1;
    int64_t left = offset ? offset * way : 1;
    if (offset == INT32_MIN) /* undefined in PTX; this is what an H100 gives */
        return 0;
    for (int64_t at = (uint32_t)in[1]; at >= 0 && at < f->bits; at += way) {
        if (in[0] >> at & 1 && --left == 0)
            return (uint64_t)at;
        if (!offset)
            break;
    }
    return UINT32_MAX;
}

static uint64_t reverse(const sim_form *f, const uint64_t *in)
{
    uint64_t result = 0;
    for (unsigned i = 0; i < f->bits; i++)
        result = result << 1 | (in[0] >> i & 1);
    return result;
}

/* A GPU takes the low byte of a 32-bit field's start and length. */
static unsigned field_bound(const sim_form *f, uint64_t value)
{
    return f->bits == 32 ? value & 255 : (uint32_t)value < 64 ? (unsigned)value : 64;
}

static uint64_t extract(const sim_form *f, const uint64_t *in)
{
    const unsigned length = field_bound(f, in[2]);
    return sim_extend(shift_right(f, (uint64_t[]){in[0], field_bound(f, in[1])}), length,
                      f->is_signed);
}

static uint64_t insert(const sim_form *f, const uint64_t *in)
{
    const unsigned start = field_bound(f, in[2]);
    if (start >= f->bits || start >= 64)
        return in[1];
    const uint64_t mask = sim_mask(field_bound(f, in[3])) << start;
    return (in[1] & ~mask) | (in[0] << start & mask);
}

static uint64_t extend_field(const sim_form *f, const uint64_t *in)
{
    return sim_extend(in[0], bit_count(f, in[1]), f->is_signed);
}

static uint64_t make_mask(const sim_form *f, const uint64_t *in)
{
    return sim_mask(bit_count(f, in[1])) << bit_count(f, in[0]);
}

static uint64_t permute(const sim_form *f, const uint64_t *in)
{
    static const uint16_t modes[][4] = {
        {0x3210, 0x4321, 0x5432, 0x6543}, {0x5670, 0x6701, 0x7012, 0x0123},
        {0x0000, 0x1111, 0x2222, 0x3333}, {0x3210, 0x3211, 0x3222, 0x3333},
        {0x0000, 0x1110, 0x2210, 0x3210}, {0x1010, 0x3232, 0x1010, 0x3232}};
    const uint64_t bytes = in[1] << 32 | (uint32_t)in[0];
    const uint64_t selector = f->variant < 0 ? in[2] : modes[f->variant][in[2] & 3];
    uint64_t result = 0;
    for (unsigned i = 0; i < 4; i++) {
        const uint64_t pick = selector >> 4 * i, byte = bytes >> (pick & 7) * 8 & 0xFF;
        result |= (pick & 8 ? (byte >> 7) * 0xFF : byte) << 8 * i;
    }
    return result;
}

const sim_instruction ptx_sim_integers[] = {
    {"add|sub|mad ?hi|lo cc *", SIM_LANES, .run = with_carry},
    {"addc|subc|madc *", SIM_LANES, .run = with_carry},
    {"add *", SIM_LANES, .lane = add},
    {"sub *", SIM_LANES, .lane = subtract},
    {"mul *", SIM_LANES, .lane = multiply},
    {"mad *", SIM_LANES, .lane = multiply_add},
    {"mul24 *", SIM_LANES, .lane = multiply_24},
    {"mad24 *", SIM_LANES, .lane = multiply_add_24},
    {"div|rem *", SIM_LANES, .lane = divide},
    {"abs *", SIM_LANES, .lane = absolute},
    {"neg *", SIM_LANES, .lane = negate},
    {"sad *", SIM_LANES, .lane = sum_of_difference},
    {"min *", SIM_LANES, .lane = minimum},
    {"max *", SIM_LANES, .lane = maximum},
    {"dp4a *", SIM_LANES, .lane = dot_of_4},
    {"dp2a *", SIM_LANES, .lane = dot_of_2},
    {"and|or|xor *", SIM_LANES, .lane = logic},
    {"not *", SIM_LANES, .lane = invert},
    {"cnot *", SIM_LANES, .lane = is_zero},
    {"lop3 *", SIM_LANES, .run = by_table},
    {"shl *", SIM_LANES, .lane = shift_left},
    {"shr *", SIM_LANES, .lane = shift_right},
    {"shf *", SIM_LANES, .lane = funnel},
    {"popc *", SIM_LANES, .lane = population},
    {"clz *", SIM_LANES, .lane = leading_zeros},
    {"bfind *", SIM_LANES, .lane = find_top_bit, .variants = "shiftamt"},
    {"fns *", SIM_LANES, .lane = find_nth_bit},
    {"brev *", SIM_LANES, .lane = reverse},
    {"bfe *", SIM_LANES, .lane = extract},
    {"bfi *", SIM_LANES, .lane = insert},
    {"szext *", SIM_LANES, .lane = extend_field},
    {"bmsk *", SIM_LANES, .lane = make_mask},
    {"prmt *", SIM_LANES, .lane = permute, .variants = "f4e|b4e|rc8|ecl|ecr|rc16"},
    {0},
};
