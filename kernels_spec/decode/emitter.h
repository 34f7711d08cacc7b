/* What the emitters of the decode kernels share.
 *
 * A block has consumer warps, which compute, and after them producer warps, which keep a ring in
 * shared memory full of the weights that come next. Blocks pass vectors to each other through
 * channels in global memory, whose every word carries a tag that says which write it is of. */
#ifndef PTXGEN_KERNELS_SPEC_DECODE_EMITTER_H
#define PTXGEN_KERNELS_SPEC_DECODE_EMITTER_H

#include "parcel.h"

enum { CONSUMERS_BARRIER = 1, FIRST_RELAY_BARRIER /* then one for each k-block */ };

/* Byte pointers, and strides in bytes: u64, but a u32 for positions. */
typedef struct strided_cache {
    ptx_val keys, values;
    ptx_val layer_stride, head_stride, position_stride;
} strided_cache;

typedef struct emitter {
    ptx_fn *k;
    const decode_plan *plan;
    ptx_val thread, lane, warp, block, blocks;
    ptx_val shared, scratch; /* to bytes */
    ptx_var patience;        /* 0 once a wait has run out */
    ptx_var cursor;          /* where the next stage's weights start on the tape */
    ptx_var watched, lap;    /* where the chunk in the lane's slot starts, and its parity */
    ptx_var landed;          /* how far the warp knows the tape to be in the ring */
    ptx_val launches;        /* on this scratch, before this one */

    /* In a kernel of many rows: how many it has room for, and the one in hand. `launches`, and the
     * sequence with its position and context, are that row's. */
    uint32_t rows;
    ptx_val row;
    ptx_var turn; /* of the workers and the finishers at their exchange */

    const struct segment_calls *calls; /* may be NULL */
    ptx_val vectors;
    ptx_val token, sequence, position, context;
    const struct delta_part
        *delta;          /* for one token; found once, since that takes three loads in a row */
    strided_cache cache; /* with NULL keys, the sequence tells where they lie */

    /* In a kernel without tapes: each of the net's tensors, and f16 in place of the embedding and
     * of the logits' input. */
    const ptx_val *tensors;
    ptx_val input, output;

    const stage *stage; /* the first of the body in hand */
    /* Unless NULL, it tells the stages in which these warps work. The rest leave no empty branches,
     * on which ptxas 13.0 crashes. */
    bool (*has_part)(const struct emitter *e);
    ptx_val step_input; /* of the token in hand, if the net has one */
    ptx_val rank; /* of the chosen expert, or the split of K, whose activations are in hand; NULL
                     for the first */
    ptx_val layer;
    ptx_val logits; /* may be the null pointer */
    ptx_var best;   /* the rank of the thread's best logit */
} emitter;

static inline const product_plan *product_in_hand(const emitter *e)
{
    return &e->plan->layout.products[e->stage->body];
}

static inline ptx_val shared_at(const emitter *e, ptx_type type, uint32_t offset)
{
    return ptx_cast(type, ptx_offset_bytes(e->shared, offset));
}

static inline uint32_t consumer_warps(const emitter *e)
{
    return e->plan->spec.tuning.warps;
}

/* The lanes' largest u32, which ptxas knows to be the same in all. Before Hopper it does not know
 * that of a shuffle, and one branch on such a value makes it guard every warp-wide instruction. */
static inline ptx_val uniform(ptx_val v)
{
    return ptx_redux(PTX_MAX, v);
}

/* Neighbours are in different blocks, so that a little work spreads over many SMs. */
static inline ptx_val warp_in_grid(const emitter *e)
{
    return ptx_mad(e->warp, e->blocks, e->block);
}

static inline ptx_val warps_in_grid(const emitter *e)
{
    return ptx_mul(e->blocks, consumer_warps(e));
}

/* The room of the product in hand, for one token, has the input that is relayed, the sum of each
 * k-block's squares, and then each k-block's sum for each row. */
static inline ptx_val relayed_input(const emitter *e)
{
    return shared_at(e, PTX_U32, e->plan->shared.rooms[e->stage->body].at);
}

static inline ptx_val product_squares(const emitter *e)
{
    return ptx_offset(ptx_cast(PTX_F32, relayed_input(e)),
                      relay_floats(e->plan, product_in_hand(e)));
}

