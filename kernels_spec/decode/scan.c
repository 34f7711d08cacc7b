/* Attention over the cache, on the tensor cores. Each warp takes eight positions at a time,
 * straight from global memory, and keeps a running softmax. Lane (g, t) is (lane / 4, lane % 4).
 *
 *     scores = queries x keys:  it brings a quarter of key g, and gets head g at 2t and 2t + 1
 *     sums = values x weights:  it brings an eighth of values 2t and 2t + 1, and gets that eighth
 *                               for heads 2t and 2t + 1 */
#include "attention.h"

#include "prefetcher.h"

enum { KEY_LANES = 4, VALUE_LANES = 8, MOST_WORDS = MOST_HEAD_DIM / 2 / KEY_LANES };

typedef struct scanner {
    const emitter *e;
    const task *task;
    const task_steps *steps;
    uint32_t head_dim, value_dim;
    ptx_val sink; /* of head g; may be NULL */
    ptx_val g, t;
    ptx_val cached_end; /* of the positions that are read from the cache */
    ptx_var keys, values[2];
    ptx_var top, total; /* of head g; the total is of the lane's positions alone */
    ptx_var sums[MOST_CACHED_DIM / 16];
} scanner;

/* ---- Rows of f16, shared among `lanes` lanes in loads as wide as the row's length allows ---- */

static uint32_t words_in_load(uint32_t head_dim, uint32_t lanes, uint32_t word)
{
    const uint32_t words = head_dim / 2 / lanes;
    return word < words / 4 * 4 ? 4 : word < words / 2 * 2 ? 2 : 1;
}

static uint32_t dim_of(const scanner *s, uint32_t lanes)
{
    return lanes == KEY_LANES ? s->head_dim : s->value_dim;
}

/* Where the lane's `word` lies in a row that has two elements for each word. */
static ptx_val word_in_row(const scanner *s, ptx_val row, uint32_t lanes, uint32_t word)
{
    const uint32_t width = words_in_load(dim_of(s, lanes), lanes, word),
                   first = word / width * width;
    ptx_val part = lanes == KEY_LANES ? s->t : s->g;
    return ptx_offset(ptx_offset(row, ptx_mul(part, 2 * width)),
                      2 * (first * lanes + word - first));
}

/* A wide key's second half lies in the second row. */
static ptx_val load_row(const scanner *s, const ptx_val rows[2], uint32_t lanes, ptx_flags flags)
{
    const uint32_t count = dim_of(s, lanes) / 2 / lanes, in_row = MOST_CACHED_DIM / 2 / lanes;
    ptx_val words[MOST_WORDS];
    for (uint32_t word = 0; word < count;) {
        const uint32_t width = words_in_load(dim_of(s, lanes), lanes, word);
        ptx_val loaded = ptx_load_vec(
            ptx_cast(PTX_U32, word_in_row(s, rows[word / in_row], lanes, word % in_row)), 0, width,
            flags);
        for (uint32_t i = 0; i < width; i++)
            words[word++] = ptx_elem(loaded, i);
    }
    return ptx_vec_of(words, count);
}

/* Positions past the end read the last one, and get no weight. The hint lets L2 evict a row once it
 * is read, and so spares what the prefetcher has fetched. */
static void fetch(const scanner *s, ptx_var into, unsigned part, ptx_val position, bool is_fresh)
{
    const task *t = s->task;
    const uint32_t lanes = part == KEY ? KEY_LANES : VALUE_LANES;
    position = ptx_min(position, ptx_sub(is_fresh ? t->end : s->cached_end, 1));
    ptx_val row = is_fresh ? fresh_row(s->e, part, ptx_sub(position, t->fresh))
                           : cache_row(part == KEY ? t->cache.keys : t->cache.values,
                                       cache_offset(&t->cache, position));
    ptx_val rows[2] = {NULL, NULL};
    for (uint32_t i = 0; i < ceil_div(dim_of(s, lanes), MOST_CACHED_DIM); i++) {
        ptx_val dim = part == VALUE && t->first_value ? t->first_value
                                                      : ptx_u32(s->e->k, i * MOST_CACHED_DIM);
        rows[i] = is_fresh ? ptx_offset(row, dim) : in_cached_row(&t->cache, row, s->head_dim, dim);
    }
    ptx_set(s->e->k, into, load_row(s, rows, lanes, is_fresh ? 0 : PTX_NC | PTX_L1_NO_ALLOCATE));
}

