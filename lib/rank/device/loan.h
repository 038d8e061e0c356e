/* Lends a descriptor to the node's other ranks, as VMM memory and multicast objects are shared. */
#ifndef TPV_RANK_DEVICE_LOAN_H
#define TPV_RANK_DEVICE_LOAN_H

#include "common/base/error.h"

#include <pthread.h>

#define TPV_LOAN_NAME 48

struct tpv_loan {
    int fd, listener;
    char name[TPV_LOAN_NAME];
    pthread_t server;
};

/* Takes fd over, also if it fails. The loan must not move until it is closed. */
int tpv_loan_open(struct tpv_loan *loan, int fd, struct tpv_error *err);
void tpv_loan_close(struct tpv_loan *loan);

/* Returns a descriptor, or -1. */
int tpv_loan_borrow(const char *name, double deadline, struct tpv_error *err);

#endif
