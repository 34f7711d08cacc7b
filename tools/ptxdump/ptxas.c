#include "tools/ptxdump/ptxas.h"

#include <fcntl.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>

#include "tools/common/cli.h"
#include "tools/common/file.h"
#include "tools/common/memory.h"

extern char **environ;

enum { INPUT, OUTPUT, LOG, FILES };

static char *assemble(char paths[FILES][FILE_PATH_BYTES], const char *target)
{
    char *const arguments[] = {"ptxas",      "-v", "-arch",       (char *)target,
                               paths[INPUT], "-o", paths[OUTPUT], NULL};
    posix_spawn_file_actions_t actions;
    pid_t child;
    int status = 1;
    char *log = NULL;
    if (posix_spawn_file_actions_init(&actions))
        return NULL;
    const bool has_run = !posix_spawn_file_actions_addopen(&actions, 2, paths[LOG], O_WRONLY, 0) &&
                         !posix_spawn_file_actions_adddup2(&actions, 2, 1) &&
                         !posix_spawnp(&child, "ptxas", &actions, NULL, arguments, environ) &&
                         waitpid(child, &status, 0) == child;
    posix_spawn_file_actions_destroy(&actions);
    if (!has_run || file_read(paths[LOG], 1 << 28, &log, NULL) != CLI_OK || status == 0)
        return log;
    cli_note("ptxas refuses it: %.*s", (int)strcspn(log, "\n"), log);
    free(log);
    return NULL;
}

char *ptxas_log(const char *text, const char *target)
{
    char paths[FILES][FILE_PATH_BYTES];
    int made = 0;
    while (made < FILES && file_temporary(paths[made]) == CLI_OK)
        made++;
    char *log = made == FILES && file_write(paths[INPUT], text, strlen(text)) == CLI_OK
                    ? assemble(paths, target)
                    : NULL;
    while (made--)
        (void)remove(paths[made]);
    return log;
}

bool ptxas_usage(const char *log, const char *kernel, kernel_usage *usage)
{
    byte_buffer heading = {0};
    buffer_print(&heading, "Function properties for %s\n", kernel);
    const char *part = log ? strstr(log, heading.bytes) : NULL;
    free(heading.bytes);
    const char *frame = part ? strstr(part, "stack frame, ") : NULL,
               *used = part ? strstr(part, "Used ") : NULL;
    if (!frame || !used)
        return false;
    *usage = (kernel_usage){(uint32_t)strtoul(used + strlen("Used "), NULL, 10),
                            (uint32_t)strtoul(frame + strlen("stack frame, "), NULL, 10)};
    return true;
}
