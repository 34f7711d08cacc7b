/* The tokens' rows of an embedding, from the tapes. A warp takes one k-block of 8 tokens. */
#include "frame.h"

static ptx_fn *input_kernel(ptx_module *m, const stage *s)
{
    const frame f = begin_kernel(m, "take_input", s->body,
                                 "f32 *out, u8 *segments, u32 *row_segments", KBLOCK_WEIGHTS, 0);
    ptx_fn *k = f.k;
    ptx_describe(k, "Gathers the steps' inputs. A block's x is its k-block, and its y its token.");
    ptx_val row = ptx_sreg(k, PTX_CTAID_Y), index = ptx_mad(f.block, KBLOCK_WEIGHTS, f.thread),
            segment = segment_at(ptx_load(ptx_arg(k, "row_segments"), row));
    ptx_return_if(k, ptx_ge(index, s->width));
    ptx_val given = row_at(SEGMENT_POINTER(segment, PTX_F32, input),
                           ptx_sub(row, SEGMENT(segment, first_row)), s->width);
    ptx_store(k, row_at(ptx_arg(k, "out"), row, s->width), index, ptx_load(given, index));
    return k;
}

ptx_fn *ptxp_embed_kernel(ptx_module *m, const stage_list *list, const stage *s)
{
    if (!s->matrix_count)
        return input_kernel(m, s);
    const frame f =
        begin_kernel(m, "embed", s->body, "f32 *out, u8 *tapes, u32 *row_tokens, u32 rows",
                     4 * PROMPT_EMBED_ROWS, 0);
    ptx_fn *k = f.k;
    ptx_describe(k, "A block's x is its k-block, and its y counts %d tokens.", PROMPT_EMBED_ROWS);
    const placed table =
        ptxl_placed_parameter(k, "matrix", format_in(list, s, 0), list->net->has_interleaved_tapes);
    ptx_val row = ptx_mad(ptx_sreg(k, PTX_CTAID_Y), PROMPT_EMBED_ROWS, ptx_div(f.thread, 4));
    ptx_val token =
        ptx_load(ptx_arg(k, "row_tokens"), ptx_min(row, ptx_sub(ptx_arg(k, "rows"), 1)));
    const row_place place = ptxl_find_row(&table, token);
    const weight_tile tile = ptxl_row_tile(&table, &place, f.block, f.lane);
    ptx_val weights[SLICES][8], first = ptx_mad(f.block, KBLOCK_WEIGHTS, ptx_mul(tile.t, 4));
    ptxd_unpack(table.format, &tile, 0, weights);
    ptx_val to = ptx_offset(row_at(ptx_arg(k, "out"), row, s->width), first);
    ptx_return_if(k, ptx_ge(row, ptx_arg(k, "rows")));
    for (unsigned half = 0; half < 2 * SLICES; half++) {
        ptx_guard(k, ptx_lt(ptx_add(first, 16 * half), s->width));
        ptx_store(k, to, 16 * half, ptx_vec_of(&weights[half / 2][half % 2 * 4], 4));
    }
    return k;
}
