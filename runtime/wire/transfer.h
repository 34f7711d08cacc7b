/* Transfers, the groups that hold them, and how messages name them. */
#ifndef PTXGEN_RUNTIME_WIRE_TRANSFER_H
#define PTXGEN_RUNTIME_WIRE_TRANSFER_H

#include <ptxgen/wire.h>

typedef struct wire_transfer {
    union {
        ptx_devptr address; /* in a group */
        const void *from;   /* host memory, in a swap */
        void *to;
    };
    uint64_t bytes;
    uint64_t number; /* from 1, among those with this peer in this direction; set by the post */
    ptx_stream *stream;
    struct wire_transfer *next; /* for the transport to chain them by */
    uint32_t peer;
    bool receive;
} wire_transfer;

struct ptx_wire_group {
    wire_transfer *transfers;
    size_t count, capacity;
};

/* Makes room for `more` transfers. */
ptx_status ptx_wire_group_reserve(ptx_wire_group *group, size_t more);

/* Refuses a send and its receive if their sizes differ. */
ptx_status ptx_wire_check_pair(const wire_transfer *send, const wire_transfer *receive);

/* What a timeout was waiting for: the first few transfers, and how many there were. */
typedef struct wire_summary {
    wire_transfer first[6];
    size_t count;
} wire_summary;

void ptx_wire_summary_add(wire_summary *summary, const wire_transfer *transfer);
/* The group's transfers with other ranks than `rank`. */
void ptx_wire_summarise(const ptx_wire_group *group, uint32_t rank, wire_summary *summary);

typedef struct wire_text {
    char text[640];
} wire_text;

/* "send 3 (16 bytes to rank 1), receive 2 (8 bytes from rank 1) and 9 more" */
wire_text ptx_wire_summary_text(const wire_summary *summary);

#endif
