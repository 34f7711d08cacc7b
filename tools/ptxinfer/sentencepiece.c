/* SentencePiece: a space becomes U+2581, the pair with the best score merges, and what is no token
 * falls back on its bytes. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tools/common/cli.h"
#include "tools/ptxinfer/merge.h"
#include "tools/ptxinfer/tokenizer.h"

static const char space[] = "\xE2\x96\x81";

int sentencepiece_open(tokenizer *t, const ptx_gguf *file)
{
    const ptx_gguf_entry *scores = ptx_gguf_find_entry(file, "tokenizer.ggml.scores");
    t->scores = memory_zeroed((size_t)t->vocabulary.count + 1, sizeof *t->scores);
    for (uint32_t i = 0; i < t->vocabulary.count; i++)
        CLI_TRY(ptx_gguf_real(scores, i, &t->scores[i]));
    t->unknown = 0;
    t->bos = 1;
    t->eos = 2;
    t->adds_bos = t->adds_space = true;
    return CLI_OK;
}

typedef struct encoder {
    const tokenizer *t;
    token_list *out;
    int code;
} encoder;

static bool cost_of(void *user, text pair, size_t left, double *cost)
{
    const tokenizer *t = ((const encoder *)user)->t;
    const uint32_t token = text_table_find(&t->vocabulary, pair);
    (void)left;
    *cost = token == NO_TOKEN ? 0 : -t->scores[token];
    return token != NO_TOKEN;
}

static void add_piece(void *user, text piece)
{
    encoder *e = user;
    const uint32_t token = text_table_find(&e->t->vocabulary, piece);
    if (token != NO_TOKEN)
        token_list_add(e->out, token);
    for (size_t i = 0; token == NO_TOKEN && i < piece.length && e->code == CLI_OK; i++) {
        char name[8];
        (void)snprintf(name, sizeof name, "<0x%02X>", (unsigned char)piece.at[i]);
        e->code = tokenizer_add_byte(e->t, text_of(name), e->out);
    }
}

int sentencepiece_encode(const tokenizer *t, text input, token_list *out)
{
    byte_buffer escaped = {0};
    buffer_append_text(&escaped, t->adds_space ? space : "");
    for (size_t i = 0; i < input.length; i++)
        buffer_append(&escaped, input.at[i] == ' ' ? space : input.at + i,
                      input.at[i] == ' ' ? strlen(space) : 1);
    encoder e = {t, out, CLI_OK};
    merge_word(&(merge_rules){cost_of, add_piece, &e}, (text){escaped.bytes, escaped.length});
    free(escaped.bytes);
    return e.code;
}

void sentencepiece_decode(text piece, bool is_byte, byte_buffer *out)
{
    if (is_byte && piece.length == strlen("<0x00>")) {
        const char byte = (char)strtoul((char[]){piece.at[3], piece.at[4], 0}, NULL, 16);
        buffer_append(out, &byte, 1);
        return;
    }
    for (size_t at = 0; at < piece.length; at++) {
        const bool is_space =
            piece.length - at >= strlen(space) && memcmp(piece.at + at, space, strlen(space)) == 0;
        buffer_append(out, is_space ? " " : piece.at + at, 1);
        at += is_space ? strlen(space) - 1 : 0;
    }
}
