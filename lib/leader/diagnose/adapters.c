/* From the rdma check's transfers to findings. Each trouble is looked for in turn, and a port is
 * named for only one. */
#include "leader/diagnose/diagnose.h"

#include "common/base/text.h"
#include "leader/diagnose/adapter_troubles.h"
#include "leader/diagnose/culprit.h"
#include "leader/diagnose/fabric.h"

#include <stdio.h>

/* More ports with one trouble than this make one finding. */
#define FEW_PORTS 4

#define CHECK "rdma"

/* Where the job does not need what has failed, only proof of a broken part may stop it. */
static enum tpv_verdict temper(const struct tpv_port_review *r, const struct tpv_port_case *c)
{
    const bool needless = !tpv_needs_adapters(&r->job->settings, r->job->nodes);
    const bool damaged = tpv_is_wrong(c->sample) && c->id != TPV_ID_RDMA_GPU_PATH;

    if (!damaged &&
        (c->sample->incidental || (c->verdict != TPV_HARDWARE && (needless || r->nccl_worked))))
        return TPV_WARN;
    return c->verdict;
}

struct port_list {
    struct tpv_port_row **at;
    int count;
};

static void report_ports(struct tpv_port_review *r, const struct tpv_port_trouble *trouble,
                         struct port_list ports, int nodes)
{
    const struct tpv_port_case c = trouble->describe(r, *ports.at, nodes);
    const struct tpv_transfer *sample = c.sample;
    struct tpv_pool pool = { 0 };
    TPV_ARRAY(int) ranks = { 0 };
    const char *repair =
        c.remedy ? c.remedy
                 : tpv_ids[c.id == TPV_ID_WRONG_DATA ? TPV_ID_RDMA_FAILURE : c.id].remedy;
    struct tpv_name more = { "" };
    struct tpv_finding finding = { c.id, temper(r, &c), repair, CHECK };

    TPV_FOR (row, ports) {
        if (!ranks.count || ranks.at[ranks.count - 1] != (*row)->own->rank)
            TPV_PUSH(&pool, ranks, (*row)->own->rank);
        if (!tpv_names_have(finding.adapters, (*row)->own->adapter))
            TPV_PUSH(&pool, finding.adapters, (*row)->own->adapter);
    }
    finding.ranks = (struct tpv_ranks){ ranks.at, ranks.count };
    if (c.id == TPV_ID_RDMA_SLOW) {
        finding.evidence[0] = (struct tpv_figure){ "rdma_gbps", sample->gbps };
        finding.evidence[1] = (struct tpv_figure){ "expected_gbps", sample->expected_gbps };
    } else {
        finding.evidence[0] = (struct tpv_figure){ "passed_bytes", sample->passed_bytes };
        finding.evidence[1] = (struct tpv_figure){ "mtu_bytes", (*ports.at)->own->mtu };
    }
    if (ports.count > 1)
        tpv_text_append(more.text, sizeof more.text, ". So do %d more ports, on %s",
                        ports.count - 1, tpv_name_nodes(r->report, finding.ranks).text);

    const struct tpv_name remedy = tpv_hardware_remedy(r->job, r->report, finding.ranks, repair);
    if (finding.verdict == TPV_HARDWARE)
        finding.remedy = remedy.text;
    tpv_report_add(r->report, &finding, "%s %s%s", tpv_name_port(r, *ports.at).text, c.clause,
                   more.text);
    tpv_pool_free(&pool);
}

