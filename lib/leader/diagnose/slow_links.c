/* Compares the round trips of the pairs check, and traces the slow ones with the locator. */
#include "leader/diagnose/stragglers.h"

#include "common/base/text.h"
#include "common/model/names.h"
#include "common/model/pairs.h"
#include "leader/diagnose/culprit.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Slow links that share a rank are retested in turn, in at most this many rounds. */
#define FIRST_RETESTS 3

/* The locator's ledger holds only so many rounds, and all pairs of a large job would fill it. */
#define FAST_ROUNDS 16

enum link_path { SELF, NVLINK, PCIE, DOMAIN, NETWORK, PATHS };

/* Of the straggler threshold. Healthy GPUs may have half as many NVLinks to one peer as to another,
 * and a network is shared with other jobs. */
static const double leniency[PATHS] = { 0.5, 0.5, 0.5, 0.5, 0.8 };

/* Places in a node that are told apart. */
#define PLACES 16

struct trip {
    int a, b; /* ranks of the job, equal for a rank alone */
    enum link_path path;
    int places[2]; /* of their GPUs in their nodes */
    double seconds;
    bool entered; /* in the locator's ledger */
};

struct norms {
    double limit[PATHS];        /* 0 where the first trial had no such path */
    double place_limit[PLACES]; /* the same over the network, for each place */
};

static size_t message_bytes(const struct tpv_job *job, int a, int b)
{
    return tpv_pair_bytes(job->settings.level, job->settings.backend == TPV_BACKEND_HOST,
                          job->members[a].node != job->members[b].node);
}

static int place_of(const struct tpv_job *job, int rank)
{
    const struct tpv_facts *facts = &job->members[rank].facts;

    return tpv_gpu_exists(&facts->gpu) && facts->gpu_index >= 0 ? facts->gpu_index % PLACES : 0;
}

static enum link_path path_of(const struct tpv_job *job, const struct tpv_trial *trial, int a,
                              int b, const char *rate)
{
    const char *domain = job->members[a].facts.details.domain;

    if (job->settings.backend == TPV_BACKEND_HOST)
        return NETWORK; /* all go through the same sockets */
    if (job->members[a].node != job->members[b].node)
        return *domain && strcmp(domain, job->members[b].facts.details.domain) == 0 &&
                       tpv_trial_account(trial, a)->mnnvl != TPV_USE_OFF
                   ? DOMAIN
                   : NETWORK;
    return a == b ? SELF : strcmp(rate, TPV_PCIE_PAIR_RATE) == 0 ? PCIE : NVLINK;
}

/* Returns how many there are, and fills as many as there is room for. */
static int list_trips(const struct tpv_job *job, const struct tpv_trial *trial, struct trip *out,
                      int room)
{
    int count = 0;

    TPV_FOR_RESULT (result, i, trial) {
        if (tpv_catalog[result->check].role != TPV_TIMES_LINKS)
            continue;
        TPV_FOR (link, result->links) {
            const int a = trial->ranks[i], b = link->to;

            if (link->value > 0 && b >= 0 && b < job->size && !job->members[a].short_of_cpus &&
                !job->members[b].short_of_cpus && count++ < room)
                out[count - 1] =
                    (struct trip){ a,
                                   b,
                                   path_of(job, trial, a, b, link->name),
                                   { place_of(job, a), place_of(job, b) },
                                   2.0 * (double)message_bytes(job, a, b) / link->value / 1e9,
                                   false };
        }
    }
    return count;
}

static int compare_trips(const void *untyped_a, const void *untyped_b)
{
    const struct trip *a = untyped_a, *b = untyped_b;

    if (a->path != b->path)
        return (int)a->path - (int)b->path;
    return (a->seconds > b->seconds) - (a->seconds < b->seconds);
}

static double limit_for(const struct tpv_settings *settings, enum link_path path, double usual)
{
    const double share = tpv_threshold(settings, TPV_THRESHOLD_STRAGGLER) / 100;

    return TPV_MAX(usual / (share * leniency[path]),
                   usual + tpv_pair_margin(settings->backend == TPV_BACKEND_HOST));
}

