/* The producers of a kernel that has no tape: they gather tiles from GGUF's rows into the ring. */
#include "gatherer.h"

/* ---- Tiles ---- */

/* All producers work on one batch: some neighbouring tiles of a strip. */
typedef struct batch {
    const stretch *stretch;
    uint32_t most_kblocks, row_bytes;
    ptx_val strip, first, end; /* k-blocks of the group */
    ptx_val from;              /* its first row's first k-block, in GGUF's layout */
} batch;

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
            u.weights, &(weight_tile){ptxd_in_ring(e, u.start), u.rows, .row = {row}});
    }
}

static void gather_batch(const emitter *e, const batch *b)
{
    ptx_val start = ptxd_tile_place(e, b->stretch, b->strip, b->first).start,
            end = ptxd_tile_place(e, b->stretch, b->strip, ptx_sub(b->end, 1)).end;
    ptxd_claim(e, end);
    PTX_INST(e->k, "cp.async.wait_group", 1);
    (ptxd_is_in_pieces(b->stretch->format) ? copy_pieces : rearrange_rows)(e, b);
    PTX_INST(e->k, "cp.async.commit_group");
    ptxd_hand_over(e, start, end);
}

/* `from` is the group's start in the first row. */
static void gather_tiles(const emitter *e, const product_plan *p, const stretch *s, ptx_val from)
{
    ptx_fn *k = e->k;
    const decode_tuning *t = &e->plan->spec.tuning;
    const uint32_t room = least(t->depth, e->plan->slots / 3) * t->chunk;
    const uint32_t tile = round_up(tile_bytes(TILE_ROWS, ptxd_pitch(s->format, KBLOCK_WEIGHTS)),
                                   most(s->tile_unit, 1)),
                   batches = ceil_div(p->width, most(room / tile, 1));
    batch b = {s, ceil_div(p->width, batches), gguf_bytes(s->format, p->weights), .strip = NULL};
    PTX_FOR(k, strip, 0, s->strips, 1) {
        ptx_nounroll(k);
        ptx_val row = ptx_offset(from, ptx_mul_wide(strip, TILE_ROWS * b.row_bytes)), which;
        ptxd_repeat(k, batches, ceil_div_val(s->width, ptx_u32(k, b.most_kblocks)), &which);
        b.strip = strip;
        b.first = ptx_mul(which, b.most_kblocks);
        b.end = ptx_min(ptx_add(b.first, b.most_kblocks), s->width);
        b.from = ptx_offset(row, ptx_mul(b.first, gguf_bytes(s->format, KBLOCK_WEIGHTS)));
        gather_batch(e, &b);
        ptxd_end_repeat(k, batches);
    }
    ptx_set(k, e->cursor, ptx_add(e->cursor, s->bytes));
}

/* ---- The order of the weights ---- */

/* One group of a share. */
typedef struct place {
    const product_plan *p;
    share rows;
    ptx_val group;
    ptx_var turn; /* the prefetcher's; NULL in a producer */
} place;

static const net_matrix *matrix_at(const emitter *e, const place *at, unsigned index)
{
    return &e->plan->net->matrices[at->p->stage->matrices[index].index];
}

static ptx_val start_in(const emitter *e, const place *at, unsigned index)
{
    const net_matrix *matrix = matrix_at(e, at, index);
    const weight_format *format = format_of(matrix);
    ptx_val row =
        ptx_offset(e->tensors[matrix->tensor->index],
                   ptx_mul_wide(at->rows.first[index], gguf_bytes(format, at->p->weights)));
    return ptx_offset(row, ptx_mul(at->group, gguf_bytes(format, at->p->width * KBLOCK_WEIGHTS)));
}

