/* A wire's life and death, whatever its transport. */
#include "runtime/wire/wire.h"

#include <stdio.h>
#include <stdlib.h>

#include "runtime/wire/vote.h"

static void free_wire(ptx_wire *wire)
{
    for (size_t i = 0; i < WIRE_POSTS_IN_FLIGHT; i++)
        ptx_event_free(wire->posts[i].finished);
    ptx_event_free(wire->joined);
    pthread_mutex_destroy(&wire->dying);
    free(wire->letters.transfers);
    free(wire->ballots);
    free(wire->counts);
    free(wire);
}

static ptx_status equip(ptx_wire *wire)
{
    size_t both_ways = 2 * (size_t)wire->ranks;
    wire->counts = calloc(wire->ranks, sizeof *wire->counts);
    wire->ballots = calloc(both_ways, sizeof *wire->ballots);
    if (!wire->counts || !wire->ballots)
        return PTX_FAIL(PTX_ERR_NO_MEMORY, "no host memory for the wire");
    PTX_TRY(ptx_wire_group_reserve(&wire->letters, both_ways));
    for (size_t i = 0; i < WIRE_POSTS_IN_FLIGHT; i++)
        PTX_TRY(ptx_event_new(wire->device, false, &wire->posts[i].finished));
    return ptx_event_new(wire->device, false, &wire->joined);
}

ptx_status ptx_wire_new(ptx_device *device, uint32_t rank, uint32_t ranks,
                        const ptx_wire_options *options, ptx_wire **out)
{
    ptx_wire *wire = calloc(1, sizeof *wire);
    if (!wire)
        return PTX_FAIL(PTX_ERR_NO_MEMORY, "no host memory for the wire");
    wire->device = device;
    wire->rank = rank;
    wire->ranks = ranks;
    wire->options = *options;
    pthread_mutex_init(&wire->dying, NULL);
    ptx_status status = equip(wire);
    if (status == PTX_OK)
        *out = wire;
    else
        free_wire(wire);
    return status;
}

ptx_status ptx_wire_close(ptx_wire *wire)
{
    if (!wire)
        return PTX_OK;
    ptx_status status = PTX_OK;
    if (wire->transport) {
        (void)ptx_wire_await_posts(wire, wire->posted); /* a failure is kept as the cause */
        status = wire->transport->close(wire);
    }
    if (status == PTX_OK)
        status = ptx_wire_alive(wire);
    free_wire(wire);
    return ptx_blame(__func__, status);
}

uint32_t ptx_wire_rank(const ptx_wire *wire)
{
    return wire ? wire->rank : 0;
}

uint32_t ptx_wire_ranks(const ptx_wire *wire)
{
    return wire ? wire->ranks : 0;
}

ptx_device *ptx_wire_device(const ptx_wire *wire)
{
    return wire ? wire->device : NULL;
}

double ptx_wire_timeout(const ptx_wire *wire)
{
    return wire ? wire->options.timeout_s : 0;
}

void ptx_wire_set_timeout(ptx_wire *wire, double seconds)
{
    if (wire)
        ptx_wire_offer_timeout(&wire->options, seconds);
}

ptx_status ptx_wire_alive(const ptx_wire *wire)
{
    if (!wire)
        return PTX_FAIL(PTX_ERR_INVALID, "the wire is NULL");
    ptx_status fate = wire->fate;
    return fate == PTX_OK ? PTX_OK : PTX_FAIL(fate, "the wire is dead: %s", wire->cause);
}

/* The first death counts. A silent one is hidden from the peers. */
static void die(ptx_wire *wire, ptx_status fate, const char *cause, bool silent)
{
    pthread_mutex_lock(&wire->dying);
    if (wire->fate == PTX_OK) {
        (void)snprintf(wire->cause, sizeof wire->cause, "%s", cause);
        wire->fate = fate;
        wire->transport->died(wire, silent);
    }
    pthread_mutex_unlock(&wire->dying);
}

ptx_status ptx_wire_fatal(ptx_wire *wire, ptx_status status)
{
    if (status != PTX_OK)
        die(wire, status, ptx_status_message(), false);
    return status;
}

ptx_status ptx_wire_poll(ptx_wire *wire)
{
    PTX_TRY(ptx_wire_alive(wire));
    return wire->transport->poll ? ptx_wire_fatal(wire, wire->transport->poll(wire)) : PTX_OK;
}

ptx_status ptx_wire_check(ptx_wire *wire)
{
    return ptx_blame(__func__, ptx_wire_poll(wire));
}

void ptx_wire_abort(ptx_wire *wire)
{
    if (!wire)
        return;
    char cause[32];
    (void)snprintf(cause, sizeof cause, "rank %u was aborted", (unsigned)wire->rank);
    die(wire, PTX_ERR_ABORTED, cause, false);
}

ptx_status ptx_wire_inject(ptx_wire *wire, ptx_wire_fault fault, uint32_t skip)
{
    PTX_TRY(ptx_blame(__func__, ptx_wire_alive(wire)));
    if ((unsigned)fault > PTX_WIRE_FAULT_AT_WAIT)
        return PTX_FAIL(PTX_ERR_INVALID, "%s: %d is no ptx_wire_fault", __func__, (int)fault);
    wire->fault = fault;
    wire->fault_skip = skip;
    return PTX_OK;
}

ptx_status ptx_wire_reach(ptx_wire *wire, ptx_wire_fault point)
{
    PTX_TRY(ptx_wire_alive(wire));
    if (wire->fault != point || wire->fault_skip-- > 0)
        return PTX_OK;
    ptx_set_message("a fault was injected at a %s of rank %u",
                    point == PTX_WIRE_FAULT_AT_POST ? "post" : "wait", (unsigned)wire->rank);
    die(wire, PTX_ERR_ABORTED, ptx_status_message(), true);
    return PTX_ERR_ABORTED;
}
