/* One chunk through the stages, a launch or two for each. */
#include "batch.h"

typedef struct chunk {
    batch *b;
    ptx_stream *stream;
    uint32_t segments, rows, outputs;
    uint32_t first; /* the stage in hand leaves out the rows before it; a multiple of 8 */
} chunk;

#define SEGMENTS(c)                                                                                \
    PTX_ARG("segments", table_at((c)->b, TABLE_SEGMENTS)),                                         \
        PTX_ARG("row_segments", table_at((c)->b, TABLE_ROW_SEGMENTS))
#define OUTPUTS(c)                                                                                 \
    PTX_ARG("output_rows", table_at((c)->b, TABLE_OUTPUT_ROWS)),                                   \
        PTX_ARG("ranks", table_at((c)->b, TABLE_RANKS))

/* ---- Its rows ---- */

/* Tokens that are on the device leave gaps. */
static ptx_status send_tokens(const chunk *c, const step_part *parts)
{
    uint32_t values[PROMPT_TOKENS_BY_VALUE], held = 0, row = 0;
    bool has_any = false;
    for (const step_part *part = parts; part < parts + c->segments; part++) {
        for (uint32_t i = 0; i < part->count; i++) {
            values[held++] = part->tokens ? part->tokens[i] : 0;
            has_any |= part->tokens != NULL;
            if (++row < c->rows && held < PROMPT_TOKENS_BY_VALUE)
                continue;
            if (has_any)
                PTX_TRY(PTX_LAUNCH(
                    c->stream, &c->b->take, NULL,
                    PTX_ARG("to", table_at(c->b, TABLE_TOKENS) + (row - held) * sizeof *values),
                    PTX_ARG("count", held), PTX_BYTES("values", values, held * sizeof *values)));
            held = 0;
            has_any = false;
        }
    }
    return PTX_OK;
}

static ptx_status list_rows(const chunk *c, const step_part *parts)
{
    chunk_segment values[PROMPT_SEGMENTS_BY_VALUE];
    uint32_t held = 0, row = 0, output = 0;
    for (uint32_t i = 0; i < c->segments; i++) {
        const step_part *p = &parts[i];
        values[held++] = (chunk_segment){.sequence = p->sequence,
                                         .tokens = p->tokens ? table_at(c->b, TABLE_TOKENS) +
                                                                   row * sizeof(uint32_t)
                                                             : p->device_tokens,
                                         .input = p->input,
                                         .logits = p->logits,
                                         .best = p->best,
                                         .hidden = p->hidden,
                                         .count = p->count,
                                         .first_row = row,
                                         .outputs = p->outputs,
                                         .first_output = output,
                                         .left = p->done ? 0 : p->left,
                                         .checked = p->tokens || p->is_checked ? p->left : 0,
                                         .done = p->done};
        row += p->count;
        output += p->outputs;
        if (i + 1 < c->segments && held < PROMPT_SEGMENTS_BY_VALUE)
            continue;
        const ptx_launch launch = ptx_on_grid(&c->b->begin, held, 1);
        PTX_TRY(PTX_LAUNCH(c->stream, &c->b->begin, &launch, SEGMENTS(c),
                           PTX_ARG("row_tokens", table_at(c->b, TABLE_ROW_TOKENS)), OUTPUTS(c),
                           PTX_ARG("first", i + 1 - held),
                           PTX_BYTES("values", values, held * sizeof *values)));
        held = 0;
    }
    return PTX_OK;
}

/* ---- Its stages ---- */

/* What differs between the stages of a body, as kernels take it. */
typedef struct stage_data {
    uint32_t data[MOST_TERMS];
    uint64_t inputs[MOST_INPUTS], outputs[MOST_OUTPUTS];
} stage_data;

static ptx_devptr rows_of(const chunk *c, const view *of)
{
    const buffer *each = &c->b->list.buffers[of->buffer];
    const uint64_t each_row = each->kind != BUFFER_OPERAND                    ? token_bytes_in(each)
                              : c->b->list.stages[each->writer].experts.count ? 0
                                                                              : SLAB_BYTES;
    return buffer_at(c->b, of->buffer) + c->first * each_row;
}

static stage_data data_of(const chunk *c, const stage *s)
{
    stage_data d = {0};
    for (uint32_t i = 0; i < s->term_count; i++)
        d.data[i] = s->terms[i].datum;
    for (uint32_t i = 0; i < s->input_count; i++)
        d.inputs[i] = moved(rows_of(c, &s->inputs[i]), s->inputs[i].shift);
    for (uint32_t i = 0; i < s->output_count; i++)
        d.outputs[i] = rows_of(c, &s->outputs[i]);
    return d;
}

