/* Sends verified data through each adapter: to itself, and along its rail. The leader judges it. */
#include "rank/checks/network/lanes.h"
#include "rank/checks/passive/passive.h"

static int report_unusable(const struct tpv_lanes *lanes, const struct tpv_adapter *adapter,
                           const struct tpv_error *why, struct tpv_error *err)
{
    const struct tpv_run *run = lanes->run;
    const struct tpv_port *port = &adapter->port;
    const bool unlisted = why->id == TPV_ID_UNSUPPORTED;

    if (why->id == TPV_ID_HOST_MEMORY)
        return tpv_fail_memory(err);
    if (unlisted && *run->settings->sysroot)
        tpv_result_note(lanes->res, "the adapters below the sysroot are not this machine's");
    else if (!tpv_needs_adapters(run->settings, run->nodes) || adapter->incidental)
        tpv_result_note(lanes->res, "%s was left out, since %s", port->device, why->message);
    else
        tpv_result_add(lanes->res,
                       TPV_FINDING(unlisted ? TPV_ID_RDMA_SETUP : why->id, .remedy = why->remedy,
                                   .scope = TPV_SCOPE_NODE, .adapters = TPV_ONE_NAME(port->device)),
                       "%s port %u cannot be used: %s", port->device, port->number, why->message);
    return 0;
}

static int open_lanes(struct tpv_lanes *lanes, const struct tpv_adapters *adapters,
                      struct tpv_error *err)
{
    struct tpv_error why;

    for (const struct tpv_adapter *a = adapters->each; a < adapters->each + adapters->count; a++) {
        if (a->port.efa) {
            tpv_result_note(lanes->res,
                            "EFA adapters cannot be tested, as they have no reliable connections");
        } else if (!lanes->count && tpv_verbs_load(&why) < 0) {
            tpv_result_note(lanes->res, "%s", why.message);
        } else if (tpv_lane_open(lanes, a, &why) < 0 && report_unusable(lanes, a, &why, err) < 0) {
            return -1;
        }
    }
    for (int i = 0; i < lanes->count && tpv_gpu_exists(&lanes->run->gpu); i++) {
        if (tpv_lane_add_gpu(lanes, &lanes->each[i], &why) == 0)
            continue;
        if (why.id == TPV_ID_UNSUPPORTED) {
            tpv_result_note(lanes->res, "not from the GPU's memory: %s", why.message);
        } else if (why.id == TPV_ID_RDMA_SETUP) {
            tpv_lane_refuse(lanes, &lanes->each[i], TPV_ROUTE_GPU, &why);
        } else {
            *err = why;
            return -1;
        }
    }
    return 0;
}

/* A lane whose GPU fails here takes the host's memory along its rail. */
static void send_in_loops(struct tpv_lanes *lanes, enum tpv_lane_memory memory, const bool *has_gpu)
{
    const enum tpv_route route = memory == TPV_IN_GPU ? TPV_ROUTE_GPU : TPV_ROUTE_HOST;

    for (int i = 0; i < lanes->count; i++) {
        struct tpv_port_lane *lane = &lanes->each[i];
        struct tpv_verbs_queue *queue;
        struct tpv_lane_end itself;
        struct tpv_error why;

        if (memory == TPV_IN_GPU && !has_gpu[i])
            continue;
        if (tpv_lane_offer(lanes, lane, memory, &queue, &itself, &why) < 0)
            tpv_lane_refuse(lanes, lane, TPV_ROUTE_HOST, &why);
        else
            tpv_lane_begin(lanes, lane, route, memory, queue, &itself);
    }
    tpv_lanes_transfer(lanes);
    for (int i = 0; memory == TPV_IN_GPU && i < lanes->count; i++)
        lanes->each[i].reaches_gpu =
            has_gpu[i] && lanes->each[i].transfer.end == TPV_TRANSFER_PASSED;
}

static bool saw_trouble(const struct tpv_lanes *lanes)
{
    const double percent = tpv_threshold(lanes->run->settings, TPV_THRESHOLD_RDMA);

    TPV_FOR (transfer, lanes->res->transfers)
        if (transfer->end != TPV_TRANSFER_PASSED || tpv_transfer_is_slow(transfer, percent))
            return true;
    return false;
}

/* After any trouble all goes once more, on fresh queues and with other neighbours. The meeting
 * that ends a turn also keeps each rank's buffers there until its neighbours are done. */
static int send_all(struct tpv_lanes *lanes, struct tpv_error *err)
{
    const struct tpv_team *team = &lanes->run->team;
    bool has_gpu[TPV_MAX_ADAPTERS] = { 0 };
    int64_t width = lanes->count;

    for (int i = 0; i < lanes->count; i++)
        has_gpu[i] = lanes->each[i].reaches_gpu;
    if (tpv_team_max(team, &width, 1, err) < 0)
        return -1;
    for (int turn = 0, again = width > 0; again && turn < 2; turn++) {
        send_in_loops(lanes, TPV_IN_HOST, has_gpu);
        send_in_loops(lanes, TPV_IN_GPU, has_gpu);
        if ((lanes->run->nodes > 1 &&
             tpv_lanes_send_round_ring(lanes, (int)width, turn, err) < 0) ||
            (again = tpv_team_any(team, saw_trouble(lanes), err)) < 0)
            return -1;
    }
    return 0;
}

/* Nothing can be sent through a port that is down. It is the passive check's, where that runs. */
static int judge_ports(struct tpv_run *run, struct tpv_result *res, struct tpv_error *err)
{
    const struct tpv_port_use use = tpv_port_use(run->settings, run->nccl, run->nodes);
    struct tpv_judge judge = tpv_judge_for(run, res, TPV_SCOPE_NODE);
    struct tpv_ports *ports = malloc(sizeof *ports);

    if (!ports)
        return tpv_fail_memory(err);
    tpv_ports_collect(run->settings->sysroot, ports);
    tpv_ports_count(run->settings->sysroot, ports);
    tpv_judge_ports(&judge, &use, ports);
    free(ports);
    return 0;
}

static int run(struct tpv_run *run, struct tpv_result *res, struct tpv_error *err)
{
    const struct tpv_adapters *adapters;

    if (tpv_run_adapters(run, &adapters, err) < 0 ||
        (adapters->port_down && !(run->checks & TPV_CHECK_BIT(tpv_check_index_infiniband)) &&
         judge_ports(run, res, err) < 0))
        return -1;
    if (!adapters->any) {
        tpv_result_note(res, tpv_nccl_avoids_rdma(run->nccl) ? "the job has turned RDMA off"
                                                             : "no RDMA adapter");
        return 0;
    }

    struct tpv_lanes *lanes = calloc(1, sizeof *lanes);
    if (!lanes)
        return tpv_fail_memory(err);
    lanes->run = run;
    lanes->res = res;

    const int rc = open_lanes(lanes, adapters, err) < 0 ? -1 : send_all(lanes, err);
    res->cases += (unsigned)res->transfers.count;
    tpv_result_metric(res, TPV_TESTED_PORTS, lanes->count, TPV_FOLD_SUM);
    tpv_lanes_close(lanes);
    free(lanes);
    return rc;
}

const struct tpv_check tpv_check_rdma = { .run = run };
