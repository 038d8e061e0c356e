/* The diagnosis of jobs on real GPUs, with this file's tpv_trials_run in place of their ranks. */
#include "common/base/clock.h"
#include "common/base/text.h"
#include "leader/diagnose/diagnose.h"
#include "leader/report/build.h"
#include "rank/checks/network/pick.h"
#include "tests/support/suite.h"

#include "tpvalidate.h"

#include <net/if.h>
#include <regex.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MAX_RANKS 16

static char n1[] = "n1", n2[] = "n2", *node_names[] = { n1, n2 };
static int all_ranks[MAX_RANKS];
static struct tpv_member members[MAX_RANKS];
static struct tpv_job job;
static struct tpv_report *report;
static int trials_run;

/* Makes a trial that has gone well go as the test wants. */
static void (*sabotage)(struct tpv_trial *trial);

static json_t *record_of(const struct tpv_trial *trial, int index, const char *check)
{
    return json_object_get(trial->outcomes[index].records, check);
}

static void pretend(struct tpv_trial *trial)
{
    trial->ending = TPV_ENDING_FINISHED;
    trial->outcomes = calloc((size_t)trial->size, sizeof *trial->outcomes);
    for (int i = 0; i < trial->size; i++) {
        trial->outcomes[i] = (struct tpv_outcome){ TPV_RANK_FINISHED, .records = json_object() };
        for (int check = 0; check < tpv_catalog_size; check++)
            if (trial->checks & TPV_CHECK_BIT(check))
                json_object_set_new(trial->outcomes[i].records, tpv_catalog[check].name,
                                    json_pack("{s:i}", "cases", 1));
    }
    if (sabotage)
        sabotage(trial);
}

int tpv_trials_run(struct tpv_job *same_job, struct tpv_trial *trials, int count, double patience,
                   double deadline, struct tpv_error *err)
{
    (void)err;
    ck_assert(patience <= same_job->patience && deadline <= same_job->deadline);
    for (int i = 0; i < count; i++, trials_run++)
        pretend(&trials[i]);
    return 0;
}

void tpv_trial_clear(struct tpv_trial *trial)
{
    for (int i = 0; i < trial->size; i++)
        json_decref(trial->outcomes[i].records);
    free(trial->outcomes);
}

static void set_fact(int rank, const char *key, json_t *consumed)
{
    json_object_set_new(members[rank].facts, key, consumed);
}

static void set_facts(const char *key, json_t *consumed)
{
    for (int rank = 0; rank < job.size; rank++)
        set_fact(rank, key, json_incref(consumed));
    json_decref(consumed);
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
    };
    sabotage = NULL;
    trials_run = 0;
    for (int rank = 0; rank < job.size; rank++) {
        struct tpv_member *member = &members[rank];

        all_ranks[rank] = rank;
        *member = (struct tpv_member){ true, rank / per_node, .gpu.name = "H100", .sharers = 1 };
        snprintf(member->gpu.uuid, sizeof member->gpu.uuid, "GPU-%d", rank);
        snprintf(member->gpu.pci, sizeof member->gpu.pci, "0000:%d1:00.0", 4 + rank % per_node * 2);
        member->facts = json_pack("{s:s, s:i, s:{s:s, s:s, s:i}}", "host", node_names[member->node],
                                  "visible", per_node, "gpu", "uuid", member->gpu.uuid, "pci",
                                  member->gpu.pci, "index", rank % per_node);
    }
    report = tpv_report_new(&job.settings, "pmix", job.size);
    tpv_report_describe_job(report, &job);
}

static void tear_down(void)
{
    for (int rank = 0; rank < job.size; rank++)
        json_decref(members[rank].facts);
    tpv_report_free(report);
}

static void diagnose(void)
{
    struct tpv_trial first = { all_ranks, job.size, .checks = job.settings.checks };

    ck_assert(tpv_review_launch(&job, report));
    pretend(&first);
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
        json_object_clear(o->records);
        o->state = error ? TPV_RANK_ERROR : TPV_RANK_RUNNING;
        tpv_error_set(&o->error, TPV_FAIL, NULL, "%s", error ? error : "");
        tpv_text_copy(o->check, sizeof o->check, "collectives");
        tpv_text_copy(o->step, sizeof o->step, "NCCL all-reduce of 4 KiB");
    }
}

static void spoil(struct tpv_trial *trial, const char *collective, const char *reduction)
{
    for (int i = 0; i < trial->size; i++)
        json_object_update_new(record_of(trial, i, "collectives"),
                               json_pack("{s:i, s:{s:{s:s, s:s, s:s, s:i, s:b}}}", "wrong", 1,
                                         "extra", "first_wrong", "collective", collective,
                                         "operator", reduction, "type", "fp32", "bytes", 196 << 10,
                                         "smaller_pass", true));
}

