/* Matrix products: against float64, and with the same bits on every route and for every M. */
#include <stdlib.h>
#include <string.h>

#include "tests/support/kernels.h"
#include "tools/models/gemm_reference.h"

static ptx_gemm_call call_of(uint32_t type, uint32_t layout, uint64_t m, uint64_t n, uint64_t k)
{
    return (ptx_gemm_call){sizeof(ptx_gemm_call), type, layout, m, n, k, .alpha = 1};
}

static ptx_gemm *new_gemm(ptx_device *device)
{
    ptx_gemm *gemm;
    assert_ok(ptx_gemm_new(device, NULL, &gemm));
    return gemm;
}

/* It proves the tiling for every key, whatever its waves. */
static ptx_gemm *gemm_with_tiling(ptx_device *device, const char *tiling)
{
    ptx_gemm *gemm;
    ptx_gemm_spec spec;
    assert_ok(
        ptx_gemm_new(device, &(ptx_gemm_options){sizeof(ptx_gemm_options), .tune = 1}, &gemm));
    ptx_gemm_spec_init(&spec);
    require(ptx_gemm_spec_set_tiling(&spec, tiling));
    assert_ok(ptx_gemm_add_kernel(gemm, &spec));
    return gemm;
}

static void assert_none_differs(ptx_gemm *gemm)
{
    for (size_t i = 0; i < ptx_ledger_count(ptx_gemm_prover(gemm)); i++) {
        ptx_verdict verdict;
        ptx_verdict_init(&verdict);
        assert_ok(ptx_ledger_get(ptx_gemm_prover(gemm), i, &verdict));
        if (verdict.admission == PTX_ROUTE_DECLINED && !strstr(verdict.reason, "waves"))
            test_fail("%s, for %s %s: %s", verdict.candidate, verdict.key.operation,
                      verdict.key.type, verdict.reason);
    }
}

/* Returns the result, from malloc. What lies between C's rows must stay. */
static char *check(ptx_device *device, ptx_gemm *gemm, ptx_gemm_call call, size_t skew,
                   const ptx_gemm_choice **choice)
{
    gemm_problem p;
    assert_ok(gemm_problem_open(&p, device, &call, skew));
    assert_ok(ptx_gemm_run(gemm, &p.call, ptx_device_stream(device), choice));
    char *c = test_download(device, p.call.c, p.bytes[2]);
    const double error = gemm_problem_error(&p, c, 3000);
    if (error > 1)
        test_fail("%s %s is off by %g of what is allowed", ptx_gemm_type_name(call.type),
                  ptx_gemm_layout_name(call.layout), error);
    for (size_t row = 0, element = p.bytes[2] ? p.bytes[2] / call.m / p.call.ldc : 0;
         call.ldc > call.n && row < call.m; row++)
        require(memcmp(c + (row * call.ldc + call.n) * element,
                       (char *)p.host[2] + (row * call.ldc + call.n) * element,
                       (call.ldc - call.n) * element) == 0);
    gemm_problem_close(&p);
    return c;
}

TEST(each_type_and_layout_with_odd_sizes_and_each_epilogue)
{
    ptx_gemm *gemm = new_gemm(test_device());
    for (uint32_t i = 0; i < 32; i++) {
        const bool is_aligned = i >= 16;
        ptx_gemm_call call = call_of(i % 4, i / 4 % 4, 67, is_aligned ? 136 : 75, 83);
        call.lda = is_aligned ? 88 : 91;
        call.ldb = is_aligned ? 144 : 0;
        call.ldc = is_aligned ? 152 : 77;
        call.alpha = -0.75F;
        call.beta = i % 3 ? 0.5F : 0;
        call.bias = i % 5 < 2;
        call.f32_output = i % 7 < 3;
        free(check(test_device(), gemm, call, !is_aligned, NULL));
    }
    assert_none_differs(gemm);
    ptx_gemm_free(gemm);
}

