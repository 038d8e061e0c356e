/* The whole diagnosis, with its default time limits, on simulated jobs under a simulated clock.
 *
 *   TPV_SCENARIOS  how many each row gets
 *   TPV_ROW        runs only the row with that index
 *   TPV_VERBOSE    describes each lasting fault that is not named exactly */
#include "common/base/clock.h"
#include "common/base/text.h"
#include "common/config/config.h"
#include "common/config/time_limits.h"
#include "leader/diagnose/diagnose.h"
#include "leader/report/build.h"
#include "tests/support/suite.h"
#include "tests/support/world.h"

#include <malloc.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MAX_RANKS 16384
#define MAX_NAMED 64

/* Of a group, whose rank is killed from outside; and of a round, in which one never starts. */
#define KILLED_SHARE 0.005
#define STALLED_SHARE 0.02

#define STALL_SECONDS 0.3 /* the longest between two steps of a healthy trial */
#define STANDARD_CHECKS_SECONDS 10

static struct world world;
static double clock_now;
static int scenario, rounds;

/* Fresh processes and NCCL's start: 3 s for a pair, 24 s for 1,024 ranks and 92 s for 16,384. */
static double start_seconds(int ranks)
{
    return 2 + 0.7 * sqrt(ranks);
}

static bool strikes(const struct fault *fault, const struct tpv_trial *trial)
{
    if (!world_meets(&world, fault, trial->ranks, trial->size))
        return false;
    if (trial->first || !(fault->misses || fault->asleep))
        return true;

    const int spell = (int)(clock_now / fault->spell_seconds);
    unsigned short of_spell[3] = { scenario, spell, fault - world.faults };
    for (int i = 0; i < 4; i++)
        nrand48(of_spell);
    return erand48(of_spell) >= fault->asleep && erand48(world.random) >= fault->misses;
}

/* Wrong data shows only where nothing else ends the trial. */
static const struct fault *what_strikes(const struct tpv_trial *trial)
{
    const struct fault *worst = NULL;

    for (const struct fault *f = world.faults; f < world.faults + world.count; f++)
        if (strikes(f, trial) && (!worst || f->symptom > worst->symptom))
            worst = f;
    return worst;
}

static void finish(struct tpv_trial *trial, int check, bool wrong)
{
    struct tpv_result *result = trial->outcomes->results[check] = malloc(sizeof *result);

    tpv_result_init(result, check, NULL);
    result->cases = 1;
    if (wrong)
        tpv_result_wrong(result, "a bit has flipped");
    for (int i = 0; i < trial->size; i++)
        trial->outcomes[i].state = TPV_RANK_FINISHED;
}

static void lose(struct tpv_trial *trial, int rank, bool from_outside)
{
    trial->ending = TPV_ENDING_BROKEN;
    for (int i = 0; i < trial->size; i++) {
        if (trial->ranks[i] != rank)
            continue;
        trial->outcomes[i].state = TPV_RANK_DIED;
        trial->outcomes[i].from_outside = from_outside;
        tpv_error_set(&trial->outcomes[i].error, TPV_ID_ERROR, "a signal");
    }
}

/* In a hang every rank has handed in as many collectives, so none gives itself away. */
static void play(const struct tpv_job *job, struct tpv_trial *trial, double patience, bool stalled)
{
    const int check = tpv_catalog_with_role(TPV_PROBES_ANY_GROUP);
    const struct fault *fault = what_strikes(trial);
    const enum tpv_symptom_kind symptom = fault ? fault->symptom : TPV_SYMPTOM_NONE;

    trial->outcomes = calloc((size_t)trial->size, sizeof *trial->outcomes);
    for (int i = 0; i < trial->size; i++) {
        trial->outcomes[i].check = check;
        trial->outcomes[i].collectives = 1;
    }
    trial->ending = TPV_ENDING_HUNG;
    trial->longest_stall = STALL_SECONDS;
    trial->seconds = start_seconds(trial->size);
    if (stalled) {
        trial->outcomes->starting = true;
        trial->outcomes->check = -1;
        trial->seconds = trial->start_patience ? trial->start_patience : job->start_patience;
    } else if (!trial->first && erand48(world.random) < KILLED_SHARE) {
        lose(trial, trial->ranks[0], true);
    } else if (symptom == TPV_SYMPTOM_HUNG) {
        trial->seconds += patience;
    } else if (symptom == TPV_SYMPTOM_LOST) {
        lose(trial, fault->a, false);
    } else if (symptom == TPV_SYMPTOM_ERROR) {
        trial->ending = TPV_ENDING_BROKEN;
        trial->seconds += trial->first ? job->patience : patience;
        trial->outcomes->state = TPV_RANK_ERROR;
        tpv_error_set(&trial->outcomes->error, TPV_ID_DEAD_PATH, "the retries ran out");
    } else {
        trial->ending = TPV_ENDING_FINISHED;
        finish(trial, check, fault);
    }
    if (clock_now + trial->seconds > job->deadline) {
        tpv_outcome_clear(trial->outcomes);
        trial->ending = TPV_ENDING_TIMED_OUT;
        trial->seconds = job->deadline - clock_now;
    }
}

