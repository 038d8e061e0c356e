/* The leader gathers the ranks, examines the job, and tells every task the verdict. */
#include "leader/run/session.h"

#include "common/base/clock.h"
#include "common/base/text.h"
#include "common/model/result.h"
#include "leader/control/address.h"
#include "leader/control/local_agents.h"
#include "leader/control/roster.h"
#include "leader/report/build.h"
#include "leader/report/files.h"
#include "leader/report/fold.h"
#include "leader/run/examine.h"

#include <string.h>

#define LONGEST_PATIENCE 30.0
#define LONGEST_RESERVE 5.0
#define FAREWELL_SECONDS 2.0

struct leader {
    struct tpv_session *session;
    struct tpv_hub hub;
    struct tpv_local_agents agents;
    struct tpv_job job;
    struct tpv_trial startup;
    json_t *expected_nodes;
    bool refused;
};

static int open_to_step(struct leader *l, struct tpv_error *err)
{
    const struct tpv_session *session = l->session;
    char address[TPV_ADDRESS_TEXT], node[TPV_MAX_NAME], elsewhere[TPV_MAX_NAME] = "";

    l->expected_nodes = json_array();
    for (int r = 0; r < session->size; r++) {
        session->launcher->node_of(r, node, sizeof node);
        json_array_append_new(l->expected_nodes, tpv_json_text(node));
        if (!json_equal(json_array_get(l->expected_nodes, (size_t)r),
                        json_array_get(l->expected_nodes, 0)))
            tpv_text_copy(elsewhere, sizeof elsewhere, node);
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
        return tpv_fail(err, TPV_SETUP, "Raise the hard limit of ulimit -n above the rank count.",
                        "the leader ran out of open files after %d of %d ranks", l->hub.arrived,
                        size);
    return tpv_roster_list(&l->job, size, l->expected_nodes, err);
}

/* Reports the ranks that never arrived or speak another protocol, and returns whether any did. */
static bool report_absences(struct leader *l)
{
    json_t *chorus = json_object();
    json_t *absent = json_pack(
        "{s:s, s:o, s:s}", "verdict", "fail", "message",
        json_sprintf("never arrived, %.0f s after the start",
                     tpv_now() - l->session->start.started),
        "remedy",
        "Read the slurmd log there. Check that tp-validate is installed, and that the node can "
        "reach the job's first node over TCP (see --interface).");
    json_t *foreign =
        json_pack("{s:s, s:i, s:s, s:s}", "verdict", "setup", "scope", TPV_SCOPE_NODE, "message",
                  "its release of tp-validate cannot work with the first node's", "remedy",
                  "Install one release on all nodes.");
    bool any = false;

    for (int r = 0; r < l->job.size; r++) {
        const struct tpv_connection *conn = l->hub.connections[r];

        if (conn && tpv_json_get_int(conn->hello, "protocol") == TPV_PROTOCOL)
            continue;
        tpv_chorus_add(chorus, conn ? "launch" : "bootstrap", conn ? foreign : absent, r);
        any = true;
    }
    if (any) {
        tpv_report_describe_job(l->session->report, &l->job);
        tpv_fold_checks(l->session->report, &l->job, NULL, 0, "not all ranks were there");
        tpv_chorus_report(chorus, l->session->report);
    }
    json_decref(chorus);
    json_decref(absent);
    json_decref(foreign);
    return any;
}

/* Without a launcher, and unless told how many, there is a rank for each GPU that the first one
 * sees. */
static int grow_to_gpus(struct leader *l, struct tpv_error *err)
{
    const json_int_t visible = tpv_json_get_int(l->startup.outcomes[0].facts, "visible");

    if (l->session->launcher || l->job.settings.ranks || l->startup.ending != TPV_ENDING_FINISHED ||
        visible <= l->job.size)
        return 0;
    tpv_ranks_start_clear(&l->startup);
    if (gather(l, (int)TPV_MIN(visible, TPV_MAX_LOCAL_RANKS), err) < 0)
        return -1;
    return report_absences(l) ? 1 : tpv_ranks_start(&l->job, &l->startup, err);
}

static void place_drills(struct leader *l)
{
    const struct tpv_settings *settings = &l->session->start.settings;
    const struct tpv_finding nowhere = { .check = "launch",
                                         .verdict = TPV_WARN,
                                         .remedy = "Name one of the job's nodes." };

    for (int i = 0; i < settings->ndrills; i++) {
        const char *node = settings->drills[i].node;

        l->hub.drill_nodes[i] = node[0] ? tpv_roster_node(&l->job, node) : -1;
        if (node[0] && l->hub.drill_nodes[i] < 0 && !settings->prolog)
            tpv_report_add(l->session->report, &nowhere,
                           "the drill planted nothing, since node %s is not in this run", node);
    }
}

/* The site's files must not keep anything from being tested: a report that cannot be written is
 * warned of at the end. */
static int read_files(struct tpv_session *session, struct tpv_error *err)
{
    const struct tpv_settings *settings = &session->start.settings;

    if (settings->report[0] && settings->report_required &&
        tpv_report_check_path(settings->report, err) < 0)
        return -1;
    if (!settings->baseline[0] ||
        tpv_baseline_load(settings->baseline, &session->baseline, err) == 0)
        return 0;
    if (settings->baseline_required)
        return -1;
    tpv_report_add(session->report,
                   &(struct tpv_finding){ "baseline", TPV_WARN, .remedy = err->remedy }, "%s",
                   err->message);
    return 0;
}

static int refuse(struct leader *l)
{
    l->refused = true;
    return -1;
}

static int assemble(struct leader *l, struct tpv_error *err)
{
    struct tpv_session *session = l->session;

    if (!session->launcher) {
        if (read_files(session, err) < 0)
            return refuse(l);
        if (tpv_hub_open(&l->hub, TPV_MAX_LOCAL_RANKS, NULL, session->start.deadline, err) < 0)
            return -1;
        return gather(l, session->size, err);
    }

    /* The other tasks have to be there to hear of a refusal. */
    const int opened = open_to_step(l, err);
    session->launcher->leave();
    if (opened < 0 || gather(l, session->size, err) < 0)
        return -1;
    if (session->progress.assembled)
        session->progress.assembled();
    return read_files(session, err) < 0 ? refuse(l) : 0;
}

static int conduct(struct leader *l, struct tpv_error *err)
{
    struct tpv_session *session = l->session;

    if (assemble(l, err) < 0)
        return -1;
    if (report_absences(l))
        return 0;

    const int grown = tpv_ranks_start(&l->job, &l->startup, err) < 0 ? -1 : grow_to_gpus(l, err);
    if (grown != 0)
        return TPV_MIN(grown, 0);
    tpv_roster_adopt(&l->job, &l->startup);

    /* Where no GPU could be counted, that is the thing to report. */
    const bool counted = session->launcher || l->job.settings.ranks ||
                         l->job.settings.backend == TPV_BACKEND_HOST ||
                         tpv_json_get_int(l->job.members[0].facts, "visible") > 0;
    if (counted && tpv_session_suits(&session->start.settings, l->job.size, err) < 0)
        return refuse(l);
    tpv_report_describe_job(session->report, &l->job);
    place_drills(l);
    l->hub.progress = session->progress;
    return tpv_examine(&l->job, &l->startup, session->report, err);
}

static bool anyone_listening(const struct tpv_hub *hub)
{
    for (const struct tpv_connection *conn = hub->callers; conn; conn = conn->next_caller)
        if (conn->wire.fd >= 0)
            return true;
    return false;
}

static void announce(struct leader *l, const struct tpv_error *refusal)
{
    json_t *digests = refusal ? NULL : tpv_report_digests(l->session->report, &l->job);
    const double deadline = tpv_now() + FAREWELL_SECONDS;

    for (struct tpv_connection *conn = l->hub.callers; conn; conn = conn->next_caller) {
        const bool listed = conn->rank >= 0 && conn->rank < l->job.size;
        json_t *word = listed ? json_array_get(digests, (size_t)l->job.members[conn->rank].node)
                              : l->session->report->json;

        tpv_wire_put_json(&conn->wire, TPV_VERDICT,
                          refusal ? json_pack("{s:o}", "refusal", tpv_error_to_json(refusal))
                                  : json_incref(word));
        tpv_hub_sent(&l->hub, conn);
    }
    json_decref(digests);

    /* Closing first could reset a connection before its verdict is read. */
    while (anyone_listening(&l->hub) && tpv_now() < deadline)
        tpv_hub_poll(&l->hub, deadline - tpv_now());
}

int tpv_lead(struct tpv_session *session, struct tpv_error *err)
{
    const double timeout = session->start.settings.timeout;
    struct leader l = { .session = session, .hub = { .epoll = -1, .listener = -1 } };

    l.job = (struct tpv_job){
        .settings = session->start.settings,
        .launched = session->launcher,
        .deadline =
            session->start.deadline -
            TPV_MIN((session->start.deadline - session->start.started) / 8, LONGEST_RESERVE),
        .patience = TPV_MIN(timeout / 6, LONGEST_PATIENCE),
        .hub = &l.hub,
    };

    /* The diagnosis must find a drill as it would a real fault. */
    l.job.settings.ndrills = 0;
    memset(l.job.settings.drills, 0, sizeof l.job.settings.drills);

    if (conduct(&l, err) < 0 && !l.refused)
        tpv_session_blame(session, err);
    if (!l.refused)
        tpv_session_seal(session);
    announce(&l, l.refused ? err : NULL);
    tpv_hub_close(&l.hub);
    tpv_local_agents_join(&l.agents);
    tpv_ranks_start_clear(&l.startup);
    tpv_roster_clear(&l.job);
    json_decref(l.expected_nodes);
    return l.refused ? -1 : 0;
}
