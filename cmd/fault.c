#include "cmd/fault.h"

#include "common/base/node_name.h"
#include "common/base/path.h"
#include "common/base/text.h"
#include "common/config/numbers.h"
#include "common/handoff/protocol.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum tpv_id tpv_finding_id(tpv_report *report, size_t finding)
{
    return tpv_id_from_name(tpv_report_finding(report, finding, "id"));
}

enum tpv_verdict tpv_finding_verdict(tpv_report *report, size_t finding)
{
    return tpv_verdict_from_name(tpv_report_finding(report, finding, "verdict"));
}

/* Wrong data comes first, and then the catalogue's order, which starts with a GPU that is lost. */
static int mildness(enum tpv_id id)
{
    return tpv_ids[id].drains == TPV_DRAINS_ALWAYS ? 0 : (int)id;
}

long tpv_gravest_proof(tpv_report *report, const char *node)
{
    long gravest = -1;

    for (size_t i = 0; i < tpv_report_findings(report); i++) {
        const char *nodes = tpv_report_finding(report, i, "nodes");
        const enum tpv_id id = tpv_finding_id(report, i);
        const enum tpv_verdict verdict = tpv_finding_verdict(report, i);

        if (!tpv_id_proves_fault(id, verdict) ||
            (node && (verdict != TPV_HARDWARE || !nodes || strcmp(nodes, node) != 0)))
            continue;
        if (gravest < 0 || mildness(id) < mildness(tpv_finding_id(report, (size_t)gravest)))
            gravest = (long)i;
    }
    return gravest;
}

void tpv_reason_write(char *out, size_t size, const char *node, const char *id, const char *message,
                      bool drill, bool between)
{
    const size_t named = strncmp(message, node, strlen(node)) == 0 ? strlen(node) : 0;

    if (named && strspn(message + named, ": "))
        message += named + strspn(message + named, ": ");
    snprintf(out, size, TPV_LOG_PREFIX "%s%s%s: %s", drill ? "DRILL " : "", id,
             between ? TPV_BETWEEN_NODES : "", message);
    tpv_text_clean(out);
}

/* The site's file has the same drills on every node. */
static bool is_drilled(tpv_config *config, const char *node)
{
    char drills[TPV_MAX_PATH], own[TPV_MAX_NAME + 8], *rest = drills;

    tpv_text_copy(drills, sizeof drills, tpv_config_get(config, "inject"));
    snprintf(own, sizeof own, "node=%s", node);
    for (const char *drill; (drill = tpv_next_item(&rest, ";"));)
        if (!strstr(drill, ",node=") || tpv_text_lists(drill, own))
            return true;
    return false;
}

void tpv_fault_describe(struct tpv_fault *fault, tpv_config *config, tpv_report *report,
                        size_t finding, bool between)
{
    char node[TPV_MAX_NAME];

    tpv_node_own_name(node, sizeof node);
    fault->message = tpv_report_finding(report, finding, "message");
    if (!fault->message)
        return;

    /* No drill plants what a passive check finds. */
    const enum tpv_id id = tpv_finding_id(report, finding);
    const int check = tpv_catalog_find(tpv_report_finding(report, finding, "check"));
    const bool drill =
        is_drilled(config, node) && (check < 0 || tpv_catalog[check].kind != TPV_PASSIVE);
    tpv_reason_write(fault->reason, sizeof fault->reason, node, tpv_ids[id].name, fault->message,
                     drill, between);
}

/* From the text in which the library gives them, which always parses. */
void tpv_fault_settings(tpv_config *config, struct tpv_settings *out)
{
    struct tpv_refusal unused;

    out->level = (enum tpv_level)tpv_word_find(tpv_level_word, tpv_config_get(config, "level"));
    out->backend =
        (enum tpv_backend)tpv_word_find(tpv_backend_word, tpv_config_get(config, "backend"));
    out->drain = strcmp(tpv_config_get(config, "drain"), "on") == 0;
    out->max_drained = (int)strtol(tpv_config_get(config, "max-drained"), NULL, 10);
    tpv_parse_duration(tpv_config_get(config, "timeout"), &out->timeout, &unused);
    tpv_text_copy(out->sysroot, sizeof out->sysroot, tpv_config_get(config, "sysroot"));
    tpv_text_copy(out->history, sizeof out->history, tpv_config_get(config, "history"));
    tpv_text_copy(out->metrics, sizeof out->metrics, tpv_config_get(config, "metrics"));
    tpv_path_expand(out->metrics, sizeof out->metrics);
}
