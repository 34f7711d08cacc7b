#include "tools/models/block_runner.h"

#include <stdio.h>
#include <stdlib.h>

#include "tools/common/cli.h"
#include "tools/models/planted_cache.h"
#include "tools/models/weights.h"

enum { INPUT, OUTPUT, KEYS = 11, VALUES, BEFORE_POSITION };

static const ptx_gguf_tensor *stored(const block_runner *r, ptx_tensor tensor)
{
    char name[64];
    (void)snprintf(name, sizeof name, "blk.0.%s", ptx_tensor_name(tensor));
    return ptx_gguf_find_tensor(r->file, name);
}

static int add_zeros(block_runner *r, uint64_t bytes)
{
    ptx_devptr *pointer = &r->pointers[r->pointer_count++];
    CLI_TRY(ptx_alloc(r->device, bytes, pointer));
    CLI_TRY(ptx_fill(r->device, *pointer, 0, bytes));
    return CLI_OK;
}

static int add_tensors(block_runner *r, ptx_tensor first, ptx_tensor last)
{
    for (ptx_tensor each = first; each <= last; each++) {
        const ptx_gguf_tensor *tensor = stored(r, each);
        if (!tensor)
            continue;
        CLI_PASS(add_zeros(r, tensor->bytes));
        CLI_TRY(
            ptx_upload(r->device, r->pointers[r->pointer_count - 1], tensor->data, tensor->bytes));
        r->weight_bytes += tensor->bytes;
    }
    return CLI_OK;
}

static int load_kernel(block_runner *r, ptx_shape *shape)
{
    const size_t index = r->kernel_count++;
    ptx_module *m = ptx_module_new(ptx_device_get_info(r->device)->target);
    ptx_get_shape(ptx_block_kernel(m, &r->spec), shape);
    int code = ptx_text(m) ? CLI_OK : cli_fail("%s", ptx_error(m));
    if (code == CLI_OK && ptx_program_load_entry(r->device, ptx_text(m), NULL, &r->programs[index],
                                                 &r->entries[index]) != PTX_OK)
        code = cli_fail("%s", ptx_status_message());
    ptx_module_free(m);
    return code;
}

static void describe(block_runner *r, const random_model *shape)
{
    ptx_block_spec *spec = &r->spec;
    spec->hidden = shape->hidden;
    spec->ffn = shape->ffn;
    spec->heads = shape->heads;
    spec->kv_heads = shape->kv_heads;
    spec->head_dim = shape->head_dim;
    spec->eps = shape->eps;
    spec->rope_base = shape->rope_base;
    for (ptx_tensor matrix = PTX_TENSOR_Q; matrix <= PTX_TENSOR_DOWN; matrix++) {
        spec->formats[matrix] = stored(r, matrix)->type;
        spec->biases |= stored(r, PTX_TENSOR_Q_BIAS + matrix) ? 1U << matrix : 0;
    }
}

int block_runner_open(block_runner *r, ptx_device *device, const ptx_gguf *file,
                      const random_model *shape, const ptx_block_spec *spec, uint32_t context,
                      bool in_phases)
{
    *r = (block_runner){.device = device, .file = file, .spec = *spec};
    describe(r, shape);
    ptx_shape needs;
    ptx_shape_init(&needs);
    for (r->spec.phase = in_phases; r->spec.phase <= (in_phases ? BLOCK_PHASES : 0);
         r->spec.phase++)
        CLI_PASS(load_kernel(r, &needs));
    ptx_launch_init(&r->launch);
    r->launch.grid[0] = needs.blocks_per_sm * ptx_device_get_info(device)->sm_count;
    r->launch.block[0] = needs.block[0];
    r->launch.shared_bytes = needs.shared_bytes;
    r->launch.cooperative = needs.cooperative;

    for (int i = 0; i < 2; i++)
        CLI_PASS(add_zeros(r, sizeof(uint16_t) * shape->hidden));
    CLI_PASS(add_tensors(r, PTX_TENSOR_Q, PTX_TENSOR_DOWN));
    CLI_PASS(add_tensors(r, PTX_TENSOR_ATTN_NORM, PTX_TENSOR_FFN_NORM));
    for (int i = 0; i < 2; i++)
        CLI_PASS(add_zeros(r, sizeof(uint16_t) * context * shape->kv_heads * shape->head_dim));
    if (needs.scratch_bytes)
        CLI_PASS(add_zeros(r, needs.scratch_bytes));
    return add_tensors(r, PTX_TENSOR_Q_BIAS, PTX_TENSOR_DOWN_BIAS);
}

