/* A product's input as a channel of f16, which a warp loads straight into mma's operand B.
 *
 * A k-block's record is [group of rows][slice][row][t][half], of 64-bit words with four values
 * each, and then a word for each row, with its scale and the sum of its squares. A scale is a power
 * of two that brings the row's k-block below 2, times the last norm's factor. That leaves the top
 * bit of an exponent free for the parity of the word's tag. Attention's results are means of f16
 * values, and a delta net's are normed, so they have no scale; there the tag takes the lowest bit.
 */
#include "pass.h"

enum { ROW_BYTES = 64, SLICE_BYTES = ROW_GROUP * ROW_BYTES, FREE_BIT = 14 };

static ptx_val record_of(const port *p, ptx_val kblock, ptx_val copy)
{
    return ptx_offset_bytes(
        p->start, ptx_mad(kblock, OPERAND_RECORD, ptx_mul(copy, operand_bytes(p->view->width))));
}

static ptx_val row_in(ptx_val record, ptx_val row)
{
    ptx_val at = ptx_mad(ptx_div(row, ROW_GROUP), SLICES * SLICE_BYTES,
                         ptx_mul(ptx_rem(row, ROW_GROUP), ROW_BYTES));
    return ptx_cast(PTX_U64, ptx_offset_bytes(record, at));
}

static ptx_val scale_in(ptx_val record, ptx_val row)
{
    return ptx_offset(ptx_cast(PTX_U64, ptx_offset_bytes(record, OPERAND_HALVES)), row);
}

/* ---- Writing ---- */

static ptx_val tag_bit(const port *p, bool has_scale)
{
    return ptx_shl(ptx_and(p->tag, 1), has_scale ? FREE_BIT : 0);
}

static void publish_word(const emitter *e, const port *to, ptx_val index, const ptx_val *values,
                         bool has_scale)
{
    ptx_val low = ptx_bitcast(PTX_U32, ptx_pack(PTX_F16X2, values[0], values[2])),
            high = ptx_bitcast(PTX_U32, ptx_pack(PTX_F16X2, values[1], values[3]));
    ptx_val word = ptx_pack(
        PTX_U64, ptx_or(ptx_and(low, ~(has_scale ? 1U << FREE_BIT : 1U)), tag_bit(to, has_scale)),
        high);
    ptx_val slice = ptx_rem(ptx_div(index, SLICE_WEIGHTS), SLICES),
            in_slice = ptx_or(ptx_and(ptx_shr(index, 1), 6), ptx_and(ptx_shr(index, 4), 1));
    for (uint32_t copy = 0; copy < e->plan->spec.tuning.copies; copy++) {
        ptx_val row =
            row_in(record_of(to, ptx_div(index, KBLOCK_WEIGHTS), ptx_u32(e->k, copy)), e->row);
        ptx_reduce(e->k, PTX_EXCH, ptx_offset(row, ptx_mad(slice, SLICE_BYTES / 8, in_slice)), word,
                   0);
    }
}

/* Losing its lowest bit rounds the first value down, so it is raised by a half of that. */
void ptxr_publish_four(const emitter *e, ptx_val index, const ptx_val *values)
{
    const port to = ptxd_port(e, e->stage->outputs);
    if (to.view->kind != BUFFER_OPERAND) {
        for (unsigned i = 0; i < 4; i++)
            ptxd_publish(e, &to, ptx_add(index, i), values[i]);
        return;
    }
    ptx_val first = ptx_bitcast(PTX_U32, values[0]);
    first = ptx_select(ptx_lt(ptx_abs(values[0]), 65000), ptx_add(first, 1 << 12), first);
    publish_word(e, &to, index,
                 (ptx_val[]){ptx_bitcast(PTX_F32, first), values[1], values[2], values[3]}, false);
}

