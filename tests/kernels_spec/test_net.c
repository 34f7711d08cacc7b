/* Nets of the caller's: what they compute on both paths, and what is refused. */
#include <string.h>

#include "tests/support/models.h"
#include "tests/support/twin.h"

#define main example_main
#include "docs/examples/own_model.c" /* NOLINT(bugprone-suspicious-include) */
#undef main

TEST(the_example_computes_what_it_says)
{
    twins t = twins_new(false);
    const twin *x = twin_embed(&t, HIDDEN), *y;
    for (t.layer = 0; t.layer < 2; t.layer++) {
        y = twin_norm(&t, x, "attn_norm");
        const twin *q = twin_heads(&t, twin_linear(&t, y, "attn_q", HIDDEN, false), 32),
                   *k = twin_heads(&t, twin_linear(&t, y, "attn_k", HIDDEN, false), 32),
                   *v = twin_heads(&t, twin_linear(&t, y, "attn_v", HIDDEN, false), 32);
        y = twin_linear(&t, twin_attention(&t, q, k, v, 0, true), "attn_output", HIDDEN, false);
        x = twin_apply(&t, TWIN_PLUS, x, y);
        y = twin_linear(&t, twin_norm(&t, x, "ffn_norm"), "ffn_up", FFN, false);
        y = twin_norm(&t, twin_apply(&t, TWIN_SQUARED_RELU, y, NULL), "ffn_sub_norm");
        x = twin_apply(&t, TWIN_PLUS, x, twin_linear(&t, y, "ffn_down", HIDDEN, false));
    }
    t.layer = -1;
    y = twin_norm(&t, x, "output_norm");
    ptx_net *net = ptx_net_new("own");
    ptx_net_set(net, "block_count", 2);
    ptx_net_set(net, "attention.head_count", 2);
    ptx_net_set(net, "vocab_size", VOCAB);
    describe(net);
    twin_check(test_device(), net, NULL, twin_linear(&t, y, "token_embd", VOCAB, false), y);
    twins_free(&t);
}

/* ---- Random nets ---- */

typedef struct inventor {
    twins t;
    test_rng rng;
    unsigned names;
} inventor;

static uint32_t below(inventor *n, uint32_t bound)
{
    return (uint32_t)test_random_below(&n->rng, bound);
}

static const char *new_name(inventor *n)
{
    static char name[16];
    (void)snprintf(name, sizeof name, "t%u", n->names++);
    return name;
}

static const twin *some_linear(inventor *n, const twin *x, uint32_t width)
{
    const bool has_bias = !below(n, 3);
    return twin_linear(&n->t, x, new_name(n), width, has_bias);
}

static const twin *maybe_norm(inventor *n, const twin *x)
{
    const uint32_t kind = below(n, 3);
    return kind ? twin_norm(&n->t, x, kind > 1 ? new_name(n) : NULL) : x;
}

static const twin *maybe_scaled(inventor *n, const twin *x)
{
    const uint32_t kind = below(n, 6);
    if (kind > 2)
        return x;
    return twin_apply(&n->t, TWIN_TIMES, x,
                      kind ? twin_vector(&n->t, new_name(n), kind == 1 ? 1 : x->width)
                           : twin_number(&n->t, 0.6 + 0.1 * n->t.layer));
}

static const twin *some_attention(inventor *n, const twin *x)
{
    const uint32_t dim = 16 << below(n, 2), kv_heads = 1 + below(n, 2), group = 1 + below(n, 3);
    const uint32_t widths[] = {group * kv_heads * dim, kv_heads * dim, kv_heads * dim};
    const twin *fused = below(n, 2) ? some_linear(n, x, widths[0] + 2 * widths[1]) : NULL,
               *parts[3];
    const uint32_t count = below(n, 4) ? 3 : 2; /* else the values are the keys */
    for (uint32_t i = 0, first = 0; i < count; first += widths[i++]) {
        const twin *part =
            fused ? twin_slice(&n->t, fused, first, widths[i]) : some_linear(n, x, widths[i]);
        parts[i] =
            maybe_norm(n, twin_heads(&n->t, below(n, 3) ? part : maybe_scaled(n, part), dim));
    }
    const uint32_t window = below(n, 2) ? (uint32_t)n->t.layer % 3 * 2 : 0;
    return twin_attention(&n->t, parts[0], parts[1], parts[count - 1], window, below(n, 2));
}

