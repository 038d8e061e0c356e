/* Finds the odd ones among parts that should be alike. */
#ifndef TPV_DIAGNOSE_ODD_H
#define TPV_DIAGNOSE_ODD_H

#include "common/base/map.h"
#include "common/model/report.h"

/* A property of nodes, or of their GPUs or ports. */
struct tpv_property {
    const char *name; /* "the MTU" */
    enum tpv_id id;
    const char *remedy; /* NULL for the catalogue's */
    bool best_is_norm;  /* and not the value that most have */
    bool of_gpus, of_ports;
    const char *between; /* "like nodes", if NULL */
};

/* Starts as { property }. */
struct tpv_odd_search {
    const struct tpv_property *property;
    struct tpv_map sets; /* of those that are compared with each other */
};

/* A rank's value. It is compared with those of the same kind and part; part is "" for a whole node.
 * Of values that are equally common, the one of most worth is the norm. */
struct tpv_sample {
    int rank;
    const char *kind, *part;
    double worth;
    const char *remark; /* shown beside the value, or NULL */
};
void tpv_odd_add(struct tpv_odd_search *comparison, struct tpv_sample sample, const char *format,
                 ...) TPV_PRINTF(3);

/* Reports who differs from the norm, frees the comparison, and returns whether all were alike. */
bool tpv_odd_finish(struct tpv_odd_search *comparison, struct tpv_report *report);

#endif
