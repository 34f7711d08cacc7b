/* What a sequence keeps on the device, and where its keys and values lie. */
#ifndef PTXGEN_KERNELS_SPEC_LAYOUT_SEQUENCE_H
#define PTXGEN_KERNELS_SPEC_LAYOUT_SEQUENCE_H

#include "kernels_spec/net/graph.h"

typedef enum sequence_status {
    SEQUENCE_OK,
    SEQUENCE_TIMED_OUT,
    SEQUENCE_BAD_TOKEN,
    SEQUENCE_CONTEXT_FULL,
    SEQUENCE_BAD_REWIND,
    SEQUENCE_POOL_EMPTY,
    SEQUENCE_OUT_OF_WINDOW,
    SEQUENCE_OUT_OF_STATES
} sequence_status;

enum { LEAST_PAGE_POSITIONS = 64 /* no tile of keys spans two pages */ };

enum { SNAPSHOT = 2, STATE_SLOTS }; /* states.h */

/* A head's row lies at keys + layer * layer_stride + kv_head * head_stride
 *     + table[layer * table_stride + (position >> page_shift)] * page_stride
 *     + (position & (1 << page_shift) - 1) * position_stride.
 * A strided cache is one page, whose table is `zero`. */
typedef struct sequence_state {
    uint32_t status; /* a sequence_status. Until the host clears it, steps do nothing */
    uint32_t position, token;
    uint32_t floor;      /* windows have dropped what it would take to go on from below here */
    uint32_t held_pages; /* of a pool's sequence: its tables have nothing from here on */
    uint32_t padding;
    uint32_t context; /* it and the rest are constant */
    uint32_t history; /* the positions that it can be rewound by, at least */
    uint64_t report;  /* a u32 on the host that gets a bad status too */
    uint64_t keys, values, table;
    uint64_t layer_stride, head_stride, page_stride;
    uint32_t position_stride, page_shift, table_stride, zero;

    /* With delta nets; else 0. Only their addresses are constant. */
    uint64_t slots[STATE_SLOTS], tokens; /* the second has a u32 for each position */
    uint32_t bases[STATE_SLOTS], ends[STATE_SLOTS];
    uint32_t slot, step_start; /* the one that serves the position; and where the last step began */
} sequence_state;

/* Its first bytes tell where the cache lies. */
enum { CACHE_STATE_BYTES = offsetof(sequence_state, slots) };

PTX_BEGIN_DECLS
/* One thread sets the position, if that moves it backwards. */
ptx_fn *ptxl_rewind_kernel(ptx_module *m);
PTX_END_DECLS

/* `state` points to bytes. */
#define SEQUENCE_AT(state, type, field)                                                            \
    ptx_cast(type, ptx_offset_bytes(state, offsetof(sequence_state, field)))
#define SEQUENCE(state, type, field) ptx_load(SEQUENCE_AT(state, type, field), 0)
#define SEQUENCE_POINTER(state, type, field)                                                       \
    ptx_to_pointer(PTX_GLOBAL, type, SEQUENCE(state, PTX_U64, field))

static inline void fail_sequence(ptx_fn *k, ptx_val state, ptx_val status)
{
    ptx_store_with(k, SEQUENCE_AT(state, PTX_U32, status), 0, status, PTX_RELAXED);
    ptx_store(k, SEQUENCE_POINTER(state, PTX_U32, report), 0, status);
}

static inline void fail_sequence_once(ptx_fn *k, ptx_val state, ptx_val status)
{
    PTX_IF(k, ptx_eq(SEQUENCE(state, PTX_U32, status), SEQUENCE_OK)) {
        fail_sequence(k, state, status);
    }
}

/* Of a rewind to that position. */
ptx_val ptxl_rewind_status(ptx_val state, ptx_val position);

/* One KV head of one layer. Pointers and strides are in bytes. */
typedef struct head_cache {
    ptx_val keys, values;
    ptx_val position_stride, head_stride;   /* the second leads to the rest of a wide head */
    ptx_val table, page_stride, page_shift; /* NULL in a kernel for strided caches alone */
} head_cache;

static inline head_cache paged_head(ptx_val state, ptx_val layer, ptx_val kv_head)
{
    ptx_val start =
        ptx_mad(ptx_cvt(PTX_U64, layer), SEQUENCE(state, PTX_U64, layer_stride),
                ptx_mul(ptx_cvt(PTX_U64, kv_head), SEQUENCE(state, PTX_U64, head_stride)));
    return (head_cache){ptx_offset(SEQUENCE_POINTER(state, PTX_U8, keys), start),
                        ptx_offset(SEQUENCE_POINTER(state, PTX_U8, values), start),
                        SEQUENCE(state, PTX_U32, position_stride),
                        SEQUENCE(state, PTX_U64, head_stride),
                        ptx_offset(SEQUENCE_POINTER(state, PTX_U32, table),
                                   ptx_mul_wide(layer, SEQUENCE(state, PTX_U32, table_stride))),
                        SEQUENCE(state, PTX_U64, page_stride),
                        SEQUENCE(state, PTX_U32, page_shift)};
}

/* From its keys, or its values, to the row of a position. */
static inline ptx_val cache_offset(const head_cache *c, ptx_val position)
{
    if (!c->table)
        return ptx_mul_wide(position, c->position_stride);
    ptx_val index = ptx_shr(position, c->page_shift);
    ptx_val page = ptx_cvt(PTX_U64, ptx_load_with(c->table, index, PTX_NC));
    return ptx_mad_wide(ptx_sub(position, ptx_shl(index, c->page_shift)), c->position_stride,
                        ptx_mul(page, c->page_stride));
}

static inline ptx_val cache_row(ptx_val keys_or_values, ptx_val offset)
{
    return ptx_cast(PTX_F16, ptx_offset(keys_or_values, offset));
}

/* A pointer to one value of a row, in a head of `head_dim`. */
static inline ptx_val in_cached_row(const head_cache *c, ptx_val row, uint32_t head_dim,
                                    ptx_val dim)
{
    if (head_dim <= MOST_CACHED_DIM)
        return ptx_offset(row, dim);
    row = ptx_offset_bytes(row, ptx_select(ptx_lt(dim, MOST_CACHED_DIM), 0, c->head_stride));
    return ptx_offset(row, ptx_rem(dim, MOST_CACHED_DIM));
}

/* The first position that a token sees. */
static inline ptx_val window_start(ptx_val position, ptx_val window)
{
    return ptx_sub(position, ptx_min(position, ptx_sub(window, 1)));
}

#endif