static int run_trials(struct tpv_job *job, struct tpv_trial *trials, int count, double patience,
                      struct tpv_error *err)
{
    const bool stalls = !trials->first && erand48(world.random) < STALLED_SHARE;
    const int stalled = stalls ? (int)(nrand48(world.random) % count) : -1;
    double seconds = 0;

    (void)err;
    for (int i = 0; i < count; i++) {
        play(job, &trials[i], patience, i == stalled);
        seconds = fmax(seconds, trials[i].seconds);
    }
    rounds += !trials->first;
    tpv_clock_set(clock_now += seconds);
    return 0;
}

struct row {
    int size, per_node;
    const char *level; /* quick is a prolog's */
    enum world_sort sort;
    int scenarios, least_exact_percent;
};

static struct tpv_job make_job(const struct row *row)
{
    static struct tpv_member members[MAX_RANKS];
    static char names[MAX_RANKS][12];
    static const char *node_names[MAX_RANKS];
    struct tpv_job job = { .size = row->size,
                           .members = members,
                           .nodes = row->size / row->per_node,
                           .node_names = node_names,
                           .run_trials = run_trials };
    tpv_config *config = tpv_config_new();

    ck_assert_int_eq(tpv_config_set(config, "level", row->level), 0);
    ck_assert_int_eq(tpv_config_settle(config, &job.settings), 0);
    tpv_config_free(config);

    const struct tpv_time_limits limits = tpv_time_limits(&job.settings, job.size);
    job.settings.timeout = limits.timeout;
    job.settings.prolog = job.settings.level == TPV_QUICK;
    job.deadline = tpv_trials_deadline(0, limits.timeout);
    job.patience = limits.patience;
    job.start_patience = limits.start_patience;
    for (int rank = 0; rank < job.size; rank++) {
        members[rank] = (struct tpv_member){ true, rank / row->per_node, .sharers = 1 };
        snprintf(names[rank], sizeof names[rank], "n%d", rank);
        node_names[rank] = names[rank];
    }

    /* Slurm knows one switch for each node, whatever its rails. */
    const int leaf_nodes = world_leaf_nodes(&(struct world){ row->size, row->per_node });
    for (int rank = 0; row->sort >= WORLD_SWITCHES && rank < job.size; rank++)
        members[rank].facts.leaf = names[members[rank].node / leaf_nodes];
    return job;
}

/* Before the collectives, `standard` has run its other checks, and made a second communicator. */
static void diagnose(struct tpv_job *job, struct tpv_report *report)
{
    static int all[MAX_RANKS];
    struct tpv_trial first = { all, job->size,
                               TPV_CHECK_BIT(tpv_catalog_with_role(TPV_PROBES_ANY_GROUP)),
                               .first = true };

    for (int rank = 0; rank < job->size; rank++)
        all[rank] = rank;
    clock_now =
        job->settings.level == TPV_QUICK ? 1 : STANDARD_CHECKS_SECONDS + start_seconds(job->size);
    rounds = 0;
    run_trials(job, &first, 1, job->patience, NULL);
    tpv_diagnose(job, &first, report);
    tpv_trial_clear(&first);
}

