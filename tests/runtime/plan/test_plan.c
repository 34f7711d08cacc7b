/* A plan's steps, its cache, and its errors. */
#include <stdlib.h>
#include <string.h>

#include "tests/support/kernels.h"
#include "tests/support/mixer.h"

enum { MOST = 64, BYTES = 4 * MOST };

static ptx_device *device;
static mixer mix;
static ptx_dag *dag;
static ptx_dim n;
static ptx_value a;

static void release_mixer(void)
{
    ptx_program_free(mix.program);
}

/* A new graph with the variable n and the leaf a. */
static void begin(bool is_on_host)
{
    if (!device) {
        mix = mixer_open(device = test_device());
        require(atexit(release_mixer) == 0);
    }
    dag = ptx_dag_new();
    n = ptx_dim_variable(dag, "n", MOST);
    a = ptx_dag_leaf(dag, "a", is_on_host ? PTX_HOST : device, n, 4);
}

static ptx_value value(const char *name)
{
    return ptx_dag_value(dag, name, n, 4);
}

static ptx_value node(ptx_value x, ptx_value left, ptx_value right)
{
    mixer_add_node(&mix, dag, x, value("unread"), left, right, n);
    return x;
}

/* A letter for each step: + and - with a value's first, Copy, Launch, and = for an alias. */
static void assert_steps(const char *wanted)
{
    ptx_plan *plan;
    char text[4000], got[200] = "", *end = got;
    assert_ok(ptx_planner_plan(NULL, dag, &plan));
    const size_t length = ptx_plan_text(plan, text, sizeof text);
    assert_int_equal(length, strlen(text));
    const char *line = text;
    for (size_t i = 0; i < ptx_plan_step_count(plan); i++, line = strchr(line, '\n') + 1) {
        *end++ = "+CL=-"[ptx_plan_step_at(plan, i)->action];
        if (ptx_plan_step_at(plan, i)->action != PTX_PLAN_LAUNCH)
            *end++ = line[12];
        *end++ = ' ';
    }
    assert_string_equal(got, wanted);
    ptx_plan_graphviz(plan, text, sizeof text);
    assert_contains(text, "shape=box, label=\"mix\"");
    ptx_plan_free(plan);
}

/* Runs the graph with a = {2}, and gives the wanted value, and then a. */
static void assert_result(ptx_value wanted, uint32_t result, uint32_t leaf, bool is_on_host)
{
    ptx_dag_want(dag, wanted);
    ptx_launcher *launcher = test_launcher(dag);
    uint32_t *host, got;
    ptx_devptr address;
    assert_ok(ptx_alloc_host(device, 4, (void **)&host, &address));
    *host = 2;
    assert_ok(ptx_launcher_bind(launcher, a, is_on_host ? PTX_HOST : device, address, 4));
    assert_ok(ptx_launcher_set(launcher, n, 1));
    assert_ok(ptx_launcher_run(launcher, ptx_device_stream(device)));
    assert_ok(ptx_launcher_output(launcher, wanted, &address, NULL));
    assert_ok(ptx_download(device, &got, address, 4));
    assert_int_equal(got, result);
    assert_int_equal(*host, leaf);
    ptx_free_host(device, host);
    ptx_launcher_free(launcher);
}

TEST(a_new_value_does_not_take_the_place_of_an_assigned_leaf)
{
    begin(false);
    const ptx_value b = node(ptx_dag_assign(dag, "b", a), a, a), c = node(value("c"), b, b),
                    sum = node(value("sum"), b, c);
    ptx_dag_want(dag, sum);
    assert_steps("=b +u L -u +c +u L -u +s +u L -u -c ");
    assert_result(sum, 3 * 9 + 37 + 1, 9, false);
}

TEST(an_unread_output_is_released_after_its_launch)
{
    begin(false);
    const ptx_value x = node(value("x"), a, a), y = node(value("y"), x, a),
                    z = node(value("z"), y, x);
    ptx_dag_want(dag, z);
    assert_steps("+x +u L -u +y +u L -u +z +u L -u -y -x ");
    assert_result(z, 3 * 30 + 9 + 1, 2, false);
}

TEST(readers_of_the_old_value_run_before_an_assignment)
{
    begin(false);
    node(ptx_dag_assign(dag, "b", a), a, a);
    assert_result(node(value("reader"), a, a), 9, 9, false);
}

