/* Raising and passing on a status, for every folder of the runtime. */
#ifndef PTXGEN_RUNTIME_STATUS_H
#define PTXGEN_RUNTIME_STATUS_H

#include <ptxgen/status.h>

/* Sets this thread's message. An argument may be ptx_status_message() itself, to add context. */
void ptx_set_message(const char *format, ...) PTX_PRINTF(1, 2);

/* `return PTX_FAIL(PTX_ERR_INVALID, "call: cause; mend")`. A macro, so that analysers see the
 * status that is returned. */
#define PTX_FAIL(status, ...) (ptx_set_message(__VA_ARGS__), (status))

/* Returns from the calling function if `call` fails. */
#define PTX_TRY(call)                                                                              \
    do {                                                                                           \
        ptx_status tried_ = (call);                                                                \
        if (tried_ != PTX_OK)                                                                      \
            return tried_;                                                                         \
    } while (0)

/* Reads a public struct, which starts with its size as a size_t, over the defaults in `into`.
 * A shorter one, from an older caller, leaves the later fields at their defaults; NULL leaves all.
 * A longer one is accepted if the fields that this library lacks are zero. */
ptx_status ptx_read_struct(const char *call, void *into, size_t into_size, const void *given);

#endif