static inline ptx_val product_sums(const emitter *e)
{
    return ptx_offset(product_squares(e), WARP);
}

#define STATE(e, type, field)                                                                      \
    ptx_cast(type, ptx_offset_bytes((e)->scratch, offsetof(decode_state, field)))

/* ---- The frame of a kernel (frame.c) ---- */

/* Sets the kernel's shape, and the leaves of `e`. `is_callers` is said of the scratch. */
void ptxd_begin_kernel(emitter *e, ptx_fn *k, const decode_plan *plan, ptx_val scratch,
                       bool is_callers);
void ptxd_sync_consumers(const emitter *e);
void ptxd_rejoin_lanes(const emitter *e);
/* The end of a stage that has read sums: a barrier, unless the next sums go elsewhere. */
void ptxd_release_sums(const emitter *e);
/* For the consumers. A barrier must follow. */
void ptxd_fetch_codebooks(const emitter *e);
/* With a NULL stage in hand, it stamps the block's start. */
void ptxd_stamp(const emitter *e, unsigned which);
void ptxd_report_lateness(const emitter *e);
/* For one thread of each block. It tells whether this is the last, which sees what the rest wrote.
 */
ptx_val ptxd_arrive(const emitter *e);

/* A loop whose count may be known to be 1. `known` is the count, or 0. */
void ptxd_repeat(ptx_fn *k, uint32_t known, ptx_val count, ptx_val *index);
void ptxd_end_repeat(ptx_fn *k, uint32_t known);

/* A wait is a loop that its body leaves once all is there. Its end counts the try, and leaves too
 * if patience has run out; later waits then try once. A try in global memory costs more. */
typedef enum wait_cost { SHARED_POLL = 1, GLOBAL_POLL = 16 } wait_cost;
void ptxd_begin_wait(const emitter *e, ptx_var *tries);
void ptxd_end_wait(const emitter *e, ptx_var tries, wait_cost cost);

/* ---- What differs from layer to layer (layer.c). `field` is one of the stage in hand. ---- */

ptx_val ptxd_by_layer(const emitter *e, const uint32_t *field);
ptx_val ptxd_real_by_layer(const emitter *e, const uint32_t *field);
/* A pointer to the vector that lies at `field`; NULL if that is NONE. */
ptx_val ptxd_vector(const emitter *e, const uint32_t *field);
/* Of the matrix that `field` numbers. The second has a bit for its format in each layer, as
 * ptxd_format_at counts them. */
ptx_val ptxd_format_by_layer(const emitter *e, const uint32_t *field);
uint32_t ptxd_formats_of(const emitter *e, const uint32_t *field);
/* A field of the placement of one of the stage's matrices. */
ptx_val ptxd_placed_by_layer(const emitter *e, uint32_t matrix, size_t offset);
#define PLACED_BY_LAYER(e, matrix, field)                                                          \
    ptxd_placed_by_layer(e, matrix, offsetof(placement, field))
/* The bytes of the tape that every token reads before this stage. */
ptx_val ptxd_streamed_before(const emitter *e);
/* Of the home with the index `field` + `past`: where it lies, and the number of its write. */
ptx_val ptxd_home_at(const emitter *e, const uint32_t *field, uint32_t past);
ptx_val ptxd_home_tag(const emitter *e, const uint32_t *field, uint32_t past);
/* Whether this layer has the stage at all; NULL if every layer has. */
ptx_val ptxd_is_in_layer(const emitter *e);

/* ---- The ring (ring.c) ---- */

/* For all threads, before the block's first barrier. */
void ptxd_open_ring(emitter *e);
/* Makes the tape from `start` to `end` readable, and gives up all before it. */
void ptxd_reach(const emitter *e, ptx_val start, ptx_val end);
/* While a warp waits for something else, this may spare the next reach its test. */
void ptxd_look_ahead(const emitter *e);
/* For a warp that gives its tiles up as soon as it has loaded them. The second does not wait: it
 * gives up what has landed before `start`, and looks ahead as far as `end`. */
