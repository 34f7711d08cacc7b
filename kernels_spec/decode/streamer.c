/* The producer of a kernel that has a tape: one warp, which copies it chunk by chunk into the ring.
 * Its loop must outpace the memory, so it has one wait and little arithmetic. */
#include "ring.h"

static void copy(const emitter *e, ptx_val to, ptx_val from, ptx_val bytes, ptx_val slot,
                 ptx_val policy)
{
    ptx_fn *k = e->k;
    if (e->plan->spec.bulk_copies) {
        PTX_INST(k,
                 "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes.L2::cache_hint",
                 ptx_addr(to), ptx_addr(from), bytes, full(e, slot), policy);
        return;
    }
    ptx_val first = ptx_mul(e->lane, PIECE_BYTES);
    to = ptx_offset(to, first);
    from = ptx_offset(from, first);
    for (uint32_t at = 0; at < chunk_bytes(e); at += WARP * PIECE_BYTES) {
        ptx_guard(k, ptx_lt(ptx_add(first, at), bytes));
        PTX_INST(k, "cp.async.cg.shared.global.L2::cache_hint", ptx_addr(ptx_offset(to, at)),
                 ptx_addr(ptx_offset(from, at)), PIECE_BYTES, policy);
    }
}

/* The ring's first bytes are copied after its end too, so that no unit wraps. */
static void send_chunk(const emitter *e, ptx_val from, ptx_val bytes, ptx_val slot, ptx_val policy)
{
    ptx_fn *k = e->k;
    const bool is_bulk = e->plan->spec.bulk_copies;
    ptx_val offset = ptx_mul(slot, chunk_bytes(e));
    ptx_val to = ptx_offset(shared_at(e, PTX_U8, e->plan->shared.ring), offset);
    if (is_bulk) {
        ptx_var is_leader = ptx_var_new(k, PTX_PRED);
        PTX_INST(k, "elect.sync", ptx_pair(ptx_sink(k), is_leader), PTX_ALL_LANES);
        ptx_if(k, is_leader);
    }
    PTX_IF(k, ptx_lt(offset, e->plan->mirror)) {
        ptx_val mirrored = ptx_min(ptx_sub(e->plan->mirror, offset), bytes);
        if (is_bulk)
            PTX_INST(k, "mbarrier.expect_tx.shared.b64", full(e, slot), mirrored);
        copy(e, ptx_offset(to, ring_bytes(e)), from, mirrored, slot, policy);
    }
    if (is_bulk)
        PTX_INST(k, "mbarrier.arrive.expect_tx.shared.b64", ptx_sink(k), full(e, slot), bytes);
    copy(e, to, from, bytes, slot, policy);
    if (is_bulk)
        ptx_end(k);
    else
        PTX_INST(k, "cp.async.mbarrier.arrive.noinc.shared.b64", full(e, slot));
}

/* Lane 0 goes round the `empty` mbarriers, a lap behind the chunk to be sent. Lane 1 goes round the
 * `full` ones, `depth` chunks behind it: more in flight add no bandwidth, and slow every poll. */
typedef struct lookout {
    ptx_val mbarriers;
    ptx_var slot, parity;
} lookout;

static void await_turn(const emitter *e, const lookout *l, ptx_val is_looking)
{
    ptx_fn *k = e->k;
    ptx_var is_over = ptx_var_from(k, ptx_bool(k, 1)), tries;
    ptxd_begin_wait(e, &tries);
    ptx_guard(k, is_looking);
    test(e, is_over, ptx_addr(ptx_offset(l->mbarriers, l->slot)), ptx_get(l->parity));
    ptx_break_if(k, ptx_all(is_over));
    ptxd_end_wait(e, tries, SHARED_POLL);
}

static void move_on(const emitter *e, const lookout *l)
{
    ptx_val wraps = ptx_eq(l->slot, e->plan->slots - 1);
    ptx_set(e->k, l->parity, ptx_xor(l->parity, ptx_cvt(PTX_U32, wraps)));
    ptx_set(e->k, l->slot, ptx_select(wraps, 0, ptx_add(l->slot, 1)));
}

void ptxd_stream_tape(const emitter *e, ptx_val tape, ptx_val bytes)
{
    ptx_fn *k = e->k;
    const decode_plan *plan = e->plan;
    const uint32_t depth = least(plan->spec.tuning.depth, plan->slots);
    ptx_comment(k, "==== the producer streams the tape, whatever the phase ====");
    ptx_val policy = PTX_EVAL(k, PTX_U64, "createpolicy.fractional.L2::evict_first.b64", 1.0);
    ptx_val is_first = ptx_eq(e->lane, 0);
    lookout l = {ptx_select(is_first, shared_at(e, PTX_U64, plan->shared.empty),
                            shared_at(e, PTX_U64, plan->shared.full)),
                 NULL, NULL};
    l.slot = ptx_var_from(k, ptx_select(is_first, ptx_u32(k, 0), plan->slots - depth));
    l.parity = ptx_var_from(k, ptx_u32(k, 1));
    ptx_var slot = ptx_var_from(k, ptx_u32(k, 0));
    PTX_FOR(k, from, 0, bytes, chunk_bytes(e)) {
        ptx_nounroll(k);
        await_turn(e, &l, ptx_lt(e->lane, 2));
        ptx_break_if(k, ptx_eq(e->patience, 0));
        send_chunk(e, ptx_offset(tape, from), ptx_min(ptx_sub(bytes, from), chunk_bytes(e)),
                   ptx_get(slot), policy);
        ptx_set(k, slot, ptx_select(ptx_eq(slot, plan->slots - 1), 0, ptx_add(slot, 1)));
        move_on(e, &l);
    }
    ptx_comment(k, "No copy may outlast the block, even if the consumers gave up.");
    ptx_set(k, e->patience, INT32_MAX);
    PTX_FOR(k, left, 0, depth, 1) {
        ptx_nounroll(k);
        await_turn(e, &l, ptx_eq(e->lane, 1));
        move_on(e, &l);
    }
}
