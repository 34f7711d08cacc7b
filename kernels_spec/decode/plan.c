#include "plan.h"

#include <stdio.h>
#include <stdlib.h>

#include "kernels_spec/layout/census.h"

#define REFUSE(...) ((void)snprintf(fault, ERROR_BYTES, __VA_ARGS__), false)

enum { MOST_PATIENCE = 1 << 27, TRADING_WORKERS = 12 };

/* ---- Tuning ---- */

bool ptxd_read_tuning(const char *text, decode_tuning *t, char fault[ERROR_BYTES])
{
    const struct {
        const char *key;
        uint32_t *value, least, most, multiple;
    } keys[] = {
        {"warps=", &t->warps, 1, 28, 1},
        {"chunk=", &t->chunk, CHUNK_UNIT, 32768, CHUNK_UNIT},
        {"depth=", &t->depth, 1, 16, 1},
        {"copies=", &t->copies, 1, 8, 1},
        {"solo=", &t->solo, 1, 1 << 28, 1},
        {"sums=", &t->sums, 1024, 1 << 17, 1},
        {"lead=", &t->lead, 1, 1 << 24, 1},
        {"interleave=", &t->interleave, 1, 2, 1},
        {"tile=", &t->tile, 16, 256, 16},
        {"splits=", &t->splits, 1, MOST_SPLITS_OF_K, 1},
        {"tile_warps=", &t->tile_warps, 1, 12, 1},
    };
    const size_t count = sizeof keys / sizeof *keys;
    for (; text && *text; text += *text == ',') {
        const int length = (int)strcspn(text, ",");
        size_t i = 0;
        while (i < count && strncmp(text, keys[i].key, strlen(keys[i].key)) != 0)
            i++;
        if (i == count)
            return REFUSE("the tuning has no key '%.*s'; docs/decode.md lists them", length, text);
        const char *digits = text + strlen(keys[i].key), *end = text + length;
        uint32_t value = 0;
        for (; digits < end && *digits >= '0' && *digits <= '9' && value <= keys[i].most; digits++)
            value = value * 10 + (uint32_t)(*digits - '0');
        if (digits != end || value < keys[i].least || value > keys[i].most ||
            value % keys[i].multiple)
            return REFUSE("the tuning's %.*s is not a multiple of %u from %u to %u", length, text,
                          keys[i].multiple, keys[i].least, keys[i].most);
        *keys[i].value = value;
        text = end;
    }
    return t->tile & (t->tile - 1) ? REFUSE("the tuning's tile is a power of two") : true;
}

static uint32_t or_else(uint32_t given, uint32_t otherwise)
{
    return given ? given : otherwise;
}

/* Attention keeps a head's sums in registers, and a delta net its state. */
static bool needs_registers(const ptx_net *net)
{
    return net->widest_head > 128 || net->deltas;
}

/* Such weights take longer to unpack than a Hopper's memory takes to bring them. */
static bool has_under_four_bits(const ptx_net *net)
{
    double weights = 0;
    for (const net_matrix *m = net->matrices; m < net->matrices + net->matrix_count; m++)
        weights += m->is_multiplied ? (double)m->rows * m->weights * m->choices : 0;
    return (double)ptxn_token_bytes(net) < weights / 2;
}

/* As an H200's. */
static bool has_fast_memory(const decode_spec *spec)
{
    enum { BYTES_PER_CLOCK = 15 }; /* for each SM */
    return spec->sm_count && spec->bytes_per_clock > BYTES_PER_CLOCK * spec->sm_count;
}

/* A warp for each k-block of a group is best: more only add polls. A model of few k-blocks gets 12,
 * for its attention, and one of very few 6. With experts it gets 9, whose sums attention merges in
 * half the rounds. With the producer they are at most 16, which leaves 128
 * registers a thread; or 12, which leaves 168. Sixteen consumers have only 96. */
