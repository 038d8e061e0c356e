#include "leader/diagnose/failure.h"

#include "common/base/text.h"
#include "common/model/names.h"
#include "leader/diagnose/culprit.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct failure {
    struct tpv_retests retests;
    const struct tpv_symptom *ending, *data;
    const struct tpv_symptom *main; /* the one of them that findings are filed under */
    int *laggards;                  /* few enough to be evidence, or none */
    int nlaggards;
    bool *blamed; /* for each rank of the job: a finding names it as broken */
    char seen[2000];
};

void tpv_failure_recheck(struct tpv_job *job, const struct tpv_trial *first, const int *ranks,
                         int count, tpv_check_set kinds, struct tpv_report *report)
{
    /* Start-up has no checks. Where it hung, the driver is of no use. */
    const tpv_check_set chosen =
        first->checks
            ? first->checks
            : job->settings.checks & TPV_CHECK_BIT(tpv_catalog_with_role(TPV_NEEDS_NO_DRIVER));
    const tpv_check_set checks = chosen & kinds & tpv_catalog_of_level(TPV_QUICK);
    struct tpv_trial trials[TPV_MAX_SUSPECTS];
    int planned = 0;

    for (int i = 0; i < count && planned < TPV_MAX_SUSPECTS; i++)
        if (job->members[ranks[i]].reachable)
            trials[planned++] = (struct tpv_trial){ &ranks[i], 1, .checks = checks };
    if (!checks || !planned || !tpv_retest(job, report, trials, planned, job->patience))
        return;
    for (int i = 0; i < planned; i++)
        tpv_trial_clear(&trials[i]);
}

static void recheck(const struct failure *f, const int *ranks, int count)
{
    if (ranks && f->ending->kind != TPV_SYMPTOM_NONE)
        tpv_failure_recheck(f->retests.job, f->retests.first, ranks, count,
                            tpv_catalog_of_kind(TPV_PASSIVE) | tpv_catalog_of_kind(TPV_DEVICE),
                            f->retests.report);
}

static bool can_probe(const struct tpv_symptom *symptom)
{
    return symptom->check >= 0 && tpv_catalog[symptom->check].kind != TPV_PASSIVE;
}

static void set_probe(struct failure *f, int check)
{
    f->retests.check = check;
    f->retests.probe = TPV_CHECK_BIT(check);
    if (check == f->main->check && can_probe(f->ending))
        f->retests.probe |= TPV_CHECK_BIT(f->ending->check);
}

/* The general probe goes first, unless it has passed. */
static int first_probe(const struct failure *f)
{
    const int general = tpv_catalog_with_role(TPV_PROBES_ANY_GROUP);
    const struct tpv_trial *first = f->retests.first;
    const bool peer_checks_only = !(first->checks & tpv_catalog_of_kind(TPV_COLLECTIVE));

    if (peer_checks_only || tpv_catalog[f->main->check].kind == TPV_DEVICE)
        return f->main->check;
    for (int i = 0; i < first->size; i++)
        if (!first->outcomes[i].results[general])
            return general;
    return f->main->check;
}

/* The finding for what was seen and not pinned on anything. */
static void report_open(const struct failure *f, const int *suspects, int nsuspects,
                        const char *outcome, const char *setting, enum tpv_id id)
{
    const struct tpv_job *job = f->retests.job;
    const bool fact = f->ending->kind == TPV_SYMPTOM_LOST && f->nlaggards;
    const bool own_remedy =
        id == TPV_ID_RANK_LOST || id == TPV_ID_SLOW_START || id == TPV_ID_DEAD_PATH;
    struct tpv_name who = { "" };
    char remedy[640];
    const struct tpv_finding finding = {
        .check = tpv_catalog_name(f->main->check),
        .verdict = id == TPV_ID_SLOW_START ? TPV_UNTESTED : TPV_FAIL,
        .ranks = { f->laggards, fact ? f->nlaggards : 0 },
        .suspects = { suspects, nsuspects },
        .remedy = remedy,
        .id = id,
        .evidence = { f->main->evidence[0], f->main->evidence[1] },
    };

    snprintf(remedy, sizeof remedy, "%s%sValidate again with --seed=%" PRIu64 "%s.",
             own_remedy ? tpv_ids[id].remedy : "", own_remedy ? " " : "", job->settings.seed,
             tpv_has_time(job) ? "" : " and a longer --timeout");
    if (setting[0])
        tpv_text_append(remedy, sizeof remedy, " Retests pass %s.", setting);
    if (nsuspects)
        who = tpv_name_ranks(f->retests.report, finding.suspects);
    tpv_report_add(f->retests.report, &finding, "%s; %s%s%s", f->seen, outcome,
                   nsuspects ? ". Suspected: " : "", who.text);
}

