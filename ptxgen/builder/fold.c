/* Integer operations that need no instruction, so that an emitter written for any size costs
 * nothing extra when the size is a constant. */
#include "build.h"

static bool is_value(ptx_val v, uint64_t bits)
{
    return is_constant(v) && v->bits == bits;
}

static bool is_less(ptx_val a, ptx_val b)
{
    return is_signed(a->type) ? (int64_t)a->bits < (int64_t)b->bits : a->bits < b->bits;
}

static ptx_val of_constants(const site *at, ptx_operation op, ptx_val a, ptx_val b)
{
    const uint64_t x = a->bits, y = b->bits;
    const bool natural = !is_signed(a->type) || !((x | y) >> 63);
    switch (op) {
    case PTX_ADD:
        return ptx_constant(at, a->type, x + y);
    case PTX_SUB:
        return ptx_constant(at, a->type, x - y);
    case PTX_MUL:
        return ptx_constant(at, a->type, x * y);
    case PTX_DIV:
    case PTX_REM:
        return natural && y ? ptx_constant(at, a->type, op == PTX_DIV ? x / y : x % y) : NULL;
    case PTX_MIN:
    case PTX_MAX:
        return is_less(a, b) == (op == PTX_MIN) ? a : b;
    case PTX_AND:
        return ptx_constant(at, a->type, x & y);
    case PTX_OR:
        return ptx_constant(at, a->type, x | y);
    case PTX_XOR:
        return ptx_constant(at, a->type, x ^ y);
    case PTX_SHL:
        return ptx_constant(at, a->type, y < 64 ? x << y : 0);
    case PTX_SHR:
        return natural ? ptx_constant(at, a->type, y < 64 ? x >> y : 0) : NULL;
    case PTX_EQ:
    case PTX_NE:
        return ptx_constant(at, PTX_PRED, (x == y) == (op == PTX_EQ));
    case PTX_LT:
    case PTX_GE:
        return ptx_constant(at, PTX_PRED, is_less(a, b) == (op == PTX_LT));
    case PTX_GT:
    case PTX_LE:
        return ptx_constant(at, PTX_PRED, is_less(b, a) == (op == PTX_GT));
    default:
        return NULL;
    }
}

static ptx_val shifted(const site *at, ptx_val v, unsigned count)
{
    return ptx_operate(at, PTX_SHR, 0, OPERANDS(v, ptx_constant(at, PTX_U32, count)));
}

/* Of a u32 by a divisor between 2^log and twice that, as Granlund and Montgomery do it. */
static ptx_val quotient(const site *at, ptx_val a, uint64_t divisor, unsigned log)
{
    const uint64_t scale = UINT64_C(1) << (32 + log), factor = scale / divisor + 1;
    if (factor * divisor - scale <= UINT64_C(1) << log)
        return shifted(
            at, ptx_operate(at, PTX_MUL_HI, 0, OPERANDS(a, ptx_constant(at, PTX_U32, factor))),
            log);
    const uint64_t excess = (((UINT64_C(2) << log) - divisor) << 32) / divisor + 1;
    ptx_val high = ptx_operate(at, PTX_MUL_HI, 0, OPERANDS(a, ptx_constant(at, PTX_U32, excess)));
    ptx_val half = shifted(at, ptx_operate(at, PTX_SUB, 0, OPERANDS(a, high)), 1);
    return shifted(at, ptx_operate(at, PTX_ADD, 0, OPERANDS(half, high)), log);
}

/* ptxas leaves this to the compiler before it, and divides by a constant as by a variable. */
static ptx_val by_constant(const site *at, ptx_operation op, ptx_val a, ptx_val b)
{
    if (!is_constant(b) || is_signed(a->type) || !b->bits)
        return NULL;
    unsigned log = 0;
    while (b->bits >> log > 1)
        log++;
    if (b->bits == UINT64_C(1) << log)
        return op == PTX_DIV ? shifted(at, a, log)
                             : ptx_operate(at, PTX_AND, 0,
                                           OPERANDS(a, ptx_constant(at, a->type, b->bits - 1)));
    if (a->type != PTX_U32)
        return NULL;
    ptx_val whole = quotient(at, a, b->bits, log);
    return op == PTX_DIV ? whole
                         : ptx_operate(at, PTX_MAD, 0,
                                       OPERANDS(whole, ptx_constant(at, PTX_U32, 0 - b->bits), a));
}

/* `b` is the operand that may be a constant. */
static ptx_val identity(const site *at, ptx_operation op, ptx_val a, ptx_val b)
{
    const bool is_true = a->type == PTX_PRED && is_value(b, 1);
    switch (op) {
    case PTX_OR:
        return is_true ? b : is_value(b, 0) ? a : NULL;
    case PTX_ADD:
    case PTX_SUB:
    case PTX_XOR:
    case PTX_SHL:
    case PTX_SHR:
        return is_value(b, 0) ? a : NULL;
    case PTX_AND:
        return is_true ? a : is_value(b, 0) ? b : NULL;
    case PTX_MUL:
        return is_value(b, 1) ? a : is_value(b, 0) ? b : NULL;
    case PTX_DIV:
    case PTX_REM:
        return by_constant(at, op, a, b);
    default:
        return NULL;
    }
}

static ptx_val of_two(const site *at, ptx_operation op, ptx_val a, ptx_val b)
{
    if (is_constant(a) && is_constant(b))
        return of_constants(at, op, a, b);
    const bool commutes = op == PTX_ADD || op == PTX_MUL || (op >= PTX_AND && op <= PTX_XOR);
    return commutes && is_constant(a) ? identity(at, op, b, a) : identity(at, op, a, b);
}

ptx_val ptx_fold(const site *at, ptx_operation op, const ptx_val *operands)
{
    ptx_val a = operands[0];
    if (op == PTX_SELECT)
        return is_constant(a) ? operands[a->bits ? 1 : 2] : NULL;
    if (a->type == PTX_PRED ? op != PTX_NOT && (op < PTX_AND || op > PTX_XOR) : !is_whole(a->type))
        return NULL;
    if (op == PTX_NOT)
        return is_constant(a) ? ptx_constant(at, a->type, ~a->bits) : NULL;
    if (op == PTX_MAD) {
        ptx_val product = of_two(at, PTX_MUL, a, operands[1]);
        if (product)
            return ptx_operate(at, PTX_ADD, 0, OPERANDS(product, operands[2]));
        return is_value(operands[2], 0) ? ptx_operate(at, PTX_MUL, 0, operands, 2) : NULL;
    }
    return op >= PTX_ADD && op <= PTX_GE ? of_two(at, op, a, operands[1]) : NULL;
}
