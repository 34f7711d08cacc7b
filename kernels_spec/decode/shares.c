/* Which rows of a product a block has. With a known grid nearly all of it folds into constants. */
#include "emitter.h"

/* How a matrix's rows are dealt out: the first SPARE shares have a row more than EACH. A fourth
 * word makes a deal one vector. */
enum { ROUNDS, EACH, SPARE };

static ptx_val deal(ptx_val rows, ptx_val least_shares, ptx_val blocks)
{
    ptx_val rounds = ceil_div_val(least_shares, blocks), shares = ptx_mul(blocks, rounds);
    return ptx_vec(rounds, ptx_div(rows, shares), ptx_rem(rows, shares), shares);
}

static ptx_val deal_at(const emitter *e, ptx_val matrix_index)
{
    return ptx_offset_bytes(shared_at(e, PTX_U32, e->plan->shared.deals),
                            ptx_mul(matrix_index, DEAL_BYTES));
}

/* A lane divides for each matrix, once. With each warp's own divisions in every product, the code
 * is an eighth longer, and a launch slower. */
void ptxd_deal_rows(const emitter *e)
{
    ptx_fn *k = e->k;
    const stage_list *list = &e->plan->list;
    ptx_val rows = ptx_u32(k, 1), shares = rows;
    for (uint32_t body = list->loop_first; body < list->loop_end; body++) {
        const product_plan *p = &e->plan->layout.products[body];
        for (unsigned i = 0; p->stage && i < p->stage->matrix_count; i++) {
            ptx_val is_own = ptx_eq(e->lane, p->stage->matrices[i].index);
            rows = ptx_select(is_own, dealt_rows(p, i), rows);
            shares = ptx_select(is_own, p->shares, shares);
        }
    }
    PTX_IF(k, ptx_eq(e->warp, 2)) { /* the first two set up the ring and prefetch */
        ptx_guard(k, ptx_lt(e->lane, e->plan->net->matrix_count));
        ptx_store(k, deal_at(e, e->lane), 0, deal(rows, shares, e->blocks));
    }
}

static ptx_val dealt(const emitter *e, const product_plan *p, unsigned matrix, unsigned field)
{
    ptx_fn *k = e->k;
    if (!p->rounds)
        return ptx_load(deal_at(e, ptx_u32(k, p->stage->matrices[matrix].index)), field);
    return ptx_elem(deal(ptx_u32(k, dealt_rows(p, matrix)), ptx_u32(k, p->shares),
                         ptx_div(e->blocks, p->splits)),
                    field);
}

ptx_val ptxd_rounds(const emitter *e, const product_plan *p)
{
    return dealt(e, p, 0, ROUNDS);
}

ptx_val ptxd_split_of_block(const emitter *e, const product_plan *p)
{
    return p->splits > 1 ? ptx_min(ptx_div(e->block, p->shares / p->rounds), p->splits - 1) : NULL;
}

share ptxd_share(const emitter *e, const product_plan *p, ptx_val round)
{
    ptx_val rounds = ptxd_rounds(e, p), blocks = ptx_div(e->blocks, p->splits);
    ptx_val index = ptx_mad(p->splits > 1 ? ptx_rem(e->block, blocks) : e->block, rounds, round);
    share s = {0};
    for (unsigned i = 0; i < p->stage->matrix_count; i++) {
        const uint32_t rows = dealt_rows(p, i), real_rows = p->stage->matrices[i].rows;
        const bool is_even = p->rounds && rows % p->shares == 0;
        ptx_val each = dealt(e, p, i, EACH), spare = dealt(e, p, i, SPARE);
        s.first[i] = is_even ? ptx_mul(index, each) : ptx_mad(index, each, ptx_min(index, spare));
        s.count[i] = is_even ? each : ptx_add(each, ptx_cvt(PTX_U32, ptx_lt(index, spare)));
        if (real_rows < rows)
            s.count[i] = ptx_min(each, ptx_sub(real_rows, ptx_min(s.first[i], real_rows)));
        if (p->splits > 1)
            s.count[i] = ptx_select(ptx_lt(e->block, ptx_mul(blocks, p->splits)), s.count[i], 0);
        s.stored[i] = p->rounds ? ptx_u32(e->k, p->rows[i]) : s.count[i];
    }
    return s;
}
