/* What must hold of the device lists and the kernel log, over seeded random cases. */
#include "common/base/text.h"
#include "rank/health/identity.h"
#include "rank/health/kernel_log.h"
#include "tests/support/suite.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define ROUNDS 500

static unsigned seed = 5;

static int below(int limit)
{
    return rand_r(&seed) % limit;
}

/* Healthy cards with shuffled device files, of which Slurm grants some. */
struct node {
    struct tpv_inventory inventory;
    int of_minor[16];
    int granted[16], ngranted;
    char list[64];
};

static void draw_node(struct node *node)
{
    const int count = 1 + below(16), certain = below(count);

    memset(node, 0, sizeof *node);
    node->inventory.count = count;
    for (int i = 0; i < count; i++) {
        const int j = below(i + 1);

        node->of_minor[i] = node->of_minor[j];
        node->of_minor[j] = i;
    }
    for (int minor = 0; minor < count; minor++) {
        struct tpv_card *card = &node->inventory.cards[node->of_minor[minor]];

        card->minor = minor;
        snprintf(card->gpu.uuid, sizeof card->gpu.uuid, "GPU-%02x-%d", minor, below(1000));
        if (minor != certain && below(2))
            continue;
        tpv_text_append(node->list, sizeof node->list, "%s%d", node->ngranted ? "," : "", minor);
        node->granted[node->ngranted++] = minor;
    }
}

static struct node node;
static struct tpv_choices choices;

static void choose(const char *visible)
{
    const struct tpv_grant grant = { .visible = visible, .slurm = node.list, .prolog = true };
    struct tpv_error err;

    ck_assert_msg(tpv_identity_choose(&node.inventory, &grant, &choices, &err) == 0, "%s",
                  err.message);
    ck_assert_int_eq(choices.count, node.ngranted);
    for (int i = 0; i < choices.count; i++)
        ck_assert_ptr_eq(choices.gpus[i].card,
                         &node.inventory.cards[node.of_minor[node.granted[i]]]);
}

START_TEST(indices_follow_the_device_files_and_doubt_means_disagreement)
{
    for (int round = 0; round < ROUNDS; round++) {
        unsigned by_file = 0, by_bus = 0;

        draw_node(&node);
        choose(round % 2 ? node.list : NULL);
        for (int i = 0; i < node.ngranted; i++) {
            by_file |= 1U << node.of_minor[node.granted[i]];
            by_bus |= 1U << node.granted[i];
        }
        ck_assert_int_eq(*choices.doubt != '\0', by_file != by_bus);
    }
}
END_TEST

START_TEST(uuids_leave_no_doubt)
{
    for (int round = 0; round < ROUNDS; round++) {
        char uuids[512] = "";

        draw_node(&node);
        for (int i = 0; i < node.ngranted; i++)
            tpv_text_append(uuids, sizeof uuids, "%.*s,", 6 + below(8),
                            node.inventory.cards[node.of_minor[node.granted[i]]].gpu.uuid);
        choose(uuids);
        ck_assert_str_eq(choices.doubt, "");
    }
}
END_TEST

START_TEST(losing_a_card_moves_no_other)
{
    for (int round = 0; round < ROUNDS; round++) {
        draw_node(&node);
        node.inventory.cards[below(node.inventory.count)] =
            (struct tpv_card){ .minor = -1, .trouble = { TPV_LOST, "call", 15 } };
        choose(node.list);
    }
}
END_TEST

START_TEST(ranges_hold_just_their_numbers)
{
    for (int round = 0; round < ROUNDS; round++) {
        const int low = below(120), high = low + below(20), lone = below(140), n = below(140);
        const int width = 1 + below(3);
        char list[64], name[32];

        snprintf(list, sizeof list, "x,r[1-2]n[%0*d-%0*d,%0*d]-ib", width, low, width, high, width,
                 lone);
        snprintf(name, sizeof name, "r2n%0*d-ib", width, n);
        ck_assert_int_eq(tpv_ranges_hold(list, name), (n >= low && n <= high) || n == lone);
        snprintf(name, sizeof name, "r2n%04d-ib", n);
        ck_assert(!tpv_ranges_hold(list, name));
    }
}
END_TEST

