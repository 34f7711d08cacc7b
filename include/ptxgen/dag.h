/* A graph of kernels and transfers, for plan.h to plan and run.
 *
 *     ptx_dag *dag = ptx_dag_new();
 *     ptx_dim n = ptx_dim_variable(dag, "n", 1 << 20);
 *     ptx_dim blocks = ptx_dim_op(dag, PTX_DIM_CEIL_DIV, n, ptx_dim_constant(dag, 256));
 *     ptx_value a = ptx_dag_leaf(dag, "a", device, n, 4);
 *     ptx_value twice = ptx_dag_value(dag, "twice", n, 4);
 *     ptx_dag_kernel(dag, vector_add, &launch);
 *     ptx_dag_grid(dag, 0, blocks);
 *     ptx_dag_writes(dag, twice);
 *     ptx_dag_reads(dag, a);
 *     ptx_dag_reads(dag, a);
 *     ptx_dag_passes(dag, n);
 *     ptx_dag_want(dag, twice);
 *
 * A pool is a device, or PTX_HOST. Nodes can be added in any order. Errors stick: a bad call
 * returns 0, later calls do nothing, and planning reports the first error. A NULL graph counts as
 * one that ran out of memory. Names are copied, and serve only messages and printing. */
#ifndef PTXGEN_DAG_H
#define PTXGEN_DAG_H

#include "device.h"

PTX_BEGIN_DECLS

typedef struct ptx_dag ptx_dag;
typedef uint32_t ptx_dim;   /* an expression, evaluated at each run */
typedef uint32_t ptx_value; /* a buffer's contents, which one node produces */

#define PTX_HOST ((ptx_device *)0)

ptx_dag *ptx_dag_new(void);
void ptx_dag_free(ptx_dag *dag);

/* ---- Expressions, in 64-bit integers ---- */

ptx_dim ptx_dim_constant(ptx_dag *dag, int64_t value);
/* It can be given any value from 0 to `most`. */
ptx_dim ptx_dim_variable(ptx_dag *dag, const char *name, int64_t most);
/* A variable that is no integer: an f32 or an f64, as the kernel's parameter is. It can only be
 * passed. */
ptx_dim ptx_dim_real(ptx_dag *dag, const char *name);

typedef enum ptx_dim_operation {
    PTX_DIM_ADD = 0,
    PTX_DIM_SUB = 1,
    PTX_DIM_MUL = 2,
    PTX_DIM_DIV = 3, /* towards zero, as in C; so is REM */
    PTX_DIM_CEIL_DIV = 4,
    PTX_DIM_REM = 5,
    PTX_DIM_MIN = 6,
    PTX_DIM_MAX = 7
} ptx_dim_operation;

ptx_dim ptx_dim_op(ptx_dag *dag, ptx_dim_operation op, ptx_dim a, ptx_dim b);
/* `a` as an integer of 8, 16, 32 or 64 bits. A value that does not fit is an overflow. */
ptx_dim ptx_dim_cast(ptx_dag *dag, ptx_dim a, unsigned bits, bool is_signed);

/* ---- Values, of `count` elements ---- */

/* Memory of the caller's, which is bound before a run. */
ptx_value ptx_dag_leaf(ptx_dag *dag, const char *name, ptx_device *pool, ptx_dim count,
                       uint32_t element_bytes);
/* For a node to write. It lies in the arena of that node's device, aligned to 256 bytes. */
ptx_value ptx_dag_value(ptx_dag *dag, const char *name, ptx_dim count, uint32_t element_bytes);
/* For a node to write in place of `old`, which is a leaf or such an assignment. It is the leaf's
 * own memory: the node finds the old contents there, and runs after their other readers. */
ptx_value ptx_dag_assign(ptx_dag *dag, const char *name, ptx_value old);
/* The same contents in a pool. A node that reads from another pool than its own needs none of
 * these: it gets a copy unasked. */
ptx_value ptx_dag_transfer(ptx_dag *dag, const char *name, ptx_value source, ptx_device *pool);

/* Gives the value's buffer one more element, where a kernel can park masked stores. A leaf must
 * then be bound to that much. */
void ptx_dag_spare(ptx_dag *dag, ptx_value value);
/* Keeps the value, to be read after a run. */
void ptx_dag_want(ptx_dag *dag, ptx_value value);

/* ---- Nodes ---- */

/* Begins a node. The calls after it give the arguments, one for each parameter and in their order.
 * The node is skipped in a run where its grid is empty, or all that it writes is. */
void ptx_dag_kernel(ptx_dag *dag, ptx_entry *entry, const ptx_launch *launch);

/* Queues work on the stream. Each argument is an address, an integer, or the bits of an f64. */
typedef ptx_status (*ptx_dag_fn)(void *user, ptx_stream *stream, const uint64_t *args);
/* Begins a node that chooses its launches as it runs, such as a matrix product. */
void ptx_dag_call(ptx_dag *dag, const char *name, ptx_device *device, ptx_dag_fn queue, void *user);

void ptx_dag_reads(ptx_dag *dag, ptx_value value);
void ptx_dag_writes(ptx_dag *dag, ptx_value value);
/* By value, with no buffer. An integer must fit the parameter, signed or not. */
void ptx_dag_passes(ptx_dag *dag, ptx_dim scalar);
void ptx_dag_passes_bytes(ptx_dag *dag, const void *data, size_t bytes);

/* In place of one axis of the launch's grid. */
void ptx_dag_grid(ptx_dag *dag, unsigned axis, ptx_dim blocks);
/* The node never overlaps another such node: for kernels that share state which the graph does not
 * show, such as a module's globals. A cooperative launch is one unasked. */
void ptx_dag_exclusive(ptx_dag *dag);

PTX_END_DECLS

#endif
