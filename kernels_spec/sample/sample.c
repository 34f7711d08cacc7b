/* Sampling with no sort. The ranks that can be among the top k are listed, and bisection finds the
 * least that is. A token is drawn as the largest of the logits plus Gumbel noise; if it lies
 * outside top-p, so do all below it, and the draw is repeated above it. The noise is a hash of the
 * token, and weights are summed as integers, so the order of the list does not matter. */
#include "sample.h"

#include <math.h>

#include "kernels_spec/catalogue.h"
#include "kernels_spec/common/rank.h"
#include "kernels_spec/common/warp.h"

enum { WARP = 32, BATCH = 32 /* loads that a thread has in flight */ };

typedef struct sampler {
    ptx_fn *k;
    ptx_val thread, lane;
    ptx_val list, length;
    ptx_val best; /* rank */
} sampler;

/* Gives every thread `op` of all threads' values. */
static void across_block(const sampler *s, ptx_operation op, ptx_var value)
{
    ptx_val of_warps = ptx_shared(s->k, "of_warps", PTX_U64, WARP);
    ptx_val of_warp = across_lanes(op, ptx_get(value), WARP);
    ptx_guard(s->k, ptx_eq(s->lane, 0));
    ptx_store(s->k, of_warps, ptx_div(s->thread, WARP), of_warp);
    ptx_barrier(s->k);
    ptx_set(s->k, value, across_lanes(op, ptx_load(of_warps, s->lane), WARP));
    ptx_barrier(s->k);
}

static ptx_val token_in_batch(const sampler *s, ptx_val first, int i)
{
    return ptx_add(ptx_add(first, s->thread), i * SAMPLE_THREADS);
}

/* Past the vocabulary's end they are NaN, which max passes over. */
static void load_batch(const sampler *s, ptx_val first, ptx_val logits[BATCH])
{
    ptx_val from = ptx_offset(ptx_arg(s->k, "logits"), token_in_batch(s, first, 0));
    for (int i = 0; i < BATCH; i++) {
        ptx_var logit = ptx_var_from(s->k, ptx_f32(s->k, NAN));
        ptx_guard(s->k, ptx_lt(token_in_batch(s, first, i), ptx_arg(s->k, "vocab")));
        ptx_set(s->k, logit, ptx_load(from, i * SAMPLE_THREADS));
        logits[i] = ptx_get(logit);
    }
}

/* At least k of the threads' largest ranks reach this one, so no rank of the top k is below it. */
static void bound_from_below(const sampler *s, ptx_val largest, ptx_var least_rank)
{
    ptx_fn *k = s->k;
    ptx_var bound = ptx_var_from(k, ptx_u32(k, 0)), count = ptx_var_new(k, PTX_U32);
    PTX_FOR(k, place, 0, 24, 1) {
        ptx_val tried = ptx_or(bound, ptx_shr(0x80000000, place));
        PTX_INST(k, "bar.red.popc.u32", count, 0, ptx_ge(ptx_half(PTX_U32, largest, 1), tried));
        ptx_set(k, bound, ptx_select(ptx_ge(count, ptx_arg(k, "top_k")), tried, bound));
    }
    ptx_set(k, least_rank, ptx_pack(PTX_U64, 1, bound));
}

/* Only the threads whose largest logit reaches the bound have to look at theirs again. */
static void list_ranks(sampler *s, ptx_val largest, ptx_val least_rank)
{
    ptx_fn *k = s->k;
    ptx_val length = ptx_shared(k, "length", PTX_U32, 1);
    ptx_store(k, length, 0, 0);
    ptx_barrier(k);
    PTX_FOR(k, first, 0, ptx_select(ptx_ge(largest, least_rank), ptx_arg(k, "vocab"), 0),
            BATCH * SAMPLE_THREADS) {
        ptx_val logits[BATCH], least_logit = logit_of_rank(least_rank);
        load_batch(s, first, logits);
        for (int i = 0; i < BATCH; i++) {
            ptx_val token = token_in_batch(s, first, i);
            PTX_IF(k, ptx_and(ptx_not(ptx_lt(logits[i], least_logit)),
                              ptx_lt(token, ptx_arg(k, "vocab")))) {
                ptx_var place = ptx_var_new(k, PTX_U32);
                ptx_atomic(k, place, PTX_ADD, length, 1, PTX_CTA);
                ptx_store(k, s->list, place, rank_of(logits[i], token));
            }
        }
    }
    ptx_barrier(k);
    s->length = ptx_load(length, 0);
}

