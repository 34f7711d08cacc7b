/* Tables on stdout, in the manner of docs/performance.md. */
#include <stdlib.h>
#include <string.h>

#include "tables.h"
#include "tools/common/memory.h"

static bool is_in_row;

number_text markdown_number(double value)
{
    number_text made = {0};
    char plain[24], *to = made.text;
    const int decimals = bench_decimals(value);
    (void)snprintf(plain, sizeof plain, "%.*f", decimals ? decimals - 1 : 0, value);
    const size_t whole = strspn(plain, "0123456789");
    for (size_t i = 0; plain[i]; i++) {
        if (i && i < whole && (whole - i) % 3 == 0)
            *to++ = ',';
        *to++ = plain[i];
    }
    return made;
}

void markdown_table(const char *title, const char *columns)
{
    printf("\n## %s\n\n| %s |\n|---|", title, columns);
    for (; (columns = strchr(columns, '|')); columns++)
        printf("---|");
    putchar('\n');
}

/* A file's name may have a bar, a tag or a line's end in it. */
void markdown_text(const char *format, ...)
{
    byte_buffer text = {0};
    va_list arguments;
    va_start(arguments, format);
    buffer_vprint(&text, format, arguments);
    va_end(arguments);
    printf("%s%s", is_in_row ? "" : "|", text.length ? " " : "");
    for (size_t i = 0; i < text.length; i++) {
        const unsigned char c = (unsigned char)text.bytes[i];
        printf(strchr("|<[*`\\", c) ? "\\%c" : "%c", c < ' ' ? '?' : c);
    }
    printf(" |");
    is_in_row = true;
    free(text.bytes);
}

void markdown_value(double value, const char *unit)
{
    markdown_text("%s%s", value != 0 ? markdown_number(value).text : "", value != 0 ? unit : "");
}

void markdown_beside(double value, double other)
{
    if (other != 0)
        markdown_text("%s (%s)", markdown_number(value).text, markdown_number(other).text);
    else
        markdown_value(value, "");
}

void markdown_percent(double part, double whole)
{
    if (part != 0 && whole != 0)
        markdown_text("%.0f%%", 100 * part / whole);
    else
        markdown_value(0, "");
}

void markdown_end_row(void)
{
    putchar('\n');
    is_in_row = false;
}
