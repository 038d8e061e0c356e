/* What `hardware` needs: each test has a fault that follows one part, and takes one proof away. */
#include "common/base/text.h"
#include "tests/support/made_up_job.h"

#include <stdlib.h>
#include <string.h>

#define RETRIES_RAN_OUT "NET/IB: Got completion from peer with status=12 opcode=0"

static const char *error, *unless;
static bool in_start, only_when_hurried;

static bool spans(const struct tpv_trial *trial)
{
    return members[trial->ranks[0]].node != members[trial->ranks[trial->size - 1]].node;
}

static void strike(struct tpv_trial *trial)
{
    if ((unless && has_setting(trial, unless)) ||
        (only_when_hurried && !trial->first && patience_given == job.patience))
        return;
    interrupt(trial, error);
    trial->outcomes->starting = in_start;
}

static void n3_fails_with_other_nodes(struct tpv_trial *trial)
{
    if (spans(trial) && (has_rank(trial, 4) || has_rank(trial, 5)))
        strike(trial);
}

enum fact { NO_FACT, LOW_LIMIT, OWN_SETTING, ONE_DOMAIN };

static const struct {
    const char *error, *unless;
    enum fact fact;
    bool in_start;
    const char *verdict, *pattern;
} uplinks[] = {
    { .verdict = "hardware", "^hardware .4,5. .n3. n3 hangs with every other node.*--exclude=n3" },
    { RETRIES_RAN_OUT, "NCCL_IB_DISABLE=1", .verdict = "hardware",
      "^hardware .4,5. .*with NCCL_IB_DISABLE=1" },
    { "unhandled system error", .verdict = "fail",
      "^fail .4,5. .n3. .*services or limits may be the cause.*--exclude=n3" },
    { .fact = LOW_LIMIT,
      .verdict = "setup",
      "^setup .4,5. .n3. .*likely cause is that .*64 KiB.*LimitMEMLOCK" },
    { .fact = OWN_SETTING, .verdict = "fail", "^fail .4,5. .n3. .*not set up like the others" },
    { NULL, "NCCL_IB_SPLIT_DATA_ON_QPS=", OWN_SETTING, .verdict = "setup",
      "^setup .4,5. .n3. .*without NCCL_IB_SPLIT_DATA_ON_QPS\\.$" },
    { NULL, "NCCL_NET_GDR_LEVEL=0", .verdict = "setup",
      "^setup .4,5. .n3. .*with NCCL_NET_GDR_LEVEL=0\\.$" },
    { NULL, "NCCL_MNNVL_ENABLE=0", ONE_DOMAIN, .verdict = "setup",
      "^setup .4,5. .n3. .*nvidia-imex.*with NCCL_MNNVL_ENABLE=0\\.$" },
    { .in_start = true, .verdict = "setup", "^setup .4,5. .n3. .*firewall" },
};

START_TEST(a_node_is_convicted_once_its_settings_services_and_limits_are_ruled_out)
{
    make_job(4, 2, "collectives");
    error = uplinks[_i].error;
    unless = uplinks[_i].unless;
    in_start = uplinks[_i].in_start;
    if (uplinks[_i].fact == LOW_LIMIT)
        tpv_report_add(report, TPV_FINDING(TPV_ID_LOCKED_MEMORY, .nodes = TPV_ONE_NAME("n3")),
                       "n3 may lock only 64 KiB");
    for (int rank = 0; rank < job.size; rank++) {
        set_nccl(rank, "NCCL_IB_TC", "106", false);
        if (uplinks[_i].fact == OWN_SETTING && members[rank].node == 2)
            set_nccl(rank, "NCCL_IB_SPLIT_DATA_ON_QPS", "0", true);
        members[rank].facts.details.domain[0] = uplinks[_i].fact == ONE_DOMAIN ? 'a' : '\0';
    }
    sabotage = n3_fails_with_other_nodes;
    diagnose();
    expect(uplinks[_i].verdict, uplinks[_i].pattern);
}
END_TEST

static void rank_2_fails(struct tpv_trial *trial)
{
    if (has_rank(trial, 2))
        strike(trial);
}

