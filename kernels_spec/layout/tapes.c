/* Deals the rows out to the blocks, and places each matrix. decode/shares.c and walk.c follow the
 * same order on the device. */
#include "tapes.h"

#include <float.h>
#include <stdlib.h>

/* ---- Shares ---- */

static bool is_stored_alike(const stage_list *list, uint32_t body, unsigned a, unsigned b)
{
    for (const stage *s = list->stages; s < list->stages + list->count; s++)
        if (s->body == body && format_in(list, s, a) != format_in(list, s, b))
            return false;
    return true;
}

/* What does not depend on the grid. */
static product_plan outline(const tape_layout *layout, uint32_t body, bool has_tapes)
{
    const stage_list *list = layout->list;
    const stage *s = body_of(list, body);
    product_plan p = {s, s->width, .kblocks = ceil_div(s->width, KBLOCK_WEIGHTS)};
    p.groups = ceil_div(p.kblocks, layout->room.warps);
    p.width = ceil_div(p.kblocks, p.groups);
    p.splits = s->output_count && !has_experts(s) ? s->outputs[0].splits : 1;
    for (unsigned i = 0; i < s->matrix_count; i++) {
        if (!i || !has_tapes || has_whole_experts(layout, s) ||
            !is_stored_alike(list, body, i - 1, i))
            p.segments[p.segment_count++].first = i;
        p.segments[p.segment_count - 1].count++;
    }
    return p;
}

/* The host's memory takes whole lines of logits far better than parts, which is worth a little
 * padding. */
static uint32_t in_lines(uint32_t rows)
{
    const uint32_t padded = round_up(rows, LINE_LOGITS);
    return padded - rows <= rows / 25 ? padded : rows;
}

/* A share's sums must fit their buffer, and its outputs the threads. */
static bool deal_rows(product_plan *p, block_room room)
{
    p->share_rows = 0;
    for (unsigned i = 0; i < p->stage->matrix_count; i++) {
        p->rows[i] = ceil_div(p->stage->matrices[i].rows, p->shares);
        p->rows[i] = room.fills_lines && gives_logits(p->stage) ? in_lines(p->rows[i]) : p->rows[i];
        p->share_rows += p->rows[i];
    }
    if (room.has_rows)
        return p->share_rows <= most(room.row_sums, TILE_ROWS) * (groups_in_block(p) > 1 ? 1 : 2);
    if (p->share_rows == p->stage->matrix_count)
        return true;
    return p->share_rows <= room.row_sums && outputs_of(p) <= room.warps * WARP &&
           sums_of(p) <= room.row_sums;
}

/* A whole expert is one share, and each of its matrices a segment. */
static void keep_whole(product_plan *p, block_room room)
{
    enum { LONGEST_RUN = 2 * WARP }; /* a warp fetches its exponents with one load */
    p->shares = p->rounds = 1;
    for (unsigned i = 0; i < p->stage->matrix_count; i++)
        p->segments[i].rows = p->rows[i] = p->stage->matrices[i].rows;
    p->teams = room.warps / p->width;
    p->strips = p->groups > 1 ? least(most(room.row_sums / TILE_ROWS, 1), LONGEST_RUN)
                              : LONGEST_RUN / p->teams * p->teams;
}

static void deal(product_plan *p, block_room room, uint32_t all_blocks)
{
    const uint32_t blocks = all_blocks / p->splits;
    for (p->shares = most(blocks, 1); !deal_rows(p, room);)
        p->shares += most(blocks, 1);
    p->rounds = blocks ? p->shares / blocks : 0;
    p->strips = 0;
    for (segment *s = p->segments; s < p->segments + p->segment_count; s++) {
        s->rows = 0;
        for (unsigned i = s->first; i < s->first + s->count; i++)
            s->rows += p->rows[i];
        p->strips += ceil_div(s->rows, TILE_ROWS);
    }
    /* As few teams as take no longer: each polls the input, and converts it. */
    p->teams = ceil_div(p->strips, most(ceil_div(p->strips, room.warps / p->width), 1));
    if (has_experts(p->stage))
        p->teams = 1; /* their teams take different experts instead */
}

/* ---- Bytes ---- */

/* Of a segment's rows, in the first group or the last. */
static uint32_t stretch_bytes(const product_plan *p, const weight_format *format, uint32_t rows,
                              bool is_last)
{
    const uint32_t whole = ptxd_pitch(format, KBLOCK_WEIGHTS);
    const uint32_t count = is_last ? p->kblocks - (p->groups - 1) * p->width : p->width;
    const uint32_t last =
        is_last ? ptxd_pitch(format, p->weights - (p->kblocks - 1) * KBLOCK_WEIGHTS) : whole;
    return rows / TILE_ROWS *
               ((count - 1) * tile_bytes(TILE_ROWS, whole) + tile_bytes(TILE_ROWS, last)) +
           (count - 1) * tile_bytes(rows % TILE_ROWS, whole) + tile_bytes(rows % TILE_ROWS, last);
}

