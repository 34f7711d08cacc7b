/* Cuts PTX into tokens, and shows errors under their line. */
#include "parser.h"

#include <string.h>

enum { SHOWN_BEFORE = 100, SHOWN_AFTER = 60 };

static void put_excerpt(ptx_buffer *out, const char *start, const char *at, const char *end)
{
    if (at - start > SHOWN_BEFORE)
        start = at - SHOWN_BEFORE;
    for (const char *c = start; c < end && c - at < SHOWN_AFTER && *c != '\n' && *c != '\r'; c++)
        ptx_put_char(out, (char)((*c >= ' ' && *c <= '~') || *c == '\t' ? *c : '?'));
    ptx_put_char(out, '\n');
    for (const char *c = start; c < at; c++)
        ptx_put_char(out, (char)(*c == '\t' ? '\t' : ' '));
    ptx_put_char(out, '^');
}

void ptx_parse_fail(parser *p, const char *at, const char *format, ...)
{
    p->next = (token){TOKEN_END, {p->end, 0}, p->line};
    if (p->m->error)
        return;
    size_t line = 1;
    const char *start = p->text;
    for (const char *c = p->text; c < at; c++) {
        if (*c == '\n') {
            line++;
            start = c + 1;
        }
    }
    char excerpt[2 * SHOWN_BEFORE + SHOWN_AFTER + 4];
    put_excerpt(&(ptx_buffer){.text = excerpt, .capacity = sizeof excerpt}, start, at, p->end);
    va_list arguments;
    va_start(arguments, format);
    const char *cause = ptx_arena_vformat(p->m, format, arguments);
    va_end(arguments);
    if (cause)
        ptx_module_fail(p->m, NULL, 0, "%s:%zu:%zu: %s\n%s", p->m->ir.name, line,
                        (size_t)(at - start) + 1, cause, excerpt);
}

void ptx_parse_expected(parser *p, const char *what)
{
    const token found = p->next;
    if (found.kind == TOKEN_END)
        ptx_parse_fail(p, p->taken, "expected %s, found the end of the text", what);
    else
        ptx_parse_fail(p, found.text.at, "expected %s, found '%.*s'", what, SHOWN(found.text));
}

static char peek(const parser *p, size_t ahead)
{
    return (char)(ahead < (size_t)(p->end - p->at) ? p->at[ahead] : '\0');
}

static void skip_block_comment(parser *p)
{
    const char *start = p->at;
    for (p->at += 2; p->at < p->end; p->at++) {
        p->line += *p->at == '\n';
        if (*p->at == '*' && peek(p, 1) == '/') {
            p->at += 2;
            return;
        }
    }
    ptx_parse_fail(p, start, "this comment never ends");
}

static void skip_blanks(parser *p)
{
    for (char c; (c = peek(p, 0));) {
        if (c == '/' && peek(p, 1) == '/') {
            const char *newline = memchr(p->at, '\n', (size_t)(p->end - p->at));
            p->at = newline ? newline : p->end;
        } else if (c == '/' && peek(p, 1) == '*') {
            skip_block_comment(p);
        } else if (c == ' ' || (c >= '\t' && c <= '\r')) {
            p->line += c == '\n';
            p->at++;
        } else {
            return;
        }
    }
}

static void scan_word(parser *p, bool with_dots)
{
    for (p->at++;; p->at++) {
        const char c = peek(p, 0);
        if (c == ':' && peek(p, 1) == ':' && ptx_is_name_char(peek(p, 2)))
            p->at++;
        else if (!ptx_is_name_char(c) && !(with_dots && c == '.' && ptx_is_name_char(peek(p, 1))))
            return;
    }
}

static void scan_number(parser *p)
{
    const bool is_decimal = *p->at != '0' || !ptx_is_letter(peek(p, 1)) || (peek(p, 1) | 32) == 'e';
    for (char c, before = 0; (c = peek(p, 0)); before = c, p->at++) {
        const bool is_sign = (c == '+' || c == '-') && is_decimal && (before | 32) == 'e';
        if (!ptx_is_name_char(c) && c != '.' && !is_sign)
            return;
    }
}

