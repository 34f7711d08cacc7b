/* A lane's place in a page_window, kept so that an address costs one instruction more than on a
 * tape in one piece.
 *
 * `at` points into the second page of its pair, whichever page is the tape's. A sum that passes the
 * page's end then carries into the next pair by itself, and only the page's bit is left to set. */
#ifndef PTXGEN_KERNELS_SPEC_PROMPT_PAGE_CURSOR_H
#define PTXGEN_KERNELS_SPEC_PROMPT_PAGE_CURSOR_H

#include "kernels_spec/common/partitions.h"
#include "kernels_spec/formats/parts.h"

typedef struct page_cursor {
    ptx_val at;      /* a pointer to u8 */
    ptx_val seconds; /* the window's, rotated for pages_from */
} page_cursor;

static inline ptx_val with_low_address(ptx_val pointer, ptx_val low)
{
    return ptx_to_pointer(PTX_GLOBAL, PTX_U8,
                          ptx_pack(PTX_U64, low, ptx_half(PTX_U32, ptx_to_int(pointer), 1)));
}

/* How far a cursor goes for so many bytes of the tape, which are u32 or s32. */
static inline ptx_val cursor_distance(ptx_val bytes)
{
    return ptx_add(bytes, ptx_and(bytes, -L2_PAGE));
}

/* The `at` that is a cursor_distance further on. */
static inline ptx_val cursor_after(ptx_val at, ptx_val distance)
{
    ptx_val sum = ptx_offset(at, distance);
    return with_low_address(sum, ptx_or(low_address(sum), L2_PAGE));
}

/* At `offset` past the start of the window's first page. */
static inline page_cursor cursor_in(const page_window *w, ptx_val offset)
{
    ptx_val turn = ptx_add(ptx_div(low_address(w->pairs), PAGE_PAIR), L2_PAGE_BITS);
    return (page_cursor){
        ptx_offset(w->pairs, ptx_or(cursor_distance(offset), L2_PAGE)),
        PTX_EVAL(ptx_fn_of(turn), PTX_U32, "shf.l.wrap.b32", w->seconds, w->seconds, turn)};
}

/* Has the page's bit for a pointer's pair where an address has it, and the next pair's above. */
static inline ptx_val pages_from(const page_cursor *c, ptx_val pointer)
{
    return PTX_EVAL(ptx_fn_of(pointer), PTX_U32, "shf.r.wrap.b32", c->seconds, c->seconds,
                    ptx_div(low_address(pointer), PAGE_PAIR));
}

/* A pointer to the tape's byte that is 0 to L2_PAGE past the cursor. */
static inline ptx_val near_cursor(const page_cursor *c, ptx_val bytes)
{
    ptx_val pages = pages_from(c, c->at), sum = ptx_offset(c->at, bytes);
    ptx_val low = low_address(sum), if_same = ptx_or(pages, ~L2_PAGE),
            if_next = ptx_and(ptx_shr(pages, 1), L2_PAGE);
    return with_low_address(sum,
                            BITWISE((BIT_A & BIT_B) | (~BIT_A & BIT_C), low, if_same, if_next));
}

/* And to any other in the window. */
static inline ptx_val far_from_cursor(const page_cursor *c, ptx_val bytes)
{
    ptx_val sum = ptx_offset(c->at, cursor_distance(bytes));
    return with_low_address(sum, merge_bits(L2_PAGE, pages_from(c, sum), low_address(sum)));
}

#endif
