/* The custom all-reduce's checks, on devices whose peer access is missing or broken. */
#include "common/base/text.h"
#include "rank/checks/p2p/group.h"
#include "rank/device/ops.h"
#include "tests/support/harness.h"
#include "tests/support/health_tree.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define MOST_RANKS 17

/* Each test has its own process, and so fresh copies of these. */
static struct harness harness;
static struct tpv_result results[MOST_RANKS];
static struct tpv_device_ops faulty; /* what is not NULL replaces the host's */
static const char *uuid_prefix = "GPU";

static _Thread_local const struct tpv_device_ops *real;
static _Thread_local struct tpv_device_ops ops;
static _Thread_local int my_rank;

static void prepare(struct tpv_run *run, void *unused)
{
    (void)unused;
    my_rank = run->rank;
    snprintf(run->gpu.uuid, sizeof run->gpu.uuid, "%s-%d", uuid_prefix, run->rank);
    snprintf(run->gpu.pci, sizeof run->gpu.pci, "gpu%d", run->rank);
    real = run->dev->ops;
    ops = *real;
    ops.reach = faulty.reach ? faulty.reach : ops.reach;
    ops.map = faulty.map ? faulty.map : ops.map;
    ops.unmap = faulty.unmap ? faulty.unmap : ops.unmap;
    ops.alloc = faulty.alloc ? faulty.alloc : ops.alloc;
    ops.vmm_create = faulty.vmm_create ? faulty.vmm_create : ops.vmm_create;
    ops.launch = faulty.launch ? faulty.launch : ops.launch;
    run->dev->ops = &ops;
}

static void run_on(int ranks, const struct tpv_check *check)
{
    struct tpv_error err;

    harness.ranks = ranks;
    harness.prepare = prepare;
    ck_assert_msg(harness_run(&harness, check, results, &err) == 0, "%s", err.message);
}

static void clear_results(void)
{
    for (int r = 0; r < harness.ranks; r++)
        tpv_result_clear(&results[r]);
}

static void expect_text(const char *text, const char *part)
{
    ck_assert_msg(text && strstr(text, part), "'%s' lacks '%s'", text, part);
}

static void expect_clean(int rank, unsigned cases, const char *detail)
{
    ck_assert_msg(results[rank].wrong == 0, "%s", results[rank].symptom);
    ck_assert_int_eq(results[rank].findings.count, 0);
    ck_assert_uint_eq(results[rank].cases, cases);
    expect_text(results[rank].detail, detail);
}

static const struct tpv_finding *finding(int rank)
{
    ck_assert_int_eq(results[rank].findings.count, 1);
    return results[rank].findings.at;
}

static int rank_of(const struct tpv_gpu *gpu)
{
    return (int)strtol(strchr(gpu->uuid, '-') + 1, NULL, 10);
}

START_TEST(many_ranks_form_even_groups)
{
    run_on(17, &tpv_check_custom_ar_eager);
    for (int r = 0; r < 17; r++)
        expect_clean(r, 2, r < 12 ? "6 ranks ran" : "5 ranks ran");
}
END_TEST

START_TEST(each_node_has_its_own_group)
{
    harness.per_node = 2;
    run_on(5, &tpv_check_custom_ar_graph);
    for (int r = 0; r < 4; r++)
        expect_clean(r, 24, "2 ranks ran");
    expect_clean(4, 0, "only one rank");
}
END_TEST

/* Ranks 0, 2 and 4 reach each other, as do 1 and 3. Rank 5 sees them all, but none sees it. */
static enum tpv_reach reach_in_islands(struct tpv_device *dev, const struct tpv_gpu *peer)
{
    (void)dev;
    return my_rank == 5 || (rank_of(peer) != 5 && rank_of(peer) % 2 == my_rank % 2) ? TPV_REACH_YES
                                                                                    : TPV_REACH_NO;
}

START_TEST(islands_form_separate_groups)
{
    faulty.reach = reach_in_islands;
    run_on(6, &tpv_check_custom_ar_eager);
    for (int r = 0; r < 5; r++)
        expect_clean(r, 2, r % 2 ? "2 ranks ran" : "3 ranks ran");
    expect_clean(5, 0, "no peer access");
}
END_TEST