TEST(every_built_in_route_has_the_references_bits)
{
    ptx_gemm *gemm = new_gemm(test_device());
    const uint32_t kinds[][2] = {{PTX_GEMM_BF16, PTX_GEMM_NT}, {PTX_GEMM_TF32, PTX_GEMM_NT},
                                 {PTX_GEMM_TF32, PTX_GEMM_NN}, {PTX_GEMM_TF32, PTX_GEMM_TN},
                                 {PTX_GEMM_F16, PTX_GEMM_TN},  {PTX_GEMM_F32, PTX_GEMM_NN}};
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        const ptx_gemm_call call = test_on_gpu()
                                       ? call_of(kinds[i][0], kinds[i][1], 2600, 2312, 1096)
                                       : call_of(kinds[i][0], kinds[i][1], 136, 72, 72);
        const ptx_gemm_choice *choice;
        gemm_problem p;
        const size_t before = ptx_ledger_count(ptx_gemm_prover(gemm));
        assert_ok(gemm_problem_open(&p, test_device(), &call, 0));
        assert_ok(ptx_gemm_tune(gemm, &p.call, ptx_device_stream(test_device()), &choice));
        require(ptx_ledger_count(ptx_gemm_prover(gemm)) >= before + 3 &&
                choice->admission != PTX_ROUTE_PROVED);
        gemm_problem_close(&p);
    }
    assert_none_differs(gemm);
    ptx_gemm_free(gemm);
}

TEST(each_engine_has_no_race_in_any_order)
{
    const struct {
        const char *device, *tiling;
        uint32_t type, layout;
    } cases[] = {
        {"sim:sm=80,seed=1,checks=511", "mma_32x32_w2x2_s3", PTX_GEMM_F16, PTX_GEMM_NT},
        {"sim:seed=2,checks=511,sms=1", "wgmma_64x64_w4x1_s2_c1x1", PTX_GEMM_F16, PTX_GEMM_NT},
        {"sim:seed=3,checks=511", "wgmma_64x64_w4x1_s2_c2x2", PTX_GEMM_F16, PTX_GEMM_NT},
        {"sim:checks=511", "wgmma_16x32_w4x1_s2_c1x1", PTX_GEMM_F16, PTX_GEMM_NT},
        {"sim:seed=4,checks=511", "wgmma_64x96_w4x1_s2_c2x1", PTX_GEMM_TF32, PTX_GEMM_TN},
        {"sim:seed=5,checks=511", "wgmma_128x32_w8x1_s2_c1x1", PTX_GEMM_TF32, PTX_GEMM_TT},
        {"sim:seed=6,checks=511", "tma_64x64_w2x2_s2_c1x2", PTX_GEMM_F32, PTX_GEMM_TN}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        ptx_device *device;
        assert_ok(ptx_device_open(cases[i].device, NULL, &device));
        ptx_gemm *gemm = gemm_with_tiling(device, cases[i].tiling);
        free(check(device, gemm, call_of(cases[i].type, cases[i].layout, 132, 136, 136), 0, NULL));
        assert_int_equal(ptx_ledger_count(ptx_gemm_prover(gemm)), 2);
        assert_none_differs(gemm);
        ptx_gemm_free(gemm);
        ptx_device_close(device);
    }
}

/* Warpgroups take turns at the end of a K that outlasts the ring, and small slabs share barriers.
 * One block, or one cluster, takes every tile. */
TEST(k_can_end_anywhere_in_the_ring)
{
    const struct {
        const char *device, *tiling;
        uint64_t m, least_slabs, most_slabs;
    } cases[] = {{"sim:seed=1,checks=511,sms=1", "wgmma_128x32_w8x1_s4_c1x1", 130, 1, 9},
                 {"sim:seed=2,checks=511,sms=1", "wgmma_128x32_w8x1_s8_c1x1", 130, 3, 9},
                 {"sim:seed=3,checks=511,sms=2", "wgmma_128x32_w8x1_s4_c2x1", 130, 4, 6},
                 {"sim:seed=4,checks=511,sms=1", "wgmma_16x32_w4x1_s16_c1x1", 17, 1, 9}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        ptx_device *device;
        assert_ok(ptx_device_open(cases[i].device, NULL, &device));
        ptx_gemm *gemm = gemm_with_tiling(device, cases[i].tiling);
        for (uint64_t slabs = cases[i].least_slabs; slabs <= cases[i].most_slabs; slabs++) {
            const size_t before = ptx_ledger_count(ptx_gemm_prover(gemm));
            const uint64_t k = 64 * slabs - slabs % 2 * 56;
            free(check(device, gemm, call_of(PTX_GEMM_BF16, PTX_GEMM_NT, cases[i].m, 72, k), 0,
                       NULL));
            assert_int_equal(ptx_ledger_count(ptx_gemm_prover(gemm)), before + 2);
        }
        assert_none_differs(gemm);
        ptx_gemm_free(gemm);
        ptx_device_close(device);
    }
}

