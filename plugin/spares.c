#include "plugin/spares.h"

#include "common/base/hostlist.h"
#include "plugin/attempt.h"
#include "plugin/hosts.h"
#include "plugin/signals.h"

#include <stdlib.h>
#include <string.h>

#ifndef STEPMGR_ENABLED
#define STEPMGR_ENABLED 0 /* before release 24.05 */
#endif

static const char *script_host(const struct tpv_gate *gate)
{
    return gate->subject->batch && gate->job.info->batch_host ? gate->job.info->batch_host : "";
}

/* Drops the faulty nodes, and as many of the last ones as there are spares left. */
static int choose(struct tpv_gate *gate, const struct tpv_strings *all)
{
    struct tpv_passage *passage = gate->passage;
    struct tpv_strings dropped = { 0 };
    struct tpv_error ignored;

    for (int i = 0; i < gate->replaced.count; i++)
        tpv_strings_add(&dropped, "%s", gate->replaced.list[i]);
    for (int i = all->count - 1; i >= 0 && dropped.count < gate->request.settings.spares; i--)
        if (tpv_hosts_find(&dropped, all->list[i]) < 0 &&
            strcmp(all->list[i], script_host(gate)) != 0)
            tpv_strings_add(&dropped, "%s", all->list[i]);
    passage->dropped[0] = '\0';
    tpv_hosts_append(passage->dropped, sizeof passage->dropped, &dropped);
    passage->host_is_faulty = tpv_hosts_find(&dropped, script_host(gate)) >= 0;
    gate->subject->dropped = passage->dropped;
    tpv_strings_clear(&dropped);
    tpv_shape_clear(&gate->shape);

    const int result = tpv_shape_make(&gate->shape, gate->job.info, gate->subject, &ignored);
    passage->gpus = gate->shape.gpus ? gate->shape.total : 0;
    return result;
}

/* A script that starts no srun would still run on its own node, so a requeue is better there. */
static bool replace_culprits(struct tpv_gate *gate)
{
    const struct tpv_settings *settings = &gate->request.settings;
    struct tpv_listener *listener = &gate->listener;
    struct tpv_strings culprits = { 0 };
    char names[256] = "";

    if (listener->verdict < TPV_FAIL || tpv_signal_caught() ||
        (settings->on_fail == TPV_ACTION_REQUEUE &&
         tpv_hosts_find(&listener->culprits, script_host(gate)) >= 0))
        return false;
    for (int i = 0; i < gate->shape.nodes.count; i++)
        if (tpv_hosts_find(&listener->culprits, gate->shape.nodes.list[i]) >= 0)
            tpv_strings_add(&culprits, "%s", gate->shape.nodes.list[i]);

    const bool enough = culprits.count && gate->replaced.count + culprits.count <= settings->spares;
    tpv_hosts_append(names, sizeof names, &culprits);
    if (culprits.count)
        tpv_listener_say(listener,
                         enough ? "tp-validate is trying again, with a spare in place of %s."
                                : "tp-validate has too few spares left to replace %s.",
                         names);
    if (enough)
        tpv_hosts_add_missing(&gate->replaced, &culprits, &(struct tpv_strings){ 0 });
    tpv_strings_clear(&culprits);
    return enough;
}

int tpv_spares_validate(struct tpv_gate *gate)
{
    const int spares = gate->request.settings.spares;
    struct tpv_strings all = { 0 };
    int result = -1;

    tpv_hosts_expand(&all, gate->job.info->nodes);
    if (spares >= all.count)
        fprintf(stderr, TPV_TOO_MANY_SPARES, spares, (long)all.count);
    while (spares < all.count && (result = choose(gate, &all)) == 0) {
        tpv_gate_validate(gate);
        if (!replace_culprits(gate))
            break;
        tpv_attempt_finish(gate, false);
        tpv_listener_reset(&gate->listener);
    }
    tpv_strings_clear(&all);
    return result;
}

/* A step manager goes on using nodes that the job has given back. And when an exclusive job
 * shrinks, slurmctld (22.05 to 26.05) keeps counting it on those nodes until its own restart, so
 * that after each later exclusive job they stand idle for minutes. */
static bool may_shrink(const job_info_t *job)
{
    return !(job->bitflags & STEPMGR_ENABLED) && job->shared != JOB_SHARED_NONE;
}

void tpv_spares_release(struct tpv_gate *gate)
{
    struct tpv_passage *passage = gate->passage;
    char *kept = tpv_hostlist(gate->shape.nodes.list, (size_t)gate->shape.nodes.count);

    passage->shrunk = kept && !passage->host_is_faulty && may_shrink(gate->job.info) &&
                      tpv_job_change(&gate->job, NULL, kept) == 0;
    tpv_listener_say(&gate->listener, "tp-validate runs the job on %s, and %s %s.",
                     kept ? kept : "", passage->shrunk ? "has released" : "keeps its steps off",
                     passage->dropped);
    if (passage->host_is_faulty)
        tpv_listener_say(&gate->listener,
                         "The script itself stays on %s, whose GPUs are hidden from it. Start all "
                         "work with srun, "
                         "and take the first node from SLURM_JOB_NODELIST.",
                         script_host(gate));
    free(kept);
}
