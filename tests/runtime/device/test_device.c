/* The device interface, the same on either device. */
#include <stdlib.h>
#include <string.h>

#include "tests/support/kernels.h"

static const char counter[] =
    ".version 7.0\n.target sm_80\n.address_size 64\n.global .u32 launches = 100;\n"
    ".visible .entry add(.param .u64 to, .param .u32 n) { .reg .b32 %r; .reg .b64 %rd;\n"
    "ld.param.u64 %rd, [to]; ld.param.u32 %r, [n]; red.global.add.u32 [%rd], %r;\n"
    "red.global.add.u32 [launches], 1; ret; }";

typedef struct add_args {
    ptx_devptr to;
    uint32_t n;
} add_args;

static uint32_t word_at(ptx_devptr address)
{
    uint32_t word;
    assert_ok(ptx_device_sync(test_device()));
    assert_ok(ptx_download(test_device(), &word, address, sizeof word));
    return word;
}

TEST(memory_is_counted_and_limited)
{
    ptx_device_options options;
    ptx_device_options_init(&options);
    options.memory_bytes = 1 << 20;
    ptx_device *device = test_open_device(&options);
    ptx_devptr first, second;
    ptx_memory_info info;
    assert_ok(ptx_alloc(device, 700000, &first));
    assert_int_equal(first % 256, 0);
    assert_fails(ptx_alloc(device, 700000, &second), PTX_ERR_NO_MEMORY, "");
    ptx_free(device, first);
    assert_ok(ptx_device_memory(device, &info));
    assert_int_equal(info.used_bytes, 0);
    assert_in_range(info.peak_bytes, 700000, 701000);
    ptx_device_close(device);
}

TEST(a_refused_text_comes_with_its_log)
{
    ptx_program *program;
    assert_fails(
        ptx_program_load(
            test_device(),
            ".version 7.0\n.target sm_80\n.address_size 64\n.entry k() { mov.u32 %nobody, 1; }",
            &program),
        PTX_ERR_COMPILE, "%nobody");
    assert_null(program);
    assert_fails(ptx_program_load(test_device(), NULL, &program), PTX_ERR_INVALID, "");
    assert_fails(ptx_program_load(test_device(), ".version 99.0\n.target sm_80\n.address_size 64\n",
                                  &program),
                 PTX_ERR_COMPILE, "version");
}

TEST(a_wrong_launch_is_refused_and_the_device_lives_on)
{
    ptx_program *program;
    ptx_entry *entry, *absent;
    ptx_devptr launches;
    ptx_stream *stream = ptx_device_stream(test_device());
    assert_ok(ptx_program_load_entry(test_device(), counter, NULL, &program, &entry));
    assert_fails(ptx_program_entry(program, "subtract", &absent), PTX_ERR_INVALID, "subtract");
    assert_ok(ptx_program_global(program, "launches", &launches, NULL));
    const add_args args = {test_upload(test_device(), NULL, 4), 3};
    ptx_launch launch = test_launch(1, 2000);
    assert_fails(ptx_launch_kernel(stream, entry, &launch, &args, sizeof args), PTX_ERR_LAUNCH,
                 "2000");
    launch = test_launch(100000, 32);
    launch.cooperative = 1;
    assert_fails(ptx_launch_kernel(stream, entry, &launch, &args, sizeof args), PTX_ERR_LAUNCH,
                 "resident");
    launch = test_launch(2, 5);
    assert_fails(ptx_launch_kernel(stream, entry, &launch, &args, 8), PTX_ERR_INVALID, "bytes");
    assert_ok(ptx_launch_kernel(stream, entry, &launch, &args, sizeof args));
    assert_int_equal(word_at(args.to), 30);
    assert_int_equal(word_at(launches), 110);
    ptx_free(test_device(), args.to);
    ptx_program_free(program);
}

TEST(a_graph_replays_and_takes_new_arguments)
{
    ptx_program *program;
    ptx_entry *entry;
    ptx_stream *stream;
    ptx_graph *graph;
    assert_ok(ptx_program_load_entry(test_device(), counter, NULL, &program, &entry));
    assert_ok(ptx_stream_new(test_device(), &stream));
    add_args args = {test_upload(test_device(), NULL, 8), 1};
    const ptx_launch launch = test_launch(1, 1);
    assert_ok(ptx_capture_begin(stream));
    assert_ok(ptx_launch_kernel(stream, entry, &launch, &args, sizeof args));
    assert_ok(ptx_copy_async(stream, args.to + 4, args.to, 4));
    assert_ok(ptx_capture_end(stream, &graph));
    assert_int_equal(word_at(args.to), 0);
    assert_ok(ptx_graph_launch(graph, stream));
    args.n = 10;
    assert_ok(ptx_graph_set_launch(graph, 0, &launch, &args, sizeof args));
    assert_ok(ptx_graph_launch(graph, stream));
    assert_ok(ptx_graph_enable(graph, 1, false));
    assert_ok(ptx_graph_launch(graph, stream));
    assert_int_equal(word_at(args.to), 21);
    assert_int_equal(word_at(args.to + 4), 11);
    ptx_graph_free(graph);
    ptx_stream_free(stream);
    ptx_free(test_device(), args.to);
    ptx_program_free(program);
}

TEST(an_event_orders_two_streams)
{
    ptx_stream *first = ptx_device_stream(test_device()), *second;
    ptx_event *filled;
    void *host;
    assert_ok(ptx_stream_new(test_device(), &second));
    assert_ok(ptx_event_new(test_device(), false, &filled));
    assert_ok(ptx_alloc_host(test_device(), 4, &host, NULL));
    const ptx_devptr memory = test_upload(test_device(), NULL, 1 << 24);
    assert_ok(ptx_fill32_async(first, memory, 0xC0FFEE, 1 << 22));
    assert_ok(ptx_event_record(filled, first));
    assert_ok(ptx_stream_wait(second, filled));
    assert_ok(ptx_download_async(second, host, memory + (1 << 24) - 4, 4));
    assert_ok(ptx_stream_sync(second));
    assert_int_equal(*(uint32_t *)host, 0xC0FFEE);
    ptx_free(test_device(), memory);
    ptx_free_host(test_device(), host);
    ptx_event_free(filled);
    ptx_stream_free(second);
}

TEST(a_wrong_device_name_is_named)
{
    ptx_device *device;
    assert_fails(ptx_device_open("tpu", NULL, &device), PTX_ERR_INVALID, "tpu");
    assert_fails(ptx_device_open("cuda:99", NULL, &device), PTX_ERR_UNAVAILABLE, "cuda:99");
    assert_fails(ptx_device_open("sim:speed=9", NULL, &device), PTX_ERR_INVALID, "speed");
}
