/* For libFuzzer: any file is opened or refused, and all that an open one hands out can be read. */
#include <ptxgen/gguf.h>

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static volatile char sink;

static void touch(const void *data, uint64_t bytes)
{
    if (bytes)
        sink = (char)(((const char *)data)[0] + ((const char *)data)[bytes - 1]);
}

static void read_entry(const ptx_gguf_entry *entry)
{
    for (size_t i = 0; i < ptx_gguf_entry_length(entry) && i < 64; i++) {
        const char *text;
        size_t length;
        double real;
        bool flag;
        if (ptx_gguf_text(entry, i, &text, &length) == PTX_OK)
            touch(text, length);
        ptx_gguf_real(entry, i, &real);
        ptx_gguf_bool(entry, i, &flag);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static FILE *scratch;
    char path[64];
    ptx_gguf *file;
    scratch = scratch ? scratch : tmpfile();
    if (!scratch || ftruncate(fileno(scratch), 0) ||
        pwrite(fileno(scratch), data, size, 0) != (ssize_t)size)
        abort();
    (void)snprintf(path, sizeof path, "/proc/self/fd/%d", fileno(scratch));
    if (ptx_gguf_open(path, &file) != PTX_OK)
        return 0;
    for (size_t i = 0; i < ptx_gguf_entry_count(file); i++)
        read_entry(ptx_gguf_find_entry(file, ptx_gguf_entry_key(ptx_gguf_entry_at(file, i))));
    for (size_t i = 0; i < ptx_gguf_tensor_count(file); i++)
        touch(ptx_gguf_tensor_at(file, i)->data, ptx_gguf_tensor_at(file, i)->bytes);
    ptx_gguf_close(file);
    return 0;
}
