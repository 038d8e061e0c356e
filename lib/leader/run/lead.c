/* The leader's run from end to end: it gathers the ranks, examines the job, and tells every task
 * the verdict. */
#include "leader/run/session.h"

#include "common/base/clock.h"
#include "common/base/whole_file.h"
#include "common/model/merge.h"
#include "leader/control/address.h"
#include "leader/control/local_agents.h"
#include "leader/control/roster.h"
#include "leader/control/trial.h"
#include "leader/report/build.h"
#include "leader/report/files.h"
#include "leader/report/fold.h"
#include "leader/run/examine.h"

#include <string.h>

#define FAREWELL_SECONDS 2.0

struct leader {
    struct tpv_session *session;
    struct tpv_pool pool;
    struct tpv_hub hub;
    struct tpv_local_agents agents;
    struct tpv_job job;
    struct tpv_trial startup;        /* in which each rank finds its GPU, and runs no check */
    struct tpv_names expected_nodes; /* each rank's, as the launcher has it */
};

/* Listens for the other tasks, and tells them where. */
static int open_to_step(struct leader *l, struct tpv_error *err)
{
    const struct tpv_session *session = l->session;
    char address[TPV_ADDRESS_TEXT], node[TPV_MAX_NAME];
    const char *elsewhere = "";

    for (int r = 0; r < session->size; r++) {
        session->launcher->node_of(r, node, sizeof node);
        if (!TPV_PUSH(&l->pool, l->expected_nodes, tpv_pool_text(&l->pool, node)))
            return tpv_fail_memory(err);
        if (strcmp(l->expected_nodes.at[r], l->expected_nodes.at[0]) != 0)
            elsewhere = l->expected_nodes.at[r];
    }
    if (tpv_choose_address(session->start.settings.interface, session->start.node, elsewhere,
                           address, err) < 0 ||
        tpv_hub_open(&l->hub, session->size, address, session->start.deadline, err) < 0) {
        struct tpv_error ignored;

        session->launcher->publish(&(struct tpv_endpoint){ 0 }, session->arrival_by, &ignored);
        return -1;
    }
    if (session->launcher->publish(&l->hub.endpoint, session->arrival_by, err) < 0 ||
        tpv_local_agents_grow(&l->agents, 1, &l->hub, &session->start, session->size, err) < 0)
        return -1;
    return 0;
}

static int gather(struct leader *l, int size, struct tpv_error *err)
{
    const struct tpv_session *session = l->session;

    if (!session->launcher &&
        tpv_local_agents_grow(&l->agents, size, &l->hub, &session->start, size, err) < 0)
        return -1;
    tpv_hub_gather(&l->hub, size, session->launcher ? session->arrival_by : l->job.deadline);
    if (l->hub.out_of_files)
        return tpv_fail_with(
            err, TPV_ID_OPEN_FILES, "Raise the hard limit of ulimit -n above the rank count.",
            "the leader ran out of open files after %d of %d ranks", l->hub.arrived, size);
    return tpv_roster_list(&l->job, size, l->expected_nodes.at, err);
}

/* Reports the ranks that never arrived or speak another protocol, and returns whether any did. */
static bool report_absences(struct leader *l)
{
    struct tpv_report *report = l->session->report;
    const double waited = tpv_now() - l->session->start.started;
    struct tpv_merger merger = { report };
    bool any = false;

    for (int r = 0; r < l->job.size; r++) {
        const struct tpv_connection *conn = l->hub.connections[r];

        if (!conn)
            tpv_merger_add(&merger, r,
                           TPV_FINDING(TPV_ID_BOOTSTRAP, .check = "bootstrap",
                                       .evidence = { { "waited_seconds", waited } }),
                           "never arrived, %.0f s after the start", waited);
        else if (conn->hello.protocol != TPV_PROTOCOL)
            tpv_merger_add(&merger, r, TPV_FINDING(TPV_ID_RANKS_DIFFER, .scope = TPV_SCOPE_NODE),
                           "its release of tp-validate cannot work with the first node's");
        any |= !conn || conn->hello.protocol != TPV_PROTOCOL;
    }
    if (any) {
        tpv_report_describe_job(report, &l->job);
        tpv_fold_checks(report, &l->job, NULL, 0, "not all ranks were there");
    }
    tpv_merger_finish(&merger);
    return any;
}

static int start_ranks(struct leader *l, struct tpv_error *err)
{
    int *ranks = tpv_pool_alloc(&l->pool, (size_t)l->job.size, sizeof *ranks);

    tpv_trial_clear(&l->startup);
    if (!ranks)
        return tpv_fail_memory(err);
    for (int r = 0; r < l->job.size; r++)
        ranks[r] = r;
    l->startup = (struct tpv_trial){ .ranks = ranks, .size = l->job.size, .first = true };
    return tpv_trials_run(&l->job, &l->startup, 1, l->job.patience, err);
}

static void place_drills(struct leader *l)
{
    const struct tpv_settings *settings = &l->session->start.settings;

    for (int i = 0; i < settings->ndrills; i++) {
        const char *node = settings->drills[i].node;

        l->hub.drill_nodes[i] = node[0] ? tpv_roster_node(&l->job, node) : -1;
        if (node[0] && l->hub.drill_nodes[i] < 0 && !settings->prolog)
            tpv_report_add(
                l->session->report,
                TPV_FINDING(TPV_ID_IDLE_OPTION, .remedy = "Name one of the job's nodes."),
                "the drill planted nothing, since node %s is not in this run", node);
    }
}

/* The site's files must not keep anything from being tested: a report that cannot be written is
 * warned of at the end. */
