/* Products as device functions. Those take whole k-blocks of a tape, in formats with codes. */
#include <stdio.h>

#include "product.h"

enum { PLACES = 3, ARGUMENTS = PLACES + 2 * SLICES + 6 };

/* What a call passes besides the codebook, in order. */
static void list_values(const weight_format *format, weight_tile *tile, activations *x,
                        ptx_val *values[ARGUMENTS])
{
    *values++ = &tile->start;
    *values++ = &tile->rows;
    *values++ = &tile->matrix_lane;
    for (unsigned i = 0; i < 2 * SLICES; i++)
        *values++ = &x->bytes[i / 2][i % 2];
    for (unsigned odd = 0; odd < 2; odd++) {
        *values++ = &x->step[odd][format->code_shift[odd]];
        *values++ = format->half_scales ? &x->half_sum[odd][0] : &x->sum[odd];
        *values++ = format->half_scales ? &x->half_sum[odd][1] : &x->sum[odd];
    }
}

ptx_val ptxd_next_parameter(ptx_fn *k, const char *type, unsigned *count)
{
    char name[16], declaration[32];
    (void)snprintf(name, sizeof name, "a%u", (*count)++);
    (void)snprintf(declaration, sizeof declaration, "%s %s", type, name);
    ptx_params(k, declaration);
    return ptx_arg(k, name);
}

static ptx_fn *product_function(ptx_module *m, const weight_format *format,
                                const codebook_layout *codebooks)
{
    char name[48];
    (void)snprintf(name, sizeof name, "product_%s", format->name);
    ptx_fn *k = ptx_function(m, "f32", name, "");
    weight_tile tile;
    activations x = {0};
    ptx_val *values[ARGUMENTS];
    list_values(format, &tile, &x, values);
    for (unsigned i = 0, count = 0; i < ARGUMENTS; i++)
        *values[i] = ptxd_next_parameter(k,
                                         !i                        ? "shared u32 *"
                                         : i < PLACES + 2 * SLICES ? "u32"
                                                                   : "f32",
                                         &count);
    ptx_params(k, "shared u32 *codebook");
    ptx_val lane = tile.matrix_lane;
    tile = ptxd_tile(tile.start, tile.rows, lane);
    tile.matrix_lane = lane;
    tile.codebook = ptxl_codebook_of(codebooks, format, tile.start, lane);
    if (tile.codebook.start)
        tile.codebook.start = ptx_arg(k, "codebook");
    x.t = tile.t;
    const tile_codes weights = ptxd_codes_of(format, &tile);
    ptx_return_value(k, ptxd_product(format, &weights, &x));
    return k;
}

product_calls ptxd_product_calls(ptx_module *m, const ptx_net *net,
                                 const codebook_layout *codebooks)
{
    product_calls calls = {ptxl_census(net), {0}};
    const format_census *census = &calls.census;
    for (uint32_t i = COMMON_FORMATS; census->count >= MANY_FORMATS && i < census->count; i++)
        if (census->formats[i]->codes)
            calls.functions[i] = product_function(m, census->formats[i], codebooks);
    return calls;
}

ptx_val ptxd_product_by(const product_calls *calls, const weight_format *format,
                        const weight_tile *tile, const activations *x)
{
    ptx_fn *function = calls ? calls->functions[rank_of_format(&calls->census, format)] : NULL;
    if (!function || tile->last_piece) {
        const tile_codes weights = ptxd_codes_of(format, tile);
        return ptxd_product(format, &weights, x);
    }
    weight_tile own_tile = *tile;
    activations own_x = *x;
    ptx_val *values[ARGUMENTS], arguments[ARGUMENTS + 1];
    list_values(format, &own_tile, &own_x, values);
    for (unsigned i = 0; i < ARGUMENTS; i++)
        arguments[i] = *values[i];
    arguments[ARGUMENTS] = tile->codebook.start ? tile->codebook.start : tile->start;
    return ptx_apply_at(function, arguments, ARGUMENTS + 1, PTX_HERE);
}
