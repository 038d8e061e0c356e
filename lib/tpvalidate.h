/* libtpvalidate: prove that a job's GPUs and collectives work, or name the culprit.
 *
 * Configure, run, read the results. The library neither prints nor exits, and never loads CUDA
 * into the caller: each rank is a child process. See libtpvalidate(3). */
#ifndef TPVALIDATE_H
#define TPVALIDATE_H

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct tpv_config tpv_config;
typedef struct tpv_report tpv_report;

/* The library's release, such as "1.0.0". */
const char *tpv_version(void);

/* The checks, in the order they run. Each returns NULL past the last one. */
const char *tpv_check_name(size_t index);
const char *tpv_check_level(size_t index);
const char *tpv_check_summary(size_t index);

/* Built-in defaults only. NULL when out of memory. */
tpv_config *tpv_config_new(void);
void tpv_config_free(tpv_config *config);

/* Sets one option of tp-validate(1), named without its dashes. Returns 0, or -1. */
int tpv_config_set(tpv_config *config, const char *key, const char *value);

/* Reads the configuration file, the environment and then these options, as the command does.
 * argv holds no program name. Returns 0, or -1. */
int tpv_config_parse(tpv_config *config, int argc, const char *const argv[]);

/* The value in force, as text that lasts until the next call on config. NULL for an unknown key. */
const char *tpv_config_get(tpv_config *config, const char *key);

/* Likewise where that value comes from: "default", "FILE:LINE", "environment" or "option". */
const char *tpv_config_source(tpv_config *config, const char *key);

/* Cause and remedy of the last failure of a call that took config. */
const char *tpv_config_error(const tpv_config *config);

/* Has the leader call fn about once a second while a long check runs; done goes from 0 to 1. */
void tpv_config_on_progress(tpv_config *config,
                            void (*fn)(void *arg, const char *check, double done), void *arg);

/* Once a run has taken two seconds, has the leader call fn about once a second with a few words on
 * what it is doing, unless the check tells its progress. */
void tpv_config_on_activity(tpv_config *config, void (*fn)(void *arg, const char *what), void *arg);

/* Has the leader call fn once all tasks have arrived. From then on none is inside PMIx. */
void tpv_config_on_assembly(tpv_config *config, void (*fn)(void *arg), void *arg);

/* With the option "launcher", has each task call fn before its container starts, and with done set
 * once that has started or failed. The start may take that many seconds, or for 0 as long as the
 * timeout, which begins only afterwards. */
void tpv_config_on_container(tpv_config *config, double seconds, void (*fn)(void *arg, int done),
                             void *arg);

/* Gives the report's `when`: "command", the default, "before", "prolog", "epilog" or "health".
 * seconds, unless 0, is all the time that the caller has. Unlike a shorter timeout it does not make
 * a rank count as hung any sooner. Returns 0, or -1. */
int tpv_config_set_occasion(tpv_config *config, const char *when, double seconds);

/* Makes this a run after a program has ended with that exit status, which tells what has changed
 * meanwhile. counters is the format "counters" of this node's report from before it, or NULL. */
void tpv_config_set_aftermath(tpv_config *config, int status, const char *counters);

/* After that many seconds, unless 0, a run whose checks still make progress ends as "untested". One
 * that has failed, or has stood still for half that time, goes on to its diagnosis. */
void tpv_config_set_soft_limit(tpv_config *config, double seconds);

/* How the tasks of a launcher without PMIx find each other: rank 0 publishes one line of text, and
 * every other task looks it up. That line admits to the run, so keep it from other users. */
typedef struct tpv_bootstrap {
    const char *name; /* the report's `bootstrap` */
    int rank, size, local_rank;
    void *arg;
    int (*join)(void *arg, double seconds);           /* optional, and called first; 0, or -1 */
    const char *(*node_of)(void *arg, int rank);      /* NULL where it is not known */
    int (*publish)(void *arg, const char *line);      /* 0, or -1 */
    const char *(*lookup)(void *arg, double seconds); /* NULL where none came in that time */
} tpv_bootstrap;

/* bootstrap must last until tpv_validate returns. */
void tpv_config_set_bootstrap(tpv_config *config, const tpv_bootstrap *bootstrap);

/* Runs the checks and returns within the timeout, with all GPU memory released. Under a PMIx
 * launcher every task calls it, and is one rank; elsewhere it starts the ranks itself. A sick job
 * still gives a report: NULL means that config was refused (see tpv_config_error). */
tpv_report *tpv_validate(tpv_config *config);
void tpv_report_free(tpv_report *report);

/* A report from its format "json", of any release. NULL where text is none, or memory is short. */
tpv_report *tpv_report_parse(const char *text);

/* "pass", "warn", "fail", "hardware", "setup" or "untested". */
const char *tpv_report_verdict(const tpv_report *report);

/* The command's exit status for that verdict: 0 allows the job to go on. */
int tpv_report_status(const tpv_report *report);

/* Non-zero in the one task that holds the whole report and should show it. The others hold the
 * verdict and the leading findings. */
int tpv_report_is_leader(const tpv_report *report);

/* Non-zero in one task of each node. */
int tpv_report_is_node_leader(const tpv_report *report);

/* Findings, gravest first. field is "id", "check", "verdict", "message", "remedy", or one of the
 * comma-separated lists "ranks", "nodes", "gpus", "adapters" and "switches". The text lasts as long
 * as the report. NULL past the last finding, or for an unknown field. */
size_t tpv_report_findings(const tpv_report *report);
const char *tpv_report_finding(tpv_report *report, size_t index, const char *field);

/* format is "text", "color" (text for a terminal), "brief" (its findings and verdict, without
 * colour), "json", "junit", "prometheus", "nodes", "csv", "html", "log" (the summary line and a
 * line for each finding), "notes" (sentences on what the verdict may not cover) or "counters" (one
 * line, of this node). The caller frees the result. NULL for an unknown format, where there is
 * nothing to write, or when out of memory. */
char *tpv_report_format(const tpv_report *report, const char *format);

#ifdef __cplusplus
}
#endif

#endif
