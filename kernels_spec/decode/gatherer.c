/* The producers of a kernel that has no tape: they gather tiles from GGUF's rows into the ring. */
#include "ring.h"

enum { DEPTH = 3 /* the chunks that may still be in flight when a strip is sent */ };

/* All producers work on one batch: some neighbouring tiles of a strip. */
typedef struct batch {
    const stretch *stretch;
    uint32_t most_kblocks, row_bytes;
    ptx_val strip, first, end; /* k-blocks of the group */
    ptx_val from;              /* its first row's first k-block, in GGUF's layout */
} batch;

static uint32_t gguf_bytes(const weight_format *format, uint32_t weights)
{
    return weights / format->block_weights * format->block_bytes;
}

static ptx_val producer(const emitter *e)
{
    return ptx_sub(e->warp, consumer_warps(e));
}

/* A warp takes whole rows, and neighbouring lanes neighbouring pieces. */
static void copy_pieces(const emitter *e, const batch *b)
{
    ptx_fn *k = e->k;
    const weight_format *format = b->stretch->format;
    const uint32_t pieces = ptxd_pitch(format, KBLOCK_WEIGHTS) / PIECE_BYTES,
                   producers = e->plan->producers, pitch = ptxd_copied_pitch(format),
                   row_step = pitch ? pitch : PIECE_BYTES;
    ptx_val from =
        ptx_offset(b->from, ptx_mad(producer(e), b->row_bytes, ptx_mul(e->lane, PIECE_BYTES)));
    ptx_val policy = read_once(k);
    for (uint32_t first = 0; first < b->most_kblocks * pieces; first += WARP) {
        ptx_val index = ptx_add(e->lane, first), kblock = ptx_add(b->first, ptx_div(index, pieces));
        ptx_val at = ptx_mul(ptx_rem(index, pieces), PIECE_BYTES),
                is_there = ptx_lt(kblock, b->end);
        const tile_place u = ptxd_tile_place(e, b->stretch, b->strip, kblock);
        if (u.weights)
            is_there = ptx_and(is_there, ptx_lt(at, ptxd_pitch_val(format, u.weights)));
        ptx_val to = ptx_offset(ptxd_in_ring(e, u.start),
                                ptx_mad(producer(e), row_step, pitch ? at : ptx_mul(at, u.rows)));
        to = not_uniform(to, e->lane);
        for (uint32_t row = 0; row < TILE_ROWS; row += producers) {
            ptx_guard(k, ptx_and(is_there, ptx_lt(ptx_add(producer(e), row), u.rows)));
            PTX_INST(k, "cp.async.cg.shared.global.L2::cache_hint.L2::128B",
                     ptx_addr(ptx_offset(to, row * row_step)),
                     ptx_addr(ptx_offset(from, row * b->row_bytes + first * PIECE_BYTES)),
                     PIECE_BYTES, policy);
        }
    }
}

/* A thread takes a row of a tile through its registers. */
static void rearrange_rows(const emitter *e, const batch *b)
{
    const weight_format *format = b->stretch->format;
    PTX_FOR(e->k, each, ptx_mad(producer(e), WARP, e->lane),
            ptx_mul(ptx_sub(b->end, b->first), TILE_ROWS), e->plan->producers * WARP) {
        ptx_nounroll(e->k);
        ptx_val kblock = ptx_div(each, TILE_ROWS), row = ptx_rem(each, TILE_ROWS);
        const tile_place u = ptxd_tile_place(e, b->stretch, b->strip, ptx_add(b->first, kblock));
        ptx_continue_if(e->k, ptx_ge(row, u.rows));
        ptxd_gather_row(
            e->k, format,
            ptx_offset(b->from, ptx_mad(row, b->row_bytes,
                                        ptx_mul(kblock, gguf_bytes(format, KBLOCK_WEIGHTS)))),
            u.weights, ptxd_in_ring(e, u.start), u.rows, row);
    }
}

