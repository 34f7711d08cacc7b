/* The search for a packing under a ceiling, depth first, on the skyline of skyline.c.
 *
 * At a valley it tries each slab as the leftmost one to lie there, and then none. A branch ends
 * when a section has no room for the slabs that it still has to take. Runs of sections that no slab
 * joins are solved apart. Short tries with shuffled preferences take turns, as one long one would
 * drown in an early mistake. */

#include <stdlib.h>
#include <string.h>

#include "runtime/plan/packing.h"

enum {
    MOST_SLABS = 2048, /* the recursion goes three times as deep */
    STEPS_PER_SLAB = 8 /* in one try */
};

#define UNPLACED UINT64_MAX

typedef struct section {
    uint64_t level, load; /* the load is of the slabs that are left */
    uint32_t crossings;   /* of those, how many go on into the next section */
    uint32_t first_slab;
} section;

/* What undoes a move: a stretch's old level, or with no stretch the placing of a slab. */
typedef struct change {
    uint32_t first, end;
    uint64_t level;
} change;

typedef struct search {
    packing *p;
    section *sections;
    uint32_t *merit; /* of each slab: the greater is tried first */
    change *trail;
    size_t trail_length;
    uint64_t ceiling, steps, random;
} search;

typedef struct span {
    uint32_t first, end;
} span;

static void set_level(search *s, span at, uint64_t level)
{
    s->trail[s->trail_length++] = (change){at.first, at.end, s->sections[at.first].level};
    for (uint32_t i = at.first; i < at.end; i++)
        s->sections[i].level = level;
}

static void count_slab(search *s, const slab *b, int sign)
{
    for (uint32_t i = b->first; i < b->end; i++) {
        s->sections[i].load += (uint64_t)sign * b->bytes;
        s->sections[i].crossings += (uint32_t)sign * (i + 1 < b->end);
    }
}

static void undo_to(search *s, size_t length)
{
    while (s->trail_length > length) {
        const change *c = &s->trail[--s->trail_length];
        for (uint32_t i = c->first; i < c->end; i++)
            s->sections[i].level = c->level;
        if (!c->end) {
            s->p->slabs[c->first].trial = UNPLACED;
            count_slab(s, &s->p->slabs[c->first], 1);
        }
    }
}

static void place(search *s, uint32_t index, uint64_t level)
{
    slab *b = &s->p->slabs[index];
    b->trial = level;
    count_slab(s, b, -1);
    s->trail[s->trail_length++] = (change){index, 0, 0};
    set_level(s, (span){b->first, b->end}, level + b->bytes);
}

static uint64_t slack_of(const search *s, span at)
{
    uint64_t load = 0;
    for (uint32_t i = at.first; i < at.end; i++)
        load = s->sections[i].load > load ? s->sections[i].load : load;
    return s->ceiling - s->sections[at.first].level - load;
}

/* The one with the least room to spare. */
static span tightest_valley(const search *s, span run)
{
    span best = run;
    uint64_t least = UINT64_MAX;
    for (span at = {run.first, run.first}; (at.first = at.end) < run.end;) {
        const uint64_t level = s->sections[at.first].level;
        while (at.end < run.end && s->sections[at.end].level == level)
            at.end++;
        if ((at.first > run.first && s->sections[at.first - 1].level < level) ||
            (at.end < run.end && s->sections[at.end].level < level))
            continue;
        const uint64_t slack = slack_of(s, at);
        if (slack < least) {
            least = slack;
            best = at;
        }
    }
    return best;
}

static bool solve(search *s, span whole);

