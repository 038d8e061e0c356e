/* What the site's own test makes of a report, and the settings by which it acts. */
#ifndef TPV_CMD_FAULT_H
#define TPV_CMD_FAULT_H

#include "common/config/settings.h"
#include "tpvalidate.h"

/* In a drain's reason: only a test with partners can clear the node. */
#define TPV_BETWEEN_NODES " between nodes"

struct tpv_fault {
    const char *message;
    char reason[256]; /* for Slurm, which shows little more than its first word */
    bool drains;
    bool corrupts;       /* it keeps a job off even where the node cannot be drained */
    bool only_with_gpus; /* a node without GPUs shows it too */
};

enum tpv_id tpv_finding_id(tpv_report *report, size_t finding);
enum tpv_verdict tpv_finding_verdict(tpv_report *report, size_t finding);

/* The gravest finding that proves a fault at once, or -1. Unless node is NULL, it names that alone.
 */
long tpv_gravest_proof(tpv_report *report, const char *node);

/* For a fault on that node. */
void tpv_reason_write(char *out, size_t size, const char *node, const char *id, const char *message,
                      bool drill, bool between);

/* Fills in message and reason from that finding. */
void tpv_fault_describe(struct tpv_fault *fault, tpv_config *config, tpv_report *report,
                        size_t finding, bool between);

/* Only those that acting needs. */
void tpv_fault_settings(tpv_config *config, struct tpv_settings *out);

#endif
