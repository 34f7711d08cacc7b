#include "tools/ptxinfer/engine.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "tools/common/file.h"
#include "tools/common/open_device.h"
#include "tools/common/progress.h"
#include "tools/common/timing.h"

enum {
    UNKNOWN_CONTEXT = 4096,
    SIMULATED_CONTEXT = 8192,
    LARGE_FILE = 400 << 20,
    ROWS_AT_ONCE = 512,
    PIECE = 4096, /* of a prompt, between two moves of the progress bar */
    SIMULATED_PIECE = 128
};

static void warn_if_slow(const engine *e, const char *path)
{
    ptx_gguf *file;
    if (!ptx_device_get_info(e->device)->simulated || ptx_gguf_open(path, &file) != PTX_OK)
        return;
    if (ptx_gguf_file_bytes(file) > LARGE_FILE)
        cli_note("warning: this is the simulator, on which a model of %.1f GB takes many seconds "
                 "for each token",
                 1e-9 * (double)ptx_gguf_file_bytes(file));
    ptx_gguf_close(file);
}

static int fitting_context(const engine *e, uint64_t wanted, uint64_t *context)
{
    const ptx_model_info *model = ptx_model_get_info(e->model);
    ptx_memory_info memory;
    CLI_TRY(ptx_device_memory(e->device, &memory));
    const uint64_t trained =
        model->shape->trained_context ? model->shape->trained_context : UNKNOWN_CONTEXT;
    uint64_t most = memory.free_bytes / 5 * 4 / model->position_bytes;
    if (ptx_device_get_info(e->device)->simulated && !wanted && most > SIMULATED_CONTEXT)
        most = SIMULATED_CONTEXT;
    *context = wanted && (wanted < trained || !model->shape->trained_context) ? wanted : trained;
    *context = *context <= most ? *context : most ? most : 1;
    return CLI_OK;
}

int engine_open(engine *e, const char *device, const char *path, uint64_t context, uint64_t wanted)
{
    CLI_PASS(cli_open_device(device, &e->device));
    warn_if_slow(e, path);
    progress_bar bar = progress_start("loading");
    ptx_model_options options;
    ptx_model_options_init(&options);
    options.progress = progress_show;
    options.progress_user = &bar;
    const ptx_status status = ptx_model_load(e->device, path, &options, &e->model);
    progress_end(&bar);
    CLI_TRY(status);

    ptx_sequence_options sequence;
    ptx_sequence_options_init(&sequence);
    sequence.context = context;
    if (!context)
        CLI_PASS(fitting_context(e, wanted, &sequence.context));
    CLI_TRY(ptx_sequence_new(e->model, &sequence, &e->sequence));
    return CLI_OK;
}

void engine_close(engine *e)
{
    ptx_generator_free(e->generator);
    ptx_sequence_free(e->sequence);
    ptx_model_free(e->model);
    ptx_device_close(e->device);
}

/* ---- Logits ---- */

ptx_status engine_compute_logits(const engine *e, const uint32_t *tokens, size_t count, float *rows)
{
    const size_t vocab = ptx_model_get_info(e->model)->shape->vocab,
                 row_bytes = sizeof(float) * vocab;
    ptx_step step;
    ptx_step_init(&step);
    step.sequence = e->sequence;
    step.outputs = PTX_OUTPUTS_ALL;
    step.path = e->path;
    ptx_status status = ptx_alloc(
        e->device, (count < ROWS_AT_ONCE ? count : ROWS_AT_ONCE) * row_bytes, &step.logits);
    for (size_t first = 0; first < count && status == PTX_OK; first += step.count) {
        step.tokens = tokens + first;
        step.count = count - first < ROWS_AT_ONCE ? count - first : ROWS_AT_ONCE;
        status = ptx_model_step(e->model, NULL, &step, 1);
        if (status == PTX_OK)
            status = ptx_sequence_wait(e->sequence, NULL, NULL);
        if (status == PTX_OK)
            status =
                ptx_download(e->device, rows + first * vocab, step.logits, step.count * row_bytes);
    }
    ptx_free(e->device, step.logits);
    return status;
}

