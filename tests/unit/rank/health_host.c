/* The infiniband and host-setup checks on made-up machines. */
#include "common/base/text.h"
#include "rank/health/host.h"
#include "rank/health/ports.h"
#include "tests/support/harness.h"
#include "tests/support/health_tree.h"

#include <sys/resource.h>

#define PORT "sys/class/infiniband/%s/ports/1/%s"
#define BRIDGE "sys/devices/pci0000:00/0000:00:01.0"

static const struct tpv_check *examined;
static const char *changed_file, *changed_text;
static void (*change)(void);
static bool dma_buf;
static char said[4096];

static void put_port(const char *device, const char *state, const char *rate)
{
    put(state, PORT, device, "state");
    put(*state == '1' ? "2: Polling\n" : "5: LinkUp\n", PORT, device, "phys_state");
    put(rate, PORT, device, "rate");
    put(*state == '1' ? "0\n" : "3\n", PORT, device, "counters/link_downed");
    put("70\n", PORT, device, "counters/symbol_error");
    put("0\n", PORT, device, "hw_counters/req_transport_retries_exceeded");
    put("0\n", PORT, device, "hw_counters/local_ack_timeout_err");
    put("1\n", PORT, device, "../../device/net/eth2/carrier_changes");
}

static void put_ports(void)
{
    put_port("mlx5_0", "4: ACTIVE\n", "400 Gb/sec (4X NDR)\n");
    put_port("mlx5_1", "1: DOWN\n", "10 Gb/sec (4X SDR)\n");
    put_port("mlx5_10", "4: ACTIVE", "200 Gb/sec (4X HDR)");
}

static int run_then_change(struct tpv_run *run, struct tpv_result *res, struct tpv_error *err)
{
    snprintf(run->gpu.pci, sizeof run->gpu.pci, "0000:%x:00.0", 0x1a + 0x10 * run->gpu_index);
    run->dev->dma_buf = dma_buf;

    /* The harness's own back end would not ask NVML. */
    run->settings = &settings;
    const int rc = examined->run(run, res, err);
    if (run->rank == 0 && changed_file)
        put(changed_text, PORT, "mlx5_0", changed_file);
    if (run->rank == 0 && change)
        change();
    return rc;
}

/* The gravest finding of the first of two ranks, whose messages and detail are left in `said`. */
static enum tpv_verdict examine(const struct tpv_check *check, int nodes)
{
    const struct harness harness = { .ranks = 2, .per_node = 2 / nodes, .settings = settings };
    const struct tpv_check wrapper = { .run = run_then_change, .finish = check->finish };
    enum tpv_verdict gravest = TPV_PASS;
    struct tpv_result results[2];
    struct tpv_error err;

    examined = check;
    ck_assert_msg(harness_run(&harness, &wrapper, results, &err) == 0, "%s", err.message);
    tpv_text_copy(said, sizeof said, results[0].detail);
    TPV_FOR (finding, results[0].findings) {
        const enum tpv_verdict verdict = finding->verdict;

        gravest = TPV_MAX(gravest, verdict);
        tpv_text_append(said, sizeof said, "; %s", finding->message);
    }
    tpv_result_clear(&results[0]);
    tpv_result_clear(&results[1]);
    return gravest;
}

