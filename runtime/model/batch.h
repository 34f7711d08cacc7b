/* The batched path: batch.c plans it, batch_chunk.c queues a chunk's stages, and batch_product.c
 * shapes each product's launch. A model has one, made at its first use. */
#ifndef PTXGEN_RUNTIME_BATCH_H
#define PTXGEN_RUNTIME_BATCH_H

#include <ptxgen/arena.h>

#include "kernels_spec/prompt/prompt.h"
#include "model.h"

enum { TILE_SIZES = 5 /* of tokens, from LEAST_TILE_TOKENS to MOST_TILE_TOKENS */ };

/* What the scratch holds besides the stages' buffers and each attention's queries. */
typedef enum batch_table {
    TABLE_SEGMENTS,
    TABLE_TOKENS, /* from the host */
    TABLE_ROW_SEGMENTS,
    TABLE_ROW_TOKENS,
    TABLE_OUTPUT_ROWS,
    TABLE_RANKS,
    TABLE_ONES, /* the scales of an operand that has none */
    TABLE_LOGITS,
    BATCH_TABLES
} batch_table;

typedef struct multiplier {
    ptx_program *program;                   /* NULL until a step needs it */
    ptx_named_kernel kernels[MOST_FORMATS]; /* as multiplier_of numbers them */
} multiplier;

struct batch {
    const ptx_model *model;
    stage_list list;
    format_census census;
    uint32_t chunk, logit_rows; /* the most tokens, and outputs, at once */
    uint32_t tail;              /* the first of the stages that serve only the outputs */
    ptx_lifetime *places;       /* by buffer, then by attention, then by table */
    uint64_t bytes;

    ptx_devptr scratch;
    ptx_program *program;
    ptx_named_kernel take, begin, end, logits;
    ptx_named_kernel (*kernels)[2]; /* by body; attention and a choice have two */
    multiplier multipliers[TILE_SIZES];
    bool is_whole;
};

static inline ptx_devptr buffer_at(const batch *b, uint32_t index)
{
    return b->scratch + b->places[index].offset;
}

static inline ptx_devptr queries_at(const batch *b, const stage *s)
{
    return buffer_at(b, b->list.buffer_count + s->attention.number);
}

static inline ptx_devptr table_at(const batch *b, batch_table which)
{
    return buffer_at(b, b->list.buffer_count + b->list.net->attentions + which);
}

/* The tokens that an operand of that stage has room for. */
static inline uint32_t pitch_of(const stage *s, uint32_t tokens)
{
    return round_up(seats_for(&s->experts, tokens), MOST_TILE_TOKENS);
}

/* Of one token, in a buffer of f32. */
static inline uint64_t token_bytes_in(const buffer *each)
{
    return sizeof(float) * each->choices * each->splits * round_up(each->width, 8);
}

/* An operand's scales follow its halves. */
static inline uint64_t halves_bytes(const batch *b, const buffer *operand)
{
    return (uint64_t)2 * pitch_of(&b->list.stages[operand->writer], b->chunk) *
           round_up(operand->width, KBLOCK_WEIGHTS);
}

static inline ptx_devptr scales_at(const batch *b, const view *operand)
{
    return operand->has_scales
               ? buffer_at(b, operand->buffer) + halves_bytes(b, &b->list.buffers[operand->buffer])
               : table_at(b, TABLE_ONES);
}

/* One of the stage's choice_lists; 0 if it has no experts. */
#define LIST_AT(b, s, list)                                                                        \
    ((s)->experts.count                                                                            \
         ? buffer_at(b, (s)->experts.buffer) + lists_for(&(s)->experts, (b)->chunk).list           \
         : 0)

/* ---- batch_product.c ---- */

/* Those that the device has, which `size` counts. */
unsigned ptx_tile_sizes(const batch *b);
ptx_status ptx_load_multiplier(batch *b, unsigned size);

/* Of `count` tokens from `first` on, in an operand that has room for `pitch`. */
ptx_status ptx_queue_product(batch *b, ptx_stream *stream, const stage *s, ptx_devptr out,
                             uint32_t first, uint32_t count, uint32_t pitch);

#endif
