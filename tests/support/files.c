#include "tests/support/support.h"

#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { PATH_BYTES = 1024, COMMAND_BYTES = 1 << 14 };

typedef struct path {
    struct path *next;
    char text[PATH_BYTES];
} path;

extern char **environ;

static char folder[PATH_BYTES / 2];
static path *paths;

/* Runs a script of sh, whose $1 and $2 are given. */
static int run_script(const char *script, const char *first, const char *second)
{
    char *const args[] = {"sh", "-c", (char *)script, "sh", (char *)first, (char *)second, NULL};
    pid_t child;
    int status;
    if (posix_spawn(&child, "/bin/sh", NULL, NULL, args, environ) != 0 ||
        waitpid(child, &status, 0) != child)
        return -1;
    return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

static void clean_up(void)
{
    run_script("chmod -R u+rwX \"$1\"; rm -rf \"$1\"", folder, "");
    for (path *next; paths; paths = next) {
        next = paths->next;
        free(paths);
    }
}

const char *test_dir(void)
{
    if (!*folder) {
        const char *parent = getenv("TMPDIR");
        (void)snprintf(folder, sizeof folder, "%s/ptxgen-test-XXXXXX",
                       parent && *parent ? parent : "/tmp");
        require(mkdtemp(folder));
        require(atexit(clean_up) == 0);
    }
    return folder;
}

const char *test_path(const char *name)
{
    path *made = test_zeroed(1, sizeof *made);
    made->next = paths;
    paths = made;
    require(snprintf(made->text, sizeof made->text, "%s/%s", test_dir(), name) < PATH_BYTES);
    return made->text;
}

const char *test_write_file(const char *name, const void *data, size_t bytes)
{
    const char *where = test_path(name);
    FILE *file = fopen(where, "wb");
    require(file);
    size_t written = bytes ? fwrite(data, 1, bytes, file) : 0;
    require(fclose(file) == 0 && written == bytes);
    return where;
}

char *test_read_file(const char *where, size_t *bytes)
{
    FILE *file = fopen(where, "rb");
    if (!file)
        test_fail("%s cannot be read", where);
    long size = fseek(file, 0, SEEK_END) == 0 ? ftell(file) : -1;
    require(size >= 0 && fseek(file, 0, SEEK_SET) == 0);
    char *data = test_zeroed((size_t)size + 1, 1);
    size_t got = fread(data, 1, (size_t)size, file);
    require(fclose(file) == 0 && got == (size_t)size);
    if (bytes)
        *bytes = got;
    return data;
}

test_result test_shell(const char *format, ...)
{
    static const char script[] =
        "PATH=$(cd \"${PTXGEN_BUILD:-build}\" 2>/dev/null && echo \"$PWD/bin:\")$PATH\n"
        "sh -c \"$2\" </dev/null >\"$1/.out\" 2>\"$1/.err\"";
    char command[COMMAND_BYTES];
    va_list args;
    va_start(args, format);
    int length = vsnprintf(command, sizeof command, format, args);
    va_end(args);
    require(length >= 0 && length < COMMAND_BYTES);
    test_result result = {.status = run_script(script, test_dir(), command)};
    result.out = test_read_file(test_path(".out"), NULL);
    result.err = test_read_file(test_path(".err"), NULL);
    return result;
}

void test_result_free(test_result *result)
{
    free(result->out);
    free(result->err);
    result->out = result->err = NULL;
}

void test_require_program(const char *name)
{
    if (run_script("command -v \"$1\" >/dev/null", name, "") == 0)
        return;
    char why[PATH_BYTES];
    (void)snprintf(why, sizeof why, "it needs %s", name);
    test_skip(why);
}

void test_check_shell(test_result run, int status, const char *part, const char *file, int line)
{
    if (run.status != status || (!strstr(run.out, part) && !strstr(run.err, part)))
        test_fail_at(file, line, "wanted exit %d and \"%s\", got %d and:\n%.600s\n%.1200s", status,
                     part, run.status, run.out, run.err);
    test_result_free(&run);
}
