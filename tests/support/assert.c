#include "tests/support/support.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void test_fail_at(const char *file, int line, const char *format, ...)
{
    char text[8192];
    va_list args;
    va_start(args, format);
    (void)vsnprintf(text, sizeof text, format, args);
    va_end(args);
    (void)fprintf(stderr, "%s:%d: %s\n", file, line, text);
    _fail(file, line);
    abort();
}

void test_skip(const char *why)
{
    print_message("skipped: %s\n", why);
    skip();
    abort();
}

void test_check_contains(const char *text, const char *part, const char *file, int line)
{
    if (!text || !strstr(text, part))
        test_fail_at(file, line, "\"%s\" is not in: %s", part, text ? text : "(NULL)");
}

void test_check_status(ptx_status got, ptx_status wanted, const char *part, const char *file,
                       int line)
{
    if (got != wanted)
        test_fail_at(file, line, "wanted %s, got %s: %s", ptx_status_name(wanted),
                     ptx_status_name(got), got == PTX_OK ? "" : ptx_status_message());
    test_check_contains(ptx_status_message(), part, file, line);
}

void *test_zeroed(size_t count, size_t size)
{
    void *memory = calloc(count ? count : 1, size ? size : 1);
    require(memory);
    return memory;
}
