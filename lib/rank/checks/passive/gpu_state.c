/* Every rule that NVML can decide, before the other checks and again after them. */
#include "common/base/clock.h"
#include "common/base/text.h"
#include "rank/checks/passive/log.h"
#include "rank/checks/passive/passive.h"
#include "rank/health/changes.h"
#include "rank/health/host.h"
#include "rank/health/identity.h"
#include "rank/health/missing.h"

/* In seconds: time enough for a link at the limit of 100 CRC errors a second to show one. */
#define SHORTEST_WATCH 0.02
#define SETTLING_PAUSE 0.25

struct card_watch {
    struct tpv_judge judge;
    const struct tpv_inventory *inventory;
    const struct tpv_card *card;
    struct tpv_snapshot before;
};

/* The rank's own card, and those of the job's that have no rank. */
struct watches {
    int count;
    struct card_watch each[];
};

static void add_error(struct tpv_result *res, enum tpv_scope scope, const struct tpv_error *why)
{
    tpv_judge_error(&(struct tpv_judge){ .res = res, .scope = scope }, why);
}

/* A job's cgroup may hide GPUs, so there nothing follows from one that is not listed. */
static bool sees_whole_node(const struct tpv_settings *settings)
{
    return settings->site_job ||
           ((settings->prolog || !getenv("SLURM_JOB_ID")) && !tpv_host_in_step(settings->sysroot));
}

static void judge_missing(struct tpv_run *run, const struct tpv_missing_gpus *missing,
                          struct tpv_result *res)
{
    struct tpv_judge judge = tpv_judge_for(run, res, TPV_SCOPE_NODE);

    if (run->node_team.rank != 0 || missing->count == 0 || !sees_whole_node(run->settings))
        return;
    for (const struct tpv_missing_gpu *m = missing->each; m < missing->each + missing->count; m++)
        tpv_judge_find(
            &judge, TPV_FINDING(TPV_ID_GPU_MISSING, .verdict = m->proof ? TPV_HARDWARE : TPV_WARN),
            "the node has a GPU at %s that NVML does not list%s%s", m->pci, m->proof ? ": " : "",
            m->proof ? m->proof : "");
}

static void judge_count(struct tpv_run *run, const struct tpv_inventory *inventory,
                        struct tpv_result *res)
{
    struct tpv_judge judge = tpv_judge_for(run, res, TPV_SCOPE_NODE);
    const int expected = run->settings->expect_gpus;

    if (expected < 0 || run->node_team.rank != 0)
        return;
    if (inventory->count < expected && !sees_whole_node(run->settings)) {
        tpv_result_note(res, "gpu-count skipped (a job may see only its own GPUs)");
        return;
    }
    tpv_judge_count(&judge, TPV_ID_GPU_COUNT);
    tpv_result_note(res, "the site expects %d GPUs", expected);
    if (inventory->count < expected)
        tpv_judge_find(
            &judge,
            TPV_FINDING(TPV_ID_GPU_COUNT, .evidence = { TPV_FIGURE("gpus", inventory->count),
                                                        TPV_FIGURE("expected_gpus", expected) }),
            "the driver has %d GPUs, but the site expects %d", inventory->count, expected);
}

static void report_silent(const struct tpv_run *run, const struct tpv_inventory *inventory,
                          const struct tpv_missing_gpus *missing, const struct tpv_choice *choice,
                          struct tpv_result *res)
{
    const char *pci = choice->card ? choice->card->gpu.pci : "";
    struct tpv_error why;

    if (choice->card)
        tpv_missing_explain(run->settings->sysroot, inventory, choice->card, &choice->card->trouble,
                            &why);
    else
        tpv_error_set_with(
            &why, TPV_ID_GPU_LOST,
            "Reboot the node, and reseat the GPU if it recurs. If it was taken out on "
            "purpose, correct gres.conf.",
            "the GPU is lost: Slurm allocated it, but the driver does not list it");
    for (int i = 0; !choice->card && i < missing->count; i++)
        if (missing->each[i].proof)
            tpv_text_append(why.message, sizeof why.message, "; at %s, %s", missing->each[i].pci,
                            missing->each[i].proof);

