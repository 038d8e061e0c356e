/* tests/data/nccl-logs has what one of two ranks logged on an H200, under each release. That
 * machine has no adapter and no switch, so the lines about those are made from NCCL's format
 * strings. */
#include "common/model/json.h"
#include "tests/support/suite.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static struct tpv_nccl_account account;

static void take(void *unused, const char *line)
{
    (void)unused;
    tpv_nccl_account_add(&account, tpv_nccl_line(line));
}

static void info(const char *text)
{
    char line[1024];

    snprintf(line, sizeof line, "n1:7:7 [0] NCCL INFO %s", text);
    take(NULL, line);
}

static const struct {
    const char *name;
    struct tpv_nccl_connections connections;
    int warnings, harmless;
} logs[] = {
    { "2.22.3-sockets", { .network = 8 } },
    { "2.26.5-sockets", { .network = 8 } },
    { "2.26.5-peer", { .peer = 16 } },
    { "2.26.5-error", { 0 }, 1 },
    { "2.27.3-sockets", { .network = 8 } },
    { "2.28.3-peer", { .peer = 16 } },
    { "2.28.3-shm", { .shared_memory = 8 } },
    { "2.29.2-shm", { .shared_memory = 8 } },
    { "2.30.7-sockets", { .network = 6 }, 1, 1 },
    { "2.32.3-sockets", { .network = 6 }, 2, 2 },
    { "2.32.3-error", { 0 }, 3 },
};

START_TEST(the_logs_of_real_releases_are_read)
{
    char path[4096];
    size_t offset = 0;

    snprintf(path, sizeof path, "%s/tests/data/nccl-logs/%s.log", getenv("TPV_SOURCE"),
             logs[_i].name);

    const int fd = open(path, O_RDONLY);
    ck_assert_int_ge(fd, 0);
    tpv_nccl_log_read(fd, &offset, take, NULL);
    close(fd);
    ck_assert(tpv_nccl_uses_sockets(&account));
    ck_assert_mem_eq(&account.connections, &logs[_i].connections, sizeof account.connections);
    ck_assert_int_eq(account.nwarnings, logs[_i].warnings);
    ck_assert_int_eq(account.nharmless, logs[_i].harmless);
    ck_assert_str_eq(account.own_adapter, account.connections.network ? "lo" : "");
    ck_assert_str_eq(account.domain, "");
    if (!strstr(logs[_i].name, "error"))
        ck_assert(account.nvls == TPV_USE_OFF && account.mnnvl == TPV_USE_OFF &&
                  tpv_nccl_gpudirect(&account) == TPV_USE_OFF);
}
END_TEST

START_TEST(adapters_are_read_in_each_releases_form)
{
    static const char *const forms[][2] = {
        { "NET/IB : Using [0]mlx5_0:1/IB [1]mlx5_3:1/RoCE [RO]; OOB ib0:192.0.2.1<0>", "" },
        { "NET/IB : Using [0]={[0] mlx5_0:1/IB, [1] mlx5_1:1/IB} [1]={[2] mlx5_3:1/IB, [3] "
          "mlx5_4:1/IB} ; OOB",
          "" },
        { "NET/IB : Made virtual device [0] name=mlx5_0 speed=400000 ndevs=1",
          "NET/IB : Made virtual device [1] name=mlx5_3 speed=200000 ndevs=1 rail=1 plane=0" },
        { "NET/Libfabric : GPU Direct RDMA Disabled for HCA 0 'mlx5_0'",
          "NET/Libfabric : GPU Direct RDMA Enabled for HCA 1 'mlx5_3'" },
    };

    info(forms[_i][0]);
    info(forms[_i][1]);
    info("Channel 03/0 : 0[0] -> 8[0] [send] via NET/IB/1(2)/GDRDMA(PCI)/Shared");
    ck_assert_int_eq(account.nadapters, 2);
    ck_assert_str_eq(account.adapters[0].name, "mlx5_0");
    ck_assert_str_eq(account.own_adapter, "mlx5_3");
    ck_assert_int_eq(account.adapters[1].mbps, _i == 2 ? 200000 : 0);
    ck_assert_int_eq(tpv_nccl_gpudirect(&account), TPV_USE_ON);
}
END_TEST

START_TEST(a_rack_of_nvlink_is_read_and_survives_the_wire)
{
    struct tpv_reader reader = { .closed = true };
    struct tpv_nccl_account sent;

    info("NET/Plugin: Loaded net plugin AWS Libfabric (v8)");
    info("NET/OFI Selected Provider is efa (found 4 nics)");
    info("Using network AWS Libfabric");
    info("MNNVL busId 0x801000 fabric UUID 8a4e.b21c cliqueId 0x7ffe state 3 healthMask 0xaa");
    info("MNNVL 1 cliqueId 7ffe cliqueSize 72 cliqueRank 0");
    info("comm 0x1 rank 0 nRanks 72 nNodes 1 localRanks 72 localRank 0 MNNVL 1");
    info("32 coll channels, 32 collnet channels, 24 nvls channels, 32 p2p channels");
    info("Channel 00/0 : 3[3] -> 4[0] via P2P/MNNVL");
    info("2 coll channels, 0 nvls channels, 2 p2p channels");
    take(NULL, "n1:7:7 [0] ofi.cpp:3 NCCL WARN a \377 warning");

    json_t *json = tpv_nccl_account_to_json(&account);
    tpv_nccl_account_from_json(&reader, json, &sent);
    json_decref(json);
    ck_assert(!reader.failed && !tpv_nccl_uses_sockets(&sent));
    ck_assert_str_eq(sent.plugin, "AWS Libfabric");
    ck_assert_str_eq(sent.provider, "efa");
    ck_assert_str_eq(sent.domain, "8a4e.b21c/0x7ffe");
    ck_assert_str_eq(sent.warnings[0], "a ? warning");
    ck_assert(sent.clique == 72 && sent.mnnvl == TPV_USE_ON && sent.nvls == TPV_USE_ON);
    ck_assert_int_eq(sent.connections.peer, 1);
}
END_TEST

START_TEST(a_line_is_read_once_it_is_whole_and_the_latest_warnings_stay)
{
    const int fd = memfd_create("log", 0);
    size_t offset = 0;

    dprintf(fd, "%40000s\nn1 NCCL INFO Using net", "too long");
    tpv_nccl_log_read(fd, &offset, take, NULL);
    ck_assert_str_eq(account.last_words, "");
    dprintf(fd, "work IB\n");
    for (int i = 0; i < 2000; i++)
        dprintf(fd, "\nn1 a.cc:1 NCCL WARN number %d\n", i / 2);
    tpv_nccl_log_read(fd, &offset, take, NULL);
    close(fd);
    ck_assert_str_eq(account.network, "IB");
    ck_assert_str_eq(account.warnings[TPV_NCCL_WARNINGS - 2], "number 998");
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, the_logs_of_real_releases_are_read, 0, TPV_COUNT(logs));
    tcase_add_loop_test(tests, adapters_are_read_in_each_releases_form, 0, 4);
    tcase_add_test(tests, a_rack_of_nvlink_is_read_and_survives_the_wire);
    tcase_add_test(tests, a_line_is_read_once_it_is_whole_and_the_latest_warnings_stay);
}
