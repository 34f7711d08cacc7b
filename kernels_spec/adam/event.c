/* The kernels of a whole event; event.h tells how they work together. */
#include "event.h"

#include "kernels_spec/common/dependent.h"
#include "kernels_spec/common/mix.h"
#include "rows.h"

#define FOLLOWER 0x80000000U
/* Indices of 32-bit words. */
enum { OWNER, MOMENT, RANK, NEXT, LINK_WORDS };
enum { EVENT, BETA2, EPS, STEP_SIZE, DECAY, GRAD_MUL, SQ_MUL, SCALAR_WORDS = 8 };
_Static_assert(sizeof(ptx_row_link) == LINK_WORDS * sizeof(uint32_t), "a link's words");
_Static_assert(sizeof(ptx_row_scalars) == SCALAR_WORDS * sizeof(uint32_t), "the scalars' words");

/* A room in `order` is one word: the logarithm of its size, above its start in units of the least
 * room. So the greatest word is the largest room. */
enum { LEAST_ROOM = 2 * PTX_ROW_WARP_ENTRIES, ROOM_START_BITS = 26 };

enum { SUM_DEPTH = 16 /* gradients that a crowd's thread has in flight */ };

#define CONTROL(k, field) ptx_offset_bytes(ptx_arg(k, "control"), offsetof(ptx_row_control, field))

static void begin_kernel(ptx_module *m, const ptx_adam_spec *spec, const char *name, ptx_fn **out)
{
    ptx_fn *k = ptx_kernel(m, name, "bf16 *table, f32 *moment, s32 *last_event, f32 *history");
    ptx_params(k, "u32 *claims, u32 *control, u32 *links, u32 *rooms, u32 *order, u32 *crowds");
    ptx_params(k, "f32 *sums");
    ptx_adam_rows_param(k, spec);
    ptx_adam_grad_param(k, spec);
    ptx_params(k, "u64 seed, u64 first_row, u32 entries, u32 table_rows");
    ptx_params(k, "align(4) b8 scalars[32]");
    *out = k;
}

static ptx_val thread_in_grid(ptx_fn *k)
{
    return ptx_mad(ptx_sreg(k, PTX_CTAID_X), ptx_sreg(k, PTX_NTID_X), ptx_sreg(k, PTX_TID_X));
}

static ptx_val link_of(ptx_fn *k, ptx_val entry)
{
    return ptx_offset(ptx_arg(k, "links"), ptx_mul(entry, LINK_WORDS));
}

static ptx_val given_scalars(ptx_fn *k)
{
    return ptx_cast(PTX_U32, ptx_arg(k, "scalars"));
}

static void copy_scalars(ptx_fn *k, ptx_val to, ptx_val from)
{
    ptx_val words[SCALAR_WORDS];
    for (unsigned i = 0; i < SCALAR_WORDS; i++)
        words[i] = ptx_load(from, i);
    for (unsigned i = 0; i < SCALAR_WORDS; i += 4)
        ptx_store(k, to, i, ptx_vec_of(words + i, 4));
}

static void emit_stage_event(ptx_module *m, const ptx_adam_spec *spec)
{
    ptx_fn *k;
    begin_kernel(m, spec, "stage_event", &k);
    copy_scalars(k, CONTROL(k, staged), given_scalars(k));
}

/* Makes the given scalars, or else the staged ones, those of this event. */
static void start_event(ptx_fn *k)
{
    ptx_val current = CONTROL(k, current);
    PTX_IF(k, ptx_ne(ptx_load(given_scalars(k), EVENT), 0)) {
        copy_scalars(k, current, given_scalars(k));
    }
    PTX_ELSE(k) {
        copy_scalars(k, current, CONTROL(k, staged));
        ptx_store(k, CONTROL(k, staged), EVENT, 0);
    }
    ptx_val event = ptx_load(current, EVENT), beta2 = ptx_load(current, BETA2);
    ptx_store(k, CONTROL(k, crowds), 0, 0);
    ptx_store(k, CONTROL(k, order_used), 0, 0);
    PTX_IF(k, ptx_ne(event, 0)) {
        ptx_store(k, ptx_arg(k, "history"), event, ptx_bitcast(PTX_F32, beta2));
        ptx_store(k, CONTROL(k, newest_event), 0, event);
    }
    PTX_ELSE(k) {
        ptx_reduce(k, PTX_ADD, CONTROL(k, unstaged), 1, 0);
    }
}

