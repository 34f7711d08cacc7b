/* The kernels of row-sparse Adam, which has one second moment a row and no first moment.
 *
 * State: `table` bf16 [table_rows, dim]; `moment` f32, `last_event` i32 and `claim` i32, one a row;
 * `history` f32, the beta2 of each event from 1 on. An event brings entries: entry e is the row
 * number rows[e] and the gradient grad[e], of `dim` elements. A row with summed gradient g becomes,
 * in f32:
 *
 *     v = moment, times history[e] for each e from last_event + 1 to event - 1, in that order
 *     v = v * beta2 + (sum(g * g) / dim) * sq_mul
 *     u = (g * grad_mul / (sqrt(v) + eps)) * step_size
 *     u += p * decay, where u * p > 0
 *     p -= u, rounded to nearest; moment = v; last_event = event
 *
 * Every kernel skips a row number that is out of range, and takes arrays that are aligned only to
 * their elements. Most programs want row_table.h, which runs a whole event. */
#ifndef PTXGEN_ADAM_SPEC_H
#define PTXGEN_ADAM_SPEC_H

#include "spec.h"

PTX_BEGIN_DECLS

enum { PTX_ADAM_MAX_DIM = 1 << 24, PTX_ADAM_MAX_ENTRIES = 1 << 28 };

typedef enum ptx_grad_type { PTX_GRAD_BF16 = 0, PTX_GRAD_F16 = 1, PTX_GRAD_F32 = 2 } ptx_grad_type;

typedef struct ptx_adam_spec {
    size_t size;
    uint32_t dim;        /* 1 to PTX_ADAM_MAX_DIM; default 768 */
    uint32_t row_bits;   /* 32 (default) or 64: row numbers are i32 or i64 */
    uint32_t grad_type;  /* a ptx_grad_type; default PTX_GRAD_BF16 */
    uint32_t stochastic; /* 1: weights round at random; for ptx_emit_row_event alone */
    uint32_t paired;     /* 1: `moment` and `last_event` have row r at index 2 * r */
    uint32_t reserved;
} ptx_adam_spec;

void ptx_adam_spec_init_sized(ptx_adam_spec *spec, size_t size);
#define ptx_adam_spec_init(spec) ptx_adam_spec_init_sized(spec, sizeof *(spec))

/* Each of these adds its kernel to m and returns it; a bad spec is an error of the module and gives
 * NULL. The kernels are right for any grid and any block, but adam_rows needs at least 32 threads
 * and traps with fewer. `entries`, `table_rows` and `event` are u32, the other scalars f32. */

/* claim_rows(rows, claim, entries, table_rows): claim[rows[e]] = e. Among repeats any may win. */
ptx_fn *ptx_emit_claim_rows(ptx_module *m, const ptx_adam_spec *spec);

/* merge_rows(grad, rows, claim, entries, table_rows): adds, in place, the gradient of each entry
 * that lost its claim to that of the winner. The additions are atomic, so they come in any order
 * and each rounds to the gradient's type. */
ptx_fn *ptx_emit_merge_rows(ptx_module *m, const ptx_adam_spec *spec);

/* adam_rows(table, moment, last_event, history, grad, rows, claim, entries, table_rows, event,
 * beta2, eps, step_size, decay, grad_mul, sq_mul): the entry that holds a row's claim updates it
 * from the gradient at its own index. The caller fills `history`. */
ptx_fn *ptx_emit_adam_rows(ptx_module *m, const ptx_adam_spec *spec);

/* bring_rows_current(moment, last_event, history, rows, entries, table_rows, event): replays the
 * decay through `event` itself and stamps the rows, which must not repeat. A row that is current
 * is left alone. */
ptx_fn *ptx_emit_bring_rows_current(ptx_module *m, const ptx_adam_spec *spec);

/* gather_rows(out, table, rows, entries, table_rows): out[e] = table[rows[e]], or zeros. */
ptx_fn *ptx_emit_gather_rows(ptx_module *m, const ptx_adam_spec *spec);

/* Adds the kernels of row_table.h's event, whose names and parameters are private to it. */
void ptx_emit_row_event(ptx_module *m, const ptx_adam_spec *spec);

PTX_END_DECLS

#endif