void block_runner_close(block_runner *r)
{
    for (size_t i = 0; i < r->pointer_count; i++)
        ptx_free(r->device, r->pointers[i]);
    for (size_t i = 0; i < r->kernel_count; i++)
        ptx_program_free(r->programs[i]);
}

ptx_status block_runner_queue(const block_runner *r, uint32_t position)
{
    ptx_args args;
    args.bytes = 0;
    for (size_t i = 0; i <= r->pointer_count; i++) {
        if (i == BEFORE_POSITION)
            ptx_args_u32(&args, position);
        if (i < r->pointer_count)
            ptx_args_ptr(&args, r->pointers[i]);
    }
    ptx_status status = PTX_OK;
    for (size_t i = 0; i < r->kernel_count && status == PTX_OK; i++)
        status = ptx_launch_kernel(ptx_device_stream(r->device), r->entries[i], &r->launch,
                                   args.data, args.bytes);
    return status;
}

/* `halves` and `floats` have room for one vector and for three. */
static int check_token(const block_runner *r, reference *oracle, uint32_t position,
                       uint16_t *halves, float *floats, double *error)
{
    const size_t hidden = r->spec.hidden;
    uint64_t seed = position + 1;
    weights_randomise(WEIGHTS_F16, halves, hidden, 1, &seed);
    weights_decode(WEIGHTS_F16, halves, hidden, floats);
    reference_feed_hidden(oracle, floats, floats + hidden);
    CLI_TRY(ptx_upload(r->device, r->pointers[INPUT], halves, hidden * sizeof *halves));
    CLI_TRY(block_runner_queue(r, position));
    CLI_TRY(ptx_download(r->device, halves, r->pointers[OUTPUT], hidden * sizeof *halves));
    weights_decode(WEIGHTS_F16, halves, hidden, floats + 2 * hidden);
    const double found = reference_error(floats + 2 * hidden, floats + hidden, hidden);
    *error = found > *error ? found : *error;
    return CLI_OK;
}

int block_runner_check(const block_runner *r, uint32_t depth, uint32_t count, double *error)
{
    const ptx_transformer shape = {
        .layers = 1, .kv_heads = r->spec.kv_heads, .head_dim = r->spec.head_dim};
    const uint64_t bytes = sizeof(uint16_t) * depth * shape.kv_heads * shape.head_dim;
    reference_options past = planted_cache_new(&shape, depth);
    past.no_rope = r->spec.rope == PTX_ROPE_NONE;
    reference *oracle = reference_new(r->file, &past);
    uint16_t *halves = memory_zeroed(r->spec.hidden, sizeof *halves);
    float *floats = memory_zeroed(r->spec.hidden, 3 * sizeof *floats);
    int code = CLI_OK;
    if (ptx_upload(r->device, r->pointers[KEYS], past.planted_keys, bytes) != PTX_OK ||
        ptx_upload(r->device, r->pointers[VALUES], past.planted_values, bytes) != PTX_OK)
        code = cli_fail("%s", ptx_status_message());
    *error = 0;
    for (uint32_t i = 0; i < count && code == CLI_OK; i++)
        code = check_token(r, oracle, depth + i, halves, floats, error);
    free(halves);
    free(floats);
    reference_free(oracle);
    planted_cache_free(&past);
    return code;
}
