/* transformer_block_megakernel: one token through one block, on weights as GGUF stores them. */
#include <stdio.h>

#include "gatherer.h"
#include "ptxgen/sized.h"

#define NAME "transformer_block_megakernel"

enum { BLOCK_MATRICES = PTX_TENSOR_DOWN + 1 };

static const char *const matrix_names[BLOCK_MATRICES] = {"q", "k", "v", "o", "gate", "up", "down"};

void ptx_block_spec_init_sized(ptx_block_spec *spec, size_t size)
{
    ptx_block_spec defaults = {
        .hidden = 3584, .ffn = 18944, .heads = 28, .kv_heads = 1, .eps = 1e-6, .rope_base = 10000};
    for (int i = 0; i < BLOCK_MATRICES; i++)
        defaults.formats[i] = PTX_FORMAT_Q4_K;
    ptx_init_sized(spec, size, &defaults, sizeof defaults);
}

static bool check_matrices(ptx_module *m, const ptx_block_spec *given, const ptx_transformer *shape)
{
    uint64_t bytes = 0;
    for (ptx_tensor i = PTX_TENSOR_Q; i <= PTX_TENSOR_DOWN && !ptx_error(m); i++) {
        const weight_format *format = ptxd_format((ptx_format)given->formats[i]);
        const uint32_t weights = ptx_tensor_columns(shape, i);
        if (!format)
            ptx_refuse(m, NAME ": %s has the format %u, which is not supported", matrix_names[i],
                       given->formats[i]);
        else if (weights % format->block_weights)
            ptx_refuse(m,
                       NAME
                       ": the rows of %s have %u weights, which is no multiple of %s's block of %u",
                       matrix_names[i], weights, format->name, format->block_weights);
        else
            bytes += (uint64_t)ptx_tensor_rows(shape, i) * ceil_div(weights, KBLOCK_WEIGHTS) *
                     tile_bytes(1, ptxd_pitch(format, KBLOCK_WEIGHTS));
    }
    if (bytes > UINT32_MAX - (1U << 20))
        ptx_refuse(m, NAME ": a block's weights end at 4 GiB");
    return !ptx_error(m);
}

/* A model of one layer. The kernel's input and output take the places of its embedding and logits.
 */
static void describe(ptx_net *net, const ptx_block_spec *given)
{
    ptx_attention how;
    ptx_attention_init(&how);
    how.rope = given->rope;
    how.rope_base = given->rope_base;
    ptx_act x = ptx_net_embed(net, "token_embd", given->hidden), q, k, v;
    PTX_LAYERS(net, layer, 1) {
        ptx_net_qkv(ptx_net_norm(x, "attn_norm", given->eps), &q, &k, &v);
        ptx_act y = ptx_net_linear(ptx_net_attention(q, k, v, &how), "attn_output", given->hidden);
        x = ptx_net_map(ptx_plus, x, y);
        y = ptx_net_norm(x, "ffn_norm", given->eps);
        x = ptx_net_map(ptx_plus, x, ptx_net_gated_ffn(y, ptx_swiglu));
    }
    ptx_net_logits(ptx_net_output(x));
}

static ptx_tensor bias_of(ptx_tensor matrix)
{
    return (ptx_tensor)(PTX_TENSOR_Q_BIAS + matrix);
}

static void declare(ptx_net *net, ptx_tensor tensor, uint32_t format)
{
    char name[NAME_BYTES];
    ptxn_name_tensor(tensor, 0, name);
    ptx_net_declare(net, name, (ptx_format)format, NULL, 0);
}

