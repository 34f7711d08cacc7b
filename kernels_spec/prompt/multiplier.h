/* What the parts of the batched product's kernel share. */
#ifndef PTXGEN_KERNELS_SPEC_PROMPT_MULTIPLIER_H
#define PTXGEN_KERNELS_SPEC_PROMPT_MULTIPLIER_H

#include "frame.h"
#include "kernels_spec/formats/halves.h"

enum { FEW_TILE_TOKENS = 64 /* up to here, latencies take much of a product's time */ };

typedef struct multiplier {
    ptx_fn *k;
    const stage_list *list;
    uint32_t tokens; /* of a tile */
    bool has_wgmma;
    ptx_val lane, warp, warps;
    ptx_val busy_warps;     /* half of them, in a block that has half the rows */
    ptx_val shared, matrix; /* the block's product_matrix */
    ptx_val first_row;      /* the warp's */
    ptx_val first_token, end_token;
    ptx_val has_experts, expert; /* NULL in a net that has none */
    ptx_val split, first_kblock, end_kblock;
    ptx_val factors[2];   /* that bring the lane's two rows within f16's range */
    ptx_var slot, parity; /* of the tokens' ring */
    ptx_var sums;         /* of the rows 2g and 2g + 1, in mma's order */
} multiplier;

#define MATRIX(u, field)                                                                           \
    ptx_load(ptx_cast(PTX_U32, (u)->matrix), offsetof(product_matrix, field) / sizeof(uint32_t))

/* The matrix's row for one of the 16 of a warp's tile, or its last. */
static inline ptx_val real_row_of(const multiplier *u, ptx_val row)
{
    return ptx_min(ptx_add(u->first_row, row), ptx_sub(MATRIX(u, place.rows), 1));
}

/* The rows 2g and 2g + 1 are a lane's two sides, so that its sums lie side by side. */
static inline ptx_val row_on(const multiplier *u, unsigned side)
{
    return ptx_mad(ptx_div(u->lane, 4), 2, side);
}

static inline uint32_t slot_bytes(const multiplier *u)
{
    return slabs_in_slot(u->tokens) * u->tokens * SLAB_BYTES;
}

static inline ptx_val after_ring(const multiplier *u)
{
    return ptx_offset(u->shared, ptx_mul(ptx_arg(u->k, "slots"), slot_bytes(u)));
}

/* ---- A warp's weights (gather.c) ---- */

typedef struct gatherer {
    placed matrix;
    row_place place;
    ptx_val tiles; /* the warp's, in shared memory */
    ptx_val step;  /* from one tile of a group to the next, for `from` */
    ptx_var from, to;
    ptx_var seconds; /* on interleaved tapes, with `from`, a page_cursor */
    ptx_var kblock, group_end, left;
} gatherer;

/* Starts the copies of all but the last of the tiles that the warp has room for. */
void ptxp_begin_gathering(const multiplier *u, const weight_format *format, gatherer *g);
/* Starts those of one more, as a group. */
void ptxp_gather(const multiplier *u, const gatherer *g);
/* The offset of the warp's tile after that at `offset`. */
ptx_val ptxp_next_tile(const multiplier *u, const weight_format *format, ptx_var offset);
void ptxp_fetch_codebook(const multiplier *u, const weight_format *format, weight_tile *tile);

/* ---- Its sums (sums.c) ---- */

/* What the warp knows of a tile's tokens: lane i has the tokens i, i + 32 and so on. */
typedef struct token_facts {
    ptx_val first, scales[MOST_TILE_TOKENS / WARP];
    ptx_val rows[MOST_TILE_TOKENS / WARP], shares[MOST_TILE_TOKENS / WARP]; /* with experts */
} token_facts;

token_facts ptxp_load_facts(const multiplier *u, ptx_val first_token);
void ptxp_store_sums(const multiplier *u, const weight_format *format, const token_facts *facts);

#endif
