/* Directed graphs, and their dominators by the Semi-NCA method. Nothing recurses. */
#include "flow.h"

void ptx_add_edge(ptx_module *m, digraph *g, uint32_t from, uint32_t to)
{
    if (ptx_heap_reserve(m, &g->edges, g->edge_count, sizeof *g->edges))
        g->edges[g->edge_count++] = (struct edge){from, to};
}

bool ptx_index_edges(ptx_module *m, digraph *g, uint32_t vertex_count)
{
    g->vertex_count = vertex_count;
    if (ptx_failed(m) || !NEW_ARRAY(m, g->starts, vertex_count) ||
        !NEW_ARRAY(m, g->targets, g->edge_count))
        return false;
    for (uint32_t i = 0; i < g->edge_count; i++)
        g->starts[g->edges[i].from]++;
    for (uint32_t v = 0; v < vertex_count; v++)
        g->starts[v + 1] += g->starts[v];
    for (uint32_t i = g->edge_count; i--;)
        g->targets[--g->starts[g->edges[i].from]] = g->edges[i].to;
    return true;
}

bool ptx_reverse_edges(ptx_module *m, const digraph *g, digraph *reversed)
{
    for (uint32_t i = 0; i < g->edge_count; i++)
        ptx_add_edge(m, reversed, g->edges[i].to, g->edges[i].from);
    return ptx_index_edges(m, reversed, g->vertex_count);
}

void ptx_free_digraph(ptx_module *m, digraph *g)
{
    ptx_heap_free(m, g->edges);
    ptx_heap_free(m, g->starts);
    ptx_heap_free(m, g->targets);
}

/* A vertex, by the order in which a depth-first search finds it, from 1. So are its links. */
typedef struct visit {
    uint32_t vertex, parent, tried;
    uint32_t semi, ancestor, least, below; /* `below` is the way back while a path is compressed */
} visit;

static uint32_t search(const digraph *g, uint32_t root, visit *v, uint32_t *number)
{
    uint32_t count = number[root] = 1;
    v[1] = (visit){root, .semi = 1, .least = 1};
    for (uint32_t at = 1; at;) {
        const uint32_t edge = g->starts[v[at].vertex] + v[at].tried++;
        if (edge == g->starts[v[at].vertex + 1]) {
            at = v[at].parent;
        } else if (!number[g->targets[edge]]) {
            number[g->targets[edge]] = ++count;
            v[count] = (visit){g->targets[edge], at, 0, count, at, count, 0};
            at = count;
        }
    }
    return count;
}

/* The least semidominator on the way up from `start`, through vertices numbered above `limit`. */
static uint32_t least_above(visit *v, uint32_t start, uint32_t limit)
{
    uint32_t at = start;
    for (; v[at].ancestor > limit; at = v[at].ancestor)
        v[v[at].ancestor].below = at;
    for (; at != start; at = v[at].below) {
        visit *child = &v[v[at].below];
        child->least = v[at].least < child->least ? v[at].least : child->least;
        child->ancestor = v[at].ancestor;
    }
    return v[start].least;
}

static void build_tree(const digraph *backward, visit *v, const uint32_t *number, uint32_t count,
                       tree_place *tree)
{
    for (uint32_t i = count; i > 1; i--) {
        EACH_TARGET(from, backward, v[i].vertex)
        {
            const uint32_t least = number[*from] ? least_above(v, number[*from], i) : i;
            v[i].semi = least < v[i].semi ? least : v[i].semi;
        }
        v[i].least = v[i].semi;
    }
    for (uint32_t i = 2; i <= count; i++)
        while (v[i].parent > v[i].semi)
            v[i].parent = v[v[i].parent].parent;
    for (uint32_t i = count; i; i--) {
        tree_place *place = &tree[v[i].vertex];
        place->count++;
        place->parent = i > 1 ? v[v[i].parent].vertex : NOWHERE;
        if (i > 1) {
            place->first = 1 + tree[place->parent].count; /* so far, from its parent's */
            tree[place->parent].count += place->count;
        }
    }
    for (uint32_t i = 2; i <= count; i++)
        tree[v[i].vertex].first += tree[tree[v[i].vertex].parent].first;
}

tree_place *ptx_find_dominators(ptx_module *m, const digraph *forward, const digraph *backward,
                                uint32_t root)
{
    visit *visits = NULL;
    uint32_t *number = NULL;
    tree_place *tree = NULL;
    if (NEW_ARRAY(m, visits, forward->vertex_count) &&
        NEW_ARRAY(m, number, forward->vertex_count) && NEW_ARRAY(m, tree, forward->vertex_count))
        build_tree(backward, visits, number, search(forward, root, visits, number), tree);
    ptx_heap_free(m, visits);
    ptx_heap_free(m, number);
    return tree;
}
