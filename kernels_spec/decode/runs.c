#include "runs.h"

ptx_val ptxd_of_run(const emitter *e, const expert_run *run, const ptx_val *values)
{
    ptx_val value = values[0];
    for (uint32_t i = 1; i < e->stage->matrix_count; i++)
        value = values[i] == values[i - 1] ? value
                                           : ptx_select(ptx_ge(run->matrix, i), values[i], value);
    return value;
}

ptx_val ptxd_placed_in_run(const emitter *e, const expert_run *run, size_t offset)
{
    ptx_val values[MOST_MATRICES] = {0};
    for (uint32_t i = 0; i < e->stage->matrix_count; i++)
        values[i] = ptxd_placed_by_layer(e, i, offset);
    return ptxd_of_run(e, run, values);
}

/* The first blocks have a strip more than the rest. */
expert_run ptxd_begin_runs(const emitter *e)
{
    ptx_fn *k = e->k;
    const product_plan *p = product_in_hand(e);
    const uint32_t in_expert = strips_before(p, p->segment_count);
    ptx_val all = ptx_mul(chosen_count(e), in_expert), each = ptx_div(all, e->blocks),
            rest = ptx_rem(all, e->blocks), own = ptx_mad(e->block, each, ptx_min(e->block, rest)),
            begin = ptx_min(own, ptx_sub(all, 1)), before[MOST_MATRICES] = {0};
    expert_run run = {
        .matrix = ptx_u32(k, 0),
        .is_spare = ptx_ge(own, all),
        ptx_var_from(k, begin),
        ptx_add(begin, ptx_max(ptx_add(each, ptx_cvt(PTX_U32, ptx_lt(e->block, rest))), 1))};
    ptx_loop(k);
    ptx_nounroll(k);
    ptx_val strip = ptx_rem(run.at, in_expert);
    run.chosen = ptx_load(chosen_at(e, ptx_div(run.at, in_expert)), 0);
    run.expert = ptx_and(run.chosen, EXPERT_MASK);
    run.is_first = ptx_eq(run.at, begin);
    for (uint32_t i = 0; i < p->segment_count; i++) {
        before[i] = ptx_u32(k, strips_before(p, i));
        run.matrix = i ? ptx_select(ptx_ge(strip, before[i]), i, run.matrix) : run.matrix;
    }
    run.first = ptx_sub(strip, ptxd_of_run(e, &run, before));
    run.rows = ptx_min(ptx_sub(PLACED_IN_RUN(e, &run, rows), ptx_mul(run.first, TILE_ROWS)),
                       ptx_mul(ptx_min(ptx_sub(run.end, run.at), p->strips), TILE_ROWS));
    run.strips = ceil_div_val(run.rows, ptx_u32(k, TILE_ROWS));
    return run;
}

void ptxd_end_runs(const emitter *e, const expert_run *run)
{
    ptx_set(e->k, run->at, ptx_add(run->at, run->strips));
    ptx_break_if(e->k, ptx_ge(run->at, run->end));
    ptx_end(e->k);
}

static ptx_val is_last_group(const emitter *e, ptx_val group)
{
    return ptx_eq(group, product_in_hand(e)->groups - 1);
}

static ptx_val strip_bytes(const emitter *e, const expert_run *run, ptx_val group)
{
    return ptx_select(is_last_group(e, group), PLACED_IN_RUN(e, run, strip_in_last),
                      PLACED_IN_RUN(e, run, strip_bytes));
}

/* A matrix's last strip may be short. */
ptx_val ptxd_run_bytes(const emitter *e, const expert_run *run, ptx_val group)
{
    ptx_val strip = strip_bytes(e, run, group), bytes = ptx_mul(run->strips, strip);
    if (has_whole_strips(e->stage))
        return bytes;
    ptx_val whole = PLACED_IN_RUN(e, run, group_bytes),
            last = ptx_sub(PLACED_IN_RUN(e, run, round_bytes), ptx_mul(whole, group));
    return ptx_min(bytes, ptx_sub(ptx_select(is_last_group(e, group), last, whole),
                                  ptx_mul(run->first, strip)));
}

ptx_val ptxd_run_matrix(const emitter *e, const expert_run *run)
{
    ptx_val first =
        ptx_pack(PTX_U64, PLACED_IN_RUN(e, run, start), PLACED_IN_RUN(e, run, start_high));
    return ptx_offset(ptx_arg(e->k, "tapes"),
                      ptx_mad_wide(ptx_min(run->expert, e->stage->experts.count - 1),
                                   PLACED_IN_RUN(e, run, expert_bytes), first));
}

ptx_val ptxd_run_weights(const emitter *e, const expert_run *run, ptx_val group)
{
    ptx_val in_expert = ptx_mad(group, PLACED_IN_RUN(e, run, group_bytes),
                                ptx_mul(run->first, strip_bytes(e, run, group)));
    return ptx_offset(ptxd_run_matrix(e, run), in_expert);
}