static uint32_t best_warps(const decode_spec *spec, const ptx_net *net)
{
    const bool is_wide = needs_registers(net);
    const uint32_t few = 8, usual = is_wide ? few : 12, limit = is_wide ? 11 : 15,
                   kblocks = ceil_div(net->shape.hidden, KBLOCK_WEIGHTS);
    if (spec->shared_bytes < 64 * 1024)
        return few;
    if (!spec->sm_count)
        return is_wide ? few : limit;
    if (!is_wide && kblocks <= 3 && net->widest_head <= 64 && !net->experts)
        return 6;
    if (!is_wide && kblocks <= few && net->experts)
        return few + 1;
    if (!is_wide && kblocks % 16 == 0 && spec->bulk_copies && has_under_four_bits(net))
        return 16;
    if (!is_wide && kblocks > usual && kblocks <= limit && has_fast_memory(spec))
        return limit; /* long rows then take fewer groups */
    return kblocks <= usual ? usual : most(ceil_div(kblocks, ceil_div(kblocks, limit)), few);
}

/* Whether one worker more makes another team for an expert's matrix of short rows. */
static bool lacks_one_worker(const ptx_net *net, uint32_t workers)
{
    for (const net_matrix *m = net->matrices; m < net->matrices + net->matrix_count; m++) {
        const uint32_t kblocks = ceil_div(m->weights, KBLOCK_WEIGHTS);
        if (m->experts > 1 && kblocks > 1 && (workers + 1) % kblocks == 0)
            return true;
    }
    return false;
}

/* With rows, some of the warps finish the products, and only those in a team have tiles. Up to 10
 * workers have 168 registers each, and 12 have 152 if they can trade. */
static uint32_t best_row_warps(const decode_spec *spec, const ptx_net *net)
{
    const uint32_t limit = needs_registers(net) || !spec->bulk_copies ? 10 : 14,
                   kblocks = ceil_div(net->shape.hidden, KBLOCK_WEIGHTS),
                   groups = ceil_div(kblocks, limit), width = ceil_div(kblocks, groups);
    if (spec->is_sm_90a && ceil_div(kblocks, TRADING_WORKERS) < groups)
        return TRADING_WORKERS;
    const uint32_t workers = most(most(least(limit, 12) / width, 1) * width, 8);
    return workers + (workers < 10 && lacks_one_worker(net, workers));
}

/* The new keys and values of 16 rows of such heads would take 32 KB. */
static bool is_cramped(const decode_spec *spec, const ptx_net *net)
{
    const bool has_wide_rows = spec->has_rows && net->widest_head > MOST_CACHED_DIM;
    return spec->shared_bytes < (has_wide_rows ? 128 : 64) * 1024;
}

/* They make a router's tiles taller, for which a short ring may have no room. */
static bool wants_forecasts(const decode_spec *spec)
{
    return spec->has_rows && spec->bulk_copies && spec->shared_bytes >= 128 * 1024;
}

/* An expert's last chunk is short, so fewer bytes are in flight. Each consumer tests and signals
 * each chunk, and on fast memory over twelve of them hold each other up. */
static uint32_t best_chunk(const decode_plan *plan)
{
    const decode_spec *spec = &plan->spec;
    const bool has_room = !spec->has_rows && spec->shared_bytes >= 200 * 1024;
    const bool is_crowded = has_room && plan->spares_ring && spec->tuning.warps > 12;
    if (is_cramped(spec, plan->net))
        return 2048;
    if (plan->layout.tape_pages)
        return (is_crowded ? 4 : 3) * L2_PAGE;
    return has_room && plan->net->experts ? 13824 : is_crowded ? 18432 : 9216;
}

/* Producers that gather have two batches of so many chunks in flight. */
static uint32_t best_depth(const decode_plan *plan)
{
    const decode_spec *spec = &plan->spec;
    const uint32_t chunk = spec->tuning.chunk;
    if (!spec->sm_count)
        return 2;
    if (plan->layout.tape_pages)
        return 4;
    if (plan->outruns_ring)
        return chunk < 16384 ? 5 : 3;
    return plan->net->experts && !spec->has_rows && chunk < 13824 ? 6 : 4;
}

static void complete_tuning(decode_spec *spec, const ptx_net *net)
{
    decode_tuning *t = &spec->tuning;
    t->warps = or_else(t->warps, (spec->has_rows ? best_row_warps : best_warps)(spec, net));
    t->splits = or_else(t->splits, MOST_SPLITS_OF_K);
    t->solo = or_else(t->solo, spec->has_rows ? 256 : 224);
    t->sums = or_else(t->sums, least(spec->shared_bytes / 6, 18 * 1024));
    spec->patience = least(or_else(spec->patience, MOST_PATIENCE / 8), MOST_PATIENCE);
}

