/* The smallest useful kernel, to try the tools with. */
#include "kernels_spec/catalogue.h"
#include "warp.h"

enum { THREADS = 256 };

static const ptx_option options[] = {{"n", "1024", "the elements that its default grid covers"},
                                     {0}};

static ptx_fn *build(ptx_module *m, const ptx_options *given)
{
    ptx_fn *k = ptx_kernel(m, "vector_add", "f32 *c, f32 *a, f32 *b, u32 n");
    ptx_describe(k, "c[i] = a[i] + b[i], for each i below n.");
    ptx_val a = ptx_arg(k, "a"), b = ptx_arg(k, "b"), c = ptx_arg(k, "c");
    ptx_val i = ptx_mad(ptx_sreg(k, PTX_CTAID_X), ptx_sreg(k, PTX_NTID_X), ptx_sreg(k, PTX_TID_X));

    PTX_IF(k, ptx_lt(i, ptx_arg(k, "n"))) {
        ptx_store(k, c, i, ptx_add(ptx_load(a, i), ptx_load(b, i)));
    }

    ptx_shape shape;
    ptx_shape_init(&shape);
    shape.grid[0] = most(ceil_div(ptx_option_u32(given, "n"), THREADS), 1);
    shape.block[0] = THREADS;
    ptx_set_shape(k, &shape);
    return k;
}

const ptx_recipe ptx_recipe_vector_add = {"vector_add", "Adds two vectors of f32", options, build};
