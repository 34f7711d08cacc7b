/* What the lanes of a warp, and the warps of a block, do together. */
#include "build.h"

static ptx_val shuffle_word(const site *at, ptx_shuffle mode, ptx_val v, ptx_val lane,
                            unsigned width, ptx_val mask)
{
    static const char *const names[] = {"shfl.sync.idx.b32", "shfl.sync.up.b32",
                                        "shfl.sync.down.b32", "shfl.sync.bfly.b32"};
    ptx_val bounds = ptx_constant(at, PTX_U32, (32 - width) << 8 | (mode == PTX_SHFL_UP ? 0 : 31));
    return ptx_compute(at, names[mode], v->type, 1, OPERANDS(v, lane, bounds, mask));
}

ptx_val ptx_shuffle_at(ptx_shuffle mode, ptx_val v, ptx_val lane, unsigned width, ptx_val mask,
                       PTX_AT)
{
    site *at = SITE("shfl", NULL);
    if (!ptx_begin_value(at, OPERANDS(v, lane, mask)))
        return POISON;
    if ((unsigned)mode > PTX_SHFL_XOR || !width || width > 32 || width & (width - 1))
        return ptx_reject(at, "there is no mode %d over %u lanes", (int)mode, width);
    ptx_val like = ptx_scalar(at, v, PTX_VOID), number = ptx_as_number(at, like), result;
    lane = ptx_word(at, lane);
    mask = ptx_word(at, mask);
    if (is_poison(number))
        return number;
    if (ptx_type_bits(number->type) == 32) {
        result = shuffle_word(at, mode, number, lane, width, mask);
    } else if (ptx_type_bits(number->type) == 64) {
        ptx_val halves[2];
        for (unsigned i = 0; i < 2; i++)
            halves[i] = shuffle_word(at, mode, ptx_half_at(PTX_U32, number, i, file, line), lane,
                                     width, mask);
        result = ptx_pack_at(number->type, halves[0], halves[1], file, line);
    } else {
        return ptx_reject(at, "it moves 32 or 64 bits, not %s", ptx_type_name(number->type));
    }
    return like->is_pointer ? ptx_retype(at, result, like) : result;
}

ptx_val ptx_vote_at(ptx_poll mode, ptx_val condition, ptx_val mask, PTX_AT)
{
    static const char *const names[] = {"vote.sync.all.pred", "vote.sync.any.pred",
                                        "vote.sync.uni.pred", "vote.sync.ballot.b32"};
    site *at = SITE("vote", NULL);
    if (!ptx_begin_value(at, OPERANDS(condition, mask)))
        return POISON;
    if ((unsigned)mode > PTX_VOTE_BALLOT)
        return ptx_reject(at, "there is no mode %d", (int)mode);
    return ptx_compute(at, names[mode], mode == PTX_VOTE_BALLOT ? PTX_U32 : PTX_PRED, 1,
                       OPERANDS(ptx_exactly(at, condition, PTX_PRED), ptx_word(at, mask)));
}

ptx_val ptx_redux_at(ptx_operation op, ptx_val v, ptx_val mask, PTX_AT)
{
    site *at = SITE("redux", NULL);
    if (!ptx_begin_value(at, OPERANDS(v, mask)) || is_poison(v = ptx_word(at, v)))
        return POISON;
    spelling s = ptx_spell("redux.sync");
    ptx_spell_word(&s, ptx_operation_name(op));
    ptx_spell_type(&s, op >= PTX_AND && op <= PTX_XOR ? PTX_B32 : v->type);
    return ptx_compute(at, s.text, v->type, 1, OPERANDS(v, ptx_word(at, mask)));
}

void ptx_barrier_at(ptx_fn *k, PTX_AT)
{
    site *at = SITE("barrier", k);
    if (ptx_begin_statement(at, NULL, 0))
        ptx_emit(at, "bar.sync", OPERANDS(ptx_constant(at, PTX_U32, 0)));
}

void ptx_named_barrier_at(ptx_fn *k, ptx_val id, ptx_val threads, bool wait, PTX_AT)
{
    site *at = SITE("barrier", k);
    if (!ptx_begin_statement(at, OPERANDS(id, threads)))
        return;
    id = ptx_word(at, id);
    threads = ptx_word(at, threads);
    if (is_constant(id) && id->bits > 15)
        id = ptx_reject(at, "a block has the barriers 0 to 15");
    if (is_constant(threads) && (!threads->bits || threads->bits % 32 || threads->bits > 1024))
        threads = ptx_reject(at, "it counts whole warps: 32, 64 and so on up to 1024 threads");
    ptx_emit(at, wait ? "bar.sync" : "bar.arrive", OPERANDS(id, threads));
}

void ptx_sync_warp_at(ptx_fn *k, ptx_val mask, PTX_AT)
{
    site *at = SITE("sync_warp", k);
    if (ptx_begin_statement(at, &mask, 1))
        ptx_emit(at, "bar.warp.sync", OPERANDS(ptx_word(at, mask)));
}
