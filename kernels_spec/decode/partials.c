/* The results of a split attention, and their combination. A word has 32 bits of them and its whole
 * tag: partials lie unused while the context is short, so two bits would not tell an old one from a
 * new. A head has [sector][split], each of four words: its means in f16, like the values that they
 * are of, and last its top and its total. So no two blocks write to one sector of L2. */
#include "attention.h"

enum { SECTOR_WORDS = 4 };

/* With the head's size for `dim`, that of its top. */
static ptx_val word_at(const emitter *e, ptx_val head, ptx_val dim, ptx_val split)
{
    const stage_attention *a = &e->stage->attention;
    ptx_val at = ptxd_home_at(e, &a->number, e->plan->list.buffer_count);
    if (e->row)
        at = ptx_mad(e->row, partial_words(a) * (uint32_t)sizeof(uint64_t), at);
    ptx_val sector = ptx_mad(
        ptx_mad(head, a->head_dim / SECTOR_DIMS + 1, ptx_div(dim, SECTOR_DIMS)), MAX_SPLITS, split);
    return ptx_offset(ptx_cast(PTX_U64, ptx_offset(e->scratch, at)),
                      ptx_mad(sector, SECTOR_WORDS, ptx_rem(ptx_div(dim, 2), SECTOR_WORDS)));
}

static ptx_val summary_at(const emitter *e, ptx_val head, ptx_val split)
{
    return word_at(e, head, ptx_u32(e->k, e->stage->attention.head_dim), split);
}

static ptx_val tag_of(const emitter *e)
{
    return ptxd_home_tag(e, &e->stage->attention.number, e->plan->list.buffer_count);
}

static void write_word(const emitter *e, ptx_val to, unsigned index, ptx_val value)
{
    ptx_val word = ptx_pack(PTX_U64, ptx_bitcast(PTX_U32, value), tag_of(e));
    ptx_reduce(e->k, PTX_EXCH, ptx_offset(to, index), word, 0);
}

void ptxd_partial(const emitter *e, const task *t, const task_result *r)
{
    for (unsigned i = 0; i < SECTOR_DIMS && r->means[i]; i += 2)
        write_word(e, word_at(e, r->head, r->dim, t->split), i / 2,
                   ptx_pack(PTX_F16X2, r->means[i], r->means[i + 1]));
    PTX_IF(e->k, ptx_eq(r->dim, 0)) {
        write_word(e, summary_at(e, r->head, t->split), 0, r->top);
        write_word(e, summary_at(e, r->head, t->split), 1, r->total);
    }
}

void ptxd_await_partial(const emitter *e, ptx_val split, unsigned dims, task_result *r)
{
    ptx_fn *k = e->k;
    const unsigned count = 2 + dims / 2;
    ptx_var pairs[1 + SECTOR_WORDS / 2] = {0}, tries;
    ptx_val words[2 + SECTOR_WORDS] = {0};
    ptxd_begin_wait(e, &tries);
    for (unsigned i = 0; i < count / 2; i++) {
        ptx_val from = i ? ptx_offset(word_at(e, r->head, r->dim, split), 2 * (i - 1))
                         : summary_at(e, r->head, split);
        pairs[i] = ptx_var_vec(k, PTX_U64, 2);
        ptx_load_ordered(k, pairs[i], from, PTX_RELAXED);
    }
    for (unsigned i = 0; i < count; i++)
        words[i] = ptx_xor(ptx_half(PTX_U32, ptx_elem(pairs[i / 2], i % 2), 1), tag_of(e));
    ptx_break_if(k, ptx_all(ptx_eq(fold(PTX_OR, words, count), 0)));
    ptxd_end_wait(e, tries, GLOBAL_POLL);
    for (unsigned i = 0; i < count; i++)
        words[i] = ptx_half(PTX_U32, ptx_elem(pairs[i / 2], i % 2), 0);
    r->top = ptx_bitcast(PTX_F32, words[0]);
    r->total = ptx_bitcast(PTX_F32, words[1]);
    for (unsigned i = 0; i < dims; i++)
        r->means[i] = ptx_half(PTX_F32, ptx_bitcast(PTX_F16X2, words[2 + i / 2]), i % 2);
}

/* Each quad of lanes gets the warp's sum of one of the values. At each step a lane trades half of
 * what it has. */
static ptx_val add_up_each(ptx_val lane, ptx_val values[SECTOR_DIMS])
{
    for (unsigned count = SECTOR_DIMS / 2; count; count /= 2) {
        ptx_val is_upper = ptx_ne(ptx_and(lane, 4 * count), 0);
        for (unsigned i = 0; i < count; i++) {
            ptx_val traded =
                ptx_shfl_xor(ptx_select(is_upper, values[i], values[count + i]), 4 * count);
            values[i] = ptx_add(ptx_select(is_upper, values[count + i], values[i]), traded);
        }
    }
    return across_lanes(PTX_ADD, values[0], 4);
}

/* A warp takes a sector's dimensions, with a lane for each split. */
void ptxd_combine_partials(const emitter *e, ptx_val splits, const port *to)
{
    ptx_fn *k = e->k;
    const stage_attention *a = &e->stage->attention;
    ptx_comment(k, "Combine the splits.");
    PTX_FOR(k, sector, warp_in_grid(e), a->heads * a->head_dim / SECTOR_DIMS, warps_in_grid(e)) {
        ptx_nounroll(k);
        ptx_val first = ptx_mul(sector, SECTOR_DIMS);
        task_result r = {ptx_div(first, a->head_dim), .dim = ptx_rem(first, a->head_dim)};
        ptxd_await_partial(e, ptx_min(e->lane, ptx_sub(splits, 1)), SECTOR_DIMS, &r);
        ptx_val fade = ptx_fast_ex2(ptx_sub(r.top, across_lanes(PTX_MAX, r.top, WARP)));
        ptx_val weight = ptx_select(ptx_lt(e->lane, splits), ptx_mul(fade, r.total), 0);
        for (unsigned i = 0; i < SECTOR_DIMS; i++)
            r.means[i] = ptx_mul(weight, r.means[i]);
        ptx_val sum = add_up_each(e->lane, r.means), total = across_lanes(PTX_ADD, weight, WARP);
        PTX_IF(k, ptx_eq(ptx_rem(e->lane, 4), 0)) {
            ptxd_publish(e, to, ptx_add(first, ptx_div(e->lane, 4)),
                         ptx_mul(sum, ptx_fast_rcp(total)));
        }
    }
}
