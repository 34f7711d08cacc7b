/* The end of a batched product: a warp scales its sums, and stores them. */
#include "multiplier.h"
#include "packed.h"

/* A load among the stores would wait for its turn, so the warp loads all at once. */
token_facts ptxp_load_facts(const multiplier *u, ptx_val first_token)
{
    ptx_fn *k = u->k;
    token_facts facts = {.first = first_token};
    ptx_val token = ptx_add(first_token, u->lane);
    for (uint32_t i = 0; i * WARP < u->tokens; i++) {
        facts.scales[i] = ptx_load(ptx_offset(ptx_arg(k, "scales"), token), i * WARP);
        if (!u->expert)
            continue;
        ptx_val seat =
            ptx_load_vec_if(u->has_experts, ptx_offset(ptx_arg(k, "seats"), ptx_mul(token, 2)),
                            2 * i * WARP, 2, 0, 0);
        facts.rows[i] = ptx_select(u->has_experts, ptx_elem(seat, 0), ptx_add(token, i * WARP));
        facts.shares[i] =
            ptx_select(ptx_ne(ptx_arg(k, "mixes"), 0), ptx_bitcast(PTX_F32, ptx_elem(seat, 1)), 1);
    }
    return facts;
}

static ptx_val load_if_there(const multiplier *u, ptx_val is_there, ptx_val at, double otherwise)
{
    return ptx_load_if(is_there, ptx_arg(u->k, "vectors"), at, ptx_f32(u->k, otherwise));
}

/* What the sums of the lane's row on one side are multiplied by, and what is then added. */
static void load_row_facts(const multiplier *u, unsigned side, ptx_val *inverse, ptx_val *bias)
{
    ptx_val biases = MATRIX(u, bias), has_bias = ptx_and(ptx_ne(biases, NONE), ptx_eq(u->split, 0)),
            stored_scale = NULL;
    if (u->expert)
        biases = ptx_mad(u->expert, MATRIX(u, bias_pitch), biases);
    if (u->list->net->has_scales)
        stored_scale =
            load_if_there(u, ptx_ne(MATRIX(u, scale), NONE),
                          u->expert ? ptx_add(MATRIX(u, scale), u->expert) : MATRIX(u, scale), 1);
    *bias = load_if_there(u, has_bias, ptx_add(biases, real_row_of(u, row_on(u, side))), 0);
    *inverse = scale_add(ptxd_row_inverse(ptx_shr(ptx_bitcast(PTX_U32, u->factors[side]), 23)),
                         stored_scale, NULL);
}

static void store_sums(const multiplier *u, const token_facts *facts, bool packs)
{
    ptx_fn *k = u->k;
    const bool has_experts = u->expert && !packs;
    ptx_val inverse[2], bias[2], row = ptx_add(u->first_row, row_on(u, 0));
    for (unsigned side = 0; side < 2; side++)
        load_row_facts(u, side, &inverse[side], &bias[side]);
    ptx_val token = ptx_mad(ptx_rem(u->lane, 4), 2, facts->first),
            pitch = ptx_mul(ptx_arg(k, "out_width"), ptx_arg(k, "splits"));
    ptx_val column = ptx_offset(ptx_arg(k, "out"),
                                ptx_mad(u->split, ptx_arg(k, "out_width"),
                                        ptx_div(ptx_add(MATRIX(u, column), row), packs ? 2 : 1))),
            first = ptx_offset(column, ptx_mul_wide(token, pitch));
    ptx_val end = ptx_select(ptx_lt(row, MATRIX(u, place.rows)), u->end_token, 0);
    for (uint32_t eight = 0; eight < u->tokens; eight += 8) {
        for (uint32_t i = 0; i < 2; i++) {
            ptx_val lane = ptx_mad(ptx_rem(u->lane, 4), 2, eight % WARP + i), both[2];
            ptx_val scale = ptx_shfl(facts->scales[eight / WARP], lane),
                    share = has_experts ? ptx_shfl(facts->shares[eight / WARP], lane) : NULL;
            ptx_val to =
                has_experts
                    ? ptx_offset(column,
                                 ptx_mul_wide(ptx_shfl(facts->rows[eight / WARP], lane), pitch))
                    : ptx_offset(first, ptx_mul(pitch, eight + i));
            for (unsigned side = 0; side < 2; side++)
                both[side] = scale_add(
                    ptx_fma(ptx_mul(ptx_elem(u->sums, eight / 2 + 2 * side + i), inverse[side]),
                            scale, bias[side]),
                    share, NULL);
            ptx_val stored = packs ? ptx_bitcast(PTX_F32, packed(both)) : ptx_vec_of(both, 2);
            ptx_guard(k, ptx_lt(ptx_add(token, eight + i), end));
            ptx_store(k, to, 0, stored);
        }
    }
}

static bool is_ever_packed(const stage_list *list, const weight_format *format)
{
    for (const stage *s = list->stages; s < list->stages + list->count; s++)
        for (uint32_t i = 0; s->outputs[0].is_packed && i < s->matrix_count; i++)
            if (format_in(list, s, i) == format)
                return true;
    return false;
}

void ptxp_store_sums(const multiplier *u, const weight_format *format, const token_facts *facts)
{
    if (!is_ever_packed(u->list, format)) {
        store_sums(u, facts, false);
        return;
    }
    PTX_IF(u->k, ptx_ne(ptx_arg(u->k, "packs"), 0)) {
        store_sums(u, facts, true);
    }
    PTX_ELSE(u->k) {
        store_sums(u, facts, false);
    }
}
