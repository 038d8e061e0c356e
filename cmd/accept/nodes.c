/* What Slurm knows of the nodes to accept. */
#include "cmd/accept/accept.h"

#include "common/base/clock.h"
#include "common/base/hostlist.h"
#include "common/base/text.h"

#include <stdlib.h>
#include <string.h>

#define PATIENCE_SECONDS 60.0

int tpv_accept_ask(struct tpv_acceptance *a, const char *const *words, char **text,
                   struct tpv_error *err)
{
    a->slurm.deadline = tpv_now() + PATIENCE_SECONDS;
    return tpv_slurm_call(&a->slurm, words, text, err);
}

char *tpv_accept_list(const struct tpv_acceptance *a, enum tpv_fate fate, int *count)
{
    struct tpv_strings names = { 0 };

    TPV_FOR_ENTRY (node, a->nodes)
        if (node->value == fate)
            tpv_strings_add(&names, "%s", node->key);

    char *list = names.incomplete ? NULL : tpv_hostlist(names.list, (size_t)names.count);
    *count = names.count;
    tpv_strings_clear(&names);
    return list;
}

/* state is a base state and its flags, such as "idle+drain". */
static bool is_usable(const char *state)
{
    static const char *const bad[] = { "drain",  "fail",    "not_responding",
                                       "future", "invalid", "unknown" };

    for (size_t i = 0; i < TPV_COUNT(bad); i++)
        if (strstr(state, bad[i]))
            return false;
    return strncmp(state, "down", strlen("down")) != 0;
}

static void take_row(struct tpv_acceptance *a, char *row, struct tpv_map *partitions)
{
    const char *name = strsep(&row, " "), *partition = strsep(&row, " "),
               *available = strsep(&row, " "), *state = strsep(&row, " ");
    struct tpv_entry *node = row ? tpv_map_find(&a->nodes, name) : NULL;
    char why[256] = "";

    if (!node || node->value >= TPV_NODE_UNUSABLE)
        return;
    if (is_usable(state)) {
        node->value = TPV_NODE_IN_TEST;
        tpv_map_at(partitions, partition)->value += strcmp(available, "up") == 0;
        return;
    }
    tpv_text_append(why, sizeof why, "%s", state);
    if (strcmp(row, "none") != 0)
        tpv_text_append(why, sizeof why, " (%.200s)", row);
    node->value = TPV_NODE_UNUSABLE;
    node->data = (void *)tpv_pool_text(&a->nodes.pool, why);
}

int tpv_accept_survey(struct tpv_acceptance *a, struct tpv_error *err)
{
    struct tpv_map partitions = { 0 };
    int unknown, usable, rc = 0;
    char *rows;

    if (tpv_accept_ask(
            a,
            TPV_WORDS("sinfo", "--all", "--local", "--Node", "--noheader",
                      "--Format=NodeList: ,PartitionName: ,Available: ,StateComplete: ,Reason:"),
            &rows, err) < 0)
        return -1;
    for (char *rest = rows, *row; (row = strsep(&rest, "\n"));)
        take_row(a, row, &partitions);
    free(rows);

    char *lacking = tpv_accept_list(a, TPV_NODE_UNKNOWN, &unknown),
         *all = tpv_accept_list(a, TPV_NODE_IN_TEST, &usable);
    *a->partition = '\0';
    TPV_FOR_ENTRY (partition, partitions)
        if (partition->value == usable && !*a->partition)
            tpv_text_copy(a->partition, sizeof a->partition, partition->key);
    if (!lacking || !all)
        rc = tpv_fail_memory(err);
    else if (unknown)
        rc = tpv_fail_with(err, TPV_ID_BAD_OPTION, "sinfo -N lists those that it has.",
                           "Slurm has no node %.300s in any partition", lacking);
    else if (usable && !*a->partition)
        rc = tpv_fail_with(err, TPV_ID_BAD_OPTION, "Accept one partition's nodes at a time.",
                           "no partition that is up has all of %.300s", all);
    free(lacking);
    free(all);
    tpv_map_free(&partitions);
    return rc;
}
