/* Holds the one-launch kernel and the batched path to each other, where the reference cannot go. */
#ifndef PTXGEN_TOOLS_PTXBENCH_AGREEMENT_H
#define PTXGEN_TOOLS_PTXBENCH_AGREEMENT_H

#include <ptxgen/decoder.h>

#include "tools/models/reference.h"
#include "tools/ptxbench/bench.h"

/* Both read the step's tokens after the planted past, to whose end the sequence can be rewound. It
 * reports their difference as `figure` with a value, and fails if that is past the bound. */
int agreement_check(const bench_context *bench, const char *model_path,
                    const reference_options *past, const ptx_step *step, bench_figure figure);

#endif
