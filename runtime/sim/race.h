/* Finds races in the shared memory of a cluster, with vector clocks.
 *
 * Between warps, a release or acquire of one lane counts for its whole warp. Within a warp, any
 * collective orders the lanes. Both err towards silence. These calls need w->races. */
#ifndef PTXGEN_RUNTIME_SIM_RACE_H
#define PTXGEN_RUNTIME_SIM_RACE_H

#include "machine.h"

sim_races *ptx_sim_races_new(const ptx_sim_grid *grid); /* NULL if out of memory */
void ptx_sim_races_clear(sim_races *races);
void ptx_sim_races_free(sim_races *races);

/* These do nothing unless `host` is shared memory. A write is told before it is made, with the
 * new bytes if they are known: two writes of the same value are no race. */
void ptx_sim_race_read(sim_warp *w, unsigned lane, const uint8_t *host, size_t size, bool strong);
void ptx_sim_race_write(sim_warp *w, unsigned lane, const uint8_t *host, size_t size, bool strong,
                        const void *bytes);

/* An asynchronous copy owns the bytes that it writes from its issue until it lands. Afterwards
 * they are ordered through `mbarrier`, or if that is NULL, as the thread's own write. */
void ptx_sim_race_issue(sim_warp *w, unsigned lane, const uint8_t *host, size_t size);
void ptx_sim_race_land(sim_warp *w, unsigned lane, const uint8_t *host, size_t size,
                       const uint8_t *mbarrier);
/* The same for the bytes that a copy reads: nobody may write them meanwhile. */
void ptx_sim_race_borrow(sim_warp *w, unsigned lane, const uint8_t *host, size_t size);
void ptx_sim_race_return(sim_warp *w, const uint8_t *host, size_t size);

/* A strong write or read at `host`. If it is not `ordered` itself, it needs a fence to count. */
void ptx_sim_race_release(sim_warp *w, const uint8_t *host, bool ordered);
void ptx_sim_race_acquire(sim_warp *w, const uint8_t *host, bool ordered);
void ptx_sim_race_fence(sim_warp *w);
void ptx_sim_race_converge(sim_warp *w);

/* `barrier` is one of the warp's block, or SIM_CLUSTER_BARRIER. */
void ptx_sim_race_arrive(sim_warp *w, int barrier);
void ptx_sim_race_depart(sim_warp *w, int barrier);

#endif
