/* Whether each row can run, and what the pass does to its sequence. Sequences change only once
 * every block has arrived at the end, so all blocks come to the same verdicts. */
#include "kernels_spec/common/rank.h"
#include "pass.h"

static emitter before_verdicts(const emitter *e, ptx_val row)
{
    emitter own = *e;
    own.row = ptx_min(row, ptx_sub(rows_in_use(e), 1));
    own.sequence = ROW_POINTER(&own, PTX_U8, sequence);
    return own;
}

emitter ptxr_with_row(const emitter *e, ptx_val row)
{
    emitter own = before_verdicts(e, row);
    own.context = SEQUENCE(copied_sequence(&own), PTX_U32, context);
    own.position = VERDICT(&own, position);
    own.token = VERDICT(&own, token);
    own.launches = VERDICT(&own, launches);
    return own;
}

/* A part stands or falls as a whole. */
void ptxr_judge_rows(const emitter *e)
{
    ptx_fn *k = e->k;
    const emitter own = before_verdicts(e, e->lane);
    ptx_val token_at = ROW_POINTER(&own, PTX_U32, token_at), earlier = ROW(&own, earlier);
    ptx_val token = ptx_load_if(is_given(token_at), token_at, 0, ROW(&own, token));
    ptx_val before = SEQUENCE(own.sequence, PTX_U32, status),
            position = SEQUENCE(own.sequence, PTX_U32, position);
    ptx_val part =
        ptx_shl(ptx_sub(ptx_shl(ptx_u32(k, 1), ROW(&own, count)), 1), ptx_sub(own.row, earlier));
    ptx_val bad_tokens = ptx_and(ptx_ballot(ptx_ge(token, e->plan->net->shape.vocab)), part);
    ptx_val now = ptx_select(
        ptx_gt(ROW(&own, left), ptx_sub(SEQUENCE(own.sequence, PTX_U32, context), position)),
        SEQUENCE_CONTEXT_FULL,
        ptx_select(ptx_ne(bad_tokens, 0), SEQUENCE_BAD_TOKEN, ptx_u32(k, SEQUENCE_OK)));
    ptx_val status = ptx_select(ptx_ne(before, SEQUENCE_OK), before, now),
            runs = ptx_eq(status, SEQUENCE_OK);
    ptx_val verdict =
        ptx_vec(ptx_add(ptx_select(runs, position, 0), earlier), ptx_select(runs, token, 0),
                ptx_load(STATE(e, PTX_U32, row_launches), own.row), status);
    ptx_val words[CACHE_STATE_BYTES / sizeof(uint64_t)];
    const size_t count = CACHE_STATE_BYTES / sizeof(uint64_t),
                 first = offsetof(sequence_state, context) / sizeof(uint64_t);
    for (size_t i = first; i < count; i++)
        words[i] = ptx_load(ptx_cast(PTX_U64, own.sequence), i);
    PTX_IF(k, ptx_eq(own.row, e->lane)) {
        ptx_store(k, verdict_of(&own), 0, verdict);
        for (size_t i = first; i < count; i++)
            ptx_store(k, ptx_cast(PTX_U64, copied_sequence(&own)), i, words[i]);
    }
}

static void settle_states(const emitter *e, ptx_val position, ptx_val status)
{
    PTX_IF(e->k, ptx_eq(status, SEQUENCE_OK)) {
        const state_move move = ptxl_state_move(e->sequence, position, ROW(e, done), ROW(e, count));
        ptxl_commit_states(e->sequence, &move, ROW(e, done));
    }
    PTX_ELSE(e->k) {
        ptxl_drop_states(e->sequence, position, ROW(e, done), ptx_eq(status, SEQUENCE_TIMED_OUT));
    }
}

void ptxr_settle_rows(const emitter *e, ptx_val is_late)
{
    ptx_fn *k = e->k;
    ptx_return_if(k, ptx_ge(e->lane, rows_in_use(e)));
    const emitter own = ptxr_with_row(e, e->lane);
    ptx_val rank = ptx_offset(STATE(e, PTX_U64, row_best), own.row),
            token = token_of_rank(ptx_load_with(rank, 0, PTX_CG));
    ptx_val status = ptx_select(is_late, SEQUENCE_TIMED_OUT, VERDICT(&own, status)),
            best = ROW_POINTER(&own, PTX_U32, best);
    ptx_val gives_token = ptx_and(ptx_eq(status, SEQUENCE_OK), ptx_ne(ROW(&own, is_output), 0));
    PTX_IF(k, ptx_not(is_late)) {
        ptx_store(k, rank, 0, 0);
        ptx_store(k, STATE(e, PTX_U32, row_launches), own.row, ptx_add(own.launches, 1));
    }
    ptx_guard(k, ptx_and(gives_token, is_given(best)));
    ptx_store(k, best, 0, token);

    if (e->plan->net->deltas) {
        PTX_IF(k, ptx_eq(status, SEQUENCE_OK)) {
            remember_token(own.sequence, own.position, own.token);
        }
    }
    ptx_comment(k, "A part's last row sees to its sequence, unless an earlier step has failed.");
    ptx_return_if(k, ptx_ne(ptx_add(ROW(&own, earlier), 1), ROW(&own, count)));
    ptx_return_if(k, ptx_ne(SEQUENCE(own.sequence, PTX_U32, status), SEQUENCE_OK));
    ptx_val position = SEQUENCE(own.sequence, PTX_U32, position);
    if (e->plan->net->deltas)
        settle_states(&own, position, status);
    ptx_store(k, SEQUENCE_AT(own.sequence, PTX_U32, position), 0,
              ptx_select(ptx_eq(status, SEQUENCE_OK), ptx_add(position, ROW(&own, count)),
                         ptx_sub(position, ROW(&own, done))));
    ptx_guard(k, gives_token);
    ptx_store(k, SEQUENCE_AT(own.sequence, PTX_U32, token), 0, token);
    PTX_IF(k, ptx_ne(status, SEQUENCE_OK)) {
        fail_sequence(k, own.sequence, status);
    }
}
