/* What lies between the products, with a block for each token: maps, norms, and the next operand.
 * The parameter `data` has each term's datum, and `inputs` and `outputs` the buffers' addresses. */
#include "frame.h"
#include "kernels_spec/common/rank.h"
#include "packed.h"

enum { MOST_THREADS = 1024, LOGIT_THREADS = 256 };

/* A token's row in the block's registers, four neighbours at a time. Threads past its end repeat
 * the last four. */
typedef struct held_row {
    frame f;
    const stage *stage;
    uint32_t threads;
    ptx_val row, data, inputs, outputs;
    ptx_val pair, seat; /* without experts, the row and the block */
    held_terms terms;
    ptx_val weights[MOST_HELD]; /* of the operand's norm */
} held_row;

static ptx_val start_of(const held_row *r, uint32_t value)
{
    return ptx_mad(r->f.thread, 4, value * r->threads);
}

static ptx_val loaded_from(const held_row *r, uint32_t value)
{
    const uint32_t width = r->stage->width;
    return (value + 4) * r->threads <= width ? start_of(r, value)
                                             : ptx_min(start_of(r, value), width - 4);
}

static void load_row(const held_row *r, ptx_val row, ptx_val *values)
{
    for (uint32_t i = 0; i < r->terms.count; i += 4) {
        ptx_val four = ptx_load_v4(row, loaded_from(r, i));
        for (unsigned j = 0; j < 4; j++)
            values[i + j] = ptx_elem(four, j);
    }
}

static void load_packed_row(const held_row *r, ptx_val row, ptx_val *values)
{
    for (uint32_t i = 0; i < r->terms.count; i += 4) {
        ptx_val two = ptx_load_vec(row, ptx_div(loaded_from(r, i), 2), 2, 0);
        for (unsigned j = 0; j < 4; j++)
            values[i + j] = unpacked(ptx_elem(two, j / 2), j % 2);
    }
}

static void store_row(const held_row *r, ptx_val row, const ptx_val *values)
{
    for (uint32_t i = 0; i < r->terms.count; i += 4) {
        ptx_guard(r->f.k, r->terms.is_inside[i]);
        ptx_store(r->f.k, row, start_of(r, i), ptx_vec_of(values + i, 4));
    }
}

static ptx_val address_in(ptx_val list, uint32_t index, ptx_type type)
{
    return ptx_to_pointer(PTX_GLOBAL, type, ptx_load(list, index));
}

static ptx_val row_in(const held_row *r, ptx_val list, uint32_t index, const view *of)
{
    return ptx_offset(
        row_at(address_in(list, index, PTX_F32), of->choices > 1 ? r->pair : r->row, row_pitch(of)),
        of->first);
}

static void load_input(const held_row *r, uint32_t input, ptx_val *values)
{
    const view *from = &r->stage->inputs[input];
    if (from->width == 1) {
        load_values(address_in(r->inputs, input, PTX_F32), from, r->row, ptx_u32(r->f.k, 0), 1,
                    values);
        for (uint32_t i = 1; i < r->terms.count; i++)
            values[i] = values[0];
        return;
    }
    if (from->is_packed) {
        ptx_val words = row_at(address_in(r->inputs, input, PTX_U32), r->row, row_pitch(from));
        load_packed_row(r, ptx_offset(words, from->first / 2), values);
        return;
    }
    ptx_val row = row_in(r, r->inputs, input, from), more[MOST_HELD] = {0};
    load_row(r, row, values);
    for (uint32_t split = 1; split < from->splits; split++) {
        load_row(r, ptx_offset(row, split * from->whole), more);
        for (uint32_t i = 0; i < r->terms.count; i++)
            values[i] = ptx_add(values[i], more[i]);
    }
}

/* A number or a scalar; NULL for any other term. */
static ptx_val constant_of(const term *t, ptx_val datum)
{
    if (t->kind == TERM_SCALAR)
        return ptx_load(ptx_arg(ptx_fn_of(datum), "vectors"), datum);
    return t->kind == TERM_NUMBER ? ptx_bitcast(PTX_F32, datum) : NULL;
}

/* All loads go before the first store, so that they take one trip to memory. */
static void load_leaves(held_row *r)
{
    if (r->stage->norm.weights != NONE)
        load_row(r, ptx_offset(ptx_arg(r->f.k, "vectors"), ptx_arg(r->f.k, "norm")), r->weights);
    for (uint32_t which = 0; which < r->stage->term_count; which++) {
        const term *t = &r->stage->terms[which];
        ptx_val datum = ptx_load(r->data, which), *values = r->terms.values[which];
        ptxl_fill(&r->terms, which, constant_of(t, datum));
        if (t->kind == TERM_VECTOR)
            load_row(r, ptx_offset(ptx_arg(r->f.k, "vectors"), datum), values);
        else if (t->kind == TERM_INPUT)
            load_input(r, t->a, values);
    }
}

