/* peer-copy: each rank of a node copies into each other's memory, and the receiver verifies. In
 * step s every rank sends to the one s places on. */
#include "rank/checks/check.h"
#include "rank/checks/device/pass.h"
#include "rank/checks/device/speed.h"
#include "rank/checks/device/turns.h"
#include "rank/health/peer_path.h"

#include <stdlib.h>

#define COPIES 4

struct card {
    struct tpv_gpu gpu;
    struct tpv_ipc_handle inbox;
    bool exported;
    double pcie_gbps;
};

struct link {
    struct tpv_speed speed; /* no attempts: the peer is out of reach */
    bool nvlink;
};

struct peer_copy_test {
    struct tpv_run *run;
    struct tpv_result *res;
    const struct tpv_team *team;
    size_t bytes;
    void *outbox, *inbox;
    struct tpv_tally *tally;
    struct tpv_ceilings ceilings;
    struct card cards[TPV_MAX_LOCAL_RANKS];
    struct link links[TPV_MAX_LOCAL_RANKS]; /* from this rank */
    int peer;                               /* of this step */
    void *mapped;                           /* its inbox */
};

static size_t buffer_bytes(const struct tpv_run *run)
{
    return run->dev->small_work ? 256 * TPV_KIB : 96 * TPV_MIB;
}

static size_t scratch(const struct tpv_run *run)
{
    return 2 * buffer_bytes(run) + 256;
}

static int job_rank(const struct peer_copy_test *t, int member)
{
    return t->team->seats[member].job_rank;
}

static bool same_card(const struct peer_copy_test *t, int member)
{
    return t->run->gpu.uuid[0] && strcmp(t->cards[member].gpu.uuid, t->run->gpu.uuid) == 0;
}

static double nvlink_gbps(const struct peer_copy_test *t, int member)
{
    if (same_card(t, member))
        return 0;
    return tpv_survey_nvlink_gbps(t->run->settings, &t->run->gpu, &t->cards[member].gpu);
}

static int pass(const struct peer_copy_test *t, enum tpv_memory_action action, void *buffer,
                int from, int to, struct tpv_error *err)
{
    const uint64_t key = tpv_hash(t->run->seed, 2, (uint64_t)from * TPV_MAX_LOCAL_RANKS + to);
    const struct tpv_memory_args args = {
        t->bytes / sizeof(struct tpv_cell), buffer, 0, t->tally, { TPV_MEMORY_UNIQUE, key }
    };

    return tpv_pass(t->run->dev, action, &args, err);
}

/* The inbox starts with a pattern that no peer sends, and each peer sends its own. */
static int introduce(struct peer_copy_test *t, struct tpv_error *err)
{
    struct tpv_run *run = t->run;
    struct card mine = { .gpu = run->gpu };
    struct tpv_error refusal;

    if (tpv_scratch(run, t->bytes, &t->outbox, err) < 0 ||
        tpv_scratch(run, t->bytes, &t->inbox, err) < 0 ||
        tpv_scratch(run, sizeof *t->tally, (void **)&t->tally, err) < 0 ||
        pass(t, TPV_MEMORY_WRITE, t->inbox, t->team->rank, t->team->rank, err) < 0 ||
        tpv_device_wait(run->dev, err) < 0)
        return -1;
    mine.exported = tpv_device_export(run->dev, t->inbox, &mine.inbox, &refusal) == 0;
    tpv_survey_ceilings(run->settings, &run->gpu, &t->ceilings);
    mine.pcie_gbps = t->ceilings.pcie_gbps;
    return tpv_team_gather(t->team, &mine, t->cards, sizeof mine, err);
}

static bool reach(struct peer_copy_test *t)
{
    const struct card *card = &t->cards[t->peer];
    struct link *link = &t->links[t->peer];
    struct tpv_error refusal;

    if (tpv_peers_declined(t->run->settings, t->run->nccl, &t->run->gpu, &card->gpu)) {
        tpv_result_note(t->res, TPV_PEERS_DECLINED);
        return false;
    }
    if (!card->exported || tpv_device_reach(t->run->dev, &card->gpu) == TPV_REACH_NO ||
        tpv_device_import(t->run->dev, &card->inbox, &t->mapped, &refusal) < 0) {
        tpv_result_note(t->res, "GPUs without peer access to each other were left out");
        return false;
    }
    link->speed.rule = TPV_ID_PEER_COPY;
    link->speed.ceiling_gbps = nvlink_gbps(t, t->peer);
    link->nvlink = link->speed.ceiling_gbps > 0;
    if (link->nvlink || same_card(t, t->peer))
        return true;
    /* Some healthy CPUs pass on less than half of what the links carry. */
    if (tpv_peers_meet_in_cpu(t->run->settings, &t->run->gpu, &card->gpu))
        tpv_result_note(t->res, "copies through the CPU have no floor");
    else
        link->speed.ceiling_gbps = TPV_MIN(t->ceilings.pcie_gbps, card->pcie_gbps);
    return true;
}

