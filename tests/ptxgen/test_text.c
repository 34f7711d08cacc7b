/* The text that the builder writes, and its errors. */
#include <locale.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <ptxgen/spec.h>

#include "tests/support/kernels.h"

static ptx_fn *begin(const char *target)
{
    return ptx_kernel(ptx_module_new(target), "k", "f32 *x, u32 n");
}

static void assert_error(ptx_fn *k, int line, const char *part)
{
    char place[64];
    ptx_module *m = ptx_module_of(k);
    assert_null(ptx_text(m));
    (void)snprintf(place, sizeof place, "test_text.c:%d: ", line);
    assert_contains(ptx_error(m), place);
    assert_contains(ptx_error(m), part);
    ptx_module_free(m);
}

#define REFUSED(target, statement, part)                                                           \
    do {                                                                                           \
        ptx_fn *k = begin(target);                                                                 \
        ptx_val x = ptx_arg(k, "x"), n = ptx_arg(k, "n");                                          \
        (void)x, (void)n;                                                                          \
        statement;                                                                                 \
        assert_error(k, __LINE__, part);                                                           \
    } while (0)

TEST(an_error_names_the_callers_line_and_the_cause)
{
    REFUSED("sm_80", ptx_store(k, x, 0, ptx_add(ptx_load(x, 0), n)), "f32 and u32");
    REFUSED("sm_80", ptx_keep(k, ptx_arg(k, "absent")), "absent");
    REFUSED("sm_80", ptx_keep(k, ptx_add(n, 0x100000000)), "fit");
    REFUSED("sm_80", ptx_keep(k, ptx_const(k, PTX_S16, 40000)), "fit");
    REFUSED("sm_80", ptx_keep(k, ptx_load(n, 0)), "pointer");
    REFUSED("sm_80", ptx_if(k, ptx_eq(n, 0)), "never ended");
    REFUSED("sm_80", ptx_break(k), "loop");
    REFUSED("sm_80", ptx_goto(k, ptx_label_new(k, "lost")), "lost");
    REFUSED("sm_80", PTX_INST(k, "frobnicate.u32", n), "frobnicate");
    REFUSED("sm_80", PTX_INST(k, "fence.proxy.async"), "sm_90");
    REFUSED("sm_80", ptx_keep(k, ptx_shared(k, "big", PTX_F32, 20000)), "dynamic");
}

TEST(a_value_cannot_leave_the_branch_that_made_it)
{
    ptx_fn *k = begin("sm_80");
    ptx_val x = ptx_arg(k, "x"), inside = NULL;
    PTX_IF(k, ptx_eq(ptx_arg(k, "n"), 0)) {
        inside = ptx_load(x, 0);
    }
    ptx_store(k, x, 1, inside);
    assert_error(k, __LINE__ - 1, "");
}

TEST(a_name_that_ptx_forbids_or_that_repeats_is_refused)
{
    const char *const names[] = {"a.b",  "9k",  "_",           "WARP_SZ", "",
                                 "a\nb", "a*/", "caf\xC3\xA9", "first"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        ptx_module *m = ptx_module_new("sm_80");
        ptx_kernel(m, "first", "");
        ptx_kernel(m, names[i], "");
        assert_null(ptx_text(m));
        assert_contains(ptx_error(m), "test_text.c");
        ptx_module_free(m);
    }
}

TEST(comments_labels_and_file_names_stay_ascii_text)
{
    static const char hostile[] = "caf\xC3\xA9 */ \"\ntrap;\r\n/* \\";
    ptx_fn *k = begin("sm_80");
    ptx_module_set_line_info(ptx_module_of(k), true);
    ptx_describe_text(k, hostile);
    ptx_comment_text(k, hostile);
    ptx_label label = ptx_label_new(k, hostile);
    ptx_goto(k, label);
    ptx_place(k, label);
    ptx_barrier_at(k, hostile, 7);
    const char *text = test_text(ptx_module_of(k));
    for (const char *at = text; *at; at++)
        require(*at == '\n' || (*at >= ' ' && *at <= '~'));
    ptx_module *again = ptx_parse("again", text, strlen(text));
    assert_null(ptx_error(again));
    const struct {
        ptx_devptr x;
        uint32_t n;
    } args = {0};
    const ptx_launch launch = test_launch(1, 32);
    test_run_kernel(test_device(), text, NULL, &launch, &args,
                    sizeof args); /* which no trap ends */
    ptx_module_free(again);
    ptx_module_free(ptx_module_of(k));
}

