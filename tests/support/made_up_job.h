/* A job on real GPUs for the diagnosis, whose trials a test makes up. */
#ifndef TPV_TESTS_SUPPORT_MADE_UP_JOB_H
#define TPV_TESTS_SUPPORT_MADE_UP_JOB_H

#include "common/model/job.h"
#include "common/model/report.h"
#include "tests/support/suite.h"

#define MAX_RANKS 16

extern int all_ranks[MAX_RANKS];
extern struct tpv_member members[MAX_RANKS];
extern struct tpv_job job;
extern struct tpv_report *report;
extern int trials_run;
extern double patience_given; /* to the trial at hand */

/* Makes a trial that has gone well go as the test wants. */
extern void (*sabotage)(struct tpv_trial *trial);

/* Of up to eight nodes. tear_down is the fixture that ends it. */
void make_job(int nodes, int per_node, const char *check);
void tear_down(void);

#define SET_FACTS(member, ...)                                                                     \
    for (int each = 0; each < job.size; each++)                                                    \
    members[each].facts.member = __VA_ARGS__
void set_nccl(int rank, const char *name, const char *value, bool in_file);
void set_nccl_everywhere(const char *name, const char *value);

void diagnose(void);

/* The pattern is of a finding, as "VERDICT [RANKS] [NODES] MESSAGE. REMEDY". */
void expect(const char *verdict, const char *pattern);

/* For sabotage. */
struct tpv_result *result_of(const struct tpv_trial *trial, int index, const char *check);
bool has_setting(const struct tpv_trial *trial, const char *setting);
bool has_rank(const struct tpv_trial *trial, int rank);
void interrupt(struct tpv_trial *trial, const char *error); /* without an error the trial hangs */
void spoil(struct tpv_trial *trial, const char *collective, const char *reduction);

#endif