static const struct {
    const char *declared, *selected;
    int nodes;
    const char *file, *text; /* of mlx5_0, from the middle of the run */
    enum tpv_verdict verdict;
    const char *words;
} port_cases[] = {
    { "", "", 2, NULL, NULL, TPV_PASS, "mlx5_1 port 1 is not in use" },
    { "", "mlx5", 2, NULL, NULL, TPV_PASS, "" },
    { "", "^mlx5_1", 2, NULL, NULL, TPV_PASS, "" },
    { "", "mlx5_0,mlx5_1", 1, NULL, NULL, TPV_PASS, "" },
    { "", "=mlx5_0:1,mlx5_1:1", 2, NULL, NULL, TPV_HARDWARE, "mlx5_1 port 1 is down (Polling)" },
    { "mlx5_0:400,mlx5_10:200", "", 1, NULL, NULL, TPV_PASS, "the site expects 2 ports" },
    { "mlx5_1:400", "", 1, NULL, NULL, TPV_HARDWARE, "is down" },
    { "mlx5_10:400", "", 1, NULL, NULL, TPV_HARDWARE, "200 Gb/s, but the site expects 400" },
    { "mlx5_0:400,mlx_10:200", "", 1, NULL, NULL, TPV_SETUP, "mlx_10" },
    { "mlx5_0:1,mlx5_10:1,mlx5_2:1,mlx5_3:1", "", 1, NULL, NULL, TPV_HARDWARE, "mlx5_3" },
    { "", "", 1, "counters/link_downed", "4", TPV_HARDWARE, "link_downed of mlx5_0 port 1 grew" },
    { "", "", 1, "state", "1: DOWN", TPV_HARDWARE, "went down" },
    { "", "", 1, "counters/symbol_error", "75", TPV_WARN, "grew by 5" },
    { "", "", 1, "hw_counters/req_transport_retries_exceeded", "1", TPV_WARN, "retries_exceeded" },
    { "", "", 1, "hw_counters/local_ack_timeout_err", "100", TPV_PASS, "" },
    { "", "", 1, "hw_counters/local_ack_timeout_err", "900", TPV_WARN, "grew by 900" },
    { "", "", 1, "../../device/net/eth2/carrier_changes", "6", TPV_WARN, "carrier_changes" },
    { "", "", 1, "counters/link_downed", "0", TPV_PASS, "" },
    { "", "", 1, "counters/port_xmit_wait", "999999", TPV_PASS, "" },
    { "", "^mlx5_0", 2, "counters/link_downed", "4", TPV_PASS, "" },
    { "mlx5_10:200", "", 1, "counters/link_downed", "4", TPV_PASS, "" },
};

START_TEST(ports_are_judged_by_who_relies_on_them)
{
    put_ports();
    tpv_text_copy(settings.expect_ports, sizeof settings.expect_ports, port_cases[_i].declared);
    setenv("NCCL_IB_HCA", port_cases[_i].selected, 1);
    changed_file = port_cases[_i].file;
    changed_text = port_cases[_i].text;
    ck_assert_int_eq(examine(&tpv_check_infiniband, port_cases[_i].nodes), port_cases[_i].verdict);
    ASSERT_HOLDS(said, port_cases[_i].words);
}
END_TEST

static const struct {
    const char *state, *rate, *file, *text; /* of the last of four like adapters */
    enum tpv_verdict verdict;
    const char *words;
} rails[] = {
    { "4: ACTIVE", "400", "lid", "", TPV_PASS, "" },
    { "4: ACTIVE", "2.5", "lid", "", TPV_WARN,
      "2.5 Gb/s, but other ports of this model run at 400" },
    { "4: ACTIVE", "200", "lid", "", TPV_WARN, "200 Gb/s" },
    { "4: ACTIVE", "200", "../../board_id", "MT_0000000223", TPV_PASS, "" },
    { "1: DOWN", "10", "lid", "", TPV_PASS, "not in use" },
    { "1: DOWN", "10", "counters/link_downed", "7", TPV_WARN, "mlx5_3 port 1 has lost its link" },
    { "4: ACTIVE", "400", "counters/symbol_error", "65535", TPV_WARN, "stops counting" },
    { "4: ACTIVE", "400", "counters/local_link_integrity_errors", "15", TPV_WARN, "stands at 15" },
    { "4: ACTIVE", "400", "counters/symbol_error", "255", TPV_PASS, "" },
};

