/* A worker turns the tiles of its k-block into f16 as the ring brings them, and hands each tile's
 * sums to the finishers. */
#include "worker.h"

/* A pointer to that of the lane's row on one side. */
static ptx_val exponent_of(const worker *w, ptx_val strip, const weight_tile *tile, unsigned side)
{
    if (!w->exponents)
        return ptx_cast(PTX_U8, ptx_offset(table_entry(w->e, strip), side * TILE_ROWS));
    return ptx_offset(w->exponents,
                      ptx_mul(ptx_mad(strip, TILE_ROWS, tile->row[side]), w->exponent_pitch));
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
        ptx_val in_table = ptx_add(strip, walk->strips_before);
        ptxd_reach(e, place.start, place.end);
        ptxr_multiply_tile(
            e, s->format, &tile,
            (ptx_val[]){exponent_of(w, in_table, &tile, 0), exponent_of(w, in_table, &tile, 1)},
            &w->x, sums);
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

void ptxr_take_turns(const worker *w, const stretch *s, const strip_walk *walk)
{
    ptx_val turn;
    ptxd_repeat(w->e->k, walk->known_turns, walk->turns, &turn);
    take_turn(w, s, walk, turn);
    ptxd_end_repeat(w->e->k, walk->known_turns);
}
