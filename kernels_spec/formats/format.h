/* How the kernels read a weight format.
 *
 * A matrix is cut into tiles of up to 16 rows by one k-block of 256 weights. Within a tile, a row's
 * bytes are GGUF's, field by field, cut into pieces of 16 bytes. Piece 0 of every row comes first,
 * then piece 1, and so on, so that a warp reads a piece of all rows with no bank conflict. What is
 * left of a row after its last whole piece, its tail, comes last, likewise. A tile that is copied
 * straight from GGUF's rows lies row by row instead, if that has no conflicts either. A format may
 * put a row's bits in an order of its own, in which each lane finds what it needs; none is added.
 *
 * A warp reads a tile as mma wants it. Lane (g, t) = (lane / 4, lane % 4) has two sides, rows g and
 * g + 8, and of each slice of 32 weights it has 4t to 4t + 3 in both halves. */
#ifndef PTXGEN_KERNELS_SPEC_FORMATS_FORMAT_H
#define PTXGEN_KERNELS_SPEC_FORMATS_FORMAT_H

#include <ptxgen/format.h>

#include "kernels_spec/common/partitions.h"

enum { TILE_ROWS = 16, KBLOCK_WEIGHTS = 256, SLICE_WEIGHTS = 32, SLICES = 8, PIECE_BYTES = 16 };
enum { MOST_FORMATS = 32 };

/* A table that a format's indices choose from. It has a power of two of words, from 256 on. */
typedef struct codebook {
    const char *name;
    const uint32_t *words;
    uint32_t count;
} codebook;

/* One in shared memory, with the `copies` of each word side by side. */
typedef struct shared_codebook {
    ptx_val start; /* of the lane's copy; if NULL, the codebook is read from global memory */
    uint32_t copies;
} shared_codebook;

/* A tile in shared or global memory, as one warp sees it. */
typedef struct weight_tile {
    ptx_val start;       /* a pointer to u32 */
    ptx_val rows;        /* 1 to 16 */
    ptx_val row[2];      /* this lane's, on each side; below `rows` */
    ptx_val t;           /* lane % 4 */
    ptx_val last_piece;  /* if the k-block may be short: later pieces read as this one; else NULL */
    ptx_val matrix_lane; /* the lane, to read with ldmatrix; else NULL */
    uint32_t most_rows;  /* if it is known; else 0 */
    bool is_whole;       /* it is known to have 16 */
    uint32_t row_pitch;  /* if it lies row by row; else 0 */
    ptx_val wrapped_row; /* from this one on they lie `wrap` bytes earlier; it may be NULL */
    uint32_t wrap;
    ptx_val tail[2]; /* pointers to each side's tail, where it is not in its usual place */
    shared_codebook codebook;
    page_window window; /* if it lies on an interleaved tape */
} weight_tile;

/* Then what is on side 1 only repeats the last row. */
static inline bool has_one_side(const weight_tile *tile)
{
    return tile->most_rows - 1 < TILE_ROWS / 2;
}

/* One row's scales for the lane's two slices, 2t and 2t + 1. With NULL for 1, or for no offset:
 *     weight = outer * scale * code + outer_offset * offset */
typedef struct slice_scales {
    ptx_val scale[2][2], offset[2][2]; /* [slice][half]; of half 0 alone without half_scales */
    ptx_val outer, outer_offset;
    ptx_val bytes; /* the two scales and the two offsets, if they are the bytes of a word */
} slice_scales;

#define SMALL_FLOAT_UNIT 0x1p14

/* What the tensor cores multiply. */
typedef enum operand_kind { UNSIGNED_CODES, SIGNED_CODES, F16_TERMS, BF16_TERMS } operand_kind;

typedef struct format_field {
    uint32_t offset, bytes; /* in a GGUF block */
} format_field;

/* Bit i of a row in a tile is bit from[i] of its fields. It starts as no change. */
typedef struct bit_order {
    uint16_t from[8 * KBLOCK_WEIGHTS];
} bit_order;

typedef struct weight_format {
    ptx_format id;
    const char *name;
    uint32_t block_weights, block_bytes;
    /* In a tile's order, each gathered from all the k-block's blocks. The largest has the codes.
     * Only a tail follows those, so that a short k-block's pieces are the first of a whole one. */
    format_field fields[3];
    void (*arrange)(bit_order *order); /* or NULL */
    const codebook *codebook;          /* or NULL */
    /* For a kernel that would arrange in each launch: the same format without. It may be NULL. */
    const struct weight_format *unarranged;
    operand_kind kind;

    /* Codes. A word of four bytes for each [slice][2 * half + side], which may be scaled up by
     * 2^code_shift[slice % 2] where that saves an instruction. */
    void (*codes)(const weight_tile *tile, ptx_val codes[SLICES][4]);
    /* Signed codes plus 128, if those come cheaper than by an xor; else NULL. */
    void (*raised_codes)(const weight_tile *tile, ptx_val codes[SLICES][4]);
    /* For codes of four bits: with junk in the other nibble of each byte. It may be NULL. */
    void (*unmasked_codes)(const weight_tile *tile, ptx_val codes[SLICES][4]);
    /* For codes that are floats: the weights over their slice's scale and SMALL_FLOAT_UNIT, as f16.
     * Each word of `codes` becomes two, with its first and third weight and its other two. It may
     * be NULL. */
    void (*small_floats)(const weight_tile *tile, ptx_val pairs[SLICES][4][2]);
    void (*scales)(const weight_tile *tile, int side, slice_scales *scales);
    unsigned code_shift[2];
    bool half_scales;
    /* Scales and offsets have few bits, so that an f16 holds their products with the codes, or
     * nearly. The format has offsets, or else half_scales and raised_codes. */
    bool integer_scales;

    /* Terms. The lane's four weights of a half (0 to 15) are the sum of one or two terms, each in
     * two words. Returns how many. */
    int (*terms)(const weight_tile *tile, int side, unsigned half, ptx_val terms[2][2]);
    /* The same four, if they are stored as f32; else NULL. */
    ptx_val (*floats)(const weight_tile *tile, int side, unsigned half);
} weight_format;