static void report_unrepeated(const struct failure *f, const char *outcome)
{
    const bool suspected = f->ending->kind != TPV_SYMPTOM_LOST;

    report_open(f, f->laggards, suspected ? f->nlaggards : 0, outcome, "",
                tpv_untraced_id(f->main));
}

static void report_unexplained(struct failure *f, const struct tpv_conclusion *found,
                               const struct tpv_workaround *workaround)
{
    const struct tpv_symptom *repeated = found->unexplained->note;
    int suspects[TPV_MAX_SUSPECTS];

    for (int i = 0; i < found->nsuspects; i++)
        suspects[i] = f->retests.ranks[found->suspects[i]];
    report_open(f, suspects, found->nsuspects,
                found->intermittent ? "it fails in some retests and passes in others"
                : found->complete   ? "it repeats, but there are too few healthy ranks to tell "
                                      "which part is at fault"
                                    : "it repeats, but time ran out before it was traced",
                workaround->setting,
                repeated->kind == TPV_SYMPTOM_WRONG ? TPV_ID_WRONG_DATA : tpv_untraced_id(f->main));
    if (!f->nlaggards)
        recheck(f, suspects, found->nsuspects);
}

/* Whether a rank that was lost in the first trial is no part of any culprit. */
static bool loss_is_open(const struct failure *f, const struct tpv_conclusion *found)
{
    const struct tpv_symptom *symptom = found->culprits[0].sample->note;
    int *ranks = calloc((size_t)f->retests.size, sizeof *ranks);
    bool open = false;

    for (int i = 0; ranks && i < found->count; i++) {
        const int count = tpv_culprit_ranks(&f->retests, &found->culprits[i], ranks);

        for (int k = 0; k < count; k++)
            f->blamed[ranks[k]] = true;
    }
    for (int i = 0; i < f->nlaggards && f->ending->kind == TPV_SYMPTOM_LOST; i++)
        open |= !f->blamed[f->laggards[i]];
    free(ranks);
    return open && symptom->kind != TPV_SYMPTOM_LOST;
}

static void report_conclusion(struct failure *f, const struct tpv_conclusion *found)
{
    struct tpv_workaround workaround;
    const bool explained = tpv_report_culprits(&f->retests, found, &workaround);

    if (found->unexplained && !explained)
        report_unexplained(f, found, &workaround);
    else if (!found->unexplained && (!found->count || loss_is_open(f, found)))
        report_unrepeated(f, found->complete ? "it did not happen again in retests"
                                             : "time ran out before it could be repeated");
}

static void locate(struct failure *f, int probe, struct tpv_conclusion *found)
{
    set_probe(f, probe);
    for (int i = 0; i < f->nlaggards; i++) {
        const int index = tpv_retests_index(&f->retests, f->laggards[i]);

        if (index >= 0)
            tpv_locator_hint(f->retests.locator, index);
    }
    tpv_retests_search(&f->retests);
    tpv_locator_conclude(f->retests.locator, found);
}

static void search(struct failure *f)
{
    struct tpv_conclusion found;

    locate(f, first_probe(f), &found);
    if (f->retests.check != f->main->check && !found.count && !found.unexplained) {
        tpv_retests_close(&f->retests);
        if (tpv_retests_open(&f->retests, f->blamed))
            locate(f, f->main->check, &found);
    }
    report_conclusion(f, &found);
}