static int read_files(struct tpv_session *session, struct tpv_error *err)
{
    const struct tpv_settings *settings = &session->start.settings;

    if (settings->report[0] && settings->report_required &&
        tpv_whole_file_check(settings->report, err) < 0)
        return -1;
    if (!settings->baseline[0])
        return 0;
    session->has_baseline = tpv_report_load(settings->baseline, &session->baseline, err) == 0;
    if (!session->has_baseline && settings->baseline_required)
        return -1;
    if (!session->has_baseline)
        tpv_report_add(session->report, TPV_ERROR_FINDING(err, .check = "baseline"), "%s",
                       err->message);
    return 0;
}

enum run_end { REPORTED, BROKE_OFF, REFUSED }; /* err says why for the last two */

static enum run_end conduct(struct leader *l, struct tpv_error *err)
{
    struct tpv_session *session = l->session;
    const struct tpv_settings *settings = &session->start.settings;
    struct tpv_job *job = &l->job;

    if (session->launcher) {
        /* The other tasks have to be there to hear of a refusal. */
        const int opened = open_to_step(l, err);

        session->launcher->leave();
        if (opened < 0 || gather(l, session->size, err) < 0)
            return BROKE_OFF;
        if (session->progress.assembled)
            session->progress.assembled(session->progress.assembled_arg);
        if (read_files(session, err) < 0)
            return REFUSED;
    } else if (read_files(session, err) < 0) {
        return REFUSED;
    } else if (tpv_hub_open(&l->hub, TPV_MAX_LOCAL_RANKS, NULL, session->start.deadline, err) < 0 ||
               gather(l, session->size, err) < 0) {
        return BROKE_OFF;
    }
    l->hub.progress = session->progress;
    if (report_absences(l))
        return REPORTED;
    if (start_ranks(l, err) < 0)
        return BROKE_OFF;

    /* Where nobody says how many ranks there are, there is one for each GPU that the first sees. */
    const bool by_gpus =
        !session->launcher && !settings->ranks && settings->backend == TPV_BACKEND_CUDA;
    const int visible = l->startup.outcomes[0].facts ? l->startup.outcomes[0].facts->visible : 0;
    if (by_gpus && visible > job->size && l->startup.ending == TPV_ENDING_FINISHED) {
        if (gather(l, TPV_MIN(visible, TPV_MAX_LOCAL_RANKS), err) < 0)
            return BROKE_OFF;
        if (report_absences(l))
            return REPORTED;
        if (start_ranks(l, err) < 0)
            return BROKE_OFF;
    }
    tpv_roster_adopt(job, &l->startup);

    /* Where no GPU could be counted, that is the thing to report. */
    if ((!by_gpus || visible > 0) && tpv_session_suits(settings, job->size, err) < 0)
        return REFUSED;
    tpv_report_describe_job(session->report, job);
    place_drills(l);
    return tpv_examine(job, &l->startup, session->report, err) < 0 ? BROKE_OFF : REPORTED;
}

/* Each task gets the report without its tables, and with its node's share of the findings. */
static void announce(struct leader *l, const struct tpv_error *refusal)
{
    const struct tpv_report *report = l->session->report;
    const struct tpv_digest *digests = tpv_report_digests(report, &l->job, &l->pool);
    const double deadline = tpv_now() + FAREWELL_SECONDS;
    struct tpv_report brief = *report;

    brief.ranks.count = brief.checks.count = brief.links.count = brief.waived.count = 0;
    brief.transfers.count = 0;
    for (struct tpv_connection *conn = l->hub.callers; conn; conn = conn->next_caller) {
        const bool listed = digests && conn->rank >= 0 && conn->rank < l->job.size;
        const struct tpv_digest own = listed ? digests[l->job.members[conn->rank].node]
                                             : (struct tpv_digest){ report->findings };

        brief.findings = own.findings;
        brief.counters = own.counters;
        tpv_wire_put_json(&conn->wire, TPV_VERDICT,
                          refusal ? json_pack("{s:o}", "refusal", tpv_error_to_json(refusal))
                                  : tpv_report_to_json(&brief));
        tpv_hub_sent(&l->hub, conn);
    }

    /* Closing first could reset a connection before its verdict is read. */
    for (int rank = 0; rank < l->hub.capacity; rank++)
        while (l->hub.connections && l->hub.connections[rank] &&
               l->hub.connections[rank]->wire.fd >= 0 && tpv_now() < deadline)
            tpv_hub_poll(&l->hub, deadline - tpv_now());
}

int tpv_lead(struct tpv_session *session, struct tpv_error *err)
{
    struct leader l = { .session = session, .hub = { .epoll = -1, .listener = -1 } };

    l.job = (struct tpv_job){
        .settings = session->start.settings,
        .launched = session->launcher,
        .deadline = tpv_trials_deadline(session->start.started, session->start.deadline),
        .started = session->start.started,
        .patience = session->limits.patience,
        .start_patience = session->limits.start_patience,
        .hub = &l.hub,
        .run_trials = tpv_trials_run,
    };

    l.job.settings.timeout = session->limits.timeout;

    /* The diagnosis must find a drill as it would a real fault. */
    l.job.settings.ndrills = 0;
    memset(l.job.settings.drills, 0, sizeof l.job.settings.drills);

    const enum run_end end = conduct(&l, err);
    if (end == BROKE_OFF)
        tpv_session_blame(session, err);
    if (end != REFUSED)
        tpv_session_seal(session);
    announce(&l, end == REFUSED ? err : NULL);
    tpv_hub_close(&l.hub);
    tpv_local_agents_join(&l.agents);
    tpv_trial_clear(&l.startup);
    tpv_pool_free(&l.pool);
    return end == REFUSED ? -1 : 0;
}