/* Some GPUs are farther from an adapter than others, on every node. So a trip over the network is
 * also allowed what the best at its places take. trips are those, fastest first. */
static void find_place_norms(const struct tpv_settings *settings, const struct trip *trips,
                             int count, struct norms *norms)
{
    int total[PLACES] = { 0 }, seen[PLACES] = { 0 };

    for (int end = 0; end < 2 * count; end++)
        total[trips[end / 2].places[end % 2]]++;
    for (int end = 0; end < 2 * count; end++) {
        const int place = trips[end / 2].places[end % 2];

        if (seen[place]++ == (total[place] - 1) / 8)
            norms->place_limit[place] = limit_for(settings, NETWORK, trips[end / 2].seconds);
    }
}

/* In a small job one slow rank is in half of the links or more, so the norm is the best eighth. */
static void find_norms(const struct tpv_settings *settings, struct trip *trips, int count,
                       struct norms *norms)
{
    qsort(trips, (size_t)count, sizeof *trips, compare_trips);
    for (int begin = 0, end = 0; begin < count; begin = end) {
        const enum link_path path = trips[begin].path;

        while (end < count && trips[end].path == path)
            end++;
        norms->limit[path] =
            limit_for(settings, path, trips[begin + (end - begin - 1) / 8].seconds);
        if (path == NETWORK)
            find_place_norms(settings, trips + begin, end - begin, norms);
    }
}

static double limit_of(const struct norms *norms, const struct trip *trip)
{
    if (trip->path != NETWORK)
        return norms->limit[trip->path];
    return TPV_MAX(norms->limit[NETWORK], TPV_MAX(norms->place_limit[trip->places[0]],
                                                  norms->place_limit[trip->places[1]]));
}

static bool is_slow(const struct norms *norms, const struct trip *trip)
{
    return limit_of(norms, trip) > 0 && trip->seconds > limit_of(norms, trip);
}

static enum tpv_group_result rate_retest(const struct tpv_retests *retests,
                                         const struct tpv_trial *trial, struct tpv_symptom *symptom)
{
    const struct norms *norms = retests->standard;
    struct trip trips[3];
    const int count = list_trips(retests->job, trial, trips, TPV_COUNT(trips));

    for (const struct trip *trip = trips; trip < trips + TPV_MIN(count, 3); trip++) {
        if ((trip->a == trip->b) != (trial->size == 1) || norms->limit[trip->path] <= 0)
            continue;
        *symptom =
            (struct tpv_symptom){ TPV_SYMPTOM_SLOW, .check = retests->check,
                                  .over_pcie = trip->path < DOMAIN && norms->limit[PCIE] > 0,
                                  .evidence = { { "round_trip_ms", 1e3 * trip->seconds },
                                                { "limit_ms", 1e3 * limit_of(norms, trip) } } };
        snprintf(symptom->detail, sizeof symptom->detail,
                 "a round trip of %s takes %.3g ms, but similar links suggest at most %.3g ms",
                 TPV_SIZE(message_bytes(retests->job, trip->a, trip->b)), 1e3 * trip->seconds,
                 1e3 * limit_of(norms, trip));
        return is_slow(norms, trip) ? TPV_GROUP_FAILED : TPV_GROUP_PASSED;
    }
    return TPV_GROUP_UNKNOWN;
}

/* Makes a round of the slow or of the other trips that are not in the ledger yet. */
static struct tpv_round *enter(struct tpv_retests *retests, struct trip *trips, int count,
                               bool slow)
{
    struct tpv_round *round = tpv_locator_blank(retests->locator);

    for (struct trip *trip = trips; round && trip < trips + count; trip++) {
        const int a = tpv_retests_index(retests, trip->a), b = tpv_retests_index(retests, trip->b);
        const int ranks[] = { TPV_MIN(a, b), TPV_MAX(a, b) };

        if (!trip->entered && ranks[0] >= 0 && is_slow(retests->standard, trip) == slow)
            trip->entered = (slow ? tpv_locator_try : tpv_locator_add)(retests->locator, ranks,
                                                                       a == b ? 1 : 2) != NULL;
    }
    return round && round->count ? round : NULL;
}

