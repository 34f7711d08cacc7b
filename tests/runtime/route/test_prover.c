/* The wave guard, and the prover on planted candidates for y = 2x. */
#include <ptxgen/route.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tests/support/kernels.h"

static bool admits(uint64_t rows, uint64_t cols, ptx_tiling candidate, ptx_tiling reference,
                   uint32_t sms)
{
    return ptx_wave_guard_admits(rows, cols, &candidate, &reference, sms);
}

TEST(waves_are_counted_or_have_no_answer)
{
    uint64_t waves;
    require(ptx_wave_count(1536, 768, 64, 64, 2, 142, &waves) && waves == 2);
    require(ptx_wave_count(4621, 384, 144, 96, 1, 142, &waves) && waves == 1);
    require(ptx_wave_count(4621, 384, 144, 96, 0, 130, &waves) && waves == 2);
    require(ptx_wave_count(0, 384, 64, 64, 1, 142, &waves) && waves == 0);
    require(!ptx_wave_count(1, 1, 0, 64, 1, 142, &waves) &&
            !ptx_wave_count(1, 1, 64, 64, 1, 0, &waves));
    require(!ptx_wave_count(UINT64_MAX, UINT64_MAX, 1, 1, 1, 142, &waves));
    require(!admits(1, 1, (ptx_tiling){64, 0, 1}, (ptx_tiling){64, 64, 1}, 142));
}

TEST(the_guard_declines_more_waves_of_no_smaller_a_tile)
{
    const ptx_tiling wide = {128, 64, 2}, square = {64, 64, 2};
    require(admits(4621, 384, (ptx_tiling){144, 96, 1}, wide, 142) &&
            !admits(4621, 384, (ptx_tiling){144, 96, 1}, wide, 130));
    require(admits(4621, 384, (ptx_tiling){64, 64, 1}, wide, 130));
    require(admits(4096, 3072, (ptx_tiling){128, 192, 1}, wide, 142));
    require(admits(3072, 1536, (ptx_tiling){192, 192, 1}, (ptx_tiling){64, 64, 4}, 142));
    require(admits(768, 3072, (ptx_tiling){96, 192, 1}, (ptx_tiling){128, 96, 1}, 142));
    require(admits(1536, 768, (ptx_tiling){96, 96, 1}, (ptx_tiling){128, 96, 1}, 142));
    require(admits(2048, 3072, (ptx_tiling){128, 128, 1}, square, 142));
    require(admits(128, 512, (ptx_tiling){32, 16, 3}, square, 142) &&
            admits(1024, 128, (ptx_tiling){16, 64, 2}, square, 142));
}

enum { COUNT = 256, BYTES = 4 * COUNT };
typedef enum flaw {
    SOUND,
    WRONG_LAST_BIT,
    NEGATIVE_ZERO,
    SKIPS_A_TILE,
    OVERRUNS,
    REFUSED,
    SLOW,
    FLAWS
} flaw;

typedef struct planted {
    ptx_route route;
    ptx_program *program;
    ptx_entry *entry;
    flaw flaw;
    int launches;
} planted;

typedef struct rig {
    ptx_prover *prover;
    ptx_route_call call;
    planted reference, planted[FLAWS];
    int notices;
    char notice[700];
} rig;

static ptx_status launch_planted(void *user, const ptx_route_call *call)
{
    planted *p = user;
    const ptx_launch launch =
        test_launch(1, p->flaw == REFUSED ? 2000 : COUNT + (p->flaw == OVERRUNS));
    p->launches++;
    return ptx_launch_kernel(call->stream, p->entry, &launch,
                             (ptx_devptr[]){call->output.address, call->inputs[0].address}, 16);
}

