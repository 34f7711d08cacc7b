/* Checks of skeletons and their offsets, whose messages name no call. */
#ifndef PTXGEN_RUNTIME_WIRE_SKELETON_H
#define PTXGEN_RUNTIME_WIRE_SKELETON_H

#include <ptxgen/exchange.h>

/* The buckets + 1 offsets start at 0 and never fall. */
ptx_status ptx_check_offsets(const uint64_t *offsets, uint64_t buckets);

/* Reads a caller's skeleton, of any version, and checks it as ptx_skeleton_check does. */
ptx_status ptx_read_skeleton(const ptx_skeleton *given, uint64_t width, ptx_skeleton *skeleton);

#endif