static void emit_open_event(ptx_module *m, const ptx_adam_spec *spec)
{
    ptx_fn *k;
    begin_kernel(m, spec, "open_event", &k);
    follow_previous_kernel(k);
    ptx_val e = thread_in_grid(k);
    PTX_IF(k, ptx_eq(e, 0)) {
        start_event(k);
    }
    ptx_return_if(k, ptx_ge(e, ptx_arg(k, "entries")));
    ptx_val none = ptx_u32(k, PTX_ADAM_NONE), zero = ptx_u32(k, 0);
    ptx_store(k, link_of(k, e), 0, ptx_vec(none, zero, zero, none));
    ptx_store(k, ptx_arg(k, "rooms"), e, 0);
    ptx_store(k, ptx_arg(k, "claims"), ptx_mul(e, PTX_ROW_CLAIMS_PER_ENTRY),
              ptx_vec(none, none, none, none));
}

/* A crowd's size is not known until all have joined. So each follower whose rank is a power of two
 * takes a room of twice that size, and the largest is kept: it holds everyone. */
static void reserve_room(ptx_fn *k, ptx_val leader, ptx_val rank)
{
    ptx_var at = ptx_var_new(k, PTX_U32);
    ptx_atomic(k, at, PTX_ADD, CONTROL(k, order_used), ptx_mul(rank, 2), 0);
    ptx_val room = ptx_or(ptx_shl(ptx_bfind(rank), ROOM_START_BITS), ptx_div(at, LEAST_ROOM));
    ptx_reduce(k, PTX_MAX, ptx_offset(ptx_arg(k, "rooms"), leader), room, 0);
    PTX_IF(k, ptx_eq(rank, PTX_ROW_WARP_ENTRIES)) {
        ptx_atomic(k, at, PTX_ADD, CONTROL(k, crowds), 1, 0);
        ptx_store(k, ptx_arg(k, "crowds"), at, leader);
    }
}

static ptx_val room_of(ptx_fn *k, ptx_val leader)
{
    ptx_val start = ptx_and(ptx_load(ptx_arg(k, "rooms"), leader), (1U << ROOM_START_BITS) - 1);
    return ptx_offset(ptx_arg(k, "order"), ptx_mul(start, LEAST_ROOM));
}

static void join_leader(ptx_fn *k, ptx_val e, ptx_val leader)
{
    ptx_var before = ptx_var_new(k, PTX_U32), next = ptx_var_new(k, PTX_U32);
    ptx_atomic(k, before, PTX_ADD, ptx_offset(link_of(k, leader), RANK), 1, 0);
    ptx_atomic(k, next, PTX_EXCH, ptx_offset(link_of(k, leader), NEXT), e, 0);
    ptx_val rank = ptx_add(before, 1);
    ptx_store(k, link_of(k, e), 0,
              ptx_vec(ptx_or(leader, FOLLOWER), ptx_u32(k, 0), rank, ptx_get(next)));
    PTX_IF(k, ptx_and(ptx_ge(rank, PTX_ROW_WARP_ENTRIES), ptx_eq(ptx_popc(rank), 1))) {
        reserve_room(k, leader, rank);
    }
}

/* The first entry to take a place for its row in the hash table leads that row. */
static void claim_row(ptx_fn *k, ptx_val e, ptx_val row, ptx_var leader)
{
    ptx_val places = ptx_mul(ptx_arg(k, "entries"), PTX_ROW_CLAIMS_PER_ENTRY);
    ptx_var place = ptx_var_from(k, ptx_mul_hi(mix32(row), places));
    PTX_LOOP(k) {
        ptx_cas(k, leader, ptx_offset(ptx_arg(k, "claims"), place), PTX_ADAM_NONE, e, 0);
        ptx_set(k, leader, ptx_select(ptx_eq(leader, PTX_ADAM_NONE), e, leader));
        ptx_break_if(k, ptx_eq(ptx_adam_row_of(k, ptx_get(leader)), row));
        ptx_set(k, place, ptx_select(ptx_eq(ptx_add(place, 1), places), 0, ptx_add(place, 1)));
    }
}

