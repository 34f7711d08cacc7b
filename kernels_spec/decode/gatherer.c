/* The producers of a kernel that has no tape: they gather units from GGUF's rows into the ring. */
#include "emitter.h"

enum { MOST_UNITS_IN_FLIGHT = 6 };

typedef struct gatherer {
    emitter *e;
    unsigned in_flight;
    ptx_var starts[MOST_UNITS_IN_FLIGHT]; /* of the warp's last units, the oldest first */
} gatherer;

static uint32_t gguf_bytes(const weight_format *format, uint32_t weights)
{
    return weights / format->block_weights * format->block_bytes;
}

/* Neighbouring lanes take neighbouring pieces of a row. */
static void copy_pieces(const emitter *e, const stretch *s, const unit_place *u, ptx_val from,
                        uint32_t row_bytes)
{
    ptx_fn *k = e->k;
    const uint32_t pieces = ptxd_pitch(s->format, COLUMN_WEIGHTS) / PIECE_BYTES;
    ptx_val to = ptxd_in_ring(e, u->start);
    for (uint32_t first = 0; first < TILE_ROWS * pieces; first += WARP) {
        ptx_val index = ptx_add(e->lane, first), row = ptx_div(index, pieces);
        ptx_val at = ptx_mul(ptx_rem(index, pieces), PIECE_BYTES), is_there = ptx_lt(row, u->rows);
        ptx_guard(k, u->weights
                         ? ptx_and(is_there, ptx_lt(at, ptxd_pitch_val(s->format, u->weights)))
                         : is_there);
        PTX_INST(k, "cp.async.cg.shared.global.L2::128B",
                 ptx_addr(ptx_offset(to, ptx_mad(at, u->rows, ptx_mul(row, PIECE_BYTES)))),
                 ptx_addr(ptx_offset(from, ptx_mad(row, row_bytes, at))), PIECE_BYTES);
    }
}

static void gather_unit(const gatherer *g, const stretch *s, const unit_place *u, ptx_val from,
                        uint32_t row_bytes)
{
    const emitter *e = g->e;
    ptx_fn *k = e->k;
    ptxd_claim(e, ptx_get(g->starts[0]), u->start, u->end);
    if (ptxd_is_in_pieces(s->format)) {
        copy_pieces(e, s, u, from, row_bytes);
    } else {
        PTX_IF(k, ptx_lt(e->lane, u->rows)) {
            ptxd_gather_row(k, s->format, ptx_offset(from, ptx_mul(e->lane, row_bytes)), u->weights,
                            ptxd_in_ring(e, u->start), u->rows, e->lane);
        }
    }
    PTX_INST(k, "cp.async.commit_group");
    PTX_INST(k, "cp.async.wait_group", g->in_flight);
    for (unsigned i = 0; i < g->in_flight; i++)
        ptx_set(k, g->starts[i], i + 1 < g->in_flight ? ptx_get(g->starts[i + 1]) : u->start);
}

static void gather_stretch(const gatherer *g, const phase_plan *p, const share *rows,
                           unsigned index, ptx_val group)
{
    const emitter *e = g->e;
    ptx_fn *k = e->k;
    const ptx_tensor matrix = p->phase->matrices[index];
    const stretch s = ptxd_stretch(p, rows, index, format_in(&e->plan->spec, 0, matrix), group);
    const uint32_t row_bytes = gguf_bytes(s.format, p->weights);
    ptx_comment(k, "%s in %s", ptx_tensor_name(matrix), s.format->name);
    PTX_FOR(k, each, ptx_sub(e->warp, e->plan->spec.tuning.warps), ptx_mul(s.tiles, s.width),
            e->plan->producers) {
        ptx_nounroll(k);
        ptx_val tile = ptx_div(each, s.width), column = ptx_rem(each, s.width);
        const unit_place u = ptxd_unit_place(e, &s, tile, column);
        ptx_val row =
            ptx_offset(e->tensors[matrix],
                       ptx_mul_wide(ptx_mad(tile, TILE_ROWS, rows->first[index]), row_bytes));
        gather_unit(g, &s, &u,
                    ptx_offset(row, ptx_mul(ptx_mad(group, p->width, column),
                                            gguf_bytes(s.format, COLUMN_WEIGHTS))),
                    row_bytes);
    }
    ptx_set(k, e->cursor, ptx_add(e->cursor, s.bytes));
}

void ptxd_gather_phases(emitter *e, unsigned first, unsigned end)
{
    ptx_fn *k = e->k;
    const decode_plan *plan = e->plan;
    const decode_tuning *t = &plan->spec.tuning;
    gatherer g = {
        e,
        least(ceil_div(t->depth * t->chunk, plan->producers * plan->mirror), MOST_UNITS_IN_FLIGHT),
        {0}};
    ptx_comment(k, "==== the producers gather weights, whatever the phase ====");
    for (unsigned i = 0; i < g.in_flight; i++)
        g.starts[i] = ptx_var_from(k, ptx_u32(k, 0));
    for (const phase_plan *p = plan->phases + first; p < plan->phases + end; p++) {
        if (!p->phase->matrix_count)
            continue;
        PTX_FOR(k, pass, 0, ptxd_passes(e, p), 1) {
            const share rows = ptxd_share(e, p, pass);
            ptx_val group;
            ptxd_repeat(k, p->groups, ptx_u32(k, p->groups), &group);
            for (unsigned i = 0; i < p->segment_count; i++)
                gather_stretch(&g, p, &rows, i, group);
            ptxd_end_repeat(k, p->groups);
        }
    }
    ptx_val past = ptx_mul(ceil_div_val(ptx_get(e->cursor), ptx_u32(k, t->chunk)), t->chunk);
    PTX_INST(k, "cp.async.wait_all");
    ptxd_claim(e, past, past, past);
}