/* Places a stage's matrices from `start` on, and returns where they end. */
static uint64_t place_stage(tape_layout *layout, const stage *s, uint64_t start)
{
    const product_plan *p = &layout->products[s->body];
    uint32_t group = 0, last_group = 0;
    for (const segment *part = p->segments; part < p->segments + p->segment_count; part++) {
        for (uint32_t i = part->first, row = 0; i < part->first + part->count; row += p->rows[i++])
            layout->placements[s->matrices[i].index] = (placement){.rows = s->matrices[i].rows,
                                                                   .dealt_rows = dealt_rows(p, i),
                                                                   .weights = p->weights,
                                                                   .start = (uint32_t)start,
                                                                   .shares = p->shares,
                                                                   .rounds = p->rounds,
                                                                   .width = p->width,
                                                                   .before = group,
                                                                   .before_in_last = last_group,
                                                                   .first_row = row,
                                                                   .segment_rows = part->rows};
        group += stretch_bytes(p, format_in(layout->list, s, part->first), part->rows, false);
        last_group += stretch_bytes(p, format_in(layout->list, s, part->first), part->rows, true);
    }
    const uint64_t round = p->splits > 1 ? group : (uint64_t)(p->groups - 1) * group + last_group;
    for (unsigned i = 0; i < s->matrix_count; i++) {
        layout->placements[s->matrices[i].index].group_bytes = p->splits > 1 ? 0 : group;
        layout->placements[s->matrices[i].index].group_tapes =
            p->splits > 1 ? p->shares / p->rounds : 0;
        layout->placements[s->matrices[i].index].round_bytes = (uint32_t)round;
        layout->placements[s->matrices[i].index].experts = most(s->experts.count, 1);
        layout->placements[s->matrices[i].index].expert_bytes = (uint32_t)(p->rounds * round);
    }
    return start + p->rounds * round * most(s->experts.count, 1);
}

/* Likewise for a stage of whole experts, each of which starts a line of memory. */
static uint64_t place_whole(ptx_net *net, tape_layout *layout, const stage *s, uint64_t start)
{
    const product_plan *p = &layout->products[s->body];
    for (unsigned i = 0; i < s->matrix_count; i++) {
        const weight_format *format = format_in(layout->list, s, i);
        const uint32_t rows = p->rows[i], group = stretch_bytes(p, format, rows, false),
                       bytes = (p->groups - 1) * group + stretch_bytes(p, format, rows, true);
        if ((uint64_t)ceil_div(rows, TILE_ROWS) * p->kblocks *
                tile_bytes(TILE_ROWS, ptxd_pitch(format, KBLOCK_WEIGHTS)) >
            INT32_MAX)
            ptx_net_refuse(net, "with rows, an expert's matrix has up to 2 GiB");
        layout->placements[s->matrices[i].index] =
            (placement){.rows = rows,
                        .dealt_rows = rows,
                        .weights = p->weights,
                        .start = (uint32_t)start,
                        .start_high = (uint32_t)(start >> 32),
                        .shares = 1,
                        .rounds = 1,
                        .round_bytes = bytes,
                        .width = p->width,
                        .group_bytes = group,
                        .segment_rows = rows,
                        .experts = s->experts.count,
                        .expert_bytes = round_up(bytes, 128),
                        .strip_bytes = stretch_bytes(p, format, TILE_ROWS, false),
                        .strip_in_last = stretch_bytes(p, format, TILE_ROWS, true)};
        start += (uint64_t)round_up(bytes, 128) * s->experts.count;
    }
    return start;
}

/* All but the experts. Returns the bytes that a block streams of them. */
static uint64_t place_products(tape_layout *layout, block_room room, uint32_t blocks)
{
    const stage_list *list = layout->list;
    uint64_t end = 0;
    layout->blocks = blocks;
    for (uint32_t body = 0; body < list->body_count; body++)
        if (has_whole_experts(layout, body_of(list, body)))
            keep_whole(&layout->products[body], room);
        else if (layout->products[body].stage)
            deal(&layout->products[body], room, blocks);
    for (const stage *s = list->stages; blocks && s < list->stages + list->count; s++) {
        layout->layers_bytes = (uint32_t)end;
        if (s->kind == STAGE_PRODUCT && !has_experts(s) && runs_here(list, s))
            end = place_stage(layout, s, end);
    }
    layout->streamed_bytes = (uint32_t)end;
    return end;
}

static uint64_t place_experts(ptx_net *net, tape_layout *layout, uint64_t end)
{
    const stage_list *list = layout->list;
    for (const stage *s = list->stages + list->first; s < list->stages + list->end; s++)
        if (has_experts(s))
            end = layout->room.has_rows ? place_whole(net, layout, s, end)
                                        : place_stage(layout, s, end);
    return end;
}

/* Every share is padded to the largest, so a grid that divides the rows evenly reads less. An idle
 * SM costs little, since memory is the limit. Experts count for more than a token reads of them,
 * since their padding takes room. */
