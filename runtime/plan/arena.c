/* From the caller's lifetimes to a packing problem, and back. */
#include <ptxgen/arena.h>

#include <stdlib.h>

#include "runtime/plan/packing.h"

enum { MOST_BUFFERS = 1 << 28, WIDE_CHOICE = 16 };

#define ORDER(a, b) (((a) > (b)) - ((a) < (b)))

static int by_start(const void *left, const void *right)
{
    const slab *a = left, *b = right;
    return a->first != b->first   ? ORDER(a->first, b->first)
           : a->end != b->end     ? ORDER(b->end, a->end)
           : a->bytes != b->bytes ? ORDER(b->bytes, a->bytes)
                                  : ORDER(a->source, b->source);
}

void ptx_packing_mirror(packing *p)
{
    for (slab *s = p->slabs; s < p->slabs + p->count; s++) {
        const uint32_t first = s->first;
        s->first = p->sections - s->end;
        s->end = p->sections - first;
    }
    qsort(p->slabs, p->count, sizeof *p->slabs, by_start);
}

void ptx_packing_keep(packing *p)
{
    uint64_t height = 0;
    for (const slab *s = p->slabs; s < p->slabs + p->count; s++)
        height = s->trial + s->bytes > height ? s->trial + s->bytes : height;
    if (height >= p->height)
        return;
    p->height = height;
    for (slab *s = p->slabs; s < p->slabs + p->count; s++)
        s->offset = s->trial;
}

typedef struct moment {
    int64_t time;
    uint32_t is_start, slab;
} moment;

static int by_time(const void *left, const void *right)
{
    const moment *a = left, *b = right;
    return a->time != b->time ? ORDER(a->time, b->time) : ORDER(a->is_start, b->is_start);
}

/* A section is a run of starts and the ends that follow it: a largest set of slabs that live
 * together. */
static ptx_status cut_sections(packing *p, const ptx_lifetime *buffers)
{
    moment *moments = calloc(2 * (size_t)p->count + 1, sizeof *moments), *end = moments;
    if (!moments)
        return PTX_OUT_OF_MEMORY();
    for (uint32_t i = 0; i < p->count; i++) {
        *end++ = (moment){buffers[p->slabs[i].source].lower, 1, i};
        *end++ = (moment){buffers[p->slabs[i].source].upper, 0, i};
    }
    qsort(moments, (size_t)(end - moments), sizeof *moments, by_time);
    uint64_t live = 0;
    for (const moment *m = moments; m < end; m++) {
        slab *s = &p->slabs[m->slab];
        p->sections += !m->is_start && m[-1].is_start;
        *(m->is_start ? &s->first : &s->end) = p->sections;
        live = m->is_start ? live + s->bytes : live - s->bytes;
        p->least = live > p->least ? live : p->least;
    }
    free(moments);
    return PTX_OK;
}

static ptx_status pack(packing *p, const ptx_lifetime *buffers, size_t count, uint64_t steps)
{
    uint64_t total = 0;
    for (uint32_t i = 0; i < count; i++) {
        if (buffers[i].upper < buffers[i].lower)
            return PTX_FAIL(PTX_ERR_INVALID, "buffer %u ends before it starts", i);
        if (buffers[i].bytes > INT64_MAX - total)
            return PTX_FAIL(PTX_ERR_LIMIT, "the sizes up to buffer %u add up to more than 2^63", i);
        total += buffers[i].bytes;
        if (buffers[i].bytes && buffers[i].lower < buffers[i].upper)
            p->slabs[p->count++] = (slab){.source = i, .bytes = buffers[i].bytes};
    }
    PTX_TRY(cut_sections(p, buffers));
    p->height = p->count ? UINT64_MAX : 0;
    for (int direction = 0; direction < 2 && p->height > p->least; direction++) {
        ptx_packing_mirror(p);
        PTX_TRY(ptx_pack_skyline(p, WIDE_CHOICE));
        PTX_TRY(ptx_pack_skyline(p, 1));
    }
    return steps && p->height > p->least ? ptx_pack_search(p, steps) : PTX_OK;
}

ptx_status ptx_arena_pack(ptx_lifetime *buffers, size_t count, uint64_t search_steps,
                          uint64_t *height, uint64_t *least)
{
    PTX_NEED(height);
    if (count)
        PTX_NEED(buffers);
    if (count > MOST_BUFFERS)
        return PTX_FAIL(PTX_ERR_LIMIT, "%s: %zu buffers are more than %d", __func__, count,
                        MOST_BUFFERS);
    packing p = {.slabs = calloc(count + 1, sizeof *p.slabs)};
    const ptx_status status =
        p.slabs ? pack(&p, buffers, count, search_steps) : PTX_OUT_OF_MEMORY();
    if (status == PTX_OK) {
        for (size_t i = 0; i < count; i++)
            buffers[i].offset = 0;
        for (uint32_t i = 0; i < p.count; i++)
            buffers[p.slabs[i].source].offset = p.slabs[i].offset;
        *height = p.height;
        if (least)
            *least = p.least;
    }
    free(p.slabs);
    return ptx_blame(__func__, status);
}
