/* Which tasks may overlap. Each task joins the end of one of a few lanes, and a clock says how far
 * along each lane a task has to wait. A task waits for the last writer of what it reads, and for
 * all that touched what it writes: that buffer, or an earlier one at the same place in the arena.
 */
#include <stdlib.h>

#include "runtime/plan/plan.h"

typedef struct lane_clock {
    uint32_t tasks[MOST_LANES]; /* numbered from 1 */
} lane_clock;

typedef struct buffer_state {
    lane_clock written, touched;
    uint32_t first_cell, end_cell;
} buffer_state;

/* The arenas are cut into cells wherever a buffer starts or ends. */
typedef struct cut {
    uint64_t place;
    uint32_t pool;
    uint32_t *cell;
} cut;

typedef struct scheduler {
    ptx_plan *plan;
    uint32_t lanes;
    lane_clock tails, exclusive;
    lane_clock *done; /* by task: all that is over once it is */
    buffer_state *buffers;
    uint32_t *tenants; /* by cell: the last buffer there */
} scheduler;

static void merge(lane_clock *into, const lane_clock *other)
{
    for (int lane = 0; lane < MOST_LANES; lane++)
        into->tasks[lane] =
            other->tasks[lane] > into->tasks[lane] ? other->tasks[lane] : into->tasks[lane];
}

static int by_place(const void *left, const void *right)
{
    const cut *a = left, *b = right;
    return a->pool != b->pool ? (a->pool > b->pool) - (a->pool < b->pool)
                              : (a->place > b->place) - (a->place < b->place);
}

static void cut_cells(const scheduler *s, cut *cuts)
{
    size_t count = 0;
    for (size_t i = 1; i <= s->plan->buffer_count; i++) {
        const plan_buffer *b = &s->plan->buffers[i];
        if (b->is_leaf)
            continue;
        cuts[count++] = (cut){b->offset, b->pool, &s->buffers[i].first_cell};
        cuts[count++] = (cut){b->offset + b->bytes, b->pool, &s->buffers[i].end_cell};
    }
    qsort(cuts, count, sizeof *cuts, by_place);
    for (uint32_t i = 0, cell = 0; i < count; i++)
        *cuts[i].cell = cell += i && by_place(&cuts[i - 1], &cuts[i]);
}

static lane_clock needs_of(const scheduler *s, uint32_t index)
{
    const plan_task *task = &s->plan->tasks[index];
    lane_clock needs = task->node && task->node->is_exclusive ? s->exclusive : (lane_clock){{0}};
    for (uint32_t i = 0; i < touch_count(task); i++) {
        bool is_written;
        const uint32_t id = touched(s->plan, task, i, &is_written);
        const buffer_state *b = &s->buffers[id];
        merge(&needs, is_written ? &b->touched : &b->written);
        for (uint32_t cell = b->first_cell;
             cell < b->end_cell && s->plan->buffers[id].first == index; cell++) {
            merge(&needs, &s->buffers[s->tenants[cell]].touched);
            s->tenants[cell] = id;
        }
    }
    return needs;
}

/* A lane whose last task it waits for anyway; else the one that has been still the longest. */
static uint32_t choose_lane(const scheduler *s, const lane_clock *needs)
{
    uint32_t stillest = 0;
    for (uint32_t lane = 0; lane < s->lanes; lane++) {
        if (needs->tasks[lane] == s->tails.tasks[lane])
            return lane;
        stillest = s->tails.tasks[lane] < s->tails.tasks[stillest] ? lane : stillest;
    }
    return stillest;
}

static void schedule(scheduler *s, uint32_t index)
{
    plan_task *task = &s->plan->tasks[index];
    lane_clock needs = needs_of(s, index);
    const uint32_t own = choose_lane(s, &needs);
    merge(&needs, &s->done[s->tails.tasks[own]]);
    for (uint32_t lane = 0; lane < s->lanes; lane++) {
        bool is_implied = !needs.tasks[lane];
        for (uint32_t other = 0; other < s->lanes; other++)
            is_implied |=
                other != lane && s->done[needs.tasks[other]].tasks[lane] >= needs.tasks[lane];
        if (!is_implied)
            task->after[task->after_count++] = needs.tasks[lane] - 1;
    }
    s->tails.tasks[own] = needs.tasks[own] = index + 1;
    s->done[index + 1] = needs;
    if (task->node && task->node->is_exclusive)
        s->exclusive = needs;
    for (uint32_t i = 0; i < touch_count(task); i++) {
        bool is_written;
        const uint32_t id = touched(s->plan, task, i, &is_written);
        if (id)
            merge(&s->buffers[id].touched, &needs);
        if (is_written)
            s->buffers[id].written = needs;
    }
}

ptx_status ptx_plan_overlap(ptx_plan *plan, uint32_t lanes)
{
    scheduler s = {plan, lanes, .done = calloc(plan->task_count + 1, sizeof *s.done),
                   .buffers = calloc(plan->buffer_count + 1, sizeof *s.buffers),
                   .tenants = calloc(2 * plan->buffer_count + 1, sizeof *s.tenants)};
    cut *cuts = calloc(2 * plan->buffer_count + 1, sizeof *cuts);
    const bool has_memory = s.done && s.buffers && s.tenants && cuts;
    if (has_memory)
        cut_cells(&s, cuts);
    for (uint32_t i = 0; has_memory && i < plan->task_count; i++)
        schedule(&s, i);
    free(s.done);
    free(s.buffers);
    free(s.tenants);
    free(cuts);
    return has_memory ? PTX_OK : PTX_OUT_OF_MEMORY();
}