static uint32_t best_grid(ptx_net *net, tape_layout *layout, block_room room, uint32_t most_blocks)
{
    uint32_t best = 1;
    double least_cost = DBL_MAX;
    room.fills_lines = false; /* that padding is not worth an SM */
    for (uint32_t blocks = most_blocks; blocks > most_blocks / 2; blocks--) {
        const double idle = (double)(most_blocks - blocks) / most_blocks;
        const uint64_t streamed = place_products(layout, room, blocks),
                       experts = place_experts(net, layout, 0) / (room.has_rows ? blocks : 1);
        const double cost = ((double)streamed + (double)experts / 4) * blocks * (1 + 0.15 * idle);
        if (cost < least_cost) {
            least_cost = cost;
            best = blocks;
        }
    }
    return best;
}

/* A tied embedding gets a place of its own in a part that does not multiply by it. */
static uint64_t place_tables(ptx_net *net, tape_layout *layout, uint64_t end)
{
    const stage_list *list = layout->list;
    for (net_matrix *m = net->matrices; m < net->matrices + net->matrix_count; m++)
        m->is_elsewhere = true;
    for (const stage *s = list->stages + list->first; s < list->stages + list->end; s++)
        for (uint32_t i = 0; s->kind == STAGE_PRODUCT && i < s->matrix_count; i++)
            net->matrices[s->matrices[i].index].is_elsewhere = false;
    for (const stage *s = list->stages + list->first; s < list->stages + list->end; s++) {
        if (s->kind == STAGE_EMBED && s->matrix_count &&
            net->matrices[s->matrices[0].index].is_elsewhere) {
            net->matrices[s->matrices[0].index].is_elsewhere = false;
            end = place_stage(layout, s, end);
        }
    }
    return end;
}

static void size_tapes(tape_layout *layout, uint32_t used, bool are_interleaved)
{
    if (!are_interleaved) {
        layout->tape_bytes = round_up(used, 256);
        layout->bytes = (uint64_t)layout->blocks * layout->tape_bytes;
        return;
    }
    const uint32_t pages = layout->tape_pages = most(ceil_div(used, L2_PAGE), 1);
    layout->tape_bytes = (pages + ceil_div(page_table_bytes(pages), PAGE_PAIR)) * L2_PAGE;
    layout->bytes =
        SURVEYED_SMS + PAGE_PAIR + (uint64_t)round_up(layout->blocks, 2) * layout->tape_bytes;
}

static void place_all(ptx_net *net, tape_layout *layout, block_room room, uint32_t blocks)
{
    uint64_t end = place_tables(net, layout, place_products(layout, room, blocks)), rows = 0;
    end = room.has_rows ? end : place_experts(net, layout, end);
    size_tapes(layout, (uint32_t)end, net->has_interleaved_tapes);
    layout->bytes = room.has_rows ? place_experts(net, layout, layout->bytes) : layout->bytes;
    for (uint32_t i = 0; i < net->matrix_count; rows += net->matrices[i++].rows) {
        layout->placements[i].tape_bytes = layout->tape_bytes;
        layout->placements[i].tape_pages = layout->tape_pages;
        layout->placements[i].first_exponent = (uint32_t)rows;
    }
    layout->rows = (uint32_t)rows;
    if (end > UINT32_MAX - (1U << 20))
        ptx_net_refuse(
            net, "a block can read 4 GiB of weights; %u blocks are too few for this model", blocks);
    if (rows > INT32_MAX)
        ptx_net_refuse(net, "a model's matrices have fewer than 2^31 rows in all");
}

bool ptxl_lay_out(ptx_net *net, const stage_list *list, block_room room, uint32_t blocks,
                  uint32_t most_blocks, tape_layout *layout)
{
    *layout =
        (tape_layout){list, room, .products = calloc(list->body_count, sizeof *layout->products),
                      .placements = calloc(net->matrix_count, sizeof *layout->placements)};
    net->has_interleaved_tapes = false;
    if (!layout->products || !layout->placements) {
        ptxn_fail(net, PTX_ERR_NO_MEMORY, "out of memory");
        return false;
    }
    for (uint32_t body = 0; body < list->body_count; body++)
        if (body_of(list, body)->matrix_count)
            layout->products[body] = outline(layout, body, most_blocks);
    if (most_blocks)
        place_all(net, layout, room, blocks ? blocks : best_grid(net, layout, room, most_blocks));
    else
        place_products(layout, room, 0);
    return !has_failed(net);
}

void ptxl_lay_out_part(ptx_net *net, tape_layout *layout)
{
    place_all(net, layout, layout->room, layout->blocks);
}

void ptxl_interleave(ptx_net *net, tape_layout *layout)
{
    net->has_interleaved_tapes = true;
    place_all(net, layout, layout->room, layout->blocks);
}

void ptxl_free_layout(tape_layout *layout)
{
    free(layout->products);
    free(layout->placements);
    *layout = (tape_layout){0};
}
