/* What the GEMM and Adam emitters promise of any module. */
#include <stdlib.h>
#include <string.h>

#include <ptxgen/adam_spec.h>
#include <ptxgen/gemm_spec.h>
#include <ptxgen/ir.h>

#include "kernels_spec/adam/event.h"
#include "runtime/device/load_module.h"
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

/* The row's room holds entry 0 over and over, so its other entries are never found. */
TEST(a_room_that_was_written_over_ends_in_a_trap)
{
    enum { ENTRIES = 5000, ROOM_OF_8192 = 12 << 26 };
    ptx_device *device = test_open_sim(80, 1);
    const ptx_row_control control = {.current.event = 1, .hot_rows = 1};
    const ptx_row_link link = {.role = ENTRIES - 1};
    const uint32_t room = ROOM_OF_8192;
    const ptx_row_event_args args = {.control = test_upload(device, &control, sizeof control),
                                     .links = test_upload(device, &link, sizeof link),
                                     .rooms = test_upload(device, &room, sizeof room),
                                     .order = test_upload(device, NULL, ENTRIES * sizeof(uint32_t)),
                                     .hot_rows = test_upload(device, NULL, sizeof(uint32_t)),
                                     .sums = test_upload(device, NULL, 768 * sizeof(float)),
                                     .grad = test_upload(device, NULL, 768 * sizeof(uint16_t)),
                                     .entries = ENTRIES,
                                     .plan.split_rank = 8192};
    ptx_module *m = ptx_module_new("sm_80");
    ptx_program *program;
    ptx_entry *kernel;
    ptx_emit_row_event(m, NULL);
    assert_ok(ptx_load_module(device, m, &program));
    assert_ok(ptx_program_entry(program, "close_event", &kernel));
    const ptx_launch launch = test_launch(1, PTX_ROW_ENTRY_THREADS);
    ptx_stream *stream = ptx_device_stream(device);
    const ptx_status status = ptx_launch_kernel(stream, kernel, &launch, &args, sizeof args);
    assert_fails(status ? status : ptx_stream_sync(stream), PTX_ERR_FAULT, "trap");
    ptx_program_free(program);
    ptx_module_free(m);
    ptx_device_close(device);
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
