/* Asynchronous copies and mbarriers. A copy lands as late as PTX allows: when it is waited for. */
#ifndef PTXGEN_RUNTIME_SIM_COPY_H
#define PTXGEN_RUNTIME_SIM_COPY_H

#include "machine.h"

/* Lands every bulk copy of a cluster that has ended. */
void ptx_sim_land_bulks(sim_cluster *cluster);
/* Lands the copies that signal this mbarrier of the warp's block. */
void ptx_sim_land_for(sim_warp *w, const uint8_t *mbarrier);

uint8_t *ptx_sim_locate_mbarrier(sim_warp *w, unsigned lane, ptx_space space, uint64_t address);
/* Counts `arrivals` in, and `bytes` more to expect; either may be negative. */
void ptx_sim_signal(sim_warp *w, unsigned lane, uint8_t *mbarrier, int64_t arrivals, int64_t bytes);

#endif
