/* The producer of a kernel that has a tape: one warp, which copies it chunk by chunk into the ring.
 * With bulk copies one lane does it all. */
#ifndef PTXGEN_KERNELS_SPEC_DECODE_STREAMER_H
#define PTXGEN_KERNELS_SPEC_DECODE_STREAMER_H

#include "prefetcher.h"
#include "ring.h"

/* The producer goes round some sets of mbarriers, each some way behind the chunk to be sent. */
enum {
    HAS_ROOM,     /* `empty`, a lap behind */
    IS_SHALLOW,   /* `full`, `depth` behind: more in flight add no bandwidth, and slow every poll */
    IS_HUNGRY,    /* `empty`, a part of a lap behind: the consumers have little left to read */
    IS_SHALLOWER, /* `full`, one nearer */
    CONDITIONS
};

typedef struct slot_poller {
    uint32_t count, behind[CONDITIONS];
    ptx_var slot, parity; /* of the chunk to be sent, and of the lap before it */
} slot_poller;

typedef struct streamer {
    emitter e; /* first, so that a body's emitter leads here */
    weight_source source;
    ptx_val policy;
    slot_poller poller;
    prefetcher prefetcher;
    ptx_var sent;    /* of the weights that every token reads */
    ptx_var choices; /* that the block has come to */
} streamer;

/* More chunks in flight, with which the last blocks can still keep memory busy. */
void ptxd_deepen_window(streamer *s, uint32_t depth);
/* A part of the source, from the start of a chunk on. */
void ptxd_send_weights(const streamer *s, ptx_val start, ptx_val end);
/* One chunk: `bytes` of keys, and from `half` on as many of values. It leaves the loop in hand if
 * patience runs out. */
void ptxd_send_rows(const streamer *s, const ptx_val from[2], ptx_val bytes, uint32_t half);
/* For word from the consumers. */
void ptxd_await_phase(const streamer *s, ptx_val mbarrier, ptx_val parity);
void ptxd_await_choice(const streamer *s);

/* Sends what depends on the token, and the tape up to the last of that (inserts.c). */
void ptxd_send_inserts(streamer *s);

#endif
