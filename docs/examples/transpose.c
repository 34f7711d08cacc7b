/* The tutorial's tiled kernel. It prints PTX that lacks a barrier, or with any argument has it.
 *
 *     cc transpose.c $(pkg-config --cflags --libs ptxgen) -o transpose && ./transpose >
 * transpose.ptx */
#include <ptxgen/builder.h>

#include <stdio.h>

enum { TILE = 16 };

static void build(ptx_module *m, bool has_barrier)
{
    ptx_fn *k = ptx_kernel(m, "transpose", "f32 *out, f32 *in, u32 n");
    ptx_tune(k, PTX_REQNTID, TILE, TILE, 1);
    ptx_val tile = ptx_shared(k, "tile", PTX_F32, TILE * TILE), n = ptx_arg(k, "n");
    ptx_val x = ptx_sreg(k, PTX_TID_X), y = ptx_sreg(k, PTX_TID_Y);
    ptx_val left = ptx_mul(ptx_sreg(k, PTX_CTAID_X), TILE),
            top = ptx_mul(ptx_sreg(k, PTX_CTAID_Y), TILE);

    ptx_val read = ptx_load(ptx_arg(k, "in"), ptx_mad(ptx_add(top, y), n, ptx_add(left, x)));
    ptx_store(k, tile, ptx_mad(y, TILE, x), read);
    if (has_barrier)
        ptx_barrier(k);
    ptx_val turned = ptx_load(tile, ptx_mad(x, TILE, y));
    ptx_store(k, ptx_arg(k, "out"), ptx_mad(ptx_add(left, y), n, ptx_add(top, x)), turned);
}

int main(int argc, char **argv)
{
    (void)argv;
    ptx_module *m = ptx_module_new("sm_80");
    ptx_module_set_line_info(m, true);
    build(m, argc > 1);
    const char *text = ptx_text(m);
    (void)fprintf(text ? stdout : stderr, "%s\n", text ? text : ptx_error(m));
    ptx_module_free(m);
    return !text;
}
