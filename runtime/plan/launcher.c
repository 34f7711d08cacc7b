/* A launcher's memory and bindings. */
#include "runtime/plan/launcher.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static size_t words_of(const plan_task *task)
{
    return task->node ? (task->node->arg_bytes + 7) / 8 : 3;
}

static ptx_status open_pool(ptx_launcher *l, uint32_t index, const ptx_arena_memory *given,
                            size_t count)
{
    const ptx_plan *plan = l->plan;
    launcher_pool *pool = &l->pools[index];
    ptx_device *device = plan->pools[index];
    const uint64_t bytes = plan->arena_bytes[index];
    if (device && plan->pool_count > 2)
        PTX_TRY(ptx_event_new(device, false, &pool->event));
    for (; count; given++, count--) {
        if (given->pool != device)
            continue;
        if (given->bytes < bytes || given->address % ARENA_ALIGN || (bytes && !given->address))
            return PTX_FAIL(PTX_ERR_INVALID,
                            "the arena in %s needs %" PRIu64 " bytes, aligned to %d",
                            pool_name(device), bytes, ARENA_ALIGN);
        pool->arena = given->address;
        return PTX_OK;
    }
    void *host = NULL;
    if (bytes)
        PTX_TRY(device ? ptx_alloc(device, bytes, &pool->arena)
                       : ptx_alloc_host(plan->pools[1], bytes, &host, &pool->arena));
    pool->owns_arena = bytes != 0;
    return PTX_OK;
}

static ptx_status set_up(ptx_launcher *l, const ptx_arena_memory *arenas, size_t count)
{
    const ptx_plan *plan = l->plan;
    size_t words = 0;
    for (size_t i = 0; i < plan->task_count; i++)
        words += words_of(&plan->tasks[i]);
    l->dims = calloc(dag_count(plan->dag, DAG_DIMS) + 1, sizeof *l->dims);
    l->is_set = calloc(dag_count(plan->dag, DAG_DIMS) + 1, sizeof *l->is_set);
    l->buffers = calloc(plan->buffer_count + 1, sizeof *l->buffers);
    l->tasks = calloc(plan->task_count + 1, sizeof *l->tasks);
    uint64_t *next = l->arg_words = calloc(words + 1, sizeof *l->arg_words);
    if (!l->dims || !l->is_set || !l->buffers || !l->tasks || !l->arg_words)
        return PTX_OUT_OF_MEMORY();
    for (size_t i = 0; i < plan->task_count; next += words_of(&plan->tasks[i++])) {
        l->tasks[i].args = (unsigned char *)next;
        if (plan->tasks[i].node)
            l->tasks[i].launch = plan->tasks[i].node->launch;
    }
    for (uint32_t i = 0; i < plan->pool_count; i++)
        PTX_TRY(open_pool(l, i, arenas, count));
    for (size_t i = 0; replays(plan) && i < plan->task_count && !l->host_byte; i++) {
        if (plan->tasks[i].node)
            continue;
        PTX_TRY(ptx_alloc(plan->pools[1], 1, &l->device_byte));
        PTX_TRY(ptx_alloc_host(plan->pools[1], 1, &l->host_byte, NULL));
    }
    for (size_t i = 1; i <= plan->buffer_count; i++)
        if (!plan->buffers[i].is_leaf)
            l->buffers[i] = (bound_buffer){
                l->pools[plan->buffers[i].pool].arena + plan->buffers[i].offset, .is_bound = true};
    return PTX_OK;
}

ptx_status ptx_launcher_new_in(ptx_plan *plan, const ptx_arena_memory *arenas, size_t count,
                               ptx_launcher **launcher)
{
    PTX_NEED(launcher);
    *launcher = NULL;
    PTX_NEED(plan);
    if (count)
        PTX_NEED(arenas);
    ptx_launcher *made = calloc(1, sizeof *made);
    if (!made)
        return ptx_blame("ptx_launcher_new", PTX_OUT_OF_MEMORY());
    atomic_fetch_add(&plan->references, 1);
    made->plan = plan;
    const ptx_status status = set_up(made, arenas, count);
    if (status == PTX_OK)
        *launcher = made;
    else
        ptx_launcher_free(made);
    return ptx_blame("ptx_launcher_new", status);
}

ptx_status ptx_launcher_new(ptx_plan *plan, ptx_launcher **launcher)
{
    return ptx_launcher_new_in(plan, NULL, 0, launcher);
}

