/* Packs buffers with known lifetimes into one arena. The same input always gives the same offsets.
 */
#ifndef PTXGEN_ARENA_H
#define PTXGEN_ARENA_H

#include "status.h"

PTX_BEGIN_DECLS

/* A buffer that lives from `lower` up to, and not at, `upper`. This layout is final. */
typedef struct ptx_lifetime {
    int64_t lower, upper;
    uint64_t bytes;
    uint64_t offset; /* the result */
} ptx_lifetime;

/* A budget with which a few hundred hard buffers take some seconds. */
#define PTX_ARENA_SEARCH_STEPS 10000000

/* Gives each buffer an offset, so that two that live at the same time share no byte. Every offset
 * is a sum of sizes, so sizes that are multiples of an alignment give aligned offsets.
 *
 * With 0 steps the packing is a quick one, in time n log n. Otherwise a search goes lower, until it
 * has used up its steps or meets `*least`: the largest sum of live sizes, below which no packing
 * goes. `least` may be NULL. More than 2,048 buffers get the quick packing alone. */
ptx_status ptx_arena_pack(ptx_lifetime *buffers, size_t count, uint64_t search_steps,
                          uint64_t *height, uint64_t *least);

PTX_END_DECLS

#endif
