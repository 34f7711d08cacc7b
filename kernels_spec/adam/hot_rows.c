/* A row that has more entries than a warp has lanes. They gather in a room, and a block of
 * close_event sums their gradients. The hottest rows are split by columns, among several blocks. */
#include "hot_sums.h"

/* The parts of a split row take slices of a warp's width in turn. */
enum { SPLIT_WIDTH_BITS = WARP_BITS, MOST_PARTS = 32 };

static ptx_val places_in(ptx_fn *k, ptx_val room)
{
    ptx_val start = ptx_and(room, (1U << ROOM_START_BITS) - 1);
    return ptx_offset(ptx_arg(k, "order"), ptx_mul(start, LEAST_ROOM));
}

/* A late entry's place is its rank. The others have kept no rank, and count on from whatever the
 * head of their chain was: so many numbers in a row give each a place. */
void ptx_row_enter_room(ptx_fn *k, ptx_val e, ptx_val role)
{
    ptx_val leader = ptx_select(ptx_ge(role, FOLLOWER), ptx_and(role, LATE - 1), e);
    ptx_val room = ptx_load(ptx_arg(k, "rooms"), leader);
    PTX_IF(k, ptx_ne(room, 0)) {
        ptx_var place = ptx_var_new(k, PTX_U32);
        PTX_IF(k, ptx_ge(role, FOLLOWER | LATE)) {
            ptx_set(k, place, ptx_load(link_of(k, e), NEXT));
        }
        PTX_ELSE(k) {
            ptx_atomic(k, place, PTX_ADD, ptx_offset(link_of(k, leader), NEXT), 1, 0);
            ptx_set(k, place, ptx_rem(place, PTX_ROW_WARP_ENTRIES));
        }
        ptx_store(k, places_in(k, room), place, e);
    }
}

/* A hot row, or a part of a split one. */
typedef struct hot_task {
    ptx_val is_split, split; /* a predicate, and the ptx_row_split if it holds */
    ptx_val leader, sums;
    ptx_row_slices slices;
} hot_task;

static uint32_t parts_of(uint32_t dim)
{
    return least(ceil_div(dim, 1U << SPLIT_WIDTH_BITS), MOST_PARTS);
}

/* The parts of split rows come first, since they take longest. */
static hot_task read_task(ptx_fn *k, uint32_t dim, ptx_val number, ptx_val all_parts)
{
    const uint32_t parts = parts_of(dim);
    uint32_t whole_bits = SPLIT_WIDTH_BITS;
    while (1U << whole_bits < least(dim, THREADS))
        whole_bits++;
    ptx_val index = ptx_div(number, parts);
    hot_task t = {.is_split = ptx_lt(number, all_parts), .split = split_at(k, index)};
    t.leader = ptx_load(ptx_select(t.is_split, ptx_offset(t.split, LEADER),
                                   ptx_offset(ptx_arg(k, "crowds"), ptx_sub(number, all_parts))),
                        0);
    t.sums = ptx_adam_row_at(
        ptx_arg(k, "sums"),
        ptx_select(t.is_split, ptx_add(ptx_sreg(k, PTX_NCTAID_X), index), ptx_sreg(k, PTX_CTAID_X)),
        dim);
    t.slices.first = ptx_select(t.is_split, ptx_shl(ptx_rem(number, parts), SPLIT_WIDTH_BITS), 0);
    t.slices.step = ptx_select(t.is_split, ptx_u32(k, parts << SPLIT_WIDTH_BITS), 1U << whole_bits);
    t.slices.width_bits = ptx_select(t.is_split, ptx_u32(k, SPLIT_WIDTH_BITS), whole_bits);
    return t;
}

/* For one warp. Of a split row, the last part to finish does this. */
static void finish_row(ptx_fn *k, const ptx_adam_spec *spec, const hot_task *t)
{
    ptx_val is_first_lane = ptx_eq(lane_in_warp(k), 0), last = ptx_u32(k, parts_of(spec->dim) - 1);
    ptx_var finished = ptx_var_from(k, last);
    PTX_IF(k, ptx_and(t->is_split, is_first_lane)) {
        ptx_atomic(k, finished, PTX_ADD, ptx_offset(t->split, FINISHED_PARTS), 1, PTX_ACQ_REL);
    }
    ptx_sync_warp(k);
    PTX_IF(k, ptx_eq(ptx_shfl(finished, 0), last)) {
        PTX_IF(k, is_first_lane) {
            ptx_store_with(k, link_of(k, t->leader), ROLE, 0, PTX_RELAXED);
            ptx_store_with(k, ptx_arg(k, "rooms"), t->leader, 0, PTX_RELAXED);
        }
        PTX_IF(k, is_event(k)) {
            ptx_adam_update update = ptx_row_update_of(k, spec, ptx_adam_row_of(k, t->leader));
            update.grad = t->sums;
            update.entries = ptx_u32(k, 0);
            ptx_adam_update_row(k, &update);
        }
    }
}

/* A split row is among the hot rows too, and is passed over there. Its last part may clear its
 * role and room at any time meanwhile. */
static void run_task(ptx_fn *k, const ptx_adam_spec *spec, const hot_task *t)
{
    ptx_var followers = ptx_var_new(k, PTX_U32), room = ptx_var_new(k, PTX_U32);
    ptx_load_ordered(k, followers, ptx_offset(link_of(k, t->leader), ROLE), PTX_RELAXED);
    ptx_load_ordered(k, room, ptx_offset(ptx_arg(k, "rooms"), t->leader), PTX_RELAXED);
    PTX_IF(k, ptx_or(t->is_split,
                     ptx_and(ptx_ne(followers, 0), ptx_lt(followers, PLAN(k, split_rank))))) {
        ptx_row_batches batches;
        ptx_row_start_batches(k, &batches, places_in(k, ptx_get(room)), ptx_add(followers, 1));
        PTX_LOOP(k) {
            ptx_row_next_batch(k, &batches);
            ptx_row_sum_batch(k, spec->dim, &batches, &t->slices, t->sums);
        }
        ptx_barrier(k);
        PTX_IF(k, ptx_lt(ptx_sreg(k, PTX_TID_X), WARP_SIZE)) {
            finish_row(k, spec, t);
        }
    }
}

static ptx_val take_task(ptx_fn *k)
{
    ptx_val taken = ptx_shared(k, "task", PTX_U32, 1);
    ptx_barrier(k);
    PTX_IF(k, ptx_eq(ptx_sreg(k, PTX_TID_X), 0)) {
        ptx_var before = ptx_var_new(k, PTX_U32);
        ptx_atomic(k, before, PTX_ADD, CONTROL(k, tasks_taken), 1, 0);
        ptx_store(k, taken, 0, before);
    }
    ptx_barrier(k);
    return ptx_add(ptx_sreg(k, PTX_NCTAID_X), ptx_load(taken, 0));
}

/* A block's first task has the block's number. */
void ptx_row_update_hot_rows(ptx_fn *k, const ptx_adam_spec *spec, ptx_val count)
{
    ptx_val all_parts =
        ptx_mul(ptx_load_with(CONTROL(k, split_rows), 0, PTX_CG), parts_of(spec->dim));
    ptx_var number = ptx_var_from(k, ptx_sreg(k, PTX_CTAID_X));
    PTX_LOOP(k) {
        ptx_break_if(k, ptx_ge(number, ptx_add(all_parts, count)));
        const hot_task task = read_task(k, spec->dim, ptx_get(number), all_parts);
        run_task(k, spec, &task);
        ptx_set(k, number, take_task(k));
    }
}
