#include "tools/ptxinfer/tokenizer.h"

#include <stdlib.h>
#include <string.h>

#include "tools/common/cli.h"

static int read_token(const tokenizer *t, const ptx_gguf *file, const char *key, uint32_t *token)
{
    int64_t value = *token < t->vocabulary.count ? (int64_t)*token : -1;
    CLI_TRY(ptx_gguf_integer(ptx_gguf_find_entry(file, key), 0, &value));
    if (value >= t->vocabulary.count && value != NO_TOKEN)
        return cli_fail("%s: %s is outside the vocabulary", ptx_gguf_path(file), key);
    *token = value < 0 ? NO_TOKEN : (uint32_t)value;
    return CLI_OK;
}

/* Qwen2 has "</s>" as an ordinary token, so a text alone does not make one a stop. */
static int find_stops(tokenizer *t, const ptx_gguf *file)
{
    static const char *const keys[] = {"tokenizer.ggml.eot_token_id",
                                       "tokenizer.ggml.eom_token_id"};
    static const char *const texts[] = {"<|im_end|>", "<|endoftext|>",   "<|eot_id|>",
                                        "<|eom_id|>", "<|end_of_text|>", "<|end|>",
                                        "</s>"};
    if (t->eos != NO_TOKEN)
        token_list_add(&t->stops, t->eos);
    for (size_t i = 0; i < sizeof keys / sizeof *keys; i++) {
        uint32_t token = NO_TOKEN;
        CLI_PASS(read_token(t, file, keys[i], &token));
        if (token != NO_TOKEN)
            token_list_add(&t->stops, token);
    }
    for (size_t i = 0; i < sizeof texts / sizeof *texts; i++) {
        const uint32_t token = text_table_find(&t->vocabulary, text_of(texts[i]));
        if (token != NO_TOKEN && t->kinds[token] != TOKEN_NORMAL)
            token_list_add(&t->stops, token);
    }
    return CLI_OK;
}

static int by_key(const void *a, const void *b)
{
    const uint64_t x = *(const uint64_t *)a, y = *(const uint64_t *)b;
    return (x > y) - (x < y);
}

static int read_kinds(tokenizer *t, const ptx_gguf *file)
{
    const ptx_gguf_entry *entry = ptx_gguf_find_entry(file, "tokenizer.ggml.token_type");
    t->kinds = memory_zeroed((size_t)t->vocabulary.count + 1, 1);
    for (uint32_t i = 0; i < t->vocabulary.count; i++) {
        int64_t kind = TOKEN_NORMAL;
        CLI_TRY(ptx_gguf_integer(entry, i, &kind));
        t->kinds[i] = (uint8_t)kind;
        if (kind >= TOKEN_UNKNOWN && kind <= TOKEN_USER_DEFINED && t->vocabulary.texts[i].length)
            token_list_add(&t->specials, i);
    }
    uint64_t *keys = memory_zeroed(t->specials.count + 1, sizeof *keys);
    for (size_t i = 0; i < t->specials.count; i++) {
        const text special = t->vocabulary.texts[t->specials.tokens[i]];
        keys[i] = (uint64_t)(unsigned char)*special.at << 56 |
                  (~(uint64_t)special.length & 0xFFFFFF) << 32 | t->specials.tokens[i];
        t->special_starts[(unsigned char)*special.at + 1]++;
    }
    qsort(keys, t->specials.count, sizeof *keys, by_key);
    for (size_t i = 0; i < t->specials.count; i++)
        t->specials.tokens[i] = (uint32_t)keys[i];
    for (size_t byte = 1; byte <= 256; byte++)
        t->special_starts[byte] += t->special_starts[byte - 1];
    free(keys);
    return CLI_OK;
}

