#include "plugin/errand.h"

#include "plugin/after.h"
#include "plugin/once.h"
#include "plugin/restart.h"
#include "plugin/signals.h"
#include "plugin/steer.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static struct tpv_passage passage;

static int pass(const struct tpv_site *site, const struct tpv_user_options *user,
                struct tpv_subject *subject)
{
    char key[TPV_KEY_TEXT];

    tpv_gate_key(key);
    tpv_signals_catch();

    const int status = tpv_gate_pass(site, user, subject, NULL, key, &passage);
    tpv_signals_restore();
    return status;
}

static int start_command(const char *words)
{
    struct tpv_strings command = { 0 };
    struct tpv_error ignored;
    sigset_t none;

    if (tpv_strings_split(&command, words, "the command", &ignored) < 0 || !command.count)
        return TPV_EXIT_USAGE;
    tpv_restart_variables();
    unsetenv(TPV_ENV_ERRAND);
    tpv_outcome_export(&tpv_own_variables, passage.outcome);
    tpv_steer_variables(&tpv_own_variables, &passage);
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    execvp(command.list[0], (char *const *)command.list);
    fprintf(stderr, TPV_LOG_PREFIX "cannot run %s: %s\n", command.list[0], strerror(errno));
    return 127;
}

static const char *rest_of(const char *errand, const char *kind)
{
    return strncmp(errand, kind, strlen(kind)) == 0 ? errand + strlen(kind) : NULL;
}

void tpv_errand_run(const struct tpv_site *site, struct tpv_user_options *user, const char *errand)
{
    const char *job = getenv("SLURM_JOB_ID"), *failure = rest_of(errand, TPV_ERRAND_AFTER);
    const char *command = rest_of(errand, TPV_ERRAND_SPARES);
    struct tpv_subject subject = { .job = job ? (unsigned)strtoul(job, NULL, 10) : 0,
                                   .whole_job = true,
                                   .step = NO_VAL,
                                   .job_tasks = getenv("SLURM_TASKS_PER_NODE"),
                                   .dropped = tpv_steer_dropped() };
    int status = 0;

    if (failure) {
        subject.batch = true;
        subject.failure = (int)strtol(failure, NULL, 10);
        user->folder = getenv("SLURM_SUBMIT_DIR");
        tpv_after_run(site, user, &subject);
    } else if (command) {
        subject.takes_spares = true;
        tpv_once_take(0);
        status = pass(site, user, &subject);
        tpv_once_release(status == 0);
        status = status ? status : start_command(command);
    } else {
        subject.running = subject.no_program = true;
        status = pass(site, user, &subject);
    }
    exit(status);
}
