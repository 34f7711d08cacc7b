#include "tools/ptxinfer/merge.h"

#include <stdlib.h>

/* It is out of date if its two pieces no longer have these lengths. */
typedef struct pair {
    double cost;
    size_t start, left, right;
} pair;

typedef struct merger {
    const merge_rules *rules;
    text word;
    size_t *lengths, *lengths_before; /* of the piece that starts at a byte, and that ends there */
    pair *heap;
    size_t count;
} merger;

static bool precedes(const pair *a, const pair *b)
{
    return a->cost < b->cost || (a->cost == b->cost && a->start < b->start);
}

static void offer(merger *m, size_t start)
{
    pair made = {0, start, m->lengths[start], m->lengths[start + m->lengths[start]]};
    if (!made.right ||
        !m->rules->cost(m->rules->user, (text){m->word.at + start, made.left + made.right},
                        made.left, &made.cost))
        return;
    size_t at = m->count++;
    for (; at && precedes(&made, &m->heap[(at - 1) / 2]); at = (at - 1) / 2)
        m->heap[at] = m->heap[(at - 1) / 2];
    m->heap[at] = made;
}

static pair take_best(merger *m)
{
    const pair best = m->heap[0], last = m->heap[--m->count];
    size_t at = 0;
    for (size_t child; (child = 2 * at + 1) < m->count; at = child) {
        child += child + 1 < m->count && precedes(&m->heap[child + 1], &m->heap[child]);
        if (!precedes(&m->heap[child], &last))
            break;
        m->heap[at] = m->heap[child];
    }
    m->heap[at] = last;
    return best;
}

static void set_piece(const merger *m, size_t start, size_t length)
{
    m->lengths[start] = m->lengths_before[start + length] = length;
}

void merge_word(const merge_rules *rules, text word)
{
    merger m = {rules,
                word,
                memory_zeroed(word.length + 1, sizeof(size_t)),
                memory_zeroed(word.length + 1, sizeof(size_t)),
                memory_zeroed(2 * word.length + 1, sizeof(pair)),
                0};
    for (size_t at = 0; at < word.length; at += m.lengths[at]) {
        const size_t length = character_length((text){word.at + at, word.length - at});
        set_piece(&m, at, length ? length : 1);
    }
    for (size_t at = 0; at < word.length; at += m.lengths[at])
        offer(&m, at);
    while (m.count) {
        const pair best = take_best(&m);
        if (m.lengths[best.start] != best.left || m.lengths[best.start + best.left] != best.right)
            continue;
        m.lengths[best.start + best.left] = 0;
        set_piece(&m, best.start, best.left + best.right);
        offer(&m, best.start);
        if (best.start)
            offer(&m, best.start - m.lengths_before[best.start]);
    }
    for (size_t at = 0; at < word.length; at += m.lengths[at])
        rules->emit(rules->user, (text){word.at + at, m.lengths[at]});
    free(m.lengths);
    free(m.lengths_before);
    free(m.heap);
}
