/* What the emitters of a pass share. Its consumer warps are the workers. After them come the
 * finishers, which add up the workers' sums and publish them, and last the producer. */
#ifndef PTXGEN_KERNELS_SPEC_ROWS_PASS_H
#define PTXGEN_KERNELS_SPEC_ROWS_PASS_H

#include "kernels_spec/decode/emitter.h"
#include "rows.h"

static inline bool has_spare_registers(const emitter *e)
{
    return e->plan->threads <= 12 * WARP && ptx_sm(ptx_module_of(e->k)) >= 90;
}

/* Of mma's results, a lane has the rows 2t and 2t + 1 of each group. */
enum { LANE_ROWS = 2 * MOST_ROWS / ROW_GROUP };

static inline uint32_t row_in_lane(uint32_t t, uint32_t i)
{
    return 2 * t + i / 2 * ROW_GROUP + i % 2;
}

static inline ptx_val row_of(const emitter *e, uint32_t i)
{
    return ptx_mad(ptx_rem(e->lane, 4), 2, row_in_lane(0, i));
}

/* ---- Rows (verdicts.c) ---- */

static inline ptx_val rows_in_use(const emitter *e)
{
    return ptx_arg(e->k, "count");
}

static inline ptx_val given_row(const emitter *e)
{
    return ptx_offset_bytes(ptx_arg(e->k, "rows"), ptx_mul(e->row, (uint32_t)sizeof(pass_row)));
}

static inline ptx_val verdict_of(const emitter *e)
{
    return ptx_offset(shared_at(e, PTX_U32, e->plan->shared.verdicts),
                      ptx_mul(e->row, (uint32_t)(sizeof(row_verdict) / sizeof(uint32_t))));
}

#define ROW_AT(e, type, field)                                                                     \
    ptx_cast(type, ptx_offset_bytes(given_row(e), offsetof(pass_row, field)))
#define ROW(e, field) ptx_load(ROW_AT(e, PTX_U32, field), 0)
#define ROW_POINTER(e, type, field)                                                                \
    ptx_to_pointer(PTX_GLOBAL, type, ptx_load(ROW_AT(e, PTX_U64, field), 0))
#define VERDICT(e, field) ptx_load(verdict_of(e), offsetof(row_verdict, field) / sizeof(uint32_t))

/* For the constant fields of a sequence_state that tell of its cache. */
static inline ptx_val copied_sequence(const emitter *e)
{
    return ptx_cast(PTX_U8, ptx_offset_bytes(verdict_of(e), offsetof(row_verdict, sequence)));
}

static inline ptx_val is_sound(const emitter *e)
{
    return ptx_eq(VERDICT(e, status), SEQUENCE_OK);
}

/* The emitter with that row in hand, or the last that is in use. Lanes may have different ones. */
emitter ptxr_with_row(const emitter *e, ptx_val row);
/* For one warp of each block, at the start; and of the last block, at the end. */
void ptxr_judge_rows(const emitter *e);
void ptxr_settle_rows(const emitter *e, ptx_val is_late);

/* ---- Operands (operand.c) ---- */

/* Four neighbouring values of the result of an attention or a delta net, for the row in hand. It
 * may be no operand. */
void ptxr_publish_four(const emitter *e, ptx_val index, const ptx_val *values);
/* A warp's k-block of it, with what its values are still to be multiplied by, and the lane's
 * part of the squares that their norm needs. Each may be NULL. */
void ptxr_publish_kblock(const emitter *e, const port *to, ptx_val kblock, const ptx_val values[8],
                         ptx_val scale, ptx_val squares);

/* One k-block of each group of rows: mma's B for each step, and the scales of its two columns. */
typedef struct operand {
    ptx_val steps[MOST_ROWS / ROW_GROUP][2 * SLICES];
    ptx_val scales[MOST_ROWS / ROW_GROUP][2];
    ptx_val squares[MOST_ROWS / ROW_GROUP]; /* of the lane's row, if the operand has them */
    ptx_val means[MOST_ROWS / ROW_GROUP]; /* a B with each slice's mean, as the sum of two terms */
} operand;

/* A warp's loads of one k-block of the product in hand, for one group of rows. */
typedef struct operand_reader {
    ptx_var record, row, tag;
    ptx_var slices[SLICES], scale;
} operand_reader;

typedef struct operand_loads {
    ptx_var kblock;
    operand_reader groups[MOST_ROWS / ROW_GROUP];
} operand_loads;

operand_loads ptxr_new_loads(const emitter *e);
/* `chosen` is the word of the expert whose operand it is, or NULL. Where `peeks` holds, it waits
 * for a sample first. */
