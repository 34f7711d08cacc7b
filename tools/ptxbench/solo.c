#include "tools/ptxbench/solo.h"

#include "tools/common/file.h"
#include "tools/models/random_model.h"

static int load(solo *s, const bench_context *bench, const char *path)
{
    const bool has_spare_sms = ptx_device_get_info(bench->device)->sm_count > 2;
    const ptx_model_options options = {sizeof options, .rows = s->has_one_row ? 1 : 16,
                                       .blocks = bench->simulated && has_spare_sms ? 2 : 0};
    CLI_TRY(cli_load_model(&bench->devices, path, &options, &s->model));
    return CLI_OK;
}

static int load_random(solo *s, const bench_context *bench)
{
    char path[FILE_PATH_BYTES];
    random_model shape = random_model_default();
    shape.layers = (bench->simulated ? 1 : 2) * bench->devices.count;
    shape.hidden = shape.ffn = shape.head_dim = 32;
    shape.heads = shape.kv_heads = 1;
    shape.vocab = 100;
    CLI_PASS(file_temporary(path));
    cli_note("no model was given, so this is a tiny random one");
    int code = random_model_save(&shape, path);
    code = code == CLI_OK ? load(s, bench, path) : code;
    (void)remove(path);
    return code;
}

int solo_open(solo *s, const bench_context *bench, const cli_operands *operands, uint64_t context)
{
    const ptx_sequence_options options = {sizeof options, .context = context};
    CLI_PASS(operands->count ? load(s, bench, operands->words[0]) : load_random(s, bench));
    s->vocab = ptx_model_get_info(s->model)->shape->vocab;
    CLI_TRY(ptx_sequence_new(s->model, &options, &s->sequence));
    CLI_TRY(ptx_generator_new(s->sequence, &s->generator));
    return CLI_OK;
}

void solo_close(solo *s)
{
    ptx_generator_free(s->generator);
    ptx_sequence_free(s->sequence);
    ptx_model_free(s->model);
}

void solo_fill_mask(uint32_t vocab, uint32_t last_token, uint32_t *mask)
{
    for (uint32_t i = 0; i < (vocab + 31) / 32; i++)
        mask[i] = 0x11111111U << last_token % 4 | 1;
}

typedef struct listener {
    solo_answer *answer;
    uint32_t vocab, last_token;
    float logprob;
} listener;

static void note_logprobs(void *user, const ptx_logprob *logprobs, size_t count)
{
    (void)count;
    ((listener *)user)->logprob = logprobs->logprob;
}

static bool note_token(void *user, uint32_t token)
{
    listener *l = user;
    solo_answer *a = l->answer;
    MEMORY_RESERVE(a->tokens, a->room, a->count + 1);
    a->tokens[a->count++] = (ptx_logprob){token, l->logprob};
    l->last_token = token;
    return true;
}

static void fill_mask(void *user, uint32_t *mask)
{
    const listener *l = user;
    solo_fill_mask(l->vocab, l->last_token, mask);
}

int solo_answer_request(const solo *s, const ptx_request *request, solo_answer *answer)
{
    listener l = {answer, .vocab = s->vocab};
    const ptx_generation generation = {sizeof generation,
                                       request->prompt,
                                       request->prompt_count,
                                       request->max_tokens,
                                       request->sampling,
                                       request->stop_tokens,
                                       request->stop_count,
                                       note_token,
                                       &l,
                                       s->has_one_row ? PTX_PATH_DECODE : PTX_PATH_BATCH,
                                       .biases = request->biases,
                                       request->bias_count,
                                       request->masked ? fill_mask : NULL,
                                       request->logprobs ? note_logprobs : NULL};
    answer->count = 0;
    ptx_generated_init(&answer->result);
    CLI_TRY(ptx_sequence_rewind(s->sequence, NULL, 0));
    CLI_TRY(ptx_generate(s->generator, NULL, &generation, &answer->result));
    return CLI_OK;
}

bool solo_is_event(const solo_answer *answer, const ptx_request_event *event)
{
    if (event->kind == PTX_REQUEST_END)
        return event->count == answer->count && event->ending == answer->result.ending;
    return event->count <= answer->count &&
           event->token == answer->tokens[event->count - 1].token &&
           event->logprobs->logprob == answer->tokens[event->count - 1].logprob;
}