void ptx_launcher_free(ptx_launcher *launcher)
{
    if (!launcher)
        return;
    ptx_graph_free(launcher->graph);
    ptx_free(launcher->plan->pools[1], launcher->device_byte);
    ptx_free_host(launcher->plan->pools[1], launcher->host_byte);
    for (uint32_t i = 0; i < launcher->plan->pool_count; i++) {
        const launcher_pool *pool = &launcher->pools[i];
        ptx_event_free(pool->event);
        if (pool->owns_arena && i)
            ptx_free(launcher->plan->pools[i], pool->arena);
        else if (pool->owns_arena)
            ptx_free_host(launcher->plan->pools[1], (void *)(uintptr_t)pool->arena);
    }
    ptx_plan_free(launcher->plan);
    free(launcher->dims);
    free(launcher->is_set);
    free(launcher->buffers);
    free(launcher->tasks);
    free(launcher->arg_words);
    free(launcher);
}

static const dag_value *find_value(const ptx_launcher *l, ptx_value value)
{
    return value && value <= dag_count(l->plan->dag, DAG_VALUES) ? value_at(l->plan->dag, value)
                                                                 : NULL;
}

ptx_status ptx_launcher_bind(ptx_launcher *launcher, ptx_value leaf, ptx_device *pool,
                             ptx_devptr address, uint64_t bytes)
{
    PTX_NEED(launcher);
    const dag_value *v = find_value(launcher, leaf);
    if (!v || v->kind != VALUE_LEAF)
        return PTX_FAIL(PTX_ERR_INVALID, "%s: value %u is no leaf of the plan", __func__, leaf);
    bound_buffer *b = &launcher->buffers[launcher->plan->homes[leaf]];
    if (pool == v->pool && b->is_bound && b->address == address && b->room == bytes)
        return PTX_OK;
    *b = (bound_buffer){address, address ? bytes : 0, .is_bound = pool == v->pool};
    launcher->is_resolved = false;
    launcher->leaves_moved = true;
    if (b->is_bound)
        return PTX_OK;
    return PTX_FAIL(
        PTX_ERR_INVALID,
        "%s: the leaf %s was planned in %s, and has moved to another pool, %s; plan again",
        __func__, value_name(launcher->plan->dag, leaf), pool_name(v->pool), pool_name(pool));
}

static ptx_status set_variable(const char *call, ptx_launcher *l, ptx_dim variable, uint32_t op,
                               int64_t value)
{
    const ptx_dag *dag = l->plan->dag;
    const dag_dim *dim =
        variable && variable <= dag_count(dag, DAG_DIMS) ? dim_at(dag, variable) : NULL;
    if (!dim || dim->op != op)
        return PTX_FAIL(PTX_ERR_INVALID, "%s: expression %u is no %s variable of the plan", call,
                        variable, op == DIM_REAL ? "real" : "integer");
    l->is_resolved &= l->is_set[variable] && l->dims[variable] == value;
    l->dims[variable] = value;
    l->is_set[variable] = op == DIM_REAL || (value >= 0 && value <= dim->high);
    if (l->is_set[variable])
        return PTX_OK;
    return PTX_FAIL(PTX_ERR_LIMIT,
                    "%s: %s is %" PRId64 ", and the plan serves 0 to its maximum, %" PRId64, call,
                    dag_text(dag, dim->name), value, dim->high);
}

ptx_status ptx_launcher_set(ptx_launcher *launcher, ptx_dim variable, int64_t value)
{
    PTX_NEED(launcher);
    return set_variable(__func__, launcher, variable, DIM_VARIABLE, value);
}

ptx_status ptx_launcher_set_real(ptx_launcher *launcher, ptx_dim variable, double value)
{
    PTX_NEED(launcher);
    int64_t bits;
    memcpy(&bits, &value, sizeof bits);
    return set_variable(__func__, launcher, variable, DIM_REAL, bits);
}

ptx_status ptx_launcher_output(const ptx_launcher *launcher, ptx_value value, ptx_devptr *address,
                               uint64_t *bytes)
{
    PTX_NEED(launcher);
    PTX_NEED(address);
    const dag_value *v = find_value(launcher, value);
    if (!v || !v->is_wanted)
        return PTX_FAIL(PTX_ERR_INVALID, "%s: %s is not kept; ask for it with ptx_dag_want",
                        __func__, v ? value_name(launcher->plan->dag, value) : "that value");
    const bound_buffer *b = &launcher->buffers[home_buffer(launcher->plan, value)];
    *address = b->address;
    if (bytes)
        *bytes = b->bytes;
    return PTX_OK;
}
