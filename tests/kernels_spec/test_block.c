/* transformer_block_megakernel, driven as another engine would drive it. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tests/support/models.h"
#include "tools/models/block_runner.h"

typedef struct block_case {
    random_model shape;
    ptx_block_spec spec;
    uint32_t blocks, depth;
    bool in_phases;
    ptx_device *device;
} block_case;

static block_case default_case(void)
{
    block_case c = {.shape = random_model_default(), .device = test_device()};
    c.shape.layers = 1;
    c.shape.finer_format = c.shape.format;
    ptx_block_spec_init(&c.spec);
    return c;
}

static void check(block_case c)
{
    ptx_gguf *file;
    block_runner runner;
    double error = 1;
    assert_ok(ptx_gguf_open(test_save_model(random_model_build(&c.shape)), &file));
    require(block_runner_open(&runner, c.device, file, &c.shape, &c.spec, c.depth + 3,
                              c.in_phases) == 0);
    if (c.blocks)
        runner.launch.grid[0] = c.blocks;
    require(block_runner_check(&runner, c.depth, 3, &error) == 0);
    if (error > REFERENCE_TOLERANCE)
        test_fail("the output is off by %g", error);
    block_runner_close(&runner);
    ptx_gguf_close(file);
}

TEST(the_default_has_exactly_these_parameters)
{
    static const char *const names[] = {"input",    "output",  "q",       "k",      "v",
                                        "o",        "gate",    "up",      "down",   "attn_norm",
                                        "ffn_norm", "k_cache", "v_cache", "seq_pos"};
    ptx_module *m = ptx_module_new("sm_90");
    const ptx_fn *k = ptx_catalogue_build(m, "transformer_block_megakernel", NULL, 0);
    assert_int_equal(ptx_param_count(k), COUNT_OF(names));
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        ptx_param_info param;
        ptx_param_info_init(&param);
        assert_true(ptx_get_param(k, i, &param));
        assert_string_equal(param.name, names[i]);
        assert_int_equal(param.offset, 8 * i);
        assert_int_equal(param.is_pointer, i + 1 < COUNT_OF(names));
    }
    ptx_shape shape;
    ptx_shape_init(&shape);
    assert_true(ptx_get_shape(k, &shape));
    assert_true(shape.cooperative && shape.blocks_per_sm == 1 && !shape.scratch_bytes);
    assert_contains(ptx_text(m), "hidden 3584, ffn 18944, 28/1 heads of 128");
    ptx_module_free(m);
}

TEST(any_grid_down_to_one_block)
{
    const uint32_t grids[] = {0, 1, 3};
    for (size_t i = 0; i < COUNT_OF(grids); i++) {
        block_case c = default_case();
        c.shape.hidden = 512;
        c.shape.ffn = 4608;
        c.shape.kv_heads = 1;
        c.blocks = grids[i];
        check(c);
    }
}

TEST(more_blocks_than_rows)
{
    block_case c = default_case();
    c.device = test_on_gpu() ? c.device : test_open_sim(80, 40);
    c.shape.hidden = c.shape.ffn = 32;
    c.shape.head_dim = 16;
    check(c);
    if (!test_on_gpu())
        ptx_device_close(c.device);
}

TEST(each_format_rope_and_biases)
{
    for (uint32_t i = 0; i < 6; i++) {
        block_case c = default_case();
        c.shape.every_format = true;
        c.shape.all_biases = i % 2;
        c.shape.seed = 4 * i;
        c.shape.hidden = i < 3 ? 256 : 288;
        c.shape.arch = i % 3 == PTX_ROPE_HALVES ? "qwen2" : "llama";
        c.spec.rope = i % 3;
        c.spec.workspace = i / 2 % 2;
        c.spec.shared_bytes = i == 4 ? 99 * 1024 : 0;
        c.depth = 100 * i;
        check(c);
    }
}

TEST(its_phases_launched_in_turn_do_the_same)
{
    block_case c = default_case();
    c.spec.workspace = c.in_phases = true;
    c.depth = 223;
    check(c);
}

/* On Hopper Q4_K comes row by row, between the tiles of Q6_K, and strips run over the ring's end.
 */
TEST(it_has_no_race_in_any_order)
{
    static const char *const devices[] = {"sim:sm=86,sms=2,seed=5,checks=3",
                                          "sim:sm=90,sms=3,seed=6,checks=3"};
    for (size_t i = 0; i < COUNT_OF(devices); i++) {
        block_case c = default_case();
        assert_ok(ptx_device_open(devices[i], NULL, &c.device));
        c.shape.finer_format = WEIGHTS_Q6_K;
        c.shape.hidden = 512;
        c.shape.ffn = 1024;
        c.spec.shared_bytes = 64 * 1024;
        check(c);
        ptx_device_close(c.device);
    }
}

/* Rows of 512 weights lie as stored and those of 1024 are padded, and a row of down may be longer
 * than a group. Q5_K keeps V out of the strips that Q and K share. The last ring has the fewest
 * slots that take rows. */
TEST(runs_of_rows_pass_through_any_ring_without_a_race)
{
    static const uint32_t cases[][4] = {
        {512, 4352, WEIGHTS_Q4_K, 0}, {1024, 1024, WEIGHTS_Q5_K, 96}, {768, 512, WEIGHTS_Q4_K, 66}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        block_case c = default_case();
        assert_ok(ptx_device_open("sim:sm=90,sms=3,seed=7,checks=3", NULL, &c.device));
        c.shape.hidden = cases[i][0];
        c.shape.ffn = cases[i][1];
        c.shape.format = WEIGHTS_Q4_K;
        c.shape.finer_format = cases[i][2];
        c.spec.shared_bytes = cases[i][3] * 1024;
        check(c);
        ptx_device_close(c.device);
    }
}

/* Three blocks have tiles of many sizes, which end anywhere in a chunk. The smallest rings hold one
 * tile, and strips come row by row only in those that hold three strips. */
TEST(any_shared_memory_that_it_accepts_will_do)
{
    static const uint32_t cases[][2] = {{WEIGHTS_F32, 45},  {WEIGHTS_F32, 51},  {WEIGHTS_F32, 57},
                                        {WEIGHTS_F16, 27},  {WEIGHTS_Q8_0, 21}, {WEIGHTS_Q4_K, 18},
                                        {WEIGHTS_Q4_K, 30}, {WEIGHTS_Q4_K, 42}, {WEIGHTS_Q5_K, 48}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        block_case c = default_case();
        c.shape.format = c.shape.finer_format = cases[i][0];
        c.shape.hidden = 512;
        c.blocks = 3;
        c.spec.shared_bytes = cases[i][1] * 1024;
        c.spec.patience = 1 << 16;
        check(c);
    }
}

TEST(a_wrong_key_is_named)
{
    static const char *const cases[][2] = {
        {"hidden=3585", "multiples of 8"},
        {"hidden=896", "no multiple of q4_k's block"},
        {"kv_heads=5", "does not divide"},
        {"head_dim=72", "multiple of 16"},
        {"down=tq1_0", "no such format"},
        {"rope=yarn", "none|neighbours"},
        {"shared=9000", "bytes of shared memory"},
        {"width=3", "not one of its keys"},
        {"heads=-1", "a whole number"},
        {"eps=1,5", "a number"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        ptx_module *m = ptx_module_new("sm_80");
        assert_null(ptx_catalogue_build(m, "transformer_block_megakernel", cases[i], 1));
        assert_contains(ptx_error(m), cases[i][1]);
        ptx_module_free(m);
    }
}
