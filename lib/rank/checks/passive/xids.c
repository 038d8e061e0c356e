/* The gravest Xid of the rank's GPU, from the kernel log and from NVML's events, and what the
 * driver has logged of the node's NVSwitches. */
#include "common/base/clock.h"
#include "rank/checks/passive/log.h"
#include "rank/checks/passive/passive.h"
#include "rank/health/changes.h"
#include "rank/health/identity.h"

#include <stdio.h>
#include <string.h>

#define MAX_EVENTS 1024

struct xid_watch {
    struct tpv_judge judge;
    const struct tpv_inventory *inventory;
    const struct tpv_card *card; /* NULL without NVML */
    struct tpv_xid_listener *listener;
    struct tpv_xid_log *log;
};

static void close_watch(void *object)
{
    struct xid_watch *watch = object;

    tpv_xid_stop(watch->listener);
    free(watch);
}

/* The log does not show a GPU reset, so an old Xid condemns a card only if its state agrees. */
static void judge_old_fatal(struct xid_watch *watch, const struct tpv_xid *xid, const char *whose)
{
    struct tpv_judge *judge = &watch->judge;
    const char *meaning = tpv_xid_meaning(xid->code);
    struct tpv_finding draft = { TPV_ID_OLD_XID, .remedy = tpv_xid_remedy(xid),
                                 .evidence = { TPV_FIGURE("xid_code", xid->code) } };
    struct tpv_snapshot now = { 0 };

    if (watch->card)
        tpv_take_snapshot(judge->settings->sysroot, watch->inventory, watch->card, &now);
    if (tpv_snapshot_ailing(&now) ||
        (tpv_xid_is_of_nvlink(xid->code) && tpv_nvlinks_broken(judge->settings, &now))) {
        tpv_judge_find(judge, &draft, "%sXid %u before the run (%s), and the GPU has not recovered",
                       whose, xid->code, meaning);
    } else if (tpv_xid_recovery_was_asked(watch->log, xid) && tpv_known(now.recovery_action) &&
               now.recovery_action.value == TPV_RECOVERY_NONE) {
        tpv_result_note(judge->res, "the GPU has recovered from Xid %u", xid->code);
    } else {
        draft.verdict = TPV_WARN;
        draft.remedy = NULL;
        tpv_judge_find(judge, &draft, "%sXid %u before the run (%s)", whose, xid->code, meaning);
    }
}

static void judge_xid(struct xid_watch *watch, const struct tpv_xid *xid, const char *whose)
{
    const bool fatal = xid->class == TPV_XID_FATAL;
    const char *meaning = tpv_xid_meaning(xid->code);

    if (xid->fresh)
        tpv_judge_find(&watch->judge,
                       TPV_FINDING(TPV_ID_XID, .verdict = fatal ? TPV_HARDWARE : TPV_WARN,
                                   .remedy = tpv_xid_remedy(xid),
                                   .evidence = { TPV_FIGURE("xid_code", xid->code) }),
                       "%sXid %u %s (%s)", whose, xid->code,
                       watch->judge.settings->when == TPV_WHEN_AFTER ? "since the program started"
                                                                     : "during the run",
                       meaning);
    else if (fatal)
        judge_old_fatal(watch, xid, whose);
    else
        tpv_result_note(watch->judge.res, "Xid %u before the run (%s) asks for no action",
                        xid->code, meaning);
}

/* An old fatal Xid from which the GPU has recovered must not hide a lesser one of this run. */
static void judge_gravest(struct xid_watch *watch, const char *pci)
{
    const struct tpv_xid *gravest = tpv_xid_gravest(watch->log, pci);

    if (!gravest)
        return;
    judge_xid(watch, gravest, "");
    if (gravest->fresh || watch->judge.found[TPV_ID_OLD_XID] != TPV_PASS)
        return;
    for (const struct tpv_xid *x = watch->log->xids; x < watch->log->xids + watch->log->count; x++)
        if (x->fresh && strcmp(x->address, gravest->address) == 0) {
            judge_xid(watch, x, "");
            return;
        }
}

static void judge_program(struct xid_watch *watch, const char *pci)
{
    const unsigned code = tpv_xid_of_program(watch->log, pci);

    if (code && watch->judge.settings->when == TPV_WHEN_AFTER)
        tpv_judge_find(
            &watch->judge,
            TPV_FINDING(TPV_ID_PROGRAM_FAULT, .remedy = "Run the program under compute-sanitizer.",
                        .evidence = { TPV_FIGURE("xid_code", code) }),
            "Xid %u since the program started (a kernel's own fault, such as a bad address)", code);
}

/* The events are taken first, so that the log has the line of each. */
static int look(struct tpv_run *run, struct xid_watch *watch, struct tpv_error *err)
{
    unsigned codes[MAX_EVENTS];
    int count = 0;

    while (watch->listener && count < MAX_EVENTS && tpv_xid_heard(watch->listener, &codes[count]))
        count++;
    if (!tpv_run_log(run, err))
        return -1;
    for (int i = 0; i < count; i++)
        tpv_xid_add_event(watch->log, run->gpu.pci, codes[i]);
    judge_gravest(watch, run->gpu.pci);
    judge_program(watch, run->gpu.pci);
    return 0;
}

/* A card that has just logged a fatal Xid may well block NVML, and the finding with it. */
static bool is_condemned(const struct xid_watch *watch, const char *pci)
{
    const struct tpv_xid *xid = tpv_xid_gravest(watch->log, pci);

    return xid && xid->fresh && xid->class == TPV_XID_FATAL;
}

