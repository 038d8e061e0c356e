#include "leader/diagnose/fabric.h"

#include "common/base/map.h"
#include "common/base/text.h"

#include <stdio.h>
#include <string.h>

static int number_of(struct tpv_map *numbers, const char *name)
{
    struct tpv_entry *entry = tpv_map_at(numbers, name);

    if (!entry->value)
        entry->value = numbers->count;
    return (int)entry->value - 1;
}

bool tpv_fabric_places(const struct tpv_job *job, const int *ranks, int count,
                       struct tpv_position *out)
{
    struct tpv_map leaves = { 0 }, domains = { 0 };
    int *seen = tpv_pool_alloc(&leaves.pool, (size_t)job->nodes + 1, sizeof *seen);
    bool all_have_leaves = true;

    for (int i = 0; i < count; i++)
        all_have_leaves &= job->members[ranks[i]].facts.leaf != NULL;
    for (int rank = 0, i = 0; seen && i < count; rank++) {
        const struct tpv_facts *facts = &job->members[rank].facts;
        const int rail = seen[job->members[rank].node + 1]++;

        if (rank == ranks[i])
            out[i++] = (struct tpv_position){
                rail,
                all_have_leaves ? number_of(&leaves, facts->leaf) : TPV_ANY,
                *facts->details.domain ? number_of(&domains, facts->details.domain) : TPV_ANY,
            };
    }

    const bool exhausted = leaves.pool.exhausted || domains.pool.exhausted;
    tpv_map_free(&leaves);
    tpv_map_free(&domains);
    return !exhausted;
}

/* The nodes that a job can do without. A rail and the switches above the leaves serve all. */
static struct tpv_ranks list_behind(const struct tpv_job *job, const struct tpv_zone_case *zone,
                                    struct tpv_pool *pool)
{
    const struct tpv_member *own = &job->members[zone->rank];
    TPV_ARRAY(int) ranks = { 0 };

    for (int rank = 0; rank < job->size; rank++)
        if (zone->kind == TPV_ZONE_DOMAIN
                ? strcmp(job->members[rank].facts.details.domain, own->facts.details.domain) == 0
                : zone->one_leaf && tpv_share_a_leaf(own, &job->members[rank]))
            TPV_PUSH(pool, ranks, rank);
    return (struct tpv_ranks){ ranks.at, ranks.count };
}

static struct tpv_name describe_zone(const struct tpv_zone_case *zone,
                                     const struct tpv_facts *facts, const char *nodes)
{
    struct tpv_name out = { "" };

    if (zone->kind == TPV_ZONE_DOMAIN)
        snprintf(out.text, sizeof out.text, "between the nodes of the NVLink domain %s (%.200s)",
                 facts->details.domain, nodes);
    else if (zone->one_leaf)
        snprintf(out.text, sizeof out.text, "%s the switch %.100s (%.200s)",
                 zone->kind == TPV_ZONE_SWITCH ? "for every node on" : "on the uplinks of",
                 facts->leaf, nodes);
    else
        tpv_text_copy(out.text, sizeof out.text,
                      zone->kind == TPV_ZONE_SWITCH ? "between all nodes"
                                                    : "between leaf switches, and within none");
    if (zone->rail)
        tpv_text_append(out.text, sizeof out.text, ", on %s only", zone->rail);
    return out;
}

void tpv_report_zone(const struct tpv_job *job, const struct tpv_zone_case *zone,
                     struct tpv_report *report)
{
    const struct tpv_facts *facts = &job->members[zone->rank].facts;
    const enum tpv_id id = zone->kind == TPV_ZONE_DOMAIN                      ? TPV_ID_NVLINK_DOMAIN
                           : zone->kind == TPV_ZONE_SWITCH && !zone->one_leaf ? TPV_ID_RAIL
                                                                              : TPV_ID_SWITCH;
    struct tpv_pool pool = { 0 };
    const struct tpv_ranks behind = list_behind(job, zone, &pool);
    const struct tpv_name nodes = tpv_name_nodes(report, behind);
    char remedy[800] = "";
    struct tpv_finding finding = {
        id,
        zone->verdict,
        remedy,
        zone->check,
        .adapters = TPV_ONE_NAME(zone->adapter),
        .switches = TPV_ONE_NAME(zone->one_leaf ? facts->leaf : ""),
    };

    TPV_FOR (rank, behind)
        TPV_PUSH(&pool, finding.nodes, tpv_report_rank(report, *rank)->node);
    if (behind.count && report->job && zone->verdict >= TPV_FAIL)
        tpv_text_append(remedy, sizeof remedy, "Resubmit with --exclude=%s. ", nodes.text);
    tpv_text_append(remedy, sizeof remedy, "%s",
                    id == TPV_ID_SWITCH && !zone->one_leaf
                        ? "Have the switches above the leaves checked, and their routes."
                        : tpv_ids[id].remedy);
    tpv_report_add(report, &finding, "%s %s%s", zone->event,
                   describe_zone(zone, facts, nodes.text).text, zone->particulars);
    tpv_pool_free(&pool);
}