static int time_copies(const struct peer_copy_test *t, double *gbps, struct tpv_error *err)
{
    struct tpv_device *dev = t->run->dev;
    double seconds[COPIES];

    for (int i = 0; i < COPIES; i++)
        if (tpv_device_mark(dev, 2 * i, err) < 0 ||
            tpv_device_copy(dev, t->mapped, t->outbox, t->bytes, err) < 0 ||
            tpv_device_mark(dev, 2 * i + 1, err) < 0)
            return -1;
    if (tpv_speed_timings(dev, COPIES, seconds, err) < 0)
        return -1;
    *gbps = 1e-9 * (double)t->bytes / seconds[0];
    return 0;
}

/* The other ranks' turns take the place of a pause. */
static int measure_alone(void *arg, struct tpv_error *err)
{
    struct peer_copy_test *t = arg;
    struct tpv_speed *speed = &t->links[t->peer].speed;
    double gbps = 0;

    if (time_copies(t, &gbps, err) < 0)
        return -1;
    speed->gbps = TPV_MAX(speed->gbps, gbps);
    speed->attempts++;
    return 0;
}

/* All send at once. Those who were slow may have been in each other's way, and take turns. */
static int send_all(struct peer_copy_test *t, bool reached, struct tpv_error *err)
{
    const struct tpv_speed *speed = &t->links[t->peer].speed;

    if (reached && (pass(t, TPV_MEMORY_WRITE, t->outbox, t->team->rank, t->peer, err) < 0 ||
                    measure_alone(t, err) < 0))
        return -1;
    for (int attempts = 1; attempts < TPV_SPEED_ATTEMPTS; attempts++) {
        const bool slow = reached && tpv_speed_verdict(t->run->settings, speed) != TPV_PASS;
        const int any = tpv_team_any(t->team, slow, err);

        if (any <= 0)
            return any;
        if (tpv_take_turns(t->team, slow ? measure_alone : NULL, t, err) < 0)
            return -1;
    }
    return 0;
}

/* Over PCIe the usual cause is the machine's set-up, which an ordinary user may not be able to
 * read. So only NVLink is convicted here, and the rest is left to retests. */
static void report_damage(const struct peer_copy_test *t, int from, const struct tpv_tally *damage)
{
    const struct tpv_settings *settings = t->run->settings;
    const struct tpv_damage_text what = tpv_damage_text(damage);
    char obstacles[256];

    if (nvlink_gbps(t, from) > 0) {
        tpv_result_add(
            t->res,
            TPV_FINDING(TPV_ID_WRONG_DATA,
                        .remedy =
                            "Reset both GPUs. If it returns, check the NVLink bridge or board.",
                        .scope = TPV_SCOPE_LINK, .peer = job_rank(t, from),
                        .evidence = { TPV_FIGURE("wrong_words", damage->wrong) }),
            "a copy over NVLink arrived with %s", what.text);
        return;
    }
    if (tpv_peers_avoided(settings, t->run->nccl, t->team->size, &t->run->gpu, &t->cards[from].gpu))
        tpv_result_add(t->res,
                       TPV_FINDING(TPV_ID_PEER_ACCESS_BLOCKED, .verdict = TPV_WARN,
                                   .remedy = TPV_PEERS_AVOIDED_REMEDY, .scope = TPV_SCOPE_LINK,
                                   .peer = job_rank(t, from),
                                   .evidence = { TPV_FIGURE("wrong_words", damage->wrong) }),
                       "a copy through the CPU arrived with %s", what.text);
    else if (!same_card(t, from) &&
             (tpv_survey_pcie_obstacles(settings, &t->run->gpu, obstacles, sizeof obstacles) ||
              tpv_survey_pcie_obstacles(settings, &t->cards[from].gpu, obstacles,
                                        sizeof obstacles)))
        tpv_result_add(t->res,
                       TPV_FINDING(TPV_ID_PEER_ACCESS_BLOCKED, .scope = TPV_SCOPE_LINK,
                                   .peer = job_rank(t, from),
                                   .evidence = { TPV_FIGURE("wrong_words", damage->wrong) }),
                       "a copy over PCIe arrived with %s; %s", what.text, obstacles);
    else
        tpv_result_wrong(t->res, "a copy from rank %d arrived with %s", job_rank(t, from),
                         what.text);
}

