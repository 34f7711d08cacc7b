/* The whole token in one launch: embedding, every layer, the final norm, logits and argmax. */
#include "calls.h"
#include "delta.h"
#include "kernels_spec/common/rank.h"
#include "near_tape.h"
#include "prefetcher.h"

/* `token_at` may be 0, for `token`. The step has `done` tokens before this one, and `left` from
 * it on. */
static const char signature[] =
    "u8 *tapes, f32 *vectors, u8 *scratch, u8 *sequence, u32 *token_at, f32 *logits, u32 *best,"
    "f32 *hidden, u32 context, u32 token, u32 done, u32 left, u32 wants_output";
static const char strides[] =
    "u8 *keys, u8 *values, u64 layer_stride, u64 head_stride, u32 position_stride";

/* The step's earlier tokens are taken back. */
static void fail(const emitter *e, ptx_val status)
{
    if (e->plan->net->deltas)
        ptxl_drop_states(e->sequence, e->position, ptx_arg(e->k, "done"),
                         ptx_eq(status, SEQUENCE_TIMED_OUT));
    fail_sequence(e->k, e->sequence, status);
    ptx_store_with(e->k, SEQUENCE_AT(e->sequence, PTX_U32, position), 0,
                   ptx_sub(e->position, ptx_arg(e->k, "done")), PTX_RELAXED);
}

/* Every thread comes to the same verdict, whether or not it sees what another made of it. */
static void begin_step(emitter *e, ptx_var token)
{
    ptx_fn *k = e->k;
    ptx_set(k, token, ptx_arg(k, "token"));
    ptx_guard(k, is_given(ptx_arg(k, "token_at")));
    ptx_set(k, token, ptx_load(ptx_arg(k, "token_at"), 0));
    ptx_var words = ptx_var_vec(k, PTX_U32, 2); /* the status, and the position after it */
    ptx_load_ordered(k, words, SEQUENCE_AT(e->sequence, PTX_U32, status), PTX_RELAXED);
    e->position = ptx_elem(words, 1);
    e->launches = ptx_load(STATE(e, PTX_U32, launches), 0);
    ptx_return_if(k, ptx_ne(ptx_elem(words, 0), SEQUENCE_OK));
    ptx_val is_full = ptx_gt(ptx_arg(k, "left"), ptx_sub(e->context, e->position));
    PTX_IF(k, ptx_or(is_full, ptx_ge(token, e->plan->net->shape.vocab))) {
        PTX_IF(k, ptx_eq(ptx_or(e->block, e->thread), 0)) {
            fail(e, ptx_select(is_full, ptx_u32(k, SEQUENCE_CONTEXT_FULL), SEQUENCE_BAD_TOKEN));
        }
        ptx_return(k);
    }
}

static void emit_logits(emitter *e)
{
    ptx_fn *k = e->k;
    e->logits = ptx_arg(k, "logits");
    e->best = ptx_var_from(k, ptx_u64(k, 0));
    ptxd_sync_consumers(e);
    ptxd_emit_bodies(e, e->plan->list.body_count - 1, e->plan->list.body_count, ptxd_emit_stage);
    ptx_val high = ptx_half(PTX_U32, e->best, 1), highest = ptx_redux(PTX_MAX, high);
    ptx_val low =
        ptx_redux(PTX_MAX, ptx_select(ptx_eq(high, highest), ptx_half(PTX_U32, e->best, 0), 0));
    ptx_guard(k, ptx_eq(e->lane, 0));
    ptx_reduce(k, PTX_MAX, shared_at(e, PTX_U64, e->plan->shared.best),
               ptx_pack(PTX_U64, low, highest), PTX_CTA);
    PTX_IF(k, is_given(ptx_arg(k, "hidden"))) {
        ptxd_store_hidden(e, ptx_arg(k, "hidden"));
    }
}

