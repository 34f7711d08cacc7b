#include "race.h"

#include <stdlib.h>

enum {
    READERS = 2,   /* remembered for each byte */
    SIGNALS = 1024 /* addresses that are released and acquired share so many clocks */
};

typedef struct event {
    const sim_op *op; /* NULL for none */
    uint32_t time;
    uint16_t actor;
    uint8_t lane;
    bool strong;
} event;

typedef struct cell {
    event write, reads[READERS];
    uint32_t borrowers;
    bool in_flight;
} cell;

/* The actors are the cluster's warps, and last its copy engine. A clock has a time for each. */
struct sim_races {
    size_t actors, cell_count, clock_count;
    cell *cells;
    uint32_t *clocks; /* three for each warp, then the barriers' and the signals' */
    uint32_t engine_time;
};

enum { NOW, FENCED, UNFENCED, WARP_CLOCKS };

sim_races *ptx_sim_races_new(const ptx_sim_grid *grid)
{
    sim_races *races = calloc(1, sizeof *races);
    if (!races)
        return NULL;
    races->actors = (size_t)grid->cluster_blocks * grid->block_warps + 1;
    races->cell_count = (size_t)grid->cluster_blocks * grid->shared_end;
    races->clock_count =
        WARP_CLOCKS * races->actors + (size_t)grid->cluster_blocks * SIM_BARRIERS + 1 + SIGNALS;
    races->cells = calloc(races->cell_count, sizeof *races->cells);
    races->clocks = calloc(races->clock_count * races->actors, sizeof *races->clocks);
    if (races->cells && races->clocks)
        return races;
    ptx_sim_races_free(races);
    return NULL;
}

void ptx_sim_races_clear(sim_races *races)
{
    memset(races->cells, 0, races->cell_count * sizeof *races->cells);
    memset(races->clocks, 0, races->clock_count * races->actors * sizeof *races->clocks);
    for (size_t actor = 0; actor < races->actors; actor++)
        races->clocks[(actor * WARP_CLOCKS + NOW) * races->actors + actor] = 1;
    races->engine_time = 0;
}

void ptx_sim_races_free(sim_races *races)
{
    if (races) {
        free(races->cells);
        free(races->clocks);
    }
    free(races);
}

/* ---- Clocks ---- */

static size_t actor_of(const sim_warp *w)
{
    return (size_t)(w - w->block->cluster->warps);
}

static uint32_t *warp_clock(const sim_warp *w, unsigned which)
{
    return w->races->clocks + (actor_of(w) * WARP_CLOCKS + which) * w->races->actors;
}

static uint32_t *barrier_clock(const sim_warp *w, int barrier)
{
    const size_t index =
        barrier == SIM_CLUSTER_BARRIER ? 0 : 1 + w->block->rank * SIM_BARRIERS + (size_t)barrier;
    return w->races->clocks + (WARP_CLOCKS * w->races->actors + index) * w->races->actors;
}

static uint32_t *signal_clock(const sim_warp *w, const uint8_t *host)
{
    const sim_block *block = ptx_sim_block_holding(w, host);
    const size_t place =
        block ? (size_t)(host - block->shared) / 4 + (size_t)block->rank * 257 : SIGNALS - 1;
    return w->races->clocks + (w->races->clock_count - 1 - place % SIGNALS) * w->races->actors;
}

static void merge(const sim_warp *w, uint32_t *into, const uint32_t *from)
{
    for (size_t i = 0; i < w->races->actors; i++)
        into[i] = into[i] > from[i] ? into[i] : from[i];
}

void ptx_sim_race_converge(sim_warp *w)
{
    warp_clock(w, NOW)[actor_of(w)]++;
}

void ptx_sim_race_release(sim_warp *w, const uint8_t *host, bool ordered)
{
    merge(w, signal_clock(w, host), warp_clock(w, ordered ? NOW : FENCED));
    if (ordered)
        ptx_sim_race_converge(w);
}

void ptx_sim_race_acquire(sim_warp *w, const uint8_t *host, bool ordered)
{
    merge(w, warp_clock(w, ordered ? NOW : UNFENCED), signal_clock(w, host));
}

void ptx_sim_race_fence(sim_warp *w)
{
    merge(w, warp_clock(w, NOW), warp_clock(w, UNFENCED));
    merge(w, warp_clock(w, FENCED), warp_clock(w, NOW));
    ptx_sim_race_converge(w);
}

void ptx_sim_race_arrive(sim_warp *w, int barrier)
{
    merge(w, barrier_clock(w, barrier), warp_clock(w, NOW));
    ptx_sim_race_converge(w);
}

void ptx_sim_race_depart(sim_warp *w, int barrier)
{
    merge(w, warp_clock(w, NOW), barrier_clock(w, barrier));
}

