/* One validation, from the plugin's side: it decides whether the user's program may start. */
#ifndef TPV_PLUGIN_GATE_H
#define TPV_PLUGIN_GATE_H

#include "common/base/command.h"
#include "common/handoff/hold.h"
#include "common/handoff/protocol.h"
#include "common/slurmctl/slurm.h"
#include "plugin/listener.h"
#include "plugin/request.h"
#include "plugin/steps.h"

/* How srun speaks to the plugin on the nodes. Only SLURM_ variables survive --export=NONE. */
#define TPV_ENV_STOP "SLURM_TP_VALIDATE_STOP" /* tasks exit with this, in place of the program */
#define TPV_ENV_NOTE "SLURM_TP_VALIDATE_NOTE" /* lines for the slurmd log... */
#define TPV_ENV_NOTE_NODES "SLURM_TP_VALIDATE_NOTE_NODES" /* ...of these nodes; unset: of all */
#define TPV_ENV_OUTCOME                                                                            \
    "SLURM_TP_VALIDATE_OUTCOME" /* for the program: see common/handoff/hold.h                      \
                                 */
#define TPV_ENV_HOLD_INSIDE "SLURM_TP_VALIDATE_INSIDE" /* held tasks wait in their container */
#define TPV_ENV_RELEASE                                                                            \
    "SLURM_TP_VALIDATE_RELEASE" /* STATUS NODES: the task releases those that wait */

/* For a held step to be released, and for its tasks to turn up: as long as srun waits for them. */
#define TPV_RELEASE_SECONDS 1800.0
#define TPV_LAUNCH_SECONDS 600.0

/* What srun offers a gate that runs beside it. */
struct tpv_launch {
    /* Has the user's step launched, with its tasks held. Returns false where it cannot be. */
    bool (*hold)(void);

    /* Tells it the status. Returns whether the step is held. If not, it never will be. */
    bool (*settle)(int status);

    bool (*is_over)(void);                                    /* srun is on its way out */
    void (*carry_note)(const char *lines, const char *nodes); /* on a step that is not held */
};

/* What a gate leaves for the program. Plain data, since it may cross a fork. Starts zeroed. */
struct tpv_passage {
    char outcome[TPV_OUTCOME_TEXT];
    bool validated; /* the ranks have given a verdict */

    char dropped[TPV_OUTCOME_TEXT]; /* spare or faulty nodes that the job must not use */
    int gpus;                       /* of the rest */
    bool shrunk;                    /* Slurm has taken the dropped ones back */
    bool host_is_faulty;            /* the batch script's own node is among them */
};

struct tpv_gate {
    const struct tpv_site *site;
    struct tpv_subject *subject;
    const struct tpv_launch *launch; /* NULL before a batch script */
    const char *key;
    struct tpv_slurm slurm;
    struct tpv_job_record job;
    struct tpv_request request;
    struct tpv_shape shape;
    struct tpv_own_step step;
    struct tpv_strings software; /* variables for the validating step */
    struct tpv_strings replaced; /* faulty nodes for which spares stand in */
    struct tpv_passage *passage;
    struct tpv_listener listener;
    struct tpv_child validator; /* the validating step's srun; no pid where there is none */
    bool joins, held, overcommit, time_extended;
    double began;
};

/* Draws a validation's key. */
void tpv_gate_key(char key[static TPV_KEY_TEXT]);

/* Validates if the user or the site's default calls for it. Returns 0 to let the program start, or
 * the status to exit with. The job's variables are this process's, and signals are being caught. */
int tpv_gate_pass(const struct tpv_site *site, const struct tpv_user_options *user,
                  struct tpv_subject *subject, const struct tpv_launch *launch, const char *key,
                  struct tpv_passage *passage);

/* Its parts, for other occasions. A process has one gate at a time. */
struct tpv_gate *tpv_gate_begin(const struct tpv_site *site, struct tpv_subject *subject,
                                const char *key, struct tpv_passage *passage);
int tpv_gate_survey(struct tpv_gate *gate, struct tpv_error *err);
void tpv_gate_validate(struct tpv_gate *gate); /* leaves the verdict with the listener */
void tpv_gate_end(struct tpv_gate *gate);

/* srun fixes the variables of a heterogeneous step's other components before tpv_gate_pass can run.
 * Called earlier, this gives them its outcome, which is known. */
void tpv_gate_forestall(const struct tpv_settings *settings);

#endif
