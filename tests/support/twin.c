#include "tests/support/twin.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tools/models/reference.h"

#define EPS 1e-5
#define EACH(x, token, i)                                                                          \
    for (uint32_t token = 0; (token) < TWIN_TOKENS; (token)++)                                     \
        for (uint32_t i = 0; (i) < (x)->width; (i)++)

static const uint32_t tokens[TWIN_TOKENS] = {3, 49, 15, 9, 0, 3};

static float *weights_of(const char *name, size_t length, size_t rows)
{
    test_rng rng = {0};
    for (const char *at = name; *at; at++)
        rng.state = rng.state * 131 + (uint64_t)*at;
    float *weights = test_zeroed(length * (rows ? rows : 1), sizeof *weights);
    for (size_t i = 0; i < length * (rows ? rows : 1); i++)
        weights[i] = rows ? test_random_normal(&rng) / sqrtf((float)length)
                          : test_random_uniform(&rng, 0.5F, 1.2F);
    return weights;
}

typedef struct whole_name {
    char text[96];
} whole_name;

static whole_name name_of(const twins *t, const char *name, const char *ending)
{
    whole_name whole;
    if (t->layer < 0)
        (void)snprintf(whole.text, sizeof whole.text, "%s%s", name, ending);
    else
        (void)snprintf(whole.text, sizeof whole.text, "blk.%d.%s%s", t->layer, name, ending);
    return whole;
}

twins twins_new(bool has_net)
{
    twins t = {has_net ? ptx_net_new("twin") : NULL, .layer = -1};
    ptx_net_set(t.net, "vocab_size", TWIN_VOCAB);
    return t;
}

void twins_free(twins *t)
{
    while (t->count)
        free(t->all[--t->count]);
    free(t->all);
}

static twin *add(twins *t, ptx_act act, uint32_t width, uint32_t head_dim)
{
    twin *made = test_zeroed(1, sizeof *made),
         **all = realloc(t->all, (t->count + 1) * sizeof(twin *));
    require(all && width <= TWIN_MOST_WIDTH);
    made->act = act;
    made->width = width;
    made->head_dim = head_dim;
    t->all = all;
    return t->all[t->count++] = made;
}

const twin *twin_embed(twins *t, uint32_t width)
{
    twin *y = add(t, ptx_net_embed(t->net, "token_embd", width), width, 0);
    float *table = weights_of("token_embd.weight", width, TWIN_VOCAB);
    EACH(y, token, i) {
        y->at[token][i] = table[tokens[token] * width + i];
    }
    free(table);
    return y;
}

const twin *twin_number(twins *t, double value)
{
    twin *y = add(t, ptx_net_number(t->net, value), 1, 0);
    EACH(y, token, i) {
        y->at[token][i] = value;
    }
    return y;
}

const twin *twin_vector(twins *t, const char *name, uint32_t width)
{
    twin *y = add(t, ptx_net_vector(t->net, name, width), width, 0);
    float *values = weights_of(name_of(t, name, "").text, width, 0);
    EACH(y, token, i) {
        y->at[token][i] = values[i];
    }
    free(values);
    return y;
}

const twin *twin_linear(twins *t, const twin *x, const char *name, uint32_t width, bool has_bias)
{
    if (has_bias)
        ptx_net_declare(t->net, name_of(t, name, ".bias").text, PTX_FORMAT_F32, NULL, 0);
    twin *y = add(t, ptx_net_linear(x->act, name, width), width, 0);
    float *matrix = weights_of(name_of(t, name, ".weight").text, x->width, width),
          *bias = weights_of(name_of(t, name, ".bias").text, width, 0);
    EACH(y, token, i) {
        y->at[token][i] = has_bias ? bias[i] : 0;
        for (uint32_t j = 0; j < x->width; j++)
            y->at[token][i] += matrix[i * x->width + j] * x->at[token][j];
    }
    free(matrix);
    free(bias);
    return y;
}

const twin *twin_slice(twins *t, const twin *x, uint32_t first, uint32_t width)
{
    twin *y = add(t, ptx_net_slice(x->act, first, width), width, 0);
    EACH(y, token, i) {
        y->at[token][i] = x->at[token][first + i];
    }
    return y;
}

const twin *twin_heads(twins *t, const twin *x, uint32_t dim)
{
    twin *y = add(t, ptx_net_heads(x->act, dim ? dim : x->width), x->width, dim);
    memcpy(y->at, x->at, sizeof y->at);
    return y;
}