/* ---- Accesses ---- */

static cell *cells_at(const sim_warp *w, const uint8_t *host)
{
    const sim_block *block = ptx_sim_block_holding(w, host);
    return block ? w->races->cells + (size_t)block->rank * w->grid->shared_end +
                       (host - block->shared)
                 : NULL;
}

static event event_of(const sim_warp *w, unsigned lane, bool strong)
{
    return (event){w->op, warp_clock(w, NOW)[actor_of(w)], (uint16_t)actor_of(w), (uint8_t)lane,
                   strong};
}

static bool precedes(const event *earlier, const event *now, const uint32_t *clock)
{
    if (!earlier->op)
        return true;
    if (earlier->actor == now->actor)
        return earlier->lane == now->lane || earlier->time < now->time;
    return earlier->time <= clock[earlier->actor];
}

static bool conflicts(const event *earlier, const event *now, const uint32_t *clock)
{
    return !(earlier->strong && now->strong) && !precedes(earlier, now, clock);
}

static _Noreturn void report(sim_warp *w, unsigned lane, const cell *at, const char *what,
                             const event *other)
{
    const size_t offset = (size_t)(at - w->races->cells) % w->grid->shared_end - SIM_SHARED_BASE;
    const bool by_engine = other->actor + 1U == w->races->actors;
    ptx_sim_fault(
        w, lane, "%s, at byte %zu of shared memory\n  the other is by %s\n  at %s", what, offset,
        by_engine ? "a bulk copy"
                  : ptx_sim_thread_name(&w->block->cluster->warps[other->actor], other->lane).text,
        ptx_sim_place_name(w->grid->code->program, other->op->stmt).text);
}

void ptx_sim_race_read(sim_warp *w, unsigned lane, const uint8_t *host, size_t size, bool strong)
{
    cell *cells = cells_at(w, host);
    const event now = event_of(w, lane, strong);
    const uint32_t *clock = warp_clock(w, NOW);
    for (cell *c = cells; c && c < cells + size; c++) {
        if (c->in_flight)
            report(w, lane, c, "a read of an async copy that was not waited for", &c->write);
        if (conflicts(&c->write, &now, clock))
            report(w, lane, c, "a race: this read and a write", &c->write);
        c->reads[!precedes(&c->reads[0], &now, clock)] = now;
    }
}

void ptx_sim_race_write(sim_warp *w, unsigned lane, const uint8_t *host, size_t size, bool strong,
                        const void *bytes)
{
    cell *cells = cells_at(w, host);
    const event now = event_of(w, lane, strong);
    const uint32_t *clock = warp_clock(w, NOW);
    const bool is_same = cells && bytes && memcmp(host, bytes, size) == 0;
    for (cell *c = cells; c && c < cells + size; c++) {
        if (c->in_flight)
            report(w, lane, c, "a write over an async copy that was not waited for", &c->write);
        if (c->borrowers)
            report(w, lane, c, "a write of what an async copy is still reading", &c->reads[0]);
        if (!is_same && conflicts(&c->write, &now, clock))
            report(w, lane, c, "a race: this write and another", &c->write);
        for (size_t i = 0; i < READERS; i++)
            if (conflicts(&c->reads[i], &now, clock))
                report(w, lane, c, "a race: this write and a read", &c->reads[i]);
        c->write = now;
    }
}

void ptx_sim_race_issue(sim_warp *w, unsigned lane, const uint8_t *host, size_t size)
{
    ptx_sim_race_write(w, lane, host, size, false, NULL);
    cell *cells = cells_at(w, host);
    for (cell *c = cells; c && c < cells + size; c++)
        c->in_flight = true;
}

void ptx_sim_race_land(sim_warp *w, unsigned lane, const uint8_t *host, size_t size,
                       const uint8_t *mbarrier)
{
    event landed = event_of(w, lane, false);
    if (mbarrier) {
        landed.actor = (uint16_t)(w->races->actors - 1);
        landed.time = signal_clock(w, mbarrier)[landed.actor] = ++w->races->engine_time;
    }
    cell *cells = cells_at(w, host);
    for (cell *c = cells; c && c < cells + size; c++) {
        landed.op = c->write.op;
        *c = (cell){.write = landed};
    }
}

void ptx_sim_race_borrow(sim_warp *w, unsigned lane, const uint8_t *host, size_t size)
{
    ptx_sim_race_read(w, lane, host, size, false);
    cell *cells = cells_at(w, host);
    for (cell *c = cells; c && c < cells + size; c++)
        c->borrowers++;
}

void ptx_sim_race_return(sim_warp *w, const uint8_t *host, size_t size)
{
    cell *cells = cells_at(w, host);
    for (cell *c = cells; c && c < cells + size; c++)
        c->borrowers--;
}
