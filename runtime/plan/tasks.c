/* From nodes and transfers to tasks on buffers. A root value has one buffer in each pool where it
 * is used, and a copy is made when the one that is needed is not current. So chained assignments in
 * another pool share one copy of their leaf, which goes home at the end. */
#include <inttypes.h>
#include <stdlib.h>

#include "runtime/plan/plan.h"

#define MOST_BUFFER_BYTES (UINT64_C(1) << 48)

static ptx_status find_pool(ptx_plan *plan, ptx_device *device, uint32_t *pool)
{
    for (*pool = 0; *pool < plan->pool_count; ++*pool)
        if (plan->pools[*pool] == device)
            return PTX_OK;
    if (*pool == MOST_POOLS)
        return PTX_FAIL(PTX_ERR_LIMIT, "a graph has at most %d devices", MOST_POOLS - 1);
    plan->pools[plan->pool_count++] = device;
    return PTX_OK;
}

static ptx_status add_buffer(ptx_plan *plan, ptx_value root, uint32_t pool, uint32_t *buffer)
{
    const dag_value *v = value_at(plan->dag, root);
    const int64_t most = dim_at(plan->dag, v->count)->high;
    const uint64_t elements = (most > 0 ? (uint64_t)most : 0) + v->has_spare;
    const uint32_t home = plan->homes[root];
    const bool is_leaf = v->kind == VALUE_LEAF && !home;
    if (!is_leaf && elements > MOST_BUFFER_BYTES / v->element_bytes)
        return PTX_FAIL(PTX_ERR_LIMIT, "the size of %s, %s, overflows 2^48 bytes at its largest",
                        value_name(plan->dag, root), ptx_dim_text(plan->dag, v->count).text);
    PTX_TRY(PTX_RESERVE(plan->buffers, plan->buffer_room, plan->buffer_count + 2));
    *buffer = (uint32_t)++plan->buffer_count;
    plan->buffers[*buffer] = (plan_buffer){root,
                                           pool,
                                           home ? plan->buffers[home].sibling : 0,
                                           .is_leaf = is_leaf,
                                           .is_current = is_leaf,
                                           .bytes = is_leaf ? 0 : elements * v->element_bytes};
    *(home ? &plan->buffers[home].sibling : &plan->homes[root]) = *buffer;
    return PTX_OK;
}

static ptx_status buffer_in(ptx_plan *plan, ptx_value value, ptx_device *device, uint32_t *buffer)
{
    const ptx_value root = value_at(plan->dag, plan->origins[value])->root;
    uint32_t pool;
    if (!plan->homes[root]) {
        PTX_TRY(find_pool(plan, home_pool(plan->dag, root), &pool));
        PTX_TRY(add_buffer(plan, root, pool, buffer));
    }
    PTX_TRY(find_pool(plan, device, &pool));
    for (*buffer = plan->homes[root]; *buffer; *buffer = plan->buffers[*buffer].sibling)
        if (plan->buffers[*buffer].pool == pool)
            return PTX_OK;
    return add_buffer(plan, root, pool, buffer);
}

static ptx_status add_task(ptx_plan *plan, plan_task task)
{
    PTX_TRY(PTX_RESERVE(plan->tasks, plan->task_room, plan->task_count + 1));
    for (uint32_t i = 0; i < touch_count(&task); i++) {
        bool is_written;
        const uint32_t id = touched(plan, &task, i, &is_written);
        if (!id)
            continue;
        plan_buffer *b = &plan->buffers[id];
        b->last = (uint32_t)plan->task_count;
        b->first = b->is_touched ? b->first : b->last;
        b->is_touched = true;
        for (uint32_t other = plan->homes[b->root]; task.node && is_written && other;
             other = plan->buffers[other].sibling)
            plan->buffers[other].is_current = false;
        b->is_current |= is_written;
    }
    plan->tasks[plan->task_count++] = task;
    return PTX_OK;
}

/* A buffer of the value in that pool, with its latest contents. */
static ptx_status bring(ptx_plan *plan, ptx_value value, ptx_device *device, uint32_t *buffer)
{
    PTX_TRY(buffer_in(plan, value, device, buffer));
    uint32_t from = home_buffer(plan, value);
    while (!plan->buffers[from].is_current)
        from = plan->buffers[from].sibling;
    return plan->buffers[*buffer].is_current
               ? PTX_OK
               : add_task(plan, (plan_task){.to = *buffer, .from = from});
}

static ptx_status add_job(ptx_plan *plan, uint32_t job)
{
    const ptx_dag *dag = plan->dag;
    uint32_t from, to;
    if (job >= dag_count(dag, DAG_NODES)) {
        const ptx_value value = job - dag_count(dag, DAG_NODES) + 1,
                        source = value_at(dag, value)->source;
        PTX_TRY(bring(plan, source, home_pool(dag, source), &from));
        PTX_TRY(buffer_in(plan, value, home_pool(dag, value), &to));
        return add_task(plan, (plan_task){.to = to, .from = from});
    }
    const dag_node *node = node_at(dag, job);
    plan->has_calls |= !node->entry;
    PTX_TRY(find_pool(plan, node->device, &to));
    for (uint32_t i = 0; i < node->arg_count; i++) {
        const dag_arg *arg = &args_of(dag, node)[i];
        if (arg->kind > ARG_WRITE)
            continue;
        const bool is_new = arg->kind == ARG_WRITE && value_at(dag, arg->id)->kind == VALUE_WRITTEN;
        PTX_TRY((is_new ? buffer_in : bring)(plan, arg->id, node->device,
                                             &plan->arg_buffers[node->first_arg + i]));
    }
    return add_task(plan, (plan_task){.node = node});
}

ptx_status ptx_plan_tasks(ptx_plan *plan)
{
    const ptx_dag *dag = plan->dag;
    const uint32_t values = dag_count(dag, DAG_VALUES);
    plan->pool_count = 1;
    plan->origins = calloc(values + 1, sizeof *plan->origins);
    plan->homes = calloc(values + 1, sizeof *plan->homes);
    plan->arg_buffers = calloc(dag_count(dag, DAG_ARGS) + 1, sizeof *plan->arg_buffers);
    if (!plan->origins || !plan->homes || !plan->arg_buffers)
        return PTX_OUT_OF_MEMORY();
    PTX_TRY(ptx_plan_order(plan, add_job));
    for (ptx_value i = 1; i <= values; i++) {
        const dag_value *v = value_at(dag, i);
        uint32_t home;
        if (v->kind != VALUE_LEAF && !v->is_wanted)
            continue;
        PTX_TRY(bring(plan, i, home_pool(dag, i), &home));
        plan->buffers[home].is_kept = true;
    }
    return PTX_OK;
}