START_TEST(a_port_is_compared_with_its_like_on_the_node)
{
    static const char *const names[] = { "mlx5_0", "mlx5_1", "mlx5_2", "mlx5_3" };

    for (int i = 0; i < 4; i++) {
        put_port(names[i], i < 3 ? "4: ACTIVE" : rails[_i].state, i < 3 ? "400" : rails[_i].rate);
        put("InfiniBand\n", PORT, names[i], "link_layer");
    }
    put(rails[_i].text, PORT, "mlx5_3", rails[_i].file);
    ck_assert_int_eq(examine(&tpv_check_infiniband, 1), rails[_i].verdict);
    ASSERT_HOLDS(said, rails[_i].words);
}
END_TEST

START_TEST(an_active_port_without_a_carrier_warns)
{
    put_port("rdmap16s27", "4: ACTIVE", "100");
    put(_i ? "0\n" : "1\n", "sys/class/infiniband/rdmap16s27/device/net/eth2/carrier");
    ck_assert_int_eq(examine(&tpv_check_infiniband, 1), _i ? TPV_WARN : TPV_PASS);
}
END_TEST

static void remove_adapter(void)
{
    nftw(place("sys/class/infiniband/mlx5_0"), remove_entry, 16, FTW_DEPTH | FTW_PHYS);
}

START_TEST(an_adapter_that_disappears_is_hardware_unless_all_do)
{
    change = remove_adapter;
    put_port("mlx5_0", "4: ACTIVE", "400");
    ck_assert_int_eq(examine(&tpv_check_infiniband, 1), TPV_SETUP);
    put_ports();
    ck_assert_int_eq(examine(&tpv_check_infiniband, 1), TPV_HARDWARE);
    ASSERT_HOLDS(said, "mlx5_0 disappeared");
}
END_TEST

START_TEST(settings_in_nccl_conf_count_as_those_of_the_environment_do)
{
    put_ports();
    put("NCCL_IB_HCA==mlx5_0,mlx5_1\n", "etc/nccl.conf");
    ck_assert_int_eq(examine(&tpv_check_infiniband, 2), TPV_HARDWARE);
    ASSERT_HOLDS(said, "mlx5_1 port 1 is down");
    setenv("NCCL_IB_HCA", "=mlx5_0", 1);
    ck_assert_int_eq(examine(&tpv_check_infiniband, 2), TPV_PASS);

    ck_assert_int_eq(examine(&tpv_check_host_setup, 2), TPV_WARN);
    put("NCCL_IB_DISABLE=1\n", "etc/nccl.conf");
    ck_assert_int_eq(examine(&tpv_check_host_setup, 2), TPV_PASS);
}
END_TEST

START_TEST(a_missing_subnet_manager_or_driver_is_not_hardware)
{
    ck_assert_int_eq(examine(&tpv_check_infiniband, 2), TPV_PASS);
    strcpy(settings.expect_ports, "mlx5_0:400");
    ck_assert_int_eq(examine(&tpv_check_infiniband, 1), TPV_SETUP);
    put_port("mlx5_0", "2: INIT\n", "400\n");
    ck_assert_int_eq(examine(&tpv_check_infiniband, 1), TPV_SETUP);
    ASSERT_HOLDS(said, "subnet manager");
    settings.expect_ports[0] = '\0';
    ck_assert_int_eq(examine(&tpv_check_infiniband, 2), TPV_SETUP);
    ck_assert_int_eq(examine(&tpv_check_infiniband, 1), TPV_WARN);
}
END_TEST

static const struct tpv_port *described(long gid_index)
{
    static struct tpv_ports ports;

    tpv_ports_collect(settings.sysroot, &ports);
    tpv_ports_describe(settings.sysroot, &ports, gid_index);
    return ports.ports;
}

