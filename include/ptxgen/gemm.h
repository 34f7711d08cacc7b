/* Matrix products whose bits depend on the operands alone: not on the route, the batch size, the
 * alignment, or the calls that came before.
 *
 *     ptx_gemm *gemm;
 *     ptx_gemm_new(device, NULL, &gemm);
 *
 *     ptx_gemm_call call;
 *     ptx_gemm_call_init(&call);
 *     call.type = PTX_GEMM_BF16;
 *     call.layout = PTX_GEMM_NT;
 *     call.m = tokens, call.n = outputs, call.k = inputs;
 *     call.a = activations, call.b = weights, call.c = result;
 *     ptx_gemm_run(gemm, &call, stream, NULL);
 *
 * Each type has one portable reference kernel. A faster one serves a call once the prover (route.h)
 * has seen it match the reference on this device. So the first call with a new key, which is all of
 * a call but its addresses and scalars, compiles, borrows memory and waits for the stream. Later
 * calls only launch. One thread at a time may use a handle. docs/gemm.md has more. */
#ifndef PTXGEN_GEMM_H
#define PTXGEN_GEMM_H

#include "gemm_spec.h"
#include "route.h"

PTX_BEGIN_DECLS

typedef struct ptx_gemm ptx_gemm;

typedef struct ptx_gemm_options {
    size_t size;
    ptx_prover *prover;      /* the caller's, to share a ledger; NULL for one of the handle's own */
    uint32_t tune;           /* 1: every new key is tuned, as by ptx_gemm_tune */
    uint32_t builtin_routes; /* default 1; with 0 the only candidates are those that are added */
} ptx_gemm_options;

void ptx_gemm_options_init_sized(ptx_gemm_options *options, size_t size);
#define ptx_gemm_options_init(options) ptx_gemm_options_init_sized(options, sizeof *(options))

/* `options` may be NULL. The device, of sm_80 or later, must outlive the handle, and the handle
 * every graph that holds one of its launches. */
ptx_status ptx_gemm_new(ptx_device *device, const ptx_gemm_options *options, ptx_gemm **gemm);
void ptx_gemm_free(ptx_gemm *gemm);

/* The prover in use, for its ledger. */
ptx_prover *ptx_gemm_prover(ptx_gemm *gemm);

/* C = alpha * op(A) * op(B) + beta * C + bias, summed in f32. Matrices are row-major, and need only
 * their elements' alignment; the fastest routes want addresses and rows aligned to 16 bytes.
 * C must not overlap the others. */
typedef struct ptx_gemm_call {
    size_t size;
    uint32_t type;          /* a ptx_gemm_type: that of A and B. Default f32 */
    uint32_t layout;        /* a ptx_gemm_layout. Default NN */
    uint64_t m, n, k;       /* each below 2^31; any may be 0 */
    ptx_devptr a, b, c;     /* C is m x n */
    ptx_devptr bias;        /* n elements of C's type, added to every row; 0 for none */
    uint64_t lda, ldb, ldc; /* elements from one stored row to the next; 0 for no gap */
    float alpha;            /* default 1 */
    float beta;             /* default 0, with which C is not read */
    uint32_t f32_output;    /* 1: C is f32, whatever A and B are */
    uint32_t reserved;
} ptx_gemm_call;

void ptx_gemm_call_init_sized(ptx_gemm_call *call, size_t size);
#define ptx_gemm_call_init(call) ptx_gemm_call_init_sized(call, sizeof *(call))

/* The route that serves a call. The handle owns it until its next call; later versions add fields
 * at the end. */
typedef struct ptx_gemm_choice {
    size_t size;
    const char *route; /* "wgmma_128x256_w8x1_s4_c2x1"; lasts as long as the handle */
    ptx_admission admission;
    /* What ptx_launch_kernel takes to do the call. The arguments hold the call's addresses; the
     * entry lasts as long as the handle. It is NULL if C is empty or the route is the caller's. */
    ptx_entry *entry;
    const ptx_launch *launch;
    const void *args;
    size_t arg_bytes;
} ptx_gemm_choice;

/* Queues the product. While the stream is being captured nothing is proved, and the reference
 * serves a key that is new: prepare it beforehand for speed. `choice` may be NULL. */
ptx_status ptx_gemm_run(ptx_gemm *gemm, const ptx_gemm_call *call, ptx_stream *stream,
                        const ptx_gemm_choice **choice);

/* All of ptx_gemm_run but the launch, which a plan or a graph can take from `choice`. The matrices
 * must exist, may hold anything, and are left alone. */
ptx_status ptx_gemm_prepare(ptx_gemm *gemm, const ptx_gemm_call *call, ptx_stream *stream,
                            const ptx_gemm_choice **choice);

/* As ptx_gemm_prepare, but it proves and times every candidate, and keeps the fastest for this key.
 */
ptx_status ptx_gemm_tune(ptx_gemm *gemm, const ptx_gemm_call *call, ptx_stream *stream,
                         const ptx_gemm_choice **choice);

/* ---- Candidates of your own: they are tried before the built-in ones, in the order added ---- */

/* An emitted kernel with the spec's engine and tiling, for the calls that it can serve. The type,
 * layout, alignment and epilogue come from each call. */
ptx_status ptx_gemm_add_kernel(ptx_gemm *gemm, const ptx_gemm_spec *spec);

/* Any launch. The route and its name are copied. It refuses a call by returning an error. */
ptx_status ptx_gemm_add_route(ptx_gemm *gemm, const ptx_route *route);

/* For such a route: the product that `route_call` asks for, with the addresses that it must use and
 * no leading dimension left at 0. */
ptx_status ptx_gemm_call_of_sized(const ptx_route_call *route_call, ptx_gemm_call *call,
                                  size_t size);
#define ptx_gemm_call_of(route_call, call) ptx_gemm_call_of_sized(route_call, call, sizeof *(call))

PTX_END_DECLS

#endif
