/* A model's tokens: their texts and kinds, and the way back from a text. */
#ifndef PTXGEN_TOOLS_PTXINFER_VOCABULARY_H
#define PTXGEN_TOOLS_PTXINFER_VOCABULARY_H

#include <ptxgen/gguf.h>

#include "tools/common/memory.h"

#define NO_TOKEN UINT32_MAX

/* GGUF's numbers. */
enum {
    TOKEN_NORMAL = 1,
    TOKEN_UNKNOWN,
    TOKEN_CONTROL,
    TOKEN_USER_DEFINED,
    TOKEN_UNUSED,
    TOKEN_BYTE
};

typedef struct text {
    const char *at;
    size_t length;
} text;

text text_of(const char *string);

/* An array of texts in a GGUF file, with a hash table over it. */
typedef struct text_table {
    text *texts;
    uint32_t count;
    uint32_t *slots; /* 1 + an index; 0 if free */
    size_t slot_count;
    uint64_t seed;
} text_table;

/* Returns an exit code. Of equal texts, the last is found. */
int text_table_read(text_table *table, const ptx_gguf *file, const char *key);
uint32_t text_table_find(const text_table *table, text wanted); /* NO_TOKEN if there is none */
void text_table_free(text_table *table);

typedef struct token_list {
    uint32_t *tokens;
    size_t count, room;
} token_list;

void token_list_add(token_list *list, uint32_t token);

/* The bytes of the UTF-8 character at the start; 0 if they are not one. */
size_t character_length(text rest);

#endif
