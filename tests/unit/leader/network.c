/* The diagnosis of what lies between nodes: rails, switches, domains and slow adapters. */
#include "common/base/text.h"
#include "tests/support/made_up_job.h"

static int crossings; /* pairs on different rails that were retested */
static bool on_rail_passed;

static bool spans(const struct tpv_trial *trial)
{
    return members[trial->ranks[0]].node != members[trial->ranks[trial->size - 1]].node;
}

static void rank_5_is_cut_off_and_rails_are_apart(struct tpv_trial *trial)
{
    const bool crosses =
        trial->size == 2 && spans(trial) && (trial->ranks[0] - trial->ranks[1]) % 4;

    crossings += crosses;
    ck_assert(!crosses || on_rail_passed);
    if (crosses || (spans(trial) && has_rank(trial, 5)))
        interrupt(trial, NULL);
    else
        on_rail_passed |= spans(trial);
}

START_TEST(rails_are_crossed_only_by_a_few_probes_and_never_under_cross_nic_0)
{
    make_job(4, 4, "collectives");
    crossings = on_rail_passed = 0;
    if (_i)
        set_nccl_everywhere("NCCL_CROSS_NIC", "0");
    sabotage = rank_5_is_cut_off_and_rails_are_apart;
    diagnose();
    expect("hardware", "^hardware .5. .*every partner on another node");
    ck_assert_int_eq(report->findings.count, 1);
    ck_assert_int_le(crossings, _i ? 0 : 6);
}
END_TEST

static void the_first_domain_fails_inside(struct tpv_trial *trial)
{
    int nodes = 0;

    for (int i = 0; i < trial->size; i++)
        nodes += members[trial->ranks[i]].node < 4 &&
                 (i == 0 || members[trial->ranks[i]].node != members[trial->ranks[i - 1]].node);
    if (nodes > 1)
        spoil(trial, "allreduce", "sum");
}

START_TEST(an_nvlink_domain_is_named_and_its_nodes_are_not_hardware)
{
    make_job(8, 2, "collectives");
    for (int rank = 0; rank < job.size; rank++)
        tpv_text_copy(members[rank].facts.details.domain, 8, rank < 8 ? "rack-a" : "rack-b");
    sabotage = the_first_domain_fails_inside;
    diagnose();
    expect("fail",
           "^fail .. .n1,n2,n3,n4. data is wrong between the nodes of the NVLink domain rack-a");
    ck_assert_int_eq(report->findings.count, 1);
}
END_TEST

static void leaf_1_has_slow_uplinks(struct tpv_trial *trial)
{
    for (int i = 0; i < trial->size; i++)
        for (int k = i + 1; k < trial->size; k++) {
            const int a = trial->ranks[i], b = trial->ranks[k];

            if (a / 2 == b / 2 || a % 2 == b % 2)
                tpv_result_link_rate(result_of(trial, i, "pairs"), b, "pair_gbps",
                                     (a / 4 == 1) != (b / 4 == 1) ? 22 : 45, 0);
        }
}

START_TEST(uplinks_at_half_their_rate_name_their_switch_and_only_warn)
{
    static const char *const leaves[] = { "s0", "s1", "s2", "s3" };

    make_job(8, 2, "pairs");
    for (int rank = 0; rank < job.size; rank++)
        members[rank].facts.leaf = leaves[rank / 4];
    sabotage = leaf_1_has_slow_uplinks;
    diagnose();
    expect("warn", "^warn .. .n3,n4. exchanges are slow on the uplinks of the switch s1");
    ck_assert_int_eq(report->findings.count, 1);
}
END_TEST

START_TEST(a_slow_adapter_is_hardware_only_if_it_counts_errors)
{
    const int rank = 1;

    make_job(4, 1, "rdma");
    for (int i = 0; i < 8; i++) {
        const int from = i % 4, to = (from + (i < 4 ? 1 : 3)) % 4;

        tpv_transfers_add(&report->pool, &report->transfers,
                          (struct tpv_transfer){
                              from, "mlx5_0", 1, .route = TPV_ROUTE_RAIL, to, "mlx5_0", 1,
                              .gbps = from == rank || to == rank ? 24 : 45, .expected_gbps = 45 });
    }
    if (_i)
        tpv_report_add(report,
                       TPV_FINDING(TPV_ID_IB_COUNTERS, TPV_WARN, .nodes = TPV_ONE_NAME("n2"),
                                   .adapters = TPV_ONE_NAME(_i == 1 ? "mlx5_0" : "mlx5_1")),
                       "symbol_error grew");
    diagnose();
    expect(_i == 1 ? "hardware" : "warn",
           ".1. .n2. n2 mlx5_0 port 1 .* moves 24 GB/s to n.1,3., where 45");
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, NULL, tear_down);
    tcase_add_loop_test(tests, rails_are_crossed_only_by_a_few_probes_and_never_under_cross_nic_0,
                        0, 2);
    tcase_add_test(tests, an_nvlink_domain_is_named_and_its_nodes_are_not_hardware);
    tcase_add_test(tests, uplinks_at_half_their_rate_name_their_switch_and_only_warn);
    tcase_add_loop_test(tests, a_slow_adapter_is_hardware_only_if_it_counts_errors, 0, 3);
}
