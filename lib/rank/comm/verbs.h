/* RDMA through libibverbs, which is loaded at run time: reliable connections that write to and read
 * from the other end's memory, set up as NCCL sets up its own. */
#ifndef TPV_RANK_COMM_VERBS_H
#define TPV_RANK_COMM_VERBS_H

#include "common/base/error.h"

#include <stdbool.h>
#include <stdint.h>

struct tpv_verbs_port;
struct tpv_verbs_queue;

struct tpv_verbs_choice {
    const char *adapter;
    int port, gid_index, pkey_index, service_level, traffic_class;
};

struct tpv_verbs_region {
    uint64_t address;
    uint32_t local_key, remote_key;
};

/* What the other end of a connection must know. Plain data. */
struct tpv_verbs_address {
    uint8_t gid[16];
    uint32_t queue;
    uint16_t lid, mtu; /* the MTU in bytes */
};

int tpv_verbs_load(struct tpv_error *err);

/* The error is TPV_ID_RDMA_SETUP or TPV_ID_GID; it is TPV_ID_UNSUPPORTED where the library does
 * not list the adapter. Closing releases the port's regions and queues too, and accepts NULL. */
int tpv_verbs_open(const struct tpv_verbs_choice *choice, struct tpv_verbs_port **out,
                   struct tpv_error *err);
void tpv_verbs_close(struct tpv_verbs_port *port);

/* All but its queue. */
const struct tpv_verbs_address *tpv_verbs_address_of(const struct tpv_verbs_port *port);

/* dma_buf is a descriptor of that memory, or -1. The error is TPV_ID_UNSUPPORTED where the library
 * or the kernel takes no descriptors. */
int tpv_verbs_register(struct tpv_verbs_port *port, void *memory, size_t bytes, int dma_buf,
                       struct tpv_verbs_region *out, struct tpv_error *err);

int tpv_verbs_queue_new(struct tpv_verbs_port *port, struct tpv_verbs_queue **out,
                        struct tpv_verbs_address *address, struct tpv_error *err);

/* The other end may be the queue itself. The error is TPV_ID_RDMA_FAILURE where it does not answer.
 */
int tpv_verbs_connect(struct tpv_verbs_queue *queue, const struct tpv_verbs_address *other,
                      struct tpv_error *err);

/* Starts up to TPV_VERBS_DEPTH copies of the same message. */
#define TPV_VERBS_DEPTH 8
enum tpv_verbs_direction { TPV_VERBS_WRITE, TPV_VERBS_READ };
int tpv_verbs_post(struct tpv_verbs_queue *queue, enum tpv_verbs_direction direction,
                   struct tpv_verbs_region local, struct tpv_verbs_region remote, size_t bytes,
                   int copies, struct tpv_error *err);

/* 1 once all of them have ended, 0 until then, or -1, after which the queue is of no use. */
int tpv_verbs_poll(struct tpv_verbs_queue *queue, struct tpv_error *err);

#endif