int engine_write_logits(const engine *e, const token_list *tokens, const char *path)
{
    const size_t row_bytes = sizeof(float) * ptx_model_get_info(e->model)->shape->vocab;
    float *rows = memory_zeroed(tokens->count, row_bytes);
    const int code = engine_compute_logits(e, tokens->tokens, tokens->count, rows) == PTX_OK
                         ? file_write(path, rows, tokens->count * row_bytes)
                         : cli_fail("%s", ptx_status_message());
    free(rows);
    return code;
}

/* ---- Text ---- */

typedef struct printer {
    const tokenizer *tokenizer;
    bool drops_space; /* SentencePiece puts one before a text */
    byte_buffer piece;
    uint64_t count;
    double first_time, last_time;
} printer;

static bool print_token(void *user, uint32_t token)
{
    printer *p = user;
    p->last_time = timing_now();
    if (!p->count++)
        p->first_time = p->last_time;
    if (!p->tokenizer)
        return printf("%s%" PRIu32, p->count > 1 ? "," : "", token) > 0 && fflush(stdout) == 0;
    p->piece.length = 0;
    tokenizer_decode(p->tokenizer, token, &p->piece);
    const size_t skipped = p->drops_space && p->piece.length && *p->piece.bytes == ' ',
                 length = p->piece.length - skipped;
    p->drops_space &= !p->piece.length;
    return !length ||
           (fwrite(p->piece.bytes + skipped, 1, length, stdout) == length && fflush(stdout) == 0);
}

/* Feeds all of a long prompt but its end, which stays in `generation`. One that cannot fit is left
 * for that to refuse. */
static int read_most(const engine *e, ptx_generation *generation)
{
    const uint64_t piece = ptx_device_get_info(e->device)->simulated ? SIMULATED_PIECE : PIECE,
                   whole = generation->prompt_count;
    uint32_t position;
    CLI_TRY(ptx_sequence_wait(e->sequence, NULL, &position));
    if (position + whole > ptx_sequence_get_info(e->sequence)->context)
        return CLI_OK;
    progress_bar bar = progress_start("reading");
    ptx_status status = PTX_OK;
    while (generation->prompt_count > piece + piece / 4 && status == PTX_OK) {
        const ptx_step step = {sizeof step,
                               e->sequence,
                               generation->prompt,
                               .count = piece,
                               .outputs = PTX_OUTPUTS_NONE,
                               .path = e->path};
        progress_show(&bar, whole - generation->prompt_count, whole);
        status = ptx_model_step(e->model, NULL, &step, 1);
        status = status == PTX_OK ? ptx_sequence_wait(e->sequence, NULL, NULL) : status;
        generation->prompt += piece;
        generation->prompt_count -= piece;
    }
    progress_end(&bar);
    CLI_TRY(status);
    return CLI_OK;
}

int engine_generate(engine *e, const tokenizer *t, const token_list *prompt,
                    const ptx_sampling *sampling, uint64_t most_tokens, bool starts_text,
                    ptx_generated *result)
{
    if (!e->generator)
        CLI_TRY(ptx_generator_new(e->sequence, &e->generator));
    printer p = {t, starts_text && t && t->adds_space, .count = 0};
    ptx_generation generation;
    ptx_generation_init(&generation);
    generation.prompt = prompt->tokens;
    generation.prompt_count = prompt->count;
    generation.max_tokens = most_tokens;
    generation.sampling = sampling;
    generation.stop_tokens = t ? t->stops.tokens : NULL;
    generation.stop_count = t ? t->stops.count : 0;
    generation.on_token = print_token;
    generation.user = &p;
    generation.path = e->path;
    const double start = timing_now();
    ptx_generated_init(result);
    CLI_PASS(read_most(e, &generation));
    const ptx_status status = ptx_generate(e->generator, NULL, &generation, result);
    free(p.piece.bytes);
    CLI_TRY(status);
    putchar('\n');
    (void)fflush(stdout);

    const double reading = (p.count ? p.first_time : timing_now()) - start;
    if (result->ending == PTX_ENDED_CONTEXT_FULL)
        cli_note("the context of %" PRIu64 " positions is full; --ctx sets it",
                 ptx_sequence_get_info(e->sequence)->context);
    cli_note("read %zu tokens at %.1f tok/s; wrote %" PRIu64 " at %.1f tok/s", prompt->count,
             (double)prompt->count / reading, p.count,
             p.count > 1 ? (double)(p.count - 1) / (p.last_time - p.first_time)
                         : (double)p.count / reading);
    return CLI_OK;
}