/* Names a rail, or a leaf switch, all of whose ports have the trouble while others have not. */
static void report_zones(struct tpv_port_review *r, const struct tpv_port_trouble *trouble,
                         bool one_leaf, bool one_rail)
{
    struct tpv_map zones = { 0 };
    int total = 0;

    for (int i = 0; i < r->table.rows.count; i++) {
        const struct tpv_port_row *row = r->table.rows.at[i];
        const char *leaf = r->job->members[row->own->rank].facts.leaf;
        char key[256];

        if (!row->npartners || row->told || (one_leaf && !leaf))
            continue;
        snprintf(key, sizeof key, "%s %s", one_rail ? row->own->adapter : "", one_leaf ? leaf : "");

        struct tpv_entry *zone = tpv_map_at(&zones, key);
        TPV_PUSH(&zones.pool, zone->members, i);
        zone->value += trouble->has(r, row);
        total += !trouble->has(r, row);
    }
    TPV_FOR_ENTRY (zone, zones) {
        if (!total || !zone->members.count || zone->value < zone->members.count)
            continue;

        const struct tpv_port_row *first = r->table.rows.at[*zone->members.at];
        const struct tpv_port_row *last =
            r->table.rows.at[zone->members.at[zone->members.count - 1]];
        struct tpv_port_case c = trouble->describe(r, first, 2);
        struct tpv_name rail = { "the rail of " }, particulars = { "" };

        /* A setting has its own remedy. */
        if (tpv_port_node(r, first) == tpv_port_node(r, last) || r->job->nodes == 2 ||
            c.verdict == TPV_SETUP)
            continue;
        tpv_text_append(rail.text, sizeof rail.text, "%s", first->own->adapter);
        if (c.id == TPV_ID_RDMA_SLOW)
            tpv_text_append(particulars.text, sizeof particulars.text,
                            " (%.3g GB/s, where %.3g are to be expected)", c.sample->gbps,
                            c.sample->expected_gbps);
        else
            tpv_text_append(particulars.text, sizeof particulars.text, " (%s)",
                            tpv_tell_failure(c.sample).text);
        tpv_report_zone(r->job,
                        &(struct tpv_zone_case){ TPV_ZONE_SWITCH, first->own->rank, one_leaf,
                                                 one_rail ? rail.text : NULL,
                                                 one_rail ? first->own->adapter : "", temper(r, &c),
                                                 CHECK, trouble->event, particulars.text },
                        r->report);
        TPV_FOR (member, zone->members)
            r->table.rows.at[*member]->told = true;
    }
    tpv_map_free(&zones);
}

static int count_nodes(const struct tpv_port_review *r, const struct tpv_port_trouble *trouble)
{
    int nodes = 0, last = -1;

    TPV_FOR (row, r->table.rows) {
        if ((*row)->told || tpv_port_node(r, *row) == last || !trouble->has(r, *row))
            continue;
        last = tpv_port_node(r, *row);
        nodes++;
    }
    return nodes;
}

static void look_for(struct tpv_port_review *r, const struct tpv_port_trouble *trouble)
{
    const int nodes = count_nodes(r, trouble);
    struct port_list found = { 0 };

    if (trouble->event && nodes > 1) {
        report_zones(r, trouble, false, true);
        report_zones(r, trouble, true, false);
        report_zones(r, trouble, true, true);
    }
    TPV_FOR (row, r->table.rows)
        if (!(*row)->told && trouble->has(r, *row))
            TPV_PUSH(&r->table.by_name.pool, found, *row);
    if (found.count > FEW_PORTS)
        report_ports(r, trouble, found, nodes);
    for (int i = 0; found.count <= FEW_PORTS && i < found.count; i++)
        report_ports(r, trouble, (struct port_list){ found.at + i, 1 }, nodes);
    TPV_FOR (row, found)
        (*row)->told = true;
}

static bool nccl_has_worked(const struct tpv_job *job, const struct tpv_trial *first)
{
    const int check = tpv_catalog_with_role(TPV_PROBES_ANY_GROUP);

    for (int i = 0; i < first->size; i++) {
        const struct tpv_outcome *outcome = &first->outcomes[i];

        if (!outcome->results[check] || !outcome->results[check]->cases ||
            outcome->results[check]->wrong || !outcome->nccl ||
            tpv_nccl_uses_sockets(outcome->nccl))
            return false;
    }
    return job->nodes > 1;
}

void tpv_judge_adapters(const struct tpv_job *job, const struct tpv_trial *first,
                        struct tpv_report *report)
{
    struct tpv_port_review r = { job, report, .nccl_worked = nccl_has_worked(job, first) };

    if (tpv_port_table_fill(&r.table, report->transfers,
                            tpv_threshold(&job->settings, TPV_THRESHOLD_RDMA)))
        for (const struct tpv_port_trouble *trouble = tpv_port_troubles; trouble->has; trouble++)
            look_for(&r, trouble);
    if (r.table.by_name.pool.exhausted)
        tpv_report_add(report, TPV_FINDING(TPV_ID_HOST_MEMORY), "the adapters could not be judged");
    tpv_map_free(&r.table.by_name);
}