static int receive(const struct peer_copy_test *t, int from, struct tpv_error *err)
{
    struct tpv_tally damage;

    if (tpv_device_set(t->run->dev, t->tally, 0, sizeof damage, err) < 0 ||
        pass(t, TPV_MEMORY_VERIFY, t->inbox, from, t->team->rank, err) < 0 ||
        tpv_device_read(t->run->dev, &damage, t->tally, sizeof damage, err) < 0)
        return -1;
    t->res->cases++;
    if (damage.wrong > 0)
        report_damage(t, from, &damage);
    return 0;
}

static int step(struct peer_copy_test *t, int distance, struct tpv_error *err)
{
    const struct tpv_team *team = t->team;
    const int from = (team->rank + team->size - distance) % team->size;
    bool sent[TPV_MAX_LOCAL_RANKS];

    t->peer = (team->rank + distance) % team->size;

    const bool reached = reach(t);
    const int status = send_all(t, reached, err);

    /* Without a switch a GPU has connections for eight peers, and later checks need them. */
    if (reached && status == 0)
        tpv_device_release(t->run->dev, &t->cards[t->peer].inbox);
    if (status < 0 || tpv_team_gather(team, &reached, sent, sizeof reached, err) < 0 ||
        (sent[from] && receive(t, from, err) < 0))
        return -1;
    return tpv_team_barrier(team, err);
}

static int64_t nvlink_permille(const struct link *link)
{
    return link->nvlink ? (int64_t)(1000 * link->speed.gbps / link->speed.ceiling_gbps) : 0;
}

/* Slowness points at one link only if another NVLink of the node does much better. */
static void report_link(const struct peer_copy_test *t, int peer, int64_t best_permille)
{
    const struct tpv_settings *settings = t->run->settings;
    const struct link *link = &t->links[peer];
    struct tpv_speed speed = link->speed;

    if (same_card(t, peer)) {
        tpv_result_note(t->res, "copies between ranks that share a GPU have no floor");
        return;
    }
    speed.cause = t->run->any_shared ? "ranks share GPUs" : t->ceilings.handicap;
    if (link->nvlink &&
        100 * (double)nvlink_permille(link) <
            tpv_threshold(settings, TPV_THRESHOLD_STRAGGLER) * (double)best_permille)
        speed.witness = "other NVLink copies on the node are much faster";
    tpv_speed_report(settings, &speed, job_rank(t, peer),
                     link->nvlink ? "a copy over NVLink" : "a copy over PCIe", t->res);
    tpv_result_metric(t->res, "peer_copy_gbps", speed.gbps, TPV_FOLD_MIN);

    static const double shares[] = { TPV_PCIE_SHARE, TPV_NVLINK_SHARE };
    tpv_result_link_rate(t->res, job_rank(t, peer), "peer_copy_gbps", speed.gbps,
                         shares[link->nvlink] * speed.ceiling_gbps);
}

static int test_node(struct peer_copy_test *t, struct tpv_error *err)
{
    int64_t best_permille = 0;

    if (introduce(t, err) < 0)
        return -1;
    for (int distance = 1; distance < t->team->size; distance++) {
        if (step(t, distance, err) < 0)
            return -1;
        best_permille = TPV_MAX(best_permille, nvlink_permille(&t->links[t->peer]));
    }
    if (tpv_team_max(t->team, &best_permille, 1, err) < 0)
        return -1;
    for (int peer = 0; peer < t->team->size; peer++)
        if (t->links[peer].speed.attempts > 0)
            report_link(t, peer, best_permille);
    return 0;
}

static int run_check(struct tpv_run *run, struct tpv_result *res, struct tpv_error *err)
{
    if (run->node_team.size < 2) {
        tpv_result_note(res, "a rank that is alone on its node has no peer");
        return 0;
    }

    struct peer_copy_test *t = calloc(1, sizeof *t);

    if (!t)
        return tpv_fail_memory(err);
    t->run = run;
    t->res = res;
    t->team = &run->node_team;
    t->bytes = buffer_bytes(run);

    const int status = test_node(t, err);

    free(t);
    return status;
}

const struct tpv_check tpv_check_peer_copy = {
    .machine = true,
    .scratch = scratch,
    .run = run_check,
};
