/* What built kernels compute. */
#include <stdlib.h>
#include <string.h>

#include "tests/support/kernels.h"

static ptx_val thread(ptx_fn *k)
{
    return ptx_sreg(k, PTX_TID_X);
}

static void give(ptx_fn *k, ptx_val value)
{
    ptx_store(k, ptx_arg(k, "out"), thread(k), value);
}

TEST(loops_and_branches_count_collatz_steps)
{
    ptx_fn *k = test_kernel();
    ptx_var n = ptx_var_from(k, ptx_add(thread(k), 1)), steps = ptx_var_from(k, ptx_u32(k, 0));
    PTX_LOOP(k) {
        ptx_break_if(k, ptx_eq(n, 1));
        PTX_IF(k, ptx_eq(ptx_rem(n, 2), 0)) {
            ptx_set(k, n, ptx_div(n, 2));
        }
        PTX_ELSE(k) {
            ptx_set(k, n, ptx_mad(n, 3, 1));
        }
        ptx_set(k, steps, ptx_add(steps, 1));
    }
    give(k, ptx_get(steps));
    const uint32_t *out = test_run_built(k, 32);
    assert_int_equal(out[0], 0);
    assert_int_equal(out[5], 8);
    assert_int_equal(out[26], 111);
}

TEST(a_for_loop_reads_its_bounds_once_and_can_count_down)
{
    ptx_fn *k = test_kernel();
    ptx_var end = ptx_var_from(k, ptx_u32(k, 5)), digits = ptx_var_from(k, ptx_u32(k, 0));
    PTX_FOR(k, i, 1, end, 1) {
        ptx_set(k, end, 100);
        ptx_continue_if(k, ptx_eq(i, 2));
        ptx_set(k, digits, ptx_mad(digits, 10, i));
    }
    PTX_FOR(k, j, 9, 4, -2) {
        ptx_set(k, digits, ptx_mad(digits, 10, ptx_cvt(PTX_U32, j)));
    }
    give(k, ptx_get(digits));
    assert_int_equal(test_run_built(k, 1)[0], 134975);
}

TEST(a_value_keeps_its_place_among_statements)
{
    ptx_fn *k = test_kernel();
    ptx_val out = ptx_arg(k, "out");
    ptx_var a = ptx_var_from(k, ptx_u32(k, 3)), b = ptx_var_from(k, ptx_u32(k, 4));
    ptx_val was = ptx_get(a), loaded = ptx_load(out, 0);
    ptx_set(k, a, b);
    ptx_set(k, b, was);
    ptx_store(k, out, 0, 9);
    ptx_store(k, out, 1, loaded);
    ptx_store(k, out, 2, ptx_mad(a, 10, b));
    assert_memory_equal(test_run_built(k, 1), ((uint32_t[]){9, 0, 43}), 12);
}

TEST(an_irreducible_loop_has_two_ways_in)
{
    ptx_fn *k = test_kernel();
    ptx_label even = ptx_label_new(k, "even"), odd = ptx_label_new(k, "odd");
    ptx_var x = ptx_var_from(k, thread(k));
    ptx_goto_if(k, ptx_eq(ptx_and(x, 1), 1), odd);
    ptx_place(k, even);
    ptx_set(k, x, ptx_add(x, 3));
    ptx_place(k, odd);
    ptx_set(k, x, ptx_mul(x, 2));
    ptx_goto_if(k, ptx_lt(x, 50), even);
    give(k, ptx_get(x));
    assert_memory_equal(test_run_built(k, 2), ((uint32_t[]){90, 58}), 8);
}

TEST(division_by_constants_agrees_with_c)
{
    const uint32_t divisors[] = {1, 2, 3, 7, 10, 641, 9216, 0x7FFFFFFF, 0x80000001, 0xFFFFFFFF};
    ptx_fn *k = test_kernel();
    ptx_val n = ptx_not(ptx_mul(thread(k), 0x08888889));
    for (unsigned i = 0; i < COUNT_OF(divisors); i++)
        ptx_store(k, ptx_arg(k, "out"), ptx_add(ptx_mul(thread(k), 2), i * 64),
                  ptx_vec(ptx_div(n, divisors[i]), ptx_rem(n, divisors[i])));
    const uint32_t *out = test_run_built(k, 32);
    for (uint32_t i = 0; i < COUNT_OF(divisors) * 32; i++) {
        assert_int_equal(out[2 * i], ~(i % 32 * 0x08888889) / divisors[i / 32]);
        assert_int_equal(out[2 * i + 1], ~(i % 32 * 0x08888889) % divisors[i / 32]);
    }
}

