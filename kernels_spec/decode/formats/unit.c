/* Reading a unit's pieces, and turning its codes into weights. */
#include "format.h"

unit ptxd_unit(ptx_val start, ptx_val rows, ptx_val lane)
{
    ptx_val g = ptx_shr(lane, 2), last_row = ptx_sub(rows, 1);
    return (unit){.start = ptx_cast(PTX_U32, start),
                  .rows = rows,
                  .row = {ptx_min(g, last_row), ptx_min(ptx_add(g, 8), last_row)},
                  .t = ptx_and(lane, 3)};
}

/* Piece `first + further`. Apart, they let ptxas keep one address for all the firsts. */
static ptx_val piece_of_row(const unit *u, ptx_val row, unsigned first, ptx_val further)
{
    ptx_val stride =
        u->row_pitch ? ptx_u32(ptx_fn_of(row), PIECE_BYTES) : ptx_mul(u->rows, PIECE_BYTES);
    ptx_val at =
        ptx_offset_bytes(u->start, ptx_mul(row, u->row_pitch ? u->row_pitch : PIECE_BYTES));
    if (u->last_piece) {
        ptx_val piece = further ? ptx_add(further, first) : ptx_u32(ptx_fn_of(row), first);
        return ptx_offset_bytes(at, ptx_mul(ptx_min(piece, u->last_piece), stride));
    }
    if (further)
        at = ptx_offset_bytes(at, ptx_mul(further, stride));
    return ptx_offset_bytes(at, ptx_mul(stride, first));
}

ptx_val ptxd_piece(const unit *u, int side, unsigned piece)
{
    return piece_of_row(u, u->row[side], piece, NULL);
}

ptx_val ptxd_lane_words(const unit *u, int side, unsigned piece, unsigned words)
{
    ptx_val first = ptx_mul(u->t, words);
    unit from_word = *u;
    from_word.start = ptx_offset(u->start, ptx_and(first, 3));
    ptx_val at =
        piece_of_row(&from_word, u->row[side], piece, words > 1 ? ptx_shr(first, 2) : NULL);
    return ptx_load_vec(at, 0, words, 0);
}

ptx_val ptxd_two_pieces(const unit *u, unsigned piece)
{
    if (!u->matrix_lane)
        return ptx_vec(ptxd_lane_words(u, 0, piece, 1), ptxd_lane_words(u, 1, piece, 1),
                       ptxd_lane_words(u, 0, piece + 1, 1), ptxd_lane_words(u, 1, piece + 1, 1));
    ptx_val row = ptx_min(ptx_and(u->matrix_lane, 15), ptx_sub(u->rows, 1));
    ptx_val at = piece_of_row(u, row, piece, ptx_shr(u->matrix_lane, 4));
    return PTX_EVAL_VEC(ptx_fn_of(row), PTX_U32, 4, "ldmatrix.sync.aligned.m8n8.x4.shared.b16",
                        ptx_addr(at));
}

/* Under the exponent of 2^23, a byte counts in ones: quicker than a conversion. */
ptx_val ptxd_byte_to_float(ptx_val word, unsigned index, unsigned zero)
{
    ptx_val raised = ptx_bitcast(PTX_F32, ptx_prmt(word, 0x4b000000, 0x7440 + index));
    return ptx_sub(raised, 8388608.0 + zero);
}

ptx_val ptxd_half_to_float(ptx_val word, unsigned index)
{
    return ptx_half(PTX_F32, ptx_bitcast(PTX_F16X2, word), index);
}

static void unpack_terms(const weight_format *format, const unit *u, int side,
                         ptx_val weights[SLICES][8])
{
    const ptx_type pair = format->kind == F16_TERMS ? PTX_F16X2 : PTX_BF16X2;
    for (unsigned half = 0; half < 2 * SLICES; half++) {
        ptx_val terms[2][2];
        int count = format->terms(u, side, half, terms);
        for (unsigned i = 0; i < 4; i++) {
            ptx_val sum = NULL;
            for (int term = 0; term < count; term++)
                sum = scale_add(ptx_half(PTX_F32, ptx_bitcast(pair, terms[term][i / 2]), i % 2),
                                NULL, sum);
            weights[half / 2][half % 2 * 4 + i] = sum;
        }
    }
}

/* A slice's scales are decoded by one lane of the row's four. */
static ptx_val from_owner(ptx_val v, unsigned slice)
{
    return ptx_shfl_with(PTX_SHFL_IDX, v, slice / 2, 4, PTX_ALL_LANES);
}

static void unpack_codes(const weight_format *format, const unit *u, int side,
                         ptx_val weights[SLICES][8])
{
    const unsigned zero = format->kind == SIGNED_CODES ? 128 : 0;
    ptx_val codes[SLICES][4];
    slice_scales s = {0};
    format->codes(u, codes);
    format->scales(u, side, &s);

    for (unsigned slice = 0; slice < SLICES; slice++) {
        const unsigned odd = slice % 2;
        ptx_val scale = NULL, offset = NULL;
        if (s.offset[odd])
            offset = from_owner(scale_add(s.offset[odd], s.outer_offset, NULL), slice);
        for (unsigned half = 0; half < 2; half++) {
            if (half == 0 || format->half_scales)
                scale = ptx_mul(from_owner(scale_add(s.scale[odd][half], s.outer, NULL), slice),
                                1.0 / (1U << format->code_shift[odd]));
            ptx_val word = ptx_xor(codes[slice][2 * half + side], zero * 0x01010101U);
            for (unsigned i = 0; i < 4; i++)
                weights[slice][4 * half + i] =
                    scale_add(ptxd_byte_to_float(word, i, zero), scale, offset);
        }
    }
}

void ptxd_unpack(const weight_format *format, const unit *u, int side, ptx_val weights[SLICES][8])
{
    (format->terms ? unpack_terms : unpack_codes)(format, u, side, weights);
}
