/* A mistake that every node shares is the launch's or the site's, and has no culprit. */
#include "leader/diagnose/diagnose.h"

#include "common/base/map.h"

/* How many nodes the findings of that id name between them. */
static int count_nodes(const struct tpv_report *report, enum tpv_id id)
{
    struct tpv_map nodes = { 0 };

    TPV_FOR (finding, report->findings)
        for (int i = 0; finding->id == id && i < finding->nodes.count; i++)
            tpv_map_at(&nodes, finding->nodes.at[i]);

    const int count = nodes.count;
    tpv_map_free(&nodes);
    return count;
}

void tpv_excuse_shared_mistakes(const struct tpv_job *job, struct tpv_report *report)
{
    bool everywhere[TPV_ID_COUNT] = { false };

    for (enum tpv_id id = 0; id < TPV_ID_COUNT; id++)
        if (tpv_ids[id].traits & TPV_TRAIT_JOBS_OWN)
            everywhere[id] = count_nodes(report, id) == job->nodes;
    TPV_FOR (finding, report->findings) {
        const struct tpv_id_entry *entry = &tpv_ids[finding->id];
        const bool mistake = finding->verdict == TPV_SETUP &&
                             entry->drains <= TPV_DRAINS_IF_HARDWARE &&
                             !(entry->traits & TPV_TRAIT_COMPARES);

        /* One node cannot be compared with another, so only the kind of mistake can tell. */
        if (mistake &&
            (everywhere[finding->id] || (job->nodes > 1 && finding->nodes.count == job->nodes)))
            finding->ranks.count = finding->nodes.count = finding->gpus.count = 0;
    }
}
