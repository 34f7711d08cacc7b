/* Launches, copies and fills in the driver's terms, for a stream or for a graph's node. */
#include "runtime/cuda/device.h"
#include "runtime/cuda/signature.h"

typedef struct launch_config {
    CUlaunchConfig config;
    CUlaunchAttribute attributes[3];
} launch_config;

static CUlaunchAttribute *add_attribute(launch_config *made, unsigned id)
{
    CUlaunchAttribute *attribute = &made->attributes[made->config.numAttrs++];
    *attribute = (CUlaunchAttribute){.id = id};
    return attribute;
}

static void configure(launch_config *made, const ptx_entry *entry, const ptx_launch *launch)
{
    const uint32_t *grid = launch->grid, *block = launch->block;
    const uint32_t *cluster = ptx_cluster_of(entry, launch);
    made->config = (CUlaunchConfig){
        grid[0], grid[1],          grid[2], block[0], block[1], block[2], launch->shared_bytes,
        NULL,    made->attributes, 0};
    if (launch->cooperative)
        add_attribute(made, CU_LAUNCH_ATTRIBUTE_COOPERATIVE)->value.cooperative = 1;
    if (ptx_volume(cluster) > 1) {
        CUlaunchAttribute *size = add_attribute(made, CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION);
        size->value.clusterDim.x = cluster[0];
        size->value.clusterDim.y = cluster[1];
        size->value.clusterDim.z = cluster[2];
    }
    if (launch->dependent && entry->program->device->info.clusters)
        add_attribute(made, CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION)
            ->value.programmaticStreamSerializationAllowed = 1;
}

/* The driver takes a pointer to each argument; it lays them out in its own way. */
static void point_at_args(const ptx_work *work, void *pointers[PTX_MOST_PARAMS])
{
    const ptx_entry_info *info = &work->entry->info;
    for (uint32_t i = 0; i < info->param_count; i++)
        pointers[i] = ptx_host_pointer((uintptr_t)work->args + info->params[i].offset);
}

static ptx_status launch_kernel(CUstream stream, const ptx_work *work)
{
    launch_config made;
    void *pointers[PTX_MOST_PARAMS];
    configure(&made, work->entry, &work->launch);
    made.config.hStream = stream;
    point_at_args(work, pointers);
    ptx_status status =
        CU_CALL(cuLaunchKernelEx, &made.config, work->entry->native, pointers, NULL);
    if (status == PTX_ERR_INVALID || status == PTX_ERR_DRIVER)
        status = PTX_ERR_LAUNCH;
    return ptx_blame(work->entry->info.name, status);
}

static ptx_status submit_within(CUstream stream, const ptx_work *work)
{
    uint64_t to = work->to, from = work->from, bytes = work->bytes;
    switch (work->kind) {
    case PTX_WORK_UPLOAD:
        return CU_CALL(cuMemcpyHtoDAsync, to, ptx_host_pointer(from), bytes, stream);
    case PTX_WORK_DOWNLOAD:
        return CU_CALL(cuMemcpyDtoHAsync, ptx_host_pointer(to), from, bytes, stream);
    case PTX_WORK_COPY:
        return work->peer ? CU_CALL(cuMemcpyAsync, to, from, bytes, stream)
                          : CU_CALL(cuMemcpyDtoDAsync, to, from, bytes, stream);
    case PTX_WORK_FILL8:
        return CU_CALL(cuMemsetD8Async, to, (unsigned char)work->value, bytes, stream);
    case PTX_WORK_FILL32:
        return CU_CALL(cuMemsetD32Async, to, work->value, bytes / sizeof work->value, stream);
    default:
        return launch_kernel(stream, work);
    }
}

ptx_status ptx_cuda_submit(ptx_stream *stream, const ptx_work *work)
{
    return CU_WITHIN(stream->device, submit_within(stream->native, work));
}

ptx_status ptx_cuda_occupancy(ptx_entry *entry, uint32_t threads, uint32_t shared_bytes,
                              uint32_t *blocks)
{
    int count = 0;
    PTX_TRY(CU_WITHIN(entry->program->device,
                      CU_CALL(cuOccupancyMaxActiveBlocksPerMultiprocessor, &count, entry->native,
                              (int)threads, shared_bytes)));
    *blocks = (uint32_t)count;
    return PTX_OK;
}

ptx_status ptx_cuda_resident_clusters(ptx_entry *entry, const ptx_launch *launch,
                                      uint32_t *clusters)
{
    ptx_launch one = *launch;
    one.cooperative = one.dependent = 0;
    for (int d = 0; d < 3; d++)
        one.grid[d] = ptx_cluster_of(entry, launch)[d];
    launch_config made;
    configure(&made, entry, &one);
    int count = 0;
    PTX_TRY(CU_WITHIN(entry->program->device,
                      CU_CALL(cuOccupancyMaxActiveClusters, &count, entry->native, &made.config)));
    *clusters = (uint32_t)count;
    return PTX_OK;
}

static ptx_status update_launch(CUgraphExec graph, CUgraphNode node, const ptx_work *work)
{
    const uint32_t *grid = work->launch.grid, *block = work->launch.block;
    void *pointers[PTX_MOST_PARAMS];
    point_at_args(work, pointers);
    CUDA_KERNEL_NODE_PARAMS params = {
        .func = work->entry->native,
        .gridDimX = grid[0],
        .gridDimY = grid[1],
        .gridDimZ = grid[2],
        .blockDimX = block[0],
        .blockDimY = block[1],
        .blockDimZ = block[2],
        .sharedMemBytes = work->launch.shared_bytes,
        .kernelParams = pointers,
    };
    return CU_CALL(cuGraphExecKernelNodeSetParams, graph, node, &params);
}

/* The kinds of memory must stay those that the driver chose at the capture. */
static ptx_status update_copy(ptx_graph *graph, CUgraphNode node, const ptx_work *work)
{
    CUDA_MEMCPY3D old;
    PTX_TRY(CU_CALL(cuGraphMemcpyNodeGetParams, node, &old));
    CUDA_MEMCPY3D copy = {.srcMemoryType = old.srcMemoryType,
                          .dstMemoryType = old.dstMemoryType,
                          .WidthInBytes = work->bytes,
                          .Height = 1,
                          .Depth = 1};
    if (copy.srcMemoryType == CU_MEMORYTYPE_HOST)
        copy.srcHost = ptx_host_pointer(work->from);
    else
        copy.srcDevice = work->from;
    if (copy.dstMemoryType == CU_MEMORYTYPE_HOST)
        copy.dstHost = ptx_host_pointer(work->to);
    else
        copy.dstDevice = work->to;
    return CU_CALL(cuGraphExecMemcpyNodeSetParams, graph->native, node, &copy,
                   graph->device->native);
}

ptx_status ptx_cuda_graph_update(ptx_graph *graph, const ptx_graph_node *node, const ptx_work *work)
{
    return CU_WITHIN(graph->device, work->kind == PTX_WORK_LAUNCH
                                        ? update_launch(graph->native, node->native, work)
                                        : update_copy(graph, node->native, work));
}
