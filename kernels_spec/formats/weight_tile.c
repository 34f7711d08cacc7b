/* Reading a tile's pieces, and turning its codes into weights. */
#include "parts.h"

weight_tile ptxd_tile(ptx_val start, ptx_val rows, ptx_val lane)
{
    ptx_val g = ptx_shr(lane, 2), last_row = ptx_sub(rows, 1);
    return (weight_tile){.start = ptx_cast(PTX_U32, start),
                         .rows = rows,
                         .row = {ptx_min(g, last_row), ptx_min(ptx_add(g, 8), last_row)},
                         .t = ptx_and(lane, 3)};
}

/* Piece `first + further`. Apart, they let ptxas keep one address for all the firsts. */
static ptx_val piece_of_row(const weight_tile *tile, ptx_val row, unsigned first, ptx_val further)
{
    ptx_val stride =
        tile->row_pitch ? ptx_u32(ptx_fn_of(row), PIECE_BYTES) : ptx_mul(tile->rows, PIECE_BYTES);
    ptx_val at = ptx_offset_bytes(tile->start,
                                  ptx_mul(row, tile->row_pitch ? tile->row_pitch : PIECE_BYTES));
    if (tile->wrapped_row)
        at = ptx_offset_bytes(at, ptx_select(ptx_lt(row, tile->wrapped_row),
                                             ptx_s32(ptx_fn_of(row), 0), -(int32_t)tile->wrap));
    if (tile->last_piece) {
        ptx_val piece = further ? ptx_add(further, first) : ptx_u32(ptx_fn_of(row), first);
        return through_window(
            &tile->window, ptx_offset_bytes(at, ptx_mul(ptx_min(piece, tile->last_piece), stride)));
    }
    if (further)
        at = ptx_offset_bytes(at, ptx_mul(further, stride));
    return through_window(&tile->window, ptx_offset_bytes(at, ptx_mul(stride, first)));
}

/* Then a piece's rows run on into the next piece's. */
static bool is_dense(const weight_tile *tile)
{
    return tile->is_whole && !tile->row_pitch && !tile->last_piece;
}

ptx_val ptxd_piece(const weight_tile *tile, int side, unsigned piece)
{
    if (is_dense(tile))
        return ptx_offset_bytes(piece_of_row(tile, tile->row[0], piece, NULL),
                                side * TILE_ROWS / 2 * PIECE_BYTES);
    return piece_of_row(tile, tile->row[side], piece, NULL);
}

ptx_val ptxd_lane_words(const weight_tile *tile, int side, unsigned piece, unsigned words)
{
    ptx_val first = ptx_mul(tile->t, words);
    weight_tile from_word = *tile;
    from_word.start = ptx_offset(tile->start, ptx_and(first, 3));
    ptx_val at =
        piece_of_row(&from_word, tile->row[side], piece, words > 1 ? ptx_shr(first, 2) : NULL);
    return ptx_load_vec(at, 0, words, 0);
}

ptx_val ptxd_tail(const weight_tile *tile, int side, uint32_t pitch)
{
    const uint32_t tail = pitch % PIECE_BYTES;
    if (tile->tail[side])
        return tile->tail[side];
    ptx_val before = tile->last_piece ? ptx_mad(tile->last_piece, PIECE_BYTES, PIECE_BYTES)
                                      : ptx_u32(ptx_fn_of(tile->t), pitch - tail);
    return ptx_offset_bytes(ptx_offset_bytes(tile->start, ptx_mul(tile->rows, before)),
                            ptx_mul(tile->row[side], tail));
}

ptx_val ptxd_tail_field(const weight_tile *tile, ptx_val tail, ptx_type type, unsigned at)
{
    return ptx_load(through_window(&tile->window, ptx_cast(type, ptx_offset_bytes(tail, at))), 0);
}

ptx_val ptxd_lane_field(const weight_tile *tile, ptx_val tail, ptx_type type, unsigned at)
{
    return ptx_cvt(PTX_U32,
                   ptxd_tail_field(tile, ptx_offset(ptx_cast(type, tail), tile->t), type, at));
}

ptx_val ptxd_factor_at(const weight_tile *tile, ptx_val tail, unsigned at)
{
    return ptx_cvt(PTX_F32, ptxd_tail_field(tile, tail, PTX_F16, at));
}

ptx_val ptxd_twelve_bits(const weight_tile *tile, ptx_val tail, ptx_val *factor)
{
    ptx_val all = ptxd_tail_field(tile, tail, PTX_U64, 0);
    *factor = ptxd_half_to_float(ptx_cvt(PTX_U32, all), 0);
    return ptx_cvt(PTX_U32, ptx_shr(all, ptx_mad(tile->t, 12, 16)));
}

