/* From symptoms to culprits. */
#ifndef TPV_DIAGNOSE_DIAGNOSE_H
#define TPV_DIAGNOSE_DIAGNOSE_H

#include "common/model/job.h"
#include "common/model/report.h"

/* Before any check: adds findings on how the job was launched, from the members' facts. Returns
 * false where collectives cannot work and must not be tried. */
bool tpv_review_launch(const struct tpv_job *job, struct tpv_report *report);

/* Judges the transfers of the rdma check, which are in the report. It runs no retest, since the
 * check repeats by itself what fails. */
void tpv_judge_adapters(const struct tpv_job *job, const struct tpv_trial *first,
                        struct tpv_report *report);

/* After the first trial, good or bad, whose results and findings are already in the report:
 * explains wrong data, a hang, a lost rank, an error or a straggler, by retests until the job's
 * deadline. Every such symptom ends in a finding. */
void tpv_diagnose(struct tpv_job *job, const struct tpv_trial *first, struct tpv_report *report);

/* Last of all: takes the culprits off each finding of a mistake that all nodes share. */
void tpv_excuse_shared_mistakes(const struct tpv_job *job, struct tpv_report *report);

#endif
