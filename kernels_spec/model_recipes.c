/* The kernels of models in the catalogue. */
#include <ptxgen/ir.h>

#include <string.h>

#include "catalogue.h"
#include "kernels_spec/cache/cache.h"
#include "kernels_spec/rows/rows.h"
#include "prompt/prompt.h"

/* ---- One block ---- */

static const ptx_option block_options[] = {
    {"hidden", "3584", "the width of the input and the output"},
    {"ffn", "18944", "the width between gate and down"},
    {"heads", "28", "query heads"},
    {"kv_heads", "1", "key and value heads"},
    {"head_dim", "hidden/heads", "the width of a head"},
    {"eps", "1e-6", "of the norms"},
    {"rope", "none", "none; neighbours (or normal), as in llama; halves (or neox), as in qwen"},
    {"rope_base", "10000", "RoPE's base"},
    {"format", "q4_k", "of the matrices, such as f16, q8_0 or iq4_xs; docs/formats.md lists them"},
    {"q", "format", "the format of q"},
    {"k", "format", "the format of k"},
    {"v", "format", "the format of v"},
    {"o", "format", "the format of o"},
    {"gate", "format", "the format of gate"},
    {"up", "format", "the format of up"},
    {"down", "format", "the format of down"},
    {"biases", "none", "none, qkv or all: appends an f32 parameter for each"},
    {"workspace", "no", "appends a parameter for the scratch, which is otherwise a global"},
    {"shared", "all", "the most bytes of shared memory to use"},
    {"phase", "0", "1 to 5 for one phase alone, to be launched in turn on one workspace"},
    {0},
};

static uint32_t format_option(ptx_module *m, const ptx_options *given, const char *key)
{
    const char *name = ptx_option_text(given, key);
    ptx_format format = PTX_FORMAT_Q4_K;
    if (strcmp(name, "format") == 0)
        name = ptx_option_text(given, "format");
    if (!ptx_format_named(name, &format))
        ptx_refuse(m, "%s=%s: there is no such format", key, name);
    return format;
}

static ptx_fn *build_block(ptx_module *m, const ptx_options *given)
{
    static const char *const matrices[] = {"q", "k", "v", "o", "gate", "up", "down"};
    static const uint32_t biases[] = {0, 7, 127};
    ptx_block_spec spec;
    ptx_block_spec_init(&spec);
    spec.hidden = ptx_option_u32(given, "hidden");
    spec.ffn = ptx_option_u32(given, "ffn");
    spec.heads = ptx_option_u32(given, "heads");
    spec.kv_heads = ptx_option_u32(given, "kv_heads");
    spec.head_dim = ptx_option_u32(given, "head_dim");
    spec.eps = ptx_option_real(given, "eps");
    spec.rope =
        (uint32_t)(ptx_option_choice(given, "rope", "none|neighbours|normal|halves|neox") + 1) / 2;
    spec.rope_base = ptx_option_real(given, "rope_base");
    for (int i = 0; i <= PTX_TENSOR_DOWN; i++)
        spec.formats[i] = format_option(m, given, matrices[i]);
    spec.biases = biases[ptx_option_choice(given, "biases", "none|qkv|all")];
    spec.workspace = ptx_option_flag(given, "workspace");
    spec.shared_bytes = ptx_option_u32(given, "shared");
    spec.phase = ptx_option_u32(given, "phase");
    return ptx_block_kernel(m, &spec);
}

const ptx_recipe ptx_recipe_transformer_block = {
    "transformer_block_megakernel", "One token through one transformer block, in one launch",
    block_options, build_block};

/* ---- A whole model, as the decoder would build it ---- */

static const ptx_option token_options[] = {
    {"model", "none", "a GGUF file, for ptxdump: it takes the place of the keys up to finer"},
    {"architecture", "qwen2", "llama, qwen2, qwen3, gemma3, or another that is built in"},
    {"layers", "28", "transformer blocks"},
    {"hidden", "3584", "the width between layers"},
    {"ffn", "18944", "the width between gate and down"},
    {"heads", "28", "query heads"},
    {"kv_heads", "4", "key and value heads"},
    {"head_dim", "hidden/heads", "the width of a head"},
    {"vocab", "152064", "tokens"},
    {"format", "q4_k", "of most matrices"},
    {"finer", "q6_k", "of the output, and of v and down in every other layer"},
    {"sms", "132", "the device's multiprocessors"},
    {"l2", "52428800", "the bytes of its L2 cache"},
    {"rate", "1693", "the bytes that its memory can give in a clock of the SMs"},
    {"shared", "all", "the most bytes of shared memory to use"},
    {"portable", "no", "leaves Hopper's instructions out"},
    {"trace", "no", "records each stage's times"},
    {"tuning", "", "key=value,key=value, as in docs/decode.md"},
    {0},
};

