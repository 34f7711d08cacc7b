/* Launches. Their checks are made here, so that both devices refuse the same things, in the same
 * words, and before a capture can be spoilt. */
#include <inttypes.h>
#include <string.h>

#include "runtime/device/internal.h"

enum { LARGEST_CLUSTER = 16 };

#define XYZ(size) (size)[0], (size)[1], (size)[2]

static const ptx_launch default_launch = {
    .size = sizeof default_launch, .grid = {1, 1, 1}, .block = {1, 1, 1}, .cluster = {1, 1, 1}};

void ptx_launch_init_sized(ptx_launch *launch, size_t size)
{
    ptx_write_struct(launch, size, &default_launch, sizeof default_launch);
}

static bool within(const uint32_t size[3], uint32_t x, uint32_t y, uint32_t z)
{
    return size[0] && size[1] && size[2] && size[0] <= x && size[1] <= y && size[2] <= z;
}

static bool same(const uint32_t a[3], const uint32_t b[3])
{
    return memcmp(a, b, 3 * sizeof *a) == 0;
}

const uint32_t *ptx_cluster_of(const ptx_entry *entry, const ptx_launch *launch)
{
    bool named = !same(launch->cluster, default_launch.cluster);
    return named || !entry->info.required_cluster[0] ? launch->cluster
                                                     : entry->info.required_cluster;
}

static uint32_t dynamic_shared_limit(const ptx_entry *entry)
{
    return entry->program->device->info.shared_per_block - entry->info.static_shared_bytes;
}

static ptx_status check_block(const ptx_entry *entry, const ptx_launch *launch)
{
    const ptx_entry_info *kernel = &entry->info;
    if (!within(launch->block, 1024, 1024, 64))
        return PTX_FAIL(PTX_ERR_LAUNCH,
                        "the block is %u,%u,%u; each must be from 1 to 1024,1024,64",
                        XYZ(launch->block));
    if (kernel->required_block[0] && !same(launch->block, kernel->required_block))
        return PTX_FAIL(PTX_ERR_LAUNCH, "the block is %u,%u,%u, but the kernel requires %u,%u,%u",
                        XYZ(launch->block), XYZ(kernel->required_block));
    if (ptx_volume(launch->block) > kernel->max_threads)
        return PTX_FAIL(PTX_ERR_LAUNCH,
                        "the block has %" PRIu64 " threads, and the kernel takes at most %u",
                        ptx_volume(launch->block), kernel->max_threads);
    if (launch->shared_bytes > dynamic_shared_limit(entry))
        return PTX_FAIL(PTX_ERR_LAUNCH,
                        "%u bytes of dynamic and %u of static shared memory are more than the %u "
                        "that a block can have on this device",
                        launch->shared_bytes, kernel->static_shared_bytes,
                        entry->program->device->info.shared_per_block);
    return PTX_OK;
}

static ptx_status check_cluster(const ptx_entry *entry, const ptx_launch *launch)
{
    const uint32_t *cluster = ptx_cluster_of(entry, launch);
    const uint32_t *required = entry->info.required_cluster;
    const ptx_device_info *device = &entry->program->device->info;
    if (!within(cluster, LARGEST_CLUSTER, LARGEST_CLUSTER, LARGEST_CLUSTER) ||
        ptx_volume(cluster) > LARGEST_CLUSTER)
        return PTX_FAIL(PTX_ERR_LAUNCH, "the cluster is %u,%u,%u; it must have 1 to %d blocks",
                        XYZ(cluster), LARGEST_CLUSTER);
    if (required[0] && !same(cluster, required))
        return PTX_FAIL(PTX_ERR_LAUNCH, "the cluster is %u,%u,%u, but the kernel requires %u,%u,%u",
                        XYZ(cluster), XYZ(required));
    if (ptx_volume(cluster) > 1 && !device->clusters)
        return PTX_FAIL(PTX_ERR_LAUNCH, "clusters need sm_90, and the device is %s",
                        device->target);
    return PTX_OK;
}

static ptx_status resident_blocks(ptx_entry *entry, const ptx_launch *launch, uint32_t *blocks)
{
    ptx_device *device = entry->program->device;
    uint32_t cluster = (uint32_t)ptx_volume(ptx_cluster_of(entry, launch)), count = 0;
    if (cluster > 1)
        PTX_TRY(device->backend->resident_clusters(entry, launch, &count));
    else
        PTX_TRY(device->backend->occupancy(entry, (uint32_t)ptx_volume(launch->block),
                                           launch->shared_bytes, &count));
    *blocks = count * (cluster > 1 ? cluster : device->info.sm_count);
    return PTX_OK;
}