START_TEST(every_advertised_pair_is_probed)
{
    faulty.reach = reach_in_islands;
    run_on(6, &tpv_check_peer_access);
    expect_clean(0, 3 * 2 + 2, "");
}
END_TEST

static enum tpv_reach reach_none(struct tpv_device *dev, const struct tpv_gpu *peer)
{
    (void)dev;
    return rank_of(peer) == my_rank ? TPV_REACH_YES : TPV_REACH_HIDDEN;
}

static const struct tpv_check *const checks[] = { &tpv_check_peer_access,
                                                  &tpv_check_custom_ar_eager,
                                                  &tpv_check_custom_ar_graph };

START_TEST(hidden_gpus_skip_and_say_why)
{
    faulty.reach = reach_none;
    run_on(2, checks[_i]);
    expect_clean(0, 0, "hidden from each other");
}
END_TEST

START_TEST(mig_instances_skip_and_say_why)
{
    faulty.reach = reach_none;
    uuid_prefix = "MIG";
    run_on(2, &tpv_check_peer_access);
    expect_clean(1, 0, "MIG");
}
END_TEST

static int refuse_map(struct tpv_device *dev, const struct tpv_ipc_handle *handle, void **out,
                      struct tpv_error *err)
{
    if (my_rank == 1)
        return tpv_fail(err, TPV_ID_ERROR, "refused");
    return real->map(dev, handle, out, err);
}

START_TEST(a_refused_mapping_is_untested_in_all_ranks)
{
    faulty.map = refuse_map;
    run_on(3, checks[_i]);
    for (int r = 0; r < 3; r++)
        ck_assert_str_eq(tpv_verdict_name(finding(r)->verdict), "untested");
    expect_text(finding(1)->message, "cannot map the memory of rank 0: refused");
}
END_TEST

static int refuse_area(struct tpv_device *dev, size_t bytes, void **out, struct tpv_error *err)
{
    if (my_rank == 1 && bytes > TPV_PEER_STAGING_BYTES)
        return tpv_fail(err, TPV_ID_GPU_MEMORY_SHORT, "out of memory");
    return real->alloc(dev, bytes, out, err);
}

START_TEST(a_lack_of_memory_is_untested_in_all_ranks)
{
    faulty.alloc = refuse_area;
    run_on(2, &tpv_check_custom_ar_eager);
    expect_text(finding(0)->message, "too little free memory");
    expect_text(finding(1)->message, "out of memory");
}
END_TEST

/* Rank 1 gets a copy of its peer's memory: it reads well, and its writes never arrive. */
static int map_a_copy(struct tpv_device *dev, const struct tpv_ipc_handle *handle, void **out,
                      struct tpv_error *err)
{
    if (real->map(dev, handle, out, err) < 0)
        return -1;
    if (my_rank == 1)
        *out = memcpy(malloc(handle->bytes), *out, handle->bytes);
    return 0;
}

static void free_the_copy(struct tpv_device *dev, const struct tpv_ipc_handle *handle, void *base)
{
    (void)dev, (void)handle;
    if (my_rank == 1)
        free(base);
}

static int probe_then_sum(struct tpv_run *run, struct tpv_result *res, struct tpv_error *err)
{
    if (tpv_check_peer_access.run(run, res, err) < 0)
        return -1;
    return tpv_check_custom_ar_eager.run(run, res, err);
}

/* The all-reduce that follows would hang, if it were tried. */
static void swallow_writes(void)
{
    faulty.map = map_a_copy;
    faulty.unmap = free_the_copy;
    run_on(2, &(struct tpv_check){ .scratch = tpv_check_custom_ar_eager.scratch,
                                   .run = probe_then_sum });
    expect_text(results[1].detail, "peer access is broken");
}

START_TEST(swallowed_writes_are_left_to_retests)
{
    swallow_writes();
    ck_assert_uint_eq(results[0].wrong, 2);
    expect_text(results[0].symptom, "writes by rank 1 do not arrive");
    ck_assert_int_eq(results[0].findings.count, 0);
    ck_assert_uint_eq(results[1].wrong, 0);
}
END_TEST

