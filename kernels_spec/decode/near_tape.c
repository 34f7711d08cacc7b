/* With interleaved tapes (layout/interleave.c), a block takes one that is near to its SM, and the
 * producer reads it page by page. The tape's number stands in for the block's from then on. */
#include "near_tape.h"

enum { SIDES = 2 };

static ptx_val next_tape(const emitter *e, ptx_val side)
{
    ptx_var ticket = ptx_var_new(e->k, PTX_U32);
    ptx_atomic(e->k, ticket, PTX_ADD, ptx_offset(STATE(e, PTX_U32, tickets), side), 1, 0);
    return ptx_mad(ticket, SIDES, side);
}

/* Where a partition has more blocks than tapes, the last to come take the other's. A few such
 * blocks cost nothing, since the link is otherwise idle. */
void ptxd_take_tape(emitter *e, ptx_val side_of_sm)
{
    ptx_fn *k = e->k;
    ptx_val taken = shared_at(e, PTX_U32, e->plan->shared.tape),
            side = ptx_cvt(PTX_U32, side_of_sm);
    ptx_comment(k, "Which tape is this block's.");
    PTX_IF(k, ptx_eq(e->thread, 0)) {
        ptx_var tape = ptx_var_from(k, next_tape(e, side));
        PTX_IF(k, ptx_ge(tape, e->blocks)) {
            ptx_set(k, tape, next_tape(e, ptx_xor(side, 1)));
        }
        ptx_store(k, taken, 0, ptx_min(tape, ptx_sub(e->blocks, 1)));
    }
    ptx_barrier(k);
    e->block = ptx_shfl(ptx_load(taken, 0), 0);
}

void ptxd_return_tapes(const emitter *e)
{
    for (uint32_t side = 0; side < SIDES; side++)
        ptx_store(e->k, STATE(e, PTX_U32, tickets), side, 0);
}

/* A table in global memory would hold the producer up whenever it missed L1. */
weight_source ptxd_open_tape(const emitter *e)
{
    ptx_fn *k = e->k;
    const tape_layout *layout = &e->plan->layout;
    ptx_val tapes = ptx_arg(k, "tapes");
    if (!layout->tape_pages)
        return in_one_piece(row_at(tapes, e->block, layout->tape_bytes));
    ptx_val pairs = ptxl_pairs_of(tapes, e->block, ptx_u32(k, layout->tape_bytes)),
            from = ptxl_table_of(pairs, ptx_u32(k, layout->tape_pages)),
            table = shared_at(e, PTX_U32, e->plan->shared.page_table);
    PTX_FOR(k, at, ptx_mul(e->lane, PIECE_BYTES), page_table_bytes(layout->tape_pages),
            WARP * PIECE_BYTES) {
        ptx_nounroll(k);
        copy_piece(ptx_offset_bytes(table, at), ptx_offset_bytes(from, at), NULL);
    }
    PTX_INST(k, "cp.async.wait_all");
    ptx_sync_warp(k);
    return (weight_source){pairs, table};
}

source_place ptxd_find_in(const emitter *e, const weight_source *source, ptx_val offset)
{
    if (!source->table)
        return (source_place){.pointer = ptx_offset(source->start, offset)};
    page_window window = ptxl_window(source->start, source->table, e->block, offset);
    window.seconds = ptx_get(ptx_var_from(e->k, window.seconds));
    return (source_place){.window = window, .in_page = ptx_rem(offset, L2_PAGE)};
}

/* Written out, since the producer could not keep up in a loop. */
static void copy_whole_pages(const emitter *e, const ring_copy *c, uint32_t pages)
{
    ptx_fn *k = e->k;
    const page_window *w = &c->from.window;
    ptx_val skipped = c->from.in_page, first = ptx_sub(L2_PAGE, skipped),
            rest = ptx_offset(c->to, first);
    copy_in_bulk(e, c->to, ptx_offset(page_of(w, 0), skipped), first, c->slot, c->policy);
    for (uint32_t i = 1; i < pages; i++)
        copy_in_bulk(e, ptx_offset(rest, (i - 1) * L2_PAGE), page_of(w, i), ptx_u32(k, L2_PAGE),
                     c->slot, c->policy);
    PTX_IF(k, ptx_ne(skipped, 0)) {
        copy_in_bulk(e, ptx_offset(rest, (pages - 1) * L2_PAGE), page_of(w, pages), skipped,
                     c->slot, c->policy);
    }
}

static void copy_any_pages(const emitter *e, const ring_copy *c)
{
    ptx_fn *k = e->k;
    ptx_val end = ptx_add(c->from.in_page, c->bytes);
    ptx_var at = ptx_var_from(k, c->from.in_page);
    PTX_LOOP(k) {
        ptx_nounroll(k);
        ptx_val next = ptx_min(ptx_add(ptx_or(at, L2_PAGE - 1), 1), end);
        copy_in_bulk(e, ptx_offset(c->to, ptx_sub(at, c->from.in_page)),
                     in_window(&c->from.window, ptx_get(at)), ptx_sub(next, at), c->slot,
                     c->policy);
        ptx_set(k, at, next);
        ptx_break_if(k, ptx_eq(at, end));
    }
}

void ptxd_copy_pages(const emitter *e, const ring_copy *c, uint32_t usual)
{
    if (!usual || usual % L2_PAGE) {
        copy_any_pages(e, c);
        return;
    }
    PTX_IF(e->k, ptx_eq(c->bytes, usual)) {
        copy_whole_pages(e, c, usual / L2_PAGE);
    }
    PTX_ELSE(e->k) {
        copy_any_pages(e, c);
    }
}
