/* What the two ends of the ring share. */
#ifndef PTXGEN_KERNELS_SPEC_DECODE_RING_H
#define PTXGEN_KERNELS_SPEC_DECODE_RING_H

#include "emitter.h"

static inline uint32_t chunk_bytes(const emitter *e)
{
    return e->plan->spec.tuning.chunk;
}

static inline uint32_t ring_bytes(const emitter *e)
{
    return e->plan->slots * chunk_bytes(e);
}

static inline ptx_val full(const emitter *e, ptx_val slot)
{
    return ptx_addr(ptx_offset(shared_at(e, PTX_U64, e->plan->shared.full), slot));
}

static inline ptx_val empty(const emitter *e, ptx_val slot)
{
    return ptx_addr(ptx_offset(shared_at(e, PTX_U64, e->plan->shared.empty), slot));
}

/* Whether a condition holds for all the lanes that stream. */
static inline ptx_val for_producer(const emitter *e, ptx_val condition)
{
    return e->plan->spec.bulk_copies ? condition : ptx_all(condition);
}

/* A policy for L2, by which what passes through the ring evicts neither channels nor code. */
static inline ptx_val read_once(ptx_fn *k)
{
    return PTX_EVAL(k, PTX_U64, "createpolicy.fractional.L2::evict_first.b64", 1.0);
}

/* For the target of a cp.async with such a policy. ptxas 13.0 would keep a uniform part of it in a
 * uniform register, and then makes an illegal instruction for sm_90. */
static inline ptx_val not_uniform(const emitter *e, ptx_val address)
{
    return ptx_shfl(address, e->lane);
}

#endif
