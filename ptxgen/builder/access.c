/* Pointers, and what goes through them: loads, stores and atomics. */
#include "build.h"

#define ORDERS (PTX_RELAXED | PTX_ACQ_REL)
#define SCOPES (PTX_CTA | PTX_CLUSTER | PTX_GPU | PTX_SYS)

static ptx_val pointer_operand(const site *at, ptx_val v)
{
    v = ptx_scalar(at, v, PTX_VOID);
    if (is_poison(v) || v->is_pointer)
        return v;
    return ptx_reject(at, "%s is given where a pointer is wanted", ptx_type_name(v->type));
}

static ptx_val with_displacement(const site *at, ptx_val pointer, uint64_t bytes)
{
    if (is_poison(pointer) || pointer->bits == bytes)
        return pointer;
    struct ptx_node moved = *pointer;
    moved.bits = bytes;
    ptx_val result = ptx_new_node(at, &moved);
    if (bytes + (UINT64_C(1) << 31) <= UINT32_MAX)
        return result;
    return ptx_retype(at, ptx_as_number(at, result), pointer); /* too far for [base+offset] */
}

static ptx_val advance(const site *at, ptx_val pointer, ptx_val distance, unsigned scale)
{
    distance = is_number(distance) ? ptx_typed_number(at, distance, PTX_S64, true)
                                   : ptx_plain(at, distance, PTX_VOID);
    if (is_poison(pointer) || is_poison(distance))
        return POISON;
    if (!ptx_type_is_integer(distance->type) || ptx_type_bits(distance->type) < 32)
        return ptx_reject(at, "a distance is a 32-bit or 64-bit integer, not %s",
                          ptx_type_name(distance->type));
    if (is_constant(distance))
        return with_displacement(at, pointer, pointer->bits + distance->bits * scale);

    const ptx_type type = held_type(pointer);
    ptx_val base = ptx_as_number(at, with_displacement(at, pointer, 0)), sum;
    if (type == PTX_U64 && ptx_type_bits(distance->type) == 32)
        sum = ptx_compute(at, is_signed(distance->type) ? "mad.wide.s32" : "mad.wide.u32", type, 1,
                          OPERANDS(distance, ptx_constant(at, distance->type, scale), base));
    else
        sum = ptx_operate(at, PTX_MAD, 0,
                          OPERANDS(ptx_convert(at, type, 0, distance), PTX_VAL(scale), base));
    return with_displacement(at, ptx_retype(at, sum, pointer), pointer->bits);
}

static ptx_val element_at(const site *at, ptx_val pointer, ptx_val index)
{
    pointer = pointer_operand(at, pointer);
    return advance(at, pointer, index, ptx_type_bits(pointer->type) / 8);
}

ptx_val ptx_offset_at(ptx_val pointer, ptx_val elements, PTX_AT)
{
    site *at = SITE("offset", NULL);
    return ptx_begin_value(at, OPERANDS(pointer, elements)) ? element_at(at, pointer, elements)
                                                            : POISON;
}

ptx_val ptx_offset_bytes_at(ptx_val pointer, ptx_val bytes, PTX_AT)
{
    site *at = SITE("offset_bytes", NULL);
    if (!ptx_begin_value(at, OPERANDS(pointer, bytes)))
        return POISON;
    return advance(at, pointer_operand(at, pointer), bytes, 1);
}

static ptx_val point_to(const site *at, ptx_val v, ptx_space space, ptx_type element)
{
    if (ptx_type_bits(element) < 8)
        return ptx_reject(at, "memory cannot hold the type %s", ptx_type_name(element));
    if ((unsigned)space >= PTX_REGISTER)
        return ptx_reject(at, "nothing can point into the space %s", ptx_space_name(space));
    return ptx_retype(at, v,
                      &(struct ptx_node){.type = element, .space = space, .is_pointer = true});
}

ptx_val ptx_cast_at(ptx_type element, ptx_val pointer, PTX_AT)
{
    site *at = SITE("cast", NULL);
    if (!ptx_begin_value(at, &pointer, 1))
        return POISON;
    pointer = pointer_operand(at, pointer);
    return point_to(at, pointer, pointer->space, element);
}

ptx_val ptx_to_int_at(ptx_val pointer, PTX_AT)
{
    site *at = SITE("to_int", NULL);
    return ptx_begin_value(at, &pointer, 1) ? ptx_as_number(at, pointer_operand(at, pointer))
                                            : POISON;
}