START_TEST(a_hang_must_last_the_whole_patience_and_not_be_a_start)
{
    static const char *const expected[][2] = {
        { "hardware", "^hardware .2. .*hangs with every partner" },
        { "fail", "^fail .2. .*it passed when given more time" },
        { "untested", "^untested .2. .*only be slow to start.*longer --timeout" },
    };

    make_job(1, 4, "collectives");
    only_when_hurried = _i == 1;
    in_start = _i == 2;
    sabotage = rank_2_fails;
    diagnose();
    expect(expected[_i][0], expected[_i][1]);
}
END_TEST

START_TEST(an_error_convicts_a_gpu_only_beside_healthy_neighbours)
{
    make_job(_i ? 1 : 4, _i ? 4 : 1, "collectives");
    error = "Cuda failure 'unspecified launch failure'";
    sabotage = rank_2_fails;
    diagnose();
    expect(_i ? "hardware" : "fail", " .2. .*fails with every partner");
}
END_TEST

static void link_0_1_hangs(struct tpv_trial *trial)
{
    if (has_rank(trial, 0) && has_rank(trial, 1))
        strike(trial);
}

START_TEST(only_root_can_rule_out_acs_on_a_pcie_path)
{
    make_job(1, 4, "collectives");
    job.settings.prolog = _i == 1;
    SET_FACTS(details, (struct tpv_gpu_details){ .pcie_width = 16, .nvlinks = _i == 2 ? 18 : 0 });
    unless = "NCCL_P2P_DISABLE=1";
    sabotage = link_0_1_hangs;
    diagnose();
    expect(_i ? "hardware" : "fail",
           _i ? "^hardware .0,1. " : "^fail .0,1. .*ACS or the IOMMU may be");
}
END_TEST

static void rail_1_dies_on_two_nodes(struct tpv_trial *trial)
{
    if (spans(trial) && (has_rank(trial, 1) || has_rank(trial, 5)))
        strike(trial);
}

START_TEST(two_faults_between_nodes_may_be_one_switch)
{
    make_job(4, 4, "collectives");
    sabotage = rail_1_dies_on_two_nodes;
    diagnose();
    expect("fail", "^fail .1. .*a switch that they share");
    expect("fail", "^fail .5. .*a switch that they share");
}
END_TEST

static void an_adapter_gives_up(struct tpv_trial *trial)
{
    if (spans(trial) && has_rank(trial, 5) &&
        (trial->first || !has_setting(trial, "NCCL_IB_DISABLE=1")))
        interrupt(trial, trial->first ? NULL : RETRIES_RAN_OUT);
    for (int i = 0; i < trial->size && spans(trial); i++) {
        struct tpv_nccl_account *nccl = trial->outcomes[i].nccl = calloc(1, sizeof *nccl);

        tpv_text_append(nccl->own_adapter, sizeof nccl->own_adapter, "mlx5_%d",
                        trial->ranks[i] % 4);
    }
}

START_TEST(a_gpus_uplink_is_named_with_its_adapter)
{
    make_job(3, 4, "collectives");
    sabotage = an_adapter_gives_up;
    diagnose();
    expect("hardware", "^hardware .5. .*on another node, through mlx5_1");
    ck_assert_str_eq(report->findings.at[0].adapters.at[0], "mlx5_1");
}
END_TEST

static void only_the_first_trial_fails(struct tpv_trial *trial)
{
    if (trial->first)
        strike(trial);
}

START_TEST(what_never_returns_is_a_slow_start_or_a_dead_path)
{
    make_job(1, 4, "collectives");
    in_start = _i;
    error = _i ? NULL : RETRIES_RAN_OUT;
    sabotage = only_the_first_trial_fails;
    diagnose();
    expect(_i ? "untested" : "fail", "did not happen again");
    ck_assert_int_eq(report->findings.at[0].id, _i ? TPV_ID_SLOW_START : TPV_ID_DEAD_PATH);
}
END_TEST

static void a_copy_is_slow(struct tpv_trial *trial)
{
    tpv_result_add(result_of(trial, 0, "peer-copy"), TPV_FINDING(TPV_ID_PEER_COPY),
                   "a copy is slow");
}

