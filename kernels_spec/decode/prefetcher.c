#include "prefetcher.h"

#include "ring.h"

/* Twice the cache layer whose scan is not yet over, plus 1 once it has begun. */
static ptx_val progress(const emitter *e)
{
    return shared_at(e, PTX_U32, e->plan->shared.scans);
}

/* The producer's `sent`, plus 1 while the ring is full; all ones at the end. */
static ptx_val report(const emitter *e)
{
    return ptx_offset(progress(e), 1);
}

void ptxd_open_prefetcher(const emitter *e)
{
    if (!e->plan->prefetch_period)
        return;
    ptx_guard(e->k, ptx_eq(e->thread, 0));
    ptx_store(e->k, progress(e), 0, ptx_vec(ptx_u32(e->k, 0), ptx_u32(e->k, 0)));
}

void ptxd_tell_prefetcher(const emitter *e, scan_moment when)
{
    if (!e->plan->prefetch_period)
        return;
    ptx_guard(e->k, ptx_eq(e->thread, 0));
    ptx_store_with(e->k, progress(e), 0,
                   ptx_mad(ptxd_by_layer(e, &e->stage->attention.cache_layer), 2, (uint32_t)when),
                   PTX_RELAXED | PTX_CTA);
}

ptx_val ptxd_is_scanning(const emitter *e)
{
    ptx_var scans = ptx_var_new(e->k, PTX_U32);
    ptx_load_ordered(e->k, scans, progress(e), PTX_RELAXED | PTX_CTA);
    return ptx_ne(ptx_and(scans, 1), 0);
}

/* None where a cache has gaps between a head's rows, or pages. */
ptx_val ptxd_prefetched_positions(const emitter *e, uint32_t head_dim)
{
    if (!e->plan->prefetch_period || !e->cache.keys)
        return ptx_u32(e->k, 0);
    return ptx_select(ptx_eq(e->cache.position_stride, 2 * head_dim),
                      ptx_u32(e->k, e->plan->spec.tuning.lead / (4 * head_dim)), 0);
}

static uint32_t kind_of(const prefetcher *s, const stage_attention *a)
{
    uint32_t kind = 0;
    for (const scan_part *p = s->parts; kind < s->kinds; p++, kind++)
        if (p->like->heads == a->heads && p->like->kv_heads == a->kv_heads &&
            p->like->head_dim == a->head_dim && p->like->window == a->window)
            break;
    return kind;
}

static scan_part part_in(const emitter *e, const stage_attention *a)
{
    ptx_val is_there;
    const task t = ptxd_first_task(e, a, &is_there);
    ptx_val has_rows = ptx_and(is_there, ptx_lt(t.begin, t.end));
    if (t.chunks)
        has_rows = ptx_and(has_rows, ptx_eq(t.chunks, 0));
    ptx_val rows = ptx_min(ptx_sub(t.end, t.begin), ptxd_prefetched_positions(e, a->head_dim));
    return (scan_part){
        a,
        ptx_mad(ptx_cvt(PTX_U64, t.kv_head), e->cache.head_stride, cache_offset(&t.cache, t.begin)),
        ptx_select(has_rows, ptx_mul(rows, 2 * a->head_dim), 0)};
}

/* In the cache layer in hand; past the last, one of no bytes. */
static scan_part next_part(const prefetcher *s)
{
    const stage_list *list = &s->e->plan->list;
    const uint32_t layers = list->net->cache_layers;
    int64_t kinds[MOST_LAYERS];
    for (const stage *each = list->stages + list->first; each < list->stages + list->end; each++)
        if (each->kind == STAGE_ATTENTION)
            kinds[each->attention.cache_layer] = kind_of(s, &each->attention);
    ptx_val kind = ptxl_lookup(ptx_min(s->layer, layers - 1), kinds, layers);
    scan_part part = {NULL, s->parts[0].start, ptx_u32(s->e->k, 0)};
    for (uint32_t i = 0; i < s->kinds; i++) {
        part.start = i ? ptx_select(ptx_eq(kind, i), s->parts[i].start, part.start) : part.start;
        part.bytes = ptx_select(ptx_eq(kind, i), s->parts[i].bytes, part.bytes);
    }
    part.bytes = ptx_select(ptx_lt(s->layer, layers), part.bytes, 0);
    return part;
}