ptx_val ptx_to_pointer_at(ptx_space space, ptx_type element, ptx_val address, PTX_AT)
{
    site *at = SITE("to_pointer", NULL);
    if (!ptx_begin_value(at, &address, 1))
        return POISON;
    return point_to(at, ptx_exactly(at, address, address_type(space)), space, element);
}

ptx_val ptx_to_space_at(ptx_space space, ptx_val pointer, PTX_AT)
{
    site *at = SITE("to_space", NULL);
    if (!ptx_begin_value(at, &pointer, 1) || is_poison(pointer = pointer_operand(at, pointer)))
        return POISON;
    if (space == pointer->space || (space == PTX_SHARED_CLUSTER && pointer->space == PTX_SHARED))
        return point_to(at, pointer, space, pointer->type);
    if (space != PTX_GENERIC && pointer->space != PTX_GENERIC)
        return ptx_reject(at, "%s cannot point into the space %s", ptx_type_text(pointer).text,
                          ptx_space_name(space));
    spelling s = ptx_spell(space == PTX_GENERIC ? "cvta" : "cvta.to");
    ptx_spell_word(&s, ptx_space_name(space == PTX_GENERIC ? pointer->space : space));
    ptx_spell_type(&s, PTX_U64);
    ptx_val wide = ptx_convert(at, PTX_U64, 0, ptx_as_number(at, pointer));
    ptx_val address = ptx_compute(at, s.text, PTX_U64, 1, &wide, 1);
    return point_to(at, ptx_convert(at, address_type(space), 0, address), space, pointer->type);
}

/* ---- Accesses ---- */

/* The name, the memory order and the space. */
static spelling spell_access(const char *name, ptx_val pointer, ptx_flags flags)
{
    spelling s = ptx_spell(name);
    if (flags & ORDERS && !(flags & SCOPES))
        flags |= PTX_GPU;
    ptx_spell_flags(&s, flags & (ORDERS | SCOPES | PTX_VOLATILE));
    ptx_spell_word(&s, pointer->space == PTX_GENERIC ? NULL : ptx_space_name(pointer->space));
    ptx_spell_flags(&s, flags & ~(ORDERS | SCOPES | PTX_VOLATILE));
    return s;
}

static spelling spell_transfer(const char *name, ptx_val pointer, unsigned lanes, ptx_flags flags)
{
    spelling s = spell_access(name, pointer, flags);
    ptx_spell_word(&s, lanes == 1 ? NULL : lanes == 2 ? "v2" : lanes == 4 ? "v4" : "vN");
    ptx_spell_type(&s, ptx_memory_type(pointer->type));
    return s;
}

static ptx_val address_of(const site *at, ptx_val pointer)
{
    return ptx_group(at, NODE_ADDRESS, &pointer, 1);
}

ptx_val ptx_addr_at(ptx_val pointer, PTX_AT)
{
    site *at = SITE("addr", NULL);
    return ptx_begin_value(at, &pointer, 1) ? address_of(at, pointer_operand(at, pointer)) : POISON;
}

ptx_val ptx_load_at(ptx_val pointer, ptx_val index, unsigned lanes, ptx_flags flags, PTX_AT)
{
    site *at = SITE("load", NULL);
    if (!ptx_begin_value(at, OPERANDS(pointer, index)) ||
        is_poison(pointer = element_at(at, pointer, index)))
        return POISON;
    if (flags & (ORDERS | SCOPES | PTX_VOLATILE))
        return ptx_reject(at, "an ordered load is a statement; use ptx_load_ordered");
    return ptx_compute(at, spell_transfer("ld", pointer, lanes, flags).text, pointer->type, lanes,
                       OPERANDS(address_of(at, pointer)));
}

static unsigned lanes_of(ptx_val v)
{
    return v->kind == NODE_VECTOR ? v->count : 1;
}

/* `v`, if the memory at `pointer` can hold it. */
static ptx_val element_for(const site *at, ptx_val v, ptx_val pointer)
{
    if (is_poison(v) || is_poison(pointer))
        return POISON;
    if (v->type == pointer->type && !v->is_pointer && v->kind != NODE_SINK && v->kind < NODE_PAIR)
        return v;
    return ptx_reject(at, "%s does not point to %s", ptx_type_text(pointer).text,
                      ptx_type_text(v).text);
}

void ptx_load_ordered_at(ptx_fn *k, ptx_var into, ptx_val pointer, ptx_flags flags, PTX_AT)
{
    site *at = SITE("load_ordered", k);
    if (!ptx_begin_statement(at, OPERANDS((ptx_val)into, pointer)))
        return;
    pointer = pointer_operand(at, pointer);
    if (!(flags & (ORDERS | PTX_VOLATILE)))
        flags |= PTX_RELAXED;
    ptx_emit(at, spell_transfer("ld", pointer, lanes_of(&into->node), flags).text,
             OPERANDS(element_for(at, &into->node, pointer), address_of(at, pointer)));
}

