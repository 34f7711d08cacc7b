#include "tools/common/file.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tools/common/cli.h"

/* Appends the rest of `file` to *bytes, which stays the caller's to free, also after a failure. */
static int read_to_end(FILE *file, const char *path, size_t limit, char **bytes, size_t *size)
{
    for (size_t room = (size_t)1 << 16;; room *= 2) {
        char *grown = realloc(*bytes, room + 1);
        if (!grown)
            return cli_fail("%s: out of memory after %zu bytes", path, *size);
        *bytes = grown;
        *size += fread(grown + *size, 1, room - *size, file);
        grown[*size] = '\0';
        if (ferror(file))
            return cli_fail("cannot read %s: %s", path, strerror(errno));
        if (*size > limit)
            return cli_fail("%s is longer than the limit of %zu bytes", path, limit);
        if (*size < room)
            return CLI_OK;
    }
}

int file_read(const char *path, size_t limit, char **bytes, size_t *size)
{
    *bytes = NULL;
    FILE *file = strcmp(path, "-") == 0 ? stdin : fopen(path, "rb");
    if (!file)
        return cli_fail("cannot open %s: %s", path, strerror(errno));
    size_t length = 0;
    int code = read_to_end(file, path, limit, bytes, &length);
    if (file != stdin)
        (void)fclose(file);
    if (code != CLI_OK) {
        free(*bytes);
        *bytes = NULL;
    } else if (size) {
        *size = length;
    }
    return code;
}

int file_write(const char *path, const void *bytes, size_t size)
{
    FILE *file = strcmp(path, "-") == 0 ? stdout : fopen(path, "wb");
    if (!file)
        return cli_fail("cannot create %s: %s", path, strerror(errno));
    bool written = size == 0 || fwrite(bytes, 1, size, file) == size;
    bool flushed = (file == stdout ? fflush(file) : fclose(file)) == 0;
    return written && flushed ? CLI_OK : cli_fail("cannot write %s: %s", path, strerror(errno));
}

int file_temporary(char path[FILE_PATH_BYTES])
{
    const char *folder = getenv("TMPDIR");
    (void)snprintf(path, FILE_PATH_BYTES, "%s/ptxgen-XXXXXX", folder && *folder ? folder : "/tmp");
    int descriptor = mkstemp(path);
    if (descriptor < 0)
        return cli_fail("cannot create %s: %s", path, strerror(errno));
    close(descriptor);
    return CLI_OK;
}
