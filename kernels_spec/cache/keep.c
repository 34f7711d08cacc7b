/* The states of a sequence's delta nets at its position, with nothing left to replay: for a
 * snapshot, a fork, or saving. */
#include "cache.h"
#include "kernels_spec/layers/delta.h"

enum { WARPS = MOST_DELTA_DIM / 16, BATCH = 8 };

static void sync_block(const void *user)
{
    ptx_barrier(*(ptx_fn *const *)user);
}

static ptx_val convolution_of(const stage_list *list, ptx_val number)
{
    int64_t places[MOST_LAYERS] = {0};
    for (const stage *s = list->stages + list->first; s < list->stages + list->end; s++)
        if (s->kind == STAGE_DELTA)
            places[s->delta.number] = s->delta.vectors[CONVOLUTION];
    return ptx_offset(ptx_arg(ptx_fn_of(number), "vectors"),
                      ptxl_lookup(number, places, list->net->deltas));
}

static ptx_val eps_of(const stage_list *list, ptx_val number)
{
    int64_t bits[MOST_LAYERS] = {0};
    for (const stage *s = list->stages + list->first; s < list->stages + list->end; s++)
        if (s->kind == STAGE_DELTA)
            bits[s->delta.number] = s->delta.eps;
    return ptx_bitcast(PTX_F32, ptxl_lookup(number, bits, list->net->deltas));
}

/* A fork has no other past. No block reads what this changes, since a sequence that is at its
 * snapshot takes none. */
static void tell_owner(ptx_val sequence, ptx_val owner, ptx_val position)
{
    ptx_fn *k = ptx_fn_of(owner);
    PTX_IF(k, is_same(owner, sequence)) {
        ptxl_mark_slot(owner, ptx_u32(k, SNAPSHOT), position);
    }
    PTX_ELSE(k) {
        for (uint32_t slot = 0; slot < STATE_SLOTS; slot++)
            ptxl_mark_slot(owner, ptx_u32(k, slot), slot ? ptx_u32(k, 0) : position);
        ptx_store(k, SEQUENCE_AT(owner, PTX_U32, slot), 0, 0);
    }
}

ptx_fn *ptxk_keep_kernel(ptx_module *m, const stage_list *list)
{
    const delta_shape *shape = &list->net->delta;
    ptx_fn *k = ptx_kernel(m, "keep_states", "u8 *sequence, f32 *to, u8 *owner, f32 *vectors");
    ptx_describe(
        k,
        "Writes a sequence's states to a slot. That is its snapshot if it is the owner, and the "
        "first of another "
        "owner,\nwhich is at the same position. A block's x is its head, and its y its delta net.");
    fix_block(k, WARPS * WARP, BATCH * prepared_floats(shape) * sizeof(float));
    ptx_val sequence = ptx_arg(k, "sequence"), owner = ptx_arg(k, "owner"),
            position = SEQUENCE(sequence, PTX_U32, position);
    ptx_val thread = ptx_sreg(k, PTX_TID_X), head = ptx_sreg(k, PTX_CTAID_X),
            number = ptx_sreg(k, PTX_CTAID_Y), zero = ptx_u32(k, 0);
    PTX_IF(k, is_given(owner)) {
        ptx_return_if(k, ptx_ne(SEQUENCE(owner, PTX_U32, position), position));
        ptx_return_if(k, ptx_and(is_same(owner, sequence),
                                 ptx_eq(SEQUENCE(sequence, PTX_U32, slot), SNAPSHOT)));
        PTX_IF(k, ptx_eq(ptx_or(ptx_or(thread, head), number), 0)) {
            tell_owner(sequence, owner, position);
        }
    }
    delta_task t = {.shape = shape,
                    .warps = WARPS,
                    .batch = BATCH,
                    .lane = ptx_rem(thread, WARP),
                    .warp = ptx_div(thread, WARP),
                    .shared = ptx_dynamic_shared(k, PTX_F32),
                    .vectors[CONVOLUTION] = convolution_of(list, number),
                    .eps = eps_of(list, number),
                    .number = number,
                    .head = head,
                    .move = ptxl_state_move(sequence, position, zero, zero),
                    .to = ptx_arg(k, "to"),
                    .writes = ptx_bool(k, true),
                    .sync = sync_block,
                    .user = &k};
    t.from = ptxl_slot(sequence, t.move.from);
    ptxl_run_delta(&t);
    return k;
}
