/* When a measured speed is too low, and when that is the hardware's fault. */
#ifndef TPV_RANK_CHECKS_DEVICE_SPEED_H
#define TPV_RANK_CHECKS_DEVICE_SPEED_H

#include "common/config/settings.h"
#include "common/model/expected.h"
#include "common/model/result.h"
#include "rank/device/device.h"

#define TPV_SPEED_ATTEMPTS 3

struct tpv_speed {
    enum tpv_id rule;    /* memory-bandwidth, host-copy or peer-copy */
    double gbps;         /* the best of all attempts */
    double ceiling_gbps; /* 0: no floor applies */
    int attempts;
    bool unfamiliar;     /* the default floors are not known to suit this kind of card */
    const char *cause;   /* something in the set-up that could explain slowness; NULL or "" */
    const char *witness; /* what else shows a fault; NULL or "" */
};

/* A pure function. TPV_HARDWARE takes a speed that stayed below the failing floor in every
 * attempt, no cause, and a witness; memory of a familiar card needs none. Other slowness warns. */
enum tpv_verdict tpv_speed_verdict(const struct tpv_settings *settings,
                                   const struct tpv_speed *speed);

/* Counts an attempt. Where it is worth making another, pauses first and returns true. */
bool tpv_speed_again(const struct tpv_settings *settings, struct tpv_speed *speed, double gbps);

#define TPV_SPEED_NO_PEER (-1)

/* Adds the finding that the verdict calls for. what is its subject, such as "memory bandwidth". */
void tpv_speed_report(const struct tpv_settings *settings, const struct tpv_speed *speed,
                      int peer_job_rank, const char *what, struct tpv_result *res);

/* The seconds from mark 0 to 1, from 2 to 3 and so on, shortest first. */
int tpv_speed_timings(struct tpv_device *dev, int pairs, double *seconds, struct tpv_error *err);

#endif
