/* Replaying a captured graph, and changing its nodes. */
#include <stdlib.h>
#include <string.h>

#include "runtime/device/internal.h"

ptx_status ptx_graph_launch(ptx_graph *graph, ptx_stream *stream)
{
    bool capturing;
    PTX_NEED(graph);
    PTX_NEED(stream);
    if (stream->device != graph->device)
        return PTX_FAIL(PTX_ERR_INVALID, "%s: the graph and the stream are of different devices",
                        __func__);
    PTX_TRY(ptx_stream_is_capturing(stream, &capturing));
    if (capturing)
        return PTX_FAIL(PTX_ERR_UNSUPPORTED,
                        "%s: the stream is being captured; queue the graph's work itself",
                        __func__);
    return ptx_blame(__func__, graph->device->backend->graph_launch(graph, stream));
}

void ptx_graph_free(ptx_graph *graph)
{
    if (!graph)
        return;
    if (graph->device->backend->graph_destroy)
        graph->device->backend->graph_destroy(graph);
    for (size_t n = 0; n < graph->node_count; n++) {
        free(graph->nodes[n].args);
        free(graph->nodes[n].after.nodes);
    }
    free(graph->nodes);
    free(graph);
}

void *ptx_graph_native(const ptx_graph *graph)
{
    return graph ? graph->native : NULL;
}

static ptx_status find_node(ptx_graph *graph, size_t number, ptx_graph_node **node)
{
    if (!graph || number >= graph->node_count)
        return PTX_FAIL(PTX_ERR_INVALID, "the graph has no node %zu", number);
    *node = &graph->nodes[number];
    return PTX_OK;
}

static ptx_status update(ptx_graph *graph, ptx_graph_node *node, const ptx_work *work)
{
    if (graph->device->backend->graph_update)
        PTX_TRY(graph->device->backend->graph_update(graph, node, work));
    if (node->args)
        memcpy(node->args, work->args, work->entry->info.param_bytes);
    node->work = *work;
    node->work.args = node->args;
    return PTX_OK;
}

static ptx_status set_launch(ptx_graph *graph, size_t number, const ptx_launch *launch,
                             const void *args, size_t bytes)
{
    ptx_graph_node *node;
    PTX_TRY(find_node(graph, number, &node));
    if (node->work.kind != PTX_WORK_LAUNCH)
        return PTX_FAIL(PTX_ERR_INVALID, "node %zu is no launch", number);
    ptx_work work;
    PTX_TRY(ptx_launch_work(node->work.entry, launch, args, bytes, &work));
    const ptx_launch *old = &node->work.launch;
    if (memcmp(old->cluster, work.launch.cluster, sizeof old->cluster) != 0 ||
        old->cooperative != work.launch.cooperative || old->dependent != work.launch.dependent)
        return PTX_FAIL(PTX_ERR_UNSUPPORTED,
                        "node %zu cannot change its cluster or its flags; capture it again",
                        number);
    return update(graph, node, &work);
}

ptx_status ptx_graph_set_launch(ptx_graph *graph, size_t node, const ptx_launch *launch,
                                const void *args, size_t bytes)
{
    PTX_NEED(launch);
    return ptx_blame(__func__, set_launch(graph, node, launch, args, bytes));
}

ptx_status ptx_graph_set_copy(ptx_graph *graph, size_t node, ptx_devptr to, ptx_devptr from,
                              uint64_t bytes)
{
    ptx_graph_node *found;
    PTX_TRY(ptx_blame(__func__, find_node(graph, node, &found)));
    ptx_work work = found->work;
    if (work.kind != PTX_WORK_UPLOAD && work.kind != PTX_WORK_DOWNLOAD &&
        work.kind != PTX_WORK_COPY)
        return PTX_FAIL(PTX_ERR_INVALID, "%s: node %zu is no copy", __func__, node);
    if (!to || !from || !bytes)
        return PTX_FAIL(PTX_ERR_INVALID, "%s: a copy cannot be empty; use ptx_graph_enable",
                        __func__);
    work.to = to;
    work.from = from;
    work.bytes = bytes;
    return ptx_blame(__func__, update(graph, found, &work));
}

ptx_status ptx_graph_enable(ptx_graph *graph, size_t node, bool enabled)
{
    ptx_graph_node *found;
    PTX_TRY(ptx_blame(__func__, find_node(graph, node, &found)));
    if (found->enabled != enabled && graph->device->backend->graph_enable)
        PTX_TRY(ptx_blame(__func__, graph->device->backend->graph_enable(graph, found, enabled)));
    found->enabled = enabled;
    return PTX_OK;
}
