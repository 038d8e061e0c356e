/* The gravest Xid of the rank's GPU, from the kernel log and from NVML's events. */
#include "rank/checks/passive/passive.h"
#include "rank/health/identity.h"
#include "rank/health/xid.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define MAX_EVENTS 1024

struct xid_watch {
    struct tpv_judge judge;
    const struct tpv_inventory *inventory;
    const struct tpv_card *card; /* NULL without NVML */
    struct tpv_xid_listener *listener;
    int fd;
    struct tpv_xid_log log;
};

static void close_watch(void *object)
{
    struct xid_watch *watch = object;

    if (watch->fd > 0)
        close(watch->fd);
    tpv_xid_stop(watch->listener);
    free(watch);
}

static bool still_ailing(const struct xid_watch *watch)
{
    struct tpv_snapshot now;

    if (!watch->card)
        return false;
    tpv_collect_snapshot(watch->inventory, watch->card, &now);
    return tpv_snapshot_ailing(&now);
}

/* The log does not show a GPU reset, so an old Xid condemns a card only if its state agrees. */
static void judge_xid(struct xid_watch *watch, const struct tpv_xid *xid, const char *whose)
{
    struct tpv_judge *judge = &watch->judge;
    const bool fatal = xid->class == TPV_XID_FATAL;
    const char *meaning = tpv_xid_meaning(xid->code), *remedy = tpv_xid_remedy(xid);

    if (xid->fresh)
        tpv_judge_find(judge,
                       TPV_FINDING(TPV_ID_XID, .verdict = fatal ? TPV_HARDWARE : TPV_WARN,
                                   .remedy = remedy,
                                   .evidence = { TPV_FIGURE("xid_code", xid->code) }),
                       "%sXid %u during the run (%s)", whose, xid->code, meaning);
    else if (fatal && still_ailing(watch))
        tpv_judge_find(judge,
                       TPV_FINDING(TPV_ID_OLD_XID, .remedy = remedy,
                                   .evidence = { TPV_FIGURE("xid_code", xid->code) }),
                       "%sXid %u before the run (%s), and the GPU has not recovered", whose,
                       xid->code, meaning);
    else
        tpv_judge_find(judge,
                       TPV_FINDING(TPV_ID_OLD_XID, .verdict = TPV_WARN,
                                   .remedy = fatal
                                                 ? "Reset the GPU, unless that has been done since."
                                                 : remedy,
                                   .evidence = { TPV_FIGURE("xid_code", xid->code) }),
                       "%sXid %u before the run (%s)", whose, xid->code, meaning);
}

static void look(struct xid_watch *watch, const char *pci)
{
    unsigned code;

    if (watch->fd >= 0)
        tpv_xid_read(&watch->log, watch->fd);
    for (int i = 0; watch->listener && i < MAX_EVENTS && tpv_xid_heard(watch->listener, &code); i++)
        tpv_xid_add(&watch->log, pci, code, "", true);

    const struct tpv_xid *xid = tpv_xid_gravest(&watch->log, pci);
    if (xid)
        judge_xid(watch, xid, "");
}

/* A card that has just logged a fatal Xid may well block NVML, and the finding with it. */
static bool is_condemned(struct xid_watch *watch, const char *pci)
{
    if (watch->fd >= 0)
        tpv_xid_read(&watch->log, watch->fd);

    const struct tpv_xid *xid = tpv_xid_gravest(&watch->log, pci);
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
static void judge_by_address(const struct tpv_run *run, struct tpv_result *res)
{
    struct xid_watch watch = { .judge = tpv_judge_for(run, res, TPV_SCOPE_NODE) };
    const int fd = tpv_xid_open(run->settings->sysroot);

    tpv_result_note(res, "no GPU was identified");
    if (fd < 0)
        return;
    tpv_xid_begin(&watch.log, run->started);
    tpv_xid_read(&watch.log, fd);
    close(fd);
    for (const struct tpv_xid *x = watch.log.xids; x < watch.log.xids + watch.log.count; x++) {
        const bool blocks = run->retest && x->fresh && tpv_xid_blocks_driver(x->code);
        char whose[64];

        if (x->class != TPV_XID_FATAL || x != tpv_xid_gravest(&watch.log, x->address) ||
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

    if (!watch->inventory || watch->log.count == 0 ||
        tpv_identity_of_job(run->settings, watch->inventory, &choices, &ignored) < 0 ||
        *choices.doubt)
        return;
    for (const struct tpv_choice *c = choices.gpus; c < choices.gpus + choices.count; c++) {
        const struct tpv_xid *xid = c->card ? tpv_xid_gravest(&watch->log, c->card->gpu.pci) : NULL;

        if (!xid || is_held(run, held, xid->address))
            continue;
        watch->judge = tpv_judge_for(run, own_judge.res, TPV_SCOPE_NODE);
        watch->judge.unranked = &c->card->gpu;
        watch->card = c->card;
        judge_xid(watch, xid, "");
    }
    watch->judge = own_judge;
    watch->card = own_card;
}

static int run_xids(struct tpv_run *run, struct tpv_result *res, struct tpv_error *err)
{
    struct tpv_gpu held[TPV_MAX_LOCAL_RANKS];

    if (tpv_gather_gpus(run, held, err) < 0)
        return -1;
    if (!tpv_speaks_for_card(run)) {
        if (run->card_team.rank == 0)
            judge_by_address(run, res);
        return 0;
    }

    struct xid_watch *watch = tpv_keep(run, &tpv_check_xids, sizeof *watch, close_watch, err);
    if (!watch)
        return -1;
    watch->judge = tpv_judge_for(run, res, TPV_SCOPE_GPU);
    tpv_xid_begin(&watch->log, run->started);
    if ((watch->fd = tpv_xid_open(run->settings->sysroot)) < 0)
        tpv_result_note(res, "the kernel log is skipped (/dev/kmsg: %s)", strerror(errno));
    else
        tpv_judge_count(&watch->judge, TPV_ID_OLD_XID);
    if (!is_condemned(watch, run->gpu.pci))
        listen_to_nvml(watch, &run->gpu);
    if (watch->listener || watch->fd >= 0)
        tpv_judge_count(&watch->judge, TPV_ID_XID);
    look(watch, run->gpu.pci);
    if (tpv_answers_for_unranked(run))
        judge_unranked(run, held, watch);
    return 0;
}

static int finish_xids(struct tpv_run *run, struct tpv_result *res, struct tpv_error *err)
{
    struct xid_watch *watch = tpv_run_kept(run, &tpv_check_xids);

    (void)err;
    if (!watch)
        return 0;
    watch->judge.res = res;
    tpv_judge_again(&watch->judge);
    look(watch, run->gpu.pci);
    return 0;
}

const struct tpv_check tpv_check_xids = { .machine = true, .run = run_xids, .finish = finish_xids };
