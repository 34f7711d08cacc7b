/* A large GPU's L2 cache has two partitions, with a link between them. Of each aligned pair of
 * pages, either partition owns one, by a hash of the physical address. */
#ifndef PTXGEN_KERNELS_SPEC_COMMON_PARTITIONS_H
#define PTXGEN_KERNELS_SPEC_COMMON_PARTITIONS_H

#include "warp.h"

enum { L2_PAGE_BITS = 12, L2_PAGE = 1 << L2_PAGE_BITS, PAGE_PAIR = 2 * L2_PAGE, WINDOW_PAGES = 32 };

/* Where so many pages of an interleaved tape lie: page i is in pair i, and is that pair's second if
 * bit i is set. */
typedef struct page_window {
    ptx_val pairs; /* a pointer to u8; NULL if the tape is in one piece */
    ptx_val seconds;
    ptx_val start; /* the low_address that the first page would have in such a tape */
} page_window;

/* A pointer to the byte that is `offset` past the first page's start. */
static inline ptx_val in_window(const page_window *w, ptx_val offset)
{
    ptx_val page = ptx_div(offset, L2_PAGE);
    return ptx_offset(
        w->pairs, ptx_mad(ptx_add(page, ptx_and(ptx_shr(w->seconds, page), 1)), L2_PAGE, offset));
}

static inline ptx_val page_of(const page_window *w, uint32_t page)
{
    return in_window(w, ptx_u32(ptx_fn_of(w->pairs), page * L2_PAGE));
}

static inline ptx_val low_address(ptx_val pointer)
{
    return ptx_cvt(PTX_U32, ptx_to_int(pointer));
}

/* Takes a pointer into the tape as if that were in one piece. What follows it may lie elsewhere,
 * from the next multiple of 16 bytes on. */
static inline ptx_val through_window(const page_window *w, ptx_val pointer)
{
    if (!w->pairs)
        return pointer;
    return ptx_cast(ptx_type_of(pointer), in_window(w, ptx_sub(low_address(pointer), w->start)));
}

/* The clocks that a word takes to come from the partition that owns it. That needs an atomic, since
 * a load may find a copy in the other. The store to `sink`, a u8 in shared memory, makes the clock
 * wait. */
static inline ptx_val round_trip(ptx_val word, ptx_val sink)
{
    ptx_fn *k = ptx_fn_of(word);
    ptx_var seen = ptx_var_new(k, PTX_U32);
    ptx_val start = read_now(k, PTX_CLOCK);
    ptx_atomic(k, seen, PTX_ADD, word, 0, 0);
    ptx_store_with(k, sink, 0, ptx_cvt(PTX_U8, seen), PTX_RELAXED | PTX_CTA);
    return ptx_sub(read_now(k, PTX_CLOCK), start);
}

#endif
