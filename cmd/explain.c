/* tp-validate explain: a look at a job that runs, or the record of one that has ended. */
#include "cmd/subcommand.h"

#include "common/base/clock.h"
#include "common/base/strings.h"
#include "common/base/text.h"
#include "common/handoff/comment.h"
#include "common/handoff/protocol.h"
#include "common/slurmctl/slurm.h"

#include <errno.h>
#include <grp.h>
#include <pwd.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define PATIENCE_SECONDS 20.0

struct job {
    struct tpv_slurm slurm;
    char name[48];  /* as commands take it: a plain id can also mean a whole array */
    bool accounted; /* slurmctld has forgotten it */
    unsigned id;
    uid_t owner;
    char state[32];
};

/* A field of free text is asked for alone, so that all of the answer is that field. */
static int ask(const struct job *job, const char *of_squeue, const char *of_sacct, char **text,
               struct tpv_error *err)
{
    return tpv_slurm_call(
        &job->slurm,
        job->accounted ? TPV_WORDS("sacct", "--allusers", "--allocations", "--noheader",
                                   "--parsable2", "--jobs", job->name, "--format", of_sacct)
                       : TPV_WORDS("squeue", "--all", "--local", "--noheader", "--states=all",
                                   "--jobs", job->name, "--Format", of_squeue),
        text, err);
}

/* Returns 1, 0 for no such job, or -1. */
static int look_up(struct job *job, struct tpv_error *err)
{
    const bool is_task = strchr(job->name, '_');
    int found = 0;
    char *rows;

    if (ask(job, "JobID:|,UserID:|,State:|,ArrayJobID:_,ArrayTaskID:", "JobIDRaw,UID,State,JobID",
            &rows, err) < 0)
        return job->accounted || strstr(err->message, "Invalid job id") ? 0 : -1;
    for (char *rest = rows, *row; !found && (row = strsep(&rest, "\n"));) {
        const char *id = strsep(&row, "|"), *owner = strsep(&row, "|"), *state = strsep(&row, "|");

        if (!row || (!is_task && strcmp(id, job->name) != 0))
            continue;
        job->id = (unsigned)strtoul(id, NULL, 10);
        job->owner = (uid_t)strtoul(owner, NULL, 10);
        tpv_text_copy(job->state, TPV_MIN(strcspn(state, " ") + 1, sizeof job->state), state);
        if (strchr(row, '_') && strspn(row, "0123456789_") == strlen(row))
            tpv_text_copy(job->name, sizeof job->name, row);
        found = 1;
    }
    free(rows);
    return found;
}

/* Slurm starts a job's steps only for its owner, who must get none of root's variables. */
static bool become_owner(uid_t owner, struct tpv_strings *env)
{
    const struct passwd *user = getpwuid(owner);

    tpv_strings_add(env, "PATH=/usr/bin:/bin");
    return user && chdir("/") == 0 && initgroups(user->pw_name, user->pw_gid) == 0 &&
           setgid(user->pw_gid) == 0 && setuid(owner) == 0;
}

/* Those of a job around this command would shape the step. */
static bool passes(const char *variable, bool own)
{
    if (strncmp(variable, "SLURM_CONF", strlen("SLURM_CONF")) == 0 ||
        strncmp(variable, "TERM=", strlen("TERM=")) == 0)
        return true;
    return own && strncmp(variable + (*variable == '_'), "SLURM", strlen("SLURM")) != 0 &&
           strncmp(variable, "SRUN_", strlen("SRUN_")) != 0;
}

/* The plugin in that srun does the rest. */
static int look(const struct tpv_call *call, const struct job *job)
{
    struct tpv_strings argv = { 0 }, env = { 0 }, options = { 0 };
    const bool own = job->owner == getuid();
    struct tpv_error err;

    tpv_strings_split(&options, "--launcher=off --report=/dev/null --inject= --on-fail=stop", "",
                      &err);
    tpv_strings_add(&options, "--format=%s", call->json ? "json" : "text");
    tpv_call_add_config(call, &options);
    tpv_strings_add(&argv, "%s/srun", job->slurm.bin);
    tpv_strings_add(&argv, "--tp-validate=passive");
    tpv_strings_add_quoted(&argv, "--tp-validate-args=", &options);
    tpv_strings_add(&argv, "/bin/true");
    tpv_strings_add(&env, TPV_ENV_ERRAND "=" TPV_ERRAND_LOOK);
    tpv_strings_add(&env, "SLURM_JOB_ID=%u", job->id);
    for (char **variable = environ; *variable; variable++)
        if (passes(*variable, own))
            tpv_strings_add(&env, "%s", *variable);
    if ((own || become_owner(job->owner, &env)) && !argv.incomplete && !env.incomplete)
        execve(argv.list[0], (char *const *)argv.list, (char *const *)env.list);
    tpv_error_set_with(&err, TPV_ID_SLURM_SILENT,
                       "Run this where srun is installed, and the owner is known.",
                       "cannot run srun as user %u: %s", (unsigned)job->owner, strerror(errno));
    return tpv_fail_call(&err);
}

