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

static void join_leader(ptx_fn *k, ptx_val e, ptx_val leader)
{
    PTX_IF(k, ptx_eq(ptx_rem(ptx_div(e, WARP_SIZE), PTX_ROW_SAMPLE), 0)) {
        ptx_reduce(k, PTX_ADD, CONTROL(k, sampled_followers), 1, 0);
    }
    ptx_var before = ptx_var_new(k, PTX_U32), next = ptx_var_new(k, PTX_U32);
    ptx_atomic(k, before, PTX_ADD, ptx_offset(link_of(k, leader), ROLE), 1, 0);
    ptx_atomic(k, next, PTX_EXCH, ptx_offset(link_of(k, leader), NEXT), e, 0);
    ptx_val rank = ptx_add(before, 1);
    ptx_val is_late = ptx_ge(rank, PTX_ROW_WARP_ENTRIES);
    ptx_store(
        k, link_of(k, e), 0,
        ptx_vec(ptx_select(is_late, ptx_or(leader, FOLLOWER | LATE), ptx_or(leader, FOLLOWER)),
                ptx_select(is_late, rank, next)));
    PTX_IF(k, ptx_and(is_late, ptx_eq(ptx_popc(rank), 1))) {
        reserve_room(k, leader, rank);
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

/* The grid has a warp past the entries, which starts the event. */
void ptx_row_emit_link_entries(ptx_module *m, const ptx_adam_spec *spec)
{
    ptx_fn *k;
    ptx_row_begin_kernel(m, spec, "link_entries", &k);
    ptx_row_glimpse(k, spec->dim);
    ptx_val e = thread_past_seers(k), entries = ptx_arg(k, "entries");
    PTX_IF(k, ptx_lt(e, entries)) {
        prefetch_scratch(k, spec, e);
    }
    lead_next_kernels(k);
    PTX_IF(k, ptx_eq(e, round_up_val(entries, WARP_SIZE))) {
        ptx_row_start_event(k);
    }
    ptx_return_if(k, ptx_ge(e, entries));
    ptx_val row = ptx_adam_row_of(k, e);
    ptx_return_if(k, ptx_eq(row, PTX_ADAM_NONE));

    ptx_var leader = ptx_var_new(k, PTX_U32);
    claim_row(k, e, row, leader);
    PTX_IF(k, ptx_ne(leader, e)) {
        join_leader(k, e, ptx_get(leader));
    }
}
