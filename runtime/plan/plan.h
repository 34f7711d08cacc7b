/* A plan as data, and the passes that make it. */
#ifndef PTXGEN_RUNTIME_PLAN_PLAN_H
#define PTXGEN_RUNTIME_PLAN_PLAN_H

#include <ptxgen/plan.h>

#include <stdatomic.h>

#include "runtime/plan/dag.h"

enum { ARENA_ALIGN = 256, MOST_LANES = 8, MOST_POOLS = 65 };

/* The memory of a root value in one pool. Buffers are numbered from 1. */
typedef struct plan_buffer {
    ptx_value root;
    uint32_t pool;
    uint32_t sibling;     /* the root's next buffer, in another pool */
    uint32_t first, last; /* the tasks that touch it */
    bool is_leaf, is_kept, is_touched;
    bool is_current; /* while planning: it has the root's latest contents */
    uint64_t offset, bytes;
} plan_buffer;

/* A launch, a call or a copy, in the order of a run. */
typedef struct plan_task {
    const dag_node *node; /* NULL for a copy */
    uint32_t to, from;    /* a copy's buffers */
    uint32_t after_count;
    size_t after[MOST_LANES]; /* the tasks that it waits for, if tasks overlap */
} plan_task;

struct ptx_plan {
    atomic_uint references;
    ptx_dag *dag;
    ptx_device *pools[MOST_POOLS]; /* the host is the first */
    uint64_t arena_bytes[MOST_POOLS];
    uint32_t pool_count;
    bool has_calls;

    ptx_value *origins;    /* by value: itself, or what a transfer within one pool stands for */
    uint32_t *homes;       /* by value: its first buffer */
    uint32_t *arg_buffers; /* by argument of the graph; 0 for one that is passed */
    plan_buffer *buffers;
    plan_task *tasks;
    ptx_plan_step *steps;
    size_t buffer_count, task_count, step_count;
    size_t buffer_room, task_room, step_room;
};

/* The buffers that a task reads or writes; 0 stands for none. */
static inline uint32_t touch_count(const plan_task *task)
{
    return task->node ? task->node->arg_count : 2;
}

static inline uint32_t touched(const ptx_plan *plan, const plan_task *task, uint32_t i,
                               bool *is_written)
{
    *is_written = task->node ? args_of(plan->dag, task->node)[i].kind == ARG_WRITE : i == 1;
    return task->node ? plan->arg_buffers[task->node->first_arg + i] : i ? task->to : task->from;
}

/* Nodes are jobs from 0, and the transfer that makes value v is job node_count + v - 1. */
typedef ptx_status job_fn(ptx_plan *plan, uint32_t job);

/* Sets plan->origins, and hands over the jobs: each after what it needs, else as they were added.
 */
ptx_status ptx_plan_order(ptx_plan *plan, job_fn *each);
/* Makes the buffers and the tasks. */
ptx_status ptx_plan_tasks(ptx_plan *plan);
/* Gives the buffers their offsets, and lists the steps. */
ptx_status ptx_plan_memory(ptx_plan *plan, uint64_t search_steps);
/* Sets what each task waits for. */
ptx_status ptx_plan_overlap(ptx_plan *plan, uint32_t lanes);

/* The pool in which a value is made. */
static inline ptx_device *home_pool(const ptx_dag *dag, ptx_value value)
{
    const dag_value *v = value_at(dag, value);
    return v->kind == VALUE_WRITTEN ? node_at(dag, v->writer - 1)->device : v->pool;
}

static inline uint32_t home_buffer(const ptx_plan *plan, ptx_value value)
{
    return plan->homes[value_at(plan->dag, plan->origins[value])->root];
}

#endif
