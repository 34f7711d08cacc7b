/* The start and end of a batched step. Only the device knows the sequence's position. */
#include "frame.h"

static const char signature[] = "u8 *scratch, u32 *report, u32 *tokens, u32 count, u32 context";

ptx_fn *ptxp_check_kernel(ptx_module *m, const decode_plan *plan)
{
    ptx_fn *k = ptx_kernel(m, "check_step", signature);
    ptx_describe(k, "One warp fails a step that the context cannot hold, or with a bad token. "
                    "`tokens` may be 0.");
    emitter e = begin_prompt_kernel(k, plan, WARP, 0);
    enter_sequence(&e);
    ptx_val count = ptx_arg(k, "count");
    ptx_var highest = ptx_var_from(k, ptx_u32(k, 0));
    PTX_FOR(k, i, e.lane, ptx_select(is_there(ptx_arg(k, "tokens")), count, 0), WARP) {
        ptx_set(k, highest, ptx_max(highest, ptx_load(ptx_arg(k, "tokens"), i)));
    }
    ptx_val is_full = ptx_gt(count, ptx_sub(ptx_arg(k, "context"), e.position));
    ptx_val is_bad = ptx_any(ptx_ge(highest, plan->spec.shape.vocab));
    PTX_IF(k, ptx_and(ptx_or(is_full, is_bad), ptx_eq(e.lane, 0))) {
        ptx_val status = ptx_select(is_full, ptx_u32(k, DECODE_CONTEXT_FULL), DECODE_BAD_TOKEN);
        ptx_store(k, STATE(&e, PTX_U32, status), 0, status);
        ptx_store(k, ptx_arg(k, "report"), 0, status);
    }
    return k;
}

ptx_fn *ptxp_take_kernel(ptx_module *m, const decode_plan *plan)
{
    _Static_assert(PROMPT_TOKENS_BY_VALUE * sizeof(uint32_t) == 2048, "the signature says so");
    ptx_fn *k = ptx_kernel(m, "take_tokens", "align(8) b8 tokens[2048], u32 *to, u32 count");
    ptx_describe(
        k, "One block stores tokens that came by value, so that the host need not keep them.");
    const emitter e = begin_prompt_kernel(k, plan, PROMPT_TOKENS_BY_VALUE, 0);
    ptx_return_if(k, ptx_ge(e.thread, ptx_arg(k, "count")));
    ptx_store(k, ptx_arg(k, "to"), e.thread,
              ptx_load(ptx_cast(PTX_U32, ptx_arg(k, "tokens")), e.thread));
    return k;
}

ptx_fn *ptxp_advance_kernel(ptx_module *m, const decode_plan *plan)
{
    ptx_fn *k = ptx_kernel(m, "advance", signature);
    ptx_describe(k, "One thread moves the position past a chunk.");
    emitter e = begin_prompt_kernel(k, plan, 1, 0);
    enter_sequence(&e);
    ptx_store(k, STATE(&e, PTX_U32, position), 0, ptx_add(e.position, ptx_arg(k, "count")));
    return k;
}
