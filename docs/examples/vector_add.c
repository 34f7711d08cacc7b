/* Builds a kernel, and runs it on the first GPU or else on the simulator.
 *
 *     cc vector_add.c $(pkg-config --cflags --libs ptxrt) -o vector_add && ./vector_add [DEVICE] */
#include <ptxgen/builder.h>
#include <ptxgen/device.h>

#include <stdio.h>
#include <stdlib.h>

enum { COUNT = 1000, THREADS = 256 };

static void check(ptx_status status)
{
    if (status != PTX_OK) {
        (void)fprintf(stderr, "%s\n", ptx_status_message());
        exit(1);
    }
}

static void build(ptx_module *m)
{
    ptx_fn *k = ptx_kernel(m, "vector_add", "f32 *c, f32 *a, f32 *b, u32 n");
    ptx_val i = ptx_mad(ptx_sreg(k, PTX_CTAID_X), THREADS, ptx_sreg(k, PTX_TID_X));
    PTX_IF(k, ptx_lt(i, ptx_arg(k, "n"))) {
        ptx_val sum = ptx_add(ptx_load(ptx_arg(k, "a"), i), ptx_load(ptx_arg(k, "b"), i));
        ptx_store(k, ptx_arg(k, "c"), i, sum);
    }
}

int main(int argc, char **argv)
{
    ptx_device *device;
    check(ptx_device_open(argc > 1 ? argv[1] : NULL, NULL, &device));
    ptx_module *m = ptx_module_new(ptx_device_get_info(device)->target);
    build(m);
    if (!ptx_text(m)) {
        (void)fprintf(stderr, "%s\n", ptx_error(m));
        return 1;
    }
    ptx_program *program;
    ptx_entry *entry;
    check(ptx_program_load_entry(device, ptx_text(m), "vector_add", &program, &entry));

    float a[COUNT], b[COUNT], c[COUNT];
    for (int i = 0; i < COUNT; i++) {
        a[i] = (float)i;
        b[i] = (float)(2 * i);
    }
    struct {
        ptx_devptr c, a, b;
        uint32_t n;
    } args = {.n = COUNT};
    check(ptx_alloc(device, sizeof a, &args.a));
    check(ptx_alloc(device, sizeof b, &args.b));
    check(ptx_alloc(device, sizeof c, &args.c));
    check(ptx_upload(device, args.a, a, sizeof a));
    check(ptx_upload(device, args.b, b, sizeof b));

    ptx_launch launch;
    ptx_launch_init(&launch);
    launch.grid[0] = (COUNT + THREADS - 1) / THREADS;
    launch.block[0] = THREADS;
    check(ptx_launch_kernel(ptx_device_stream(device), entry, &launch, &args, sizeof args));
    check(ptx_device_sync(device));
    check(ptx_download(device, c, args.c, sizeof c));

    int right = 0;
    for (int i = 0; i < COUNT; i++)
        right += c[i] == a[i] + b[i];
    printf("%d of %d sums are right on %s\n", right, COUNT, ptx_device_get_info(device)->name);
    ptx_free(device, args.a);
    ptx_free(device, args.b);
    ptx_free(device, args.c);
    ptx_program_free(program);
    ptx_module_free(m);
    ptx_device_close(device);
    return right != COUNT;
}
