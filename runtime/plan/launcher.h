/* A launcher's insides: launcher.c keeps its memory and bindings, and run.c queues its work. */
#ifndef PTXGEN_RUNTIME_PLAN_LAUNCHER_H
#define PTXGEN_RUNTIME_PLAN_LAUNCHER_H

#include "runtime/plan/plan.h"

typedef struct launcher_pool {
    ptx_devptr arena;
    bool owns_arena;
    ptx_event *event; /* of a device, if there are several */
} launcher_pool;

typedef struct bound_buffer {
    ptx_devptr address;
    uint64_t room;  /* of a leaf */
    uint64_t bytes; /* in this run, less a spare element */
    bool is_bound;
} bound_buffer;

/* A task as the bindings make it. */
typedef struct bound_task {
    ptx_launch launch;
    unsigned char *args; /* of a copy: its destination, source and bytes */
    bool is_skipped;
    bool is_stale, is_off; /* its node in the CUDA graph */
} bound_task;

struct ptx_launcher {
    ptx_plan *plan;
    launcher_pool pools[MOST_POOLS];
    int64_t *dims; /* a real has its bits here */
    bool *is_set;  /* by expression */
    bound_buffer *buffers;
    bound_task *tasks;
    uint64_t *arg_words;
    bool is_resolved;  /* the tasks follow from the bindings as they are */
    bool leaves_moved; /* or changed size, since they were checked for overlap */
    bool is_graph_current;
    ptx_graph *graph;
    ptx_devptr device_byte; /* for the graph's empty copies */
    void *host_byte;
};

static inline bool replays(const ptx_plan *plan)
{
    return plan->task_count && plan->pool_count == 2 && !plan->has_calls;
}

/* Checks the bindings, and works out each task's shape and arguments. */
ptx_status ptx_launcher_resolve(ptx_launcher *l);

#endif
