#include "tools/ptxbench/agreement.h"

#include <math.h>
#include <stdlib.h>

#include "tools/common/memory.h"
#include "tools/ptxbench/bound.h"

#define TOLERANCE 1e-2

enum { ROUTED_ROWS = 32, PROBED_TOKENS = 2 };

typedef struct comparison {
    ptx_step step;
    uint32_t depth;
    size_t rows;      /* the last tokens, whose logits count */
    bool shares_past; /* the batched path reads the tokens before those, for both */
} comparison;

static int read_rows(const comparison *c, const ptx_model_info *info, ptx_path path, float *logits)
{
    ptx_sequence *sequence = c->step.sequence;
    ptx_step steps[2] = {c->step, c->step};
    steps[0].path = c->shares_past ? PTX_PATH_BATCH : path;
    steps[0].count -= c->rows;
    steps[1].path = path;
    steps[1].tokens += steps[0].count;
    steps[1].count = c->rows;
    steps[1].outputs = PTX_OUTPUTS_ALL;
    CLI_TRY(ptx_sequence_rewind(sequence, NULL, c->depth));
    CLI_TRY(ptx_model_step(ptx_sequence_get_info(sequence)->model, NULL, steps, 2));
    CLI_TRY(ptx_sequence_wait(sequence, NULL, NULL));
    CLI_TRY(ptx_download(info->device, logits, c->step.logits,
                         c->rows * info->shape->vocab * sizeof *logits));
    return CLI_OK;
}

/* Lowers `error` to that of the best row. */
static int compare(comparison c, const ptx_model_info *info, double *error)
{
    const size_t vocab = info->shape->vocab, count = c.rows * vocab;
    CLI_TRY(ptx_alloc(info->device, count * sizeof(float), &c.step.logits));
    float *decoded = memory_zeroed(count, 2 * sizeof(float)), *batched = decoded + count;
    int code = read_rows(&c, info, PTX_PATH_DECODE, decoded);
    code = code == CLI_OK ? read_rows(&c, info, PTX_PATH_BATCH, batched) : code;
    for (size_t at = 0; at < count; at += vocab)
        *error = fmin(*error, reference_error(batched + at, decoded + at, vocab));
    free(decoded);
    ptx_free(info->device, c.step.logits);
    return code;
}

/* Where attention counts for much, as in Gemma, a near-tie spoils later rows through the cache. */
static int compare_from_one_past(const comparison *whole, const ptx_model_info *info, double *error)
{
    cli_note("the paths differ by %.2g, which routers' near-ties can cause, so single tokens are "
             "compared after the same past",
             *error);
    comparison one = {whole->step, whole->depth, .rows = 1, .shares_past = true};
    for (size_t left = whole->rows; left && *error > TOLERANCE; left--, one.step.count--)
        CLI_PASS(compare(one, info, error));
    return CLI_OK;
}

/* The reference is too slow for the whole step, so its first tokens tell how the model takes
 * rounding. */
static int explain(const char *model_path, const reference_options *past, const ptx_step *step,
                   double error)
{
    ptx_gguf *file;
    CLI_TRY(ptx_gguf_open(model_path, &file));
    const double bound = bound_for_model(&(reference_check){
        file, past, step->tokens, step->count < PROBED_TOKENS ? step->count : PROBED_TOKENS,
        .bound = TOLERANCE});
    ptx_gguf_close(file);
    return error <= bound
               ? CLI_OK
               : cli_fail("the two paths' logits differ by %.2g; the bound is %.2g", error, bound);
}

/* A router's near-tie spoils a row and a fault all, so with experts the best of the last rows
 * counts. */
int agreement_check(const bench_context *bench, const char *model_path,
                    const reference_options *past, const ptx_step *step, bench_figure figure)
{
    const ptx_model_info *info = ptx_model_get_info(ptx_sequence_get_info(step->sequence)->model);
    const size_t most_rows = info->experts ? ROUTED_ROWS : 1;
    const comparison whole = {*step, past->planted,
                              .rows = step->count < most_rows ? step->count : most_rows};
    figure.value = INFINITY;
    CLI_PASS(compare(whole, info, &figure.value));
    if (info->experts && figure.value > TOLERANCE)
        CLI_PASS(compare_from_one_past(&whole, info, &figure.value));
    bench_report(bench, &figure);
    return figure.value <= TOLERANCE ? CLI_OK : explain(model_path, past, step, figure.value);
}
