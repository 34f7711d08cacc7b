/* The kernel of a pass: what its three kinds of warps do, and its end. */
#include "worker.h"

#include <stdio.h>

#include "kernels_spec/decode/delta.h"
#include "kernels_spec/decode/prefetcher.h"

static void work(emitter *all)
{
    emitter own = *all, *e = &own;
    own.thread = ptx_add(all->thread, fresh_zero(all));
    own.lane = ptx_and(own.thread, WARP - 1);
    switch (e->stage->kind) {
    case STAGE_EMBED:
        ptxr_emit_embed(e);
        return;
    case STAGE_PRODUCT:
        ptxd_foresee_delta(e, ptxr_prefetch_states);
        ptxr_emit_product(e);
        break;
    case STAGE_ATTENTION:
        ptxr_emit_attention(e);
        break;
    case STAGE_DELTA:
        ptxr_emit_delta(e);
        break;
    case STAGE_CHOICE:
        ptxr_emit_choice(e);
        break;
    case STAGE_ELEMENTWISE:
        ptxr_emit_elementwise(e);
        break;
    }
    ptxd_stamp(e, STAMPS - 1);
}

static bool is_product(const emitter *e)
{
    return e->stage->kind == STAGE_PRODUCT;
}

static void go_through_model(emitter *e, body_fn each)
{
    ptx_fn *k = e->k;
    const uint32_t logits = e->plan->list.body_count - 1;
    ptxr_meet(e);
    ptxd_emit_bodies(e, 0, logits, each);
    if (has_logits(&e->plan->list)) {
        PTX_IF(k, ptx_ne(ptx_arg(k, "wants_output"), 0)) {
            ptxd_emit_bodies(e, logits, logits + 1, each);
        }
    }
    ptxd_report_lateness(e);
    ptxr_meet(e);
}

/* After a wait has run out, the channels may hold any tags. They are every sequence's, so it is not
 * for one sequence's caller to clear them. */
static void end_pass(const emitter *e)
{
    ptx_fn *k = e->k;
    ptx_comment(k, "==== the end: the last block to get here moves the sequences on ====");
    ptx_return_if(k, ptx_ne(e->warp, 0));
    ptx_var is_last = ptx_var_from(k, ptx_bool(k, 0));
    PTX_IF(k, ptx_eq(e->lane, 0)) {
        ptx_set(k, is_last, ptxd_arrive(e));
    }
    ptx_return_if(k, ptx_not(ptx_any(is_last)));
    ptx_sync_warp(k);
    ptx_val is_late = ptx_any(ptx_ne(ptx_load_with(STATE(e, PTX_U32, late), 0, PTX_CG), 0)),
            zero = ptx_u32(k, 0);
    PTX_FOR(k, word, ptx_mul(e->lane, 4), ptx_select(is_late, e->plan->trace_at / 4, zero),
            4 * WARP) {
        ptx_nounroll(k);
        ptx_store(k, ptx_cast(PTX_U32, e->scratch), word, ptx_vec(zero, zero, zero, zero));
    }
    ptxr_settle_rows(e, is_late);
}

static void stream_or_finish(const emitter *e)
{
    ptx_fn *k = e->k;
    const tape_layout *layout = &e->plan->layout;
    PTX_IF(k, ptx_ge(e->warp, consumer_warps(e) + e->plan->finishers)) {
        ptx_val bytes = ptx_select(ptx_ne(ptx_arg(k, "wants_output"), 0),
                                   ptx_u32(k, layout->streamed_bytes), layout->layers_bytes);
        ptxd_stream_tape(e, bytes, ptx_select(ptx_le(rows_in_use(e), ROW_GROUP / 2), bytes, 0));
        ptx_return(k);
    }
    emitter finisher = *e;
    ptx_comment(k, "==== the finishers ====");
    finisher.has_part = is_product;
    go_through_model(&finisher, ptxr_finish_product);
}

/* With more than a few rows it is their operands and caches that fill L2, and prefetching the tape
 * only takes from that. */
ptx_fn *ptxr_pass_kernel(ptx_module *m, const decode_plan *given, uint32_t rows)
{
    decode_plan own = *given, *plan = &own;
    own.prefetch_period = rows > ROW_GROUP ? 0 : own.prefetch_period;
    char signature[160];

    (void)snprintf(signature, sizeof signature,
                   "u8 *tapes, f32 *vectors, u8 *exponents, u8 *scratch, u32 count,"
                   "u32 wants_output, align(8) b8 rows[%zu]",
                   rows * sizeof(pass_row));
    segment_calls calls = ptxd_choose_calls(plan);
    calls.function = calls.formats ? ptxr_segments_function(m, plan, rows, &calls) : NULL;
    ptx_fn *k = ptx_kernel(m, rows == MOST_ROWS ? "decode_rows" : "decode_few_rows", signature);
    ptx_describe(k, "Up to %u tokens, of any sequences, through a %s model of %u layers.", rows,
                 plan->net->shape.architecture, plan->net->shape.layers);
    emitter e;
    ptxd_begin_kernel(&e, k, plan, ptx_arg(k, "scratch"), true);
    e.vectors = ptx_arg(k, "vectors");
    e.rows = rows;
    e.calls = &calls;
    ptxd_open_prefetcher(&e);
    ptxr_open_exchange(&e);
    ptxr_open_parts(&e);
    ptx_barrier(k);
    PTX_IF(k, ptx_ge(e.warp, consumer_warps(&e))) {
        if (plan->trades_registers)
            PTX_INST(k, "setmaxnreg.dec.sync.aligned.u32", 56);
        stream_or_finish(&e);
        ptx_return(k);
    }
    if (plan->trades_registers)
        PTX_INST(k, "setmaxnreg.inc.sync.aligned.u32", 152);
    ptxd_stamp(&e, 0);
    ptxd_fetch_codebooks(&e);
    PTX_IF(k, ptx_eq(e.warp, 0)) {
        ptxr_judge_rows(&e);
        ptxr_list_parts(&e);
    }
    go_through_model(&e, work);
    end_pass(&e);
    return k;
}