/* The prefetcher goes at 85% of the memory's peak, since polls are slow when it is saturated. What
 * it fetches is evicted unread unless it takes well under half of L2. The portable form's producer
 * has no time for it. On fast memory a large model is at the power limit, and prefetching pays only
 * if the consumers then catch up quickly, or if interleaving saves that power. */
static void plan_prefetcher(decode_plan *plan)
{
    decode_spec *spec = &plan->spec;
    decode_tuning *t = &spec->tuning;
    const uint32_t blocks = plan->layout.blocks;
    if (!blocks || !spec->bytes_per_clock)
        return;
    const uint32_t period = (uint32_t)((double)t->chunk * blocks / (0.85 * spec->bytes_per_clock));
    const bool has_warp = !spec->bulk_copies && plan->spare_warps;
    const bool pays = !plan->is_memory_bound || !has_fast_memory(spec) || plan->spares_ring ||
                      (plan->layout.tape_pages && !has_under_four_bits(plan->net));
    if (has_warp || (spec->bulk_copies && pays))
        t->lead = or_else(t->lead, spec->l2_bytes / 4 / blocks);
    plan->prefetch_period = t->lead >= t->chunk ? most(period, 1) : 0;
    plan->prefetchers = has_warp && plan->prefetch_period;
    plan->spare_warps -= plan->prefetchers;
}

/* Other weights than plain nibbles spill, and before Hopper even those. The code is longer, which
 * the instruction cache has no room for beside delta nets or wide heads. */
static bool can_spare_ring(const decode_plan *plan)
{
    const format_census census = ptxl_census(plan->net);
    return plan->spec.bulk_copies && plan->threads <= 16 * WARP && !needs_registers(plan->net) &&
           census.count && census.formats[0]->unmasked_codes;
}

/* It slows the batched path, and costs a launch two trips to L2 before its first weight. A small
 * model does not win that back, nor does one that waits for its experts' choices. */
static bool wants_interleaving(const decode_plan *plan)
{
    const decode_spec *spec = &plan->spec;
    const tape_layout *layout = &plan->layout;
    if (!layout->blocks || spec->has_rows || !spec->bulk_copies ||
        page_table_bytes(layout->tape_bytes / L2_PAGE) > spec->shared_bytes / 16)
        return false;
    if (spec->tuning.interleave)
        return spec->tuning.interleave == 2;
    const uint32_t chunk = spec->tuning.chunk;
    if (chunk && (chunk % L2_PAGE || chunk < 3 * L2_PAGE)) /* the producer would not keep up */
        return false;
    return !plan->net->experts && spec->shared_bytes >= 200 * 1024 &&
           layout->layers_bytes / most(plan->net->layers, 1) >= spec->shared_bytes * 3 / 2;
}

/* Where memory is often idle, the code for twins and for streaming the cache costs more than it
 * saves. With experts it waits for each choice. A small model's polls meet little else in L2, and
 * so one pair of twins serves them all. Fast memory is quicker with one pair too. */
static void plan_for_busy_memory(decode_plan *plan)
{
    decode_spec *spec = &plan->spec;
    decode_tuning *t = &spec->tuning;
    const uint32_t layer_bytes = plan->layout.layers_bytes / most(plan->net->layers, 1);
    const bool is_dense = plan->layout.blocks && !plan->net->experts,
               is_small = is_dense && layer_bytes < spec->shared_bytes / 2;
    plan->is_memory_bound = is_dense && layer_bytes >= 2 * spec->shared_bytes;
    plan->outruns_ring = plan->is_memory_bound && !spec->has_rows && has_fast_memory(spec);
    plan->spares_ring = plan->outruns_ring && can_spare_ring(plan);
    t->copies = or_else(t->copies, spec->has_rows ? 1 : is_small || plan->outruns_ring ? 2 : 4);
    t->chunk = or_else(t->chunk, best_chunk(plan));
    t->depth = or_else(t->depth, best_depth(plan));
    plan->streams_cache = is_dense && !is_small;
    plan->has_twins = is_dense && !spec->has_rows && t->copies % 2 == 0;
}

