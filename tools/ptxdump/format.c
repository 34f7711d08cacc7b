/* ptxdump fmt, and ptxdump KERNEL: the text, in colour on a terminal. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tools/ptxdump/source.h"

static const char separators[] = " \t\n,;[]{}()|!@+<>=";

static const char *colour_of(const char *word, size_t length, bool starts_statement)
{
    if (*word == '%')
        return "36";
    if (*word == '.')
        return "35";
    if (*word == '$' || word[length - 1] == ':')
        return "33";
    if (*word == '-' || (*word >= '0' && *word <= '9'))
        return "32";
    return starts_statement ? "1" : NULL;
}

static void print_in_colour(const char *text)
{
    for (bool starts_statement = true; *text;) {
        const bool is_comment = strncmp(text, "//", 2) == 0;
        const size_t length = strcspn(text, is_comment ? "\n" : separators);
        if (!length) {
            starts_statement |= *text == '\n';
            putchar(*text++);
            continue;
        }
        const char *colour = is_comment ? "2" : colour_of(text, length, starts_statement);
        if (colour)
            printf("\033[%sm%.*s\033[0m", colour, (int)length, text);
        else
            printf("%.*s", (int)length, text);
        starts_statement &= *text == '%';
        text += length;
    }
}

static int print_text(source *s)
{
    const char *text = ptx_text(s->module), *plain = getenv("NO_COLOR");
    if (!text)
        return cli_fail("%s", ptx_error(s->module));
    if (isatty(STDOUT_FILENO) && !(plain && *plain))
        print_in_colour(text);
    else
        (void)fputs(text, stdout);
    return CLI_OK;
}

int dump_format(int argc, char **argv)
{
    const cli_command command = {"ptxdump fmt", "SOURCE [options]",
                                 "Reads PTX, or builds a kernel, and prints it in one layout.",
                                 .options = NULL};
    return source_verb(&command, argc, argv, print_text);
}
