/* The kernels for those who drive an event's steps themselves. */
#include "rows.h"

static void set_shape(ptx_fn *k)
{
    ptx_shape shape;
    ptx_shape_init(&shape);
    shape.block[0] = 256;
    shape.blocks_per_sm = 8;
    ptx_set_shape(k, &shape);
}

/* The entry that holds the claim on a row. */
static ptx_val claimant(ptx_fn *k, ptx_val row)
{
    return ptx_bitcast(PTX_U32, ptx_load(ptx_arg(k, "claim"), row));
}

ptx_fn *ptx_emit_claim_rows(ptx_module *m, const ptx_adam_spec *spec)
{
    ptx_adam_spec whole;
    if (!ptx_adam_read_spec(m, spec, &whole))
        return NULL;
    ptx_fn *k = ptx_kernel(m, "claim_rows", "");
    ptx_adam_rows_param(k, &whole);
    ptx_params(k, "s32 *claim, u32 entries, u32 table_rows");
    ptx_describe(k, "claim[rows[e]] = e; among repeats any one may win.");
    set_shape(k);

    ptx_adam_walk walk = ptx_adam_walk_by_thread(k);
    PTX_FOR(k, e, walk.first, walk.end, walk.step) {
        ptx_val row = ptx_adam_row_of(k, e);
        ptx_continue_if(k, ptx_eq(row, PTX_ADAM_NONE));
        ptx_store_with(k, ptx_arg(k, "claim"), row, ptx_bitcast(PTX_S32, e), PTX_RELAXED);
    }
    return k;
}

ptx_fn *ptx_emit_merge_rows(ptx_module *m, const ptx_adam_spec *spec)
{
    ptx_adam_spec whole;
    if (!ptx_adam_read_spec(m, spec, &whole))
        return NULL;
    ptx_fn *k = ptx_kernel(m, "merge_rows", "");
    ptx_adam_grad_param(k, &whole);
    ptx_adam_rows_param(k, &whole);
    ptx_params(k, "s32 *claim, u32 entries, u32 table_rows");
    ptx_describe(k, "Adds each gradient of %u columns to that of its row's claimant.", whole.dim);
    set_shape(k);

    ptx_adam_walk walk = ptx_adam_walk_by_warp(k);
    PTX_FOR(k, e, walk.first, walk.end, walk.step) {
        ptx_val row = ptx_adam_row_of(k, e);
        ptx_continue_if(k, ptx_eq(row, PTX_ADAM_NONE));
        ptx_val winner = claimant(k, row);
        ptx_continue_if(k, ptx_or(ptx_eq(winner, e), ptx_ge(winner, walk.end)));

        ptx_val from = ptx_adam_row_at(ptx_arg(k, "grad"), e, whole.dim);
        ptx_val to = ptx_adam_row_at(ptx_arg(k, "grad"), winner, whole.dim);
        PTX_FOR(k, column, walk.lane, whole.dim, walk.lanes) {
            ptx_reduce(k, PTX_ADD, ptx_offset(to, column), ptx_load(from, column), 0);
        }
    }
    return k;
}

static void commit_row(ptx_fn *k, const ptx_adam_spec *spec, ptx_val lane, ptx_val entry,
                       ptx_val row)
{
    ptx_adam_update update = {.dim = spec->dim,
                              .is_paired = spec->paired,
                              .lane = lane,
                              .row = row,
                              .event = ptx_arg(k, "event"),
                              .grad = ptx_arg(k, "grad"),
                              .entries = entry};
    ptx_adam_update_row(k, &update);
}

ptx_fn *ptx_emit_adam_rows(ptx_module *m, const ptx_adam_spec *spec)
{
    ptx_adam_spec whole;
    if (!ptx_adam_read_spec(m, spec, &whole))
        return NULL;
    ptx_fn *k = ptx_kernel(m, "adam_rows", "bf16 *table, f32 *moment, s32 *last_event");
    ptx_params(k, "f32 *history");
    ptx_adam_grad_param(k, &whole);
    ptx_adam_rows_param(k, &whole);
    ptx_params(k, "s32 *claim, u32 entries, u32 table_rows, u32 event, f32 beta2, f32 eps");
    ptx_params(k, "f32 step_size, f32 decay, f32 grad_mul, f32 sq_mul");
    ptx_describe(k, "Updates each claimed row of %u columns, with a warp for each.", whole.dim);
    ptx_maxntid(k, 1024);
    set_shape(k);

    ptx_adam_walk walk = ptx_adam_walk_by_warp(k);
    ptx_guard(k, ptx_lt(walk.lanes, 32));
    PTX_INST(k, "trap");
    PTX_FOR(k, e, walk.first, walk.end, walk.step) {
        ptx_val row = ptx_adam_row_of(k, e);
        ptx_continue_if(k, ptx_eq(row, PTX_ADAM_NONE));
        ptx_continue_if(k, ptx_ne(claimant(k, row), e));
        commit_row(k, &whole, walk.lane, e, row);
    }
    return k;
}