PTX_BEGIN_DECLS
/* NULL if there is none. */
const weight_format *ptxd_format(ptx_format id);
const weight_format *ptxd_format_at(size_t index);
PTX_END_DECLS

/* ---- Sizes ---- */

/* A row's bytes in a tile whose k-block has `weights`. */
PTX_BEGIN_DECLS
uint32_t ptxd_pitch(const weight_format *format, uint32_t weights);
PTX_END_DECLS
ptx_val ptxd_pitch_val(const weight_format *format, ptx_val weights);

/* A tile's `last_piece`. */
static inline ptx_val ptxd_last_piece(const weight_format *format, ptx_val weights)
{
    return ptx_sub(ptx_div(ptxd_pitch_val(format, weights), PIECE_BYTES), 1);
}

static inline uint32_t tile_bytes(uint32_t rows, uint32_t pitch)
{
    return round_up(rows * pitch, PIECE_BYTES);
}

static inline ptx_val tile_bytes_val(ptx_val rows, ptx_val pitch)
{
    return ptx_and(ptx_mad(rows, pitch, PIECE_BYTES - 1), ~(PIECE_BYTES - 1));
}

/* ---- Writing a tile ---- */

/* Whether GGUF's bytes are a row's pieces as they stand, each aligned. */
bool ptxd_is_in_pieces(const weight_format *format);

/* The `row_pitch` of a tile that is copied from GGUF's rows, or 0 where it lies piece by piece. */
uint32_t ptxd_copied_pitch(const weight_format *format);

/* One thread moves a k-block's `weights` of one row from GGUF's layout into a tile, as the row on
 * its side 0. NULL `weights` are a whole k-block. A short k-block's spare scales repeat those of
 * its last block. */
void ptxd_gather_row(ptx_fn *k, const weight_format *format, ptx_val from, ptx_val weights,
                     const weight_tile *tile);

/* ---- Reading a tile ---- */

/* The view in which lane (g, t) has rows g and g + 8, or the last row for those past it. */
weight_tile ptxd_tile(ptx_val start, ptx_val rows, ptx_val lane);

/* A pointer to a piece of the row on one side; and to the lane's `words` (1, 2 or 4) of the
 * 4 * `words` that start at a piece. */
ptx_val ptxd_piece(const weight_tile *tile, int side, unsigned piece);
ptx_val ptxd_lane_words(const weight_tile *tile, int side, unsigned piece, unsigned words);

/* A pointer to the bytes of the row on one side that follow its last whole piece. Each load from
 * there goes through the tile's window. */
ptx_val ptxd_tail(const weight_tile *tile, int side, uint32_t pitch);

/* Word t of `piece` on both sides, then of the next piece on both sides. */
ptx_val ptxd_two_pieces(const weight_tile *tile, unsigned piece);

/* Makes `codes` of a format's `unmasked_codes` (q4_k.c). */
void ptxd_mask_nibbles(ptx_val out[SLICES][4]);

/* A slice's scales are decoded by one lane of the row's four. This is that lane's `v`. */
ptx_val ptxd_from_owner(ptx_val v, unsigned slice);

/* The row on one side as f32: weights[slice][4 * half + i] is its 32 * slice + 16 * half + 4t + i.
 * The whole warp calls it. Weights past the end of a short k-block are junk. */
void ptxd_unpack(const weight_format *format, const weight_tile *tile, int side,
                 ptx_val weights[SLICES][8]);

/* ---- Codebooks (codebook.c) ---- */

/* A block's `threads` threads copy one to shared memory. A barrier must follow. With
 * most_copies of it no lookup has a bank conflict. */
void ptxd_share_codebook(const codebook *book, ptx_val to, uint32_t copies, ptx_val thread,
                         ptx_val threads);
shared_codebook ptxd_shared_codebook(ptx_val start, uint32_t copies, ptx_val lane);

/* A pointer to the byte of a codebook that is `offset` into a word. That word's index is the dot
 * product of the bytes of `indices` and `multipliers`, which are at most 32 / copies. */
ptx_val ptxd_in_codebook(const weight_tile *tile, const codebook *book, ptx_val indices,
                         uint32_t multipliers, ptx_val offset);

static inline uint32_t codebook_bytes(const codebook *book)
{
    return book ? book->count * (uint32_t)sizeof *book->words : 0;
}

static inline uint32_t most_copies(const codebook *book)
{
    return 32 * 256 / book->count;
}

#endif
