/* What a rank, its agent and the leader's hub say to each other. The agent passes on whatever is
 * not addressed to itself. docs/architecture.md has the order of events. */
#ifndef TPV_NET_MESSAGES_H
#define TPV_NET_MESSAGES_H

#include "common/base/trace.h"
#include "common/config/settings.h"
#include "common/model/gpu.h"
#include "common/model/json.h"

/* Grows with every change below. HELLO and VERDICT never change, so a mismatch can be reported. */
#define TPV_PROTOCOL 2

enum tpv_message {
    TPV_HELLO = 1, /* agent to hub: {token, protocol, rank, node, address} */
    TPV_VERDICT,   /* hub to agent: a report without its tables, or {refusal: error} */
    TPV_WELCOME,   /* hub to agent: {seconds} until the verdict is due */
    TPV_SPAWN,  /* hub to agent: {checks, retest, gpu, environment}; the first process needs none */
    TPV_STOP,   /* hub to agent: {seconds} to wait for the killed process */
    TPV_PULSE,  /* agent to hub: struct tpv_pulse */
    TPV_GONE,   /* agent to hub: struct tpv_gone, once for each process */
    TPV_FACTS,  /* rank to hub: see struct tpv_member */
    TPV_PLAN,   /* hub to rank: see common/net/plan.h */
    TPV_MEET,   /* rank to hub: struct tpv_meeting_call, and the rank's share */
    TPV_MET,    /* hub to rank: the meeting's result */
    TPV_RECORD, /* rank to hub: tpv_result_record */
    TPV_DONE,   /* rank to hub: {}, or an error */
};

struct tpv_pulse {
    uint64_t progress, collectives;
    int32_t permille;
    uint8_t starting, stopped;
    char check[TPV_TRACE_TEXT], step[TPV_TRACE_TEXT], call[TPV_TRACE_TEXT];
};

struct tpv_gone {
    struct tpv_pulse last;
    uint8_t clean, unkillable;
    struct tpv_error how;
};

/* The descriptors that a rank's process starts with. */
#define TPV_SOCKET_FD 3
#define TPV_PAGE_FD 4

struct tpv_start {
    struct tpv_settings settings; /* checks are those that it is likely to be given */
    int job_rank, local_rank;
    char node[TPV_MAX_NAME];
    double started, deadline;
    bool retest;
    struct tpv_gpu gpu; /* in a retest: the one that it had */
};

/* Shared between an agent and its rank. */
struct tpv_shared_page {
    uint32_t protocol, size;
    double now; /* on the agent's clock, as it starts the rank */
    struct tpv_start start;
    struct tpv_trace trace;
};

json_t *tpv_error_to_json(const struct tpv_error *error);
void tpv_error_from_json(struct tpv_error *error, const json_t *json);

/* JSON's null for no GPU. */
json_t *tpv_gpu_to_json(const struct tpv_gpu *gpu, int index);
void tpv_gpu_from_json(struct tpv_gpu *gpu, const json_t *json);

#endif
