/* How every kernel of the batched path begins. */
#ifndef PTXGEN_KERNELS_SPEC_PROMPT_FRAME_H
#define PTXGEN_KERNELS_SPEC_PROMPT_FRAME_H

#include "kernels_spec/common/dependent.h"
#include "kernels_spec/decode/emitter.h"
#include "prompt.h"

static inline emitter begin_prompt_kernel(ptx_fn *k, const decode_plan *plan, uint32_t threads,
                                          uint32_t shared_bytes)
{
    ptx_shape shape;
    ptx_shape_init(&shape);
    shape.block[0] = threads;
    shape.shared_bytes = shared_bytes;
    ptx_set_shape(k, &shape);
    ptx_reqntid(k, threads);
    follow_previous_kernel(k);
    ptx_val thread = ptx_sreg(k, PTX_TID_X);
    return (emitter){k,
                     plan,
                     thread,
                     ptx_rem(thread, WARP),
                     ptx_div(thread, WARP),
                     ptx_sreg(k, PTX_CTAID_X),
                     .shared = shared_bytes ? ptx_dynamic_shared(k, PTX_U8) : NULL};
}

/* Reads the sequence's position. After a step has failed, the kernel ends here. */
static inline void enter_sequence(emitter *e)
{
    e->scratch = ptx_arg(e->k, "scratch");
    ptx_return_if(e->k, ptx_ne(ptx_load(STATE(e, PTX_U32, status), 0), DECODE_OK));
    e->position = ptx_load(STATE(e, PTX_U32, position), 0);
}

#define CACHE_PARAMETERS "u8 *scratch, u8 *keys, u8 *values, u64 head_stride, u32 position_stride"

static inline void enter_cache(emitter *e)
{
    ptx_fn *k = e->k;
    enter_sequence(e);
    e->cache = (cache_view){ptx_arg(k, "keys"), ptx_arg(k, "values"), ptx_arg(k, "head_stride"),
                            ptx_arg(k, "position_stride")};
}

static inline ptx_val is_there(ptx_val pointer)
{
    return ptx_ne(ptx_to_int(pointer), 0);
}

static inline ptx_val row_at(ptx_val matrix, ptx_val row, uint32_t width)
{
    return ptx_offset(matrix, ptx_mul_wide(row, width));
}

#endif
