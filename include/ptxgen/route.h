/* The route prover: a faster kernel serves only where it has matched the reference, bit for bit.
 *
 * A route is any launch into an output: an emitted kernel, PTX from elsewhere, or CUDA C through
 * NVRTC. An operation has one reference route and any number of candidates. The first call with
 * a new key runs a candidate and the reference on copies of the output, with the call's operands
 * and with seeded random ones, and compares every word on the device. The verdict goes into a
 * ledger and holds for the life of the prover.
 *
 * The proof is by samples. It finds another order of summation, another rounding or a missed
 * tile; it cannot exclude a difference that only rare operands show. docs/routes.md has more.
 *
 * One thread at a time may use a prover. */
#ifndef PTXGEN_ROUTE_H
#define PTXGEN_ROUTE_H

#include "device.h"

PTX_BEGIN_DECLS

/* ---- The wave guard ------------------------------------------------------------------------ */

/* waves = ceil(ceil(rows / tile_rows) * ceil(cols / tile_cols) / (sms * max(resident, 1))), where
 * `resident` blocks fit on one SM. An empty output has 0. Returns false, with *waves untouched,
 * when there is no answer: a tile side or `sms` is zero, or the count of tiles overflows. */
bool ptx_wave_count(uint64_t rows, uint64_t cols, uint32_t tile_rows, uint32_t tile_cols,
                    uint32_t resident, uint32_t sms, uint64_t *waves);

/* How a route covers its output. */
typedef struct ptx_tiling {
    uint32_t rows, cols; /* the part of the output that one block computes at a time */
    uint32_t resident;   /* blocks on one SM at once */
} ptx_tiling;

/* False if the candidate takes more waves than the reference with a tile of no smaller area, or
 * if either count has no answer. */
bool ptx_wave_guard_admits(uint64_t rows, uint64_t cols, const ptx_tiling *candidate,
                           const ptx_tiling *reference, uint32_t sms);

/* ---- Calls and routes ---------------------------------------------------------------------- */

enum { PTX_ROUTE_NAME_BYTES = 32, PTX_ROUTE_DIMS = 4, PTX_ROUTE_TRAITS = 8, PTX_ROUTE_INPUTS = 8 };

/* All that picks a code path. With a candidate's name, it is the key of one verdict. Keys are
 * compared as bytes: start from zeros. */
typedef struct ptx_route_key {
    char operation[PTX_ROUTE_NAME_BYTES]; /* "gemm_nt"; it stands for the reference too */
    char type[PTX_ROUTE_NAME_BYTES];      /* "bf16" */
    uint64_t dims[PTX_ROUTE_DIMS];        /* exact; the first two are the output's rows, columns */
    uint64_t traits[PTX_ROUTE_TRAITS];    /* strides, alignment, epilogue: as the operation likes */
} ptx_route_key;

/* What a buffer holds, so that the prover can make up others like it. */
typedef enum ptx_route_data {
    PTX_DATA_OPAQUE = 0, /* an input such as indices: never made up. An output: any bits */
    PTX_DATA_F32 = 1,
    PTX_DATA_F16 = 2,
    PTX_DATA_BF16 = 3,
    PTX_DATA_BITS = 4 /* every pattern of bits is valid, as in integers */
} ptx_route_data;

typedef struct ptx_route_buffer {
    uint64_t address; /* on the device */
    uint64_t bytes;   /* from the first element to the end of the last, gaps included */
    ptx_route_data data;
} ptx_route_buffer;

typedef struct ptx_route_call {
    size_t size;
    ptx_route_key key;
    ptx_route_buffer output;                   /* it may be read too */
    ptx_route_buffer inputs[PTX_ROUTE_INPUTS]; /* unused ones have no bytes */
    const void *context;                       /* the rest of the call, for its routes */
    ptx_stream *stream;
} ptx_route_call;

void ptx_route_call_init_sized(ptx_route_call *call, size_t size);
#define ptx_route_call_init(call) ptx_route_call_init_sized(call, sizeof *(call))

/* Enqueues the call on its stream. It must take every address from `call`, never from the context:
 * in a proof they are those of stand-ins, which keep the real ones' alignment to 256 bytes. A
 * failure other than PTX_ERR_FAULT counts as a refusal, with ptx_status_message() as the reason. */
typedef ptx_status (*ptx_route_fn)(void *user, const ptx_route_call *call);

