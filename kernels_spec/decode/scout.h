/* The scout keeps memory busy while the ring is full, by fetching into L2 what the block reads
 * next: first its part of the next cache to be scanned, then the tape. It is a part of the
 * producer's wait, and changes no result. A prefetch reports nothing back, so the clock paces it: a
 * burst would hold up every poll behind it. */
#ifndef PTXGEN_KERNELS_SPEC_DECODE_SCOUT_H
#define PTXGEN_KERNELS_SPEC_DECODE_SCOUT_H

#include "attention.h"

typedef struct scout {
    const emitter *e;
    ptx_val tape, tape_bytes;
    ptx_val keys, values, cache_bytes; /* the block's part of layer 0, in each of the two */
    ptx_var last_step;                 /* on the SM's clock */
    ptx_var tape_done;
    ptx_var layer, cache_done;
} scout;

/* For all threads, before the block's first barrier. */
void ptxd_open_scout(const emitter *e);

/* For the producer, whose `e->cache` is that of layer 0. `sent` is how far the ring has got. */
void ptxd_begin_scout(const emitter *e, ptx_val tape, ptx_val tape_bytes, scout *s);
void ptxd_scout(const scout *s, ptx_val sent, ptx_val is_ring_full);

/* For the consumers, around their scan of the cache. */
typedef enum scan_stage { SCAN_BEGINS = 1, SCAN_IS_OVER = 2 } scan_stage;
void ptxd_tell_scout(const emitter *e, scan_stage stage);
/* How many of a task's first positions the scout sees to. */
ptx_val ptxd_scouted_positions(const emitter *e);

#endif
