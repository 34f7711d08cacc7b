/* Byte-level BPE: patterns split the text into words, each byte of a word becomes a printable
 * character, and those merge by rank. */
#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>
#include <stdlib.h>
#include <string.h>

#include "tools/common/cli.h"
#include "tools/ptxinfer/merge.h"
#include "tools/ptxinfer/tokenizer.h"

enum { MOST_PATTERNS = 2 };

/* Unicode's White_Space. PCRE2's \s takes U+180E too. */
#define BLANK "\\t-\\r\\x85\\p{Z}"
#define SIGN "[^" BLANK "\\p{L}\\p{N}]"
#define LEAD "[^\\r\\n\\p{L}\\p{N}]?"
#define BLANKS "[" BLANK "]+(?![^" BLANK "])"
#define LINES_AND_BLANKS "[" BLANK "]*[\\r\\n]+|" BLANKS "|[" BLANK "]+"
#define WORDS "'(?:[sStTmMdD]|[rRvV][eE]|[lL][lL])|" LEAD "\\p{L}+"
#define UPPER "[\\p{Lu}\\p{Lt}\\p{Lm}\\p{Lo}\\p{M}]"
#define LOWER "[\\p{Ll}\\p{Lm}\\p{Lo}\\p{M}]"

typedef struct splitter {
    const char *names; /* of tokenizer.ggml.pre, each between spaces */
    const char *patterns[MOST_PATTERNS];
    bool takes_whole_words; /* one that is a token skips merging */
    bool adds_bos;
} splitter;

static const splitter splitters[] = {
    {" llama-bpe llama3 llama-v3 ",
     {WORDS "|\\p{N}{1,3}| ?" SIGN "+[\\r\\n]*|" LINES_AND_BLANKS},
     true,
     true},
    {" qwen2 deepseek-r1-qwen ",
     {WORDS "|\\p{N}| ?" SIGN "+[\\r\\n]*|" LINES_AND_BLANKS},
     false,
     false},
    {" smollm ",
     {"\\p{N}", "'(?:[stmd]|[rv]e|ll)| ?\\p{L}+| ?\\p{N}+| ?" SIGN "+|" BLANKS},
     false,
     false},
    {" tekken ",
     {LEAD UPPER "*" LOWER "+|" LEAD UPPER "+" LOWER "*|\\p{N}| ?" SIGN
                 "+[\\r\\n/]*|" LINES_AND_BLANKS},
     true,
     true},
};

struct bpe {
    const splitter *splitter;
    pcre2_code *patterns[MOST_PATTERNS];
    text_table merges; /* "left right", by rank */
};

static const splitter *find_splitter(text name)
{
    char wanted[64] = " ";
    if (name.length > sizeof wanted - 3 || memchr(name.at, ' ', name.length) ||
        memchr(name.at, 0, name.length))
        return NULL;
    memcpy(wanted + 1, name.at, name.length);
    wanted[name.length + 1] = ' ';
    for (size_t i = 0; i < sizeof splitters / sizeof *splitters; i++)
        if (strstr(splitters[i].names, wanted))
            return &splitters[i];
    return NULL;
}

int bpe_open(tokenizer *t, const ptx_gguf *file)
{
    text name = text_of("");
    CLI_TRY(
        ptx_gguf_text(ptx_gguf_find_entry(file, "tokenizer.ggml.pre"), 0, &name.at, &name.length));
    bpe *b = t->bpe = memory_zeroed(1, sizeof *b);
    b->splitter = find_splitter(name);
    if (!b->splitter)
        return cli_fail("%s: tokenizer.ggml.pre is '%.*s', and only llama-bpe, qwen2, "
                        "deepseek-r1-qwen, smollm and tekken "
                        "are supported",
                        ptx_gguf_path(file), (int)(name.length < 40 ? name.length : 40), name.at);
    t->adds_bos = b->splitter->adds_bos;
    for (int i = 0; i < MOST_PATTERNS && b->splitter->patterns[i]; i++) {
        int error;
        PCRE2_SIZE offset;
        b->patterns[i] = pcre2_compile((PCRE2_SPTR)b->splitter->patterns[i], PCRE2_ZERO_TERMINATED,
                                       PCRE2_UTF, &error, &offset, NULL);
        if (!b->patterns[i])
            return cli_fail(
                "PCRE2 refuses the tokenizer's pattern (error %d); is it built with Unicode?",
                error);
    }
    return text_table_read(&b->merges, file, "tokenizer.ggml.merges");
}

void bpe_close(bpe *b)
{
    if (!b)
        return;
    for (int i = 0; i < MOST_PATTERNS; i++)
        pcre2_code_free(b->patterns[i]);
    text_table_free(&b->merges);
    free(b);
}

/* ---- Bytes as characters: a printable one is itself, and the rest count up from U+0100 ---- */