ptx_val ptxd_two_pieces(const weight_tile *tile, unsigned piece)
{
    if (!tile->matrix_lane)
        return ptx_vec(ptxd_lane_words(tile, 0, piece, 1), ptxd_lane_words(tile, 1, piece, 1),
                       ptxd_lane_words(tile, 0, piece + 1, 1),
                       ptxd_lane_words(tile, 1, piece + 1, 1));
    ptx_val row = ptx_min(ptx_and(tile->matrix_lane, 15), ptx_sub(tile->rows, 1));
    ptx_val at = is_dense(tile) ? piece_of_row(tile, tile->matrix_lane, piece, NULL)
                                : piece_of_row(tile, row, piece, ptx_shr(tile->matrix_lane, 4));
    return PTX_EVAL_VEC(ptx_fn_of(row), PTX_U32, 4, "ldmatrix.sync.aligned.m8n8.x4.shared.b16",
                        ptx_addr(at));
}

/* Under the exponent of 2^23, a byte counts in ones. Conversions have too few units for all codes.
 */
static ptx_val code_to_float(ptx_val word, unsigned index, unsigned zero)
{
    ptx_val raised = ptx_bitcast(PTX_F32, ptx_prmt(word, 0x4b000000, 0x7440 + index));
    return ptx_sub(raised, 8388608.0 + zero);
}

/* In this spelling alone, ptxas makes one instruction of it. */
ptx_val ptxd_signed_byte(ptx_val word, unsigned index)
{
    return ptx_cvt(PTX_F32, ptx_bfe(ptx_bitcast(PTX_S32, word), 8 * index, 8));
}

ptx_val ptxd_bits_to_float(ptx_val word, unsigned first, unsigned count, double zero)
{
    ptx_val raised =
        BITWISE((BIT_A & BIT_B) | BIT_C, word, ((1U << count) - 1) << first, (150 - first) << 23);
    return ptx_sub(ptx_bitcast(PTX_F32, raised), (1U << (23 - first)) + zero);
}

ptx_val ptxd_half_to_float(ptx_val word, unsigned index)
{
    return ptx_half(PTX_F32, ptx_bitcast(PTX_F16X2, word), index);
}

static void unpack_terms(const weight_format *format, const weight_tile *tile, int side,
                         ptx_val weights[SLICES][8])
{
    const ptx_type pair = format->kind == F16_TERMS ? PTX_F16X2 : PTX_BF16X2;
    for (unsigned half = 0; half < 2 * SLICES; half++) {
        ptx_val terms[2][2];
        int count = format->terms(tile, side, half, terms);
        for (unsigned i = 0; i < 4; i++) {
            ptx_val sum = NULL;
            for (int term = 0; term < count; term++)
                sum = scale_add(ptx_half(PTX_F32, ptx_bitcast(pair, terms[term][i / 2]), i % 2),
                                NULL, sum);
            weights[half / 2][half % 2 * 4 + i] = sum;
        }
    }
}

ptx_val ptxd_from_owner(ptx_val v, unsigned slice)
{
    return ptx_shfl_with(PTX_SHFL_IDX, v, slice / 2, 4, PTX_ALL_LANES);
}

static void unpack_codes(const weight_format *format, const weight_tile *tile, int side,
                         ptx_val weights[SLICES][8])
{
    const unsigned zero = format->kind == SIGNED_CODES ? 128 : 0;
    ptx_val codes[SLICES][4];
    slice_scales s = {0};
    format->codes(tile, codes);
    format->scales(tile, side, &s);

    for (unsigned slice = 0; slice < SLICES; slice++) {
        const unsigned odd = slice % 2;
        ptx_val scale = NULL, offset = NULL;
        for (unsigned half = 0; half < 2; half++) {
            if (s.offset[odd][half])
                offset =
                    ptxd_from_owner(scale_add(s.offset[odd][half], s.outer_offset, NULL), slice);
            if (half == 0 || format->half_scales)
                scale =
                    ptx_mul(ptxd_from_owner(scale_add(s.scale[odd][half], s.outer, NULL), slice),
                            1.0 / (1U << format->code_shift[odd]));
            ptx_val word = ptx_xor(codes[slice][2 * half + side], zero * 0x01010101U);
            for (unsigned i = 0; i < 4; i++)
                weights[slice][4 * half + i] =
                    scale_add(code_to_float(word, i, zero), scale, offset);
        }
    }
}

void ptxd_unpack(const weight_format *format, const weight_tile *tile, int side,
                 ptx_val weights[SLICES][8])
{
    (format->terms ? unpack_terms : unpack_codes)(format, tile, side, weights);
}
