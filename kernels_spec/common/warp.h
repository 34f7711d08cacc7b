/* Small emitters that many kernels share: sums over lanes, and arithmetic on sizes. */
#ifndef PTXGEN_KERNELS_SPEC_COMMON_WARP_H
#define PTXGEN_KERNELS_SPEC_COMMON_WARP_H

#include <ptxgen/collective.h>
#include <ptxgen/spec.h>

#define LOG2_E 1.4426950408889634

/* Every launch has blocks of just so many threads, and chooses its own grid. */
static inline void fix_block(ptx_fn *k, uint32_t threads, uint32_t shared_bytes)
{
    ptx_shape shape;
    ptx_shape_init(&shape);
    shape.block[0] = threads;
    shape.shared_bytes = shared_bytes;
    ptx_set_shape(k, &shape);
    ptx_reqntid(k, threads);
}

static inline ptx_val across_lanes(ptx_operation op, ptx_val v, unsigned lanes)
{
    return ptx_warp_reduce(op, v, lanes);
}

/* Over the eight lanes of a warp that have the same place in their quads. */
static inline ptx_val across_quads(ptx_operation op, ptx_val v)
{
    for (unsigned bit = 4; bit < 32; bit *= 2)
        v = ptx_op2(op, 0, v, ptx_shfl_xor(v, bit));
    return v;
}

static inline void if_elected(ptx_fn *k)
{
    ptx_if_elected(k);
}

static inline ptx_val fold(ptx_operation op, const ptx_val *values, unsigned count)
{
    return ptx_vec_reduce(op, ptx_vec_of(values, count));
}

/* a * b + c, where a NULL b is 1 and a NULL c is 0. */
static inline ptx_val scale_add(ptx_val a, ptx_val b, ptx_val c)
{
    if (b)
        return c ? ptx_fma(a, b, c) : ptx_mul(a, b);
    return c ? ptx_add(a, c) : a;
}

static inline ptx_val row_at(ptx_val matrix, ptx_val row, uint32_t width)
{
    return ptx_offset(matrix, ptx_mul_wide(row, width));
}

/* A u32 special register that changes as a thread runs. */
static inline ptx_val read_now(ptx_fn *k, ptx_special which)
{
    ptx_var now = ptx_var_new(k, PTX_U32);
    ptx_read_sreg(k, now, which);
    return ptx_get(now);
}

static inline ptx_val ceil_div_val(ptx_val a, ptx_val b)
{
    return ptx_div(ptx_add(a, ptx_sub(b, 1)), b);
}

static inline ptx_val round_up_val(ptx_val a, uint32_t multiple)
{
    return ptx_mul(ptx_div(ptx_add(a, multiple - 1), multiple), multiple);
}

static inline uint32_t ceil_div(uint32_t a, uint32_t b)
{
    return a / b + (a % b != 0);
}

static inline uint32_t round_up(uint32_t a, uint32_t multiple)
{
    return ceil_div(a, multiple) * multiple;
}

static inline uint32_t least(uint32_t a, uint32_t b)
{
    return a < b ? a : b;
}

static inline uint32_t most(uint32_t a, uint32_t b)
{
    return a > b ? a : b;
}

#endif
