/* A worker turns the tiles of its k-block into f16 as the ring brings them, and hands each tile's
 * sums to the finishers. */
#include "worker.h"

/* The finishers then add all experts up alike: one that a row has not chosen adds a zero. */
static void weigh_sums(const worker *w, const ptx_var *sums)
{
    for (uint32_t i = 0; i < 4 * w->e->rows / ROW_GROUP; i++) {
        const uint32_t row = i / 4 * 2 + i % 2;
        ptx_var sum = ptx_var_elem(sums[i / 4], i % 4);
        ptx_set(w->e->k, sum,
                ptx_select(w->is_chosen[row],
                           ptx_mul(sum, scale_add(w->shares[row], w->scale, NULL)), 0));
    }
}

/* A worker with no tile in a turn gives zeros, and gives up the ring as far as the others do. */
static void take_turn(const worker *w, const stretch *s, const strip_walk *walk, ptx_val turn)
{
    const emitter *e = w->e;
    ptx_fn *k = e->k;
    ptx_val first = ptx_mul(turn, walk->teams), strip = ptx_add(first, w->team);
    ptx_var sums[MOST_ROWS / ROW_GROUP] = {0};
    for (uint32_t group = 0; group < e->rows / ROW_GROUP; group++)
        sums[group] = ptx_var_vec(k, PTX_F32, 4);
    PTX_IF(k, walk->may_idle ? ptx_and(w->is_busy, ptx_lt(strip, walk->strips)) : w->is_busy) {
        const tile_place place = ptxd_tile_place(e, s, strip, w->kblock);
        const weight_tile tile = ptxd_ring_tile(e, s, &place);
        ptxd_reach(e, place.start, place.end);
        ptxr_multiply_tile(e, s->format, &tile, table_entry(e, ptx_add(strip, walk->strips_before)),
                           &w->x, sums);
        if (w->shares[0])
            weigh_sums(w, sums);
    }
    PTX_ELSE(k) {
        ptx_val end = ptx_mul(ptx_add(first, walk->teams), s->strip_bytes);
        ptxd_pass(e, ptx_add(e->cursor, ptx_min(end, s->bytes)));
        for (uint32_t group = 0; group < e->rows / ROW_GROUP; group++)
            ptx_set(k, sums[group], 0);
    }
    ptxr_begin_turn(e, WORKERS);
    for (uint32_t group = 0; group < e->rows / ROW_GROUP; group++)
        ptx_store(k, ptxr_sums_of(e, e->warp, group), 0, sums[group]);
    ptxr_end_turn(e, WORKERS, NULL);
}

/* An expert's strips are few, so it pays to give a short last one code of its own. */
void ptxr_take_turns(const worker *w, const stretch *s, const strip_walk *walk)
{
    ptx_fn *k = w->e->k;
    stretch whole = *s, last = *s;
    last.most_rows = s->most_rows % TILE_ROWS;
    const bool would_spill = s->format->small_floats && w->e->rows > ROW_GROUP,
               is_apart = walk->known_turns > 1 && has_experts(w->e->stage) &&
                          last.most_rows - 1 < TILE_ROWS / 2 && !would_spill;
    const uint32_t turns = walk->known_turns - is_apart;
    ptx_val turn;
    whole.is_one_size |= is_apart;
    ptxd_repeat(k, turns, ptx_sub(walk->turns, (uint32_t)is_apart), &turn);
    take_turn(w, &whole, walk, turn);
    ptxd_end_repeat(k, turns);
    if (is_apart)
        take_turn(w, &last, walk, ptx_u32(k, turns));
}