static void fetch_keys(const scanner *s, ptx_val first)
{
    fetch(s, s->keys, KEY, ptx_add(first, s->g), false);
}

static void fetch_values(const scanner *s, ptx_val first)
{
    for (int i = 0; i < 2; i++)
        fetch(s, s->values[i], VALUE, ptx_add(first, ptx_mad(s->t, 2, i)), false);
}

/* Lanes whose position is not in the cache yet take it from shared memory instead. */
static void take_fresh_rows(const scanner *s, ptx_val first)
{
    ptx_fn *k = s->e->k;
    PTX_IF(k, ptx_gt(ptx_min(ptx_add(first, STEP), s->task->end), s->task->fresh)) {
        for (int i = -1; i < 2; i++) {
            ptx_val position = ptx_add(first, i < 0 ? s->g : ptx_mad(s->t, 2, i));
            PTX_IF(k, ptx_ge(position, s->task->fresh)) {
                fetch(s, i < 0 ? s->keys : s->values[i], i < 0 ? KEY : VALUE, position, true);
            }
        }
    }
}

/* ---- One step ---- */

/* For a second chain of mma, and for loading keys early. */
static bool has_room(const scanner *s)
{
    return ptx_sm(ptx_module_of(s->e->k)) >= 90 && !s->task->first_value;
}

static void score(const scanner *s, ptx_val first, ptx_val scores[2])
{
    const emitter *e = s->e;
    ptx_fn *k = e->k;
    ptx_val head = ptx_min(s->g, ptx_sub(s->task->heads, 1)), zero = ptx_f32(k, 0);
    const unsigned chains = has_room(s) ? 2 : 1;
    ptx_val sums[2] = {ptx_vec(zero, zero, zero, zero), ptx_vec(zero, zero, zero, zero)};
    for (uint32_t word = 0; word < s->head_dim / 2 / KEY_LANES; word += 2) {
        ptx_val terms = word_in_row(s, ptx_cast(PTX_U32, query_row(e, head)), KEY_LANES, word);
        sums[word / 2 % chains] = PTX_EVAL_VEC(
            k, PTX_F32, 4, "mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32",
            ptx_load_v4(terms, 0), ptx_vec(ptx_elem(s->keys, word), ptx_elem(s->keys, word + 1)),
            sums[word / 2 % chains]);
    }
    for (unsigned i = 0; i < 2; i++) {
        ptx_val sum = NULL;
        for (unsigned chain = 0; chain < chains; chain++)
            sum = scale_add(ptx_add(ptx_elem(sums[chain], i), ptx_elem(sums[chain], 2 + i)), NULL,
                            sum);
        scores[i] = ptx_select(ptx_lt(ptx_add(first, ptx_mad(s->t, 2, i)), s->task->end), sum,
                               2 * NO_SCORE);
    }
}

static void add_values(const scanner *s, const ptx_val scores[2])
{
    ptx_fn *k = s->e->k;
    ptx_val top = ptx_max(s->top, across_lanes(PTX_MAX, ptx_max(scores[0], scores[1]), 4));
    ptx_val fade = ptx_fast_ex2(ptx_sub(s->top, top)), weights[2], fades[2];
    for (unsigned i = 0; i < 2; i++) {
        weights[i] = ptx_mul(ptx_fast_ex2(ptx_sub(scores[i], top)), WEIGHT_SCALE);
        fades[i] = ptx_shfl(fade, ptx_mad(s->t, 8, 4 * i));
    }
    ptx_val rounded = ptx_pack(PTX_F16X2, weights[0], weights[1]);
    ptx_set(k, s->top, top);
    ptx_set(k, s->total,
            ptx_fma(s->total, fade,
                    ptx_add(ptx_half(PTX_F32, rounded, 0), ptx_half(PTX_F32, rounded, 1))));
    for (uint32_t word = 0; word < s->value_dim / 2 / VALUE_LANES; word++) {
        ptx_val even = ptx_elem(s->values[0], word), odd = ptx_elem(s->values[1], word), faded[4];
        for (unsigned i = 0; i < 4; i++)
            faded[i] = ptx_mul(ptx_elem(s->sums[word], i), fades[i % 2]);
        PTX_INST(k, "mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32", s->sums[word],
                 ptx_vec(ptx_prmt(even, odd, 0x5410), ptx_prmt(even, odd, 0x7632)), rounded,
                 ptx_vec_of(faded, 4));
    }
}

