/* What BPE and SentencePiece share: a word starts as its characters, and the best pair of
 * neighbours is joined until none can be. Of equal pairs the leftmost goes first. */
#ifndef PTXGEN_TOOLS_PTXINFER_MERGE_H
#define PTXGEN_TOOLS_PTXINFER_MERGE_H

#include "tools/ptxinfer/vocabulary.h"

typedef struct merge_rules {
    /* Whether the first `left` bytes of `pair` can join the rest; the least cost goes first. */
    bool (*cost)(void *user, text pair, size_t left, double *cost);
    void (*emit)(void *user, text piece);
    void *user;
} merge_rules;

void merge_word(const merge_rules *rules, text word);

#endif
