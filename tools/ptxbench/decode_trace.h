/* Where a token's time goes. */
#ifndef PTXGEN_TOOLS_DECODE_TRACE_H
#define PTXGEN_TOOLS_DECODE_TRACE_H

#include <ptxgen/decoder.h>

/* Writes the sequence's last token as a Chrome trace, with a track for each block, and prints the
 * time of each part of each phase on stderr. Returns an exit code. */
int decode_trace_write(ptx_sequence *sequence, const char *path);

#endif
