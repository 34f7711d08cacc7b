/* The kernels that put a matrix on the tapes. */
#include <stdio.h>

#include "kernels_spec/formats/halves.h"
#include "tapes.h"

placed ptxl_placed_parameter(ptx_fn *k, const char *name, const weight_format *format,
                             bool is_interleaved)
{
    char parameter[64];
    (void)snprintf(parameter, sizeof parameter, "align(4) b8 %s[%zu]", name, sizeof(placement));
    ptx_params(k, parameter);
    return (placed){k, format, ptx_arg(k, "tapes"), .given = ptx_arg(k, name),
                    .is_interleaved = is_interleaved};
}

static ptx_fn *begin(ptx_module *m, const char *verb, const weight_format *format,
                     const char *signature)
{
    char name[48];
    (void)snprintf(name, sizeof name, "%s_%s", verb, format->name);
    ptx_fn *k = ptx_kernel(m, name, signature);
    fix_block(k, REPACK_THREADS, 0);
    return k;
}

static ptx_val thread_in_grid(ptx_fn *k)
{
    return ptx_mad(ptx_sreg(k, PTX_CTAID_X), REPACK_THREADS, ptx_sreg(k, PTX_TID_X));
}

ptx_fn *ptxl_repack_kernel(ptx_module *m, const weight_format *format, bool is_interleaved)
{
    ptx_fn *k = begin(m, "repack", format,
                      "u8 *tapes, u8 *from, u32 expert, u32 first, u32 count, u32 row_bytes");
    ptx_describe(k, "Moves rows of %s from GGUF's layout to the tapes. A block's y is its k-block.",
                 format->name);
    placed p = ptxl_placed_parameter(k, "matrix", format, is_interleaved);
    p.expert = ptx_arg(k, "expert");
    ptx_val row = thread_in_grid(k), kblock = ptx_sreg(k, PTX_CTAID_Y);
    ptx_return_if(k, ptx_ge(row, ptx_arg(k, "count")));

    ptx_val at = ptx_mad_wide(
        row, ptx_arg(k, "row_bytes"),
        ptx_mul_wide(kblock, KBLOCK_WEIGHTS / format->block_weights * format->block_bytes));
    const row_place place = ptxl_find_row(&p, ptx_add(ptx_arg(k, "first"), row));
    const weight_tile tile = ptxl_row_tile(&p, &place, kblock, ptx_u32(k, 0));
    ptxd_gather_row(k, format, ptx_offset(ptx_arg(k, "from"), at), ptxl_weights_in(&p, kblock),
                    &tile);
    return k;
}

ptx_fn *ptxl_measure_kernel(ptx_module *m, const weight_format *format, bool is_interleaved)
{
    ptx_fn *k = begin(m, "measure", format, "u8 *tapes, u8 *exponents");
    ptx_describe(k, "Finds the power of two that brings each row of %s within f16's range.",
                 format->name);
    placed p = ptxl_placed_parameter(k, "matrix", format, is_interleaved);
    ptx_val thread = thread_in_grid(k), row = ptx_div(thread, 4);
    ptx_var largest = ptx_var_from(k, ptx_f32(k, 0));
    PTX_FOR(k, expert, 0, PLACED(&p, experts), 1) {
        p.expert = expert;
        const row_place place = ptxl_find_row(&p, ptx_min(row, ptx_sub(PLACED(&p, rows), 1)));
        PTX_FOR(k, first, 0, PLACED(&p, weights), KBLOCK_WEIGHTS) {
            const weight_tile tile =
                ptxl_row_tile(&p, &place, ptx_div(first, KBLOCK_WEIGHTS), ptx_rem(thread, WARP));
            ptx_set(k, largest, ptx_max(largest, ptxd_magnitude(format, &tile)));
        }
    }
    ptx_val exponent = ptxd_row_exponent(format, across_lanes(PTX_MAX, ptx_get(largest), 4));
    ptx_guard(k, ptx_and(ptx_lt(row, PLACED(&p, rows)), ptx_eq(ptx_rem(thread, 4), 0)));
    ptx_store(k, ptx_arg(k, "exponents"), ptx_add(PLACED(&p, first_exponent), row),
              ptx_cvt(PTX_U8, exponent));
    return k;
}
