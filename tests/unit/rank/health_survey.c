/* What active checks ask before and while they load a GPU, through the stand-in NVML. */
#include "rank/checks/collectives/floor.h"
#include "rank/health/survey.h"
#include "tests/support/harness.h"
#include "tests/support/health_tree.h"

static struct tpv_gpu_list list;
static struct tpv_error why;

static const struct tpv_gpu *gpus_of(const char *lines)
{
    scenario(lines);
    set_option(&settings, "threshold", "leftover-wait-seconds:0");
    ck_assert_msg(tpv_survey_job_gpus(&settings, &list, &why) == 0, "%s", why.message);
    return list.gpus;
}

static enum tpv_verdict may_load(const struct tpv_gpu *gpu)
{
    return tpv_survey_may_load(&settings, gpu, &why) == 0 ? TPV_PASS : why.verdict;
}

static const struct {
    const char *name, *file, *text;
    enum tpv_verdict verdict;
} occupants[] = {
    { "python\n", "cgroup", "0::/slurmstepd.scope/job_120/step_0\n", TPV_SETUP },
    { "python\n", "environ", "SLURM_JOB_ID=120", TPV_SETUP },
    { "python\n", "cgroup", "0::/slurmstepd.scope/job_12/step_0\n", TPV_WARN },
    { "python\n", "environ", "SLURM_JOB_ID=12", TPV_WARN },
    { "nvidia-cuda-mps\n", "environ", "", TPV_WARN },
    { "tpv-rank-3\n", "environ", "SLURM_JOB_ID=12", TPV_PASS },
    { "tpv-rank-3\n", "environ", "SLURM_JOB_ID=13", TPV_UNTESTED },
};

START_TEST(a_process_is_a_leftover_only_if_it_is_foreign)
{
    setenv("SLURM_JOB_ID", "12", 1);
    put(occupants[_i].name, "proc/5000001/comm");
    put(occupants[_i].text, "proc/5000001/%s", occupants[_i].file);
    ck_assert_int_eq(may_load(gpus_of("0 processes 5000001")), occupants[_i].verdict);
    if (occupants[_i].verdict != TPV_PASS)
        ASSERT_HOLDS(why.message, "process 5000001");
}
END_TEST

START_TEST(the_calling_program_may_hold_a_context)
{
    char line[64];

    snprintf(line, sizeof line, "0 processes %d", getppid());
    ck_assert_int_eq(may_load(gpus_of(line)), TPV_PASS);
}
END_TEST

START_TEST(a_process_that_is_slow_to_exit_is_waited_for)
{
    const struct tpv_gpu *gpu = gpus_of("0 processes 5000001 5000001 5000001 -");

    ck_assert_int_eq(may_load(gpu), TPV_SETUP);
    set_option(&settings, "threshold", "leftover-wait-seconds:30");
    ck_assert_int_eq(may_load(gpu), TPV_PASS);
}
END_TEST

START_TEST(processes_elsewhere_or_waived_do_not_count)
{
    setenv("CUDA_VISIBLE_DEVICES", "0,MIG-00000001-0001,MIG-00000001-0002", 1);

    const struct tpv_gpu *gpus = gpus_of("* count 2\n1 mig 2\n1 processes.2 5000001");
    ck_assert_int_eq(may_load(&gpus[0]), TPV_PASS);
    ck_assert_int_eq(may_load(&gpus[1]), TPV_PASS);
    ck_assert_int_eq(may_load(&gpus[2]), TPV_SETUP);
    set_option(&settings, "waive", "leftover-processes");
    ck_assert_int_eq(may_load(&gpus[2]), TPV_PASS);
}
END_TEST

START_TEST(a_leftover_is_reported_once)
{
    const struct tpv_gpu *gpu = gpus_of("0 processes 5000001");

    ck_assert_int_eq(may_load(gpu), TPV_SETUP);
    ck_assert_int_eq(tpv_survey_leftovers(&settings, gpu, &why), 0);
}
END_TEST

