/* The Adam kernels in the catalogue. */
#include <ptxgen/adam_spec.h>

#include "kernels_spec/catalogue.h"

/* A kernel takes a tail of this list: all of it, the last two, or the last one. */
enum { FROM_GRAD, FROM_DIM, FROM_ROWS };
static const ptx_option options[] = {{"grad", "bf16", "the gradients' type: bf16, f16 or f32"},
                                     {"dim", "768", "columns in a row"},
                                     {"rows", "i32", "the row numbers' type: i32 or i64"},
                                     {0}};

static ptx_adam_spec spec_from(const ptx_options *given, int first_option)
{
    ptx_adam_spec spec;
    ptx_adam_spec_init(&spec);
    if (first_option <= FROM_GRAD)
        spec.grad_type = (uint32_t)ptx_option_choice(given, "grad", "bf16|f16|f32");
    if (first_option <= FROM_DIM)
        spec.dim = ptx_option_u32(given, "dim");
    spec.row_bits = ptx_option_choice(given, "rows", "i32|i64") == 1 ? 64 : 32;
    return spec;
}

#define ADAM_RECIPE(name, first_option, summary)                                                   \
    static ptx_fn *build_##name(ptx_module *m, const ptx_options *given)                           \
    {                                                                                              \
        ptx_adam_spec spec = spec_from(given, first_option);                                       \
        return ptx_emit_##name(m, &spec);                                                          \
    }                                                                                              \
    const ptx_recipe ptx_recipe_##name = {#name, summary, options + (first_option), build_##name}

ADAM_RECIPE(claim_rows, FROM_ROWS, "Row-sparse Adam: picks one entry for each row");
ADAM_RECIPE(merge_rows, FROM_GRAD, "Row-sparse Adam: sums a row's gradients at that entry");
ADAM_RECIPE(adam_rows, FROM_GRAD, "Row-sparse Adam: updates the claimed rows");
ADAM_RECIPE(bring_rows_current, FROM_ROWS, "Row-sparse Adam: replays the decay that rows missed");
ADAM_RECIPE(gather_rows, FROM_DIM, "Copies the listed rows of a bf16 table");
