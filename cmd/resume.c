/* tp-validate resume. Slurm starts no job on a drained node, so the node is first put under a
 * reservation without an end. At every moment either that or the drain keeps users off it. */
#include "cmd/subcommand.h"

#include "cmd/drain.h"
#include "cmd/fault.h"
#include "cmd/partners.h"
#include "cmd/site_job.h"
#include "common/base/clock.h"
#include "common/base/process.h"
#include "common/base/text.h"
#include "common/handoff/protocol.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#define AT_ONCE 32
#define PATIENCE_SECONDS 60.0

struct fate {
    bool resumed;
    char text[1024];
};

struct retest {
    const struct tpv_call *call;
    struct tpv_slurm slurm;
    const char *node;
    char reservation[TPV_MAX_NAME + 16];
    char reason[256]; /* with which the node is drained if it does not pass */
    bool drained, reserved;
};

static int ask(struct retest *r, const char *const *words, char **text, struct tpv_error *err)
{
    r->slurm.deadline = tpv_now() + PATIENCE_SECONDS;
    return tpv_slurm_call(&r->slurm, words, text, err);
}

/* Fails for a node that is not ours to return. */
static int examine(struct retest *r, struct tpv_error *err)
{
    struct tpv_error ignored;
    char *state;

    r->reserved =
        ask(r, TPV_WORDS("scontrol", "show", "reservation", r->reservation), NULL, &ignored) == 0;
    if (ask(r,
            TPV_WORDS("sinfo", "--all", "--local", "--Node", "--noheader", "--nodes", r->node,
                      "--Format=StateComplete: ,Reason:"),
            &state, err) < 0)
        return -1;
    state[strcspn(state, "\n")] = '\0';

    char *reason = state;
    strsep(&reason, " ");
    const bool known = reason != NULL;
    r->drained = known && (strstr(state, "drain") || strstr(state, "down") == state ||
                           strstr(state, "fail"));
    tpv_text_copy(r->reason, sizeof r->reason,
                  r->drained ? reason
                             : TPV_LOG_PREFIX "its retest" TPV_BETWEEN_NODES " was cut short");
    free(state);
    if (!known)
        return tpv_fail(err, TPV_ID_BAD_OPTION, "Slurm has no such node");
    if (r->drained && strncmp(r->reason, TPV_OUR_REASON, strlen(TPV_OUR_REASON)) != 0)
        return tpv_fail(err, TPV_ID_BAD_OPTION, "somebody else has taken it out of service: %s",
                        r->reason);
    return 0;
}

static int order(struct retest *r, const char *verb, const char *key, const char *name,
                 const char *more, struct tpv_error *err)
{
    char subject[sizeof r->reservation + 32];

    snprintf(subject, sizeof subject, "%s=%s", key, name);
    return ask(r, TPV_WORDS("scontrol", verb, subject, more), NULL, err);
}

static int reserve(struct retest *r, struct tpv_error *err)
{
    char name[sizeof r->reservation + 32], nodes[TPV_MAX_NAME + 16];

    snprintf(name, sizeof name, "ReservationName=%s", r->reservation);
    snprintf(nodes, sizeof nodes, "Nodes=%s", r->node);
    return ask(r,
               TPV_WORDS("scontrol", "create", name, nodes, "Users=root", "StartTime=now",
                         "Duration=UNLIMITED", "Flags=MAINT,IGNORE_JOBS,OVERLAP,FLEX"),
               NULL, err);
}

static int place(struct retest *r, struct tpv_strings *placing, struct tpv_error *err)
{
    char partition[TPV_MAX_NAME];
    const int nodes = tpv_partition_of(&r->slurm, r->node, partition, err);
    const int wanted =
        strstr(r->reason, TPV_BETWEEN_NODES) ? TPV_MIN(nodes, TPV_NODES_TO_CONVICT) : 1;

    tpv_strings_add(placing, "--job-name=tp-validate-resume");
    tpv_strings_add(placing, "--reservation=%s", r->reservation);
    tpv_strings_add(placing, "--partition=%s", partition);
    tpv_strings_add(placing, "--nodelist=%s", r->node);
    tpv_strings_add(placing, "--nodes=%d", wanted);
    if (wanted > 1)
        tpv_strings_add(placing, "--gpus-per-node=1");
    return TPV_MIN(nodes, 0);
}