START_TEST(an_ethernet_port_is_described_by_the_gid_that_nccl_would_take)
{
    static const char *const gids[] = { "fe80:0000:0001", "0000:0000:0000", "0000:ffff:0201",
                                        "0000:ffff:0201" };

    put_port("mlx5_0", "4: ACTIVE\n", "400\n");
    ck_assert(!described(1)->gid_empty);
    for (int i = 0; i < 4; i++) {
        put(gids[i], PORT "/%d", "mlx5_0", "gids", i);
        put(i == 2 ? "IB/RoCE v1\n" : "RoCE v2\n", PORT "/%d", "mlx5_0", "gid_attrs/types", i);
    }
    put("9000\n", "sys/class/infiniband/mlx5_0/device/net/eth2/mtu");
    put("PCI_SLOT_NAME=0000:0c:00.0\n", "sys/class/infiniband/mlx5_0/device/uevent");
    put("28.39.1002\n", "sys/class/infiniband/mlx5_0/fw_ver");
    ck_assert_str_eq(described(-1)->gid_type, "RoCE v2");
    ck_assert_str_eq(described(2)->gid_type, "IB/RoCE v1");
    ck_assert(described(1)->gid_empty && !described(2)->gid_empty);
    ck_assert_int_eq(described(-1)->mtu, 9000);
    ck_assert_str_eq(described(-1)->pci, "0000:0c:00.0");
    ck_assert_str_eq(described(-1)->firmware, "28.39.1002");
    ck_assert(!described(-1)->efa);
    put("DRIVER=efa\n", "sys/class/infiniband/mlx5_0/device/uevent");
    ck_assert(described(-1)->efa);
}
END_TEST

START_TEST(the_bridge_to_the_nvswitches_is_no_network)
{
    put_port("mlx5_0", "4: ACTIVE\n", "100\n");
    put("InfiniBand\n", PORT, "mlx5_0", "link_layer");
    put("0xffff\n", PORT, "mlx5_0", "pkeys/0");
    ck_assert_str_eq(described(-1)->pkey, "0xffff");
    ck_assert_int_eq(examine(&tpv_check_host_setup, 2), TPV_WARN);
    if (_i)
        put("MT_0000001121\n", "sys/class/infiniband/mlx5_0/board_id");
    else
        put_bytes("sys/class/infiniband/mlx5_0/device/vpd", "\x82\0VA\0SMDL=SW_MNG", 16);
    ck_assert(described(-1)->management);
    ck_assert_int_eq(examine(&tpv_check_host_setup, 2), TPV_PASS);
}
END_TEST

static void allow_locking(void)
{
    put("Name:\ttest\nCapEff:\t0000000000004000\n", "proc/self/status");
}

START_TEST(gpudirect_needs_a_module_or_dma_buf)
{
    put_ports();
    allow_locking();
    ck_assert_int_eq(examine(&tpv_check_host_setup, 2), TPV_WARN);
    ASSERT_HOLDS(said, "GPUDirect");
    ck_assert_int_eq(examine(&tpv_check_host_setup, 1), TPV_PASS);
    dma_buf = true;
    ck_assert_int_eq(examine(&tpv_check_host_setup, 2), TPV_PASS);
    dma_buf = false;
    put("580.65.06\n", "sys/module/nvidia_peermem/version");
    ck_assert_int_eq(examine(&tpv_check_host_setup, 2), TPV_PASS);
}
END_TEST

START_TEST(locked_memory_matters_only_with_rdma)
{
    ck_assert_int_eq(setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){ 32768, 32768 }), 0);
    dma_buf = true;
    ck_assert_int_eq(examine(&tpv_check_host_setup, 2), TPV_PASS);
    put_ports();
    ck_assert_int_eq(examine(&tpv_check_host_setup, 2), TPV_WARN);
    ASSERT_HOLDS(said, "limited to 32 KiB");
    setenv("NCCL_IB_DISABLE", "1", 1);
    ck_assert_int_eq(examine(&tpv_check_host_setup, 2), TPV_PASS);
    unsetenv("NCCL_IB_DISABLE");
    allow_locking();
    ck_assert_int_eq(examine(&tpv_check_host_setup, 2), TPV_PASS);
}
END_TEST