static void begin(const emitter *e, weight_source tape, ptx_val tape_bytes, prefetcher *s)
{
    ptx_fn *k = e->k;
    const stage_list *list = &e->plan->list;
    ptx_val zero = ptx_u32(k, 0);
    ptx_comment(k, "Prefetch up to %u bytes.", e->plan->spec.tuning.lead);
    *s = (prefetcher){.e = e, .tape = tape, .tape_bytes = tape_bytes};
    for (const stage *each = list->stages + list->first;
         e->cache.keys && each < list->stages + list->end; each++)
        if (each->kind == STAGE_ATTENTION && s->kinds < MOST_SCAN_KINDS &&
            kind_of(s, &each->attention) == s->kinds)
            s->parts[s->kinds++] = part_in(e, &each->attention);
    s->last_step = ptx_var_from(k, zero);
    s->tape_done = ptx_var_from(k, zero);
    s->layer = ptx_var_from(k, zero);
    s->cache_done = ptx_var_from(k, zero);
}

void ptxd_fetch_to_l2(const emitter *e, ptx_val start, ptx_val bytes, uint32_t most_bytes)
{
    enum { LINE_BYTES = 128 };
    if (e->plan->spec.bulk_copies) {
        PTX_INST(e->k, "cp.async.bulk.prefetch.L2.global", ptx_addr(start), bytes);
        return;
    }
    ptx_val own = ptx_mul(e->lane, LINE_BYTES), from = ptx_offset(start, own);
    for (uint32_t at = 0; at < most_bytes; at += WARP * LINE_BYTES) {
        ptx_guard(e->k, ptx_lt(ptx_add(own, at), bytes));
        PTX_INST(e->k, "prefetch.global.L2", ptx_addr(ptx_offset(from, at)));
    }
}

static void fetch_cache(const prefetcher *s, const scan_part *part)
{
    const emitter *e = s->e;
    const uint32_t half_chunk = e->plan->spec.tuning.chunk / 2;
    ptx_val at = ptx_mad(ptx_cvt(PTX_U64, s->layer), e->cache.layer_stride,
                         ptx_add(part->start, ptx_cvt(PTX_U64, s->cache_done)));
    ptx_val bytes = ptx_min(ptx_sub(part->bytes, s->cache_done), half_chunk);
    ptxd_fetch_to_l2(e, ptx_offset(e->cache.keys, at), bytes, half_chunk);
    ptxd_fetch_to_l2(e, ptx_offset(e->cache.values, at), bytes, half_chunk);
    ptx_set(e->k, s->cache_done, ptx_add(s->cache_done, half_chunk));
}

/* Of an interleaved tape it takes whole pages. */
static void fetch_chunk(const prefetcher *s, ptx_val first)
{
    const emitter *e = s->e;
    const source_place from = ptxd_find_in(e, &s->tape, first);
    if (from.pointer)
        ptxd_fetch_to_l2(e, from.pointer, ptx_u32(e->k, chunk_bytes(e)), chunk_bytes(e));
    for (uint32_t i = 0; !from.pointer && i < ceil_div(chunk_bytes(e), L2_PAGE); i++)
        ptxd_fetch_to_l2(e, page_of(&from.window, i), ptx_u32(e->k, L2_PAGE), L2_PAGE);
}

/* It stands back while a scan needs the memory. */
static void fetch_tape(const prefetcher *s, ptx_val sent, ptx_val is_scanning)
{
    ptx_fn *k = s->e->k;
    const decode_tuning *t = &s->e->plan->spec.tuning;
    ptx_val first = ptx_max(s->tape_done, sent), end = ptx_add(first, t->chunk);
    ptx_val is_near = ptx_and(ptx_le(ptx_sub(end, sent), t->lead), ptx_le(end, s->tape_bytes));
    PTX_IF(k, for_producer(s->e, ptx_and(is_near, ptx_not(is_scanning)))) {
        fetch_chunk(s, first);
        ptx_set(k, s->tape_done, end);
    }
}

