/* An SM reaches the far partition of L2 (common/partitions.h) over a link that the weights keep
 * busy. So a channel's copies lie as twins, page beside page, and a block polls the twin that is
 * nearer to its SM. It finds out which that is by timing both, the first time that the SM meets
 * this scratch. Twins hold the same words, so a wrong guess changes no result. */
#include "emitter.h"

enum { UNKNOWN, FIRST, SECOND }; /* which twin is nearer */
enum { TIMINGS = 12 };

ptx_val ptxd_twins(const emitter *e)
{
    ptx_val start = ptx_add(ptx_to_int(e->scratch), e->plan->twins_at + PAGE_PAIR - 1);
    return ptx_to_pointer(PTX_GLOBAL, PTX_U32, ptx_and(start, -PAGE_PAIR));
}

static ptx_val nearer_of(const emitter *e, ptx_val pair)
{
    return ptx_offset(shared_at(e, PTX_U8, e->plan->shared.nearer), pair);
}

ptx_val ptxd_nearer_twin(const emitter *e, ptx_val offset)
{
    ptx_val nearer = ptx_cvt(PTX_U32, ptx_load(nearer_of(e, ptx_div(offset, PAGE_PAIR)), 0));
    return ptx_offset_bytes(ptxd_twins(e), ptx_mad(nearer, L2_PAGE, offset));
}

static void time_twins(const emitter *e, ptx_val pair, ptx_var nearer)
{
    ptx_fn *k = e->k;
    ptx_val word = ptx_offset_bytes(
        ptxd_twins(e), ptx_mad(pair, PAGE_PAIR, ptx_rem(ptx_mul(e->block, 32), L2_PAGE)));
    ptx_var quickest = ptx_var_from(k, ptx_u32(k, UINT32_MAX));
    PTX_FOR(k, timing, 0, 2 * TIMINGS, 1) {
        ptx_nounroll(k);
        ptx_val twin = ptx_rem(timing, 2),
                clocks =
                    round_trip(ptx_offset_bytes(word, ptx_mul(twin, L2_PAGE)), nearer_of(e, pair));
        ptx_set(k, nearer, ptx_select(ptx_le(clocks, quickest), ptx_add(twin, FIRST), nearer));
        ptx_set(k, quickest, ptx_min(quickest, clocks));
    }
}

/* Lanes take turns at timing, since a warp's atomics come back together. */
void ptxd_find_nearer(const emitter *e)
{
    ptx_fn *k = e->k;
    const decode_plan *plan = e->plan;
    if (!plan->has_twins)
        return;
    ptx_comment(k, "Which twins are nearer to this SM.");
    ptx_val sm = read_now(k, PTX_SMID);
    ptx_val known = ptx_offset(
        e->scratch, ptx_mad(ptx_rem(sm, plan->spec.sm_count), plan->twin_pages, plan->nearer_at));
    PTX_FOR(k, pair, ptx_mad(e->lane, consumer_warps(e), e->warp), plan->twin_pages,
            consumer_warps(e) * WARP) {
        ptx_nounroll(k);
        ptx_var byte = ptx_var_new(k, PTX_U8);
        ptx_load_ordered(k, byte, ptx_offset(known, pair), PTX_RELAXED);
        ptx_var nearer = ptx_var_from(k, ptx_cvt(PTX_U32, byte));
        PTX_FOR(k, lane, 0, ptx_select(ptx_eq(nearer, UNKNOWN), ptx_add(e->lane, 1), 0), 1) {
            ptx_nounroll(k);
            PTX_IF(k, ptx_eq(lane, e->lane)) {
                time_twins(e, pair, nearer);
                ptx_store_with(k, known, pair, ptx_cvt(PTX_U8, nearer), PTX_RELAXED);
            }
        }
        ptx_store(k, nearer_of(e, pair), 0, ptx_cvt(PTX_U8, ptx_sub(nearer, FIRST)));
    }
}
