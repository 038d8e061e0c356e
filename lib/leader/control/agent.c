#include "leader/control/agent.h"

#include "common/base/clock.h"
#include "common/base/oom.h"
#include "common/base/text.h"

#include <poll.h>
#include <string.h>

/* Freeing a large GPU's memory takes a moment; a process that needs longer is stuck. */
#define EXIT_SECONDS 10.0
#define OVERDUE_SECONDS 1.0

/* A process that waits for its plan has no context, and so ends at once. */
#define IDLE_EXIT_SECONDS 0.25

/* Under a lower limit on the job's memory, no process is started ahead. */
#define ROOMY_BYTES (16 * TPV_GIB)

/* All agents together send the hub a bounded number of pulses a second. */
static double pulse_interval(int job_size)
{
    return TPV_MAX(0.05, job_size / 8192.0);
}

double tpv_agent_heartbeat(int job_size)
{
    return TPV_MAX(0.5, pulse_interval(job_size));
}

void tpv_agent_open(struct tpv_agent *agent, const struct tpv_start *start, int job_size)
{
    *agent = (struct tpv_agent){ .start = *start, .job_size = job_size };
    tpv_wire_open(&agent->hub, -1);
    tpv_rank_process_start(&agent->child, start, (struct tpv_names){ 0 }, &agent->failure);
}

static void dismiss_next(struct tpv_agent *agent)
{
    struct tpv_gone gone;

    if (agent->next_order)
        tpv_rank_process_end(&agent->next, tpv_now() + IDLE_EXIT_SECONDS, &gone);
    json_decref(agent->next_order);
    agent->next_order = NULL;
}

/* The driver takes up to seconds to start in a process, and can do so during the retest before. */
static void start_next(struct tpv_agent *agent, json_t *order, struct tpv_names environment)
{
    const size_t limit = tpv_memory_limit(agent->start.settings.sysroot);
    struct tpv_error ignored; /* it is tried again when it is needed */

    if (agent->start.settings.backend == TPV_BACKEND_CUDA && (!limit || limit >= ROOMY_BYTES) &&
        tpv_rank_process_start(&agent->next, &agent->start, environment, &ignored) == 0)
        agent->next_order = json_incref(order);
}

/* One that has died meanwhile took part in no trial, and says nothing of this one. */
static bool adopt_next(struct tpv_agent *agent, const json_t *order)
{
    struct tpv_pulse pulse;

    if (!json_equal(order, agent->next_order))
        return false;
    tpv_rank_process_pulse(&agent->next, &pulse);
    if (agent->next.process.ended)
        return false;
    agent->child = agent->next;
    json_decref(agent->next_order);
    agent->next_order = NULL;
    return true;
}

void tpv_agent_close(struct tpv_agent *agent)
{
    const double limit = TPV_MIN(EXIT_SECONDS, agent->start.deadline - tpv_now());
    struct tpv_gone gone;

    dismiss_next(agent);
    tpv_rank_process_end(&agent->child, tpv_now() + TPV_MAX(limit, OVERDUE_SECONDS), &gone);
    tpv_wire_close(&agent->hub);
}

static void report_failure(struct tpv_agent *agent)
{
    struct tpv_gone gone;

    memset(&gone, 0, sizeof gone);
    gone.how = agent->failure;
    tpv_wire_put(&agent->hub, TPV_GONE, &gone, sizeof gone);
}

static void end_child(struct tpv_agent *agent, double seconds)
{
    struct tpv_gone gone;

    if (!agent->child.process.pid)
        return;
    tpv_rank_process_end(&agent->child, tpv_now() + seconds, &gone);
    if (agent->child.account.last_words[0])
        tpv_wire_put_json(&agent->hub, TPV_ACCOUNT,
                          tpv_nccl_account_to_json(&agent->child.account));
    tpv_wire_put(&agent->hub, TPV_GONE, &gone, sizeof gone);
}

static void respawn(struct tpv_agent *agent, json_t *order)
{
    struct tpv_pool pool = { 0 };
    struct tpv_reader reader = { &pool, .closed = true };
    struct tpv_spawn spawn = { 0 };

    if (agent->child.process.pid)
        return;
    tpv_spawn_from_json(&reader, order, &spawn);
    agent->sent = (struct tpv_pulse){ .starting = true }; /* as the hub now has it */
    agent->start.retest = spawn.retest;
    agent->start.settings.checks = spawn.checks;
    agent->start.gpu = spawn.gpu;

    int rc = 0;
    if (reader.failed || pool.exhausted)
        rc = tpv_fail_bug(&agent->failure, "the leader's order cannot be read: %s", reader.why);
    else if (!adopt_next(agent, order))
        rc = tpv_rank_process_start(&agent->child, &agent->start, spawn.environment,
                                    &agent->failure);
    dismiss_next(agent);
    if (rc < 0)
        report_failure(agent);
    else if (spawn.recurs)
        start_next(agent, order, spawn.environment);
    tpv_pool_free(&pool);
}

