#include "tests/support/mixer.h"

#include "tests/support/kernels.h"

enum { THREADS = 64 };

mixer mixer_open(ptx_device *device)
{
    ptx_module *m = ptx_module_new(ptx_device_get_info(device)->target);
    ptx_fn *k = ptx_kernel(m, "mix", "u32 *x, u32 *y, u32 *a, u32 *b, u32 n");
    ptx_val i = ptx_mad(ptx_sreg(k, PTX_CTAID_X), THREADS, ptx_sreg(k, PTX_TID_X));
    ptx_return_if(k, ptx_ge(i, ptx_arg(k, "n")));
    ptx_val a = ptx_load(ptx_arg(k, "a"), i), b = ptx_load(ptx_arg(k, "b"), i);
    ptx_store(k, ptx_arg(k, "x"), i, ptx_add(ptx_mad(a, 3, b), 1));
    ptx_store(k, ptx_arg(k, "y"), i, ptx_xor(a, ptx_mul(b, 5)));
    mixer made = {.device = device};
    assert_ok(ptx_program_load_entry(device, test_text(m), NULL, &made.program, &made.entry));
    ptx_module_free(m);
    return made;
}

void mixer_add_node(const mixer *m, ptx_dag *dag, ptx_value x, ptx_value y, ptx_value a,
                    ptx_value b, ptx_dim n)
{
    const ptx_launch launch = test_launch(1, THREADS);
    ptx_dag_kernel(dag, m->entry, &launch);
    ptx_dag_grid(dag, 0, ptx_dim_op(dag, PTX_DIM_CEIL_DIV, n, ptx_dim_constant(dag, THREADS)));
    ptx_dag_writes(dag, x);
    ptx_dag_writes(dag, y);
    ptx_dag_reads(dag, a);
    ptx_dag_reads(dag, b);
    ptx_dag_passes(dag, n);
}

ptx_launcher *test_launcher(ptx_dag *dag)
{
    ptx_plan *plan;
    ptx_launcher *launcher;
    assert_ok(ptx_planner_plan(NULL, dag, &plan));
    assert_ok(ptx_launcher_new(plan, &launcher));
    ptx_plan_free(plan);
    ptx_dag_free(dag);
    return launcher;
}