/* Writes a log of two GPUs' Xids among noise. Returns the gravest that counts for the first: 0 for
 * none, 1 for an old fatal one, and 2 for a fresh one. */
static int draw_log(FILE *file)
{
    const int lines = below(300);
    int expected = 0;

    for (int i = 0; i < lines; i++) {
        const int kind = below(40);

        fprintf(file, "4,%d,%d000000,-;", i, i);
        if (kind == 0)
            fputs("NVRM: loading NVIDIA UNIX x86_64 Kernel Module\n", file);
        else if (kind < 4)
            fprintf(file, "NVRM: Xid (PCI:0000:%s:00): %d, x\n", kind == 1 ? "9B" : "9c",
                    kind == 3 ? below(200) : 120);
        else if (kind < 8)
            fputs("NVRM: Xid (PCI:0000:9b:00): 31, name=79\n SUBSYSTEM=pci\n", file);
        else
            fprintf(file, "%*s NVRM: Xid (PCI:0000:9b:00): 79,\n", 2 + below(900), "y");
        expected = kind == 0 ? 0 : kind == 1 ? 1 + (i >= 200) : expected;
    }
    return expected;
}

START_TEST(only_this_gpus_xids_since_the_last_load_count)
{
    for (int round = 0; round < ROUNDS / 5; round++) {
        struct tpv_kernel_log log = { .since = 200, .until = 1000 };
        FILE *file = tmpfile();

        ck_assert_ptr_nonnull(file);
        const int expected = draw_log(file);
        rewind(file);
        tpv_kernel_log_read(&log, fileno(file));
        fclose(file);

        const struct tpv_xid *xid = tpv_xid_gravest(&log.xids, "0000:9b:00.0");
        ck_assert_int_eq(xid ? 1 + xid->fresh : 0, expected);
        ck_assert(!xid || xid->code == 120);
    }
}
END_TEST

START_TEST(a_flood_of_lesser_xids_hides_no_fatal_one)
{
    struct tpv_xid_log log = { 0 };

    for (unsigned code = 1000; code < 1000 + 4 * TPV_MAX_XIDS; code++)
        tpv_xid_add_event(&log, "0000:9b:00", code == 1000 + 2 * TPV_MAX_XIDS ? 79 : code);
    ck_assert_uint_eq(tpv_xid_gravest(&log, NULL)->code, 79);
}
END_TEST

START_TEST(what_is_logged_between_two_reads_is_fresh_whatever_its_time)
{
    static const char line[] = "4,1,1000,-;NVRM: Xid (PCI:0000:9b:00): 95, x\n";
    struct tpv_kernel_log log = { .since = 200, .until = 1000 };
    FILE *file = tmpfile();

    ck_assert_ptr_nonnull(file);
    for (int reads = 0; reads < 2; reads++) {
        ck_assert_int_gt(pwrite(fileno(file), line, strlen(line), reads * (off_t)strlen(line)), 0);
        tpv_kernel_log_read(&log, fileno(file));
        ck_assert_int_eq(tpv_xid_gravest(&log.xids, NULL)->fresh, reads);
    }
    fclose(file);
}
END_TEST

