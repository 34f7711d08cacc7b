/* A folder of compiled modules. An entry holds its whole key and a checksum, and gets its name only
 * once it is complete, so processes can share the folder, and damage is a miss. Nothing here fails:
 * at worst it finds or keeps nothing. */
#ifndef PTXGEN_RUNTIME_CUDA_CACHE_H
#define PTXGEN_RUNTIME_CUDA_CACHE_H

#include <stddef.h>

typedef struct jit_key {
    const char *folder;
    const char *maker; /* the driver and the card */
    const char *text;
} jit_key;

/* The folder that ptx_device_options.cache_dir means, from malloc; NULL for none. */
char *ptx_cache_folder(const char *option);

/* The image, from malloc, or NULL. `*log` lies in the same block. */
void *ptx_cache_find(const jit_key *key, const char **log);
void ptx_cache_keep(const jit_key *key, const void *image, size_t bytes, const char *log);

#endif