int tokenizer_open(tokenizer *t, const ptx_gguf *file)
{
    *t = (tokenizer){.bos = NO_TOKEN, .eos = NO_TOKEN, .unknown = NO_TOKEN};
    text model = text_of("none");
    CLI_TRY(ptx_gguf_text(ptx_gguf_find_entry(file, "tokenizer.ggml.model"), 0, &model.at,
                          &model.length));
    const bool is_bpe = model.length == 4 && memcmp(model.at, "gpt2", 4) == 0;
    if (!is_bpe && (model.length != 5 || memcmp(model.at, "llama", 5) != 0))
        return cli_fail("%s: its tokenizer is '%.*s', and only gpt2 (BPE) and llama "
                        "(SentencePiece) are supported; "
                        "feed it ids with --tokens",
                        ptx_gguf_path(file), (int)(model.length < 40 ? model.length : 40),
                        model.at);
    CLI_PASS(text_table_read(&t->vocabulary, file, "tokenizer.ggml.tokens"));
    CLI_PASS(read_kinds(t, file));
    CLI_PASS((is_bpe ? bpe_open : sentencepiece_open)(t, file));
    CLI_PASS(read_token(t, file, "tokenizer.ggml.bos_token_id", &t->bos));
    CLI_PASS(read_token(t, file, "tokenizer.ggml.eos_token_id", &t->eos));
    CLI_PASS(read_token(t, file, "tokenizer.ggml.unknown_token_id", &t->unknown));
    CLI_TRY(
        ptx_gguf_bool(ptx_gguf_find_entry(file, "tokenizer.ggml.add_bos_token"), 0, &t->adds_bos));
    CLI_TRY(ptx_gguf_bool(ptx_gguf_find_entry(file, "tokenizer.ggml.add_space_prefix"), 0,
                          &t->adds_space));
    t->adds_bos &= t->bos != NO_TOKEN;
    return find_stops(t, file);
}

void tokenizer_close(tokenizer *t)
{
    text_table_free(&t->vocabulary);
    bpe_close(t->bpe);
    free(t->kinds);
    free(t->specials.tokens);
    free(t->stops.tokens);
    free(t->scores);
}

int tokenizer_add_byte(const tokenizer *t, text name, token_list *out)
{
    const uint32_t token = text_table_find(&t->vocabulary, name);
    if (token == NO_TOKEN && t->unknown == NO_TOKEN)
        return cli_fail("the model's vocabulary has no token for a byte of the text (%.*s)",
                        (int)name.length, name.at);
    token_list_add(out, token == NO_TOKEN ? t->unknown : token);
    return CLI_OK;
}

static uint32_t special_at(const tokenizer *t, text rest)
{
    const unsigned char first = (unsigned char)*rest.at;
    for (size_t i = t->special_starts[first]; i < t->special_starts[first + 1]; i++) {
        const text special = t->vocabulary.texts[t->specials.tokens[i]];
        if (special.length <= rest.length && memcmp(special.at, rest.at, special.length) == 0)
            return t->specials.tokens[i];
    }
    return NO_TOKEN;
}

int tokenizer_encode(const tokenizer *t, text input, token_list *out)
{
    while (input.length) {
        uint32_t special = NO_TOKEN;
        size_t plain = 0;
        while (plain < input.length &&
               (special = special_at(t, (text){input.at + plain, input.length - plain})) ==
                   NO_TOKEN)
            plain++;
        if (plain)
            CLI_PASS((t->bpe ? bpe_encode : sentencepiece_encode)(t, (text){input.at, plain}, out));
        if (special != NO_TOKEN) {
            token_list_add(out, special);
            plain += t->vocabulary.texts[special].length;
        }
        input = (text){input.at + plain, input.length - plain};
    }
    return CLI_OK;
}

void tokenizer_decode(const tokenizer *t, uint32_t token, byte_buffer *out)
{
    const int kind = token < t->vocabulary.count ? t->kinds[token] : TOKEN_UNUSED;
    if (kind == TOKEN_CONTROL || kind == TOKEN_UNUSED || kind == TOKEN_UNKNOWN)
        return;
    const text piece = t->vocabulary.texts[token];
    if (kind == TOKEN_USER_DEFINED)
        buffer_append(out, piece.at, piece.length);
    else if (t->bpe)
        bpe_decode(piece, out);
    else
        sentencepiece_decode(piece, kind == TOKEN_BYTE, out);
}
