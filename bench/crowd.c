#include "bench/crowd.h"

#include "common/base/clock.h"
#include "common/base/text.h"
#include "common/model/pairs.h"
#include "common/net/messages.h"
#include "common/net/plan.h"
#include "common/net/wire.h"

#include <stdio.h>
#include <stdlib.h>

#define SECONDS 600
#define MEETINGS_IN_A_CHECK 2 /* of the world, and as many of each node */

struct crowd {
    struct tpv_wire *wires;
    int size;
    double deadline;
    struct tpv_plan plan;
};

const char *crowd_node_of(int rank)
{
    static char name[16];

    snprintf(name, sizeof name, "n%d", rank / CROWD_NODE_RANKS);
    return name;
}

static const char *adapter_of(int rank)
{
    static const char *const names[] = { "mlx5_0", "mlx5_1", "mlx5_2", "mlx5_3",
                                         "mlx5_4", "mlx5_5", "mlx5_6", "mlx5_7" };

    return names[rank % CROWD_NODE_RANKS];
}

static json_t *facts_of(int rank)
{
    struct tpv_nccl_setting settings[] = { { "NCCL_IB_HCA", "mlx5" },
                                           { "NCCL_SOCKET_IFNAME", "eth0" } };
    struct tpv_port_facts ports[CROWD_NODE_RANKS];
    const int place = rank % CROWD_NODE_RANKS;
    char leaf[16];
    struct tpv_facts facts = {
        .version = PACKAGE_VERSION,
        .gpu.name = "NVIDIA H200",
        .details = { .vbios = "96.00.A5.00.03", .nvlinks = 18, .pcie_width = 16 },
        .gpu_index = place,
        .visible = CROWD_NODE_RANKS,
        .cuda_version = 13000,
        .driver_release = "580.95.05",
        .nccl_version = "2.28.3",
        .nccl_path = "/usr/lib/libnccl.so.2",
        .nccl_settings = { settings, TPV_COUNT(settings) },
        .ports = { ports, place ? 0 : CROWD_NODE_RANKS },
        .leaf = leaf,
    };

    for (int i = 0; i < CROWD_NODE_RANKS; i++)
        ports[i] = (struct tpv_port_facts){ adapter_of(i),
                                            "Active",
                                            1,
                                            .active = true,
                                            .selected = true,
                                            .gbps = 400,
                                            .mtu = 4096,
                                            .gid_type = "",
                                            .pkey = "0xffff",
                                            .firmware = "28.39.1002" };
    tpv_text_copy(facts.host, sizeof facts.host, crowd_node_of(rank));
    snprintf(leaf, sizeof leaf, "leaf%d", rank / 256);
    snprintf(facts.gpu.uuid, sizeof facts.gpu.uuid, "GPU-00000000-0000-0000-0000-%012d", rank);
    snprintf(facts.gpu.pci, sizeof facts.gpu.pci, "0000:%02x:00.0", 0x18 + 0x10 * place);
    return tpv_facts_to_json(&facts);
}

static int on_its_rail(const struct crowd *crowd, int rank, int hops)
{
    return (rank + hops * CROWD_NODE_RANKS) % crowd->size;
}

static void add_transfers(const struct crowd *crowd, int rank, struct tpv_result *res)
{
    for (enum tpv_route route = TPV_ROUTE_HOST; route <= TPV_ROUTE_RAIL; route++)
        tpv_transfers_add(
            &res->pool, &res->transfers,
            (struct tpv_transfer){ .adapter = adapter_of(rank),
                                   .port = 1,
                                   .board = "MT_0000000838",
                                   .addressing = "InfiniBand",
                                   .mtu = 4096,
                                   .route = route,
                                   .peer = on_its_rail(crowd, rank, route == TPV_ROUTE_RAIL),
                                   .peer_adapter = adapter_of(rank),
                                   .peer_port = 1,
                                   .why = "",
                                   .passed_bytes = TPV_MIB,
                                   .at_bytes = TPV_MIB,
                                   .gbps = 46,
                                   .expected_gbps = 46 });
}

/* The lower rank of a pair reports it. */
static void add_links(const struct crowd *crowd, int rank, struct tpv_result *res)
{
    for (int peer = rank; peer / CROWD_NODE_RANKS == rank / CROWD_NODE_RANKS; peer++)
        tpv_result_link_rate(res, peer, TPV_PAIR_RATE, 200 + peer % 7, 200);
    if (on_its_rail(crowd, rank, 1) > rank)
        tpv_result_link_rate(res, on_its_rail(crowd, rank, 1), TPV_PAIR_RATE, 40, 40);
}

