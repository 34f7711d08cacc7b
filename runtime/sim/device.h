/* The simulator as a backend of the device interface: what its files share. */
#ifndef PTXGEN_RUNTIME_SIM_DEVICE_H
#define PTXGEN_RUNTIME_SIM_DEVICE_H

#include "runtime/device/backend.h"
#include "runtime/sim/exec.h"

typedef struct ptx_sim_device {
    ptx_sim_memory *memory;
    _Atomic uint64_t clock_ns; /* what kernels read as the time */
} ptx_sim_device;

/* Applies the settings of the device's name to its options, and fills in its info. */
ptx_status ptx_sim_describe(ptx_device *device, const char *settings);

ptx_status ptx_sim_occupancy(ptx_entry *entry, uint32_t threads, uint32_t shared_bytes,
                             uint32_t *blocks);
ptx_status ptx_sim_resident_clusters(ptx_entry *entry, const ptx_launch *launch,
                                     uint32_t *clusters);

ptx_status ptx_sim_submit(ptx_stream *stream, const ptx_work *work);
ptx_status ptx_sim_graph_launch(ptx_graph *graph, ptx_stream *stream);

#endif