START_TEST(small_shared_memory_warns_unless_nccl_avoids_it)
{
    struct tpv_host_state host;

    put("", "dev/shm/file");
    set_option(&settings, "threshold", "shared-memory-mib:0");
    ck_assert_int_eq(examine(&tpv_check_host_setup, 1), TPV_PASS);
    set_option(&settings, "threshold", "shared-memory-mib:999999999");
    ck_assert_int_eq(examine(&tpv_check_host_setup, 1), TPV_WARN);
    ck_assert_int_eq(examine(&tpv_check_host_setup, 2), TPV_PASS);

    put("560.28.03\n", "sys/module/nvidia/version");
    tpv_host_collect(&settings, (struct tpv_nccl_settings){ 0 }, 1, 22400, &host);
    ck_assert(host.cumem_host);
    tpv_host_collect(&settings, (struct tpv_nccl_settings){ 0 }, 1, 22300, &host);
    ck_assert(!host.cumem_host);
}
END_TEST

/* A bridge above the first GPU, whose second extended capability is ACS. */
static void put_bridge(unsigned char control, const char *iommu)
{
    const unsigned char config[4096] = {
        [0x100] = 0x01, [0x102] = 0x81, [0x103] = 0x14, [0x148] = 0x0d, [0x14e] = control,
    };

    put_bytes(BRIDGE "/config", config, sizeof config);
    put(iommu, BRIDGE "/0000:1a:00.0/iommu_group/type");
    unlink(place("sys/bus/pci/devices/0000:1a:00.0"));
    ck_assert_int_eq(
        symlink("../../../../" BRIDGE "/0000:1a:00.0", place("sys/bus/pci/devices/0000:1a:00.0")),
        0);
}

START_TEST(acs_and_iommu_warn_between_pcie_peers_on_bare_metal)
{
    scenario("* count 2\n* field.91 0");
    put_bridge(0x01, "identity\n");
    ck_assert_int_eq(examine(&tpv_check_host_setup, 1), TPV_PASS);
    put_bridge(0x01, "DMA-FQ\n");
    ck_assert_int_eq(examine(&tpv_check_host_setup, 1), TPV_WARN);
    ASSERT_HOLDS(said, "IOMMU translation");
    put_bridge(0x1d, "identity\n");
    ck_assert_int_eq(examine(&tpv_check_host_setup, 1), TPV_WARN);
    ASSERT_HOLDS(said, "bridge 0000:00:01.0 (control 0x001d)");
    ck_assert_int_eq(examine(&tpv_check_host_setup, 2), TPV_PASS);
    put("flags\t: fpu hypervisor lahf_lm\n", "proc/cpuinfo");
    ck_assert_int_eq(examine(&tpv_check_host_setup, 1), TPV_PASS);
}
END_TEST

START_TEST(acs_does_not_concern_peers_on_nvlink)
{
    scenario("* count 2");
    put_bridge(0x1d, "DMA\n");
    /* A build without NVML cannot know of the links. */
    ck_assert_int_eq(examine(&tpv_check_host_setup, 1),
                     access(settings.nvml_library, R_OK) == 0 ? TPV_PASS : TPV_WARN);
}
END_TEST

START_TEST(acs_concerns_a_job_that_uses_rdma)
{
    scenario("* count 2");
    dma_buf = true;
    allow_locking();
    put_bridge(0x1d, "identity\n");
    ck_assert_int_eq(examine(&tpv_check_host_setup, 2), TPV_PASS);
    put_ports();
    ck_assert_int_eq(examine(&tpv_check_host_setup, 2), TPV_WARN);
    ASSERT_HOLDS(said, "GPUDirect RDMA meets ACS");
}
END_TEST

#define CONTROLLER "sys/devices/system/edac/mc/mc0/"

