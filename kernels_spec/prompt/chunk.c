/* The start and end of a chunk. Only the device knows a sequence's position. */
#include "frame.h"
#include "kernels_spec/common/rank.h"
#include "kernels_spec/layout/states.h"

enum { THREADS = 128 };

ptx_fn *ptxp_take_kernel(ptx_module *m)
{
    const frame f =
        begin_kernel(m, "take_tokens", NONE, "u32 *to, u32 count", PROMPT_TOKENS_BY_VALUE, 0);
    ptx_fn *k = f.k;
    ptx_describe(
        k, "One block stores tokens that came by value, so that the host need not keep them.");
    ptx_val tokens =
        bytes_parameter(k, "values", PTX_U32, PROMPT_TOKENS_BY_VALUE * sizeof(uint32_t));
    ptx_return_if(k, ptx_ge(f.thread, ptx_arg(k, "count")));
    ptx_store(k, ptx_arg(k, "to"), f.thread, ptx_load(tokens, f.thread));
    return k;
}

/* Every warp comes to the same verdict on its own. */
static void judge(const frame *f, ptx_val given, uint32_t vocab, ptx_val *position, ptx_val *status)
{
    ptx_fn *k = f->k;
    ptx_val sequence = SEGMENT_POINTER(given, PTX_U8, sequence), left = SEGMENT(given, left);
    ptx_var highest = ptx_var_from(k, ptx_u32(k, 0));
    PTX_FOR(k, i, ptx_add(SEGMENT(given, checked), f->lane), left, WARP) {
        ptx_set(k, highest, ptx_max(highest, ptx_load(SEGMENT_POINTER(given, PTX_U32, tokens), i)));
    }
    *position = SEQUENCE(sequence, PTX_U32, position);
    ptx_val before = SEQUENCE(sequence, PTX_U32, status);
    ptx_val is_full = ptx_gt(left, ptx_sub(SEQUENCE(sequence, PTX_U32, context), *position));
    ptx_val now = ptx_select(
        is_full, SEQUENCE_CONTEXT_FULL,
        ptx_select(ptx_any(ptx_ge(highest, vocab)), SEQUENCE_BAD_TOKEN, ptx_u32(k, SEQUENCE_OK)));
    *status = ptx_select(ptx_ne(before, SEQUENCE_OK), before, now);
}

/* A rewind feeds tokens from where the sequence remembers them. */
static ptx_val is_replayed(ptx_val given, ptx_val position)
{
    ptx_val own = SEQUENCE_POINTER(SEGMENT_POINTER(given, PTX_U8, sequence), PTX_U32, tokens);
    return is_same(ptx_offset(own, position), SEGMENT_POINTER(given, PTX_U32, tokens));
}

ptx_fn *ptxp_begin_kernel(ptx_module *m, const ptx_net *net)
{
    const frame f =
        begin_kernel(m, "begin_chunk", NONE,
                     "u8 *segments, u32 *row_segments, u32 *row_tokens, u32 *output_rows,"
                     "u64 *ranks, u32 first",
                     THREADS, 0);
    ptx_fn *k = f.k;
    ptx_describe(k, "Lists a chunk's rows and outputs, with a block for each segment. It fails a "
                    "step that its context cannot hold, or that has a bad token.");
    ptx_val given = ptx_offset(
        bytes_parameter(k, "values", PTX_U8, PROMPT_SEGMENTS_BY_VALUE * sizeof(chunk_segment)),
        ptx_mul(f.block, (uint32_t)sizeof(chunk_segment)));
    ptx_val index = ptx_add(ptx_arg(k, "first"), f.block), listed = segment_at(index), position,
            status;
    judge(&f, given, net->shape.vocab, &position, &status);
    ptx_val count = SEGMENT(given, count), silent = ptx_sub(count, SEGMENT(given, outputs));
    PTX_FOR(k, i, f.thread, count, THREADS) {
        ptx_val row = ptx_add(SEGMENT(given, first_row), i);
        ptx_store(k, ptx_arg(k, "row_segments"), row, index);
        ptx_val token =
            ptx_min(ptx_load(SEGMENT_POINTER(given, PTX_U32, tokens), i), net->shape.vocab - 1);
        ptx_store(k, ptx_arg(k, "row_tokens"), row, token);
        if (net->deltas) {
            PTX_IF(k, ptx_and(ptx_eq(status, SEQUENCE_OK), ptx_not(is_replayed(given, position)))) {
                remember_token(SEGMENT_POINTER(given, PTX_U8, sequence), ptx_add(position, i),
                               token);
            }
        }
        ptx_continue_if(k, ptx_lt(i, silent));
        ptx_val output = ptx_add(SEGMENT(given, first_output), ptx_sub(i, silent));
        ptx_store(k, ptx_arg(k, "output_rows"), output, row);
        ptx_store(k, ptx_arg(k, "ranks"), output, 0);
    }
    ptx_barrier(k);
    ptx_return_if(k, ptx_ne(f.thread, 0));
    for (size_t word = 0; word < sizeof(chunk_segment) / sizeof(uint64_t); word++)
        ptx_store(k, ptx_cast(PTX_U64, listed), word, ptx_load(ptx_cast(PTX_U64, given), word));
    ptx_store(k, SEGMENT_AT(listed, PTX_U32, position), 0, position);
    PTX_IF(k, ptx_ne(status, SEQUENCE_OK)) {
        ptx_store(k, SEGMENT_AT(listed, PTX_U64, sequence), 0, 0);
        fail_sequence(k, SEGMENT_POINTER(given, PTX_U8, sequence), status);
    }
    return k;
}