START_TEST(a_guests_ceiling_is_the_width_it_has)
{
    struct tpv_ceilings ceilings;

    tpv_survey_ceilings(&settings, gpus_of("0 width 8\n0 virtualization 1"), &ceilings);
    ck_assert_int_eq(ceilings.pcie_max_width, 8);
}
END_TEST

START_TEST(half_of_the_lanes_is_a_lone_cards_ceiling_but_no_modules)
{
    const struct tpv_gpu *gpus = gpus_of("* count 3\n* width 8\n0 name RTX_4060_Ti\n"
                                         "2 field.170 10\n2 field.172 44712");
    struct tpv_ceilings ceilings;

    for (int i = 0; i < 3; i++) {
        tpv_survey_ceilings(&settings, &gpus[i], &ceilings);
        ck_assert_int_eq(ceilings.pcie_max_width, i ? 16 : 8);
        ck_assert_int_eq((int)ceilings.c2c_gbps, i == 2 ? 447 : 0);
    }
}
END_TEST

START_TEST(a_share_of_a_gpu_is_never_loaded)
{
    setenv(_i ? "SLURM_SHARDS_ON_NODE" : "CUDA_MPS_ACTIVE_THREAD_PERCENTAGE", "2", 1);
    ck_assert_int_eq(may_load(gpus_of("")), TPV_WARN);
}
END_TEST

START_TEST(a_prolog_does_not_load_a_node_that_offers_shards)
{
    const struct tpv_gpu *gpu = gpus_of("");

    settings.prolog = true;
    setenv("SLURM_JOB_ID", "12", 1);
    put("NodeName=a[1-4] Gres=gpu:8,shard:64\nNodeName=b1 Gres=gpu:8\n", "etc/slurm/slurm.conf");
    setenv("SLURMD_NODENAME", "a3", 1);
    ck_assert_int_eq(may_load(gpu), TPV_WARN);
    setenv("SLURMD_NODENAME", "b1", 1);
    ck_assert_int_eq(may_load(gpu), TPV_PASS);
}
END_TEST

START_TEST(ceilings_come_from_the_cards_maxima)
{
    const struct tpv_gpu *gpus = gpus_of("* count 2\n* generation 1\n1 power-limit 300000");
    struct tpv_load_sample sample;
    struct tpv_ceilings ceilings;

    tpv_survey_ceilings(&settings, &gpus[0], &ceilings);
    ck_assert_double_eq_tol(ceilings.memory_gbps, 3352, 1);
    ck_assert_double_eq_tol(ceilings.pcie_gbps, 63.0, 0.1);
    ck_assert_double_eq_tol(ceilings.nvlink_gbps, 478, 1);
    ck_assert_str_eq(ceilings.handicap, "");
    tpv_survey_ceilings(&settings, &gpus[1], &ceilings);
    ASSERT_HOLDS(ceilings.handicap, "300 W");
    ck_assert(tpv_survey_sample(&settings, &gpus[0], &sample));
    ck_assert_uint_eq(sample.max_sm_mhz, 1980);
    ck_assert_uint_eq(sample.watts, 69);
}
END_TEST

START_TEST(only_links_that_lead_to_the_peer_count)
{
    const struct tpv_gpu *gpus = gpus_of("* count 5\n* field.164 !3\n* field.90 25000\n"
                                         "0 field.91 4\n0 remote-type 0\n0 remote 0:2A:00.0\n"
                                         "0 remote.3 0:3A:00.0\n0 field.165.0 0\n1 remote-type 0");

    ck_assert_double_eq(tpv_survey_nvlink_gbps(&settings, &gpus[0], &gpus[1]), 50);
    ck_assert_double_eq(tpv_survey_nvlink_gbps(&settings, &gpus[0], &gpus[2]), 25);
    ck_assert_double_eq(tpv_survey_nvlink_gbps(&settings, &gpus[0], &gpus[3]), 0);
    ck_assert_double_eq(tpv_survey_nvlink_gbps(&settings, &gpus[3], &gpus[4]), 450);
    ck_assert_double_eq(tpv_survey_nvlink_gbps(&settings, &gpus[3], &gpus[1]), 0);
}
END_TEST