/* "VERDICT:CULPRITS" becomes the verdict, and the rest is returned. */
static const char *cut_culprits(char *field)
{
    strsep(&field, ":");
    return field ? field : "";
}

static json_t *text_or_null(const char *text)
{
    return *text ? json_string(text) : json_null();
}

static void print_line(const char *label, const char *text, const char *culprits)
{
    if (*text)
        printf("%-10s%s%s%s\n", label, text, *culprits ? " on " : "", culprits);
}

static const char *after_in_words(const char *after)
{
    return strcmp(after, "program") == 0   ? "the evidence pointed at the program"
           : strcmp(after, "none") == 0    ? "no fault was found"
           : strcmp(after, "unknown") == 0 ? "not all of the machine could be tested"
                                           : after;
}

static int print_record(const struct tpv_call *call, const struct job *job,
                        struct tpv_comment *ours, const char *site)
{
    const char *culprits = cut_culprits(ours->verdict), *later = cut_culprits(ours->after);
    const bool faulted = tpv_text_lists("hardware,setup,fail", ours->after);

    if (call->json) {
        tpv_print_json(
            json_pack("{s:I, s:s, s:o, s:o, s:o, s:o, s:o, s:i, s:o}", "job", (json_int_t)job->id,
                      "state", job->state, "verdict", text_or_null(ours->verdict), "culprits",
                      text_or_null(culprits), "after", text_or_null(ours->after), "after_culprits",
                      text_or_null(later), "replaced", text_or_null(ours->replaced), "requeues",
                      (int)strtol(ours->requeues, NULL, 10), "prolog", text_or_null(site)));
    } else {
        printf("%-10s%s is %s\n", "Job", job->name, job->state);
        print_line("Prolog", site, "");
        print_line("Before", *ours->verdict ? ours->verdict : "no verdict is recorded", culprits);
        print_line("Replaced", ours->replaced, "");
        print_line("After", after_in_words(ours->after), later);
        print_line("Requeues", ours->requeues, "");
    }
    if (faulted || *ours->verdict)
        return tpv_verdict_status(tpv_verdict_from_name(faulted ? ours->after : ours->verdict));
    return tpv_verdict_status(*site ? TPV_HARDWARE : TPV_UNTESTED);
}

static int recall(const struct tpv_call *call, const struct job *job)
{
    char *comment = NULL, *admin = NULL;
    struct tpv_comment ours;
    struct tpv_error err;
    int status;

    if (ask(job, "Comment:", "Comment", &comment, &err) < 0 ||
        ask(job, "admin_comment:", "AdminComment", &admin, &err) < 0) {
        status = tpv_fail_call(&err);
    } else {
        tpv_text_clean(admin);
        tpv_comment_read(comment, &ours);

        const char *site = strstr(admin, TPV_LOG_PREFIX);
        status = print_record(call, job, &ours, site ? site + strlen(TPV_LOG_PREFIX) : "");
    }
    free(comment);
    free(admin);
    return status;
}

static bool is_job_name(const char *text)
{
    const size_t id = strspn(text, "0123456789"),
                 task = text[id] == '_' ? strspn(text + id + 1, "0123456789") : 0;

    return id > 0 && id <= 10 && *text != '0' && task <= 10 &&
           strtoull(text, NULL, 10) < INT32_MAX && !text[id + (task ? task + 1 : 0)];
}

int tpv_explain_run(const struct tpv_call *call)
{
    struct job job = { .slurm.deadline = tpv_now() + PATIENCE_SECONDS };
    struct tpv_error err;

    if (!is_job_name(call->operand))
        return tpv_refuse_call(
            "'%.40s' is no job's id; give one such as 1234, or 1234_7 for an array's task",
            call->operand);
    tpv_text_copy(job.name, sizeof job.name, call->operand);

    int found = tpv_slurm_find(&job.slurm, &err) < 0 ? -1 : look_up(&job, &err);
    job.accounted = found == 0;
    if (job.accounted)
        found = look_up(&job, &err);
    if (found < 0)
        return tpv_fail_call(&err);
    if (found == 0)
        return tpv_refuse_call("Slurm knows no job %s; compare the id with squeue or sacct",
                               job.name);
    if (getuid() != 0 && getuid() != job.owner)
        return tpv_refuse_call("job %s is another user's; its owner or root can ask", job.name);
    return !job.accounted && strcmp(job.state, "RUNNING") == 0 ? look(call, &job)
                                                               : recall(call, &job);
}
