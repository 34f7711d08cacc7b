/* Dominators, by the iterative method of Cooper, Harvey and Kennedy. The graph has a vertex for
 * each position: the point before a statement, where the values made since the last one are
 * computed. */
#include "build.h"

#define NONE UINT32_MAX

typedef struct vertex {
    uint32_t successors[2];
    uint32_t order;        /* in which the search finished with it, from 1; 0 if unreachable */
    uint32_t parent;       /* its immediate dominator */
    uint32_t first, count; /* those that it dominates are numbered so */
    uint32_t taken;        /* of those numbers; while searching, its successors that were tried */
} vertex;

struct dominance {
    vertex *vertices;
    uint32_t *finished;
    uint32_t reached;
};

static void link(const ptx_fn *k, vertex *vertices)
{
    for (uint32_t i = 0; i <= k->count; i++) {
        vertices[i] = (vertex){{NONE, NONE}, .parent = NONE};
        if (i == k->count)
            break;
        const step *s = k->statements[i];
        const bool leaves = s->kind == STEP_INSTRUCTION && s->form->effects & PTX_IR_LEAVES;
        if (s->guard || (s->kind != STEP_BRANCH && !leaves))
            vertices[i].successors[0] = i + 1;
        if (s->kind == STEP_BRANCH && s->label->place)
            vertices[i].successors[1] = s->label->place->position + 1;
    }
}

/* Depth first, with `parent` as the way back. That tree is also the first guess at the dominators.
 */
static void search(dominance *d)
{
    vertex *v = d->vertices;
    v[0].parent = 0;
    for (uint32_t at = 0; !v[0].order;) {
        if (v[at].taken == 2) {
            d->finished[d->reached++] = at;
            v[at].order = d->reached;
            at = v[at].parent;
            continue;
        }
        const uint32_t next = v[at].successors[v[at].taken++];
        if (next != NONE && v[next].parent == NONE) {
            v[next].parent = at;
            at = next;
        }
    }
}

static uint32_t common_dominator(const vertex *v, uint32_t a, uint32_t b)
{
    while (a != b) {
        if (v[a].order < v[b].order)
            a = v[a].parent;
        else
            b = v[b].parent;
    }
    return a;
}

static bool refine(const dominance *d)
{
    vertex *v = d->vertices;
    bool changed = false;
    for (uint32_t i = d->reached; i--;) {
        const uint32_t from = d->finished[i];
        for (int edge = 0; edge < 2; edge++) {
            const uint32_t to = v[from].successors[edge];
            if (to == NONE)
                continue;
            const uint32_t parent = common_dominator(v, from, v[to].parent);
            changed |= parent != v[to].parent;
            v[to].parent = parent;
        }
    }
    return changed;
}

static void number(const dominance *d)
{
    vertex *v = d->vertices;
    for (uint32_t i = 0; i < d->reached; i++) {
        vertex *each = &v[d->finished[i]];
        each->count++;
        each->taken = 1;
        if (each != v)
            v[each->parent].count += each->count;
    }
    for (uint32_t i = d->reached - 1; i--;) {
        vertex *each = &v[d->finished[i]], *parent = &v[each->parent];
        each->first = parent->first + parent->taken;
        parent->taken += each->count;
    }
}

dominance *ptx_dominance_new(const ptx_fn *k)
{
    dominance *d = ptx_arena_alloc(k->m, sizeof *d);
    if (!d)
        return NULL;
    d->vertices = ptx_heap_resize(k->m, NULL, (size_t)k->count + 1, sizeof *d->vertices);
    d->finished = ptx_heap_resize(k->m, NULL, (size_t)k->count + 1, sizeof *d->finished);
    if (!d->vertices || !d->finished)
        return NULL;
    link(k, d->vertices);
    search(d);
    while (refine(d))
        continue;
    number(d);
    return d;
}

bool ptx_dominates(const dominance *d, uint32_t definition, uint32_t use)
{
    const vertex *a = &d->vertices[definition], *b = &d->vertices[use];
    return !b->order || (a->order && b->first - a->first < a->count);
}

void ptx_dominance_free(ptx_module *m, dominance *d)
{
    ptx_heap_free(m, d->vertices);
    ptx_heap_free(m, d->finished);
}
