#include "tools/models/gguf_writer.h"

#include <stdlib.h>
#include <string.h>

#include "tools/common/file.h"

enum { VERSION = 3, ALIGNMENT = 32, VALUE_ARRAY = 9 };

/* A key, or a tensor. */
typedef struct item {
    byte_buffer name;
    byte_buffer facts; /* what follows the name: a key's value, or a tensor's shape and type */
    void *data;        /* NULL for a key */
    size_t data_bytes;
} item;

struct gguf_writer {
    item *items;
    size_t count;
};

static void append_number(byte_buffer *out, uint64_t value, size_t bytes)
{
    for (size_t i = 0; i < bytes; i++)
        buffer_append(out, &(uint8_t){(uint8_t)(value >> 8 * i)}, 1);
}

static void append_counted_text(byte_buffer *out, const char *text)
{
    append_number(out, strlen(text), 8);
    buffer_append_text(out, text);
}

gguf_writer *gguf_writer_new(void)
{
    return memory_zeroed(1, sizeof(gguf_writer));
}

static void free_item(item *gone)
{
    free(gone->name.bytes);
    free(gone->facts.bytes);
    free(gone->data);
}

void gguf_writer_free(gguf_writer *writer)
{
    for (size_t i = 0; i < writer->count; i++)
        free_item(&writer->items[i]);
    free(writer->items);
    free(writer);
}

static item *find_item(gguf_writer *writer, const char *name)
{
    for (size_t i = 0; i < writer->count; i++)
        if (strcmp(writer->items[i].name.bytes, name) == 0)
            return &writer->items[i];
    return NULL;
}

void gguf_remove(gguf_writer *writer, const char *name)
{
    item *gone = find_item(writer, name);
    if (!gone)
        return;
    free_item(gone);
    *gone = writer->items[--writer->count];
}

static item *set_item(gguf_writer *writer, const char *name)
{
    gguf_remove(writer, name);
    writer->items = memory_resize(writer->items, writer->count + 1, sizeof *writer->items);
    item *added = &writer->items[writer->count++];
    *added = (item){0};
    buffer_append_text(&added->name, name);
    return added;
}

/* Returns the buffer for the value. */
static byte_buffer *set_key(gguf_writer *writer, const char *key, uint32_t type)
{
    byte_buffer *facts = &set_item(writer, key)->facts;
    append_number(facts, type, 4);
    return facts;
}

static byte_buffer *set_array(gguf_writer *writer, const char *key, uint32_t type, size_t count)
{
    byte_buffer *facts = set_key(writer, key, VALUE_ARRAY);
    append_number(facts, type, 4);
    append_number(facts, count, 8);
    return facts;
}

void gguf_set_u32(gguf_writer *writer, const char *key, uint32_t value)
{
    append_number(set_key(writer, key, VALUE_U32), value, 4);
}

void gguf_set_f32(gguf_writer *writer, const char *key, float value)
{
    buffer_append(set_key(writer, key, VALUE_F32), &value, sizeof value);
}

void gguf_set_bool(gguf_writer *writer, const char *key, bool value)
{
    append_number(set_key(writer, key, VALUE_BOOL), value, 1);
}

void gguf_set_text(gguf_writer *writer, const char *key, const char *text)
{
    append_counted_text(set_key(writer, key, VALUE_TEXT), text);
}

void gguf_set_numbers(gguf_writer *writer, const char *key, uint32_t type, const void *values,
                      size_t count)
{
    buffer_append(set_array(writer, key, type, count), values, 4 * count);
}

void gguf_set_texts(gguf_writer *writer, const char *key, const char *const *texts, size_t count)
{
    byte_buffer *facts = set_array(writer, key, VALUE_TEXT, count);
    for (size_t i = 0; i < count; i++)
        append_counted_text(facts, texts[i]);
}

void *gguf_set_tensor(gguf_writer *writer, const char *name, uint32_t type, uint64_t columns,
                      uint64_t rows, size_t bytes)
{
    item *tensor = set_item(writer, name);
    append_number(&tensor->facts, rows ? 2 : 1, 4);
    append_number(&tensor->facts, columns, 8);
    if (rows)
        append_number(&tensor->facts, rows, 8);
    append_number(&tensor->facts, type, 4);
    tensor->data = memory_zeroed(bytes, 1);
    tensor->data_bytes = bytes;
    return tensor->data;
}

void *gguf_tensor_bytes(gguf_writer *writer, const char *name)
{
    item *tensor = find_item(writer, name);
    return tensor ? tensor->data : NULL;
}

static size_t padding_after(size_t bytes)
{
    return (ALIGNMENT - bytes % ALIGNMENT) % ALIGNMENT;
}

static void append_table(const gguf_writer *writer, bool of_tensors, byte_buffer *out)
{
    size_t offset = 0;
    for (const item *next = writer->items; next < writer->items + writer->count; next++) {
        if ((next->data != NULL) != of_tensors)
            continue;
        append_counted_text(out, next->name.bytes);
        buffer_append(out, next->facts.bytes, next->facts.length);
        if (of_tensors)
            append_number(out, offset, 8);
        offset += next->data_bytes + padding_after(next->data_bytes);
    }
}

byte_buffer gguf_writer_finish(const gguf_writer *writer)
{
    static const char zeros[ALIGNMENT];
    size_t tensor_count = 0;
    for (size_t i = 0; i < writer->count; i++)
        tensor_count += writer->items[i].data != NULL;
    byte_buffer out = {0};
    buffer_append_text(&out, "GGUF");
    append_number(&out, VERSION, 4);
    append_number(&out, tensor_count, 8);
    append_number(&out, writer->count - tensor_count, 8);
    append_table(writer, false, &out);
    append_table(writer, true, &out);
    for (size_t i = 0; i < writer->count; i++) {
        buffer_append(&out, zeros, padding_after(out.length));
        buffer_append(&out, writer->items[i].data, writer->items[i].data_bytes);
    }
    buffer_append(&out, zeros, padding_after(out.length));
    return out;
}

int gguf_writer_save(const gguf_writer *writer, const char *path)
{
    byte_buffer file = gguf_writer_finish(writer);
    int code = file_write(path, file.bytes, file.length);
    free(file.bytes);
    return code;
}