static ptx_status check_grid(ptx_entry *entry, const ptx_launch *launch)
{
    const uint32_t *grid = launch->grid, *cluster = ptx_cluster_of(entry, launch);
    if (!within(grid, INT32_MAX, 65535, 65535))
        return PTX_FAIL(PTX_ERR_LAUNCH,
                        "the grid is %u,%u,%u; each must be from 1 to 2147483647,65535,65535",
                        XYZ(grid));
    if (grid[0] % cluster[0] || grid[1] % cluster[1] || grid[2] % cluster[2])
        return PTX_FAIL(PTX_ERR_LAUNCH, "the grid %u,%u,%u is no multiple of the cluster %u,%u,%u",
                        XYZ(grid), XYZ(cluster));
    if (!launch->cooperative)
        return PTX_OK;
    uint32_t resident = 0;
    if (entry->program->device->info.cooperative)
        PTX_TRY(resident_blocks(entry, launch, &resident));
    if (ptx_volume(grid) > resident)
        return PTX_FAIL(PTX_ERR_LAUNCH,
                        "a cooperative grid of %" PRIu64 " blocks cannot be resident: the device "
                        "holds %u such blocks at once; launch fewer",
                        ptx_volume(grid), resident);
    return PTX_OK;
}

/* A struct ends in less padding than its largest alignment, which is at most a member's size. */
static bool is_padded_size(const ptx_entry_info *kernel, size_t bytes)
{
    uint32_t largest = 1;
    for (uint32_t i = 0; i < kernel->param_count; i++)
        if (kernel->params[i].bytes > largest)
            largest = kernel->params[i].bytes;
    return bytes > kernel->param_bytes && bytes - kernel->param_bytes < largest;
}

static ptx_status check_launch(ptx_entry *entry, const ptx_launch *launch, size_t bytes)
{
    const ptx_entry_info *kernel = &entry->info;
    if (bytes != kernel->param_bytes && !is_padded_size(kernel, bytes))
        return PTX_FAIL(PTX_ERR_INVALID,
                        "the arguments have %zu bytes, but the kernel's %u parameters have %u",
                        bytes, kernel->param_count, kernel->param_bytes);
    PTX_TRY(check_block(entry, launch));
    PTX_TRY(check_cluster(entry, launch));
    return check_grid(entry, launch);
}

ptx_status ptx_launch_work(ptx_entry *entry, const ptx_launch *launch, const void *args,
                           size_t bytes, ptx_work *work)
{
    *work =
        (ptx_work){.kind = PTX_WORK_LAUNCH, .entry = entry, .launch = default_launch, .args = args};
    PTX_TRY(ptx_read_struct("the launch", &work->launch, sizeof work->launch, launch));
    return ptx_blame(entry->info.name, check_launch(entry, &work->launch, args ? bytes : 0));
}

ptx_status ptx_launch_check(ptx_entry *entry, const ptx_launch *launch)
{
    PTX_NEED(entry);
    PTX_NEED(launch);
    ptx_work work;
    return ptx_blame(__func__, ptx_launch_work(entry, launch, "", entry->info.param_bytes, &work));
}

ptx_status ptx_launch_kernel(ptx_stream *stream, ptx_entry *entry, const ptx_launch *launch,
                             const void *args, size_t bytes)
{
    PTX_NEED(stream);
    PTX_NEED(entry);
    PTX_NEED(launch);
    if (entry->program->device != stream->device)
        return PTX_FAIL(PTX_ERR_INVALID, "%s: %s was loaded on another device than the stream's",
                        __func__, entry->info.name);
    ptx_work work;
    PTX_TRY(ptx_blame(__func__, ptx_launch_work(entry, launch, args, bytes, &work)));
    return ptx_blame(__func__, ptx_stream_submit(stream, &work));
}

ptx_status ptx_entry_occupancy(ptx_entry *entry, uint32_t threads, uint32_t shared_bytes,
                               uint32_t *blocks_per_sm)
{
    PTX_NEED(entry);
    PTX_NEED(blocks_per_sm);
    *blocks_per_sm = 0;
    if (!threads)
        return PTX_FAIL(PTX_ERR_INVALID, "%s: a block needs at least one thread", __func__);
    if (threads > entry->info.max_threads || shared_bytes > dynamic_shared_limit(entry))
        return PTX_OK;
    return ptx_blame(__func__, entry->program->device->backend->occupancy(
                                   entry, threads, shared_bytes, blocks_per_sm));
}

ptx_status ptx_entry_resident_blocks(ptx_entry *entry, const ptx_launch *launch, uint32_t *blocks)
{
    PTX_NEED(entry);
    PTX_NEED(launch);
    PTX_NEED(blocks);
    *blocks = 0;
    ptx_launch shape = default_launch;
    PTX_TRY(ptx_read_struct(__func__, &shape, sizeof shape, launch));
    PTX_TRY(ptx_blame(__func__, check_block(entry, &shape)));
    PTX_TRY(ptx_blame(__func__, check_cluster(entry, &shape)));
    return ptx_blame(__func__, resident_blocks(entry, &shape, blocks));
}
