#include "leader/diagnose/like_nodes.h"

#include "common/base/text.h"
#include "leader/diagnose/launch.h"
#include "leader/diagnose/odd.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct tpv_nodes tpv_list_nodes(const struct tpv_job *job, struct tpv_report *report)
{
    struct tpv_node *nodes = calloc((size_t)job->nodes + 1, sizeof *nodes);

    if (!nodes) {
        tpv_report_add(report, TPV_FINDING(TPV_ID_HOST_MEMORY), "the nodes could not be compared");
        return (struct tpv_nodes){ 0 };
    }
    for (int node = 0; node <= job->nodes; node++)
        nodes[node].facts = &job->members[0].facts; /* until one of its own ranks is met */
    for (int rank = 0; rank < job->size; rank++) {
        const struct tpv_member *member = &job->members[rank];
        struct tpv_node *node = &nodes[member->node < 0 ? job->nodes : member->node];

        if (!node->ranks++ || member->facts.ports.count > node->facts->ports.count) {
            node->rank = rank;
            node->facts = &member->facts;
        }
    }
    return (struct tpv_nodes){ nodes, job->nodes };
}

/* A GPU is compared with that in the same place on other nodes, since places may differ by design.
 */
static void compare_gpus(const struct tpv_job *job, struct tpv_nodes nodes,
                         struct tpv_report *report)
{
    static const struct tpv_property properties[] = {
        { "the number of NVLinks up", TPV_ID_GPUS_DIFFER, .best_is_norm = true, .of_gpus = true },
        { "the PCIe width", TPV_ID_GPUS_DIFFER, .best_is_norm = true, .of_gpus = true },
        { "the VBIOS", TPV_ID_VERSIONS_DIFFER, .of_gpus = true },
        { "the model of GPU", TPV_ID_GPUS_DIFFER,
          "Ask for nodes of one kind: the slowest sets the pace.", .between = "nodes" },
    };
    struct tpv_odd_search links = { &properties[0] }, width = { &properties[1] },
                          vbios = { &properties[2] }, model = { &properties[3] };

    for (int rank = 0; rank < job->size; rank++) {
        const struct tpv_facts *facts = &job->members[rank].facts;
        const struct tpv_gpu_details *gpu = &facts->details;
        char place[32];

        snprintf(place, sizeof place, "GPU %d", facts->gpu_index);
        tpv_odd_add(&vbios, (struct tpv_sample){ rank, facts->gpu.name, place }, "%s", gpu->vbios);
        if (!gpu->pcie_width)
            continue; /* the links were not read */
        tpv_odd_add(&links, (struct tpv_sample){ rank, facts->gpu.name, place, gpu->nvlinks }, "%d",
                    gpu->nvlinks);
        tpv_odd_add(&width, (struct tpv_sample){ rank, facts->gpu.name, place, gpu->pcie_width },
                    "x%d", gpu->pcie_width);
    }
    TPV_FOR (node, nodes)
        tpv_odd_add(&model, (struct tpv_sample){ node->rank }, "%s", node->facts->gpu.name);
    tpv_odd_finish(&links, report);
    tpv_odd_finish(&width, report);
    tpv_odd_finish(&vbios, report);
    tpv_odd_finish(&model, report);
}

/* NCCL works across drivers, but IMEX needs one release in an NVLink domain. */
static void compare_drivers(struct tpv_nodes nodes, struct tpv_report *report)
{
    static const struct tpv_property properties[] = {
        { "the NVIDIA driver", TPV_ID_RANKS_DIFFER,
          "Install the same driver on these nodes, or exclude the odd ones.",
          .between = "the nodes of one NVLink domain" },
        { "the NVIDIA driver", TPV_ID_VERSIONS_DIFFER, .between = "nodes" },
    };

    for (size_t i = 0; i < TPV_COUNT(properties); i++) {
        struct tpv_odd_search drivers = { &properties[i] };

        TPV_FOR (node, nodes) {
            const char *release = node->facts->driver_release,
                       *domain = i ? "" : node->facts->details.domain;
            const int cuda = node->facts->cuda_version;

            if (cuda && (i || *domain))
                tpv_odd_add(&drivers, (struct tpv_sample){ node->rank, domain }, "%s%sCUDA %d.%d",
                            release, *release ? " for " : "", cuda / 1000, cuda % 1000 / 10);
        }
        if (!tpv_odd_finish(&drivers, report))
            return;
    }
}

static bool is_in_use(const struct tpv_port_facts *port)
{
    return port->active && port->selected;
}

static const struct tpv_port_facts *port_like(const struct tpv_facts *facts,
                                              const struct tpv_port_facts *like)
{
    TPV_FOR (port, facts->ports)
        if (port->number == like->number && strcmp(port->adapter, like->adapter) == 0)
            return port;
    return NULL;
}

/* Adapters may be numbered differently on nodes that are alike. So ports are set against each other
 * by name only where the nodes' totals differ. */
