#include "tests/support/kernels.h"

#include <stdio.h>
#include <string.h>

ptx_fn *test_kernel(void)
{
    return ptx_kernel(ptx_module_new(ptx_device_get_info(test_device())->target), "k", "u32 *out");
}

const char *test_text(ptx_module *m)
{
    const char *text = ptx_text(m);
    if (!text)
        test_fail("%s", ptx_error(m));
    return text;
}

ptx_status test_try_text(ptx_device *device, const char *text, const ptx_launch *launch,
                         uint32_t words[TEST_WORDS])
{
    const size_t bytes = TEST_WORDS * sizeof *words;
    const ptx_devptr out = test_upload(device, NULL, bytes);
    ptx_program *program;
    ptx_entry *entry;
    ptx_status status = ptx_program_load_entry(device, text, "k", &program, &entry);
    if (status == PTX_OK)
        status = ptx_launch_kernel(ptx_device_stream(device), entry, launch, &out, sizeof out);
    if (status == PTX_OK)
        status = ptx_download(device, words, out, bytes);
    ptx_program_free(program);
    ptx_free(device, out);
    return status;
}

const uint32_t *test_run_built(ptx_fn *k, uint32_t threads)
{
    static uint32_t words[TEST_WORDS];
    const ptx_launch launch = test_launch(1, threads);
    assert_ok(test_try_text(test_device(), test_text(ptx_module_of(k)), &launch, words));
    ptx_module_free(ptx_module_of(k));
    return words;
}

const char *test_wrap(const char *before, const char *body)
{
    static char text[1 << 15];
    const int length = snprintf(text, sizeof text,
                                ".version 8.5\n.target sm_90a\n.address_size 64\n%s\n.visible "
                                ".entry k(.param .u64 out)\n{\n"
                                ".reg .b32 %%r<32>; .reg .b64 %%rd<16>; .reg .pred %%p<8>; .shared "
                                ".align 1024 .b8 tile[1024];\n"
                                "mov.u32 %%r0, %%tid.x; ld.param.u64 %%rd0, [out];\n%s\nret;\n}\n",
                                before, body);
    require(length < (int)sizeof text);
    return text;
}

/* The driver prints ptxas's notes on wgmma, C75xx, whatever log it is given. */
void test_assemble(const char *text, const char *target)
{
    assert_shell(0, "",
                 "t=%s; log=$(ptxas -v -arch $t --warn-on-spills -Werror %s -o %s 2>&1) && "
                 "! echo \"$log\" | grep -q '(C75' || ! echo \"$t $log\"",
                 target, test_write_file("assembled.ptx", text, strlen(text)),
                 test_path("assembled.cubin"));
}
