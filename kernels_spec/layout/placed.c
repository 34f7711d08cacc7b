/* From a matrix's row to its bytes on the tapes. With a known placement most of it folds away. */
#include <string.h>

#include "tapes.h"

ptx_val ptxl_placed(const placed *p, size_t offset)
{
    if (!p->known)
        return ptx_load(ptx_cast(PTX_U32, p->given), offset / sizeof(uint32_t));
    uint32_t value;
    memcpy(&value, (const char *)p->known + offset, sizeof value);
    return ptx_u32(p->k, value);
}

static ptx_val start_of_tape(const placed *p, ptx_val number)
{
    return ptx_offset(p->tapes, ptx_mul_wide(number, PLACED(p, tape_bytes)));
}

/* The first rows % shares of the shares have a row more than the rest. */
row_place ptxl_find_row(const placed *p, ptx_val row)
{
    ptx_val each = ptx_div(PLACED(p, dealt_rows), PLACED(p, shares)),
            spare = ptx_rem(PLACED(p, dealt_rows), PLACED(p, shares));
    ptx_val share =
        ptx_select(ptx_lt(row, ptx_mul(spare, ptx_add(each, 1))), ptx_div(row, ptx_add(each, 1)),
                   ptx_div(ptx_sub(row, spare), ptx_max(each, 1)));
    ptx_val in_segment =
        ptx_add(PLACED(p, first_row), ptx_sub(row, ptx_mad(share, each, ptx_min(share, spare))));
    ptx_val strip = ptx_div(in_segment, TILE_ROWS);
    ptx_val number = ptx_div(share, PLACED(p, rounds)), tape = start_of_tape(p, number);
    if (p->expert)
        tape = ptx_offset(tape,
                          ptx_mad_wide(p->expert, PLACED(p, expert_bytes),
                                       ptx_pack(PTX_U64, ptx_u32(p->k, 0), PLACED(p, start_high))));
    return (row_place){
        number,
        ptx_offset(tape, ptx_mad(ptx_rem(share, PLACED(p, rounds)), PLACED(p, round_bytes),
                                 PLACED(p, start))),
        strip, ptx_min(ptx_sub(PLACED(p, segment_rows), ptx_mul(strip, TILE_ROWS)), TILE_ROWS),
        ptx_rem(in_segment, TILE_ROWS)};
}

ptx_val ptxl_weights_in(const placed *p, ptx_val kblock)
{
    return ptx_min(ptx_sub(PLACED(p, weights), ptx_mul(kblock, KBLOCK_WEIGHTS)), KBLOCK_WEIGHTS);
}

static ptx_val group_start(const placed *p, const row_place *place, ptx_val group)
{
    const uint32_t pitch = ptxd_pitch(p->format, KBLOCK_WEIGHTS);
    ptx_val kblocks = ptx_div(ptx_add(PLACED(p, weights), KBLOCK_WEIGHTS - 1), KBLOCK_WEIGHTS);
    ptx_val first = ptx_mul(group, PLACED(p, width)),
            last = ptx_sub(ptx_min(ptx_add(first, PLACED(p, width)), kblocks), 1);
    ptx_val strip_pitch =
        ptx_mad(ptx_sub(last, first), pitch, ptxd_pitch_val(p->format, ptxl_weights_in(p, last)));
    ptx_val before =
        ptx_select(ptx_eq(ptx_add(last, 1), kblocks), PLACED(p, before_in_last), PLACED(p, before));
    return ptx_mad(ptx_mul(place->strip, TILE_ROWS), strip_pitch,
                   ptx_mad(group, PLACED(p, group_bytes), before));
}

ptx_val ptxl_tile_step(const placed *p, const row_place *place)
{
    return tile_bytes_val(place->rows, ptx_u32(p->k, ptxd_pitch(p->format, KBLOCK_WEIGHTS)));
}

ptx_val ptxl_find_tile(const placed *p, const row_place *place, ptx_val kblock)
{
    ptx_val group = ptx_div(kblock, PLACED(p, width)),
            round = ptx_offset(place->round, ptx_mul_wide(ptx_mul(group, PLACED(p, group_tapes)),
                                                          PLACED(p, tape_bytes)));
    return ptx_offset(round, ptx_mad(ptx_rem(kblock, PLACED(p, width)), ptxl_tile_step(p, place),
                                     group_start(p, place, group)));
}

page_window ptxl_window_at(const placed *p, const row_place *place, ptx_val pointer)
{
    if (!p->is_interleaved)
        return (page_window){0};
    ptx_val address = low_address(pointer),
            offset = ptx_sub(address, low_address(start_of_tape(p, place->tape))),
            pairs = ptxl_pairs_of(p->tapes, place->tape, PLACED(p, tape_bytes));
    page_window window =
        ptxl_window(pairs, ptxl_table_of(pairs, PLACED(p, tape_pages)), place->tape, offset);
    window.start = ptx_sub(address, ptx_rem(offset, L2_PAGE));
    return window;
}

weight_tile ptxl_row_tile(const placed *p, const row_place *place, ptx_val kblock, ptx_val lane)
{
    weight_tile tile = ptxd_tile(ptxl_find_tile(p, place, kblock), place->rows, lane);
    tile.row[0] = tile.row[1] = place->row;
    tile.window = ptxl_window_at(p, place, tile.start);
    if (p->format->block_weights < KBLOCK_WEIGHTS &&
        (!p->known || p->known->weights % KBLOCK_WEIGHTS))
        tile.last_piece = ptxd_last_piece(p->format, ptxl_weights_in(p, kblock));
    return tile;
}
