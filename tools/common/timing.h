/* The host's clock, and the median and spread of repeated measurements. */
#ifndef PTXGEN_TOOLS_TIMING_H
#define PTXGEN_TOOLS_TIMING_H

#include <stddef.h>

typedef struct timing_summary {
    double median;
    double spread; /* (largest - smallest) / median, less the outer tenths of many samples */
    double least, most;
} timing_summary;

/* Seconds on a monotonic clock. */
double timing_now(void);

/* Sorts the samples, of which there is at least one. */
timing_summary timing_summarise(double *samples, size_t count);

#endif
