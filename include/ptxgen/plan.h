/* Plans a graph (dag.h) once, and runs it with no allocation: on a GPU, as one CUDA graph.
 *
 *     ptx_planner_plan(planner, dag, &plan);
 *     ptx_launcher_new(plan, &launcher);
 *     ptx_launcher_bind(launcher, a, device, address, bytes);
 *     ptx_launcher_set(launcher, n, 1000);
 *     ptx_launcher_run(launcher, stream);
 *
 * A plan is constant, and any threads may share it. A planner or a launcher serves one thread at a
 * time. The devices and entries of the graph must outlast its plan's use; the graph need not. */
#ifndef PTXGEN_PLAN_H
#define PTXGEN_PLAN_H

#include "dag.h"

PTX_BEGIN_DECLS

typedef struct ptx_planner ptx_planner; /* a cache of plans */
typedef struct ptx_plan ptx_plan;
typedef struct ptx_launcher ptx_launcher; /* a plan's arenas, its bindings, and its CUDA graph */

/* ---- Plans ---- */

typedef struct ptx_planner_options {
    size_t size;
    uint64_t search_steps; /* for each arena, as in arena.h; default 0, the quick packing */
    uint32_t cached_plans; /* the least recently used one makes room; default 64 */
    uint32_t lanes;        /* independent nodes that may overlap: 1 to 8 (default) */
} ptx_planner_options;

void ptx_planner_options_init_sized(ptx_planner_options *options, size_t size);
#define ptx_planner_options_init(options) ptx_planner_options_init_sized(options, sizeof *(options))

/* `options` may be NULL. Plans can outlast their planner. */
ptx_status ptx_planner_new(const ptx_planner_options *options, ptx_planner **planner);
void ptx_planner_free(ptx_planner *planner);

/* A graph that was built by the same calls as an earlier one gets that one's plan. Free the plan
 * each time. With a NULL planner, it has the default options and nothing is cached. */
ptx_status ptx_planner_plan(ptx_planner *planner, const ptx_dag *dag, ptx_plan **plan);
void ptx_plan_free(ptx_plan *plan);

typedef enum ptx_plan_action {
    PTX_PLAN_ALLOCATE = 0, /* a buffer's place in the arena is its own from here on */
    PTX_PLAN_COPY = 1,
    PTX_PLAN_LAUNCH = 2,
    PTX_PLAN_ALIAS = 3, /* a value is given the memory of another */
    PTX_PLAN_DEALLOCATE = 4
} ptx_plan_action;

/* Owned by the plan. Later versions add fields at the end. */
typedef struct ptx_plan_step {
    size_t size;
    ptx_plan_action action;
    ptx_value value;  /* whose buffer it concerns; 0 for a launch */
    ptx_value source; /* of a copy or an alias */
    uint32_t node;    /* of a launch, counted from 0 */
    ptx_device *pool, *source_pool;
    uint64_t offset, bytes; /* in the pool's arena: the most that the buffer takes */
} ptx_plan_step;

size_t ptx_plan_step_count(const ptx_plan *plan);
const ptx_plan_step *ptx_plan_step_at(const ptx_plan *plan, size_t index); /* NULL past the last */

/* The size of the plan's arena in a pool. */
uint64_t ptx_plan_arena_bytes(const ptx_plan *plan, const ptx_device *pool);

/* The steps, one a line; and the launches and copies with their buffers, for Graphviz. As snprintf
 * does, each returns the whole length and writes what fits. */
size_t ptx_plan_text(const ptx_plan *plan, char *text, size_t size);
size_t ptx_plan_graphviz(const ptx_plan *plan, char *text, size_t size);

/* ---- Running ---- */

/* Allocates the arenas. The launcher keeps the plan alive. */
ptx_status ptx_launcher_new(ptx_plan *plan, ptx_launcher **launcher);

/* Memory of the caller's for one arena, aligned to 256 bytes. This layout is final. */
typedef struct ptx_arena_memory {
    ptx_device *pool;
    ptx_devptr address;
    uint64_t bytes;
} ptx_arena_memory;

/* The same, allocating only the arenas that are not given. */
ptx_status ptx_launcher_new_in(ptx_plan *plan, const ptx_arena_memory *arenas, size_t count,
                               ptx_launcher **launcher);
void ptx_launcher_free(ptx_launcher *launcher);

/* Bindings last until they are changed; one that is refused leaves its leaf or variable unbound. A
 * leaf on the host is pinned or registered memory (device.h). */
ptx_status ptx_launcher_bind(ptx_launcher *launcher, ptx_value leaf, ptx_device *pool,
                             ptx_devptr address, uint64_t bytes);
ptx_status ptx_launcher_set(ptx_launcher *launcher, ptx_dim variable, int64_t value);
ptx_status ptx_launcher_set_real(ptx_launcher *launcher, ptx_dim variable, double value);

/* Queues the plan on a stream of one of its devices; runs of one launcher must not overlap. All is
 * checked before anything is queued. The first run makes a CUDA graph, which later runs update in
 * place. The steps are queued one by one if the stream is being captured, or if the plan has a call
 * or several devices. */
ptx_status ptx_launcher_run(ptx_launcher *launcher, ptx_stream *stream);

/* Where the last run leaves a wanted value, until the next. `bytes` may be NULL. */
ptx_status ptx_launcher_output(const ptx_launcher *launcher, ptx_value value, ptx_devptr *address,
                               uint64_t *bytes);

PTX_END_DECLS

#endif