static json_t *result_of(const struct crowd *crowd, int rank, int check)
{
    struct tpv_result res;

    tpv_result_init(&res, check, NULL);
    res.cases = 1;
    res.seconds = 0.1;
    if (tpv_catalog[check].role == TPV_FILLS_MEMORY)
        tpv_result_rate(&res, "memory_gbps", 4600 + rank % 13, 4500);
    if (tpv_catalog[check].role == TPV_RUNS_BESIDE_START)
        add_transfers(crowd, rank, &res);
    if (tpv_catalog[check].role == TPV_TIMES_LINKS)
        add_links(crowd, rank, &res);

    json_t *json = tpv_result_to_json(&res);
    tpv_result_clear(&res);
    return json;
}

static int await_all(struct crowd *crowd, enum tpv_message type, struct tpv_error *err)
{
    for (int rank = 0; rank < crowd->size; rank++) {
        struct tpv_frame frame;

        if (!tpv_wire_await(&crowd->wires[rank], &frame, crowd->deadline) || frame.type != type)
            return tpv_fail_bug(err, "rank %d did not get message %d", rank, type);
        if (type == TPV_PLAN)
            tpv_frame_struct(&frame, &crowd->plan, sizeof crowd->plan);
    }
    return 0;
}

static int meet(struct crowd *crowd, int team_size, struct tpv_error *err)
{
    const int64_t share = 0;

    for (uint32_t rank = 0, size = (uint32_t)team_size; rank < (uint32_t)crowd->size; rank++) {
        const struct tpv_meeting_call call = {
            size, TPV_MEET_MAX, rank % size, size, 0, sizeof share, rank / size * size,
        };

        tpv_wire_put_parts(&crowd->wires[rank], TPV_MEET, &call, sizeof call, &share, sizeof share);
    }
    return await_all(crowd, TPV_MET, err);
}

static int arrive(struct crowd *crowd, const struct tpv_endpoint *leader, struct tpv_error *err)
{
    for (int rank = 0; rank < crowd->size; rank++) {
        struct tpv_hello hello = {
            { leader->token[0], leader->token[1] }, TPV_PROTOCOL, rank, .address = TPV_LOOPBACK
        };
        const int fd = tpv_net_connect(leader, crowd->deadline, err);

        if (fd < 0)
            return -1;
        tpv_text_copy(hello.node, sizeof hello.node, crowd_node_of(rank));
        tpv_wire_open(&crowd->wires[rank], fd);
        tpv_wire_put_json(&crowd->wires[rank], TPV_HELLO, tpv_hello_to_json(&hello));
    }
    if (await_all(crowd, TPV_WELCOME, err) < 0)
        return -1;
    for (int rank = 0; rank < crowd->size; rank++)
        tpv_wire_put_json(&crowd->wires[rank], TPV_FACTS, facts_of(rank));
    return await_all(crowd, TPV_PLAN, err);
}

static int run_check(struct crowd *crowd, int check, struct tpv_error *err)
{
    const struct tpv_pulse pulse = { (uint64_t)check + 1, .permille = -1, .check = check + 1 };

    for (int i = 0; tpv_catalog[check].kind != TPV_PASSIVE && i < MEETINGS_IN_A_CHECK; i++)
        if (meet(crowd, crowd->size, err) < 0 || meet(crowd, CROWD_NODE_RANKS, err) < 0)
            return -1;
    for (int rank = 0; rank < crowd->size; rank++) {
        tpv_wire_put(&crowd->wires[rank], TPV_PULSE, &pulse, sizeof pulse);
        tpv_wire_put_json(&crowd->wires[rank], TPV_RESULT, result_of(crowd, rank, check));
    }
    return 0;
}

static int leave(struct crowd *crowd, struct tpv_error *err)
{
    const struct tpv_nccl_account account = { "IB", .connections = { 7, 0, 2, 2 },
                                              .gpudirect = TPV_USE_ON,
                                              .last_words = "Init COMPLETE" };
    const struct tpv_gone gone = { .clean = true, .how = { TPV_ID_ERROR, TPV_FAIL } };

    for (struct tpv_wire *wire = crowd->wires; wire < crowd->wires + crowd->size; wire++) {
        tpv_wire_put_json(wire, TPV_DONE, json_object());
        tpv_wire_put_json(wire, TPV_ACCOUNT, tpv_nccl_account_to_json(&account));
        tpv_wire_put(wire, TPV_GONE, &gone, sizeof gone);
    }
    return await_all(crowd, TPV_VERDICT, err);
}

int crowd_play(const struct tpv_endpoint *leader, int size, struct tpv_error *err)
{
    struct crowd crowd = { calloc((size_t)size, sizeof *crowd.wires), size, tpv_now() + SECONDS };
    int rc = crowd.wires ? arrive(&crowd, leader, err) : tpv_fail_memory(err);

    for (int check = 0; rc == 0 && check < TPV_CHECK_COUNT; check++)
        if (crowd.plan.checks & TPV_CHECK_BIT(check))
            rc = run_check(&crowd, check, err);
    if (rc == 0)
        rc = leave(&crowd, err);
    for (int rank = 0; rc == 0 && rank < size; rank++)
        tpv_wire_close(&crowd.wires[rank]);
    free(crowd.wires);
    return rc;
}