    tpv_error_set_with(&why, why.id, why.remedy, "the job's GPU %s%s%s: %s", choice->label,
                       *pci ? " at " : "", pci, why.message);
    add_error(res, TPV_SCOPE_NODE, &why);
}

/* Outside a job, and on a GPU that may be another job's, any process may belong there. */
static void judge_leftovers(struct tpv_run *run, const struct tpv_choices *choices,
                            struct tpv_result *res)
{
    struct tpv_error why;

    if (run->retest || *choices->doubt || !(getenv("SLURM_JOB_ID") || getenv("SLURM_JOB_GPUS")))
        return;
    if (*run->gpu.uuid && tpv_survey_leftovers(run->settings, &run->gpu, &why) < 0)
        add_error(res, TPV_SCOPE_GPU, &why);
}

static bool is_listed(const struct tpv_card *card, const struct tpv_card **cards, int count)
{
    while (count > 0 && cards[count - 1] != card)
        count--;
    return count > 0;
}

/* A GPU may have no rank: CUDA leaves out one that does not answer, and a step may have fewer tasks
 * than GPUs. Adds those that answer to cards, unless a lower rank sees the same GPUs. */
static void judge_allocation(struct tpv_run *run, const struct tpv_inventory *inventory,
                             const struct tpv_missing_gpus *missing, const struct tpv_gpu *held,
                             const struct tpv_card **cards, int *count, struct tpv_result *res)
{
    const int own = *count;
    bool ours = tpv_answers_for_unranked(run);
    struct tpv_choices choices;
    struct tpv_error why;

    if (tpv_identity_of_job(run->settings, inventory, &choices, &why) < 0) {
        if (!*run->gpu.uuid)
            add_error(res, TPV_SCOPE_NODE, &why);
        return;
    }
    if (*choices.doubt && !run->dev)
        tpv_result_note(res, "%s", choices.doubt);
    for (const struct tpv_choice *c = choices.gpus; c < choices.gpus + choices.count; c++) {
        int holder = 0;

        while (c->card && holder < run->node_team.size &&
               tpv_inventory_card(inventory, &held[holder]) != c->card)
            holder++;
        if (c->card && holder < run->node_team.size)
            ours &= holder >= run->node_team.rank;
        else if (!c->card || c->card->trouble.call)
            report_silent(run, inventory, missing, c, res);
        else if (!is_listed(c->card, cards, *count))
            cards[(*count)++] = c->card;
    }
    if (!ours || *choices.doubt)
        *count = own;
    if (*count > own)
        tpv_result_note(res, "GPUs of the job that have no rank were examined too");
    judge_leftovers(run, &choices, res);
}

static void collect(const struct card_watch *watch, struct tpv_snapshot *now)
{
    tpv_take_snapshot(watch->judge.settings->sysroot, watch->inventory, watch->card, now);
}

static bool fabric_unsettled(const struct tpv_settings *settings, const struct tpv_snapshot *now)
{
    (void)settings;
    return now->fabric.state.value == TPV_FABRIC_STARTING || tpv_fabric_recovering(&now->fabric);
}

static bool anything_unsettled(const struct tpv_settings *settings, const struct tpv_snapshot *now)
{
    return fabric_unsettled(settings, now) || tpv_nvlinks_lacking(settings, now);
}

/* The driver answers before a GPU's links have trained. A healthy GPU is read only once. */
static void await(struct card_watch *watch, struct tpv_snapshot *now, double since,
                  bool (*unsettled)(const struct tpv_settings *, const struct tpv_snapshot *))
{
    while (unsettled(watch->judge.settings, now) &&
           tpv_now() < since + tpv_judge_threshold(&watch->judge, TPV_THRESHOLD_LINK_WAIT)) {
        tpv_sleep(SETTLING_PAUSE);
        collect(watch, now);
    }
}

static void judge_card(struct card_watch *watch, const struct tpv_snapshot *now)
{
    struct tpv_error why;

    if (now->trouble.call) {
        tpv_missing_explain(watch->judge.settings->sysroot, watch->inventory, watch->card,
                            &now->trouble, &why);
        tpv_judge_error(&watch->judge, &why);
    }
    if (tpv_card_undivided(watch->inventory, watch->card))
        tpv_judge_find(&watch->judge, TPV_FINDING(TPV_ID_MIG_EMPTY),
                       "MIG is on, but the GPU has no instance, so CUDA cannot use it");
    tpv_judge_state(&watch->judge, now);
}

