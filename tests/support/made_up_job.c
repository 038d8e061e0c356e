#include "tests/support/made_up_job.h"

#include "common/base/clock.h"
#include "common/base/text.h"
#include "common/model/merge.h"
#include "leader/diagnose/diagnose.h"
#include "leader/diagnose/proof.h"
#include "leader/report/build.h"
#include "rank/vendor/nccl_library.h"
#include "tpvalidate.h"

#include <regex.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char *node_names[] = { "n1", "n2", "n3", "n4", "n5", "n6", "n7", "n8" };
int all_ranks[MAX_RANKS];
struct tpv_member members[MAX_RANKS];
struct tpv_job job;
struct tpv_report *report;
int trials_run;
double patience_given;

void (*sabotage)(struct tpv_trial *trial);

struct tpv_result *result_of(const struct tpv_trial *trial, int index, const char *check)
{
    return trial->outcomes[index].results[tpv_catalog_find(check)];
}

static void play(struct tpv_trial *trial)
{
    trial->ending = TPV_ENDING_FINISHED;
    trial->outcomes = calloc((size_t)trial->size, sizeof *trial->outcomes);
    for (struct tpv_outcome *o = trial->outcomes; o < trial->outcomes + trial->size; o++) {
        *o = (struct tpv_outcome){ TPV_RANK_FINISHED, .check = -1 };
        for (int check = 0; check < TPV_CHECK_COUNT; check++) {
            if (!(trial->checks & TPV_CHECK_BIT(check)))
                continue;
            o->results[check] = malloc(sizeof(struct tpv_result));
            tpv_result_init(o->results[check], check, NULL);
            o->results[check]->cases = 1;
        }
    }
    if (sabotage)
        sabotage(trial);
}

static int run_trials(struct tpv_job *same_job, struct tpv_trial *trials, int count,
                      double patience, struct tpv_error *err)
{
    (void)err;
    ck_assert(patience <= same_job->patience);
    patience_given = patience;
    for (int i = 0; i < count; i++, trials_run++)
        play(&trials[i]);
    return 0;
}

void set_nccl(int rank, const char *name, const char *value, bool in_file)
{
    TPV_PUSH(&report->pool, members[rank].facts.nccl_settings, { name, value, in_file });
}

void set_nccl_everywhere(const char *name, const char *value)
{
    for (int rank = 0; rank < job.size; rank++)
        set_nccl(rank, name, value, false);
}

void make_job(int nodes, int per_node, const char *check)
{
    job = (struct tpv_job){
        .settings = { .checks = TPV_CHECK_BIT(tpv_catalog_find(check)), .timeout = 300 },
        .launched = true,
        .size = nodes * per_node,
        .members = members,
        .nodes = nodes,
        .node_names = node_names,
        .deadline = tpv_now() + 300,
        .patience = 30,
        .run_trials = run_trials,
    };
    sabotage = NULL;
    trials_run = 0;
    patience_given = job.patience;
    for (int rank = 0; rank < job.size; rank++) {
        struct tpv_facts *facts = &members[rank].facts;

        all_ranks[rank] = rank;
        members[rank] = (struct tpv_member){ true, rank / per_node, .sharers = 1 };
        *facts = (struct tpv_facts){ .gpu.name = "H100",
                                     .gpu_index = rank % per_node,
                                     .visible = per_node };
        snprintf(facts->gpu.uuid, sizeof facts->gpu.uuid, "GPU-%d", rank);
        snprintf(facts->gpu.pci, sizeof facts->gpu.pci, "0000:%d1:00.0", 4 + rank % per_node * 2);
        tpv_text_copy(facts->host, sizeof facts->host, node_names[rank / per_node]);
    }
    report = tpv_report_new(&job.settings, "pmix", job.size);
    report->job = 1;
    tpv_report_describe_job(report, &job);
}

void tear_down(void)
{
    TPV_FOR (finding, report->findings)
        note_provoked(finding->id, finding->verdict);
    tpv_report_free(report);
}

void diagnose(void)
{
    struct tpv_trial first = { all_ranks, job.size, .checks = job.settings.checks, .first = true };

    ck_assert(tpv_review_launch(&job, report));
    play(&first);
    tpv_weigh_slowness(&job, &first, report);
    tpv_report_take_findings(report, &first);
    tpv_diagnose(&job, &first, report);
    tpv_trial_clear(&first);
}

void expect(const char *verdict, const char *pattern)
{
    char text[8000] = "";
    regex_t regex;

    for (size_t i = 0; i < tpv_report_findings(report); i++)
        tpv_text_append(
            text, sizeof text, "%s [%s] [%s] %s. %s\n", tpv_report_finding(report, i, "verdict"),
            tpv_report_finding(report, i, "ranks"), tpv_report_finding(report, i, "nodes"),
            tpv_report_finding(report, i, "message"), tpv_report_finding(report, i, "remedy"));
    ck_assert_int_eq(regcomp(&regex, pattern, REG_EXTENDED | REG_NEWLINE | REG_NOSUB), 0);

    const bool found = regexec(&regex, text, 0, NULL, 0) == 0;
    regfree(&regex);
    ck_assert_msg(found && strcmp(tpv_report_verdict(report), verdict) == 0, "%s", text);
}

bool has_setting(const struct tpv_trial *trial, const char *setting)
{
    for (const char *const *entry = trial->environment; entry && *entry; entry++)
        if (strcmp(*entry, setting) == 0)
            return true;
    return false;
}

bool has_rank(const struct tpv_trial *trial, int rank)
{
    for (int i = 0; i < trial->size; i++)
        if (trial->ranks[i] == rank)
            return true;
    return false;
}

void interrupt(struct tpv_trial *trial, const char *error)
{
    trial->ending = error ? TPV_ENDING_BROKEN : TPV_ENDING_HUNG;
    for (struct tpv_outcome *o = trial->outcomes; o < trial->outcomes + trial->size; o++) {
        tpv_outcome_clear(o);
        o->state = error ? TPV_RANK_ERROR : TPV_RANK_RUNNING;
        tpv_error_set(&o->error, tpv_nccl_cause(error ? error : ""), "%s", error ? error : "");
        o->check = tpv_catalog_find("collectives");
        o->collectives = 1;
        tpv_text_copy(o->step, sizeof o->step, "NCCL all-reduce of 4 KiB");
    }
}

void spoil(struct tpv_trial *trial, const char *collective, const char *reduction)
{
    for (int i = 0; i < trial->size; i++) {
        struct tpv_result *result = result_of(trial, i, "collectives");

        result->wrong = 1;
        result->metrics.first_wrong = (struct tpv_first_wrong){ collective, reduction, "fp32",
                                                                196 << 10, .smaller_pass = true };
    }
}
