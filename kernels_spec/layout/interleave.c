/* Interleaved tapes. Tapes 2i and 2i + 1 share a run of pairs of pages, and each has its pages in a
 * partition of its own: the even tapes in one, the odd tapes in the other. A block that takes a
 * tape of its SM's partition then reads no weight across the link.
 *
 *     [a byte for each SM] ... [pairs of tapes 0 and 1][their table][pairs of 2 and 3][their table]
 *
 * A table has a bit for each pair, which is set if the even tape has the second page. An SM's byte
 * is 1 if the odd tapes are the nearer. Both are found by timing, before any weight is set. Every
 * reader and writer goes by the tables, so a wrong guess changes no result. */
#include "tapes.h"

#include <ptxgen/random.h>

enum { SURVEY_WARPS = 8, TIMINGS = 3, PLACES_OF_PAIR = 4, PLACES_OF_SM = 16 };

ptx_val ptxl_first_pair(ptx_val tapes)
{
    return ptx_to_pointer(
        PTX_GLOBAL, PTX_U8,
        ptx_and(ptx_add(ptx_to_int(tapes), SURVEYED_SMS + PAGE_PAIR - 1), -PAGE_PAIR));
}

ptx_val ptxl_pairs_of(ptx_val tapes, ptx_val tape, ptx_val tape_bytes)
{
    return ptx_offset(ptxl_first_pair(tapes), ptx_mul_wide(ptx_and(tape, ~1U), tape_bytes));
}

ptx_val ptxl_table_of(ptx_val pairs, ptx_val tape_pages)
{
    return ptx_cast(PTX_U32, row_at(pairs, tape_pages, PAGE_PAIR));
}

ptx_val ptxl_side_of_sm(ptx_val tapes)
{
    return ptx_offset(tapes, ptx_rem(read_now(ptx_fn_of(tapes), PTX_SMID), SURVEYED_SMS));
}

page_window ptxl_window(ptx_val pairs, ptx_val table, ptx_val tape, ptx_val offset)
{
    ptx_val page = ptx_div(offset, L2_PAGE), words = ptx_offset(table, ptx_div(page, 32));
    ptx_val of_even = PTX_EVAL(ptx_fn_of(page), PTX_U32, "shf.r.wrap.b32", ptx_load(words, 0),
                               ptx_load(words, 1), page);
    return (page_window){row_at(pairs, page, PAGE_PAIR),
                         .seconds = ptx_xor(of_even, ptx_mul(ptx_rem(tape, 2), UINT32_MAX))};
}

/* ---- The survey ---- */

/* Times vary within a page, so it takes several places in each. A tie goes by a hash of `number`,
 * which makes the simulator's tables as irregular as a card's. */
static ptx_val is_second_nearer(ptx_val pair, ptx_val number, uint32_t places, ptx_val sink)
{
    enum { SECTOR_BYTES = 32, STEP_BYTES = 1280 };
    ptx_fn *k = ptx_fn_of(pair);
    ptx_var lead = ptx_var_from(k, ptx_bitcast(PTX_S32, ptx_rem(ptx_mix(number), 2)));
    PTX_FOR(k, turn, 0, 2 * places, 1) {
        ptx_nounroll(k);
        ptx_val page = ptx_rem(turn, 2),
                place = ptx_mad(ptx_div(turn, 2), STEP_BYTES,
                                ptx_mul(ptx_sreg(k, PTX_CTAID_X), SECTOR_BYTES));
        ptx_val word =
            ptx_cast(PTX_U32, ptx_offset(pair, ptx_mad(page, L2_PAGE, ptx_rem(place, L2_PAGE))));
        ptx_var quickest = ptx_var_from(k, ptx_u32(k, UINT16_MAX));
        PTX_FOR(k, timing, 0, TIMINGS, 1) {
            ptx_nounroll(k);
            ptx_set(k, quickest, ptx_min(quickest, round_trip(word, sink)));
        }
        ptx_val clocks = ptx_bitcast(PTX_S32, quickest);
        ptx_set(k, lead, ptx_add(lead, ptx_select(ptx_eq(page, 0), clocks, ptx_neg(clocks))));
    }
    return ptx_cvt(PTX_U32, ptx_gt(lead, 0));
}

/* One word of a table. `side` is the SM's. */
static void survey_pairs(const tape_layout *layout, ptx_val index, ptx_val side, ptx_val sink)
{
    ptx_fn *k = ptx_fn_of(index);
    const uint32_t words = ceil_div(layout->tape_pages, 32);
    ptx_val word = ptx_rem(index, words), first = ptx_mul(word, 32),
            pairs = ptxl_pairs_of(ptx_arg(k, "tapes"), ptx_mul(ptx_div(index, words), 2),
                                  ptx_u32(k, layout->tape_bytes));
    ptx_var bits = ptx_var_from(k, ptx_u32(k, 0));
    PTX_FOR(k, bit, 0, ptx_min(ptx_sub(layout->tape_pages, first), 32), 1) {
        ptx_nounroll(k);
        ptx_val second = is_second_nearer(row_at(pairs, ptx_add(first, bit), PAGE_PAIR),
                                          ptx_mad(index, 32, bit), PLACES_OF_PAIR, sink);
        ptx_set(k, bits, ptx_or(bits, ptx_shl(ptx_xor(second, side), bit)));
    }
    ptx_store(k, ptxl_table_of(pairs, ptx_u32(k, layout->tape_pages)), word, bits);
}

/* The even tapes' partition is that of the very first page. */
ptx_fn *ptxl_survey_kernel(ptx_module *m, const tape_layout *layout)
{
    ptx_fn *k = ptx_kernel(m, "survey", "u8 *tapes");
    ptx_describe(k, "Finds out which pages are near to which SMs. It takes a block on each SM.");
    fix_block(k, SURVEY_WARPS * WARP, 0);
    ptx_val thread = ptx_sreg(k, PTX_TID_X), warp = ptx_div(thread, WARP),
            sink = ptx_offset(ptx_shared(k, "sinks", PTX_U8, SURVEY_WARPS), warp),
            side = ptx_shared(k, "side", PTX_U32, 1), tapes = ptx_arg(k, "tapes");
    PTX_IF(k, ptx_eq(thread, 0)) {
        ptx_val found =
            is_second_nearer(ptxl_first_pair(tapes), ptx_sreg(k, PTX_CTAID_X), PLACES_OF_SM, sink);
        ptx_store(k, side, 0, found);
        ptx_store_with(k, ptxl_side_of_sm(tapes), 0, ptx_cvt(PTX_U8, found), PTX_RELAXED);
    }
    ptx_barrier(k);
    ptx_return_if(k, ptx_ne(ptx_rem(thread, WARP), 0));
    PTX_FOR(k, index, ptx_mad(ptx_sreg(k, PTX_CTAID_X), SURVEY_WARPS, warp),
            ceil_div(layout->blocks, 2) * ceil_div(layout->tape_pages, 32),
            ptx_mul(ptx_sreg(k, PTX_NCTAID_X), SURVEY_WARPS)) {
        ptx_nounroll(k);
        survey_pairs(layout, index, ptx_load(side, 0), sink);
    }
    return k;
}
