/* The scores by which a pass fetches experts before they are chosen. */
#include <stdio.h>

#include "runtime/model/model.h"
#include "tests/support/models.h"

static void assert_forecasts(const ptx_model *model, uint32_t layers)
{
    const stage_list *list = &model->plan.list;
    const stage *before = NULL;
    for (const stage *s = list->stages; s < list->stages + list->count; s++) {
        if (s->kind != STAGE_CHOICE)
            continue;
        const stage *router = &list->stages[list->buffers[s->inputs[0].buffer].writer];
        char name[NAME_BYTES];
        (void)snprintf(name, sizeof name, "blk.%u.ffn_gate_inp.weight",
                       least(s->layer, layers - 1));
        assert_int_equal(router->matrix_count, 2);
        assert_string_equal(model->net->matrices[router->matrices[1].index].tensor->named.name,
                            name);
        assert_int_equal(joined_at(router, 1), s->inputs[0].whole / 2);
        if (before)
            assert_int_equal(model->plan.homes[s->inputs[0].buffer].at,
                             model->plan.homes[before->inputs[0].buffer].at);
        before = s;
    }
    assert_true(before && before->layer == layers);
}

/* A wrong forecast shows in no result, so this looks at where the kernel finds it. */
TEST(a_router_leaves_the_next_ones_scores_where_that_layer_looks)
{
    static const char *const shapes[] = {
        (TEST_EXPERTS " --set layers=3 --set experts=20 --set experts_used=4"),
        ("tiny-gemma4-moe --set layers=3 --set period=3" TEST_SMALL),
        ("tiny-gpt-oss --set layers=3 --set ffn=64" TEST_SMALL)};
    ptx_device *device;
    assert_ok(ptx_device_open("sim:sm=90,sms=5,checks=511", NULL, &device));
    for (size_t i = 0; i < COUNT_OF(shapes); i++) {
        const ptx_model_options options = {sizeof options, .rows = 2};
        test_model t = test_open_model(test_shape(shapes[i]), device, &options, 0),
                   alone = test_open_model(test_shape(shapes[i]), device, NULL, 0);
        assert_forecasts(t.model, 3);
        assert_int_equal(ptx_model_get_info(t.model)->token_bytes,
                         ptx_model_get_info(alone.model)->token_bytes);
        test_match_reference(&t, 0, 2, true);
        test_close_model(&alone);
        test_close_model(&t);
    }
    ptx_device_close(device);
}

TEST(they_take_no_shared_memory_that_the_ring_needs)
{
    const ptx_model_options options = {sizeof options, .rows = 8, .shared_bytes = 65536};
    ptx_device *device = test_open_sim(90, 5);
    test_model t = test_open_model(
        test_shape(
            "tiny-mixtral --mix q6_k --set layers=2 --set ffn=256 --set experts=32" TEST_SMALL
            " --set hidden=256"),
        device, &options, 0);
    assert_false(t.model->plan.has_forecasts);
    test_match_reference(&t, 0, 2, true);
    test_close_model(&t);
    ptx_device_close(device);
}
