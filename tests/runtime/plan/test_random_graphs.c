/* Seeded graphs give the bytes of a naive run on the host, in which each value has memory of its
 * own. */
#include <stdlib.h>
#include <string.h>

#include "tests/support/mixer.h"

enum {
    LEAVES = 5,
    NODES = 40,
    VALUES = LEAVES + 3 * NODES + 1,
    MOST = 400,
    BYTES = MOST * 4,
    RUNS = 4
};

/* With a `b` of 0, it is a transfer of a to x. */
typedef struct node {
    ptx_value x, y, a, b;
    ptx_dim n;
    const mixer *mixer;
} node;

typedef struct graph {
    ptx_dag *dag;
    test_rng rng;
    ptx_device *pools[3];
    size_t pool_count;
    ptx_dim n;
    node nodes[2 * NODES];
    uint32_t node_count, value_count;
    ptx_value latest[LEAVES];
    ptx_device *pool_of[VALUES];
    int leaf_of[VALUES]; /* whose memory it may be, plus 1 */
    ptx_value version[VALUES];
    bool is_wanted[VALUES];
    uint32_t naive[VALUES][MOST];
} graph;

static ptx_value note_value(graph *g, ptx_value made, ptx_device *pool, int leaf, ptx_value version)
{
    g->pool_of[made] = pool;
    g->leaf_of[made] = leaf;
    g->version[made] = version;
    return g->value_count = made;
}

static bool is_readable(const graph *g, ptx_value value)
{
    return !g->leaf_of[value] || g->latest[g->leaf_of[value] - 1] == g->version[value];
}

static ptx_value pick(graph *g)
{
    for (;;) {
        const uint64_t reach =
            test_random_below(&g->rng, 3) && g->value_count > 6 ? 6 : g->value_count;
        const ptx_value value = g->value_count - (ptx_value)test_random_below(&g->rng, reach);
        if (is_readable(g, value))
            return value;
    }
}

static ptx_value new_output(graph *g, ptx_device *device, bool may_assign)
{
    const int leaf = (int)test_random_below(&g->rng, may_assign ? 4 * LEAVES : 1);
    if (!may_assign || leaf >= LEAVES) {
        const ptx_dim longer =
            ptx_dim_op(g->dag, PTX_DIM_MUL, g->n,
                       ptx_dim_constant(g->dag, 1 + (int64_t)test_random_below(&g->rng, 3)));
        return note_value(g, ptx_dag_value(g->dag, "t", longer, 4), device, 0, 0);
    }
    const ptx_value made = g->latest[leaf] = ptx_dag_assign(g->dag, "assigned", g->latest[leaf]);
    return note_value(g, made, g->pool_of[leaf + 1], leaf + 1, made);
}

static void build(graph *g, const mixer *mixers)
{
    g->dag = ptx_dag_new();
    g->n = ptx_dim_variable(g->dag, "n", MOST);
    for (int leaf = 0; leaf < LEAVES; leaf++) {
        ptx_device *pool = g->pools[test_random_below(&g->rng, g->pool_count)];
        g->latest[leaf] = note_value(g, ptx_dag_leaf(g->dag, "leaf", pool, g->n, 4), pool, leaf + 1,
                                     (ptx_value)leaf + 1);
    }
    for (int i = 0; i < NODES; i++) {
        if (test_random_below(&g->rng, 5) == 0) {
            ptx_device *pool = g->pools[test_random_below(&g->rng, g->pool_count)];
            const ptx_value a = pick(g);
            const int leaf = pool == g->pool_of[a] ? g->leaf_of[a] : 0;
            g->nodes[g->node_count++] =
                (node){note_value(g, ptx_dag_transfer(g->dag, "moved", a, pool), pool, leaf,
                                  g->version[a]),
                       .a = a};
        }
        node *made = &g->nodes[g->node_count++];
        *made = (node){.mixer = &mixers[test_random_below(&g->rng, g->pool_count - 1)]};
        made->a = pick(g);
        made->b = pick(g);
        made->x = new_output(g, made->mixer->device, true);
        made->y = new_output(g, made->mixer->device, false);
    }
    /* The nodes are added in another order than they can run in. */
    for (uint32_t i = 0, stride = g->rng.state % 2 ? 1 : 101; i < g->node_count; i++) {
        const node *each = &g->nodes[i * stride % g->node_count];
        if (each->b)
            mixer_add_node(each->mixer, g->dag, each->x, each->y, each->a, each->b, g->n);
    }
    for (int i = 0; i < 10; i++) {
        const ptx_value wanted = pick(g);
        g->is_wanted[wanted] = true;
        ptx_dag_want(g->dag, wanted);
    }
}