static const struct {
    const char *line, *meaning, *subject; /* without a meaning, the line is harmless */
} messages[] = {
    { "nvme nvme0: I/O 12 QID 3 timeout, reset controller", "time-out", "nvme0" },
    { "nvme nvme2: I/O tag 9 (1009) opcode 0x2 (Read) QID 4 timeout, aborting", "time-out",
      "nvme2" },
    { "nvme nvme0: I/O 12 QID 3 timeout, completion polled" },
    { "nvme nvme0: Shutdown timeout set to 10 seconds" },
    { "nvme nvme3: Disabling device after reset failure: -19", "stopped working", "nvme3" },
    { "blk_update_request: I/O error, dev sdb, sector 8", "I/O error", "sdb" },
    { "I/O error, dev nvme0n1, sector 8 op 0x1:(WRITE)", "I/O error", "nvme0n1" },
    { "critical medium error, dev nvme1n1, sector 8", "fatal", "nvme1n1" },
    { "I/O error, dev loop3, sector 0" },
    { "Buffer I/O error on dev sr0, logical block 0" },
    { "md/raid1:md0: Disk failure on sda1, disabling device.", "array", "md0" },
    { "XFS (dm-2): Log I/O Error (0x2) detected at x.  Shutting down filesystem.", "shut", "dm-2" },
    { "BTRFS info (device sda2 state E): forced readonly", "read-only", "sda2" },
    { "EXT4-fs (sda2): mounted filesystem with ordered data mode. Opts: errors=remount-ro" },
    { "watchdog: CPU3: Watchdog detected hard LOCKUP on cpu 4", "lock-up", "" },
    { "NMI watchdog: Enabled. Permanently consumes one hw-PMU counter." },
    { "rcu: INFO: rcu_sched self-detected stall on CPU", "lock-up", "" },
    { "rcu: INFO: rcu_preempt detected stalls on CPUs/tasks:", "lock-up", "" },
    { "INFO: task python:77 blocked for more than 120 seconds.", "blocked", "" },
    { "EDAC MC2: 1 UE memory read error on DIMM_A1", "uncorrected", "MC2" },
    { "EDAC MC2: 1 CE memory read error on DIMM_A1" },
    { "{3}[Hardware Error]: event severity: fatal", "uncorrected", "" },
    { "{3}[Hardware Error]: event severity: corrected" },
    { "pcieport 0000:00:01.0: AER: Uncorrectable (Fatal) error message", "PCIe", "0000:00:01.0" },
    { "pcieport 0000:00:01.0: AER: Uncorrected (Non-Fatal) error received" },
    { "mlx5_core 0000:5c:00.0: mlx5_pcie_event:299:(pid 7): Detected insufficient power on the "
      "PCIe "
      "slot (27W).",
      "slot", "0000:5c:00.0" },
    { "mlx5_core 0000:5c:00.0: Port module event[error]: module 0, Cable error, High Temperature",
      "overheating", "0000:5c:00.0" },
    { "nvidia-nvswitch3: SXid (PCI:0000:04:00.0): 22013, Non-fatal, Link 44 Minion Link DLREQ" },
    { "audit: name=nvme nvme0: controller is down" },
    { "mlx5_core 0: x[7]: segfault at 0 in Fatal error 1 detected[400000+1000]" },
};

START_TEST(the_kernels_messages_are_known_by_kind_and_subject)
{
    struct tpv_kernel_log log = { 0 };

    tpv_kernel_log_parse(&log, messages[_i].line);
    ck_assert_int_eq(log.incidents.count, messages[_i].meaning != NULL);
    if (!messages[_i].meaning)
        return;
    ck_assert_ptr_nonnull(strstr(log.incidents.each->kind->meaning, messages[_i].meaning));
    ck_assert_str_eq(log.incidents.each->subject, messages[_i].subject);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, indices_follow_the_device_files_and_doubt_means_disagreement);
    tcase_add_loop_test(tests, the_kernels_messages_are_known_by_kind_and_subject, 0,
                        TPV_COUNT(messages));
    tcase_add_test(tests, uuids_leave_no_doubt);
    tcase_add_test(tests, losing_a_card_moves_no_other);
    tcase_add_test(tests, ranges_hold_just_their_numbers);
    tcase_add_test(tests, only_this_gpus_xids_since_the_last_load_count);
    tcase_add_test(tests, a_flood_of_lesser_xids_hides_no_fatal_one);
    tcase_add_test(tests, what_is_logged_between_two_reads_is_fresh_whatever_its_time);
}
