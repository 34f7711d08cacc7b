/* transformer_block_megakernel on the one layer of a random model, for tests and for timing. */
#ifndef PTXGEN_TOOLS_BLOCK_RUNNER_H
#define PTXGEN_TOOLS_BLOCK_RUNNER_H

#include <ptxgen/decode_spec.h>
#include <ptxgen/device.h>
#include <ptxgen/gguf.h>

#include "tools/models/random_model.h"

enum { BLOCK_PHASES = 5, BLOCK_POINTERS = 21 };

typedef struct block_runner {
    ptx_device *device;
    const ptx_gguf *file;
    ptx_block_spec spec;
    size_t kernel_count;
    ptx_program *programs[BLOCK_PHASES];
    ptx_entry *entries[BLOCK_PHASES];
    ptx_launch launch;
    ptx_devptr pointers[BLOCK_POINTERS]; /* its parameters, less seq_pos */
    size_t pointer_count;
    uint64_t weight_bytes;
} block_runner;

/* Sizes, formats and biases come from the model, and the rest from `spec`. With `in_phases`, each
 * phase is a kernel of its own. The calls that return an int return an exit code. */
int block_runner_open(block_runner *r, ptx_device *device, const ptx_gguf *file,
                      const random_model *shape, const ptx_block_spec *spec, uint32_t context,
                      bool in_phases);
void block_runner_close(block_runner *r);

/* On the device's stream. */
ptx_status block_runner_queue(const block_runner *r, uint32_t position);

/* Runs `count` random inputs after `depth` positions of planted cache, and gives the largest error
 * against the reference. */
int block_runner_check(const block_runner *r, uint32_t depth, uint32_t count, double *error);

#endif
