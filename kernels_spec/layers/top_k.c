/* A router's choice, in one warp. Scores become integers, of which a warp finds the largest in one
 * instruction. Whatever they are, NaN too, it chooses so many different experts. */
#include "kernels_spec/common/rank.h"
#include "layers.h"

/* A key's last bits are its expert's number, reversed. So no two are equal, and of scores that
 * agree in their first 15 bits the earlier expert's wins. */
enum { NUMBER_MASK = MOST_EXPERTS - 1 };

/* The largest that is below `above`. Such keys wrap round in the subtraction, and keep their order.
 */
static ptx_val next_key(const ptx_val *keys, uint32_t held, ptx_val above)
{
    ptx_val gaps[MOST_EXPERTS / WARP] = {0};
    for (uint32_t i = 0; i < held; i++)
        gaps[i] = ptx_sub(keys[i], above);
    return ptx_add(above, ptx_redux(PTX_MAX, fold(PTX_MAX, gaps, held)));
}

static ptx_val score_of(const ptx_val *scores, uint32_t held, ptx_val expert)
{
    ptx_val score = NULL;
    for (uint32_t i = 0; i < held; i++) {
        ptx_val other = ptx_shfl(scores[i], ptx_rem(expert, WARP));
        score = i ? ptx_select(ptx_eq(ptx_div(expert, WARP), i), other, score) : other;
    }
    return score;
}

void ptxl_top_k(const stage_experts *of, ptx_val lane, const ptx_val *scores, ptx_val scale,
                ptx_val *expert, ptx_val *share)
{
    _Static_assert((MOST_EXPERTS & NUMBER_MASK) == 0, "a power of two");
    ptx_fn *k = ptx_fn_of(lane);
    const uint32_t held = ceil_div(of->count, WARP);
    ptx_val keys[MOST_EXPERTS / WARP] = {0}, poison = ptx_f32(k, 0);
    for (uint32_t i = 0; i < held; i++) {
        ptx_val number = ptx_add(lane, i * WARP), is_there = ptx_lt(number, of->count);
        keys[i] =
            ptx_xor(ptx_or(ptx_select(is_there, ptx_half(PTX_U32, rank_of(scores[i], lane), 1), 0),
                           NUMBER_MASK),
                    number);
        poison =
            ptx_select(ptx_and(is_there, ptx_not(ptx_eq(scores[i], scores[i]))), scores[i], poison);
    }
    ptx_val key = ptx_u32(k, 0), own = NULL;
    for (uint32_t rank = 0; rank < of->choices; rank++) {
        key = next_key(keys, held, key);
        own = rank ? ptx_select(ptx_eq(lane, rank), key, own) : key;
    }
    *expert = ptx_and(ptx_not(own), NUMBER_MASK);
    ptx_val score = score_of(scores, held, *expert),
            gap = ptx_min(ptx_sub(score, ptx_shfl(score, 0)), 0);
    ptx_val weight = ptx_select(ptx_lt(lane, of->choices), ptx_fast_ex2(ptx_mul(gap, scale)), 0);
    *share = ptx_mul(weight, ptx_fast_rcp(across_lanes(PTX_ADD, ptx_add(weight, poison), WARP)));
}
