/* Barriers and aligned collectives that some of their threads can miss. */
#include <string.h>

#include "flow.h"

enum { MOST_PARTNERS = 256 };

static bool is_cluster_barrier(const ptx_ir_stmt *stmt)
{
    return is_named(stmt, "barrier.cluster");
}

/* Where a barrier's number is among its operands; a count of threads may follow. */
static uint32_t number_operand(const ptx_ir_stmt *stmt)
{
    return stmt->operand_count && ptx_only_writes(stmt, 0);
}

static bool takes_whole_block(const ptx_ir_stmt *stmt)
{
    return effects_of(stmt) & PTX_IR_BARRIER && stmt->operand_count <= 1 + 2 * number_operand(stmt);
}

/* The threads that must reach a statement together. */
static unsigned need_of(const checker *c, const ptx_ir_stmt *stmt)
{
    const unsigned effects = effects_of(stmt);
    if (callee_of(stmt))
        return c->needs[callee_of(stmt)->symbol->index];
    if (takes_whole_block(stmt))
        return PTX_IR_SAME_IN_BLOCK;
    if (effects & PTX_IR_WARPGROUP)
        return PTX_IR_SAME_IN_WARPGROUP;
    if (effects & PTX_IR_RETIRED) /* these work on whichever lanes are there */
        return PTX_IR_VARIES;
    return effects & (PTX_IR_ALIGNED | PTX_IR_BARRIER) ? PTX_IR_SAME_IN_WARP : PTX_IR_VARIES;
}

/* Callees mostly come first, so a few rounds settle all but long chains of forward declarations. */
bool ptx_find_needs(checker *c)
{
    const ptx_ir_module *ir = &c->m->ir;
    if (!NEW_ARRAY(c->m, c->needs, ir->function_count))
        return false;
    memset(c->needs, PTX_IR_VARIES, ir->function_count);
    for (int round = 0; round < 4; round++) {
        for (uint32_t i = 0; i < ir->function_count; i++) {
            for (uint32_t j = 0; !ir->functions[i]->is_kernel && j < ir->functions[i]->stmt_count;
                 j++) {
                const unsigned need = need_of(c, ir->functions[i]->stmts[j]);
                c->needs[i] = need < c->needs[i] ? (uint8_t)need : c->needs[i];
            }
        }
    }
    return true;
}

static spread control_of(const flow *f, uint32_t index, uint32_t *cause)
{
    const flow_block *block = &f->blocks[f->block_of[index]];
    const uint32_t source = f->fn->stmts[index]->guard ? f->sources[f->first_read[index]] : NOWHERE;
    const spread guard = source == NOWHERE ? (spread){0} : f->facts[source].spread;
    *cause = guard.likely > block->control.likely || !block->control.proved ? index : block->cause;
    return wider_of(guard, block->control);
}

static bool may_be_one_barrier(const ptx_ir_stmt *a, const ptx_ir_stmt *b)
{
    if (is_cluster_barrier(a) || is_cluster_barrier(b) || !a->operand_count || !b->operand_count)
        return is_cluster_barrier(a) && is_cluster_barrier(b);
    const ptx_ir_operand *x = &a->operands[number_operand(a)], *y = &b->operands[number_operand(b)];
    return x->kind != PTX_IR_INT || y->kind != PTX_IR_INT || x->value == y->value;
}

/* Whether the threads that miss a barrier may meet it at another statement, on their own way. */
static bool has_partner(const flow *f, uint32_t index, const uint32_t *barriers, uint32_t count)
{
    for (uint32_t i = 0; i < count; i++) {
        const uint32_t a = f->block_of[index], b = f->block_of[barriers[i]];
        const bool is_apart =
            (!dominates(f->dominators, a, b) && !dominates(f->dominators, b, a)) ||
            (barriers[i] != index && f->fn->stmts[index]->guard &&
             f->fn->stmts[barriers[i]]->guard);
        if (is_apart && may_be_one_barrier(f->fn->stmts[index], f->fn->stmts[barriers[i]]))
            return true;
    }
    return count == MOST_PARTNERS;
}

static void report(checker *c, const flow *f, uint32_t index, uint32_t cause, bool is_note)
{
    static const char *const groups[] = {"cluster", "block", "warpgroup", "warp"};
    const ptx_ir_stmt *stmt = f->fn->stmts[index];
    const char *what =
        callee_of(stmt)
            ? ptx_arena_format(c->m, "the call of %s, which has a barrier or a collective,",
                               callee_of(stmt)->name)
            : stmt->form->spelling;
    const char *where =
        cause == index ? "its guard"
                       : ptx_arena_format(c->m, "the branch at line %u", f->fn->stmts[cause]->line);
    if (what && where)
        ptx_add_finding(
            c, PTX_FINDING_DIVERGENCE, is_note, stmt,
            ptx_arena_format(c->m,
                             is_note ? "%s needs the whole %s, which may or may not agree on %s"
                                     : "%s needs the whole %s, which can diverge at %s",
                             what, groups[need_of(c, stmt)], where));
}

void ptx_check_divergence(checker *c, const flow *f)
{
    uint32_t barriers[MOST_PARTNERS], count = 0, cause;
    for (uint32_t i = 0; i < f->fn->stmt_count && count < MOST_PARTNERS; i++)
        if (effects_of(f->fn->stmts[i]) & PTX_IR_BARRIER && f->dominators[f->block_of[i]].count &&
            control_of(f, i, &cause).proved > PTX_IR_SAME_IN_BLOCK)
            barriers[count++] = i;
    for (uint32_t i = 0; i < f->fn->stmt_count; i++) {
        const ptx_ir_stmt *stmt = f->fn->stmts[i];
        const unsigned need = need_of(c, stmt);
        if (need == PTX_IR_VARIES || !f->dominators[f->block_of[i]].count)
            continue;
        const spread control = control_of(f, i, &cause);
        if (control.proved <= need)
            continue;
        const bool may_part =
            effects_of(stmt) & PTX_IR_BARRIER &&
            (control.likely <= PTX_IR_SAME_IN_WARP || !(effects_of(stmt) & PTX_IR_ALIGNED));
        report(c, f, i, cause,
               control.likely <= need || (may_part && has_partner(f, i, barriers, count)));
    }
}
