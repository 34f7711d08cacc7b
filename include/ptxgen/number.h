/* C numbers as operands of the builder: the machinery behind ptx_add(i, 4). Kernels need nothing
 * from here by name but, rarely, PTX_VAL. */
#ifndef PTXGEN_NUMBER_H
#define PTXGEN_NUMBER_H

#include "base.h"

/* A value. It knows its function and its type; a pointer, its space and its element. */
typedef struct ptx_node *ptx_val;
/* A variable: the only thing that can be assigned. */
typedef struct ptx_slot *ptx_var;

enum { PTX_NUMBER_SIGNED = 1, PTX_NUMBER_UNSIGNED = 2, PTX_NUMBER_REAL = 3 };

/* A number with no type yet. Its address passes for a ptx_val: the call that receives it copies
 * it into a constant of the type that the place asks for. This layout never changes. */
typedef struct ptx_number {
    int kind;
    uint64_t bits;
    double real;
} ptx_number;

static inline ptx_val ptx_number_signed(ptx_number *n, int64_t value)
{
    n->kind = PTX_NUMBER_SIGNED;
    n->bits = (uint64_t)value;
    return (ptx_val)(void *)n;
}

static inline ptx_val ptx_number_unsigned(ptx_number *n, uint64_t value)
{
    n->kind = PTX_NUMBER_UNSIGNED;
    n->bits = value;
    return (ptx_val)(void *)n;
}

static inline ptx_val ptx_number_real(ptx_number *n, double value)
{
    n->kind = PTX_NUMBER_REAL;
    n->real = value;
    return (ptx_val)(void *)n;
}

static inline ptx_val ptx_number_handle(ptx_number *n, void *handle)
{
    (void)n;
    return (ptx_val)handle;
}

/* PTX_VAL(x) makes an operand of a value, a variable, an integer or a floating-point number. That
 * of a number lasts to the end of the block in C, and of the full expression in C++. */
/* clang-format off */
#ifdef __cplusplus
class ptx_any_operand {
    ptx_number number;
    ptx_val operand;
public:
    ptx_any_operand(ptx_val x) : number(), operand(x) {}
    ptx_any_operand(ptx_var x) : number(), operand(ptx_number_handle(&number, x)) {}
    ptx_any_operand(decltype(nullptr)) : number(), operand(nullptr) {}
    ptx_any_operand(int x) : number(), operand(ptx_number_signed(&number, x)) {}
    ptx_any_operand(long x) : number(), operand(ptx_number_signed(&number, x)) {}
    ptx_any_operand(long long x) : number(), operand(ptx_number_signed(&number, x)) {}
    ptx_any_operand(unsigned x) : number(), operand(ptx_number_unsigned(&number, x)) {}
    ptx_any_operand(unsigned long x) : number(), operand(ptx_number_unsigned(&number, x)) {}
    ptx_any_operand(unsigned long long x) : number(), operand(ptx_number_unsigned(&number, x)) {}
    ptx_any_operand(double x) : number(), operand(ptx_number_real(&number, x)) {}
    ptx_val get() const { return operand; }
};
template <size_t N> struct ptx_operand_list { ptx_val items[N]; };
template <typename... T> ptx_operand_list<sizeof...(T)> ptx_operand_list_of(T... items)
{
    return {{items...}};
}
#define PTX_VAL(x) ptx_any_operand(x).get()
#define PTX_ARRAY_(...) (&ptx_operand_list_of(__VA_ARGS__).items[0])
#else
#define PTX_VAL(x)                                                                                 \
    _Generic((x),                                                                                  \
        ptx_val: ptx_number_handle, ptx_var: ptx_number_handle, void *: ptx_number_handle,         \
        float: ptx_number_real, double: ptx_number_real,                                           \
        unsigned long: ptx_number_unsigned, unsigned long long: ptx_number_unsigned,               \
        default: ptx_number_signed)(&(ptx_number){0, 0, 0}, (x))
#define PTX_ARRAY_(...) ((const ptx_val[]){__VA_ARGS__})
#endif

/* PTX_LIST(a, b, c) is two arguments: an array of 1 to 12 operands, and their count. */
#define PTX_LIST(...)                                                                              \
    PTX_ARRAY_(PTX_JOIN_(PTX_EACH_, PTX_COUNT_(__VA_ARGS__))(__VA_ARGS__)), PTX_COUNT_(__VA_ARGS__)

#define PTX_PASTE_(a, b) a##b
#define PTX_JOIN_(a, b) PTX_PASTE_(a, b)
#define PTX_PICK_(a, b, c, d, e, f, g, h, i, j, k, l, m, n, ...) n
#define PTX_COUNT_(...) PTX_PICK_(__VA_ARGS__, 13, 12, 11, 10, 9, 8, 7, 6, 5, 4, 3, 2, 1, 0)
#define PTX_EACH_1(x) PTX_VAL(x)
#define PTX_EACH_2(x, ...) PTX_VAL(x), PTX_EACH_1(__VA_ARGS__)
#define PTX_EACH_3(x, ...) PTX_VAL(x), PTX_EACH_2(__VA_ARGS__)
#define PTX_EACH_4(x, ...) PTX_VAL(x), PTX_EACH_3(__VA_ARGS__)
#define PTX_EACH_5(x, ...) PTX_VAL(x), PTX_EACH_4(__VA_ARGS__)
#define PTX_EACH_6(x, ...) PTX_VAL(x), PTX_EACH_5(__VA_ARGS__)
#define PTX_EACH_7(x, ...) PTX_VAL(x), PTX_EACH_6(__VA_ARGS__)
#define PTX_EACH_8(x, ...) PTX_VAL(x), PTX_EACH_7(__VA_ARGS__)
#define PTX_EACH_9(x, ...) PTX_VAL(x), PTX_EACH_8(__VA_ARGS__)
#define PTX_EACH_10(x, ...) PTX_VAL(x), PTX_EACH_9(__VA_ARGS__)
#define PTX_EACH_11(x, ...) PTX_VAL(x), PTX_EACH_10(__VA_ARGS__)
#define PTX_EACH_12(x, ...) PTX_VAL(x), PTX_EACH_11(__VA_ARGS__)

/* PTX_NAMED_("name", a, b) is three arguments: the name, then a list, which may be empty. */
#define PTX_NAMED_(...)                                                                            \
    PTX_JOIN_(PTX_NAMED_, PTX_PICK_(__VA_ARGS__, N, N, N, N, N, N, N, N, N, N, N, N, 0, 0))        \
    (__VA_ARGS__)
#define PTX_NAMED_0(name) (name), NULL, 0
#define PTX_NAMED_N(name, ...) (name), PTX_LIST(__VA_ARGS__)
/* clang-format on */

#endif
