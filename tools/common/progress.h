/* A progress bar on stderr. It shows only on a terminal. */
#ifndef PTXGEN_TOOLS_PROGRESS_H
#define PTXGEN_TOOLS_PROGRESS_H

#include <stdbool.h>
#include <stdint.h>

typedef struct progress_bar {
    const char *label;
    bool on_terminal;
    int percent; /* as last drawn, or -1 */
} progress_bar;

progress_bar progress_start(const char *label);

/* `bar` is a progress_bar; it is untyped so that the function can serve as a callback. */
void progress_show(void *bar, uint64_t done, uint64_t total);

/* Takes the bar off the screen. */
void progress_end(progress_bar *bar);

#endif
