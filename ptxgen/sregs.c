/* The special registers. */
#include "core.h"

/* clang-format off */
#define XYZ(name, version, sm, uniformity) \
    {name ".x", PTX_U32, version, sm, uniformity}, \
    {name ".y", PTX_U32, version, sm, uniformity}, \
    {name ".z", PTX_U32, version, sm, uniformity}
#define ENV(n) {"%envreg" #n, PTX_B32, 21, 10, PTX_IR_SAME_IN_CLUSTER}
#define COUNTER(n) \
    {"%pm" #n, PTX_U32, 30, 20, PTX_IR_VARIES}, {"%pm" #n "_64", PTX_U64, 40, 50, PTX_IR_VARIES}

static const ptx_ir_sreg sregs[] = {
    XYZ("%tid", 10, 10, PTX_IR_VARIES),
    XYZ("%ntid", 10, 10, PTX_IR_SAME_IN_CLUSTER),
    XYZ("%ctaid", 10, 10, PTX_IR_SAME_IN_BLOCK),
    XYZ("%nctaid", 10, 10, PTX_IR_SAME_IN_CLUSTER),
    {"%laneid", PTX_U32, 13, 10, PTX_IR_VARIES},
    {"%warpid", PTX_U32, 13, 10, PTX_IR_SAME_IN_WARP},
    {"%nwarpid", PTX_U32, 20, 20, PTX_IR_SAME_IN_CLUSTER},
    {"%smid", PTX_U32, 13, 10, PTX_IR_SAME_IN_BLOCK},
    {"%nsmid", PTX_U32, 20, 20, PTX_IR_SAME_IN_CLUSTER},
    {"%gridid", PTX_U64, 30, 30, PTX_IR_SAME_IN_CLUSTER},
    {"%lanemask_eq", PTX_U32, 20, 20, PTX_IR_VARIES},
    {"%lanemask_le", PTX_U32, 20, 20, PTX_IR_VARIES},
    {"%lanemask_lt", PTX_U32, 20, 20, PTX_IR_VARIES},
    {"%lanemask_ge", PTX_U32, 20, 20, PTX_IR_VARIES},
    {"%lanemask_gt", PTX_U32, 20, 20, PTX_IR_VARIES},
    {"%clock", PTX_U32, 10, 10, PTX_IR_SAME_IN_WARP},
    {"%clock_hi", PTX_U32, 50, 20, PTX_IR_SAME_IN_WARP},
    {"%clock64", PTX_U64, 20, 20, PTX_IR_SAME_IN_WARP},
    {"%globaltimer", PTX_U64, 31, 30, PTX_IR_SAME_IN_WARP},
    {"%globaltimer_lo", PTX_U32, 31, 30, PTX_IR_SAME_IN_WARP},
    {"%globaltimer_hi", PTX_U32, 31, 30, PTX_IR_SAME_IN_WARP},
    {"%dynamic_smem_size", PTX_U32, 41, 20, PTX_IR_SAME_IN_CLUSTER},
    {"%total_smem_size", PTX_U32, 41, 20, PTX_IR_SAME_IN_CLUSTER},
    {"%aggr_smem_size", PTX_U32, 81, 90, PTX_IR_SAME_IN_CLUSTER},
    {"%is_explicit_cluster", PTX_PRED, 78, 90, PTX_IR_SAME_IN_CLUSTER},
    XYZ("%clusterid", 78, 90, PTX_IR_SAME_IN_CLUSTER),
    XYZ("%nclusterid", 78, 90, PTX_IR_SAME_IN_CLUSTER),
    XYZ("%cluster_ctaid", 78, 90, PTX_IR_SAME_IN_BLOCK),
    XYZ("%cluster_nctaid", 78, 90, PTX_IR_SAME_IN_CLUSTER),
    {"%cluster_ctarank", PTX_U32, 78, 90, PTX_IR_SAME_IN_BLOCK},
    {"%cluster_nctarank", PTX_U32, 78, 90, PTX_IR_SAME_IN_CLUSTER},
    {"%current_graph_exec", PTX_U64, 80, 50, PTX_IR_SAME_IN_CLUSTER},
    {"%reserved_smem_offset_begin", PTX_B32, 76, 80, PTX_IR_SAME_IN_CLUSTER},
    {"%reserved_smem_offset_end", PTX_B32, 76, 80, PTX_IR_SAME_IN_CLUSTER},
    {"%reserved_smem_offset_cap", PTX_B32, 76, 80, PTX_IR_SAME_IN_CLUSTER},
    {"%reserved_smem_offset_0", PTX_B32, 76, 80, PTX_IR_SAME_IN_CLUSTER},
    {"%reserved_smem_offset_1", PTX_B32, 76, 80, PTX_IR_SAME_IN_CLUSTER},
    COUNTER(0), COUNTER(1), COUNTER(2), COUNTER(3), COUNTER(4), COUNTER(5), COUNTER(6), COUNTER(7),
    ENV(0), ENV(1), ENV(2), ENV(3), ENV(4), ENV(5), ENV(6), ENV(7),
    ENV(8), ENV(9), ENV(10), ENV(11), ENV(12), ENV(13), ENV(14), ENV(15),
    ENV(16), ENV(17), ENV(18), ENV(19), ENV(20), ENV(21), ENV(22), ENV(23),
    ENV(24), ENV(25), ENV(26), ENV(27), ENV(28), ENV(29), ENV(30), ENV(31),
};
/* clang-format on */

const ptx_ir_sreg *ptx_ir_sreg_at(size_t index)
{
    return index < PTX_COUNT_OF(sregs) ? &sregs[index] : NULL;
}

const ptx_ir_sreg *ptx_sreg_of_span(ptx_span name)
{
    for (size_t i = 0; i < PTX_COUNT_OF(sregs); i++)
        if (ptx_span_is(name, sregs[i].name))
            return &sregs[i];
    return NULL;
}

const ptx_ir_sreg *ptx_ir_sreg_named(const char *name)
{
    return name ? ptx_sreg_of_span(ptx_span_of(name)) : NULL;
}
