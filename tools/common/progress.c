#include "tools/common/progress.h"

#include <stdio.h>
#include <unistd.h>

progress_bar progress_start(const char *label)
{
    return (progress_bar){.label = label, .on_terminal = isatty(STDERR_FILENO), .percent = -1};
}

void progress_show(void *bar, uint64_t done, uint64_t total)
{
    static const char full[] = "########################################";
    const int width = (int)sizeof full - 1;
    progress_bar *shown = bar;
    int percent = done < total ? (int)(100.0 * (double)done / (double)total) : 100;
    if (!shown->on_terminal || percent == shown->percent)
        return;
    shown->percent = percent;
    (void)fprintf(stderr, "\r%s [%-*.*s] %3d%%", shown->label, width, percent * width / 100, full,
                  percent);
}

void progress_end(progress_bar *bar)
{
    if (bar->percent >= 0)
        (void)fputs("\r\033[K", stderr);
    bar->percent = -1;
}
