/* The reference's way from tokens to logits. */
#include "parts.h"

reference *reference_new(const ptx_gguf *file, const reference_options *options)
{
    reference *r = memory_zeroed(1, sizeof *r);
    r->file = file;
    if (options)
        r->options = *options;
    const char *arch = "";
    size_t length = 0;
    (void)ptx_gguf_text(ptx_gguf_find_entry(file, "general.architecture"), 0, &arch, &length);
    (void)snprintf(r->arch, sizeof r->arch, "%.*s", (int)length, arch);
    r->layers = ref_size(r, "block_count", 0) - ref_size(r, "nextn_predict_layers", 0);
    r->hidden = ref_size(r, "embedding_length", 0);
    r->eps = ref_setting(r, "attention.layer_norm_rms_epsilon", 0);
    r->vocab = ref_tensor(r, "token_embd", ".weight")->dims[1];
    r->past = memory_zeroed(r->layers, sizeof *r->past);
    r->position = r->options.planted;
    r->last_hidden = memory_zeroed(r->hidden, sizeof *r->last_hidden);
    return r;
}

void reference_free(reference *r)
{
    if (!r)
        return;
    free(r->last_hidden);
    for (layer_past *past = r->past; past < r->past + r->layers; past++) {
        free(past->cache[0]);
        free(past->cache[1]);
        free(past->states);
        free(past->inputs);
    }
    free(r->past);
    free(r->decisions);
    free(r);
}

uint32_t reference_vocab(const reference *r)
{
    return (uint32_t)r->vocab;
}

const char *reference_missing(const reference *r)
{
    return *r->missing ? r->missing : NULL;
}

const float *reference_hidden(const reference *r)
{
    return r->last_hidden;
}

/* A key of granite's that is missing or 0 scales nothing. */
static double scale_of(const reference *r, const char *key)
{
    const double scale = ref_setting(r, key, 0);
    return scale != 0 ? scale : 1;
}

/* Ends a branch, which it frees: Gemma's norm after it, and the sum. */
static void add_branch(reference *r, double *y, const char *norm, size_t tokens, double *x)
{
    const double scale = scale_of(r, "residual_scale");
    if (is_kin_of(r, "gemma"))
        ref_normalise(r, norm, y, tokens, r->hidden);
    for (size_t i = 0; i < tokens * r->hidden; i++)
        x[i] += y[i] * scale;
    free(y);
}

static size_t own_width(const reference *r)
{
    return ref_size(r, "embedding_length_per_layer_input", 0);
}

/* Gemma 4's embeddings, as [token][layer][value]. */
static double *embed_for_layers(reference *r, const uint32_t *tokens, const double *x, size_t count)
{
    const size_t width = own_width(r), all = width * r->layers;
    double *looked_up =
               ref_embed(r, "per_layer_token_embd", tokens, count, all, sqrt((double)width)),
           *projected = ref_linear(r, "per_layer_model_proj", all, x, count);
    for (size_t i = 0; i < count * all; i++)
        projected[i] /= sqrt((double)r->hidden);
    ref_normalise(r, "per_layer_proj_norm", projected, count * r->layers, width);
    for (size_t i = 0; i < count * all; i++)
        looked_up[i] = (looked_up[i] + projected[i]) / sqrt(2);
    free(projected);
    return looked_up;
}

static void add_own_embedding(reference *r, const double *embeddings, double *x, size_t tokens)
{
    const size_t width = own_width(r);
    double *gates = ref_linear(r, "inp_gate", width, x, tokens);
    for (size_t i = 0; i < tokens * width; i++)
        gates[i] =
            gelu(gates[i]) * embeddings[(i / width * r->layers + r->layer) * width + i % width];
    add_branch(r, ref_linear(r, "proj", r->hidden, gates, tokens), "post_norm", tokens, x);
    free(gates);
}

static void run_layers(reference *r, double *x, const double *embeddings, size_t tokens)
{
    for (r->layer = 0; r->layer < r->layers; r->layer++) {
        (void)snprintf(r->prefix, sizeof r->prefix, "blk.%zu.", r->layer);
        double *input = ref_normalised(r, "attn_norm", x, tokens);
        ref_round(r, input, tokens * r->hidden);
        add_branch(r,
                   (ref_tensor(r, "ssm_a", "") ? ref_delta_net : ref_attention)(r, input, tokens),
                   "post_attention_norm", tokens, x);
        add_branch(r, ref_feed_forward(r, x, tokens), "post_ffw_norm", tokens, x);
        if (embeddings)
            add_own_embedding(r, embeddings, x, tokens);
        float *scale = ref_vector(r, "layer_output_scale", ".weight");
        for (size_t i = 0; scale && i < tokens * r->hidden; i++)
            x[i] *= *scale;
        free(scale);
        free(input);
    }
    r->prefix[0] = '\0';
    r->layer = 0;
    r->position += tokens;
}

