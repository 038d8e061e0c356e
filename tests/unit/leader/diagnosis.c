/* The diagnosis of jobs on real GPUs, with made-up trials in place of their ranks. */
#include "common/base/clock.h"
#include "common/base/text.h"
#include "leader/diagnose/diagnose.h"
#include "rank/checks/network/pick.h"
#include "tests/support/made_up_job.h"
#include "tpvalidate.h"

#include <net/if.h>
#include <string.h>

static void peer_writes_vanish(struct tpv_trial *trial)
{
    if (has_rank(trial, 0) && has_rank(trial, 1) && !has_setting(trial, "NCCL_P2P_DISABLE=1"))
        interrupt(trial, NULL);
}

START_TEST(a_hang_behind_acs_or_an_iommu_is_the_sites_mistake)
{
    make_job(1, _i, "collectives");
    members[0].facts.obstacles = "ACS redirection on bridge 0000:40:01.1";
    members[1].facts.obstacles = "IOMMU translation (DMA) for 0000:61:00.0";
    sabotage = peer_writes_vanish;
    diagnose();
    expect("setup", "^setup .0,1. .*41:00.0.*61:00.0.*hangs.*bridge 0000:40:01.1; IOMMU.*"
                    "ACS off.*iommu=pt.*NCCL_P2P_DISABLE=1");
}
END_TEST

START_TEST(the_same_hang_without_obstacles_is_the_link)
{
    make_job(1, 4, "collectives");
    job.settings.prolog = true;
    sabotage = peer_writes_vanish;
    diagnose();
    expect("hardware", "^hardware .0,1. .*link between.*\\)\\. Have the link.*NCCL_P2P_DISABLE=1");
}
END_TEST

static void gpu_3_spoils_all_gather(struct tpv_trial *trial)
{
    if (has_rank(trial, 3))
        spoil(trial, "allgather", "");
}

START_TEST(wrong_data_beside_a_downed_link_blames_that_gpu_alone)
{
    const struct tpv_finding downed = { TPV_ID_NVLINK_DOWN, .check = "gpu-state",
                                        .ranks = { &all_ranks[3], 1 } };

    make_job(2, 8, "collectives");
    tpv_report_add(report, &downed, "NVLink 4 is down");
    sabotage = gpu_3_spoils_all_gather;
    diagnose();
    expect("hardware", "^fail .. .. .*wrong data.*allgather.*hardware fault is the likely cause");
    ck_assert_int_eq(tpv_report_findings(report), 2);
    ck_assert_int_eq(trials_run, 1);
}
END_TEST

START_TEST(without_time_for_retests_nobody_is_blamed)
{
    make_job(1, 8, "collectives");
    job.deadline = tpv_now();
    sabotage = gpu_3_spoils_all_gather;
    diagnose();
    expect("fail", "^fail .. .. .*time ran out.*longer --timeout");
}
END_TEST

static void nvls_spoils_large_sums(struct tpv_trial *trial)
{
    if (trial->size == 16 && !has_setting(trial, "NCCL_NVLS_ENABLE=0"))
        spoil(trial, "allreduce", "sum");
}

START_TEST(sums_that_are_wrong_only_in_the_whole_job_are_the_software)
{
    make_job(2, 8, "collectives");
    sabotage = nvls_spoils_large_sums;
    diagnose();
    expect("setup", "^setup .. .. .*16 ranks.*from 196 KiB up.*allreduce sum.*newer NCCL.*"
                    "pass with NCCL_NVLS_ENABLE=0");
}
END_TEST

static void only_the_custom_all_reduce_hangs(struct tpv_trial *trial)
{
    if (!(trial->checks & TPV_CHECK_BIT(tpv_catalog_find("custom-ar-eager"))) ||
        !has_rank(trial, 1))
        return;
    interrupt(trial, NULL);
    for (int i = 0; i < trial->size; i++)
        trial->outcomes[i].check = tpv_catalog_find("custom-ar-eager");
}

START_TEST(what_collectives_does_not_repeat_is_traced_with_the_check_that_failed)
{
    make_job(1, 4, "collectives");
    job.settings.checks |= TPV_CHECK_BIT(tpv_catalog_find("custom-ar-eager"));
    sabotage = only_the_custom_all_reduce_hangs;
    diagnose();
    expect("hardware", "^hardware .1. .*hangs.*custom-ar-eager");
}
END_TEST

static void own_setting_breaks_nccl(struct tpv_trial *trial)
{
    if (trial->size > 1 && !has_setting(trial, "NCCL_ALGO"))
        interrupt(trial, "ncclAllReduce: invalid usage: no algorithm available");
}

