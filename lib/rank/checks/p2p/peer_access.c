/* peer-access: a driver can advertise peer access that the PCIe set-up then swallows. */
#include "common/base/text.h"
#include "rank/checks/check.h"
#include "rank/checks/p2p/probe.h"
#include "rank/checks/verify.h"
#include "rank/health/peer_path.h"

#include <stdlib.h>

#define LIVE_COUNT 4096
#define OBSTACLE_TEXT 256

struct access {
    struct tpv_run *run;
    struct tpv_peer_group *group;
    struct tpv_probe_link *links;
};

static const struct tpv_probe_link *link_of(const struct access *a, int rank, int other)
{
    return &a->links[rank * a->group->locals + other];
}

static bool saw_damage(const struct tpv_probe_link *link)
{
    return link->broken[TPV_PROBE_READ] || link->broken[TPV_PROBE_WRITE] ||
           link->broken[TPV_PROBE_FLAG];
}

/* ACS and the IOMMU explain only a path over PCIe. Both ends come to the same text. */
static bool find_obstacles(const struct access *a, int low, int high, char *text, size_t size)
{
    const struct tpv_settings *settings = a->run->settings;
    const struct tpv_gpu *gpus = a->group->gpus;
    char other[OBSTACLE_TEXT];

    tpv_survey_pcie_obstacles(settings, &gpus[low], text, size);
    if (tpv_survey_pcie_obstacles(settings, &gpus[high], other, sizeof other) &&
        strcmp(text, other) != 0)
        tpv_text_append(text, size, "%s%s", *text ? "; " : "", other);
    return *text && strcmp(gpus[low].uuid, gpus[high].uuid) != 0 &&
           tpv_survey_nvlink_gbps(settings, &gpus[low], &gpus[high]) <= 0;
}

static void report_pair(const struct access *a, int me, int other, struct tpv_result *res)
{
    static const char *const symptoms[] = { "reads from", "writes by", "flags from" };
    const struct tpv_probe_link *link = link_of(a, me, other);
    const int job_rank = a->run->node_team.seats[other].job_rank;
    char obstacles[2 * OBSTACLE_TEXT];

    if (!saw_damage(link) && !saw_damage(link_of(a, other, me)))
        return;

    const struct tpv_run *run = a->run;
    const int low = TPV_MIN(me, other), high = TPV_MAX(me, other);
    const bool avoided = tpv_peers_avoided(run->settings, run->nccl, a->group->locals,
                                           &a->group->gpus[low], &a->group->gpus[high]);
    if (find_obstacles(a, low, high, obstacles, sizeof obstacles) || avoided) {
        if (me < other)
            tpv_result_add(res,
                           TPV_FINDING(TPV_ID_PEER_ACCESS_BLOCKED,
                                       .verdict = avoided ? TPV_WARN : TPV_SETUP,
                                       .remedy = avoided ? TPV_PEERS_AVOIDED_REMEDY : NULL,
                                       .scope = TPV_SCOPE_LINK, .peer = job_rank),
                           "peer access is advertised, but data does not arrive: %s",
                           *obstacles ? obstacles : "the path leads through the CPU");
        return;
    }
    for (int step = 0; step < TPV_PROBE_STEPS; step++)
        if (link->broken[step])
            tpv_result_wrong(res, "peer access is advertised, but %s rank %d do not arrive intact",
                             symptoms[step], job_rank);
}

/* Over a broken link the custom all-reduce would only hang. All members see the same links. */
static void retire_broken_group(const struct access *a)
{
    struct tpv_peer_group *group = a->group;

    for (int i = 0; i < group->size; i++)
        for (int j = 0; j < group->size; j++)
            if (group->usable &&
                saw_damage(link_of(a, group->local_ranks[i], group->local_ranks[j]))) {
                group->usable = false;
                tpv_text_copy(group->reason.message, sizeof group->reason.message,
                              "peer access is broken");
            }
}

static int probe_pairs(struct access *a, struct tpv_result *res, struct tpv_error *err)
{
    const int locals = a->group->locals, me = a->run->node_team.rank;

    if (tpv_probe_links(a->run, a->group, a->links, res, err) < 0)
        return -1;
    for (int other = 0; other < locals; other++)
        report_pair(a, me, other, res);
    for (int pair = 0; pair < locals * locals; pair++)
        res->cases += a->links[pair].probed;
    retire_broken_group(a);
    return 0;
}

/* The probe's flags were read after the writer's kernel had ended. These must reach a kernel that
 * is already polling. */
static int exchange_live(struct tpv_run *run, struct tpv_comm *comm, struct tpv_error *err)
{
    struct tpv_pattern pattern = { .kind = TPV_PATTERN_EXACT,
                                   .type = TPV_F32,
                                   .ranks = comm->team.size,
                                   .owner = comm->team.rank,
                                   .seed = run->seed };
    void *data;

    if (tpv_output(run, TPV_F32, LIVE_COUNT, &data, err) < 0 ||
        tpv_pattern_fill(run->dev, &pattern, data, LIVE_COUNT, err) < 0)
        return -1;
    tpv_peer_force(comm, TPV_AR_TWO_SHOT);
    const int rc = tpv_comm_sum(comm, data, data, LIVE_COUNT, TPV_F32, err);
    tpv_peer_force(comm, TPV_AR_AUTOMATIC);
    if (rc < 0)
        return -1;
    pattern.owner = TPV_REDUCED;
    return tpv_expect_pattern(run, &pattern, data, LIVE_COUNT, err,
                              "a sum over the peers' memory between two barriers");
}

static bool any_linked(const struct tpv_peer_group *group)
{
    for (int pair = 0; pair < group->locals * group->locals; pair++)
        if (tpv_peer_group_linked(group, pair / group->locals, pair % group->locals))
            return true;
    return false;
}

static int run_access(struct tpv_run *run, struct tpv_result *res, struct tpv_error *err)
{
    struct access a = { .run = run };

    if (tpv_peer_group_of(run, &a.group, err) < 0)
        return -1;
    if (any_linked(a.group)) {
        a.links = calloc((size_t)a.group->locals * (size_t)a.group->locals, sizeof *a.links);

        const int rc = a.links ? probe_pairs(&a, res, err) : tpv_fail_memory(err);
        free(a.links);
        if (rc < 0)
            return -1;
    }
    return tpv_peer_group_ready(a.group, res) ? exchange_live(run, a.group->comm, err) : 0;
}

static size_t scratch(const struct tpv_run *run)
{
    return tpv_probe_scratch(run) + LIVE_COUNT * sizeof(float) + TPV_OUTPUT_OVERHEAD;
}

const struct tpv_check tpv_check_peer_access = { .scratch = scratch, .run = run_access };
