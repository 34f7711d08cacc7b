/* Everything about a decode kernel that is settled before it is emitted: its stages, its grid, and
 * where things lie in shared memory and in the scratch. docs/decode.md tells why. */
#ifndef PTXGEN_KERNELS_SPEC_DECODE_PLAN_H
#define PTXGEN_KERNELS_SPEC_DECODE_PLAN_H

#include "kernels_spec/layers/delta.h"
#include "kernels_spec/layout/codebooks.h"

enum {
    MAX_SLOTS = WARP,  /* a lane watches each */
    CHUNK_UNIT = 512,  /* what a warp copies at once */
    MAX_SPLITS = WARP, /* a lane combines each */
    SET_HEADS = 8,     /* the query heads that one mma serves */
    DELTA_BATCH = 8,   /* the tokens that a delta net prepares at once */
    MOST_ROWS = 16,    /* of a pass */
    ROW_GROUP = 8,     /* the rows that one mma serves */
    STAMPS = 3         /* of a stage in a trace: its input is there, its sums are done, it ends */
};

enum { MOST_SPLITS_OF_K = 6 };
enum { DEAL_BYTES = 16 /* that tell how a matrix's rows are dealt out to the blocks */ };

/* 0 leaves a choice to the plan. */
typedef struct decode_tuning {
    uint32_t warps, chunk, depth, copies, solo, sums, lead;
    uint32_t tile, tile_warps; /* of the batched path */
    uint32_t splits, interleave;
} decode_tuning;

typedef struct decode_spec {
    uint32_t sm_count; /* 0: weights lie as in GGUF, and the launch chooses the grid */
    uint32_t blocks;   /* 0: the best for sm_count */
    uint32_t shared_bytes;
    uint32_t patience;
    uint32_t l2_bytes, bytes_per_clock; /* of the device's memory, by the SMs' clock; 0: unknown */
    bool bulk_copies, trace;
    bool is_sm_90a; /* and not portable: warpgroups can multiply, and trade registers */
    bool has_rows;  /* a launch is a pass of many rows, and not one token */
    decode_tuning tuning;
} decode_spec;

/* Where a buffer lies: a local one in shared memory, and any other in a channel, which is in the
 * scratch or among its twins. */
typedef struct buffer_home {
    uint32_t at;
    uint32_t write, writes; /* of its channel in a launch: which this is, from 1, and all */
} buffer_home;

typedef struct sums_room {
    uint32_t at, bytes;
} sums_room;

/* Offsets in shared memory. */
typedef struct shared_layout {
    uint32_t full, empty; /* an mbarrier for each slot of the ring */
    uint32_t scans, best, squares, rotations, queries, tops, totals, sinks, fresh_rows, locals,
        sums, codebooks, ring;
    uint32_t nearer, tape, page_table;                                   /* for one token */
    uint32_t deals;                                                      /* without tapes */
    uint32_t routed, chosen, shares, ranks;                              /* with experts */
    uint32_t turns, verdicts, parts, row_squares, table, totals_of_rows; /* with rows */
    sums_room rooms[MOST_BODIES]; /* within `sums`; only products for one token start elsewhere */
    uint32_t bytes;
} shared_layout;

/* The first bytes of the scratch. */
typedef struct decode_state {
    uint32_t late;     /* not 0: a wait ran out */
    uint32_t launches; /* that have ended */
    uint32_t arrived, padding;
    uint64_t best;
    uint64_t row_best[MOST_ROWS];
    uint32_t row_launches[MOST_ROWS]; /* those in which the row was in use */
    uint32_t tickets[2];              /* for interleaved tapes: near_tape.c */
} decode_state;

enum { TAG_BITS = 3 /* those of a channel's word that hold its tag */ };

/* What each block knows of a pass's row. One that fails goes through the pass all the same, as
 * token 0 at the start of its sequence, and leaves nothing behind. */
typedef struct row_verdict {
    _Alignas(16) uint32_t position;
    uint32_t token, launches;
    uint32_t status;                                         /* a sequence_status */
    uint64_t sequence[CACHE_STATE_BYTES / sizeof(uint64_t)]; /* a copy of its first bytes */
} row_verdict;

/* And with delta nets, of a part: the neighbouring rows of one step. */
typedef struct part_move {
    _Alignas(16) uint32_t row; /* its first */
    uint32_t rows, base, new_base;
    uint64_t from, to; /* the slots */
} part_move;