static unsigned character_of(unsigned byte)
{
    return byte <= ' '                    ? 0x100 + byte
           : byte >= 0x7F && byte <= 0xA0 ? 0x121 + byte - 0x7F
           : byte == 0xAD                 ? 0x143
                                          : byte;
}

static unsigned byte_of(unsigned character)
{
    return character < 0x100   ? character
           : character < 0x121 ? character - 0x100
           : character < 0x143 ? character - 0x121 + 0x7F
                               : 0xAD;
}

void bpe_decode(text piece, byte_buffer *out)
{
    const unsigned char *at = (const unsigned char *)piece.at;
    for (size_t i = 0; i < piece.length; i++) {
        unsigned char byte = at[i];
        if (byte >= 0xC2 && byte <= 0xC5 && i + 1 < piece.length)
            byte = (unsigned char)byte_of((byte & 0x1FU) << 6 | (at[++i] & 0x3FU));
        buffer_append(out, &byte, 1);
    }
}

/* ---- Encoding ---- */

typedef struct encoder {
    const tokenizer *t;
    token_list *out;
    pcre2_match_data *match;
    byte_buffer word, key;
    int code;
} encoder;

static bool rank_of(void *user, text pair, size_t left, double *cost)
{
    encoder *e = user;
    e->key.length = 0;
    buffer_append(&e->key, pair.at, left);
    buffer_append_text(&e->key, " ");
    buffer_append(&e->key, pair.at + left, pair.length - left);
    const uint32_t rank = text_table_find(&e->t->bpe->merges, (text){e->key.bytes, e->key.length});
    *cost = rank;
    return rank != NO_TOKEN;
}

static void add_piece(void *user, text piece)
{
    encoder *e = user;
    const uint32_t token = text_table_find(&e->t->vocabulary, piece);
    if (token != NO_TOKEN)
        token_list_add(e->out, token);
    for (size_t at = 0, length; token == NO_TOKEN && at < piece.length && e->code == CLI_OK;
         at += length) {
        length = (unsigned char)piece.at[at] < 0x80 ? 1 : 2;
        e->code = tokenizer_add_byte(e->t, (text){piece.at + at, length}, e->out);
    }
}

static void encode_word(encoder *e, text bytes)
{
    e->word.length = 0;
    for (size_t i = 0; i < bytes.length; i++) {
        const unsigned c = character_of((unsigned char)bytes.at[i]);
        const unsigned char utf8[] = {(unsigned char)(c < 0x80 ? c : 0xC0 | c >> 6),
                                      (unsigned char)(0x80 | (c & 0x3F))};
        buffer_append(&e->word, utf8, c < 0x80 ? 1 : 2);
    }
    const text word = {e->word.bytes, e->word.length};
    if (e->t->bpe->splitter->takes_whole_words &&
        text_table_find(&e->t->vocabulary, word) != NO_TOKEN)
        add_piece(e, word);
    else
        merge_word(&(merge_rules){rank_of, add_piece, e}, word);
}

/* Each match, and each stretch between two, goes on to the next pattern. */
static void split(encoder *e, text input, int level)
{
    const pcre2_code *pattern = level < MOST_PATTERNS ? e->t->bpe->patterns[level] : NULL;
    if (input.length && !pattern)
        encode_word(e, input);
    for (size_t at = 0; pattern && at < input.length && e->code == CLI_OK;) {
        const int found = pcre2_match(pattern, (PCRE2_SPTR)input.at, input.length, at,
                                      PCRE2_NO_UTF_CHECK | PCRE2_NOTEMPTY, e->match, NULL);
        if (found < PCRE2_ERROR_NOMATCH)
            e->code = cli_fail("the text cannot be split into words: PCRE2's error %d", found);
        const PCRE2_SIZE *span = pcre2_get_ovector_pointer(e->match);
        const size_t start = found < 0 ? input.length : span[0],
                     end = found < 0 ? input.length : span[1];
        split(e, (text){input.at + at, start - at}, level + 1);
        split(e, (text){input.at + start, end - start}, level + 1);
        at = end;
    }
}

/* A byte that is no UTF-8 is a word of its own. */
int bpe_encode(const tokenizer *t, text input, token_list *out)
{
    encoder e = {t, out, pcre2_match_data_create(1, NULL), .code = CLI_OK};
    if (!e.match)
        return cli_fail("out of memory");
    for (size_t start = 0, end = 0; start < input.length; start = ++end) {
        for (size_t length;
             end < input.length &&
             (length = character_length((text){input.at + end, input.length - end}));)
            end += length;
        split(&e, (text){input.at + start, end - start}, 0);
        split(&e, (text){input.at + end, end < input.length}, MOST_PATTERNS);
    }
    pcre2_match_data_free(e.match);
    free(e.word.bytes);
    free(e.key.bytes);
    return e.code;
}
