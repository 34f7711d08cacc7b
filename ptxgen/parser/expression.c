/* Constant expressions, in .s64, .u64 and .f64. */
#include "parser.h"

#include <inttypes.h>
#include <string.h>

typedef struct constant {
    ptx_ir_operand operand;
    bool is_unsigned;
} constant;

typedef enum precedence {
    NO_OPERATOR,
    EITHER,
    BOTH,
    BIT_OR,
    BIT_XOR,
    BIT_AND,
    EQUALITY,
    ORDER,
    SHIFT,
    SUM,
    PRODUCT
} precedence;

static constant whole(uint64_t value, bool is_unsigned)
{
    return (constant){ptx_ir_int_operand(value), is_unsigned};
}

static uint64_t integer_of(parser *p, const char *at, constant c)
{
    if (c.operand.kind != PTX_IR_INT)
        ptx_parse_fail(p, at, "expected an integer");
    return c.operand.value;
}

static constant conditional(parser *p, unsigned depth);
static constant unary(parser *p, unsigned depth);

/* A cast, or an expression in brackets. */
static constant bracketed(parser *p, unsigned depth)
{
    const bool is_unsigned = ptx_accept(p, ".u64");
    if (is_unsigned || ptx_accept(p, ".s64")) {
        ptx_expect(p, ")");
        const char *at = p->next.text.at;
        return whole(integer_of(p, at, unary(p, depth)), is_unsigned);
    }
    const constant inner = conditional(p, depth);
    ptx_expect(p, ")");
    return inner;
}

static constant unary(parser *p, unsigned depth)
{
    const token first = p->next;
    if (depth > MAX_NESTING)
        ptx_parse_fail(p, first.text.at, "an expression nests at most %d deep", MAX_NESTING);
    if (p->next.kind == TOKEN_NUMBER) {
        const ptx_ir_operand number = ptx_parse_number(p);
        return (constant){number,
                          first.text.at[first.text.length - 1] == 'U' || number.value >> 63};
    }
    if (ptx_accept(p, "WARP_SZ"))
        return whole(32, false);
    if (ptx_accept(p, "("))
        return bracketed(p, depth + 1);
    if (p->next.kind != TOKEN_MARK || first.text.length > 1 || !strchr("+-~!", *first.text.at)) {
        ptx_parse_expected(p, "a number");
        return whole(0, false);
    }
    const char sign = *ptx_take(p).text.at;
    constant c = unary(p, depth + 1);
    if (sign == '~')
        return whole(~integer_of(p, first.text.at + 1, c), true);
    if (sign == '!')
        return whole(!integer_of(p, first.text.at + 1, c), false);
    if (sign == '-' && c.operand.kind == PTX_IR_INT)
        c.operand.value = 0 - c.operand.value;
    else if (sign == '-')
        c.operand.value ^= UINT64_C(1) << (c.operand.kind == PTX_IR_FLOAT ? 31 : 63);
    return c;
}

static precedence next_precedence(const parser *p)
{
    static const struct {
        const char *sign;
        precedence level;
    } operators[] = {{"||", EITHER}, {"&&", BOTH},     {"|", BIT_OR},    {"^", BIT_XOR},
                     {"&", BIT_AND}, {"==", EQUALITY}, {"!=", EQUALITY}, {"<", ORDER},
                     {">", ORDER},   {"<=", ORDER},    {">=", ORDER},    {"<<", SHIFT},
                     {">>", SHIFT},  {"+", SUM},       {"-", SUM},       {"*", PRODUCT},
                     {"/", PRODUCT}, {"%", PRODUCT}};
    if (p->next.kind != TOKEN_MARK || strchr(",;]}", *p->next.text.at))
        return NO_OPERATOR;
    for (size_t i = 0; i < PTX_COUNT_OF(operators); i++)
        if (next_is(p, operators[i].sign))
            return operators[i].level;
    return NO_OPERATOR;
}

static constant compared(ptx_span sign, bool is_less, bool is_equal, bool is_greater)
{
    if (*sign.at == '!')
        return whole(!is_equal, false);
    return whole((*sign.at == '<' && is_less) || (*sign.at == '>' && is_greater) ||
                     (sign.length == 2 && is_equal),
                 false);
}

static constant shifted(char direction, constant c, uint64_t count)
{
    const uint64_t fill = c.is_unsigned ? 0 : 0 - (c.operand.value >> 63);
    count %= 64;
    return whole(direction == '<' ? c.operand.value << count
                                  : ((c.operand.value ^ fill) >> count) ^ fill,
                 c.is_unsigned);
}

