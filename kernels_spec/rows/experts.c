/* Where the results of a run of experts go. It has no table, since its rows are neighbours. */
#include "finisher.h"

void ptxr_hand_on_in_run(const finisher *f, ptx_val strip, ptx_val sums[][4])
{
    const emitter *e = f->e;
    for (unsigned side = 0; side < 2; side++) {
        ptx_val own = ptx_mad(strip, TILE_ROWS, ptx_add(ptx_div(e->lane, 4), side * TILE_ROWS / 2)),
                is_there =
                    has_whole_strips(e->stage) ? ptx_bool(e->k, 1) : ptx_lt(own, f->run->rows),
                bias = f->biases ? ptx_load_if(ptx_and(is_there, f->has_biases), f->biases, own,
                                               ptx_f32(e->k, 0))
                                 : NULL;
        for (uint32_t row = 0; row < f->rows; row++) {
            ptx_val result = scale_add(scale_add(sums[row / 2][2 * side + row % 2], f->scale, bias),
                                       f->shares[row], NULL),
                    place = ptx_add(f->place, own);
            ptx_guard(e->k, ptx_and(is_there, f->is_in_use[row]));
            ptxd_publish(e, &f->ports[row], place, result);
        }
    }
}

/* A row's results go to the place of the expert's rank. Those of a mix are weighed by its share,
 * and added up by the stage after. */
static void aim_rows(finisher *f)
{
    const emitter *e = f->e;
    for (uint32_t i = 0; i < f->rows; i++) {
        port *to = &f->ports[i];
        ptx_val rank = rank_in(e, f->run->expert, row_of(e, i)), own = ptx_sub(ptx_max(rank, 1), 1);
        f->is_in_use[i] = ptx_and(ptx_ne(rank, 0), ptx_not(f->run->is_spare));
        to->start =
            ptx_offset_bytes(to->start, ptx_mul(own, copy_bytes(to->view->kind, to->view->whole)));
        if (e->stage->experts.mixes)
            f->shares[i] =
                ptx_load_if(f->is_in_use[i], shared_at(e, PTX_F32, e->plan->shared.shares),
                            pair_number(e, row_of(e, i), own), ptx_f32(e->k, 0));
    }
}

/* The biases are fetched into L2, a line for each lane. */
static void aim_matrix(finisher *f)
{
    const emitter *e = f->e;
    ptx_fn *k = e->k;
    const stage *s = e->stage;
    ptx_val first = ptx_mul(f->run->first, TILE_ROWS), none = ptx_u32(k, NONE),
            places[MOST_MATRICES] = {0}, scales[MOST_MATRICES] = {0}, biases[MOST_MATRICES] = {0},
            pitches[MOST_MATRICES] = {0};
    bool has_scale = false, has_biases = false;
    for (uint32_t i = 0; i < s->matrix_count; i++) {
        const stage_matrix *m = &s->matrices[i];
        places[i] = ptx_u32(k, joined_at(s, i));
        scales[i] = m->scale == NONE ? none : ptxd_by_layer(e, &m->scale);
        biases[i] = m->bias == NONE ? none : ptxd_by_layer(e, &m->bias);
        pitches[i] = ptx_u32(k, m->bias_pitch);
        has_scale |= m->scale != NONE;
        has_biases |= m->bias != NONE;
    }
    ptx_val scale = ptxd_of_run(e, f->run, scales), bias = ptxd_of_run(e, f->run, biases);
    f->place = ptx_add(ptxd_of_run(e, f->run, places), first);
    if (has_scale)
        f->scale = ptx_load_if(ptx_ne(scale, NONE), e->vectors, ptx_add(scale, f->run->expert),
                               ptx_f32(k, 1));
    if (!has_biases)
        return;
    f->has_biases = ptx_ne(bias, NONE);
    f->biases = ptx_offset(
        e->vectors, ptx_mad(f->run->expert, ptxd_of_run(e, f->run, pitches), ptx_add(bias, first)));
    ptx_val own = ptx_mul(e->lane, 32), line = ptx_offset(f->biases, own);
    ptx_guard(k, ptx_and(f->has_biases, ptx_lt(own, f->run->rows)));
    PTX_INST(k, "prefetch.global.L2", ptx_addr(line));
}

void ptxr_finish_experts(finisher *f)
{
    ptxr_meet(f->e);
    const expert_run run = ptxd_begin_runs(f->e);
    f->run = &run;
    aim_rows(f);
    aim_matrix(f);
    ptxr_finish_turns(f);
    ptxd_end_runs(f->e, &run);
    ptxr_meet(f->e);
    f->run = NULL;
}
