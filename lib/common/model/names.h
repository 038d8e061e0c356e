/* Ranks and nodes as a message names them. Long lists are cut. Each value lasts to the end of the
 * full expression that holds the call. */
#ifndef TPV_MODEL_NAMES_H
#define TPV_MODEL_NAMES_H

#include "common/model/report.h"

struct tpv_name {
    char text[400];
};

/* "n2 GPU 5 (0000:9b:00.0)", or "n2 rank 5" without a GPU. */
struct tpv_name tpv_name_rank(const struct tpv_report *report, int rank);
#define TPV_RANK(report, rank) (tpv_name_rank(report, rank).text)

/* "n[1-3]" */
struct tpv_name tpv_name_nodes(const struct tpv_report *report, struct tpv_ranks ranks);

/* For a sentence: as tpv_name_rank for one, else "ranks 0-3,7 on n[1-2]". */
struct tpv_name tpv_name_ranks(const struct tpv_report *report, struct tpv_ranks ranks);

/* For the front of a message: "n2 GPUs 0-3", "n[1-2] ranks 0,9", a link's two ends, or nodes. */
struct tpv_name tpv_name_subject(const struct tpv_report *report, enum tpv_scope scope,
                                 struct tpv_ranks ranks);

/* "n[1-3]" and "0-3,7", in at most width bytes. */
struct tpv_name tpv_list_names(struct tpv_names names, size_t width);
struct tpv_name tpv_list_ranks(struct tpv_ranks ranks, size_t width);

#endif
