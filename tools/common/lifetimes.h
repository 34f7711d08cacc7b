/* A CSV of buffers, with the columns id, lower, upper and size. */
#ifndef PTXGEN_TOOLS_LIFETIMES_H
#define PTXGEN_TOOLS_LIFETIMES_H

#include <ptxgen/arena.h>

#include "tools/common/memory.h"

typedef struct lifetimes {
    ptx_lifetime *buffers;
    size_t count;
    byte_buffer ids; /* one after the other, each with its NUL */
} lifetimes;

/* Returns an exit code. Free the result either way. */
int lifetimes_read(lifetimes *out, const char *path);
void lifetimes_free(lifetimes *list);

#endif
