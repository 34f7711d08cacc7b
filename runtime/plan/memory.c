/* A plan's arenas, and its list of steps. */
#include <ptxgen/arena.h>

#include <stdlib.h>

#include "runtime/plan/plan.h"

static ptx_status pack_pool(ptx_plan *plan, uint32_t pool, uint64_t search_steps,
                            ptx_lifetime *lives)
{
    for (size_t i = 1; i <= plan->buffer_count; i++) {
        const plan_buffer *b = &plan->buffers[i];
        const uint64_t bytes = b->pool == pool && !b->is_leaf
                                   ? (b->bytes + ARENA_ALIGN - 1) / ARENA_ALIGN * ARENA_ALIGN
                                   : 0;
        lives[i] = (ptx_lifetime){b->first, b->is_kept ? INT64_MAX : b->last + 1, bytes, 0};
    }
    PTX_TRY(ptx_arena_pack(lives + 1, plan->buffer_count, search_steps, &plan->arena_bytes[pool],
                           NULL));
    for (size_t i = 1; i <= plan->buffer_count; i++)
        plan->buffers[i].offset += lives[i].offset;
    return PTX_OK;
}

static ptx_status add_step(ptx_plan *plan, ptx_plan_action action, uint32_t buffer,
                           ptx_plan_step step)
{
    PTX_TRY(PTX_RESERVE(plan->steps, plan->step_room, plan->step_count + 1));
    step.size = sizeof step;
    step.action = action;
    if (buffer) {
        const plan_buffer *b = &plan->buffers[buffer];
        step.value = step.value ? step.value : b->root;
        step.pool = plan->pools[b->pool];
        step.offset = b->offset;
        step.bytes = b->bytes;
    }
    plan->steps[plan->step_count++] = step;
    return PTX_OK;
}

/* `is_held` says of each buffer whether it has been allocated and not released. */
static ptx_status add_steps_of(ptx_plan *plan, uint32_t index, bool *is_held)
{
    const ptx_dag *dag = plan->dag;
    const plan_task *task = &plan->tasks[index];
    bool is_written;
    for (uint32_t i = 0; i < touch_count(task); i++) {
        const uint32_t id = touched(plan, task, i, &is_written);
        const ptx_value value = task->node && is_written ? args_of(dag, task->node)[i].id : 0;
        if (id && !plan->buffers[id].is_leaf && !is_held[id])
            PTX_TRY(add_step(plan, PTX_PLAN_ALLOCATE, id, (ptx_plan_step){0}));
        if (value && value_at(dag, value)->kind == VALUE_ASSIGNED)
            PTX_TRY(
                add_step(plan, PTX_PLAN_ALIAS, id,
                         (ptx_plan_step){.value = value, .source = value_at(dag, value)->source}));
        is_held[id] = true;
    }
    if (task->node)
        PTX_TRY(add_step(plan, PTX_PLAN_LAUNCH, 0,
                         (ptx_plan_step){.node = (uint32_t)(task->node - node_at(dag, 0)),
                                         .pool = task->node->device}));
    else
        PTX_TRY(
            add_step(plan, PTX_PLAN_COPY, task->to,
                     (ptx_plan_step){.source = plan->buffers[task->from].root,
                                     .source_pool = plan->pools[plan->buffers[task->from].pool]}));
    for (uint32_t i = 0; i < touch_count(task); i++) {
        const uint32_t id = touched(plan, task, i, &is_written);
        if (!id || plan->buffers[id].is_kept || plan->buffers[id].last != index || !is_held[id])
            continue;
        is_held[id] = false;
        PTX_TRY(add_step(plan, PTX_PLAN_DEALLOCATE, id, (ptx_plan_step){0}));
    }
    return PTX_OK;
}

ptx_status ptx_plan_memory(ptx_plan *plan, uint64_t search_steps)
{
    ptx_lifetime *lives = calloc(plan->buffer_count + 2, sizeof *lives);
    bool *is_held = calloc(plan->buffer_count + 1, sizeof *is_held);
    ptx_status status = lives && is_held ? PTX_OK : PTX_OUT_OF_MEMORY();

    for (uint32_t pool = 0; status == PTX_OK && pool < plan->pool_count; pool++)
        status = pack_pool(plan, pool, search_steps, lives);
    for (ptx_value i = 1; status == PTX_OK && i <= dag_count(plan->dag, DAG_VALUES); i++)
        if (plan->origins[i] != i)
            status = add_step(plan, PTX_PLAN_ALIAS, home_buffer(plan, i),
                              (ptx_plan_step){.value = i, .source = plan->origins[i]});
    for (uint32_t i = 0; status == PTX_OK && i < plan->task_count; i++)
        status = add_steps_of(plan, i, is_held);
    free(lives);
    free(is_held);
    return status;
}
