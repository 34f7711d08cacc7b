/* A kernel for tests of plans, with two outputs that tell every input apart:
 *     mix(x, y, a, b, n):  x[i] = 3 * a[i] + b[i] + 1;  y[i] = a[i] ^ 5 * b[i], for each i below n
 */
#ifndef PTXGEN_TESTS_SUPPORT_MIXER_H
#define PTXGEN_TESTS_SUPPORT_MIXER_H

#include <ptxgen/plan.h>

#include "tests/support/support.h"

typedef struct mixer {
    ptx_device *device;
    ptx_program *program;
    ptx_entry *entry;
} mixer;

mixer mixer_open(ptx_device *device);
void mixer_add_node(const mixer *m, ptx_dag *dag, ptx_value x, ptx_value y, ptx_value a,
                    ptx_value b, ptx_dim n);

/* Plans and frees the graph. */
ptx_launcher *test_launcher(ptx_dag *dag);

#endif