static void peer_writes_vanish(struct tpv_trial *trial)
{
    if (has_rank(trial, 0) && has_rank(trial, 1) && !has_setting(trial, "NCCL_P2P_DISABLE=1"))
        interrupt(trial, NULL);
}

START_TEST(a_hang_behind_acs_or_an_iommu_is_the_sites_mistake)
{
    make_job(1, _i, "collectives");
    set_fact(0, "obstacles", json_string("ACS redirection on bridge 0000:40:01.1"));
    set_fact(1, "obstacles", json_string("IOMMU translation (DMA) for 0000:61:00.0"));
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
    const struct tpv_finding downed = { "gpu-state", TPV_HARDWARE, &all_ranks[3], 1, .remedy = "" };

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
        tpv_text_copy(trial->outcomes[i].check, TPV_TRACE_TEXT, "custom-ar-eager");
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
    set_facts("nccl_environment",
              json_pack("{s:s, s:s}", "NCCL_ALGO", "CollnetDirect", "NCCL_SOCKET_IFNAME", "eth0"));
    sabotage = own_setting_breaks_nccl;
    diagnose();
    expect("setup", "no algorithm available.*without NCCL_ALGO\\. ");
}
END_TEST

static void hidden_peers_break_nccl(struct tpv_trial *trial)
{
    if (trial->own_gpu_only || tpv_json_get_int(members[0].facts, "visible") == 1)
        interrupt(trial, "ncclBroadcast: Cuda failure 101 'invalid device ordinal'");
}

START_TEST(per_task_binding_is_a_mistake_only_where_it_fails)
{
    make_job(1, 2, "collectives");
    if (_i == 2)
        set_facts("visible", json_integer(1));
    else
        set_facts("step", json_string("gpus-per-task=1 max-tasks-per-node=2 gpus-per-node=2"));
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
        set_fact(rank, "nccl",
                 json_pack("{s:s, s:s}", "version", rank < 2 ? "2.22.3" : "2.18.5", "path",
                           rank < 2 ? "/a/libnccl.so" : "/b/libnccl.so"));
        set_fact(rank, "driver", json_integer(rank < 3 ? 13000 : 12040));
        set_fact(rank, "version", json_string(rank ? "1.0.0" : "1.1.0"));
    }
    set_fact(3, "nccl_conf", json_pack("{s:s}", "NCCL_PROTO", "Simple"));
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
    set_facts("allocated", json_integer(4));
    set_fact(2, "visible", json_integer(4));
    diagnose();
    expect("setup", "^setup .. .n1. .*allocated 4 GPUs, but the job sees 2");
    expect("setup", "^warn .. .n2. .*only 2 of the 4");
}
END_TEST

static void nccl_picks_sockets(struct tpv_trial *trial)
{
    for (int i = 0; i < trial->size; i++)
        json_object_set_new(record_of(trial, i, "collectives"), "extra",
                            json_pack("{s:s}", "network", "Socket"));
}

START_TEST(sockets_are_a_mistake_only_beside_infiniband_and_unasked)
{
    static const char *const expected[][2] = {
        { "pass", "^$" },
        { "setup", ".n1,n2. .*fell back to sockets" },
        { "warn", "NCCL_IB_DISABLE=1 makes NCCL use sockets" },
    };

    make_job(2, 2, "collectives");
    set_facts("infiniband_ports", json_integer(_i));
    if (_i == 2)
        set_facts("nccl_environment", json_pack("{s:s}", "NCCL_IB_DISABLE", "1"));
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
    set_facts("locked_bytes", json_integer(65536));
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

        json_object_set_new(record_of(trial, i, "compute-rate"), "rates",
                            json_pack("{s:f}", "matmul_tflops", slow ? 400.0 : 790.0 + i));
    }
}

START_TEST(a_slow_gpu_is_hardware_only_without_an_excuse)
{
    make_job(1, 4, "compute-rate");
    slowness = _i;
    if (slowness == HANDICAPPED)
        set_fact(2, "handicap", json_string("its power limit is lowered"));
    if (slowness == OTHER_MODEL)
        members[2].gpu.name[0] = 'A';
    if (slowness == WAIVED)
        tpv_text_copy(job.settings.waive, sizeof job.settings.waive, "straggler");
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
    for (int i = 0; i < trial->size; i++) {
        json_t *links = json_array();

        for (int k = i; k < trial->size; k++)
            json_array_append_new(
                links, json_pack("{s:i, s:s, s:f}", "peer", trial->ranks[k], "name", pair_rate,
                                 "value", trial->ranks[i] + trial->ranks[k] == 1 ? 5.0 : 200.0));
        json_object_set_new(record_of(trial, i, "pairs"), "links", links);
    }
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

void add_tests(TCase *tests)
{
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
    tcase_add_loop_test(tests, the_interface_is_picked_as_nccl_picks_it, 0, 8);
}