/* `use` picks the shared memory that it takes. Warps that the block lacks count as 0. */
static void across_block(const held_row *r, unsigned use, ptx_operation op, ptx_val *v)
{
    ptx_fn *k = r->f.k;
    char name[24];
    (void)snprintf(name, sizeof name, "of_warps_%u", use);
    ptx_val parts = ptx_shared(k, name, ptx_type_of(*v), WARP), own = across_lanes(op, *v, WARP);
    ptx_guard(k, ptx_eq(r->f.lane, 0));
    ptx_store(k, parts, r->f.warp, own);
    ptx_barrier(k);
    ptx_val part = ptx_load(parts, ptx_min(r->f.lane, r->threads / WARP - 1));
    *v = across_lanes(op, ptx_select(ptx_lt(r->f.lane, r->threads / WARP), part, 0), WARP);
}

static void add_up(const void *user, unsigned norm, ptx_val *sum)
{
    across_block(user, norm, PTX_ADD, sum);
}

static void store_hidden(const held_row *r, const ptx_val *values, ptx_val scale)
{
    ptx_fn *k = r->f.k;
    ptx_val segment = segment_at(ptx_load(ptx_arg(k, "row_segments"), r->row));
    ptx_val hidden = SEGMENT_POINTER(segment, PTX_F32, hidden);
    PTX_IF(k, ptx_and(is_given(hidden), is_given(SEGMENT_POINTER(segment, PTX_U8, sequence)))) {
        ptx_val to =
            row_at(hidden, ptx_sub(r->f.block, SEGMENT(segment, first_output)), r->stage->width);
        for (uint32_t i = 0; i < r->terms.count; i++) {
            ptx_guard(k, r->terms.is_inside[i]);
            ptx_store(k, ptx_offset(to, start_of(r, i / 4 * 4)), i % 4,
                      scale_add(values[i], scale, NULL));
        }
    }
}

/* Neighbouring threads trade a word, so that each stores two that lie together. Zeros fill the last
 * k-block. */
static void store_halves(const held_row *r, ptx_val operand, const ptx_val *values, ptx_val up)
{
    ptx_fn *k = r->f.k;
    ptx_val odd = ptx_and(r->f.lane, 1), is_odd = ptx_ne(odd, 0);
    for (uint32_t i = 0; i < r->terms.count; i += 4) {
        ptx_val words[2];
        for (unsigned j = 0; j < 2; j++)
            words[j] =
                ptx_select(r->terms.is_inside[i],
                           ptx_bitcast(PTX_U32, ptx_pack(PTX_F16X2, ptx_mul(values[i + 2 * j], up),
                                                         ptx_mul(values[i + 2 * j + 1], up))),
                           0);
        ptx_val traded = ptx_shfl_xor(ptx_select(is_odd, words[0], words[1]), 1);
        ptx_val both =
            ptx_vec(ptx_select(is_odd, traded, words[0]), ptx_select(is_odd, words[1], traded));
        ptx_val to = operand_word(operand, ptx_arg(k, "pitch"), r->seat,
                                  ptx_sub(start_of(r, i), ptx_mul(odd, 2)));
        ptx_guard(k, ptx_lt(start_of(r, i), round_up(r->stage->width, KBLOCK_WEIGHTS)));
        ptx_store(k, ptx_cast(PTX_U32, to), 0, both);
    }
}

/* The row's scale undoes the power of two that brings it within f16's range, and applies its norm.
 */
static void store_operand(const held_row *r, uint32_t out, bool is_last)
{
    ptx_fn *k = r->f.k;
    const stage *s = r->stage;
    const ptx_val *given = r->terms.values[s->output_terms[out]];
    ptx_val values[MOST_HELD] = {0}, scale = NULL, largest = ptx_u32(k, 0), up, down;
    if (s->norm.is_there)
        ptxl_norm_scale(&r->terms, given, s->width, ptx_arg(k, "eps"), MOST_TERMS, &scale);
    for (uint32_t i = 0; i < r->terms.count; i++) {
        values[i] = scale_add(given[i], r->weights[i], NULL);
        largest = ptx_max(largest, ptx_bitcast(PTX_U32, ptx_abs(values[i])));
    }
    across_block(r, MOST_TERMS + 1, PTX_MAX, &largest);
    ptxl_half_range(largest, &up, &down);
    store_halves(r, address_in(r->outputs, out, PTX_U8), values, up);
    ptx_guard(k, ptx_eq(r->f.thread, 0));
    ptx_store(k, ptx_arg(k, "scales"), r->seat, scale_add(down, scale, NULL));
    if (is_last)
        store_hidden(r, values, scale);
}

