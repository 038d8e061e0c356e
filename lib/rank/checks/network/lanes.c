/* A message is written to the other end, read back into the host's memory, and compared there. So
 * it crosses the path both ways, the other end need do nothing, and no write to a GPU can still be
 * under way. Each message starts at another place in the source, so stale data never matches. */
#include "rank/checks/network/lanes.h"

#include "common/base/clock.h"
#include "common/base/text.h"
#include "common/base/trace.h"
#include "common/model/expected.h"
#include "rank/health/host.h"

#include <arpa/inet.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define LARGEST (4 * TPV_MIB)
#define LARGEST_IN_SOFTWARE (128 * TPV_KIB)
#define PAGE (64 * TPV_KIB) /* the largest that hosts have */
#define SHIFT (4 * TPV_KIB)
#define SLACK (64 * SHIFT)

#define COPIES 3
#define TIMINGS 2

/* Longer than the adapter's own retries take. */
#define STALL_SECONDS 3.0

/* The first four are one packet at some MTU, so the first that is lost tells the path's. */
static const size_t small_sizes[] = { 61, 1024, 2048, 4096, 65543 };

/* Two turns, each with two loops and a transfer out and in. */
_Static_assert((size_t)2 * 4 * ((COPIES * TIMINGS + 1) * LARGEST + TPV_MIB) <= 256 * TPV_MIB,
               "an adapter moves at most 256 MiB");

static size_t source_bytes(const struct tpv_port_lane *lane)
{
    return lane->largest + SLACK;
}

static struct tpv_verbs_region at(struct tpv_verbs_region region, size_t offset)
{
    region.address += offset;
    return region;
}

static void name_addressing(struct tpv_port_lane *lane)
{
    const struct tpv_port *port = &lane->adapter->port;
    struct in6_addr gid;

    memcpy(&gid, tpv_verbs_address_of(lane->port)->gid, sizeof gid);
    if (port->infiniband) /* the top bit only tells full members from limited ones */
        snprintf(lane->addressing, sizeof lane->addressing, "InfiniBand, partition 0x%04lx",
                 strtoul(port->pkey, NULL, 16) & 0x7fff);
    else
        snprintf(lane->addressing, sizeof lane->addressing, "%s%s%s",
                 IN6_IS_ADDR_V4MAPPED(&gid)    ? "IPv4"
                 : IN6_IS_ADDR_LINKLOCAL(&gid) ? "link-local"
                                               : "IPv6",
                 *port->gid_type ? ", " : "", port->gid_type);
}

static void close_lane(struct tpv_port_lane *lane)
{
    tpv_verbs_close(lane->port);
    free(lane->host);
}

int tpv_lane_open(struct tpv_lanes *lanes, const struct tpv_adapter *adapter, struct tpv_error *err)
{
    const struct tpv_run *run = lanes->run;
    const struct tpv_verbs_choice choice = {
        adapter->port.device,
        (int)adapter->port.number,
        adapter->port.gid_index,
        (int)tpv_nccl_number(run->nccl, "NCCL_IB_PKEY", 0),
        (int)TPV_MAX(tpv_nccl_number(run->nccl, "NCCL_IB_SL", 0), 0),
        (int)TPV_MAX(tpv_nccl_number(run->nccl, "NCCL_IB_TC", 0), 0),
    };
    struct tpv_port_lane *lane = &lanes->each[lanes->count];

    *lane = (struct tpv_port_lane){ adapter,
                                    .largest = *adapter->port.pci ? LARGEST : LARGEST_IN_SOFTWARE };

    const size_t bytes = source_bytes(lane) + 2 * lane->largest;
    if (tpv_verbs_open(&choice, &lane->port, err) < 0)
        return -1;
    if (!(lane->host = aligned_alloc(PAGE, bytes))) {
        close_lane(lane);
        return tpv_fail_memory(err);
    }
    if (tpv_verbs_register(lane->port, lane->host, bytes, -1, &lane->regions[TPV_IN_HOST], err) <
        0) {
        close_lane(lane);
        return -1;
    }

    const uint32_t stream =
        (uint32_t)(run->team.seats[run->rank].job_rank * TPV_MAX_ADAPTERS + lanes->count++);
    for (size_t i = 0; i < source_bytes(lane) / sizeof(uint64_t); i++)
        ((uint64_t *)lane->host)[i] = tpv_hash(run->seed, stream, i);
    name_addressing(lane);
    return 0;
}

