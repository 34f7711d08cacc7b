/* Packs a launch's arguments. */
#include <ptxgen/device.h>

#include <string.h>

void ptx_args_add(ptx_args *args, const void *value, size_t bytes, size_t align)
{
    if (!args)
        return;
    size_t capacity = sizeof args->data, at = SIZE_MAX;
    if (value && align && align <= capacity && args->bytes <= capacity)
        at = (args->bytes + align - 1) / align * align;
    if (at > capacity || bytes > capacity - at) {
        args->bytes = SIZE_MAX;
        return;
    }
    memset(args->data + args->bytes, 0, at - args->bytes);
    memcpy(args->data + at, value, bytes);
    args->bytes = at + bytes;
}

void ptx_args_ptr(ptx_args *args, ptx_devptr value)
{
    ptx_args_add(args, &value, sizeof value, sizeof value);
}

void ptx_args_u32(ptx_args *args, uint32_t value)
{
    ptx_args_add(args, &value, sizeof value, sizeof value);
}

void ptx_args_u64(ptx_args *args, uint64_t value)
{
    ptx_args_add(args, &value, sizeof value, sizeof value);
}

void ptx_args_f32(ptx_args *args, float value)
{
    ptx_args_add(args, &value, sizeof value, sizeof value);
}

void ptx_args_f64(ptx_args *args, double value)
{
    ptx_args_add(args, &value, sizeof value, sizeof value);
}

void ptx_args_tmap(ptx_args *args, const ptx_tmap *map)
{
    ptx_args_add(args, map, sizeof *map, PTX_TMAP_ALIGN);
}