static struct fault read_zone(const struct tpv_finding *finding)
{
    const char *rail = strstr(finding->message, "the rail of GPU ");
    const int leaf =
        finding->switches.count ? (int)strtol(finding->switches.at[0] + 1, NULL, 10) : 0;
    const int rank = leaf * world_leaf_nodes(&world) * world.per_node +
                     (rail ? (int)strtol(rail + strlen("the rail of GPU "), NULL, 10) : 0);
    const bool uplinks = strstr(finding->message, "the uplinks of");

    if (!finding->switches.count)
        return (struct fault){ finding->id == TPV_ID_RAIL ? FAULT_RAIL
                               : rail                     ? FAULT_RAIL_SPINE
                                                          : -1,
                               rank, rank };
    if (finding->nodes.count != world_leaf_nodes(&world))
        return (struct fault){ -1 };
    return (struct fault){ (rail ? FAULT_LEAF : FAULT_RACK) + uplinks, rank, rank };
}

/* What a finding tells its reader. Its kind is -1 if it names nothing. */
static struct fault read_finding(const struct tpv_finding *finding)
{
    static const struct {
        const char *words;
        int kind;
    } kinds[] = {
        { "switch or a rail", -1 },
        { "every pairing across", TPV_CULPRIT_NETWORK },
        { "every pairing", TPV_CULPRIT_STACK },
        { "every other node", TPV_CULPRIT_NODE_UPLINK },
        { "on another node", TPV_CULPRIT_UPLINK },
        { "each rank of", TPV_CULPRIT_NODE },
        { "every partner", TPV_CULPRIT_GPU },
        { "even alone", TPV_CULPRIT_GPU },
        { "the link between", TPV_CULPRIT_LINK },
    };
    const struct tpv_ranks ranks = finding->ranks;
    struct fault named = { -1, ranks.count ? ranks.at[0] : 0,
                           ranks.count ? ranks.at[ranks.count - 1] : 0 };

    if (finding->id == TPV_ID_SWITCH || finding->id == TPV_ID_RAIL)
        return read_zone(finding);
    for (size_t i = 0; i < TPV_COUNT(kinds); i++) {
        if (strstr(finding->message, kinds[i].words)) {
            named.kind = kinds[i].kind == TPV_CULPRIT_LINK && ranks.count > 2
                             ? TPV_CULPRIT_NODE_LINK
                             : kinds[i].kind;
            break;
        }
    }
    if (named.kind < TPV_CULPRIT_NETWORK && !ranks.count)
        named.kind = -1;
    return named;
}

/* A part is healthy unless it lies within a fault of a GPU, a link or a node. A node whose uplink
 * is broken is not healthy. A finding that convicts only a node must have such a fault among its
 * suspects. */
static bool blames_healthy(const struct tpv_finding *finding)
{
    struct fault named = read_finding(finding);

    if (finding->verdict != TPV_HARDWARE)
        return false;
    if (finding->suspects.count == 2)
        named =
            (struct fault){ TPV_CULPRIT_LINK, finding->suspects.at[0], finding->suspects.at[1] };
    if (named.kind == TPV_CULPRIT_NODE && world.size > world.per_node)
        named.kind = TPV_CULPRIT_NODE_UPLINK;
    for (const struct fault *f = world.faults; f < world.faults + world.count; f++)
        if (named.kind >= 0 && f->kind < TPV_CULPRIT_NETWORK && world_within(&world, &named, f))
            return false;
    return true;
}

static void describe(const struct tpv_report *report)
{
    printf("seed %d, %d rounds, %.0f s:", scenario, rounds, clock_now);
    for (const struct fault *f = world.faults; f < world.faults + world.count; f++)
        printf(" %d(%d,%d,alone %d,symptom %d,misses %.2f,asleep %.2f of %.0f s)", f->kind, f->a,
               f->b, f->alone, f->symptom, f->misses, f->asleep, f->spell_seconds);
    for (int i = 0; i < TPV_MIN(report->findings.count, 5); i++)
        printf("\n    %s: %.240s", tpv_verdict_name(report->findings.at[i].verdict),
               report->findings.at[i].message);
    printf("\n");
}

struct score {
    int exact, convicted, blamed, passed;
    double rounds, seconds;
};