static ptx_val in_bits(const sampler *s, ptx_val rank)
{
    return ptx_mul(ptx_sub(logit_of_rank(rank), logit_of_rank(s->best)),
                   ptx_arg(s->k, "sharpness"));
}

/* How many of the list reach `least_rank`, or what they weigh: 2^38 for the best, 0 for a NaN. */
static void measure(const sampler *s, ptx_var sum, ptx_val least_rank, bool by_weight)
{
    ptx_fn *k = s->k;
    ptx_set(k, sum, 0);
    PTX_FOR(k, i, s->thread, s->length, SAMPLE_THREADS) {
        ptx_val rank = ptx_load(s->list, i);
        ptx_val weight =
            by_weight
                ? ptx_cvt(PTX_U64, ptx_mul(ptx_max(ptx_fast_ex2(in_bits(s, rank)), 0), 0x1p38))
                : ptx_u64(k, 1);
        ptx_set(k, sum, ptx_add(sum, ptx_select(ptx_ge(rank, least_rank), weight, 0)));
    }
    across_block(s, PTX_ADD, sum);
}

static void keep_top_k(const sampler *s, ptx_var least_rank)
{
    ptx_fn *k = s->k;
    ptx_val wanted = ptx_cvt(PTX_U64, ptx_arg(k, "top_k"));
    ptx_var too_high = ptx_var_from(k, ptx_add(s->best, 1)), count = ptx_var_new(k, PTX_U64);
    measure(s, count, ptx_get(least_rank), false);
    PTX_FOR(k, round, 0, 64, 1) {
        ptx_break_if(k, ptx_eq(count, wanted));
        ptx_val middle = ptx_add(least_rank, ptx_shr(ptx_sub(too_high, least_rank), 1));
        measure(s, count, middle, false);
        ptx_set(k, least_rank, ptx_select(ptx_ge(count, wanted), middle, least_rank));
        ptx_set(k, too_high, ptx_select(ptx_ge(count, wanted), too_high, middle));
    }
}

static ptx_val mix(ptx_val x)
{
    x = ptx_mul(ptx_xor(x, ptx_shr(x, 32)), 0xD6E8FEB86659FD93U);
    x = ptx_mul(ptx_xor(x, ptx_shr(x, 32)), 0xD6E8FEB86659FD93U);
    return ptx_xor(x, ptx_shr(x, 32));
}

/* Exponentially distributed. The small ones, which win, come from a series and keep their digits.
 */
static ptx_val waiting_time(ptx_val key, ptx_val token)
{
    ptx_val bits = ptx_half(PTX_U32, mix(ptx_add(key, ptx_cvt(PTX_U64, token))), 1);
    ptx_val u = ptx_min(ptx_fma(ptx_cvt(PTX_F32, bits), 0x1p-32, 0x1p-33), 1 - 0x1p-24);
    return ptx_select(ptx_lt(u, 0x1p-7), ptx_fma(ptx_mul(u, u), 0.5, u),
                      ptx_mul(ptx_lg2(ptx_sub(1, u)), -0.6931471805599453));
}

static void draw(const sampler *s, ptx_var token, ptx_val least_rank, ptx_val key)
{
    ptx_fn *k = s->k;
    ptx_var winner = ptx_var_from(k, ptx_u64(k, 0));
    PTX_FOR(k, i, s->thread, s->length, SAMPLE_THREADS) {
        ptx_val rank = ptx_load(s->list, i), own = token_of_rank(rank);
        ptx_val noisy = rank_of(ptx_sub(in_bits(s, rank), ptx_lg2(waiting_time(key, own))), own);
        ptx_set(k, winner, ptx_max(winner, ptx_select(ptx_ge(rank, least_rank), noisy, 0)));
    }
    across_block(s, PTX_MAX, winner);
    ptx_set(k, token, token_of_rank(ptx_get(winner)));
}

