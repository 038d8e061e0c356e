/* The diagnosis of jobs on real GPUs, with this file's run_trials in place of their ranks. */
#include "common/base/clock.h"
#include "common/base/text.h"
#include "leader/diagnose/diagnose.h"
#include "leader/report/build.h"
#include "rank/checks/network/pick.h"
#include "tests/support/suite.h"

#include "common/model/merge.h"
#include "rank/vendor/nccl_library.h"
#include "tpvalidate.h"

#include <net/if.h>
#include <regex.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MAX_RANKS 16

static const char *node_names[] = { "n1", "n2" };
static int all_ranks[MAX_RANKS];
static struct tpv_member members[MAX_RANKS];
static struct tpv_job job;
static struct tpv_report *report;
static int trials_run;

/* Makes a trial that has gone well go as the test wants. */
static void (*sabotage)(struct tpv_trial *trial);

static struct tpv_result *result_of(const struct tpv_trial *trial, int index, const char *check)
{
    return trial->outcomes[index].results[tpv_catalog_find(check)];
}

static void pretend(struct tpv_trial *trial)
{
    trial->ending = TPV_ENDING_FINISHED;
    trial->outcomes = calloc((size_t)trial->size, sizeof *trial->outcomes);
    for (struct tpv_outcome *o = trial->outcomes; o < trial->outcomes + trial->size; o++) {
        *o = (struct tpv_outcome){ TPV_RANK_FINISHED, .check = -1 };
        for (int check = 0; check < TPV_CHECK_COUNT; check++) {
            if (!(trial->checks & TPV_CHECK_BIT(check)))
                continue;
            o->results[check] = malloc(sizeof(struct tpv_result));
            tpv_result_init(o->results[check], check, NULL);
            o->results[check]->cases = 1;
        }
    }
    if (sabotage)
        sabotage(trial);
}

static int run_trials(struct tpv_job *same_job, struct tpv_trial *trials, int count,
                      double patience, struct tpv_error *err)
{
    (void)err;
    ck_assert(patience <= same_job->patience);
    for (int i = 0; i < count; i++, trials_run++)
        pretend(&trials[i]);
    return 0;
}

#define SET_FACTS(member, ...)                                                                     \
    for (int each = 0; each < job.size; each++)                                                    \
    members[each].facts.member = __VA_ARGS__

static void set_nccl(int rank, const char *name, const char *value, bool in_file)
{
    TPV_PUSH(&report->pool, members[rank].facts.nccl_settings, { name, value, in_file });
}

static void set_nccl_everywhere(const char *name, const char *value)
{
    for (int rank = 0; rank < job.size; rank++)
        set_nccl(rank, name, value, false);
}

static void make_job(int nodes, int per_node, const char *check)
{
    job = (struct tpv_job){
        .settings = { .checks = TPV_CHECK_BIT(tpv_catalog_find(check)), .timeout = 300 },
        .launched = true,
        .size = nodes * per_node,
        .members = members,
        .nodes = nodes,
        .node_names = node_names,
        .deadline = tpv_now() + 300,
        .patience = 30,
        .run_trials = run_trials,
    };
    sabotage = NULL;
    trials_run = 0;
    for (int rank = 0; rank < job.size; rank++) {
        struct tpv_facts *facts = &members[rank].facts;

        all_ranks[rank] = rank;
        members[rank] = (struct tpv_member){ true, rank / per_node, .sharers = 1 };
        *facts = (struct tpv_facts){ .gpu.name = "H100",
                                     .gpu_index = rank % per_node,
                                     .visible = per_node };
        snprintf(facts->gpu.uuid, sizeof facts->gpu.uuid, "GPU-%d", rank);
        snprintf(facts->gpu.pci, sizeof facts->gpu.pci, "0000:%d1:00.0", 4 + rank % per_node * 2);
        tpv_text_copy(facts->host, sizeof facts->host, node_names[rank / per_node]);
    }
    report = tpv_report_new(&job.settings, "pmix", job.size);
    tpv_report_describe_job(report, &job);
}

static void tear_down(void)
{
    TPV_FOR (finding, report->findings)
        note_provoked(finding->id, finding->verdict);
    tpv_report_free(report);
}

static void diagnose(void)
{
    struct tpv_trial first = { all_ranks, job.size, .checks = job.settings.checks, .first = true };

    ck_assert(tpv_review_launch(&job, report));
    pretend(&first);
    tpv_report_take_findings(report, &first);
    tpv_diagnose(&job, &first, report);
    tpv_trial_clear(&first);
}

/* The pattern is of a finding, as "VERDICT [RANKS] [NODES] MESSAGE. REMEDY". */
static void expect(const char *verdict, const char *pattern)
{
    char text[8000] = "";
    regex_t regex;

    for (size_t i = 0; i < tpv_report_findings(report); i++)
        tpv_text_append(
            text, sizeof text, "%s [%s] [%s] %s. %s\n", tpv_report_finding(report, i, "verdict"),
            tpv_report_finding(report, i, "ranks"), tpv_report_finding(report, i, "nodes"),
            tpv_report_finding(report, i, "message"), tpv_report_finding(report, i, "remedy"));
    ck_assert_int_eq(regcomp(&regex, pattern, REG_EXTENDED | REG_NEWLINE | REG_NOSUB), 0);

    const bool found = regexec(&regex, text, 0, NULL, 0) == 0;
    regfree(&regex);
    ck_assert_msg(found && strcmp(tpv_report_verdict(report), verdict) == 0, "%s", text);
}

