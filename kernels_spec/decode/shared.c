/* Lays out a block's shared memory. The ring gets what the rest leaves. */
#include "plan.h"

enum { FEW_SLOTS = 6, SHORT_CHUNK = 2048 };

/* The most that any stage needs. */
typedef struct needs {
    uint32_t squares, row_squares;  /* floats */
    uint32_t queries, tile, strip;  /* bytes */
    uint32_t strips, summed_strips; /* in the table; and those kept between groups */
} needs;

static needs needs_of(const decode_plan *plan)
{
    const stage_list *list = &plan->list;
    needs n = {.squares = WARP};
    for (const stage *s = list->stages; s < list->stages + list->count; s++) {
        const product_plan *p = &plan->layout.products[s->body];
        if (s->kind == STAGE_ATTENTION) {
            const attention_plan a = ptxd_plan_attention(plan, &s->attention);
            n.queries = most(n.queries, a.set_heads * a.query_pitch);
        }
        if (s->kind == STAGE_DELTA) /* a row of its state */
            n.tile = most(n.tile, plan->net->delta.dim * (uint32_t)sizeof(float));
        if (s->kind == STAGE_ELEMENTWISE)
            n.squares = most(n.squares, (s->term_count + 1) * WARP);
        if (s->kind != STAGE_PRODUCT || (gives_logits(s) && !plan->layout.blocks))
            continue;
        n.strips = most(n.strips, has_experts(s) ? 0 : p->strips);
        if (s->inputs[0].has_squares)
            n.row_squares = most(n.row_squares, p->kblocks * MOST_ROWS);
        n.summed_strips = most(n.summed_strips, groups_in_block(p) > 1 ? p->strips : 0);
        for (const segment *g = p->segments; g < p->segments + p->segment_count; g++) {
            const weight_format *format = format_in(list, s, g->first);
            const uint32_t pitch = strip_pitch(plan, p, format),
                           rows = plan->layout.blocks ? least(g->rows, TILE_ROWS) : TILE_ROWS;
            n.strip = most(n.strip, TILE_ROWS * pitch);
            n.tile =
                most(n.tile, pitch ? pitch : tile_bytes(rows, ptxd_pitch(format, KBLOCK_WEIGHTS)));
        }
    }
    return n;
}

static void plan_choice(decode_plan *plan, uint32_t *end)
{
    const uint32_t rows = plan->spec.has_rows ? MOST_ROWS : 1, experts = plan->net->experts,
                   choices = rows * plan->net->choices;
    shared_layout *s = &plan->shared;
    if (!experts)
        return;
    s->routed = take_bytes(end, sizeof(uint64_t));
    s->chosen = take_bytes(end, (1 + least(choices, experts)) * sizeof(uint32_t));
    s->shares = take_bytes(end, choices * sizeof(float));
    s->ranks = take_bytes(end, plan->spec.has_rows ? experts * MOST_ROWS : 0);
}

/* For the ring's slots. */
static uint32_t left_after(const decode_plan *plan, uint32_t end)
{
    return plan->spec.shared_bytes - least(end + plan->mirror, plan->spec.shared_bytes);
}

/* Two slots are being filled while the workers read a tile. */
static uint32_t least_slots(const decode_plan *plan)
{
    return ceil_div(plan->mirror, plan->spec.tuning.chunk) + 2;
}

static uint32_t slots_left(const decode_plan *plan)
{
    return least(left_after(plan, plan->shared.ring) / plan->spec.tuning.chunk, MAX_SLOTS);
}

static bool has_few_slots(const decode_plan *plan)
{
    return left_after(plan, plan->shared.ring) / plan->spec.tuning.chunk <
           most(FEW_SLOTS, least_slots(plan));
}

/* A strip's last chunk is not handed over before the next strip has been sent. */
static bool has_few_strips(const decode_plan *plan)
{
    const uint32_t chunk = plan->spec.tuning.chunk;
    return plan->copies_rows &&
           slots_left(plan) < 3 * ceil_div(most(needs_of(plan).strip, plan->mirror), chunk) + 2;
}

