/* Moves device memory between ranks: processes joined by NCCL, or the threads of one process.
 *
 *     ptx_wire_open_nccl(device, id, rank, ranks, NULL, &wire);
 *     ptx_wire_group_new(&group);
 *     ptx_wire_group_send(group, stream, (rank + 1) % ranks, mine, bytes);
 *     ptx_wire_group_receive(group, stream, (rank + ranks - 1) % ranks, theirs, bytes);
 *     ptx_wire_post(wire, group);
 *     ptx_wire_wait(wire, stream);
 *
 * There are no tags. Between two ranks the n-th send pairs with the n-th receive, and their sizes
 * must agree; an empty transfer counts. The in-process wire reports a mismatch, and NCCL does not
 * notice one: exchange.h moves data whose sizes the receiver does not know.
 *
 * Every wait is bounded. After a failure, a timeout or an abort the wire is dead, and each later
 * call fails with the status and the cause of its death. An argument that is refused before
 * anything was posted leaves it alive.
 *
 * A wire serves one thread at a time, but any thread may call ptx_wire_abort and ptx_wire_check. */
#ifndef PTXGEN_WIRE_H
#define PTXGEN_WIRE_H

#include "device.h"

PTX_BEGIN_DECLS

typedef struct ptx_wire ptx_wire;
typedef struct ptx_wire_group ptx_wire_group;

enum { PTX_WIRE_ID_BYTES = 128, PTX_WIRE_MAX_RANKS = 65536, PTX_WIRE_MAX_LOCAL_RANKS = 256 };

/* ---- Opening and closing ---- */

typedef struct ptx_wire_options {
    size_t size;
    /* The bound of each wait, in seconds. Left as the _init call sets it, the bound is
     * $PTXGEN_WIRE_TIMEOUT_S, or else 300. A value from either source that is not positive and
     * finite is named in a notice, and ignored. */
    double timeout_s;
    ptx_notice_fn notice; /* NULL for the device's */
    void *notice_user;
} ptx_wire_options;

void ptx_wire_options_init_sized(ptx_wire_options *options, size_t size);
#define ptx_wire_options_init(options) ptx_wire_options_init_sized(options, sizeof *(options))

/* Writes the PTX_WIRE_ID_BYTES that name a new communicator. One process makes them and passes
 * them to the others; it must live until all have opened. An id serves for one wire. */
ptx_status ptx_wire_nccl_id(void *id);

/* Joins a non-blocking NCCL communicator of the wire's own, and waits for the other ranks. `device`
 * is a GPU in its primary context. `options` may be NULL. */
ptx_status ptx_wire_open_nccl(ptx_device *device, const void *id, uint32_t rank, uint32_t ranks,
                              const ptx_wire_options *options, ptx_wire **wire);

/* Opens every rank of an in-process wire: wires[r], on devices[r], is for a thread of its own to
 * use and to close. The devices are all GPUs or all simulators, and may repeat. */
ptx_status ptx_wire_open_local(ptx_device *const *devices, uint32_t ranks,
                               const ptx_wire_options *options, ptx_wire **wires);

/* Waits for what was posted, and frees the wire, whatever it returns. It fails if the wire is dead,
 * or if tearing it down passes the bound. Takes NULL. */
ptx_status ptx_wire_close(ptx_wire *wire);

uint32_t ptx_wire_rank(const ptx_wire *wire);
uint32_t ptx_wire_ranks(const ptx_wire *wire);
ptx_device *ptx_wire_device(const ptx_wire *wire);

/* The bound in force, in seconds, and a new one for later waits: set-up often needs longer than a
 * step. A value that is not positive and finite is named in a notice, and ignored. */
double ptx_wire_timeout(const ptx_wire *wire);
void ptx_wire_set_timeout(ptx_wire *wire, double seconds);

/* ---- Groups ---- */

/* A list of transfers that make progress together. It can be posted many times. A call that fails
 * leaves it as it was. */
ptx_status ptx_wire_group_new(ptx_wire_group **group);
void ptx_wire_group_free(ptx_wire_group *group);
void ptx_wire_group_clear(ptx_wire_group *group);

/* A send to oneself needs its receive in the same group. */
ptx_status ptx_wire_group_send(ptx_wire_group *group, ptx_stream *stream, uint32_t peer,
                               ptx_devptr from, uint64_t bytes);
ptx_status ptx_wire_group_receive(ptx_wire_group *group, ptx_stream *stream, uint32_t peer,
                                  ptx_devptr to, uint64_t bytes);

/* `count` receives into consecutive parts of `buffer`: part_bytes[i] from peers[i]. Parts that are
 * together longer than the buffer are refused. */
ptx_status ptx_wire_group_receive_parts(ptx_wire_group *group, ptx_stream *stream,
                                        ptx_devptr buffer, uint64_t buffer_bytes,
                                        const uint32_t *peers, const uint64_t *part_bytes,
                                        size_t count);

/* On success each transfer is on its stream: it follows the work before it, and later work there
 * follows it. A wire's groups run in the order of their posting. The call may wait until the peers
 * post their sides, so ranks that send to each other put the send and the receive in one group.
 * A stream that is being captured is refused. */
ptx_status ptx_wire_post(ptx_wire *wire, ptx_wire_group *group);

/* Returns once all that is on the stream has finished. Use it in place of ptx_stream_sync, which
 * would wait for a dead peer for ever. When it fails, the buffers hold anything. */
ptx_status ptx_wire_wait(ptx_wire *wire, ptx_stream *stream);

/* ---- Death ---- */

/* PTX_OK while the wire lives; else the status of its death, with the cause as the message. */
ptx_status ptx_wire_check(ptx_wire *wire);

/* Kills the wire with PTX_ERR_ABORTED, and waits on nothing. A call that is waiting returns. */
void ptx_wire_abort(ptx_wire *wire);

typedef enum ptx_wire_fault {
    PTX_WIRE_FAULT_NONE = 0,
    PTX_WIRE_FAULT_AT_POST = 1, /* nothing of that post leaves the rank */
    PTX_WIRE_FAULT_AT_WAIT = 2  /* what was posted has gone out */
} ptx_wire_fault;

/* For tests: lets `skip` posts, or waits, pass, and kills the wire at the next with
 * PTX_ERR_ABORTED. The rank falls silent, and its peers time out. The posts and waits inside an
 * exchange or a sharded table count too. */
ptx_status ptx_wire_inject(ptx_wire *wire, ptx_wire_fault fault, uint32_t skip);

PTX_END_DECLS

#endif
