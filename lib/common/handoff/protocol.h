/* What the plugin and the command tell each other. It is private: both come from one build.
 *
 * The plugin sets variables. The command's tasks answer on standard output, which srun gathers, in
 * lines of the form "@tp-validateKEY TASK KIND TEXT". The key is drawn for each validation, so no
 * text that a user gave beforehand, and that srun repeats, can pass for such a line. */
#ifndef TPV_HANDOFF_PROTOCOL_H
#define TPV_HANDOFF_PROTOCOL_H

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

/* "NODE FILE": where a batch job's output goes, and the node that writes it. */
#define TPV_ENV_OUTPUT "TP_VALIDATE_PLUGIN_OUTPUT"

#define TPV_ENV_KEY "TP_VALIDATE_PLUGIN_KEY"
#define TPV_ENV_OUT_FD "TP_VALIDATE_PLUGIN_OUT_FD"   /* the task's real standard output */
#define TPV_ENV_NO_PMIX "TP_VALIDATE_PLUGIN_NO_PMIX" /* set: the tasks meet through srun */
#define TPV_ENV_HELD                                                                               \
    "TP_VALIDATE_PLUGIN_HELD" /* set: the user's tasks wait, see common/handoff/hold.h */
#define TPV_ENV_STATE "TP_VALIDATE_PLUGIN_STATE" /* the folder of markers */

/* Of the user's program, as words for tpv_strings_split: its first ones, the changes of a
 * leading env, and the words that start its container, which beat the site's launcher. */
#define TPV_ENV_LAUNCHER "TP_VALIDATE_PLUGIN_LAUNCHER"
#define TPV_ENV_PROGRAM "TP_VALIDATE_PLUGIN_PROGRAM"
#define TPV_ENV_CHANGES "TP_VALIDATE_PLUGIN_CHANGES"

/* Set: the ranks run in the container of the user's held tasks. */
#define TPV_ENV_JOIN "TP_VALIDATE_PLUGIN_JOIN"

/* The exit status of the program after whose failure this runs, and the node's counters at its
 * gate. */
#define TPV_ENV_AFTER "TP_VALIDATE_PLUGIN_AFTER"
#define TPV_ENV_SINCE "TP_VALIDATE_PLUGIN_SINCE"

#define TPV_ENV_TERMINAL "TP_VALIDATE_PLUGIN_TERMINAL" /* set: a person is watching */
#define TPV_ENV_COLOR "TP_VALIDATE_PLUGIN_COLOR"       /* set: the whole report may have colours */

/* Has the plugin in an srun do this for the job SLURM_JOB_ID, in place of any step of srun's own.
 */
#define TPV_ENV_ERRAND "TP_VALIDATE_PLUGIN_ERRAND"
#define TPV_ERRAND_AFTER "after "   /* STATUS: of its batch script */
#define TPV_ERRAND_SPARES "spares " /* WORDS: salloc's command, which follows the gate */
#define TPV_ERRAND_LOOK "look"      /* at a running job */

/* Set in an epilog: there is no test unless the job has run out of time. */
#define TPV_ENV_IF_TIMED_OUT "TP_VALIDATE_PLUGIN_IF_TIMED_OUT"

/* Set in an epilog: a job of several nodes has blamed this one. */
#define TPV_ENV_BETWEEN "TP_VALIDATE_PLUGIN_BETWEEN"

/* Set in a prolog: srun will wait for it, however long it takes. */
#define TPV_ENV_SRUN_WAITS "TP_VALIDATE_PLUGIN_SRUN_WAITS"

#define TPV_TAG "@tp-validate"
#define TPV_KEY_TEXT 33

/* Slurm may cut a longer line in two, and put another task's line between the halves. */
#define TPV_TAG_MAX_TEXT 900

#define TPV_SAY_STARTED "started"   /* said for the task, by the plugin on its node */
#define TPV_SAY_ENTERING "entering" /* it waits for its container */
#define TPV_SAY_ENTERED "entered"   /* that has started or failed, and it waits to be told to go */
#define TPV_SAY_ASSEMBLED "assembled" /* no task is inside PMIx any more */
#define TPV_SAY_PROGRESS "progress"   /* FRACTION CHECK */
#define TPV_SAY_ACTIVITY "activity"   /* words for a terminal */
#define TPV_SAY_STALLED "stalled"
#define TPV_SAY_LOGGED "logged"     /* NODE: its slurmd log will get the summary */
#define TPV_SAY_MORE "more"         /* the start of the text of this task's next line */
#define TPV_SAY_LINE "line"         /* the summary, or a finding */
#define TPV_SAY_BRIEF "brief"       /* a line that a terminal gets in place of those */
#define TPV_SAY_REPORT "report"     /* a line of the whole report */
#define TPV_SAY_NOTE "note"         /* a sentence for a user who asked for validation */
#define TPV_SAY_CULPRITS "culprits" /* NODE,NODE... */
#define TPV_SAY_REFUSED "refused"   /* why; in place of a verdict */
#define TPV_SAY_VERDICT "verdict"
#define TPV_SAY_ADDRESS "address"   /* PORT TOKEN TOKEN ADDRESS of the leader */
#define TPV_SAY_RELEASED "released" /* NODE: the user's tasks there no longer wait */

/* The plugin's lines, which srun copies to every task's standard input. */
#define TPV_TELL_NODE "node"       /* RANKS NAME, for each node in the order of the ranks */
#define TPV_TELL_GO "go"           /* no task waits for its container any more */
#define TPV_TELL_ADDRESS "address" /* as the leader said it */
#define TPV_TELL_RELEASE "release" /* the program may start */

/* Every line for a log starts so. */
#define TPV_LOG_PREFIX "tp-validate: "

/* Stands in for the summary where a node refused the options, and so nothing was validated. */
#define TPV_LOG_REFUSED "action=refused - "

/* A line among those for the slurmd log: this node's hardware was blamed. */
#define TPV_RELAY_RETEST "retest"

/* The start of another: the node's counters follow. */
#define TPV_RELAY_SINCE "since "

/* Slurm's own variable, and its values in a node's prolog and epilog. */
#define TPV_ENV_CONTEXT "SLURM_SCRIPT_CONTEXT"
#define TPV_CONTEXT_PROLOG "prolog_slurmd"
#define TPV_CONTEXT_EPILOG "epilog_slurmd"
#define TPV_CONTEXT_HEALTH "health_check" /* our script's own */

#define TPV_STATE_DIR "/run/tp-validate"

#endif