const twin *twin_norm(twins *t, const twin *x, const char *name)
{
    const uint32_t run = x->head_dim ? x->head_dim : x->width;
    twin *y = add(t, ptx_net_norm(x->act, name, EPS), x->width, x->head_dim);
    float *weights = weights_of(name_of(t, name ? name : "", ".weight").text, run, 0);
    EACH(y, token, i) {
        double squares = 0;
        for (const double *v = &x->at[token][i - i % run], *end = v + run; v < end; v++)
            squares += *v * *v;
        y->at[token][i] =
            x->at[token][i] / sqrt(squares / run + EPS) * (name ? weights[i % run] : 1);
    }
    free(weights);
    return y;
}

static ptx_val squared_relu(ptx_val x, ptx_val unused)
{
    return (void)unused, ptx_mul(ptx_max(x, 0), x);
}

const twin *twin_apply(twins *t, twin_map map, const twin *a, const twin *b)
{
    static const ptx_map_fn maps[] = {ptx_plus, ptx_times, ptx_swiglu, squared_relu, ptx_softcap};
    const twin *wider = b && b->width > a->width ? b : a;
    twin *y =
        add(t, ptx_net_map(maps[map], a->act, b ? b->act : NULL), wider->width, wider->head_dim);
    EACH(y, token, i) {
        const double u = a->at[token][i % a->width], v = b ? b->at[token][i % b->width] : 1;
        const double results[] = {u + v, u * v, u * v / (1 + exp(-u)), fmax(u, 0) * u,
                                  v * tanh(u / v)};
        y->at[token][i] = results[map];
    }
    return y;
}

static double score_of(const double *query, const double *key, uint32_t dim, double distance)
{
    double sum = 0;
    for (uint32_t i = 0, j = dim / 2; j < dim; i++, j++) {
        const double angle = distance * pow(10000, -2.0 * i / dim);
        sum += (query[i] * key[i] + query[j] * key[j]) * cos(angle) +
               (query[i] * key[j] - query[j] * key[i]) * sin(angle);
    }
    return sum / sqrt(dim);
}

const twin *twin_attention(twins *t, const twin *q, const twin *k, const twin *v, uint32_t window,
                           bool turns)
{
    const uint32_t dim = q->head_dim;
    ptx_attention how;
    ptx_attention_init(&how);
    how.window = window;
    how.rope = turns ? PTX_ROPE_HALVES : PTX_ROPE_NONE;
    twin *y = add(t, ptx_net_attention(q->act, k->act, v->act, &how), q->width, 0);
    EACH(y, token, i) {
        const uint32_t kv = i / dim / (q->width / k->width) * dim;
        double total = 0;
        for (uint32_t seen = window && token >= window ? token + 1 - window : 0; seen <= token;
             seen++) {
            const double weight = exp(score_of(&q->at[token][i - i % dim], &k->at[seen][kv], dim,
                                               turns ? token - seen : 0));
            total += weight;
            y->at[token][i] += weight * v->at[seen][kv + i % dim];
        }
        y->at[token][i] /= total;
    }
    return y;
}

typedef struct expert_linear {
    ptx_act act;
    uint32_t length, rows;
    float *matrices, *biases, *scales; /* the last two may be NULL */
} expert_linear;

typedef struct expert_choice {
    ptx_act act;
    uint32_t experts;
    const char *name;
} expert_choice;

static float *declared_vector(const twins *t, const char *name, const char *ending, size_t length)
{
    ptx_net_declare(t->net, name_of(t, name, ending).text, PTX_FORMAT_F32, NULL, 0);
    return weights_of(name_of(t, name, ending).text, length, 0);
}

static expert_linear new_linear(const twins *t, const expert_choice *c, ptx_act x, const char *part,
                                uint32_t rows)
{
    char name[48];
    (void)snprintf(name, sizeof name, "%s_%s", c->name, part);
    const size_t all = (size_t)rows * c->experts;
    expert_linear l = {NULL, ptx_net_width(x), .rows = rows};
    l.matrices = weights_of(name_of(t, name, ".weight").text, l.length, all);
    l.biases = strcmp(part, "up") != 0 ? declared_vector(t, name, ".bias", all) : NULL;
    l.scales = strcmp(part, "gate") != 0 ? declared_vector(t, name, ".scale", c->experts) : NULL;
    l.act = ptx_net_expert_linear(x, c->act, name, rows);
    return l;
}

static double result_of(const expert_linear *l, size_t expert, size_t row, const double *x)
{
    double sum = 0;
    for (size_t i = 0; i < l->length; i++)
        sum += l->matrices[(expert * l->rows + row) * l->length + i] * x[i];
    return sum * (l->scales ? l->scales[expert] : 1) +
           (l->biases ? l->biases[expert * l->rows + row] : 0);
}

/* Before the shares are brought to a sum of 1. */
static double weight_of(const double *scores, uint32_t experts, uint32_t choices, uint32_t expert)
{
    uint32_t better = 0;
    for (uint32_t i = 0; i < experts; i++)
        better += scores[i] > scores[expert];
    return better < choices ? exp(scores[expert]) : 0;
}