/* NULL after an error of the module. */
static ptx_net *net_of(ptx_module *m, const ptx_block_spec *given)
{
    ptx_transformer shape = {sizeof shape,
                             "llama",
                             1,
                             given->hidden,
                             given->ffn,
                             given->heads,
                             given->kv_heads,
                             given->head_dim,
                             .vocab = 1,
                             .eps = given->eps,
                             .rope_base = given->rope_base,
                             .rope_scale = 1};
    char fault[ERROR_BYTES];
    if (ptx_sm(m) < 80)
        ptx_refuse(m, NAME ": it needs sm_80 or later");
    else if (given->rope > PTX_ROPE_HALVES || given->phase > 5 || given->biases >> BLOCK_MATRICES)
        ptx_refuse(m, NAME
                   ": rope is 0 to 2, phase 0 to 5, and biases has a bit for each of 7 matrices");
    else if (!ptxn_complete_shape(&shape, fault))
        ptx_refuse(m, NAME ": %s", fault);
    if (ptx_error(m) || !check_matrices(m, given, &shape))
        return NULL;
    ptx_net *net = ptxn_net_of_shape(&shape);
    for (ptx_tensor i = PTX_TENSOR_Q; i <= PTX_TENSOR_DOWN; i++) {
        declare(net, i, given->formats[i]);
        if (given->biases >> i & 1)
            declare(net, bias_of(i), PTX_FORMAT_F32);
    }
    declare(net, PTX_TENSOR_EMBEDDING, PTX_FORMAT_F32);
    declare(net, PTX_TENSOR_ATTN_NORM, PTX_FORMAT_F32);
    declare(net, PTX_TENSOR_FFN_NORM, PTX_FORMAT_F32);
    describe(net, given);
    return net;
}

static const net_tensor *tensor_of(ptx_net *net, ptx_tensor tensor)
{
    char name[NAME_BYTES];
    ptxn_name_tensor(tensor, 0, name);
    return ptxn_tensor_named(net, name);
}

static void bind(ptx_net *net, ptx_val *tensors, ptx_tensor tensor, ptx_val parameter)
{
    tensors[tensor_of(net, tensor)->index] = parameter;
}

static void bind_parameters(emitter *e, const ptx_block_spec *given, ptx_net *net, ptx_val *tensors)
{
    ptx_fn *k = e->k;
    const ptx_transformer *shape = &net->shape;
    for (ptx_tensor i = PTX_TENSOR_Q; i <= PTX_TENSOR_DOWN; i++) {
        char bias[32];
        (void)snprintf(bias, sizeof bias, "f32 *%s_bias", matrix_names[i]);
        bind(net, tensors, i, ptx_arg(k, matrix_names[i]));
        if (given->biases >> i & 1) {
            ptx_params(k, bias);
            bind(net, tensors, bias_of(i), ptx_arg(k, strchr(bias, '*') + 1));
        }
    }
    bind(net, tensors, PTX_TENSOR_ATTN_NORM, ptx_arg(k, "attn_norm"));
    bind(net, tensors, PTX_TENSOR_FFN_NORM, ptx_arg(k, "ffn_norm"));
    e->tensors = tensors;
    e->input = ptx_arg(k, "input");
    e->output = ptx_arg(k, "output");
    e->position = ptx_arg(k, "seq_pos");
    e->cache = (strided_cache){ptx_cast(PTX_U8, ptx_arg(k, "k_cache")),
                               ptx_cast(PTX_U8, ptx_arg(k, "v_cache")), ptx_u64(k, 0),
                               ptx_u64(k, 2 * shape->head_dim),
                               ptx_u32(k, 2 * shape->head_dim * shape->kv_heads)};
}

/* As soon as all blocks have read the count, while their first weights are on the way. */
static void count_launch(const emitter *e)
{
    PTX_IF(e->k, ptx_eq(e->thread, (consumer_warps(e) - 1) * WARP)) {
        ptx_val is_last = ptxd_arrive(e);
        ptx_guard(e->k, is_last);
        ptx_store(e->k, STATE(e, PTX_U32, launches), 0, ptx_add(e->launches, 1));
    }
}