static void draw_within_top_p(const sampler *s, ptx_var token, ptx_var least_rank)
{
    ptx_fn *k = s->k;
    ptx_val top_p = ptx_arg(k, "top_p");
    ptx_var key = ptx_var_from(
        k, ptx_add(mix(ptx_arg(k, "seed")), ptx_cvt(PTX_U64, ptx_load(ptx_arg(k, "counter"), 0))));
    ptx_var total = ptx_var_from(k, ptx_u64(k, 0)), above = ptx_var_new(k, PTX_U64);
    PTX_IF(k, ptx_lt(top_p, 1)) {
        measure(s, total, ptx_get(least_rank), true);
    }
    PTX_FOR(k, round, 0, s->length, 1) {
        ptx_set(k, key, mix(ptx_add(key, 0x9E3779B97F4A7C15U)));
        draw(s, token, ptx_get(least_rank), ptx_get(key));
        ptx_break_if(k, ptx_ge(top_p, 1));
        ptx_set(k, least_rank,
                ptx_add(rank_of(ptx_load(ptx_arg(k, "logits"), token), ptx_get(token)), 1));
        measure(s, above, ptx_get(least_rank), true);
        ptx_break_if(k, ptx_or(ptx_eq(above, 0), ptx_lt(ptx_cvt(PTX_F32, above),
                                                        ptx_mul(top_p, ptx_cvt(PTX_F32, total)))));
    }
}

ptx_fn *ptxd_sample_kernel(ptx_module *m)
{
    ptx_fn *k =
        ptx_kernel(m, "sample_token",
                   "f32 *logits, u32 *counter, u32 *token, u32 *copy, u64 *scratch, u64 seed,"
                   "f32 sharpness, f32 top_p, u32 top_k, u32 vocab");
    ptx_describe(
        k,
        "Draws a token. sharpness is log2(e) / temperature, and scratch has a u64 for each token.");
    ptx_shape shape;
    ptx_shape_init(&shape);
    shape.block[0] = SAMPLE_THREADS;
    ptx_set_shape(k, &shape);
    ptx_reqntid(k, SAMPLE_THREADS);
    sampler s = {k,   ptx_sreg(k, PTX_TID_X), ptx_sreg(k, PTX_LANEID), ptx_arg(k, "scratch"), NULL,
                 NULL};

    ptx_var top = ptx_var_from(k, ptx_f32(k, NAN)), least_rank = ptx_var_new(k, PTX_U64);
    PTX_FOR(k, first, 0, ptx_arg(k, "vocab"), BATCH * SAMPLE_THREADS) {
        ptx_val logits[BATCH];
        load_batch(&s, first, logits);
        ptx_set(k, top, ptx_max(top, fold(PTX_MAX, logits, BATCH)));
    }
    ptx_val largest = rank_of(ptx_get(top), s.thread);
    bound_from_below(&s, largest, least_rank);
    list_ranks(&s, largest, ptx_get(least_rank));
    ptx_var best = ptx_var_from(k, ptx_u64(k, 0));
    PTX_FOR(k, i, s.thread, s.length, SAMPLE_THREADS) {
        ptx_set(k, best, ptx_max(best, ptx_load(s.list, i)));
    }
    across_block(&s, PTX_MAX, best);
    s.best = ptx_get(best);
    ptx_var token = ptx_var_from(k, token_of_rank(s.best));
    PTX_IF(k, ptx_and(ptx_gt(ptx_arg(k, "top_k"), 1),
                      ptx_le(ptx_abs(logit_of_rank(s.best)), 0x1.fffffep127))) {
        keep_top_k(&s, least_rank);
        draw_within_top_p(&s, token, least_rank);
    }
    ptx_return_if(k, ptx_ne(s.thread, 0));
    ptx_store(k, ptx_arg(k, "token"), 0, token);
    ptx_guard(k, ptx_ne(ptx_to_int(ptx_arg(k, "copy")), 0));
    ptx_store(k, ptx_arg(k, "copy"), 0, token);
    return k;
}

static ptx_fn *build(ptx_module *m, const ptx_options *given)
{
    (void)given;
    return ptxd_sample_kernel(m);
}

const ptx_recipe ptx_recipe_sample_token = {
    "sample_token", "Draws a token from logits, with temperature, top-k and top-p",
    (const ptx_option[]){{0}}, build};