static const twin *some_ffn(inventor *n, const twin *x)
{
    static const uint32_t widths[] = {8, 40, 256, 296};
    const uint32_t width = widths[below(n, COUNT_OF(widths))];
    const twin *first = some_linear(n, x, width);
    if (below(n, 3))
        return maybe_norm(n, twin_apply(&n->t, TWIN_SWIGLU, first, some_linear(n, x, width)));
    return maybe_norm(n, twin_apply(&n->t, TWIN_CAP, first, twin_number(&n->t, 2)));
}

static const twin *some_branch(inventor *n, const twin *input, uint32_t width)
{
    const twin *inner = below(n, 2) ? some_attention(n, input) : some_ffn(n, input);
    return maybe_scaled(n, maybe_norm(n, some_linear(n, inner, width)));
}

static const twin *some_layer(inventor *n, const twin *x)
{
    for (uint32_t branches = 1 + below(n, 2); branches--;) {
        const twin *input = twin_norm(&n->t, x, new_name(n));
        const twin *sum = twin_apply(&n->t, TWIN_PLUS, x, some_branch(n, input, x->width));
        if (!below(n, 3))
            sum = twin_apply(&n->t, TWIN_PLUS, sum,
                             some_branch(n, below(n, 2) ? input : x, x->width));
        x = below(n, 5) ? sum : twin_norm(&n->t, sum, NULL);
    }
    return x;
}

static void check_invented(uint64_t seed, ptx_device *device, uint32_t rows)
{
    static const uint32_t widths[] = {8, 64, 72, 520};
    inventor n = {twins_new(true), .rng = {seed}};
    const uint32_t kinds = 1 + below(&n, 2);
    const twin *x = maybe_scaled(&n, twin_embed(&n.t, widths[below(&n, COUNT_OF(widths))]));
    PTX_LAYERS(n.t.net, layer, 1 + below(&n, 5)) {
        n.t.layer = (int)layer;
        n.rng.state = seed * 1000 + layer % 3 % kinds;
        n.names = 0;
        x = some_layer(&n, x);
    }
    n.t.layer = -1;
    n.names = 100;
    const twin *hidden = maybe_norm(&n, x),
               *logits = maybe_scaled(&n, some_linear(&n, hidden, TWIN_VOCAB));
    ptx_net_logits(logits->act);
    ptx_model_options options = test_model_options();
    options.tuning = seed % 2 ? "warps=2,solo=2" : NULL;
    options.rows = rows;
    twin_check(device, n.t.net, &options, logits, hidden);
    twins_free(&n.t);
}

TEST(random_nets_compute_what_they_describe)
{
    const char *wish = getenv("PTXGEN_TEST_SEED"); /* the first */
    const uint64_t first = wish ? strtoull(wish, NULL, 10) : 180;
    for (uint64_t seed = first; seed < first + 12; seed++) {
        char name[64];
        ptx_device *device;
        (void)snprintf(name, sizeof name, "sim:sm=%d,sms=%d,seed=%d", seed % 3 ? 90 : 80,
                       (int)(2 + seed % 11), (int)seed);
        print_message("seed %d\n", (int)seed);
        assert_ok(ptx_device_open(test_on_gpu() ? "cuda" : name, NULL, &device));
        check_invented(seed, device, 0);
        check_invented(seed, device, 2 + seed % 5);
        ptx_device_close(device);
    }
}

/* The first mix goes straight into attention, and has more parts than a lane waits for at once. The
 * second's matrices end in short strips, and its down has two groups with a short k-block. The
 * third's scores are a mix, so no dense product comes between two choices. */
