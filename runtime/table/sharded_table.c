/* Making and freeing a sharded table. */
#include "runtime/table/sharded_table.h"

#include <inttypes.h>
#include <stdlib.h>

#include "runtime/base/array.h"
#include "runtime/device/load_module.h"

static const ptx_sharded_table_options defaults = {.size = sizeof defaults, .max_entries = 65536};

void ptx_sharded_table_options_init_sized(ptx_sharded_table_options *options, size_t size)
{
    ptx_write_struct(options, size, &defaults, sizeof defaults);
}

uint64_t ptx_shard_first_row(uint64_t rows, uint32_t rank, uint32_t ranks)
{
    return ranks ? rows / ranks * rank + (rank < rows % ranks ? rank : rows % ranks) : 0;
}

static uint64_t aligned(uint64_t bytes)
{
    return (bytes + 255) / 256 * 256;
}

/* Fills in the table's options and sizes, and the shard's options. */
static ptx_status read_options(ptx_sharded_table *t, const ptx_sharded_table_options *given,
                               uint32_t rank, uint32_t ranks, ptx_row_table_options *shard,
                               uint64_t *scratch_bytes, uint64_t *shard_bytes)
{
    ptx_sharded_table_options *o = &t->options;
    *o = defaults;
    ptx_row_table_options_init(shard);
    PTX_TRY(ptx_read_struct("the options", o, sizeof *o, given));
    PTX_TRY(ptx_read_struct("the shard's options", shard, sizeof *shard, o->shard));
    if (rank >= ranks || o->rows < ranks)
        return PTX_FAIL(PTX_ERR_INVALID, "%" PRIu64 " rows leave none for rank %u of %u", o->rows,
                        rank, ranks);
    const uint64_t owned =
        o->max_owned_entries ? o->max_owned_entries : (uint64_t)o->max_entries * ranks;
    if (owned > PTX_ADAM_MAX_ENTRIES || o->max_entries > PTX_ADAM_MAX_ENTRIES || !owned)
        return PTX_FAIL(PTX_ERR_LIMIT,
                        "max_entries and max_owned_entries are %u and %" PRIu64
                        "; a shard takes 1 to %d",
                        o->max_entries, owned, PTX_ADAM_MAX_ENTRIES);
    if (o->shard && o->shard->size < shard->size) /* as the caller will get them back */
        shard->size = o->shard->size;
    if (o->scratch % 16)
        return PTX_FAIL(PTX_ERR_INVALID, "the scratch is not aligned to 16 bytes");
    shard->max_entries = o->max_owned_entries = (uint32_t)owned;
    shard->first_row = ptx_shard_first_row(o->rows, rank, ranks);
    shard->rows = ptx_shard_first_row(o->rows, rank + 1, ranks) - shard->first_row;
    PTX_TRY(ptx_row_table_bytes(shard, NULL, shard_bytes));
    t->row_bits = shard->row_bits;
    shard->row_bits = 32;
    t->uses[ASKING].row_bytes = 2 * shard->dim;
    const uint64_t widest = t->uses[STEPPING].row_bytes =
        (shard->grad_type == PTX_GRAD_F32 ? 4 : 2) * shard->dim;
    t->sorted = aligned(2 * sizeof(int32_t) * o->max_entries);
    t->inbox = t->sorted + aligned(o->max_entries * widest);
    t->inbox_bytes = aligned(owned * sizeof(int32_t)) + aligned(owned * widest);
    *scratch_bytes = t->inbox + t->inbox_bytes;
    return PTX_OK;
}

ptx_status ptx_sharded_table_bytes(const ptx_sharded_table_options *options, uint32_t rank,
                                   uint32_t ranks, uint64_t *scratch_bytes,
                                   uint64_t *allocated_bytes)
{
    ptx_sharded_table t;
    ptx_row_table_options shard;
    uint64_t scratch, shard_bytes;
    PTX_TRY(ptx_blame(__func__,
                      read_options(&t, options, rank, ranks, &shard, &scratch, &shard_bytes)));
    if (scratch_bytes)
        *scratch_bytes = scratch;
    if (allocated_bytes)
        *allocated_bytes = shard_bytes + (t.options.scratch ? 0 : scratch);
    return PTX_OK;
}

