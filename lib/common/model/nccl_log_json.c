#include "common/model/json.h"

#define ACCOUNT_FORMAT                                                                             \
    "{s:s, s:s, s:s, s:s, s:s, s:i, s:o, s:o, s:[i, i, i, i], s:[i, i, i], s:s, s:i}"

json_t *tpv_nccl_account_to_json(const struct tpv_nccl_account *a)
{
    const struct tpv_nccl_connections *c = &a->connections;
    json_t *adapters = json_array(), *warnings = json_array();

    for (int i = 0; i < a->nadapters; i++)
        tpv_json_append(&adapters, json_pack("[s, i]", a->adapters[i].name, a->adapters[i].mbps));
    for (int i = 0; i < a->nwarnings; i++)
        tpv_json_append(&warnings, json_string(a->warnings[i]));
    return json_pack(ACCOUNT_FORMAT, "network", a->network, "plugin", a->plugin, "provider",
                     a->provider, "domain", a->domain, "own_adapter", a->own_adapter, "clique",
                     a->clique, "adapters", adapters, "warnings", warnings, "connections", c->peer,
                     c->shared_memory, c->network, c->direct, "uses", a->gpudirect, a->nvls,
                     a->mnnvl, "last_words", a->last_words, "harmless", a->nharmless);
}

void tpv_nccl_account_from_json(struct tpv_reader *reader, json_t *json, struct tpv_nccl_account *a)
{
    struct tpv_nccl_connections *c = &a->connections;
    const char *network, *plugin, *provider, *domain, *own_adapter, *text;
    json_t *adapters, *warnings, *item;
    int gpudirect, nvls, mnnvl, mbps;
    size_t i;

    *a = (struct tpv_nccl_account){ 0 };
    if (!tpv_json_read(reader, json, ACCOUNT_FORMAT, "network", &network, "plugin", &plugin,
                       "provider", &provider, "domain", &domain, "own_adapter", &own_adapter,
                       "clique", &a->clique, "adapters", &adapters, "warnings", &warnings,
                       "connections", &c->peer, &c->shared_memory, &c->network, &c->direct, "uses",
                       &gpudirect, &nvls, &mnnvl, "last_words", &text, "harmless", &a->nharmless))
        return;
    TPV_KEEP_IN(a->network, network);
    TPV_KEEP_IN(a->plugin, plugin);
    TPV_KEEP_IN(a->provider, provider);
    TPV_KEEP_IN(a->domain, domain);
    TPV_KEEP_IN(a->own_adapter, own_adapter);
    TPV_KEEP_IN(a->last_words, text);
    a->gpudirect = (enum tpv_nccl_use)gpudirect;
    a->nvls = (enum tpv_nccl_use)nvls;
    a->mnnvl = (enum tpv_nccl_use)mnnvl;
    json_array_foreach (tpv_json_list(reader, adapters), i, item) {
        if (i >= TPV_NCCL_ADAPTERS || !tpv_json_read(reader, item, "[s, i]", &text, &mbps))
            break;
        TPV_KEEP_IN(a->adapters[i].name, text);
        a->adapters[a->nadapters++].mbps = mbps;
    }
    json_array_foreach (tpv_json_list(reader, warnings), i, item) {
        if (i >= TPV_NCCL_WARNINGS || !tpv_json_read(reader, item, "s", &text))
            break;
        TPV_KEEP_IN(a->warnings[i], text);
        a->nwarnings++;
    }
}
