/* What a rank, its agent and the leader's hub say to each other. The agent passes on whatever is
 * not addressed to itself. docs/architecture.md has the order of events. */
#ifndef TPV_NET_MESSAGES_H
#define TPV_NET_MESSAGES_H

#include "common/base/trace.h"
#include "common/model/json.h"
#include "common/net/tcp.h"

/* Grows with every change below. HELLO and VERDICT never change, so a mismatch can be reported. */
#define TPV_PROTOCOL 6

enum tpv_message {
    TPV_HELLO = 1, /* agent to hub: struct tpv_hello */
    TPV_VERDICT,   /* hub to agent: a report without its tables, or {refusal: error} */
    TPV_WELCOME,   /* hub to agent: {seconds} until the verdict is due */
    TPV_SPAWN,     /* hub to agent: struct tpv_spawn; the first process needs none */
    TPV_STOP,      /* hub to agent: {seconds} to wait for the killed process */
    TPV_PULSE,     /* agent to hub: struct tpv_pulse */
    TPV_GONE,      /* agent to hub: struct tpv_gone, once for each process */
    TPV_FACTS,     /* rank to hub: struct tpv_facts */
    TPV_PLAN,      /* hub to rank: see common/net/plan.h */
    TPV_MEET,      /* rank to hub: struct tpv_meeting_call, and the rank's share */
    TPV_MET,       /* hub to rank: the meeting's result */
    TPV_RESULT,    /* rank to hub: struct tpv_result */
    TPV_DONE,      /* rank to hub: {}, or an error */
    TPV_ACCOUNT,   /* agent to hub: struct tpv_nccl_account, just before TPV_GONE */
};

struct tpv_pulse {
    uint64_t progress, collectives;
    int32_t permille, check, call_kind; /* as in struct tpv_trace */
    uint8_t starting, stopped;
    char step[TPV_TRACE_TEXT], call[TPV_TRACE_TEXT];
};

struct tpv_gone {
    struct tpv_pulse last;
    uint8_t clean, unkillable, from_outside;
    struct tpv_error how;
};

/* The descriptors that a rank's process starts with. */
#define TPV_SOCKET_FD 3
#define TPV_PAGE_FD 4
#define TPV_LOG_FD 5 /* for NCCL's log, which thus outlives the rank */

struct tpv_start {
    struct tpv_settings settings; /* checks are those that it is likely to be given */
    int job_rank, local_rank;
    char node[TPV_MAX_NAME];
    double started, deadline;
    bool retest;
    struct tpv_gpu gpu; /* in a retest: the one that it had */

    char container[64];            /* the socket of the node's tpv-enter; "" for no container */
    struct tpv_error no_container; /* why that did not start; without an id where it did */
};

/* Shared between an agent and its rank. */
struct tpv_shared_page {
    uint32_t protocol, size;
    double now; /* on the agent's clock, as it starts the rank */
    struct tpv_start start;
    struct tpv_trace trace;
};

struct tpv_hello {
    uint64_t token[2];
    int protocol, rank;
    char node[TPV_MAX_NAME], address[TPV_ADDRESS_TEXT];
};
json_t *tpv_hello_to_json(const struct tpv_hello *hello);
void tpv_hello_from_json(struct tpv_reader *reader, json_t *json, struct tpv_hello *out);

struct tpv_spawn {
    tpv_check_set checks;
    bool retest, recurs; /* as in a trial */
    struct tpv_gpu gpu;
    struct tpv_names environment; /* "NAME=VALUE" or, to unset it, "NAME" */
};
json_t *tpv_spawn_to_json(const struct tpv_spawn *spawn);
void tpv_spawn_from_json(struct tpv_reader *reader, json_t *json, struct tpv_spawn *out);

#endif
