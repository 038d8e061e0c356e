#include "leader/diagnose/nccl_paths.h"

#include "common/base/text.h"
#include "common/model/merge.h"
#include "leader/diagnose/like_nodes.h"
#include "leader/diagnose/odd.h"

#include <stdlib.h>
#include <string.h>

/* A slower Ethernet port may be a management card that offers RoCE by accident. */
#define FAST_ROCE_GBPS 100

/* The first to find nvidia-peermem without the files of an older module. */
#define PEERMEM_RELEASE "2.23"

/* What the ranks of a node say between them. */
struct node_paths {
    const struct tpv_nccl_account *nccl; /* of one of them; NULL if none says anything */
    int peer, shared_memory, without_nvlinks;
    enum tpv_nccl_use gpudirect, nvls, mnnvl;
};

struct review {
    const struct tpv_job *job;
    struct tpv_report *report;
    struct tpv_merger merger;
    struct tpv_nodes nodes;
    struct node_paths *paths; /* for each node */
    bool finished, across_hosts;
    const char *check;
};

#define OF_NODE(r, id, ...)                                                                        \
    TPV_FINDING(id, .scope = TPV_SCOPE_NODE, .check = (r)->check, __VA_ARGS__)

static void add_up(struct tpv_job *job, const struct tpv_trial *first, struct node_paths *paths)
{
    for (int i = 0; i < first->size; i++) {
        const struct tpv_nccl_account *nccl = first->outcomes[i].nccl;
        struct tpv_member *member = &job->members[first->ranks[i]];
        struct tpv_gpu_details *gpu = &member->facts.details;

        /* Ranks that share a card are kept off NVLink and RDMA on purpose. */
        if (!nccl || member->node < 0 || member->sharers > 1 ||
            strncmp(member->facts.gpu.uuid, "MIG", 3) == 0)
            continue;

        struct node_paths *node = &paths[member->node];
        if (!node->nccl || !node->nccl->network[0])
            node->nccl = nccl;
        node->peer += nccl->connections.peer;
        node->shared_memory += nccl->connections.shared_memory;
        node->without_nvlinks += !gpu->nvlinks;
        node->gpudirect = TPV_MAX(node->gpudirect, tpv_nccl_gpudirect(nccl));
        node->nvls = TPV_MAX(node->nvls, nccl->nvls);
        node->mnnvl = TPV_MAX(node->mnnvl, nccl->mnnvl);
        if (!gpu->domain[0])
            tpv_text_copy(gpu->domain, sizeof gpu->domain, nccl->domain);
    }
}

/* Each process picks its network alone. Two plugins may talk to each other, which only a run shows.
 */
static bool compare_networks(struct review *r)
{
    static const struct tpv_property fatal = { "NCCL's network", TPV_ID_NETWORK_DIFFERS,
                                               .between = "nodes" };
    static const struct tpv_property harmless = { "NCCL's network", TPV_ID_TRANSPORTS_DIFFER,
                                                  .between = "nodes" };
    struct tpv_odd_search networks = { r->finished ? &harmless : &fatal };

    for (int n = 0; n < r->nodes.count; n++) {
        const struct tpv_nccl_account *nccl = r->paths[n].nccl;

        if (nccl)
            tpv_odd_add(
                &networks,
                (struct tpv_sample){ r->nodes.at[n].rank, .worth = !tpv_nccl_uses_sockets(nccl) },
                "%s", nccl->network);
    }
    return tpv_odd_finish(&networks, r->report);
}

static bool is_meant_for_jobs(const struct review *r, const struct tpv_facts *facts,
                              const struct tpv_port_facts *port)
{
    return port->kind != TPV_PORT_ROCE || port->gbps >= FAST_ROCE_GBPS ||
           r->job->settings.expect_ports[0] || *tpv_nccl_value(facts->nccl_settings, "NCCL_IB_HCA");
}

/* Inside one NVLink domain NCCL picks a network too, but sends nothing over it. */
static bool needs_network(const struct review *r, const struct node_paths *paths)
{
    return paths->mnnvl != TPV_USE_ON || paths->nccl->clique < r->job->size;
}

