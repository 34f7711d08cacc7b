/* A model on a device, with one sequence. The calls that return an int return an exit code. */
#ifndef PTXGEN_TOOLS_PTXINFER_ENGINE_H
#define PTXGEN_TOOLS_PTXINFER_ENGINE_H

#include <ptxgen/generate.h>

#include "tools/ptxinfer/tokenizer.h"

typedef struct engine {
    ptx_device *device;
    ptx_model *model;
    ptx_sequence *sequence;
    ptx_generator *generator;
    uint32_t path; /* a ptx_path */
} engine;

/* A `context` of 0 takes `wanted` positions, or for 0 again the trained context, as far as they
 * fit. Close it even if opening fails. */
int engine_open(engine *e, const char *device, const char *path, uint64_t context, uint64_t wanted);
void engine_close(engine *e);

/* Scores the second half of each whole window of the tokens. */
int engine_print_perplexity(const engine *e, const tokenizer *t, token_list *tokens, size_t window);

/* Each feeds the tokens, and writes a row of f32 logits for each. */
ptx_status engine_compute_logits(const engine *e, const uint32_t *tokens, size_t count,
                                 float *rows);
int engine_write_logits(const engine *e, const token_list *tokens, const char *path);

/* Feeds the prompt, and streams what follows to stdout: as text, or with no tokenizer as ids. */
int engine_generate(engine *e, const tokenizer *t, const token_list *prompt,
                    const ptx_sampling *sampling, uint64_t most_tokens, bool starts_text,
                    ptx_generated *result);

#endif