void ptxr_aim_loads(const emitter *e, const operand_loads *loads, ptx_val chosen, ptx_val kblock,
                    ptx_val peeks);
/* A warp that is not busy gets junk, and does not wait. */
operand ptxr_await_operand(const emitter *e, const operand_loads *loads, ptx_val is_busy);

/* ---- A tile (tile.c) ---- */

void ptxr_average_slices(const emitter *e, operand *x);
/* Sets mma's four results for each group of rows. `exponents` point to those of the lane's rows,
 * which some formats need. */
void ptxr_multiply_tile(const emitter *e, const weight_format *format, const weight_tile *tile,
                        const ptx_val exponents[2], const operand *x, const ptx_var *results);

static inline bool needs_exponents(const weight_format *format)
{
    return !format->small_floats && !format->integer_scales;
}

/* ---- The exchange between workers and finishers (exchange.c) ---- */

/* In a turn, each team of workers has one strip. Turns alternate between two slots. */
typedef enum exchange_end { WORKERS, FINISHERS } exchange_end;

void ptxr_open_exchange(emitter *e);
void ptxr_begin_turn(const emitter *e, exchange_end who);
/* A warp leaves the slot once in each turn: at its end, or before. A NULL condition holds. */
void ptxr_leave_slot(const emitter *e, exchange_end who, ptx_val condition);
void ptxr_end_turn(const emitter *e, exchange_end who, ptx_val leaves);
/* For a worker that is to use their shared memory: until they are done with the last turn. */
void ptxr_await_finishers(const emitter *e);
/* A pointer to the lane's four sums of one worker and one group of rows, in this turn. */
ptx_val ptxr_sums_of(const emitter *e, ptx_val worker, uint32_t row_group);
/* A 0 that ptxas cannot see through. What depends on it is worked out where it is needed, and not
 * kept in registers from layer to layer. */
static inline ptx_val fresh_zero(const emitter *e)
{
    return ptx_shr(e->turn, 31);
}

/* A barrier for workers and finishers; and one for the second alone. */
void ptxr_meet(const emitter *e);
void ptxr_sync_finishers(const emitter *e);

/* Where the workers leave the sums of a k-block's squares, one for each row. */
static inline ptx_val squares_of(const emitter *e, ptx_val kblock)
{
    return ptx_offset(shared_at(e, PTX_F32, e->plan->shared.row_squares),
                      ptx_mul(kblock, MOST_ROWS));
}

/* The table has two words for each row of a share, strip by strip. The first has its exponent in
 * the low byte, which is 0 for padding, and above that its place among the results. The second is
 * its bias. This points to those of the lane's row on side 0. */
static inline ptx_val table_entry(const emitter *e, ptx_val strip)
{
    return ptx_offset(shared_at(e, PTX_U32, e->plan->shared.table),
                      ptx_mul(ptx_mad(strip, TILE_ROWS, ptx_div(e->lane, 4)), 2));
}

/* ---- Experts (choice.c) ----
 *
 * The block lists each expert that any row has, in the order of their numbers. An expert's word has
 * the first row that chose it from bit 16 on. */

/* 1 + the rank that an expert has in a row; 0 if the row has not chosen it. */
static inline ptx_val ranks_of(const emitter *e, ptx_val expert)
{
    return ptx_offset(shared_at(e, PTX_U8, e->plan->shared.ranks), ptx_mul(expert, MOST_ROWS));
}

/* Of a row's choice of that rank, in `shares`. */
static inline ptx_val pair_number(const emitter *e, ptx_val row, ptx_val rank)
{
    return ptx_mad(row, e->stage->experts.choices, rank);
}

static inline ptx_val rank_in(const emitter *e, ptx_val expert, ptx_val row)
{
    return ptx_cvt(PTX_U32, ptx_load(ranks_of(e, expert), row));
}

/* ---- Stages ---- */

void ptxr_emit_choice(const emitter *e); /* choice.c */

/* For all threads, before the block's first barrier; and for the warp that has judged the rows
 * (delta.c). */
void ptxr_open_parts(const emitter *e);
void ptxr_list_parts(const emitter *e);
void ptxr_prefetch_states(const emitter *e);
void ptxr_emit_delta(const emitter *e);

void ptxr_emit_product(emitter *e);           /* product.c, for the workers */
void ptxr_finish_product(emitter *e);         /* results.c, for the finishers */
void ptxr_emit_elementwise(const emitter *e); /* elementwise.c */
void ptxr_emit_embed(const emitter *e);       /* elementwise.c */
void ptxr_emit_attention(const emitter *e);   /* attention.c */

#endif
