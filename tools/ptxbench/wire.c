/* ptxbench wire: one rank sends to itself, through the exchange and through NCCL. */
#include <ptxgen/exchange.h>

#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

#include "tools/ptxbench/bench.h"

enum { ROW_BYTES = 1024, MARK = 0x5EED, IN_PROGRESS = 7 };

typedef struct nccl_id {
    char bytes[PTX_WIRE_ID_BYTES];
} nccl_id;

/* The peers: NCCL with nothing around it, on a communicator that does not block, as the wire's does
 * not, and on one that does. */
typedef struct bare_nccl {
    int (*init)(void **comm, int ranks, nccl_id id, int rank, const void *config);
    int (*get_state)(void *comm, int *state);
    int (*destroy)(void *comm);
    int (*group[2])(void);
    int (*move[2])(ptx_devptr buffer, size_t count, int type, int peer, void *comm, void *stream);
    void *comms[2], *comm;
} bare_nccl;

typedef struct wire_bench {
    bench_context bench;
    uint64_t bytes, batch;
    bench_work work;
    ptx_devptr from, to;
    ptx_wire *local, *nccl, *waiter;
    ptx_exchange *exchange;
    ptx_wire_group *group;
    bare_nccl bare;
} wire_bench;

static ptx_status copy_plainly(void *user)
{
    const wire_bench *b = user;
    return ptx_copy_async(b->bench.stream, b->to, b->from, b->bytes);
}

/* With its skeleton and its plan, each time. */
static ptx_status exchange(void *user)
{
    const wire_bench *b = user;
    const uint64_t offsets[] = {0, b->bytes / ROW_BYTES};
    ptx_exchange_clear(b->exchange);
    (void)ptx_exchange_add(
        b->exchange, 0,
        &(ptx_skeleton){sizeof(ptx_skeleton), 1, offsets[1], ROW_BYTES, 0, offsets, 2}, &b->from);
    ptx_status status = ptx_exchange_plan(b->exchange);
    return status == PTX_OK ? ptx_exchange_run(b->exchange, b->bench.stream, NULL, NULL) : status;
}

static ptx_status post_over_nccl(void *user)
{
    const wire_bench *b = user;
    return ptx_wire_post(b->nccl, b->group);
}

static ptx_status await_bare_nccl(const bare_nccl *bare, int state)
{
    for (const double start = timing_now(); state == IN_PROGRESS && timing_now() < start + 60;)
        bare->get_state(bare->comm, &state);
    return state ? PTX_ERR_DRIVER : PTX_OK;
}

static ptx_status call_bare_nccl(void *user)
{
    const wire_bench *b = user;
    b->bare.group[0]();
    for (int receives = 0; receives < 2; receives++)
        b->bare.move[receives](receives ? b->to : b->from, b->bytes, 1, 0, b->bare.comm,
                               ptx_stream_native(b->bench.stream));
    return await_bare_nccl(&b->bare, b->bare.group[1]());
}

/* `b->batch` transfers, and one wait: the wire's, or for a peer the stream's. */
static ptx_status run_batch(void *user)
{
    wire_bench *b = user;
    ptx_status status = PTX_OK;
    for (uint64_t i = 0; i < b->batch && status == PTX_OK; i++)
        status = b->work(b);
    if (status != PTX_OK)
        return status;
    return b->waiter ? ptx_wire_wait(b->waiter, b->bench.stream) : ptx_stream_sync(b->bench.stream);
}

static int time_rate(wire_bench *b, bench_work work, ptx_wire *waiter, timing_summary *seconds)
{
    uint32_t last;
    b->work = work;
    b->waiter = waiter;
    CLI_TRY(ptx_fill(b->bench.device, b->to, 0, b->bytes));
    CLI_TRY(run_batch(b));
    CLI_TRY(ptx_download(b->bench.device, &last, b->to + b->bytes - sizeof last, sizeof last));
    return last == MARK ? bench_time_host(run_batch, b, 11, 1, seconds)
                        : cli_fail("the bytes did not arrive");
}

static int compare(wire_bench *b, ptx_wire *wire, bool peer_blocks)
{
    b->bare.comm = b->bare.comms[peer_blocks];
    const bool is_local = wire == b->local;
    timing_summary seconds, peers;
    char name[64];
    CLI_PASS(time_rate(b, is_local ? exchange : post_over_nccl, wire, &seconds));
    CLI_PASS(time_rate(b, is_local ? copy_plainly : call_bare_nccl, NULL, &peers));
    (void)snprintf(name, sizeof name, "%s_%umib",
                   is_local      ? "exchange"
                   : peer_blocks ? "nccl_beside_blocking"
                                 : "nccl",
                   (unsigned)(b->bytes >> 20));
    const double gigabytes = 1e-9 * (double)(b->bytes * b->batch);
    bench_report(&b->bench, &(bench_figure){name, gigabytes / seconds.median, "GB/s",
                                            seconds.spread, gigabytes / peers.median,
                                            .peer_name = is_local      ? "a plain copy"
                                                         : peer_blocks ? "bare NCCL that blocks"
                                                                       : "bare NCCL"});
    return CLI_OK;
}