START_TEST(a_rate_under_its_floor_needs_a_witness_or_the_sites_word)
{
    make_job(1, 2, "peer-copy");
    if (_i == 1)
        set_option(&job.settings, "threshold", "peer-copy-percent=70");
    if (_i == 2)
        tpv_report_add(report, TPV_FINDING(TPV_ID_NVLINK_DOWN, TPV_WARN, .ranks = { all_ranks, 1 }),
                       "a link is down");
    sabotage = a_copy_is_slow;
    diagnose();
    expect(_i ? "hardware" : "warn", "a copy is slow");
}
END_TEST

static double (*rate_of)(int a, int b);

static void time_pairs(struct tpv_trial *trial)
{
    for (int i = 0; i < trial->size; i++)
        for (int k = i + 1; k < trial->size; k++)
            if (!trial->first || trial->ranks[i] % 4 == trial->ranks[k] % 4)
                tpv_result_link_rate(result_of(trial, i, "pairs"), trial->ranks[k], "pair_gbps",
                                     rate_of(trial->ranks[i], trial->ranks[k]), 0);
}

static double in_two_racks(int a, int b)
{
    return a / 8 == b / 8 ? 300 : 10;
}

static double with_far_gpus(int a, int b)
{
    return a % 4 < 2 && b % 4 < 2 ? 22 : 6;
}

static double with_far_gpus_and_a_slow_port(int a, int b)
{
    return (a == 5 || b == 5) && a / 4 != b / 4 ? 3 : with_far_gpus(a, b);
}

START_TEST(links_are_compared_only_with_their_like)
{
    static double (*const machines[])(int, int) = { in_two_racks, with_far_gpus,
                                                    with_far_gpus_and_a_slow_port };

    make_job(4, 4, "pairs");
    for (int rank = 0; _i == 0 && rank < job.size; rank++)
        members[rank].facts.details.domain[0] = (char)('a' + rank / 8);
    rate_of = machines[_i];
    sabotage = time_pairs;
    diagnose();
    expect(_i == 2 ? "warn" : "pass",
           _i == 2 ? "^warn .5. .*slow with every partner.*no counter shows errors" : "^$");
}
END_TEST

static void n2_goes_without_nvls_and_peer_access(struct tpv_trial *trial)
{
    for (int i = 0; i < trial->size; i++) {
        struct tpv_nccl_account *nccl = trial->outcomes[i].nccl = calloc(1, sizeof *nccl);
        const bool odd = members[trial->ranks[i]].node == 1;

        *nccl = (struct tpv_nccl_account){ "IB", .nadapters = 4 - odd,
                                           .nvls = odd ? TPV_USE_OFF : TPV_USE_ON,
                                           .connections = { .peer = !odd, .shared_memory = odd } };
    }
}

START_TEST(the_node_whose_transports_differ_is_named)
{
    make_job(3, 4, "collectives");
    SET_FACTS(details.nvlinks, 18);
    sabotage = n2_goes_without_nvls_and_peer_access;
    diagnose();
    expect("warn", ".n2. the number of NCCL's adapters differs.*3 on n2");
    expect("warn", ".n2. NCCL's use of NVLS differs.*off on n2");
    expect("warn", ".n2. NCCL's use of peer access differs");
    expect("warn", ".n2. .*through the host's memory, although the GPUs have NVLinks");
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, NULL, tear_down);
    tcase_add_loop_test(tests,
                        a_node_is_convicted_once_its_settings_services_and_limits_are_ruled_out, 0,
                        TPV_COUNT(uplinks));
    tcase_add_loop_test(tests, a_hang_must_last_the_whole_patience_and_not_be_a_start, 0, 3);
    tcase_add_loop_test(tests, an_error_convicts_a_gpu_only_beside_healthy_neighbours, 0, 2);
    tcase_add_loop_test(tests, only_root_can_rule_out_acs_on_a_pcie_path, 0, 3);
    tcase_add_test(tests, two_faults_between_nodes_may_be_one_switch);
    tcase_add_test(tests, a_gpus_uplink_is_named_with_its_adapter);
    tcase_add_loop_test(tests, what_never_returns_is_a_slow_start_or_a_dead_path, 0, 2);
    tcase_add_loop_test(tests, a_rate_under_its_floor_needs_a_witness_or_the_sites_word, 0, 3);
    tcase_add_loop_test(tests, links_are_compared_only_with_their_like, 0, 3);
    tcase_add_test(tests, the_node_whose_transports_differ_is_named);
}
