/* What the plugin and the command tell each other. It is private: both come from one build.
 *
 * The plugin sets variables. The command's tasks answer on standard output, which srun gathers, in
 * lines of the form "@tp-validate TASK KIND TEXT". */
#ifndef TPV_CLI_PROTOCOL_H
#define TPV_CLI_PROTOCOL_H

/* Marks the validating step. Its value is one of the two below. */
#define TPV_ENV_ATTEMPT "TP_VALIDATE_PLUGIN_ATTEMPT"
#define TPV_ATTEMPT_FIRST "first" /* a stalled bootstrap is not reported, but tried again */
#define TPV_ATTEMPT_LAST "last"

/* "LEVEL BACKEND", as numbers: for the summary of a validation that is cut short. */
#define TPV_ENV_KIND "TP_VALIDATE_PLUGIN_KIND"

#define TPV_ENV_STEP "TP_VALIDATE_PLUGIN_STEP"           /* the user's step, for the diagnosis */
#define TPV_ENV_REPORT "TP_VALIDATE_PLUGIN_REPORT"       /* set: the user wants the whole report */
#define TPV_ENV_LOG_FD "TP_VALIDATE_PLUGIN_LOG_FD"       /* where lines for the slurmd log go */
#define TPV_ENV_SLURM_BIN "TP_VALIDATE_PLUGIN_SLURM_BIN" /* the folder of scontrol */

#define TPV_TAG "@tp-validate "

/* Slurm may cut a longer line in two, and put another task's line between the halves. */
#define TPV_TAG_MAX_TEXT 900

#define TPV_SAY_STARTED "started"     /* said for the task, by the plugin on its node */
#define TPV_SAY_ASSEMBLED "assembled" /* no task is inside PMIx any more */
#define TPV_SAY_PROGRESS "progress"   /* FRACTION CHECK */
#define TPV_SAY_STALLED "stalled"
#define TPV_SAY_LOGGED "logged"     /* NODE: its slurmd log will get the summary */
#define TPV_SAY_MORE "more"         /* the start of the text of this task's next line */
#define TPV_SAY_LINE "line"         /* the summary, or a finding */
#define TPV_SAY_REPORT "report"     /* a line of the whole report */
#define TPV_SAY_CULPRITS "culprits" /* NODE,NODE... */
#define TPV_SAY_REFUSED "refused"   /* why; in place of a verdict */
#define TPV_SAY_VERDICT "verdict"

/* Every line for a log starts so. */
#define TPV_LOG_PREFIX "tp-validate: "

/* Stands in for the summary where a node refused the options, and so nothing was validated. */
#define TPV_LOG_REFUSED "action=refused - "

/* A line among those for the slurmd log: this node's hardware was blamed. */
#define TPV_RELAY_RETEST "retest"

/* Slurm's own variable, and its values in a node's prolog and epilog. */
#define TPV_ENV_CONTEXT "SLURM_SCRIPT_CONTEXT"
#define TPV_CONTEXT_PROLOG "prolog_slurmd"
#define TPV_CONTEXT_EPILOG "epilog_slurmd"

#define TPV_STATE_DIR "/run/tp-validate"

#endif
