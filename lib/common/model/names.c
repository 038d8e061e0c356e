#include "common/model/names.h"

#include "common/base/hostlist.h"
#include "common/base/text.h"

#include <stdlib.h>
#include <string.h>

#define LONGEST_LIST 160

static void append_list(struct tpv_name *name, char *consumed)
{
    if (consumed)
        tpv_text_append(name->text, sizeof name->text, "%.*s%s", LONGEST_LIST, consumed,
                        strlen(consumed) > LONGEST_LIST ? "..." : "");
    free(consumed);
}

const char *tpv_node_name(const struct tpv_job *job, int rank)
{
    return job->members[rank].node < 0 ? "?" : job->node_names[job->members[rank].node];
}

struct tpv_name tpv_name_nodes(const struct tpv_job *job, const int *ranks, int count)
{
    const char **nodes = calloc((size_t)count + 1, sizeof *nodes);
    struct tpv_name name = { "" };

    for (int i = 0; nodes && i < count; i++)
        nodes[i] = tpv_node_name(job, ranks[i]);
    if (nodes)
        append_list(&name, tpv_hostlist(nodes, (size_t)count));
    free(nodes);
    return name;
}

struct tpv_name tpv_name_ranks(const struct tpv_job *job, const struct tpv_report *report,
                               const int *ranks, int count)
{
    struct tpv_name name = { "ranks " };

    if (count == 1) {
        tpv_text_copy(name.text, sizeof name.text, TPV_RANK(report, ranks[0]));
        return name;
    }
    append_list(&name, tpv_ranklist(ranks, (size_t)count));
    tpv_text_append(name.text, sizeof name.text, " on %s", tpv_name_nodes(job, ranks, count).text);
    return name;
}

struct tpv_name tpv_name_remedy(const struct tpv_job *job, const int *ranks, int count,
                                const char *repair)
{
    struct tpv_name remedy = { "" };

    if (!job->settings.prolog)
        tpv_text_append(remedy.text, sizeof remedy.text, "Resubmit with --exclude=%s. ",
                        tpv_name_nodes(job, ranks, count).text);
    tpv_text_append(remedy.text, sizeof remedy.text, "%s", repair);
    return remedy;
}
