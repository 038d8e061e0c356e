#include "common/model/names.h"

#include "common/base/hostlist.h"
#include "common/base/text.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define LONGEST_LIST 160

static struct tpv_name shortened(char *consumed, size_t width)
{
    struct tpv_name name;

    tpv_text_copy(name.text, sizeof name.text, consumed);
    tpv_text_shorten(name.text, width);
    free(consumed);
    return name;
}

struct tpv_name tpv_list_names(struct tpv_names names, size_t width)
{
    return shortened(names.count ? tpv_hostlist(names.at, (size_t)names.count) : NULL, width);
}

struct tpv_name tpv_list_ranks(struct tpv_ranks ranks, size_t width)
{
    return shortened(ranks.count ? tpv_ranklist(ranks.at, (size_t)ranks.count) : NULL, width);
}

struct tpv_name tpv_name_rank(const struct tpv_report *report, int rank)
{
    const struct tpv_report_rank *entry = tpv_report_rank(report, rank);
    const char *node = entry->node;
    struct tpv_name name;

    if (!tpv_gpu_exists(&entry->gpu))
        snprintf(name.text, sizeof name.text, "%s%srank %d", node, node[0] ? " " : "", rank);
    else if (report->shared)
        snprintf(name.text, sizeof name.text, "%s rank %d on GPU %d (%s)", node, rank,
                 entry->gpu_index, entry->gpu.pci);
    else
        snprintf(name.text, sizeof name.text, "%s GPU %d (%s)", node, entry->gpu_index,
                 entry->gpu.pci);
    return name;
}

struct tpv_name tpv_name_nodes(const struct tpv_report *report, struct tpv_ranks ranks)
{
    struct tpv_pool pool = { 0 };
    struct tpv_names nodes = { 0 };

    TPV_FOR (rank, ranks)
        TPV_PUSH(&pool, nodes, tpv_report_rank(report, *rank)->node);

    const struct tpv_name name = tpv_list_names(nodes, LONGEST_LIST);
    tpv_pool_free(&pool);
    return name;
}

struct tpv_name tpv_name_ranks(const struct tpv_report *report, struct tpv_ranks ranks)
{
    struct tpv_name name = { "" };

    if (ranks.count == 1)
        return tpv_name_rank(report, ranks.at[0]);
    tpv_text_append(name.text, sizeof name.text, "ranks %s on %s",
                    tpv_list_ranks(ranks, LONGEST_LIST).text, tpv_name_nodes(report, ranks).text);
    return name;
}

/* Appends " GPUs 0-3" where the ranks have GPUs of their own on one node, and else " ranks 0-3". */
static void append_members(struct tpv_name *name, const struct tpv_report *report,
                           struct tpv_ranks ranks)
{
    int gpus[TPV_MAX_LOCAL_RANKS];
    bool by_gpu = !report->shared && ranks.count <= TPV_MAX_LOCAL_RANKS;

    for (int i = 0; by_gpu && i < ranks.count; i++) {
        const struct tpv_report_rank *entry = tpv_report_rank(report, ranks.at[i]);

        by_gpu = tpv_gpu_exists(&entry->gpu) &&
                 strcmp(entry->node, tpv_report_rank(report, ranks.at[0])->node) == 0;
        gpus[i] = entry->gpu_index;
    }
    ranks.at = by_gpu ? gpus : ranks.at;
    tpv_text_append(name->text, sizeof name->text, " %s %s", by_gpu ? "GPUs" : "ranks",
                    tpv_list_ranks(ranks, LONGEST_LIST).text);
}

struct tpv_name tpv_name_subject(const struct tpv_report *report, enum tpv_scope scope,
                                 struct tpv_ranks ranks)
{
    struct tpv_name name = { "" };

    if (scope == TPV_SCOPE_LINK && ranks.count == 2) {
        tpv_text_append(name.text, sizeof name.text, "%s to %s", TPV_RANK(report, ranks.at[0]),
                        TPV_RANK(report, ranks.at[1]));
    } else if (scope == TPV_SCOPE_GPU && ranks.count == 1) {
        name = tpv_name_rank(report, ranks.at[0]);
    } else if (scope != TPV_SCOPE_JOB) {
        name = tpv_name_nodes(report, ranks);
        if (scope == TPV_SCOPE_GPU)
            append_members(&name, report, ranks);
    }
    return name;
}
