/* tpv-rank: the process of one rank, for one trial. Only its agent starts it. */
#include "common/base/clock.h"
#include "common/base/notices.h"
#include "common/net/meeting.h"
#include "common/net/plan.h"
#include "common/net/wire.h"
#include "rank/checks/run_private.h"
#include "rank/comm/faults.h"
#include "rank/comm/nccl_setup.h"
#include "rank/launch_facts.h"
#include "rank/runner.h"
#include "rank/startup.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <unistd.h>

struct rank {
    struct tpv_team_link link;
    struct tpv_wire wire;
    struct tpv_start start;
    struct tpv_startup startup;
    struct tpv_plan plan;
    struct tpv_faults faults;
    struct tpv_run run;
};

static int await(struct rank *rank, enum tpv_message type, struct tpv_frame *frame,
                 struct tpv_error *err)
{
    if (!tpv_wire_await(&rank->wire, frame, rank->start.deadline))
        return tpv_fail(err, TPV_ID_ERROR, "the other ranks did not arrive in time");
    return frame->type == type ? 0 : tpv_fail_bug(err, "the leader answered out of turn");
}

static int meet(struct tpv_team_link *link, const struct tpv_meeting_call *call, const void *mine,
                void *result, struct tpv_error *err)
{
    struct rank *rank = (struct rank *)link;
    struct tpv_frame frame;

    tpv_wire_put_parts(&rank->wire, TPV_MEET, call, sizeof *call, mine, tpv_meeting_share(call));
    if (await(rank, TPV_MET, &frame, err) < 0)
        return -1;
    if (frame.bytes > 0 && !tpv_frame_struct(&frame, result, tpv_meeting_result(call)))
        return tpv_fail_bug(err, "the leader's answer is too short");
    return 0;
}

static void say(struct rank *rank, enum tpv_message type, json_t *consumed)
{
    tpv_wire_put_json(&rank->wire, type, consumed);
    tpv_wire_flush(&rank->wire, rank->start.deadline);
}

static void deliver(void *rank, const struct tpv_result *result)
{
    say(rank, TPV_RESULT, tpv_result_to_json(result));
}

static int open_teams(struct rank *rank, const unsigned char *lists, struct tpv_error *err)
{
    const struct tpv_plan *plan = &rank->plan;
    const size_t card_bytes = (size_t)plan->card_size * sizeof(int32_t);
    struct tpv_seat *seats = calloc((size_t)plan->size, sizeof *seats);
    int32_t *card = malloc(card_bytes);
    int rc = seats && card ? 0 : tpv_fail_memory(err);

    if (rc == 0) {
        memcpy(card, lists, card_bytes);
        tpv_seats_unpack(lists + card_bytes, plan->seat_runs, seats, plan->size);
        rc = tpv_team_open(&rank->run.team, &rank->link, seats, plan->size, plan->rank, err);
    }
    if (rc == 0)
        rc = tpv_run_open(&rank->run, card, plan->card_size, err);
    free(seats);
    free(card);
    return rc;
}

static void follow_plan(struct rank *rank)
{
    const struct tpv_plan *plan = &rank->plan;
    struct tpv_settings *settings = &rank->start.settings;

    settings->checks = plan->checks;
    settings->seed = plan->seed;
    settings->duration = plan->duration;
    settings->level = (enum tpv_level)plan->level;
    settings->pairs = (enum tpv_pairing)plan->pairs;
    settings->expect_busbw = plan->expect_busbw;
    settings->tp = plan->tp;
    settings->pp = plan->pp;
    rank->start.deadline = tpv_now() + plan->seconds;
    rank->run = (struct tpv_run){
        .settings = settings,
        .job_size = plan->job_size,
        .retest = rank->start.retest,
        .retest_of_speed = rank->start.retest && tpv_facts_look_is_for_speed(),
        .any_shared = plan->any_shared,
        .short_of_cpus = plan->short_of_cpus,
        .node = rank->start.node,
        .address = plan->address,
        .gpu = rank->startup.facts.gpu,
        .gpu_index = rank->start.local_rank,
        .started = rank->start.started,
        .deadline = rank->start.deadline,
        .transport =
            settings->backend == TPV_BACKEND_HOST ? &tpv_transport_host : &tpv_transport_nccl,
        .faults = &rank->faults,
    };
    tpv_faults_plant(&rank->faults, settings, plan->drill_nodes, rank->start.retest);
    if (settings->backend == TPV_BACKEND_HOST)
        return;
    tpv_nccl_take_over(TPV_LOG_FD, settings->verbose);
    if (plan->crowded)
        tpv_nccl_share_gpu(rank->start.job_rank, plan->one_host);
}

