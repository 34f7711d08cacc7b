/* Numbers, and constant expressions of them. */
#include "parser.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { LONGEST_REAL = 800 };

static unsigned digit_value(char c)
{
    if (ptx_is_digit(c))
        return (unsigned)(c - '0');
    return ptx_is_letter(c) ? (unsigned)((c | 32) - 'a' + 10) : 99;
}

static uint64_t digits(parser *p, token number, ptx_span rest, unsigned base)
{
    uint64_t value = 0;
    bool is_sound = rest.length;
    for (size_t i = 0; i < rest.length && is_sound; i++) {
        const unsigned digit = digit_value(rest.at[i]);
        is_sound = digit < base && value <= (UINT64_MAX - digit) / base;
        value = value * base + digit;
    }
    if (!is_sound)
        ptx_parse_fail(p, number.text.at, "'%.*s' is not a number of 64 bits", SHOWN(number.text));
    return value;
}

static ptx_ir_operand double_operand(double value)
{
    ptx_ir_operand operand = {.kind = PTX_IR_DOUBLE};
    memcpy(&operand.value, &value, sizeof value);
    return operand;
}

/* strtod gets it with no decimal point, which is all that a locale changes. */
static ptx_ir_operand decimal_real(parser *p, token number)
{
    char plain[LONGEST_REAL + 32];
    ptx_buffer out = {.text = plain, .capacity = sizeof plain};
    ptx_span rest = number.text;
    int64_t exponent = 0;
    for (bool after_point = false; rest.length; rest.at++, rest.length--) {
        if (*rest.at == '.' && !after_point) {
            after_point = true;
        } else if (ptx_is_digit(*rest.at)) {
            ptx_put_char(&out, *rest.at);
            exponent -= after_point;
        } else {
            break;
        }
    }
    if (rest.length > 1 && (*rest.at | 32) == 'e') {
        const char sign = rest.at[1];
        const size_t skipped = (sign == '-' || sign == '+') && rest.length > 2 ? 2 : 1;
        rest = (ptx_span){rest.at + skipped, rest.length - skipped};
        exponent += (sign == '-' ? -1 : 1) * (int64_t)ptx_span_number(&rest);
    }
    if (rest.length || out.length > LONGEST_REAL)
        ptx_parse_fail(p, number.text.at, "'%.*s' is not a number", SHOWN(number.text));
    ptx_put_char(&out, 'e');
    ptx_put_signed(&out, exponent);
    return double_operand(strtod(plain, NULL));
}

static ptx_ir_operand literal(parser *p)
{
    const token number = ptx_take(p);
    ptx_span text = number.text;
    const int prefix = text.length > 1 && *text.at == '0' ? text.at[1] | 32 : 0;
    if ((prefix == 'f' && text.length == 10) || (prefix == 'd' && text.length == 18))
        return (ptx_ir_operand){
            .kind = prefix == 'f' ? PTX_IR_FLOAT : PTX_IR_DOUBLE,
            .value = digits(p, number, (ptx_span){text.at + 2, text.length - 2}, 16)};
    for (size_t i = 0; prefix != 'x' && i < text.length; i++)
        if (text.at[i] == '.' || (text.at[i] | 32) == 'e')
            return decimal_real(p, number);
    text.length -= text.at[text.length - 1] == 'U';
    if (prefix == 'x' || prefix == 'b')
        return ptx_ir_int_operand(
            digits(p, number, (ptx_span){text.at + 2, text.length - 2}, prefix == 'x' ? 16 : 2));
    return ptx_ir_int_operand(digits(p, number, text, *text.at == '0' ? 8 : 10));
}

static ptx_ir_operand binary(parser *p, int least_rank, unsigned depth);