static void add_score(const struct row *row, const struct tpv_report *report, struct score *score)
{
    struct fault named[MAX_NAMED];
    bool blamed = false, open = false, unproven = false;
    int count = 0;

    TPV_FOR (finding, report->findings) {
        const struct fault fault = read_finding(finding);

        blamed |= blames_healthy(finding);
        open |= fault.kind < 0 || count == MAX_NAMED;
        unproven |= finding->verdict == TPV_FAIL;
        if (!open)
            named[count++] = fault;
    }

    const bool exact = !open && world_is_named(&world, named, count);
    score->exact += exact;
    score->convicted += exact && !unproven;
    score->blamed += blamed;
    score->passed += report->verdict < TPV_UNTESTED;
    score->rounds += rounds;
    score->seconds += clock_now;
    if (blamed || (!exact && row->sort != WORLD_INTERMITTENT && getenv("TPV_VERBOSE")))
        describe(report);
}

static const struct row rows[] = {
    { 8, 8, "standard", WORLD_LASTING, 1000, 99 },
    { 8, 8, "standard", WORLD_INTERMITTENT, 1000 },
    { 8, 8, "quick", WORLD_LASTING, 1000 },
    { 8, 8, "quick", WORLD_INTERMITTENT, 1000 },
    { 64, 8, "standard", WORLD_LASTING, 1000, 99 },
    { 64, 8, "standard", WORLD_INTERMITTENT, 300 },
    { 64, 8, "standard", WORLD_SWITCHES, 300 },
    { 77, 7, "standard", WORLD_LASTING, 500, 98 },
    { 1024, 8, "standard", WORLD_LASTING, 100, 99 },
    { 1024, 8, "standard", WORLD_INTERMITTENT, 30 },
    { 1024, 8, "standard", WORLD_SWITCHES, 30 },
    { MAX_RANKS, 8, "standard", WORLD_LASTING, 4, 99 },
    { MAX_RANKS, 8, "standard", WORLD_INTERMITTENT, 2 },
    { MAX_RANKS, 8, "standard", WORLD_SWITCHES, 2 },
    { 128, 8, "standard", WORLD_FABRIC, 200, 99 },
    { 1024, 8, "standard", WORLD_FABRIC, 100, 99 },
    { MAX_RANKS, 8, "standard", WORLD_FABRIC, 12, 99 },
};

static int setting(const char *name, int otherwise)
{
    const char *text = getenv(name);

    return text ? (int)strtol(text, NULL, 10) : otherwise;
}

START_TEST(no_healthy_part_is_hardware_and_lasting_faults_are_named)
{
    static const char *const sorts[] = { "lasting", "intermittent", "mixed", "fabric" };
    const struct row *row = &rows[_i];
    const int scenarios = setting("TPV_SCENARIOS", row->scenarios);
    struct tpv_job job = make_job(row);
    struct score score = { 0 };

    /* Each round's outcomes would otherwise be fresh pages. */
    mallopt(M_MMAP_MAX, 0);
    mallopt(M_TRIM_THRESHOLD, 1 << 30);
    for (scenario = 0; scenario < scenarios; scenario++) {
        struct tpv_report *report = tpv_report_new(&job.settings, "pmix", job.size);

        world = world_draw(row->size, row->per_node, row->sort, scenario);
        tpv_report_describe_job(report, &job);
        diagnose(&job, report);
        add_score(row, report, &score);
        tpv_report_free(report);
    }
    printf("%d GPUs at %s, %d %s faults: %d exact, %d of them proven; %d blamed a healthy part; "
           "%.1f rounds and %.0f of %.0f s on average\n",
           row->size, row->level, scenarios, sorts[row->sort], score.exact, score.convicted,
           score.blamed, score.rounds / scenarios, score.seconds / scenarios, job.settings.timeout);
    fflush(stdout);
    ck_assert_int_eq(score.blamed, 0);
    ck_assert_int_eq(score.passed, 0);
    ck_assert_int_ge(100 * score.exact, row->least_exact_percent * scenarios);
}
END_TEST

void add_tests(TCase *tests)
{
    const int only = setting("TPV_ROW", -1);

    tcase_set_timeout(tests, 4 * 3600);
    tcase_add_loop_test(tests, no_healthy_part_is_hardware_and_lasting_faults_are_named,
                        TPV_MAX(only, 0), only < 0 ? (int)TPV_COUNT(rows) : only + 1);
}
