/* Asks the RAS of the job around this process. It calls only a socket that the job listens on. */
#ifndef TPV_RANK_RAS_CLIENT_H
#define TPV_RANK_RAS_CLIENT_H

#include "common/model/nccl_settings.h"
#include "rank/ras/answer.h"

#include <netinet/in.h>

struct tpv_ras_server {
    struct sockaddr_storage address;
    unsigned port;
};

bool tpv_ras_find(struct tpv_nccl_settings nccl, struct tpv_ras_server *out);

/* Returns NULL, or why there is no answer. It takes a few seconds at most. */
const char *tpv_ras_ask(const struct tpv_ras_server *server, struct tpv_ras_answer *out);

#endif
