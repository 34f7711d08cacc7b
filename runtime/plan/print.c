/* A plan as text, and for Graphviz. */
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

#include "runtime/plan/plan.h"

typedef struct printer {
    char *text;
    size_t size, length;
} printer;

PTX_PRINTF(2, 3) static void put(printer *p, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    const bool has_room = p->length < p->size;
    p->length += (size_t)vsnprintf(has_room ? p->text + p->length : NULL,
                                   has_room ? p->size - p->length : 0, format, args);
    va_end(args);
}

static printer begin(char *text, size_t size)
{
    if (text && size)
        *text = 0;
    return (printer){text, text ? size : 0, 0};
}

static void put_launch(printer *p, const ptx_dag *dag, const dag_node *node)
{
    put(p, "launch      %s(", dag_text(dag, node->name));
    for (uint32_t i = 0; i < node->arg_count; i++) {
        const dag_arg *arg = &args_of(dag, node)[i];
        put(p, "%s%s%s", i ? ", " : "", arg->kind == ARG_WRITE ? "out " : "",
            arg->kind == ARG_BYTES    ? "_"
            : arg->kind == ARG_SCALAR ? ptx_dim_text(dag, arg->id).text
                                      : value_name(dag, arg->id));
    }
    put(p, ") on %s\n", pool_name(node->device));
}

size_t ptx_plan_text(const ptx_plan *plan, char *text, size_t size)
{
    printer p = begin(text, size);
    for (size_t i = 0; i < ptx_plan_step_count(plan); i++) {
        const ptx_plan_step *s = &plan->steps[i];
        const char *name = s->value ? value_name(plan->dag, s->value) : "",
                   *pool = pool_name(s->pool);
        if (s->action == PTX_PLAN_ALLOCATE)
            put(&p, "allocate    %s in %s: %" PRIu64 " bytes at %" PRIu64 "\n", name, pool,
                s->bytes, s->offset);
        else if (s->action == PTX_PLAN_COPY)
            put(&p, "copy        %s in %s, from %s in %s\n", name, pool,
                value_name(plan->dag, s->source), pool_name(s->source_pool));
        else if (s->action == PTX_PLAN_ALIAS)
            put(&p, "alias       %s is the memory of %s\n", name, value_name(plan->dag, s->source));
        else if (s->action == PTX_PLAN_DEALLOCATE)
            put(&p, "deallocate  %s in %s\n", name, pool);
        else
            put_launch(&p, plan->dag, node_at(plan->dag, s->node));
    }
    return p.length;
}

static void put_label(printer *p, const char *name)
{
    put(p, "label=\"");
    for (; *name; name++)
        put(p, "%s%c", *name == '"' || *name == '\\' ? "\\" : "", *name);
}

size_t ptx_plan_graphviz(const ptx_plan *plan, char *text, size_t size)
{
    printer p = begin(text, size);
    if (!plan)
        return 0;
    put(&p, "digraph plan {\n");
    for (size_t i = 1; i <= plan->buffer_count; i++) {
        const plan_buffer *b = &plan->buffers[i];
        put(&p, "  b%zu [style=%s, ", i, b->is_kept ? "bold" : "solid");
        put_label(&p, value_name(plan->dag, b->root));
        put(&p, "\\n%s", pool_name(plan->pools[b->pool]));
        if (!b->is_leaf)
            put(&p, " + %" PRIu64, b->offset);
        put(&p, "\"];\n");
    }
    for (size_t t = 0; t < plan->task_count; t++) {
        const plan_task *task = &plan->tasks[t];
        put(&p, "  t%zu [shape=box, ", t);
        put_label(&p, task->node ? dag_text(plan->dag, task->node->name) : "copy");
        put(&p, "\"];\n");
        for (uint32_t i = 0; i < touch_count(task); i++) {
            bool is_written;
            const uint32_t id = touched(plan, task, i, &is_written);
            if (is_written)
                put(&p, "  t%zu -> b%u;\n", t, id);
            else if (id)
                put(&p, "  b%u -> t%zu;\n", id, t);
        }
        for (uint32_t i = 0; i < task->after_count; i++)
            put(&p, "  t%zu -> t%zu [style=dashed];\n", task->after[i], t);
    }
    put(&p, "}\n");
    return p.length;
}
