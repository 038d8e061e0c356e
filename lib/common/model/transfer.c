#include "common/model/transfer.h"

#include "common/model/json.h"

const char *tpv_route_word(size_t route)
{
    static const char *const words[] = { "host", "gpu", "rail" };

    return route < TPV_COUNT(words) ? words[route] : NULL;
}

const char *tpv_transfer_end_word(size_t end)
{
    static const char *const words[] = { "pass", "stall", "wrong", "refused" };

    return end < TPV_COUNT(words) ? words[end] : NULL;
}

void tpv_transfers_add(struct tpv_pool *pool, struct tpv_transfers *list,
                       struct tpv_transfer transfer)
{
    const char **texts[] = { &transfer.adapter, &transfer.board, &transfer.addressing,
                             &transfer.peer_adapter, &transfer.why };

    for (size_t i = 0; i < TPV_COUNT(texts); i++)
        *texts[i] = tpv_pool_text(pool, *texts[i]);
    TPV_PUSH(pool, *list, transfer);
}

#define FORMAT                                                                                     \
    "{s:i, s:s, s:i, s:s, s:s, s:i, s:b, s:s, s:i, s:s, s:i, s:s, s:s, s:i, s:i, s:o, s:o}"

json_t *tpv_transfers_to_json(struct tpv_transfers transfers)
{
    json_t *list = json_array();

    TPV_FOR (t, transfers)
        tpv_json_append(&list,
                        json_pack(FORMAT, "rank", t->rank, "adapter", t->adapter, "port", t->port,
                                  "board", t->board, "addressing", t->addressing, "mtu", t->mtu,
                                  "incidental", t->incidental, "route", tpv_route_word(t->route),
                                  "peer", t->peer, "peer_adapter", t->peer_adapter, "peer_port",
                                  t->peer_port, "end", tpv_transfer_end_word(t->end), "why", t->why,
                                  "passed_bytes", t->passed_bytes, "at_bytes", t->at_bytes, "gbps",
                                  tpv_rate_to_json(t->gbps), "expected_gbps",
                                  tpv_rate_to_json(t->expected_gbps)));
    return list;
}

struct tpv_transfers tpv_transfers_from_json(struct tpv_reader *reader, json_t *json)
{
    struct tpv_transfers list = { 0 };
    json_t *item, *gbps, *expected;
    size_t i;

    json_array_foreach (tpv_json_list(reader, json), i, item) {
        struct tpv_transfer t;
        const char *route, *end;
        int incidental;

        if (!tpv_json_read(reader, item, FORMAT, "rank", &t.rank, "adapter", &t.adapter, "port",
                           &t.port, "board", &t.board, "addressing", &t.addressing, "mtu", &t.mtu,
                           "incidental", &incidental, "route", &route, "peer", &t.peer,
                           "peer_adapter", &t.peer_adapter, "peer_port", &t.peer_port, "end", &end,
                           "why", &t.why, "passed_bytes", &t.passed_bytes, "at_bytes", &t.at_bytes,
                           "gbps", &gbps, "expected_gbps", &expected))
            break;
        t.incidental = incidental;
        t.route = (enum tpv_route)tpv_json_word(reader, tpv_route_word, route);
        t.end = (enum tpv_transfer_end)tpv_json_word(reader, tpv_transfer_end_word, end);
        t.gbps = tpv_rate_from_json(reader, gbps);
        t.expected_gbps = tpv_rate_from_json(reader, expected);
        tpv_transfers_add(reader->pool, &list, t);
    }
    return list;
}
