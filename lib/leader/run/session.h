/* One validation, as one calling process takes part in it. */
#ifndef TPV_RUN_SESSION_H
#define TPV_RUN_SESSION_H

#include "common/config/config.h"
#include "common/config/time_limits.h"
#include "common/model/report.h"
#include "common/net/messages.h"
#include "leader/control/launcher.h"
#include "leader/history/memory.h"

struct tpv_session {
    struct tpv_start start;              /* of this task's rank, or of rank 0 */
    const struct tpv_launcher *launcher; /* NULL: this process starts all ranks itself */
    int size;                            /* under a launcher; otherwise the ranks to start with */
    double arrival_by;                   /* when ranks that have not arrived are given up */
    struct tpv_time_limits limits;
    struct tpv_progress progress;
    struct tpv_report baseline;
    bool has_baseline;
    struct tpv_memory memory;
    struct tpv_report *report;
};

/* -1 where the options do not suit a job of that many ranks. */
int tpv_session_suits(const struct tpv_settings *settings, int size, struct tpv_error *err);

/* Adds an error as a finding that names nobody. One of unknown cause is a stalled bootstrap. */
void tpv_session_blame(struct tpv_session *session, const struct tpv_error *err);

/* Sees that what verified nothing is no pass, notes the time taken, and in the leader compares with
 * the baseline and writes the report's file. */
void tpv_session_seal(struct tpv_session *session);

/* Each completes the report, or returns -1 where the leader refuses the options. */
int tpv_lead(struct tpv_session *session, struct tpv_error *err);
int tpv_follow(struct tpv_session *session, struct tpv_error *err);

#endif
