/* Root's acceptance reserves its nodes. That keeps users off them between tests, and lets it run
 * during a maintenance. The reservation has an end, in case this command is killed. */
#include "cmd/accept/accept.h"

#include "common/base/clock.h"
#include "common/base/process.h"
#include "common/config/numbers.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

/* Beyond the level's timeout: for the queue, and for what a large job adds to that. */
#define SPARE_MINUTES 40

#define RELEASE_SECONDS 60.0

struct end_time {
    char text[48];
};

static struct end_time next_end(const struct tpv_acceptance *a)
{
    struct tpv_refusal unused;
    struct end_time end;
    double timeout = 0, duration = 0;

    tpv_parse_duration(tpv_config_get(a->call->config, "timeout"), &timeout, &unused);
    tpv_parse_duration(tpv_config_get(a->call->config, "duration"), &duration, &unused);
    snprintf(end.text, sizeof end.text, "EndTime=now+%dminutes",
             (int)((timeout + duration) / 60) + SPARE_MINUTES);
    return end;
}

struct reservation_word {
    char text[96];
};

static struct reservation_word word_for(const struct tpv_acceptance *a, const char *key)
{
    struct reservation_word word;

    snprintf(word.text, sizeof word.text, "%s=%s", key, a->reservation);
    return word;
}

void tpv_accept_renew(struct tpv_acceptance *a)
{
    struct tpv_error told_by_srun;

    if (*a->reservation)
        tpv_accept_ask(
            a,
            TPV_WORDS("scontrol", "update", word_for(a, "ReservationName").text, next_end(a).text),
            NULL, &told_by_srun);
}

static int reserve(struct tpv_acceptance *a, const char *list, struct tpv_error *err)
{
    struct tpv_strings nodes = { 0 };

    snprintf(a->reservation, sizeof a->reservation, "tp-validate-accept-%d", (int)getpid());
    tpv_strings_add(&nodes, "Nodes=%s", list);

    const int rc =
        nodes.incomplete
            ? tpv_fail_memory(err)
            : tpv_accept_ask(a,
                             TPV_WORDS("scontrol", "create", word_for(a, "ReservationName").text,
                                       *nodes.list, "Users=root", "StartTime=now", next_end(a).text,
                                       "Flags=MAINT,IGNORE_JOBS,OVERLAP"),
                             NULL, err);
    tpv_strings_clear(&nodes);
    return rc;
}

/* Slurm refuses while the last job is still ending. */
static void release(struct tpv_acceptance *a, bool cut_short)
{
    const double deadline = tpv_now() + RELEASE_SECONDS;
    struct tpv_error err;

    if (cut_short)
        tpv_accept_ask(a, TPV_WORDS("scancel", word_for(a, "--reservation").text), NULL, &err);
    while (tpv_accept_ask(a, TPV_WORDS("scontrol", "delete", word_for(a, "ReservationName").text),
                          NULL, &err) < 0) {
        if (tpv_now() > deadline) {
            tpv_refuse_call("the reservation %s stays until its end: %s", a->reservation,
                            err.message);
            return;
        }
        tpv_sleep(0.25);
    }
}

/* The work is a process of its own, so that this one can clean up after a signal. */
static int supervise(struct tpv_acceptance *a, int (*work)(struct tpv_acceptance *a),
                     const sigset_t *signals)
{
    struct tpv_process worker = { 0 };
    const pid_t pid = tpv_process_fork(&worker);

    if (pid == 0)
        exit(work(a));
    while (pid > 0 && !tpv_process_has_ended(&worker)) {
        const int signal = sigtimedwait(signals, NULL, &(struct timespec){ .tv_nsec = 100000000 });

        if (signal > 0)
            kill(pid, SIGKILL);
    }
    release(a, pid < 0 || !WIFEXITED(worker.status));
    if (pid > 0 && WIFEXITED(worker.status))
        return WEXITSTATUS(worker.status);
    tpv_refuse_call("the acceptance was cut short, and has no verdict");
    return tpv_verdict_status(TPV_UNTESTED);
}

int tpv_accept_reserved(struct tpv_acceptance *a, int (*work)(struct tpv_acceptance *a))
{
    struct tpv_error err;
    sigset_t signals;
    int count, status;
    char *list = tpv_accept_list(a, TPV_NODE_IN_TEST, &count);

    sigemptyset(&signals);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGTERM);
    sigaddset(&signals, SIGHUP);
    if (geteuid() != 0 || !list || !count) {
        status = work(a);
    } else {
        sigprocmask(SIG_BLOCK, &signals, NULL);
        status = reserve(a, list, &err) < 0 ? tpv_fail_call(&err) : supervise(a, work, &signals);
    }
    free(list);
    return status;
}
