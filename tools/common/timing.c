#include "tools/common/timing.h"

#include <stdlib.h>
#include <time.h>

double timing_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

static int compare_samples(const void *left, const void *right)
{
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

timing_summary timing_summarise(double *samples, size_t count)
{
    qsort(samples, count, sizeof *samples, compare_samples);
    size_t outer = count / 10;
    double median = (samples[(count - 1) / 2] + samples[count / 2]) / 2;
    double range = samples[count - 1 - outer] - samples[outer];
    return (timing_summary){.median = median,
                            .spread = median > 0 ? range / median : 0,
                            .least = samples[0],
                            .most = samples[count - 1]};
}
