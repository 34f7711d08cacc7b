/* Channels. The two low bits of each f32 count the channel's writes, so a reader polls the very
 * words that it needs, and no fence, counter or reset stands between two stages. Each channel has
 * several copies, so that the readers do not all poll the same lines. */
#include "emitter.h"

enum { HALF_SLICE = SLICE_WEIGHTS / 2 };

static uint32_t bytes_of_copy(const port *p)
{
    return round_up(copy_bytes(p->view->kind, p->view->whole), p->twins ? L2_PAGE : 1);
}

static uint32_t start_of_copy(const port *p, uint32_t copy)
{
    const uint32_t twin = p->twins ? copy % 2 : 0;
    return (copy - twin) * bytes_of_copy(p) + twin * L2_PAGE;
}

port ptxd_port(const emitter *e, const view *of)
{
    const buffer *b = &e->plan->list.buffers[of->buffer];
    if (e->tensors && (b->writer == 0 || b->last_reader + 1 == e->plan->list.count))
        return (port){of, .given = b->writer ? e->output : e->input};
    const bool is_local = of->kind == BUFFER_LOCAL;
    ptx_val base = is_local ? shared_at(e, PTX_U8, e->plan->shared.locals) : e->scratch;
    ptx_val at = ptxd_home_at(e, &of->buffer, 0);
    const uint32_t parts = of->choices * of->splits;
    ptx_val index = parts > 1 ? e->rank : NULL;
    if (e->row && of->kind != BUFFER_OPERAND)
        index = index ? ptx_mad(e->row, parts, index) : ptx_mul(e->row, parts);
    if (e->plan->has_twins && !is_local)
        return (port){of, .tag = ptxd_home_tag(e, &of->buffer, 0), at,
                      ptxd_by_layer(e, &of->shift)};
    if (index)
        at = ptx_mad(index,
                     of->kind == BUFFER_OPERAND
                         ? operand_bytes(of->width) * e->plan->spec.tuning.copies
                         : copy_bytes(of->kind, of->whole) * plain_copies(e->plan),
                     at);
    at = ptx_mad(ptxd_by_layer(e, &of->shift), (uint32_t)sizeof(float), at);
    return (port){of, ptx_cast(PTX_U32, ptx_offset(base, at)),
                  .tag = is_local ? NULL : ptxd_home_tag(e, &of->buffer, 0)};
}

static ptx_val own_copy(const emitter *e, const port *p)
{
    if (!p->tag)
        return p->start;
    ptx_val copy = ptx_rem(e->block, plain_copies(e->plan));
    return ptx_offset(ptx_offset_bytes(p->start, ptx_mul(copy, bytes_of_copy(p))), p->view->first);
}

/* Unless it is joined, a buffer has the first halves of a k-block's slices and then the second, so
 * that each of a warp's loads takes whole lines. */
static ptx_val place_of(const port *p, ptx_val index)
{
    if (p->view->kind == BUFFER_JOINED)
        return index;
    return ptx_or(ptx_and(index, ~0xF0),
                  ptx_or(ptx_shr(ptx_and(index, 0xE0), 1), ptx_shl(ptx_and(index, 0x10), 3)));
}

/* The offset of a word of the first copy, whose pages take turns with those of the second. */
static ptx_val among_twins(const port *p, ptx_val place)
{
    ptx_val at = ptx_mul(ptx_add(place, p->shift), (uint32_t)sizeof(float));
    return ptx_add(ptx_add(p->twins, at), ptx_and(at, -L2_PAGE));
}

static ptx_val own_word(const emitter *e, const port *p, ptx_val place)
{
    if (!p->twins)
        return ptx_offset(own_copy(e, p), place);
    return ptxd_nearer_twin(e, ptx_mad(ptx_rem(e->block, plain_copies(e->plan) / 2),
                                       start_of_copy(p, 2),
                                       among_twins(p, ptx_add(place, p->view->first))));
}

ptx_val ptxd_element(const emitter *e, const port *p, ptx_val index)
{
    return own_word(e, p, place_of(p, index));
}

ptx_val ptxd_tagged(const port *p, ptx_val value)
{
    return ptx_or(ptx_and(ptx_bitcast(PTX_U32, value), ~TAG_BITS), ptx_and(p->tag, TAG_BITS));
}

/* An exchange reaches the readers sooner than a store does while memory is busy. */
void ptxd_publish(const emitter *e, const port *p, ptx_val index, ptx_val value)
{
    if (p->given) {
        ptx_store(e->k, p->given, index, ptx_cvt(PTX_F16, value));
        return;
    }
    ptx_val word = ptxd_tagged(p, value), place = place_of(p, index),
            to = p->twins ? ptx_offset_bytes(ptxd_twins(e), among_twins(p, place))
                          : ptx_offset(p->start, place);
    for (uint32_t copy = 0; copy < plain_copies(e->plan); copy++)
        ptx_reduce(e->k, PTX_EXCH, ptx_offset_bytes(to, start_of_copy(p, copy)), word, 0);
}

void ptxd_post_four(const emitter *e, const port *p, ptx_val index, const ptx_val *values)
{
    ptx_val words[4];
    for (unsigned i = 0; i < 4; i++)
        words[i] = ptxd_tagged(p, values[i]);
    ptx_store_with(e->k, p->start, place_of(p, index), ptx_vec_of(words, 4), PTX_RELAXED);
}

ptx_val ptxd_staleness(const port *p, ptx_val word)
{
    return p->tag ? ptx_and(ptx_xor(word, p->tag), TAG_BITS) : ptx_u32(ptx_fn_of(word), 0);
}