typedef struct ptx_route {
    size_t size;
    const char *name; /* unique among the operation's routes */
    ptx_route_fn launch;
    void *user;
    ptx_tiling tiling; /* for the wave guard; 1 x 1 by default */
    /* The route's record: the card on which its speed was measured, or zeros. */
    uint32_t measured_capability; /* 90 for compute capability 9.0 */
    uint32_t measured_sms;
} ptx_route;

void ptx_route_init_sized(ptx_route *route, size_t size);
#define ptx_route_init(route) ptx_route_init_sized(route, sizeof *(route))

/* ---- The prover ---------------------------------------------------------------------------- */

typedef struct ptx_prover ptx_prover;

typedef struct ptx_prover_options {
    size_t size;
    uint64_t seed;        /* of the random operands */
    ptx_notice_fn notice; /* told once why a candidate was declined for a key */
    void *notice_user;
} ptx_prover_options;

void ptx_prover_options_init_sized(ptx_prover_options *options, size_t size);
#define ptx_prover_options_init(options) ptx_prover_options_init_sized(options, sizeof *(options))

/* `options` may be NULL. The device must outlive the prover. */
ptx_status ptx_prover_new(ptx_device *device, const ptx_prover_options *options,
                          ptx_prover **prover);
void ptx_prover_free(ptx_prover *prover);

/* On what ground a route serves. */
typedef enum ptx_admission {
    PTX_ROUTE_DECLINED = 0,  /* on none: only in the ledger */
    PTX_ROUTE_REFERENCE = 1, /* it is the reference */
    PTX_ROUTE_MEASURED = 2,  /* proved here; its record or a tuning run names this kind of card */
    PTX_ROUTE_PROVED = 3     /* proved here; its speed is known only from another card */
} ptx_admission;

/* "declined", "reference", "measured" or "proved here". */
const char *ptx_admission_name(ptx_admission admission);

/* Picks the route for `call`. routes[0] is the reference and the rest are candidates, best first.
 * The choice is the winner of a tuning run, else the first candidate that is admitted, else the
 * reference. *chosen gets its index and *admission the ground; either may be NULL.
 *
 * A candidate with no verdict is judged now. That waits for the stream, borrows device memory for
 * two outputs and the inputs, and leaves the real output alone. While the stream is being captured
 * nothing is proved or recorded, and such a candidate is passed over. */
ptx_status ptx_prover_choose(ptx_prover *prover, const ptx_route_call *call,
                             const ptx_route *const *routes, size_t count, size_t *chosen,
                             ptx_admission *admission);

/* ptx_prover_choose, then the chosen route's launch. */
ptx_status ptx_prover_run(ptx_prover *prover, const ptx_route_call *call,
                          const ptx_route *const *routes, size_t count, size_t *chosen,
                          ptx_admission *admission);

/* Proves every candidate, with no wave guard, times the admitted ones and the reference on random
 * operands, and keeps the fastest for this key. The real output is left alone. Fails under capture.
 */
ptx_status ptx_prover_tune(ptx_prover *prover, const ptx_route_call *call,
                           const ptx_route *const *routes, size_t count, size_t *chosen,
                           ptx_admission *admission);

/* ---- The ledger ---------------------------------------------------------------------------- */

typedef struct ptx_verdict {
    size_t size;
    const char *candidate;
    ptx_route_key key;
    ptx_admission admission;
    const char *reason; /* why it was declined; else "" */
    double seconds;     /* of one launch in a tuning run; else 0 */
} ptx_verdict;

void ptx_verdict_init_sized(ptx_verdict *verdict, size_t size);
#define ptx_verdict_init(verdict) ptx_verdict_init_sized(verdict, sizeof *(verdict))

/* Lists the verdicts, in the order of their first recording. `verdict` must have had its _init
 * call. Its strings last until that verdict is replaced. */
size_t ptx_ledger_count(const ptx_prover *prover);
ptx_status ptx_ledger_get(const ptx_prover *prover, size_t index, ptx_verdict *verdict);

/* Records a verdict on the caller's word, in place of any for the same candidate and key: to ban a
 * route, or to restore a ledger that was listed on the same card and driver. Strings are copied. */
ptx_status ptx_ledger_record(ptx_prover *prover, const ptx_verdict *verdict);

/* Changes whenever a choice for the key might: a caller that caches choices watches it. */
uint64_t ptx_ledger_revision(const ptx_prover *prover);

PTX_END_DECLS

#endif