const twin *twin_mixture(twins *t, const twin *x, const twin *scores, uint32_t choices,
                         const char *name, uint32_t inner, uint32_t width)
{
    const expert_choice c = {ptx_net_top_k(scores->act, choices, 1), scores->width, name};
    expert_linear l[3] = {new_linear(t, &c, x->act, "gate", inner)};
    l[1] = new_linear(t, &c, x->act, "up", inner);
    l[2] = new_linear(t, &c, ptx_net_map(ptx_swiglu, l[0].act, l[1].act), "down", width);
    twin *y = add(t, ptx_net_mix(l[2].act), width, 0);
    double *hidden = test_zeroed(inner, sizeof *hidden);
    for (uint32_t token = 0; token < TWIN_TOKENS; token++) {
        double total = 0;
        for (uint32_t expert = 0; expert < c.experts; expert++) {
            const double weight = weight_of(scores->at[token], c.experts, choices, expert);
            total += weight;
            for (uint32_t i = 0; i < inner; i++) {
                const double gate = result_of(&l[0], expert, i, x->at[token]);
                hidden[i] = gate / (1 + exp(-gate)) * result_of(&l[1], expert, i, x->at[token]);
            }
            for (uint32_t i = 0; i < width; i++)
                y->at[token][i] += weight * result_of(&l[2], expert, i, hidden);
        }
        for (uint32_t i = 0; i < width; i++)
            y->at[token][i] /= total;
    }
    for (size_t i = 0; i < COUNT_OF(l); i++) {
        free(l[i].matrices);
        free(l[i].biases);
        free(l[i].scales);
    }
    free(hidden);
    return y;
}

/* Narrow random nets magnify the rounding of f16 operands more than models do. */
static void hold_to(const float *found, const twin *expected, const char *what, uint32_t path,
                    bool has_rows)
{
    for (uint32_t token = 0; token < TWIN_TOKENS; token++) {
        float row[TWIN_MOST_WIDTH];
        for (uint32_t i = 0; i < expected->width; i++)
            row[i] = (float)expected->at[token][i];
        const double error = reference_error(found + token * expected->width, row, expected->width);
        if (error > (path == PTX_PATH_BATCH || has_rows ? 1e-2 : 5e-3))
            test_fail("on path %u, the %s of token %u are off by %g", path, what, token, error);
    }
}

void twin_check(ptx_device *device, ptx_net *net, const ptx_model_options *options,
                const twin *logits, const twin *hidden)
{
    const ptx_net_tensor *t;
    ptx_model *model;
    ptx_step step;
    for (size_t i = 0; (t = ptx_net_tensor_at(net, i)); i++)
        if (!t->is_declared)
            ptx_net_declare(net, t->name, PTX_FORMAT_F32, NULL, 0);
    assert_ok(ptx_model_from_net(device, net, options, &model));
    for (size_t i = 0; (t = ptx_net_tensor_at(net, i)); i++) {
        const size_t floats = t->bytes / sizeof(float);
        float *weights = t->is_vector ? weights_of(t->name, floats, 0)
                                      : weights_of(t->name, t->dims[0], floats / t->dims[0]);
        assert_ok(ptx_model_set_named(model, t->name, weights, t->bytes));
        free(weights);
    }
    assert_ok(ptx_model_finish(model));
    ptx_step_init(&step);
    step.tokens = tokens;
    step.count = TWIN_TOKENS;
    step.outputs = PTX_OUTPUTS_ALL;
    assert_ok(ptx_sequence_new(model,
                               &(ptx_sequence_options){sizeof(ptx_sequence_options), .context = 8},
                               &step.sequence));
    for (step.path = PTX_PATH_DECODE; step.path <= PTX_PATH_BATCH; step.path++) {
        const size_t floats = (size_t)TWIN_TOKENS * (logits->width + hidden->width);
        step.logits = test_upload(device, NULL, floats * sizeof(float));
        step.hidden = step.logits + sizeof(float) * TWIN_TOKENS * logits->width;
        assert_ok(ptx_sequence_rewind(step.sequence, NULL, 0));
        assert_ok(ptx_model_step(model, NULL, &step, 1));
        assert_ok(ptx_sequence_wait(step.sequence, NULL, NULL));
        float *found = test_download(device, step.logits, floats * sizeof(float));
        hold_to(found, logits, "logits", step.path, options && options->rows > 1);
        hold_to(found + TWIN_TOKENS * logits->width, hidden, "hidden values", step.path,
                options && options->rows > 1);
        free(found);
        ptx_free(device, step.logits);
    }
    ptx_sequence_free(step.sequence);
    ptx_model_free(model);
}
