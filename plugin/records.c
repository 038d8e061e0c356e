#include "plugin/records.h"

#include "common/base/clock.h"
#include "common/handoff/progress.h"
#include "plugin/signals.h"
#include "plugin/tres.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <slurm/slurm_errno.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define TICK_SECONDS 0.1
#define PAUSE_TICKS 10

struct question {
    void *(*ask)(const struct question *question); /* NULL with errno set */
    slurm_step_id_t id;
    int signal;
    job_desc_msg_t *change;
    void *answer;
    int error;
};
#define QUESTION(...) ((struct question){ __VA_ARGS__ })

static double patience = TPV_CONTROLLER_SECONDS;

double tpv_records_patience(double seconds)
{
    const double before = patience;

    patience = seconds;
    return before;
}

static void *ask_for_job(const struct question *question)
{
    job_info_msg_t *jobs = NULL;
#if SLURM_VERSION_NUMBER >= SLURM_VERSION_NUM(26, 5, 0)
    const slurm_step_id_t id = question->id;
#else
    const uint32_t id = question->id.job_id;
#endif

    return slurm_load_job(&jobs, id, SHOW_ALL | SHOW_DETAIL | SHOW_LOCAL) ? NULL : jobs;
}

static void *ask_for_steps(const struct question *question)
{
    job_step_info_response_msg_t *steps = NULL;
    slurm_step_id_t id = question->id;

#if SLURM_VERSION_NUMBER >= SLURM_VERSION_NUM(25, 11, 0)
    return slurm_get_job_steps(&id, &steps, SHOW_ALL | SHOW_LOCAL) ? NULL : steps;
#else
    return slurm_get_job_steps(0, id.job_id, id.step_id, &steps, SHOW_ALL | SHOW_LOCAL) ? NULL
                                                                                        : steps;
#endif
}

static void *ask_for_layout(const struct question *question)
{
    slurm_step_id_t id = question->id;

    return slurm_job_step_layout_get(&id);
}

static void *ask_for_partitions(const struct question *question)
{
    partition_info_msg_t *partitions = NULL;

    (void)question;
    return slurm_load_partitions(0, &partitions, SHOW_ALL | SHOW_LOCAL) ? NULL : partitions;
}

/* Its answer is any pointer but NULL. */
static void *ask_to_signal(const struct question *question)
{
    slurm_step_id_t id = question->id;
    static char sent;

#if SLURM_VERSION_NUMBER >= SLURM_VERSION_NUM(25, 11, 0)
    const int result = slurm_signal_job_step(&id, (uint32_t)question->signal);
#else
    const int result = slurm_signal_job_step(id.job_id, id.step_id, (uint32_t)question->signal);
#endif
    errno =
        question->signal == SIGCONT ? EAGAIN : ESLURM_ALREADY_DONE; /* no other may come twice */
    return result ? NULL : &sent;
}

static void *ask_to_change(const struct question *question)
{
    job_array_resp_msg_t *failures = NULL;
    static char changed;
    bool refused = slurm_update_job2(question->change, &failures) != SLURM_SUCCESS;

    for (uint32_t i = 0; failures && i < failures->job_array_count; i++)
        refused |= failures->error_code[i] != SLURM_SUCCESS;
    if (failures)
        slurm_free_job_array_resp(failures);
    errno = ESLURM_ACCESS_DENIED; /* none is asked for twice */
    return refused ? NULL : &changed;
}

static void *put(void *arg)
{
    struct question *question = arg;

    errno = 0;
    question->answer = question->ask(question);
    question->error = errno;
    return NULL;
}

static bool is_refusal(int error)
{
    return error == ESLURM_INVALID_JOB_ID || error == ESLURM_ALREADY_DONE ||
           error == ESLURM_ACCESS_DENIED || error == ESLURM_USER_ID_MISSING ||
           error == ESLURM_JOB_PENDING;
}

static bool ends_within_tick(pthread_t thread)
{
    struct timespec until;

    clock_gettime(CLOCK_REALTIME, &until);
    until.tv_nsec += (long)(TICK_SECONDS * 1e9);
    until.tv_sec += until.tv_nsec / 1000000000;
    until.tv_nsec %= 1000000000;
    return pthread_timedjoin_np(thread, NULL, &until) == 0;
}

/* The library's calls cannot be interrupted, so each has a thread that can be left behind. Ticks
 * are counted in place of the clock, which runs on in a suspended job. */