static void declare_tensors(ptx_module *m, const ptx_options *given, ptx_net *net)
{
    const uint32_t format = format_option(m, given, "format"),
                   finer = format_option(m, given, "finer");
    const ptx_net_tensor *t;
    for (size_t i = 0; (t = ptx_net_tensor_at(net, i)); i++) {
        const char *in_layer = strchr(t->name + strlen("blk."), '.');
        const bool is_finer = in_layer && in_layer[-1] % 2 &&
                              (strstr(in_layer, ".attn_v.") || strstr(in_layer, ".ffn_down."));
        if (!t->is_declared)
            ptx_net_declare(net, t->name,
                            t->is_vector ? PTX_FORMAT_F32
                            : is_finer   ? finer
                                         : format,
                            NULL, 0);
    }
}

/* NULL after an error of the module. */
static ptx_net *net_of_keys(ptx_module *m, const ptx_options *given, const char *name)
{
    const ptx_architecture *architecture =
        ptx_architecture_find(ptx_option_text(given, "architecture"));
    char fault[ERROR_BYTES] = "the architecture is not one that is built in";
    ptx_transformer shape;
    ptx_transformer_init(&shape);
    shape.layers = ptx_option_u32(given, "layers");
    shape.hidden = ptx_option_u32(given, "hidden");
    shape.ffn = ptx_option_u32(given, "ffn");
    shape.heads = ptx_option_u32(given, "heads");
    shape.kv_heads = ptx_option_u32(given, "kv_heads");
    shape.head_dim = ptx_option_u32(given, "head_dim");
    shape.vocab = ptx_option_u32(given, "vocab");
    if (strcmp(ptx_option_text(given, "model"), "none") != 0)
        ptx_refuse(m,
                   "%s: this library reads no files; ptx_catalogue_build_for takes a model's net",
                   name);
    if (!architecture || !ptxn_complete_shape(&shape, fault)) {
        ptx_refuse(m, "%s: %s", name, fault);
        return NULL;
    }
    shape.architecture = architecture->name;
    ptx_net *net = ptxn_net_of_shape(&shape);
    ptx_net_declare(net, "output.weight", format_option(m, given, "finer"), NULL, 0);
    for (uint32_t i = 0; strcmp(shape.architecture, "qwen2") == 0 && i < 3 * shape.layers; i++) {
        char bias[NAME_BYTES];
        ptxn_name_tensor((ptx_tensor)(PTX_TENSOR_Q_BIAS + i % 3), i / 3, bias);
        ptx_net_declare(net, bias, PTX_FORMAT_F32, NULL, 0);
    }
    architecture->describe(net);
    declare_tensors(m, given, net);
    return net;
}

/* With the kernels that a pool of pages takes. */
static ptx_fn *emit_rows(ptx_module *m, ptx_net *net, const decode_plan *plan)
{
    (void)net;
    ptx_fn *k = ptxr_pass_kernel(m, plan, plan->most_rows);
    if (plan->most_rows > ROW_GROUP)
        ptxr_pass_kernel(m, plan, ROW_GROUP);
    ptxk_pages_kernel(m, &plan->list);
    ptxk_copy_kernel(m);
    if (plan->net->deltas)
        ptxk_keep_kernel(m, &plan->list);
    return k;
}

typedef ptx_fn *(*model_emitter)(ptx_module *m, ptx_net *net, const decode_plan *plan);

