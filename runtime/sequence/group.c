/* A group of steps' tokens: what must come before it, and its launch. */
#include "sequence.h"

static bool overlap(ptx_devptr a, uint64_t a_words, ptx_devptr b, uint64_t b_words)
{
    return a && b && a < moved(b, b_words) && b < moved(a, a_words);
}

bool ptx_must_follow(const ptx_model *model, const step_part *early, const step_part *late)
{
    const uint64_t vocab = model->shape.vocab, hidden = model->shape.hidden;
    const ptx_devptr tokens = late->tokens ? 0 : late->device_tokens;
    return early->sequence == late->sequence ||
           overlap(early->hidden, early->outputs * hidden, late->input,
                   (uint64_t)late->left * model->info.input_width) ||
           overlap(early->sequence + offsetof(sequence_state, token), 1, tokens, late->left) ||
           overlap(early->best, early->outputs, tokens, late->left) ||
           overlap(early->best, early->outputs, late->best, late->outputs) ||
           overlap(early->logits, early->outputs * vocab, late->logits, late->outputs * vocab) ||
           overlap(early->hidden, early->outputs * hidden, late->hidden, late->outputs * hidden);
}

/* A step takes all its pages at its start, so that it fails whole or not at all. */
ptx_status ptx_reserve_pages(ptx_stream *stream, const step_group *g)
{
    page_move moves[MOST_MOVES];
    const ptx_pool *pool = NULL;
    uint32_t held = 0;
    for (size_t i = 0; i < g->count; i++) {
        if (!g->sequences[i]->pool || g->parts[i].done)
            continue;
        if (held == MOST_MOVES || (held && pool != g->sequences[i]->pool)) {
            PTX_TRY(ptx_move_pages(pool, stream, moves, held));
            held = 0;
        }
        pool = g->sequences[i]->pool;
        moves[held++] = (page_move){g->parts[i].sequence, .kind = MOVE_RESERVE, g->parts[i].left};
    }
    return held ? ptx_move_pages(pool, stream, moves, held) : PTX_OK;
}

static ptx_status queue_token(const ptx_model *model, ptx_stream *stream, const step_group *g)
{
    const ptx_sequence *s = g->sequences[0];
    const step_part *part = g->parts;
    return PTX_LAUNCH(
        stream, &model->kernels[s->cache.table != 0], NULL, PTX_ARG("tapes", model->memory),
        PTX_ARG("vectors", model->vectors), PTX_ARG("scratch", s->scratch),
        PTX_ARG("sequence", s->state), PTX_ARG("token_at", part->tokens ? 0 : part->device_tokens),
        PTX_ARG("logits", part->logits), PTX_ARG("best", part->best),
        PTX_ARG("hidden", part->hidden), PTX_ARG("input", part->input),
        PTX_ARG("context", s->info.context), PTX_ARG("token", part->tokens ? *part->tokens : 0),
        PTX_ARG("done", part->done), PTX_ARG("left", part->left),
        PTX_ARG("wants_output", part->outputs), PTX_ARG("keys", s->cache.keys),
        PTX_ARG("values", s->cache.values), PTX_ARG("layer_stride", s->cache.layer_stride),
        PTX_ARG("head_stride", s->cache.head_stride),
        PTX_ARG("position_stride", s->cache.position_stride));
}

ptx_status ptx_launch_group(const ptx_model *model, ptx_stream *stream, const step_group *g)
{
    if (g->path == PTX_PATH_BATCH)
        return ptx_batch_queue(model->batch, stream, g->parts, g->count);
    return model->spec.has_rows ? ptx_queue_pass(model, stream, g->parts, g->count)
                                : queue_token(model, stream, g);
}