void ptxd_reach_unless_landed(const emitter *e, ptx_val start, ptx_val end);
void ptxd_release_early(const emitter *e, ptx_val start, ptx_val end);
/* Gives up all before `end`, however far that is. */
void ptxd_pass(const emitter *e, ptx_val end);
ptx_val ptxd_in_ring(const emitter *e, ptx_val tape_offset);
/* Where experts, a state or cached rows start: what came before them ends with a short chunk. */
ptx_val ptxd_next_chunk(const emitter *e);
/* Whether the phase of that parity is over; a new mbarrier has just finished one of parity 1. */
void ptxd_test_phase(const emitter *e, ptx_var is_over, ptx_val mbarrier, ptx_val parity);

/* The block's tape, from the argument `tapes`. No more than the first `prefetched` bytes go to L2
 * ahead of the ring (streamer.c). */
void ptxd_stream_tape(const emitter *e, ptx_val bytes, ptx_val prefetched);
/* For producers that write tiles. The first makes room up to `end`, or ends the warp. The second
 * hands over the chunks that the bytes from `start` to `end` complete. */
void ptxd_claim(const emitter *e, ptx_val end);
void ptxd_hand_over(const emitter *e, ptx_val start, ptx_val end);
void ptxd_drain(const emitter *e);

/* ---- Copies of a channel on both sides of L2 (twins.c) ---- */

/* Where they start. An offset from there is one in the first of two twins. */
ptx_val ptxd_twins(const emitter *e);
/* For the consumers. A barrier must follow. */
void ptxd_find_nearer(const emitter *e);
ptx_val ptxd_nearer_twin(const emitter *e, ptx_val offset);

/* ---- Channels (channel.c) ---- */

/* An input or an output of the stage in hand, in this layer. */
typedef struct port {
    const view *view;
    ptx_val start; /* of the buffer, as u32: in shared memory, or in the first copy of a channel */
    ptx_val tag;   /* NULL if it is no channel */
    ptx_val twins,
        shift;     /* in place of `start`: its offset among the twins, and the view's shift */
    ptx_val given; /* the kernel's f16 that stands in for it, or NULL */
} port;

port ptxd_port(const emitter *e, const view *of);
/* A pointer to an element in this block's copy. */
ptx_val ptxd_element(const emitter *e, const port *p, ptx_val index);
/* The word for an f32, with the port's tag in its TAG_BITS. */
ptx_val ptxd_tagged(const port *p, ptx_val value);
void ptxd_publish(const emitter *e, const port *p, ptx_val index, ptx_val value);
/* Four neighbours in one store, to a channel of one copy whose readers come much later. */
void ptxd_post_four(const emitter *e, const port *p, ptx_val index, const ptx_val *values);
/* Of a word as it was loaded: 0 if it is of this write, and so for the OR of several. */
ptx_val ptxd_staleness(const port *p, ptx_val word);
ptx_val ptxd_value_of(const port *p, ptx_val word);
ptx_var ptxd_new_word(const emitter *e, const port *p);
void ptxd_poll_word(const emitter *e, const port *p, ptx_val index, ptx_val is_there, ptx_var word);

/* A warp reads a k-block at a time. Lane (g, t) has four values of each half of slice g. */
typedef struct kblock_words {
    ptx_var halves[2];
} kblock_words;

ptx_val ptxd_index_in_kblock(const emitter *e, ptx_val kblock, unsigned half);
ptx_val ptxd_is_inside(const emitter *e, uint32_t width, ptx_val kblock, unsigned half);
/* The lane's four of a plain vector, or its last four where they lie outside. */
ptx_val ptxd_four_of(const emitter *e, ptx_val vector, uint32_t width, ptx_val kblock,
                     unsigned half);
ptx_val ptxd_four_in(const emitter *e, const port *p, ptx_val kblock, unsigned half);
kblock_words ptxd_new_words(const emitter *e);
/* Where the lane polls. Finding that can take a load, which a wait should not repeat. */
typedef struct kblock_source {
    const port *port;
    ptx_val halves[2];
} kblock_source;

kblock_source ptxd_source(const emitter *e, const port *p, ptx_val kblock);
void ptxd_poll(kblock_source from, const kblock_words *words);
/* Once after each poll. Returns the words' staleness. */
ptx_val ptxd_strip_tags(const emitter *e, const port *p, ptx_val kblock, const kblock_words *words);
/* Zeros outside the width. */
void ptxd_words_values(const emitter *e, const port *p, ptx_val kblock, const kblock_words *words,
                       ptx_val values[8]);