START_TEST(a_failure_that_the_jobs_own_setting_causes_names_it)
{
    make_job(1, 4, "collectives");
    set_nccl_everywhere("NCCL_ALGO", "CollnetDirect");
    set_nccl_everywhere("NCCL_SOCKET_IFNAME", "eth0");
    sabotage = own_setting_breaks_nccl;
    diagnose();
    expect("setup", "no algorithm available.*without NCCL_ALGO\\.$");
}
END_TEST

static void hidden_peers_break_nccl(struct tpv_trial *trial)
{
    if (trial->own_gpu_only || members[0].facts.visible == 1)
        interrupt(trial, "ncclBroadcast: Cuda failure 101 'invalid device ordinal'");
}

START_TEST(per_task_binding_is_a_mistake_only_where_it_fails)
{
    make_job(1, 2, "collectives");
    if (_i == 2)
        SET_FACTS(visible, 1);
    else
        SET_FACTS(step, (struct tpv_step_shape){ 2, 2, .binds_gpus = true });
    sabotage = _i ? hidden_peers_break_nccl : NULL;
    diagnose();
    expect(_i ? "setup" : "warn", _i ? "^setup .*invalid device ordinal.*--gpus-per-node"
                                     : "^warn .*binding hides.*--gpu-bind=none");
}
END_TEST

START_TEST(versions_that_differ_are_named_before_nccl_starts)
{
    make_job(2, 2, "collectives");
    for (int rank = 0; rank < 4; rank++) {
        struct tpv_facts *facts = &members[rank].facts;

        tpv_text_copy(facts->nccl_version, sizeof facts->nccl_version,
                      rank < 2 ? "2.22.3" : "2.18.5");
        facts->nccl_path = rank < 2 ? "/a/libnccl.so" : "/b/libnccl.so";
        facts->cuda_version = rank < 2 ? 13000 : 12040;
        tpv_text_copy(facts->version, sizeof facts->version, rank ? "1.0.0" : "1.1.0");
    }
    set_nccl(3, "NCCL_PROTO", "Simple", true);
    ck_assert(!tpv_review_launch(&job, report));
    expect("setup", ".n1,n2. NCCL .*2.22.3 \\(/a/libnccl.so\\) on n1; 2.18.5 \\(/b/.*\\) on n2");
    expect("setup", "^warn .. .n1,n2. the NVIDIA driver differs.*CUDA 12.4 on n2");
    expect("setup", ".n1. the release of tp-validate differs");
    expect("setup", ".n2. NCCL_PROTO differs.*Simple on n2");
}
END_TEST

START_TEST(allocated_gpus_must_be_seen_and_tested)
{
    make_job(2, 2, "collectives");
    SET_FACTS(allocated, 4);
    members[2].facts.visible = 4;
    diagnose();
    expect("setup", "^setup .. .n1. .*allocated 4 GPUs, but the job sees 2");
    expect("setup", "^warn .. .n2. .*only 2 of the 4");
}
END_TEST

static const char *const limit_errors[][2] = {
    { "Call to ibv_reg_mr failed with error Cannot allocate memory", "ibv_reg_mr.*ulimit -l" },
    { "Error: failed to extend /dev/shm/nccl-Ab12 to 9637892 bytes", "extend.*Enlarge /dev/shm" },
    { "socketStartConnect: Too many open files", "open files.*ulimit -n" },
};
static const char *limit_error;

static void a_limit_bites(struct tpv_trial *trial)
{
    interrupt(trial, limit_error);
}

START_TEST(an_error_from_a_low_limit_gets_its_remedy)
{
    make_job(2, 2, "collectives");
    limit_error = limit_errors[_i][0];
    sabotage = a_limit_bites;
    diagnose();
    expect("setup", limit_errors[_i][1]);
    ck_assert_int_eq(trials_run, 0);
}
END_TEST

enum { STEADY, ONCE, HANDICAPPED, OTHER_MODEL, SHARED, WAIVED, SLOWNESSES };
static int slowness;

static void gpu_2_multiplies_slowly(struct tpv_trial *trial)
{
    for (int i = 0; i < trial->size; i++) {
        const bool slow = trial->ranks[i] == 2 && (slowness != ONCE || trial->size > 1);

        tpv_result_rate(result_of(trial, i, "compute-rate"), "matmul_tflops",
                        slow ? 400.0 : 790.0 + i, 0);
    }
}

START_TEST(a_slow_gpu_is_hardware_only_without_an_excuse)
{
    make_job(1, 4, "compute-rate");
    slowness = _i;
    if (slowness == HANDICAPPED)
        members[2].facts.handicap = "its power limit is lowered";
    if (slowness == OTHER_MODEL)
        members[2].facts.gpu.name[0] = 'A';
    if (slowness == WAIVED)
        set_option(&job.settings, "waive", "straggler");
    members[2].sharers += slowness == SHARED;
    sabotage = gpu_2_multiplies_slowly;
    diagnose();
    if (slowness == STEADY)
        expect("hardware", "^hardware .2. .*matmul_tflops is at best 400.*--exclude=n1");
    else if (slowness == HANDICAPPED)
        expect("warn", "^warn .2. .*power limit");
    else
        expect("pass", "^$");
}
END_TEST

