/* A loop shared among the host's cores. */
#ifndef PTXGEN_TOOLS_PARALLEL_H
#define PTXGEN_TOOLS_PARALLEL_H

#include <stddef.h>

typedef void (*parallel_body)(const void *user, size_t first, size_t end);

/* Calls `body` on ranges that make up 0 to `count`, and waits. `cost` is about the number of
 * operations for one index; a cheap loop stays on this thread. */
void parallel_for(size_t count, size_t cost, parallel_body body, const void *user);

#endif
