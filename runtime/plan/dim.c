/* Expressions: their bounds when they are made, and their values at a run. */
#include <inttypes.h>
#include <stdio.h>

#include "runtime/plan/dag.h"

bool ptx_dag_has_integer(ptx_dag *dag, const char *call, ptx_dim dim)
{
    if (!dag || dag->status != PTX_OK)
        return false;
    if (!dim || dim > dag_count(dag, DAG_DIMS))
        return ptx_dag_refuse(dag, "%s: %u is no expression of this graph", call, dim);
    if (dim_at(dag, dim)->op == DIM_REAL)
        return ptx_dag_refuse(dag, "%s: %s is a real, which can only be passed", call,
                              ptx_dim_text(dag, dim).text);
    return true;
}

/* On a fault it names the cause, and gives the nearest value there is. */
static int64_t apply(uint32_t op, int64_t a, int64_t b, const char **fault)
{
    int64_t result = 0;
    bool overflows = false, is_negative = (a < 0) != (b < 0);
    if (op == PTX_DIM_ADD || op == PTX_DIM_SUB) {
        overflows = op == PTX_DIM_ADD ? __builtin_add_overflow(a, b, &result)
                                      : __builtin_sub_overflow(a, b, &result);
        is_negative = a < 0;
    } else if (op == PTX_DIM_MUL) {
        overflows = __builtin_mul_overflow(a, b, &result);
    } else if (op == PTX_DIM_MIN || op == PTX_DIM_MAX) {
        result = (a < b) == (op == PTX_DIM_MIN) ? a : b;
    } else if (!b) {
        *fault = "divides by zero";
    } else if (b == -1) {
        overflows = op != PTX_DIM_REM && __builtin_sub_overflow(0, a, &result);
    } else {
        result =
            op == PTX_DIM_REM ? a % b : a / b + (op == PTX_DIM_CEIL_DIV && !is_negative && a % b);
    }
    if (overflows)
        *fault = "overflows";
    return !overflows ? result : is_negative ? INT64_MIN : INT64_MAX;
}

static void include(dag_dim *bounds, int64_t value)
{
    bounds->low = value < bounds->low ? value : bounds->low;
    bounds->high = value > bounds->high ? value : bounds->high;
}

/* All but a remainder are extreme where their operands are, or where a divisor is 1 or -1. */
static void find_bounds(dag_dim *made, const dag_dim *a, const dag_dim *b)
{
    const char *fault;
    if (made->op == PTX_DIM_REM) {
        const int64_t opposite = -(b->low + 1),
                      most = b->high > 0 && b->high - 1 > opposite ? b->high - 1 : opposite;
        include(made, 0);
        include(made, a->low < -most ? -most : a->low > 0 ? 0 : a->low);
        include(made, a->high > most ? most : a->high);
        return;
    }
    const int64_t rights[] = {b->low, b->high, 1, -1};
    for (int i = 0; i < 8; i++)
        if (rights[i / 2] >= b->low && rights[i / 2] <= b->high)
            include(made, apply(made->op, i % 2 ? a->low : a->high, rights[i / 2], &fault));
}

ptx_dim ptx_dim_constant(ptx_dag *dag, int64_t value)
{
    return ptx_dag_append(dag, DAG_DIMS, &(dag_dim){DIM_CONSTANT, .low = value, .high = value}, 1);
}

ptx_dim ptx_dim_variable(ptx_dag *dag, const char *name, int64_t most)
{
    if (most < 0)
        return ptx_dag_refuse(dag, "%s: the maximum of %s is negative", __func__,
                              name ? name : "a variable");
    return ptx_dag_append(dag, DAG_DIMS,
                          &(dag_dim){DIM_VARIABLE, ptx_dag_add_name(dag, name), .high = most}, 1);
}

