#include "common/model/merge.h"

#include "common/model/names.h"

#include <stdio.h>

void tpv_merger_add(struct tpv_merger *merger, int rank, const struct tpv_finding *draft,
                    const char *format, ...)
{
    struct tpv_pool *pool = &merger->alike.pool;
    char key[2400];
    va_list args;

    va_start(args, format);
    const struct tpv_finding finding = tpv_finding_emit(pool, draft, format, args);
    va_end(args);

    /* A link's finding is its own, though both ends may report it. */
    const bool link = finding.scope == TPV_SCOPE_LINK;
    snprintf(key, sizeof key, "%d %d %d %d %d %s %s", finding.id, finding.verdict, finding.scope,
             link ? TPV_MIN(rank, finding.peer) : 0, link ? TPV_MAX(rank, finding.peer) : 0,
             finding.check, finding.message);

    struct tpv_entry *entry = tpv_map_at(&merger->alike, key);
    if (entry->data && link)
        return;
    if (!entry->data && (entry->data = tpv_pool_alloc(pool, 1, sizeof finding)))
        *(struct tpv_finding *)entry->data = finding;
    TPV_PUSH(pool, entry->members, rank);
    if (link)
        TPV_PUSH(pool, entry->members, finding.peer);

    /* Lack of memory may cost a finding its culprits, but not its weight. */
    if (pool->exhausted)
        tpv_report_add(merger->report, &finding, "%s", finding.message);
}

void tpv_merger_finish(struct tpv_merger *merger)
{
    struct tpv_report *report = merger->report;

    TPV_FOR_ENTRY (entry, merger->alike) {
        const struct tpv_ranks ranks = { entry->members.at, entry->members.count };
        struct tpv_finding *finding = entry->data;

        if (!finding)
            continue;
        if (ranks.count > 1)
            finding->gpus.count = 0; /* the first rank's alone */
        if (finding->scope == TPV_SCOPE_GPU || finding->scope == TPV_SCOPE_LINK)
            finding->ranks = ranks;
        for (int i = 0; finding->scope == TPV_SCOPE_NODE && i < ranks.count; i++)
            TPV_PUSH(&merger->alike.pool, finding->nodes,
                     tpv_report_rank(report, ranks.at[i])->node);

        const struct tpv_name subject = tpv_name_subject(report, finding->scope, ranks);
        tpv_report_add(report, finding, "%s%s%s", subject.text, *subject.text ? ": " : "",
                       finding->message);
    }
    tpv_map_free(&merger->alike);
}

void tpv_report_take_findings(struct tpv_report *report, const struct tpv_trial *trial)
{
    struct tpv_merger merger = { report };

    TPV_FOR_RESULT (result, i, trial) {
        const bool passive = tpv_catalog[result->check].kind == TPV_PASSIVE;

        TPV_FOR (finding, result->findings)
            if (trial->first || ((passive || finding->verdict >= TPV_FAIL) &&
                                 !tpv_report_has(report, finding, trial->ranks[i])))
                tpv_merger_add(&merger, trial->ranks[i], finding, "%s", finding->message);
    }
    for (int i = 0; trial->outcomes && i < trial->size; i++) {
        const struct tpv_outcome *outcome = &trial->outcomes[i];
        const struct tpv_finding *fault =
            TPV_ERROR_FINDING(&outcome->error, .check = tpv_catalog_name(outcome->check));

        if (outcome->unkillable)
            tpv_merger_add(
                &merger, trial->ranks[i],
                TPV_FINDING(TPV_ID_RANK_STUCK,
                            .remedy = "Read the node's kernel log; it may need a reboot."),
                "its process outlived SIGKILL, and holds the GPU");
        if (!trial->first && outcome->state == TPV_RANK_ERROR && fault->verdict == TPV_HARDWARE &&
            !tpv_report_has(report, fault, trial->ranks[i]))
            tpv_merger_add(&merger, trial->ranks[i], fault, "%s", outcome->error.message);
    }
    tpv_merger_finish(&merger);
}