attention_plan ptxd_plan_attention(const decode_plan *plan, const stage_attention *a)
{
    const decode_tuning *t = &plan->spec.tuning;
    const uint32_t group = a->heads / a->kv_heads,
                   sets_in_group =
                       ceil_div(group, cached_parts(a) > 1 && is_cramped(&plan->spec, plan->net)
                                           ? SET_HEADS / 2
                                           : SET_HEADS);
    const uint32_t set_heads = ceil_div(group, sets_in_group),
                   value_dim = cached_parts(a) > 1 ? MOST_CACHED_DIM / 2 : a->head_dim,
                   bytes = plan->spec.has_rows ? 2 * t->warps * FRAGMENT_BYTES : t->sums,
                   pairs = bytes / sizeof(float) / (2 * t->warps * value_dim);
    return (attention_plan){a->kv_heads * sets_in_group,
                            set_heads,
                            4 * a->head_dim + 16, /* two rows span all banks */
                            value_dim,
                            a->head_dim / value_dim,
                            2 * least(most(pairs, 1), ceil_div(set_heads, 2))};
}

uint32_t ptxd_expert_teams(const decode_plan *plan, const stage *s)
{
    const uint32_t teams = plan->spec.tuning.warps / plan->layout.products[s->body].width;
    return ceil_div(s->experts.choices, ceil_div(s->experts.choices, teams));
}

uint32_t ptxd_most_chunks(const decode_plan *plan, const product_plan *p)
{
    const stage_list *list = &plan->list;
    uint32_t bytes = 0;
    for (const stage *s = list->stages + list->first; s < list->stages + list->end; s++)
        if (s->body == p->stage->body)
            bytes = most(bytes, plan->layout.placements[s->matrices[0].index].round_bytes);
    return ceil_div(bytes, plan->spec.tuning.chunk);
}

/* ---- The plan ---- */

/* At most, in a block's ring. Each run starts a chunk in each group. */
static uint64_t bytes_of_experts(const decode_plan *plan, const stage *s)
{
    const product_plan *p = &plan->layout.products[s->body];
    const placement *place = &plan->layout.placements[s->matrices[0].index];
    const uint64_t chunk = plan->spec.tuning.chunk;
    if (!plan->spec.has_rows)
        return chunk + (uint64_t)s->experts.choices * place->rounds *
                           round_up(place->round_bytes, (uint32_t)chunk);
    const uint32_t read = least(s->experts.choices * MOST_ROWS, s->experts.count),
                   strips =
                       ceil_div(read * strips_before(p, p->segment_count), plan->layout.blocks),
                   runs = least(strips, strips / p->strips + read * s->matrix_count);
    uint32_t strip_bytes = 0;
    for (uint32_t i = 0; i < s->matrix_count; i++)
        strip_bytes = most(strip_bytes, plan->layout.placements[s->matrices[i].index].strip_bytes);
    return chunk + p->groups * ((uint64_t)strips * strip_bytes + runs * chunk);
}

/* The ring counts a block's weights in 32 bits, with each expert's in whole chunks, and its states
 * and cached rows too. */
static void count_chunks(decode_plan *plan, ptx_net *net)
{
    const uint32_t chunk = plan->spec.tuning.chunk;
    uint64_t bytes = plan->layout.streamed_bytes;
    for (const stage *s = plan->list.stages; s < plan->list.stages + plan->list.count; s++) {
        bytes += has_experts(s) ? bytes_of_experts(plan, s) : 0;
        if (s->kind == STAGE_DELTA)
            bytes += (uint64_t)ceil_div(plan->most_rows * net->delta.heads, plan->layout.blocks) *
                     (2 * chunk + state_bytes(plan));
    }
    if (bytes > UINT32_MAX - (1U << 20))
        ptx_net_refuse(net,
                       "a block can read 4 GiB of weights; %u blocks are too few for this model",
                       plan->layout.blocks);
    else
        plan->spare_chunks =
            (UINT32_MAX - (1U << 20) - (uint32_t)bytes) / chunk / most(net->attentions, 1);
}

