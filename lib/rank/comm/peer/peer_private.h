/* What the files of the custom all-reduce share. */
#ifndef TPV_RANK_COMM_PEER_PEER_PRIVATE_H
#define TPV_RANK_COMM_PEER_PEER_PRIVATE_H

#include "rank/comm/peer/peer.h"

#define TPV_PEER_ROWS 4096
#define TPV_PEER_STAGING_ROW 0

/* Counters start just below their wrap, so that no run has to be long to cross it. */
#define TPV_PEER_FIRST_COUNT (UINT32_MAX - 4)

/* This rank's side of one row of the device's table. */
struct tpv_peer_entry {
    char *buffer;
    size_t bytes;
    bool lasting;      /* registered by itself, not for one captured call */
    unsigned imported; /* a bit for each handle that is to be released */
    struct tpv_ipc_handle handles[TPV_AR_MAX_RANKS];
};

struct tpv_peer {
    unsigned blocks; /* the most in a grid; equal in all ranks */

    /* One allocation holds all that is on the device. */
    char *area;
    bool vmm;
    struct tpv_ar_row shared[TPV_AR_ALGORITHMS];
    char *staging;
    struct tpv_ar_control *control;
    struct tpv_ar_row *table;
    bool exposed; /* a peer may have the area mapped */

    struct tpv_ar_status *status;
    double patience; /* 0: none was set */

    struct tpv_peer_entry *entries;
    int rows, filled_rows, capacity; /* those beyond filled_rows await registration */

    bool forced;
    enum tpv_ar_algorithm choice, last;
};

static inline struct tpv_peer *tpv_peer_of(const struct tpv_comm *comm)
{
    return comm->state;
}

static inline bool tpv_peer_pushes(enum tpv_ar_algorithm algorithm)
{
    return algorithm == TPV_AR_PUSH || algorithm == TPV_AR_TWO_SHOT_PUSH;
}

/* peer.c: -1 once a kernel has given up. */
int tpv_peer_check(const struct tpv_comm *comm, struct tpv_error *err);

/* plan.c */
unsigned tpv_peer_block_limit(const struct tpv_device *dev, int ranks);
size_t tpv_peer_capacity(const struct tpv_comm *comm, enum tpv_ar_algorithm algorithm);
enum tpv_ar_algorithm tpv_peer_choose(const struct tpv_comm *comm, size_t bytes, bool staged);

/* Divides args->bytes among ranks and threads. */
struct tpv_grid tpv_peer_divide(const struct tpv_comm *comm, enum tpv_ar_algorithm algorithm,
                                struct tpv_ar_args *args);

/* registry.c: the row of the registered buffer that holds this range, or -1. */
int tpv_peer_find_row(const struct tpv_peer *peer, const char *buffer, size_t bytes);

/* Returns a new row, still empty, or -1. */
int tpv_peer_reserve_row(struct tpv_peer *peer, char *buffer, size_t bytes, struct tpv_error *err);

/* Collective: maps the peers' buffers of the rows from first on, and fills those rows. Where any
 * rank cannot, all return 0 and err says why; otherwise 1 or -1. last gets the last row. */
int tpv_peer_fill_rows(struct tpv_comm *comm, int first, struct tpv_ar_row *last,
                       struct tpv_error *err);
void tpv_peer_drop_rows(struct tpv_comm *comm, int first);

/* submit.c */
int tpv_peer_load_kernels(struct tpv_comm *comm, struct tpv_error *err);
int tpv_peer_submit(struct tpv_comm *comm, const struct tpv_op *ops, size_t count,
                    struct tpv_error *err);

/* host_kernels.c */
void tpv_ar_host_push(const void *args);
void tpv_ar_host_two_shot_push(const void *args);
void tpv_ar_host_one_shot(const void *args);
void tpv_ar_host_two_shot(const void *args);
void tpv_ar_host_copy(const void *args);

#endif