ptx_val ptxd_value_of(const port *p, ptx_val word)
{
    if (p->given)
        return ptx_cvt(PTX_F32, word);
    return ptx_bitcast(PTX_F32, p->tag ? ptx_and(word, ~TAG_BITS) : word);
}

ptx_var ptxd_new_word(const emitter *e, const port *p)
{
    return ptx_var_from(e->k, ptx_const(e->k, p->given ? PTX_F16 : PTX_U32, 0));
}

void ptxd_poll_word(const emitter *e, const port *p, ptx_val index, ptx_val is_there, ptx_var word)
{
    index = ptx_select(is_there, index, 0);
    ptx_val from = p->given ? ptx_offset(p->given, index) : ptxd_element(e, p, index);
    ptx_guard(e->k, is_there);
    if (p->tag)
        ptx_load_ordered(e->k, word, from, PTX_RELAXED);
    else
        ptx_set(e->k, word, ptx_load(from, 0));
}

/* ---- A k-block in a warp ---- */

ptx_val ptxd_index_in_kblock(const emitter *e, ptx_val kblock, unsigned half)
{
    ptx_val in_kblock =
        ptx_mad(ptx_div(e->lane, 4), SLICE_WEIGHTS, ptx_mul(ptx_rem(e->lane, 4), 4));
    return ptx_add(ptx_mad(kblock, KBLOCK_WEIGHTS, in_kblock), half * HALF_SLICE);
}

ptx_val ptxd_is_inside(const emitter *e, uint32_t width, ptx_val kblock, unsigned half)
{
    return width % KBLOCK_WEIGHTS ? ptx_lt(ptxd_index_in_kblock(e, kblock, half), width)
                                  : ptx_bool(e->k, 1);
}

ptx_val ptxd_four_of(const emitter *e, ptx_val vector, uint32_t width, ptx_val kblock,
                     unsigned half)
{
    ptx_val index = ptxd_index_in_kblock(e, kblock, half);
    return ptx_offset(vector, width % KBLOCK_WEIGHTS ? ptx_min(index, width - 4) : index);
}

ptx_val ptxd_four_in(const emitter *e, const port *p, ptx_val kblock, unsigned half)
{
    if (p->view->kind == BUFFER_JOINED)
        return ptxd_element(e, p, ptxd_index_in_kblock(e, kblock, half));
    return ptx_offset(own_word(e, p, ptx_mad(kblock, KBLOCK_WEIGHTS, ptx_mul(e->lane, 4))),
                      half * KBLOCK_WEIGHTS / 2);
}

kblock_words ptxd_new_words(const emitter *e)
{
    kblock_words words;
    for (unsigned half = 0; half < 2; half++)
        words.halves[half] = ptx_var_vec(e->k, PTX_U32, 4);
    return words;
}

kblock_source ptxd_source(const emitter *e, const port *p, ptx_val kblock)
{
    kblock_source from = {p, .halves = {NULL, NULL}};
    if (p->tag && p->view->width == 1)
        from.halves[0] = ptxd_element(e, p, ptx_u32(e->k, 0));
    for (unsigned half = 0; p->tag && p->view->width > 1 && half < 2; half++)
        from.halves[half] = ptxd_four_in(e, p, kblock, half);
    return from;
}

void ptxd_poll(kblock_source from, const kblock_words *words)
{
    for (unsigned half = 0; half < 2 && from.halves[half]; half++)
        ptx_load_ordered(ptx_fn_of(from.halves[half]),
                         from.port->view->width == 1 ? ptx_var_elem(words->halves[0], 0)
                                                     : words->halves[half],
                         from.halves[half], PTX_RELAXED);
}

ptx_val ptxd_strip_tags(const emitter *e, const port *p, ptx_val kblock, const kblock_words *words)
{
    const uint32_t width = p->view->width;
    ptx_val left[2] = {ptx_u32(e->k, 0), ptx_u32(e->k, 0)};
    for (unsigned i = 0; p->tag && i < (width > 1 ? 8U : 1U); i++) {
        ptx_var word = ptx_var_elem(words->halves[i / 4], i % 4);
        ptx_set(e->k, word, ptx_sub(word, ptx_and(p->tag, TAG_BITS)));
        left[i / 4] = ptx_or(left[i / 4], word);
    }
    for (unsigned half = 0; width > 1 && half < 2; half++)
        left[half] = ptx_select(ptxd_is_inside(e, width, kblock, half), left[half], 0);
    return ptx_and(ptx_or(left[0], left[1]), TAG_BITS);
}

void ptxd_words_values(const emitter *e, const port *p, ptx_val kblock, const kblock_words *words,
                       ptx_val values[8])
{
    const uint32_t width = p->view->width;
    for (unsigned i = 0; width == 1 && i < 8; i++)
        values[i] = ptx_bitcast(PTX_F32, ptx_elem(words->halves[0], 0));
    for (unsigned half = 0; width > 1 && half < 2; half++) {
        ptx_val four = p->tag     ? ptx_get(words->halves[half])
                       : p->given ? ptx_load_v4(ptxd_four_of(e, p->given, width, kblock, half), 0)
                                  : ptx_load_v4(ptxd_four_in(e, p, kblock, half), 0);
        for (unsigned i = 0; i < 4; i++)
            values[4 * half + i] = ptx_select(ptxd_is_inside(e, width, kblock, half),
                                              p->tag ? ptx_bitcast(PTX_F32, ptx_elem(four, i))
                                                     : ptxd_value_of(p, ptx_elem(four, i)),
                                              0);
    }
}