static void prefetch_first(ptx_fn *k, ptx_net *net, const decode_plan *plan, uint32_t body)
{
    const product_plan *p = &plan->layout.products[body];
    for (ptx_tensor i = PTX_TENSOR_Q; p->stage && i <= PTX_TENSOR_DOWN; i++)
        if (tensor_of(net, i) == net->matrices[p->stage->matrices[0].index].tensor)
            ptxd_prefetch_first_rows(k, plan, p, ptx_arg(k, matrix_names[i]));
}

static ptx_fn *emit(ptx_module *m, const ptx_block_spec *given, ptx_net *net,
                    const decode_plan *plan)
{
    const ptx_transformer *shape = &net->shape;
    const uint32_t first = plan->list.loop_first + (given->phase ? given->phase - 1 : 0),
                   end = given->phase ? first + 1 : plan->list.loop_end;
    ptx_fn *k = ptx_kernel(
        m, NAME,
        "f16 *input, f16 *output, u8 *q, u8 *k, u8 *v, u8 *o, u8 *gate, u8 *up, u8 *down,"
        "f32 *attn_norm, f32 *ffn_norm, f16 *k_cache, f16 *v_cache, u32 seq_pos");
    ptx_describe(k,
                 "One token through a transformer block: hidden %u, ffn %u, %u/%u heads of %u.\n"
                 "Any grid will do whose blocks are all resident.",
                 shape->hidden, shape->ffn, shape->heads, shape->kv_heads, shape->head_dim);
    ptx_params(k, given->workspace ? "u8 *workspace" : "");
    prefetch_first(k, net, plan, first);
    emitter e;
    ptx_val tensors[PTX_TENSOR_ROPE_FACTORS] = {0};
    ptxd_begin_kernel(&e, k, plan,
                      given->workspace ? ptx_arg(k, "workspace")
                                       : ptx_array(k, PTX_GLOBAL, "transformer_block_scratch",
                                                   PTX_U8, plan->scratch_bytes, 128, NULL),
                      given->workspace);
    bind_parameters(&e, given, net, tensors);
    ptxd_open_bands(&e);
    ptxd_deal_rows(&e);
    ptx_barrier(k);
    PTX_IF(k, ptx_ge(e.warp, consumer_warps(&e))) {
        ptxd_gather_bodies(&e, first, end);
        ptx_return(k);
    }
    e.launches = ptx_load(STATE(&e, PTX_U32, launches), 0);
    ptxd_fetch_codebooks(&e);
    ptxd_tabulate_rotations(&e);
    ptxd_sync_consumers(&e);
    if (end == plan->list.loop_end)
        count_launch(&e);
    ptxd_rejoin_lanes(&e);
    ptxd_emit_bodies(&e, first, end, ptxd_emit_stage);
    ptxd_report_lateness(&e);
    return k;
}

ptx_fn *ptx_block_kernel(ptx_module *m, const ptx_block_spec *spec)
{
    ptx_block_spec given;
    ptx_block_spec_init(&given);
    if (spec && !ptx_read_sized(&given, sizeof given, spec))
        ptx_refuse(m, NAME ": the spec was not set up by ptx_block_spec_init");
    ptx_net *net = net_of(m, &given);
    /* On Hopper, one copy of each channel is quickest. */
    const decode_spec wish = {.shared_bytes =
                                  given.shared_bytes ? given.shared_bytes : ptx_shared_limit(m),
                              .patience = given.patience,
                              .bulk_copies = has_bulk_copies(ptx_sm(m)),
                              .tuning = {.copies = has_bulk_copies(ptx_sm(m)) ? 1 : 0}};
    decode_plan plan;
    ptx_fn *k = NULL;
    if (ptxd_plan(&plan, net, &wish)) {
        ptxd_plan_gathering(&plan);
        k = emit(m, &given, net, &plan);
    } else {
        ptx_refuse(m, NAME ": %s", ptx_net_error(net));
    }
    ptxd_free_plan(&plan);
    ptx_net_free(net);
    return ptx_error(m) ? NULL : k;
}
