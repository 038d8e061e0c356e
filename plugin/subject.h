/* What a validation stands in for: one step of a job, or the whole job. */
#ifndef TPV_PLUGIN_SUBJECT_H
#define TPV_PLUGIN_SUBJECT_H

#include <stdbool.h>
#include <stdint.h>

struct tpv_subject {
    unsigned job;
    bool whole_job;
    bool batch;            /* this is the first task of a batch job, and not srun */
    bool takes_spares;     /* nothing of the job has run yet */
    bool running;          /* we only look at a job that runs */
    int failure;           /* the program's exit status, once it has failed */
    const char *dropped;   /* nodes that Slurm still counts as the job's, or NULL */
    const char *job_tasks; /* SLURM_TASKS_PER_NODE of the job, or NULL */

    /* The step that srun is about to launch, if any; else NO_VAL, and step_nodes is NULL. The gate
     * asks Slurm for its nodes and tasks. */
    unsigned step;
    const char *step_nodes;
    const uint16_t *step_tasks; /* on each of those nodes */
    unsigned minutes;           /* its own time limit, or 0 */
    const char *parent_step;    /* the step that srun itself runs in, or NULL */

    /* srun's options, where they decide what a task starts with; else NULL. */
    const char *export, *propagate, *chdir, *task_prolog, *network;
    bool kills_on_bad_exit;
    bool without_gres;          /* --gres=none */
    bool container;             /* by an option of Slurm's or of a plugin's */
    bool pyxis;                 /* and there its tasks can be held: see plugin/held_task.h */
    const char *const *program; /* ends with NULL; NULL where it is not known */
    bool heterogeneous;
    bool no_program;
};

#endif
