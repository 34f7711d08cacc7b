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

/* Whether the phase of that parity is over; a new mbarrier has just finished one of parity 1. */
static inline void test(const emitter *e, ptx_var is_over, ptx_val mbarrier, ptx_val parity)
{
    PTX_INST(e->k,
             e->plan->spec.bulk_copies ? "mbarrier.try_wait.parity.shared.b64"
                                       : "mbarrier.test_wait.parity.shared.b64",
             is_over, mbarrier, parity);
}

#endif