ptx_dim ptx_dim_real(ptx_dag *dag, const char *name)
{
    return ptx_dag_append(dag, DAG_DIMS, &(dag_dim){DIM_REAL, .name = ptx_dag_add_name(dag, name)},
                          1);
}

ptx_dim ptx_dim_op(ptx_dag *dag, ptx_dim_operation op, ptx_dim a, ptx_dim b)
{
    if (!ptx_dag_has_integer(dag, __func__, a) || !ptx_dag_has_integer(dag, __func__, b))
        return 0;
    if ((unsigned)op > PTX_DIM_MAX)
        return ptx_dag_refuse(dag, "%s: %d is no operation", __func__, (int)op);
    dag_dim made = {op, 0, a, b, INT64_MAX, INT64_MIN};
    find_bounds(&made, dim_at(dag, a), dim_at(dag, b));
    return ptx_dag_append(dag, DAG_DIMS, &made, 1);
}

ptx_dim ptx_dim_cast(ptx_dag *dag, ptx_dim a, unsigned bits, bool is_signed)
{
    if (!ptx_dag_has_integer(dag, __func__, a))
        return 0;
    if (bits != 8 && bits != 16 && bits != 32 && bits != 64)
        return ptx_dag_refuse(dag, "%s: an integer has 8, 16, 32 or 64 bits, not %u", __func__,
                              bits);
    char name[8];
    (void)snprintf(name, sizeof name, "%c%u", is_signed ? 's' : 'u', bits);
    const int64_t high = INT64_MAX >> (bits == 64 ? 0 : 63 - bits + is_signed),
                  low = is_signed ? -high - 1 : 0;
    const dag_dim from = *dim_at(dag, a);
    return ptx_dag_append(dag, DAG_DIMS,
                          &(dag_dim){DIM_CAST, ptx_dag_add_name(dag, name), a, 0,
                                     from.low > low ? from.low : low,
                                     from.high < high ? from.high : high},
                          1);
}

ptx_status ptx_dims_evaluate(const ptx_dag *dag, int64_t *values)
{
    for (ptx_dim i = 1; i <= dag_count(dag, DAG_DIMS); i++) {
        const dag_dim *dim = dim_at(dag, i);
        const char *fault = NULL;
        if (dim->op <= PTX_DIM_MAX)
            values[i] = apply(dim->op, values[dim->a], values[dim->b], &fault);
        else if (dim->op == DIM_CONSTANT)
            values[i] = dim->low;
        else if (dim->op == DIM_CAST &&
                 ((values[i] = values[dim->a]) < dim->low || values[i] > dim->high))
            fault = "overflows";
        if (fault)
            return PTX_FAIL(PTX_ERR_INVALID, "%s %s", ptx_dim_text(dag, i).text, fault);
    }
    return PTX_OK;
}

static dim_text text_to_depth(const ptx_dag *dag, ptx_dim id, int depth)
{
    static const char *const signs[] = {"+", "-", "*", "/", "ceil_div", "%", "min", "max"};
    const dag_dim *dim = dim_at(dag, id);
    dim_text out = {"..."};
    if (dim->op == DIM_CONSTANT)
        (void)snprintf(out.text, sizeof out.text, "%" PRId64, dim->low);
    else if (!dim->a)
        (void)snprintf(out.text, sizeof out.text, "%s", dag_text(dag, dim->name));
    else if (depth && dim->op == DIM_CAST)
        (void)snprintf(out.text, sizeof out.text, "%.3s(%.190s)", dag_text(dag, dim->name),
                       text_to_depth(dag, dim->a, depth - 1).text);
    else if (depth)
        (void)snprintf(out.text, sizeof out.text, "(%.90s %s %.90s)",
                       text_to_depth(dag, dim->a, depth - 1).text, signs[dim->op],
                       text_to_depth(dag, dim->b, depth - 1).text);
    return out;
}

dim_text ptx_dim_text(const ptx_dag *dag, ptx_dim dim)
{
    return text_to_depth(dag, dim, 4);
}