/* Any operator but / and %. */
static constant of_integers(ptx_span sign, precedence level, constant left, constant right)
{
    const uint64_t a = left.operand.value, b = right.operand.value;
    const bool is_unsigned = left.is_unsigned || right.is_unsigned;
    const uint64_t bias = is_unsigned ? 0 : UINT64_C(1) << 63;
    if (level == EITHER || level == BOTH)
        return whole(level == BOTH ? a && b : a || b, false);
    if (level == EQUALITY || level == ORDER)
        return compared(sign, (a ^ bias) < (b ^ bias), a == b, (a ^ bias) > (b ^ bias));
    if (level == SHIFT)
        return shifted(*sign.at, left, b);
    switch (*sign.at) {
    case '|':
        return whole(a | b, is_unsigned);
    case '^':
        return whole(a ^ b, is_unsigned);
    case '&':
        return whole(a & b, is_unsigned);
    case '+':
        return whole(a + b, is_unsigned);
    case '-':
        return whole(a - b, is_unsigned);
    default:
        return whole(a * b, is_unsigned);
    }
}

/* The divisor is not zero. */
static constant divided(char op, constant left, constant right)
{
    const uint64_t a = left.operand.value, b = right.operand.value;
    if (op == '%')
        return whole(a % b, true);
    if (left.is_unsigned || right.is_unsigned)
        return whole(a / b, true);
    return whole(b == UINT64_MAX ? 0 - a : (uint64_t)((int64_t)a / (int64_t)b), false);
}

static constant apply(parser *p, ptx_span sign, precedence level, constant left, constant right)
{
    const char op = *sign.at;
    const ptx_ir_operand a = left.operand, b = right.operand;
    const bool are_integers = a.kind == PTX_IR_INT && b.kind == PTX_IR_INT;
    if (are_integers && op != '/' && op != '%')
        return of_integers(sign, level, left, right);
    if (are_integers && b.value)
        return divided(op, left, right);
    const bool compares = level == EQUALITY || level == ORDER;
    if (a.kind != PTX_IR_DOUBLE || b.kind != PTX_IR_DOUBLE || (!compares && !strchr("+-*/", op))) {
        ptx_parse_fail(p, sign.at, "this has no value");
        return left;
    }
    double x, y;
    memcpy(&x, &a.value, sizeof x);
    memcpy(&y, &b.value, sizeof y);
    if (compares)
        return compared(sign, x < y, x == y, y < x);
    return (constant){real_operand(op == '+'   ? x + y
                                   : op == '-' ? x - y
                                   : op == '*' ? x * y
                                               : x / y),
                      false};
}

static constant binary(parser *p, precedence least, unsigned depth)
{
    constant left = unary(p, depth);
    for (precedence level; (level = next_precedence(p)) >= least;) {
        const ptx_span sign = ptx_take(p).text;
        left = apply(p, sign, level, left, binary(p, level + 1, depth));
    }
    return left;
}

static constant conditional(parser *p, unsigned depth)
{
    const char *at = p->next.text.at;
    const constant condition = binary(p, EITHER, depth);
    if (!ptx_accept(p, "?"))
        return condition;
    const constant yes = conditional(p, depth + 1);
    ptx_expect(p, ":");
    const constant no = conditional(p, depth + 1);
    if (yes.operand.kind != no.operand.kind)
        ptx_parse_fail(p, at, "the two sides of ':' have different types");
    return integer_of(p, at, condition) ? yes : no; /* ptxas converts neither side */
}

bool ptx_starts_constant(const parser *p)
{
    if (next_is(p, "!")) /* before a name, it negates a predicate */
        return p->at < p->end && (ptx_is_digit(*p->at) || *p->at == '(');
    return p->next.kind == TOKEN_NUMBER || next_is(p, "WARP_SZ") ||
           (p->next.kind == TOKEN_MARK && strchr("+-~(", *p->next.text.at));
}

ptx_ir_operand ptx_parse_constant(parser *p)
{
    return conditional(p, 0).operand;
}

uint64_t ptx_parse_integer(parser *p)
{
    const char *at = p->next.text.at;
    return integer_of(p, at, conditional(p, 0));
}

uint64_t ptx_parse_offset(parser *p)
{
    return next_is(p, "+") || next_is(p, "-") ? ptx_parse_integer(p) : 0;
}

uint64_t ptx_parse_count(parser *p, uint64_t most, const char *what)
{
    const char *at = p->next.text.at;
    const uint64_t count = integer_of(p, at, binary(p, SUM, 0));
    if (count > most)
        ptx_parse_fail(p, at, "%s is at most %" PRIu64, what, most);
    return count > most ? 0 : count;
}
