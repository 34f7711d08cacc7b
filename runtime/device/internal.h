/* What the files of the device interface share, and no backend needs. */
#ifndef PTXGEN_RUNTIME_DEVICE_INTERNAL_H
#define PTXGEN_RUNTIME_DEVICE_INTERNAL_H

#include "runtime/device/backend.h"

/* Gives back all the memory that a closing device still has. */
void ptx_release_allocations(ptx_device *device);

/* Reads a caller's launch, and holds it and its arguments against the kernel and the device. */
ptx_status ptx_launch_work(ptx_entry *entry, const ptx_launch *launch, const void *args,
                           size_t bytes, ptx_work *work);

/* Adds work to the capture that the stream is in. */
ptx_status ptx_capture_add(ptx_stream *stream, const ptx_work *work);
/* Makes `member` come after all that `source` does, in the capture that `source` is in. */
ptx_status ptx_capture_follow(ptx_capture_member *member, const ptx_capture_member *source);
void ptx_capture_leave(ptx_capture_member *member);
/* Fails if `member` is in a capture, and spoils that. */
ptx_status ptx_capture_forbid_wait(ptx_capture_member *member);

#endif
