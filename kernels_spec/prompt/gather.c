/* A warp of a batched product copies its own rows from the tapes to shared memory. Lanes i and i +
 * 16 copy row i. */
#include "kernels_spec/common/read_once.h"
#include "multiplier.h"
#include "page_cursor.h"

enum { WORKERS_BARRIER = 1 };

static bool has_short_kblocks(const ptx_net *net, const weight_format *format)
{
    for (const net_matrix *m = net->matrices; m < net->matrices + net->matrix_count; m++)
        if (format_of(m) == format && m->weights % KBLOCK_WEIGHTS)
            return true;
    return false;
}

/* The first that a lane copies of a tile, to which `from` points. */
static ptx_val own_piece(const multiplier *u, const gatherer *g)
{
    return ptx_mad(ptx_div(u->lane, TILE_ROWS), g->place.rows, g->place.row);
}

/* With few tokens, no other block comes for the same weights. */
static bool reads_once(const multiplier *u)
{
    return u->tokens <= FEW_TILE_TOKENS;
}

static ptx_val target_of(const multiplier *u, ptx_val to)
{
    return reads_once(u) ? not_uniform(to, u->lane) : to;
}

/* A pointer to what lies `count` strides past the lane's first piece. Both are u32, or s32. It is
 * near if that is sure to be neither backwards nor over a page. */
static ptx_val source_at(const gatherer *g, ptx_val count, ptx_val stride, bool is_near)
{
    if (!g->matrix.is_interleaved)
        return ptx_offset(g->from, ptx_mul_wide(count, stride));
    const page_cursor cursor = {ptx_get(g->from), ptx_get(g->seconds)};
    return is_near ? near_cursor(&cursor, ptx_mul_wide(count, stride))
                   : far_from_cursor(&cursor, ptx_mul(count, stride));
}

static void copy_tile(const multiplier *u, const gatherer *g)
{
    ptx_fn *k = u->k;
    const weight_format *format = g->matrix.format;
    const uint32_t pitch = ptxd_pitch(format, KBLOCK_WEIGHTS), pieces = pitch / PIECE_BYTES,
                   tail = pitch % PIECE_BYTES,
                   room = gathered_bytes(format) / TILE_ROWS - pieces * PIECE_BYTES;
    ptx_val second = ptx_div(u->lane, TILE_ROWS), to = ptx_offset(g->tiles, g->to);
    ptx_val stride = ptx_mul(g->place.rows, PIECE_BYTES);
    ptx_val last = has_short_kblocks(u->list->net, format)
                       ? ptxd_last_piece(format, ptxl_weights_in(&g->matrix, ptx_get(g->kblock)))
                       : NULL;
    ptx_val own = target_of(u, ptx_offset(to, ptx_mul(u->lane, PIECE_BYTES))),
            policy = reads_once(u) ? read_once(k) : NULL;
    for (uint32_t first = 0; first < pieces; first += 2) {
        ptx_val from =
            last ? source_at(
                       g, ptx_cvt(PTX_S32, ptx_sub(ptx_min(ptx_add(second, first), last), second)),
                       ptx_cvt(PTX_S32, stride), false)
                 : source_at(g, stride, ptx_u32(k, first),
                             first * TILE_ROWS * PIECE_BYTES <= L2_PAGE);
        if (first + 1 == pieces)
            ptx_guard(k, ptx_eq(second, 0));
        copy_piece(ptx_offset(own, first * TILE_ROWS * PIECE_BYTES), from, policy);
    }
    if (!tail)
        return;
    ptx_val piece = ptx_mad(g->place.rows, last ? ptx_add(last, 1) : ptx_u32(k, pieces),
                            ptx_add(ptx_div(ptx_mul(g->place.row, tail), PIECE_BYTES), second));
    ptx_val from =
        source_at(g, ptx_cvt(PTX_S32, ptx_sub(piece, own_piece(u, g))), ptx_s32(k, PIECE_BYTES),
                  !last && tile_bytes(TILE_ROWS, pitch) <= L2_PAGE);
    own = ptx_offset(to, ptx_mad(ptx_rem(u->lane, TILE_ROWS), room,
                                 ptx_mad(second, PIECE_BYTES, pieces * TILE_ROWS * PIECE_BYTES)));
    own = target_of(u, own);
    ptx_guard(k, ptx_lt(second, room / PIECE_BYTES));
    copy_piece(own, from, policy);
}

ptx_val ptxp_next_tile(const multiplier *u, const weight_format *format, ptx_var offset)
{
    ptx_val next = ptx_add(offset, gathered_bytes(format));
    return ptx_select(ptx_eq(next, gather_depth(format, u->tokens) * gathered_bytes(format)), 0,
                      next);
}

