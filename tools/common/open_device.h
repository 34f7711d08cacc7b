/* The --device option that all tools share. */
#ifndef PTXGEN_TOOLS_OPEN_DEVICE_H
#define PTXGEN_TOOLS_OPEN_DEVICE_H

#include <ptxgen/device.h>

#include "tools/common/cli.h"

/* The row for a list of options; `into` is a const char **. */
#define CLI_DEVICE_OPTION(into)                                                                    \
    {                                                                                              \
        "--device", "D", "cuda:N or sim (default: the first GPU, else sim)", .text = (into)        \
    }

/* Opens the device named. For NULL that is the first GPU, else the simulator with a line that says
 * so. Its notices go to stderr. Returns an exit code. */
int cli_open_device(const char *name, ptx_device **device);
int cli_open_device_with(const char *name, ptx_device_options *options, ptx_device **device);

#endif
