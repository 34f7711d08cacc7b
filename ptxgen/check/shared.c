/* The static shared memory that a function takes, with those it calls. */
#include "flow.h"

typedef struct tally {
    bool *has_function, *has_variable;
    const ptx_ir_function **pending;
    uint32_t pending_count;
    uint64_t bytes;
} tally;

static void add_variable(tally *t, const ptx_ir_symbol *v)
{
    if (v->space == PTX_SHARED && v->linkage != PTX_IR_EXTERN && v->align)
        t->bytes = (t->bytes + v->align - 1) / v->align * v->align + v->size;
}

static void add_function(tally *t, const ptx_ir_function *fn)
{
    if (!t->has_function[fn->symbol->index])
        t->pending[t->pending_count++] = fn;
    t->has_function[fn->symbol->index] = true;
}

static void add_operand(tally *t, const ptx_ir_operand *operand)
{
    operand = operand->kind == PTX_IR_ADDRESS && operand->count ? operand->items : operand;
    const ptx_ir_symbol *symbol = operand->kind == PTX_IR_SYMBOL ? operand->symbol : NULL;
    if (symbol && symbol->kind == PTX_IR_FUNCTION)
        add_function(t, symbol->function);
    if (!symbol || symbol->kind != PTX_IR_VARIABLE || symbol->owner ||
        t->has_variable[symbol->index])
        return;
    t->has_variable[symbol->index] = true;
    add_variable(t, symbol);
}

uint64_t ptx_shared_size_of(ptx_module *m, const ptx_ir_function *function)
{
    tally t = {.pending = ptx_heap_resize(m, NULL, (size_t)m->ir.function_count + 1,
                                          sizeof(const ptx_ir_function *))};
    if (t.pending && NEW_ARRAY(m, t.has_function, m->ir.function_count) &&
        NEW_ARRAY(m, t.has_variable, m->ir.variable_count))
        add_function(&t, function);
    while (t.pending_count) {
        const ptx_ir_function *fn = t.pending[--t.pending_count];
        for (uint32_t i = 0; i < fn->variable_count; i++)
            add_variable(&t, fn->variables[i]);
        for (uint32_t i = 0; i < fn->stmt_count; i++)
            for (uint32_t j = 0; j < fn->stmts[i]->operand_count; j++)
                add_operand(&t, &fn->stmts[i]->operands[j]);
    }
    ptx_heap_free(m, (void *)t.pending);
    ptx_heap_free(m, t.has_function);
    ptx_heap_free(m, t.has_variable);
    return t.bytes;
}

uint64_t ptx_ir_shared_size(ptx_module *m, const ptx_ir_function *function)
{
    return ptx_ir_of(m) && function ? ptx_shared_size_of(m, function) : 0;
}
