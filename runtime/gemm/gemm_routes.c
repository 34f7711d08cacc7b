/* The built-in routes, and a model of their time that says which to try first. */
#include <math.h>
#include <string.h>

#include "runtime/gemm/gemm.h"

/* They were all measured on an H100 SXM. */
enum { MEASURED_CAPABILITY = 90, MEASURED_SMS = 132 };

static const char *const for_tensor_cores[] = {"wgmma_128x256_w8x1_s4_c2x1",
                                               "wgmma_128x256_w8x1_s4_c1x1",
                                               "wgmma_128x224_w8x1_s4_c2x1",
                                               "wgmma_128x192_w8x1_s4_c2x1",
                                               "wgmma_128x192_w8x1_s5_c1x1",
                                               "wgmma_256x144_w8x1_s4_c2x1",
                                               "wgmma_128x128_w8x1_s6_c2x1",
                                               "wgmma_128x128_w8x1_s6_c1x1",
                                               "wgmma_128x112_w8x1_s6_c1x1",
                                               "wgmma_128x96_w8x1_s7_c1x1",
                                               "wgmma_128x64_w8x1_s8_c1x1",
                                               "wgmma_64x128_w4x1_s8_c1x1",
                                               "wgmma_64x64_w4x1_s12_c1x1",
                                               "wgmma_64x32_w4x1_s16_c1x1",
                                               "wgmma_32x64_w4x1_s16_c2x1",
                                               "wgmma_32x64_w4x1_s16_c1x1",
                                               "wgmma_32x32_w4x1_s24_c1x1",
                                               "wgmma_16x64_w4x1_s20_c1x1",
                                               "wgmma_16x32_w4x1_s16_c1x1",
                                               "mma_128x128_w2x2_s3",
                                               "mma_128x128_w2x4_s2",
                                               "mma_128x64_w2x2_s3",
                                               "mma_32x32_w2x2_s8",
                                               "mma_16x32_w1x2_s12",
                                               NULL};

static const char *const for_turned_tf32[] = {
    "wgmma_128x256_w8x1_s4_c2x1",  "wgmma_256x160_w8x1_s4_c1x1", "wgmma_256x128_w8x1_s4_c1x1",
    "wgmma_192x128_w12x1_s5_c1x1", "wgmma_128x128_w8x1_s6_c1x1", "wgmma_128x64_w8x1_s8_c1x1",
    "tma_64x32_w2x2_s16_c1x1",     "tma_32x32_w2x2_s16_c1x1",    "tma_16x32_w1x2_s16_c1x1",
    "mma_128x128_w2x2_s3",         "mma_128x128_w2x4_s2",        "mma_128x64_w2x2_s3",
    "mma_32x32_w2x2_s8",           "mma_16x32_w1x2_s12",         NULL};

static const char *const for_f32[] = {"tma_128x128_w4x2_s4_c1x1",
                                      "tma_64x64_w2x2_s4_c1x1",
                                      "tma_64x32_w4x1_s8_c1x1",
                                      "tma_32x32_w2x2_s12_c1x1",
                                      "tma_16x32_w4x1_s16_c1x1",
                                      "fma_128x128_w2x2_s3",
                                      "fma_128x128_w2x4_s2",
                                      "fma_128x128_w4x4_s3",
                                      "fma_128x64_w2x2_s3",
                                      "fma_64x32_w4x1_s6",
                                      "fma_16x32_w1x4_s12",
                                      "fma_16x32_w1x1_s8",
                                      NULL};

enum { MOST_TILINGS = sizeof for_tensor_cores / sizeof *for_tensor_cores };
_Static_assert(sizeof for_turned_tf32 <= sizeof for_tensor_cores &&
                   sizeof for_f32 <= sizeof for_tensor_cores,
               "the first list is the longest");

/* The tile's rows and columns that are transposed in shared memory, for wgmma to take them. */
static uint32_t turned_of(const ptx_gemm_spec *s)
{
    const bool turns_a = s->layout == PTX_GEMM_TN || s->layout == PTX_GEMM_TT,
               turns_b = s->layout == PTX_GEMM_NN || s->layout == PTX_GEMM_TN;
    return s->type == PTX_GEMM_TF32 ? turns_a * s->tile_m + turns_b * s->tile_n : 0;
}

/* ---- The model, in an SM's cycles ---- */

/* A slab's products, or its use of shared memory if that takes longer. */
static double work_of_slab(const ptx_gemm_spec *s)
{
    const double area = s->tile_m * s->tile_n, sides = s->tile_m + s->tile_n,
                 per_scheduler = area / fmin(s->warps_m * s->warps_n, 4);
    const bool is_portable = s->engine == PTX_GEMM_PORTABLE;
    if (s->type == PTX_GEMM_F32)
        return 1.2 * per_scheduler + (is_portable ? 6 : 2) * sides + 300;
    if (s->engine != PTX_GEMM_WGMMA)
        return fmax(per_scheduler / 3 + (is_portable ? 3 * sides : 0),
                    s->tile_m * s->warps_n + s->tile_n * s->warps_m + (is_portable ? 500 : 280));
    const double turning = turned_of(s) ? sides + 2 * turned_of(s) + 200 : 0;
    return fmax(area / 32, ceil(s->tile_m / 64.0) * (64 + s->tile_n) + 40 + turning);
}