/* The lines of a later step, one for each lane and load, go on their way to L2. */
static void foresee(const scanner *s, ptx_val first, ptx_val unfetched)
{
    enum { LINE_VALUES = 64 };
    const emitter *e = s->e;
    const head_cache *cache = &s->task->cache;
    ptx_val position = ptx_add(first, ptx_rem(e->lane, STEP)),
            base = ptx_select(ptx_lt(e->lane, WARP / 2), cache->keys, cache->values);
    ptx_val row = cache_row(
        base, cache_offset(cache, cache->table ? ptx_min(position, s->cached_end) : position));
    ptx_val is_wanted = ptx_and(ptx_ge(position, unfetched), ptx_lt(position, s->cached_end));
    for (uint32_t line = 0; line * LINE_VALUES < s->head_dim; line += 2) {
        ptx_val dim = ptx_mad(ptx_rem(ptx_div(e->lane, STEP), 2), LINE_VALUES, line * LINE_VALUES);
        ptx_guard(e->k, ptx_and(is_wanted, ptx_lt(dim, s->head_dim)));
        PTX_INST(e->k, "prefetch.global.L2", ptx_addr(in_cached_row(cache, row, s->head_dim, dim)));
    }
}

/* ---- Merging the warps ---- */

static ptx_val of_warps(const emitter *e, uint32_t table, ptx_val head)
{
    return ptx_offset(shared_at(e, PTX_F32, table), ptx_mul(head, round_up(consumer_warps(e), 4)));
}

static void store_totals(const scanner *s)
{
    const emitter *e = s->e;
    ptx_val total = across_lanes(PTX_ADD, ptx_get(s->total), 4);
    PTX_IF(e->k, ptx_eq(s->t, 0)) {
        ptx_store(e->k, of_warps(e, e->plan->shared.tops, s->g), e->warp, s->top);
        ptx_store(e->k, of_warps(e, e->plan->shared.totals, s->g), e->warp, total);
    }
    if (s->sink) {
        ptx_guard(e->k, ptx_eq(ptx_or(e->warp, s->t), 0));
        ptx_store(e->k, shared_at(e, PTX_F32, e->plan->shared.sinks), s->g, s->sink);
    }
}

/* Sets a head's top and total, and what each warp's sums count for. */
static void weigh_warps(const scanner *s, ptx_val head, task_result *r, ptx_val *weights)
{
    const emitter *e = s->e;
    const shared_layout *shared = &e->plan->shared;
    const uint32_t warps = consumer_warps(e);
    ptx_val tops[WARP + 1] = {0}, totals[WARP + 1] = {0};
    uint32_t count = warps;
    for (uint32_t first = 0; first < warps; first += 4) {
        ptx_val four_tops = ptx_load_v4(of_warps(e, shared->tops, head), first),
                four_totals = ptx_load_v4(of_warps(e, shared->totals, head), first);
        for (uint32_t i = 0; i < least(warps - first, 4); i++) {
            tops[first + i] = ptx_elem(four_tops, i);
            totals[first + i] = ptx_elem(four_totals, i);
        }
    }
    if (s->sink)
        tops[count++] = ptx_load(shared_at(e, PTX_F32, shared->sinks), head);
    r->top = fold(PTX_MAX, tops, count);
    for (uint32_t i = 0; i < count; i++) {
        weights[i] = ptx_fast_ex2(ptx_sub(tops[i], r->top));
        weights[i] = i < warps ? weights[i] : ptx_mul(weights[i], WEIGHT_SCALE);
        totals[i] = scale_add(weights[i], totals[i], NULL);
    }
    r->total = fold(PTX_ADD, totals, count);
}