static uint64_t lower(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

/* The best slab of the valley that starts in this section and has a merit below `bound`. */
static uint32_t next_candidate(const search *s, uint32_t start, uint32_t end, uint32_t bound)
{
    uint32_t best = UINT32_MAX;
    for (uint32_t i = s->sections[start].first_slab; i < s->sections[start + 1].first_slab; i++) {
        const slab *b = &s->p->slabs[i];
        if (b->trial == UNPLACED && b->end <= end && s->merit[i] < bound &&
            (best == UINT32_MAX || s->merit[i] > s->merit[best]))
            best = i;
    }
    return best;
}

static bool solve_run(search *s, span run)
{
    if (!s->steps)
        return false;
    s->steps--;
    const span valley = tightest_valley(s, run);
    const uint64_t level = s->sections[valley.first].level;
    const uint64_t before =
        valley.first > run.first ? s->sections[valley.first - 1].level : UINT64_MAX;
    const size_t mark = s->trail_length;
    uint64_t room = UINT64_MAX; /* the level to which the part on the left may rise */
    for (uint32_t start = valley.first; start < valley.end && room > level && s->steps; start++) {
        for (uint32_t i, bound = UINT32_MAX;
             s->steps && (i = next_candidate(s, start, valley.end, bound)) != UINT32_MAX;
             bound = s->merit[i]) {
            const uint64_t raised = lower(before, level + s->p->slabs[i].bytes);
            if (raised > room)
                continue;
            if (start > valley.first)
                set_level(s, (span){valley.first, start}, raised);
            place(s, i, level);
            if (solve(s, run))
                return true;
            undo_to(s, mark);
        }
        room = lower(room, s->ceiling - s->sections[start].load);
    }
    const uint64_t raised =
        lower(before, valley.end < run.end ? s->sections[valley.end].level : UINT64_MAX);
    if (raised > room || !s->steps)
        return false;
    set_level(s, valley, raised);
    if (solve_run(s, run))
        return true;
    undo_to(s, mark);
    return false;
}

static bool solve(search *s, span whole)
{
    for (span run = {whole.first, whole.first}; (run.first = run.end) < whole.end;) {
        while (s->sections[run.end++].crossings)
            continue;
        if (s->sections[run.first].load && !solve_run(s, run))
            return false;
    }
    return true;
}

static double next_fraction(search *s)
{
    s->random = s->random * 6364136223846793005U + 1442695040888963407U;
    return (double)(s->random >> 11) * 0x1p-53;
}

/* A merit is a weight, above the slab's index so that no two are equal. */
static void shuffle_merits(search *s)
{
    const int kind = (int)(next_fraction(s) * 3);
    const double noise = next_fraction(s) * 2;
    for (uint32_t i = 0; i < s->p->count; i++) {
        const slab *b = &s->p->slabs[i];
        const double length = b->end - b->first, size = (double)b->bytes;
        const float weight = (float)((kind == 0   ? length * size
                                      : kind == 1 ? length
                                                  : size) *
                                     (1 + noise * next_fraction(s)));
        memcpy(&s->merit[i], &weight, sizeof weight);
        s->merit[i] = s->merit[i] / MOST_SLABS * MOST_SLABS + i % MOST_SLABS;
    }
}

static void begin_try(search *s)
{
    packing *p = s->p;
    ptx_packing_mirror(p);
    memset(s->sections, 0, (p->sections + 1) * sizeof *s->sections);
    for (uint32_t i = 0; i < p->count; i++) {
        p->slabs[i].trial = UNPLACED;
        count_slab(s, &p->slabs[i], 1);
        s->sections[p->slabs[i].first + 1].first_slab = i + 1;
    }
    s->trail_length = 0;
    shuffle_merits(s);
}

/* Every other try aims at the least height; the rest at somewhere between that and the best so far.
 */
static void run_tries(search *s, uint64_t steps)
{
    packing *p = s->p;
    for (uint64_t number = 0; steps && p->height > p->least; number++) {
        const uint64_t allowed = s->steps = lower(steps, STEPS_PER_SLAB * (uint64_t)p->count);
        s->ceiling =
            p->least +
            (number % 2 ? (uint64_t)(next_fraction(s) * (double)(p->height - p->least - 1)) : 0);
        begin_try(s);
        if (solve(s, (span){0, p->sections}))
            ptx_packing_keep(p);
        steps -= lower(steps, allowed - s->steps + p->count);
    }
}

ptx_status ptx_pack_search(packing *p, uint64_t steps)
{
    if (p->count > MOST_SLABS)
        return PTX_OK;
    search s = {p, calloc((size_t)p->sections + 1, sizeof *s.sections),
                calloc(p->count, sizeof *s.merit),
                calloc(6 * (size_t)p->count + 1, sizeof *s.trail), .random = 1};
    const bool has_memory = s.sections && s.merit && s.trail;
    if (has_memory)
        run_tries(&s, steps);
    free(s.sections);
    free(s.merit);
    free(s.trail);
    return has_memory ? PTX_OK : PTX_OUT_OF_MEMORY();
}