static void listen_to_nvml(struct xid_watch *watch, const struct tpv_gpu *gpu)
{
    struct tpv_error ignored;

    if ((watch->inventory = tpv_inventory(watch->judge.settings, &ignored)) &&
        (watch->card = tpv_inventory_card(watch->inventory, gpu)))
        watch->listener = tpv_xid_listen(watch->card);
    if (!watch->listener)
        tpv_result_note(watch->judge.res, "NVML's events are skipped (not available)");
}

/* NVML has named no GPU, or has hung, in which case this is a retest. */
static void judge_by_address(const struct tpv_run *run, struct tpv_xid_log *log,
                             struct tpv_result *res)
{
    struct xid_watch watch = { .judge = tpv_judge_for(run, res, TPV_SCOPE_NODE), .log = log };

    tpv_result_note(res, "no GPU was identified");
    for (const struct tpv_xid *x = log->xids; x < log->xids + log->count; x++) {
        const bool blocks = run->retest && x->fresh && tpv_xid_blocks_driver(x->code);
        char whose[64];

        if (x->class != TPV_XID_FATAL || x != tpv_xid_gravest(log, x->address) ||
            !(blocks || tpv_identity_job_has(run->settings, x->address)))
            continue;
        snprintf(whose, sizeof whose, "the GPU at %s%s: ", x->address,
                 blocks ? " blocks the driver" : "");
        judge_xid(&watch, x, whose);
    }
}

static bool is_held(const struct tpv_run *run, const struct tpv_gpu *held, const char *address)
{
    for (int r = 0; r < run->node_team.size; r++)
        if (strncmp(held[r].pci, address, strlen(address)) == 0)
            return true;
    return false;
}

/* A step may have fewer tasks than GPUs. The log, which has been read, covers the rest too. */
static void judge_unranked(const struct tpv_run *run, const struct tpv_gpu *held,
                           struct xid_watch *watch)
{
    const struct tpv_judge own_judge = watch->judge;
    const struct tpv_card *own_card = watch->card;
    struct tpv_choices choices;
    struct tpv_error ignored;

    if (!watch->inventory || watch->log->count == 0 ||
        tpv_identity_of_job(run->settings, watch->inventory, &choices, &ignored) < 0 ||
        *choices.doubt)
        return;
    for (const struct tpv_choice *c = choices.gpus; c < choices.gpus + choices.count; c++) {
        const struct tpv_xid *xid = c->card ? tpv_xid_gravest(watch->log, c->card->gpu.pci) : NULL;

        if (!xid || is_held(run, held, xid->address))
            continue;
        watch->judge = tpv_judge_for(run, own_judge.res, TPV_SCOPE_NODE);
        watch->judge.unranked = &c->card->gpu;
        watch->card = c->card;
        judge_gravest(watch, c->card->gpu.pci);
    }
    watch->judge = own_judge;
    watch->card = own_card;
}

/* The switches serve every GPU of the node, so one rank speaks of them. */
static int judge_switches(struct tpv_run *run, struct tpv_result *res, struct tpv_error *err)
{
    struct tpv_judge judge = tpv_judge_for(run, res, TPV_SCOPE_NODE);

    if (run->node_team.rank != 0)
        return 0;

    struct tpv_run_log *log = tpv_run_log(run, err);
    if (!log)
        return -1;
    tpv_judge_incidents(&judge, &log->read.incidents, true, tpv_uptime(run->settings->sysroot));
    return 0;
}

static int watch_card(struct tpv_run *run, const struct tpv_gpu *held, struct tpv_run_log *log,
                      struct tpv_result *res, struct tpv_error *err)
{
    struct xid_watch *watch = tpv_keep(run, &tpv_check_xids, sizeof *watch, close_watch, err);

    if (!watch)
        return -1;
    watch->judge = tpv_judge_for(run, res, TPV_SCOPE_GPU);
    watch->log = &log->read.xids;
    if (tpv_run_log_readable(log, res))
        tpv_judge_count(&watch->judge, TPV_ID_OLD_XID);
    if (!is_condemned(watch, run->gpu.pci))
        listen_to_nvml(watch, &run->gpu);
    if (watch->listener || log->fd >= 0)
        tpv_judge_count(&watch->judge, TPV_ID_XID);
    if (look(run, watch, err) < 0)
        return -1;
    if (tpv_answers_for_unranked(run))
        judge_unranked(run, held, watch);
    return 0;
}

static int run_xids(struct tpv_run *run, struct tpv_result *res, struct tpv_error *err)
{
    struct tpv_judge node = tpv_judge_for(run, res, TPV_SCOPE_NODE);
    struct tpv_gpu held[TPV_MAX_LOCAL_RANKS];

    if (tpv_gather_gpus(run, held, err) < 0)
        return -1;
    if (run->node_team.rank == 0)
        tpv_node_changes(&node, run->started + tpv_clock_paused());
    if (run->card_team.rank != 0)
        return 0;

    struct tpv_run_log *log = tpv_run_log(run, err);
    if (!log)
        return -1;
    if (!tpv_speaks_for_card(run))
        judge_by_address(run, &log->read.xids, res);
    else if (watch_card(run, held, log, res, err) < 0)
        return -1;
    return judge_switches(run, res, err);
}

static int finish_xids(struct tpv_run *run, struct tpv_result *res, struct tpv_error *err)
{
    struct xid_watch *watch = tpv_run_kept(run, &tpv_check_xids);

    if (watch) {
        watch->judge.res = res;
        tpv_judge_again(&watch->judge);
        if (look(run, watch, err) < 0)
            return -1;
    }
    return judge_switches(run, res, err);
}

const struct tpv_check tpv_check_xids = { .machine = true, .run = run_xids, .finish = finish_xids };
