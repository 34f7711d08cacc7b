/* The kernels for those who drive an event's steps themselves. */
#include <stdlib.h>

#include "tests/reference/dense_adam.h"
#include "tests/support/kernels.h"

enum { ROWS = 30, DIM = 24, ENTRIES = 40, EVENTS = 6 };

static void run(const char *name, bool is_paired, const ptx_launch *launch, const void *args,
                size_t bytes)
{
    ptx_module *m = ptx_module_new(ptx_device_get_info(test_device())->target);
    const ptx_adam_spec paired = {sizeof paired, DIM, 32, .paired = 1};
    if (is_paired)
        (name[0] == 'a' ? ptx_emit_adam_rows : ptx_emit_bring_rows_current)(m, &paired);
    else
        ptx_catalogue_build(m, name, (const char *[]){"dim=24"}, name[0] == 'a' || name[0] == 'm');
    test_run_kernel(test_device(), test_text(m), name, launch, args, bytes);
    ptx_module_free(m);
}

typedef struct state {
    ptx_devptr table, moment, last_event, history, grad, rows, claim;
} adam_state;

static bool has_pairs(const adam_state *s)
{
    return s->last_event == s->moment + sizeof(float);
}

/* Gradients are small whole numbers, whose sums are exact in any order. */
static void run_event(const adam_state *s, dense_adam *dense, uint32_t event,
                      const ptx_launch *launch)
{
    test_rng rng = {event};
    int64_t wide[ENTRIES];
    int32_t rows[ENTRIES];
    float grad[ENTRIES * DIM];
    uint16_t narrow[ENTRIES * DIM];
    for (int e = 0; e < ENTRIES; e++)
        wide[e] = rows[e] = (int32_t)test_random_below(&rng, ROWS + 4) - 2;
    for (int i = 0; i < ENTRIES * DIM; i++)
        narrow[i] = bf16_from_float(grad[i] = (float)test_random_below(&rng, 9) - 4);
    const ptx_row_step step = {
        sizeof step, event, 0.9F + (float)event / 100, 1e-8F, 0.01F, 0.02F, 0.5F, 0.03F, 0};
    dense_adam_step(dense, &step, wide, grad, ENTRIES);
    assert_ok(ptx_upload(test_device(), s->rows, rows, sizeof rows));
    assert_ok(ptx_upload(test_device(), s->grad, narrow, sizeof narrow));
    assert_ok(
        ptx_upload(test_device(), s->history + event * sizeof(float), &step.beta2, sizeof(float)));
    const struct {
        adam_state s;
        uint32_t entries, table_rows, event;
        float beta2, eps, step_size, decay, grad_mul, sq_mul;
    } args = {*s,       ENTRIES,        ROWS,       event,         step.beta2,
              step.eps, step.step_size, step.decay, step.grad_mul, step.sq_mul};
    run("claim_rows", false, launch, &args.s.rows, 24);
    run("merge_rows", false, launch, &args.s.grad, 32);
    run("adam_rows", has_pairs(s), launch, &args, sizeof args);
}

TEST(claim_merge_and_update_are_right_on_any_grid)
{
    ptx_launch launches[] = {test_launch(1, 32), test_launch(3, 256), test_launch(100, 1024),
                             test_launch(2, 10)};
    launches[3].grid[1] = 3;
    launches[3].block[2] = 7;
    for (size_t turn = 0; turn < 2 * COUNT_OF(launches); turn++) {
        const size_t i = turn / 2;
        test_rng rng = {i};
        dense_adam dense = dense_adam_new(ROWS, DIM, &rng);
        const ptx_devptr memory = test_upload(test_device(), NULL, 7 << 12);
        const adam_state s = {memory,
                              memory + (1 << 12),
                              memory + (turn % 2 ? (1 << 12) + 4 : 2 << 12),
                              memory + (3 << 12),
                              memory + (4 << 12),
                              memory + (5 << 12),
                              memory + (6 << 12)};
        assert_ok(ptx_upload(test_device(), s.table, dense.weights, (size_t)ROWS * DIM * 2));
        for (uint32_t event = 1; event <= EVENTS; event++)
            run_event(&s, &dense, event, &launches[i]);

        int32_t all[ROWS];
        for (int row = 0; row < ROWS; row++)
            all[row] = row;
        assert_ok(ptx_upload(test_device(), s.rows, all, sizeof all));
        const struct {
            ptx_devptr moment, last_event, history, rows;
            uint32_t entries, table_rows, event;
        } args = {s.moment, s.last_event, s.history, s.rows, ROWS, ROWS, EVENTS};
        for (int twice = 0; twice < 2; twice++)
            run("bring_rows_current", has_pairs(&s), &launches[i], &args, sizeof args);
        dense_adam_compare(&dense, test_device(), s.table, s.moment, has_pairs(&s));
        dense_adam_free(&dense);
        ptx_free(test_device(), memory);
    }
}
