/* What the gate asks slurmctld. The answers are the structs of Slurm's own library, in which a
 * job's name, comment, folder or command is a member like any other, and can stand for no other.
 *
 * Each question is repeated for a few minutes while slurmctld does not answer, unless a signal ends
 * the validation. Each returns NULL, with err set, or what the caller frees with Slurm's call. */
#ifndef TPV_PLUGIN_RECORDS_H
#define TPV_PLUGIN_RECORDS_H

#include "common/base/error.h"

#include <slurm/slurm.h>
#include <stdbool.h>

#define TPV_CONTROLLER_SECONDS 300.0

/* Sets the seconds for which each question waits, in place of those. Returns what they were. */
double tpv_records_patience(double seconds);

struct tpv_job_record {
    job_info_msg_t *message; /* owns info */
    const slurm_job_info_t *info;
    char name[32]; /* as commands take it: a plain id can also mean a whole array */
};

/* Replaces what the record held, if it succeeds. */
int tpv_job_record_load(struct tpv_job_record *job, unsigned id, struct tpv_error *err);
void tpv_job_record_clear(struct tpv_job_record *job);

/* Loads the record again. */
bool tpv_job_lives(struct tpv_job_record *job, unsigned id);

bool tpv_job_is_paused(const slurm_job_info_t *job);

/* Sets its comment, or shrinks it to those nodes; the other is NULL. */
int tpv_job_change(const struct tpv_job_record *job, const char *comment, const char *nodes);

/* Sends a step's tasks the signal, once all of its nodes have launched theirs. */
int tpv_step_signal(unsigned job, unsigned step, int signal, struct tpv_error *err);

job_step_info_response_msg_t *tpv_steps_load(unsigned job, struct tpv_error *err);
slurm_step_layout_t *tpv_layout_load(unsigned job, unsigned step, struct tpv_error *err);
partition_info_msg_t *tpv_partitions_load(struct tpv_error *err);

/* False for a job that has GPUs only since it has its nodes to itself. */
bool tpv_job_asks_for_gpus(const slurm_job_info_t *job);

#endif
