/* Small kernels for tests: each has the one parameter `out`, and leaves u32 results there. */
#ifndef PTXGEN_TESTS_SUPPORT_KERNELS_H
#define PTXGEN_TESTS_SUPPORT_KERNELS_H

#include <ptxgen/builder.h>

#include "tests/support/support.h"

enum { TEST_WORDS = 4096 };

/* The kernel "k", in a new module for the test device. */
ptx_fn *test_kernel(void);
/* The module's text; an error in it fails the test. */
const char *test_text(ptx_module *m);

/* Runs text on TEST_WORDS zeros. `words` gets them afterwards. */
ptx_status test_try_text(ptx_device *device, const char *text, const ptx_launch *launch,
                         uint32_t words[TEST_WORDS]);
/* Runs one block on the test device, and frees the module. The words last until the next call. */
const uint32_t *test_run_built(ptx_fn *k, uint32_t threads);

/* A module for sm_90a around `body`, which has %r0 to %r31, %rd0 to %rd15, %p0 to %p7 and 1024
 * bytes `tile` of shared memory; %r0 starts as the thread's index and %rd0 as `out`. `before`
 * stands at module scope. The text lasts until the next call. */
const char *test_wrap(const char *before, const char *body);

/* ptxas, on the PATH, assembles the text for that target, and spills nothing. The result is the
 * test's file assembled.cubin. */
void test_assemble(const char *text, const char *target);

#endif