static int watch_cards(struct tpv_run *run, const struct tpv_inventory *inventory,
                       const struct tpv_card **cards, int count, struct tpv_result *res,
                       struct tpv_error *err)
{
    struct watches *watches = tpv_keep(
        run, &tpv_check_gpu_state, sizeof *watches + count * sizeof(struct card_watch), free, err);
    const double began = tpv_now();

    if (!watches)
        return -1;
    for (; watches->count < count; watches->count++) {
        struct card_watch *watch = &watches->each[watches->count];

        watch->judge = tpv_judge_for(run, res, TPV_SCOPE_GPU);
        watch->inventory = inventory;
        watch->card = cards[watches->count];
        if (watch->card != tpv_inventory_card(inventory, &run->gpu))
            watch->judge.unranked = &watch->card->gpu;
        collect(watch, &watch->before);
        await(watch, &watch->before, began, anything_unsettled);
        judge_card(watch, &watch->before);
    }
    return 0;
}

static int run_gpu_state(struct tpv_run *run, struct tpv_result *res, struct tpv_error *err)
{
    struct tpv_gpu held[TPV_MAX_LOCAL_RANKS];
    struct tpv_error why;

    if (tpv_gather_gpus(run, held, err) < 0)
        return -1;

    const struct tpv_inventory *inventory = tpv_inventory(run->settings, &why);
    if (!inventory) {
        add_error(res, TPV_SCOPE_NODE, &why);
        return 0;
    }

    const struct tpv_card *cards[TPV_MAX_NODE_GPUS + 1] = { tpv_inventory_card(inventory,
                                                                               &run->gpu) };
    const bool unlisted = tpv_speaks_for_card(run) && !cards[0];
    int count = tpv_speaks_for_card(run) && cards[0];

    struct tpv_missing_gpus missing = { 0 };
    if (run->card_team.rank == 0) {
        const struct tpv_run_log *log = tpv_run_log(run, err);

        if (!log)
            return -1;
        tpv_missing_find(run->settings->sysroot, inventory, &log->read, &missing);
    }
    judge_count(run, inventory, res);
    judge_missing(run, &missing, res);
    judge_allocation(run, inventory, &missing, held, cards, &count, res);
    if (unlisted)
        return tpv_fail(err, TPV_ID_GPU_UNIDENTIFIED, "NVML does not list the GPU %s",
                        run->gpu.uuid);
    return watch_cards(run, inventory, cards, count, res, err);
}

/* Passive checks alone take a moment, in which even a bad link has only a few errors. */
static void collect_again(struct card_watch *watch, struct tpv_snapshot *after)
{
    const double began = watch->before.taken;

    tpv_sleep(began + SHORTEST_WATCH - tpv_now());
    collect(watch, after);
    if (after->taken < began + 1 && tpv_rated_errors_grew(&watch->before, after)) {
        tpv_sleep(began + 1 - after->taken);
        collect(watch, after);
    }
    if (!fabric_unsettled(watch->judge.settings, &watch->before))
        await(watch, after, after->taken, fabric_unsettled);
    else if (!fabric_unsettled(watch->judge.settings, after))
        await(watch, after, after->taken, anything_unsettled);
}

static int finish_gpu_state(struct tpv_run *run, struct tpv_result *res, struct tpv_error *err)
{
    struct watches *watches = tpv_run_kept(run, &tpv_check_gpu_state);
    struct tpv_snapshot after;

    (void)err;
    for (int i = 0; watches && i < watches->count; i++) {
        struct card_watch *watch = &watches->each[i];

        if (watch->before.trouble.call)
            continue;
        watch->judge.res = res;
        watch->judge.loaded = run->dev && !watch->judge.unranked;
        tpv_judge_again(&watch->judge);
        collect_again(watch, &after);
        judge_card(watch, &after);
        tpv_judge_growth(&watch->judge, &watch->before, &after);
        tpv_gpu_changes(&watch->judge, &watch->card->gpu, &watch->before, &after);
    }
    return 0;
}

const struct tpv_check tpv_check_gpu_state = {
    .machine = true,
    .run = run_gpu_state,
    .finish = finish_gpu_state,
};
