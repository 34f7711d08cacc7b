/* What ptxas makes of a kernel. */
#ifndef PTXGEN_TOOLS_PTXDUMP_PTXAS_H
#define PTXGEN_TOOLS_PTXDUMP_PTXAS_H

#include <ptxgen/base.h>

/* What `ptxas -v` says of the text, from malloc. NULL if there is no ptxas on the PATH, or, with a
 * note, if it refuses. */
char *ptxas_log(const char *text, const char *target);

typedef struct kernel_usage {
    uint32_t registers, spilled_bytes;
} kernel_usage;

/* Reads such a log, which may be NULL. False if it does not name the kernel. */
bool ptxas_usage(const char *log, const char *kernel, kernel_usage *usage);

#endif
