/* What the passive checks share. */
#ifndef TPV_RANK_CHECKS_PASSIVE_PASSIVE_H
#define TPV_RANK_CHECKS_PASSIVE_PASSIVE_H

#include "rank/checks/check.h"
#include "rank/health/judge.h"

#include <stdlib.h>

static inline struct tpv_judge tpv_judge_for(const struct tpv_run *run, struct tpv_result *res,
                                             enum tpv_scope scope)
{
    return (struct tpv_judge){ .settings = run->settings,
                               .res = res,
                               .scope = scope,
                               .peers = run->node_team.size > run->card_team.size };
}

/* Of ranks that share a card, one speaks for all. */
static inline bool tpv_speaks_for_card(const struct tpv_run *run)
{
    return run->card_team.rank == 0 && (*run->gpu.uuid || *run->gpu.pci);
}

/* In a trial of only some ranks, a GPU without one may have its rank in another. */
static inline bool tpv_answers_for_unranked(const struct tpv_run *run)
{
    return !run->retest && run->size == run->job_size;
}

/* The GPU of each rank of the node. */
static inline int tpv_gather_gpus(struct tpv_run *run, struct tpv_gpu held[TPV_MAX_LOCAL_RANKS],
                                  struct tpv_error *err)
{
    if (run->node_team.size > TPV_MAX_LOCAL_RANKS)
        return tpv_fail_bug(err, "a node has %d ranks", run->node_team.size);
    return tpv_team_gather(&run->node_team, &run->gpu, held, sizeof *held, err);
}

/* Zeroed memory that the check's finish finds again through tpv_run_kept(run, key); or NULL. */
static inline void *tpv_keep(struct tpv_run *run, const void *key, size_t size,
                             void (*close)(void *), struct tpv_error *err)
{
    void *kept = calloc(1, size);

    if (!kept)
        (void)tpv_fail_memory(err);
    return kept && tpv_run_defer(run, key, kept, close, err) == 0 ? kept : NULL;
}

#endif
