#include "leader/diagnose/workaround.h"

#include "common/base/text.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MAX_OWN_SETTINGS 48

static const char *const switches[] = {
    [TPV_WORKAROUND_NO_PEER_ACCESS] = "NCCL_P2P_DISABLE=1",
    [TPV_WORKAROUND_NO_NVLS] = "NCCL_NVLS_ENABLE=0",
    [TPV_WORKAROUND_NO_INFINIBAND] = "NCCL_IB_DISABLE=1",
};

struct workaround_search {
    struct tpv_retests *retests;
    const struct tpv_group *const *groups;
    int count;
    struct tpv_workaround *out;
    bool *open; /* groups whose setting is still sought */
    const char *own[MAX_OWN_SETTINGS];
    int nown;
};

/* These say where a rank is, and without them it might use another network. */
static bool must_stay(const char *name)
{
    return strncmp(name, "NCCL_SOCKET_", 12) == 0 || strcmp(name, "NCCL_HOSTID") == 0;
}

static void list_own_settings(struct workaround_search *s)
{
    const struct tpv_retests *retests = s->retests;

    for (int i = 0; i < retests->size; i++) {
        TPV_FOR (setting, retests->job->members[retests->ranks[i]].facts.nccl_settings) {
            const char *name = setting->name;
            bool known = setting->in_file || must_stay(name) || s->nown == MAX_OWN_SETTINGS;

            for (int k = 0; k < s->nown; k++)
                known |= strcmp(s->own[k], name) == 0;
            if (!known)
                s->own[s->nown++] = name;
        }
    }
}

static void name_setting(const struct workaround_search *s, struct tpv_workaround *workaround)
{
    if (workaround->kind != TPV_WORKAROUND_DEFAULTS) {
        snprintf(workaround->setting, sizeof workaround->setting, "with %s",
                 switches[workaround->kind]);
        return;
    }
    for (int i = 0; i < s->nown; i++)
        tpv_text_append(workaround->setting, sizeof workaround->setting, "%s%s",
                        i ? ", " : "without ", s->own[i]);
}

/* Runs the open groups with the workarounds first to last in force; results has one for each group.
 */
static void try_workarounds(struct workaround_search *s, int first, int last,
                            struct tpv_group *results)
{
    const char *environment[MAX_OWN_SETTINGS + TPV_COUNT(switches)] = { NULL };
    const struct tpv_trial how = { .environment = environment };
    int settings = 0, count = 0;

    for (int kind = first; kind <= last; kind++) {
        for (int i = 0; kind == TPV_WORKAROUND_DEFAULTS && i < s->nown; i++)
            environment[settings++] = s->own[i];
        if (switches[kind])
            environment[settings++] = switches[kind];
    }
    for (int i = 0; i < s->count; i++)
        if (s->open[i])
            results[count++] =
                (struct tpv_group){ s->groups[i]->ranks, .size = s->groups[i]->size };
    if (count && settings)
        tpv_retests_run(s->retests, results, count, &how);
}

static void open_disjoint(struct workaround_search *s, bool *taken)
{
    for (int i = 0; i < s->count; i++) {
        const struct tpv_group *group = s->groups[i];

        s->open[i] = true;
        for (int k = 0; k < group->size; k++)
            s->open[i] &= !taken[group->ranks[k]];
        for (int k = 0; s->open[i] && k < group->size; k++)
            taken[group->ranks[k]] = true;
    }
}

/* Most faults survive every workaround, which one round with all of them shows. It also makes any
 * workaround that is named one that passed twice. */
static void try_all_at_once(struct workaround_search *s, struct tpv_group *results)
{
    try_workarounds(s, TPV_WORKAROUND_DEFAULTS, TPV_WORKAROUND_NO_INFINIBAND, results);
    for (int i = 0; i < s->count; i++) {
        if (!s->open[i])
            continue;
        if (results->result == TPV_GROUP_FAILED)
            s->out[i].kind = TPV_WORKAROUND_NONE;
        s->open[i] = results++->result == TPV_GROUP_PASSED;
    }
}

static void try_singly(struct workaround_search *s, int kind, struct tpv_group *results)
{
    try_workarounds(s, kind, kind, results);
    for (int i = 0; i < s->count; i++) {
        if (!s->open[i] || results++->result != TPV_GROUP_PASSED)
            continue;
        s->open[i] = false;
        s->out[i].kind = kind;
        name_setting(s, &s->out[i]);
    }
}

void tpv_workarounds_find(struct tpv_retests *retests, const struct tpv_group *const *groups,
                          int count, struct tpv_workaround *out)
{
    struct workaround_search s = { retests, groups, count, out,
                                   .open = calloc(count + 1, sizeof(bool)) };
    struct tpv_group *results = calloc(count + 1, sizeof *results);
    bool *taken = calloc(retests->size, sizeof *taken);

    memset(out, 0, count * sizeof *out);
    if (s.open && results && taken) {
        list_own_settings(&s);
        open_disjoint(&s, taken);
        try_all_at_once(&s, results);
        for (int kind = TPV_WORKAROUND_DEFAULTS; kind <= TPV_WORKAROUND_NO_INFINIBAND; kind++)
            try_singly(&s, kind, results);
    }
    free(s.open);
    free(results);
    free(taken);
}