static ptx_val merged_row(const scanner *s, ptx_val head, ptx_val warp)
{
    return ptx_offset(shared_at(s->e, PTX_F32, s->e->plan->shared.sums),
                      ptx_mul(ptx_mad(head, consumer_warps(s->e), warp), s->value_dim));
}

/* Of the lane's head 2t + side, which is number `head` in this round. */
static void store_sums(const scanner *s, unsigned side, ptx_val head)
{
    ptx_val row = merged_row(s, head, s->e->warp), values[4];
    for (uint32_t word = 0, count; word < s->value_dim / 2 / VALUE_LANES; word += count / 2) {
        count = least(2 * words_in_load(s->value_dim, VALUE_LANES, word), 4);
        for (uint32_t i = 0; i < count; i++)
            values[i] = ptx_elem(s->sums[word + i / 2], i % 2 * 2 + side);
        ptx_store(s->e->k, word_in_row(s, row, VALUE_LANES, word), 0, ptx_vec_of(values, count));
    }
}

static void merge_dimensions(const scanner *s, ptx_val first, ptx_val in_round, ptx_val dim)
{
    const emitter *e = s->e;
    const uint32_t warps = consumer_warps(e), dims = s->steps->dims;
    ptx_val row = ptx_offset(merged_row(s, in_round, ptx_u32(e->k, 0)), dim),
            weights[WARP + 1] = {0}, sums[4] = {0};
    task_result r = {ptx_add(ptx_add(s->task->head, first), in_round),
                     .dim = s->task->first_value ? ptx_add(dim, s->task->first_value) : dim};
    weigh_warps(s, ptx_add(first, in_round), &r, weights);
    for (uint32_t w = 0; w < warps; w++) {
        ptx_val loaded = ptx_load_vec(row, w * s->value_dim, dims, 0);
        for (uint32_t i = 0; i < dims; i++)
            sums[i] = scale_add(ptx_elem(loaded, i), weights[w], sums[i]);
    }
    ptx_val inverse =
        ptx_select(ptx_eq(r.total, 0), 0, ptx_fast_rcp(r.total)); /* a split may be empty */
    for (uint32_t i = 0; i < dims; i++)
        r.means[i] = ptx_mul(sums[i], inverse);
    s->steps->hand_on(e, s->task, &r);
}

/* In rounds of as many heads as the buffer holds. */
static void merge(const scanner *s)
{
    const emitter *e = s->e;
    ptx_fn *k = e->k;
    const uint32_t at_once = plan_of(e).merged_heads;
    store_totals(s);
    PTX_FOR(k, first, 0, s->task->heads, at_once) {
        ptx_nounroll(k);
        ptx_val count = ptx_min(ptx_sub(s->task->heads, first), at_once);
        for (unsigned side = 0; side < 2; side++) {
            ptx_val head = ptx_sub(ptx_mad(s->t, 2, side), first);
            PTX_IF(k, ptx_lt(head, count)) {
                store_sums(s, side, head);
            }
        }
        ptxd_sync_consumers(e);
        ptxd_stamp(e, 1);
        PTX_FOR(k, i, ptx_mul(e->thread, s->steps->dims), ptx_mul(count, s->value_dim),
                consumer_warps(e) * WARP * s->steps->dims) {
            ptx_nounroll(k);
            merge_dimensions(s, first, ptx_div(i, s->value_dim), ptx_rem(i, s->value_dim));
        }
        ptxd_sync_consumers(e);
    }
}

/* ---- Tasks ---- */

static ptx_var zeroed(ptx_fn *k, ptx_type type, uint32_t lanes)
{
    ptx_var made = ptx_var_vec(k, type, lanes);
    ptx_set(k, made, 0);
    return made;
}

/* A step's keys and values are loaded as soon as their registers are free, and those of the step
 * after it sent to L2. */