static void with_a_translating_iommu(void (*body)(void))
{
    put("DMA-FQ\n", "sys/bus/pci/devices/gpu1/iommu_group/type");
    body();
}

static void use_the_tree(void)
{
    tree_setup();
    tpv_text_copy(harness.settings.sysroot, sizeof harness.settings.sysroot, settings.sysroot);
}

/* Two GPUs below one PCIe switch, or below a root port each. */
static void plug_two(bool one_switch)
{
    for (int i = 0; i < 2; i++) {
        char folder[128], link[64];

        snprintf(folder, sizeof folder, "../../../devices/pci0:0/0:0:%d.0/0:1:0.0/0:2:%d.0/gpu%d",
                 one_switch ? 0 : i, i, i);
        snprintf(link, sizeof link, "sys/bus/pci/devices/gpu%d", i);
        put("0\n", "sys/bus/pci/devices/%s/numa_node", folder);
        ck_assert_int_eq(symlink(folder, place(link)), 0);
    }
}

START_TEST(a_failure_on_a_path_that_nccl_avoids_only_warns)
{
    plug_two(false);
    swallow_writes();
    ck_assert_uint_eq(results[0].wrong + results[1].wrong, 0);
    ck_assert_int_eq(finding(0)->verdict, TPV_WARN);
    expect_text(finding(0)->remedy, "only custom all-reduces");
}
END_TEST

START_TEST(a_failure_on_a_path_that_nccl_takes_is_wrong_data)
{
    plug_two(_i == 0);
    if (_i == 1)
        setenv("NCCL_P2P_LEVEL", "SYS", 1);
    if (_i == 2)
        put("vendor_id\t: AuthenticAMD\n", "proc/cpuinfo");
    swallow_writes();
    ck_assert_uint_eq(results[0].wrong, 2);
}
END_TEST

static const struct {
    const char *setting;
    bool one_switch, left_out;
} levels[] = {
    { "NCCL_P2P_DISABLE=1", true, true },  { "NCCL_P2P_DISABLE=0", true, false },
    { "NCCL_P2P_LEVEL=NVL", true, true },  { "NCCL_P2P_LEVEL=PIX", true, false },
    { "NCCL_P2P_LEVEL=PXB", false, true }, { "NCCL_P2P_LEVEL=3", false, false },
};

START_TEST(pairs_that_nccls_settings_rule_out_are_left_out)
{
    plug_two(levels[_i / 2].one_switch);
    put(levels[_i / 2].setting, "etc/nccl.conf");
    run_on(2, _i % 2 ? &tpv_check_peer_copy : &tpv_check_peer_access);
    ck_assert_int_eq(results[0].findings.count, 0);
    ck_assert_int_eq(results[0].cases == 0, levels[_i / 2].left_out);
    ck_assert_int_eq(strstr(results[0].detail, "rules out") != NULL, levels[_i / 2].left_out);
    ck_assert_int_eq(strstr(results[0].detail, "CPU have no floor") != NULL, _i == 11);
}
END_TEST

START_TEST(swallowed_writes_behind_an_iommu_are_a_setup_mistake)
{
    with_a_translating_iommu(swallow_writes);
    ck_assert_uint_eq(results[0].wrong + results[1].wrong, 0);
    ck_assert_str_eq(tpv_verdict_name(finding(0)->verdict), "setup");
    expect_text(finding(0)->message, "IOMMU translation (DMA-FQ) for gpu1");
    expect_text(finding(0)->remedy, "NCCL_P2P_DISABLE=1");
    ck_assert_int_eq(results[1].findings.count, 0);
}
END_TEST

static void probe_two(void)
{
    run_on(2, &tpv_check_peer_access);
}

START_TEST(an_iommu_alone_is_no_finding)
{
    with_a_translating_iommu(probe_two);
    expect_clean(0, 2, "");
}
END_TEST

/* Rank 0's one-shot kernel reads its own input in place of each peer's. */
static int read_oneself(struct tpv_device *dev, const struct tpv_kernel *kernel,
                        struct tpv_grid grid, const void *args, struct tpv_error *err)
{
    struct tpv_ar_args bent;
    struct tpv_ar_row own;