static void compare_port_states(struct tpv_nodes nodes, struct tpv_report *report)
{
    static const struct tpv_property state = { "the state", TPV_ID_PORTS_DIFFER, .of_ports = true };
    static const struct tpv_property rate = { "the rate", TPV_ID_PORTS_DIFFER, .best_is_norm = true,
                                              .of_ports = true };
    struct tpv_odd_search states = { &state }, rates = { &rate };
    struct tpv_map totals = { 0 }, kinds = { 0 }, names = { 0 };
    char key[256];

    TPV_FOR (node, nodes) {
        const char *kind = node->facts->gpu.name;
        double gbps = 0;
        int count = 0;

        TPV_FOR (port, node->facts->ports) {
            if (!is_in_use(port))
                continue;
            count++;
            gbps += port->gbps;
            snprintf(key, sizeof key, "%s:%d", port->adapter, port->number);
            tpv_map_at(&names, key)->data = port;
        }
        snprintf(key, sizeof key, "%s %d %g", kind, count, gbps);
        if (tpv_map_at(&totals, key)->value++ == 0)
            tpv_map_at(&kinds, kind)->value++;
    }
    TPV_FOR (node, nodes) {
        const char *kind = node->facts->gpu.name;

        if (tpv_map_at(&kinds, kind)->value < 2)
            continue;
        TPV_FOR_ENTRY (name, names) {
            const struct tpv_port_facts *port = port_like(node->facts, name->data);
            const bool used = port && is_in_use(port);
            const struct tpv_sample sample = { node->rank, kind, name->key,
                                               used ? 1 + port->gbps : 0,
                                               port && !port->active ? port->state : NULL };

            tpv_odd_add(&states, sample, "%s",
                        used           ? "active"
                        : !port        ? "missing"
                        : port->active ? "left out by NCCL_IB_HCA"
                                       : "down");
            if (used)
                tpv_odd_add(&rates, sample, "%g Gb/s", port->gbps);
        }
    }
    tpv_odd_finish(&states, report);
    tpv_odd_finish(&rates, report);
    tpv_map_free(&totals);
    tpv_map_free(&kinds);
    tpv_map_free(&names);
}

static void compare_port_settings(struct tpv_nodes nodes, struct tpv_report *report)
{
    static const struct tpv_property properties[] = {
        { "the MTU", TPV_ID_PORT_SETTINGS_DIFFER, .of_ports = true },
        { "the GID type", TPV_ID_PORT_SETTINGS_DIFFER, .of_ports = true },
        { "the partition key", TPV_ID_PORT_SETTINGS_DIFFER, .of_ports = true },
        { "the firmware", TPV_ID_VERSIONS_DIFFER, .of_ports = true },
    };

    for (size_t i = 0; i < TPV_COUNT(properties); i++) {
        struct tpv_odd_search ports = { &properties[i] };

        TPV_FOR (node, nodes) {
            TPV_FOR (port, node->facts->ports) {
                char name[96], mtu[16] = "";
                const char *const values[] = { mtu,
                                               port->gid_empty ? "an empty entry" : port->gid_type,
                                               port->pkey, port->firmware };

                snprintf(name, sizeof name, "%s:%d", port->adapter, port->number);
                if (port->mtu)
                    snprintf(mtu, sizeof mtu, "%d", port->mtu);
                if (is_in_use(port))
                    tpv_odd_add(&ports,
                                (struct tpv_sample){ node->rank, node->facts->gpu.name, name,
                                                     i ? 0 : port->mtu },
                                "%s", values[i]);
            }
        }
        tpv_odd_finish(&ports, report);
    }
}

/* These are meant to differ. */
static bool is_a_nodes_own(const char *name)
{
    return tpv_text_lists("NCCL_HOSTID,NCCL_RAS_ADDR,NCCL_TOPO_DUMP_FILE,NCCL_GRAPH_DUMP_FILE",
                          name);
}

static void compare_settings(struct tpv_nodes nodes, struct tpv_report *report)
{
    static const struct tpv_property setting = { "", TPV_ID_SETTINGS_DIFFER };
    struct tpv_odd_search settings = { &setting };
    struct tpv_map names = { 0 };

    TPV_FOR (node, nodes)
        TPV_FOR (set, node->facts->nccl_settings)
            if (!is_a_nodes_own(set->name) && !tpv_must_be_uniform(set->name))
                tpv_map_at(&names, set->name);
    TPV_FOR_ENTRY (name, names) {
        TPV_FOR (node, nodes) {
            const struct tpv_nccl_setting *set =
                tpv_nccl_setting(node->facts->nccl_settings, name->key);
            const struct tpv_sample sample = { node->rank, node->facts->gpu.name, name->key,
                                               .remark =
                                                   set && set->in_file ? "in nccl.conf" : NULL };

            tpv_odd_add(&settings, sample, "%s", set && *set->value ? set->value : "unset");
        }
    }
    tpv_odd_finish(&settings, report);
    tpv_map_free(&names);
}

void tpv_compare_nodes(const struct tpv_job *job, struct tpv_report *report)
{
    if (job->nodes < 2)
        return;

    const struct tpv_nodes nodes = tpv_list_nodes(job, report);
    compare_drivers(nodes, report);
    compare_gpus(job, nodes, report);
    compare_settings(nodes, report);
    if (!tpv_nccl_avoids_rdma(job->members[0].facts.nccl_settings)) {
        compare_port_states(nodes, report);
        compare_port_settings(nodes, report);
    }
    free(nodes.at);
}
