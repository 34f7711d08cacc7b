/* ptxas takes every kernel, for every target, with no spills. */
#include <ptxgen/spec.h>

#include <stdio.h>
#include <string.h>

#include "tests/support/kernels.h"
#include "tests/support/models.h"

static const uint32_t targets[] = {80, 86, 89, 90, 100, 120};

TEST(each_kernel_of_the_catalogue)
{
    test_require_program("ptxas");
    for (size_t i = 0; i < COUNT_OF(targets); i++) {
        ptx_device *device = test_open_sim(targets[i], 1);
        const char *target = ptx_device_get_info(device)->target;
        for (size_t j = 0; ptx_catalogue_get(j); j++) {
            ptx_module *m = ptx_module_new(target);
            ptx_catalogue_build(m, ptx_recipe_name(ptx_catalogue_get(j)), NULL, 0);
            test_assemble(test_text(m), target);
            ptx_module_free(m);
        }
        ptx_device_close(device);
    }
}

TEST(a_narrow_gemm_waits_for_its_products_before_it_gives_up)
{
    const char *const keys[] = {"tiling=wgmma_64x32_w4x1_s16_c1x1"};
    test_require_program("ptxas");
    ptx_module *m = ptx_module_new("sm_90a");
    ptx_catalogue_build(m, "gemm", keys, COUNT_OF(keys));
    test_assemble(test_text(m), "sm_90a");
    ptx_module_free(m);
}

TEST(a_decoder_of_each_head_size)
{
    test_require_program("ptxas");
    const uint32_t head_dims[] = {64, 80, 96, 128, 256};
    for (size_t i = 0; i < COUNT_OF(targets); i++) {
        ptx_device *device = test_open_sim(targets[i], 4);
        for (size_t j = i % 2; j < COUNT_OF(head_dims); j += 2) {
            random_model shape = random_model_default();
            shape.arch = ptx_architecture_name((i + j) % 3);
            shape.hidden = shape.ffn = 3840; /* for the most warps, and so the fewest registers */
            shape.layers = 1;
            shape.vocab = 64;
            shape.head_dim = head_dims[j];
            shape.format = weights_formats[(i + 2 * j) % 8].type;
            test_model t =
                test_open_model(test_save_model(random_model_build(&shape)), device, NULL, 1);
            test_assemble(ptx_model_get_info(t.model)->text, ptx_device_get_info(device)->target);
            test_close_model(&t);
        }
        ptx_device_close(device);
    }
}

/* Where ptxas cannot tell that a warp is together, it links in routines for its shuffles. */
static void assert_known_to_converge(void)
{
    assert_shell(1, "", "grep -q __cuda_sm70_ %s", test_path("assembled.cubin"));
}

TEST(experts_delta_nets_and_heads_of_512_on_every_path)
{
    static const char *const shapes[] = {"tiny-qwen35moe --set layers=2 --set period=2",
                                         "tiny-gemma4-moe --set layers=1 --set period=1"},
                             *const kernels[] = {"decode_token", "decode_rows", "attend"};
    test_require_program("ptxas");
    for (size_t i = 0; i < COUNT_OF(shapes); i++) {
        const char *target = i ? "sm_86" : "sm_90a";
        ptx_gguf *file;
        ptx_net *net;
        assert_ok(ptx_gguf_open(test_shape(shapes[i]), &file));
        assert_ok(ptx_net_from_gguf(file, NULL, &net));
        for (size_t j = 0; j < COUNT_OF(kernels); j++) {
            ptx_module *m = ptx_module_new(target);
            ptx_catalogue_build_for(m, kernels[j], net, NULL, 0);
            test_assemble(test_text(m), target);
            if (strncmp(kernels[j], "decode", 6) == 0)
                assert_known_to_converge();
            ptx_module_free(m);
        }
        ptx_net_free(net);
        ptx_gguf_close(file);
    }
}

/* Their widths, with an f32 router or heads of 512, leave the ring least. */
TEST(the_published_shapes_fit_in_the_shared_memory_of_a_consumer_card)
{
    static const char *const shapes[] = {"gemma4-26b-a4b", "gemma4-31b",  "qwen3.5-35b-a3b",
                                         "qwen3.8-27b",    "gpt-oss-20b", "mixtral-8x7b"},
                             *const kernels[] = {"decode_token", "decode_rows"},
                             *const cards[] = {"sms=20", "sms=128"};
    for (size_t i = 0; i < 2 * COUNT_OF(shapes); i++) {
        char shape[96];
        ptx_gguf *file;
        ptx_net *net;
        (void)snprintf(shape, sizeof shape, "%s --hollow --set layers=12 --mix %s", shapes[i / 2],
                       i % 2 ? "motley" : "q4_k_m");
        assert_ok(ptx_gguf_open(test_shape(shape), &file));
        assert_ok(ptx_net_from_gguf(file, NULL, &net));
        for (size_t j = 0; j < COUNT_OF(kernels); j++) {
            ptx_module *m = ptx_module_new("sm_89");
            ptx_catalogue_build_for(m, kernels[j], net, &cards[(i / 2 + i + j) % 2], 1);
            assert_non_null(strstr(test_text(m), ".entry decode_"));
            ptx_module_free(m);
        }
        ptx_net_free(net);
        ptx_gguf_close(file);
    }
}

TEST(the_batched_path_with_the_widest_heads)
{
    test_require_program("ptxas");
    const char *const keys[] = {"architecture=qwen2", "head_dim=256", "ffn=28672"};
    for (int hopper = 0; hopper < 2; hopper++) {
        const char *target = hopper ? "sm_90a" : "sm_80";
        ptx_module *m = ptx_module_new(target);
        ptx_catalogue_build(m, "attend", keys, COUNT_OF(keys));
        test_assemble(test_text(m), target);
        ptx_module_free(m);
    }
}
