/* What lies between the products, with a block for each token: residual and norm, SwiGLU, logits.
 */
#include "frame.h"
#include "kernels_spec/common/rank.h"

enum { MOST_THREADS = 1024, MOST_QUADS = 64 /* of a thread, in the widest row */ };

/* A token's row in the block's registers, four neighbours at a time. Threads past its end repeat
 * the last four. */
typedef struct held_row {
    emitter e;
    uint32_t width, threads, quads;
    ptx_val values[4 * MOST_QUADS];
} held_row;

static held_row begin_row(ptx_fn *k, const decode_plan *plan, uint32_t width)
{
    const uint32_t threads = least(round_up(ceil_div(width, 16), WARP), MOST_THREADS);
    return (held_row){begin_prompt_kernel(k, plan, threads, 0),
                      width,
                      threads,
                      ceil_div(width / 4, threads),
                      {0}};
}

static ptx_val start_of(const held_row *r, uint32_t quad)
{
    return ptx_mad(r->e.thread, 4, 4 * quad * r->threads);
}

static ptx_val is_inside(const held_row *r, uint32_t quad)
{
    return ptx_lt(start_of(r, quad), r->width);
}

static ptx_val load_quad(const held_row *r, ptx_val row, uint32_t quad)
{
    return ptx_load_v4(row, quad + 1 < r->quads ? start_of(r, quad)
                                                : ptx_min(start_of(r, quad), r->width - 4));
}

/* `bias` is a parameter's name; it is read only if the model has one of `tensors`, and may then be
 * 0. */
static void load_product(const held_row *r, ptx_val sums, ptx_val scale, const char *bias,
                         uint32_t tensors, uint32_t quad, ptx_val values[4])
{
    ptx_fn *k = r->e.k;
    ptx_val loaded = load_quad(r, sums, quad), added = NULL;
    if (r->e.plan->spec.tensors & tensors) {
        ptx_var biases = ptx_var_vec(k, PTX_F32, 4);
        ptx_set(k, biases, 0);
        PTX_IF(k, is_there(ptx_arg(k, bias))) {
            ptx_set(k, biases, load_quad(r, ptx_arg(k, bias), quad));
        }
        added = ptx_get(biases);
    }
    for (unsigned i = 0; i < 4; i++)
        values[i] = scale_add(ptx_elem(loaded, i), scale, added ? ptx_elem(added, i) : NULL);
}

/* `name` is of the shared memory that it takes. Warps that the block lacks count as 0. */
static ptx_val across_block(const emitter *e, uint32_t threads, const char *name, ptx_operation op,
                            ptx_val v)
{
    ptx_fn *k = e->k;
    ptx_val parts = ptx_shared(k, name, ptx_type_of(v), WARP), own = across_lanes(op, v, WARP);
    ptx_guard(k, ptx_eq(e->lane, 0));
    ptx_store(k, parts, e->warp, own);
    ptx_barrier(k);
    ptx_val part = ptx_load(parts, ptx_min(e->lane, threads / WARP - 1));
    return across_lanes(op, ptx_select(ptx_lt(e->lane, threads / WARP), part, 0), WARP);
}

/* Stores the row as f16, times the power of two that brings its largest to 2^14. The row's scale
 * undoes that, and applies `factor` unless it is NULL. */