TEST(a_comma_decimal_locale_changes_nothing)
{
    assert_int_equal(setenv("LOCPATH", test_dir(), 1), 0);
    test_result made = test_shell("localedef -i de_DE -f UTF-8 %s", test_path("comma"));
    test_result_free(&made);
    if (!setlocale(LC_NUMERIC, "comma"))
        test_skip("localedef cannot make a German locale");
    assert_string_equal(localeconv()->decimal_point, ",");
    ptx_module *m = ptx_module_new("sm_80");
    ptx_catalogue_build(m, "transformer_block_megakernel", (const char *[]){"eps=0.375"}, 1);
    const char *by_hand = test_wrap("", "mov.f32 %r1, 1.5;");
    ptx_module *parsed = ptx_parse("by_hand", by_hand, strlen(by_hand));
    const char *built = ptx_text(m), *printed = ptx_text(parsed);
    (void)setlocale(LC_NUMERIC, "C");
    assert_contains(built, "0f3EC00000");
    assert_contains(printed, "0d3FF8000000000000");
    ptx_module_free(parsed);
    ptx_module_free(m);
}

TEST(the_version_is_the_lowest_that_works)
{
    const char *const cases[][3] = {{"sm_52", NULL, ".version 4.1"},
                                    {"sm_80", NULL, ".version 7.0"},
                                    {"sm_90", NULL, ".version 7.8"},
                                    {"sm_90", "fence.proxy.async", ".version 8.0"},
                                    {"sm_120", NULL, ".version 8.7"}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        ptx_fn *k = begin(cases[i][0]);
        if (cases[i][1])
            ptx_inst(k, cases[i][1], NULL, 0);
        assert_contains(test_text(ptx_module_of(k)), cases[i][2]);
        ptx_module_free(ptx_module_of(k));
    }
}

TEST(the_order_of_calls_between_statements_does_not_show)
{
    ptx_fn *k[2];
    for (int order = 0; order < 2; order++) {
        ptx_val x = ptx_arg(k[order] = begin("sm_80"), "x"), terms[2];
        for (int i = 0; i < 2; i++)
            terms[i ^ order] = ptx_mul(ptx_load(x, i ^ order), 2 + (i ^ order));
        ptx_store(k[order], x, 0, ptx_add(terms[0], terms[1]));
    }
    assert_string_equal(test_text(ptx_module_of(k[0])), test_text(ptx_module_of(k[1])));
    ptx_module_free(ptx_module_of(k[0]));
    ptx_module_free(ptx_module_of(k[1]));
}

typedef struct budget {
    long calls_left;
    size_t held;
} budget;

static void *allocate(void *user, void *block, size_t old_size, size_t new_size)
{
    budget *b = user;
    if (new_size && b->calls_left-- <= 0)
        return NULL;
    b->held += new_size - old_size;
    if (new_size)
        return realloc(block, new_size);
    free(block);
    return NULL;
}

TEST(running_out_of_memory_at_any_call_is_a_sticky_error_and_leaks_nothing)
{
    ptx_module *whole = ptx_module_new("sm_90");
    ptx_catalogue_build(whole, "sample_token", NULL, 0);
    const char *text = test_text(whole);
    for (int parses = 0; parses < 2; parses++) {
        bool is_done = false;
        for (long calls = 0; !is_done; calls++) {
            budget b = {calls, 0};
            ptx_module *m = ptx_module_new_with("sm_90", allocate, &b);
            if (parses)
                ptx_module_parse(m, "text", text, strlen(text));
            else
                ptx_catalogue_build(m, "sample_token", NULL, 0);
            is_done = ptx_text(m) != NULL;
            if (!is_done)
                assert_contains(ptx_error(m), "out of memory");
            ptx_module_free(m);
            assert_int_equal(b.held, 0);
        }
    }
    ptx_module_free(whole);
}
