/* Queues a launcher's tasks: as one CUDA graph, or one by one. */
#include "runtime/plan/launcher.h"

enum { TO, FROM, BYTES };

static const uint64_t *words(const bound_task *task)
{
    return (const uint64_t *)(const void *)task->args;
}

static ptx_device *pool_of(const ptx_plan *plan, uint32_t buffer)
{
    return plan->pools[plan->buffers[buffer].pool];
}

static ptx_device *device_of(const ptx_plan *plan, const plan_task *task)
{
    return task->node                ? task->node->device
           : pool_of(plan, task->to) ? pool_of(plan, task->to)
                                     : pool_of(plan, task->from);
}

static ptx_status queue_task(const ptx_launcher *l, size_t index, ptx_stream *stream)
{
    const plan_task *planned = &l->plan->tasks[index];
    const bound_task *task = &l->tasks[index];
    const dag_node *node = planned->node;
    const uint64_t *copy = words(task);
    if (node && node->entry)
        return ptx_launch_kernel(stream, node->entry, &task->launch, task->args, node->arg_bytes);
    if (node)
        return ptx_blame(dag_text(l->plan->dag, node->name),
                         node->queue(node->user, stream, words(task)));
    if (!pool_of(l->plan, planned->from))
        return ptx_upload_async(stream, copy[TO], (const void *)(uintptr_t)copy[FROM], copy[BYTES]);
    if (!pool_of(l->plan, planned->to))
        return ptx_download_async(stream, (void *)(uintptr_t)copy[TO], copy[FROM], copy[BYTES]);
    return ptx_copy_peer_async(stream, copy[TO], pool_of(l->plan, planned->from), copy[FROM],
                               copy[BYTES]);
}

/* ---- One by one ---- */

/* Work on another device than the caller's stream goes on that device's own, after all before it.
 */
static ptx_status hand_over(const ptx_launcher *l, ptx_stream **current, ptx_stream *next)
{
    if (*current == next)
        return PTX_OK;
    uint32_t pool = 1;
    while (l->plan->pools[pool] != ptx_stream_device(*current))
        pool++;
    PTX_TRY(ptx_event_record(l->pools[pool].event, *current));
    *current = next;
    return ptx_stream_wait(next, l->pools[pool].event);
}

static ptx_status queue_in_turn(const ptx_launcher *l, ptx_stream *stream)
{
    ptx_stream *current = stream;
    for (size_t i = 0; i < l->plan->task_count; i++) {
        ptx_device *device = device_of(l->plan, &l->plan->tasks[i]);
        if (l->tasks[i].is_skipped)
            continue;
        PTX_TRY(hand_over(
            l, &current, device == ptx_stream_device(stream) ? stream : ptx_device_stream(device)));
        PTX_TRY(queue_task(l, i, current));
    }
    return hand_over(l, &current, stream);
}

/* ---- As a graph, whose node i is task i ---- */

/* An empty copy has a node too, which is off: one byte of the launcher's own. */
static ptx_status record_tasks(ptx_launcher *l, ptx_stream *stream)
{
    for (size_t i = 0; i < l->plan->task_count; i++) {
        const plan_task *planned = &l->plan->tasks[i];
        bound_task *task = &l->tasks[i];
        task->is_stale = !planned->node && task->is_skipped;
        task->is_off = false;
        PTX_TRY(ptx_capture_after(stream, planned->after, planned->after_count));
        if (!task->is_stale)
            PTX_TRY(queue_task(l, i, stream));
        else if (pool_of(l->plan, planned->to))
            PTX_TRY(ptx_upload_async(stream, l->device_byte, l->host_byte, 1));
        else
            PTX_TRY(ptx_download_async(stream, l->host_byte, l->device_byte, 1));
    }
    return PTX_OK;
}

/* On a stream of its own, since the caller's may be one that cannot be captured. */
static ptx_status capture(ptx_launcher *l)
{
    ptx_stream *stream;
    PTX_TRY(ptx_stream_new(l->plan->pools[1], &stream));
    ptx_status status = ptx_capture_begin(stream);
    if (status == PTX_OK)
        status = record_tasks(l, stream);
    if (status == PTX_OK)
        status = ptx_capture_end(stream, &l->graph);
    ptx_stream_free(stream);
    return status;
}

static ptx_status update_graph(ptx_launcher *l)
{
    for (size_t i = 0; i < l->plan->task_count; i++) {
        const dag_node *node = l->plan->tasks[i].node;
        bound_task *task = &l->tasks[i];
        if (task->is_off != task->is_skipped)
            PTX_TRY(ptx_graph_enable(l->graph, i, !task->is_skipped));
        task->is_off = task->is_skipped;
        if (task->is_skipped || !task->is_stale)
            continue;
        PTX_TRY(node ? ptx_graph_set_launch(l->graph, i, &task->launch, task->args, node->arg_bytes)
                     : ptx_graph_set_copy(l->graph, i, words(task)[TO], words(task)[FROM],
                                          words(task)[BYTES]));
        task->is_stale = false;
    }
    l->is_graph_current = true;
    return PTX_OK;
}

static ptx_status run(ptx_launcher *l, ptx_stream *stream)
{
    const ptx_plan *plan = l->plan;
    bool is_known = plan->pool_count == 1, is_captured;
    for (uint32_t i = 1; i < plan->pool_count; i++)
        is_known |= plan->pools[i] == ptx_stream_device(stream);
    if (!is_known)
        return PTX_FAIL(PTX_ERR_INVALID, "the stream is of a device that the plan does not use");
    if (!l->is_resolved)
        PTX_TRY(ptx_launcher_resolve(l));
    PTX_TRY(ptx_stream_is_capturing(stream, &is_captured));
    if (is_captured || !replays(plan))
        return queue_in_turn(l, stream);
    if (!l->graph)
        PTX_TRY(capture(l));
    if (!l->is_graph_current)
        PTX_TRY(update_graph(l));
    return ptx_graph_launch(l->graph, stream);
}

ptx_status ptx_launcher_run(ptx_launcher *launcher, ptx_stream *stream)
{
    PTX_NEED(launcher);
    PTX_NEED(stream);
    return ptx_blame(__func__, run(launcher, stream));
}
