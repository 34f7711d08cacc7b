/* Text to tokens and back, by the vocabulary of a GGUF file: byte-level BPE, or SentencePiece. */
#ifndef PTXGEN_TOOLS_PTXINFER_TOKENIZER_H
#define PTXGEN_TOOLS_PTXINFER_TOKENIZER_H

#include "tools/ptxinfer/vocabulary.h"

typedef struct bpe bpe;

typedef struct tokenizer {
    text_table vocabulary;
    uint8_t *kinds;
    token_list specials; /* by first byte, then the longest first */
    size_t special_starts[257];
    token_list stops;
    uint32_t bos, eos, unknown; /* or NO_TOKEN */
    bool adds_bos, adds_space;
    bpe *bpe; /* NULL for SentencePiece */
    double *scores;
} tokenizer;

/* The calls that return an int return an exit code. The file must outlast the tokenizer, which is
 * to be closed even if opening fails. */
int tokenizer_open(tokenizer *t, const ptx_gguf *file);
void tokenizer_close(tokenizer *t);

/* Appends the tokens of `input`, with no BOS. The texts of control tokens stand for those. */
int tokenizer_encode(const tokenizer *t, text input, token_list *out);
/* Appends a token's bytes, of which a control token has none. */
void tokenizer_decode(const tokenizer *t, uint32_t token, byte_buffer *out);

/* ---- The two kinds, for text without special tokens (bpe.c, sentencepiece.c) ---- */

int bpe_open(tokenizer *t, const ptx_gguf *file);
void bpe_close(bpe *b);
int bpe_encode(const tokenizer *t, text input, token_list *out);
void bpe_decode(text piece, byte_buffer *out);

int sentencepiece_open(tokenizer *t, const ptx_gguf *file);
int sentencepiece_encode(const tokenizer *t, text input, token_list *out);
void sentencepiece_decode(text piece, bool is_byte, byte_buffer *out);

/* Appends a byte's token, or the unknown token; a vocabulary with neither is an error. */
int tokenizer_add_byte(const tokenizer *t, text name, token_list *out);

#endif