/* Fast trips clear their ranks. Slow ones count only once they are slow again. */
static bool slowness_repeats(struct tpv_retests *retests, struct trip *trips, int count)
{
    struct tpv_round *round;
    bool repeats = false;

    for (int fast = 0; fast < FAST_ROUNDS && (round = enter(retests, trips, count, false));
         fast++) {
        for (int i = 0; i < round->count; i++)
            round->groups[i].result = TPV_GROUP_PASSED;
        tpv_locator_record(retests->locator);
    }
    for (int retest = 0; retest < FIRST_RETESTS && (round = enter(retests, trips, count, true)) &&
                         tpv_retests_run(retests, round->groups, round->count, NULL);
         retest++) {
        for (int i = 0; i < round->count; i++)
            repeats |= round->groups[i].result == TPV_GROUP_FAILED;
        tpv_locator_record(retests->locator);
    }
    return repeats;
}

static void report_unconfirmed(const struct tpv_retests *retests,
                               const struct tpv_conclusion *found)
{
    const struct tpv_symptom *symptom = found->unexplained->note;
    const struct tpv_group *group = found->unexplained;
    const int ranks[] = { retests->ranks[group->ranks[0]],
                          retests->ranks[group->ranks[group->size - 1]] };
    const struct tpv_ranks suspects = { ranks, group->size };

    /* Any other failure has been reported as it happened. */
    if (symptom->kind == TPV_SYMPTOM_SLOW)
        tpv_report_add(
            retests->report,
            TPV_FINDING(TPV_ID_STRAGGLER, .verdict = TPV_WARN,
                        .check = tpv_catalog_name(retests->check),
                        .remedy = "Validate again when the machine is quiet.", .suspects = suspects,
                        .evidence = { symptom->evidence[0], symptom->evidence[1] }),
            "%s stayed slow in a retest%s, but no part stands out",
            tpv_name_ranks(retests->report, suspects).text, tpv_symptom_particulars(symptom).text);
}

static void trace(struct tpv_retests *retests, struct trip *trips, int count)
{
    struct tpv_workaround unused;
    struct tpv_conclusion found;

    tpv_locator_pairs_only(retests->locator);
    if (!slowness_repeats(retests, trips, count))
        return;
    tpv_retests_search(retests);
    tpv_locator_conclude(retests->locator, &found);
    tpv_report_culprits(retests, &found, &unused);
    if (found.unexplained && !found.intermittent)
        report_unconfirmed(retests, &found);
}

void tpv_find_slow_links(struct tpv_job *job, const struct tpv_trial *first,
                         struct tpv_report *report)
{
    const int check = tpv_catalog_with_role(TPV_TIMES_LINKS),
              count = list_trips(job, first, NULL, 0);
    struct norms norms = { 0 };
    struct tpv_retests retests = {
        job, report, first, check, TPV_CHECK_BIT(check), rate_retest, .standard = &norms,
    };
    struct trip *trips = calloc((size_t)count + 1, sizeof *trips);
    bool *broken = tpv_list_broken(job, report);
    bool any_slow = false;

    if (!trips || !broken) {
        tpv_report_add(report, TPV_FINDING(TPV_ID_HOST_MEMORY),
                       "the links' rates could not be compared");
    } else if (!tpv_is_waived(&job->settings.waivers, TPV_ID_STRAGGLER)) {
        list_trips(job, first, trips, count);
        find_norms(&job->settings, trips, count, &norms);
        for (int i = 0; i < count; i++)
            any_slow |= is_slow(&norms, &trips[i]);
    }
    if (any_slow && tpv_retests_open(&retests, broken))
        trace(&retests, trips, count);
    tpv_retests_close(&retests);
    free(broken);
    free(trips);
}