ptx_fn *ptx_emit_bring_rows_current(ptx_module *m, const ptx_adam_spec *spec)
{
    ptx_adam_spec whole;
    if (!ptx_adam_read_spec(m, spec, &whole))
        return NULL;
    ptx_fn *k = ptx_kernel(m, "bring_rows_current", "f32 *moment, s32 *last_event, f32 *history");
    ptx_adam_rows_param(k, &whole);
    ptx_params(k, "u32 entries, u32 table_rows, u32 event");
    ptx_describe(k, "Replays the decay of each row's moment through `event`, and stamps the row.");
    set_shape(k);

    ptx_val moments = ptx_arg(k, "moment"), stamps = ptx_arg(k, "last_event");
    ptx_val event = ptx_arg(k, "event"), now = ptx_bitcast(PTX_S32, event);
    ptx_adam_walk walk = ptx_adam_walk_by_thread(k);
    PTX_FOR(k, e, walk.first, walk.end, walk.step) {
        ptx_val row = ptx_adam_row_of(k, e);
        ptx_continue_if(k, ptx_eq(row, PTX_ADAM_NONE));
        ptx_val at = ptx_adam_state_index(row, whole.paired), last_event = ptx_load(stamps, at);
        ptx_var moment = ptx_var_from(k, ptx_load(moments, at));
        ptx_continue_if(k, ptx_ge(last_event, now));
        ptx_adam_replay(k, moment, last_event, ptx_add(event, 1));
        ptx_store(k, moments, at, moment);
        ptx_store(k, stamps, at, now);
    }
    return k;
}

/* Copies `count` vectors of `lanes` elements, or writes zeros where `present` does not hold. */
static void copy_row(ptx_fn *k, const ptx_adam_walk *walk, ptx_val to, ptx_val from,
                     ptx_val present, uint32_t count, unsigned lanes)
{
    ptx_var part = ptx_var_vec(k, ptx_type_of(to), lanes);
    PTX_FOR(k, i, walk->lane, count, walk->lanes) {
        ptx_set(k, part, 0);
        ptx_guard(k, present);
        ptx_set(k, part, ptx_load_vec(from, ptx_mul(i, lanes), lanes, PTX_NC));
        ptx_store(k, to, ptx_mul(i, lanes), part);
    }
}

ptx_fn *ptx_emit_gather_rows(ptx_module *m, const ptx_adam_spec *spec)
{
    ptx_adam_spec whole;
    if (!ptx_adam_read_spec(m, spec, &whole))
        return NULL;
    ptx_fn *k = ptx_kernel(m, "gather_rows", "bf16 *out, bf16 *table");
    ptx_adam_rows_param(k, &whole);
    ptx_params(k, "u32 entries, u32 table_rows");
    ptx_describe(k, "out[e] = table[rows[e]], of %u columns; zeros if out of range.", whole.dim);
    set_shape(k);

    ptx_adam_walk walk = ptx_adam_walk_by_warp(k);
    PTX_FOR(k, e, walk.first, walk.end, walk.step) {
        ptx_val row = ptx_adam_row_of(k, e), present = ptx_ne(row, PTX_ADAM_NONE);
        ptx_val to = ptx_adam_row_at(ptx_arg(k, "out"), e, whole.dim);
        ptx_val from = ptx_adam_row_at(ptx_arg(k, "table"), row, whole.dim);
        if (whole.dim % 8 == 0) {
            PTX_IF(k, ptx_adam_aligned(to, from)) {
                copy_row(k, &walk, ptx_cast(PTX_U32, to), ptx_cast(PTX_U32, from), present,
                         whole.dim / 8, 4);
                ptx_continue(k);
            }
        }
        copy_row(k, &walk, ptx_cast(PTX_U16, to), ptx_cast(PTX_U16, from), present, whole.dim, 1);
    }
    return k;
}
