/* A row table cut over the ranks of mpirun or torchrun, with one GPU for each.
 *
 *     cc sharded_table.c $(pkg-config --cflags --libs ptxrt) -o sharded_table
 *     mpirun -n 8 ./sharded_table /shared/folder/id
 *     torchrun --nproc-per-node 8 --no-python ./sharded_table /tmp/id
 *
 * Rank 0 passes NCCL's id through that file, which must not exist yet. Started alone, the program
 * is the one rank of an in-process wire, and runs on the simulator too. */
#define _POSIX_C_SOURCE 200809L
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include <ptxgen/sharded_table.h>

enum { ROWS = 1000, DIM = 64, ENTRIES = 16, EVENTS = 8 };

static void check(ptx_status status)
{
    if (status == PTX_OK)
        return;
    (void)fprintf(stderr, "%s\n", ptx_status_message());
    exit(1);
}

/* What either launcher says. */
static uint32_t setting(const char *of_torchrun, const char *of_mpirun, uint32_t otherwise)
{
    const char *text = getenv(of_torchrun) ? getenv(of_torchrun) : getenv(of_mpirun);
    return text ? (uint32_t)strtoul(text, NULL, 10) : otherwise;
}

static bool share_id(const char *path, uint32_t rank, char id[PTX_WIRE_ID_BYTES])
{
    if (rank == 0) {
        check(ptx_wire_nccl_id(id));
        FILE *file = fopen(path, "wbx");
        return file && fwrite(id, PTX_WIRE_ID_BYTES, 1, file) == 1 && fclose(file) == 0;
    }
    for (int tries = 0; tries < 600; tries++) {
        FILE *file = fopen(path, "rb");
        const bool has_come = file && fread(id, PTX_WIRE_ID_BYTES, 1, file) == 1;
        if ((file && fclose(file) != 0) || has_come)
            return has_come;
        nanosleep(&(struct timespec){0, 100000000}, NULL);
    }
    return false;
}

static ptx_wire *join(const char *path, ptx_device **device)
{
    const uint32_t rank = setting("RANK", "OMPI_COMM_WORLD_RANK", 0),
                   ranks = setting("WORLD_SIZE", "OMPI_COMM_WORLD_SIZE", 1);
    char name[32], id[PTX_WIRE_ID_BYTES];
    ptx_wire *wire;
    (void)snprintf(name, sizeof name, "cuda:%u",
                   setting("LOCAL_RANK", "OMPI_COMM_WORLD_LOCAL_RANK", 0));
    check(ptx_device_open(ranks > 1 ? name : NULL, NULL, device));
    if (ranks == 1) {
        check(ptx_wire_open_local(device, 1, NULL, &wire));
        return wire;
    }
    if (!path || !share_id(path, rank, id)) {
        (void)fprintf(stderr, "name a new file that every rank can reach\n");
        exit(1);
    }
    check(ptx_wire_open_nccl(*device, id, rank, ranks, NULL, &wire));
    if (rank == 0)
        (void)remove(path);
    return wire;
}

int main(int argc, char **argv)
{
    ptx_device *device;
    ptx_wire *wire = join(argc > 1 ? argv[1] : NULL, &device);
    ptx_stream *stream = ptx_device_stream(device);

    ptx_row_table_options shard;
    ptx_sharded_table_options options;
    ptx_sharded_table *table;
    ptx_row_table_options_init(&shard);
    shard.dim = DIM;
    ptx_sharded_table_options_init(&options);
    options.rows = ROWS;
    options.max_entries = ENTRIES;
    options.shard = &shard;
    check(ptx_sharded_table_new(wire, &options, &table));

    /* Every rank pushes the same rows, spread over all shards, with a gradient of 1. */
    int32_t numbers[ENTRIES];
    ptx_devptr rows, grad, weights;
    for (int i = 0; i < ENTRIES; i++)
        numbers[i] = ROWS - 1 - i * (ROWS / ENTRIES);
    check(ptx_alloc(device, sizeof numbers, &rows));
    check(ptx_alloc(device, sizeof(uint16_t[ENTRIES][DIM]), &grad));
    check(ptx_alloc(device, sizeof(uint16_t[ENTRIES][DIM]), &weights));
    check(ptx_upload(device, rows, numbers, sizeof numbers));
    check(ptx_fill32_async(stream, grad, 0x3F803F80, ENTRIES * DIM / 2));

    ptx_row_step step;
    ptx_row_step_init(&step);
    step.beta2 = 0;
    step.sq_mul = 1;
    step.step_size = 0.125F;
    for (step.event = 1; step.event <= EVENTS; step.event++)
        check(ptx_sharded_table_step(table, stream, &step, rows, grad, ENTRIES));
    check(ptx_sharded_table_gather(table, stream, weights, rows, ENTRIES));

    uint32_t bits = 0; /* a bf16 is the upper half of a float */
    float weight;
    check(ptx_download(device, (char *)&bits + 2, weights, 2));
    memcpy(&weight, &bits, sizeof weight);
    printf("rank %u: row %d is at %g after event %u\n", ptx_wire_rank(wire), numbers[0], weight,
           ptx_sharded_table_event(table));

    ptx_sharded_table_free(table);
    check(ptx_wire_close(wire));
    ptx_device_close(device); /* and all memory with it */
    return 0;
}
