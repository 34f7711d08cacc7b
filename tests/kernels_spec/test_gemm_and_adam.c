/* What the GEMM and Adam emitters promise of any module. */
#include <stdlib.h>
#include <string.h>

#include <ptxgen/adam_spec.h>
#include <ptxgen/gemm_spec.h>
#include <ptxgen/ir.h>

#include "tests/support/kernels.h"

enum { KINDS = 4 };

static void emit(ptx_module *m, int kind)
{
    ptx_gemm_spec gemm;
    ptx_gemm_spec_init(&gemm);
    gemm.type = kind == 0 ? PTX_GEMM_F32 : PTX_GEMM_BF16;
    gemm.bias = gemm.beta = gemm.aligned_ab = gemm.aligned_c = 1;
    if (kind == 2)
        require(ptx_gemm_spec_set_tiling(&gemm, "wgmma_64x64_w4x1_s4_c2x1"));
    if (kind == 3)
        ptx_emit_row_event(m, NULL);
    else
        ptx_gemm_emit(m, &gemm);
}

TEST(a_kernel_that_can_start_early_takes_no_input_for_constant)
{
    for (int kind = 0; kind < KINDS; kind++) {
        ptx_module *m = ptx_module_new("sm_90a");
        emit(m, kind);
        assert_contains(test_text(m), "griddepcontrol.wait");
        assert_null(strstr(test_text(m), ".nc."));
        ptx_module_free(m);
    }
}

TEST(no_thread_of_an_event_can_miss_a_barrier)
{
    const char *const targets[] = {"sm_80", "sm_90"};
    for (size_t i = 0; i < COUNT_OF(targets); i++) {
        ptx_module *m = ptx_module_new(targets[i]);
        ptx_emit_row_event(m, NULL);
        assert_int_equal(ptx_check(m)->fault_count, 0);
        ptx_module_free(m);
    }
}

static void *allocate(void *calls_left, void *block, size_t old_size, size_t new_size)
{
    (void)old_size;
    if (new_size)
        return --*(long *)calls_left < 0 ? NULL : realloc(block, new_size);
    free(block);
    return NULL;
}

TEST(memory_can_run_out_at_any_point)
{
    for (int kind = 0; kind < KINDS; kind++) {
        bool is_built = false;
        for (long calls = 0; !is_built; calls++) {
            long left = calls;
            ptx_module *m = ptx_module_new_with("sm_90a", allocate, &left);
            emit(m, kind);
            is_built = !ptx_error(m);
            if (!is_built)
                assert_string_equal(ptx_error(m), "out of memory");
            ptx_module_free(m);
        }
    }
}
