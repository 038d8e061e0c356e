#include "plugin/srun_after.h"

#include "common/base/clock.h"
#include "plugin/after.h"

#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

static struct {
    const struct tpv_site *site;
    const struct tpv_user_options *user;
    struct tpv_subject *subject;
    pid_t owner, witness;
    double began;
    bool kills; /* on a bad exit */
} after;

/* srun keeps its signals to itself, and a program may answer Ctrl-C with any status. This child is
 * in srun's process group, and dies of it. */
static _Noreturn void await_interrupt(void)
{
    sigset_t others;

    prctl(PR_SET_NAME, "tpv-witness");
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    tpv_close_from(0);
    signal(SIGINT, SIG_DFL);
    sigfillset(&others);
    sigdelset(&others, SIGINT);
    while (getppid() == after.owner)
        sigsuspend(&others);
    _exit(0);
}

void tpv_srun_after_prepare(const struct tpv_site *site, const struct tpv_user_options *user,
                            struct tpv_subject *subject)
{
    extern slurm_conf_t slurm_conf; /* srun's own */

    after = (typeof(after)){ site, user, subject, getpid(), .began = tpv_now() };
    after.kills = subject->kills_on_bad_exit || slurm_conf.kill_on_bad_exit;
    after.witness = fork();
    if (after.witness == 0)
        await_interrupt();
}

static bool was_interrupted(void)
{
    int status = 0;

    if (after.witness > 0 && waitpid(after.witness, &status, WNOHANG) == 0) {
        kill(after.witness, SIGKILL);
        TEMP_FAILURE_RETRY(waitpid(after.witness, &status, 0));
    }
    return WIFSIGNALED(status) && WTERMSIG(status) == SIGINT;
}

/* A step that hangs ends so. */
static bool ran_out_of_time(void)
{
    return after.subject->minutes && tpv_now() - after.began >= 60.0 * after.subject->minutes;
}

void tpv_srun_after_run(int status)
{
    if (after.owner != getpid() || was_interrupted() || !status ||
        !(tpv_after_is_due(status, after.kills) || ran_out_of_time()))
        return;
    after.subject->failure = status;
    tpv_after_run(after.site, after.user, after.subject);
}
