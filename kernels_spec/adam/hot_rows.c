/* A row that has more entries than a warp has lanes. They gather in a room, which a block sorts. */
#include "event_frame.h"

enum {
    SUM_DEPTH = 16, /* gradients that a hot row's thread has in flight */
    SUM_LEAD = 64   /* and that are on their way to L2 */
};

static ptx_val room_of(ptx_fn *k, ptx_val leader)
{
    ptx_val start = ptx_and(ptx_load(ptx_arg(k, "rooms"), leader), (1U << ROOM_START_BITS) - 1);
    return ptx_offset(ptx_arg(k, "order"), ptx_mul(start, LEAST_ROOM));
}

/* A late entry's place is its rank. The others have kept no rank, and count on from whatever the
 * head of their chain was: so many numbers in a row give each a place. */
void ptx_row_enter_room(ptx_fn *k, ptx_val e, ptx_val role)
{
    ptx_val leader = ptx_select(ptx_ge(role, FOLLOWER), ptx_and(role, LATE - 1), e);
    ptx_return_if(k, ptx_eq(ptx_load(ptx_arg(k, "rooms"), leader), 0));
    ptx_var place = ptx_var_new(k, PTX_U32);
    PTX_IF(k, ptx_ge(role, FOLLOWER | LATE)) {
        ptx_set(k, place, ptx_load(link_of(k, e), NEXT));
    }
    PTX_ELSE(k) {
        ptx_atomic(k, place, PTX_ADD, ptx_offset(link_of(k, leader), NEXT), 1, 0);
        ptx_set(k, place, ptx_rem(place, PTX_ROW_WARP_ENTRIES));
    }
    ptx_store(k, room_of(k, leader), place, e);
}

/* Puts each pair of places (low, low ^ flip) in order, where low lacks the bit `gap`. */
static void order_pairs(ptx_fn *k, ptx_val list, ptx_val count, ptx_val gap, ptx_val flip)
{
    PTX_FOR(k, pair, ptx_sreg(k, PTX_TID_X), count, ptx_sreg(k, PTX_NTID_X)) {
        ptx_val low = ptx_add(pair, ptx_and(pair, ptx_not(ptx_sub(gap, 1))));
        ptx_val high = ptx_xor(low, flip);
        ptx_break_if(k, ptx_ge(low, count));
        ptx_continue_if(k, ptx_ge(high, count));
        ptx_val a = ptx_load(list, low), b = ptx_load(list, high);
        ptx_continue_if(k, ptx_lt(a, b));
        ptx_store(k, list, low, b);
        ptx_store(k, list, high, a);
    }
    ptx_barrier(k);
}

/* A bitonic sort whose every comparison ascends, so that the list needs no padding. */
static void sort_in_block(ptx_fn *k, ptx_val list, ptx_val count)
{
    ptx_var run = ptx_var_from(k, ptx_u32(k, 1));
    PTX_LOOP(k) {
        ptx_break_if(k, ptx_ge(run, count));
        ptx_var gap = ptx_var_from(k, run);
        ptx_var flip = ptx_var_from(k, ptx_sub(ptx_mul(run, 2), 1));
        PTX_LOOP(k) {
            order_pairs(k, list, count, ptx_get(gap), ptx_get(flip));
            ptx_set(k, gap, ptx_shr(gap, 1));
            ptx_set(k, flip, gap);
            ptx_break_if(k, ptx_eq(gap, 0));
        }
        ptx_set(k, run, ptx_mul(run, 2));
    }
}

/* Adds to `sum` one column of the gradients that list[first], list[first + 1] ... name. */
static void add_gradients(ptx_fn *k, ptx_var sum, ptx_val column, uint32_t dim, ptx_val first,
                          unsigned count)
{
    ptx_val total = ptx_get(sum);
    for (unsigned i = 0; i < count; i++) {
        ptx_val entry =
            count > 1 ? ptx_elem(ptx_load_v4(first, i & ~3U), i % 4) : ptx_load(first, 0);
        ptx_val g = ptx_load(ptx_adam_row_at(column, entry, dim), 0);
        total = ptx_add(total, ptx_type_of(g) == PTX_F32 ? g : ptx_cvt(PTX_F32, g));
    }
    ptx_set(k, sum, total);
}

/* A warp's columns of SUM_DEPTH gradients; one lane's prefetch serves its neighbours too. */
static void prefetch_gradients(ptx_fn *k, ptx_val column, uint32_t dim, ptx_val list, ptx_val first,
                               ptx_val count)
{
    ptx_val at = ptx_min(ptx_add(first, ptx_rem(lane_in_warp(k), SUM_DEPTH)), ptx_sub(count, 1));
    PTX_INST(k, "prefetch.global.L2", ptx_addr(ptx_adam_row_at(column, ptx_load(list, at), dim)));
}

/* sums = the listed gradients, added in order, with a thread for each column. */
static void sum_in_block(ptx_fn *k, ptx_val sums, uint32_t dim, ptx_val list, ptx_val count)
{
    ptx_val whole = ptx_and(count, ~(SUM_DEPTH - 1));
    PTX_FOR(k, i, ptx_sreg(k, PTX_TID_X), dim, ptx_sreg(k, PTX_NTID_X)) {
        ptx_val column = ptx_offset(ptx_arg(k, "grad"), i);
        ptx_var sum = ptx_var_from(k, ptx_f32(k, -0.0)); /* x + -0 is x, for every x */
        PTX_FOR(k, at, 0, whole, SUM_DEPTH) {
            prefetch_gradients(k, column, dim, list, ptx_add(at, SUM_LEAD), count);
            add_gradients(k, sum, column, dim, ptx_offset(list, at), SUM_DEPTH);
        }
        PTX_FOR(k, at, whole, count, 1) {
            add_gradients(k, sum, column, dim, ptx_offset(list, at), 1);
        }
        ptx_store(k, sums, i, sum);
    }
    ptx_barrier(k);
}

void ptx_row_update_hot_rows(ptx_fn *k, const ptx_adam_spec *spec, ptx_val count)
{
    ptx_val block = ptx_sreg(k, PTX_CTAID_X), thread = ptx_sreg(k, PTX_TID_X);
    PTX_FOR(k, hot_row, block, count, ptx_sreg(k, PTX_NCTAID_X)) {
        ptx_val leader = ptx_load(ptx_arg(k, "crowds"), hot_row);
        ptx_val list = room_of(k, leader), entries = ptx_add(ptx_load(link_of(k, leader), ROLE), 1);
        ptx_val sums = ptx_adam_row_at(ptx_arg(k, "sums"), block, spec->dim);
        sort_in_block(k, list, entries);
        sum_in_block(k, sums, spec->dim, list, entries);
        PTX_IF(k, ptx_eq(thread, 0)) {
            ptx_store(k, link_of(k, leader), ROLE, 0);
            ptx_store(k, ptx_arg(k, "rooms"), leader, 0);
        }
        PTX_IF(k, ptx_and(ptx_lt(thread, WARP_SIZE), is_event(k))) {
            ptx_adam_update update = ptx_row_update_of(k, spec, ptx_adam_row_of(k, leader));
            update.grad = sums;
            update.entries = ptx_u32(k, 0);
            ptx_adam_update_row(k, &update);
        }
    }
}
