/* A GGUF file put together in memory. Setting a key or a tensor again replaces it. */
#ifndef PTXGEN_TOOLS_GGUF_WRITER_H
#define PTXGEN_TOOLS_GGUF_WRITER_H

#include <ptxgen/base.h>

#include "tools/common/memory.h"

typedef struct gguf_writer gguf_writer;

/* GGUF's numbers for the types of values. */
enum { VALUE_U16 = 2, VALUE_U32 = 4, VALUE_I32 = 5, VALUE_F32 = 6, VALUE_BOOL = 7, VALUE_TEXT = 8 };

gguf_writer *gguf_writer_new(void);
void gguf_writer_free(gguf_writer *writer);

void gguf_set_u32(gguf_writer *writer, const char *key, uint32_t value);
void gguf_set_f32(gguf_writer *writer, const char *key, float value);
void gguf_set_bool(gguf_writer *writer, const char *key, bool value);
void gguf_set_text(gguf_writer *writer, const char *key, const char *text);

/* An array of VALUE_U32, VALUE_I32 or VALUE_F32; and one of texts. */
void gguf_set_numbers(gguf_writer *writer, const char *key, uint32_t type, const void *values,
                      size_t count);
void gguf_set_texts(gguf_writer *writer, const char *key, const char *const *texts, size_t count);

/* Returns the tensor's `bytes` of zeros, for the caller to fill. One of 0 rows has one dimension.
 */
void *gguf_set_tensor(gguf_writer *writer, const char *name, uint32_t type, uint64_t columns,
                      uint64_t rows, size_t bytes);

/* The bytes of a tensor, or NULL. */
void *gguf_tensor_bytes(gguf_writer *writer, const char *name);

/* Takes out the key or tensor of that name, if there is one. */
void gguf_remove(gguf_writer *writer, const char *name);

/* The file's bytes, which the caller frees. */
byte_buffer gguf_writer_finish(const gguf_writer *writer);

/* Returns an exit code, and has said what went wrong. */
int gguf_writer_save(const gguf_writer *writer, const char *path);

#endif