TEST(chained_assignments_in_another_pool_share_one_copy)
{
    begin(true);
    const ptx_value b = node(ptx_dag_assign(dag, "b", a), a, a),
                    c = node(ptx_dag_assign(dag, "c", b), b, b);
    assert_steps("+a Ca =b +u L -u =c +u L -u Ca -a ");
    assert_result(node(value("d"), c, c), 149, 37, true);
}

static void assert_unplannable(const char *part)
{
    ptx_plan *plan;
    assert_int_not_equal(ptx_planner_plan(NULL, dag, &plan), PTX_OK);
    assert_contains(ptx_status_message(), part);
    ptx_dag_free(dag);
}

TEST(a_faulty_graph_is_refused_by_name)
{
    begin(false);
    const ptx_value egg = value("egg");
    node(egg, node(value("hen"), egg, a), a);
    assert_unplannable("cycle: node 0 (mix) must run before node 1 (mix), and that before node 0");
    begin(false);
    node(value("x"), node(ptx_dag_assign(dag, "b", a), a, a), a);
    assert_unplannable("cycle");
    begin(false);
    node(value("x"), value("ghost"), a);
    assert_unplannable("nothing produces ghost");
    begin(false);
    node(a, a, a);
    assert_unplannable("a is a leaf");
    begin(false);
    node(node(value("x"), a, a), a, a);
    assert_unplannable("x is produced twice");
    begin(false);
    node(value("x"), 99, a);
    assert_unplannable("99 is no value");
    begin(false);
    ptx_dag_kernel(dag, mix.entry, NULL);
    assert_unplannable("mix takes 5 arguments");
    begin(false);
    node(ptx_dag_value(dag, "huge",
                       ptx_dim_op(dag, PTX_DIM_MUL, n, ptx_dim_constant(dag, INT64_MAX)), 4),
         a, a);
    assert_unplannable("the size of huge, (n * 9223372036854775807), overflows");
}

/* With a bound to `bytes` and n set, the run is refused and a keeps its zeros. */
static void assert_unrunnable(ptx_dim size, int64_t value_of_n, uint64_t bytes, const char *part)
{
    const ptx_value b = node(ptx_dag_assign(dag, "b", a), a, a);
    mixer_add_node(&mix, dag, ptx_dag_value(dag, "x", size, 4), value("y"), b, b, n);
    ptx_launcher *launcher = test_launcher(dag);
    const ptx_devptr memory = test_upload(device, NULL, BYTES);
    assert_ok(ptx_launcher_bind(launcher, a, device, memory, bytes));
    (void)ptx_launcher_set(launcher, n, value_of_n);
    assert_fails(ptx_launcher_run(launcher, ptx_device_stream(device)), PTX_ERR_INVALID, part);
    uint32_t *got = test_download(device, memory, 4);
    assert_int_equal(*got, 0);
    free(got);
    ptx_free(device, memory);
    ptx_launcher_free(launcher);
}

TEST(a_faulty_binding_is_named_before_anything_runs)
{
    begin(false);
    assert_unrunnable(ptx_dim_op(dag, PTX_DIM_SUB, n, ptx_dim_constant(dag, 9)), 4, BYTES,
                      "x has a negative size: (n - 9) is -5");
    begin(false);
    assert_unrunnable(ptx_dim_op(dag, PTX_DIM_DIV, n, ptx_dim_op(dag, PTX_DIM_SUB, n, n)), 4, BYTES,
                      "(n / (n - n)) divides by zero");
    begin(false);
    assert_unrunnable(ptx_dim_cast(dag, ptx_dim_op(dag, PTX_DIM_MUL, n, n), 8, true), 12, BYTES,
                      "s8((n * n)) overflows");
    begin(false);
    ptx_dim_op(dag, PTX_DIM_ADD, n, ptx_dim_constant(dag, INT64_MAX));
    assert_unrunnable(n, 1, BYTES, "overflows");
    begin(false);
    assert_unrunnable(ptx_dim_variable(dag, "m", 5), 4, BYTES, "the variable m is not set");
    begin(false);
    assert_unrunnable(n, MOST + 1, BYTES, "the variable n is not set");
    begin(false);
    ptx_dag_spare(dag, a);
    assert_unrunnable(n, 4, 16, "the leaf a needs 5 elements");
    begin(false);
    ptx_dag_leaf(dag, "other", device, n, 1);
    assert_unrunnable(n, 4, 16, "the leaf other is not bound");
}