/* Like NCCL, it takes dma-buf where the driver, the kernel and the library all have that. */
static int register_gpu(const struct tpv_run *run, struct tpv_port_lane *lane, void *memory,
                        size_t bytes, struct tpv_error *err)
{
    struct tpv_verbs_region *region = &lane->regions[TPV_IN_GPU];
    const int fd = run->dev->dma_buf && tpv_nccl_number(run->nccl, "NCCL_DMABUF_ENABLE", 1)
                       ? tpv_device_dma_buf(run->dev, memory, bytes, err)
                       : -1;

    if (fd >= 0) {
        const int rc = tpv_verbs_register(lane->port, memory, bytes, fd, region, err);

        close(fd);
        if (rc == 0 || err->id != TPV_ID_UNSUPPORTED)
            return rc;
    }
    if (!tpv_has_peer_memory(run->settings->sysroot))
        return tpv_fail(err, TPV_ID_UNSUPPORTED,
                        "there is neither dma-buf nor a peer-memory module");
    return tpv_verbs_register(lane->port, memory, bytes, -1, region, err);
}

/* Freeing would wait for NCCL's start, so the memory is left to the process's exit. */
int tpv_lane_add_gpu(struct tpv_lanes *lanes, struct tpv_port_lane *lane, struct tpv_error *err)
{
    const struct tpv_run *run = lanes->run;
    const enum tpv_distance level =
        tpv_distance_named(tpv_nccl_value(run->nccl, "NCCL_NET_GDR_LEVEL"));
    const size_t bytes = source_bytes(lane) + lane->largest;
    char *memory;

    if (lane->adapter->distance == TPV_PATH_UNKNOWN ||
        lane->adapter->distance > (level == TPV_PATH_UNKNOWN ? TPV_PATH_PXB : level))
        return tpv_fail(err, TPV_ID_UNSUPPORTED, "adapter and GPU are not known to be near enough");
    if (tpv_device_alloc(run->dev, bytes + PAGE, (void **)&memory, err) < 0)
        return tpv_fail(err, TPV_ID_UNSUPPORTED, "too little of it is free");
    memory += -(uintptr_t)memory % PAGE;
    if (tpv_device_write(run->dev, memory, lane->host, source_bytes(lane), err) < 0 ||
        register_gpu(run, lane, memory, bytes, err) < 0)
        return -1;
    lane->reaches_gpu = true;
    return 0;
}

void tpv_lanes_close(struct tpv_lanes *lanes)
{
    while (lanes->count > 0)
        close_lane(&lanes->each[--lanes->count]);
}

static struct tpv_lane_end end_of(const struct tpv_lanes *lanes, const struct tpv_port_lane *lane)
{
    struct tpv_lane_end end = {
        .port = (int)lane->adapter->port.number,
        .job_rank = lanes->run->team.seats[lanes->run->rank].job_rank,
        .infiniband = lane->adapter->port.infiniband,
        .peak_gbps = lane->adapter->peak_gbps,
    };

    tpv_text_copy(end.adapter, sizeof end.adapter, lane->adapter->port.device);
    return end;
}

int tpv_lane_offer(const struct tpv_lanes *lanes, struct tpv_port_lane *lane,
                   enum tpv_lane_memory memory, struct tpv_verbs_queue **queue,
                   struct tpv_lane_end *out, struct tpv_error *err)
{
    struct tpv_lane_end end = end_of(lanes, lane);

    if (tpv_verbs_queue_new(lane->port, queue, &end.address, err) < 0)
        return -1;
    end.target = at(lane->regions[memory], source_bytes(lane));
    end.room = (uint32_t)lane->largest;
    *out = end;
    return 0;
}

static void set_out(struct tpv_port_lane *lane, enum tpv_route route,
                    const struct tpv_lane_end *other)
{
    const struct tpv_adapter *adapter = lane->adapter;

    lane->other = *other;
    lane->transfer = (struct tpv_transfer){
        .adapter = adapter->port.device,
        .port = (int)adapter->port.number,
        .board = adapter->port.board,
        .addressing = lane->addressing,
        .mtu = tpv_verbs_address_of(lane->port)->mtu,
        .incidental = adapter->incidental,
        .route = route,
        .peer = other->job_rank,
        .peer_adapter = lane->other.adapter,
        .peer_port = other->port,
    };
}

static void finish(struct tpv_lanes *lanes, struct tpv_port_lane *lane, enum tpv_transfer_end end)
{
    lane->transfer.end = end;
    lane->transfer.why = end == TPV_TRANSFER_PASSED ? "" : lane->error.message;
    lane->queue = NULL;
    tpv_transfers_add(&lanes->res->pool, &lanes->res->transfers, lane->transfer);
}

void tpv_lane_begin(struct tpv_lanes *lanes, struct tpv_port_lane *lane, enum tpv_route route,
                    enum tpv_lane_memory memory, struct tpv_verbs_queue *queue,
                    const struct tpv_lane_end *other)
{
    set_out(lane, route, other);
    lane->memory = memory;
    lane->queue = queue;
    if (tpv_verbs_connect(queue, &other->address, &lane->error) < 0)
        finish(lanes, lane,
               lane->error.id == TPV_ID_RDMA_FAILURE ? TPV_TRANSFER_STALLED : TPV_TRANSFER_REFUSED);
}

