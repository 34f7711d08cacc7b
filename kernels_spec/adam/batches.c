/* A hot row's entries in rising order. A few are sorted. Many are marked in a bitmap, one window of
 * entry numbers after the other, and read out from there. */
#include "hot_sums.h"

enum {
    BATCH = 4096,
    THREAD_WORDS = 8, /* of the bitmap */
    WINDOW = THREADS * THREAD_WORDS * 32,
    MARKS_AT_ONCE = 8
};

/* Puts each pair of places (low, low ^ flip) in order, where low lacks the bit `gap`. */
static void order_pairs(ptx_fn *k, ptx_val list, ptx_val count, ptx_val gap, ptx_val flip)
{
    PTX_FOR(k, pair, ptx_sreg(k, PTX_TID_X), count, THREADS) {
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

static void sort_room(ptx_fn *k, const ptx_row_batches *b)
{
    PTX_FOR(k, i, ptx_sreg(k, PTX_TID_X), b->entries, THREADS) {
        ptx_store(k, b->list, i, ptx_load_with(b->room, i, PTX_CG));
    }
    ptx_barrier(k);
    sort_in_block(k, b->list, b->entries);
    ptx_set(k, b->size, b->entries);
}

static ptx_val bitmap(ptx_fn *k)
{
    return ptx_shared(k, "bitmap", PTX_U32, WINDOW / 32);
}

static ptx_val own_words(ptx_fn *k)
{
    return ptx_offset(bitmap(k), ptx_mul(ptx_sreg(k, PTX_TID_X), THREAD_WORDS));
}

/* Past the room's end, its last entry is marked again. */
static void mark_window(ptx_fn *k, const ptx_row_batches *b)
{
    for (unsigned i = 0; i < THREAD_WORDS; i++)
        ptx_store(k, own_words(k), i, 0);
    ptx_barrier(k);
    PTX_FOR(k, at, ptx_sreg(k, PTX_TID_X), b->entries, MARKS_AT_ONCE * THREADS) {
        ptx_nounroll(k);
        ptx_val bits[MARKS_AT_ONCE];
        for (unsigned i = 0; i < MARKS_AT_ONCE; i++)
            bits[i] = ptx_sub(
                ptx_load_with(b->room, ptx_min(ptx_add(at, i * THREADS), ptx_sub(b->entries, 1)),
                              PTX_CG),
                b->window);
        for (unsigned i = 0; i < MARKS_AT_ONCE; i++) {
            PTX_IF(k, ptx_lt(bits[i], WINDOW)) {
                ptx_reduce(k, PTX_OR, ptx_offset(bitmap(k), ptx_div(bits[i], 32)),
                           ptx_shl(ptx_u32(k, 1), ptx_rem(bits[i], 32)), 0);
            }
        }
    }
    ptx_barrier(k);
}

static void count_marks(ptx_fn *k, const ptx_row_batches *b)
{
    ptx_val own = ptx_u32(k, 0);
    for (unsigned i = 0; i < THREAD_WORDS; i++)
        own = ptx_add(own, ptx_popc(ptx_load(own_words(k), i)));
    ptx_set(k, b->before_thread, ptx_block_scan_before(PTX_ADD, own, THREADS, 0));
    ptx_set(k, b->marked, ptx_block_reduce(PTX_ADD, own, THREADS));
    ptx_set(k, b->taken, 0);
}

static void read_out_marks(ptx_fn *k, const ptx_row_batches *b)
{
    ptx_var place = ptx_var_from(k, ptx_sub(b->before_thread, b->taken));
    ptx_val first = ptx_mad(ptx_sreg(k, PTX_TID_X), THREAD_WORDS * 32, b->window);
    PTX_FOR(k, i, 0, THREAD_WORDS, 1) {
        ptx_nounroll(k);
        ptx_var left = ptx_var_from(k, ptx_load(own_words(k), i));
        PTX_LOOP(k) {
            ptx_break_if(k, ptx_eq(left, 0));
            ptx_val e = ptx_add(ptx_mad(i, 32, first), ptx_clz(ptx_brev(left)));
            PTX_IF(k, ptx_lt(place, BATCH)) {
                ptx_store(k, b->list, place, e);
            }
            ptx_set(k, place, ptx_add(place, 1));
            ptx_set(k, left, ptx_and(left, ptx_sub(left, 1)));
        }
    }
    ptx_set(k, b->size, ptx_min(ptx_sub(b->marked, b->taken), BATCH));
    ptx_set(k, b->taken, ptx_add(b->taken, b->size));
}

void ptx_row_start_batches(ptx_fn *k, ptx_row_batches *b, ptx_val room, ptx_val entries)
{
    ptx_val zero = ptx_u32(k, 0);
    b->room = room;
    b->entries = entries;
    b->list = ptx_shared(k, "batch", PTX_U32, BATCH);
    b->size = ptx_var_from(k, zero);
    b->done = ptx_var_from(k, zero);
    b->window = ptx_var_from(k, ptx_sub(zero, WINDOW));
    b->marked = ptx_var_from(k, zero);
    b->taken = ptx_var_from(k, zero);
    b->before_thread = ptx_var_from(k, zero);
}

void ptx_row_next_batch(ptx_fn *k, const ptx_row_batches *b)
{
    ptx_set(k, b->done, ptx_add(b->done, b->size));
    ptx_break_if(k, ptx_eq(b->done, b->entries));
    PTX_IF(k, ptx_le(b->entries, ptx_min(PLAN(k, split_rank), BATCH))) {
        sort_room(k, b);
    }
    PTX_ELSE(k) {
        PTX_LOOP(k) {
            ptx_break_if(k, ptx_lt(b->taken, b->marked));
            ptx_set(k, b->window, ptx_add(b->window, WINDOW));
            ptx_guard(k, ptx_ge(b->window, ptx_arg(k, "entries")));
            PTX_INST(k, "trap"); /* other work has written to the scratch */
            mark_window(k, b);
            count_marks(k, b);
        }
        read_out_marks(k, b);
    }
    ptx_val past = ptx_add(b->size, ptx_sreg(k, PTX_TID_X));
    PTX_IF(k, ptx_lt(past, round_up_val(ptx_get(b->size), LEG))) {
        ptx_store(k, b->list, past, 0);
    }
    ptx_barrier(k);
}