static int open_nccl(wire_bench *b)
{
    static const char *const names[] = {"ncclCommInitRankConfig",
                                        "ncclCommGetAsyncError",
                                        "ncclCommAbort",
                                        "ncclGroupStart",
                                        "ncclGroupEnd",
                                        "ncclSend",
                                        "ncclRecv"};
    nccl_id id;
    if (b->bench.simulated || ptx_wire_nccl_id(&id) != PTX_OK) {
        cli_note("NCCL is left out: %s",
                 b->bench.simulated ? "it needs a GPU" : ptx_status_message());
        return CLI_OK;
    }
    CLI_TRY(ptx_wire_open_nccl(b->bench.device, &id, 0, 1, NULL, &b->nccl));
    void *library = dlopen("libnccl.so.2", RTLD_NOW);
    for (size_t i = 0; i < sizeof names / sizeof *names; i++)
        memcpy((char *)&b->bare + i * sizeof library, &(void *){dlsym(library, names[i])},
               sizeof library);
    for (int blocks = 0; blocks < 2; blocks++) {
        const struct {
            size_t size;
            unsigned magic, version;
            int blocking, unset;
        } config = {sizeof config, 0xcafebeef, 21400, blocks, INT32_MIN};
        CLI_TRY(ptx_wire_nccl_id(&id));
        const int state = b->bare.init(&b->bare.comms[blocks], 1, id, 0, &config);
        b->bare.comm = b->bare.comms[blocks];
        if (await_bare_nccl(&b->bare, state) != PTX_OK)
            return cli_fail("ncclCommInitRankConfig failed");
    }
    return CLI_OK;
}

static int run(wire_bench *b)
{
    const uint64_t most = b->bench.simulated ? 4 << 20 : 1 << 30;
    const ptx_exchange_options options = {sizeof options, 1, 1, (uint32_t[]){ROW_BYTES}, 0, 0};
    CLI_TRY(ptx_alloc(b->bench.device, 2 * most, &b->from));
    b->to = b->from + most;
    CLI_TRY(ptx_fill32_async(b->bench.stream, b->from, MARK, most / 4));
    CLI_TRY(ptx_wire_open_local(&b->bench.device, 1, NULL, &b->local));
    CLI_TRY(ptx_exchange_new(b->local, &options, &b->exchange));
    ptx_exchange_set_memory(b->exchange, b->to, most);
    CLI_TRY(ptx_wire_group_new(&b->group));
    CLI_PASS(open_nccl(b));
    for (b->bytes = b->bench.simulated ? most : most / 16; b->bytes <= most; b->bytes *= 4) {
        CLI_PASS(compare(b, b->local, false));
        ptx_wire_group_clear(b->group);
        CLI_TRY(ptx_wire_group_send(b->group, b->bench.stream, 0, b->from, b->bytes));
        CLI_TRY(ptx_wire_group_receive(b->group, b->bench.stream, 0, b->to, b->bytes));
        for (int blocks = 0; b->nccl && blocks < 2; blocks++)
            CLI_PASS(compare(b, b->nccl, blocks));
    }
    return CLI_OK;
}

int bench_wire(int argc, char **argv)
{
    wire_bench b = {.batch = 32};
    const cli_option options[] = {{"--batch", "N", "transfers for each wait (default 32)",
                                   .count = &b.batch, .least = 1, .most = 1 << 20},
                                  {0}};
    const cli_command command = {
        "ptxbench wire", "[options]",
        "One rank sends to itself: the in-process exchange beside a plain copy, and the wire\n"
        "over NCCL beside bare ncclSend and ncclRecv.",
        .options = options};
    int code = bench_parse(&b.bench, &command, argc, argv, NULL);
    if (code != CLI_GO_ON)
        return code;
    CLI_PASS(bench_open(&b.bench));
    CLI_TRY(ptx_device_enter(b.bench.device));
    code = run(&b);
    for (int i = 0; i < 2; i++)
        if (b.bare.comms[i])
            b.bare.destroy(b.bare.comms[i]);
    ptx_wire_group_free(b.group);
    ptx_exchange_free(b.exchange);
    (void)ptx_wire_close(b.local);
    (void)ptx_wire_close(b.nccl);
    ptx_free(b.bench.device, b.from);
    ptx_device_leave(b.bench.device);
    bench_close(&b.bench);
    return code;
}