/* A slab takes as long as the slowest of its work, its way into the SM, and all blocks' loads from
 * L2; a tile adds its stores. */
static double estimate(const ptx_gemm *gemm, const gemm_kernel *kernel, const ptx_gemm_call *call)
{
    const ptx_gemm_spec *s = &kernel->spec;
    const double sms = ptx_device_get_info(gemm->device)->sm_count,
                 cluster = s->cluster_m * s->cluster_n;
    const double blocks = ceil((double)call->m / (s->tile_m * s->cluster_m)) *
                          ceil((double)call->n / (s->tile_n * s->cluster_n)) * cluster;
    /* A tensor copy is slow to make rows of zeros. */
    const double filled = s->engine == PTX_GEMM_PORTABLE ? 0 : fmax(s->tile_m - (double)call->m, 0);
    const double way_in = 2 * (s->tile_m + s->tile_n + 2 * filled),
                 from_l2 = fmin(blocks, sms) *
                           ((double)s->tile_m / s->cluster_n + (double)s->tile_n / s->cluster_m) /
                           45;
    /* Rows that are not aligned pass through registers, and only other warps hide that. */
    const double unaligned =
        s->aligned_ab ? 0 : 20.0 * (s->tile_m + s->tile_n) / (s->warps_m * s->warps_n);
    const double slabs = ceil((double)call->k * gemm_element_bytes(call) / 128);
    return (cluster > 1 ? 2000 : 0) +
           ceil(blocks / sms) * (slabs * fmax(work_of_slab(s) + unaligned, fmax(way_in, from_l2)) +
                                 s->tile_m * s->tile_n / 16.0);
}

/* ---- The list ---- */

static ptx_gemm_spec with_tiling(const ptx_gemm_spec *wanted, const ptx_gemm_spec *tiling)
{
    ptx_gemm_spec spec = *tiling;
    memcpy(&spec, wanted, offsetof(ptx_gemm_spec, engine));
    return spec;
}

/* Tensor copies need something to copy, and a kernel counts its tiles in 32 bits. */
static ptx_status find_for_call(ptx_gemm *gemm, const ptx_gemm_call *call,
                                const ptx_gemm_spec *spec, gemm_kernel **kernel)
{
    *kernel = NULL;
    const uint64_t tiles = (call->m / spec->tile_m + 1) * (call->n / spec->tile_n + 1);
    if ((spec->engine != PTX_GEMM_PORTABLE && !call->k) || tiles > UINT32_MAX / 4 * 3)
        return PTX_OK;
    return ptx_gemm_find_kernel(gemm, spec, kernel);
}

static bool is_listed(const ptx_gemm *gemm, const ptx_route *route)
{
    for (size_t i = 0; i < gemm->route_count; i++)
        if (gemm->routes[i] == route)
            return true;
    return false;
}

static ptx_status list_built_in(ptx_gemm *gemm, const ptx_gemm_call *call,
                                const ptx_gemm_spec *wanted)
{
    const ptx_route **list = gemm->routes + gemm->route_count;
    const char *const *tilings = wanted->type == PTX_GEMM_F32 ? for_f32
                                 : turned_of(wanted)          ? for_turned_tf32
                                                              : for_tensor_cores;
    double times[MOST_TILINGS];
    for (size_t i = 0, count = 0; tilings[i]; i++) {
        ptx_gemm_spec spec = *wanted;
        gemm_kernel *kernel;
        ptx_gemm_spec_set_tiling(&spec, tilings[i]);
        PTX_TRY(find_for_call(gemm, call, &spec, &kernel));
        if (!kernel || is_listed(gemm, &kernel->route))
            continue;
        kernel->route.measured_capability = MEASURED_CAPABILITY;
        kernel->route.measured_sms = MEASURED_SMS;
        const double time = estimate(gemm, kernel, call);
        size_t place = count++;
        for (; place && times[place - 1] > time; place--) {
            times[place] = times[place - 1];
            list[place] = list[place - 1];
        }
        times[place] = time;
        list[place] = &kernel->route;
        gemm->route_count++;
    }
    return PTX_OK;
}

ptx_status ptx_gemm_list_routes(ptx_gemm *gemm, const ptx_gemm_call *call,
                                const ptx_gemm_spec *wanted)
{
    gemm_kernel *kernel;
    PTX_TRY(ptx_reserve(&gemm->routes, &gemm->route_room, 1 + gemm->addition_count + MOST_TILINGS,
                        sizeof(ptx_route *)));
    PTX_TRY(ptx_gemm_find_kernel(gemm, wanted, &kernel));
    if (!kernel)
        return PTX_FAIL(PTX_ERR_UNSUPPORTED,
                        "the device has too little shared memory for the reference kernel");
    gemm->routes[0] = &kernel->route;
    gemm->route_count = 1;
    for (const gemm_addition *added = gemm->additions;
         added < gemm->additions + gemm->addition_count; added++) {
        const ptx_gemm_spec spec = with_tiling(wanted, &added->spec);
        if (!added->route.launch)
            PTX_TRY(find_for_call(gemm, call, &spec, &kernel));
        if (added->route.launch || (kernel && !is_listed(gemm, &kernel->route)))
            gemm->routes[gemm->route_count++] =
                added->route.launch ? &added->route : &kernel->route;
    }
    return gemm->options.builtin_routes ? list_built_in(gemm, call, wanted) : PTX_OK;
}
