#include "tests/support/harness.h"

#include "common/base/clock.h"
#include "common/net/tcp.h"
#include "rank/checks/run_private.h"
#include "rank/comm/faults.h"
#include "tests/support/expect.h"
#include "tests/support/threads.h"

#define DEFAULT_SECONDS 120

struct job {
    const struct harness *harness;
    const struct tpv_check *check;
    struct tpv_settings settings;
    struct tpv_faults faults;
    struct tpv_result *results;
    double deadline;
};

static int run_check(const struct job *job, struct tpv_run *run, struct tpv_error *err)
{
    struct tpv_result *res = &job->results[run->rank];
    const struct tpv_check *check = job->check;

    run->gpu_index = run->node_team.rank;
    tpv_faults_weaken(&job->faults, run->team.seats[run->rank], run->dev);
    if (job->harness->prepare)
        job->harness->prepare(run, job->harness->arg);
    if (check->scratch && tpv_run_reserve(run, check->scratch(run), err) < 0 &&
        err->verdict != TPV_UNTESTED)
        return -1;
    if (tpv_run_check(run, check, res, err) < 0 ||
        (check->finish && check->finish(run, res, err) < 0))
        return -1;
    return tpv_team_barrier(&run->team, err);
}

static int rank_body(const struct tpv_team *team, void *arg, struct tpv_error *err)
{
    const struct job *job = arg;
    struct tpv_run run = {
        .settings = &job->settings,
        .job_size = team->size,
        .node = "test",
        .address = TPV_LOOPBACK,
        .started = tpv_now(),
        .deadline = job->deadline,
        .transport = &tpv_transport_host,
        .faults = &job->faults,
    };
    int rc = -1;

    if (tpv_team_open(&run.team, team->link, team->seats, team->size, team->rank, err) == 0 &&
        tpv_run_open(&run, NULL, 0, err) == 0 &&
        tpv_device_open(TPV_BACKEND_HOST, 0, job->deadline, &run.dev, err) == 0)
        rc = run_check(job, &run, err);
    tpv_run_close(&run);
    return rc;
}

int harness_run(const struct harness *harness, const struct tpv_check *check,
                struct tpv_result *results, struct tpv_error *err)
{
    const double seconds = harness->settings.timeout;
    struct job job = {
        .harness = harness,
        .check = check,
        .settings = harness->settings,
        .results = results,
        .deadline = tpv_now() + (seconds > 0 ? seconds : DEFAULT_SECONDS),
    };

    job.settings.backend = TPV_BACKEND_HOST;
    tpv_faults_plant(&job.faults, &job.settings, NULL, false);
    for (int r = 0; r < harness->ranks; r++)
        tpv_result_init(&results[r], -1, &job.settings.waivers);

    const int rc =
        tpv_threads_run(harness->ranks, harness->per_node, job.deadline, rank_body, &job, err);
    for (int r = 0; r < harness->ranks; r++) {
        results[r].waivers = NULL;
        TPV_FOR (finding, results[r].findings)
            note_provoked(finding->id, finding->verdict);
    }
    return rc;
}
