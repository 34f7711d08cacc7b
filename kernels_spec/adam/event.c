/* The module of a whole event, and the kernels that stage, open and close one. */
#include "event_frame.h"

void ptx_row_begin_kernel(ptx_module *m, const ptx_adam_spec *spec, const char *name, ptx_fn **out)
{
    ptx_fn *k = ptx_kernel(m, name, "bf16 *table, f32 *moment, s32 *last_event, f32 *history");
    ptx_params(k, "u32 *claims, u32 *control, u32 *links, u32 *rooms, u32 *order, u32 *crowds");
    ptx_params(k, "f32 *sums, u32 *wants_spans");
    ptx_adam_rows_param(k, spec);
    ptx_adam_grad_param(k, spec);
    ptx_params(k, "u64 seed, u64 first_row, u32 entries, u32 table_rows");
    ptx_params(k, "align(4) b8 plan[52], align(4) b8 scalars[32]");
    *out = k;
}

ptx_adam_update ptx_row_update_of(ptx_fn *k, const ptx_adam_spec *spec, ptx_val row)
{
    ptx_adam_update update = {.dim = spec->dim,
                              .is_paired = spec->paired,
                              .lane = lane_in_warp(k),
                              .row = row,
                              .event = ptx_load(CONTROL(k, current), EVENT),
                              .scalars = CONTROL(k, current)};
    if (spec->stochastic) {
        ptx_val event = ptx_cvt(PTX_U64, update.event);
        ptx_val whole_row = ptx_add(ptx_arg(k, "first_row"), ptx_cvt(PTX_U64, row));
        update.noise_key = ptx_adam_noise_key(ptx_arg(k, "seed"), event, whole_row);
    }
    return update;
}

static ptx_val given_scalars(ptx_fn *k)
{
    return ptx_cast(PTX_U32, ptx_arg(k, "scalars"));
}

static ptx_val load_scalars(ptx_val from)
{
    ptx_val words[SCALAR_WORDS];
    for (unsigned i = 0; i < SCALAR_WORDS; i++)
        words[i] = ptx_load(from, i);
    return ptx_vec_of(words, SCALAR_WORDS);
}

static void store_scalars(ptx_fn *k, ptx_val to, ptx_val words)
{
    for (unsigned i = 0; i < SCALAR_WORDS; i += 4)
        ptx_store(k, to, i,
                  ptx_vec(ptx_elem(words, i), ptx_elem(words, i + 1), ptx_elem(words, i + 2),
                          ptx_elem(words, i + 3)));
}

static void emit_stage_event(ptx_module *m, const ptx_adam_spec *spec)
{
    ptx_fn *k;
    ptx_row_begin_kernel(m, spec, "stage_event", &k);
    store_scalars(k, CONTROL(k, staged), load_scalars(given_scalars(k)));
}

/* An event of 0 does nothing. */
void ptx_row_start_event(ptx_fn *k)
{
    ptx_var scalars = ptx_var_from(k, load_scalars(given_scalars(k)));
    PTX_IF(k, ptx_eq(ptx_elem(scalars, EVENT), 0)) {
        ptx_set(k, scalars, load_scalars(CONTROL(k, staged)));
        ptx_store(k, CONTROL(k, staged), EVENT, 0);
    }
    store_scalars(k, CONTROL(k, current), ptx_get(scalars));
    ptx_val event = ptx_elem(scalars, EVENT), beta2 = ptx_elem(scalars, BETA2);
    PTX_IF(k, ptx_gt(event, ptx_load(CONTROL(k, newest_event), 0))) {
        ptx_store(k, ptx_arg(k, "history"), event, ptx_bitcast(PTX_F32, beta2));
        ptx_store(k, CONTROL(k, newest_event), 0, event);
    }
    PTX_ELSE(k) {
        ptx_store(k, CONTROL(k, current), EVENT, 0);
        ptx_reduce(k, PTX_ADD, CONTROL(k, unstaged), ptx_cvt(PTX_U32, ptx_eq(event, 0)), 0);
        ptx_reduce(k, PTX_ADD, CONTROL(k, repeated), ptx_cvt(PTX_U32, ptx_ne(event, 0)), 0);
    }
}

static ptx_val threads_in_grid(ptx_fn *k)
{
    return ptx_mul(ptx_sreg(k, PTX_NCTAID_X), ptx_sreg(k, PTX_NTID_X));
}

static void clear_claims(ptx_fn *k, ptx_val entries)
{
    ptx_val none = ptx_u32(k, PTX_ADAM_NONE);
    PTX_FOR(k, i, thread_in_grid(k), ptx_mul(entries, PTX_ROW_CLAIMS_PER_ENTRY / 4),
            threads_in_grid(k)) {
        ptx_store(k, ptx_arg(k, "claims"), ptx_mul(i, 4), ptx_vec(none, none, none, none));
    }
}

