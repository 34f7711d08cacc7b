/* What the two ends of the ring share. */
#ifndef PTXGEN_KERNELS_SPEC_DECODE_RING_H
#define PTXGEN_KERNELS_SPEC_DECODE_RING_H

#include "emitter.h"
#include "kernels_spec/common/read_once.h"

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

static inline void copy_in_bulk(const emitter *e, ptx_val to, ptx_val from, ptx_val bytes,
                                ptx_val slot, ptx_val policy)
{
    PTX_INST(e->k,
             "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes.L2::cache_hint",
             ptx_addr(to), ptx_addr(from), bytes, full(e, slot), policy);
}

/* Whether a condition holds for all the lanes that stream. */
static inline ptx_val for_producer(const emitter *e, ptx_val condition)
{
    return e->plan->spec.bulk_copies ? condition : ptx_all(condition);
}

#endif