void ptx_store_at(ptx_fn *k, ptx_val pointer, ptx_val index, ptx_val v, ptx_flags flags, PTX_AT)
{
    site *at = SITE("store", k);
    if (!ptx_begin_statement(at, OPERANDS(pointer, index, v)) ||
        is_poison(pointer = element_at(at, pointer, index)))
        return;
    v = element_for(at, ptx_operand(at, v, pointer->type), pointer);
    if (v->kind == NODE_VECTOR && v->count == 1)
        v = v->items[0];
    ptx_emit(at, spell_transfer("st", pointer, lanes_of(v), flags).text,
             OPERANDS(address_of(at, pointer), v));
}

static spelling spell_atomic(const char *name, const char *operation, bool on_bits, ptx_val pointer,
                             ptx_flags flags)
{
    const ptx_type type = pointer->type;
    spelling s = spell_access(name, pointer, flags & ORDERS ? flags : flags | PTX_RELAXED);
    ptx_spell_word(&s, operation);
    if (!on_bits && type >= PTX_F16 && type <= PTX_BF16X2)
        ptx_spell_word(&s, "noftz");
    ptx_spell_type(&s, on_bits ? ptx_bits_type(ptx_type_bits(type)) : type);
    return s;
}

static void update(const site *at, ptx_var old, ptx_operation op, ptx_val pointer, ptx_val v,
                   ptx_flags flags)
{
    if (is_poison(pointer = pointer_operand(at, pointer)))
        return;
    const bool on_bits = op == PTX_EXCH || (op >= PTX_AND && op <= PTX_XOR);
    ptx_val result = old ? ptx_destination(at, old, pointer->type) : NULL;
    if (!old && op == PTX_EXCH) /* there is no red.exch */
        result = ptx_new_node(at, &(struct ptx_node){.kind = NODE_SINK});
    ptx_val operands[] = {result, address_of(at, pointer), ptx_exactly(at, v, pointer->type)};
    if (op == PTX_ADD && pointer->type == PTX_S64) /* PTX has it unsigned alone */
        pointer = point_to(at, pointer, pointer->space, PTX_U64);
    spelling s =
        spell_atomic(result ? "atom" : "red", ptx_operation_name(op), on_bits, pointer, flags);
    ptx_emit(at, s.text, operands + !result, result ? 3 : 2);
}

void ptx_atomic_at(ptx_fn *k, ptx_var old, ptx_operation op, ptx_val pointer, ptx_val v,
                   ptx_flags flags, PTX_AT)
{
    site *at = SITE("atomic", k);
    if (ptx_begin_statement(at, OPERANDS((ptx_val)old, pointer, v)))
        update(at, old, op, pointer, v, flags);
}

void ptx_reduce_at(ptx_fn *k, ptx_operation op, ptx_val pointer, ptx_val v, ptx_flags flags, PTX_AT)
{
    site *at = SITE("reduce", k);
    if (ptx_begin_statement(at, OPERANDS(pointer, v)))
        update(at, NULL, op, pointer, v, flags);
}

void ptx_cas_at(ptx_fn *k, ptx_var old, ptx_val pointer, ptx_val expected, ptx_val desired,
                ptx_flags flags, PTX_AT)
{
    site *at = SITE("cas", k);
    if (!ptx_begin_statement(at, OPERANDS((ptx_val)old, pointer, expected, desired)) ||
        is_poison(pointer = pointer_operand(at, pointer)))
        return;
    const ptx_type type = pointer->type;
    ptx_emit(at, spell_atomic("atom", "cas", true, pointer, flags).text,
             OPERANDS(ptx_destination(at, old, type), address_of(at, pointer),
                      ptx_exactly(at, expected, type), ptx_exactly(at, desired, type)));
}

void ptx_fence_at(ptx_fn *k, ptx_flags flags, PTX_AT)
{
    site *at = SITE("fence", k);
    if (!ptx_begin_statement(at, NULL, 0))
        return;
    spelling s = ptx_spell("fence");
    flags |= flags & (PTX_SEQ_CST | ORDERS) ? 0 : PTX_ACQ_REL;
    ptx_spell_flags(&s, flags & SCOPES ? flags : flags | PTX_GPU);
    ptx_emit(at, s.text, NULL, 0);
}