static void emit_link_entries(ptx_module *m, const ptx_adam_spec *spec)
{
    ptx_fn *k;
    begin_kernel(m, spec, "link_entries", &k);
    follow_previous_kernel(k);
    ptx_val e = thread_in_grid(k), event = ptx_load(CONTROL(k, current), EVENT);
    ptx_return_if(k, ptx_ge(e, ptx_arg(k, "entries")));
    ptx_val row = ptx_adam_row_of(k, e);
    ptx_return_if(k, ptx_eq(event, 0));
    PTX_IF(k, ptx_eq(row, PTX_ADAM_NONE)) {
        ptx_reduce(k, PTX_ADD, ptx_cast(PTX_U64, CONTROL(k, out_of_range)), 1, 0);
        ptx_return(k);
    }

    ptx_var leader = ptx_var_new(k, PTX_U32);
    claim_row(k, e, row, leader);
    PTX_IF(k, ptx_eq(leader, e)) {
        ptx_store(k, link_of(k, e), OWNER, row);
    }
    PTX_ELSE(k) {
        join_leader(k, e, ptx_get(leader));
    }
}

/* The update of the row that `link` leads, but for its gradients. */
static ptx_adam_update update_of(ptx_fn *k, const ptx_adam_spec *spec, ptx_val link)
{
    ptx_val row = ptx_elem(link, OWNER), scalars = ptx_cast(PTX_F32, CONTROL(k, current));
    ptx_val low = ptx_load_v4(scalars, 0), high = ptx_load_v4(scalars, 4);
    ptx_adam_update update = {.dim = spec->dim,
                              .lane = ptx_and(ptx_sreg(k, PTX_TID_X), 31),
                              .weights = ptx_adam_row_at(ptx_arg(k, "table"), row, spec->dim),
                              .moment = ptx_offset(ptx_arg(k, "moment"), row),
                              .decayed = ptx_bitcast(PTX_F32, ptx_elem(link, MOMENT)),
                              .beta2 = ptx_elem(low, BETA2),
                              .eps = ptx_elem(low, EPS),
                              .step_size = ptx_elem(low, STEP_SIZE),
                              .decay = ptx_elem(high, DECAY - 4),
                              .grad_mul = ptx_elem(high, GRAD_MUL - 4),
                              .sq_mul = ptx_elem(high, SQ_MUL - 4)};
    if (spec->stochastic) {
        ptx_val event = ptx_cvt(PTX_U64, ptx_bitcast(PTX_U32, ptx_elem(low, EVENT)));
        ptx_val whole_row = ptx_add(ptx_arg(k, "first_row"), ptx_cvt(PTX_U64, row));
        update.noise_key = ptx_adam_noise_key(ptx_arg(k, "seed"), event, whole_row);
    }
    return update;
}

/* One lane's part for its entry. A leader replays its row's decay, and stamps the row; the entries
 * of a crowded row put themselves in its room. */
static void ready_entry(ptx_fn *k, ptx_val e, ptx_var link)
{
    ptx_set(k, link, ptx_load_v4(link_of(k, e), 0));
    ptx_val owner = ptx_elem(link, OWNER), rank = ptx_elem(link, RANK),
            follows = ptx_ge(owner, FOLLOWER);
    PTX_IF(k, ptx_not(follows)) {
        ptx_val event = ptx_load(CONTROL(k, current), EVENT),
                last_event = ptx_load(ptx_arg(k, "last_event"), owner);
        ptx_var moment = ptx_var_from(k, ptx_load(ptx_arg(k, "moment"), owner));
        ptx_store(k, ptx_arg(k, "last_event"), owner, ptx_bitcast(PTX_S32, event));
        ptx_adam_replay(k, moment, last_event, event);
        ptx_set(k, ptx_var_elem(link, MOMENT), ptx_bitcast(PTX_U32, moment));
    }
    PTX_IF(k, ptx_and(ptx_ne(owner, PTX_ADAM_NONE),
                      ptx_or(follows, ptx_ge(rank, PTX_ROW_WARP_ENTRIES)))) {
        ptx_val leader = ptx_select(follows, ptx_xor(owner, FOLLOWER), e);
        PTX_IF(k, ptx_ne(ptx_load(ptx_arg(k, "rooms"), leader), 0)) {
            ptx_store(k, room_of(k, leader), ptx_select(follows, rank, 0), e);
            ptx_store(k, link_of(k, e), MOMENT, ptx_elem(link, MOMENT));
        }
        ptx_set(k, ptx_var_elem(link, OWNER), PTX_ADAM_NONE);
    }
}