/* A value that is not finite makes the scale NaN. */
void ptxr_publish_kblock(const emitter *e, const port *to, ptx_val kblock, const ptx_val values[8],
                         ptx_val scale, ptx_val squares)
{
    ptx_val bits[8], scaled[8], up, down;
    for (unsigned i = 0; i < 8; i++)
        bits[i] = ptx_bitcast(PTX_U32, ptx_abs(values[i]));
    ptx_val largest = ptx_redux(PTX_MAX, fold(PTX_MAX, bits, 8));
    ptxl_half_range(largest, &up, &down);
    up = ptx_mul(up, 0x1p-15);
    down = ptx_select(ptx_lt(largest, 0x7f000000), ptx_mul(down, 0x1p15),
                      ptx_bitcast(PTX_F32, ptx_u32(e->k, 0x7fc00000)));
    ptx_val word = ptxd_tagged(to, scale_add(down, scale, NULL));
    for (unsigned i = 0; i < 8; i++)
        scaled[i] = ptx_mul(values[i], up);
    for (size_t half = 0; half < 2; half++)
        publish_word(e, to, ptxd_index_in_kblock(e, kblock, half), scaled + 4 * half, true);
    ptx_val at = scale_in(record_of(to, kblock, e->lane), e->row);
    word = ptx_pack(PTX_U64, word,
                    squares ? ptx_bitcast(PTX_U32, across_lanes(PTX_ADD, squares, WARP))
                            : ptx_u32(e->k, 0));
    ptx_guard(e->k, ptx_lt(e->lane, e->plan->spec.tuning.copies));
    ptx_reduce(e->k, PTX_EXCH, at, word, 0);
}

/* ---- Reading. Lane (g, t) has row g of each group. ---- */

static uint32_t groups_of(const emitter *e)
{
    return e->rows / ROW_GROUP;
}

static port port_of(const emitter *e, const operand_reader *r)
{
    return (port){e->stage->inputs, .tag = ptx_get(r->tag)};
}

operand_loads ptxr_new_loads(const emitter *e)
{
    ptx_fn *k = e->k;
    operand_loads loads = {.kblock = ptx_var_new(k, PTX_U32)};
    for (operand_reader *r = loads.groups; r < loads.groups + groups_of(e); r++) {
        *r = (operand_reader){ptx_var_from(k, ptx_cast(PTX_U32, e->scratch)),
                              ptx_var_new(k, PTX_U32), ptx_var_new(k, PTX_U32),
                              .scale = ptx_var_new(k, PTX_U64)};
        for (unsigned slice = 0; slice < SLICES; slice++)
            r->slices[slice] = ptx_var_vec(k, PTX_U64, 2);
    }
    return loads;
}

/* For a row that has not chosen the expert, it reads along with one that has. */
static void aim(const emitter *e, const operand_reader *r, ptx_val chosen, uint32_t row_group,
                ptx_val kblock)
{
    ptx_val row = ptx_add(ptx_div(e->lane, 4), row_group * ROW_GROUP),
            expert = chosen ? ptx_and(chosen, EXPERT_MASK) : NULL;
    if (chosen)
        row = ptx_select(ptx_ne(rank_in(e, expert, row), 0), row, ptx_shr(chosen, 16));
    emitter own = ptxr_with_row(e, row);
    own.rank = chosen ? ptx_sub(rank_in(e, expert, row), 1) : NULL;
    const port from = ptxd_port(&own, e->stage->inputs);
    ptx_set(e->k, r->record,
            record_of(&from, kblock, ptx_rem(e->block, e->plan->spec.tuning.copies)));
    ptx_set(e->k, r->row, own.row);
    ptx_set(e->k, r->tag, from.tag);
}

static uint32_t tag_mask(const emitter *e)
{
    return e->stage->inputs[0].has_scales ? 1U << FREE_BIT : 1;
}

static void poll(const emitter *e, const operand_loads *loads, unsigned slices)
{
    for (const operand_reader *r = loads->groups; r < loads->groups + groups_of(e); r++) {
        ptx_val words = ptx_offset(row_in(ptx_get(r->record), ptx_get(r->row)),
                                   ptx_mul(ptx_rem(e->lane, 4), 2));
        if (slices == SLICES && e->stage->inputs[0].has_scales)
            ptx_load_ordered(e->k, r->scale, scale_in(ptx_get(r->record), ptx_get(r->row)),
                             PTX_RELAXED);
        for (unsigned slice = 0; slice < slices; slice++)
            ptx_load_ordered(e->k, r->slices[slice], ptx_offset(words, slice * SLICE_BYTES / 8),
                             PTX_RELAXED);
    }
}

