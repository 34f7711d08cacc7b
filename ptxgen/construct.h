/* How the builder makes IR. Every call is silent once the module has an error, returning NULL or
 * false, and takes the NULL that an earlier call returned. Names and operands are copied. */
#ifndef PTXGEN_CONSTRUCT_H
#define PTXGEN_CONSTRUCT_H

#include "ptxgen/ir.h"

#include <stdarg.h>

/* ---- Memory and errors (memory.c, module.c) ---- */

/* Zeroed memory that lives as long as the module. NULL, and a sticky error, when it runs out. */
void *ptx_arena_alloc(ptx_module *m, size_t size);
void *ptx_arena_array(ptx_module *m, size_t count, size_t size);
char *ptx_arena_text(ptx_module *m, const char *text, size_t length);
char *ptx_arena_format(ptx_module *m, const char *format, ...) PTX_PRINTF(2, 3);
char *ptx_arena_vformat(ptx_module *m, const char *format, va_list arguments) PTX_PRINTF(2, 0);

/* Zeroed memory that can also be resized and given back early. What is left goes with the module.
 * When resizing fails the old block stays. */
void *ptx_heap_resize(ptx_module *m, void *block, size_t count, size_t size);
void ptx_heap_free(ptx_module *m, void *block);

/* Makes room for element `count` in a heap array that starts as NULL; `array` is its address. */
bool ptx_heap_reserve(ptx_module *m, void *array, size_t count, size_t size);

/* Records "file:line: message", or the bare message if `file` is NULL, unless an error came first.
 */
void ptx_module_fail(ptx_module *m, const char *file, int line, const char *format, ...)
    PTX_PRINTF(4, 5);

/* The builder's place in a module, zero at first. ptx_text, ptx_ir_of and ptx_check each begin by
 * calling `lower`, which turns into IR whatever has been built since its last call. */
typedef struct ptx_front_end {
    void *state;
    void (*lower)(ptx_module *m);
    const char *error; /* of a value: it sticks at the next statement, or when lowering */
} ptx_front_end;

ptx_front_end *ptx_front_end_of(ptx_module *m);

/* The module as it stands, without lowering: for its target. */
const ptx_ir_module *ptx_ir_peek(const ptx_module *m);

/* ---- Construction (construct.c) ---- */

/* The caller's position, for the statements and errors that follow. `file` is copied. */
void ptx_ir_set_position(ptx_module *m, const char *file, int line);

/* NULL if PTX allows `name`, or else why not: "it starts with a digit". */
const char *ptx_ir_name_fault(const char *name);

/* Raises .version and is an error below the target: for what the table cannot see. */
bool ptx_ir_require(ptx_module *m, const char *what, unsigned version, unsigned sm);

/* A forbidden or repeated name is an error, here and for variables. The caller sets performance
 * directives in the result. A function with PTX_IR_EXTERN linkage has no body. Module variables
 * and prototypes print before all bodies, so the order of making them does not matter. */
ptx_ir_function *ptx_ir_add_function(ptx_module *m, const char *name, bool is_kernel,
                                     ptx_ir_linkage linkage);

/* These three read name, linkage, space, type, vector (0 is 1), align (0 is natural), is_array,
 * size (of an array), init and init_size from `shape`. A parameter's space is PTX_PARAM, or
 * PTX_REGISTER, when its `reg` is made too. A variable is the module's if `fn` is NULL. Else one in
 * PTX_PARAM is declared where the body now ends, in the open scope, and others at the top. */
const ptx_ir_symbol *ptx_ir_add_param(ptx_module *m, ptx_ir_function *fn,
                                      const ptx_ir_symbol *shape);
const ptx_ir_symbol *ptx_ir_add_result(ptx_module *m, ptx_ir_function *fn,
                                       const ptx_ir_symbol *shape);
const ptx_ir_symbol *ptx_ir_add_variable(ptx_module *m, ptx_ir_function *fn,
                                         const ptx_ir_symbol *shape);

/* The next register of the class that holds `type`, declared for you: %p (pred), %h (b16, for 8
 * bits too), %r (b32), %rd (b64), %q (b128), %f (f32), %fd (f64). */
const ptx_ir_reg *ptx_ir_add_reg(ptx_module *m, ptx_ir_function *fn, ptx_type type);

/* A label called $hint, or $hint_2 and so on if that is taken; characters that PTX forbids become
 * "_". Using one that is never placed, or placing one twice, is an error. */
const ptx_ir_symbol *ptx_ir_add_label(ptx_module *m, ptx_ir_function *fn, const char *hint);
void ptx_ir_place_label(ptx_module *m, ptx_ir_function *fn, const ptx_ir_symbol *label);

/* Declares a .branchtargets list, for brx.idx. */
const ptx_ir_symbol *ptx_ir_add_targets(ptx_module *m, ptx_ir_function *fn,
                                        const ptx_ir_symbol *const *labels, size_t count);

/* Appends an instruction, and returns it so that the caller can set its guard. It is an error if
 * the table lacks the form, an operand breaks its rule, or the target is too old. */
ptx_ir_stmt *ptx_ir_add_inst(ptx_module *m, ptx_ir_function *fn, const ptx_ir_form *form,
                             const ptx_ir_operand *operands, size_t count);

/* The same with no test, but that the spelling is made of words and dots. */
ptx_ir_stmt *ptx_ir_add_unchecked(ptx_module *m, ptx_ir_function *fn, const ptx_ir_form *form,
                                  const ptx_ir_operand *operands, size_t count);

/* A comment in the body, or at the head of the module if `fn` is NULL. Any bytes will do: each line
 * prints behind "//", and what is not ASCII as \xNN. */
void ptx_ir_add_comment(ptx_module *m, ptx_ir_function *fn, const char *text);

/* A comment above the function. */
void ptx_ir_describe(ptx_module *m, ptx_ir_function *fn, const char *text);

/* .pragma "text"; */
void ptx_ir_add_pragma(ptx_module *m, ptx_ir_function *fn, const char *text);

/* { and }, as around a call and its parameters. */
void ptx_ir_open_scope(ptx_module *m, ptx_ir_function *fn);
void ptx_ir_close_scope(ptx_module *m, ptx_ir_function *fn);

/* ---- Operands ---- */

static inline ptx_ir_operand ptx_ir_reg_operand(const ptx_ir_reg *reg)
{
    return (ptx_ir_operand){.kind = PTX_IR_REG, .reg = reg};
}

static inline ptx_ir_operand ptx_ir_int_operand(uint64_t value)
{
    return (ptx_ir_operand){.kind = PTX_IR_INT, .value = value};
}

static inline ptx_ir_operand ptx_ir_symbol_operand(const ptx_ir_symbol *symbol)
{
    return (ptx_ir_operand){.kind = PTX_IR_SYMBOL, .symbol = symbol};
}

/* An ADDRESS, VECTOR, PAIR or LIST. */
static inline ptx_ir_operand ptx_ir_group_operand(ptx_ir_operand_kind kind,
                                                  const ptx_ir_operand *items, size_t count)
{
    return (ptx_ir_operand){.kind = (uint8_t)kind, .count = (uint32_t)count, .items = items};
}

#endif