static void update_chain(ptx_fn *k, const ptx_adam_spec *spec, ptx_val e, ptx_val link)
{
    ptx_adam_update update = update_of(k, spec, link);
    ptx_comment(k, "lane i takes the row's i-th entry along the chain");
    update.count = ptx_add(ptx_elem(link, RANK), 1);
    ptx_var mine = ptx_var_from(k, ptx_select(ptx_eq(update.lane, 0), e, PTX_ADAM_NONE));
    ptx_var next = ptx_var_from(k, ptx_elem(link, NEXT));
    PTX_FOR(k, i, 1, update.count, 1) {
        ptx_nounroll(k);
        ptx_set(k, mine, ptx_select(ptx_eq(update.lane, i), next, mine));
        ptx_set(k, next, ptx_load(link_of(k, ptx_get(next)), NEXT));
    }
    update.grad = ptx_arg(k, "grad");
    update.entries = ptx_get(mine);
    ptx_adam_update_row(k, &update);
}

static void emit_update_rows(ptx_module *m, const ptx_adam_spec *spec)
{
    ptx_fn *k;
    begin_kernel(m, spec, "update_rows", &k);
    ptx_reqntid(k, PTX_ROW_UPDATE_THREADS);
    follow_previous_kernel(k);
    ptx_val thread = thread_in_grid(k), lane = ptx_and(thread, 31),
            first = ptx_mul(ptx_shr(thread, 5), PTX_ROW_UPDATE_BATCH);
    ptx_var links = ptx_var_vec(k, PTX_U32, LINK_WORDS);
    ptx_set(k, links, PTX_ADAM_NONE);
    PTX_IF(k, ptx_and(ptx_lt(lane, PTX_ROW_UPDATE_BATCH),
                      ptx_lt(ptx_add(first, lane), ptx_arg(k, "entries")))) {
        ready_entry(k, ptx_add(first, lane), links);
    }
    PTX_FOR(k, i, 0, PTX_ROW_UPDATE_BATCH, 1) {
        ptx_nounroll(k);
        ptx_val words[LINK_WORDS];
        for (unsigned word = 0; word < LINK_WORDS; word++)
            words[word] = ptx_shfl(ptx_elem(links, word), i);
        ptx_continue_if(k, ptx_eq(words[OWNER], PTX_ADAM_NONE));
        update_chain(k, spec, ptx_add(first, i), ptx_vec_of(words, LINK_WORDS));
    }
}

/* Puts each pair of places (low, low ^ flip) in order, where low lacks the bit `gap`. */
static void order_pairs(ptx_fn *k, ptx_val list, ptx_val count, ptx_val gap, ptx_val flip)
{
    PTX_FOR(k, pair, ptx_sreg(k, PTX_TID_X), count, ptx_sreg(k, PTX_NTID_X)) {
        ptx_val low = ptx_add(pair, ptx_and(pair, ptx_not(ptx_sub(gap, 1))));
        ptx_val high = ptx_xor(low, flip);
        ptx_break_if(k, ptx_ge(low, count));
        ptx_continue_if(k, ptx_ge(high, count));
        ptx_val a = ptx_load(list, low), b = ptx_load(list, high);
        ptx_continue_if(k, ptx_lt(a, b));
        ptx_store(k, list, low, b);
        ptx_store(k, list, high, a);
    }
    ptx_barrier(k);
}