TEST(a_shift_by_the_full_width_shifts_every_bit_out)
{
    ptx_fn *k = test_kernel();
    ptx_val five = ptx_add(thread(k), 5), width = ptx_add(thread(k), 32);
    ptx_val negative = ptx_neg(ptx_cvt(PTX_S32, five));
    ptx_store(k, ptx_arg(k, "out"), 0,
              ptx_vec(ptx_shl(five, 32), ptx_shl(five, width), ptx_shl(ptx_u32(k, 5), 32),
                      ptx_bitcast(PTX_U32, ptx_shr(negative, 32))));
    assert_memory_equal(test_run_built(k, 1), ((uint32_t[]){0, 0, 0, UINT32_MAX}), 16);
}

TEST(shared_memory_shuffles_and_atomics_sum_a_block)
{
    ptx_fn *k = test_kernel();
    ptx_val sums = ptx_shared(k, "sums", PTX_U32, 4), v = thread(k);
    for (int mask = 16; mask; mask /= 2)
        v = ptx_add(v, ptx_shfl_xor(v, mask));
    ptx_guard(k, ptx_eq(ptx_sreg(k, PTX_LANEID), 0));
    ptx_store(k, sums, ptx_div(thread(k), 32), v);
    ptx_barrier(k);
    PTX_IF(k, ptx_lt(thread(k), 4)) {
        ptx_reduce(k, PTX_ADD, ptx_arg(k, "out"), ptx_load(sums, thread(k)), 0);
    }
    assert_int_equal(test_run_built(k, 128)[0], 127 * 64);
}

TEST(a_function_reads_an_initialised_table)
{
    ptx_module *m = ptx_module_new(ptx_device_get_info(test_device())->target);
    ptx_fn *f = ptx_function(m, "u32", "prime", "u32 i");
    ptx_return_value(
        f, ptx_load(ptx_array(f, PTX_CONST, "primes", PTX_U32, 4, 0, ((uint32_t[]){2, 3, 5, 7})),
                    ptx_arg(f, "i")));
    ptx_fn *k = ptx_kernel(m, "k", "u32 *out");
    ptx_var result = ptx_var_new(k, PTX_U32);
    ptx_call(k, result, f, ptx_sub(3, thread(k)));
    give(k, ptx_get(result));
    assert_memory_equal(test_run_built(k, 4), ((uint32_t[]){7, 5, 3, 2}), 16);
}

TEST(any_instruction_of_the_table_can_be_reached)
{
    ptx_fn *k = test_kernel();
    ptx_var low = ptx_var_new(k, PTX_U32), high = ptx_var_new(k, PTX_U32);
    PTX_INST(k, "add.cc.u32", low, ptx_not(thread(k)), 2);
    PTX_INST(k, "addc.u32", high, 40, 1);
    ptx_store(k, ptx_arg(k, "out"), 0, ptx_vec(low, high));
    assert_memory_equal(test_run_built(k, 1), ((uint32_t[]){1, 42}), 8);
}

TEST(a_struct_parameter_keeps_its_alignment_and_shared_memory_can_pass_48_kb)
{
    ptx_module *m = ptx_module_new(ptx_device_get_info(test_device())->target);
    ptx_fn *k = ptx_kernel(m, "k", "u32 *out, align(16) b8 s[32]");
    ptx_val far = ptx_offset(ptx_dynamic_shared(k, PTX_U32), 20000);
    ptx_store(k, far, 0, ptx_load(ptx_cast(PTX_U32, ptx_arg(k, "s")), 5));
    give(k, ptx_load(far, 0));
    struct {
        ptx_devptr out;
        _Alignas(16) uint32_t s[8];
    } args = {test_upload(test_device(), NULL, 4), {[5] = 77}};
    ptx_launch launch = test_launch(1, 1);
    launch.shared_bytes = 80004;
    test_run_kernel(test_device(), test_text(m), NULL, &launch, &args, sizeof args);
    uint32_t *out = test_download(test_device(), args.out, 4);
    assert_int_equal(*out, 77);
    free(out);
    ptx_free(test_device(), args.out);
    ptx_module_free(m);
}

TEST(an_expression_can_be_a_million_deep)
{
    ptx_module *m = ptx_module_new("sm_80");
    ptx_fn *k = ptx_kernel(m, "k", "u32 *out");
    ptx_val v = thread(k);
    for (int i = 0; i < 1000000; i++)
        v = ptx_brev(v);
    give(k, v);
    size_t lines = 0;
    for (const char *at = test_text(m); *at; at++)
        lines += *at == '\n';
    assert_in_range(lines, 1000000, 1000100);
    ptx_module_free(m);
}