static const char *pair_rate;

static void link_0_1_is_slow(struct tpv_trial *trial)
{
    for (int i = 0; i < trial->size; i++)
        for (int k = i; k < trial->size; k++)
            tpv_result_link_rate(result_of(trial, i, "pairs"), trial->ranks[k], pair_rate,
                                 trial->ranks[i] + trial->ranks[k] == 1 ? 5.0 : 200.0, 0);
}

START_TEST(a_slow_link_is_hardware_only_over_nvlink_and_with_a_witness)
{
    static const char *const patterns[] = {
        "^warn .0,1. .*link between .* is slow.*no counter shows errors",
        "^hardware .0,1. .*link between .* is slow", "^warn .0,1. .*over PCIe differ by design"
    };
    const struct tpv_finding errors = { TPV_ID_NVLINK_ERRORS, TPV_WARN, .ranks = { all_ranks, 1 } };

    make_job(1, 4, "pairs");
    if (_i)
        tpv_report_add(report, &errors, "NVLink 4 had CRC errors");
    pair_rate = _i == 2 ? "pcie_pair_gbps" : "pair_gbps";
    sabotage = link_0_1_is_slow;
    diagnose();
    expect(_i == 1 ? "hardware" : "warn", patterns[_i]);
}
END_TEST

enum { BAD_MEMORY, ECC_ERROR, WRONG, HANG, MISHAPS };
static int mishap;

/* What is only slow in the first trial has a mishap in each retest. */
static void slowness_turns_worse(struct tpv_trial *trial)
{
    const char *check = pair_rate ? "pairs" : "compute-rate";

    (pair_rate ? link_0_1_is_slow : gpu_2_multiplies_slowly)(trial);
    if (trial->first ||
        (pair_rate ? !has_rank(trial, 0) || !has_rank(trial, 1) : !has_rank(trial, 2)))
        return;
    if (mishap == BAD_MEMORY)
        tpv_result_add(result_of(trial, 0, check), TPV_FINDING(TPV_ID_WRONG_DATA),
                       "memory does not hold");
    else if (mishap == WRONG)
        tpv_result_wrong(result_of(trial, 0, check), "a bit has flipped");
    else
        interrupt(trial, mishap == HANG ? NULL : "");
    for (int i = 0; i < trial->size; i++)
        trial->outcomes[i].check = tpv_catalog_find(check);
    if (mishap == ECC_ERROR)
        tpv_error_set(&trial->outcomes[0].error, TPV_ID_CUDA_ECC_ERROR, "an uncorrectable error");
}

/* A handicap excuses slowness, and nothing else. */
START_TEST(what_a_retest_of_speed_finds_is_reported_and_stops_the_job)
{
    static const char *const patterns[] = {
        [BAD_MEMORY] = "^hardware .[02]. .*memory does not hold",
        [ECC_ERROR] = "^hardware .[02]. .*uncorrectable",
        [WRONG] = "^fail .*retest of the speed.*wrong data.*flipped",
        [HANG] = "^fail .*retest of the speed.*hung",
    };

    mishap = _i % MISHAPS;
    pair_rate = _i < MISHAPS ? NULL : "pcie_pair_gbps";
    make_job(1, 4, pair_rate ? "pairs" : "compute-rate");
    SET_FACTS(handicap, "its power limit is lowered");
    slowness = STEADY;
    sabotage = slowness_turns_worse;
    diagnose();
    expect(pair_rate || mishap <= ECC_ERROR ? "hardware" : "fail", patterns[mishap]);
}
END_TEST

static const struct {
    const char *error; /* NULL for a hang */
    enum tpv_id id;
} passing_troubles[] = {
    { NULL, TPV_ID_HANG },
    { "unhandled system error", TPV_ID_ERROR },
    { "Cuda failure 101 'invalid device ordinal'", TPV_ID_INVALID_DEVICE },
};

static void only_the_first_trial_fails(struct tpv_trial *trial)
{
    if (trial->first)
        interrupt(trial, limit_error);
}

START_TEST(a_failure_that_never_returns_has_the_id_of_its_symptom)
{
    make_job(1, 4, "collectives");
    limit_error = passing_troubles[_i].error;
    sabotage = only_the_first_trial_fails;
    diagnose();
    expect("fail", "did not happen again");
    ck_assert_int_eq(report->findings.at[0].id, passing_troubles[_i].id);
}
END_TEST