TEST(a_leaf_may_not_move_to_another_pool_or_share_what_is_assigned)
{
    begin(false);
    const ptx_value twin = ptx_dag_leaf(dag, "twin", device, n, 4);
    node(ptx_dag_assign(dag, "b", a), twin, twin);
    ptx_launcher *launcher = test_launcher(dag);
    assert_fails(ptx_launcher_set(launcher, n, MOST + 1), PTX_ERR_LIMIT, "n is 65");
    assert_ok(ptx_launcher_set(launcher, n, 4));
    assert_ok(ptx_launcher_bind(launcher, a, device, 4096, 16));
    assert_ok(ptx_launcher_bind(launcher, twin, device, 4108, 16));
    assert_fails(ptx_launcher_run(launcher, ptx_device_stream(device)), PTX_ERR_INVALID,
                 "shares memory with the leaf twin");
    assert_fails(ptx_launcher_bind(launcher, a, PTX_HOST, 8192, 16), PTX_ERR_INVALID,
                 "a was planned in");
    assert_fails(ptx_launcher_run(launcher, ptx_device_stream(device)), PTX_ERR_INVALID,
                 "the leaf a");
    ptx_launcher_free(launcher);
}

TEST(the_arena_holds_every_value_of_a_variable_and_a_spare_element)
{
    begin(false);
    const ptx_dim rest = ptx_dim_op(dag, PTX_DIM_SUB, ptx_dim_constant(dag, 1024), n);
    const ptx_value x = node(ptx_dag_value(dag, "x", rest, 4), a, a);
    ptx_dag_spare(dag, x);
    ptx_plan *plan;
    assert_ok(ptx_planner_plan(NULL, dag, &plan));
    assert_int_equal(ptx_plan_step_at(plan, 0)->bytes, 4100);
    assert_int_equal(ptx_plan_arena_bytes(plan, device), 4352 + BYTES);
    ptx_plan_free(plan);
    ptx_dag_free(dag);
}

TEST(a_plan_is_cached_by_the_graphs_structure)
{
    ptx_planner *planner;
    ptx_plan *plans[4];
    assert_ok(ptx_planner_new(NULL, &planner));
    for (int i = 0; i < 4; i++) {
        begin(false);
        const ptx_value x = node(value("x"), a, a);
        node(value("y"), i % 2 ? x : a, i % 2 ? a : x);
        assert_ok(ptx_planner_plan(planner, dag, &plans[i]));
        ptx_dag_free(dag);
    }
    ptx_planner_free(planner);
    require(plans[0] == plans[2] && plans[1] == plans[3] && plans[0] != plans[1]);
    for (int i = 0; i < 4; i++)
        ptx_plan_free(plans[i]);
}

static ptx_status note_arguments(void *user, ptx_stream *stream, const uint64_t *args)
{
    memcpy(user, args, 3 * sizeof *args);
    return ptx_fill32_async(stream, args[0], 7, args[1]);
}

TEST(variables_go_as_arguments_to_kernels_and_calls)
{
    begin(false);
    ptx_module *m = ptx_module_new(ptx_device_get_info(device)->target);
    ptx_fn *k = ptx_kernel(m, "scale", "u32 *y, u32 *x, f32 by, u16 plus");
    ptx_store(k, ptx_arg(k, "y"), 0,
              ptx_add(ptx_cvt(PTX_U32, ptx_mul(ptx_cvt(PTX_F32, ptx_load(ptx_arg(k, "x"), 0)),
                                               ptx_arg(k, "by"))),
                      ptx_cvt(PTX_U32, ptx_arg(k, "plus"))));
    ptx_program *program;
    ptx_entry *scale;
    assert_ok(ptx_program_load_entry(device, test_text(m), NULL, &program, &scale));
    uint64_t seen[3];
    const ptx_dim by = ptx_dim_real(dag, "by");
    const ptx_value sevens = value("sevens");
    ptx_dag_call(dag, "fill", device, note_arguments, seen);
    ptx_dag_writes(dag, sevens);
    ptx_dag_passes(dag, n);
    ptx_dag_passes(dag, by);
    ptx_dag_kernel(dag, scale, NULL);
    ptx_dag_writes(dag, ptx_dag_assign(dag, "b", a));
    ptx_dag_reads(dag, sevens);
    ptx_dag_passes(dag, by);
    ptx_dag_passes_bytes(dag, &(uint16_t){100}, 2);
    ptx_launcher *launcher = test_launcher(dag);
    const ptx_devptr memory = test_upload(device, NULL, BYTES);
    assert_ok(ptx_launcher_bind(launcher, a, device, memory, BYTES));
    assert_ok(ptx_launcher_set(launcher, n, 3));
    assert_ok(ptx_launcher_set_real(launcher, by, 2.5));
    assert_ok(ptx_launcher_run(launcher, ptx_device_stream(device)));
    uint32_t *got = test_download(device, memory, 4);
    assert_int_equal(*got, 117);
    assert_memory_equal(seen + 2, &(double){2.5}, 8);
    free(got);
    ptx_free(device, memory);
    ptx_launcher_free(launcher);
    ptx_program_free(program);
    ptx_module_free(m);
}

