/* An entry is the image; the log, the maker and the text, each with a NUL; and a trailer. */
#include "runtime/cuda/cache.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { PATH_BYTES = 4096, MOST_ENTRY_BYTES = 1 << 30, PARTS = 4 };

typedef struct trailer {
    uint64_t image_bytes, checksum;
} trailer;

/* FNV-1a. */
static uint64_t hashed(uint64_t hash, const void *data, size_t bytes)
{
    for (size_t i = 0; i < bytes; i++)
        hash = (hash ^ ((const unsigned char *)data)[i]) * 0x100000001b3U;
    return hash;
}

#define FIRST_HASH 0xcbf29ce484222325U

char *ptx_cache_folder(const char *option)
{
    const char *given = option ? option : getenv("PTXGEN_CACHE_DIR"),
               *shared = getenv("XDG_CACHE_HOME"), *home = getenv("HOME");
    char path[PATH_BYTES] = "";
    if (given)
        return *given ? strdup(given) : NULL;
    if (shared && *shared)
        (void)snprintf(path, sizeof path, "%s/ptxgen", shared);
    else if (home && *home)
        (void)snprintf(path, sizeof path, "%s/.cache/ptxgen", home);
    return *path ? strdup(path) : NULL;
}

static bool path_of(const jit_key *key, const char *suffix, char path[PATH_BYTES])
{
    const uint64_t hash =
        hashed(hashed(FIRST_HASH, key->maker, strlen(key->maker)), key->text, strlen(key->text));
    return snprintf(path, PATH_BYTES, "%s/%016" PRIx64 ".jit%s", key->folder, hash, suffix) <
           PATH_BYTES;
}

static char *read_entry(const char *path, size_t *bytes)
{
    struct stat about;
    const int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (file < 0)
        return NULL;
    const bool is_sane = !fstat(file, &about) && S_ISREG(about.st_mode) &&
                         about.st_size > (off_t)sizeof(trailer) &&
                         about.st_size <= MOST_ENTRY_BYTES;
    char *entry = is_sane ? malloc(*bytes = (size_t)about.st_size) : NULL;
    if (entry && read(file, entry, *bytes) != about.st_size) {
        free(entry);
        entry = NULL;
    }
    close(file);
    return entry;
}

static bool is_entry_of(const jit_key *key, const char *entry, size_t bytes, const char **log)
{
    const size_t body = bytes - sizeof(trailer), maker = strlen(key->maker) + 1,
                 text = strlen(key->text) + 1;
    trailer t;
    memcpy(&t, entry + body, sizeof t);
    if (body <= maker + text || t.image_bytes >= body - maker - text ||
        hashed(FIRST_HASH, entry, bytes - sizeof t.checksum) != t.checksum)
        return false;
    *log = entry + t.image_bytes;
    return memcmp(entry + body - text, key->text, text) == 0 &&
           memcmp(entry + body - text - maker, key->maker, maker) == 0;
}

void *ptx_cache_find(const jit_key *key, const char **log)
{
    char path[PATH_BYTES];
    size_t bytes = 0;
    char *entry = path_of(key, "", path) ? read_entry(path, &bytes) : NULL;
    if (!entry || is_entry_of(key, entry, bytes, log))
        return entry;
    free(entry);
    return NULL;
}

static void make_folders_of(char *path)
{
    for (char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = 0;
        (void)mkdir(path, S_IRWXU);
        *slash = '/';
    }
}

void ptx_cache_keep(const jit_key *key, const void *image, size_t bytes, const char *log)
{
    char path[PATH_BYTES], draft[PATH_BYTES];
    if (!path_of(key, "", path) || !path_of(key, ".XXXXXX", draft))
        return;
    make_folders_of(draft);
    const int file = mkstemp(draft);
    if (file < 0)
        return;
    const void *const parts[PARTS] = {image, log, key->maker, key->text};
    trailer t = {bytes, FIRST_HASH};
    bool is_whole = true;
    for (int i = 0; i < PARTS; i++) {
        const size_t length = i ? strlen(parts[i]) + 1 : bytes;
        t.checksum = hashed(t.checksum, parts[i], length);
        is_whole = is_whole && write(file, parts[i], length) == (ssize_t)length;
    }
    t.checksum = hashed(t.checksum, &t.image_bytes, sizeof t.image_bytes);
    is_whole = is_whole && write(file, &t, sizeof t) == sizeof t;
    if (close(file) || !is_whole || rename(draft, path))
        (void)unlink(draft);
}
