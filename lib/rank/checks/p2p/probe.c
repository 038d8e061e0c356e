#include "rank/checks/p2p/probe.h"

#include "kernels/peer_probe.h"
#include "rank/checks/verify.h"
#include "rank/health/survey.h"

#include <stdlib.h>

TPV_KERNEL_EACH("pattern", tpv_match, struct tpv_match_args)
TPV_KERNEL_EACH("peer_probe", tpv_flag_raise, struct tpv_flag_args)
TPV_KERNEL_EACH("peer_probe", tpv_flag_match, struct tpv_flag_args)

#define WORDS 8192
#define FLAGS 32

/* Without a switch, a GPU has connections for this many peers. NCCL must not find them used up. */
#define MOST_PCIE_PEERS 8

/* Each rank has one for every local rank to write into. Its own is what the others read. */
struct inbox {
    uint64_t words[WORDS];
    uint32_t flags[FLAGS];
    struct tpv_tally tallies[TPV_PROBE_STEPS];
};

struct probe_offer {
    bool made;
    struct tpv_ipc_handle handle;
};

struct probe {
    struct tpv_run *run;
    const struct tpv_peer_group *group;
    int me;
    struct inbox *inboxes; /* on the device */
    struct probe_offer *offers;
    struct tpv_probe_link *mine;
};

size_t tpv_probe_scratch(const struct tpv_run *run)
{
    return (size_t)run->node_team.size * sizeof(struct inbox);
}

static struct tpv_pattern pattern_of(const struct probe *p, int from, int to)
{
    return (struct tpv_pattern){
        .kind = TPV_PATTERN_BITS,
        .type = TPV_I64,
        .owner = from,
        .stream = (uint32_t)to,
        .seed = p->run->seed,
    };
}

static struct tpv_flag_args flags_of(const struct probe *p, struct inbox *inbox, int from, int to)
{
    return (struct tpv_flag_args){
        .count = FLAGS,
        .flags = inbox->flags,
        .value = (uint32_t)tpv_hash(p->run->seed, (uint64_t)from, (uint64_t)to) | 1,
        .tally = &inbox->tallies[TPV_PROBE_FLAG],
    };
}

static int match(const struct probe *p, const struct inbox *inbox, int from, int to,
                 struct tpv_tally *tally, struct tpv_error *err)
{
    const struct tpv_match_args args = {
        .count = WORDS, .data = inbox->words, .tally = tally, .pattern = pattern_of(p, from, to)
    };

    return tpv_match(p->run->dev, &args, err);
}

static int publish(struct probe *p, struct tpv_error *err)
{
    struct tpv_run *run = p->run;
    const struct tpv_pattern own = pattern_of(p, p->me, p->me);
    struct probe_offer offer = { 0 };
    struct tpv_error ignored;
    void *memory;

    if (tpv_scratch(run, tpv_probe_scratch(run), &memory, err) < 0)
        return -1;
    p->inboxes = memory;
    if (tpv_device_set(run->dev, memory, 0, tpv_probe_scratch(run), err) < 0 ||
        tpv_pattern_fill(run->dev, &own, p->inboxes[p->me].words, WORDS, err) < 0 ||
        tpv_device_wait(run->dev, err) < 0)
        return -1;
    offer.made = tpv_device_export(run->dev, memory, &offer.handle, &ignored) == 0;
    return tpv_team_gather(&run->node_team, &offer, p->offers, sizeof offer, err);
}

static bool worth_a_connection(const struct probe *p, int other)
{
    const struct tpv_peer_group *group = p->group;

    for (int i = 0; i < group->size; i++)
        if (group->local_ranks[i] == other)
            return true;
    return group->locals <= MOST_PCIE_PEERS + 1 || p->run->dev->any_peers ||
           tpv_survey_nvlink_gbps(p->run->settings, &p->run->gpu, &group->gpus[other]) > 0;
}

static int visit(const struct probe *p, int other, struct inbox *theirs, struct tpv_error *err)
{
    const struct tpv_pattern gift = pattern_of(p, p->me, other);
    const struct tpv_flag_args flags = flags_of(p, &theirs[p->me], p->me, other);
    struct tpv_device *dev = p->run->dev;

    if (match(p, &theirs[other], other, other, &p->inboxes[other].tallies[TPV_PROBE_READ], err) <
            0 ||
        tpv_pattern_fill(dev, &gift, theirs[p->me].words, WORDS, err) < 0)
        return -1;
    return tpv_flag_raise(dev, &flags, err);
}

static int visit_all(struct probe *p, struct tpv_result *res, struct tpv_error *err)
{
    for (int other = 0; other < p->group->locals; other++) {
        struct tpv_error cause;
        void *theirs;

        if (!tpv_peer_group_linked(p->group, p->me, other))
            continue;
        if (!worth_a_connection(p, other)) {
            tpv_result_note(res, "over PCIe, only pairs within a group of up to 8 were probed");
        } else if (!p->offers[other].made ||
                   tpv_device_import(p->run->dev, &p->offers[other].handle, &theirs, &cause) < 0) {
            tpv_result_note(res, "pairs that cannot map each other's memory were left out");
        } else {
            p->mine[other].probed = true;
            if (visit(p, other, theirs, err) < 0)
                return -1;
        }
    }
    return tpv_device_wait(p->run->dev, err);
}

static int inspect(struct probe *p, int other, bool visited, struct tpv_error *err)
{
    struct inbox *inbox = &p->inboxes[other];
    const struct tpv_flag_args flags = flags_of(p, inbox, other, p->me);
    struct tpv_tally tallies[TPV_PROBE_STEPS];

    if (visited && (tpv_flag_match(p->run->dev, &flags, err) < 0 ||
                    match(p, inbox, other, p->me, &inbox->tallies[TPV_PROBE_WRITE], err) < 0))
        return -1;
    if (tpv_device_read(p->run->dev, tallies, inbox->tallies, sizeof tallies, err) < 0)
        return -1;
    for (int step = 0; step < TPV_PROBE_STEPS; step++)
        p->mine[other].broken[step] = tallies[step].wrong > 0;
    return 0;
}

static int run_probe(struct probe *p, struct tpv_probe_link *links, struct tpv_result *res,
                     struct tpv_error *err)
{
    const int locals = p->group->locals;
    const size_t row_bytes = (size_t)locals * sizeof *links;

    if (publish(p, err) < 0 || visit_all(p, res, err) < 0 ||
        tpv_team_gather(&p->run->node_team, p->mine, links, row_bytes, err) < 0)
        return -1;
    for (int other = 0; other < locals; other++) {
        const bool visited = links[other * locals + p->me].probed;

        if (p->mine[other].probed)
            tpv_device_release(p->run->dev, &p->offers[other].handle);
        if ((visited || p->mine[other].probed) && inspect(p, other, visited, err) < 0)
            return -1;
    }
    return tpv_team_gather(&p->run->node_team, p->mine, links, row_bytes, err);
}

int tpv_probe_links(struct tpv_run *run, const struct tpv_peer_group *group,
                    struct tpv_probe_link *links, struct tpv_result *res, struct tpv_error *err)
{
    struct probe p = {
        .run = run,
        .group = group,
        .me = run->node_team.rank,
        .offers = calloc((size_t)group->locals, sizeof *p.offers),
        .mine = calloc((size_t)group->locals, sizeof *p.mine),
    };
    const int rc = p.offers && p.mine ? run_probe(&p, links, res, err) : tpv_fail_memory(err);

    free(p.offers);
    free(p.mine);
    return rc;
}