static void plan_ring(decode_plan *plan, ptx_net *net, bool keeps_chunk)
{
    uint32_t *chunk = &plan->spec.tuning.chunk;
    while (!keeps_chunk && *chunk > SHORT_CHUNK && has_few_slots(plan))
        *chunk -= plan->layout.tape_pages && *chunk > L2_PAGE ? L2_PAGE : CHUNK_UNIT;
    plan->slots = slots_left(plan);
    /* Gathering hands a tile's last chunk over once the next tile has filled it, so both must fit.
     */
    if (!plan->layout.blocks && plan->slots < 2 * least_slots(plan) - 2)
        plan->tile_unit = *chunk;
    plan->shared.bytes =
        plan->shared.ring + most(plan->slots, least_slots(plan)) * *chunk + plan->mirror;
    if (plan->slots < least_slots(plan))
        ptx_net_refuse(
            net, "the kernel needs %u bytes of shared memory in at most %d chunks, and may have %u",
            plan->shared.bytes, MAX_SLOTS, plan->spec.shared_bytes);
}

static void place_all_but_ring(decode_plan *plan, const ptx_net *net)
{
    const decode_spec *spec = &plan->spec;
    const uint32_t warps = spec->tuning.warps;
    const needs n = needs_of(plan);
    shared_layout *s = &plan->shared;
    uint32_t end = 0;
    s->full = take_bytes(&end, MAX_SLOTS * sizeof(uint64_t));
    s->empty = take_bytes(&end, MAX_SLOTS * sizeof(uint64_t));
    s->best = take_bytes(&end, sizeof(uint64_t) + 2 * sizeof(uint32_t));
    s->scans = s->best + sizeof(uint64_t);
    s->squares = take_bytes(&end, n.squares * sizeof(float));
    if (spec->has_rows) {
        s->turns = take_bytes(&end, 4 * sizeof(uint64_t));
        s->verdicts = take_bytes(&end, MOST_ROWS * sizeof(row_verdict));
        s->parts = take_bytes(&end, net->deltas ? sizeof(part_list) : 0);
        s->row_squares = take_bytes(&end, n.row_squares * sizeof(float));
        s->table = take_bytes(&end, n.strips * TILE_ROWS * 2 * sizeof(uint32_t));
        s->totals_of_rows = s->fresh_rows = take_bytes(
            &end, most(n.summed_strips * FRAGMENT_BYTES, plan->most_rows * 4 * net->widest_head));
    } else {
        s->rotations =
            take_bytes(&end, net->rotation_count * rotation_floats(plan) * sizeof(float));
        s->fresh_rows = take_bytes(&end, 4 * net->widest_head);
    }
    s->queries = take_bytes(&end, n.queries);
    s->tops = take_bytes(&end, SET_HEADS * round_up(warps, 4) * sizeof(float));
    s->totals = take_bytes(&end, SET_HEADS * round_up(warps, 4) * sizeof(float));
    s->sinks = take_bytes(&end, SET_HEADS * sizeof(float));
    s->nearer = take_bytes(&end, plan->twin_pages);
    if (plan->layout.tape_pages) {
        s->tape = take_bytes(&end, sizeof(uint32_t));
        s->page_table = take_bytes(&end, page_table_bytes(plan->layout.tape_pages));
    }
    s->deals = take_bytes(&end, plan->layout.blocks ? 0 : net->matrix_count * DEAL_BYTES);
    plan_choice(plan, &end);
    s->locals = take_bytes(&end, plan->local_bytes);
    s->sums = end;
    take_bytes(&end, ptxd_place_rooms(plan, s->sums));
    plan->mirror = n.tile;
    const uint32_t shortest_ring = plan->mirror + 3 * SHORT_CHUNK;
    plan->codebooks = ptxl_place_codebooks(
        net, least(spec->shared_bytes / 6, left_after(plan, end + shortest_ring) / 2));
    s->codebooks = take_bytes(&end, plan->codebooks.bytes);
    s->ring = end;
}

void ptxd_place_shared(decode_plan *plan, ptx_net *net, bool keeps_chunk)
{
    plan->has_relay = plan->layout.blocks && !plan->spec.has_rows;
    plan->copies_rows = !plan->layout.blocks && plan->spec.bulk_copies;
    plan->spares_rooms = true;
    place_all_but_ring(plan, net);
    const uint32_t slots = slots_left(plan);
    plan->spares_rooms = false;
    place_all_but_ring(plan, net);
    if (slots_left(plan) <
        least(slots, 3 * FEW_SLOTS / 2)) { /* a short ring has no slot to spare */
        plan->spares_rooms = true;
        place_all_but_ring(plan, net);
    }
    if (has_few_slots(plan) || has_few_strips(plan)) {
        plan->has_relay = plan->copies_rows = false;
        place_all_but_ring(plan, net);
    }
    plan_ring(plan, net, keeps_chunk);
}
