/* The kernels that fill and empty the parcels of parcel.h. */
#include "emitter.h"

enum { VECTOR_WORDS = 4, VECTOR_BYTES = 16 };

#define STEP(step, type, field)                                                                    \
    ptx_load(ptx_cast(type, ptx_offset_bytes(step, offsetof(parcel_step, field))), 0)

bool ptxd_cut_plan(decode_plan *plan, ptx_net *net, uint32_t first, uint32_t count)
{
    ptxn_cut(net, &plan->list, first, count);
    ptxl_lay_out_part(net, &plan->layout);
    plan->has_twins = false; /* a parcel's kernels know plain copies alone */
    ptxd_place_buffers(plan, net);
    plan->locals_at[ARRIVING] = plan->scratch_bytes;
    plan->locals_at[LEAVING] = plan->scratch_bytes + plan->local_bytes;
    plan->trace_at = plan->scratch_bytes += 2 * plan->local_bytes;
    return !has_failed(net);
}

uint32_t ptxd_parcel_row_bytes(const decode_plan *plan, parcel_side side)
{
    const stage_list *list = &plan->list;
    uint32_t bytes = 0;
    for (const buffer *b = list->buffers; b < list->buffers + list->buffer_count; b++)
        bytes += crosses(b, cut_at(list, side)) ? copy_bytes(b->kind, b->width) * b->splits : 0;
    return bytes;
}

static ptx_val words_at(ptx_val bytes, uint32_t offset)
{
    return ptx_cast(PTX_U32, ptx_offset_bytes(bytes, offset));
}

/* Every block has all of a local buffer, so the first hands it on. */
void ptxd_move_locals(const emitter *e, parcel_side side)
{
    const decode_plan *plan = e->plan;
    for (uint32_t i = 0; i < plan->list.buffer_count; i++) {
        const buffer *b = &plan->list.buffers[i];
        if (b->kind != BUFFER_LOCAL || !crosses(b, cut_at(&plan->list, side)))
            continue;
        const uint32_t words = copy_bytes(b->kind, b->width) / sizeof(uint32_t);
        ptx_val local = shared_at(e, PTX_U32, plan->shared.locals + plan->homes[i].at),
                kept = words_at(e->scratch, plan->locals_at[side] + plan->homes[i].at),
                end = ptx_u32(e->k, words);
        PTX_FOR(e->k, word, ptx_mul(e->thread, VECTOR_WORDS),
                side == LEAVING ? ptx_select(ptx_eq(e->block, 0), end, 0) : end,
                consumer_warps(e) * WARP * VECTOR_WORDS) {
            ptx_store(e->k, side == LEAVING ? kept : local, word,
                      ptx_load_v4(side == LEAVING ? local : kept, word));
        }
    }
}

/* ---- The kernels ---- */

static ptx_fn *begin(ptx_module *m, const char *name, const char *signature)
{
    _Static_assert(PARCEL_STEPS * sizeof(parcel_step) == 768, "as the signature has it");
    ptx_fn *k = ptx_kernel(m, name, signature);
    ptx_params(k, "u32 *marks, align(8) b8 steps[768]");
    fix_block(k, PARCEL_THREADS, 0);
    return k;
}

static ptx_val step_at(ptx_val index)
{
    return ptx_offset_bytes(ptx_arg(ptx_fn_of(index), "steps"),
                            ptx_mul(index, (uint32_t)sizeof(parcel_step)));
}

static ptx_val mark_at(ptx_val index)
{
    return ptx_offset(ptx_arg(ptx_fn_of(index), "marks"), ptx_mul(index, 2));
}

static void move_buffers(ptx_fn *k, const decode_plan *plan, parcel_side side, ptx_val thread)
{
    ptx_val rows = ptx_arg(k, "rows"), packed = ptx_arg(k, "packed"),
            threads = ptx_mul(ptx_sreg(k, PTX_NCTAID_X), PARCEL_THREADS);
    for (uint32_t i = 0; i < plan->list.buffer_count; i++) {
        const buffer *b = &plan->list.buffers[i];
        if (!crosses(b, cut_at(&plan->list, side)))
            continue;
        const bool is_local = b->kind == BUFFER_LOCAL;
        const uint32_t bytes = copy_bytes(b->kind, b->width) * b->splits,
                       copies = is_local ? 1 : plain_copies(plan);
        ptx_val home = words_at(ptx_arg(k, "scratch"),
                                plan->homes[i].at + (is_local ? plan->locals_at[side] : 0));
        PTX_FOR(k, vector, thread, ptx_mul(rows, bytes / VECTOR_BYTES), threads) {
            ptx_nounroll(k);
            ptx_val word = ptx_mul(vector, VECTOR_WORDS), values[VECTOR_WORDS],
                    four = ptx_load_v4(side == LEAVING ? home : packed, word);
            for (unsigned j = 0; j < VECTOR_WORDS; j++)
                values[j] = ptx_and(ptx_elem(four, j), is_local ? ~0 : ~TAG_BITS);
            if (side == LEAVING)
                ptx_store(k, packed, word, ptx_vec_of(values, VECTOR_WORDS));
            for (uint32_t copy = 0; side == ARRIVING && copy < copies; copy++)
                ptx_store(k, ptx_offset_bytes(home, copy * bytes), word, four);
        }
        packed = ptx_offset(packed, ptx_mul(rows, bytes / (uint32_t)sizeof(uint32_t)));
    }
}

