#include "cmd/drain.h"

#include "common/base/clock.h"
#include "common/base/text.h"
#include "common/config/settings.h"
#include "common/handoff/protocol.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define MAX_REASON 240
#define RECENT_SECONDS 3600

/* Slurm stamps a drain in whole seconds. */
#define STAMP_SECONDS 1.1

/* One row for each node and partition. The reason is cut to the length of our prefix, and stands
 * last, so that its text cannot shift another field. */
#define NODE_FIELDS "--Format=NodeList: ,StateComplete: ,TimeStamp: ,Gres: ,Reason:12"

struct node {
    const char *name;
    time_t since;
    bool out, down, has_gpus;
    bool counts; /* towards max-drained */
};

struct fleet {
    char *text;
    struct node *nodes; /* in the order in which they were drained, each once */
    size_t count;
    const struct node *own; /* NULL where it is in no partition */
};

static bool read_node(char *row, struct node *node)
{
    const char *name = strsep(&row, " "), *state = strsep(&row, " "), *since = strsep(&row, " ");
    const char *gres = strsep(&row, " "), *reason = row;

    if (!reason)
        return false;
    *node = (struct node){ name, .since = (time_t)strtoll(since, NULL, 10) };
    node->down = strncmp(state, "down", 4) == 0 || strstr(state, "fail");
    node->has_gpus = strncmp(gres, "gpu:", 4) == 0 || strstr(gres, ",gpu:");

    /* Slurm can leave an old reason on a node that is back in service. */
    node->out = (node->down || strstr(state, "drain")) && strncmp(reason, "none ", 5) != 0;
    node->counts = node->out && strcmp(reason, TPV_OUR_REASON) == 0 &&
                   !strstr(state, "powered_down") && time(NULL) - node->since < RECENT_SECONDS;
    return true;
}

static int compare_nodes(const void *untyped_a, const void *untyped_b)
{
    const struct node *a = untyped_a, *b = untyped_b;

    return a->since != b->since ? (a->since > b->since) - (a->since < b->since)
                                : strcmp(a->name, b->name);
}

static void clear_fleet(struct fleet *fleet)
{
    free(fleet->text);
    free(fleet->nodes);
    *fleet = (struct fleet){ 0 };
}

static int list_fleet(const struct tpv_slurm *slurm, const char *own, struct fleet *fleet,
                      struct tpv_error *err)
{
    size_t rows = 1;

    clear_fleet(fleet);
    if (tpv_slurm_call(slurm,
                       TPV_WORDS("sinfo", "--all", "--local", "--Node", "--noheader", NODE_FIELDS),
                       &fleet->text, err) < 0)
        return -1;
    for (const char *c = fleet->text; *c; c++)
        rows += *c == '\n';
    fleet->nodes = calloc(rows, sizeof *fleet->nodes);
    if (!fleet->nodes)
        return tpv_fail_memory(err);
    rows = 0;
    for (char *rest = fleet->text, *row; (row = strsep(&rest, "\n"));)
        rows += read_node(row, &fleet->nodes[rows]);
    qsort(fleet->nodes, rows, sizeof *fleet->nodes, compare_nodes);
    for (size_t i = 0; i < rows; i++) {
        if (fleet->count > 0 &&
            strcmp(fleet->nodes[i].name, fleet->nodes[fleet->count - 1].name) == 0)
            continue;
        if (strcmp(fleet->nodes[i].name, own) == 0)
            fleet->own = &fleet->nodes[fleet->count];
        fleet->nodes[fleet->count++] = fleet->nodes[i];
    }
    return 0;
}

static int count_before(const struct fleet *fleet, const struct node *end)
{
    int count = 0;

    for (const struct node *node = fleet->nodes; node < end; node++)
        count += node->counts;
    return count;
}

/* reason is NULL to undo a drain. */
static int set_state(const struct tpv_slurm *slurm, const char *node, const char *reason,
                     struct tpv_error *err)
{
    char name[TPV_MAX_NAME + 16];

    snprintf(name, sizeof name, "NodeName=%s", node);
    return tpv_slurm_call(
        slurm,
        TPV_WORDS("scontrol", "update", name, reason ? "State=DRAIN" : "State=UNDRAIN", reason),
        NULL, err);
}

int tpv_drain(const struct tpv_slurm *slurm, const struct tpv_drain *drain,
              enum tpv_drained *outcome, struct tpv_error *err)
{
    struct fleet fleet = { 0 };
    char reason[MAX_REASON];
    int result = list_fleet(slurm, drain->node, &fleet, err);

    if (result < 0)
        goto done;
    if (!fleet.own || (drain->only_with_gpus && !fleet.own->has_gpus))
        *outcome = TPV_DRAINED_NEEDLESS;
    else if (fleet.own->out)
        *outcome = TPV_DRAINED_BEFORE;
    else if (count_before(&fleet, fleet.nodes + fleet.count) >= drain->most)
        *outcome = TPV_DRAINED_TOO_MANY;
    else
        *outcome = TPV_DRAINED_NOW;
    if (*outcome != TPV_DRAINED_NOW)
        goto done;

    snprintf(reason, sizeof reason, "Reason=%s", drain->reason);
    tpv_text_clean(reason);
    result = set_state(slurm, drain->node, reason, err);
    if (result < 0)
        goto done;

    /* Slurm has no test-and-set, and all nodes of a job get here at once. Once the second of this
     * drain is over, they all see the same order of drains, and those past the limit step back. */
    tpv_sleep(STAMP_SECONDS);
    if (list_fleet(slurm, drain->node, &fleet, err) == 0 && fleet.own && fleet.own->counts &&
        !fleet.own->down && count_before(&fleet, fleet.own) >= drain->most &&
        set_state(slurm, drain->node, NULL, err) == 0)
        *outcome = TPV_DRAINED_TOO_MANY;
done:
    clear_fleet(&fleet);
    return result;
}
