/* From GGUF's blocks to a tile's pieces. */
#include "parts.h"

static uint32_t blocks_in_kblock(const weight_format *format)
{
    return KBLOCK_WEIGHTS / format->block_weights;
}

static uint32_t code_bytes(const weight_format *format)
{
    return most(format->fields[0].bytes, most(format->fields[1].bytes, format->fields[2].bytes));
}

/* What is not codes, which a short k-block has in full. */
static uint32_t header_bytes(const weight_format *format)
{
    return (format->block_bytes - code_bytes(format)) * blocks_in_kblock(format);
}

uint32_t ptxd_pitch(const weight_format *format, uint32_t weights)
{
    return header_bytes(format) + weights / format->block_weights * code_bytes(format);
}

ptx_val ptxd_pitch_val(const weight_format *format, ptx_val weights)
{
    return ptx_mad(ptx_div(weights, format->block_weights), code_bytes(format),
                   header_bytes(format));
}

bool ptxd_is_in_pieces(const weight_format *format)
{
    return format->block_weights == 1 ||
           (!header_bytes(format) && format->block_bytes % PIECE_BYTES == 0);
}

/* An odd number of pieces spreads eight rows over all banks. */
uint32_t ptxd_copied_pitch(const weight_format *format)
{
    const uint32_t pitch = ptxd_pitch(format, KBLOCK_WEIGHTS);
    return ptxd_is_in_pieces(format) && pitch / PIECE_BYTES % 2 ? pitch : 0;
}

/* A row's k-block in GGUF's layout. */
typedef struct source {
    const weight_format *format;
    ptx_val from, last_block; /* NULL in a whole k-block */
    bit_order order;
    ptx_val words[KBLOCK_WEIGHTS / 4]; /* of its fields, as far as they are loaded */
} source;

/* The u8 or u16 at byte `at` of the fields. */
static ptx_val load_field(const source *s, ptx_type type, uint32_t at)
{
    const weight_format *format = s->format;
    const format_field *field = format->fields;
    for (; at >= field->bytes * blocks_in_kblock(format); field++)
        at -= field->bytes * blocks_in_kblock(format);
    const uint32_t block = at / field->bytes, offset = field->offset + at % field->bytes;
    ptx_val from =
        s->last_block
            ? ptx_offset_bytes(s->from, ptx_mul(ptx_min(s->last_block, block), format->block_bytes))
            : ptx_offset_bytes(s->from, block * format->block_bytes);
    return ptx_load_with(ptx_cast(type, from), type == PTX_U8 ? offset : offset / 2, PTX_NC);
}

/* Most blocks are aligned to two bytes and no more. */
static ptx_val two_bytes(const source *s, uint32_t at)
{
    if (at >= ptxd_pitch(s->format, KBLOCK_WEIGHTS))
        return ptx_const(ptx_fn_of(s->from), PTX_U16, 0);
    if (s->format->block_bytes % 2 == 0)
        return load_field(s, PTX_U16, at);
    return ptx_mad(ptx_cvt(PTX_U16, load_field(s, PTX_U8, at + 1)), 256,
                   ptx_cvt(PTX_U16, load_field(s, PTX_U8, at)));
}

static ptx_val four_bytes(const source *s, uint32_t at)
{
    return ptx_pack(PTX_U32, two_bytes(s, at), two_bytes(s, at + 2));
}

/* Bits that come from one word, and equally far, move together. */
static ptx_val arranged_bits(source *s, uint32_t at, unsigned count)
{
    const uint16_t *from = s->order.from + (size_t)8 * at;
    ptx_val bits = NULL;
    for (uint32_t bit = 0, done = 0; bit < count; bit++) {
        const uint32_t index = from[bit] / 32U, place = from[bit] % 32U;
        uint32_t mask = 0;
        if (done >> bit & 1)
            continue;
        for (uint32_t i = bit; i < count; i++)
            mask |= (uint32_t)(from[i] / 32U == index && from[i] + bit == from[bit] + i) << i;
        ptx_val *word = &s->words[index];
        *word = *word ? *word : four_bytes(s, 4 * index);
        ptx_val moved =
            ptx_and(place < bit ? ptx_shl(*word, bit - place) : ptx_shr(*word, place - bit), mask);
        bits = bits ? ptx_or(bits, moved) : moved;
        done |= mask;
    }
    return bits;
}

static ptx_val gather_piece(source *s, uint32_t at)
{
    if (ptxd_is_in_pieces(s->format))
        return ptx_load_vec(ptx_cast(PTX_U32, s->from), at / 4, 4, PTX_NC);
    ptx_val words[4];
    for (uint32_t i = 0; i < 4; i++, at += 4)
        words[i] = s->format->arrange ? arranged_bits(s, at, 32) : four_bytes(s, at);
    return ptx_vec_of(words, 4);
}

void ptxd_gather_row(ptx_fn *k, const weight_format *format, ptx_val from, ptx_val weights,
                     const weight_tile *tile)
{
    ptx_val rows = tile->rows, row = tile->row[0];
    const uint32_t whole = ptxd_pitch(format, KBLOCK_WEIGHTS), tail = whole % PIECE_BYTES;
    if (blocks_in_kblock(format) == 1)
        weights = NULL;
    source s = {format, from,
                .last_block = weights ? ptx_sub(ptx_div(weights, format->block_weights), 1) : NULL};
    if (format->arrange) {
        move_bits(&s.order, 0, 0, 8 * whole);
        format->arrange(&s.order);
    }
    ptx_val in_pieces =
        weights ? ptx_sub(ptxd_pitch_val(format, weights), tail) : ptx_u32(k, whole - tail);
    ptx_val to = ptx_offset_bytes(ptx_cast(PTX_U32, tile->start), ptx_mul(row, PIECE_BYTES));

    for (uint32_t at = 0; at < whole - tail; at += PIECE_BYTES) {
        if (weights)
            ptx_guard(k, ptx_gt(in_pieces, at));
        ptx_store(k, through_window(&tile->window, ptx_offset_bytes(to, ptx_mul(rows, at))), 0,
                  gather_piece(&s, at));
    }
    ptx_val tails = ptx_offset_bytes(tile->start, ptx_mad(rows, in_pieces, ptx_mul(row, tail)));
    for (uint32_t at = whole - tail; at < whole; at += 2)
        ptx_store(
            k,
            through_window(&tile->window,
                           ptx_offset(ptx_cast(PTX_U16, tails), at % PIECE_BYTES / 2)),
            0, format->arrange ? ptx_cvt(PTX_U16, arranged_bits(&s, at, 16)) : two_bytes(&s, at));
}
