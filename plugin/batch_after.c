#include "plugin/batch_after.h"

#include "common/base/local_socket.h"
#include "common/handoff/marker.h"
#include "plugin/after.h"
#include "plugin/job_items.h"
#include "plugin/steer.h"

#include <signal.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/wait.h>

/* A script that ends this soon after one of its sruns has been looked into has failed with it. */
#define SAME_FAILURE_SECONDS 10

/* The gate keeps its own deadlines, which are shorter. */
#define LONGEST_SECONDS 3600.0

enum { STEPD, TASK };

/* On it come the task's cgroups, its standard error, and the dropped nodes. */
static int ends[2] = { -1, -1 };
static spank_t job;
static struct tpv_cgroups confinement;

void tpv_batch_after_open(void)
{
    socketpair(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, ends);
}

void tpv_batch_after_confine(const struct tpv_cgroups *cgroups)
{
    send(ends[TASK], cgroups, sizeof *cgroups, MSG_NOSIGNAL);
}

void tpv_batch_after_prepare(const struct tpv_passage *passage)
{
    if (tpv_fds_send(ends[TASK], &(struct tpv_fds){ { STDERR_FILENO }, 1 }) && !passage->shrunk)
        send(ends[TASK], passage->dropped, strlen(passage->dropped), MSG_NOSIGNAL);
}

static bool was_looked_into(const struct tpv_site *site)
{
    const struct tpv_marker marker =
        tpv_marker(site->state, TPV_MARKER_AFTER, tpv_job_number(job, S_JOB_ID));

    return tpv_marker_age(&marker) <= SAME_FAILURE_SECONDS;
}

static void become_user(void)
{
    if (!tpv_cgroups_join(&confinement) || !tpv_become_user(job) || chdir("/") < 0)
        _exit(127);
}

static void make_environment(struct tpv_strings *env, int status)
{
    char **variables = NULL, dropped[TPV_OUTCOME_TEXT] = "";

    tpv_strings_add(env, TPV_ENV_ERRAND "=" TPV_ERRAND_AFTER "%d", status);
    if (recv(ends[STEPD], dropped, sizeof dropped - 1, 0) > 0)
        tpv_strings_add(env, TPV_ENV_DROPPED "=%u %s", tpv_job_number(job, S_JOB_ID), dropped);
    spank_get_item(job, S_JOB_ENV, &variables);
    for (; variables && *variables; variables++)
        tpv_strings_add(env, "%s", *variables);
}

/* Nothing of the job's is used before the child has become its user. */
static void send_srun(FILE *errors, int status)
{
    struct tpv_strings argv = { 0 }, env = { 0 };
    struct tpv_slurm slurm;
    struct tpv_error ignored;
    char *output = NULL;

    if (tpv_slurm_find_own(&slurm, &ignored) < 0)
        return;
    tpv_strings_add(&argv, "%s/srun", slurm.bin);
    tpv_strings_add(&argv, "/bin/true");
    make_environment(&env, status);
    if (!argv.incomplete && !env.incomplete)
        tpv_child_run(
            &(struct tpv_command){ argv.list, env.list, .prepare = become_user, .errors = errors },
            LONGEST_SECONDS, &output);
    free(output);
    tpv_strings_clear(&argv);
    tpv_strings_clear(&env);
}

void tpv_batch_after_run(spank_t spank, const struct tpv_site *site, int ending)
{
    const int status = WIFSIGNALED(ending) ? 128 + WTERMSIG(ending) : WEXITSTATUS(ending);
    struct tpv_fds sent;

    job = spank;
    if (recv(ends[STEPD], &confinement, sizeof confinement, 0) != (ssize_t)sizeof confinement)
        return;
    tpv_fds_receive(ends[STEPD], &sent);

    FILE *errors = sent.count == 1 ? fdopen(sent.at[0], "w") : NULL;
    if (!errors)
        return;
    if (tpv_after_is_due(status, WIFEXITED(ending)) && !was_looked_into(site))
        send_srun(errors, status);
    fclose(errors);
}
