/* The arithmetic between products that takes short cuts: a router's choice, and packed results. */
#include <math.h>
#include <string.h>

#include "kernels_spec/layers/layers.h"
#include "kernels_spec/prompt/packed.h"
#include "tests/support/kernels.h"
#include "tools/common/numbers.h"

static ptx_val given(ptx_fn *k, const float *values, uint32_t count)
{
    return ptx_array(k, PTX_GLOBAL, "given", PTX_F32, count, 0, values);
}

static float real_of(uint32_t word)
{
    float real;
    memcpy(&real, &word, sizeof real);
    return real;
}

/* The experts by rank, and from WARP on their shares. */
static const uint32_t *choose(const float scores[MOST_EXPERTS], uint32_t count, uint32_t choices)
{
    ptx_fn *k = test_kernel();
    ptx_val lane = ptx_sreg(k, PTX_TID_X), all = given(k, scores, MOST_EXPERTS),
            held[MOST_EXPERTS / WARP], expert, share;
    for (uint32_t i = 0; i < MOST_EXPERTS / WARP; i++)
        held[i] = ptx_load(all, ptx_add(lane, i * WARP));
    ptxl_top_k(&(stage_experts){count, .choices = choices}, lane, held, ptx_f32(k, LOG2_E), &expert,
               &share);
    ptx_store(k, ptx_arg(k, "out"), lane, expert);
    ptx_store(k, ptx_arg(k, "out"), ptx_add(lane, WARP), ptx_bitcast(PTX_U32, share));
    return test_run_built(k, WARP);
}

/* The scores are few steps apart, so that many tie. Those past the count are the largest. */
TEST(a_router_takes_the_best_experts_and_of_equals_the_earlier)
{
    const uint32_t sizes[][2] = {{2, 2}, {8, 2}, {33, 16}, {128, 8}, {256, 8}, {512, 16}};
    uint64_t seed = 1;
    for (size_t i = 0; i < 3 * COUNT_OF(sizes); i++) {
        const uint32_t count = sizes[i / 3][0], choices = sizes[i / 3][1];
        float scores[MOST_EXPERTS];
        double weights[WARP], total = 0;
        for (uint32_t j = 0; j < MOST_EXPERTS; j++)
            scores[j] = j < count ? (float)(random_bits(&seed) % 97) * 0.0371F - 2.0F * (i % 3) : 9;
        const uint32_t *found = choose(scores, count, choices);
        for (uint32_t rank = 0; rank < choices; rank++) {
            uint32_t best = 0;
            for (uint32_t j = 1; j < count; j++)
                best = scores[j] > scores[best] ? j : best;
            assert_int_equal(found[rank], best);
            total += weights[rank] = exp((double)scores[best]);
            scores[best] = -INFINITY;
        }
        for (uint32_t rank = 0; rank < choices; rank++)
            assert_true(fabs(real_of(found[WARP + rank]) - weights[rank] / total) < 1e-6);
    }
}

TEST(a_router_takes_different_experts_whatever_the_scores)
{
    const float fills[] = {NAN, INFINITY, -INFINITY, 0};
    for (size_t i = 0; i < 2 * COUNT_OF(fills); i++) {
        float scores[MOST_EXPERTS];
        for (uint32_t j = 0; j < MOST_EXPERTS; j++)
            scores[j] = fills[i / 2];
        const uint32_t *found = choose(scores, i % 2 ? MOST_EXPERTS : 16, 16);
        for (uint32_t rank = 0; rank < 16; rank++)
            assert_int_equal(found[rank], rank);
        assert_true(i / 2 ? real_of(found[WARP]) == 0.0625F : isnan(real_of(found[WARP])));
    }
}

TEST(a_packed_pair_is_as_exact_as_the_larger_in_f16)
{
    enum { PAIRS = 1024, LOST = 4 };
    float values[2 * PAIRS] = {NAN,
                               1,
                               1,
                               NAN,
                               INFINITY,
                               1,
                               0,
                               3e38F,
                               0,
                               -0.0F,
                               1e-44F,
                               -3e-42F,
                               0x1.fffffep0F,
                               -0x1.fffffep0F,
                               0x1.ff7p9F,
                               -0x1.ff9p9F,
                               0x1p113F,
                               1};
    uint64_t seed = 2;
    for (size_t i = 18; i < COUNT_OF(values); i++)
        values[i] = ldexpf(2 * random_fraction(&seed) - 1,
                           (int)(i / 2 % 240 + random_bits(&seed) % 4) - 135);
    ptx_fn *k = test_kernel();
    ptx_val first = ptx_mul(ptx_sreg(k, PTX_TID_X), 2), from = given(k, values, 2 * PAIRS);
    ptx_val word = packed((ptx_val[]){ptx_load(from, first), ptx_load(from, ptx_add(first, 1))});
    for (unsigned i = 0; i < 2; i++)
        ptx_store(k, ptx_arg(k, "out"), ptx_add(first, i), ptx_bitcast(PTX_U32, unpacked(word, i)));
    const uint32_t *found = test_run_built(k, PAIRS);
    for (size_t i = 0; i < COUNT_OF(values); i++) {
        const double larger = fmaxf(fabsf(values[i]), fabsf(values[i ^ 1])),
                     error = fabs((double)real_of(found[i]) - values[i]);
        assert_true(i / 2 < LOST ? isnan(error) : error <= larger * 0x1.004p-11);
    }
}
