/* The ranks of the running job that the others wait for. One node asks NCCL's RAS, which speaks for
 * all, and each suspect's own node names it. */
#include "common/base/clock.h"
#include "common/base/sysfs.h"
#include "common/base/text.h"
#include "common/base/trace.h"
#include "rank/checks/passive/passive.h"
#include "rank/health/job_process.h"
#include "rank/ras/client.h"

#include <ifaddrs.h>
#include <netdb.h>
#include <stdio.h>
#include <string.h>

#define PAUSE_SECONDS 3.0

enum claim { NO_CLAIM, BY_ADDRESS, BY_PROCESS };

/* Leaves no suspects where RAS fails. */
static void ask(const struct tpv_ras_server *server, struct tpv_ras_answer *answer,
                struct tpv_result *res)
{
    const char *problem = tpv_ras_ask(server, answer);
    const struct tpv_ras_answer first = *answer;
    const double again = tpv_now() + PAUSE_SECONDS;

    if (!problem && first.count) {
        for (; tpv_now() < again; tpv_sleep(0.05))
            tpv_trace_tick();
        problem = tpv_ras_ask(server, answer);
        tpv_ras_keep_lasting(&first, answer);
    }
    if (problem) {
        answer->count = 0;
        tpv_result_add(
            res,
            TPV_FINDING(TPV_ID_JOB_RANK_LOST, .verdict = TPV_UNTESTED, .scope = TPV_SCOPE_NODE,
                        .remedy =
                            "See whether the job's processes there are stopped, and ask again."),
            "the job's RAS on port %u %s", server->port, problem);
        return;
    }
    res->cases++;
    if (!answer->count)
        tpv_result_note(res, first.count ? "the ranks differ, but they advance"
                                         : "no rank is lost or lags");
}

static bool is_own_address(const char *address)
{
    struct ifaddrs *all;
    char text[NI_MAXHOST];
    bool own = false;

    if (getifaddrs(&all) < 0)
        return false;
    for (const struct ifaddrs *it = all; it; it = it->ifa_next)
        own |= it->ifa_addr &&
               getnameinfo(it->ifa_addr, sizeof(struct sockaddr_in6), text, sizeof text, NULL, 0,
                           NI_NUMERICHOST) == 0 &&
               strcmp(strtok(text, "%"), address) == 0;
    freeifaddrs(all);
    return own;
}

/* Several nodes can share a host. In a container, a process may know itself by another number. */
static enum claim claim_on(const struct tpv_run *run, const struct tpv_ras_suspect *suspect)
{
    char node[TPV_MAX_NAME];

    if (run->node_team.rank != 0 || !is_own_address(suspect->address))
        return NO_CLAIM;
    return tpv_process_in_job("", (unsigned)suspect->pid) &&
                   tpv_process_variable("", (unsigned)suspect->pid, "SLURMD_NODENAME", node,
                                        sizeof node) &&
                   strcmp(node, run->node) == 0
               ? BY_PROCESS
               : BY_ADDRESS;
}

static void name_process(char *out, size_t size, const struct tpv_ras_suspect *suspect,
                         enum claim claim)
{
    char status[4096] = "", name[32], state[32];

    if (claim == BY_PROCESS)
        tpv_file_text(status, sizeof status, "/proc/%d/status", suspect->pid);
    tpv_text_append(out, size, "process %d", suspect->pid);
    if (tpv_file_field(status, "Name:", name, sizeof name) &&
        tpv_file_field(status, "State:", state, sizeof state))
        tpv_text_append(out, size, " (%s%s)", name,
                        *state == 'T' || *state == 't' ? ", stopped"
                        : *state == 'D'                ? ", waiting in the kernel"
                                                       : "");
    if (claim == NO_CLAIM)
        tpv_text_append(out, size, " at %s", suspect->address);
    if (suspect->gpu >= 0)
        tpv_text_append(out, size, " on GPU %d", suspect->gpu);
}

static void report(const struct tpv_ras_suspect *suspect, enum claim claim, struct tpv_result *res)
{
    struct tpv_finding draft = { TPV_ID_JOB_RANK_LOST,
                                 .scope = claim ? TPV_SCOPE_NODE : TPV_SCOPE_JOB,
                                 .evidence = { TPV_FIGURE("rank_number", suspect->rank),
                                               TPV_FIGURE("process_id", suspect->pid),
                                               TPV_FIGURE("gpu_index", suspect->gpu) } };
    char who[256] = "";

    if (suspect->ranks > 1)
        tpv_text_append(who, sizeof who, "a group of %d ranks", suspect->ranks);
    if (suspect->rank >= 0)
        tpv_text_append(who, sizeof who, "the job's rank %d%s", suspect->rank,
                        suspect->pid >= 0 ? " in " : "");
    if (suspect->pid >= 0)
        name_process(who, sizeof who, suspect, claim);
    if (suspect->trouble == TPV_RAS_LOST) {
        tpv_result_add(res, &draft, "%s does not answer NCCL", who);
    } else if (suspect->trouble == TPV_RAS_FAILED) {
        tpv_result_add(res, &draft, "%s has an error in NCCL: %s", who, suspect->what);
    } else {
        draft.id = TPV_ID_JOB_RANK_LAGS;
        tpv_result_add(res, &draft,
                       "%s has launched %lld of the %lld %s operations that others have, and "
                       "nothing has advanced for %.0f s",
                       who, suspect->launched, suspect->most, suspect->what, PAUSE_SECONDS);
    }
}

/* Among equal bids the lowest rank wins. */
static int64_t bid(const struct tpv_run *run, int worth)
{
    return (int64_t)worth * run->size + (run->size - 1 - run->rank);
}

static int run_job_ranks(struct tpv_run *run, struct tpv_result *res, struct tpv_error *err)
{
    struct tpv_ras_answer answer = { 0 };
    struct tpv_ras_server server = { 0 };
    int64_t own[TPV_RAS_SUSPECTS] = { 0 }, best[TPV_RAS_SUSPECTS];

    if (run->settings->prolog || run->retest || !getenv("SLURM_JOB_ID")) {
        tpv_result_note(res, "it runs only inside a job");
        return 0;
    }

    int64_t asker = bid(run, run->node_team.rank == 0 && tpv_ras_find(run->nccl, &server));
    if (tpv_team_max(&run->team, &asker, 1, err) < 0)
        return -1;
    if (asker < run->size) {
        tpv_result_note(res, "no process of the job offers RAS, which needs NCCL 2.24");
        return 0;
    }
    if (asker == bid(run, 1))
        ask(&server, &answer, res);
    if (tpv_team_broadcast(&run->team, (int)(2 * run->size - 1 - asker), &answer, sizeof answer,
                           err) < 0)
        return -1;
    for (int i = 0; i < answer.count; i++)
        own[i] = bid(run, (int)claim_on(run, &answer.suspects[i]));
    memcpy(best, own, sizeof best);
    if (tpv_team_max(&run->team, best, TPV_COUNT(best), err) < 0)
        return -1;
    for (int i = 0; i < answer.count; i++)
        if (own[i] == best[i])
            report(&answer.suspects[i], (enum claim)(own[i] / run->size), res);
    return 0;
}

const struct tpv_check tpv_check_job_ranks = { .run = run_job_ranks };