TEST(all_ones_give_k_and_empty_sizes_are_legal)
{
    ptx_gemm *gemm = new_gemm(test_device());
    ptx_stream *stream = ptx_device_stream(test_device());
    for (uint32_t i = 0; i < 12; i++) {
        ptx_gemm_call call = call_of(i % 4, PTX_GEMM_NT, 3, 4, (uint64_t[]){0, 1, 200}[i / 4]);
        call.f32_output = 1;
        call.a = call.b = test_upload(test_device(), NULL, 4096);
        call.c = test_upload(test_device(), (float[12]){[11] = 5}, 48);
        assert_ok(ptx_fill32_async(
            stream, call.a, (uint32_t[]){0x3F800000, 0x3F800000, 0x3F803F80, 0x3C003C00}[i % 4],
            1024));
        assert_ok(ptx_gemm_run(gemm, &call, stream, NULL));
        float *c = test_download(test_device(), call.c, 48);
        require(c[0] == (float)call.k && c[11] == (float)call.k);
        free(c);
        ptx_free(test_device(), call.a);
        ptx_free(test_device(), call.c);
    }
    ptx_gemm_call call = call_of(PTX_GEMM_F16, PTX_GEMM_NN, 0, 4, 4);
    assert_ok(ptx_gemm_run(gemm, &call, stream, NULL));
    call.m = 4;
    assert_fails(ptx_gemm_run(gemm, &call, stream, NULL), PTX_ERR_INVALID, "a is 0");
    call.lda = 3;
    assert_fails(ptx_gemm_run(gemm, &call, stream, NULL), PTX_ERR_INVALID, "lda is 3");
    call.k = UINT64_C(1) << 31;
    assert_fails(ptx_gemm_run(gemm, &call, stream, NULL), PTX_ERR_LIMIT, "2^31");
    call = call_of(PTX_GEMM_F16, PTX_GEMM_NN, 1 << 20, 1 << 19, 4);
    assert_fails(ptx_gemm_run(gemm, &call, stream, NULL), PTX_ERR_LIMIT, "2^39");
    call.n--; /* within the limits, so the next check speaks */
    assert_fails(ptx_gemm_run(gemm, &call, stream, NULL), PTX_ERR_INVALID, "a is 0");
    call = call_of(PTX_GEMM_F16, PTX_GEMM_NN, INT32_MAX, 256, INT32_MAX);
    assert_fails(ptx_gemm_run(gemm, &call, stream, NULL), PTX_ERR_INVALID, "a is 0");
    ptx_gemm_free(gemm);
}

TEST(a_row_has_the_same_bits_inside_any_m)
{
    const uint64_t sizes[] = {1, 2, 17, 33, 128, 257, 1024}, n = test_on_gpu() ? 4096 : 16,
                   k = test_on_gpu() ? 2056 : 72;
    ptx_gemm *gemm = new_gemm(test_device());
    for (uint32_t type = PTX_GEMM_F32; type <= PTX_GEMM_F16; type++) {
        char *first = NULL;
        for (size_t i = 0; i < COUNT_OF(sizes); i++) {
            ptx_gemm_call call = call_of(type, PTX_GEMM_NT, sizes[i], n, k);
            call.f32_output = 1;
            char *c = check(test_device(), gemm, call, i == 2, NULL);
            assert_memory_equal(c, first ? first : c, n * sizeof(float));
            free(first);
            first = c;
        }
        free(first);
    }
    ptx_gemm_free(gemm);
}

TEST(with_beta_1_the_first_call_equals_the_second)
{
    ptx_gemm *gemm = new_gemm(test_device());
    ptx_gemm_call call = call_of(PTX_GEMM_BF16, PTX_GEMM_NT, 64, 64, 64);
    const ptx_gemm_choice *choice;
    call.beta = 1;
    char *first = check(test_device(), gemm, call, 0, &choice),
         *second = check(test_device(), gemm, call, 0, NULL);
    require(choice->admission == PTX_ROUTE_MEASURED || choice->admission == PTX_ROUTE_PROVED);
    assert_memory_equal(first, second, (size_t)64 * 64 * 2);
    free(first);
    free(second);
    ptx_gemm_free(gemm);
}

