#include "tools/ptxbench/agreement.h"

#include <math.h>
#include <stdlib.h>

#include "tools/common/memory.h"
#include "tools/models/reference.h"

#define TOLERANCE 1e-2

enum { ROUTED_ROWS = 32 };

/* It brings the logits of the last `rows` tokens to the host. */
static int read_rows(const ptx_step *whole, uint32_t depth, ptx_path path, size_t rows,
                     float *logits)
{
    ptx_model *model = ptx_sequence_get_info(whole->sequence)->model;
    const ptx_model_info *info = ptx_model_get_info(model);
    ptx_step steps[2] = {*whole, *whole};
    steps[0].path = steps[1].path = path;
    steps[0].count -= rows;
    steps[1].tokens += steps[0].count;
    steps[1].count = rows;
    steps[1].outputs = PTX_OUTPUTS_ALL;
    CLI_TRY(ptx_sequence_rewind(whole->sequence, NULL, depth));
    CLI_TRY(ptx_model_step(model, NULL, steps, 2));
    CLI_TRY(ptx_sequence_wait(whole->sequence, NULL, NULL));
    CLI_TRY(ptx_download(info->device, logits, whole->logits,
                         rows * info->shape->vocab * sizeof *logits));
    return CLI_OK;
}

/* A router's near-tie spoils a row and a fault all, so with experts the best of the last rows
 * counts. */
int agreement_check(const bench_context *bench, const ptx_step *step, uint32_t depth,
                    bench_figure figure)
{
    const ptx_model_info *info = ptx_model_get_info(ptx_sequence_get_info(step->sequence)->model);
    const size_t vocab = info->shape->vocab, rows = !info->experts              ? 1
                                                    : step->count < ROUTED_ROWS ? step->count
                                                                                : ROUTED_ROWS;
    ptx_step own = *step;
    CLI_TRY(ptx_alloc(bench->device, rows * vocab * sizeof(float), &own.logits));
    float *decoded = memory_zeroed(rows * vocab, 2 * sizeof(float)),
          *batched = decoded + rows * vocab;
    int code = read_rows(&own, depth, PTX_PATH_DECODE, rows, decoded);
    code = code == CLI_OK ? read_rows(&own, depth, PTX_PATH_BATCH, rows, batched) : code;
    figure.value = INFINITY;
    for (size_t at = 0; at < rows * vocab; at += vocab)
        figure.value = fmin(figure.value, reference_error(batched + at, decoded + at, vocab));
    free(decoded);
    ptx_free(bench->device, own.logits);
    CLI_PASS(code);
    bench_report(bench, &figure);
    return figure.value <= TOLERANCE ? CLI_OK
                                     : cli_fail("the two paths' logits differ by %g", figure.value);
}