static void widen(const float *from, size_t count, double *to)
{
    for (size_t i = 0; i < count; i++)
        to[i] = from[i];
}

static void narrow(const reference *r, const double *from, size_t count, float *to)
{
    for (size_t i = 0; i < count; i++)
        to[i] = *r->missing ? NAN : (float)from[i];
}

void reference_feed(reference *r, const uint32_t *tokens, size_t count, float *logits)
{
    const double gain =
        is_kin_of(r, "gemma") ? sqrt((double)r->hidden) : scale_of(r, "embedding_scale");
    double *x = ref_embed(r, "token_embd", tokens, count, r->hidden, gain),
           *embeddings = own_width(r) ? embed_for_layers(r, tokens, x, count) : NULL;
    run_layers(r, x, embeddings, count);
    ref_normalise(r, "output_norm", x, count, r->hidden);
    double *wide_logits = ref_linear(r, "output", r->vocab, x, count);
    const double cap = ref_setting(r, "final_logit_softcapping", 0),
                 divisor = scale_of(r, "logit_scale");
    for (double *logit = wide_logits; logit < wide_logits + count * r->vocab; logit++)
        *logit = cap != 0 ? cap * tanh(*logit / cap) : *logit / divisor;
    narrow(r, wide_logits, count * r->vocab, logits);
    if (count)
        narrow(r, x + (count - 1) * r->hidden, r->hidden, r->last_hidden);
    free(wide_logits);
    free(embeddings);
    free(x);
}

void reference_feed_hidden(reference *r, const float *input, float *output)
{
    double *x = memory_zeroed(r->hidden, sizeof *x);
    widen(input, r->hidden, x);
    run_layers(r, x, NULL, 1);
    narrow(r, x, r->hidden, output);
    free(x);
}

void reference_feed_draft_head(reference *r, const uint32_t *tokens, const float *states,
                               size_t count, float *logits)
{
    double *embedded = ref_embed(r, "token_embd", tokens, count, r->hidden, 1),
           *both = memory_zeroed(2 * count * r->hidden, sizeof *both);
    (void)snprintf(r->prefix, sizeof r->prefix, "blk.%zu.", r->layers);
    for (size_t i = 0; i < count; i++) {
        double *row =
            memcpy(both + 2 * i * r->hidden, embedded + i * r->hidden, r->hidden * sizeof *row);
        widen(states + i * r->hidden, r->hidden, row + r->hidden);
        ref_normalise(r, "nextn.enorm", row, 1, r->hidden);
        ref_normalise(r, "nextn.hnorm", row + r->hidden, 1, r->hidden);
    }
    double *x = ref_linear(r, "nextn.eh_proj", r->hidden, both, count),
           *input = ref_normalised(r, "attn_norm", x, count);
    add_branch(r, ref_attention(r, input, count), NULL, count, x);
    add_branch(r, ref_feed_forward(r, x, count), NULL, count, x);
    ref_normalise(r, "nextn.shared_head_norm", x, count, r->hidden);
    r->prefix[0] = '\0';
    double *wide_logits = ref_linear(r, "output", r->vocab, x, count);
    narrow(r, wide_logits, count * r->vocab, logits);
    void *const used[] = {embedded, both, x, input, wide_logits};
    for (size_t i = 0; i < sizeof used / sizeof *used; i++)
        free(used[i]);
}

double reference_error(const float *found, const float *expected, size_t count)
{
    double difference = 0, size = 0;
    for (size_t i = 0; i < count; i++) {
        double off = (double)found[i] - expected[i];
        difference += off * off;
        size += (double)expected[i] * expected[i];
    }
    double error = difference == 0 ? 0 : sqrt(difference / size);
    return isnan(error) ? INFINITY : error;
}

double reference_worst_error(const float *found, const float *expected, size_t rows, size_t vocab)
{
    double worst = 0;
    for (size_t at = 0; at < rows * vocab; at += vocab)
        worst = fmax(worst, reference_error(found + at, expected + at, vocab));
    return worst;
}
