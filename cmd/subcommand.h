/* What the commands of the form `tp-validate NAME [OPERAND] [OPTION...]` share. */
#ifndef TPV_CMD_SUBCOMMAND_H
#define TPV_CMD_SUBCOMMAND_H

#include "common/base/strings.h"
#include "tpvalidate.h"

#include <jansson.h>
#include <stdbool.h>

struct tpv_call {
    tpv_config *config;
    const char *operand;        /* or NULL */
    const char *file;           /* of --config, or NULL */
    const char *since;          /* or NULL */
    const char *report;         /* or NULL */
    struct tpv_strings options; /* any others, for the test that it starts */
    bool json;
};

enum tpv_call_trait {
    TPV_NEEDS_OPERAND = 1 << 0,
    TPV_TAKES_SINCE = 1 << 1,
    TPV_TAKES_OPTIONS = 1 << 2,
    TPV_FOR_THE_SITE = 1 << 3, /* it reads the configuration as root's runs do */
    TPV_JUDGES_CONFIG = 1 << 4,
    TPV_GIVES_REPORT = 1 << 5, /* so it takes every format, and --report */
};

struct tpv_subcommand {
    const char *name, *usage, *summary;
    unsigned traits;
    int (*run)(const struct tpv_call *call);
};

/* NULL past the last. */
const struct tpv_subcommand *tpv_subcommand(size_t index);

/* NULL where the word, which may be NULL, names none. */
const struct tpv_subcommand *tpv_subcommand_find(const char *word);

/* Returns its exit status, or -1 where argv[0] names none. */
int tpv_subcommand_run(tpv_config *config, int argc, const char *const argv[]);

/* Each says why on standard error, and returns the exit status. */
int tpv_refuse_call(const char *format, ...) TPV_PRINTF(1);
int tpv_fail_call(const struct tpv_error *why);

/* The operand's nodes. False, after saying why, where it is no host list. */
bool tpv_call_nodes(const struct tpv_call *call, struct tpv_strings *nodes);

/* Adds the call's --config, if any, for a job that may run in another folder. */
void tpv_call_add_config(const struct tpv_call *call, struct tpv_strings *options);

/* Prints the document, and frees it. */
void tpv_print_json(json_t *json);

int tpv_findings_run(const struct tpv_call *call);
int tpv_explain_run(const struct tpv_call *call);
int tpv_history_run(const struct tpv_call *call);
int tpv_resume_run(const struct tpv_call *call);
int tpv_accept_run(const struct tpv_call *call);
int tpv_doctor_run(const struct tpv_call *call);

#endif
