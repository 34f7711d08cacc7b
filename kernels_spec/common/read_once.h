/* Copies of weights that are not read again, and so should evict neither activations nor code. */
#ifndef PTXGEN_KERNELS_SPEC_COMMON_READ_ONCE_H
#define PTXGEN_KERNELS_SPEC_COMMON_READ_ONCE_H

#include "kernels_spec/formats/format.h"

/* The operand of L2::cache_hint. */
static inline ptx_val read_once(ptx_fn *k)
{
    return PTX_EVAL(k, PTX_U64, "createpolicy.fractional.L2::evict_first.b64", 1.0);
}

/* For the target of a cp.async with that hint. ptxas 13.0 would keep a uniform part of it in a
 * uniform register, and then makes an illegal instruction for sm_90. */
static inline ptx_val not_uniform(ptx_val address, ptx_val lane)
{
    return ptx_shfl(address, lane);
}

/* `policy` may be NULL. */
static inline void copy_piece(ptx_val to, ptx_val from, ptx_val policy)
{
    ptx_fn *k = ptx_fn_of(to);
    if (policy)
        PTX_INST(k, "cp.async.cg.shared.global.L2::cache_hint", ptx_addr(to), ptx_addr(from),
                 PIECE_BYTES, policy);
    else
        PTX_INST(k, "cp.async.cg.shared.global", ptx_addr(to), ptx_addr(from), PIECE_BYTES);
}

#endif
