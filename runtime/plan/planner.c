/* Making a plan, and the cache of plans. A plan's key is its whole graph, which is compared byte
 * for byte: there is no hash that could collide. */
#include <stdlib.h>
#include <string.h>

#include "runtime/plan/plan.h"

struct ptx_planner {
    ptx_planner_options options;
    ptx_plan **plans; /* the most recently used first */
    size_t count, room;
};

static const ptx_planner_options defaults = {sizeof defaults, 0, 64, MOST_LANES};

void ptx_planner_options_init_sized(ptx_planner_options *options, size_t size)
{
    ptx_write_struct(options, size, &defaults, sizeof defaults);
}

ptx_status ptx_planner_new(const ptx_planner_options *options, ptx_planner **planner)
{
    PTX_NEED(planner);
    *planner = NULL;
    ptx_planner_options chosen = defaults;
    PTX_TRY(ptx_read_struct(__func__, &chosen, sizeof chosen, options));
    if (!chosen.lanes || chosen.lanes > MOST_LANES)
        return PTX_FAIL(PTX_ERR_INVALID, "%s: lanes is %u; it must be 1 to %d", __func__,
                        chosen.lanes, MOST_LANES);
    *planner = calloc(1, sizeof **planner);
    if (!*planner)
        return ptx_blame(__func__, PTX_OUT_OF_MEMORY());
    (*planner)->options = chosen;
    return PTX_OK;
}

void ptx_planner_free(ptx_planner *planner)
{
    if (!planner)
        return;
    while (planner->count)
        ptx_plan_free(planner->plans[--planner->count]);
    free(planner->plans);
    free(planner);
}

void ptx_plan_free(ptx_plan *plan)
{
    if (!plan || atomic_fetch_sub(&plan->references, 1) > 1)
        return;
    ptx_dag_free(plan->dag);
    free(plan->origins);
    free(plan->homes);
    free(plan->arg_buffers);
    free(plan->buffers);
    free(plan->tasks);
    free(plan->steps);
    free(plan);
}

static ptx_status run_passes(ptx_plan *plan, const ptx_dag *dag, const ptx_planner_options *options)
{
    plan->dag = ptx_dag_copy(dag);
    if (!plan->dag)
        return PTX_OUT_OF_MEMORY();
    PTX_TRY(ptx_plan_tasks(plan));
    PTX_TRY(ptx_plan_memory(plan, options->search_steps));
    return ptx_plan_overlap(plan, options->lanes);
}

static ptx_status make_plan(const ptx_dag *dag, const ptx_planner_options *options, ptx_plan **plan)
{
    ptx_plan *made = calloc(1, sizeof *made);
    if (!made)
        return PTX_OUT_OF_MEMORY();
    atomic_init(&made->references, 1);
    const ptx_status status = run_passes(made, dag, options);
    if (status == PTX_OK)
        *plan = made;
    else
        ptx_plan_free(made);
    return status;
}

static ptx_status find_plan(ptx_planner *planner, const ptx_dag *dag, ptx_plan **plan)
{
    PTX_TRY(ptx_dag_check(dag));
    if (!planner)
        return make_plan(dag, &defaults, plan);
    size_t place = 0;
    while (place < planner->count && !ptx_dag_equals(planner->plans[place]->dag, dag))
        place++;
    if (place == planner->count) {
        PTX_TRY(ptx_reserve(&planner->plans, &planner->room, place + 1, sizeof(ptx_plan *)));
        PTX_TRY(make_plan(dag, &planner->options, &planner->plans[place]));
        planner->count++;
    }
    *plan = planner->plans[place];
    atomic_fetch_add(&(*plan)->references, 1);
    memmove(planner->plans + 1, planner->plans, place * sizeof(ptx_plan *));
    planner->plans[0] = *plan;
    if (planner->count > planner->options.cached_plans)
        ptx_plan_free(planner->plans[--planner->count]);
    return PTX_OK;
}

ptx_status ptx_planner_plan(ptx_planner *planner, const ptx_dag *dag, ptx_plan **plan)
{
    PTX_NEED(plan);
    *plan = NULL;
    return ptx_blame(__func__, find_plan(planner, dag, plan));
}

size_t ptx_plan_step_count(const ptx_plan *plan)
{
    return plan ? plan->step_count : 0;
}

const ptx_plan_step *ptx_plan_step_at(const ptx_plan *plan, size_t index)
{
    return index < ptx_plan_step_count(plan) ? &plan->steps[index] : NULL;
}

uint64_t ptx_plan_arena_bytes(const ptx_plan *plan, const ptx_device *pool)
{
    for (uint32_t i = 0; plan && i < plan->pool_count; i++)
        if (plan->pools[i] == pool)
            return plan->arena_bytes[i];
    return 0;
}
