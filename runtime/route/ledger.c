/* The ledger: one verdict for each candidate and key. */
#include <stdio.h>
#include <string.h>

#include "runtime/route/prover.h"

static const ptx_verdict default_verdict = {.size = sizeof default_verdict, .reason = ""};

const char *ptx_admission_name(ptx_admission admission)
{
    return (unsigned)admission <= PTX_ROUTE_PROVED
               ? (const char *[]){"declined", "reference", "measured", "proved here"}[admission]
               : "?";
}

void ptx_verdict_init_sized(ptx_verdict *verdict, size_t size)
{
    ptx_write_struct(verdict, size, &default_verdict, sizeof default_verdict);
}

static verdict_key key_of(const char *candidate, const ptx_route_key *key)
{
    verdict_key whole = {.key = *key};
    (void)snprintf(whole.candidate, sizeof whole.candidate, "%s", candidate);
    return whole;
}

verdict *ptx_ledger_find(const ptx_prover *prover, const char *candidate, const ptx_route_key *key)
{
    const verdict_key whole = key_of(candidate, key);
    return ptx_table_find(&prover->ledger, &whole);
}

ptx_status ptx_ledger_put(ptx_prover *prover, const char *candidate, const ptx_route_key *key,
                          ptx_admission admission, const char *reason, verdict **put)
{
    verdict made = {key_of(candidate, key), .admission = admission};
    (void)snprintf(made.reason, sizeof made.reason, "%s", reason);
    *put = ptx_table_find(&prover->ledger, &made.of);
    if (!*put)
        PTX_TRY(ptx_table_add(&prover->ledger, &made.of, sizeof made, put));
    **put = made;
    prover->revision++;
    return PTX_OK;
}

size_t ptx_ledger_count(const ptx_prover *prover)
{
    return prover ? prover->ledger.count : 0;
}

uint64_t ptx_ledger_revision(const ptx_prover *prover)
{
    return prover ? prover->revision : 0;
}

ptx_status ptx_ledger_get(const ptx_prover *prover, size_t index, ptx_verdict *verdict)
{
    ptx_verdict whole;
    PTX_NEED(verdict);
    PTX_TRY(ptx_read_struct(__func__, &whole, sizeof whole, verdict));
    if (index >= ptx_ledger_count(prover))
        return PTX_FAIL(PTX_ERR_INVALID, "%s: the ledger has %zu verdicts, and none at %zu",
                        __func__, ptx_ledger_count(prover), index);
    const struct verdict *found = prover->ledger.records[index];
    whole = (ptx_verdict){sizeof whole,     found->of.candidate, found->of.key,
                          found->admission, found->reason,       found->seconds};
    ptx_write_struct(verdict, verdict->size, &whole, sizeof whole);
    return PTX_OK;
}

ptx_status ptx_ledger_record(ptx_prover *prover, const ptx_verdict *verdict)
{
    ptx_verdict given = default_verdict;
    struct verdict *put;
    PTX_NEED(prover);
    PTX_NEED(verdict);
    PTX_TRY(ptx_read_struct(__func__, &given, sizeof given, verdict));
    if (!given.candidate || strlen(given.candidate) >= NAME_BYTES ||
        (unsigned)given.admission > PTX_ROUTE_PROVED)
        return PTX_FAIL(
            PTX_ERR_INVALID,
            "%s: a verdict needs an admission, and a candidate's name of under %d bytes", __func__,
            NAME_BYTES);
    PTX_TRY(ptx_blame(__func__, ptx_ledger_put(prover, given.candidate, &given.key, given.admission,
                                               given.reason ? given.reason : "", &put)));
    put->seconds = given.seconds;
    return PTX_OK;
}
