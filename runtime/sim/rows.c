/* Gives registers their rows. Generated code has a register for every value; sharing rows keeps a
 * warp's state in the host's cache. Lanes do not share a column, so divergence does no harm.
 *
 * A register lives from its first mention to its last, and to the end of any loop that jumps into
 * that stretch. If its first mention may not be a write that comes before all reads, it lives from
 * the start of the function. */
#include <stdlib.h>

#include "code.h"

#define NONE UINT32_MAX

enum { MAX_EXTENSIONS = 16 };

typedef struct extent {
    uint32_t first, last;
} extent;

typedef struct life {
    extent extent;
    uint32_t row;
    uint32_t next_born,
        next_dead; /* in the lists of their positions; next_dead then links free rows */
    bool mentioned, starts_written, wide;
} life;

typedef struct assigner {
    const sim_op *ops;
    uint32_t op_count;
    life *lives;
    uint32_t life_count;
    extent *sources; /* a segment tree: where the branches to a range of positions come from */
    uint32_t *born, *dead;
} assigner;

static extent join(extent a, extent b)
{
    return (extent){a.first < b.first ? a.first : b.first, a.last > b.last ? a.last : b.last};
}

static void find_sources(const assigner *a, uint32_t entry)
{
    size_t count = a->op_count;
    for (size_t i = 0; i < 2 * count; i++)
        a->sources[i] = (extent){NONE, 0};
    for (uint32_t i = 0; i < count; i++) {
        if (a->ops[i].kind == SIM_BRANCH) {
            extent *leaf = &a->sources[count + a->ops[i].target - entry];
            *leaf = join(*leaf, (extent){i, i});
        }
    }
    for (size_t i = count - 1; i > 0; i--)
        a->sources[i] = join(a->sources[2 * i], a->sources[2 * i + 1]);
}

/* Of the branches to positions after e.first, up to e.last. */
static extent sources_into(const assigner *a, extent e)
{
    extent found = {NONE, 0};
    size_t high = (size_t)a->op_count + e.last + 1;
    for (size_t low = (size_t)a->op_count + e.first + 1; low < high; low /= 2, high /= 2) {
        if (low & 1)
            found = join(found, a->sources[low++]);
        if (high & 1)
            found = join(found, a->sources[--high]);
    }
    return found;
}

static void mention(life *l, const sim_arg *arg, const sim_op *op, uint32_t position)
{
    if (!l->mentioned)
        *l = (life){.extent.first = position, .mentioned = true, .starts_written = !op->guarded};
    if (l->extent.first == position && arg->read)
        l->starts_written = false;
    l->extent.last = position;
    l->wide = arg->wide;
}

/* Returns the number of args. */
static size_t find_mentions(const assigner *a, const sim_arg *args)
{
    size_t count = 0;
    for (uint32_t i = 0; i < a->op_count; i++)
        for (size_t end = count + sim_arg_count(&a->ops[i]) + a->ops[i].guarded; count < end;
             count++)
            if (args[count].bank == SIM_REGISTERS)
                mention(&a->lives[args[count].offset], &args[count], &a->ops[i], i);
    return count;
}

static extent lifetime(const assigner *a, const life *l)
{
    extent e = {l->starts_written ? l->extent.first : 0, l->extent.last};
    for (int i = 0; i < MAX_EXTENSIONS; i++) {
        extent sources = sources_into(a, e);
        if (sources.first < e.first)
            e.first = 0;
        else if (sources.last > e.last)
            e.last = sources.last;
        else
            return e;
    }
    return (extent){0, a->op_count - 1};
}

static void list_lifetimes(const assigner *a)
{
    for (uint32_t i = 0; i < a->op_count; i++)
        a->born[i] = a->dead[i] = NONE;
    for (uint32_t i = 0; i < a->life_count; i++) {
        life *l = &a->lives[i];
        if (!l->mentioned)
            continue;
        extent e = lifetime(a, l);
        l->next_born = a->born[e.first];
        l->next_dead = a->dead[e.last];
        a->born[e.first] = a->dead[e.last] = i;
    }
}

static void share_rows(const assigner *a, sim_routine *routine)
{
    uint32_t *counts[] = {&routine->narrow_rows, &routine->wide_rows};
    uint32_t freed[] = {NONE, NONE}; /* dead registers whose rows nobody has taken */
    for (uint32_t position = 0; position < a->op_count; position++) {
        for (uint32_t i = a->born[position]; i != NONE; i = a->lives[i].next_born) {
            life *l = &a->lives[i];
            if (freed[l->wide] == NONE) {
                l->row = (*counts[l->wide])++;
                continue;
            }
            l->row = a->lives[freed[l->wide]].row;
            freed[l->wide] = a->lives[freed[l->wide]].next_dead;
        }
        for (uint32_t i = a->dead[position]; i != NONE;) {
            life *l = &a->lives[i];
            uint32_t next = l->next_dead;
            l->next_dead = freed[l->wide];
            freed[l->wide] = i;
            i = next;
        }
    }
}

static void assign(const assigner *a, sim_arg *args, sim_routine *routine)
{
    find_sources(a, routine->entry);
    size_t arg_count = find_mentions(a, args);
    list_lifetimes(a);
    share_rows(a, routine);
    uint32_t first_wide = routine->first_row + routine->narrow_rows * SIM_NARROW_ROW;
    for (size_t i = 0; i < arg_count; i++) {
        if (args[i].bank != SIM_REGISTERS)
            continue;
        uint32_t row = a->lives[args[i].offset].row;
        args[i].offset = args[i].wide ? first_wide + row * SIM_WIDE_ROW
                                      : routine->first_row + row * SIM_NARROW_ROW;
    }
}

bool ptx_sim_assign_rows(const sim_op *ops, uint32_t end, sim_arg *args, uint32_t register_count,
                         sim_routine *routine)
{
    size_t op_count = end - routine->entry;
    assigner a = {
        .ops = ops + routine->entry,
        .op_count = (uint32_t)op_count,
        .lives = calloc(register_count, sizeof *a.lives),
        .life_count = register_count,
        .sources = calloc(2 * op_count, sizeof *a.sources),
        .born = calloc(op_count, sizeof *a.born),
        .dead = calloc(op_count, sizeof *a.dead),
    };
    bool allocated = a.lives && a.sources && a.born && a.dead;
    if (allocated)
        assign(&a, args, routine);
    free(a.lives);
    free(a.sources);
    free(a.born);
    free(a.dead);
    return allocated;
}
