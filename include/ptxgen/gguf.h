/* Reads a GGUF file, version 2 or 3, whole or split into parts.
 *
 * The file is mapped, and nothing of a tensor is read until the caller touches it. Opening checks
 * all of the file's structure, so every pointer handed out lies within it. Pointers last until
 * ptx_gguf_close, and the file must not change before then. An open file can be read from any
 * number of threads. docs/limits.md states the limits. */
#ifndef PTXGEN_GGUF_H
#define PTXGEN_GGUF_H

#include "status.h"

PTX_BEGIN_DECLS

typedef struct ptx_gguf ptx_gguf;

/* Of a split model, `path` is the first part, NAME-00001-of-0000N.gguf; the others lie beside it.
 */
ptx_status ptx_gguf_open(const char *path, ptx_gguf **file);

/* Accepts NULL. */
void ptx_gguf_close(ptx_gguf *file);

const char *ptx_gguf_path(const ptx_gguf *file);

/* The size of all parts together. */
uint64_t ptx_gguf_file_bytes(const ptx_gguf *file);

/* ---- Metadata: each key has one value, or an array of values ---- */

typedef struct ptx_gguf_entry ptx_gguf_entry;

typedef enum ptx_gguf_kind {
    PTX_GGUF_INTEGER = 0, /* of any width, signed or not */
    PTX_GGUF_REAL = 1,
    PTX_GGUF_BOOL = 2,
    PTX_GGUF_TEXT = 3
} ptx_gguf_kind;

/* Entries are numbered in the order of their keys. Both look-ups give NULL if there is none. */
size_t ptx_gguf_entry_count(const ptx_gguf *file);
const ptx_gguf_entry *ptx_gguf_entry_at(const ptx_gguf *file, size_t index);
const ptx_gguf_entry *ptx_gguf_find_entry(const ptx_gguf *file, const char *key);

const char *ptx_gguf_entry_key(const ptx_gguf_entry *entry);
ptx_gguf_kind ptx_gguf_entry_kind(const ptx_gguf_entry *entry);

/* How many values: 1 unless it is an array, and 0 for NULL. */
size_t ptx_gguf_entry_length(const ptx_gguf_entry *entry);

/* Each reads value `index`, and fails with PTX_ERR_FORMAT, naming the key, if there is no such
 * value or it is of another kind. An integer can be read as a real. For a NULL entry they succeed
 * and leave the result alone, so that it can hold a default:
 *
 *     double base = 10000;
 *     status = ptx_gguf_real(ptx_gguf_find_entry(file, "llama.rope.freq_base"), 0, &base);
 */
ptx_status ptx_gguf_integer(const ptx_gguf_entry *entry, size_t index, int64_t *value);
ptx_status ptx_gguf_real(const ptx_gguf_entry *entry, size_t index, double *value);
ptx_status ptx_gguf_bool(const ptx_gguf_entry *entry, size_t index, bool *value);

/* No NUL follows the text. */
ptx_status ptx_gguf_text(const ptx_gguf_entry *entry, size_t index, const char **text,
                         size_t *length);

/* ---- Tensors ---- */

/* The library owns these, and may add fields at the end. */
typedef struct ptx_gguf_tensor {
    size_t size;
    const char *name;
    uint32_t type;    /* ggml's number for it, such as 12 for Q4_K */
    uint32_t rank;    /* at most 4 */
    uint64_t dims[4]; /* the first is the length of a row; 1 past the rank */
    const void *data;
    uint64_t bytes;
} ptx_gguf_tensor;

/* Tensors are numbered in the order of the file. Both look-ups give NULL if there is none. */
size_t ptx_gguf_tensor_count(const ptx_gguf *file);
const ptx_gguf_tensor *ptx_gguf_tensor_at(const ptx_gguf *file, size_t index);
const ptx_gguf_tensor *ptx_gguf_find_tensor(const ptx_gguf *file, const char *name);

/* "Q4_K" and so on, or NULL for a number that this library does not know. */
const char *ptx_gguf_type_name(uint32_t type);

PTX_END_DECLS

#endif
