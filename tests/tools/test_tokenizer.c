/* The tokenizers and chat formats, on vocabularies small enough to follow by eye. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tests/support/models.h"
#include "tools/common/cli.h"
#include "tools/ptxinfer/chat.h"

typedef struct opened {
    ptx_gguf *file;
    tokenizer t;
} opened;

static opened open_vocabulary(gguf_writer *writer)
{
    opened o;
    assert_ok(ptx_gguf_open(test_save_model(writer), &o.file));
    assert_int_equal(tokenizer_open(&o.t, o.file), CLI_OK);
    return o;
}

static void close_vocabulary(opened *o)
{
    tokenizer_close(&o->t);
    ptx_gguf_close(o->file);
}

/* `pieces` has what each token decodes to, and a | after each. */
static void assert_pieces(const opened *o, const char *input, const char *pieces)
{
    token_list tokens = {0};
    byte_buffer got = {0};
    assert_int_equal(tokenizer_encode(&o->t, text_of(input), &tokens), CLI_OK);
    for (size_t i = 0; i < tokens.count; i++) {
        tokenizer_decode(&o->t, tokens.tokens[i], &got);
        buffer_append_text(&got, "|");
    }
    assert_string_equal(got.bytes, pieces);
    free(got.bytes);
    free(tokens.tokens);
}

/* Every merge is possible, so only the splits keep tokens apart. Ġ is a space, and Ċ a newline. */
static gguf_writer *bpe_vocabulary(const char *pre)
{
    static const char *const tokens[] = {
        "a",    "B",  "1",  "'",  "s",  "S",  "Ġ",  "Ċ",   "/",  "11",  "111",
        "1111", "aB", "Ġa", "ĠĠ", "'s", "'S", "/Ċ", "/Ċ/", "ĊĊ", "sss", "<|im_start|>"};
    static const char *const merges[] = {"1 1", "11 11", "11 1", "a B",  "Ġ a", "Ġ Ġ",
                                         "' s", "' S",   "/ Ċ",  "/Ċ /", "Ċ Ċ"};
    int32_t kinds[COUNT_OF(tokens)];
    for (size_t i = 0; i < COUNT_OF(tokens); i++)
        kinds[i] = i + 1 < COUNT_OF(tokens) ? TOKEN_NORMAL : TOKEN_CONTROL;
    gguf_writer *writer = gguf_writer_new();
    gguf_set_text(writer, "tokenizer.ggml.model", "gpt2");
    gguf_set_text(writer, "tokenizer.ggml.pre", pre);
    gguf_set_texts(writer, "tokenizer.ggml.tokens", tokens, COUNT_OF(tokens));
    gguf_set_texts(writer, "tokenizer.ggml.merges", merges, COUNT_OF(merges));
    gguf_set_numbers(writer, "tokenizer.ggml.token_type", VALUE_I32, kinds, COUNT_OF(kinds));
    return writer;
}

TEST(each_family_splits_in_its_own_way)
{
    const char *const cases[][2] = {
        {"llama-bpe", "111|1|aB|'S|  | a|/\n|/||sss|"},
        {"qwen2", "1|1|1|1|aB|'S|  | a|/\n|/||s|s|s|"},
        {"deepseek-r1-qwen", "1|1|1|1|aB|'S|  | a|/\n|/||s|s|s|"},
        {"smollm", "1|1|1|1|aB|'|S|  | a|/|\n|/||s|s|s|"},
        {"tekken", "1|1|1|1|a|B|'S|  | a|/\n/||sss|"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        opened o = open_vocabulary(bpe_vocabulary(cases[i][0]));
        assert_pieces(&o, "1111aB'S   a/\n/<|im_start|>sss", cases[i][1]);
        close_vocabulary(&o);
    }
}

TEST(sentencepiece_merges_by_score_and_falls_back_on_bytes)
{
    const char *const tokens[] = {"<unk>", "<s>", "</s>", "<0xC3>", "<0xA9>", "▁",
                                  "a",     "b",   "c",    "ab",     "bc",     "▁a"};
    const int32_t kinds[] = {2, 3, 3, 6, 6, 1, 1, 1, 1, 1, 1, 1};
    const float scores[] = {0, 0, 0, 0, 0, -9, -9, -9, -9, -2, -1, -3};
    gguf_writer *writer = gguf_writer_new();
    gguf_set_text(writer, "tokenizer.ggml.model", "llama");
    gguf_set_texts(writer, "tokenizer.ggml.tokens", tokens, COUNT_OF(tokens));
    gguf_set_numbers(writer, "tokenizer.ggml.token_type", VALUE_I32, kinds, COUNT_OF(kinds));
    gguf_set_numbers(writer, "tokenizer.ggml.scores", VALUE_F32, scores, COUNT_OF(scores));
    opened o = open_vocabulary(writer);
    assert_true(o.t.adds_bos);
    assert_int_equal(o.t.stops.tokens[0], 2);
    assert_pieces(&o, "abc abé</s>a", " a|bc| |ab|\xC3|\xA9|| a|");
    close_vocabulary(&o);
}

TEST(a_chat_template_is_known_by_its_markers)
{
    const char *const cases[][2] = {
        {"",
         "<|im_start|>system\nS<|im_end|>\n<|im_start|>user\nU<|im_end|>\n<|im_start|>assistant\n"},
        {"{{ '<|start_header_id|>' }}",
         "<|start_header_id|>system<|end_header_id|>\n\nS<|eot_id|><|start_header_id|>user"
         "<|end_header_id|>\n\nU<|eot_id|><|start_header_id|>assistant<|end_header_id|>\n\n"},
        {"{{ '[INST] ' + m + ' [/INST]' }}", "[INST] S\n\nU [/INST]"},
        {"<<SYS>> [INST]", "[INST] <<SYS>>\nS\n<</SYS>>\n\nU [/INST]"},
        {"[SYSTEM_PROMPT][INST]", "[SYSTEM_PROMPT]S[/SYSTEM_PROMPT][INST]U[/INST]"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        gguf_writer *writer = bpe_vocabulary("qwen2");
        gguf_set_text(writer, "tokenizer.chat_template", cases[i][0]);
        opened o = open_vocabulary(writer);
        const chat_format *format;
        byte_buffer turn = {0};
        assert_int_equal(chat_recognise(o.file, &o.t, &format), CLI_OK);
        chat_add_turn(format, "S", text_of("U"), &turn);
        assert_string_equal(turn.bytes, cases[i][1]);
        free(turn.bytes);
        close_vocabulary(&o);
    }
}

TEST(what_is_not_supported_is_named)
{
    assert_shell(1, "'falcon'", "ptxinfer %s -p a --tokenize",
                 test_save_model(bpe_vocabulary("falcon")));
    assert_shell(1, "no token for a byte", "ptxinfer %s -p z --tokenize",
                 test_save_model(bpe_vocabulary("qwen2")));
    gguf_writer *writer = bpe_vocabulary("qwen2");
    gguf_set_text(writer, "tokenizer.chat_template", "<start_of_turn>");
    assert_shell(1, "chat template", "ptxinfer %s --chat -p a --tokenize", test_save_model(writer));
}