typedef struct part_list {
    uint64_t listed; /* an mbarrier, for the producer */
    uint32_t count;
    part_move moves[MOST_ROWS];
} part_list;

typedef struct decode_plan {
    decode_spec spec; /* with its tuning filled in */
    const ptx_net *net;
    stage_list list;
    tape_layout layout;
    /* By body, for one token: maps that only the next product reads. Its workers then work them out
     * for their own k-blocks, which takes no shared memory and no barrier. */
    bool is_in_product[MOST_BODIES];
    buffer_home *homes; /* by buffer; then, by attention, those of its partials */
    uint32_t finishers, spare_warps, prefetchers, producers; /* after the consumers, in order */
    uint32_t threads;
    bool trades_registers;    /* the last warpgroup gives the workers some of its own */
    uint32_t slots, mirror;   /* the ring, and the bytes after it into which a tile may run on */
    uint32_t prefetch_period; /* the clocks in which the prefetcher fetches a chunk; 0: none */
    bool is_memory_bound;     /* else the latency between stages sets the pace */
    bool outruns_ring;        /* for one token, fast memory fills it between two products */
    bool spares_ring;         /* so tiles leave it for registers as early as they can */
    bool streams_cache;       /* one token's splits of a long context may come through the ring */
    bool has_forecasts;       /* a router has the next one's scores beside its own */
    shared_layout shared;
    codebook_layout codebooks;
    uint32_t local_bytes;
    uint32_t locals_at[2]; /* of a part: in the scratch, as they arrive and as they leave */
    uint32_t spare_chunks; /* that the ring can count for each attention, besides the weights */
    bool has_relay, has_twins;
    bool spares_rooms; /* their buffer is no larger than the largest */
    uint32_t
        tile_unit;    /* without tapes: unless it is 0, a tile takes a multiple of it in the ring */
    bool copies_rows; /* without tapes: in bulk, for the formats that allow it */
    bool copies_only_rows;        /* since all formats do */
    uint32_t twin_pages;          /* the pairs of them */
    uint32_t twins_at, nearer_at; /* in the scratch; the second has a byte for each SM and pair */
    uint32_t trace_at, scratch_bytes;
    uint32_t most_rows; /* of a launch */
} decode_plan;

PTX_BEGIN_DECLS

/* False, with the reason in `fault`, if the text is wrong. */
bool ptxd_read_tuning(const char *text, decode_tuning *tuning, char fault[ERROR_BYTES]);
/* False, and an error of the net, if it cannot be done. Free the plan in any case. */
bool ptxd_plan(decode_plan *plan, ptx_net *net, const decode_spec *spec);
void ptxd_free_plan(decode_plan *plan);

/* One token through every stage (token.c). */
ptx_fn *ptxd_token_kernel(ptx_module *m, const decode_plan *plan, bool is_paged);

PTX_END_DECLS

/* Sets `is_in_product`, the homes, `local_bytes`, and the end of the channels in `scratch_bytes`
 * (homes.c). */
void ptxd_place_buffers(decode_plan *plan, ptx_net *net);
/* Sets `shared`, the codebooks and the ring. Unless `keeps_chunk`, it may shorten the tuning's
 * (shared.c). */
void ptxd_place_shared(decode_plan *plan, ptx_net *net, bool keeps_chunk);

/* Sets `shared.rooms` from `start` on, and returns their bytes (rooms.c). */
uint32_t ptxd_place_rooms(decode_plan *plan, uint32_t start);
/* Whether the stage after may write to that body's room before the block's next barrier. */
bool ptxd_is_room_needed_next(const decode_plan *plan, uint32_t body);

/* Returns `*end`, and moves it on. */
static inline uint32_t take_bytes(uint32_t *end, uint32_t bytes)
{
    const uint32_t start = *end;
    *end += round_up(bytes, 128);
    return start;
}

/* The consumer cards of sm_120 take the portable form. */
static inline bool has_bulk_copies(uint32_t sm)
{
    return sm >= 90 && sm < 120;
}

/* In a trace: the block's start, then the stamps of each stage. */
static inline uint32_t stamps_in_block(const decode_plan *plan)
{
    return 1 + plan->list.count * STAMPS;
}

