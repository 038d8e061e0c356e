/* The rules over time, on made-up nodes that live through a month of jobs. */
#include "leader/history/past.h"
#include "leader/report/build.h"
#include "tests/support/suite.h"
#include "tpvalidate.h"

#include <stdlib.h>
#include <string.h>

#define GPUS 2
#define PORTS 2
#define JOBS 240 /* one every three hours */
#define JOB_SECONDS 10800
#define NAMED_WITHIN 50

static const struct tpv_settings settings = { .prolog = true, .when = TPV_WHEN_PROLOG };
static unsigned seed = 16;

struct node {
    struct tpv_pool pool;
    struct tpv_events events;
    struct tpv_moment now;
    int boots, swaps, flaps[PORTS];
    double rate;
    unsigned xid;       /* in the log of GPU 1 */
    enum tpv_id mishap; /* of the next test, which suspects GPU 1 */
};

struct said {
    enum tpv_verdict verdicts[TPV_ID_COUNT];
    bool names_gpu;
};

static bool chance(double share)
{
    return rand_r(&seed) < share * RAND_MAX;
}

static void boot(struct node *node)
{
    snprintf(node->now.boot, sizeof node->now.boot, "boot%d", ++node->boots);
    node->now.uptime = 0;
    node->xid = 0;
    memset(node->flaps, 0, sizeof node->flaps);
}

static struct node new_node(void)
{
    struct node node = { .now.time = 1800000000, .rate = 3000 };

    boot(&node);
    return node;
}

static struct tpv_report *report_of(const struct node *node)
{
    static const char *const ports[PORTS] = { "mlx5_0:1", "mlx5_1:1" };
    struct tpv_report *report = tpv_report_new(&settings, "local", GPUS);
    const struct tpv_ranks second = { (int[]){ 1 }, 1 };

    for (int i = 0; i < GPUS; i++) {
        struct tpv_report_rank rank = { "n1" };

        snprintf(rank.gpu.uuid, sizeof rank.gpu.uuid, "GPU-%d", i * (1 + node->swaps));
        snprintf(rank.gpu.pci, sizeof rank.gpu.pci, "0000:%02d:00.0", i);
        tpv_rate_set(&report->pool, &rank.rates, "memory_gbps", i ? node->rate : 3000);
        TPV_PUSH(&report->pool, report->ranks, rank);
    }
    for (int i = 0; i < PORTS; i++)
        TPV_PUSH(&report->pool, report->counters,
                 { "n1", ports[i], "link_downed", node->flaps[i] });
    TPV_PUSH(&report->pool, report->checks, { "xids", .cases = 1 });
    if (node->xid)
        tpv_report_add(report,
                       TPV_FINDING(TPV_ID_OLD_XID, TPV_WARN, .ranks = second,
                                   .evidence = { TPV_FIGURE("xid_code", node->xid) }),
                       "an Xid");
    if (node->mishap)
        tpv_report_add(report, TPV_FINDING(node->mishap, .suspects = second), "a mishap");
    return report;
}

static struct said test_after(struct node *node, int seconds)
{
    struct said said = { 0 };

    node->now.time += seconds;
    node->now.uptime += seconds;

    struct tpv_past past = { "n1", node->now, node->events };
    struct tpv_report *report = report_of(node);
    tpv_past_open(&past);
    tpv_past_note_state(&past, report, &settings);
    tpv_past_judge(&past, report, &settings);
    tpv_past_note_run(&past, report);
    TPV_FOR (event, past.news) {
        for (int i = 0; tpv_event_names[event->kind][i + 1]; i++)
            event->fields[i] = tpv_pool_text(&node->pool, event->fields[i]);
        TPV_PUSH(&node->pool, node->events, *event);
    }
    TPV_FOR (finding, report->findings) {
        said.verdicts[finding->id] = finding->verdict;
        said.names_gpu |=
            strcmp(finding->check, "history") == 0 && tpv_ranks_have(finding->ranks, 1);
    }
    node->mishap = TPV_ID_NONE;
    tpv_pool_free(&past.pool);
    tpv_report_free(report);
    return said;
}

