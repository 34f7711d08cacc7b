/* The bound of a wait, and where it comes from. */
#ifndef PTXGEN_RUNTIME_WIRE_DEADLINE_H
#define PTXGEN_RUNTIME_WIRE_DEADLINE_H

#include <ptxgen/wire.h>

typedef struct wire_deadline {
    double start, seconds;
} wire_deadline;

wire_deadline ptx_deadline_after(double seconds);
double ptx_deadline_elapsed(const wire_deadline *deadline);
bool ptx_deadline_passed(const wire_deadline *deadline);

/* Rests between two looks at something that rings no bell: by yielding at first, and then for a
 * small share of the time waited so far. */
void ptx_deadline_rest(const wire_deadline *deadline);

/* Reads a caller's options. In `options` the timeout is then the bound in force, and `notice` is
 * never NULL. */
ptx_status ptx_wire_read_options(ptx_device *device, const ptx_wire_options *given,
                                 ptx_wire_options *options);

/* Makes `seconds` the timeout if it is positive and finite; else says so in a notice. */
void ptx_wire_offer_timeout(ptx_wire_options *options, double seconds);

#endif
