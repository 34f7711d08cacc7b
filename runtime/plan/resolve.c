/* From a launcher's bindings to the shape and arguments of each task, with every check on the way.
 */
#include <inttypes.h>
#include <string.h>

#include "runtime/plan/launcher.h"

static ptx_status size_buffer(ptx_launcher *l, size_t index)
{
    const ptx_dag *dag = l->plan->dag;
    const plan_buffer *planned = &l->plan->buffers[index];
    const dag_value *v = value_at(dag, planned->root);
    const char *name = value_name(dag, planned->root);
    const int64_t count = l->dims[v->count];
    bound_buffer *b = &l->buffers[index];
    if (!b->is_bound)
        return PTX_FAIL(PTX_ERR_INVALID, "the leaf %s is not bound to memory in %s", name,
                        pool_name(v->pool));
    if (count < 0)
        return PTX_FAIL(PTX_ERR_INVALID, "%s has a negative size: %s is %" PRId64, name,
                        ptx_dim_text(dag, v->count).text, count);
    if (planned->is_leaf && (uint64_t)count + v->has_spare > b->room / v->element_bytes)
        return PTX_FAIL(PTX_ERR_INVALID,
                        "the leaf %s needs %" PRIu64
                        " elements of %u bytes, and is bound to %" PRIu64 " bytes",
                        name, (uint64_t)count + v->has_spare, v->element_bytes, b->room);
    l->leaves_moved |= planned->is_leaf && b->bytes < (uint64_t)count * v->element_bytes;
    b->bytes = (uint64_t)count * v->element_bytes;
    return PTX_OK;
}

/* The plan's order knows nothing of memory that two leaves share. */
static ptx_status check_assigned_leaf(const ptx_launcher *l, size_t index)
{
    const ptx_plan *plan = l->plan;
    const bound_buffer *a = &l->buffers[index];
    for (size_t i = 1; i <= plan->buffer_count; i++) {
        const bound_buffer *b = &l->buffers[i];
        if (i != index && plan->buffers[i].is_leaf &&
            plan->buffers[i].pool == plan->buffers[index].pool && a->bytes && b->bytes &&
            a->address < b->address + b->bytes && b->address < a->address + a->bytes)
            return PTX_FAIL(PTX_ERR_INVALID,
                            "the leaf %s is assigned to, and shares memory with the leaf %s",
                            value_name(plan->dag, plan->buffers[index].root),
                            value_name(plan->dag, plan->buffers[i].root));
    }
    return PTX_OK;
}

static void update(bound_task *task, void *to, const void *from, size_t bytes)
{
    task->is_stale |= memcmp(to, from, bytes) != 0;
    memcpy(to, from, bytes);
}

static ptx_status pass_scalar(const ptx_launcher *l, const dag_node *node, const dag_arg *arg,
                              bound_task *task)
{
    const ptx_dag *dag = l->plan->dag;
    const int64_t *value = &l->dims[arg->id];
    if (dim_at(dag, arg->id)->op == DIM_REAL && arg->bytes == sizeof(float)) {
        double real;
        memcpy(&real, value, sizeof real);
        update(task, task->args + arg->offset, &(float){(float)real}, sizeof(float));
        return PTX_OK;
    }
    const int64_t half = arg->bytes < sizeof *value ? INT64_C(1) << (8 * arg->bytes - 1) : 0;
    if (half && (*value < -half || *value >= 2 * half))
        return PTX_FAIL(PTX_ERR_INVALID,
                        "%s is %" PRId64 ", which overflows a parameter of %s that has %u bytes",
                        ptx_dim_text(dag, arg->id).text, *value, dag_text(dag, node->name),
                        arg->bytes);
    update(task, task->args + arg->offset, value, arg->bytes);
    return PTX_OK;
}

static ptx_status resolve_launch(const ptx_launcher *l, const dag_node *node, bound_task *task)
{
    const ptx_dag *dag = l->plan->dag;
    bool writes = false, writes_bytes = false;
    for (uint32_t i = 0; i < node->arg_count; i++) {
        const dag_arg *arg = &args_of(dag, node)[i];
        const bound_buffer *b = &l->buffers[l->plan->arg_buffers[node->first_arg + i]];
        writes |= arg->kind == ARG_WRITE;
        writes_bytes |= arg->kind == ARG_WRITE && b->bytes;
        if (arg->kind == ARG_SCALAR)
            PTX_TRY(pass_scalar(l, node, arg, task));
        else
            update(task, task->args + arg->offset,
                   arg->kind == ARG_BYTES ? (const void *)dag_text(dag, arg->id) : &b->address,
                   arg->bytes);
    }
    task->is_skipped = writes && !writes_bytes;
    ptx_launch launch = node->launch;
    for (int axis = 0; axis < 3; axis++) {
        const int64_t blocks = node->grid[axis] ? l->dims[node->grid[axis]] : launch.grid[axis];
        if (blocks < 0 || blocks > UINT32_MAX)
            return PTX_FAIL(PTX_ERR_INVALID, "the grid of %s %s: %s is %" PRId64,
                            dag_text(dag, node->name), blocks < 0 ? "is negative" : "overflows",
                            ptx_dim_text(dag, node->grid[axis]).text, blocks);
        task->is_skipped |= !blocks;
        launch.grid[axis] = (uint32_t)blocks;
    }
    /* A skipped launch still has a node in the CUDA graph, with the least grid there is. */
    for (int axis = 0; axis < 3 && task->is_skipped && node->entry; axis++) {
        const uint32_t required = ptx_entry_get_info(node->entry)->required_cluster[axis];
        launch.grid[axis] = required ? required : launch.cluster[axis];
    }
    if (node->entry &&
        (!l->graph || memcmp(launch.grid, task->launch.grid, sizeof launch.grid) != 0))
        PTX_TRY(ptx_launch_check(node->entry, &launch));
    update(task, task->launch.grid, launch.grid, sizeof launch.grid);
    return PTX_OK;
}

ptx_status ptx_launcher_resolve(ptx_launcher *l)
{
    const ptx_plan *plan = l->plan;
    const ptx_dag *dag = plan->dag;
    l->is_graph_current = false;
    for (ptx_dim i = 1; i <= dag_count(dag, DAG_DIMS); i++)
        if ((dim_at(dag, i)->op == DIM_VARIABLE || dim_at(dag, i)->op == DIM_REAL) && !l->is_set[i])
            return PTX_FAIL(PTX_ERR_INVALID, "the variable %s is not set",
                            ptx_dim_text(dag, i).text);
    PTX_TRY(ptx_dims_evaluate(dag, l->dims));
    for (size_t i = 1; i <= plan->buffer_count; i++)
        PTX_TRY(size_buffer(l, i));
    for (size_t i = 1; l->leaves_moved && i <= plan->buffer_count; i++)
        if (plan->buffers[i].is_leaf && value_at(dag, plan->buffers[i].root)->successor)
            PTX_TRY(check_assigned_leaf(l, i));
    l->leaves_moved = false;
    for (size_t i = 0; i < plan->task_count; i++) {
        const plan_task *planned = &plan->tasks[i];
        bound_task *task = &l->tasks[i];
        if (planned->node) {
            PTX_TRY(resolve_launch(l, planned->node, task));
            continue;
        }
        const uint64_t copy[] = {l->buffers[planned->to].address, l->buffers[planned->from].address,
                                 l->buffers[planned->from].bytes};
        update(task, task->args, copy, sizeof copy);
        task->is_skipped = !copy[2];
    }
    l->is_resolved = true;
    return PTX_OK;
}