    if (my_rank != 0 || !strstr(kernel->name, "one_shot"))
        return real->launch(dev, kernel, grid, args, err);
    bent = *(const struct tpv_ar_args *)args;
    for (int r = 0; r < TPV_AR_MAX_RANKS; r++)
        own.of[r] = bent.inputs->of[0];
    bent.inputs = &own;
    return real->launch(dev, kernel, grid, &bent, err);
}

START_TEST(a_kernel_that_reads_only_itself_is_caught)
{
    faulty.launch = read_oneself;
    run_on(2, &tpv_check_custom_ar_eager);
    ck_assert_uint_eq(results[0].wrong, 1);
    expect_text(results[0].symptom, "(one-shot)");
    ck_assert_uint_eq(results[1].wrong, 0);
}
END_TEST

static int drop_two_shot(struct tpv_device *dev, const struct tpv_kernel *kernel,
                         struct tpv_grid grid, const void *args, struct tpv_error *err)
{
    if (strcmp(kernel->name, "tpv_ar_two_shot_2") == 0)
        return 0;
    return real->launch(dev, kernel, grid, args, err);
}

/* Three launches of five tensors use that kernel, and then the count of its runs is wrong too. */
START_TEST(a_wrong_custom_kernel_is_caught_although_the_library_is_right)
{
    faulty.launch = drop_two_shot;
    run_on(2, &tpv_check_custom_ar_graph);
    ck_assert_uint_eq(results[0].wrong, 3 * 5 + 1);
    expect_text(results[0].symptom, "custom all-reduce (two-shot)");
}
END_TEST

static int vmm_allocations_left;

static int refuse_vmm(struct tpv_device *dev, size_t *bytes, struct tpv_error *err)
{
    if (my_rank == 1 && vmm_allocations_left-- == 0)
        return tpv_fail(err, TPV_ID_ERROR, "cuMemCreate failed");
    return real->vmm_create(dev, bytes, err);
}

START_TEST(vmm_memory_that_one_rank_cannot_have_only_warns)
{
    vmm_allocations_left = _i;
    faulty.vmm_create = refuse_vmm;
    run_on(3, &tpv_check_custom_ar_vmm);
    ck_assert_uint_eq(results[0].cases, 0);
    ck_assert_int_eq(results[1].findings.at[0].id, TPV_ID_VMM);
    expect_text(results[1].findings.at[0].message, "cuMemCreate failed");
    clear_results();
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, vmm_memory_that_one_rank_cannot_have_only_warns, 0, 2);
    tcase_add_checked_fixture(tests, use_the_tree, tree_teardown);
    tcase_add_checked_fixture(tests, NULL, clear_results);
    tcase_add_test(tests, a_failure_on_a_path_that_nccl_avoids_only_warns);
    tcase_add_loop_test(tests, a_failure_on_a_path_that_nccl_takes_is_wrong_data, 0, 3);
    tcase_add_loop_test(tests, pairs_that_nccls_settings_rule_out_are_left_out, 0,
                        2 * TPV_COUNT(levels));
    tcase_add_test(tests, many_ranks_form_even_groups);
    tcase_add_test(tests, each_node_has_its_own_group);
    tcase_add_test(tests, islands_form_separate_groups);
    tcase_add_test(tests, every_advertised_pair_is_probed);
    tcase_add_loop_test(tests, hidden_gpus_skip_and_say_why, 0, TPV_COUNT(checks));
    tcase_add_test(tests, mig_instances_skip_and_say_why);
    tcase_add_loop_test(tests, a_refused_mapping_is_untested_in_all_ranks, 0, TPV_COUNT(checks));
    tcase_add_test(tests, a_lack_of_memory_is_untested_in_all_ranks);
    tcase_add_test(tests, swallowed_writes_are_left_to_retests);
    tcase_add_test(tests, swallowed_writes_behind_an_iommu_are_a_setup_mistake);
    tcase_add_test(tests, an_iommu_alone_is_no_finding);
    tcase_add_test(tests, a_kernel_that_reads_only_itself_is_caught);
    tcase_add_test(tests, a_wrong_custom_kernel_is_caught_although_the_library_is_right);
}