static void take_bands(const emitter *e, const place *at, const segment *g, const stretch *s)
{
    ptx_fn *k = e->k;
    ptx_val which;
    ptxd_repeat(k, g->count, ptx_u32(k, g->count), &which);
    band b = {start_in(e, at, g->first), at->rows.count[g->first],
              ptx_mul(s->width, ptxd_copied_pitch(s->format)),
              gguf_bytes(s->format, at->p->weights), s->row_pitch};
    for (unsigned i = 1; i < g->count; i++) {
        b.from = ptx_select(ptx_eq(which, i), start_in(e, at, g->first + i), b.from);
        b.rows = ptx_select(ptx_eq(which, i), at->rows.count[g->first + i], b.rows);
    }
    if (!at->turn)
        ptxd_copy_band(e, &b);
    else if (at->p->groups == 1)
        ptxd_prefetch_band(e, &b, at->turn);
    ptx_set(k, e->cursor, ptx_mad(b.rows, b.pitch, e->cursor));
    ptxd_end_repeat(k, g->count);
}

static void take_segment(const emitter *e, const place *at, unsigned index)
{
    const segment *g = &at->p->segments[index];
    const net_matrix *matrix = matrix_at(e, at, g->first);
    const stretch s = ptxd_stretch(e, at->p, &at->rows, index, format_of(matrix), at->group);
    ptx_comment(e->k, "%s in %s", matrix->tensor->named.name, s.format->name);
    if (s.row_pitch)
        take_bands(e, at, g, &s);
    else
        gather_tiles(e, at->p, &s, start_in(e, at, g->first));
}

static void take_bodies(const emitter *e, unsigned first, unsigned end, ptx_var turn)
{
    ptx_fn *k = e->k;
    const product_plan *products = e->plan->layout.products;
    for (const product_plan *p = products + first; p < products + end; p++) {
        if (!p->stage)
            continue;
        PTX_FOR(k, round, 0, ptxd_rounds(e, p), 1) {
            place at = {p, ptxd_share(e, p, round), .turn = turn};
            ptxd_repeat(k, p->groups, ptx_u32(k, p->groups), &at.group);
            for (unsigned i = 0; i < p->segment_count; i++)
                take_segment(e, &at, i);
            ptxd_end_repeat(k, p->groups);
        }
    }
}

void ptxd_gather_bodies(emitter *e, unsigned first, unsigned end)
{
    ptx_fn *k = e->k;
    if (e->plan->prefetchers) {
        ptx_comment(k, "==== the prefetcher keeps memory busy while the ring is full ====");
        PTX_IF(k, ptx_eq(e->warp, consumer_warps(e))) {
            take_bodies(e, first, end, ptx_var_from(k, ptx_u32(k, 0)));
            PTX_INST(k, "cp.async.wait_all");
            ptx_return(k);
        }
    }
    ptx_comment(k, "==== the producers gather weights, whatever the stage ====");
    take_bodies(e, first, end, NULL);
    ptxd_hand_over(e, ptx_get(e->cursor), ptxd_next_chunk(e));
    ptxd_drain(e);
}

/* ---- The plan ---- */

/* Rows that are copied can share strips, which spares the consumers tiles and code. */
static void join_segments(const decode_plan *plan, product_plan *p)
{
    segment *last = p->segments;
    for (const segment *g = last + 1; g < p->segments + p->segment_count; g++) {
        const weight_format *format = format_in(&plan->list, p->stage, g->first);
        if (strip_pitch(plan, p, format) && format == format_in(&plan->list, p->stage, last->first))
            *last = (segment){last->first, last->count + g->count, last->rows + g->rows};
        else
            *++last = *g;
    }
    p->segment_count = (unsigned)(last - p->segments) + 1;
    p->strips = strips_before(p, p->segment_count);
}

/* Copying rows is little work, so a producer can be spared to prefetch. That pays where they are
 * whole, as they are if the first product's are. */
void ptxd_plan_gathering(decode_plan *plan)
{
    const stage_list *list = &plan->list;
    product_plan *first = plan->layout.products + list->loop_first;
    plan->copies_only_rows = true;
    for (product_plan *p = first; p < plan->layout.products + list->loop_end; p++) {
        if (!p->stage)
            continue;
        join_segments(plan, p);
        for (unsigned i = 0; i < p->stage->matrix_count; i++)
            plan->copies_only_rows &= strip_pitch(plan, p, format_in(list, p->stage, i)) != 0;
    }
    plan->prefetchers = plan->copies_only_rows && first->groups == 1;
    plan->producers -= plan->prefetchers;
}