static void be_welcome(struct tpv_agent *agent, double seconds)
{
    agent->welcome = true;
    agent->start.deadline = tpv_now() + seconds;
    if (!agent->child.process.pid)
        report_failure(agent);
}

static void obey(struct tpv_agent *agent, const struct tpv_frame *frame)
{
    if (frame->type == TPV_PLAN || frame->type == TPV_MET) {
        tpv_wire_put(&agent->child.wire, frame->type, frame->data, frame->bytes);
        return;
    }

    json_t *order = tpv_frame_json(frame);
    double seconds;
    if (frame->type == TPV_WELCOME && json_unpack(order, "{s:F}", "seconds", &seconds) == 0)
        be_welcome(agent, seconds);
    else if (frame->type == TPV_SPAWN)
        respawn(agent, order);
    else if (frame->type == TPV_STOP && json_unpack(order, "{s:F!}", "seconds", &seconds) == 0)
        end_child(agent, seconds);
    else if (frame->type == TPV_VERDICT && !agent->verdict)
        agent->verdict = json_incref(order);
    json_decref(order);
}

static void relay_child(struct tpv_agent *agent)
{
    struct tpv_frame frame;
    size_t unread;

    do {
        unread = agent->child.wire.in.end - agent->child.wire.in.start;
        tpv_wire_pump(&agent->child.wire);
    } while (agent->child.wire.in.end - agent->child.wire.in.start > unread);
    while (tpv_wire_take(&agent->child.wire, &frame)) {
        agent->child.spoke = true;
        tpv_wire_put(&agent->hub, frame.type, frame.data, frame.bytes);
    }
    if (agent->child.wire.broken || agent->child.process.ended)
        end_child(agent, TPV_MIN(EXIT_SECONDS, agent->start.deadline - tpv_now()));
}

static void send_pulse(struct tpv_agent *agent)
{
    const double since = tpv_now() - agent->sent_at;
    struct tpv_pulse pulse;

    if (since < pulse_interval(agent->job_size))
        return;
    tpv_rank_process_pulse(&agent->child, &pulse);
    if (pulse.progress == agent->sent.progress && pulse.stopped == agent->sent.stopped &&
        pulse.starting == agent->sent.starting && since < tpv_agent_heartbeat(agent->job_size))
        return;
    tpv_wire_put(&agent->hub, TPV_PULSE, &pulse, sizeof pulse);
    agent->sent = pulse;
    agent->sent_at = tpv_now();
}

static void greet(struct tpv_agent *agent, const struct tpv_endpoint *hub)
{
    struct tpv_hello hello = { { hub->token[0], hub->token[1] },
                               TPV_PROTOCOL,
                               agent->start.job_rank };

    tpv_text_copy(hello.node, sizeof hello.node, agent->start.node);

    /* The leader's own agent is not on the network. */
    if (!tpv_net_address_of_socket(agent->hub.fd, hello.address))
        tpv_text_copy(hello.address, sizeof hello.address, hub->address);
    tpv_wire_put_json(&agent->hub, TPV_HELLO, tpv_hello_to_json(&hello));
}

json_t *tpv_agent_serve(struct tpv_agent *agent, int hub_fd, const struct tpv_endpoint *hub)
{
    tpv_wire_close(&agent->hub);
    tpv_wire_open(&agent->hub, hub_fd);
    greet(agent, hub);
    while (!agent->verdict && !agent->hub.broken &&
           tpv_now() < agent->start.deadline + OVERDUE_SECONDS) {
        struct pollfd watched[] = {
            { .fd = agent->hub.fd, .events = tpv_wire_events(&agent->hub) },
            { .fd = agent->welcome ? agent->child.wire.fd : -1,
              .events = tpv_wire_events(&agent->child.wire) },
        };
        struct tpv_frame frame;

        poll(watched, TPV_COUNT(watched), tpv_poll_ms(tpv_now() + pulse_interval(agent->job_size)));
        if (watched[1].revents || agent->child.process.ended)
            relay_child(agent);
        if (watched[0].revents)
            tpv_wire_pump(&agent->hub);
        while (tpv_wire_take(&agent->hub, &frame))
            obey(agent, &frame);
        if (agent->welcome)
            send_pulse(agent);
    }
    return agent->verdict;
}
