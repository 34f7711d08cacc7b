/* A row table (row_table.h) whose rows are cut by range over the ranks of a wire.
 *
 *     ptx_sharded_table_options options;
 *     ptx_sharded_table_options_init(&options);
 *     options.rows = 84602880, options.max_entries = 50000, options.shard = &adam;
 *     ptx_sharded_table_new(wire, &options, &table);
 *
 *     for (step.event = 1; step.event <= events; step.event++) {
 *         ptx_sharded_table_gather(table, stream, activations, rows, entries);
 *         ...
 *         ptx_sharded_table_step(table, stream, &step, rows, grad, entries);
 *     }
 *
 * The shards end bit for bit like one table that is given the entries of rank 0, then those of
 * rank 1, and so on.
 *
 * New, gather and step are collective: every rank calls them in the same order, with no entries if
 * it has none. If one rank refuses something, all return its status and its message, no shard has
 * changed, and the wire lives. Gather and step wait, within the wire's bound, for the work before
 * them on the stream, so they cannot be captured. They allocate no device memory. A table serves
 * the thread of its wire; keep its calls on one stream. */
#ifndef PTXGEN_SHARDED_TABLE_H
#define PTXGEN_SHARDED_TABLE_H

#include "row_table.h"
#include "wire.h"

PTX_BEGIN_DECLS

typedef struct ptx_sharded_table ptx_sharded_table;

/* The first row of a rank's shard; for `rank` equal to `ranks`, the row count. Each shard has
 * rows / ranks rows, and the first rows % ranks have one more. */
uint64_t ptx_shard_first_row(uint64_t rows, uint32_t rank, uint32_t ranks);

typedef struct ptx_sharded_table_options {
    size_t size;
    uint64_t rows;        /* of the whole table: from 1 to 2^31 - 1 for each rank */
    uint32_t max_entries; /* that this rank asks for or hands in at once; default 65,536 */
    /* The most that all ranks together bring to this shard at once. 0 (default) for max_entries
     * times the ranks, which is the worst case. */
    uint32_t max_owned_entries;
    /* This rank's shard: dim, types, rounding and the caller's memory. Its `rows`, `first_row` and
     * `max_entries` are unread, and `row_bits` is that of the row numbers given to this header. */
    const ptx_row_table_options *shard;
    ptx_devptr scratch; /* see ptx_sharded_table_bytes; aligned to 16 bytes; 0 to allocate it */
    uint32_t event;     /* that the shard's memory is at, as from a checkpoint; default 0 */
    uint32_t reserved;
} ptx_sharded_table_options;

void ptx_sharded_table_options_init_sized(ptx_sharded_table_options *options, size_t size);
#define ptx_sharded_table_options_init(options)                                                    \
    ptx_sharded_table_options_init_sized(options, sizeof *(options))

/* For one rank: the size of the scratch, where entries are sorted and received, and all that
 * ptx_sharded_table_new would allocate. Either pointer may be NULL. */
ptx_status ptx_sharded_table_bytes(const ptx_sharded_table_options *options, uint32_t rank,
                                   uint32_t ranks, uint64_t *scratch_bytes,
                                   uint64_t *allocated_bytes);

/* Ranks must agree on rows, dim, grad_type, stochastic and seed. Free it before closing the wire.
 */
ptx_status ptx_sharded_table_new(ptx_wire *wire, const ptx_sharded_table_options *options,
                                 ptx_sharded_table **table);
void ptx_sharded_table_free(ptx_sharded_table *table);

/* out[i] = table[rows[i]], bf16 [count, dim], from any shard. A row number out of range gives
 * zeros. The rows have arrived when it returns, and their copy to `out` is on the stream. */
ptx_status ptx_sharded_table_gather(ptx_sharded_table *table, ptx_stream *stream, ptx_devptr out,
                                    ptx_devptr rows, uint32_t count);

/* Sends each entry to its row's owner. An owner queues the event once all its entries have arrived,
 * so it applies the event whole or not at all. Ranks must give the same step, and a later event
 * than any shard is at. A row number out of range changes nothing, and is counted. */
ptx_status ptx_sharded_table_step(ptx_sharded_table *table, ptx_stream *stream,
                                  const ptx_row_step *step, ptx_devptr rows, ptx_devptr grad,
                                  uint32_t entries);

/* The last event that this shard applied. It answers on a dead wire too; shards then differ by one
 * event at most. */
uint32_t ptx_sharded_table_event(const ptx_sharded_table *table);

/* How many entries of this rank's steps had a row number out of range. */
uint64_t ptx_sharded_table_out_of_range(const ptx_sharded_table *table);

/* This rank's shard, which the table owns, for its addresses and ptx_row_table_bring_current. It
 * takes i32 row numbers that count from the shard's first row. */
ptx_row_table *ptx_sharded_table_shard(const ptx_sharded_table *table);

PTX_END_DECLS

#endif