/* ---- The block's choice of experts (choice.c) ----
 *
 * `chosen` has their count, and then a word for each, which starts with its number. For one row
 * they are in the order of their ranks, and `shares` has their shares likewise. */

enum { EXPERT_MASK = 0xFFFF };

static inline ptx_val chosen_count(const emitter *e)
{
    return e->plan->spec.has_rows ? ptx_load(shared_at(e, PTX_U32, e->plan->shared.chosen), 0)
                                  : ptx_u32(e->k, e->stage->experts.choices);
}

static inline ptx_val chosen_at(const emitter *e, ptx_val index)
{
    return ptx_offset(shared_at(e, PTX_U32, e->plan->shared.chosen), ptx_add(index, 1));
}

static inline ptx_val chosen_expert(const emitter *e, ptx_val index)
{
    return ptx_and(ptx_load(chosen_at(e, index), 0), EXPERT_MASK);
}

/* The mbarrier at which the producer waits for a choice. */
static inline ptx_val routed(const emitter *e)
{
    return ptx_addr(shared_at(e, PTX_U64, e->plan->shared.routed));
}

/* A warp waits for the scores of the row in hand, and stores its shares. Its first lanes get the
 * experts. */
void ptxd_choose(const emitter *e, ptx_val *expert);
/* For the warp that has written `chosen`. */
void ptxd_tell_producer(const emitter *e);

/* ---- A block's rows of a product (shares.c) ---- */

typedef struct share {
    ptx_val first[MOST_MATRICES], count[MOST_MATRICES]; /* of each matrix's rows */
    ptx_val stored[MOST_MATRICES];                      /* `count`, with its padding */
} share;

/* Where the launch chooses the grid: for all threads, before the block's first barrier. */
void ptxd_deal_rows(const emitter *e);
ptx_val ptxd_rounds(const emitter *e, const product_plan *p);
/* The one group that it has; NULL unless the product is split along K. */
ptx_val ptxd_split_of_block(const emitter *e, const product_plan *p);
share ptxd_share(const emitter *e, const product_plan *p, ptx_val round);

/* ---- The order of a product's weights (walk.c) ---- */

/* A segment's rows in one group of k-blocks, from the cursor on. */
typedef struct stretch {
    const weight_format *format;
    bool may_be_short, is_one_size; /* its last k-block; its strips */
    uint32_t most_rows;
    uint32_t row_pitch, tile_unit; /* a strip_pitch; and the plan's */
    ptx_val rows, strips, width, last_weights, strip_bytes, bytes;
} stretch;

typedef struct tile_place {
    ptx_val start, end, rows;
    ptx_val weights; /* NULL for a whole k-block */
    ptx_val kblock;  /* if it is one of a strip's rows, which `start` and `end` then span */
} tile_place;

/* The field that numbers a segment's first matrix. */
static inline const uint32_t *matrix_of(const product_plan *p, unsigned segment_index)
{
    return &p->stage->matrices[p->segments[segment_index].first].index;
}

stretch ptxd_stretch(const emitter *e, const product_plan *p, const share *from,
                     unsigned segment_index, const weight_format *format, ptx_val group);
/* Of no product in particular. With NULL for `last_weights`, its k-blocks are whole. */
stretch ptxd_any_stretch(const weight_format *format, ptx_val rows, ptx_val width,
                         ptx_val last_weights);
ptx_val ptxd_last_weights(const product_plan *p, ptx_val group); /* of its last k-block */
ptx_val ptxd_group_width(const product_plan *p, ptx_val group);  /* in k-blocks */
ptx_val ptxd_has_kblock(const product_plan *p, ptx_val group, ptx_val kblock);
tile_place ptxd_tile_place(const emitter *e, const stretch *s, ptx_val strip, ptx_val kblock);

/* Calls `each` with the segment's stretch, in a branch for each format that it has in some layer,
 * and moves the cursor past it. `format` is this layer's. */
typedef void (*stretch_fn)(const void *user, unsigned segment_index, const stretch *s);
void ptxd_segment_formats(const emitter *e, const product_plan *p, ptx_val formats[MOST_MATRICES]);
void ptxd_walk_segment(const emitter *e, const product_plan *p, const share *from,
                       unsigned segment_index, ptx_val format, ptx_val group, stretch_fn each,
                       const void *user);
