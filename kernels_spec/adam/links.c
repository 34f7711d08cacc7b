/* link_entries: one entry of each row leads it, and the others chain themselves to that one. */
#include "event_frame.h"

#include <ptxgen/random.h>

/* A hot row's size is not known until all have joined. So each follower whose rank is a power of
 * two takes a room of twice that size, and the largest is kept: it holds everyone. */
static void reserve_room(ptx_fn *k, ptx_val leader, ptx_val rank)
{
    ptx_var at = ptx_var_new(k, PTX_U32);
    ptx_atomic(k, at, PTX_ADD, CONTROL(k, order_used), ptx_mul(rank, 2), 0);
    ptx_val room = ptx_or(ptx_shl(ptx_bfind(rank), ROOM_START_BITS), ptx_div(at, LEAST_ROOM));
    ptx_reduce(k, PTX_MAX, ptx_offset(ptx_arg(k, "rooms"), leader), room, 0);
    PTX_IF(k, ptx_eq(rank, PTX_ROW_WARP_ENTRIES)) {
        ptx_atomic(k, at, PTX_ADD, CONTROL(k, hot_rows), 1, 0);
        ptx_store(k, ptx_arg(k, "crowds"), at, leader);
    }
    PTX_IF(k, ptx_eq(rank, PLAN(k, split_rank))) {
        ptx_atomic(k, at, PTX_ADD, CONTROL(k, split_rows), 1, 0);
        ptx_store(k, split_at(k, ptx_get(at)), LEADER, leader);
        ptx_store(k, split_at(k, ptx_get(at)), FINISHED_PARTS, 0);
    }
}

static void store_follower(ptx_fn *k, ptx_val e, ptx_val leader, ptx_val rank, ptx_val next)
{
    ptx_val is_late = ptx_ge(rank, PTX_ROW_WARP_ENTRIES);
    ptx_store(
        k, link_of(k, e), 0,
        ptx_vec(ptx_select(is_late, ptx_or(leader, FOLLOWER | LATE), ptx_or(leader, FOLLOWER)),
                ptx_select(is_late, rank, next)));
    PTX_IF(k, ptx_and(is_late, ptx_eq(ptx_popc(rank), 1))) {
        reserve_room(k, leader, rank);
    }
}

/* For a whole warp. Atomics on one address take turns. So the lanes that follow one leader go to
 * the head of its chain as one stretch, the highest first, by that one's atomics. */
static void join_leaders(ptx_fn *k, ptx_val e, ptx_val leader, ptx_val follows)
{
    ptx_val peers = PTX_EVAL(k, PTX_U32, "match.any.sync.b32",
                             ptx_select(follows, leader, PTX_ADAM_NONE), PTX_ALL_LANES),
            highest = ptx_bfind(peers), lower = ptx_and(peers, ptx_sreg(k, PTX_LANEMASK_LT)),
            speaks = ptx_and(follows, ptx_eq(lane_in_warp(k), highest)), link = link_of(k, leader);
    ptx_var before = ptx_var_from(k, ptx_u32(k, 0)), head = ptx_var_from(k, ptx_u32(k, 0));
    ptx_guard(k, speaks);
    ptx_atomic(k, before, PTX_ADD, ptx_offset(link, ROLE), ptx_popc(peers), 0);
    ptx_guard(k, speaks);
    ptx_atomic(k, head, PTX_EXCH, ptx_offset(link, NEXT), e, 0);
    ptx_val rank = ptx_add(ptx_shfl(before, highest), ptx_add(ptx_popc(lower), 1)),
            next = ptx_select(ptx_eq(lower, 0), ptx_shfl(head, highest),
                              ptx_add(ptx_sub(e, lane_in_warp(k)), ptx_bfind(lower)));
    PTX_IF(k, follows) {
        store_follower(k, e, leader, rank, next);
    }
}

/* The first entry to take a place for its row in the hash table leads that row. The bits that its
 * number leaves free are from the row's hash, so that most other rows pass on without a load.
 *
 * The longest search holds up the event. So each probe is in another part of the table, half the
 * size of the last and far emptier, where few collide again. The first part has room for all. */
