/* The quick packing. The top of what is placed is a skyline of level stretches. A stretch that is
 * lower than both its neighbours takes a slab that fits it; if none does, it is raised to the lower
 * neighbour. Such valleys are filled from left to right, so each step is near the last. */
#include <stdlib.h>

#include "runtime/plan/packing.h"

#define NONE UINT32_MAX

/* Indexed by its first section. */
typedef struct stretch {
    uint64_t level;
    uint32_t before, end;
} stretch;

typedef struct skyline {
    const packing *p;
    stretch *stretches;   /* and a wall after the last section */
    uint32_t *first_slab; /* of those that start in a section, or later */
    uint32_t *ends;       /* a tree of minima over the ends of the slabs that are left */
    uint32_t leaves;
} skyline;

static void set_end(const skyline *s, uint32_t index, uint32_t end)
{
    for (uint32_t node = s->leaves + index; node && s->ends[node] != end; node /= 2) {
        s->ends[node] = end;
        end = s->ends[node ^ 1] < end ? s->ends[node ^ 1] : end;
    }
}

/* The first slab from `index` on that is left and ends by `end`. */
static uint32_t next_fitting(const skyline *s, uint32_t index, uint32_t end)
{
    uint32_t node = s->leaves + index;
    while (s->ends[node] > end) {
        while (node & 1)
            node /= 2;
        if (!node++)
            return NONE;
    }
    while (node < s->leaves)
        node = 2 * node + (s->ends[2 * node] > end);
    return node - s->leaves;
}

static slab *choose(const skyline *s, uint32_t at, uint32_t choices)
{
    slab *best = NULL;
    for (uint32_t i = s->first_slab[at];
         choices-- && (i = next_fitting(s, i, s->stretches[at].end)) != NONE; i++) {
        slab *each = &s->p->slabs[i];
        if (!best || each->end - each->first > best->end - best->first)
            best = each;
    }
    return best;
}

static void split(const skyline *s, uint32_t at, uint32_t section)
{
    stretch *whole = &s->stretches[at];
    if (section == at || section == whole->end)
        return;
    s->stretches[section] = (stretch){whole->level, at, whole->end};
    s->stretches[whole->end].before = section;
    whole->end = section;
}

static void join_next(const skyline *s, uint32_t at)
{
    stretch *here = &s->stretches[at];
    here->end = s->stretches[here->end].end;
    s->stretches[here->end].before = at;
}

static void fill(const skyline *s, uint32_t choices)
{
    for (uint32_t at = 0, left = s->p->count; left;) {
        stretch *here = &s->stretches[at];
        const uint64_t before = at ? s->stretches[here->before].level : UINT64_MAX,
                       after = s->stretches[here->end].level;
        slab *chosen;
        if (before <= here->level) {
            at = here->before;
        } else if (after == here->level) {
            join_next(s, at);
        } else if (after < here->level) {
            while (s->stretches[s->stretches[at].end].level < s->stretches[at].level)
                at = s->stretches[at].end;
        } else if ((chosen = choose(s, at, choices))) {
            chosen->trial = here->level;
            split(s, at, chosen->end);
            split(s, at, chosen->first);
            s->stretches[chosen->first].level += chosen->bytes;
            set_end(s, (uint32_t)(chosen - s->p->slabs), NONE);
            left--;
        } else {
            here->level = before < after ? before : after;
        }
    }
}

ptx_status ptx_pack_skyline(packing *p, uint32_t choices)
{
    skyline s = {p, .leaves = 2};
    while (s.leaves <= p->count)
        s.leaves *= 2;
    s.stretches = calloc((size_t)p->sections + 1, sizeof *s.stretches);
    s.first_slab = calloc((size_t)p->sections + 1, sizeof *s.first_slab);
    s.ends = calloc(2 * (size_t)s.leaves, sizeof *s.ends);
    const bool has_memory = s.stretches && s.first_slab && s.ends;
    if (has_memory) {
        for (uint32_t node = 0; node < 2 * s.leaves; node++)
            s.ends[node] = NONE;
        for (uint32_t i = 0, section = 0; i < p->count; i++) {
            set_end(&s, i, p->slabs[i].end);
            while (section <= p->slabs[i].first)
                s.first_slab[section++] = i;
        }
        s.stretches[0].end = p->sections;
        s.stretches[p->sections].level = UINT64_MAX;
        fill(&s, choices);
        ptx_packing_keep(p);
    }
    free(s.stretches);
    free(s.first_slab);
    free(s.ends);
    return has_memory ? PTX_OK : PTX_OUT_OF_MEMORY();
}