static void take_step(const prefetcher *s, ptx_val sent)
{
    const emitter *e = s->e;
    ptx_fn *k = e->k;
    ptx_var scans = ptx_var_new(k, PTX_U32);
    ptx_load_ordered(k, scans, progress(e), PTX_RELAXED | PTX_CTA);
    ptx_val layer = ptx_shr(scans, 1);
    ptx_set(k, s->cache_done, ptx_select(ptx_eq(layer, s->layer), s->cache_done, 0));
    ptx_set(k, s->layer, layer);
    if (s->kinds) {
        const scan_part part = next_part(s);
        ptx_if(k, for_producer(e, ptx_lt(s->cache_done, part.bytes)));
        fetch_cache(s, &part);
        ptx_else(k);
    }
    if (e->plan->is_memory_bound)
        fetch_tape(s, sent, ptx_ne(ptx_and(scans, 1), 0));
    if (s->kinds)
        ptx_end(k);
}

/* Memory is also idle while the ring takes in what lies in L2 already. A late step lets the next
 * come early, but steps are not saved up. */
static void keep_pace(const prefetcher *s, ptx_val sent, ptx_val is_ring_full)
{
    ptx_fn *k = s->e->k;
    const uint32_t period = s->e->plan->prefetch_period;
    ptx_val now = read_now(k, PTX_CLOCK), waited = ptx_sub(now, s->last_step);
    ptx_val is_memory_idle = ptx_or(is_ring_full, ptx_gt(s->tape_done, sent));
    PTX_IF(k, for_producer(s->e, ptx_and(is_memory_idle, ptx_ge(waited, period)))) {
        ptx_set(k, s->last_step,
                ptx_select(ptx_gt(waited, 2 * period), ptx_sub(now, period / 2),
                           ptx_add(s->last_step, period)));
        take_step(s, sent);
    }
}

/* The producer's own waits are bounded, and so it always stops this one. */
void ptxd_run_prefetcher(const emitter *e, weight_source tape, ptx_val tape_bytes)
{
    ptx_fn *k = e->k;
    if (!e->plan->prefetchers)
        return;
    PTX_IF(k, ptx_lt(e->warp, e->plan->threads / WARP - 1)) {
        prefetcher s;
        begin(e, tape, tape_bytes, &s);
        PTX_FOR(k, tries, 0, INT32_MAX, 1) {
            ptx_nounroll(k);
            ptx_var told = ptx_var_new(k, PTX_U32);
            ptx_load_ordered(k, told, report(e), PTX_RELAXED | PTX_CTA);
            ptx_break_if(k, for_producer(e, ptx_eq(told, UINT32_MAX)));
            keep_pace(&s, ptx_and(told, ~1U), ptx_ne(ptx_and(told, 1), 0));
        }
        ptx_return(k);
    }
}

/* ---- In the producer ---- */

static bool is_in_producer(const emitter *e)
{
    return e->plan->prefetch_period && !e->plan->prefetchers;
}

static void tell(const emitter *e, ptx_val word)
{
    if (e->plan->prefetchers)
        ptx_store_with(e->k, report(e), 0, word, PTX_RELAXED | PTX_CTA);
}

void ptxd_begin_prefetcher(const emitter *e, weight_source tape, ptx_val tape_bytes, prefetcher *s)
{
    s->e = e;
    if (is_in_producer(e))
        begin(e, tape, tape_bytes, s);
}

void ptxd_prefetch_until(const prefetcher *s, ptx_val is_over, ptx_val sent, ptx_val is_ring_full)
{
    const emitter *e = s->e;
    tell(e, ptx_or(sent, ptx_cvt(PTX_U32, is_ring_full)));
    ptx_break_if(e->k, is_over);
    if (is_in_producer(e))
        keep_pace(s, sent, is_ring_full);
}

void ptxd_stop_prefetcher(const emitter *e)
{
    tell(e, ptx_u32(e->k, UINT32_MAX));
}
