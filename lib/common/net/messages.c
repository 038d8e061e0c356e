#include "common/net/messages.h"

#include "common/base/text.h"

json_t *tpv_hello_to_json(const struct tpv_hello *hello)
{
    return json_pack("{s:[I, I], s:i, s:i, s:o, s:s}", "token", (json_int_t)hello->token[0],
                     (json_int_t)hello->token[1], "protocol", hello->protocol, "rank", hello->rank,
                     "node", tpv_json_text(hello->node), "address", hello->address);
}

void tpv_hello_from_json(struct tpv_reader *reader, json_t *json, struct tpv_hello *out)
{
    const char *node, *address;
    json_int_t token[2];

    if (!tpv_json_read(reader, json, "{s:[I, I], s:i, s:i, s:s, s:s}", "token", &token[0],
                       &token[1], "protocol", &out->protocol, "rank", &out->rank, "node", &node,
                       "address", &address))
        return;
    out->token[0] = (uint64_t)token[0];
    out->token[1] = (uint64_t)token[1];
    tpv_text_copy(out->node, sizeof out->node, node);
    tpv_text_clean(out->node);
    tpv_text_copy(out->address, sizeof out->address, address);
}

#define SPAWN_FORMAT "{s:I, s:b, s:b, s:o, s:o}"

json_t *tpv_spawn_to_json(const struct tpv_spawn *spawn)
{
    return json_pack(SPAWN_FORMAT, "checks", (json_int_t)spawn->checks, "retest", spawn->retest,
                     "recurs", spawn->recurs, "gpu", tpv_gpu_to_json(&spawn->gpu, 0), "environment",
                     tpv_names_to_json(spawn->environment));
}

void tpv_spawn_from_json(struct tpv_reader *reader, json_t *json, struct tpv_spawn *out)
{
    json_t *gpu, *environment;
    json_int_t checks;
    int retest, recurs, index;

    if (!tpv_json_read(reader, json, SPAWN_FORMAT, "checks", &checks, "retest", &retest, "recurs",
                       &recurs, "gpu", &gpu, "environment", &environment))
        return;
    out->checks = (tpv_check_set)checks;
    out->retest = retest;
    out->recurs = recurs;
    tpv_gpu_from_json(reader, gpu, &out->gpu, &index);
    out->environment = tpv_names_from_json(reader, environment);
}