static void scan(scanner *s, ptx_val start, ptx_val unfetched)
{
    ptx_fn *k = s->e->k;
    const uint32_t stride = consumer_warps(s->e) * STEP;
    s->top = ptx_var_from(k, ptx_f32(k, NO_SCORE));
    s->total = zeroed(k, PTX_F32, 1);
    for (uint32_t word = 0; word < s->value_dim / 2 / VALUE_LANES; word++)
        s->sums[word] = zeroed(k, PTX_F32, 4);
    PTX_FOR(k, first, start, s->task->end, stride) {
        ptx_nounroll(k);
        ptx_val scores[2], next = ptx_add(first, stride), is_cached = ptx_lt(next, s->cached_end);
        take_fresh_rows(s, first);
        score(s, first, scores);
        if (has_room(s)) {
            PTX_IF(k, is_cached) {
                fetch_keys(s, next);
            }
        }
        add_values(s, scores);
        ptx_continue_if(k, ptx_not(is_cached));
        if (!has_room(s))
            fetch_keys(s, next);
        fetch_values(s, next);
        foresee(s, ptx_add(next, stride), unfetched);
    }
}

/* It counts in a head's first split. */
static ptx_val sink_of(const emitter *e, const task *t)
{
    ptx_val sinks = ptxd_vector(e, &e->stage->attention.sinks);
    if (!sinks)
        return NULL;
    ptx_var sink = ptx_var_new(e->k, PTX_F32);
    ptx_load_ordered(
        e->k, sink,
        ptx_offset(sinks, ptx_add(t->head, ptx_min(ptx_div(e->lane, 4), ptx_sub(t->heads, 1)))),
        PTX_RELAXED | PTX_CTA);
    return ptx_select(ptx_eq(t->split, 0), ptx_mul(sink, LOG2_E), 2 * NO_SCORE);
}

static void fetch_first(scanner *s, ptx_val start)
{
    ptx_fn *k = s->e->k;
    s->keys = zeroed(k, PTX_U32, s->head_dim / 2 / KEY_LANES);
    for (int i = 0; i < 2; i++)
        s->values[i] = zeroed(k, PTX_U32, s->value_dim / 2 / VALUE_LANES);
    PTX_IF(k, ptx_lt(start, s->cached_end)) {
        fetch_keys(s, start);
        fetch_values(s, start);
    }
}

/* The first keys and values are on their way before the query is waited for; and all of a short
 * context, whose few blocks would otherwise meet the memory's latency at each step. */
void ptxd_run_task(const emitter *e, const task *t, const task_steps *steps)
{
    ptx_fn *k = e->k;
    const uint32_t head_dim = e->stage->attention.head_dim, warps = consumer_warps(e);
    scanner s = {e,
                 t,
                 steps,
                 head_dim,
                 plan_of(e).value_dim,
                 sink_of(e, t),
                 ptx_div(e->lane, 4),
                 ptx_rem(e->lane, 4),
                 .cached_end = ptx_min(t->fresh, t->end)};
    ptxd_tell_prefetcher(e, SCAN_BEGINS);
    ptx_val start = ptx_mad(e->warp, STEP, t->begin);
    ptx_val unfetched =
        ptx_select(t->is_split, ptx_add(t->begin, ptxd_prefetched_positions(e, head_dim)), 0);
    if (!t->first_value)
        fetch_first(&s, start);
    ptx_val second = ptx_add(start, warps * STEP);
    PTX_FOR(k, later, t->first_value ? start : second,
            ptx_select(t->is_split, ptx_add(second, 1), t->end), warps * STEP) {
        ptx_nounroll(k);
        foresee(&s, later, unfetched);
    }
    if (steps->claim_memory)
        steps->claim_memory(e);
    ptxd_prepare_heads(e, t, steps);
    if (t->first_value) /* a wide head would leave too few registers to prepare in */
        fetch_first(&s, start);
    ptxd_sync_consumers(e);
    scan(&s, start, ptx_select(t->is_split, unfetched, t->end));
    ptxd_tell_prefetcher(e, SCAN_IS_OVER);
    merge(&s);
}
