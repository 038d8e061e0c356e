/* scale RANKS: the CPU time and peak memory of the real leader, in a quick run of simulated ranks.
 */
#include "bench/crowd.h"
#include "common/base/clock.h"
#include "leader/control/local_agents.h"
#include "tpvalidate.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#define USAGE "usage: bench/scale RANKS, a multiple of 8 below the hard limit of ulimit -n\n"

static int ranks, crowd_pipe[2];

/* In place of the leader's own agent and rank: rank 0 is one of the crowd. */
int tpv_local_agents_grow(struct tpv_local_agents *agents, int size, struct tpv_hub *hub,
                          const struct tpv_start *start, int job_size, struct tpv_error *err)
{
    (void)agents, (void)size, (void)start, (void)job_size;
    if (write(crowd_pipe[1], &hub->endpoint, sizeof hub->endpoint) < 0)
        return tpv_fail_bug(err, "the crowd has gone");
    return 0;
}

void tpv_local_agents_join(struct tpv_local_agents *agents)
{
    (void)agents;
}

static _Noreturn void be_crowd(void)
{
    struct tpv_endpoint leader;
    struct tpv_error err = { .message = "the leader has gone" };
    struct rlimit files;

    close(crowd_pipe[1]);
    getrlimit(RLIMIT_NOFILE, &files);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){ files.rlim_max, files.rlim_max });
    if (read(crowd_pipe[0], &leader, sizeof leader) == sizeof leader &&
        crowd_play(&leader, ranks, &err) == 0)
        _exit(EXIT_SUCCESS);
    fprintf(stderr, "bench/scale: %s\n", err.message);
    _exit(EXIT_FAILURE);
}

static const char *node_of(void *arg, int rank)
{
    (void)arg;
    return crowd_node_of(rank);
}

static int publish(void *arg, const char *line)
{
    (void)arg, (void)line;
    return 0;
}

static double seconds_of(struct timeval time)
{
    return (double)time.tv_sec + 1e-6 * (double)time.tv_usec;
}

static bool lead(void)
{
    static const char *const options[] = { "--level=quick", "--interface=lo", "--timeout=600" };
    const tpv_bootstrap bootstrap = { "bench", 0, ranks, .node_of = node_of, .publish = publish };
    const double began = tpv_now();
    tpv_config *config = tpv_config_new();
    struct rusage usage;

    tpv_config_parse(config, TPV_COUNT(options), options);
    tpv_config_set_bootstrap(config, &bootstrap);

    tpv_report *report = tpv_validate(config);
    const bool passed = report && strcmp(tpv_report_verdict(report), "pass") == 0;
    getrusage(RUSAGE_SELF, &usage);

    const double cpu = seconds_of(usage.ru_utime) + seconds_of(usage.ru_stime);
    if (passed)
        printf("%6d ranks: %6.2f s, %6.2f s of CPU and %4ld MiB; for each rank %4.0f us and %4.1f "
               "KiB\n",
               ranks, tpv_now() - began, cpu, usage.ru_maxrss / 1024, 1e6 * cpu / ranks,
               (double)usage.ru_maxrss / ranks);
    else
        fprintf(stderr, "bench/scale: %s\n",
                report ? tpv_report_finding(report, 0, "message") : tpv_config_error(config));
    tpv_report_free(report);
    tpv_config_free(config);
    return passed;
}

int main(int argc, char **argv)
{
    int status = -1;

    ranks = argc == 2 ? (int)strtol(argv[1], NULL, 10) : 0;
    if (ranks <= CROWD_NODE_RANKS || ranks % CROWD_NODE_RANKS || pipe(crowd_pipe) < 0) {
        fputs(USAGE, stderr);
        return TPV_EXIT_USAGE;
    }
    if (fork() == 0)
        be_crowd();

    const bool passed = lead();
    close(crowd_pipe[1]);
    wait(&status);
    return !passed || status != 0;
}
