/* Tensor maps. The driver answers every mistake with "invalid value", so its rules are here too. */
#include <inttypes.h>

#include "runtime/device/internal.h"

static const ptx_tmap_desc default_desc = {
    .size = sizeof default_desc, .element_steps = {1, 1, 1, 1, 1}, .l2_bytes = 128};

/* By ptx_tmap_type. */
static const uint8_t element_bytes[] = {1, 2, 4, 4, 8, 8, 2, 4, 8, 2, 4, 4, 4};

void ptx_tmap_desc_init_sized(ptx_tmap_desc *desc, size_t size)
{
    ptx_write_struct(desc, size, &default_desc, sizeof default_desc);
}

static ptx_status check_dimension(const ptx_tmap_desc *desc, uint32_t d)
{
    if (!desc->dims[d] || desc->dims[d] > UINT64_C(1) << 32)
        return PTX_FAIL(PTX_ERR_INVALID, "dims[%u] is %" PRIu64 "; it must be from 1 to 2^32", d,
                        desc->dims[d]);
    if (d && (desc->strides[d] % 16 || desc->strides[d] >= UINT64_C(1) << 40))
        return PTX_FAIL(PTX_ERR_INVALID,
                        "strides[%u] is %" PRIu64 "; it must be a multiple of 16, below 2^40", d,
                        desc->strides[d]);
    if ((!d || !desc->pixels) && (!desc->box[d] || desc->box[d] > 256))
        return PTX_FAIL(PTX_ERR_INVALID, "box[%u] is %u; it must be from 1 to 256", d,
                        desc->box[d]);
    if (!desc->element_steps[d] || desc->element_steps[d] > 8)
        return PTX_FAIL(PTX_ERR_INVALID, "element_steps[%u] is %u; it must be from 1 to 8", d,
                        desc->element_steps[d]);
    return PTX_OK;
}

static ptx_status check_options(const ptx_tmap_desc *desc)
{
    uint32_t row = desc->box[0] * element_bytes[desc->type];
    uint32_t swizzle = desc->swizzle_bytes, l2 = desc->l2_bytes;
    if (row % 16)
        return PTX_FAIL(PTX_ERR_INVALID, "a box's row has %u bytes, which is no multiple of 16",
                        row);
    if (swizzle && swizzle != 32 && swizzle != 64 && swizzle != 128)
        return PTX_FAIL(PTX_ERR_INVALID, "swizzle_bytes is %u; use 0, 32, 64 or 128", swizzle);
    if (swizzle && row > swizzle)
        return PTX_FAIL(PTX_ERR_INVALID, "a box's row has %u bytes, more than the swizzle's %u",
                        row, swizzle);
    if (l2 && l2 != 64 && l2 != 128 && l2 != 256)
        return PTX_FAIL(PTX_ERR_INVALID, "l2_bytes is %u; use 0, 64, 128 or 256", l2);
    if (desc->fill_nan && desc->type < PTX_TMAP_F16)
        return PTX_FAIL(PTX_ERR_INVALID, "fill_nan needs a floating-point type");
    return PTX_OK;
}

static ptx_status check_im2col(const ptx_tmap_desc *desc)
{
    if (desc->rank < 3)
        return PTX_FAIL(PTX_ERR_INVALID, "the rank is %u; im2col needs 3 to 5", desc->rank);
    if (desc->pixels > 1024)
        return PTX_FAIL(PTX_ERR_INVALID, "pixels is %u; it must be at most 1024", desc->pixels);
    if (desc->element_steps[desc->rank - 1] != 1)
        return PTX_FAIL(PTX_ERR_INVALID, "im2col takes every image, so element_steps[%u] must be 1",
                        desc->rank - 1);
    const int32_t bound = 1 << (16 / (desc->rank - 2) - 1);
    for (uint32_t d = 0; d < desc->rank - 2; d++) {
        const int32_t lower = desc->lower[d], upper = desc->upper[d];
        if (lower < -bound || lower >= bound || upper < -bound || upper >= bound)
            return PTX_FAIL(PTX_ERR_INVALID,
                            "lower[%u] and upper[%u] are %d and %d; each must be from %d to %d", d,
                            d, lower, upper, -bound, bound - 1);
        if (lower >= (int64_t)desc->dims[d + 1] + upper)
            return PTX_FAIL(PTX_ERR_INVALID, "lower[%u] and upper[%u] leave no pixel between them",
                            d, d);
    }
    return PTX_OK;
}

static ptx_status check_desc(const ptx_tmap_desc *desc)
{
    if (desc->type >= sizeof element_bytes)
        return PTX_FAIL(PTX_ERR_INVALID, "type %u is no ptx_tmap_type", desc->type);
    if (desc->rank < 1 || desc->rank > 5)
        return PTX_FAIL(PTX_ERR_INVALID, "the rank is %u; it must be from 1 to 5", desc->rank);
    if (!desc->base || desc->base % 16)
        return PTX_FAIL(PTX_ERR_INVALID, "the base is NULL, or not aligned to 16 bytes");
    for (uint32_t d = 0; d < desc->rank; d++)
        PTX_TRY(check_dimension(desc, d));
    if (desc->pixels)
        PTX_TRY(check_im2col(desc));
    return check_options(desc);
}

ptx_status ptx_tmap_encode(ptx_device *device, const ptx_tmap_desc *desc, ptx_tmap *map)
{
    PTX_NEED(device);
    PTX_NEED(desc);
    PTX_NEED(map);
    ptx_tmap_desc chosen = default_desc;
    PTX_TRY(ptx_read_struct(__func__, &chosen, sizeof chosen, desc));
    if (!device->info.clusters)
        return PTX_FAIL(PTX_ERR_UNSUPPORTED, "%s: tensor maps need sm_90, and the device is %s",
                        __func__, device->target);
    PTX_TRY(ptx_blame(__func__, check_desc(&chosen)));
    return ptx_blame(__func__, device->backend->tmap_encode(device, &chosen, map));
}