static ptx_status embed(const chunk *c, const stage *s)
{
    const ptx_model *model = c->b->model;
    const ptx_named_kernel *kernel = c->b->kernels[s->body];
    const ptx_launch launch =
        ptx_on_grid(kernel, ceil_div(s->width, KBLOCK_WEIGHTS),
                    ceil_div(c->rows, s->matrix_count ? PROMPT_EMBED_ROWS : 1));
    return PTX_LAUNCH(
        c->stream, kernel, &launch, PTX_ARG("out", buffer_at(c->b, s->outputs[0].buffer)),
        PTX_ARG("tapes", model->memory), PTX_ARG("row_tokens", table_at(c->b, TABLE_ROW_TOKENS)),
        PTX_ARG("rows", c->rows), SEGMENTS(c),
        PTX_BYTES("matrix", &model->plan.layout.placements[s->matrices[0].index],
                  sizeof(placement)));
}

/* Experts' seats are counted from the first row in hand. */
static uint32_t first_seat(const chunk *c, const stage *s)
{
    return s->experts.count ? 0 : c->first;
}

static ptx_status elementwise(const chunk *c, const stage *s, uint32_t rows)
{
    const stage_data d = data_of(c, s);
    const ptx_named_kernel *kernel = c->b->kernels[s->body];
    const ptx_launch launch = ptx_on_grid(kernel, rows - c->first, most(s->experts.choices, 1));
    return PTX_LAUNCH(c->stream, kernel, &launch, PTX_ARG("vectors", c->b->model->vectors),
                      PTX_ARG("scales", scales_at(c->b, &s->outputs[s->output_count - 1]) +
                                            first_seat(c, s) * sizeof(float)),
                      PTX_ARG("pitch", pitch_of(s, rows)),
                      PTX_ARG("pairs", LIST_AT(c->b, s, pairs)), PTX_ARG("norm", s->norm.weights),
                      PTX_ARG("eps", s->norm.eps), PTX_BYTES("data", d.data, sizeof d.data),
                      PTX_BYTES("inputs", d.inputs, sizeof d.inputs),
                      PTX_BYTES("outputs", d.outputs, sizeof d.outputs), SEGMENTS(c), OUTPUTS(c));
}

static ptx_status attend(const chunk *c, const stage *s)
{
    const stage_attention *a = &s->attention;
    const stage_data d = data_of(c, s);
    const ptx_named_kernel *kernels = c->b->kernels[s->body];
    const uint32_t heads = a->heads + (a->is_borrowed ? 0 : a->kv_heads);
    ptx_launch launches[] = {
        ptx_on_grid(&kernels[0], c->rows, ceil_div(heads, PROMPT_HEAD_WARPS)),
        ptx_on_grid(&kernels[1], a->kv_heads,
                    c->rows * (a->heads / a->kv_heads) / PROMPT_QUERIES + c->segments)};
    launches[1].grid[2] = cached_parts(a);
    for (unsigned i = 0; i < 2; i++)
        PTX_TRY(PTX_LAUNCH(
            c->stream, &kernels[i], &launches[i], PTX_ARG("queries", queries_at(c->b, s)),
            PTX_ARG("out", d.outputs[0]), PTX_ARG("vectors", c->b->model->vectors), SEGMENTS(c),
            PTX_ARG("segment_count", c->segments), PTX_ARG("pitch", pitch_of(s, c->rows)),
            PTX_ARG("head_count", heads), PTX_ARG("sinks", a->sinks),
            PTX_ARG("cache_layer", a->cache_layer), PTX_ARG("window", a->window),
            PTX_ARG("rotation", a->rotation), PTX_ARG("scale", a->scale),
            PTX_BYTES("inputs", d.inputs, sizeof d.inputs),
            PTX_BYTES("norms", a->norms, sizeof a->norms)));
    return PTX_OK;
}

static ptx_status run_delta(const chunk *c, const stage *s)
{
    const stage_data d = data_of(c, s);
    const ptx_named_kernel *kernel = c->b->kernels[s->body];
    const ptx_launch launch = ptx_on_grid(kernel, c->b->list.net->delta.heads, c->segments);
    return PTX_LAUNCH(c->stream, kernel, &launch, PTX_ARG("out", d.outputs[0]),
                      PTX_ARG("vectors", c->b->model->vectors), SEGMENTS(c),
                      PTX_ARG("pitch", pitch_of(s, c->rows)), PTX_ARG("number", s->delta.number),
                      PTX_ARG("eps", s->delta.eps), PTX_BYTES("inputs", d.inputs, sizeof d.inputs),
                      PTX_BYTES("places", s->delta.vectors, sizeof s->delta.vectors));
}

