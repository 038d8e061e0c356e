/* What the commands of the form `tp-validate NAME [OPERAND] [OPTION...]` share. */
#ifndef TPV_CMD_SUBCOMMAND_H
#define TPV_CMD_SUBCOMMAND_H

#include "common/base/error.h"
#include "tpvalidate.h"

#include <jansson.h>
#include <stdbool.h>

struct tpv_call {
    tpv_config *config;
    const char *operand; /* or NULL */
    const char *file;    /* of --config, or NULL */
    bool json;
};

struct tpv_subcommand {
    const char *name, *usage;
    bool needs_operand;
    int (*run)(const struct tpv_call *call);
};

/* NULL past the last. */
const struct tpv_subcommand *tpv_subcommand(size_t index);

/* Returns its exit status, or -1 where argv[0] names none. */
int tpv_subcommand_run(tpv_config *config, int argc, const char *const argv[]);

/* Each says why on standard error, and returns the exit status. */
int tpv_refuse_call(const char *format, ...) TPV_PRINTF(1);
int tpv_fail_call(const struct tpv_error *why);

/* Prints the document, and frees it. */
void tpv_print_json(json_t *json);

int tpv_findings_run(const struct tpv_call *call);
int tpv_explain_run(const struct tpv_call *call);

#endif