/* Half of a word, without its tag. Past the end of an attention's result nothing is written. */
static ptx_val pair_of(const emitter *e, const operand_loads *loads, uint32_t group, unsigned step,
                       unsigned which)
{
    const operand_reader *r = &loads->groups[group];
    const port from = port_of(e, r);
    const uint32_t width = from.view->width;
    ptx_val pair = ptx_half(PTX_U32, ptx_elem(r->slices[step / 2], step % 2), which);
    if (!which)
        pair = ptx_xor(pair, tag_bit(&from, from.view->has_scales));
    if (from.view->has_scales || width % KBLOCK_WEIGHTS == 0)
        return pair;
    /* With one k-block that folds, and ptxas takes no constant as mma's B. */
    return ptx_select(ptx_lt(ptx_mad(loads->kblock, KBLOCK_WEIGHTS, step * 16), width), pair,
                      width < KBLOCK_WEIGHTS ? fresh_zero(e) : ptx_u32(e->k, 0));
}

/* While a stage's input is being made, all blocks polling all of it would hold up its writers. */
static void peek(const emitter *e, const operand_loads *loads)
{
    ptx_val stale = ptx_u32(e->k, 0);
    ptx_var tries;
    ptxd_begin_wait(e, &tries);
    poll(e, loads, 1);
    for (uint32_t group = 0; group < groups_of(e); group++)
        stale = ptx_or(stale, pair_of(e, loads, group, 0, 0));
    ptx_break_if(e->k, ptx_all(ptx_eq(ptx_and(stale, tag_mask(e)), 0)));
    ptxd_end_wait(e, tries, GLOBAL_POLL);
}

void ptxr_aim_loads(const emitter *e, const operand_loads *loads, ptx_val chosen, ptx_val kblock,
                    ptx_val peeks)
{
    ptx_set(e->k, loads->kblock, kblock);
    for (uint32_t group = 0; group < groups_of(e); group++)
        aim(e, &loads->groups[group], chosen, group, kblock);
    PTX_IF(e->k, peeks) {
        peek(e, loads);
    }
}

static void await_all(const emitter *e, const operand_loads *loads, ptx_val is_idle)
{
    ptx_val words = ptx_u32(e->k, 0), scales = words;
    ptx_var tries;
    ptxd_begin_wait(e, &tries);
    poll(e, loads, SLICES);
    for (uint32_t i = groups_of(e) * 2 * SLICES; i-- > 0;)
        words = ptx_or(words, pair_of(e, loads, i / (2 * SLICES), i % (2 * SLICES), 0));
    for (uint32_t i = 0; i < groups_of(e) && e->stage->inputs[0].has_scales; i++) {
        const port from = port_of(e, &loads->groups[i]);
        scales =
            ptx_or(scales, ptxd_staleness(&from, ptx_half(PTX_U32, loads->groups[i].scale, 0)));
    }
    ptx_break_if(e->k,
                 ptx_all(ptx_or(ptx_eq(ptx_or(ptx_and(words, tag_mask(e)), scales), 0), is_idle)));
    ptxd_end_wait(e, tries, GLOBAL_POLL);
}

operand ptxr_await_operand(const emitter *e, const operand_loads *loads, ptx_val is_busy)
{
    operand x = {0};
    await_all(e, loads, ptx_not(is_busy));
    for (uint32_t group = 0; group < groups_of(e); group++) {
        const operand_reader *r = &loads->groups[group];
        const port from = port_of(e, r);
        for (unsigned step = 0; step < 2 * SLICES; step++)
            x.steps[group][step] =
                ptx_vec(pair_of(e, loads, group, step, 0), pair_of(e, loads, group, step, 1));
        for (unsigned i = 0; from.view->has_scales && i < 2; i++)
            x.scales[group][i] = ptx_shfl(ptxd_value_of(&from, ptx_half(PTX_U32, r->scale, 0)),
                                          ptx_mad(ptx_rem(e->lane, 4), 8, 4 * i));
        if (from.view->has_squares)
            x.squares[group] = ptx_bitcast(PTX_F32, ptx_half(PTX_U32, r->scale, 1));
    }
    return x;
}