static ptx_status choose(const chunk *c, const stage *s)
{
    const ptx_named_kernel *kernels = c->b->kernels[s->body];
    for (unsigned i = 0; i < 2; i++) {
        const ptx_launch launch =
            ptx_on_grid(&kernels[i], i ? 1 : ceil_div(c->rows - c->first, PROMPT_CHOOSERS), 1);
        PTX_TRY(PTX_LAUNCH(
            c->stream, &kernels[i], &launch, PTX_ARG("scores", data_of(c, s).inputs[0]),
            PTX_ARG("tokens", c->rows - c->first), PTX_ARG("scale", s->experts.scale),
            PTX_ARG("ranges", LIST_AT(c->b, s, ranges)), PTX_ARG("pairs", LIST_AT(c->b, s, pairs)),
            PTX_ARG("seats", LIST_AT(c->b, s, seats))));
    }
    return PTX_OK;
}

static ptx_status queue_stage(const chunk *c, const stage *s)
{
    switch (s->kind) {
    case STAGE_EMBED:
        return embed(c, s);
    case STAGE_ELEMENTWISE:
        return elementwise(c, s, c->rows);
    case STAGE_ATTENTION:
        return attend(c, s);
    case STAGE_DELTA:
        return run_delta(c, s);
    case STAGE_CHOICE:
        return choose(c, s);
    default:
        return ptx_queue_product(c->b, c->stream, s, rows_of(c, s->outputs), first_seat(c, s),
                                 c->rows - c->first, pitch_of(s, c->rows));
    }
}

/* The stage before the logits takes only the rows that give outputs. */
static ptx_status compute_logits(const chunk *c, const stage *s)
{
    const stage_data d = data_of(c, s);
    const ptx_devptr sums = table_at(c->b, TABLE_LOGITS);
    PTX_TRY(elementwise(c, s - 1, c->outputs));
    for (uint32_t first = 0; first < c->outputs; first += c->b->logit_rows) {
        const uint32_t count = least(c->outputs - first, c->b->logit_rows);
        const ptx_launch launch =
            ptx_on_grid(&c->b->logits, ceil_div(s->matrices[0].rows, PROMPT_LOGITS), count);
        PTX_TRY(ptx_queue_product(c->b, c->stream, s, sums, first, count, pitch_of(s, c->outputs)));
        PTX_TRY(PTX_LAUNCH(c->stream, &c->b->logits, &launch, PTX_ARG("sums", sums),
                           PTX_ARG("vectors", c->b->model->vectors), SEGMENTS(c), OUTPUTS(c),
                           PTX_ARG("first", first), PTX_BYTES("data", d.data, sizeof d.data)));
    }
    return PTX_OK;
}

/* No later token needs anything of these stages, so they begin at the first row with an output. */
static ptx_status queue_tail(const chunk *c, const step_part *parts)
{
    const stage_list *list = &c->b->list;
    chunk tail = *c;
    for (; !parts->outputs; parts++)
        tail.first += parts->count;
    tail.first = (tail.first + parts->count - parts->outputs) / 8 * 8;
    for (uint32_t i = c->b->tail; i < list->count - 2; i++)
        PTX_TRY(queue_stage(&tail, &list->stages[i]));
    return compute_logits(c, &list->stages[list->count - 1]);
}

static ptx_status queue_chunk(const chunk *c, const step_part *parts)
{
    const stage_list *list = &c->b->list;
    PTX_TRY(send_tokens(c, parts));
    PTX_TRY(list_rows(c, parts));
    for (uint32_t i = list->first; i < least(list->end, c->b->tail); i++)
        PTX_TRY(queue_stage(c, &list->stages[i]));
    if (c->outputs)
        PTX_TRY(queue_tail(c, parts));
    const ptx_launch launch = ptx_on_grid(&c->b->end, c->segments, 1);
    return PTX_LAUNCH(c->stream, &c->b->end, &launch, SEGMENTS(c), OUTPUTS(c));
}

ptx_status ptx_batch_queue(batch *b, ptx_stream *stream, const step_part *parts, size_t count)
{
    chunk c = {b, stream, .segments = (uint32_t)count};
    for (size_t i = 0; i < count; i++) {
        c.rows += parts[i].count;
        c.outputs += parts[i].outputs;
    }
    return queue_chunk(&c, parts);
}