static void clear_counts(ptx_fn *k)
{
    ptx_store(k, CONTROL(k, hot_rows), 0, 0);
    ptx_store(k, CONTROL(k, split_rows), 0, 0);
    ptx_store(k, CONTROL(k, order_used), 0, 0);
    ptx_store(k, CONTROL(k, tasks_taken), 0, 0);
    ptx_store(k, CONTROL(k, closed_blocks), 0, 0);
    ptx_store(k, CONTROL(k, sampled_followers), 0, 0);
}

static void emit_open_event(ptx_module *m, const ptx_adam_spec *spec)
{
    ptx_fn *k;
    ptx_row_begin_kernel(m, spec, "open_event", &k);
    lead_next_kernels(k);
    ptx_val entries = ptx_arg(k, "entries"), zero = ptx_u32(k, 0);
    PTX_IF(k, ptx_eq(thread_in_grid(k), 0)) {
        clear_counts(k);
    }
    clear_claims(k, entries);
    PTX_FOR(k, e, thread_in_grid(k), entries, threads_in_grid(k)) {
        ptx_store(k, link_of(k, e), 0, ptx_vec(zero, zero));
        PTX_IF(k, ptx_eq(PLAN(k, kept), 0)) {
            ptx_store(k, ptx_arg(k, "rooms"), e, 0);
        }
    }
}

/* Each block has read the counts before it is counted here. */
static void close_block(ptx_fn *k)
{
    ptx_barrier(k);
    PTX_IF(k, ptx_eq(ptx_sreg(k, PTX_TID_X), 0)) {
        ptx_var closed = ptx_var_new(k, PTX_U32);
        ptx_atomic(k, closed, PTX_ADD, CONTROL(k, closed_blocks), 1, PTX_ACQ_REL);
        PTX_IF(k, ptx_eq(ptx_add(closed, 1), ptx_sreg(k, PTX_NCTAID_X))) {
            ptx_await_previous_kernel(k);
            clear_counts(k);
        }
    }
}

/* A store to the host holds up the kernel's end, so it is made only if the plan was wrong. */
static void advise_host(ptx_fn *k)
{
    ptx_val many = PLAN(k, many_followers);
    PTX_IF(k, ptx_and(ptx_eq(thread_in_grid(k), 0), ptx_ne(many, 0))) {
        ptx_val wants_spans =
            ptx_cvt(PTX_U32, ptx_ge(ptx_load_with(CONTROL(k, sampled_followers), 0, PTX_CG), many));
        PTX_IF(k, ptx_ne(wants_spans, PLAN(k, has_spans))) {
            ptx_store_with(k, ptx_arg(k, "wants_spans"), 0, wants_spans, PTX_RELAXED | PTX_SYS);
        }
    }
}

/* It starts once the linking is over, and needs the update's end only for the rooms of update_rows.
 * One thread waits in any case, to clear the counts and for the sake of the kernels that follow. */
static void emit_close_event(ptx_module *m, const ptx_adam_spec *spec)
{
    ptx_fn *k;
    ptx_row_begin_kernel(m, spec, "close_event", &k);
    ptx_reqntid(k, PTX_ROW_ENTRY_THREADS);
    ptx_minnctapersm(k, PTX_ROW_RESIDENT_CLOSERS);
    ptx_start_next_kernel(k);
    ptx_val hot_rows = ptx_load_with(CONTROL(k, hot_rows), 0, PTX_CG);
    clear_claims(k, ptx_min(ptx_arg(k, "entries"), PLAN(k, kept)));
    advise_host(k);
    PTX_IF(k, ptx_eq(hot_rows, 0)) {
        ptx_return_if(k, ptx_ne(thread_in_grid(k), 0));
        ptx_await_previous_kernel(k);
        ptx_store(k, CONTROL(k, sampled_followers), 0, 0);
        ptx_return(k);
    }
    PTX_IF(k, ptx_eq(PLAN(k, has_spans), 0)) {
        ptx_await_previous_kernel(k);
    }
    PTX_ELSE(k) {
        ptx_fence(k, PTX_GPU); /* L1 may hold lines of an earlier event */
    }
    ptx_row_update_hot_rows(k, spec, hot_rows);
    close_block(k);
}

void ptx_emit_row_event(ptx_module *m, const ptx_adam_spec *spec)
{
    ptx_adam_spec whole;
    if (!ptx_adam_read_spec(m, spec, &whole))
        return;
    emit_stage_event(m, &whole);
    emit_open_event(m, &whole);
    ptx_row_emit_link_entries(m, &whole);
    ptx_row_emit_update_rows(m, &whole);
    ptx_row_emit_update_spans(m, &whole);
    emit_close_event(m, &whole);
}
