/* Each architecture against llama.cpp on the file's F32 twin: both paths, and the float64 reference
 * that other tests and ptxbench rely on. Without llama.cpp, the paths are held to that reference.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tests/support/models.h"

enum { TOKENS = 20 };

static void require_modules(const char *modules)
{
    test_result run = test_shell("python3 -c 'import %s'", modules);
    const int status = run.status;
    test_result_free(&run);
    if (status)
        test_skip("it needs Python's numpy and gguf");
}

static test_model open_shape(const char *shape)
{
    return test_open_model(test_shape(shape), NULL, NULL, TOKENS);
}

static const char *token_list(const test_model *t, uint32_t tokens[TOKENS])
{
    static char list[TOKENS * 12];
    for (size_t i = 0, used = 0; i < TOKENS; i++) {
        tokens[i] = test_token(t, i);
        used += (size_t)snprintf(list + used, sizeof list - used, i ? ",%u" : "%u", tokens[i]);
    }
    return list;
}

/* NULL if llama.cpp is not installed. */
static float *logits_of_llama(const test_model *t, const char *list, const char *window)
{
    test_result run = test_shell("command -v llama-tokenize && python3 -c 'import gguf'");
    const bool is_there = run.status == 0;
    test_result_free(&run);
    if (!is_there)
        return NULL;
    assert_shell(0, "",
                 "d=%s p=$(dirname $(command -v llama-tokenize))/.. && { [ -x $d/llama_logits ] || "
                 "cc tests/oracle/llama_logits.c -o $d/llama_logits -I$p/include -L$p/lib "
                 "-Wl,-rpath,$p/lib -lllama -lggml -lggml-base; } && "
                 "python3 tests/oracle/dequantise.py %s $d/twin.gguf && "
                 "$d/llama_logits $d/twin.gguf %s $d/logits %s",
                 test_dir(), ptx_gguf_path(t->file), list, window);
    size_t bytes;
    float *logits = (float *)test_read_file(test_path("logits"), &bytes);
    assert_int_equal(bytes, sizeof(float) * TOKENS * t->vocab);
    return logits;
}

static void hold_rows(const test_model *t, const float *found, const float *expected, double bound,
                      const char *what)
{
    for (size_t i = 0; i < TOKENS; i++) {
        const double error =
            reference_error(found + i * t->vocab, expected + i * t->vocab, t->vocab);
        if (error > bound)
            test_fail("%s: the logits at position %zu are off by %g", what, i, error);
    }
}

static void hold_paths(const test_model *t, const uint32_t *tokens, const float *expected)
{
    const bool has_deltas = ptx_model_get_info(t->model)->state_bytes;
    test_model many =
        test_open_model(ptx_gguf_path(t->file), NULL,
                        has_deltas ? test_rows_for_deltas(16) : test_rows(16), TOKENS);
    float *in_passes = test_feed(&many, tokens, TOKENS, TOKENS, PTX_PATH_DECODE);
    hold_rows(t, in_passes, expected, REFERENCE_TOLERANCE, "many rows");
    free(in_passes);
    test_close_model(&many);
    for (ptx_path path = PTX_PATH_DECODE; path <= PTX_PATH_BATCH; path++) {
        assert_ok(ptx_sequence_rewind(t->sequence, NULL, 0));
        float *found = test_feed(t, tokens, TOKENS, TOKENS, path);
        hold_rows(t, found, expected, path == PTX_PATH_BATCH ? 1e-2 : REFERENCE_TOLERANCE,
                  path == PTX_PATH_BATCH ? "the batched path" : "the decode path");
        free(found);
    }
}

/* `window` is one that llama.cpp would ignore. Its GELU is a table of f16, so it is less exact. */
static void check(const char *shape, const char *window)
{
    test_model t = open_shape(shape);
    uint32_t tokens[TOKENS];
    float *oracle = logits_of_llama(&t, token_list(&t, tokens), window),
          *own = test_zeroed((size_t)TOKENS * t.vocab, sizeof *own);
    reference *r = reference_new(t.file, &(reference_options){.context = TOKENS});
    reference_feed(r, tokens, TOKENS, own);
    if (oracle)
        hold_rows(&t, own, oracle, strstr(shape, "gemma") ? 3e-3 : 1e-4, "the reference");
    hold_paths(&t, tokens, oracle ? oracle : own);
    const bool had_oracle = oracle;
    reference_free(r);
    free(oracle);
    free(own);
    test_close_model(&t);
    if (!had_oracle && !test_on_gpu())
        test_skip("llama.cpp is not installed, so only the reference was compared");
}

TEST(qwen2)
{
    check("tiny", "");
}

TEST(qwen3_with_yarn)
{
    check("tiny-yarn", "");
}

TEST(llama_with_a_window)
{
    check("tiny-mistral", "8");
}

TEST(gemma3)
{
    check("tiny-gemma3", "");
}

TEST(phi3_with_long_factors_and_a_window)
{
    check("tiny-phi3 --set window=11", "11");
}

TEST(phi3_with_short_factors)
{
    check("tiny-phi3 --set original_context=256", "");
}

TEST(mistral3)
{
    check("tiny-mistral3", "");
}

TEST(smollm3)
{
    check("tiny-smollm3", "");
}

TEST(granite)
{
    check("tiny-granite", "");
}

TEST(mixtral)
{
    check("tiny-mixtral", "");
}

TEST(qwen3_with_experts)
{
    check("tiny-qwen3moe", "");
}

TEST(gpt_oss)
{
    check("tiny-gpt-oss --mix mxfp4", "");
}

TEST(qwen35)
{
    check("tiny-qwen35", "");
}

TEST(qwen35_with_experts)
{
    check("tiny-qwen35moe", "");
}

TEST(gemma4)
{
    check("tiny-gemma4", "");
}

TEST(gemma4_with_experts)
{
    check("tiny-gemma4-moe", "");
}

TEST(gemma4_with_embeddings_by_layer_and_shared_keys)
{
    check("tiny-gemma4-ple", "");
}

TEST(fourteen_formats_in_one_file)
{
    check("tiny-yarn --mix motley --set layers=3 --set hidden=256 --set ffn=256", "");
}

TEST(nvfp4_with_its_second_scales)
{
    check("tiny-yarn --mix nvfp4 --set hidden=320 --set ffn=192", "");
    check("tiny-qwen35 --mix nvfp4 --set layers=2 --set period=2", ""); /* ssm_beta has 6 rows */
}

TEST(the_reference_in_numpy_agrees)
{
    require_modules("numpy, gguf");
    test_model t = open_shape("tiny");
    uint32_t tokens[TOKENS];
    const char *list = token_list(&t, tokens);
    assert_shell(0, "", "python3 tools/reference_logits.py %s %s --write %s", ptx_gguf_path(t.file),
                 list, test_path("logits"));
    float *expected = (float *)test_read_file(test_path("logits"), NULL);
    hold_paths(&t, tokens, expected);
    free(expected);
    test_close_model(&t);
}
