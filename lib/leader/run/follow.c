/* A task other than the leader's is its rank's agent, and learns the verdict. */
#include "leader/run/session.h"

#include "common/base/clock.h"
#include "leader/control/agent.h"
#include "leader/report/build.h"

#define RECALL_SECONDS 0.05

/* Without a leader, the last rank speaks for the job: it is the least likely to share its node. */
static void stand_in(struct tpv_session *session, const char *check, const char *leader_node,
                     const struct tpv_error *why)
{
    const int leader = 0;
    const struct tpv_finding finding = {
        .check = check,
        .verdict = why->verdict,
        .ranks = &leader,
        .nranks = 1,
        .nodes = &leader_node,
        .nnodes = 1,
        .remedy = why->remedy,
    };

    session->report->leader = session->start.job_rank == session->size - 1;
    tpv_report_add(session->report, &finding, "%s rank 0: %s", leader_node, why->message);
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
        tpv_error_set(&err, err.verdict, err.remedy, "it never arrived: %s", err.message);
        stand_in(session, "bootstrap", leader_node, &err);
        return NULL;
    }

    if (leader.port == 0) {
        tpv_error_set(&err, TPV_SETUP, "See what rank 0 reports.",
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
            tpv_error_set(&err, err.verdict, err.remedy, "%s cannot reach the leader: %s",
                          session->start.node, err.message);
            tpv_session_blame(session, &err);
            return NULL;
        }
        verdict = tpv_agent_serve(agent, fd, &leader);
        if (!agent->welcome)
            tpv_sleep(RECALL_SECONDS);
    } while (!agent->welcome && tpv_now() < session->arrival_by);
    if (!verdict) {
        tpv_error_set(&err, TPV_FAIL,
                      "Read that node's slurmd and kernel logs, and validate again.",
                      "the leader's task %s before it gave a verdict",
                      agent->hub.broken ? "was lost" : "stopped answering");
        stand_in(session, "launch", leader_node, &err);
    }
    return verdict;
}

int tpv_follow(struct tpv_session *session, struct tpv_error *err)
{
    struct tpv_agent agent;

    tpv_agent_open(&agent, &session->start, session->size);
    json_t *verdict = attend(session, &agent);
    tpv_agent_close(&agent);

    if (json_object_get(verdict, "refusal")) {
        tpv_error_from_json(err, json_object_get(verdict, "refusal"));
        json_decref(verdict);
        return -1;
    }
    if (verdict)
        tpv_report_adopt(session->report, verdict);
    else
        tpv_session_seal(session);
    return 0;
}
