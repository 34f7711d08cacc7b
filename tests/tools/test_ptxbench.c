/* Each verb of ptxbench passes its own check of the result, and reports its main figure. */
#include "tests/support/models.h"

TEST(each_verb_reports_json)
{
    const char *const verbs[][2] = {
        {"sim --warm-up 0.001", "decode\""},
        {"sim --sequences 2 --verify 2 --runs 1 --tokens 1", "verify_2_host"},
        {"sim --sequences 3 --runs 1 --tokens 1", "step_3_mapped"},
        {"prompt --runs 1", "prompt\""},
        {"serve --sampled", "serve\""},
        {"draft", "draft\""},
        {"draft --replay", "draft_lookup_pass"},
        {"emit --rounds 50", "emit\""},
        {"adam", "adam"},
        {"sample", "sample"},
        {"wire", "exchange"},
        {"gemm --type bf16 --layout nt", "gemm"}};
    for (size_t i = 0; i < COUNT_OF(verbs); i++)
        assert_shell(
            0, "\"unit\": ", "ptxbench %s --device sim --json >%s && grep '^{\"name\": \"%s' %s",
            verbs[i][0], test_path("out"), verbs[i][1], test_path("out"));
    assert_shell(2, "--help", "ptxbench quickly");
    assert_shell(0, "split as 1",
                 "ptxbench decode --device sim,sim --runs 1 --tokens 1 --no-generate");
    assert_shell(2, "one --device", "ptxbench adam --device sim,sim");
}

TEST(a_past_that_cannot_be_planted_is_checked_by_the_other_path)
{
    assert_shell(0, "path_error",
                 "ptxbench decode %s --depth 5 --no-generate --runs 1 --device sim",
                 test_shape(TEST_DELTA_NET));
    assert_shell(0, "path_error",
                 "ptxbench decode %s --depth 5 --no-generate --runs 1 --device sim,sim",
                 test_tiny_model(0));
}

/* At the first token after this past, the two paths take different experts. */
TEST(a_near_tie_at_the_one_timed_token_is_no_failure)
{
    assert_shell(
        0, "path_error",
        "ptxbench decode %s --depth 9 --tokens 1 --rows 16 --no-generate --runs 1 --device "
        "sim:sm=90,sms=1 --tuning sums=2048",
        test_shape("tiny-qwen35moe --mix f16 --seed 5061 --set hidden=96 --set vocab=515 --set "
                   "kv_heads=3 --set heads=9 --set period=2 --set layers=3 --set experts=33 --set "
                   "experts_used=4 --set expert_ffn=64 --set shared_ffn=32 --set delta_key_heads=2 "
                   "--set delta_value_heads=6 --set delta_dim=48"));
}

TEST(tables_has_the_columns_of_the_manual_and_goes_on_after_a_failure)
{
    const char *printed = test_path("tables.md");
    assert_shell(1, "cannot open", "ptxbench tables missing.gguf %s --device sim >%s",
                 test_tiny_model(0), printed);
    assert_shell(0, "10 full, 10 empty",
                 "awk '/^. missing / { empty += / [|] [|]$/; next } /^[|] / && !/^. Shape / { full "
                 "+= !/[|] [|]/ } END { print full, \"full,\", empty, \"empty\" }' %s",
                 printed);
    assert_shell(0, "", "ptxbench tables --device sim --only block,sample,adam,wire >>%s", printed);
    assert_shell(
        0, "10 of 11",
        "sed 's/ llama.cpp |//; s/ Ratio |//' docs/performance.md >%s.manual; grep -B1 '^|--' %s | "
        "grep '^| ' >%s.heads; echo $(grep -cFxf %s.manual %s.heads) of $(wc -l <%s.heads)",
        printed, printed, printed, printed, printed, printed);
    assert_shell(2, "not 'gemm'", "ptxbench tables missing.gguf --only decode,gemm");
    assert_shell(2, "--prompts takes", "ptxbench tables missing.gguf --prompts 0 --device sim");
}
