/* How a scan comes by its keys and values: from the cache, through the ring, or from this launch.
 */
#include "scanner.h"

/* A wide key's second half lies in the second row. */
static ptx_val load_row(const scanner *s, const ptx_val rows[2], uint32_t lanes, ptx_flags flags)
{
    const uint32_t count = dim_of(s, lanes) / 2 / lanes, in_row = MOST_CACHED_DIM / 2 / lanes;
    ptx_val words[MOST_WORDS];
    for (uint32_t word = 0; word < count;) {
        const uint32_t width = words_in_load(dim_of(s, lanes), lanes, word);
        ptx_val loaded = ptx_load_vec(
            ptx_cast(PTX_U32, word_in_row(s, rows[word / in_row], lanes, word % in_row)), 0, width,
            flags);
        for (uint32_t i = 0; i < width; i++)
            words[word++] = ptx_elem(loaded, i);
    }
    return ptx_vec_of(words, count);
}

/* Positions past the end read the last one, and get no weight. The hint lets L2 evict a row once it
 * is read, and so spares what the prefetcher has fetched. */
static void fetch(const scanner *s, ptx_var into, unsigned part, ptx_val position, bool is_fresh)
{
    const task *t = s->task;
    const uint32_t lanes = part == KEY ? KEY_LANES : VALUE_LANES;
    position = ptx_min(position, ptx_sub(is_fresh ? t->end : s->cached_end, 1));
    ptx_val row = is_fresh ? fresh_row(s->e, part, ptx_sub(position, t->fresh))
                           : cache_row(part == KEY ? t->cache.keys : t->cache.values,
                                       cache_offset(&t->cache, position));
    ptx_val rows[2] = {NULL, NULL};
    for (uint32_t i = 0; i < ceil_div(dim_of(s, lanes), MOST_CACHED_DIM); i++) {
        ptx_val dim = part == VALUE && t->first_value ? t->first_value
                                                      : ptx_u32(s->e->k, i * MOST_CACHED_DIM);
        rows[i] = is_fresh ? ptx_offset(row, dim) : in_cached_row(&t->cache, row, s->head_dim, dim);
    }
    ptx_set(s->e->k, into, load_row(s, rows, lanes, is_fresh ? 0 : PTX_NC | PTX_L1_NO_ALLOCATE));
}

static void take_from_ring(const scanner *s, unsigned part, ptx_val first)
{
    const emitter *e = s->e;
    const uint32_t positions = chunk_positions(e, &e->stage->attention),
                   chunk = e->plan->spec.tuning.chunk;
    ptx_val in_task = ptx_sub(first, s->task->begin),
            start = ptx_mad(ptx_div(in_task, positions), chunk, e->cursor),
            last = ptx_sub(ptx_sub(s->cached_end, 1), first);
    ptx_val step = ptx_offset(
        ptx_cast(PTX_F16, ptxd_in_ring(e, start)),
        ptx_mul(ptx_add(ptx_rem(in_task, positions), (part - KEY) * positions), s->head_dim));
    if (part == KEY)
        ptxd_reach(e, start, ptx_add(start, chunk));
    for (unsigned i = 0; i < (part == KEY ? 1 : 2); i++) {
        ptx_val index = ptx_min(part == KEY ? s->g : ptx_mad(s->t, 2, i), last);
        const ptx_val rows[2] = {ptx_offset(step, ptx_mul(index, s->head_dim)), NULL};
        ptx_set(e->k, part == KEY ? s->keys : s->values[i],
                load_row(s, rows, part == KEY ? KEY_LANES : VALUE_LANES, 0));
    }
}

void ptxd_fetch_step(const scanner *s, unsigned part, ptx_val first)
{
    ptx_fn *k = s->e->k;
    if (s->task->chunks) {
        ptx_if(k, s->is_streamed);
        take_from_ring(s, part, first);
        ptx_else(k);
    }
    if (part == KEY)
        fetch(s, s->keys, KEY, ptx_add(first, s->g), false);
    for (int i = 0; part == VALUE && i < 2; i++)
        fetch(s, s->values[i], VALUE, ptx_add(first, ptx_mad(s->t, 2, i)), false);
    if (s->task->chunks)
        ptx_end(k);
}

void ptxd_take_fresh_rows(const scanner *s, ptx_val first)
{
    ptx_fn *k = s->e->k;
    PTX_IF(k, ptx_gt(ptx_min(ptx_add(first, STEP), s->task->end), s->task->fresh)) {
        for (int i = -1; i < 2; i++) {
            ptx_val position = ptx_add(first, i < 0 ? s->g : ptx_mad(s->t, 2, i));
            PTX_IF(k, ptx_ge(position, s->task->fresh)) {
                fetch(s, i < 0 ? s->keys : s->values[i], i < 0 ? KEY : VALUE, position, true);
            }
        }
    }
}

void ptxd_foresee_step(const scanner *s, ptx_val first, ptx_val unfetched)
{
    enum { LINE_VALUES = 64 };
    const emitter *e = s->e;
    const head_cache *cache = &s->task->cache;
    ptx_val position = ptx_add(first, ptx_rem(e->lane, STEP)),
            base = ptx_select(ptx_lt(e->lane, WARP / 2), cache->keys, cache->values);
    ptx_val row = cache_row(
        base, cache_offset(cache, cache->table ? ptx_min(position, s->cached_end) : position));
    ptx_val is_wanted = ptx_and(ptx_ge(position, unfetched), ptx_lt(position, s->cached_end));
    for (uint32_t line = 0; line * LINE_VALUES < s->head_dim; line += 2) {
        ptx_val dim = ptx_mad(ptx_rem(ptx_div(e->lane, STEP), 2), LINE_VALUES, line * LINE_VALUES);
        ptx_guard(e->k, ptx_and(is_wanted, ptx_lt(dim, s->head_dim)));
        PTX_INST(e->k, "prefetch.global.L2", ptx_addr(in_cached_row(cache, row, s->head_dim, dim)));
    }
}