static void check_mixtures(ptx_device *device, const ptx_model_options *options)
{
    twins t = twins_new(true);
    const twin *x = twin_embed(&t, 72);
    PTX_LAYERS(t.net, layer, 2) {
        t.layer = (int)layer;
        const twin *input = twin_norm(&t, x, "norm"),
                   *heads =
                       twin_heads(&t,
                                  twin_mixture(&t, input, twin_linear(&t, input, "all", 16, false),
                                               16, "a", 8, 32),
                                  16),
                   *y = twin_linear(&t, twin_attention(&t, heads, heads, heads, 0, true), "out", 72,
                                    false);
        input = twin_norm(&t, twin_apply(&t, TWIN_PLUS, x, y), NULL);
        y = twin_mixture(&t, input, twin_linear(&t, input, "some", 5, true), 2, "b", 552, 8);
        x = twin_apply(&t, TWIN_PLUS, x, twin_mixture(&t, input, y, 8, "c", 8, 72));
    }
    t.layer = -1;
    const twin *hidden = twin_norm(&t, x, "norm"),
               *logits = twin_linear(&t, hidden, "logits", TWIN_VOCAB, false);
    ptx_net_logits(logits->act);
    twin_check(device, t.net, options, logits, hidden);
    twins_free(&t);
}

/* With 20 blocks, some have no strip of an expert. */
TEST(mixtures_compute_what_they_describe_and_have_no_race)
{
    static const char *const devices[] = {"sim:sm=90,sms=3,checks=511",
                                          "sim:sm=80,sms=20,seed=1,checks=511"};
    for (size_t i = 0; i < 2 * COUNT_OF(devices); i++) {
        ptx_device *device;
        assert_ok(ptx_device_open(devices[i / 2], NULL, &device));
        const ptx_model_options options = {sizeof options, .blocks = i / 2 ? 20 : 3,
                                           .rows = i % 2 ? 6 : 1, .tuning = "warps=2"};
        check_mixtures(device, &options);
        ptx_device_close(device);
    }
    check_mixtures(test_device(), &(ptx_model_options){sizeof(ptx_model_options), .rows = 6});
}

/* ---- What is refused ---- */

static ptx_act begin(ptx_net **net)
{
    *net = ptx_net_new("test");
    ptx_net_set(*net, "vocab_size", 16);
    return ptx_net_embed(*net, "token_embd", 32);
}

static void expect_refusal(ptx_net *net, ptx_act x, int line, const char *rule)
{
    const ptx_net_tensor *t;
    char place[32];
    ptx_net_logits(ptx_net_output(x));
    for (size_t i = 0; (t = ptx_net_tensor_at(net, i)); i++)
        ptx_net_declare(net, t->name, PTX_FORMAT_F32, NULL, 0);
    assert_false(ptx_net_check(net));
    (void)snprintf(place, sizeof place, "test_net.c:%d: ", line);
    assert_contains(ptx_net_error(net), place);
    assert_contains(ptx_net_error(net), rule);
    ptx_net_free(net);
}

static ptx_act by_experts(ptx_act x)
{
    return ptx_net_expert_linear(x, ptx_net_top_k(x, 2, 1), "e", 32);
}

#define REFUSES(rule, call) (x = begin(&net), expect_refusal(net, call, __LINE__, rule))

static ptx_val shuffles(ptx_val a, ptx_val b)
{
    return (void)b, ptx_shfl_xor(a, 1);
}

static ptx_val counts_threads(ptx_val a, ptx_val b)
{
    return (void)b, ptx_add(a, ptx_cvt(PTX_F32, ptx_sreg(ptx_fn_of(a), PTX_TID_X)));
}

static ptx_val waits(ptx_val a, ptx_val b)
{
    return (void)b, ptx_barrier(ptx_fn_of(a)), a;
}

static ptx_val compares(ptx_val a, ptx_val b)
{
    return ptx_lt(a, b);
}