/* At a tile. Returns how many tiles the window is sure to hold. */
static uint32_t open_window(const multiplier *u, const gatherer *g, ptx_val tile)
{
    const page_window window = ptxl_window_at(&g->matrix, &g->place, tile);
    const page_cursor cursor = cursor_in(
        &window, ptx_mad(own_piece(u, g), PIECE_BYTES, ptx_sub(low_address(tile), window.start)));
    ptx_set(u->k, g->from, cursor.at);
    ptx_set(u->k, g->seconds, cursor.seconds);
    return (WINDOW_PAGES - 2) * L2_PAGE /
           tile_bytes(TILE_ROWS, ptxd_pitch(g->matrix.format, KBLOCK_WEIGHTS));
}

/* After the last k-block comes the first again, for the next tile of tokens. */
static void enter_group(const multiplier *u, const gatherer *g)
{
    ptx_fn *k = u->k;
    ptx_val kblock = ptx_select(ptx_eq(g->kblock, u->end_kblock), u->first_kblock, g->kblock),
            width = MATRIX(u, place.width);
    ptx_set(k, g->kblock, kblock);
    ptx_set(k, g->group_end, ptx_min(ptx_mad(ptx_div(kblock, width), width, width), u->end_kblock));
    ptx_val tile = ptxl_find_tile(&g->matrix, &g->place, kblock);
    if (g->matrix.is_interleaved)
        ptx_set(k, g->group_end, ptx_min(g->group_end, ptx_add(kblock, open_window(u, g, tile))));
    else
        ptx_set(k, g->from, row_at(tile, own_piece(u, g), PIECE_BYTES));
}

void ptxp_gather(const multiplier *u, const gatherer *g)
{
    ptx_fn *k = u->k;
    PTX_IF(k, ptx_ne(g->left, 0)) {
        PTX_IF(k, ptx_eq(g->kblock, g->group_end)) {
            enter_group(u, g);
        }
        copy_tile(u, g);
        ptx_set(k, g->left, ptx_sub(g->left, 1));
        ptx_set(k, g->to, ptxp_next_tile(u, g->matrix.format, g->to));
        ptx_set(k, g->from,
                g->matrix.is_interleaved ? cursor_after(ptx_get(g->from), g->step)
                                         : ptx_offset(g->from, g->step));
        ptx_set(k, g->kblock, ptx_add(g->kblock, 1));
    }
    PTX_INST(k, "cp.async.commit_group");
}

static ptx_val tiles_of(const multiplier *u, const weight_format *format, ptx_val warp)
{
    return ptx_offset(after_ring(u),
                      ptx_mad(warp, gather_depth(format, u->tokens) * gathered_bytes(format),
                              2 * MOST_MULTIPLY_SLOTS * (uint32_t)sizeof(uint64_t)));
}

void ptxp_fetch_codebook(const multiplier *u, const weight_format *format, weight_tile *tile)
{
    ptx_val start = tiles_of(u, format, u->warps), threads = ptx_mul(u->busy_warps, WARP);
    ptxd_share_codebook(format->codebook, start, 1, ptx_sreg(u->k, PTX_TID_X), threads);
    ptx_barrier_sync(u->k, WORKERS_BARRIER, threads);
    tile->codebook = ptxd_shared_codebook(start, 1, u->lane);
}

void ptxp_begin_gathering(const multiplier *u, const weight_format *format, gatherer *g)
{
    ptx_fn *k = u->k;
    g->matrix = (placed){k,
                         format,
                         ptx_arg(k, "tapes"),
                         NULL,
                         u->matrix,
                         u->expert,
                         u->list->net->has_interleaved_tapes};
    g->place = ptxl_find_row(&g->matrix, real_row_of(u, ptx_rem(u->lane, TILE_ROWS)));
    g->tiles = tiles_of(u, format, u->warp);
    g->step = ptxl_tile_step(&g->matrix, &g->place);
    g->from = ptx_var_from(k, g->place.round);
    if (g->matrix.is_interleaved) {
        g->step = cursor_distance(g->step);
        g->seconds = ptx_var_from(k, ptx_u32(k, 0));
    }
    g->to = ptx_var_from(k, ptx_u32(k, 0));
    g->kblock = ptx_var_from(k, u->first_kblock);
    g->group_end = ptx_var_from(k, u->first_kblock);
    g->left = ptx_var_from(
        k,
        ptx_mul(ptx_div(ptx_add(ptx_sub(u->end_token, u->first_token), u->tokens - 1), u->tokens),
                ptx_sub(u->end_kblock, u->first_kblock)));
    PTX_FOR(k, ahead, 1, gather_depth(format, u->tokens), 1) {
        ptx_nounroll(k);
        ptxp_gather(u, g);
    }
}
