#include "common/net/messages.h"

#include "common/base/text.h"

json_t *tpv_error_to_json(const struct tpv_error *error)
{
    return json_pack("{s:s, s:s, s:o, s:o}", "id", tpv_id_name(error->id), "verdict",
                     tpv_verdict_name(error->verdict), "message", tpv_json_text(error->message),
                     "remedy", tpv_json_text(error->remedy));
}

void tpv_error_from_json(struct tpv_error *error, const json_t *json)
{
    const enum tpv_verdict verdict = tpv_verdict_from_name(tpv_json_get_text(json, "verdict"));

    /* An error never passes, whatever it says of itself. */
    tpv_error_set(error, TPV_MAX(verdict, TPV_UNTESTED), tpv_json_get_text(json, "remedy"), "%s",
                  tpv_json_get_text(json, "message"));
    error->id = tpv_id_from_name(tpv_json_get_text(json, "id"));
}

json_t *tpv_gpu_to_json(const struct tpv_gpu *gpu, int index)
{
    if (!gpu->uuid[0] && !gpu->pci[0])
        return json_null();
    return json_pack("{s:o, s:o, s:o, s:i}", "uuid", tpv_json_text(gpu->uuid), "pci",
                     tpv_json_text(gpu->pci), "name", tpv_json_text(gpu->name), "index", index);
}

void tpv_gpu_from_json(struct tpv_gpu *gpu, const json_t *json)
{
    tpv_text_copy(gpu->uuid, sizeof gpu->uuid, tpv_json_get_text(json, "uuid"));
    tpv_text_copy(gpu->pci, sizeof gpu->pci, tpv_json_get_text(json, "pci"));
    tpv_text_copy(gpu->name, sizeof gpu->name, tpv_json_get_text(json, "name"));
}