static void review_sockets(struct review *r, const struct tpv_node *node,
                           const struct tpv_nccl_account *nccl)
{
    static const char *const kinds[] = { "InfiniBand", "RoCE", "EFA" };
    const struct tpv_port_facts *best = NULL;
    int active = 0, selected = 0;

    TPV_FOR (port, node->facts->ports) {
        active += port->active;
        selected += port->active && port->selected;
        if (port->active && (!best || !is_meant_for_jobs(r, node->facts, best)))
            best = port;
    }
    if (!best || tpv_nccl_avoids_rdma(node->facts->nccl_settings))
        return;

    const char *remedy =
        best->kind == TPV_PORT_EFA
            ? "Put the aws-ofi-nccl plugin and libfabric on the library path, and name the plugin "
              "in "
              "NCCL_NET_PLUGIN if it needs that. To choose sockets, set NCCL_NET=Socket."
        : selected ? NULL
                   : "Correct NCCL_IB_HCA, which fits none of the active ports.";
    tpv_merger_add(
        &r->merger, node->rank,
        OF_NODE(r, TPV_ID_SOCKET_FALLBACK, .remedy = remedy,
                .verdict = is_meant_for_jobs(r, node->facts, best) ? TPV_SETUP : TPV_WARN,
                .evidence = { TPV_FIGURE("active_ports", active), { "port_gbps", best->gbps } }),
        "NCCL fell back to sockets%s, although %s is up",
        strcmp(nccl->network, "Socket") == 0 ? "" : " through libfabric", kinds[best->kind]);
}

static void review_gpudirect(struct review *r, const struct tpv_node *node,
                             const struct node_paths *paths)
{
    const bool no_adapter_can = paths->nccl->gpudirect == TPV_USE_OFF;
    const bool old = strverscmp(node->facts->nccl_version, PEERMEM_RELEASE) < 0;
    const char *level = tpv_nccl_value(node->facts->nccl_settings, "NCCL_NET_GDR_LEVEL");
    const char *remedy =
        !no_adapter_can
            ? "NCCL takes the adapters to be too far from the GPUs. In a virtual machine, give it "
              "NCCL_TOPO_FILE; else see nvidia-smi topo -m and NCCL_NET_GDR_LEVEL."
        : old ? "Use NCCL " PEERMEM_RELEASE
                " or later, which finds today's nvidia-peermem, and see that this is loaded."
              : NULL;

    if (paths->gpudirect == TPV_USE_OFF && !tpv_text_lists("0,LOC", level))
        tpv_merger_add(
            &r->merger, node->rank, OF_NODE(r, TPV_ID_GPUDIRECT, .remedy = remedy),
            "NCCL does not use GPUDirect RDMA%s, so its data passes through the host's memory",
            no_adapter_can ? " with any adapter" : "");
}

/* Among three GPUs with NVLinks, two are joined on all but a few bridged machines. */
static void review_nvlink(struct review *r, const struct tpv_node *node,
                          const struct node_paths *paths)
{
    const struct tpv_nccl_settings settings = node->facts->nccl_settings;

    if (node->ranks > 2 && !paths->without_nvlinks && paths->shared_memory && !paths->peer &&
        !tpv_nccl_number(settings, "NCCL_P2P_DISABLE", 0) &&
        !*tpv_nccl_value(settings, "NCCL_P2P_LEVEL"))
        tpv_merger_add(
            &r->merger, node->rank,
            OF_NODE(r, TPV_ID_SLOW_PATH,
                    .remedy =
                        "Let each rank see the node's other GPUs, and see nvidia-smi topo -p2p n."),
            "NCCL goes through the host's memory, although the GPUs have NVLinks");
}

static void review_domains(struct review *r)
{
    struct tpv_map domains = { 0 };

    for (int n = 0; n < r->nodes.count; n++)
        tpv_map_at(&domains, r->nodes.at[n].facts->details.domain)->value +=
            r->paths[n].nccl != NULL;
    for (int n = 0; n < r->nodes.count; n++) {
        const struct tpv_node *node = &r->nodes.at[n];
        const char *domain = node->facts->details.domain;
        const bool turned_off =
            !tpv_nccl_number(node->facts->nccl_settings, "NCCL_MNNVL_ENABLE", 1) ||
            !tpv_nccl_number(node->facts->nccl_settings, "NCCL_CUMEM_ENABLE", 1);

        if (*domain && tpv_map_at(&domains, domain)->value > 1 &&
            (r->paths[n].mnnvl == TPV_USE_OFF || turned_off))
            tpv_merger_add(
                &r->merger, node->rank, OF_NODE(r, TPV_ID_DOMAIN_UNUSED),
                "these nodes share an NVLink domain, but NCCL joins them by the network");
    }
    tpv_map_free(&domains);
}

