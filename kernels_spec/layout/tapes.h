/* Where weights lie: each block has a tape with its rows in the order of their use, which is
 * [stage][round][group][segment][strip][k-block].
 *
 * A product's rows are dealt out in shares. A block does `rounds` of them, one after the other. In
 * each, its warps take a group of `width` k-blocks at a time, a k-block each; where there are warps
 * to spare they form teams, which take turns at the strips of 16 rows.
 *
 * A product that is split along K deals its rows out once for each group, to blocks that have that
 * group alone.
 *
 * For one token, each expert is dealt out to all blocks likewise, so any choice gives them equal
 * work. Experts then lie at the tape's end, as [stage][expert][round] and so on. A pass has so many
 * that such shares would be tiny. Its experts stay whole, and lie after all tapes, as
 * [matrix][expert][group][strip][k-block].
 *
 * Tapes lie one after the other, unless they are interleaved (interleave.c). */
#ifndef PTXGEN_KERNELS_SPEC_LAYOUT_TAPES_H
#define PTXGEN_KERNELS_SPEC_LAYOUT_TAPES_H

#include "kernels_spec/net/stages.h"

enum { WARP = 32, LINE_LOGITS = 32 /* in 128 bytes */ };

/* Matrices that have one format in every layer, so that their rows can share strips. */
typedef struct segment {
    unsigned first, count;
    uint32_t rows; /* the most that a share has */
} segment;

/* Of one body. */
typedef struct product_plan {
    const stage *stage;
    uint32_t weights, kblocks; /* of a row */
    uint32_t width, groups, teams;
    uint32_t splits;              /* 1, or else its groups */
    uint32_t shares, rounds;      /* if the launch chooses the grid: at least so many, and 0 */
    uint32_t rows[MOST_MATRICES]; /* the most that a share has */
    uint32_t share_rows;          /* their sum */
    uint32_t strips;              /* with whole experts, the most that a run has */
    unsigned segment_count;
    segment segments[MOST_MATRICES];
} product_plan;

static inline uint32_t groups_in_block(const product_plan *p)
{
    return p->groups / p->splits;
}

/* More than the matrix has if its shares were rounded up, which leaves the last ones short. */
static inline uint32_t dealt_rows(const product_plan *p, unsigned matrix)
{
    const uint32_t rows = p->stage->matrices[matrix].rows;
    return p->rows[matrix] > ceil_div(rows, p->shares) ? p->rows[matrix] * p->shares : rows;
}

static inline bool has_whole_strips(const stage *s)
{
    for (uint32_t i = 0; i < s->matrix_count; i++)
        if (s->matrices[i].rows % TILE_ROWS)
            return false;
    return true;
}

/* Of a share, for one token. */
static inline uint32_t outputs_of(const product_plan *p)
{
    const stage_experts *experts = &p->stage->experts;
    return (is_zipped(p->stage) ? p->rows[0] : p->share_rows) *
           (experts->mixes ? 1 : most(experts->choices, 1));
}

static inline uint32_t sums_of(const product_plan *p)
{
    return p->share_rows * p->width * most(p->stage->experts.choices, 1);
}

static inline uint32_t strips_before(const product_plan *p, unsigned segment_index)
{
    uint32_t strips = 0;
    for (unsigned i = 0; i < segment_index; i++)
        strips += ceil_div(p->segments[i].rows, TILE_ROWS);
    return strips;
}

/* Where one matrix lies. A kernel takes it by value, or has it as constants. */
typedef struct placement {
    uint32_t rows, dealt_rows, weights;
    uint32_t tape_bytes, tape_pages, start, start_high;
    uint32_t shares, rounds, round_bytes;
    uint32_t width, group_bytes;
    uint32_t group_tapes;             /* from one group to the next, if it is split; else 0 */
    uint32_t before, before_in_last;  /* the bytes of earlier segments in a group */
    uint32_t first_row, segment_rows; /* row r of a share is first_row + r of its segment */
    uint32_t first_exponent;          /* the rows of all earlier matrices; experts share theirs */
    uint32_t experts, expert_bytes;
    uint32_t strip_bytes, strip_in_last; /* of a whole expert's 16 rows in a group */
} placement;

/* What a block has to work with. */
typedef struct block_room {
    uint32_t warps;
    uint32_t row_sums; /* a round's rows; for one token, times a group's width */
    bool has_rows;     /* the warps' sums are added as they come, and only kept between groups */
    bool fills_lines;  /* shares of the logits are whole lines, if that takes little padding */
} block_room;

