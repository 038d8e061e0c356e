/* Messages in the kernel log, other than Xids, that tell of a fault. */
#ifndef TPV_RANK_HEALTH_INCIDENTS_H
#define TPV_RANK_HEALTH_INCIDENTS_H

#include "common/catalog/findings.h"

#define TPV_MAX_INCIDENTS 64

/* What a message from before the run still means. */
enum tpv_afterlife {
    TPV_ONLY_NOTED,
    TPV_WARNS_A_WHILE, /* up to the threshold kernel-log-hours */
    TPV_WARNS_FOR_GOOD,
};

struct tpv_incident_kind {
    enum tpv_id id;
    enum tpv_verdict verdict; /* if it is fresh */
    enum tpv_afterlife afterlife;
    const char *meaning;
    bool of_gpus; /* from NVIDIA's driver, which forgets it when it loads again */
    bool quoted;  /* no user's text is in the message, and it says more than our words */
};

struct tpv_incident {
    const struct tpv_incident_kind *kind;
    char subject[48]; /* the device that the message names; may be empty */
    char quote[128];
    double seconds; /* after the boot, when it was last logged */
    bool fresh;
    bool told; /* for whoever judges it */
};

/* One for each kind and subject. */
struct tpv_incident_log {
    int count;
    struct tpv_incident each[TPV_MAX_INCIDENTS];
};

void tpv_incidents_parse(struct tpv_incident_log *log, const char *text, double seconds,
                         bool fresh);
void tpv_incidents_driver_loaded(struct tpv_incident_log *log);

/* Whether the driver has failed to start the GPU whose address begins so. */
bool tpv_incidents_start_failed(const struct tpv_incident_log *log, const char *address);

#endif