static void plant(planted *p, const char *name, flaw which)
{
    ptx_module *m = ptx_module_new(ptx_device_get_info(test_device())->target);
    ptx_fn *k = ptx_kernel(m, "twice", "f32 *y, f32 *x");
    ptx_val i = ptx_sreg(k, PTX_TID_X), x = ptx_load(ptx_arg(k, "x"), ptx_rem(i, COUNT)),
            y = ptx_add(x, x);
    if (which == WRONG_LAST_BIT)
        y = ptx_bitcast(PTX_F32,
                        ptx_xor(ptx_bitcast(PTX_U32, y), ptx_cvt(PTX_U32, ptx_eq(i, COUNT - 1))));
    ptx_return_if(k, ptx_eq(ptx_div(i, 32), which == SKIPS_A_TILE ? 3 : 99));
    PTX_FOR(k, again, 0, which == SLOW ? 2000 : 1, 1) {
        ptx_store_with(k, ptx_arg(k, "y"), i,
                       which == NEGATIVE_ZERO ? ptx_select(ptx_eq(y, 0), -0.0, y) : y,
                       PTX_VOLATILE);
    }
    *p = (planted){{sizeof(ptx_route), name, launch_planted, p, .tiling = {1, COUNT, 1}},
                   .flaw = which};
    assert_ok(ptx_program_load_entry(test_device(), test_text(m), NULL, &p->program, &p->entry));
    ptx_module_free(m);
}

static void note(void *user, const char *text)
{
    rig *r = user;
    r->notices++;
    (void)snprintf(r->notice, sizeof r->notice, "%s", text);
}

/* The output holds the right answer already. */
static rig *open_rig(void)
{
    static const char *const names[] = {"sound",    "last_bit", "negative_zero", "skips",
                                        "overruns", "refused",  "slow"};
    rig *r = test_zeroed(1, sizeof *r);
    float ones[COUNT], twos[COUNT];
    for (int i = 0; i < COUNT; i++)
        twos[i] = 2 * (ones[i] = 1);
    assert_ok(ptx_prover_new(
        test_device(), &(ptx_prover_options){sizeof(ptx_prover_options), 1, note, r}, &r->prover));
    plant(&r->reference, "reference", SLOW);
    for (int i = 0; i < FLAWS; i++)
        plant(&r->planted[i], names[i], (flaw)i);
    r->call = (ptx_route_call){sizeof r->call,
                               {"twice", "f32", .dims = {1, COUNT}},
                               {test_upload(test_device(), twos, BYTES), BYTES, PTX_DATA_F32},
                               {{test_upload(test_device(), ones, BYTES), BYTES, PTX_DATA_F32}},
                               .stream = ptx_device_stream(test_device())};
    return r;
}

static void close_rig(rig *r)
{
    ptx_program_free(r->reference.program);
    for (int i = 0; i < FLAWS; i++)
        ptx_program_free(r->planted[i].program);
    ptx_free(test_device(), r->call.output.address);
    ptx_free(test_device(), r->call.inputs[0].address);
    ptx_prover_free(r->prover);
    free(r);
}

static ptx_admission choose(rig *r, flaw which)
{
    ptx_admission admission;
    size_t chosen;
    assert_ok(ptx_prover_choose(
        r->prover, &r->call, (const ptx_route *[]){&r->reference.route, &r->planted[which].route},
        2, &chosen, &admission));
    assert_int_equal(chosen, admission != PTX_ROUTE_REFERENCE);
    return admission;
}

TEST(each_planted_flaw_is_declined_and_said_once)
{
    const char *const reasons[] = {
        [WRONG_LAST_BIT] =
            "the call's operands, word 255 is 0x40000001, and the reference's is 0x40000000",
        [NEGATIVE_ZERO] = "operands of zero, word 0 is 0x80000000",
        [SKIPS_A_TILE] = "random operands, word 96",
        [OVERRUNS] = "word 256",
        [REFUSED] = "its launch was refused: ptx_launch_kernel"};
    rig *r = open_rig();
    for (flaw which = WRONG_LAST_BIT; which <= REFUSED; which++) {
        require(choose(r, which) == PTX_ROUTE_REFERENCE && choose(r, which) == PTX_ROUTE_REFERENCE);
        assert_int_equal(r->notices, which);
        assert_contains(r->notice, reasons[which]);
    }
    close_rig(r);
}

