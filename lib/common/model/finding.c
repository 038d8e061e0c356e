#include "common/model/finding.h"

#include <stdio.h>
#include <string.h>

static struct tpv_ranks copy_ranks(struct tpv_pool *pool, struct tpv_ranks ranks)
{
    int *copy = ranks.count ? tpv_pool_alloc(pool, (size_t)ranks.count, sizeof *copy) : NULL;

    if (!copy)
        return (struct tpv_ranks){ 0 };
    return (struct tpv_ranks){ memcpy(copy, ranks.at, (size_t)ranks.count * sizeof *copy),
                               ranks.count };
}

static struct tpv_names copy_names(struct tpv_pool *pool, struct tpv_names names)
{
    struct tpv_names copy = { 0 };

    TPV_FOR (name, names)
        if (**name)
            TPV_PUSH(pool, copy, tpv_pool_text(pool, *name));
    return copy;
}

struct tpv_finding tpv_finding_emit(struct tpv_pool *pool, const struct tpv_finding *draft,
                                    const char *format, va_list args)
{
    struct tpv_finding finding = *draft;
    char message[2048];

    vsnprintf(message, sizeof message, format, args);
    finding.message = tpv_pool_text(pool, message);
    finding.verdict = draft->verdict ? draft->verdict : tpv_ids[draft->id].verdict;
    finding.remedy = draft->remedy ? tpv_pool_text(pool, draft->remedy) : tpv_ids[draft->id].remedy;
    finding.check = draft->check ? tpv_pool_text(pool, draft->check) : "launch";
    for (int i = 0; i < TPV_MAX_EVIDENCE && draft->evidence[i].name; i++)
        finding.evidence[i].name = tpv_pool_text(pool, draft->evidence[i].name);
    finding.ranks = copy_ranks(pool, draft->ranks);
    finding.suspects = copy_ranks(pool, draft->suspects);
    finding.nodes = copy_names(pool, draft->nodes);
    finding.gpus = copy_names(pool, draft->gpus);
    finding.adapters = copy_names(pool, draft->adapters);
    finding.switches = copy_names(pool, draft->switches);
    return finding;
}

bool tpv_ranks_have(struct tpv_ranks ranks, int rank)
{
    TPV_FOR (each, ranks)
        if (*each == rank)
            return true;
    return false;
}

bool tpv_names_have(struct tpv_names names, const char *name)
{
    TPV_FOR (each, names)
        if (strcmp(*each, name) == 0)
            return true;
    return false;
}
