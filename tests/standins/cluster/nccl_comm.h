/* Inside the stand-in NCCL: its communicators (nccl_comms.c), and its collectives (nccl_data.c). */
#ifndef TPV_TESTS_STANDINS_CLUSTER_NCCL_COMM_H
#define TPV_TESTS_STANDINS_CLUSTER_NCCL_COMM_H

#include "tests/standins/cluster/standin.h"

#include <nccl.h>
#include <stdbool.h>

#define MOST_RANKS 32

struct ncclComm {
    ncclUniqueId id;
    int size, rank;
    bool stuck, slow;
    int sent[MOST_RANKS], received[MOST_RANKS];
};

/* nccl.h gives these an empty list of parameters, which in C is no prototype. */
ncclResult_t ncclGroupStart(void); /* NOLINT(readability-redundant-declaration) */
ncclResult_t ncclGroupEnd(void);   /* NOLINT(readability-redundant-declaration) */

void standin_send(ncclComm_t comm, int to, const void *data, size_t bytes);
void standin_receive(ncclComm_t comm, int from, void *data, size_t bytes);

#endif
