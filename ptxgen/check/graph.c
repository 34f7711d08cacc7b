/* A function's blocks. A trap is no way out: threads that take it need not meet the others again.
 */
#include "flow.h"

static bool split_blocks(flow *f)
{
    const ptx_ir_function *fn = f->fn;
    if (!NEW_ARRAY(f->m, f->block_of, fn->stmt_count))
        return false;
    bool has_ended = true;
    for (uint32_t i = 0; i < fn->stmt_count; i++) {
        const ptx_ir_stmt *stmt = fn->stmts[i];
        if (has_ended ||
            (stmt->kind == PTX_IR_PLACE && f->blocks[f->block_count - 1].last != NOWHERE)) {
            if (!ptx_heap_reserve(f->m, &f->blocks, f->block_count, sizeof *f->blocks))
                return false;
            f->blocks[f->block_count++] = (flow_block){i, .last = NOWHERE};
        }
        flow_block *block = &f->blocks[f->block_count - 1];
        f->block_of[i] = f->block_count - 1;
        block->count++;
        block->last = stmt->kind == PTX_IR_INSTRUCTION ? i : block->last;
        has_ended = effects_of(stmt) & (PTX_IR_BRANCHES | PTX_IR_LEAVES);
    }
    return true;
}

static void link_label(flow *f, uint32_t block, const ptx_ir_symbol *label)
{
    if (label->kind == PTX_IR_LABEL && label->index < f->fn->stmt_count)
        ptx_add_edge(f->m, &f->next, block, f->block_of[label->index]);
}

static void link_block(flow *f, uint32_t block)
{
    const uint32_t last = f->blocks[block].last;
    const ptx_ir_stmt *stmt = last == NOWHERE ? NULL : f->fn->stmts[last];
    const unsigned effects = stmt ? effects_of(stmt) : 0;
    for (uint32_t i = 0; effects & PTX_IR_BRANCHES && i < stmt->operand_count; i++) {
        if (stmt->operands[i].kind != PTX_IR_SYMBOL)
            continue;
        const ptx_ir_symbol *target = stmt->operands[i].symbol;
        link_label(f, block, target);
        for (uint32_t j = 0; j < target->target_count; j++)
            link_label(f, block, target->targets[j]);
    }
    if (effects & PTX_IR_LEAVES && !is_named(stmt, "trap"))
        ptx_add_edge(f->m, &f->next, block, f->block_count);
    if (!(effects & (PTX_IR_BRANCHES | PTX_IR_LEAVES)) || stmt->guard)
        ptx_add_edge(f->m, &f->next, block, block + 1);
}

bool ptx_open_flow(flow *f, ptx_module *m, const ptx_ir_function *fn)
{
    *f = (flow){m, fn, .blocks = NULL};
    if (!split_blocks(f))
        return false;
    for (uint32_t block = 0; block < f->block_count; block++)
        link_block(f, block);
    if (!ptx_index_edges(m, &f->next, f->block_count + 1) ||
        !ptx_reverse_edges(m, &f->next, &f->previous))
        return false;
    f->dominators = ptx_find_dominators(m, &f->next, &f->previous, 0);
    f->post_dominators = ptx_find_dominators(m, &f->previous, &f->next, f->block_count);
    return f->dominators && f->post_dominators && ptx_find_sources(f) && ptx_find_uniformity(f);
}

void ptx_close_flow(flow *f)
{
    void *arrays[] = {f->blocks,     f->block_of, f->dominators,   f->post_dominators,
                      f->first_read, f->sources,  f->write_counts, f->facts};
    for (size_t i = 0; i < PTX_COUNT_OF(arrays); i++)
        ptx_heap_free(f->m, arrays[i]);
    ptx_free_digraph(f->m, &f->next);
    ptx_free_digraph(f->m, &f->previous);
    ptx_free_digraph(f->m, &f->users);
}

static const ptx_ir_block *publish_block(const flow *f, uint32_t index)
{
    const flow_block *b = &f->blocks[index];
    ptx_ir_block *block = ptx_arena_alloc(f->m, sizeof *block);
    uint32_t *successors = ptx_arena_array(
        f->m, f->next.starts[index + 1] - f->next.starts[index] + 1, sizeof *successors);
    if (!block || !successors)
        return NULL;
    *block = (ptx_ir_block){
        b->first,         b->count,         0, successors, f->dominators[index].count != 0, false,
        b->branch.proved, b->control.proved};
    EACH_TARGET(to, &f->next, index)
    {
        if (*to < f->block_count)
            successors[block->successor_count++] = *to;
    }
    for (uint32_t i = b->first; i < b->first + b->count; i++)
        block->has_barrier |= (effects_of(f->fn->stmts[i]) & PTX_IR_BARRIER) != 0;
    return block;
}

static const ptx_ir_graph *publish(const flow *f)
{
    ptx_ir_graph *graph = ptx_arena_alloc(f->m, sizeof *graph);
    const ptx_ir_block **blocks =
        ptx_arena_array(f->m, f->block_count + 1, sizeof(const ptx_ir_block *));
    if (!graph || !blocks)
        return NULL;
    for (uint32_t i = 0; i < f->block_count; i++)
        blocks[i] = publish_block(f, i);
    *graph = (ptx_ir_graph){f->block_count, blocks};
    return ptx_failed(f->m) ? NULL : graph;
}

const ptx_ir_graph *ptx_ir_graph_of(ptx_module *m, const ptx_ir_function *function)
{
    if (!ptx_ir_of(m) || !function)
        return NULL;
    flow f;
    const ptx_ir_graph *graph = ptx_open_flow(&f, m, function) ? publish(&f) : NULL;
    ptx_close_flow(&f);
    return graph;
}