static void *inquire(struct question asked, unsigned job, unsigned step, struct tpv_error *err)
{
    struct question *question = malloc(sizeof *question);
    int ticks = (int)(patience / TICK_SECONDS), error = ENOMEM;
    const int quiet_until = ticks - (int)(TPV_QUIET_SECONDS / TICK_SECONDS);
    struct tpv_meter meter = { 0 };
    void *answer = NULL;

    while (question && ticks > 0) {
        sigset_t all, before;
        pthread_t thread;

        *question = asked;
        question->id = (slurm_step_id_t){ .job_id = job, .step_id = step, .step_het_comp = NO_VAL };
        sigfillset(&all);
        pthread_sigmask(SIG_SETMASK, &all, &before);
        error = pthread_create(&thread, NULL, put, question);
        pthread_sigmask(SIG_SETMASK, &before, NULL);
        if (error)
            break;

        bool ended;
        while (!(ended = ends_within_tick(thread)) && --ticks > 0 && !tpv_signal_caught())
            if (ticks < quiet_until)
                tpv_meter_tell(&meter, "waiting for slurmctld to answer");
        if (!ended) {
            pthread_detach(thread);
            question = NULL; /* the thread may yet write to it */
            error = ETIMEDOUT;
            break;
        }
        answer = question->answer;
        error = question->error;
        if (answer || is_refusal(error) || tpv_signal_caught())
            break;
        tpv_sleep(PAUSE_TICKS * TICK_SECONDS);
        ticks -= PAUSE_TICKS;
    }
    free(question);
    tpv_meter_clear(&meter);
    if (!answer)
        tpv_error_set_with(
            err, TPV_ID_SLURM_SILENT,
            "See whether slurmctld is up and answers, and whether the job still runs.",
            "Slurm did not describe the job: %s", slurm_strerror(error));
    return answer;
}

int tpv_job_record_load(struct tpv_job_record *job, unsigned id, struct tpv_error *err)
{
    job_info_msg_t *jobs = inquire(QUESTION(ask_for_job), id, NO_VAL, err);

    if (!jobs)
        return -1;

    /* One task of an array has the array's own id, and Slurm then lists them all. */
    for (const slurm_job_info_t *info = jobs->job_array;
         info < jobs->job_array + jobs->record_count; info++) {
        if (info->job_id != id)
            continue;
        tpv_job_record_clear(job);
        *job = (struct tpv_job_record){ jobs, info };
        if (info->array_job_id && info->array_task_id != NO_VAL)
            snprintf(job->name, sizeof job->name, "%u_%u", info->array_job_id, info->array_task_id);
        else
            snprintf(job->name, sizeof job->name, "%u", id);
        return 0;
    }
    slurm_free_job_info_msg(jobs);
    return tpv_fail_with(err, TPV_ID_SLURM_SILENT, "See whether the job still runs.",
                         "Slurm does not list job %u", id);
}

void tpv_job_record_clear(struct tpv_job_record *job)
{
    if (job->message)
        slurm_free_job_info_msg(job->message);
    *job = (struct tpv_job_record){ 0 };
}

bool tpv_job_lives(struct tpv_job_record *job, unsigned id)
{
    struct tpv_error ignored;

    return tpv_job_record_load(job, id, &ignored) == 0 &&
           (job->info->job_state & JOB_STATE_BASE) <= JOB_SUSPENDED &&
           !(job->info->job_state & JOB_COMPLETING);
}

bool tpv_job_is_paused(const slurm_job_info_t *job)
{
    return (job->job_state & JOB_STATE_BASE) == JOB_SUSPENDED || (job->job_state & JOB_STOPPED);
}

/* A node refuses SIGCONT, which is harmless, until it has forked the tasks. They then need a moment
 * to reach our hook. */
int tpv_step_signal(unsigned job, unsigned step, int signal, struct tpv_error *err)
{
    if (!inquire(QUESTION(ask_to_signal, .signal = SIGCONT), job, step, err))
        return -1;
    tpv_sleep(PAUSE_TICKS * TICK_SECONDS);
    return inquire(QUESTION(ask_to_signal, .signal = signal), job, step, err) ? 0 : -1;
}

/* What a question that has been left behind points to is left with it. */
int tpv_job_change(const struct tpv_job_record *job, const char *comment, const char *nodes)
{
    job_desc_msg_t *change = malloc(sizeof *change);
    struct tpv_error ignored;

    if (!change)
        return -1;
    slurm_init_job_desc_msg(change);
    change->job_id_str = strdup(job->name);
    change->comment = comment ? strdup(comment) : NULL;
    change->req_nodes = nodes ? strdup(nodes) : NULL;
    if (!inquire(QUESTION(ask_to_change, .change = change), job->info->job_id, NO_VAL, &ignored))
        return -1;
    free(change->job_id_str);
    free(change->comment);
    free(change->req_nodes);
    free(change);
    return 0;
}

job_step_info_response_msg_t *tpv_steps_load(unsigned job, struct tpv_error *err)
{
    return inquire(QUESTION(ask_for_steps), job, NO_VAL, err);
}

slurm_step_layout_t *tpv_layout_load(unsigned job, unsigned step, struct tpv_error *err)
{
    return inquire(QUESTION(ask_for_layout), job, step, err);
}

partition_info_msg_t *tpv_partitions_load(struct tpv_error *err)
{
    return inquire(QUESTION(ask_for_partitions), NO_VAL, NO_VAL, err);
}

bool tpv_job_asks_for_gpus(const slurm_job_info_t *job)
{
    return tpv_tres_gpus(job->tres_per_job) || tpv_tres_gpus(job->tres_per_node) ||
           tpv_tres_gpus(job->tres_per_socket) || tpv_tres_gpus(job->tres_per_task);
}
