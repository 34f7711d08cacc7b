/* How far a model's logits may be off before that counts as a fault. */
#ifndef PTXGEN_TOOLS_PTXBENCH_BOUND_H
#define PTXGEN_TOOLS_PTXBENCH_BOUND_H

#include "tools/models/reference.h"

/* The check's bound; or more, with a note, if the model magnifies rounding on its tokens. It runs
 * the reference twice, so ask only about an error past the bound. */
double bound_for_model(const reference_check *c);

#endif