static const struct {
    const char *file, *before, *after;
    enum tpv_verdict verdict;
    const char *words;
} growths[] = {
    { BRIDGE "/aer_dev_correctable", "TOTAL_ERR_COR 9000", "TOTAL_ERR_COR 9100", TPV_PASS, "" },
    { BRIDGE "/aer_dev_correctable", "TOTAL_ERR_COR 0", "RxErr 1\nTOTAL_ERR_COR 101", TPV_WARN,
      "101 corrected PCIe errors during the run at the bridge 0000:00:01.0 above the GPU" },
    { BRIDGE "/aer_dev_nonfatal", "TOTAL_ERR_NONFATAL 0", "TOTAL_ERR_NONFATAL 1", TPV_WARN, "" },
    { BRIDGE "/aer_dev_fatal", "TOTAL_ERR_FATAL 1", "TOTAL_ERR_FATAL 1", TPV_PASS, "" },
    { BRIDGE "/aer_dev_fatal", "TOTAL_ERR_FATAL 1", "TOTAL_ERR_FATAL 2", TPV_HARDWARE, "1 fatal" },
    { CONTROLLER "ce_count", "5", "6", TPV_PASS, "" },
    { CONTROLLER "ce_count", "5", "500", TPV_WARN, "500 corrected errors, most in mc0" },
    { CONTROLLER "ue_count", "0", "1", TPV_HARDWARE, "1 uncorrected" },
    { "dev/kmsg", "", "4,1,1,-;nvme nvme0: controller is down\n", TPV_HARDWARE, "during the run" },
};

static int growth;

static void grow(void)
{
    put(growths[growth].after, "%s", growths[growth].file);
}

START_TEST(the_hosts_errors_count_by_their_growth)
{
    put_bridge(0, "identity\n");
    put("0", CONTROLLER "ue_count");
    put(growths[_i].before, "%s", growths[_i].file);
    growth = _i;
    change = grow;
    ck_assert_int_eq(examine(&tpv_check_host_setup, 1), growths[_i].verdict);
    ASSERT_HOLDS(said, growths[_i].words);
}
END_TEST

START_TEST(the_sites_own_runs_leave_the_jobs_folders_alone)
{
    set_option(&settings, "threshold", "folder-free-mib:999999999");
    ck_assert_int_eq(examine(&tpv_check_host_setup, 1), TPV_WARN);
    ASSERT_HOLDS(said, "working folder");
    settings.prolog = true;
    ck_assert_int_eq(examine(&tpv_check_host_setup, 1), TPV_PASS);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, tree_setup, tree_teardown);
    tcase_add_loop_test(tests, ports_are_judged_by_who_relies_on_them, 0, TPV_COUNT(port_cases));
    tcase_add_test(tests, settings_in_nccl_conf_count_as_those_of_the_environment_do);
    tcase_add_test(tests, a_missing_subnet_manager_or_driver_is_not_hardware);
    tcase_add_test(tests, an_ethernet_port_is_described_by_the_gid_that_nccl_would_take);
    tcase_add_loop_test(tests, the_bridge_to_the_nvswitches_is_no_network, 0, 2);
    tcase_add_loop_test(tests, a_port_is_compared_with_its_like_on_the_node, 0, TPV_COUNT(rails));
    tcase_add_loop_test(tests, an_active_port_without_a_carrier_warns, 0, 2);
    tcase_add_test(tests, an_adapter_that_disappears_is_hardware_unless_all_do);
    tcase_add_test(tests, acs_concerns_a_job_that_uses_rdma);
    tcase_add_loop_test(tests, the_hosts_errors_count_by_their_growth, 0, TPV_COUNT(growths));
    tcase_add_test(tests, the_sites_own_runs_leave_the_jobs_folders_alone);
    tcase_add_test(tests, gpudirect_needs_a_module_or_dma_buf);
    tcase_add_test(tests, locked_memory_matters_only_with_rdma);
    tcase_add_test(tests, small_shared_memory_warns_unless_nccl_avoids_it);
    tcase_add_test(tests, acs_and_iommu_warn_between_pcie_peers_on_bare_metal);
    tcase_add_test(tests, acs_does_not_concern_peers_on_nvlink);
}