static void end_step(const emitter *e, ptx_val wants_output)
{
    ptx_fn *k = e->k;
    ptx_comment(k, "==== the end: the last block to get here makes the scratch ready again ====");
    ptxd_report_lateness(e);
    ptxd_sync_consumers(e);
    ptx_return_if(k, ptx_ne(e->thread, 0));
    if (e->best)
        ptx_reduce(k, PTX_MAX, STATE(e, PTX_U64, best),
                   ptx_load(shared_at(e, PTX_U64, e->plan->shared.best), 0), 0);
    ptx_return_if(k, ptx_not(ptxd_arrive(e)));
    ptx_val late = ptx_load_with(STATE(e, PTX_U32, late), 0, PTX_CG);
    ptx_val token = token_of_rank(ptx_load_with(STATE(e, PTX_U64, best), 0, PTX_CG));
    ptx_store(k, STATE(e, PTX_U64, best), 0, 0);
    if (e->plan->layout.tape_pages)
        ptxd_return_tapes(e);
    ptx_store(k, STATE(e, PTX_U32, launches), 0, ptx_add(e->launches, 1));
    PTX_IF(k, ptx_ne(late, 0)) {
        fail(e, ptx_u32(k, SEQUENCE_TIMED_OUT));
        ptx_return(k);
    }
    if (e->plan->net->deltas) {
        const state_move move =
            ptxl_state_move(e->sequence, e->position, ptx_arg(k, "done"), ptx_u32(k, 1));
        ptxl_commit_states(e->sequence, &move, ptx_arg(k, "done"));
        remember_token(e->sequence, e->position, e->token);
    }
    ptx_store(k, SEQUENCE_AT(e->sequence, PTX_U32, position), 0, ptx_add(e->position, 1));
    ptx_return_if(k, ptx_not(wants_output));
    ptx_store(k, SEQUENCE_AT(e->sequence, PTX_U32, token), 0, token);
    ptx_guard(k, is_given(ptx_arg(k, "best")));
    ptx_store(k, ptx_arg(k, "best"), 0, token);
}

ptx_fn *ptxd_token_kernel(ptx_module *m, const decode_plan *plan, bool is_paged)
{
    const ptx_transformer *shape = &plan->net->shape;
    const tape_layout *layout = &plan->layout;
    segment_calls calls = ptxd_choose_calls(plan);
    calls.function = calls.formats ? ptxd_segments_function(m, plan, &calls) : NULL;
    ptx_fn *k = ptx_kernel(m, "decode_token", signature);
    ptx_describe(
        k,
        "One token through a %s model: %u layers, hidden %u, ffn %u, %u/%u heads of %u, %u tokens.",
        shape->architecture, shape->layers, shape->hidden, shape->ffn, shape->heads,
        shape->kv_heads, shape->head_dim, shape->vocab);
    emitter e;
    ptx_params(k, is_paged ? "" : strides);
    ptxd_begin_kernel(&e, k, plan, ptx_arg(k, "scratch"), true);
    e.calls = &calls;
    e.vectors = ptx_arg(k, "vectors");
    e.sequence = ptx_arg(k, "sequence");
    e.context = ptx_arg(k, "context");
    if (plan->net->input_width) {
        ptx_params(k, "f32 *input");
        e.step_input = ptx_arg(k, "input");
    }
    if (!is_paged)
        e.cache =
            (strided_cache){ptx_arg(k, "keys"), ptx_arg(k, "values"), ptx_arg(k, "layer_stride"),
                            ptx_arg(k, "head_stride"), ptx_arg(k, "position_stride")};
    ptx_var token = ptx_var_new(k, PTX_U32);
    ptx_var side = layout->tape_pages
                       ? ptx_var_from(k, ptx_load(ptxl_side_of_sm(ptx_arg(k, "tapes")), 0))
                       : NULL;
    begin_step(&e, token);
    if (side)
        ptxd_take_tape(&e, ptx_get(side));
    e.token = ptx_get(token);
    ptx_val wants_output = ptx_ne(ptx_arg(k, "wants_output"), 0);
    const delta_part delta = plan->net->deltas ? ptxd_one_token(&e) : (delta_part){0};
    e.delta = &delta;
    ptxd_open_prefetcher(&e);
    ptx_barrier(k);
    PTX_IF(k, ptx_ge(e.warp, consumer_warps(&e))) {
        if (plan->spare_warps)
            ptx_return_if(k, ptx_lt(e.warp, consumer_warps(&e) + plan->spare_warps));
        ptx_val bytes =
            ptx_select(wants_output, ptx_u32(k, layout->streamed_bytes), layout->layers_bytes);
        ptxd_stream_tape(&e, bytes, bytes);
        ptx_return(k);
    }

    ptxd_stamp(&e, 0);
    ptxd_emit_bodies(&e, 0, 1, ptxd_emit_stage);
    ptxd_find_nearer(&e);
    ptxd_fetch_codebooks(&e);
    ptxd_tabulate_rotations(&e);
    ptxd_move_locals(&e, ARRIVING);
    ptx_guard(k, ptx_eq(e.thread, 0));
    ptx_store(k, shared_at(&e, PTX_U64, plan->shared.best), 0, 0);
    ptxd_sync_consumers(&e);
    ptxd_emit_bodies(&e, 1, plan->list.body_count - 1, ptxd_emit_stage);
    ptxd_move_locals(&e, LEAVING);
    if (has_logits(&plan->list)) {
        PTX_IF(k, wants_output) {
            emit_logits(&e);
        }
    }
    end_step(&e, wants_output);
    return k;
}
