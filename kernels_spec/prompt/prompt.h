/* The batched path: kernels that take a chunk of tokens, of any sequences, through one stage each.
 *
 * Activations are f32 with a row for each token. A product's operand is f16, each row divided by a
 * scale of its own so that it stays in range. Nothing that a token gets depends on the others in
 * its chunk, so its bits depend neither on its company nor on how a prompt is cut. */
#ifndef PTXGEN_KERNELS_SPEC_PROMPT_PROMPT_H
#define PTXGEN_KERNELS_SPEC_PROMPT_PROMPT_H

#include "kernels_spec/layers/layers.h"
#include "kernels_spec/layout/census.h"

enum {
    PROMPT_TOKENS_BY_VALUE = 512,  /* in one launch of take_tokens */
    PROMPT_SEGMENTS_BY_VALUE = 48, /* in one launch of begin_chunk */
    PROMPT_EMBED_ROWS = 32,        /* of a block of embed */
    PROMPT_HEAD_WARPS = 4,         /* of a block of prepare_heads */
    PROMPT_QUERIES = 64,           /* of a block of attend */
    PROMPT_CHOOSERS = 4,           /* tokens in a block of choose */
    PROMPT_LOGITS = 4096,          /* of a block of finish_logits */

    SLAB_WEIGHTS = 64, /* an operand lies as [k / 64][token][64], as tensor cores read it */
    SLAB_BYTES = 2 * SLAB_WEIGHTS,
    LEAST_TILE_TOKENS = 16, /* a block of multiply takes a power of two from this on */
    MOST_TILE_TOKENS = 256, /* an operand has room for a multiple of it */
    SLOT_BYTES = 16384,     /* of its ring, unless a k-block is less or a slab more */
    MOST_MULTIPLY_SLOTS = 8
};

/* The tokens that a chunk has of one step. Addresses are on the device; those of outputs may be 0.
 */
typedef struct chunk_segment {
    uint64_t sequence; /* the device makes it 0 if the step fails */
    uint64_t tokens, input, logits, best, hidden;
    uint32_t count, first_row;
    uint32_t outputs, first_output; /* its last rows give them */
    uint32_t left;                  /* in its step, if that starts here; else 0 */
    uint32_t checked;               /* of these, those that the host has seen */
    uint32_t done;                  /* of its step, before it */
    uint32_t position;              /* of its first row; the device fills it in */
} chunk_segment;

typedef struct product_matrix {
    placement place;
    uint32_t format;
    uint32_t bias;              /* where it lies, or NONE */
    uint32_t bias_pitch, scale; /* of experts, as in a stage_matrix */
    uint32_t column;            /* of its first result, in a row of results */
    uint32_t first_group;       /* of rows, among the blocks; NONE if there is no such matrix */
} product_matrix;

/* The most common formats share a kernel, and so a launch. Each other has one of its own, since the
 * driver can compile a module's kernels side by side. */
static inline uint32_t multiplier_of(const format_census *census, const weight_format *format)
{
    const uint32_t shared = census->count < MANY_FORMATS ? COMMON_FORMATS : COMMON_FORMATS / 2;
    return most(rank_of_format(census, format) + 1, shared) - shared;
}

/* Its tokens go through shared memory so many slabs at a time. */
static inline uint32_t slabs_in_slot(uint32_t tile_tokens)
{
    return least(ceil_div(SLOT_BYTES / SLAB_BYTES, tile_tokens), KBLOCK_WEIGHTS / SLAB_WEIGHTS);
}

/* Of a weight tile in shared memory, where each row's tail has pieces of its own. */
static inline uint32_t gathered_bytes(const weight_format *format)
{
    const uint32_t pitch = ptxd_pitch(format, KBLOCK_WEIGHTS), tail = pitch % PIECE_BYTES;
    return TILE_ROWS * (pitch - tail + (!tail ? 0 : PIECE_BYTES % tail ? 2 : 1) * PIECE_BYTES);
}

/* How many of them a warp has room for. The fewer the tokens, the sooner it needs the next. */
static inline uint32_t gather_depth(const weight_format *format, uint32_t tile_tokens)
{
    return format->terms ? 2 : least(1 + ceil_div(128, tile_tokens), 4);
}

/* What a block's warps have in shared memory for their weights: their tiles, then the codebook. */
static inline uint32_t weights_room(const weight_format *format, uint32_t tile_tokens,
                                    uint32_t warps)
{
    return warps * gather_depth(format, tile_tokens) * gathered_bytes(format) +
           codebook_bytes(format->codebook);
}