#define EXPECT(id, verdict, seconds)                                                               \
    ck_assert_int_eq(test_after(&node, seconds).verdicts[TPV_ID_##id], TPV_##verdict)

START_TEST(flaps_count_for_a_day_across_boots_and_convict_once)
{
    struct node node = new_node();

    EXPECT(PORT_FLAPS, PASS, 60);
    node.flaps[0] = 4;
    EXPECT(PORT_FLAPS, PASS, 3600);
    node.flaps[0] = 0; /* cleared */
    EXPECT(PORT_FLAPS, PASS, 2 * TPV_DAY);
    node.flaps[0] = 3;
    node.now.time -= 9LL * TPV_DAY; /* which brings no old flaps back */
    EXPECT(PORT_FLAPS, PASS, 3600);
    node.now.time += 400LL * TPV_DAY; /* nor takes any away */
    EXPECT(PORT_FLAPS, PASS, 60);
    boot(&node);
    EXPECT(PORT_FLAPS, PASS, 600);
    node.flaps[0] = 2;
    EXPECT(PORT_FLAPS, HARDWARE, 600);
    node.flaps[0] = 3;
    EXPECT(PORT_FLAPS, PASS, 600);
    node.flaps[0] += 20; /* over a long job */
    EXPECT(PORT_FLAPS, PASS, 10 * TPV_DAY);
    node.flaps[0] += 6, node.flaps[1] += 6;
    EXPECT(PORT_FLAPS, WARN, 600);
    tpv_pool_free(&node.pool);
}
END_TEST

START_TEST(an_xid_counts_once_for_each_return_to_the_same_gpu)
{
    struct node node = new_node();

    node.xid = 79;
    EXPECT(XID_RETURNS, PASS, 60);
    EXPECT(XID_RETURNS, PASS, 60);
    boot(&node);
    node.xid = 79;
    EXPECT(XID_RETURNS, WARN, 600);
    node.xid = 0; /* reset */
    EXPECT(XID_RETURNS, PASS, 60);
    node.xid = 79;
    node.swaps += _i;
    ck_assert_int_eq(test_after(&node, 60).verdicts[TPV_ID_XID_RETURNS],
                     _i ? TPV_PASS : TPV_HARDWARE);
    tpv_pool_free(&node.pool);
}
END_TEST

START_TEST(a_rate_sinks_against_its_first_ones_however_slowly)
{
    struct node node = new_node();

    for (int i = 0; i < 5; i++)
        EXPECT(RATE_SINKS, PASS, 60);
    for (int i = 1; i <= 22; i++) {
        node.rate = 3000 - 24 * i; /* under 85% from the 19th on */
        ck_assert_int_eq(test_after(&node, 60).verdicts[TPV_ID_RATE_SINKS],
                         i >= 21 ? TPV_WARN : TPV_PASS);
    }
    note_provoked(TPV_ID_RATE_SINKS, test_after(&node, 60).verdicts[TPV_ID_RATE_SINKS]);
    node.swaps++;
    EXPECT(RATE_SINKS, PASS, 60);
    tpv_pool_free(&node.pool);
}
END_TEST

START_TEST(wrong_data_convicts_the_third_time_unless_the_gpu_was_swapped)
{
    struct node node = new_node();

    node.mishap = TPV_ID_WRONG_DATA_ONCE;
    EXPECT(REPEAT_SUSPECT, PASS, 60);
    node.mishap = TPV_ID_WRONG_DATA_ONCE;
    EXPECT(REPEAT_SUSPECT, WARN, TPV_DAY);
    node.mishap = TPV_ID_WRONG_DATA_ONCE;
    node.swaps += _i;
    ck_assert_int_eq(test_after(&node, 60).verdicts[TPV_ID_REPEAT_SUSPECT],
                     _i ? TPV_PASS : TPV_HARDWARE);
    node.mishap = TPV_ID_WRONG_DATA_ONCE;
    EXPECT(REPEAT_SUSPECT, PASS, 31 * TPV_DAY);
    tpv_pool_free(&node.pool);
}
END_TEST

/* What happens to healthy nodes too, by its chance before each job. */
static void live(struct node *node)
{
    if (chance(0.01))
        boot(node);
    if (chance(0.005))
        node->now.time += (rand_r(&seed) % 200 - 100) * (long long)TPV_DAY;
    if (chance(0.005))
        node->flaps[rand_r(&seed) % PORTS] += 1 + chance(0.3);
    if (chance(0.003))
        for (int i = 0, flaps = 1 + rand_r(&seed) % 8; i < PORTS; i++)
            node->flaps[i] += flaps;
    if (chance(0.005))
        memset(node->flaps, 0, sizeof node->flaps);
    node->xid = chance(0.0001) ? 119 : node->xid;
    node->swaps += chance(0.0005);
    node->rate = chance(0.01) ? 2000 : 2900 + rand_r(&seed) % 200;
    node->mishap = chance(0.002)     ? TPV_ID_HANG
                   : chance(0.00005) ? TPV_ID_WRONG_DATA_ONCE
                                     : TPV_ID_NONE;
}

static bool drains(struct said said)
{
    for (int id = 0; id < TPV_ID_COUNT; id++)
        if (said.verdicts[id] == TPV_HARDWARE)
            return true;
    return false;
}

START_TEST(a_month_drains_no_healthy_node_and_names_the_lemons)
{
    const int nodes = 1024, healthy = getenv("TPV_ROW") ? 64 : nodes;
    int named = 0, warned = 0;

    for (int n = 0; n < healthy; n++) {
        struct node node = new_node();
        bool suspected = false;

        for (int job = 0; job < JOBS; job++) {
            live(&node);

            const struct said said = test_after(&node, JOB_SECONDS);
            ck_assert_msg(!drains(said), "healthy node %d is drained at job %d", n, job);
            suspected |= said.verdicts[TPV_ID_REPEAT_SUSPECT] != TPV_PASS;
        }
        warned += suspected;
        tpv_pool_free(&node.pool);
    }
    for (int n = 0; n < nodes; n++) {
        struct node node = new_node();
        struct said said = { 0 };

        for (int job = 0;
             job < NAMED_WITHIN && !(said.verdicts[TPV_ID_REPEAT_SUSPECT] && said.names_gpu);
             job++) {
            live(&node);
            node.swaps = 0;
            node.mishap = !chance(0.1) ? TPV_ID_NONE : n % 2 ? TPV_ID_HANG : TPV_ID_WRONG_DATA_ONCE;
            said = test_after(&node, JOB_SECONDS);
        }
        named += said.verdicts[TPV_ID_REPEAT_SUSPECT] && said.names_gpu;
        tpv_pool_free(&node.pool);
    }
    printf("%d of %d lemons are named; %d of %d healthy nodes are warned of\n", named, nodes,
           warned, healthy);
    fflush(stdout);
    ck_assert_double_ge(named, 0.95 * nodes);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, flaps_count_for_a_day_across_boots_and_convict_once);
    tcase_add_loop_test(tests, an_xid_counts_once_for_each_return_to_the_same_gpu, 0, 2);
    tcase_add_test(tests, a_rate_sinks_against_its_first_ones_however_slowly);
    tcase_add_loop_test(tests, wrong_data_convicts_the_third_time_unless_the_gpu_was_swapped, 0, 2);
    tcase_add_test(tests, a_month_drains_no_healthy_node_and_names_the_lemons);
}