static ptx_ir_operand unary(parser *p, unsigned depth)
{
    const token first = p->next;
    if (depth > MAX_NESTING)
        ptx_parse_fail(p, first.text.at, "an expression nests at most %d deep", MAX_NESTING);
    if (p->next.kind == TOKEN_NUMBER)
        return literal(p);
    if (ptx_accept(p, "WARP_SZ"))
        return ptx_ir_int_operand(32);
    if (ptx_accept(p, "(")) {
        const ptx_ir_operand inner = binary(p, 1, depth + 1);
        ptx_expect(p, ")");
        return inner;
    }
    if (p->next.kind != TOKEN_MARK || !strchr("+-~!", *first.text.at)) {
        ptx_parse_expected(p, "a number");
        return ptx_ir_int_operand(0);
    }
    const char sign = *ptx_take(p).text.at;
    ptx_ir_operand v = unary(p, depth + 1);
    if (v.kind == PTX_IR_INT)
        v.value = sign == '-'   ? 0 - v.value
                  : sign == '~' ? ~v.value
                  : sign == '!' ? !v.value
                                : v.value;
    else if (sign == '-')
        v.value ^= UINT64_C(1) << (v.kind == PTX_IR_FLOAT ? 31 : 63);
    else if (sign != '+')
        ptx_parse_fail(p, first.text.at, "'%c' takes an integer", sign);
    return v;
}

static int rank_of(const parser *p)
{
    static const char *const operators[] = {"|", "^", "&", "<<", ">>", "+", "-", "*", "/", "%"};
    static const int ranks[] = {1, 2, 3, 4, 4, 5, 5, 6, 6, 6};
    for (size_t i = 0; p->next.kind == TOKEN_MARK && i < PTX_COUNT_OF(ranks); i++)
        if (next_is(p, operators[i]))
            return ranks[i];
    return 0;
}

static uint64_t of_integers(char op, uint64_t a, uint64_t b)
{
    switch (op) {
    case '|':
        return a | b;
    case '^':
        return a ^ b;
    case '&':
        return a & b;
    case '<':
        return b < 64 ? a << b : 0;
    case '>':
        return (uint64_t)((int64_t)a >> (b < 64 ? b : 63));
    case '+':
        return a + b;
    case '-':
        return a - b;
    case '*':
        return a * b;
    case '/':
        return !b || b == UINT64_MAX ? a * b : (uint64_t)((int64_t)a / (int64_t)b);
    default:
        return b ? a % b : 0;
    }
}

static ptx_ir_operand apply(parser *p, token sign, ptx_ir_operand a, ptx_ir_operand b)
{
    const char op = *sign.text.at;
    if (a.kind == PTX_IR_INT && b.kind == PTX_IR_INT && (b.value || !strchr("/%", op)))
        return ptx_ir_int_operand(of_integers(op, a.value, b.value));
    if (a.kind != PTX_IR_DOUBLE || b.kind != PTX_IR_DOUBLE || !strchr("+-*/", op)) {
        ptx_parse_fail(p, sign.text.at, "this has no value");
        return a;
    }
    double x, y;
    memcpy(&x, &a.value, sizeof x);
    memcpy(&y, &b.value, sizeof y);
    return double_operand(op == '+' ? x + y : op == '-' ? x - y : op == '*' ? x * y : x / y);
}

static ptx_ir_operand binary(parser *p, int least_rank, unsigned depth)
{
    ptx_ir_operand left = unary(p, depth);
    for (int rank; (rank = rank_of(p)) >= least_rank;) {
        const token sign = ptx_take(p);
        left = apply(p, sign, left, binary(p, rank + 1, depth));
    }
    return left;
}

bool ptx_starts_constant(const parser *p)
{
    return p->next.kind == TOKEN_NUMBER || next_is(p, "WARP_SZ") ||
           (p->next.kind == TOKEN_MARK && strchr("+-~(", *p->next.text.at));
}

ptx_ir_operand ptx_parse_constant(parser *p)
{
    return binary(p, 1, 0);
}

static uint64_t integer(parser *p, int least_rank)
{
    const char *at = p->next.text.at;
    const ptx_ir_operand v = binary(p, least_rank, 0);
    if (v.kind != PTX_IR_INT)
        ptx_parse_fail(p, at, "expected an integer");
    return v.value;
}

uint64_t ptx_parse_offset(parser *p)
{
    return next_is(p, "+") || next_is(p, "-") ? integer(p, 1) : 0;
}

uint64_t ptx_parse_count(parser *p, uint64_t most, const char *what)
{
    const char *at = p->next.text.at;
    const uint64_t count = integer(p, 5);
    if (count > most)
        ptx_parse_fail(p, at, "%s is at most %" PRIu64, what, most);
    return count > most ? 0 : count;
}
