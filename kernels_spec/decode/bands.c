/* Moves GGUF's rows in bulk, a run at a time: into the ring, and ahead of it into L2. */
#include "gatherer.h"

enum {
    DEPTH = 4, /* chunks in flight: more add no bandwidth, and slow every poll */
    PROBES = 2 /* the prefetcher's runs in flight */
};

/* How far the producers have got on the tape, or nearly. A kernel without tapes tells of no scan.
 */
static ptx_val sent_word(const emitter *e)
{
    return shared_at(e, PTX_U32, e->plan->shared.scans);
}

void ptxd_open_bands(const emitter *e)
{
    if (!e->plan->prefetchers)
        return;
    ptx_guard(e->k, ptx_eq(e->thread, consumer_warps(e) * WARP));
    ptx_store(e->k, sent_word(e), 0, 0);
}

static ptx_val row_of(const band *b, ptx_val row)
{
    return ptx_offset(b->from, ptx_mul_wide(row, b->stride));
}

/* ---- Into the ring ---- */

/* A producer claims room for its next run before it hands over what lies before that. So a run of
 * each, and one more, must fit beside the strip that the consumers wait for. */
static uint32_t rows_in_run(const emitter *e, const band *b)
{
    const uint32_t room = ring_bytes(e) / 2 / (e->plan->producers + 1);
    return most(least(chunk_bytes(e), room) / b->pitch, 1);
}

static void await_shallow(const emitter *e, ptx_val start)
{
    ptx_fn *k = e->k;
    const uint32_t depth = least(DEPTH, e->plan->slots / 3), slots = e->plan->slots;
    ptx_val chunk = ptx_add(ptx_div(start, chunk_bytes(e)), 2 * slots - depth);
    ptx_var is_over = ptx_var_new(k, PTX_PRED), tries;
    ptxd_begin_wait(e, &tries);
    ptxd_test_phase(e, is_over, full(e, ptx_rem(chunk, slots)), ptx_and(ptx_div(chunk, slots), 1));
    ptx_break_if(k, ptx_all(is_over));
    ptxd_end_wait(e, tries, SHARED_POLL);
}

/* A run counts towards the chunk in which it starts. Rows that lie as stored take one copy, unless
 * one of them starts past the ring's end. */
static void copy_run(const emitter *e, const band *b, ptx_val start, ptx_val from, ptx_val rows)
{
    ptx_fn *k = e->k;
    ptx_val policy = read_once(k), at = ptx_rem(start, ring_bytes(e)),
            slot = ptx_div(at, chunk_bytes(e)), all = ptx_mul(rows, b->bytes);
    ptx_val is_whole = b->pitch == b->stride
                           ? ptx_lt(ptx_mad(rows, b->pitch, at), ring_bytes(e) + b->pitch)
                           : ptx_bool(k, 0);
    if_elected(k);
    PTX_INST(k, "mbarrier.expect_tx.shared.b64", full(e, slot), all);
    PTX_FOR(k, row, 0, ptx_select(is_whole, 1, rows), 1) {
        ptx_nounroll(k);
        ptx_val to = ptx_mad(row, b->pitch, at);
        copy_in_bulk(
            e,
            ptx_offset(shared_at(e, PTX_U8, e->plan->shared.ring),
                       ptx_select(ptx_lt(to, ring_bytes(e)), to, ptx_sub(to, ring_bytes(e)))),
            ptx_offset(from, ptx_mul(row, b->stride)), ptx_select(is_whole, all, b->bytes), slot,
            policy);
    }
    if (e->plan->prefetchers)
        ptx_store_with(k, sent_word(e), 0, ptx_mad(rows, b->pitch, start), PTX_RELAXED | PTX_CTA);
    ptx_end(k);
}

/* The producers take turns at the runs. Each ends with an empty one, at the band's end. */
void ptxd_copy_band(const emitter *e, const band *b)
{
    ptx_fn *k = e->k;
    const uint32_t run = rows_in_run(e, b);
    ptx_var next = ptx_var_from(k, ptx_mul(producer(e), run)), before = ptx_var_from(k, e->cursor);
    PTX_LOOP(k) {
        ptx_nounroll(k);
        ptx_val first = ptx_min(next, b->rows), rows = ptx_min(ptx_sub(b->rows, first), run),
                start = ptx_mad(first, b->pitch, e->cursor);
        ptxd_claim(e, ptx_mad(rows, b->pitch, start));
        ptxd_hand_over(e, ptx_get(before), start);
        ptx_break_if(k, ptx_eq(rows, 0));
        await_shallow(e, start);
        copy_run(e, b, start, row_of(b, first), rows);
        ptx_set(k, before, start);
        ptx_set(k, next, ptx_add(first, e->plan->producers * run));
    }
}

