/* Spans of text, hash tables, lists and text buffers. */
#include "core.h"

#include <string.h>

ptx_span ptx_span_of(const char *text)
{
    return (ptx_span){text, strlen(text)};
}

bool ptx_span_is(ptx_span span, const char *text)
{
    for (size_t i = 0; i < span.length; i++)
        if (text[i] != span.at[i] || !text[i])
            return false;
    return !text[span.length];
}

ptx_span ptx_span_cut(ptx_span *rest, char separator)
{
    ptx_span head = {rest->at, 0};
    while (head.length < rest->length && head.at[head.length] != separator)
        head.length++;
    size_t taken = head.length + (head.length < rest->length);
    rest->at += taken;
    rest->length -= taken;
    return head;
}

uint32_t ptx_span_number(ptx_span *rest)
{
    uint64_t value = 0;
    for (; rest->length && *rest->at >= '0' && *rest->at <= '9'; rest->at++, rest->length--) {
        value = value * 10 + (uint64_t)(*rest->at - '0');
        if (value > UINT32_MAX)
            value = UINT32_MAX;
    }
    return (uint32_t)value;
}

/* ---- Hash tables: open addressing, at most half full ---- */

struct ptx_map_entry {
    const char *key;
    uint32_t length, hash;
    void *value;
};

static uint32_t hash_of(ptx_span key, uint32_t seed)
{
    uint64_t hash = seed;
    for (size_t i = 0; i < key.length; i++) {
        hash = (hash ^ (unsigned char)key.at[i]) * 0x9E3779B97F4A7C15U;
        hash ^= hash >> 32;
    }
    return (uint32_t)hash;
}

static struct ptx_map_entry *find_entry(const ptx_map *map, ptx_span key, uint32_t hash)
{
    for (size_t i = hash;; i++) {
        struct ptx_map_entry *entry = &map->entries[i & (map->capacity - 1)];
        if (!entry->key || (entry->hash == hash && entry->length == key.length &&
                            memcmp(entry->key, key.at, key.length) == 0))
            return entry;
    }
}

void *ptx_map_get(const ptx_map *map, ptx_span key)
{
    return map->count ? find_entry(map, key, hash_of(key, map->seed))->value : NULL;
}

static bool grow_map(ptx_module *m, ptx_map *map)
{
    ptx_map old = *map;
    size_t capacity = old.capacity ? old.capacity * 2 : 32;
    struct ptx_map_entry *entries = ptx_heap_resize(m, NULL, capacity, sizeof *entries);
    if (!entries)
        return false;
    /* A seed that no input can know keeps crafted names from colliding. */
    *map = (ptx_map){entries, capacity, old.count, (uint32_t)((uintptr_t)m >> 4)};
    for (size_t i = 0; i < old.capacity; i++) {
        struct ptx_map_entry entry = old.entries[i];
        if (entry.key)
            *find_entry(map, (ptx_span){entry.key, entry.length}, entry.hash) = entry;
    }
    ptx_heap_free(m, old.entries);
    return true;
}

bool ptx_map_put(ptx_module *m, ptx_map *map, ptx_span key, void *value)
{
    if (map->count * 2 >= map->capacity && !grow_map(m, map))
        return false;
    uint32_t hash = hash_of(key, map->seed);
    struct ptx_map_entry *entry = find_entry(map, key, hash);
    map->count += !entry->key;
    *entry = (struct ptx_map_entry){key.at, (uint32_t)key.length, hash, value};
    return true;
}

void ptx_map_clear(ptx_module *m, ptx_map *map)
{
    ptx_heap_free(m, map->entries);
    *map = (ptx_map){0};
}

/* ---- Lists ---- */

bool ptx_list_add(ptx_module *m, void *list, uint32_t *count, const void *item)
{
    if (*count == INT32_MAX)
        ptx_module_fail(m, NULL, 0, "a list of the module has more than %d entries", INT32_MAX);
    if (!item || !ptx_heap_reserve(m, list, *count, sizeof item))
        return false;
    char *items;
    memcpy(&items, list, sizeof items);
    memcpy(items + (*count)++ * sizeof item, &item, sizeof item);
    return true;
}

/* ---- Text buffers ---- */

static void grow_buffer(ptx_buffer *out, size_t needed)
{
    size_t capacity = needed + needed / 2 + 256;
    char *text = ptx_heap_resize(out->m, out->text, capacity, 1);
    if (text) {
        out->text = text;
        out->capacity = capacity;
    }
}

void ptx_put_span(ptx_buffer *out, ptx_span span)
{
    size_t start = out->length;
    out->length += span.length;
    if (out->length >= out->capacity && out->m)
        grow_buffer(out, out->length);
    if (start >= out->capacity)
        return;
    size_t room = out->capacity - start - 1;
    size_t length = span.length < room ? span.length : room;
    memcpy(out->text + start, span.at, length);
    out->text[start + length] = '\0';
}

void ptx_put(ptx_buffer *out, const char *text)
{
    ptx_put_span(out, ptx_span_of(text));
}

void ptx_put_char(ptx_buffer *out, char c)
{
    if (out->length + 1 >= out->capacity) {
        ptx_put_span(out, (ptx_span){&c, 1});
        return;
    }
    out->text[out->length++] = c;
    out->text[out->length] = '\0';
}

void ptx_put_unsigned(ptx_buffer *out, uint64_t value)
{
    char digits[20];
    size_t start = sizeof digits;
    do {
        digits[--start] = (char)('0' + value % 10);
        value /= 10;
    } while (value);
    ptx_put_span(out, (ptx_span){digits + start, sizeof digits - start});
}

void ptx_put_signed(ptx_buffer *out, int64_t value)
{
    if (value < 0)
        ptx_put_char(out, '-');
    ptx_put_unsigned(out, value < 0 ? 0 - (uint64_t)value : (uint64_t)value);
}

void ptx_put_hex(ptx_buffer *out, uint64_t value, unsigned digits)
{
    while (digits < 16 && value >> 4 * digits)
        digits++;
    while (digits--)
        ptx_put_char(out, "0123456789ABCDEF"[value >> 4 * digits & 15]);
}
