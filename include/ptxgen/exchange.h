/* Exchanges ragged blocks of device memory over a wire.
 *
 *     ptx_exchange_clear(exchange);
 *     for (uint32_t peer = 0; peer < ranks; peer++)
 *         ptx_exchange_add(exchange, peer, &skeletons[peer], columns[peer]);
 *     ptx_exchange_plan(exchange);
 *     ptx_exchange_run(exchange, stream, consume, user);
 *
 * A block is rows in buckets, stored as columns. For each block that a rank adds, its partner adds
 * one too, in the same order, and the two are swapped. Their skeletons go first, and every size on
 * the wire is worked out from skeletons that both ends have checked, so no two can differ.
 *
 * ptx_exchange_plan and ptx_exchange_run are collective: every rank of the wire calls them, in the
 * same order, even one with no block. If one rank refuses something, all return its status and its
 * message, no row has moved, and the wire lives. An exchange serves the thread of its wire. */
#ifndef PTXGEN_EXCHANGE_H
#define PTXGEN_EXCHANGE_H

#include "schedule.h"
#include "wire.h"

PTX_BEGIN_DECLS

typedef struct ptx_exchange ptx_exchange;

/* ---- Skeletons ---- */

enum {
    PTX_EXCHANGE_MAX_BLOCKS = 1 << 16,  /* of one rank */
    PTX_EXCHANGE_MAX_BUCKETS = 1 << 24, /* of a block */
    PTX_EXCHANGE_MAX_WIDTH = 1 << 30,   /* bytes in a row */
    PTX_EXCHANGE_BLOCK_BITS = 46        /* a block holds at most 2 to this power of bytes */
};

typedef struct ptx_skeleton {
    size_t size;
    uint64_t buckets; /* default 1 */
    uint64_t rows;
    uint64_t width;          /* bytes in a row, over all its columns */
    uint64_t number;         /* a label, which both partners must give the block; default 0 */
    const uint64_t *offsets; /* bucket k holds rows offsets[k] up to offsets[k + 1] */
    uint64_t offset_count;
} ptx_skeleton;

void ptx_skeleton_init_sized(ptx_skeleton *skeleton, size_t size);
#define ptx_skeleton_init(skeleton) ptx_skeleton_init_sized(skeleton, sizeof *(skeleton))

/* Refuses, naming the fault, a skeleton whose width is not `width`; that has not one more offset
 * than buckets; whose offsets do not start at 0, ever fall, or do not end at its row count; or,
 * with PTX_ERR_LIMIT, that is past a limit above. */
ptx_status ptx_skeleton_check(const ptx_skeleton *skeleton, uint64_t width);

/* ---- Exchanges ---- */

typedef struct ptx_exchange_options {
    size_t size;

    /* The same on every rank. */
    uint32_t buckets;             /* of every block; default 1 */
    uint32_t columns;             /* 1 (default) to PTX_SCHEDULE_MAX_COLUMNS */
    const uint32_t *column_bytes; /* [columns]: what a row takes in each, at least 1; copied */

    /* Each rank's own. */
    uint64_t max_rows;    /* the most that it will receive in all; 0 (default) for any number */
    uint64_t receive_cap; /* the most memory for received rows; 0 (default) for any amount */
} ptx_exchange_options;

void ptx_exchange_options_init_sized(ptx_exchange_options *options, size_t size);
#define ptx_exchange_options_init(options)                                                         \
    ptx_exchange_options_init_sized(options, sizeof *(options))

/* Free an exchange before closing its wire. */
ptx_status ptx_exchange_new(ptx_wire *wire, const ptx_exchange_options *options,
                            ptx_exchange **exchange);
void ptx_exchange_free(ptx_exchange *exchange);

/* Forgets the blocks and the plan. */
void ptx_exchange_clear(ptx_exchange *exchange);

/* Adds a block, whose column c lies at columns[c], and forgets the plan. Copies the skeleton.
 * `columns` may be NULL if there are no rows. After a refusal ptx_exchange_plan fails too, until
 * the exchange is cleared: call it even so, to tell the other ranks. */
ptx_status ptx_exchange_add(ptx_exchange *exchange, uint32_t partner, const ptx_skeleton *skeleton,
                            const ptx_devptr *columns);

/* Swaps and checks the skeletons, and agrees on the chunks: one if each rank's rows fit under its
 * cap, else the fewest of which two fit on every rank. A bucket is never cut; one that takes more
 * than half of a cap is then PTX_ERR_LIMIT. */
ptx_status ptx_exchange_plan(ptx_exchange *exchange);

/* What the plan found, which lasts as long as the plan does. Without one, NULL or 0. Blocks count
 * from 0 in the order of their adding. */
const ptx_skeleton *ptx_exchange_received(const ptx_exchange *exchange, uint32_t block);
const ptx_schedule *ptx_exchange_schedule(const ptx_exchange *exchange);
uint32_t ptx_exchange_chunks(const ptx_exchange *exchange);
uint64_t ptx_exchange_receive_bytes(const ptx_exchange *exchange);

/* Gives the memory that later runs receive into, aligned to 16 bytes; a run that needs more is
 * refused. Without it, or after address 0, the exchange keeps memory of its own, which grows when a
 * run needs more. */
void ptx_exchange_set_memory(ptx_exchange *exchange, ptx_devptr memory, uint64_t bytes);

/* The received rows of some buckets. Owned by the exchange. Later versions add fields at the end.
 */
typedef struct ptx_chunk {
    size_t size;
    uint32_t index;
    uint32_t first_bucket, end_bucket;
    uint64_t rows;
    const uint64_t *block_starts; /* [blocks + 1]: where each block's rows start in a column */
    const ptx_devptr *columns;    /* [columns], each aligned to 16 bytes */
} ptx_chunk;

/* Uses a chunk that has arrived, at once or by queueing work on `stream`: its memory is written
 * again after that. It must not use the wire. */
typedef ptx_status (*ptx_chunk_fn)(void *user, const ptx_chunk *chunk, ptx_stream *stream);

/* Moves the rows, after the work that is on `stream`; a plan can run many times. Each chunk is one
 * group, and is handed to `consume` while the next travels. If `consume` fails it is not called
 * again; the rest still travels, for the other ranks' sake, and this rank alone returns the status.
 *
 * With one chunk `consume` may be NULL. The call then returns when the transfers are on the stream:
 * ptx_exchange_last_chunk says where they go, and ptx_wire_wait whether they came. */
ptx_status ptx_exchange_run(ptx_exchange *exchange, ptx_stream *stream, ptx_chunk_fn consume,
                            void *user);

/* NULL unless the plan has run. */
const ptx_chunk *ptx_exchange_last_chunk(const ptx_exchange *exchange);

PTX_END_DECLS

#endif