static void check_widths(const decode_plan *plan, ptx_net *net)
{
    const uint32_t warps =
        most(least_delta_warps(&net->delta), ceil_div(net->choices * MOST_MATRICES, WARP));
    if (plan->spec.tuning.warps < warps)
        ptx_net_refuse(net, "this model takes at least %u warps", warps);
    const uint32_t widest = plan->spec.tuning.warps * WARP * MOST_HELD;
    for (const stage *s = plan->list.stages; s < plan->list.stages + plan->list.count; s++)
        if (s->kind == STAGE_ELEMENTWISE && s->width > widest && !plan->is_in_product[s->body] &&
            (!plan->spec.has_rows || has_norms(s)))
            ptx_net_refuse(net,
                           "with %u warps, norms between products take up to %u values, not %u",
                           plan->spec.tuning.warps, widest, s->width);
}

/* Registers go to four warps at a time, so a block may as well have a multiple of four. The
 * producer is then the last, and spins on another scheduler than the first warp, which finishes
 * each stage. */
static void plan_warps(decode_plan *plan)
{
    const decode_spec *spec = &plan->spec;
    const uint32_t warps = spec->tuning.warps;
    plan->producers = spec->sm_count ? 1 : round_up(warps, 4) + 4 - warps;
    plan->finishers = spec->has_rows ? round_up(warps + 2, 4) - warps - 1 : 0;
    const uint32_t busy = warps + plan->finishers + plan->producers;
    plan->spare_warps = round_up(busy, 4) - busy;
    plan->threads = (busy + plan->spare_warps) * WARP;
    plan->trades_registers =
        spec->has_rows && spec->is_sm_90a && needs_registers(plan->net) && warps == TRADING_WORKERS;
}

bool ptxd_plan(decode_plan *plan, ptx_net *net, const decode_spec *spec)
{
    *plan = (decode_plan){*spec, .net = net};
    if (spec->shared_bytes < 8 * 1024)
        ptx_net_refuse(net, "%u bytes of shared memory are too few for any model",
                       spec->shared_bytes);
    if (!ptx_net_check(net))
        return false;
    complete_tuning(&plan->spec, net);
    const decode_tuning *t = &plan->spec.tuning;
    if (spec->has_rows) {
        net->split_kblocks = t->warps;
        net->most_splits = least(
            t->splits, spec->blocks ? spec->blocks : least(spec->sm_count, net->shape.hidden) / 2);
    }
    if (!ptxn_lower(net, spec->has_rows ? APART : FUSED, &plan->list))
        return false;
    plan->has_forecasts = wants_forecasts(spec) && ptxn_add_forecasts(net, &plan->list);
    plan->most_rows = !spec->has_rows                                               ? 1
                      : net->widest_head > MOST_CACHED_DIM && is_cramped(spec, net) ? ROW_GROUP
                                                                                    : MOST_ROWS;
    plan_warps(plan);
    const block_room room = {t->warps,
                             t->sums / (uint32_t)sizeof(float) / (spec->has_rows ? MOST_ROWS : 1),
                             spec->has_rows, .fills_lines = spec->has_rows};
    if (!ptxl_lay_out(net, &plan->list, room, spec->blocks,
                      least(spec->sm_count, net->shape.hidden), &plan->layout))
        return false;
    if (wants_interleaving(plan))
        ptxl_interleave(net, &plan->layout);
    plan_for_busy_memory(plan);
    ptxd_place_buffers(plan, net);
    check_widths(plan, net);
    plan->trace_at = take_bytes(
        &plan->scratch_bytes,
        spec->trace ? plan->layout.blocks * stamps_in_block(plan) * sizeof(uint64_t) : 0);
    ptxd_place_shared(plan, net, spec->tuning.chunk != 0);
    count_chunks(plan, net);
    plan_prefetcher(plan);
    return !has_failed(net);
}

void ptxd_free_plan(decode_plan *plan)
{
    ptxl_free_layout(&plan->layout);
    ptxn_free_stages(&plan->list);
    free(plan->homes);
    plan->homes = NULL;
}