START_TEST(a_domain_is_named_only_once_the_card_has_joined_it)
{
    const struct tpv_gpu *gpus = gpus_of("* count 3\n* cluster 0x1234\n* clique 7\n0 serial 165\n"
                                         "0 field.165.3 0\n1 fabric 2\n2 cluster 0");
    struct tpv_gpu_details details;

    tpv_survey_details(&settings, &gpus[0], true, &details);
    ck_assert_str_eq(details.domain, "00000000-0000-0000-0000-000000001234/7");
    ck_assert_str_eq(details.serial, "165");
    ck_assert_str_eq(details.vbios, "96.00.74.00.01");
    ck_assert_int_eq(details.nvlinks, 17);
    ck_assert_int_eq(details.pcie_width, 16);
    for (int i = 1; i < 3; i++) {
        tpv_survey_details(&settings, &gpus[i], true, &details);
        ck_assert_str_eq(details.domain, "");
        ck_assert_str_eq(details.serial, "");
    }
}
END_TEST

static int all_reduce_at_140(struct tpv_run *run, struct tpv_result *res, struct tpv_error *err)
{
    struct tpv_sweep_limits limits;

    run->settings = &settings;
    run->gpu = list.gpus[run->rank];
    if (tpv_sweep_find_limits(run, &limits, err) < 0)
        return -1;
    tpv_sweep_apply_floors(run, &limits,
                           &(struct tpv_timing){ .bytes = TPV_GIB, .busbw_gbps = 140 }, res);
    return 0;
}

START_TEST(an_all_reduce_is_held_to_all_links_that_lead_to_the_jobs_gpus)
{
    char lines[2048] = "* count 4\n* field.91 3\n* field.164 100000\n* remote-type 0\n";
    const struct harness harness = { .ranks = _i ? 4 : 2, .settings = settings };
    struct tpv_result results[4];

    for (int i = 0; i < 4 * 3; i++)
        snprintf(lines + strlen(lines), 64, "%d remote.%d 0:%dA:00.0\n", i / 3, i % 3,
                 1 + (i / 3 + 1 + i % 3) % 4);
    gpus_of(lines);
    ck_assert_int_eq(
        harness_run(&harness, &(struct tpv_check){ .run = all_reduce_at_140 }, results, &why), 0);
    ck_assert_int_eq(results[0].findings.count, _i);
    if (_i)
        ASSERT_HOLDS(results[0].findings.at->message, "300 GB/s");
    for (int r = 0; r < harness.ranks; r++)
        tpv_result_clear(&results[r]);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, tree_setup, tree_teardown);
    tcase_add_loop_test(tests, a_process_is_a_leftover_only_if_it_is_foreign, 0,
                        TPV_COUNT(occupants));
    tcase_add_test(tests, the_calling_program_may_hold_a_context);
    tcase_add_test(tests, a_leftover_is_reported_once);
    tcase_add_test(tests, a_guests_ceiling_is_the_width_it_has);
    tcase_add_test(tests, a_process_that_is_slow_to_exit_is_waited_for);
    tcase_add_test(tests, processes_elsewhere_or_waived_do_not_count);
    tcase_add_loop_test(tests, a_share_of_a_gpu_is_never_loaded, 0, 2);
    tcase_add_test(tests, a_prolog_does_not_load_a_node_that_offers_shards);
    tcase_add_test(tests, ceilings_come_from_the_cards_maxima);
    tcase_add_test(tests, a_domain_is_named_only_once_the_card_has_joined_it);
    tcase_add_test(tests, half_of_the_lanes_is_a_lone_cards_ceiling_but_no_modules);
    tcase_add_loop_test(tests, an_all_reduce_is_held_to_all_links_that_lead_to_the_jobs_gpus, 0, 2);
    tcase_add_test(tests, only_links_that_lead_to_the_peer_count);
}