static void run_naively(graph *g)
{
    for (const node *each = g->nodes; each < g->nodes + g->node_count; each++) {
        for (int i = 0; i < MOST; i++) {
            const uint32_t a = g->naive[each->a][i], b = g->naive[each->b][i];
            g->naive[each->x][i] = each->b ? 3 * a + b + 1 : a;
            g->naive[each->y][i] = a ^ 5 * b;
        }
    }
}

static void assert_holds(const graph *g, ptx_value value, ptx_devptr address, size_t bytes)
{
    uint32_t got[MOST];
    if (g->pool_of[value])
        assert_ok(ptx_download(g->pool_of[value], got, address, bytes));
    if (bytes)
        assert_memory_equal(g->pool_of[value] ? got : (void *)(uintptr_t)address, g->naive[value],
                            bytes);
}

/* Each run has leaves at new addresses, and a new n. */
static void check_graph(graph *g, const mixer *mixers)
{
    build(g, mixers);
    ptx_launcher *launcher = test_launcher(g->dag);
    void *host;
    assert_ok(ptx_alloc_host(g->pools[1], (size_t)RUNS * LEAVES * BYTES, &host, NULL));
    ptx_devptr memory[3] = {(uintptr_t)host}, places[LEAVES], address;
    for (size_t pool = 1; pool < g->pool_count; pool++)
        memory[pool] = test_upload(g->pools[pool], NULL, (size_t)RUNS * LEAVES * BYTES);
    for (int run = 0; run < RUNS; run++) {
        const size_t n = test_random_below(&g->rng, 4) ? 1 + test_random_below(&g->rng, MOST)
                                                       : test_random_below(&g->rng, 2) * MOST;
        for (ptx_value leaf = 1; leaf <= LEAVES; leaf++) {
            ptx_device *pool = g->pool_of[leaf];
            address = places[leaf - 1] = memory[!pool                 ? 0
                                                : pool == g->pools[1] ? 1
                                                                      : 2] +
                                         (size_t)(run * LEAVES + leaf - 1) * BYTES;
            test_random_bytes(&g->rng, g->naive[leaf], BYTES);
            if (pool)
                assert_ok(ptx_upload(pool, address, g->naive[leaf], BYTES));
            else
                memcpy((void *)(uintptr_t)address, g->naive[leaf], BYTES);
            assert_ok(ptx_launcher_bind(launcher, leaf, pool, address, BYTES));
        }
        assert_ok(ptx_launcher_set(launcher, g->n, (int64_t)n));
        assert_ok(ptx_launcher_run(launcher, ptx_device_stream(g->pools[1])));
        assert_ok(ptx_stream_sync(ptx_device_stream(g->pools[1])));
        run_naively(g);
        for (int leaf = 0; leaf < LEAVES; leaf++)
            assert_holds(g, g->latest[leaf], places[leaf], n * 4);
        for (ptx_value value = 1; value <= g->value_count; value++)
            if (ptx_launcher_output(launcher, value, &address, NULL) == PTX_OK)
                assert_holds(g, value, address, n * 4);
            else
                assert_false(g->is_wanted[value]);
    }
    ptx_launcher_free(launcher);
    ptx_free_host(g->pools[1], host);
    for (size_t pool = 1; pool < g->pool_count; pool++)
        ptx_free(g->pools[pool], memory[pool]);
}

static void check_graphs(ptx_device *first, ptx_device *second, uint64_t count)
{
    const mixer mixers[] = {mixer_open(first), second ? mixer_open(second) : (mixer){0}};
    for (uint64_t seed = 0; seed < count; seed++) {
        graph *g = test_zeroed(1, sizeof *g);
        g->rng.state = seed;
        g->pools[1] = first;
        g->pools[2] = second;
        g->pool_count = second ? 3 : 2;
        check_graph(g, mixers);
        free(g);
    }
    ptx_program_free(mixers[0].program);
    ptx_program_free(mixers[1].program);
}

TEST(on_one_device_and_the_host)
{
    check_graphs(test_device(), NULL, 150);
}

TEST(on_two_devices_and_the_host)
{
    ptx_device *second = test_open_device(NULL);
    check_graphs(test_device(), second, 50);
    ptx_device_close(second);
}

TEST(with_independent_branches_in_any_order)
{
    ptx_device *device;
    assert_ok(ptx_device_open("sim:seed=5", NULL, &device));
    check_graphs(device, NULL, 150);
    ptx_device_close(device);
}