static void store_scaled(const held_row *r, ptx_val factor)
{
    ptx_fn *k = r->e.k;
    ptx_val largest = ptx_f32(k, 0x1p-100);
    for (uint32_t i = 0; i < 4 * r->quads; i++)
        largest = ptx_max(largest, ptx_abs(r->values[i]));
    ptx_val exponent =
        ptx_and(ptx_bitcast(PTX_U32, across_block(&r->e, r->threads, "largest", PTX_MAX, largest)),
                0x7f800000);
    ptx_val up = ptx_bitcast(PTX_F32, ptx_sub((254U + 14) << 23, exponent));
    ptx_val scale = scale_add(ptx_bitcast(PTX_F32, ptx_sub(exponent, 14 << 23)), factor, NULL);
    ptx_val to = row_at(ptx_arg(k, "out"), r->e.block, r->width);
    for (uint32_t quad = 0; quad < r->quads; quad++) {
        ptx_val pairs[2];
        for (unsigned i = 0; i < 2; i++)
            pairs[i] = ptx_pack(PTX_F16X2, ptx_mul(r->values[4 * quad + 2 * i], up),
                                ptx_mul(r->values[4 * quad + 2 * i + 1], up));
        ptx_guard(k, is_inside(r, quad));
        ptx_store(k, ptx_cast(PTX_F16X2, ptx_offset(to, start_of(r, quad))), 0,
                  ptx_vec_of(pairs, 2));
    }
    ptx_guard(k, ptx_eq(r->e.thread, 0));
    ptx_store(k, ptx_arg(k, "out_scales"), r->e.block, scale);
}

ptx_fn *ptxp_norm_kernel(ptx_module *m, const decode_plan *plan)
{
    ptx_fn *k = ptx_kernel(m, "add_and_normalise",
                           "f16 *out, f32 *out_scales, f32 *hidden, f32 *residual, f32 *sums, f32 "
                           "*scales, f32 *bias, f32 *norm, u32 first");
    ptx_describe(k, "hidden = residual + sums * scales + bias, and out = its RMSNorm. Block b "
                    "reads row first + b and writes row b.\n"
                    "Sums, scales and bias may be 0.");
    const ptx_transformer *shape = &plan->spec.shape;
    held_row r = begin_row(k, plan, shape->hidden);
    ptx_val row = ptx_add(ptx_arg(k, "first"), r.e.block),
            residual = row_at(ptx_arg(k, "residual"), row, r.width);
    ptx_val adds = is_there(ptx_arg(k, "sums")), squares = ptx_f32(k, 0);
    ptx_val sums = ptx_select(adds, row_at(ptx_arg(k, "sums"), row, r.width), residual);
    ptx_var scale = ptx_var_from(k, ptx_cvt(PTX_F32, adds));
    ptx_guard(k, is_there(ptx_arg(k, "scales")));
    ptx_set(k, scale, ptx_load(ptx_arg(k, "scales"), row));
    for (uint32_t quad = 0; quad < r.quads; quad++) {
        ptx_val *values = &r.values[4 * quad], before = load_quad(&r, residual, quad);
        load_product(&r, sums, ptx_get(scale), "bias",
                     1U << PTX_TENSOR_O_BIAS | 1U << PTX_TENSOR_DOWN_BIAS, quad, values);
        for (unsigned i = 0; i < 4; i++) {
            values[i] = ptx_add(values[i], ptx_elem(before, i));
            squares = ptx_fma(values[i], ptx_select(is_inside(&r, quad), values[i], 0), squares);
        }
    }
    for (uint32_t quad = 0; quad < r.quads; quad++) {
        ptx_val *values = &r.values[4 * quad], weights = load_quad(&r, ptx_arg(k, "norm"), quad);
        ptx_guard(k, is_inside(&r, quad));
        ptx_store(k, row_at(ptx_arg(k, "hidden"), r.e.block, r.width), start_of(&r, quad),
                  ptx_vec_of(values, 4));
        for (unsigned i = 0; i < 4; i++)
            values[i] = ptx_mul(values[i], ptx_elem(weights, i));
    }
    squares = across_block(&r.e, r.threads, "squares", PTX_ADD, squares);
    store_scaled(&r, ptx_rsqrt(ptx_fma(squares, 1.0 / r.width, shape->eps)));
    return k;
}