/* A step is taken back as its own kernel would take it back. Parts can be at different positions
 * only after a wait has run out in one of them. */
static void heed_mark(const ptx_net *net, ptx_val sequence, ptx_val step, ptx_val mark)
{
    ptx_fn *k = ptx_fn_of(mark);
    ptx_val status = ptx_load(mark, 0), reached = ptx_load(mark, 1),
            position = SEQUENCE(sequence, PTX_U32, position), done = STEP(step, PTX_U32, done);
    ptx_val agrees = ptx_or(ptx_eq(reached, NONE),
                            ptx_eq(reached, ptx_add(position, STEP(step, PTX_U32, count))));
    ptx_return_if(k, ptx_or(ptx_and(ptx_eq(status, SEQUENCE_OK), agrees),
                            ptx_ne(SEQUENCE(sequence, PTX_U32, status), SEQUENCE_OK)));
    if (net->deltas) {
        PTX_IF(k, ptx_ne(ptx_arg(k, "rows"), 0)) {
            ptxl_drop_states(sequence, position, done, ptx_bool(k, false));
        }
    }
    ptx_store(k, SEQUENCE_AT(sequence, PTX_U32, position), 0, ptx_sub(position, done));
    fail_sequence(k, sequence, ptx_select(ptx_eq(status, SEQUENCE_OK), SEQUENCE_TIMED_OUT, status));
}

ptx_fn *ptxd_parcel_kernel(ptx_module *m, const decode_plan *plan, parcel_side side)
{
    ptx_fn *k = begin(m, side == LEAVING ? "fill_parcel" : "empty_parcel",
                      "u8 *scratch, u32 *packed, u32 rows, u32 count");
    ptx_describe(k, "Moves a parcel's buffers, on any grid. A thread sees to each step's mark.");
    ptx_val thread = ptx_mad(ptx_sreg(k, PTX_CTAID_X), PARCEL_THREADS, ptx_sreg(k, PTX_TID_X));
    move_buffers(k, plan, side, thread);
    ptx_return_if(k, ptx_ge(thread, ptx_arg(k, "count")));
    ptx_val step = step_at(thread), mark = mark_at(thread),
            sequence = ptx_to_pointer(PTX_GLOBAL, PTX_U8, STEP(step, PTX_U64, address));
    if (side == ARRIVING) {
        heed_mark(plan->net, sequence, step, mark);
        return k;
    }
    ptx_store(k, mark, 0, SEQUENCE(sequence, PTX_U32, status));
    ptx_store(k, mark, 1, SEQUENCE(sequence, PTX_U32, position));
    return k;
}

ptx_fn *ptxd_gather_kernel(ptx_module *m, const ptx_net *net)
{
    ptx_fn *k = begin(m, "gather_tokens", "u32 *tokens");
    ptx_describe(k, "Starts a parcel, with a block for each step. One with a bad token fails.");
    ptx_val block = ptx_sreg(k, PTX_CTAID_X), thread = ptx_sreg(k, PTX_TID_X),
            step = step_at(block), mark = mark_at(block),
            from = ptx_to_pointer(PTX_GLOBAL, PTX_U32, STEP(step, PTX_U64, address));
    PTX_IF(k, ptx_eq(thread, 0)) {
        ptx_store(k, mark, 0, SEQUENCE_OK);
        ptx_store(k, mark, 1, NONE);
    }
    ptx_barrier(k);
    ptx_return_if(k, ptx_not(is_given(from)));
    PTX_FOR(k, i, thread, STEP(step, PTX_U32, count), PARCEL_THREADS) {
        ptx_store(k, ptx_arg(k, "tokens"), ptx_add(STEP(step, PTX_U32, first_row), i),
                  ptx_load(from, i));
    }
    PTX_FOR(k, i, thread, STEP(step, PTX_U32, checked), PARCEL_THREADS) {
        ptx_guard(k, ptx_ge(ptx_load(from, i), net->shape.vocab));
        ptx_reduce(k, PTX_MAX, mark, SEQUENCE_BAD_TOKEN, 0);
    }
    return k;
}