static ptx_status open_use(ptx_sharded_table *t, int index)
{
    shard_use *use = &t->uses[index];
    ptx_exchange_options options;
    ptx_exchange_options_init(&options);
    options.columns = index == STEPPING ? 2 : 1;
    options.column_bytes = (uint32_t[]){sizeof(int32_t), use->row_bytes};
    options.max_rows = t->options.max_owned_entries;
    PTX_TRY(ptx_exchange_new(t->wire, &options, &use->exchange));
    ptx_exchange_set_memory(use->exchange, t->inbox, t->inbox_bytes);

    ptx_adam_spec spec;
    ptx_adam_spec_init(&spec);
    spec.dim = use->row_bytes / 2;
    ptx_module *m = ptx_module_new("sm_80");
    ptx_emit_gather_rows(m, &spec);
    const ptx_status status = ptx_load_module(t->wire->device, m, &use->program);
    ptx_module_free(m);
    return status == PTX_OK ? ptx_program_entry(use->program, NULL, &use->reorder) : status;
}

static ptx_status set_up(ptx_sharded_table *t, const ptx_sharded_table_options *options)
{
    ptx_wire *wire = t->wire;
    ptx_row_table_options shard;
    uint64_t scratch_bytes, shard_bytes;
    PTX_TRY(
        read_options(t, options, wire->rank, wire->ranks, &shard, &scratch_bytes, &shard_bytes));
    ptx_wire_draft(
        wire,
        (uint64_t[]){t->options.rows, shard.dim, shard.grad_type, shard.stochastic, shard.seed},
        5 * sizeof(uint64_t));
    t->event = t->options.event;
    t->starts = calloc((size_t)wire->ranks + 2, sizeof *t->starts);
    if (!t->starts)
        return PTX_OUT_OF_MEMORY();
    PTX_TRY(ptx_wire_group_reserve(&t->replies, 2 * (size_t)wire->ranks));
    PTX_TRY(ptx_wire_await_posts(wire, wire->posted)); /* loading kernels waits for the device */
    PTX_TRY(ptx_row_table_new(wire->device, &shard, &t->shard));
    PTX_TRY(
        ptx_alloc_host(wire->device, 16 * (uint64_t)t->options.max_entries + 1, &t->host, NULL));
    if (!t->options.scratch)
        PTX_TRY(ptx_alloc(wire->device, scratch_bytes, &t->own_scratch));
    t->routes = t->options.scratch + t->own_scratch;
    t->sorted += t->routes;
    t->inbox += t->routes;
    PTX_TRY(open_use(t, ASKING));
    return open_use(t, STEPPING);
}

ptx_status ptx_sharded_table_new(ptx_wire *wire, const ptx_sharded_table_options *options,
                                 ptx_sharded_table **table)
{
    PTX_NEED(table);
    *table = NULL;
    PTX_NEED(wire);
    ptx_sharded_table *made = calloc(1, sizeof *made);
    if (made)
        made->wire = wire;
    ptx_status status = ptx_wire_vote(wire, WIRE_TOPIC_TABLE_NEW,
                                      made ? set_up(made, options) : PTX_OUT_OF_MEMORY());
    if (status == PTX_OK && ptx_wire_dissenter(wire, 5 * sizeof(uint64_t)))
        status = PTX_FAIL(PTX_ERR_INVALID,
                          "ranks 0 and %u differ in rows, dim, grad_type, stochastic or seed",
                          ptx_wire_dissenter(wire, 5 * sizeof(uint64_t)));
    if (status == PTX_OK)
        *table = made;
    else
        ptx_sharded_table_free(made);
    return ptx_blame(__func__, status);
}

void ptx_sharded_table_free(ptx_sharded_table *table)
{
    if (!table)
        return;
    /* Past the bound, the device's memory is left to the device's closing. */
    const bool is_quiet = ptx_wire_release(table->wire, table->own_scratch);
    for (int i = 0; i < USES; i++) {
        ptx_exchange_free(table->uses[i].exchange);
        ptx_program_free(is_quiet ? table->uses[i].program : NULL);
    }
    if (is_quiet) {
        ptx_free_host(table->wire->device, table->host);
        ptx_row_table_free(table->shard);
    }
    free(table->replies.transfers);
    free(table->starts);
    free(table);
}

uint32_t ptx_sharded_table_event(const ptx_sharded_table *table)
{
    return table ? table->event : 0;
}

uint64_t ptx_sharded_table_out_of_range(const ptx_sharded_table *table)
{
    return table ? table->out_of_range : 0;
}

ptx_row_table *ptx_sharded_table_shard(const ptx_sharded_table *table)
{
    return table ? table->shard : NULL;
}
