/* A task other than the leader's is its rank's agent, and learns the verdict. */
#include "leader/run/session.h"

#include "common/base/clock.h"
#include "leader/control/agent.h"

#define RECALL_SECONDS 0.05

/* Without a leader, the last rank speaks for the job: it is the least likely to share its node. */
static void stand_in(struct tpv_session *session, const char *check, const char *leader_node,
                     const struct tpv_error *why)
{
    const int leader = 0;

    session->report->leader = session->start.job_rank == session->size - 1;
    tpv_report_add(session->report,
                   TPV_ERROR_FINDING(why, .check = check, .ranks = { &leader, 1 },
                                     .nodes = TPV_ONE_NAME(leader_node)),
                   "%s rank 0: %s", leader_node, why->message);
}

/* Returns the leader's last word, or NULL with the report saying why there was none. */
static json_t *attend(struct tpv_session *session, struct tpv_agent *agent)
{
    char leader_node[TPV_MAX_NAME];
    struct tpv_endpoint leader;
    struct tpv_error err;

    session->launcher->node_of(0, leader_node, sizeof leader_node);
    const int found = session->launcher->lookup(&leader, session->arrival_by, &err);
    session->launcher->leave();
    if (found < 0) {
        tpv_error_set_with(&err, err.id, err.remedy, "it never arrived: %s", err.message);
        stand_in(session, "bootstrap", leader_node, &err);
        return NULL;
    }

    if (leader.port == 0) {
        tpv_error_set_with(&err, TPV_ID_INTERFACE, "See what rank 0 reports.",
                           "%s cannot listen for the other ranks", leader_node);
        tpv_session_blame(session, &err);
        return NULL;
    }

    /* A leader that is swamped with callers hangs up on those that are slow to say hello. */
    json_t *verdict;
    do {
        const int fd = tpv_net_connect(&leader, session->arrival_by, &err);

        if (fd < 0) {
            /* The leader may be well, and is then the one to tell the user who is missing. */
            tpv_error_set_with(&err, err.id, err.remedy, "%s cannot reach the leader: %s",
                               session->start.node, err.message);
            tpv_session_blame(session, &err);
            return NULL;
        }
        verdict = tpv_agent_serve(agent, fd, &leader);
        if (!agent->welcome)
            tpv_sleep(RECALL_SECONDS);
    } while (!agent->welcome && tpv_now() < session->arrival_by);
    if (!verdict) {
        tpv_error_set(&err, TPV_ID_LEADER_LOST, "the leader's task %s before it gave a verdict",
                      agent->hub.broken ? "was lost" : "stopped answering");
        stand_in(session, "launch", leader_node, &err);
    }
    return verdict;
}

/* Replaces the task's own report with the leader's, which may be of another release. */
static void adopt(struct tpv_session *session, json_t *verdict)
{
    struct tpv_report *own = session->report;
    struct tpv_report sent = { .waivers = own->waivers,
                               .node_leader = own->node_leader,
                               .verbose = own->verbose };
    struct tpv_reader reader = { &sent.pool };

    tpv_report_from_json(&reader, verdict, &sent);
    if (!reader.failed) {
        tpv_pool_free(&own->pool);
        *own = sent;
        return;
    }
    tpv_pool_free(&sent.pool);
    tpv_report_add(own, TPV_FINDING(TPV_ID_INTERNAL_ERROR),
                   "the leader's verdict cannot be read: %s", reader.why);
    tpv_session_seal(session);
}

int tpv_follow(struct tpv_session *session, struct tpv_error *err)
{
    struct tpv_agent agent;
    json_t *refusal;

    tpv_agent_open(&agent, &session->start, session->size);
    json_t *verdict = attend(session, &agent);
    tpv_agent_close(&agent);

    const bool refused = json_unpack(verdict, "{s:o!}", "refusal", &refusal) == 0;
    if (refused)
        tpv_error_from_json(&(struct tpv_reader){ 0 }, refusal, err);
    else if (verdict)
        adopt(session, verdict);
    else
        tpv_session_seal(session);
    json_decref(verdict);
    return refused ? -1 : 0;
}
