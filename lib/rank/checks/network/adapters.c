/* Each rank claims the ports that NCCL would choose for its GPU: the nearest of the fast ones. That
 * leaves out those of the storage and of the management. A port then goes to one of its claimants.
 */
#include "rank/checks/network/adapters.h"

#include "common/model/expected.h"
#include "rank/checks/passive/passive.h"
#include "rank/health/bus.h"

#include <string.h>

/* Many servers' own Ethernet offers RoCE by accident. */
#define LEAST_MEANT_GBIT 100

struct claims {
    int count, distance;
    uint64_t ports[TPV_MAX_ADAPTERS];
};

static uint64_t key_of(const struct tpv_port *port)
{
    uint64_t key = port->number;

    for (const char *letter = port->device; *letter; letter++)
        key = tpv_hash(key, 0, (uint64_t)*letter);
    return key;
}

/* Ports of one card share its link. */
static double pcie_share(const struct tpv_run *run, const struct tpv_ports *ports,
                         const struct tpv_port *port)
{
    int sharers = 0;

    for (int i = 0; i < ports->count; i++)
        sharers += strncmp(ports->ports[i].pci, port->pci, strcspn(port->pci, ".")) == 0;
    return tpv_bus_gbps(tpv_bus_folder(run->settings->sysroot, port->pci).text) /
           TPV_MAX(sharers, 1);
}

static void keep_usable(const struct tpv_port_use *use, struct tpv_ports *ports,
                        struct tpv_adapters *out)
{
    int count = 0;

    for (const struct tpv_port *p = ports->ports; p < ports->ports + ports->count; p++) {
        if (!tpv_port_in_service(use, p) || !tpv_port_selected(use, p))
            continue;
        out->port_down |= p->state != TPV_PORT_ACTIVE;
        if (p->state == TPV_PORT_ACTIVE)
            ports->ports[count++] = *p;
    }
    ports->count = count;
}

static void list_candidates(const struct tpv_run *run, struct tpv_ports *ports,
                            struct tpv_adapters *out)
{
    const char *sysroot = run->settings->sysroot;
    const struct tpv_port_use use = tpv_port_use(run->settings, run->nccl, run->nodes);
    const bool asked_for = *use.declared || (*use.selected && *use.selected != '^');
    double best = 0;

    tpv_ports_collect(sysroot, ports);
    keep_usable(&use, ports, out);
    tpv_ports_describe(sysroot, ports, tpv_nccl_number(run->nccl, "NCCL_IB_GID_INDEX", -1));
    for (int i = 0; i < ports->count; i++)
        best = TPV_MAX(best, ports->ports[i].gbps);
    for (const struct tpv_port *p = ports->ports; p < ports->ports + ports->count; p++) {
        const bool on_bus = *p->pci;
        const enum tpv_distance distance = on_bus && *run->gpu.pci
                                               ? tpv_distance_on_bus(sysroot, run->gpu.pci, p->pci)
                                               : TPV_PATH_UNKNOWN;

        /* Unsigned, an unknown distance is the farthest. */
        if (2 * p->gbps < best ||
            (out->count && (unsigned)distance > (unsigned)out->each->distance))
            continue;
        if (distance != out->each->distance)
            out->count = 0;
        if (out->count < TPV_MAX_ADAPTERS)
            out->each[out->count++] = (struct tpv_adapter){
                *p,
                distance,
                on_bus ? tpv_expected_of_port(p->gbps, pcie_share(run, ports, p)) : 0,
                on_bus && !p->infiniband && p->gbps < LEAST_MEANT_GBIT && !asked_for,
            };
    }
    out->one_gbps = out->each->peak_gbps;
}

static int place_among(const struct claims *claims, uint64_t port)
{
    int place = claims->count - 1;

    while (place >= 0 && claims->ports[place] != port)
        place--;
    return place;
}

/* The nearest claimants take the ports that they share in turn. */
static int owner_of(const struct claims *all, int ranks, uint64_t port)
{
    int claimants[TPV_MAX_LOCAL_RANKS], count = 0;

    for (int rank = 0; rank < ranks; rank++) {
        if (place_among(&all[rank], port) < 0 ||
            (count && (unsigned)all[rank].distance > (unsigned)all[*claimants].distance))
            continue;
        if (count && all[rank].distance != all[*claimants].distance)
            count = 0;
        claimants[count++] = rank;
    }
    return count ? claimants[place_among(&all[*claimants], port) % count] : -1;
}

static int share_out(struct tpv_run *run, struct tpv_adapters *out, struct tpv_error *err)
{
    const struct tpv_team *node = &run->node_team;
    struct claims mine = { out->count, out->each->distance };

    if (node->size > TPV_MAX_LOCAL_RANKS)
        return tpv_fail_bug(err, "a node has %d ranks", node->size);
    for (int i = 0; i < out->count; i++)
        mine.ports[i] = key_of(&out->each[i].port);

    struct claims *all = calloc((size_t)node->size, sizeof *all);
    const int rc = all ? tpv_team_gather(node, &mine, all, sizeof mine, err) : tpv_fail_memory(err);

    out->count = 0;
    for (int i = 0; rc == 0 && i < mine.count; i++)
        if (owner_of(all, node->size, mine.ports[i]) == node->rank)
            out->each[out->count++] = out->each[i];
    free(all);
    return rc;
}

int tpv_run_adapters(struct tpv_run *run, const struct tpv_adapters **out, struct tpv_error *err)
{
    static const char key;

    if ((*out = tpv_run_kept(run, &key)))
        return 0;

    struct tpv_adapters *adapters = tpv_keep(run, &key, sizeof *adapters, free, err);
    struct tpv_ports *ports = adapters ? malloc(sizeof *ports) : NULL;
    if (!ports)
        return tpv_fail_memory(err);
    if (!tpv_nccl_avoids_rdma(run->nccl))
        list_candidates(run, ports, adapters);
    free(ports);
    *out = adapters;

    const int any = tpv_team_any(&run->team, adapters->count, err);
    adapters->any = any > 0;
    return adapters->any ? share_out(run, adapters, err) : any;
}
