/* A pass of many rows, in one launch. */
#include "kernels_spec/rows/rows.h"
#include "model.h"

static pass_row row_of(const ptx_model *model, const step_part *part, uint32_t index)
{
    pass_row row = {part->sequence, .earlier = index,
                    part->count,    part->done,
                    part->left,     moved(part->input, (uint64_t)index * model->info.input_width)};
    if (part->tokens)
        row.token = part->tokens[index];
    else
        row.token_at = moved(part->device_tokens, index);
    if (index + part->outputs >= part->count) {
        const uint64_t output = index + part->outputs - part->count;
        row.is_output = true;
        row.logits = moved(part->logits, output * model->shape.vocab);
        row.best = moved(part->best, output);
        row.hidden = moved(part->hidden, output * model->shape.hidden);
    }
    return row;
}

ptx_status ptx_queue_pass(const ptx_model *model, ptx_stream *stream, const step_part *parts,
                          size_t count)
{
    pass_row rows[MOST_ROWS];
    uint32_t used = 0, outputs = 0;
    for (const step_part *part = parts; part < parts + count; outputs += part++->outputs)
        for (uint32_t i = 0; i < part->count; i++)
            rows[used++] = row_of(model, part, i);
    return PTX_LAUNCH(stream, &model->kernels[used > ROW_GROUP], NULL,
                      PTX_ARG("tapes", model->memory), PTX_ARG("vectors", model->vectors),
                      PTX_ARG("exponents", model->exponents), PTX_ARG("scratch", model->scratch),
                      PTX_ARG("count", used), PTX_ARG("wants_output", outputs),
                      PTX_BYTES("rows", rows, used * sizeof *rows));
}
