/* What the kernels of a whole event and the row table that launches them agree on.
 *
 *     open_event    clears the scratch, unless the last event has left it clear
 *     link_entries  one entry claims each row and leads it; the others chain themselves to it
 *     update_rows   a warp for each entry; a leader's sums the chain in entry order
 *     update_spans  in its place, if an earlier event had many followers: warps share the leaders
 *     close_event   blocks sort the entries of each hot row, one of more than 32, and do the same
 *
 * The claims are a hash table of the event's size, which stays in L2. A map with a place for every
 * row would cost two random accesses to memory for each entry.
 *
 * In a clear scratch the claims are all ones, and the roles, rooms and the event's counts are zero.
 * Every event leaves it so for the first `kept` entries, and the rooms for all, even one that
 * changes no row. With a `kept` of 0, nothing is counted on.
 *
 * All of them take a ptx_row_event_args. So does stage_event, which only saves the scalars. */
#ifndef PTXGEN_KERNELS_SPEC_ADAM_EVENT_H
#define PTXGEN_KERNELS_SPEC_ADAM_EVENT_H

#include <stdint.h>

enum {
    PTX_ROW_WARP_ENTRIES = 32,    /* the most entries of a row that is not hot */
    PTX_ROW_ORDER_PER_ENTRY = 4,  /* a hot row takes fewer places in `order` */
    PTX_ROW_CLAIMS_PER_ENTRY = 4, /* more would shorten searches, but crowd L2 */
    PTX_ROW_ENTRY_THREADS = 256,  /* the block of all but the updates */
    PTX_ROW_UPDATE_WARPS = 4,     /* the block of either update */
    PTX_ROW_RESIDENT_WARPS = 28,  /* of either update, on an SM */
    PTX_ROW_RESIDENT_CLOSERS = 3, /* blocks of close_event, on an SM */
    PTX_ROW_SEER_TURNS = 8,       /* that a seer's warp sends to L2 at once */
    PTX_ROW_SAMPLE = 16,          /* one warp in so many of link_entries counts its followers */
    PTX_ROW_SPAN = 8,             /* the turns of a block of update_spans */
    PTX_ROW_SPANS_ABREAST = 256,  /* the blocks of it whose turns alternate */
    PTX_ROW_MOST_SPLITS = 128,
    PTX_ROW_LINE_BYTES = 128 /* of L2 */
};

typedef struct ptx_row_scalars {
    uint32_t event; /* 0 for none */
    float beta2, eps, step_size, decay, grad_mul, sq_mul;
    uint32_t unused;
} ptx_row_scalars;

/* A hot row of so many entries that several blocks share its columns. */
typedef struct ptx_row_split {
    uint32_t leader, finished_parts;
} ptx_row_split;

/* In device memory; it starts as zeros. */
typedef struct ptx_row_control {
    ptx_row_scalars current, staged;
    uint64_t out_of_range;
    uint32_t newest_event, unstaged, repeated;
    uint32_t hot_rows, split_rows, order_used, tasks_taken, closed_blocks; /* of this event */
    uint32_t sampled_followers; /* likewise; it changes no result */
    ptx_row_split splits[PTX_ROW_MOST_SPLITS];
} ptx_row_control;

/* One for each entry. */
typedef struct ptx_row_link {
    uint32_t role; /* a leader's number of followers; a follower's leader, with flags */
    uint32_t next; /* the next follower in the chain; a late follower's rank, from 1 */
} ptx_row_link;

/* How one event goes about its work, which changes no result. The warps of update_rows start in
 * turn, and go through equal stretches of the entries abreast. */
typedef struct ptx_row_plan {
    uint32_t kept;                  /* the most entries that need no open_event */
    uint32_t stretch_bits, stretch; /* the logarithm of their number, and their length */
    uint32_t spent_lines;           /* of the claims, which are dropped from L2 */
    uint32_t split_rank;            /* a power of two; a row with more entries is split */
    uint32_t has_spans;             /* 1 if update_spans runs in place of update_rows */
    uint32_t many_followers; /* in the sample, for spans to pay; 0 if the event is too small */
    /* foresight.c sends the rows of the first turns to L2 early. */
    uint32_t glimpsed, foreseen; /* turns, by link_entries and by both kernels together */
    uint32_t seers;              /* the blocks that do so, which lead either grid */
    uint32_t pace_ns;            /* from one of their warps to the next */
    uint32_t lead;               /* in turns, with which the warps of update_rows take over */
    uint32_t few_followers;      /* with fewer in the sample, gradients are rushed */
} ptx_row_plan;

typedef struct ptx_row_event_args {
    uint64_t table, moment, last_event, history;
    uint64_t
        claims; /* u32 [entries * PTX_ROW_CLAIMS_PER_ENTRY]: a leader with a mark, or all ones */
    uint64_t control;     /* ptx_row_control */
    uint64_t links;       /* ptx_row_link [entries] */
    uint64_t rooms;       /* u32 [entries]: for a hot row's leader, its room in `order` */
    uint64_t order;       /* u32 [entries * PTX_ROW_ORDER_PER_ENTRY] */
    uint64_t hot_rows;    /* u32 [entries / PTX_ROW_WARP_ENTRIES]: the leaders of hot rows */
    uint64_t sums;        /* f32 [blocks of close_event + split rows, dim] */
    uint64_t wants_spans; /* u32, in host memory: the `has_spans` that would have suited */
    uint64_t rows, grad;
    uint64_t seed, first_row;
    uint32_t entries, table_rows;
    ptx_row_plan plan;
    ptx_row_scalars scalars; /* with event 0, the staged ones are used */
} ptx_row_event_args;

#endif