TEST(a_sound_candidate_is_proved_once_for_each_key_and_the_output_is_left_alone)
{
    rig *r = open_rig();
    assert_ok(ptx_fill(test_device(), r->call.output.address, 7, BYTES));
    require(choose(r, SOUND) == PTX_ROUTE_PROVED && choose(r, SOUND) == PTX_ROUTE_PROVED &&
            r->planted[SOUND].launches == 3);
    uint32_t *output = test_download(test_device(), r->call.output.address, BYTES);
    require(output[0] == 0x07070707 && output[COUNT - 1] == 0x07070707);
    free(output);
    r->call.key.traits[7]++;
    const ptx_devptr input = r->call.inputs[0].address;
    r->call.inputs[0].address = r->call.output.address; /* in place */
    r->planted[SOUND].route.measured_capability = ptx_device_get_info(test_device())->sm;
    r->planted[SOUND].route.measured_sms = ptx_device_get_info(test_device())->sm_count;
    require(choose(r, SOUND) == PTX_ROUTE_MEASURED && r->planted[SOUND].launches == 6 &&
            ptx_ledger_count(r->prover) == 2);
    r->call.inputs[0].address = input;
    close_rig(r);
}

TEST(recording_again_replaces_a_verdict)
{
    rig *r = open_rig();
    ptx_verdict verdict;
    ptx_verdict_init(&verdict);
    require(choose(r, SOUND) == PTX_ROUTE_PROVED);
    assert_ok(ptx_ledger_get(r->prover, 0, &verdict));
    assert_string_equal(ptx_admission_name(verdict.admission), "proved here");
    verdict.admission = PTX_ROUTE_DECLINED;
    verdict.reason = "banned";
    assert_ok(ptx_ledger_record(r->prover, &verdict));
    require(choose(r, SOUND) == PTX_ROUTE_REFERENCE && ptx_ledger_count(r->prover) == 1);
    assert_fails(ptx_ledger_get(r->prover, 1, &verdict), PTX_ERR_INVALID, "none at 1");
    close_rig(r);
}

TEST(tuning_overrules_the_guard_and_keeps_the_fastest)
{
    rig *r = open_rig();
    r->call.key.dims[0] = 1 << 20;
    r->reference.route.tiling.resident = 2;
    require(choose(r, SOUND) == PTX_ROUTE_REFERENCE && r->planted[SOUND].launches == 0);
    assert_contains(r->notice, "more waves");
    const ptx_route *routes[] = {&r->reference.route, &r->planted[SLOW].route,
                                 &r->planted[SKIPS_A_TILE].route, &r->planted[SOUND].route};
    size_t tuned, chosen;
    ptx_admission admission;
    assert_ok(ptx_prover_tune(r->prover, &r->call, routes, 4, &tuned, NULL));
    assert_ok(ptx_prover_run(r->prover, &r->call, routes, 4, &chosen, &admission));
    require(tuned == 3 && chosen == 3 && admission == PTX_ROUTE_MEASURED);
    close_rig(r);
}

TEST(under_capture_nothing_is_proved_or_recorded)
{
    rig *r = open_rig();
    ptx_graph *graph;
    require(choose(r, SLOW) == PTX_ROUTE_PROVED);
    assert_ok(ptx_capture_begin(r->call.stream));
    require(choose(r, SOUND) == PTX_ROUTE_REFERENCE && choose(r, SLOW) == PTX_ROUTE_PROVED &&
            ptx_ledger_count(r->prover) == 1);
    assert_fails(ptx_prover_tune(r->prover, &r->call, (const ptx_route *[]){&r->reference.route}, 1,
                                 NULL, NULL),
                 PTX_ERR_INVALID, "captured");
    assert_ok(ptx_capture_end(r->call.stream, &graph));
    ptx_graph_free(graph);
    close_rig(r);
}