/* For a long tile's sums, a whole warpgroup brings the tokens, and gives up its registers. */
static inline uint32_t loader_warps(uint32_t tile_tokens, bool has_wgmma)
{
    return has_wgmma && tile_tokens >= 128 ? 4 : 1;
}

/* Besides those. More would leave too few registers for the sums. */
static inline uint32_t most_worker_warps(uint32_t tile_tokens, bool has_wgmma)
{
    return tile_tokens == MOST_TILE_TOKENS ? 8 : has_wgmma ? 12 : 11;
}

static inline uint32_t most_tile_tokens(bool has_wgmma)
{
    return has_wgmma ? MOST_TILE_TOKENS : MOST_TILE_TOKENS / 2;
}

static inline uint32_t multiply_shared_bytes(uint32_t tile_tokens, uint32_t slots,
                                             uint32_t gathered)
{
    return slots * slabs_in_slot(tile_tokens) * tile_tokens * SLAB_BYTES +
           2 * MOST_MULTIPLY_SLOTS * (uint32_t)sizeof(uint64_t) + gathered;
}

/* A pair is a token with one of its experts, numbered token * choices + rank. It has a seat in the
 * experts' operand, where each expert's seats lie together, from a multiple of 8 on. A choice's
 * buffer has three lists, of two words for each entry. */
typedef struct choice_lists {
    uint32_t ranges; /* by expert: its first seat, and its count */
    uint32_t pairs;  /* by pair: its expert and then its seat, and its share */
    uint32_t seats;  /* by seat: its pair, and its share */
    uint32_t bytes;
} choice_lists;

/* The rows of an operand of that stage. */
static inline uint32_t seats_for(const stage_experts *of, uint32_t tokens)
{
    return tokens * most(of->choices, 1) + 7 * of->count;
}

static inline choice_lists lists_for(const stage_experts *of, uint32_t tokens)
{
    const uint32_t entry = 2 * sizeof(uint32_t), pairs = entry * of->count,
                   seats = pairs + entry * tokens * of->choices;
    return (choice_lists){0, pairs, seats,
                          seats + entry * (seats_for(of, tokens) + MOST_TILE_TOKENS)};
}

/* A query is the sum of two f16 where biases make it large beside what tells keys apart. */
static inline uint32_t query_terms(const stage_attention *a)
{
    return a->has_query_bias ? 2 : 1;
}

/* From a token's row of f32 to the next. A product's splits lie side by side in it. */
static inline uint32_t row_pitch(const view *of)
{
    return of->splits * round_up(of->whole, 8);
}

PTX_BEGIN_DECLS

/* Each sets its block and shared memory in its shape, and describes its grid. */
ptx_fn *ptxp_take_kernel(ptx_module *m);                      /* chunk.c */
ptx_fn *ptxp_begin_kernel(ptx_module *m, const ptx_net *net); /* chunk.c */
ptx_fn *ptxp_end_kernel(ptx_module *m, const ptx_net *net);   /* chunk.c */
ptx_fn *ptxp_logits_kernel(ptx_module *m, const stage *s);    /* elementwise.c */
/* Those of each body, in the order of their launches; NULL where it has fewer. A product has none
 * of its own, and like bodies share theirs (chunk.c). */
void ptxp_stage_kernels(ptx_module *m, const stage_list *list, ptx_fn *kernels[][2]);
/* Those for the formats that the net multiplies by, which multiplier_of numbers; and NULL after
 * them. A launch chooses the warps and shared memory. */
void ptxp_multiply_kernels(ptx_module *m, const stage_list *list, uint32_t tile_tokens,
                           bool has_wgmma, ptx_fn *kernels[MOST_FORMATS]);

PTX_END_DECLS

ptx_fn *ptxp_embed_kernel(ptx_module *m, const stage_list *list, const stage *s);
ptx_fn *ptxp_elementwise_kernel(ptx_module *m, const stage_list *list, const stage *s);
ptx_fn *ptxp_heads_kernel(ptx_module *m, const stage_list *list, const stage *s);
ptx_fn *ptxp_attend_kernel(ptx_module *m, const stage_list *list, const stage *s);
ptx_fn *ptxp_delta_kernel(ptx_module *m, const stage_list *list, const stage *s);
ptx_fn *ptxp_choose_kernel(ptx_module *m, const stage *s);
ptx_fn *ptxp_seat_kernel(ptx_module *m, const stage *s);

#endif