typedef struct tape_layout {
    const stage_list *list;
    block_room room;
    uint32_t blocks;        /* 0 if weights lie as in GGUF, and the launch chooses the grid */
    product_plan *products; /* by body */
    placement *placements;  /* by matrix of the net */
    /* A tape has the layers, then its share of the output, then of tables that are only looked up,
     * and of the experts.
     */
    uint32_t layers_bytes, streamed_bytes, tape_bytes;
    /* 0 unless they are interleaved; `tape_bytes` then includes half a table. */
    uint32_t tape_pages;
    uint64_t bytes; /* of all tapes, and of the whole experts after them */
    uint32_t rows;  /* of all matrices */
} tape_layout;

/* With `blocks` at 0, it takes the best grid of up to `most_blocks`; with both at 0 there are no
 * tapes. An error sticks to the net. Free the layout in any case. */
bool ptxl_lay_out(ptx_net *net, const stage_list *list, block_room room, uint32_t blocks,
                  uint32_t most_blocks, tape_layout *layout);
/* Once the net is cut: tapes with that part's matrices alone, which are dealt out as before. */
void ptxl_lay_out_part(ptx_net *net, tape_layout *layout);
/* Not for the tapes of a pass. */
void ptxl_interleave(ptx_net *net, tape_layout *layout);
void ptxl_free_layout(tape_layout *layout);

static inline bool has_whole_experts(const tape_layout *layout, const stage *s)
{
    return layout->room.has_rows && has_experts(s);
}

static inline const weight_format *format_in(const stage_list *list, const stage *s,
                                             unsigned matrix)
{
    return format_of(&list->net->matrices[s->matrices[matrix].index]);
}

/* ---- Interleaved tapes (interleave.c). `tapes` points to the model's memory. ---- */

enum { SURVEYED_SMS = 256 /* further ones share their bytes */ };

/* With the spare word that a window reads. */
static inline uint32_t page_table_bytes(uint32_t pages)
{
    return round_up(pages / 8 + 8, PIECE_BYTES);
}

/* Pointers to the first pair of all, to the first of a tape, and to the table of those. */
ptx_val ptxl_first_pair(ptx_val tapes);
ptx_val ptxl_pairs_of(ptx_val tapes, ptx_val tape, ptx_val tape_bytes);
ptx_val ptxl_table_of(ptx_val pairs, ptx_val tape_pages);
/* A pointer to this SM's byte. */
ptx_val ptxl_side_of_sm(ptx_val tapes);
/* From the page that has a tape's `offset` on, and with no `start`. The table may be a copy. */
page_window ptxl_window(ptx_val pairs, ptx_val table, ptx_val tape, ptx_val offset);

PTX_BEGIN_DECLS
/* Writes the tables and the SMs' bytes. */
ptx_fn *ptxl_survey_kernel(ptx_module *m, const tape_layout *layout);
PTX_END_DECLS

/* ---- On the device (placed.c). Its pointers are those of tapes in one piece. ---- */

typedef struct placed {
    ptx_fn *k;
    const weight_format *format;
    ptx_val tapes;
    const placement *known; /* or else */
    ptx_val given;          /* a pointer to one */
    ptx_val expert;         /* may be NULL, for the first */
    bool is_interleaved;
} placed;

ptx_val ptxl_placed(const placed *p, size_t offset);
#define PLACED(p, field) ptxl_placed(p, offsetof(placement, field))

/* A row's way through the tapes. */
typedef struct row_place {
    ptx_val tape;      /* its number */
    ptx_val round;     /* a pointer to the start of its round */
    ptx_val strip;     /* in its segment */
    ptx_val rows, row; /* of that strip, and in it */
} row_place;

row_place ptxl_find_row(const placed *p, ptx_val row);
/* A pointer to the weight tile that has one k-block of that row. */
ptx_val ptxl_find_tile(const placed *p, const row_place *place, ptx_val kblock);
/* How far apart a group's tiles are. */
ptx_val ptxl_tile_step(const placed *p, const row_place *place);
ptx_val ptxl_weights_in(const placed *p, ptx_val kblock);
/* For the bytes from a pointer into the row's tape on. */
page_window ptxl_window_at(const placed *p, const row_place *place, ptx_val pointer);
/* A k-block's tile, for a warp in which each four lanes have a row of their own on both sides. */
weight_tile ptxl_row_tile(const placed *p, const row_place *place, ptx_val kblock, ptx_val lane);

/* ---- Kernels (repack.c) ---- */

enum { REPACK_THREADS = 128 };

/* Gives a kernel a parameter `name` that is a placement. */
placed ptxl_placed_parameter(ptx_fn *k, const char *name, const weight_format *format,
                             bool is_interleaved);

PTX_BEGIN_DECLS

/* Moves rows from GGUF's layout to the tapes, with a thread for each k-block of each. */
ptx_fn *ptxl_repack_kernel(ptx_module *m, const weight_format *format, bool is_interleaved);
/* Finds each row's exponent (halves.h), with four threads for each. */
ptx_fn *ptxl_measure_kernel(ptx_module *m, const weight_format *format, bool is_interleaved);

PTX_END_DECLS

#endif