static void rank_1_is_stuck_on_a_file(struct tpv_trial *trial)
{
    if (!trial->first)
        return;
    interrupt(trial, NULL);
    trial->outcomes[1].check = -1;
}

START_TEST(a_rank_that_is_stuck_outside_the_driver_convicts_nothing)
{
    make_job(1, 2, "collectives");
    sabotage = rank_1_is_stuck_on_a_file;
    diagnose();
    expect("untested", "^untested .1. .*stuck in start-up");
    ck_assert_int_eq(report->findings.at[0].id, TPV_ID_RANK_STUCK);
}
END_TEST

START_TEST(the_interface_is_picked_as_nccl_picks_it)
{
    static const char *const picks[][2] = {
        { "", "ib0" },
        { "bond0", "bond0.2093.1" },
        { "=bond0", "bond0" },
        { "eth,bond", "bond0.2093.1" },
        { "^lo,docker,bond", "ib0" },
        { "^=lo,docker0,bond0.2093.1", "bond0" },
        { "eth0", NULL },
        { "=bond", NULL },
    };
    static char names[][16] = { "eth0", "lo", "docker0", "bond0.2093.1", "bond0", "ib0" };
    struct sockaddr address = { .sa_family = AF_INET };
    struct ifaddrs all[TPV_COUNT(names)];

    make_job(1, 1, "collectives");
    for (size_t i = 0; i < TPV_COUNT(all); i++)
        all[i] = (struct ifaddrs){ i + 1 < TPV_COUNT(all) ? &all[i + 1] : NULL, names[i],
                                   i ? IFF_RUNNING : 0, .ifa_addr = &address };

    const struct ifaddrs *picked = tpv_pick_interface(all, picks[_i][0], "", 22803);
    ck_assert_pstr_eq(picked ? picked->ifa_name : NULL, picks[_i][1]);
    ck_assert_ptr_null(tpv_pick_interface(all, picks[_i][0], "AF_INET6", 22803));

    /* Until 2.27 it took one that is not running, too. */
    if (strcmp(picks[_i][0], "eth0") == 0)
        ck_assert_ptr_eq(tpv_pick_interface(all, picks[_i][0], "", 22707), all);
}
END_TEST

static void time_runs_out(struct tpv_trial *trial)
{
    interrupt(trial, NULL);
    trial->ending = TPV_ENDING_TIMED_OUT;
}

START_TEST(a_run_that_still_progresses_at_the_timeout_is_untested)
{
    make_job(1, 2, "collectives");
    sabotage = time_runs_out;
    diagnose();
    expect("untested", "^untested .. .. the timeout of 300 s ran out.*longer --timeout");
    ck_assert_int_eq(trials_run, 0);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, a_run_that_still_progresses_at_the_timeout_is_untested);
    tcase_add_checked_fixture(tests, NULL, tear_down);
    tcase_add_loop_test(tests, a_hang_behind_acs_or_an_iommu_is_the_sites_mistake, 2, 5);
    tcase_add_test(tests, the_same_hang_without_obstacles_is_the_link);
    tcase_add_test(tests, wrong_data_beside_a_downed_link_blames_that_gpu_alone);
    tcase_add_test(tests, without_time_for_retests_nobody_is_blamed);
    tcase_add_test(tests, sums_that_are_wrong_only_in_the_whole_job_are_the_software);
    tcase_add_test(tests, what_collectives_does_not_repeat_is_traced_with_the_check_that_failed);
    tcase_add_test(tests, a_failure_that_the_jobs_own_setting_causes_names_it);
    tcase_add_loop_test(tests, per_task_binding_is_a_mistake_only_where_it_fails, 0, 3);
    tcase_add_test(tests, versions_that_differ_are_named_before_nccl_starts);
    tcase_add_test(tests, allocated_gpus_must_be_seen_and_tested);
    tcase_add_loop_test(tests, an_error_from_a_low_limit_gets_its_remedy, 0,
                        TPV_COUNT(limit_errors));
    tcase_add_loop_test(tests, a_slow_gpu_is_hardware_only_without_an_excuse, 0, SLOWNESSES);
    tcase_add_loop_test(tests, a_slow_link_is_hardware_only_over_nvlink_and_with_a_witness, 0, 3);
    tcase_add_loop_test(tests, what_a_retest_of_speed_finds_is_reported_and_stops_the_job, 0,
                        2 * MISHAPS);
    tcase_add_loop_test(tests, a_failure_that_never_returns_has_the_id_of_its_symptom, 0,
                        TPV_COUNT(passing_troubles));
    tcase_add_test(tests, a_rank_that_is_stuck_outside_the_driver_convicts_nothing);
    tcase_add_loop_test(tests, the_interface_is_picked_as_nccl_picks_it, 0, 8);
}