TEST(a_graph_that_cannot_be_lowered_is_refused_with_its_line_and_rule)
{
    ptx_net *net;
    ptx_act x;
    REFUSES("equally wide", ptx_net_map(ptx_plus, x, ptx_net_linear(x, "a", 8)));
    REFUSES("has shfl", ptx_net_map(shuffles, x, NULL));
    REFUSES("nothing of its thread", ptx_net_map(counts_threads, x, NULL));
    REFUSES("makes no statement", ptx_net_map(waits, x, NULL));
    REFUSES("gives no f32", ptx_net_map(compares, x, x));
    REFUSES("gives no f32", ptx_net_map(ptx_plus, x, NULL));
    REFUSES("straight into attention", ptx_net_norm(ptx_net_heads(x, 16), "n", 0));
    REFUSES("no whole heads", ptx_net_heads(x, 24));
    REFUSES("ptx_net_heads", ptx_net_attention(x, x, x, NULL));
    REFUSES("only a linear", ptx_net_slice(x, 0, 8));
    REFUSES("lies within", ptx_net_slice(ptx_net_linear(x, "a", 8), 8, 8));
    REFUSES("multiple of 8", ptx_net_linear(ptx_net_linear(x, "a", 12), "b", 8));
    REFUSES("two shapes", ptx_net_linear(x, "token_embd", 8));
    REFUSES("depends on the token", ptx_net_vector(net, "v", 32));
    REFUSES("eps", ptx_net_norm(x, NULL, -1));
    REFUSES("whole runs", ptx_net_slice_each(ptx_net_linear(x, "a", 32), 24, 0, 8));
    REFUSES("not of 33 among 32", ptx_net_top_k(x, 33, 1));
    REFUSES("expert linears alone", ptx_net_norm(ptx_net_top_k(x, 8, 1), NULL, 0));
    REFUSES("a choice from", ptx_net_expert_linear(x, x, "e", 8));
    REFUSES("as they are", ptx_net_mix(x));
    REFUSES("with their like", ptx_net_map(ptx_plus, x, by_experts(x)));
    REFUSES("ptx_delta_net_init", ptx_net_delta(x, x, x, x, NULL));
    const ptx_delta_net delta = {sizeof delta, .key_heads = 1, .dim = 16, .taps = 4};
    REFUSES("the gate 512 and qkv 544", ptx_net_delta(x, x, x, x, &delta));

    x = ptx_net_linear(begin(&net), "a", 16);
    ptx_net_logits(ptx_net_norm(x, NULL, 0));
    ptx_net_declare(net, "a.weight", PTX_FORMAT_F32, NULL, 0);
    ptx_net_declare(net, "token_embd.weight", PTX_FORMAT_F32, NULL, 0);
    ptx_model *model;
    assert_fails(ptx_model_from_net(test_device(), net, NULL, &model), PTX_ERR_UNSUPPORTED,
                 "the logits are a linear");
    begin(&net);
    assert_fails(ptx_model_from_net(test_device(), net, NULL, &model), PTX_ERR_INVALID,
                 "no logits");
}

static ptx_net *with_layers(uint32_t layers, uint32_t maps)
{
    const ptx_net_tensor *t;
    ptx_net *net;
    ptx_act x = begin(&net);
    PTX_LAYERS(net, layer, layers) {
        x = ptx_net_norm(ptx_net_linear(x, "a", 32), NULL, 0);
        for (uint32_t i = 0; i < maps; i++)
            x = ptx_net_map(squared_relu, x, NULL);
    }
    ptx_net_logits(ptx_net_output(x));
    for (size_t i = 0; (t = ptx_net_tensor_at(net, i)); i++)
        ptx_net_declare(net, t->name, PTX_FORMAT_F16, NULL, 0);
    ptx_net_check(net);
    return net;
}

