/* Sampling on the device, and generation that needs no host between tokens.
 *
 *     ptx_generator *generator;
 *     ptx_generator_new(sequence, &generator);
 *
 *     ptx_generation generation;
 *     ptx_generation_init(&generation);
 *     generation.prompt = tokens;
 *     generation.prompt_count = count;
 *     generation.on_token = print_token;
 *     ptx_generate(generator, NULL, &generation, NULL); */
#ifndef PTXGEN_GENERATE_H
#define PTXGEN_GENERATE_H

#include "decoder.h"

PTX_BEGIN_DECLS

/* ---- Sampling ---- */

/* Logits are divided by the temperature. Top-k keeps the k largest. Top-p then keeps the fewest of
 * the largest that hold that share of what is left. Of equal logits the lower token comes first,
 * and a NaN comes last. The token drawn depends on the logits, these settings and a counter alone.
 */
typedef struct ptx_sampling {
    size_t size;
    double temperature; /* default 0: always the best token */
    double top_p;       /* above 0; default 1: all */
    uint64_t top_k;     /* default 0: all */
    uint64_t seed;
} ptx_sampling;

void ptx_sampling_init_sized(ptx_sampling *sampling, size_t size);
#define ptx_sampling_init(sampling) ptx_sampling_init_sized(sampling, sizeof *(sampling))

/* The sampling kernel and its scratch, for one vocabulary. It serves one stream at a time. */
typedef struct ptx_sampler ptx_sampler;

ptx_status ptx_sampler_new(ptx_device *device, uint32_t vocab, ptx_sampler **sampler);
void ptx_sampler_free(ptx_sampler *sampler);

/* Queues one draw from the f32 `logits` into the u32 at `token`. The u32 at `counter` is read when
 * the draw runs, and picks the random numbers: give a sequence's position word, and a captured
 * step draws anew on each replay. It neither allocates nor waits. NULL `sampling` is the default.
 */
ptx_status ptx_sample(ptx_sampler *sampler, ptx_stream *stream, const ptx_sampling *sampling,
                      ptx_devptr logits, ptx_devptr counter, ptx_devptr token);

/* ---- Generation ---- */

/* Gets each token as it arrives, and returns false to end the generation after it. */
typedef bool (*ptx_token_fn)(void *user, uint32_t token);

typedef struct ptx_generation {
    size_t size;
    const uint32_t *prompt; /* fed first; at least one token */
    uint64_t prompt_count;
    uint64_t max_tokens;          /* default 0: until a stop token, or the context is full */
    const ptx_sampling *sampling; /* NULL for the best token */
    const uint32_t *stop_tokens;  /* each ends the generation, and on_token does not get it */
    uint64_t stop_count;
    ptx_token_fn on_token; /* may be NULL */
    void *user;
    uint32_t path; /* a ptx_path, for the prompt */
    uint32_t reserved;
} ptx_generation;

void ptx_generation_init_sized(ptx_generation *generation, size_t size);
#define ptx_generation_init(generation) ptx_generation_init_sized(generation, sizeof *(generation))

typedef enum ptx_ending {
    PTX_ENDED_AT_LIMIT = 0,
    PTX_ENDED_AT_STOP_TOKEN = 1,
    PTX_ENDED_BY_CALLER = 2,
    PTX_ENDED_CONTEXT_FULL = 3
} ptx_ending;

typedef struct ptx_generated {
    size_t size;
    uint64_t count;      /* of tokens, less a stop token */
    uint32_t last_token; /* the last one drawn, which may be a stop token */
    uint32_t ending;     /* a ptx_ending */
} ptx_generated;

void ptx_generated_init_sized(ptx_generated *generated, size_t size);
#define ptx_generated_init(generated) ptx_generated_init_sized(generated, sizeof *(generated))

/* A sampler and buffers for one sequence. Free it before the sequence. */
typedef struct ptx_generator ptx_generator;

ptx_status ptx_generator_new(ptx_sequence *sequence, ptx_generator **generator);
void ptx_generator_free(ptx_generator *generator);

/* Feeds the prompt and draws tokens, with a few steps always queued ahead of the one that the host
 * is reading. Steps that ran past the end are rewound: the sequence then holds the prompt and every
 * token drawn but the last, so start the next prompt with `last_token` to go on. A NULL stream is
 * the device's own. `generated` is initialised, or NULL. */
ptx_status ptx_generate(ptx_generator *generator, ptx_stream *stream,
                        const ptx_generation *generation, ptx_generated *generated);

PTX_END_DECLS

#endif
