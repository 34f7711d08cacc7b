#include "tools/ptxbench/bound.h"

#include <math.h>

#include "tools/common/cli.h"

/* The first is most nets' rounding error. A net magnifies a fault as it does rounding, so a bound
 * in proportion finds the same faults. Unrelated logits differ by 1.4. */
static const double usual_rounding = 5e-4, widest_bound = 0.5;

double bound_for_model(const reference_check *c)
{
    const double rounding = reference_rounding_error(c);
    if (rounding < 2 * usual_rounding)
        return c->bound;
    const double bound = fmin(c->bound * rounding / usual_rounding, widest_bound);
    cli_note("this model magnifies rounding: f16 inputs to its layers would move the reference's "
             "own logits by %.2g, so the bound is %.2g",
             rounding, bound);
    return bound;
}
