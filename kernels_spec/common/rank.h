/* A logit and its token as one u64, which is larger for a larger logit, and of equals for the lower
 * token. A NaN is least. */
#ifndef PTXGEN_KERNELS_SPEC_COMMON_RANK_H
#define PTXGEN_KERNELS_SPEC_COMMON_RANK_H

#include <ptxgen/builder.h>

static inline ptx_val rank_of(ptx_val logit, ptx_val token)
{
    ptx_val bits = ptx_bitcast(PTX_S32, ptx_add(logit, 0)); /* makes -0 equal to 0 */
    ptx_val ordered = ptx_bitcast(PTX_U32, ptx_xor(bits, ptx_or(ptx_shr(bits, 31), INT32_MIN)));
    return ptx_pack(PTX_U64, ptx_not(token), ptx_select(ptx_eq(logit, logit), ordered, 0));
}

static inline ptx_val token_of_rank(ptx_val rank)
{
    return ptx_not(ptx_half(PTX_U32, rank, 0));
}

static inline ptx_val logit_of_rank(ptx_val rank)
{
    ptx_val ordered = ptx_half(PTX_S32, rank, 1);
    return ptx_bitcast(PTX_F32, ptx_xor(ordered, ptx_or(ptx_shr(ptx_not(ordered), 31), INT32_MIN)));
}

#endif