void tpv_lane_refuse(struct tpv_lanes *lanes, struct tpv_port_lane *lane, enum tpv_route route,
                     const struct tpv_error *why)
{
    const struct tpv_lane_end itself = end_of(lanes, lane);

    set_out(lane, route, &itself);
    lane->error = *why;
    finish(lanes, lane, TPV_TRANSFER_REFUSED);
}

#define FOR_BUSY(lane, lanes)                                                                      \
    for (struct tpv_port_lane *lane = (lanes)->each; lane < (lanes)->each + (lanes)->count;        \
         lane++)                                                                                   \
        if (lane->queue)

static size_t offset_of(const struct tpv_port_lane *lane)
{
    return lane->messages * SHIFT % SLACK;
}

static size_t back_offset(const struct tpv_port_lane *lane)
{
    return source_bytes(lane) + lane->largest;
}

/* Moves each lane's message, and gives the seconds that it took. */
static void move(struct tpv_lanes *lanes, enum tpv_verbs_direction direction, int copies,
                 double seconds[TPV_MAX_ADAPTERS])
{
    double posted[TPV_MAX_ADAPTERS] = { 0 };

    for (int i = 0; i < TPV_MAX_ADAPTERS; i++)
        seconds[i] = -1;
    FOR_BUSY (lane, lanes) {
        const struct tpv_verbs_region local =
            direction == TPV_VERBS_WRITE ? at(lane->regions[lane->memory], offset_of(lane))
                                         : at(lane->regions[TPV_IN_HOST], back_offset(lane));

        posted[lane - lanes->each] = tpv_now();
        if (tpv_verbs_post(lane->queue, direction, local, lane->other.target,
                           (size_t)lane->transfer.at_bytes, copies, &lane->error) < 0)
            finish(lanes, lane, TPV_TRANSFER_STALLED);
    }
    for (bool waiting = true; waiting; tpv_trace_tick()) {
        waiting = false;
        FOR_BUSY (lane, lanes) {
            const ptrdiff_t i = lane - lanes->each;
            const bool late = tpv_now() > posted[i] + STALL_SECONDS;

            if (seconds[i] >= 0)
                continue;

            int done = tpv_verbs_poll(lane->queue, &lane->error);
            if (!done && late)
                done =
                    tpv_fail(&lane->error, TPV_ID_RDMA_FAILURE, "no answer in %g s", STALL_SECONDS);
            if (done < 0)
                finish(lanes, lane, TPV_TRANSFER_STALLED);
            else if (done)
                seconds[i] = tpv_now() - posted[i];
            waiting |= !done;
            if (!done && !lane->adapter->peak_gbps)
                sched_yield(); /* an adapter in software needs the CPU */
        }
    }
}

static void send_verified(struct tpv_lanes *lanes, size_t bytes)
{
    const bool timed = bytes == LARGEST;
    double seconds[TPV_MAX_ADAPTERS];

    FOR_BUSY (lane, lanes) {
        lane->messages++;
        lane->transfer.at_bytes = (int)TPV_MIN(bytes, TPV_MIN(lane->largest, lane->other.room));
    }
    for (int timing = 0; timing < (timed ? TIMINGS : 1); timing++) {
        move(lanes, TPV_VERBS_WRITE, timed ? COPIES : 1, seconds);
        FOR_BUSY (lane, lanes) {
            struct tpv_transfer *t = &lane->transfer;
            const size_t total = (size_t)COPIES * (size_t)t->at_bytes;

            if (!timed)
                continue;
            t->gbps = TPV_MAX(t->gbps, (double)total / seconds[lane - lanes->each] / 1e9);
            t->expected_gbps =
                tpv_expected_write(TPV_MIN(lane->adapter->peak_gbps, lane->other.peak_gbps), total);
        }
    }
    move(lanes, TPV_VERBS_READ, 1, seconds);
    FOR_BUSY (lane, lanes) {
        if (memcmp(lane->host + back_offset(lane), lane->host + offset_of(lane),
                   (size_t)lane->transfer.at_bytes) == 0) {
            lane->transfer.passed_bytes = lane->transfer.at_bytes;
            continue;
        }
        tpv_error_set(&lane->error, TPV_ID_WRONG_DATA, "it came back changed");
        finish(lanes, lane, TPV_TRANSFER_WRONG);
    }
}

void tpv_lanes_transfer(struct tpv_lanes *lanes)
{
    tpv_trace_step("RDMA transfers");
    for (size_t i = 0; i < TPV_COUNT(small_sizes); i++)
        send_verified(lanes, small_sizes[i]);
    send_verified(lanes, LARGEST);
    FOR_BUSY (lane, lanes)
        finish(lanes, lane, TPV_TRANSFER_PASSED);
}