ptx_fn *ptxp_elementwise_kernel(ptx_module *m, const stage_list *list, const stage *s)
{
    const uint32_t padded = round_up(s->width, KBLOCK_WEIGHTS);
    const bool is_last = s->index + 2 == list->count;
    held_row r = {.stage = s, .threads = least(round_up(padded / 8, WARP), MOST_THREADS)};
    r.f = begin_kernel(m, "elementwise", s->body,
                       "f32 *vectors, f32 *scales, u32 pitch, u32 norm, f32 eps", r.threads, 0);
    ptx_fn *k = r.f.k;
    ptx_describe(k, "Maps and norms of %u values, with a block for each %s.", s->width,
                 is_last            ? "output"
                 : s->experts.count ? "token, and in y for each of its experts"
                                    : "token");
    r.data = bytes_parameter(k, "data", PTX_U32, MOST_TERMS * sizeof(uint32_t));
    r.inputs = bytes_parameter(k, "inputs", PTX_U64, MOST_INPUTS * sizeof(uint64_t));
    r.outputs = bytes_parameter(k, "outputs", PTX_U64, MOST_OUTPUTS * sizeof(uint64_t));
    ptx_params(k, is_last ? "u8 *segments, u32 *row_segments, u32 *output_rows" : "");
    r.row = is_last ? ptx_load(ptx_arg(k, "output_rows"), r.f.block) : r.f.block;
    r.pair = r.row;
    r.seat = r.f.block;
    if (s->experts.count) {
        ptx_params(k, "u32 *pairs");
        r.pair = ptx_mad(r.row, s->experts.choices, ptx_sreg(k, PTX_CTAID_Y));
        r.seat = ptx_load(ptx_arg(k, "pairs"), ptx_mul(r.pair, 2));
    }
    r.terms.count = 4 * ceil_div(padded / 4, r.threads);
    r.terms.add_up = add_up;
    r.terms.user = &r;
    for (uint32_t i = 0; i < r.terms.count; i++)
        r.terms.is_inside[i] = (i / 4 + 1) * 4 * r.threads <= s->width
                                   ? ptx_bool(k, 1)
                                   : ptx_lt(start_of(&r, i / 4 * 4), s->width);
    load_leaves(&r);
    ptxl_evaluate(s, &r.terms);
    for (uint32_t out = 0; out < s->output_count; out++) {
        if (s->outputs[out].kind == BUFFER_OPERAND)
            store_operand(&r, out, is_last);
        else
            store_row(&r, row_in(&r, r.outputs, out, &s->outputs[out]),
                      r.terms.values[s->output_terms[out]]);
    }
    return k;
}

ptx_fn *ptxp_logits_kernel(ptx_module *m, const stage *s)
{
    const uint32_t vocab = s->matrices[0].rows;
    const frame f = begin_kernel(m, "finish_logits", NONE,
                                 "f32 *sums, f32 *vectors, u8 *segments, u32 *row_segments,"
                                 "u32 *output_rows, u64 *ranks, u32 first",
                                 LOGIT_THREADS, 0);
    ptx_fn *k = f.k;
    ptx_describe(k,
                 "Maps the logits, hands them out and finds the best. A block's x counts %d "
                 "tokens of the vocabulary, and its y the outputs from `first` on.",
                 PROMPT_LOGITS);
    ptx_val data = bytes_parameter(k, "data", PTX_U32, MOST_TERMS * sizeof(uint32_t));
    ptx_val output = ptx_add(ptx_arg(k, "first"), ptx_sreg(k, PTX_CTAID_Y));
    ptx_val segment = segment_at(
        ptx_load(ptx_arg(k, "row_segments"), ptx_load(ptx_arg(k, "output_rows"), output)));
    ptx_return_if(k, ptx_not(is_given(SEGMENT_POINTER(segment, PTX_U8, sequence))));
    ptx_val sums = row_at(ptx_arg(k, "sums"), ptx_sreg(k, PTX_CTAID_Y), round_up(vocab, 8));
    ptx_val logits = SEGMENT_POINTER(segment, PTX_F32, logits), best = ptx_u64(k, 0),
            to = row_at(logits, ptx_sub(output, SEGMENT(segment, first_output)), vocab);
    held_terms h = {.count = least(PROMPT_LOGITS, round_up(vocab, LOGIT_THREADS)) / LOGIT_THREADS};
    ptx_val tokens[PROMPT_LOGITS / LOGIT_THREADS] = {0};
    for (uint32_t i = 0; i < h.count; i++) {
        tokens[i] = ptx_add(ptx_mad(f.block, PROMPT_LOGITS, f.thread), i * LOGIT_THREADS);
        ptx_val token = ptx_min(tokens[i], vocab - 1);
        for (uint32_t which = 0; which < s->term_count; which++) {
            const term *t = &s->terms[which];
            ptx_val datum = ptx_load(data, which);
            h.values[which][i] = t->kind == TERM_RESULT ? ptx_load(sums, token)
                                 : t->kind == TERM_VECTOR
                                     ? ptx_load(ptx_arg(k, "vectors"), ptx_add(datum, token))
                                     : constant_of(t, datum);
        }
    }
    ptxl_evaluate(s, &h);
    for (uint32_t i = 0; i < h.count; i++) {
        best = ptx_max(best, rank_of(h.values[s->logit_term][i], ptx_min(tokens[i], vocab - 1)));
        ptx_guard(k, ptx_and(is_given(logits), ptx_lt(tokens[i], vocab)));
        ptx_store(k, to, tokens[i], h.values[s->logit_term][i]);
    }
    best = across_lanes(PTX_MAX, best, WARP);
    ptx_guard(k, ptx_eq(f.lane, 0));
    ptx_reduce(k, PTX_MAX, ptx_offset(ptx_arg(k, "ranks"), output), best, 0);
    return k;
}