TEST(the_limits_hold_exactly)
{
    const struct {
        uint32_t layers, maps;
        const char *refusal;
    } cases[] = {{1024, 0, NULL},     {1025, 0, "1 to 1024 layers"}, {1, 29, NULL},
                 {1, 30, "up to 32"}, {1, 100000, "up to 32"},       {3, 100000, "262144"}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        ptx_net *net = with_layers(cases[i].layers, cases[i].maps);
        if (cases[i].refusal)
            assert_contains(ptx_net_error(net), cases[i].refusal);
        else
            assert_null(ptx_net_error(net));
        ptx_net_free(net);
    }
}

TEST(any_allocation_may_fail)
{
    for (size_t fatal = 1, made = SIZE_MAX; fatal <= made; fatal++) {
        char text[512];
        test_fail_allocation(fatal);
        ptx_net *net = with_layers(2, 1);
        const size_t length = ptx_net_text(net, text, sizeof text);
        made = test_fail_allocation(0);
        if (fatal <= made)
            assert_contains(ptx_net_error(net), "out of memory");
        assert_int_equal(length > 0, fatal > made);
        ptx_net_free(net);
    }
}

/* ---- Files ---- */

static void gelu_llama(ptx_net *net)
{
    ptx_attention how;
    ptx_attention_init(&how);
    ptx_net_read_rope(net, PTX_ROPE_NEIGHBOURS, &how);
    ptx_act x = ptx_net_embed(net, "token_embd", ptx_net_size(net, "embedding_length")), q, k, v;
    PTX_LAYERS(net, layer, ptx_net_size(net, "block_count")) {
        ptx_net_qkv(ptx_net_norm(x, "attn_norm", 1e-5), &q, &k, &v);
        x = ptx_net_map(ptx_plus, x,
                        ptx_net_linear(ptx_net_attention(q, k, v, &how), "attn_output", 256));
        x = ptx_net_map(ptx_plus, x,
                        ptx_net_gated_ffn(ptx_net_norm(x, "ffn_norm", 1e-5), ptx_geglu));
    }
    ptx_net_logits(ptx_net_output(ptx_net_norm(x, "output_norm", 1e-5)));
}

TEST(a_registered_architecture_loads_its_files_and_goes_before_the_built_in_one)
{
    const ptx_architecture own[] = {{"mine", gelu_llama}, {"llama", gelu_llama}};
    random_model shape = random_model_default();
    ptx_model_options options = test_model_options();
    options.architectures = own;
    float first[3];
    for (size_t i = 0; i < COUNT_OF(first); i++) {
        const float *logits;
        shape.arch = i ? "llama" : "mine";
        options.architecture_count = i == 2 ? 1 : 2;
        test_model t =
            test_open_model(test_save_model(random_model_build(&shape)), NULL, &options, 0);
        assert_string_equal(ptx_model_get_info(t.model)->shape->architecture, shape.arch);
        assert_ok(ptx_decode(t.sequence, 7, &logits));
        first[i] = logits[0];
        test_close_model(&t);
    }
    assert_true(first[0] == first[1] && first[1] != first[2]);
}

TEST(ptxdump_shows_a_models_stages_and_takes_it_in_every_verb)
{
    const random_model shape = random_model_default();
    const char *path = test_save_model(random_model_build(&shape));
    assert_shell(0, "llama: 2 layers, 12 stages in 7 bodies", "ptxdump net %s", path);
    assert_shell(0, "1  gate_up            147456  ffn_gate.weight 512 x 256 q4_k, ffn_up.weight",
                 "ptxdump net %s", path);
    assert_shell(0, "s1 -> s2 [label=\"256\"]", "ptxdump net --graphviz %s", path);
    assert_shell(0, "2 layers, hidden 256, ffn 512, 4/2 heads of 64, 320 tokens",
                 "ptxdump decode_token model=%s", path);
    assert_shell(
        0, "decode_token",
        "for verb in fmt check stats cfg; do ptxdump $verb decode_token model=%s || exit; done",
        path);
    assert_shell(1, "absent.gguf", "ptxdump stats decode_token model=absent.gguf");
}