ptx_fn *ptxp_gate_kernel(ptx_module *m, const decode_plan *plan)
{
    ptx_fn *k = ptx_kernel(
        m, "swiglu",
        "f16 *out, f32 *out_scales, f32 *sums, f32 *scales, f32 *gate_bias, f32 *up_bias");
    ptx_describe(
        k, "out = silu(gate) * up, with a block for each token. A row of sums is gate, then up.");
    held_row r = begin_row(k, plan, plan->spec.shape.ffn);
    ptx_val sums = row_at(ptx_arg(k, "sums"), r.e.block, 2 * r.width),
            scale = ptx_load(ptx_arg(k, "scales"), r.e.block);
    for (uint32_t quad = 0; quad < r.quads; quad++) {
        ptx_val gate[4], up[4];
        load_product(&r, sums, scale, "gate_bias", 1U << PTX_TENSOR_GATE_BIAS, quad, gate);
        load_product(&r, ptx_offset(sums, r.width), scale, "up_bias", 1U << PTX_TENSOR_UP_BIAS,
                     quad, up);
        for (unsigned i = 0; i < 4; i++) {
            ptx_val open = ptx_fast_rcp(ptx_add(ptx_fast_ex2(ptx_mul(gate[i], -LOG2_E)), 1));
            r.values[4 * quad + i] = ptx_mul(ptx_mul(gate[i], open), up[i]);
        }
    }
    store_scaled(&r, NULL);
    return k;
}

ptx_fn *ptxp_logits_kernel(ptx_module *m, const decode_plan *plan)
{
    ptx_fn *k = ptx_kernel(m, "finish_logits",
                           "u64 *ranks, u64 *earlier_ranks, f32 *sums, f32 *scales, f32 *bias, f32 "
                           "*logits, u32 *best, u8 *scratch,"
                           "u32 first, u32 count, u32 pitch");
    ptx_describe(k, "The logits of `count` tokens of the vocabulary, and the best so far, with a "
                    "block for each output.");
    const uint32_t vocab = plan->spec.shape.vocab,
                   threads = least(round_up(ceil_div(vocab, 8), WARP), MOST_THREADS);
    emitter e = begin_prompt_kernel(k, plan, threads, 0);
    enter_sequence(&e);
    ptx_val first = ptx_arg(k, "first"), count = ptx_arg(k, "count"), logits = ptx_arg(k, "logits");
    ptx_val sums = ptx_offset(ptx_arg(k, "sums"), ptx_mul_wide(e.block, ptx_arg(k, "pitch")));
    ptx_val scale = ptx_load(ptx_arg(k, "scales"), e.block);
    ptx_var best = ptx_var_from(k, ptx_u64(k, 0));
    ptx_guard(k, ptx_ne(first, 0));
    ptx_set(k, best, ptx_load(ptx_arg(k, "earlier_ranks"), e.block));
    PTX_FOR(k, i, e.thread, count, threads) {
        ptx_val token = ptx_add(first, i);
        ptx_val bias = has_tensor(&plan->spec, PTX_TENSOR_OUTPUT_BIAS)
                           ? ptx_load_with(ptx_arg(k, "bias"), token, PTX_NC)
                           : NULL;
        ptx_val logit = scale_add(ptx_load(sums, i), scale, bias);
        ptx_set(k, best, ptx_max(best, rank_of(logit, token)));
        ptx_guard(k, is_there(logits));
        ptx_store(k, row_at(logits, e.block, vocab), token, logit);
    }
    ptx_val rank = across_block(&e, threads, "best_of_warp", PTX_MAX, ptx_get(best)),
            token = token_of_rank(rank);
    ptx_return_if(k, ptx_ne(e.thread, 0));
    ptx_store(k, ptx_arg(k, "ranks"), e.block, rank);
    ptx_return_if(k, ptx_lt(ptx_add(first, count), vocab));
    ptx_guard(k, is_there(ptx_arg(k, "best")));
    ptx_store(k, ptx_arg(k, "best"), e.block, token);
    ptx_guard(k, ptx_eq(ptx_add(e.block, 1), ptx_sreg(k, PTX_NCTAID_X)));
    ptx_store(k, STATE(&e, PTX_U32, token), 0, token);
    return k;
}