static ptx_fn *build_for_model(ptx_module *m, const ptx_options *given, const char *name,
                               model_emitter emit)
{
    const uint32_t shared_bytes = ptx_option_u32(given, "shared");
    decode_spec spec = {.sm_count = ptx_option_u32(given, "sms"),
                        .l2_bytes = ptx_option_u32(given, "l2"),
                        .bytes_per_clock = ptx_option_u32(given, "rate"),
                        .shared_bytes = shared_bytes ? shared_bytes : ptx_shared_limit(m),
                        .bulk_copies = !ptx_option_flag(given, "portable") &&
                                       has_bulk_copies((uint32_t)ptx_sm(m)),
                        .has_rows = emit == emit_rows,
                        .trace = ptx_option_flag(given, "trace")};
    const ptx_ir_module *ir = ptx_ir_of(m);
    spec.is_sm_90a = spec.bulk_copies && ir && ir->sm == 90 && ir->sm_suffix == 'a';
    char fault[ERROR_BYTES] = "it takes sm_80 or later, and 1 to 1024 SMs";
    if (ptx_sm(m) < 80 || spec.sm_count - 1 >= 1024 ||
        !ptxd_read_tuning(ptx_option_text(given, "tuning"), &spec.tuning, fault)) {
        ptx_refuse(m, "%s: %s", name, fault);
        return NULL;
    }
    ptx_net *own = ptx_option_net(given) ? NULL : net_of_keys(m, given, name),
            *net = own ? own : ptx_option_net(given);
    decode_plan plan;
    ptx_fn *k = ptxd_plan(&plan, net, &spec) && !ptx_error(m) ? emit(m, net, &plan) : NULL;
    if (ptx_net_error(net))
        ptx_refuse(m, "%s: %s", name, ptx_net_error(net));
    ptxd_free_plan(&plan);
    ptx_net_free(own);
    return k;
}

static ptx_fn *emit_token(ptx_module *m, ptx_net *net, const decode_plan *plan)
{
    return (void)net, ptxd_token_kernel(m, plan, false);
}

static ptx_fn *build_token(ptx_module *m, const ptx_options *given)
{
    return build_for_model(m, given, "decode_token", emit_token);
}

static ptx_fn *build_rows(ptx_module *m, const ptx_options *given)
{
    return build_for_model(m, given, "decode_rows", emit_rows);
}

const ptx_recipe ptx_recipe_decode_rows = {
    "decode_rows", "Up to 16 tokens of any sequences through a whole model, in one launch",
    token_options, build_rows};

static ptx_fn *emit_prompt_kernels(ptx_module *m, ptx_net *net, const decode_plan *plan)
{
    const bool has_wgmma = plan->spec.is_sm_90a;
    const uint32_t tile = plan->spec.tuning.tile;
    stage_list list;
    ptx_fn *kernels[MOST_BODIES][2], *multipliers[MOST_FORMATS], *attend = NULL;
    if (ptxn_lower(net, APART_AND_SPLIT, &list)) {
        ptxp_stage_kernels(m, &list, kernels);
        ptxp_logits_kernel(m, &list.stages[list.count - 1]);
        ptxp_multiply_kernels(m, &list,
                              least(tile ? tile : MOST_TILE_TOKENS, most_tile_tokens(has_wgmma)),
                              has_wgmma, multipliers);
        for (uint32_t body = 0; body < list.body_count && !attend; body++)
            attend = body_of(&list, body)->kind == STAGE_ATTENTION ? kernels[body][1] : NULL;
    }
    if (!attend)
        ptx_net_refuse(net, "the model has no attention");
    ptxn_free_stages(&list);
    return attend;
}

static ptx_fn *build_prompt(ptx_module *m, const ptx_options *given)
{
    return build_for_model(m, given, "attend", emit_prompt_kernels);
}

const ptx_recipe ptx_recipe_attend = {
    "attend", "Causal flash attention, with the other kernels of the batched path", token_options,
    build_prompt};

const ptx_recipe ptx_recipe_decode_token = {
    "decode_token", "One token through a whole model, in one launch", token_options, build_token};

static ptx_fn *build_repack(ptx_module *m, const ptx_options *given)
{
    return ptxl_repack_kernel(m, ptxd_format((ptx_format)format_option(m, given, "format")), false);
}

const ptx_recipe ptx_recipe_repack = {
    "repack", "Moves a matrix from GGUF's layout to that of decode_token",
    (const ptx_option[]){{"format", "q4_k", "of the matrix"}, {0}}, build_repack};