/* A bitonic sort whose every comparison ascends, so that the list needs no padding. */
static void sort_in_block(ptx_fn *k, ptx_val list, ptx_val count)
{
    ptx_var run = ptx_var_from(k, ptx_u32(k, 1));
    PTX_LOOP(k) {
        ptx_break_if(k, ptx_ge(run, count));
        ptx_var gap = ptx_var_from(k, run);
        ptx_var flip = ptx_var_from(k, ptx_sub(ptx_mul(run, 2), 1));
        PTX_LOOP(k) {
            order_pairs(k, list, count, ptx_get(gap), ptx_get(flip));
            ptx_set(k, gap, ptx_shr(gap, 1));
            ptx_set(k, flip, gap);
            ptx_break_if(k, ptx_eq(gap, 0));
        }
        ptx_set(k, run, ptx_mul(run, 2));
    }
}

/* Adds to `sum` one column of the gradients that list[first], list[first + 1] ... name. */
static void add_gradients(ptx_fn *k, ptx_var sum, ptx_val column, uint32_t dim, ptx_val first,
                          unsigned count)
{
    ptx_val total = ptx_get(sum);
    for (unsigned i = 0; i < count; i++) {
        ptx_val entry =
            count > 1 ? ptx_elem(ptx_load_v4(first, i & ~3U), i % 4) : ptx_load(first, 0);
        ptx_val g = ptx_load_with(ptx_adam_row_at(column, entry, dim), 0, PTX_NC);
        total = ptx_add(total, ptx_type_of(g) == PTX_F32 ? g : ptx_cvt(PTX_F32, g));
    }
    ptx_set(k, sum, total);
}

/* sums = the listed gradients, added in order, with a thread for each column. */
static void sum_in_block(ptx_fn *k, ptx_val sums, uint32_t dim, ptx_val list, ptx_val count)
{
    ptx_val whole = ptx_and(count, ~(SUM_DEPTH - 1));
    PTX_FOR(k, i, ptx_sreg(k, PTX_TID_X), dim, ptx_sreg(k, PTX_NTID_X)) {
        ptx_val column = ptx_offset(ptx_arg(k, "grad"), i);
        ptx_var sum = ptx_var_from(k, ptx_f32(k, -0.0)); /* x + -0 is x, for every x */
        PTX_FOR(k, at, 0, whole, SUM_DEPTH) {
            add_gradients(k, sum, column, dim, ptx_offset(list, at), SUM_DEPTH);
        }
        PTX_FOR(k, at, whole, count, 1) {
            add_gradients(k, sum, column, dim, ptx_offset(list, at), 1);
        }
        ptx_store(k, sums, i, sum);
    }
    ptx_barrier(k);
}

static void emit_update_crowded(ptx_module *m, const ptx_adam_spec *spec)
{
    ptx_fn *k;
    begin_kernel(m, spec, "update_crowded", &k);
    ptx_maxntid(k, 1024);
    follow_previous_kernel(k);
    ptx_val block = ptx_sreg(k, PTX_CTAID_X);
    PTX_FOR(k, crowd, block, ptx_load(CONTROL(k, crowds), 0), ptx_sreg(k, PTX_NCTAID_X)) {
        ptx_val leader = ptx_load(ptx_arg(k, "crowds"), crowd);
        ptx_val link = ptx_load_v4(link_of(k, leader), 0);
        ptx_val list = room_of(k, leader), count = ptx_add(ptx_elem(link, RANK), 1);
        ptx_val sums = ptx_adam_row_at(ptx_arg(k, "sums"), block, spec->dim);
        sort_in_block(k, list, count);
        sum_in_block(k, sums, spec->dim, list, count);
        PTX_IF(k, ptx_lt(ptx_sreg(k, PTX_TID_X), 32)) {
            ptx_adam_update update = update_of(k, spec, link);
            update.grad = sums;
            update.entries = ptx_u32(k, 0);
            ptx_adam_update_row(k, &update);
        }
    }
}

void ptx_emit_row_event(ptx_module *m, const ptx_adam_spec *spec)
{
    ptx_adam_spec whole;
    if (!ptx_adam_read_spec(m, spec, &whole))
        return;
    emit_stage_event(m, &whole);
    emit_open_event(m, &whole);
    emit_link_entries(m, &whole);
    emit_update_rows(m, &whole);
    emit_update_crowded(m, &whole);
}
