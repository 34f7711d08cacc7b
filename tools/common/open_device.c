#include "tools/common/open_device.h"

int cli_open_device_with(const char *name, ptx_device_options *options, ptx_device **device)
{
    options->notice = cli_notice;
    const ptx_status status = ptx_device_open(name, options, device);
    if (status == PTX_ERR_INVALID)
        return cli_bad_usage("%s", ptx_status_message());
    CLI_TRY(status);
    return CLI_OK;
}

int cli_open_device(const char *name, ptx_device **device)
{
    ptx_device_options options;
    ptx_device_options_init(&options);
    return cli_open_device_with(name, &options, device);
}