static void claim_row(ptx_fn *k, ptx_val e, ptx_val row, ptx_var leader)
{
    enum { PARTS = 4 };
    ptx_val entries = ptx_arg(k, "entries");
    ptx_var probe = ptx_var_from(k, ptx_u32(k, 0)), seen = ptx_var_new(k, PTX_U32);
    PTX_LOOP(k) {
        ptx_val hash = ptx_mix(ptx_mad(probe, 0x9e3779b9U, row)),
                mark = ptx_shl(hash, ptx_add(ptx_bfind(entries), 1)),
                part =
                    ptx_shr(ptx_mul(entries, PTX_ROW_CLAIMS_PER_ENTRY / 2), ptx_rem(probe, PARTS));
        ptx_cas(k, seen, ptx_offset(ptx_arg(k, "claims"), ptx_add(part, ptx_mul_hi(hash, part))),
                PTX_ADAM_NONE, ptx_or(mark, e), 0);
        ptx_set(k, leader, ptx_select(ptx_eq(seen, PTX_ADAM_NONE), e, ptx_xor(seen, mark)));
        ptx_break_if(k, ptx_eq(seen, PTX_ADAM_NONE));
        PTX_IF(k, ptx_lt(leader, entries)) {
            ptx_break_if(k, ptx_eq(ptx_adam_row_of(k, ptx_get(leader)), row));
        }
        ptx_set(k, probe, ptx_add(probe, 1));
    }
}

/* An entry's share of an array. */
static void prefetch_share(ptx_fn *k, ptx_val e, ptx_val share, uint32_t bytes)
{
    ptx_guard(k, ptx_eq(ptx_rem(e, PREFETCH_BYTES / bytes), 0));
    PTX_INST(k, "prefetch.global.L2", ptx_addr(share));
}

/* Other work since the last event has pushed the scratch out of L2. */
static void prefetch_scratch(ptx_fn *k, const ptx_adam_spec *spec, ptx_val e)
{
    prefetch_share(k, e, ptx_offset(ptx_arg(k, "rows"), e), spec->row_bits / 8);
    PTX_IF(k, ptx_le(ptx_arg(k, "entries"), PLAN(k, kept))) {
        prefetch_share(k, e, ptx_offset(ptx_arg(k, "claims"), ptx_mul(e, PTX_ROW_CLAIMS_PER_ENTRY)),
                       PTX_ROW_CLAIMS_PER_ENTRY * sizeof(uint32_t));
        prefetch_share(k, e, link_of(k, e), sizeof(ptx_row_link));
    }
}

/* The grid has a warp past the entries, which starts the event. Its blocks take the entries from
 * the last, as the update does. */
void ptx_row_emit_link_entries(ptx_module *m, const ptx_adam_spec *spec)
{
    ptx_fn *k;
    ptx_row_begin_kernel(m, spec, "link_entries", &k);
    ptx_row_glimpse(k, spec->dim);
    ptx_val from_last = ptx_sub(ptx_sub(ptx_sreg(k, PTX_NCTAID_X), 1), ptx_sreg(k, PTX_CTAID_X)),
            e = ptx_mad(from_last, PTX_ROW_ENTRY_THREADS, ptx_sreg(k, PTX_TID_X)),
            entries = ptx_arg(k, "entries");
    PTX_IF(k, ptx_lt(e, entries)) {
        prefetch_scratch(k, spec, e);
    }
    lead_next_kernels(k);
    PTX_IF(k, ptx_eq(e, round_up_val(entries, WARP_SIZE))) {
        ptx_row_start_event(k);
    }
    ptx_var leader = ptx_var_from(k, e);
    PTX_IF(k, ptx_lt(e, entries)) {
        ptx_val row = ptx_adam_row_of(k, e);
        PTX_IF(k, ptx_ne(row, PTX_ADAM_NONE)) {
            claim_row(k, e, row, leader);
        }
    }
    ptx_val follows = ptx_ne(leader, e), followers = ptx_popc(ptx_ballot(follows));
    ptx_return_if(k, ptx_eq(followers, 0));
    ptx_guard(k, ptx_eq(ptx_rem(e, WARP_SIZE * PTX_ROW_SAMPLE), 0));
    ptx_reduce(k, PTX_ADD, CONTROL(k, sampled_followers), followers, 0);
    join_leaders(k, e, ptx_get(leader), follows);
}