static void scan_string(parser *p)
{
    const char *start = p->at++;
    while (p->at < p->end && *p->at != '"' && *p->at != '\n')
        p->at++;
    if (peek(p, 0) == '"')
        p->at++;
    else
        ptx_parse_fail(p, start, "this string never ends");
}

static token_kind scan(parser *p)
{
    const char c = *p->at, after = peek(p, 1);
    if (ptx_is_digit(c) || (c == '.' && ptx_is_digit(after))) {
        scan_number(p);
        return TOKEN_NUMBER;
    }
    if (ptx_is_name_char(c) || ((c == '%' || c == '.') && ptx_is_name_char(after))) {
        scan_word(p, c != '.');
        return c == '.' ? TOKEN_DIRECTIVE : TOKEN_WORD;
    }
    if (c == '"') {
        scan_string(p);
        return TOKEN_STRING;
    }
    if (c == '#')
        ptx_parse_fail(p, p->at, "PTX has no preprocessor; run the text through cpp -P first");
    else if (c <= ' ' || c > '~')
        ptx_parse_fail(p, p->at, "the byte 0x%02x cannot stand in PTX", (unsigned char)c);
    const bool is_pair = after == '='
                             ? c == '<' || c == '>' || c == '=' || c == '!'
                             : after == c && (c == '<' || c == '>' || c == '&' || c == '|');
    p->at += is_pair ? 2 : 1;
    return TOKEN_MARK;
}

token ptx_take(parser *p)
{
    const token taken = p->next;
    p->taken = taken.text.at + taken.text.length;
    p->taken_line = taken.line;
    skip_blanks(p);
    const char *start = p->at;
    const token_kind kind = p->at < p->end ? scan(p) : TOKEN_END;
    p->next = p->m->error ? (token){TOKEN_END, {p->end, 0}, p->line}
                          : (token){kind, {start, (size_t)(p->at - start)}, p->line};
    return taken;
}

bool ptx_accept(parser *p, const char *text)
{
    const bool found = next_is(p, text);
    if (found)
        ptx_take(p);
    return found;
}

void ptx_expect(parser *p, const char *text)
{
    if (!ptx_accept(p, text))
        ptx_parse_expected(p, p->m->error ? "" : ptx_arena_format(p->m, "'%s'", text));
}

token ptx_expect_name(parser *p)
{
    if (p->next.kind != TOKEN_WORD || memchr(p->next.text.at, '.', p->next.text.length))
        ptx_parse_expected(p, "a name");
    return ptx_take(p);
}

const char *ptx_text_since(parser *p, const char *start)
{
    if (p->m->error)
        return NULL;
    parser again = {
        .m = p->m, .text = p->text, .end = p->taken, .at = start, .next.text.at = start};
    ptx_buffer out = {.m = p->m};
    for (ptx_take(&again); has_more(&again);) {
        if (out.length && again.next.text.at != again.taken)
            ptx_put_char(&out, ' ');
        ptx_put_span(&out, ptx_take(&again).text);
    }
    const char *text = p->m->error ? NULL : ptx_ascii_text(p->m, (ptx_span){out.text, out.length});
    ptx_heap_free(p->m, out.text);
    return text;
}

void ptx_keep_comments(parser *p, void *list, uint32_t *count)
{
    ptx_span rest = {p->taken, p->m->error ? 0 : (size_t)(p->next.text.at - p->taken)};
    uint32_t number = p->taken_line;
    if (p->taken != p->text) {
        ptx_span_cut(&rest, '\n');
        number++;
    }
    for (; rest.length; number++) {
        ptx_span line = ptx_span_cut(&rest, '\n');
        for (; line.length && (*line.at == ' ' || *line.at == '\t'); line.length--)
            line.at++;
        if (line.length < 2 || memcmp(line.at, "//", 2) != 0)
            continue;
        const size_t skipped = line.length > 2 && line.at[2] == ' ' ? 3 : 2;
        ptx_ir_stmt *stmt = ptx_parsed_stmt(p, list, count, PTX_IR_COMMENT, number);
        if (stmt)
            stmt->text = ptx_ascii_text(p->m, (ptx_span){line.at + skipped, line.length - skipped});
    }
}