/* ---- Into L2 ---- */

static void prefetch(ptx_val from, ptx_val bytes)
{
    ptx_fn *k = ptx_fn_of(from);
    PTX_INST(k, "cp.async.bulk.prefetch.L2.global.L2::cache_hint", ptx_addr(from), bytes,
             read_once(k));
}

/* Setting up the ring takes a microsecond, in which memory would be idle. The share is that of a
 * single round; with more, these rows are soon wanted all the same. */
void ptxd_prefetch_first_rows(ptx_fn *k, const decode_plan *plan, const product_plan *p,
                              ptx_val matrix)
{
    const weight_format *format = format_in(&plan->list, p->stage, 0);
    if (!strip_pitch(plan, p, format))
        return;
    const uint32_t stride = gguf_bytes(format, p->weights), all = p->stage->matrices[0].rows;
    ptx_val block = ptx_sreg(k, PTX_CTAID_X), blocks = ptx_sreg(k, PTX_NCTAID_X);
    PTX_IF(k, ptx_eq(ptx_shfl(ptx_div(ptx_sreg(k, PTX_TID_X), WARP), 0), 1)) {
        ptx_val each = ptx_div(all, blocks),
                first = ptx_mad(block, each, ptx_min(block, ptx_sub(all, ptx_mul(each, blocks))));
        PTX_IF(k, ptx_ne(each, 0)) {
            if_elected(k);
            prefetch(ptx_offset(matrix, ptx_mul_wide(first, stride)),
                     ptx_min(ptx_mul(each, stride), DEPTH * plan->spec.tuning.chunk));
            ptx_end(k);
        }
    }
}

/* What is fetched too long before its use is evicted unread. */
static void await_ring(const emitter *e, ptx_val start, ptx_var sent)
{
    ptx_var tries;
    ptxd_begin_wait(e, &tries);
    ptx_load_ordered(e->k, sent, sent_word(e), PTX_RELAXED | PTX_CTA);
    ptx_break_if(e->k, ptx_all(ptx_le(start, ptx_add(sent, ring_bytes(e) / 4 * 3))));
    ptxd_end_wait(e, tries, SHARED_POLL);
}

/* A prefetch reports nothing back, and the kernel does not know the memory's rate. So a copy of
 * each run's last word sets the pace. Those land in `best`, since there are no logits. */
static void probe(const emitter *e, ptx_val end, ptx_var turn)
{
    ptx_fn *k = e->k;
    ptx_val to =
        not_uniform(ptx_offset(shared_at(e, PTX_U32, e->plan->shared.best), e->lane), e->lane);
    ptx_guard(k, ptx_eq(e->lane, turn));
    PTX_INST(k, "cp.async.ca.shared.global.L2::cache_hint", ptx_addr(to),
             ptx_addr(ptx_offset(end, -(int)sizeof(uint32_t))), sizeof(uint32_t), read_once(k));
    PTX_INST(k, "cp.async.commit_group");
    ptx_set(k, turn, ptx_rem(ptx_add(turn, 1), PROBES));
}

/* It is a little slower than the producers, and skips what they have sent. So it leads only when
 * the ring has been full, as it is while the block waits for attention. */
void ptxd_prefetch_band(const emitter *e, const band *b, ptx_var turn)
{
    ptx_fn *k = e->k;
    const uint32_t run = most(chunk_bytes(e) / 3 * 4 / b->pitch, 1);
    PTX_FOR(k, first, 0, b->rows, run) {
        ptx_nounroll(k);
        ptx_val rows = ptx_min(ptx_sub(b->rows, first), run), from = row_of(b, first),
                start = ptx_mad(first, b->pitch, e->cursor);
        ptx_var sent = ptx_var_new(k, PTX_U32);
        await_ring(e, start, sent);
        ptx_continue_if(k, ptx_all(ptx_lt(start, sent)));
        PTX_INST(k, "cp.async.wait_group", PROBES - 1);
        if_elected(k);
        prefetch(from, ptx_mul(rows, b->stride));
        ptx_end(k);
        probe(e, ptx_offset(from, ptx_mul(rows, b->stride)), turn);
    }
}
