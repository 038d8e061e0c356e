/* tpv_validate: works out this process's part, and plays it. */
#include "leader/run/session.h"

#include "common/base/clock.h"
#include "common/base/node_name.h"
#include "common/base/path.h"
#include "common/base/random.h"
#include "common/base/text.h"
#include "common/config/time_limits.h"
#include "leader/control/container.h"
#include "leader/report/build.h"

#include <stdlib.h>
#include <string.h>

/* Short enough to type, and exact in every reader of JSON. */
#define SEED_MASK 0xffffffffffULL

#define HOST_RANKS 2
#define USUAL_NODE_GPUS 8

static int ranks_listed_in(const char *variable)
{
    const size_t count = tpv_text_entries(getenv(variable));

    return (int)TPV_MIN(count, TPV_MAX_LOCAL_RANKS);
}

/* With GPUs, more follow once the first has seen how many there are. */
static int local_ranks(const struct tpv_settings *settings)
{
    const bool host = settings->backend == TPV_BACKEND_HOST;
    int count = settings->ranks;

    if (settings->prolog && ranks_listed_in("SLURM_JOB_GPUS") && (host || !count))
        count = ranks_listed_in("SLURM_JOB_GPUS");
    if (!count && settings->prolog && host)
        count = ranks_listed_in("CUDA_VISIBLE_DEVICES");
    if (!count)
        count = host ? HOST_RANKS : 1;
    return count;
}

static void set_limits(struct tpv_session *session)
{
    const struct tpv_settings *settings = &session->start.settings;
    const bool counted_later = !session->launcher && !settings->ranks && session->size == 1;

    session->limits = tpv_time_limits(settings, counted_later ? USUAL_NODE_GPUS : session->size);
    session->start.deadline =
        session->start.started + (settings->cut_off > 0
                                      ? TPV_MIN(settings->cut_off, session->limits.timeout)
                                      : session->limits.timeout);
}

static double arrival_limit(const struct tpv_session *session)
{
    return session->start.started + TPV_MIN(session->limits.timeout / 3, 20 + 0.01 * session->size);
}

static int join(struct tpv_session *session, struct tpv_error *err)
{
    struct tpv_place place;

    if (session->launcher->join(&place, arrival_limit(session), err) < 0)
        return -1;
    session->size = place.size;
    session->start.job_rank = place.rank;
    session->start.local_rank = place.local_rank;
    set_limits(session);
    return 0;
}

static bool is_zero(const char *variable)
{
    const char *value = getenv(variable);

    return !value || strcmp(value, "0") == 0;
}

/* -1 refuses the options. */
static int take_part(struct tpv_session *session, struct tpv_error *err)
{
    struct tpv_settings *settings = &session->start.settings;

    if (!settings->has_seed && tpv_random(&settings->seed, sizeof settings->seed, err) < 0)
        return -1;
    settings->seed &= settings->has_seed ? UINT64_MAX : SEED_MASK;
    session->size = session->launcher ? 1 : local_ranks(settings);
    set_limits(session);

    const bool joined = !session->launcher || join(session, err) == 0;
    session->report = tpv_report_new(
        settings, session->launcher ? session->launcher->name : "local", session->size);
    if (!session->report)
        return tpv_fail_memory(err);
    session->report->leader = joined ? session->start.job_rank == 0
                                     : is_zero(getenv("PMIX_RANK") ? "PMIX_RANK" : "SLURM_PROCID");
    session->report->node_leader =
        joined ? session->start.local_rank == 0 : is_zero("SLURM_LOCALID");
    if (!joined) {
        tpv_session_blame(session, err);
        tpv_session_seal(session);
        return 0;
    }

    session->arrival_by = arrival_limit(session);
    if (session->launcher && tpv_session_suits(settings, session->size, err) < 0)
        return -1;
    return session->report->leader ? tpv_lead(session, err) : tpv_follow(session, err);
}

static const struct tpv_launcher *launcher_of(const tpv_config *config)
{
    if (tpv_config_bootstrap(config))
        return tpv_launcher_of_caller(tpv_config_bootstrap(config));
    return getenv("PMIX_NAMESPACE") && getenv("PMIX_RANK") ? &tpv_launcher_pmix : NULL;
}

/* A container may take minutes to start, and on each node a different time. So the timeout begins
 * afterwards. The time that Slurm leaves for a prolog does not. */
static void enter_container(struct tpv_session *session, struct tpv_container *container)
{
    struct tpv_settings *settings = &session->start.settings;
    const struct tpv_progress *caller = &session->progress;
    const double began = tpv_now();
    double seconds = caller->container_seconds > 0 ? caller->container_seconds : settings->timeout;

    if (settings->cut_off > 0)
        seconds = TPV_MIN(seconds, settings->cut_off / 2);
    if (settings->soft_limit > 0)
        seconds = TPV_MIN(seconds, settings->soft_limit / 2);
    if (caller->container)
        caller->container(caller->container_arg, 0);
    settings->in_container = true;
    tpv_container_open(container, &session->start, !session->launcher, began + seconds);
    if (caller->container)
        caller->container(caller->container_arg, 1);

    const double taken = TPV_MIN(tpv_now() - began, seconds);
    settings->cut_off -= settings->cut_off > 0 ? taken : 0;
    settings->soft_limit -= settings->soft_limit > 0 ? taken : 0;
}

static void prepare_files(struct tpv_session *session)
{
    struct tpv_settings *settings = &session->start.settings;

    tpv_path_expand(settings->report, sizeof settings->report);
    tpv_path_expand(settings->baseline, sizeof settings->baseline);
    tpv_memory_recall(&session->memory, session->start.node, settings);
}

tpv_report *tpv_validate(tpv_config *config)
{
    struct tpv_session *session = calloc(1, sizeof *session);
    struct tpv_container container = { .connection = -1 };
    struct tpv_report *report = NULL;
    struct tpv_error err;

    if (!session) {
        (void)tpv_fail_memory(&err);
        tpv_config_refuse(config, &err);
    } else if (tpv_config_settle(config, &session->start.settings) == 0) {
        tpv_clock_skip_pauses();
        session->launcher = session->start.settings.prolog ? NULL : launcher_of(config);
        session->progress = tpv_config_progress(config);
        tpv_node_own_name(session->start.node, sizeof session->start.node);
        tpv_text_clean(session->start.node);
        prepare_files(session);
        if (tpv_container_wanted(&session->start.settings))
            enter_container(session, &container);
        session->start.started = tpv_now();
        if (take_part(session, &err) == 0) {
            report = session->report;
            tpv_memory_keep(&session->memory, report, &session->start.settings); /* a follower's */
        } else {
            if (session->launcher)
                session->launcher->leave();
            tpv_config_refuse(config, &err);
            tpv_report_free(session->report);
        }
        tpv_container_close(&container);
        tpv_memory_clear(&session->memory);
        tpv_pool_free(&session->baseline.pool);
        tpv_clock_count_pauses();
    }
    free(session);
    return report;
}
