#include "leader/diagnose/changes.h"

#include "common/base/text.h"

#include <stdio.h>
#include <string.h>

/* These say where a rank is, and which network it takes. */
static bool must_stay(const char *name)
{
    return strncmp(name, "NCCL_SOCKET_", strlen("NCCL_SOCKET_")) == 0 ||
           tpv_text_lists("NCCL_HOSTID,NCCL_NET,NCCL_NET_PLUGIN,NCCL_IB_DISABLE", name);
}

/* nccl.conf sets only what the environment lacks, so its settings are undone by a value that NCCL
 * takes for the default. That is the empty one, except in the lists of what is allowed. */
static const char *default_value(const char *name)
{
    if (strcmp(name, "NCCL_ALGO") == 0)
        return "^";
    return strcmp(name, "NCCL_PROTO") == 0 ? "^LL128" : "";
}

static void undo(const struct tpv_nccl_setting *setting, struct tpv_changes *out)
{
    const size_t length = strlen(setting->name);
    struct tpv_change *change = out->at;

    while (change < out->at + out->count && !(strcspn(change->text, "=") == length &&
                                              strncmp(change->text, setting->name, length) == 0))
        change++;
    if (must_stay(setting->name) || change == out->at + TPV_MAX_CHANGES)
        return;
    if (change == out->at + out->count) {
        *change = (struct tpv_change){ .cause = TPV_ID_NCCL_SETTING };
        tpv_text_copy(change->text, sizeof change->text, setting->name);
        out->count++;
    }
    if (setting->in_file)
        snprintf(change->text, sizeof change->text, "%s=%s", setting->name,
                 default_value(setting->name));
}

void tpv_changes_undo_settings(const struct tpv_retests *retests, const struct tpv_group *group,
                               struct tpv_changes *out)
{
    out->count = 0;
    for (int i = 0; i < group->size; i++)
        TPV_FOR (setting,
                 retests->job->members[retests->ranks[group->ranks[i]]].facts.nccl_settings)
            undo(setting, out);
}

void tpv_changes_close_paths(const struct tpv_retests *retests, const struct tpv_group *group,
                             struct tpv_changes *out)
{
    const int rank = retests->ranks[group->ranks[0]];
    const struct tpv_nccl_account *nccl = tpv_trial_account(retests->first, rank);
    const bool in_domain = retests->job->members[rank].facts.details.domain[0];
    const bool across = group->spans, inside = !group->spans || group->size > 2;
    const bool rdma = across && !tpv_nccl_uses_sockets(nccl);
    const bool own_verbs = !nccl->network[0] || strcmp(nccl->network, "IB") == 0;
    const struct {
        bool applies;
        struct tpv_change change;
    } paths[] = {
        { across && in_domain, { "NCCL_MNNVL_ENABLE=0", TPV_ID_IMEX } },
        { nccl->nvls != TPV_USE_OFF, { "NCCL_NVLS_ENABLE=0", TPV_ID_NVLS } },
        { true, { "NCCL_PROTO=^LL128" } },
        { true, { "NCCL_CUMEM_HOST_ENABLE=0", TPV_ID_NCCL_PATH } },
        { true, { "NCCL_CUMEM_ENABLE=0", TPV_ID_NCCL_PATH } },
        { rdma && inside, { "NCCL_PXN_DISABLE=1" } },
        { rdma, { "NCCL_DMABUF_ENABLE=0", TPV_ID_NCCL_PATH } },
        { rdma, { "NCCL_NET_GDR_LEVEL=0", TPV_ID_NCCL_PATH } },
        { inside || in_domain, { TPV_NO_PEER_ACCESS } },
        { inside, { "NCCL_SHM_DISABLE=1", TPV_ID_NCCL_PATH } },
        { rdma && own_verbs, { TPV_NO_INFINIBAND } },
        { rdma && !own_verbs, { TPV_NO_PLUGIN_NETWORK } },
    };

    out->count = 0;
    for (size_t i = 0; i < TPV_COUNT(paths); i++)
        if (paths[i].applies)
            out->at[out->count++] = paths[i].change;
}