ptx_fn *ptxp_end_kernel(ptx_module *m, const ptx_net *net)
{
    const frame f = begin_kernel(m, "end_chunk", NONE, "u8 *segments, u64 *ranks", THREADS, 0);
    ptx_fn *k = f.k;
    ptx_describe(
        k, "Hands out the best tokens and moves the position, with a block for each segment.");
    ptx_val segment = segment_at(f.block), sequence = SEGMENT_POINTER(segment, PTX_U8, sequence);
    ptx_return_if(k, ptx_not(is_given(sequence)));
    ptx_val best = SEGMENT_POINTER(segment, PTX_U32, best), outputs = SEGMENT(segment, outputs);
    PTX_FOR(k, i, f.thread, outputs, THREADS) {
        ptx_val token = token_of_rank(
            ptx_load(ptx_arg(k, "ranks"), ptx_add(SEGMENT(segment, first_output), i)));
        ptx_guard(k, is_given(best));
        ptx_store(k, best, i, token);
        ptx_guard(k, ptx_eq(ptx_add(i, 1), outputs));
        ptx_store(k, SEQUENCE_AT(sequence, PTX_U32, token), 0, token);
    }
    ptx_return_if(k, ptx_ne(f.thread, 0));
    ptx_val position = SEGMENT(segment, position), count = SEGMENT(segment, count);
    ptx_store(k, SEQUENCE_AT(sequence, PTX_U32, position), 0, ptx_add(position, count));
    if (net->deltas) {
        const state_move move = ptxl_state_move(sequence, position, SEGMENT(segment, done), count);
        ptxl_commit_states(sequence, &move, SEGMENT(segment, done));
    }
    return k;
}

/* The stage before the logits has other rows than its like, and an embedding has its own format. */
static bool shares_kernels(const stage_list *list, const stage *s, const stage *earlier)
{
    return s->kind != STAGE_EMBED && s->index + 2 != list->count && ptxn_is_alike(s, earlier);
}

void ptxp_stage_kernels(ptx_module *m, const stage_list *list, ptx_fn *kernels[][2])
{
    for (uint32_t body = 0; body < list->body_count; body++) {
        const stage *s = body_of(list, body);
        uint32_t like = 0;
        while (like < body && !shares_kernels(list, s, body_of(list, like)))
            like++;
        kernels[body][0] = like < body ? kernels[like][0] : NULL;
        kernels[body][1] = like < body ? kernels[like][1] : NULL;
        if (like < body)
            continue;
        if (s->kind == STAGE_EMBED)
            kernels[body][0] = ptxp_embed_kernel(m, list, s);
        if (s->kind == STAGE_ELEMENTWISE)
            kernels[body][0] = ptxp_elementwise_kernel(m, list, s);
        if (s->kind == STAGE_DELTA)
            kernels[body][0] = ptxp_delta_kernel(m, list, s);
        if (s->kind == STAGE_CHOICE) {
            kernels[body][0] = ptxp_choose_kernel(m, s);
            kernels[body][1] = ptxp_seat_kernel(m, s);
        }
        if (s->kind == STAGE_ATTENTION) {
            kernels[body][0] = ptxp_heads_kernel(m, list, s);
            kernels[body][1] = ptxp_attend_kernel(m, list, s);
        }
    }
}