TEST(a_plan_runs_in_the_callers_capture_and_a_steady_run_allocates_nothing)
{
    begin(false);
    node(ptx_dag_assign(dag, "b", a), a, a);
    ptx_launcher *launcher = test_launcher(dag);
    ptx_stream *stream = ptx_device_stream(device);
    const ptx_devptr memory = test_upload(device, NULL, BYTES);
    ptx_graph *graph;
    assert_ok(ptx_launcher_bind(launcher, a, device, memory, BYTES));
    assert_ok(ptx_launcher_set(launcher, n, 1));
    assert_ok(ptx_capture_begin(stream));
    assert_ok(ptx_launcher_run(launcher, stream));
    assert_ok(ptx_capture_end(stream, &graph));
    assert_ok(ptx_graph_launch(graph, stream));
    assert_ok(ptx_graph_launch(graph, stream));
    assert_ok(ptx_launcher_run(launcher, stream));
    test_fail_allocation(0);
    assert_ok(ptx_launcher_set(launcher, n, 2));
    assert_ok(ptx_launcher_run(launcher, stream));
    require(test_fail_allocation(0) == 0 || !test_on_gpu()); /* the simulator allocates its grids */
    uint32_t *got = test_download(device, memory, 8);
    assert_memory_equal(got, ((uint32_t[]){85, 1}), 8);
    free(got);
    ptx_graph_free(graph);
    ptx_free(device, memory);
    ptx_launcher_free(launcher);
}

TEST(a_failed_allocation_at_any_step_leaks_nothing_and_leaves_the_plan_usable)
{
    ptx_memory_info before, after;
    void *host;
    ptx_devptr address;
    assert_ok(ptx_alloc_host(test_device(), 4, &host, &address));
    assert_ok(ptx_device_memory(test_device(), &before));
    for (size_t doomed = 1, made = SIZE_MAX; made >= doomed; doomed++) {
        ptx_planner *planner = NULL;
        ptx_plan *plan = NULL;
        ptx_launcher *launcher = NULL;
        begin(true);
        test_fail_allocation(doomed);
        const ptx_value x = node(value("x"), a, a),
                        y = ptx_dag_transfer(dag, "y", node(value("z"), x, a), PTX_HOST);
        ptx_dag_want(dag, y);
        ptx_status status = ptx_planner_new(NULL, &planner);
        status = status == PTX_OK ? ptx_planner_plan(planner, dag, &plan) : status;
        require(status == PTX_OK || status == PTX_ERR_NO_MEMORY);
        if (plan && ptx_launcher_new(plan, &launcher) != PTX_OK)
            assert_ok(ptx_launcher_new(plan, &launcher));
        if (plan) {
            ptx_devptr result;
            *(uint32_t *)host = 2;
            assert_ok(ptx_launcher_bind(launcher, a, PTX_HOST, address, 4));
            assert_ok(ptx_launcher_set(launcher, n, 1));
            if (ptx_launcher_run(launcher, ptx_device_stream(device)) != PTX_OK)
                assert_ok(ptx_launcher_run(launcher, ptx_device_stream(device)));
            assert_ok(ptx_device_sync(device));
            assert_ok(ptx_launcher_output(launcher, y, &result, NULL));
            assert_int_equal(*(uint32_t *)(uintptr_t)result, 30);
        }
        made = test_fail_allocation(0);
        ptx_launcher_free(launcher);
        ptx_plan_free(plan);
        ptx_planner_free(planner);
        ptx_dag_free(dag);
        assert_ok(ptx_device_memory(device, &after));
        require(after.used_bytes == before.used_bytes && after.host_bytes == before.host_bytes);
    }
    ptx_free_host(device, host);
}
