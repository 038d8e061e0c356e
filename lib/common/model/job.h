/* The leader's view of a job: its ranks, and trials that run checks on some of them. */
#ifndef TPV_MODEL_JOB_H
#define TPV_MODEL_JOB_H

#include "common/base/trace.h"
#include "common/model/facts.h"
#include "common/model/nccl_log.h"
#include "common/model/result.h"

struct tpv_member {
    bool reachable;     /* its agent has arrived and still answers */
    int node;           /* into tpv_job.node_names; -1 where that is unknown */
    int sharers;        /* ranks on its GPU, itself included */
    int cpu_sharers;    /* ranks on its CPUs, itself included */
    bool short_of_cpus; /* those are more than the CPUs */
    struct tpv_facts facts;
    char adapter[24]; /* by which NCCL takes it to other nodes, once a trial has shown that */
};

struct tpv_trial;
struct tpv_hub;

struct tpv_job {
    struct tpv_settings settings; /* with the seed, and without the drills */
    bool launched;                /* each rank is a task of a job step */
    int size;
    struct tpv_member *members;
    int nodes;
    const char **node_names;
    double deadline; /* for the last trial; the rest of the timeout is for reporting */
    double started;
    double patience;       /* seconds without progress on any rank that make the first trial hung */
    double start_patience; /* the same for any trial, while a rank is starting CUDA or NCCL */
    struct tpv_hub *hub;

    /* Runs trials on disjoint ranks, all at once and each rank in a fresh process. Whatever the
     * ranks do, it returns by the deadline with their processes gone; -1 is for lack of memory
     * alone. */
    int (*run_trials)(struct tpv_job *job, struct tpv_trial *trials, int count, double patience,
                      struct tpv_error *err);
};

enum tpv_rank_state {
    TPV_RANK_RUNNING,     /* it was still at work or waiting when the trial was ended */
    TPV_RANK_FINISHED,    /* it ran every check, right or wrong */
    TPV_RANK_ERROR,       /* a check could not finish: see error */
    TPV_RANK_DIED,        /* its process ended: see error.message */
    TPV_RANK_STOPPED,     /* its process was stopped by a signal */
    TPV_RANK_UNREACHABLE, /* its agent is gone or silent */
};

struct tpv_outcome {
    enum tpv_rank_state state;
    double at; /* seconds into the trial at which it reached that state */
    struct tpv_error error;
    struct tpv_result *results[TPV_CHECK_COUNT]; /* NULL where it gave none */
    struct tpv_nccl_account *nccl;               /* NULL where NCCL said nothing */

    /* From this trial's process, until the rank's next; NULL if it never got so far. */
    const struct tpv_facts *facts;

    /* Where it last was: see struct tpv_trace. */
    int check; /* into the catalogue; -1 before the first */
    char step[TPV_TRACE_TEXT], call[TPV_TRACE_TEXT];
    enum tpv_call_kind call_kind;
    uint64_t collectives;
    bool meeting;      /* waiting for other ranks in a team call, and so not itself stuck */
    bool starting;     /* in a step that is slow by nature, such as NCCL's init */
    bool from_outside; /* a signal that is no crash has ended or stopped it */
    bool unkillable;   /* its process outlived SIGKILL */
};

enum tpv_ending {
    TPV_ENDING_FINISHED,  /* every rank did */
    TPV_ENDING_BROKEN,    /* a rank is in none of the first two states */
    TPV_ENDING_HUNG,      /* no rank progressed for too long */
    TPV_ENDING_TIMED_OUT, /* still progressing when time ran out */
};

struct tpv_trial {
    const int *ranks; /* of the job, in the order they take in the trial */
    int size;
    tpv_check_set checks;
    const char *const *environment; /* "NAME=VALUE" or, to unset it, "NAME"; ends with NULL */
    bool own_gpu_only;     /* each rank sees no GPU but its own, as per-task binding does */
    double start_patience; /* 0 for the job's */
    bool first;            /* it is no retest */
    bool recurs;           /* its ranks will probably be started in the same way again */

    enum tpv_ending ending;
    struct tpv_outcome *outcomes; /* one for each of ranks */
    double seconds;
    double longest_stall; /* between two steps of progress, while no rank was starting */
};

void tpv_outcome_clear(struct tpv_outcome *outcome);
void tpv_trial_clear(struct tpv_trial *trial);

/* NCCL's account of a rank of the job, in a trial whose ranks ascend. It is empty if there is none.
 */
const struct tpv_nccl_account *tpv_trial_account(const struct tpv_trial *trial, int rank);

/* Whether the ranks are under more than one kernel or network. */
bool tpv_job_spans_hosts(const struct tpv_job *job);

/* False where Slurm names no switch. */
bool tpv_share_a_leaf(const struct tpv_member *a, const struct tpv_member *b);

bool tpv_trial_saw_wrong(const struct tpv_trial *trial);

/* Each result that the ranks of a trial gave, and the index in the trial of its rank. */
#define TPV_FOR_RESULT(result, index, trial)                                                       \
    for (int index = 0; (trial)->outcomes && index < (trial)->size; index++)                       \
        for (struct tpv_result **slot = (trial)->outcomes[index].results, *result;                 \
             slot < (trial)->outcomes[index].results + TPV_CHECK_COUNT; slot++)                    \
            if ((result = *slot))

#endif
