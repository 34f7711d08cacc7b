/* Public structs start with their size, so that they can grow. */
#ifndef PTXGEN_SIZED_H
#define PTXGEN_SIZED_H

#include <string.h>

/* Sets up a caller's struct of `size` bytes from `value`. Fields that this library lacks are zero.
 */
static inline void ptx_init_sized(void *into, size_t size, const void *value, size_t value_size)
{
    if (!into || size < sizeof size)
        return;
    memset(into, 0, size);
    memcpy(into, value, size < value_size ? size : value_size);
    memcpy(into, &size, sizeof size);
}

static inline size_t ptx_size_of_sized(const void *given)
{
    size_t size = 0;
    if (given)
        memcpy(&size, given, sizeof size);
    return size;
}

/* Reads a caller's struct over the defaults in `into`. Returns 0 if it was never initialised, or
 * sets a field that this library lacks. */
static inline int ptx_read_sized(void *into, size_t into_size, const void *given)
{
    const size_t size = ptx_size_of_sized(given);
    if (size <= sizeof size || size > 4096)
        return 0;
    for (size_t i = into_size; i < size; i++)
        if (((const char *)given)[i])
            return 0;
    memcpy(into, given, size < into_size ? size : into_size);
    memcpy(into, &into_size, sizeof into_size);
    return 1;
}

#endif