TEST(a_first_call_inside_a_capture_takes_the_reference_and_replays)
{
    ptx_gemm *gemm = new_gemm(test_device());
    ptx_stream *stream = ptx_device_stream(test_device());
    const ptx_gemm_call call = call_of(PTX_GEMM_F16, PTX_GEMM_NT, 64, 64, 64);
    const ptx_gemm_choice *choice;
    gemm_problem p;
    ptx_graph *graph;
    assert_ok(gemm_problem_open(&p, test_device(), &call, 0));
    assert_ok(ptx_capture_begin(stream));
    assert_ok(ptx_gemm_run(gemm, &p.call, stream, &choice));
    assert_ok(ptx_capture_end(stream, &graph));
    require(choice->admission == PTX_ROUTE_REFERENCE &&
            ptx_ledger_count(ptx_gemm_prover(gemm)) == 0);
    assert_ok(ptx_graph_launch(graph, stream));
    char *replayed = test_download(test_device(), p.call.c, p.bytes[2]),
         *direct = check(test_device(), gemm, call, 0, &choice);
    require(choice->admission != PTX_ROUTE_REFERENCE);
    assert_memory_equal(replayed, direct, p.bytes[2]);
    free(replayed);
    free(direct);
    ptx_graph_free(graph);
    gemm_problem_close(&p);
    ptx_gemm_free(gemm);
}

/* Each half of K is a product of its own. */
static ptx_status split_k(void *user, const ptx_route_call *route_call)
{
    ptx_gemm_call half;
    assert_ok(ptx_gemm_call_of(route_call, &half));
    half.k /= 2;
    assert_ok(ptx_gemm_run(user, &half, route_call->stream, NULL));
    half.a += half.k * sizeof(float);
    half.b += half.k * sizeof(float);
    half.beta = 1;
    return ptx_gemm_run(user, &half, route_call->stream, NULL);
}

TEST(a_route_that_splits_k_is_declined)
{
    ptx_gemm *gemm = new_gemm(test_device()), *inner = new_gemm(test_device());
    const ptx_gemm_choice *choice;
    ptx_verdict verdict;
    assert_ok(ptx_gemm_add_route(
        gemm, &(ptx_route){sizeof(ptx_route), "split", split_k, inner, .tiling = {64, 64, 1}}));
    free(check(test_device(), gemm, call_of(PTX_GEMM_F32, PTX_GEMM_NT, 8, 8, 64), 0, &choice));
    assert_string_not_equal(choice->route, "split");
    ptx_verdict_init(&verdict);
    assert_ok(ptx_ledger_get(ptx_gemm_prover(gemm), 0, &verdict));
    assert_contains(verdict.reason, "the reference's is");
    ptx_gemm_free(gemm);
    ptx_gemm_free(inner);
}

TEST(each_route_assembles_with_no_spills)
{
    test_require_program("ptxas");
    const char *const targets[] = {"sm_80", "sm_86", "sm_90a", "sm_120"};
    for (uint32_t i = 0; i <= 16; i++) {
        const bool is_turned = i == 16; /* tf32 has routes of its own outside NT */
        const char *target = is_turned ? "sm_90a" : targets[i / 4];
        const uint32_t type = is_turned ? PTX_GEMM_TF32 : i % 4,
                       layout = is_turned ? PTX_GEMM_NN : PTX_GEMM_NT;
        ptx_device *device = test_open_sim((uint32_t)strtoul(target + 3, NULL, 10), 1);
        ptx_gemm *gemm;
        assert_ok(ptx_gemm_new(
            device, &(ptx_gemm_options){sizeof(ptx_gemm_options), .tune = 1, .builtin_routes = 1},
            &gemm));
        free(check(device, gemm, call_of(type, layout, 1, 8, 8), 0, NULL));
        for (size_t j = 0; j < ptx_ledger_count(ptx_gemm_prover(gemm)); j++) {
            ptx_verdict verdict = {.size = sizeof verdict};
            ptx_gemm_spec spec = {sizeof spec, type, layout, .aligned_ab = 1, .aligned_c = 1};
            assert_ok(ptx_ledger_get(ptx_gemm_prover(gemm), j, &verdict));
            require(ptx_gemm_spec_set_tiling(&spec, verdict.candidate));
            ptx_module *m = ptx_module_new(target);
            ptx_gemm_emit(m, &spec);
            test_assemble(test_text(m), target);
            ptx_module_free(m);
        }
        ptx_gemm_free(gemm);
        ptx_device_close(device);
    }
}