/* Of one of a channel's copies. A reader of a joined part may run on to the end of its k-block. */
static inline uint32_t copy_bytes(buffer_kind kind, uint32_t width)
{
    return (round_up(width, KBLOCK_WEIGHTS) + (kind == BUFFER_JOINED ? KBLOCK_WEIGHTS : 0)) *
           (uint32_t)sizeof(float);
}

/* One k-block of an operand, for all rows: their halves, and a scale for each. */
enum { OPERAND_HALVES = MOST_ROWS * KBLOCK_WEIGHTS * 2, OPERAND_RECORD = OPERAND_HALVES + 128 };

/* Of one of its copies. */
static inline uint32_t operand_bytes(uint32_t width)
{
    return ceil_div(width, KBLOCK_WEIGHTS) * OPERAND_RECORD;
}

/* With rows, only an operand has many readers. */
static inline uint32_t plain_copies(const decode_plan *plan)
{
    return plan->spec.has_rows ? 1 : plan->spec.tuning.copies;
}

/* The block's last warps finish a product, with a thread for each output. */
static inline uint32_t first_finisher(const decode_plan *plan, const product_plan *p)
{
    const uint32_t warps = plan->spec.tuning.warps;
    return warps - least(ceil_div(outputs_of(p), WARP), warps);
}

/* How far the rows of a strip are apart, if it is copied row by row: an odd number of pieces, with
 * a group's k-blocks side by side. Whole rows may be twice an odd number apart, since copying them
 * as they lie saves more than two rows in a bank cost. It is 0 where tiles are gathered. */
static inline uint32_t strip_pitch(const decode_plan *plan, const product_plan *p,
                                   const weight_format *format)
{
    const uint32_t bytes = plan->copies_rows ? p->width * ptxd_copied_pitch(format) : 0;
    const bool lies_as_stored = p->groups == 1 && bytes % (4 * PIECE_BYTES) != 0;
    return !bytes || lies_as_stored ? bytes : bytes | PIECE_BYTES;
}

static inline uint32_t state_bytes(const decode_plan *plan)
{
    return plan->net->delta.dim * plan->net->delta.dim * (uint32_t)sizeof(float);
}

/* Whether a head's state comes through the ring, which must hold all of it. */
static inline bool streams_states(const decode_plan *plan)
{
    return (plan->spec.has_rows || plan->net->delta.heads <= plan->layout.blocks) &&
           2 * ceil_div(state_bytes(plan), plan->spec.tuning.chunk) <= plan->slots;
}

/* Whether one team may poll for a product's input, and hand it to the others in shared memory. */
static inline bool may_relay(const decode_plan *plan, const product_plan *p)
{
    return plan->has_relay && p->teams > 1 && !gives_logits(p->stage) &&
           p->stage->inputs[0].kind != BUFFER_LOCAL;
}

static inline uint32_t relay_floats(const decode_plan *plan, const product_plan *p)
{
    return may_relay(plan, p) ? p->width * KBLOCK_WEIGHTS : 0;
}

enum { SECTOR_DIMS = 8 /* whose partials lie together */ };

/* Of the partials of one row. */
static inline uint32_t partial_words(const stage_attention *a)
{
    return a->heads * (a->head_dim + SECTOR_DIMS) / 2 * MAX_SPLITS;
}

/* A warp's sums for one strip and all rows. */
enum { FRAGMENT_BYTES = TILE_ROWS * MOST_ROWS * sizeof(float) };

/* A rotation's table in shared memory has each pair's cosine and sine, and then the queries' gain.
 */
static inline uint32_t rotation_floats(const decode_plan *plan)
{
    return plan->net->widest_head + 4;
}

typedef struct attention_plan {
    uint32_t sets, set_heads; /* a set's query heads read their keys and values once */
    uint32_t query_pitch;
    uint32_t value_dim,
        parts;             /* a wide head's values are summed in parts, each a task of its own */
    uint32_t merged_heads; /* whose sums of all warps fit in shared memory at once; even */
} attention_plan;

attention_plan ptxd_plan_attention(const decode_plan *plan, const stage_attention *a);

/* Of a round of a product, or of one expert, in any layer. */
uint32_t ptxd_most_chunks(const decode_plan *plan, const product_plan *p);
/* For one token, the teams of a product with experts, each of which takes one expert at a time. */
uint32_t ptxd_expert_teams(const decode_plan *plan, const stage *s);

#endif
