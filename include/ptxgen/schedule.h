/* The order in which one rank sends and receives the pieces of an exchange. A pure function: it
 * needs no device and no wire. exchange.h posts it; so can a transport of your own.
 *
 * A rank has blocks, each shared with one partner, to whom it sends rows and from whom it receives
 * rows. Rows lie in buckets and are stored as columns. A map cuts the buckets into chunks. A piece
 * is the rows of one chunk, column and block, in one direction.
 *
 * All sends come first, by chunk, peer, column, block; then the receives, by chunk, column, block.
 * A piece with no rows is left out. If two partners list the blocks that they share in the same
 * order, then the sends of one and the receives of the other match one for one. */
#ifndef PTXGEN_SCHEDULE_H
#define PTXGEN_SCHEDULE_H

#include "status.h"

PTX_BEGIN_DECLS

typedef struct ptx_schedule ptx_schedule;

enum { PTX_SCHEDULE_MAX_COLUMNS = 16 };

typedef struct ptx_schedule_spec {
    size_t size;
    uint32_t blocks;
    uint32_t buckets; /* of every block; default 1 */
    uint32_t columns; /* 1 (default) to PTX_SCHEDULE_MAX_COLUMNS */
    uint32_t chunks;  /* default 1 */

    const uint32_t *partners; /* [blocks] */
    /* [blocks][buckets + 1], from 0 and never falling: bucket k holds rows [k] up to [k + 1]. */
    const uint64_t *sent_offsets, *received_offsets;
    /* [chunks + 1], from 0 to `buckets` and never falling. NULL will do for one chunk. */
    const uint32_t *chunk_starts;
} ptx_schedule_spec;

void ptx_schedule_spec_init_sized(ptx_schedule_spec *spec, size_t size);
#define ptx_schedule_spec_init(spec) ptx_schedule_spec_init_sized(spec, sizeof *(spec))

/* Owned by the schedule, and constant. Later versions add fields at the end. */
typedef struct ptx_piece {
    size_t size;
    /* A send starts at this row of its block's column. A receive starts at this row of the chunk's
     * buffer for the column, which the receives tile. */
    uint64_t first_row;
    uint64_t rows;
    uint32_t chunk, peer, column, block;
    bool receive;
} ptx_piece;

/* Keeps no pointer of the spec. */
ptx_status ptx_schedule_new(const ptx_schedule_spec *spec, ptx_schedule **schedule);
void ptx_schedule_free(ptx_schedule *schedule);

size_t ptx_schedule_count(const ptx_schedule *schedule);
/* How many of them are sends. */
size_t ptx_schedule_sends(const ptx_schedule *schedule);
/* NULL past the end. */
const ptx_piece *ptx_schedule_piece(const ptx_schedule *schedule, size_t index);

PTX_END_DECLS

#endif