/* Each counts towards the chunk in which it starts. */
static void copy_rows(const emitter *e, const batch *b)
{
    ptx_fn *k = e->k;
    const stretch *s = b->stretch;
    const tile_place u = ptxd_tile_place(e, s, b->strip, b->first);
    ptx_val bytes = ptx_mul(b->end, ptxd_copied_pitch(s->format)), policy = read_once(k);
    PTX_FOR(k, row, producer(e), u.rows, e->plan->producers) {
        ptx_nounroll(k);
        ptx_val at = ptx_mad(row, s->row_pitch, u.start),
                slot = ptx_div(ptx_rem(at, ring_bytes(e)), chunk_bytes(e));
        if_elected(k);
        PTX_INST(k, "mbarrier.expect_tx.shared.b64", full(e, slot), bytes);
        copy_in_bulk(e, ptxd_in_ring(e, at), ptx_offset(b->from, ptx_mul(row, b->row_bytes)), bytes,
                     slot, policy);
        ptx_end(k);
    }
}

/* More in flight add no bandwidth, and slow every poll. */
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

static void gather_batch(const emitter *e, const batch *b)
{
    ptx_val start = ptxd_tile_place(e, b->stretch, b->strip, b->first).start,
            end = ptxd_tile_place(e, b->stretch, b->strip, ptx_sub(b->end, 1)).end;
    ptxd_claim(e, end);
    if (b->stretch->row_pitch) {
        await_shallow(e, start);
        copy_rows(e, b);
    } else {
        PTX_INST(e->k, "cp.async.wait_group", 1);
        (ptxd_is_in_pieces(b->stretch->format) ? copy_pieces : rearrange_rows)(e, b);
        PTX_INST(e->k, "cp.async.commit_group");
    }
    ptxd_hand_over(e, start, end);
}

static void gather_stretch(const emitter *e, const product_plan *p, const share *rows,
                           unsigned index, ptx_val group)
{
    ptx_fn *k = e->k;
    const decode_tuning *t = &e->plan->spec.tuning;
    const net_matrix *matrix = &e->plan->net->matrices[p->stage->matrices[index].index];
    const stretch s = ptxd_stretch(e, p, rows, index, format_of(matrix), group);
    const uint32_t room = least(t->depth, e->plan->slots / 3) * t->chunk;
    const uint32_t tile = round_up(tile_bytes(TILE_ROWS, ptxd_pitch(s.format, KBLOCK_WEIGHTS)),
                                   most(s.tile_unit, 1)),
                   batches = s.row_pitch ? 1 : ceil_div(p->width, most(room / tile, 1));
    batch b = {&s, ceil_div(p->width, batches), gguf_bytes(s.format, p->weights), .strip = NULL};
    ptx_comment(k, "%s in %s", matrix->tensor->named.name, s.format->name);
    PTX_FOR(k, strip, 0, s.strips, 1) {
        ptx_nounroll(k);
        ptx_val row =
            ptx_offset(e->tensors[matrix->tensor->index],
                       ptx_mul_wide(ptx_mad(strip, TILE_ROWS, rows->first[index]), b.row_bytes));
        ptx_val which;
        ptxd_repeat(k, batches, ceil_div_val(s.width, ptx_u32(k, b.most_kblocks)), &which);
        b.strip = strip;
        b.first = ptx_mul(which, b.most_kblocks);
        b.end = ptx_min(ptx_add(b.first, b.most_kblocks), s.width);
        b.from = ptx_offset(
            row, ptx_mul(ptx_mad(group, p->width, b.first), gguf_bytes(s.format, KBLOCK_WEIGHTS)));
        gather_batch(e, &b);
        ptxd_end_repeat(k, batches);
    }
    ptx_set(k, e->cursor, ptx_add(e->cursor, s.bytes));
}

void ptxd_gather_bodies(emitter *e, unsigned first, unsigned end)
{
    ptx_fn *k = e->k;
    const decode_plan *plan = e->plan;
    const decode_tuning *t = &plan->spec.tuning;
    ptx_comment(k, "==== the producers gather weights, whatever the stage ====");
    for (const product_plan *p = plan->layout.products + first; p < plan->layout.products + end;
         p++) {
        if (!p->stage)
            continue;
        PTX_FOR(k, round, 0, ptxd_rounds(e, p), 1) {
            const share rows = ptxd_share(e, p, round);
            ptx_val group;
            ptxd_repeat(k, p->groups, ptx_u32(k, p->groups), &group);
            for (unsigned i = 0; i < p->segment_count; i++)
                gather_stretch(e, p, &rows, i, group);
            ptxd_end_repeat(k, p->groups);
        }
    }
    ptx_val past = ptx_mul(ceil_div_val(ptx_get(e->cursor), ptx_u32(k, t->chunk)), t->chunk);
    ptxd_hand_over(e, ptx_get(e->cursor), past);
    ptxd_drain(e);
}
