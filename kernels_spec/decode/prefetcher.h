/* The prefetcher keeps memory busy while the ring is full, by fetching into L2 what the block reads
 * next: first its part of the next cache to be scanned, unless that comes through the ring, and
 * then the tape. In the portable form it has a warp of its own if the block has one to spare, and
 * is else a part of the producer's wait. None of it changes a result. A prefetch reports nothing
 * back, so the clock paces it: a burst would hold up every poll behind it. */
#ifndef PTXGEN_KERNELS_SPEC_DECODE_PREFETCHER_H
#define PTXGEN_KERNELS_SPEC_DECODE_PREFETCHER_H

#include "attention.h"
#include "near_tape.h"

enum { MOST_SCAN_KINDS = 4 /* of heads and windows; further ones are not prefetched */ };

/* The block's part of the cache in attentions of one kind. */
typedef struct scan_part {
    const stage_attention *like;
    ptx_val start; /* from a layer's keys or values, in bytes */
    ptx_val bytes;
} scan_part;

typedef struct prefetcher {
    const emitter *e;
    weight_source tape;
    ptx_val tape_bytes;
    scan_part parts[MOST_SCAN_KINDS];
    uint32_t kinds;
    ptx_var last_step; /* on the SM's clock */
    ptx_var tape_done;
    ptx_var layer, cache_done;
} prefetcher;

/* For all threads, before the block's first barrier. */
void ptxd_open_prefetcher(const emitter *e);

/* Where it has a warp, that one goes no further. */
void ptxd_run_prefetcher(const emitter *e, weight_source tape, ptx_val tape_bytes);

/* For the producer, whether it has or not. The second leaves a wait that is over, so a producer
 * that is behind spends no time on prefetching. `sent` is how far the ring has got. */
void ptxd_begin_prefetcher(const emitter *e, weight_source tape, ptx_val tape_bytes, prefetcher *s);
void ptxd_prefetch_until(const prefetcher *s, ptx_val is_over, ptx_val sent, ptx_val is_ring_full);
void ptxd_stop_prefetcher(const emitter *e);

/* What a guess at experts shares with it. `most_bytes` is for the portable form. */
void ptxd_fetch_to_l2(const emitter *e, ptx_val start, ptx_val bytes, uint32_t most_bytes);
ptx_val ptxd_is_scanning(const emitter *e);

/* For the consumers, around their scan of the cache. */
typedef enum scan_moment { SCAN_BEGINS = 1, SCAN_IS_OVER = 2 } scan_moment;
void ptxd_tell_prefetcher(const emitter *e, scan_moment when);
/* How many of a task's first positions the prefetcher sees to. */
ptx_val ptxd_prefetched_positions(const emitter *e, uint32_t head_dim);

#endif