/* A fault that the test has found becomes the reason. */
static int test(struct retest *r, struct tpv_error *err)
{
    struct tpv_strings placing = { 0 };
    json_t *report =
        place(r, &placing, err) < 0 ? NULL : tpv_site_job_run(r->call, &r->slurm, &placing, err);
    const char *verdict = "untested", *id, *message = "";
    int drill = 0;

    tpv_strings_clear(&placing);
    if (!report)
        return -1;
    json_unpack(report, "{s:s, s:b}", "verdict", &verdict, "drill", &drill);
    if (json_unpack(report, "{s:[{s:s, s:s}]}", "findings", "id", &id, "message", &message) == 0 &&
        tpv_verdict_from_name(verdict) >= TPV_FAIL)
        tpv_reason_write(r->reason, sizeof r->reason, r->node, id, message, drill,
                         strstr(r->reason, TPV_BETWEEN_NODES));

    const int result =
        tpv_verdict_from_name(verdict) <= TPV_WARN
            ? 0
            : tpv_fail(err, TPV_ID_ERROR, "its retest gave %s: %s", verdict, message);
    json_decref(report);
    return result;
}

/* Slurm refuses while the test's job is still ending. */
static int unreserve(struct retest *r, struct tpv_error *err)
{
    const double deadline = tpv_now() + PATIENCE_SECONDS;

    while (order(r, "delete", "ReservationName", r->reservation, NULL, err) < 0) {
        if (tpv_now() > deadline)
            return tpv_fail(err, TPV_ID_ERROR, "it passed, but its reservation stays: %s",
                            err->message);
        tpv_sleep(0.5);
    }
    return 0;
}

/* The reservation goes only once the node has passed, or is drained again. */
static int retest(struct retest *r, struct tpv_error *err)
{
    struct tpv_error later;
    enum tpv_drained how;

    if (!r->reserved && reserve(r, err) < 0)
        return -1;
    if (r->drained && order(r, "update", "NodeName", r->node, "State=RESUME", err) < 0)
        return -1;
    if (test(r, err) < 0) {
        r->slurm.deadline = tpv_now() + PATIENCE_SECONDS;
        if (tpv_drain(&r->slurm, &(struct tpv_drain){ r->node, r->reason, INT_MAX }, &how,
                      &later) == 0)
            unreserve(r, &later);
        return -1;
    }
    if (unreserve(r, err) < 0 || examine(r, err) < 0)
        return -1;
    return r->drained
               ? tpv_fail(err, TPV_ID_ERROR, "it passed, but has been drained anew: %s", r->reason)
               : 0;
}

static void resume(const struct tpv_call *call, const struct tpv_slurm *slurm, const char *node,
                   struct fate *outcome)
{
    struct retest r = { call, *slurm, node };
    struct tpv_error err;

    snprintf(r.reservation, sizeof r.reservation, "tp-validate-%s", node);

    const bool ours = examine(&r, &err) == 0, needless = ours && !r.drained && !r.reserved;
    outcome->resumed = needless || (ours && retest(&r, &err) == 0);
    tpv_text_copy(outcome->text, sizeof outcome->text,
                  needless           ? "was in service already"
                  : outcome->resumed ? "has passed, and is back in service"
                                     : "is not resumed: ");
    if (!outcome->resumed)
        tpv_text_append(outcome->text, sizeof outcome->text, "%s", err.message);
    tpv_text_clean(outcome->text);
}

static void resume_all(const struct tpv_call *call, const struct tpv_slurm *slurm,
                       const struct tpv_strings *nodes, struct fate *outcomes)
{
    struct tpv_process process;

    for (int i = 0; i < nodes->count; i++) {
        tpv_text_copy(outcomes[i].text, sizeof outcomes[i].text,
                      "is not resumed: its retest was cut short");
        if (i >= AT_ONCE)
            wait(NULL);
        if (tpv_process_fork(&process) == 0) {
            resume(call, slurm, nodes->list[i], &outcomes[i]);
            _exit(0);
        }
    }
    while (wait(NULL) > 0)
        continue;
}

int tpv_resume_run(const struct tpv_call *call)
{
    struct tpv_strings nodes = { 0 };
    struct tpv_slurm slurm = { 0 };
    struct tpv_error err;
    int status = 0;

    if (geteuid() != 0)
        return tpv_refuse_call("only root can resume a node");
    if (tpv_slurm_find(&slurm, &err) < 0)
        return tpv_fail_call(&err);
    if (!tpv_call_nodes(call, &nodes))
        return TPV_EXIT_USAGE;

    const size_t bytes = (size_t)nodes.count * sizeof(struct fate);
    struct fate *outcomes =
        mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (outcomes == MAP_FAILED)
        return tpv_refuse_call("out of host memory");
    tpv_site_job_variables("");
    resume_all(call, &slurm, &nodes, outcomes);

    json_t *list = json_array();
    for (int i = 0; i < nodes.count; i++) {
        status |= !outcomes[i].resumed;
        json_array_append_new(list,
                              json_pack("{s:s, s:b, s:s}", "node", nodes.list[i], "in_service",
                                        outcomes[i].resumed, "message", outcomes[i].text));
        if (!call->json)
            printf("%s %s.\n", nodes.list[i], outcomes[i].text);
    }
    if (call->json)
        tpv_print_json(json_incref(list));
    json_decref(list);
    munmap(outcomes, bytes);
    tpv_strings_clear(&nodes);
    return status;
}
