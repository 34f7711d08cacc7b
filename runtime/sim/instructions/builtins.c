/* The functions that the driver gives a kernel: printf and assert. */
#include <locale.h>
#include <stdio.h>

#include "calls.h"

enum { LONGEST_TEXT = 4096, LONGEST_DIRECTIVE = 24 };

typedef struct thread_view {
    sim_warp *w;
    unsigned lane;
} thread_view;

static uint64_t argument(thread_view t, const sim_op *op, unsigned index)
{
    uint64_t value = 0;
    if (index < sim_length(op, SIM_ARGUMENTS))
        ptx_sim_read_passed(t.w, t.lane, sim_operand(op, SIM_ARGUMENTS) + index, &value,
                            sizeof value);
    return value;
}

static uint64_t read_number(thread_view t, uint64_t address, unsigned size)
{
    uint64_t value = 0;
    memcpy(&value, ptx_sim_locate(t.w, t.lane, PTX_GENERIC, address, size, size, SIM_READ).host,
           size);
    return value;
}

static const char *read_text(thread_view t, uint64_t address, char *text, size_t size)
{
    size_t length = 0;
    while (address && length + 1 < size &&
           (text[length] = (char)read_number(t, address + length, 1)))
        length++;
    text[length] = '\0';
    return address ? text : "(null)";
}

static uint64_t next_value(thread_view t, uint64_t *values, unsigned size)
{
    *values = sim_align(*values, size) + size;
    return read_number(t, *values - size, size);
}

/* Prints the directive at *format, and moves both pointers on. Returns what snprintf does. */
static int print_directive(thread_view t, const char **format, uint64_t *values, char *out,
                           size_t room)
{
    const size_t head = 1 + strspn(*format + 1, "#0- +.0123456789"),
                 sizes = strspn(*format + head, "hlzjt");
    const char kind = (*format)[head + sizes];
    const bool is_integer = kind && strchr("diouxX", kind);
    const unsigned size = !sizes ? 4 : (*format)[head] != 'h' ? 8 : 4;
    char directive[LONGEST_DIRECTIVE + 4], text[LONGEST_TEXT];
    (void)snprintf(directive, sizeof directive, "%.*s%s%c",
                   (int)(head > LONGEST_DIRECTIVE ? 1 : head), *format, is_integer ? "ll" : "",
                   kind);
    *format += head + sizes + (kind != 0);
    if (is_integer)
        return snprintf(out, room, directive,
                        (unsigned long long)sim_extend(next_value(t, values, size), 8 * size,
                                                       strchr("di", kind)));
    if (kind && strchr("fFeEgGaA", kind))
        return snprintf(out, room, directive, sim_f64(next_value(t, values, 8)));
    if (kind == 's')
        return snprintf(out, room, directive,
                        read_text(t, next_value(t, values, 8), text, sizeof text));
    if (kind == 'c')
        return snprintf(out, room, directive, (int)(uint8_t)next_value(t, values, 4));
    if (kind == 'p')
        return snprintf(out, room, "0x%llx", (unsigned long long)next_value(t, values, 8));
    return snprintf(out, room, "%s", kind == '%' ? "%" : directive);
}

static uint32_t print(thread_view t, uint64_t format_address, uint64_t values)
{
    char format[LONGEST_TEXT], line[LONGEST_TEXT];
    size_t length = 0;
    uint32_t count = 0;
    for (const char *at = read_text(t, format_address, format, sizeof format);
         *at && length + 1 < sizeof line;) {
        if (*at != '%') {
            line[length++] = *at++;
            continue;
        }
        const uint64_t before = values;
        const int printed = print_directive(t, &at, &values, line + length, sizeof line - length);
        const char *point = localeconv()->decimal_point;
        char *found =
            printed > 0 && strchr("fFeEgGaA", at[-1]) ? strchr(line + length, *point) : NULL;
        if (found)
            *found = '.';
        length += printed > 0 ? (size_t)printed : 0;
        count += values != before;
    }
    line[length < sizeof line ? length : sizeof line - 1] = '\0';
    const ptx_sim_launch *launch = &t.w->grid->launch;
    if (launch->print)
        launch->print(launch->print_user, line);
    return count;
}

void ptx_sim_call_builtin(sim_warp *w, const sim_op *op)
{
    const char *name = w->grid->code->program->ir->functions[op->target]->name;
    SIM_EACH_LANE(lane, w->active) {
        const thread_view t = {w, lane};
        if (strcmp(name, "__assertfail") == 0) {
            char message[300], file[300];
            ptx_sim_fault(w, lane, "%s:%u: the assertion `%s` failed",
                          read_text(t, argument(t, op, 1), file, sizeof file),
                          (unsigned)argument(t, op, 2),
                          read_text(t, argument(t, op, 0), message, sizeof message));
        }
        if (strcmp(name, "vprintf") != 0)
            ptx_sim_unsupported(w, name);
        const uint32_t count = print(t, argument(t, op, 0), argument(t, op, 1));
        if (sim_length(op, SIM_RESULTS))
            ptx_sim_write_passed(w, lane, op->args, &count, sizeof count);
    }
}
