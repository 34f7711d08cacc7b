/* A module's memory: a heap of blocks from its allocator, and an arena cut from that heap. */
#include "core.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { ARENA_ALIGN = 8, FIRST_CHUNK = 4096, LARGEST_CHUNK = 1 << 18 };

/* Precedes each block, and links it to the others so that the module can free them all. */
typedef struct ptx_heap_block {
    _Alignas(max_align_t) struct ptx_heap_block *next;
    struct ptx_heap_block **link; /* the pointer that points here */
    size_t size;                  /* of what follows */
} heap_block;

static void *standard_allocator(void *user, void *block, size_t old_size, size_t new_size)
{
    (void)user;
    (void)old_size;
    if (new_size)
        return realloc(block, new_size);
    free(block);
    return NULL;
}

static void *run_out(ptx_module *m)
{
    if (!m->error)
        m->error = ptx_error(NULL);
    return NULL;
}

ptx_module *ptx_module_allocate(ptx_allocator *allocator, void *user)
{
    if (!allocator)
        allocator = standard_allocator;
    ptx_module *m = allocator(user, NULL, 0, sizeof *m);
    if (m)
        *m = (ptx_module){.allocator = allocator, .user = user};
    return m;
}

void ptx_module_free(ptx_module *m)
{
    if (!m)
        return;
    for (heap_block *block = m->heap, *next; block; block = next) {
        next = block->next;
        m->allocator(m->user, block, sizeof *block + block->size, 0);
    }
    m->allocator(m->user, m, sizeof *m, 0);
}

static heap_block *header_of(void *block)
{
    return block ? (heap_block *)block - 1 : NULL;
}

/* Leaves new bytes as they are, so that room which is never used is never touched. */
static void *resize(ptx_module *m, void *block, size_t count, size_t size)
{
    if (ptx_failed(m))
        return NULL;
    if (size && count > (SIZE_MAX / 2 - sizeof(heap_block)) / size)
        return run_out(m);
    heap_block *old = header_of(block);
    heap_block *header =
        m->allocator(m->user, old, block ? sizeof *old + old->size : 0, sizeof *old + count * size);
    if (!header)
        return run_out(m);
    if (!block)
        *header = (heap_block){.next = m->heap, .link = &m->heap};
    header->size = count * size;
    *header->link = header;
    if (header->next)
        header->next->link = &header->next;
    return header + 1;
}

void *ptx_heap_resize(ptx_module *m, void *block, size_t count, size_t size)
{
    size_t old_size = block ? header_of(block)->size : 0;
    char *bytes = resize(m, block, count, size);
    if (bytes && count * size > old_size)
        memset(bytes + old_size, 0, count * size - old_size);
    return bytes;
}

void ptx_heap_free(ptx_module *m, void *block)
{
    heap_block *header = header_of(block);
    if (!header)
        return;
    *header->link = header->next;
    if (header->next)
        header->next->link = header->link;
    m->allocator(m->user, header, sizeof *header + header->size, 0);
}

bool ptx_heap_reserve(ptx_module *m, void *array, size_t count, size_t size)
{
    void *block;
    memcpy(&block, array, sizeof block);
    if (ptx_failed(m))
        return false;
    if (block && count < header_of(block)->size / size)
        return true;
    block = ptx_heap_resize(m, block, count < SIZE_MAX / 2 ? count + count / 2 + 8 : count, size);
    if (block)
        memcpy(array, &block, sizeof block);
    return block != NULL;
}

void *ptx_arena_alloc(ptx_module *m, size_t size)
{
    if (ptx_failed(m))
        return NULL;
    size_t chunk = FIRST_CHUNK + m->arena_total / 8;
    if (chunk > LARGEST_CHUNK)
        chunk = LARGEST_CHUNK;
    if (size > chunk / 4)
        return ptx_heap_resize(m, NULL, size, 1);
    size = size ? (size + ARENA_ALIGN - 1) / ARENA_ALIGN * ARENA_ALIGN : ARENA_ALIGN;
    if (size > m->arena_left) {
        char *fresh = ptx_heap_resize(m, NULL, chunk, 1);
        if (!fresh)
            return NULL;
        m->arena = fresh;
        m->arena_left = chunk;
        m->arena_total += chunk;
    }
    m->arena += size;
    m->arena_left -= size;
    return m->arena - size;
}

void *ptx_arena_array(ptx_module *m, size_t count, size_t size)
{
    return ptx_arena_alloc(m, size && count > SIZE_MAX / size ? SIZE_MAX : count * size);
}

char *ptx_arena_text(ptx_module *m, const char *text, size_t length)
{
    char *copy = ptx_arena_alloc(m, length + 1);
    if (copy && length)
        memcpy(copy, text, length);
    return copy;
}

char *ptx_arena_vformat(ptx_module *m, const char *format, va_list arguments)
{
    va_list again;
    va_copy(again, arguments);
    int length = vsnprintf(NULL, 0, format, again);
    va_end(again);
    char *text = ptx_arena_alloc(m, length < 0 ? SIZE_MAX : (size_t)length + 1);
    if (text)
        (void)vsnprintf(text, (size_t)length + 1, format, arguments);
    return text;
}

char *ptx_arena_format(ptx_module *m, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *text = ptx_arena_vformat(m, format, arguments);
    va_end(arguments);
    return text;
}