/* Opens a branch for each of `formats` (ptxd_formats_of), of which `id` picks one. */
typedef void (*format_fn)(const void *user, const weight_format *format);
void ptxd_switch_format(ptx_val id, uint32_t formats, format_fn each, const void *user);
weight_tile ptxd_ring_tile(const emitter *e, const stretch *s, const tile_place *place);

/* ---- Stages ---- */

/* Calls `each` with the bodies from `first` to `end` in hand, within the loop over the layers
 * where they belong to it (stages.c). */
typedef void (*body_fn)(emitter *e);
/* That of the next stage, if it is of that kind and in the same layer; else NULL. */
const stage *ptxd_next_body(const emitter *e, stage_kind kind);
void ptxd_emit_bodies(emitter *e, uint32_t first, uint32_t end, body_fn each);
/* The stage in hand, for one token. */
void ptxd_emit_stage(emitter *e);

void ptxd_emit_embed(const emitter *e); /* embed.c */
void ptxd_embed_kblock(const emitter *e, ptx_val kblock);
void ptxd_emit_product(emitter *e);             /* rounds.c */
void ptxd_emit_attention(const emitter *e);     /* attention.c */
void ptxd_emit_elementwise(const emitter *e);   /* elementwise.c */
void ptxd_emit_choice(const emitter *e);        /* choice.c */
void ptxd_tabulate_rotations(const emitter *e); /* heads.c */

/* In the one-token kernel of a part: between shared memory and the scratch, for the consumers
 * (parcel.c). */
void ptxd_move_locals(const emitter *e, parcel_side side);

/* The k-blocks of a row that a warp holds, with eight values of each in a lane (elementwise.c). */
typedef struct held_kblocks {
    uint32_t turns;
    ptx_val kblock[MOST_HELD / 8], is_there[MOST_HELD / 8];
} held_kblocks;

/* Those for the block to hold the whole row. */
held_kblocks ptxd_whole_row(const emitter *e);
/* Waits for the stage's inputs, and works out its terms. */
void ptxd_evaluate(const emitter *e, const held_kblocks *held, held_terms *h);
/* The lane's values of a stored vector. */
void ptxd_hold_vector(const emitter *e, const held_kblocks *held, ptx_val vector, ptx_val *values);

/* A warp's sums of a round. One that is in no team only moves the cursor on (matrices.c). */
void ptxd_multiply_share(emitter *e, const product_plan *p, const share *s, ptx_val round,
                         bool is_in_team);

/* What a sum is multiplied by, and for an expert what is then added. Each may be NULL (outputs.c).
 */
typedef struct matrix_terms {
    ptx_val scale, bias;
} matrix_terms;

/* With NONE for the matrix, `index` is a place among the joined results. `expert` is 0 where there
 * are none. */
matrix_terms ptxd_matrix_terms(const emitter *e, unsigned matrix, ptx_val expert, ptx_val index,
                               ptx_val is_there);

/* What becomes of a share's sums (outputs.c). A thread has one output at most. */
typedef struct output {
    ptx_val is_there, index;
    ptx_val rank;                     /* of its expert, unless the stage has none or mixes them */
    matrix_terms terms[MOST_CHOICES]; /* by matrix; or if it mixes, by rank */
    ptx_val sum_row[MOST_MATRICES], bias[MOST_MATRICES];
    ptx_val shares[MOST_CHOICES]; /* if it mixes */
    ptx_val loaded[MOST_TERMS];
    ptx_var polled[MOST_TERMS]; /* of those that are inputs */
    port ports[MOST_OUTPUTS];
} output;

/* It starts the loads that finishing needs. */
void ptxd_begin_output(const emitter *block, const product_plan *p, const share *s, output *o);
/* For whole warps. After it, finishing reads nothing but the sums and the squares. */
void ptxd_await_terms(const emitter *e, const output *o);
void ptxd_finish_output(const emitter *e, const product_plan *p, const output *o);
/* After the logits: their input, with its norm. */
void ptxd_store_hidden(const emitter *e, ptx_val to);
/* A number, or an element of a vector; NULL for any other term. */
ptx_val ptxd_constant_term(const emitter *e, const term *t, ptx_val index);

#endif
