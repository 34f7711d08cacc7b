/* The order of a graph's nodes and transfers: depth first, so that what a node needs is made just
 * before it. */
#include <stdlib.h>

#include "runtime/plan/plan.h"

typedef struct edge {
    uint32_t job, next; /* edges are numbered from 1 */
} edge;

typedef struct job_state {
    uint32_t first_edge, last_edge; /* to the jobs that must run before it */
    uint32_t waiter;                /* the job that led the walk here */
    enum { UNSEEN, OPEN, DONE } mark;
} job_state;

typedef struct sorter {
    ptx_plan *plan;
    job_state *jobs;
    edge *edges;
    uint32_t nodes, edge_count;
} sorter;

static ptx_status resolve_values(ptx_plan *plan)
{
    const ptx_dag *dag = plan->dag;
    for (ptx_value i = 1; i <= dag_count(dag, DAG_VALUES); i++) {
        const dag_value *v = value_at(dag, i);
        if (!v->writer && (v->kind == VALUE_WRITTEN || v->kind == VALUE_ASSIGNED))
            return PTX_FAIL(PTX_ERR_INVALID, "nothing produces %s; a node must write it",
                            value_name(dag, i));
        const bool stays = v->kind == VALUE_MOVED && v->pool == home_pool(dag, v->source);
        const ptx_value origin = plan->origins[i] = stays ? plan->origins[v->source] : i;
        if (v->is_wanted && value_at(dag, origin)->successor)
            return PTX_FAIL(PTX_ERR_INVALID, "%s is wanted, but %s is assigned over it",
                            value_name(dag, i), value_name(dag, value_at(dag, origin)->successor));
    }
    return PTX_OK;
}

static void add_edge(sorter *s, uint32_t before, uint32_t after)
{
    job_state *job = &s->jobs[after];
    s->edges[++s->edge_count] = (edge){before, 0};
    *(job->first_edge ? &s->edges[job->last_edge].next : &job->first_edge) = s->edge_count;
    job->last_edge = s->edge_count;
}

/* A reader comes after the value's producer, and before what is assigned over the value. */
static void add_reader(sorter *s, uint32_t job, ptx_value value)
{
    const ptx_dag *dag = s->plan->dag;
    const ptx_value origin = s->plan->origins[value];
    const dag_value *v = value_at(dag, origin);
    if (v->kind != VALUE_LEAF)
        add_edge(s, v->writer ? v->writer - 1 : s->nodes + origin - 1, job);
    if (v->successor && value_at(dag, v->successor)->writer - 1 != job)
        add_edge(s, job, value_at(dag, v->successor)->writer - 1);
}

static void add_edges(sorter *s)
{
    const ptx_dag *dag = s->plan->dag;
    for (uint32_t n = 0; n < s->nodes; n++) {
        const dag_arg *args = args_of(dag, node_at(dag, n));
        for (uint32_t i = 0; i < node_at(dag, n)->arg_count; i++)
            if (args[i].kind == ARG_READ)
                add_reader(s, n, args[i].id);
    }
    for (ptx_value i = 1; i <= dag_count(dag, DAG_VALUES); i++) {
        const dag_value *v = value_at(dag, i);
        if (v->kind == VALUE_ASSIGNED)
            add_reader(s, v->writer - 1, v->source);
        else if (v->kind == VALUE_MOVED && s->plan->origins[i] == i)
            add_reader(s, s->nodes + i - 1, v->source);
        if (v->kind != VALUE_MOVED || s->plan->origins[i] != i)
            s->jobs[s->nodes + i - 1].mark = DONE;
    }
}

static void name_job(const sorter *s, uint32_t job, const char *after)
{
    const ptx_dag *dag = s->plan->dag;
    if (job < s->nodes)
        ptx_set_message("%s node %u (%s)%s", ptx_status_message(), job,
                        dag_text(dag, node_at(dag, job)->name), after);
    else
        ptx_set_message("%s the transfer %s%s", ptx_status_message(),
                        value_name(dag, job - s->nodes + 1), after);
}

static ptx_status refuse_cycle(const sorter *s, uint32_t job, uint32_t needed)
{
    ptx_set_message("the graph has a cycle:");
    name_job(s, needed, " must run before");
    for (int named = 0; job != needed && named < 8; job = s->jobs[job].waiter, named++)
        name_job(s, job, ", and that before");
    name_job(s, needed, "");
    return PTX_ERR_INVALID;
}

static ptx_status walk_from(const sorter *s, uint32_t start, job_fn *each)
{
    for (uint32_t job = start; s->jobs[start].mark != DONE;) {
        job_state *here = &s->jobs[job];
        here->mark = OPEN;
        if (!here->first_edge) {
            PTX_TRY(each(s->plan, job));
            here->mark = DONE;
            job = here->waiter;
            continue;
        }
        const uint32_t needed = s->edges[here->first_edge].job;
        here->first_edge = s->edges[here->first_edge].next;
        if (s->jobs[needed].mark == OPEN)
            return refuse_cycle(s, job, needed);
        if (s->jobs[needed].mark == UNSEEN) {
            s->jobs[needed].waiter = job;
            job = needed;
        }
    }
    return PTX_OK;
}

ptx_status ptx_plan_order(ptx_plan *plan, job_fn *each)
{
    PTX_TRY(resolve_values(plan));
    const size_t values = dag_count(plan->dag, DAG_VALUES), nodes = dag_count(plan->dag, DAG_NODES);
    sorter s = {plan, calloc(nodes + values + 1, sizeof *s.jobs),
                calloc(2 * (dag_count(plan->dag, DAG_ARGS) + values) + 1, sizeof *s.edges),
                (uint32_t)nodes, 0};
    ptx_status status = s.jobs && s.edges ? PTX_OK : PTX_OUT_OF_MEMORY();
    if (status == PTX_OK)
        add_edges(&s);
    for (uint32_t job = 0; status == PTX_OK && job < nodes + values; job++)
        status = walk_from(&s, job, each);
    free(s.jobs);
    free(s.edges);
    return status;
}
