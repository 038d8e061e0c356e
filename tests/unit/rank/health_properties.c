/* What must hold of the device lists and the kernel log, over seeded random cases. */
#include "common/base/text.h"
#include "rank/health/identity.h"
#include "rank/health/xid.h"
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
        struct tpv_xid_log log = { .since = 200, .until = 1000 };
        FILE *file = tmpfile();

        ck_assert_ptr_nonnull(file);
        const int expected = draw_log(file);
        rewind(file);
        tpv_xid_read(&log, fileno(file));
        fclose(file);

        const struct tpv_xid *xid = tpv_xid_gravest(&log, "0000:9b:00.0");
        ck_assert_int_eq(xid ? 1 + xid->fresh : 0, expected);
        ck_assert(!xid || xid->code == 120);
    }
}
END_TEST

START_TEST(a_flood_of_lesser_xids_hides_no_fatal_one)
{
    struct tpv_xid_log log = { 0 };

    for (unsigned code = 1000; code < 1000 + 4 * TPV_MAX_XIDS; code++)
        tpv_xid_add(&log, "0000:9b:00", code == 1000 + 2 * TPV_MAX_XIDS ? 79 : code, "", true);
    ck_assert_uint_eq(tpv_xid_gravest(&log, NULL)->code, 79);
}
END_TEST

START_TEST(what_is_logged_between_two_reads_is_fresh_whatever_its_time)
{
    static const char line[] = "4,1,1000,-;NVRM: Xid (PCI:0000:9b:00): 95, x\n";
    struct tpv_xid_log log = { .since = 200, .until = 1000 };
    FILE *file = tmpfile();

    ck_assert_ptr_nonnull(file);
    for (int reads = 0; reads < 2; reads++) {
        ck_assert_int_gt(pwrite(fileno(file), line, strlen(line), reads * (off_t)strlen(line)), 0);
        tpv_xid_read(&log, fileno(file));
        ck_assert_int_eq(tpv_xid_gravest(&log, NULL)->fresh, reads);
    }
    fclose(file);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, indices_follow_the_device_files_and_doubt_means_disagreement);
    tcase_add_test(tests, uuids_leave_no_doubt);
    tcase_add_test(tests, losing_a_card_moves_no_other);
    tcase_add_test(tests, ranges_hold_just_their_numbers);
    tcase_add_test(tests, only_this_gpus_xids_since_the_last_load_count);
    tcase_add_test(tests, a_flood_of_lesser_xids_hides_no_fatal_one);
    tcase_add_test(tests, what_is_logged_between_two_reads_is_fresh_whatever_its_time);
}