/* Of the ranks of a node that may be compared with others, that with its first GPU. */
static bool speaks_for_node(const struct rank *rank)
{
    const struct tpv_start *start = &rank->start;

    return start->settings.backend == TPV_BACKEND_CUDA && !start->settings.prolog &&
           !start->retest && start->local_rank % TPV_MAX(rank->startup.facts.visible, 1) == 0;
}

static int take_part(struct rank *rank, struct tpv_error *err)
{
    struct tpv_plan *plan = &rank->plan;
    struct tpv_frame frame;

    tpv_trace_step("starting");
    tpv_rank_start_up(&rank->start, &rank->startup);
    if (speaks_for_node(rank))
        tpv_facts_add_ports(&rank->start.settings, &rank->startup.pool, &rank->startup.facts);
    say(rank, TPV_FACTS, tpv_facts_to_json(&rank->startup.facts));
    if (await(rank, TPV_PLAN, &frame, err) < 0)
        return -1;
    if (!tpv_frame_struct(&frame, plan, sizeof *plan) ||
        frame.bytes != sizeof *plan + (size_t)plan->card_size * sizeof(int32_t) +
                           (size_t)plan->seat_runs * sizeof(struct tpv_seat_run))
        return tpv_fail_bug(err, "the leader's plan is malformed");
    follow_plan(rank);
    if (open_teams(rank, frame.data + sizeof *plan, err) < 0)
        return -1;
    return tpv_runner_run(&rank->run, rank->startup.ordinal, deliver, rank, err);
}

static struct tpv_shared_page *map_page(void)
{
    struct tpv_shared_page *page = MAP_FAILED;
    struct stat about;

    if (fstat(TPV_PAGE_FD, &about) == 0 && about.st_size == sizeof *page)
        page = mmap(NULL, sizeof *page, PROT_READ | PROT_WRITE, MAP_SHARED, TPV_PAGE_FD, 0);
    close(TPV_PAGE_FD);
    return page != MAP_FAILED && page->protocol == TPV_PROTOCOL ? page : NULL;
}

static void settle_in(int job_rank)
{
    char name[16];

    prctl(PR_SET_PDEATHSIG, SIGKILL);
    snprintf(name, sizeof name, "tpv-rank-%d", job_rank);
    prctl(PR_SET_NAME, name);
    fcntl(TPV_SOCKET_FD, F_SETFD, FD_CLOEXEC);
    fcntl(TPV_LOG_FD, F_SETFD, FD_CLOEXEC);

    /* A rank has one stream. The driver's default of eight hardware queues, for the context and
     * again for NCCL, would be a quarter of a quick run to create and destroy. */
    setenv("CUDA_DEVICE_MAX_CONNECTIONS", "1", 0);

    /* Libraries print their logs on standard output, which belongs to the report. */
    if (dup2(STDERR_FILENO, STDOUT_FILENO) < 0)
        dup2(STDIN_FILENO, STDOUT_FILENO);
}

int main(int argc, char **argv)
{
    static struct rank rank = { .link.meet = meet };

    /* tpv-enter asks whether this can start on an image's C library. */
    if (argc == 2 && strcmp(argv[1], "--probe") == 0)
        return EXIT_SUCCESS;

    struct tpv_shared_page *page = map_page();
    struct tpv_error err;

    if (!page) {
        fputs("tpv-rank is started by the libtpvalidate of its own release; run tp-validate.\n",
              stderr);
        return TPV_EXIT_USAGE;
    }
    tpv_notices_ignore(NULL);
    tpv_clock_set(page->now);
    tpv_clock_skip_pauses();
    rank.start = page->start;
    settle_in(rank.start.job_rank);
    tpv_trace_attach(&page->trace);
    tpv_wire_open(&rank.wire, TPV_SOCKET_FD);

    if (take_part(&rank, &err) < 0) {
        say(&rank, TPV_DONE, tpv_error_to_json(&err));
        _exit(EXIT_FAILURE);
    }
    say(&rank, TPV_DONE, json_object());

    /* The driver reclaims a whole process faster than NCCL takes its communicators apart. */
    if (rank.start.settings.backend == TPV_BACKEND_CUDA) {
        fflush(NULL);
        _exit(EXIT_SUCCESS);
    }
    tpv_run_close(&rank.run);
    tpv_pool_free(&rank.startup.pool);
    tpv_clock_count_pauses();
    return EXIT_SUCCESS;
}