/* Only nodes with as many ranks are alike in this. */
static void compare_transports(struct review *r)
{
    static const struct tpv_property properties[] = {
        { "the number of NCCL's adapters", TPV_ID_TRANSPORTS_DIFFER },
        { "NCCL's use of NVLS", TPV_ID_TRANSPORTS_DIFFER, .best_is_norm = true },
        { "NCCL's use of peer access", TPV_ID_TRANSPORTS_DIFFER, .best_is_norm = true },
    };
    const bool ports_differ = tpv_report_has(
        r->report, TPV_FINDING(TPV_ID_PORTS_DIFFER, TPV_WARN, .check = "launch"), -1);
    struct tpv_odd_search adapters = { &properties[0] }, nvls = { &properties[1] },
                          peer = { &properties[2] };

    for (int n = 0; n < r->nodes.count; n++) {
        const struct node_paths *paths = &r->paths[n];
        const struct tpv_node *node = &r->nodes.at[n];
        char kind[128] = "";

        tpv_text_append(kind, sizeof kind, "%d %s", node->ranks, node->facts->gpu.name);
        if (paths->nccl && paths->nccl->nadapters && !ports_differ &&
            !tpv_nccl_uses_sockets(paths->nccl))
            tpv_odd_add(&adapters,
                        (struct tpv_sample){ node->rank, kind, "", paths->nccl->nadapters }, "%d",
                        paths->nccl->nadapters);
        if (paths->nvls == TPV_USE_ON || paths->nvls == TPV_USE_OFF)
            tpv_odd_add(&nvls, (struct tpv_sample){ node->rank, kind, "", paths->nvls },
                        paths->nvls == TPV_USE_ON ? "on" : "off");
        if (paths->peer || paths->shared_memory)
            tpv_odd_add(&peer, (struct tpv_sample){ node->rank, kind, "", paths->peer > 0 },
                        paths->peer ? "on" : "off");
    }
    tpv_odd_finish(&adapters, r->report);
    tpv_odd_finish(&nvls, r->report);
    tpv_odd_finish(&peer, r->report);
}

bool tpv_review_paths(struct tpv_job *job, const struct tpv_trial *first, struct tpv_report *report)
{
    const int check = tpv_catalog_with_role(TPV_PROBES_ANY_GROUP);
    struct review r = {
        job,
        report,
        { report },
        tpv_list_nodes(job, report),
        .paths = calloc((size_t)job->nodes + 1, sizeof *r.paths),
        .finished = first->ending == TPV_ENDING_FINISHED || first->ending == TPV_ENDING_TIMED_OUT,
        .across_hosts = tpv_job_spans_hosts(job),
        .check = first->checks & TPV_CHECK_BIT(check) ? tpv_catalog_name(check) : NULL,
    };

    if (r.paths)
        add_up(job, first, r.paths);
    else
        r.nodes.count = 0;

    bool explained = r.across_hosts && !compare_networks(&r);
    for (int n = 0; n < r.nodes.count; n++) {
        const struct node_paths *paths = &r.paths[n];
        const struct tpv_node *node = &r.nodes.at[n];

        if (!paths->nccl)
            continue;

        /* 2.27 and 2.28 go on without it, and hang if only some ranks do. Later ones give an error.
         */
        if (paths->nvls == TPV_USE_FAILED && first->ending != TPV_ENDING_BROKEN) {
            explained = true;
            tpv_merger_add(&r.merger, node->rank,
                           OF_NODE(&r, TPV_ID_NVLS, .verdict = r.finished ? TPV_WARN : TPV_SETUP),
                           "NCCL could not bind the multicast memory of NVLS, and %s",
                           r.finished ? "went on without it" : "then hung");
        }
        if (r.across_hosts && needs_network(&r, paths)) {
            if (tpv_nccl_uses_sockets(paths->nccl))
                review_sockets(&r, node, paths->nccl);
            else
                review_gpudirect(&r, node, paths);
        }
        review_nvlink(&r, node, paths);
    }
    if (r.across_hosts)
        review_domains(&r);
    tpv_merger_finish(&r.merger);
    if (r.finished)
        compare_transports(&r);
    free(r.paths);
    free(r.nodes.at);
    return explained;
}