/* One retest of all that is not known to be broken. */
static bool rest_fails(struct tpv_retests *retests)
{
    int *all = calloc((size_t)retests->size, sizeof *all);
    struct tpv_group rest = { all, .size = retests->size };

    for (int i = 0; all && i < retests->size; i++)
        all[i] = i;
    if (all)
        tpv_retests_run(retests, &rest, 1, NULL);
    free(all);
    return rest.result == TPV_GROUP_FAILED;
}

/* A rank that is gone cannot be retested, and a signal from outside says nothing of any part. */
static bool lost_for_good(const struct failure *f)
{
    if (f->ending->from_outside)
        return f->data->kind == TPV_SYMPTOM_NONE;
    for (int i = 0; i < f->retests.first->size; i++)
        if (f->retests.first->outcomes[i].state == TPV_RANK_UNREACHABLE)
            return f->data->kind == TPV_SYMPTOM_NONE;
    return false;
}

static void explain(struct failure *f)
{
    recheck(f, f->laggards, f->nlaggards);
    f->blamed = tpv_list_broken(f->retests.job, f->retests.report);

    const bool hardware = f->retests.report->verdict == TPV_HARDWARE;
    const bool can_retest = f->blamed && can_probe(f->main) && !lost_for_good(f) &&
                            tpv_retests_open(&f->retests, f->blamed);

    if (can_retest)
        set_probe(f, f->main->check);
    if (hardware && !(can_retest && rest_fails(&f->retests))) {
        tpv_report_add(
            f->retests.report,
            TPV_FINDING(tpv_untraced_id(f->main), .check = tpv_catalog_name(f->main->check),
                        .remedy =
                            "Repair the part that the hardware finding names, and validate again."),
            "%s; the hardware fault is the likely cause", f->seen);
    } else if (can_retest) {
        search(f);
    } else {
        report_unrepeated(f, f->ending->from_outside
                                 ? "a signal from outside is no evidence of a hardware fault"
                                 : "it could not be retested");
    }
}

static void tell_seen(struct failure *f)
{
    const struct tpv_symptom *symptoms[] = { f->data, f->ending };

    for (size_t i = 0; i < TPV_COUNT(symptoms); i++) {
        char clause[sizeof f->seen];

        if (symptoms[i]->kind == TPV_SYMPTOM_NONE)
            continue;
        tpv_symptom_tell(symptoms[i], f->retests.first, f->retests.report, clause, sizeof clause);
        tpv_text_append(f->seen, sizeof f->seen, "%s%s", f->seen[0] ? ", and then " : "", clause);
    }
}

static void find_laggards(struct failure *f)
{
    const struct tpv_trial *first = f->retests.first;

    f->nlaggards = tpv_list_laggards(first, f->laggards);

    /* Where most ranks gave up, it was on those that are left. */
    if (f->ending->kind == TPV_SYMPTOM_ERROR && 2 * f->nlaggards > first->size) {
        f->nlaggards = 0;
        for (int i = 0; i < first->size; i++)
            if (first->outcomes[i].state == TPV_RANK_RUNNING)
                f->laggards[f->nlaggards++] = first->ranks[i];
    }
    if (f->ending->kind != TPV_SYMPTOM_LOST &&
        (2 * f->nlaggards > first->size || f->nlaggards > TPV_MAX_SUSPECTS))
        f->nlaggards = 0;
}

void tpv_failure_explain(struct tpv_job *job, const struct tpv_trial *first,
                         const struct tpv_symptom *ending, const struct tpv_symptom *data,
                         struct tpv_report *report)
{
    struct failure f = {
        .retests = { .job = job,
                     .report = report,
                     .first = first,
                     .traces_start = ending->starting },
        .ending = ending,
        .data = data,
        .main = data->kind != TPV_SYMPTOM_NONE ? data : ending,
        .laggards = calloc((size_t)first->size, sizeof(int)),
    };

    tell_seen(&f);
    if (f.laggards && ending->kind != TPV_SYMPTOM_NONE)
        find_laggards(&f);
    explain(&f);
    tpv_retests_close(&f.retests);
    free(f.laggards);
    free(f.blamed);
}
