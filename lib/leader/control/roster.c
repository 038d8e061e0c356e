#include "leader/control/roster.h"

#include "common/base/map.h"
#include "leader/control/hub.h"

#include <stdio.h>
#include <string.h>

int tpv_roster_list(struct tpv_job *job, int size, const char *const *expected_nodes,
                    struct tpv_error *err)
{
    struct tpv_pool *pool = &job->hub->pool;
    struct tpv_map numbers = { 0 }; /* 1 + each node's index */

    job->size = job->nodes = 0;
    job->members = tpv_pool_alloc(pool, (size_t)size, sizeof *job->members);
    job->node_names = tpv_pool_alloc(pool, (size_t)size, sizeof *job->node_names);
    if (!job->members || !job->node_names)
        return tpv_fail_memory(err);
    for (; job->size < size; job->size++) {
        const struct tpv_connection *conn = job->hub->connections[job->size];
        const char *name = conn             ? conn->hello.node
                           : expected_nodes ? expected_nodes[job->size]
                                            : "";
        struct tpv_entry *node = conn || *name ? tpv_map_at(&numbers, name) : NULL;

        if (node && !node->value) {
            job->node_names[job->nodes++] = name;
            node->value = job->nodes;
        }
        job->members[job->size] = (struct tpv_member){ .reachable = conn != NULL,
                                                       .node = node ? (int)node->value - 1 : -1,
                                                       .sharers = 1 };
    }

    const bool exhausted = numbers.pool.exhausted;
    tpv_map_free(&numbers);
    return exhausted ? tpv_fail_memory(err) : 0;
}

int tpv_roster_node(const struct tpv_job *job, const char *name)
{
    for (int node = 0; node < job->nodes; node++)
        if (strcmp(job->node_names[node], name) == 0)
            return node;
    return -1;
}

/* How many ranks run on a member's CPUs, its GPU, and its card, which MIG may have cut up. */
struct neighbours {
    double *on_cpus, *on_gpu, *on_card;
};

static struct neighbours neighbours_of(struct tpv_map *counts, const struct tpv_member *member)
{
    const struct tpv_facts *facts = &member->facts;
    char cpus[64], card[128];

    snprintf(cpus, sizeof cpus, "%d %d %d", member->node, facts->first_cpu, facts->cpus);
    snprintf(card, sizeof card, "%s %s", facts->host, facts->gpu.pci);
    return (struct neighbours){ &tpv_map_at(counts, cpus)->value,
                                &tpv_map_at(counts, facts->gpu.uuid)->value,
                                &tpv_map_at(counts, card)->value };
}

void tpv_roster_adopt(struct tpv_job *job, const struct tpv_trial *startup)
{
    struct tpv_hub *hub = job->hub;
    struct tpv_map counts = { 0 };

    for (int r = 0; r < job->size; r++) {
        struct tpv_member *member = &job->members[r];

        if (startup->outcomes[r].facts)
            member->facts = *startup->outcomes[r].facts;

        const struct neighbours ranks = neighbours_of(&counts, member);
        ++*ranks.on_cpus;
        ++*ranks.on_gpu;
        ++*ranks.on_card;
    }

    hub->one_host = true;
    for (int r = 0; r < job->size; r++) {
        struct tpv_member *member = &job->members[r];
        const struct neighbours ranks = neighbours_of(&counts, member);

        member->cpu_sharers = (int)*ranks.on_cpus;
        member->short_of_cpus = member->facts.cpus > 0 && member->cpu_sharers > member->facts.cpus;
        hub->one_host &= strcmp(member->facts.host, job->members[0].facts.host) == 0;
        if (!member->facts.gpu.uuid[0])
            continue;
        member->sharers = (int)*ranks.on_gpu;
        hub->connections[r]->crowded = member->sharers > 1 || *ranks.on_card > 1;
        hub->any_shared |= hub->connections[r]->crowded;
    }
    tpv_map_free(&counts);
}
