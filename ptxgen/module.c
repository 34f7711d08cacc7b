/* A module's life: its target, its error, and the way from what was built to text. */
#include "core.h"

bool ptx_module_set_target(ptx_module *m, ptx_span name)
{
    if (!ptx_target_named(name, &m->target))
        return false;
    m->ir.target = ptx_arena_text(m, name.at, name.length);
    m->ir.sm = m->target.sm;
    m->ir.sm_suffix = m->target.suffix;
    if (m->ir.version < m->target.version)
        m->ir.version = m->target.version;
    return true;
}

ptx_module *ptx_module_new_with(const char *target, ptx_allocator *allocator, void *user)
{
    ptx_module *m = ptx_module_allocate(allocator, user);
    if (!m)
        return NULL;
    m->ir.address_size = 64;
    if (target && (!ptx_module_set_target(m, ptx_span_of(target)) || !m->target.version))
        ptx_module_fail(m, NULL, 0, "unknown target '%s': use one such as sm_80, sm_90 or sm_90a",
                        target);
    return m;
}

ptx_module *ptx_module_new(const char *target)
{
    return ptx_module_new_with(target, NULL, NULL);
}

const char *ptx_error(const ptx_module *m)
{
    if (!m)
        return "out of memory";
    return m->error ? m->error : m->front_end.error;
}

void ptx_module_fail(ptx_module *m, const char *file, int line, const char *format, ...)
{
    if (ptx_failed(m))
        return;
    va_list arguments;
    va_start(arguments, format);
    const char *message = ptx_arena_vformat(m, format, arguments);
    va_end(arguments);
    if (message && file)
        message = ptx_arena_format(m, "%s:%d: %s", file, line, message);
    if (message)
        m->error = message;
}

void ptx_module_set_line_info(ptx_module *m, bool on)
{
    if (!m || m->line_info == on)
        return;
    m->line_info = on;
    m->text = NULL;
}

ptx_front_end *ptx_front_end_of(ptx_module *m)
{
    return m ? &m->front_end : NULL;
}

const ptx_ir_module *ptx_ir_peek(const ptx_module *m)
{
    return m ? &m->ir : NULL;
}

static void lower(ptx_module *m)
{
    if (m->is_lowering || !m->front_end.lower)
        return;
    m->is_lowering = true;
    m->front_end.lower(m);
    m->is_lowering = false;
}

bool ptx_module_finish(ptx_module *m)
{
    if (ptx_failed(m))
        return false;
    if (!m->ir.target)
        ptx_module_fail(m, NULL, 0, "the module has no target: give one to ptx_module_new");
    lower(m);
    for (uint32_t i = 0; i < m->ir.function_count && !m->is_lowering && !m->text; i++)
        ptx_close_body(m, ptx_body_of(m->ir.functions[i]));
    return !m->error;
}

const ptx_ir_module *ptx_ir_of(ptx_module *m)
{
    return ptx_module_finish(m) ? &m->ir : NULL;
}

const ptx_ir_symbol *ptx_ir_find(ptx_module *m, const char *name)
{
    if (ptx_failed(m) || !name)
        return NULL;
    lower(m);
    return m->error ? NULL : ptx_map_get(&m->globals, ptx_span_of(name));
}

const char *ptx_text(ptx_module *m)
{
    if (!ptx_module_finish(m))
        return NULL;
    if (!m->text)
        m->text = ptx_print(m);
    return m->text;
}