static bool has_setting(const struct tpv_trial *trial, const char *setting)
{
    for (const char *const *entry = trial->environment; entry && *entry; entry++)
        if (strcmp(*entry, setting) == 0)
            return true;
    return false;
}

static bool has_rank(const struct tpv_trial *trial, int rank)
{
    for (int i = 0; i < trial->size; i++)
        if (trial->ranks[i] == rank)
            return true;
    return false;
}

/* Without an error the trial hangs. */
static void interrupt(struct tpv_trial *trial, const char *error)
{
    trial->ending = error ? TPV_ENDING_BROKEN : TPV_ENDING_HUNG;
    for (struct tpv_outcome *o = trial->outcomes; o < trial->outcomes + trial->size; o++) {
        tpv_outcome_clear(o);
        o->state = error ? TPV_RANK_ERROR : TPV_RANK_RUNNING;
        tpv_error_set(&o->error, tpv_nccl_cause(error ? error : ""), "%s", error ? error : "");
        o->check = tpv_catalog_find("collectives");
        tpv_text_copy(o->step, sizeof o->step, "NCCL all-reduce of 4 KiB");
    }
}

static void spoil(struct tpv_trial *trial, const char *collective, const char *reduction)
{
    for (int i = 0; i < trial->size; i++) {
        struct tpv_result *result = result_of(trial, i, "collectives");

        result->wrong = 1;
        result->metrics.first_wrong = (struct tpv_first_wrong){ collective, reduction, "fp32",
                                                                196 << 10, .smaller_pass = true };
    }
}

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
    expect("hardware", "^hardware .0,1. .*link between.*\\)\\. The path.*NCCL_P2P_DISABLE=1");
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
    expect("setup", "no algorithm available.*without NCCL_ALGO\\. ");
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
        facts->cuda_version = rank < 3 ? 13000 : 12040;
        tpv_text_copy(facts->version, sizeof facts->version, rank ? "1.0.0" : "1.1.0");
    }
    set_nccl(3, "NCCL_PROTO", "Simple", true);
    ck_assert(!tpv_review_launch(&job, report));
    expect("setup", ".n1,n2. NCCL .*2.22.3 \\(/a/libnccl.so\\) on n1; 2.18.5 \\(/b/.*\\) on n2");
    expect("setup", ".n2. the NVIDIA driver differs.*CUDA 12.4 on n2");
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

static void nccl_picks_sockets(struct tpv_trial *trial)
{
    for (int i = 0; i < trial->size; i++)
        result_of(trial, i, "collectives")->metrics.network = "Socket";
}

START_TEST(sockets_are_a_mistake_only_beside_infiniband_and_unasked)
{
    static const char *const expected[][2] = {
        { "pass", "^$" },
        { "setup", ".n1,n2. .*fell back to sockets" },
        { "warn", "NCCL_IB_DISABLE=1 makes NCCL use sockets" },
    };

    make_job(2, 2, "collectives");
    SET_FACTS(infiniband_ports, _i);
    if (_i == 2)
        set_nccl_everywhere("NCCL_IB_DISABLE", "1");
    sabotage = nccl_picks_sockets;
    diagnose();
    expect(expected[_i][0], expected[_i][1]);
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
                        slow ? 400.0 : 790.0 + i);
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
                                 trial->ranks[i] + trial->ranks[k] == 1 ? 5.0 : 200.0);
}

START_TEST(a_slow_link_is_hardware_over_nvlink_and_a_warning_over_pcie)
{
    make_job(1, 4, "pairs");
    pair_rate = _i ? "pcie_pair_gbps" : "pair_gbps";
    sabotage = link_0_1_is_slow;
    diagnose();
    expect(_i ? "warn" : "hardware", " .0,1. .*link between .* is slow");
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

    const struct ifaddrs *picked = tpv_pick_interface(all, picks[_i][0], "");
    ck_assert_pstr_eq(picked ? picked->ifa_name : NULL, picks[_i][1]);
    ck_assert_ptr_null(tpv_pick_interface(all, picks[_i][0], "AF_INET6"));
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
    tcase_add_loop_test(tests, sockets_are_a_mistake_only_beside_infiniband_and_unasked, 0, 3);
    tcase_add_loop_test(tests, an_error_from_a_low_limit_gets_its_remedy, 0,
                        TPV_COUNT(limit_errors));
    tcase_add_loop_test(tests, a_slow_gpu_is_hardware_only_without_an_excuse, 0, SLOWNESSES);
    tcase_add_loop_test(tests, a_slow_link_is_hardware_over_nvlink_and_a_warning_over_pcie, 0, 2);
    tcase_add_loop_test(tests, what_a_retest_of_speed_finds_is_reported_and_stops_the_job, 0,
                        2 * MISHAPS);
    tcase_add_loop_test(tests, a_failure_that_never_returns_has_the_id_of_its_symptom, 0,
                        TPV_COUNT(passing_troubles));
    tcase_add_test(tests, a_rank_that_is_stuck_outside_the_driver_convicts_nothing);
    tcase_add_loop_test(tests, the_interface_is_picked_as_nccl_picks_it, 0, 8);
}
