/* The Adam spec, and how its kernels find their entries and rows. */
#include "rows.h"

#include "ptxgen/sized.h"

static const ptx_adam_spec defaults = {.size = sizeof defaults, .dim = 768, .row_bits = 32};

void ptx_adam_spec_init_sized(ptx_adam_spec *spec, size_t size)
{
    ptx_init_sized(spec, size, &defaults, sizeof defaults);
}

bool ptx_adam_read_spec(ptx_module *m, const ptx_adam_spec *given, ptx_adam_spec *spec)
{
    *spec = defaults;
    if (given && !ptx_read_sized(spec, sizeof *spec, given))
        ptx_refuse(m, "adam: the spec is from a later version, or from no ptx_adam_spec_init");
    else if (spec->dim < 1 || spec->dim > PTX_ADAM_MAX_DIM)
        ptx_refuse(m, "adam: dim is %u; it must be 1 to %d", spec->dim, PTX_ADAM_MAX_DIM);
    else if (spec->row_bits != 32 && spec->row_bits != 64)
        ptx_refuse(m, "adam: row_bits is %u; it must be 32 or 64", spec->row_bits);
    else if (spec->grad_type > PTX_GRAD_F32)
        ptx_refuse(m, "adam: grad_type %u is no ptx_grad_type", spec->grad_type);
    else if (spec->paired > 1)
        ptx_refuse(m, "adam: paired is %u; it must be 0 or 1", spec->paired);
    return !ptx_error(m);
}

ptx_type ptx_adam_grad_type(const ptx_adam_spec *spec)
{
    static const ptx_type types[] = {PTX_BF16, PTX_F16, PTX_F32};
    return types[spec->grad_type];
}

void ptx_adam_rows_param(ptx_fn *k, const ptx_adam_spec *spec)
{
    ptx_params(k, spec->row_bits == 64 ? "s64 *rows" : "s32 *rows");
}

void ptx_adam_grad_param(ptx_fn *k, const ptx_adam_spec *spec)
{
    static const char *const params[] = {"bf16 *grad", "f16 *grad", "f32 *grad"};
    ptx_params(k, params[spec->grad_type]);
}

static ptx_val thread_in_block(ptx_fn *k)
{
    ptx_val yz = ptx_mad(ptx_sreg(k, PTX_TID_Z), ptx_sreg(k, PTX_NTID_Y), ptx_sreg(k, PTX_TID_Y));
    return ptx_mad(yz, ptx_sreg(k, PTX_NTID_X), ptx_sreg(k, PTX_TID_X));
}

static ptx_val threads_in_block(ptx_fn *k)
{
    ptx_val yz = ptx_mul(ptx_sreg(k, PTX_NTID_Z), ptx_sreg(k, PTX_NTID_Y));
    return ptx_mul(yz, ptx_sreg(k, PTX_NTID_X));
}

/* The walk of one of a block's `teams`. A grid can have more than 2^32 of them, so they are counted
 * in 64 bits and then cut down to the number of entries. */
static ptx_adam_walk walk_of_team(ptx_fn *k, ptx_val team, ptx_val teams)
{
    ptx_val width = ptx_sreg(k, PTX_NCTAID_X), height = ptx_sreg(k, PTX_NCTAID_Y);
    ptx_val line = ptx_mad(ptx_sreg(k, PTX_CTAID_Z), height, ptx_sreg(k, PTX_CTAID_Y));
    ptx_val block = ptx_mad_wide(line, width, ptx_cvt(PTX_U64, ptx_sreg(k, PTX_CTAID_X)));
    ptx_val blocks = ptx_mul_wide(ptx_mul(ptx_sreg(k, PTX_NCTAID_Z), height), width);

    ptx_val entries = ptx_arg(k, "entries"), most = ptx_cvt(PTX_U64, entries);
    ptx_val first = ptx_mad(block, ptx_cvt(PTX_U64, teams), ptx_cvt(PTX_U64, team));
    ptx_val step = ptx_mul(blocks, ptx_cvt(PTX_U64, teams));
    return (ptx_adam_walk){.first = ptx_cvt(PTX_U32, ptx_min(first, most)),
                           .end = entries,
                           .step = ptx_cvt(PTX_U32, ptx_min(step, most))};
}

ptx_adam_walk ptx_adam_walk_by_thread(ptx_fn *k)
{
    return walk_of_team(k, thread_in_block(k), threads_in_block(k));
}

ptx_adam_walk ptx_adam_walk_by_warp(ptx_fn *k)
{
    ptx_val thread = thread_in_block(k), threads = threads_in_block(k);
    ptx_val warp = ptx_shr(thread, 5), warps = ptx_max(ptx_shr(threads, 5), 1);
    ptx_adam_walk walk = walk_of_team(k, warp, warps);
    walk.first = ptx_select(ptx_lt(warp, warps), walk.first, walk.end);
    walk.lane = ptx_and(thread, 31);
    walk.lanes = ptx_min(threads, 32);
    return walk;
}

/* From L2, since a kernel that has started early may not have emptied its L1. */
ptx_val ptx_adam_row_of(ptx_fn *k, ptx_val entry)
{
    ptx_val row = ptx_load_with(ptx_arg(k, "rows"), entry, PTX_CG);
    ptx_val in_range = ptx_lt(ptx_bitcast(PTX_U64, ptx_cvt(PTX_S64, row)),
                              ptx_cvt(PTX_U64, ptx_arg(k, "table_rows")));
    return ptx_select(in_range, ptx_cvt(PTX_U32, row), PTX_ADAM_NONE);
}

ptx_val ptx_adam_row_at(ptx_val matrix, ptx_val index, uint32_t dim)
{
    const uint32_t bytes = dim * (ptx_type_bits(ptx_type_of(matrix)) / 8);
    return ptx_offset_bytes(matrix, ptx_mul_wide(index, bytes));
}

ptx_val ptx_adam_state_index(ptx_val row, bool is_paired)
{
    return is_paired ? ptx_mul(row, 2) : row;
}

uint32_t ptx_adam_elements_in(ptx_val pointer, uint32_t bytes)
{
    const unsigned bits = ptx_type_bits(ptx_type_of(pointer));
    return bits ? bytes * 8 / bits : 1;
}

ptx_val ptx_adam_aligned(ptx_val a, ptx_val b)
{
    return ptx_eq(ptx_and(ptx_or(ptx_to_int(a), ptx_to_int(b)), 15), 0);
}

ptx_val ptx_adam_first_missed(ptx_val last_event)
{
    return ptx_add(ptx_bitcast(PTX_U32, ptx_max(last_event, 0)), 1);
}

void ptx_adam_replay(ptx_fn *k, ptx_var moment, ptx_val last_event, ptx_val end)
{
    ptx_val history = ptx_arg(k, "history");
    ptx_val first = ptx_adam_first_missed(last_event);
    /* Zero stays zero, which spares a row's first update the whole history. */
    PTX_IF(k, ptx_ne(moment, 0)) {
        PTX_FOR(k, event, first, end, 1) {
            ptx_set(k, moment, ptx_mul(moment, ptx_load_with(history, event, PTX_NC)));
        }
    }
}
