/* A report's nodes, worst first, each against the median of its like. */
#ifndef TPV_REPORT_RANKING_H
#define TPV_REPORT_RANKING_H

#include "common/base/map.h"
#include "common/model/report.h"

#define TPV_MAX_COLUMNS 16

/* A node's rate is that of its slowest GPU or port. Each is 0 where there is none. */
struct tpv_node_rate {
    double value, median, expected;
};

struct tpv_node_row {
    const char *name, *leaf, *model;   /* the last two may be "" */
    int order;                         /* in which the report first names it */
    const struct tpv_finding *finding; /* the gravest that names it, or NULL */
    struct tpv_node_rate rates[TPV_MAX_COLUMNS];
    int worst; /* the column in which it is furthest below the median, or -1 */
};

struct tpv_ranking {
    struct tpv_map by_name; /* to rows, which stay where they are */
    TPV_ARRAY(struct tpv_node_row *) rows;
    const char *columns[TPV_MAX_COLUMNS]; /* each ends in its unit */
    int ncolumns;
};

/* False without memory. Either way the caller frees its map. */
bool tpv_rank_nodes(const struct tpv_report *report, struct tpv_ranking *out);

/* Of the median; 1 for a node without rates. */
double tpv_worst_share(const struct tpv_node_row *row);

/* For a node that no finding names it is "pass", or "open" if the run has not cleared it. */
const char *tpv_node_verdict(const struct tpv_report *report, const struct tpv_node_row *row);

/* Sorts them too. 0 of none. */
double tpv_median(double *values, int count);

#endif
