/* Allocations that fail on demand. The linker sends malloc, calloc and realloc here. */
#include "tests/support/support.h"

void *__real_malloc(size_t size);
void *__real_calloc(size_t count, size_t size);
void *__real_realloc(void *block, size_t size);

static _Thread_local size_t made, doomed;

size_t test_fail_allocation(size_t count)
{
    const size_t before = made;
    made = 0;
    doomed = count;
    return before;
}

void *__wrap_malloc(size_t size)
{
    return ++made == doomed ? NULL : __real_malloc(size);
}

void *__wrap_calloc(size_t count, size_t size)
{
    return ++made == doomed ? NULL : __real_calloc(count, size);
}

void *__wrap_realloc(void *block, size_t size)
{
    return ++made == doomed ? NULL : __real_realloc(block, size);
}
