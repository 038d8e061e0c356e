/* What is known of each check without linking it: enough to list, choose and plan. */
#ifndef TPV_CATALOG_CHECKS_H
#define TPV_CATALOG_CHECKS_H

#include <stdint.h>

enum tpv_level { TPV_QUICK, TPV_STANDARD, TPV_DEEP };

enum tpv_check_kind {
    TPV_PASSIVE,    /* reads state: needs no libcuda, and is safe beside running jobs */
    TPV_DEVICE,     /* exercises the rank's own GPU */
    TPV_PEER,       /* moves data among the GPUs of a node, without NCCL */
    TPV_COLLECTIVE, /* uses NCCL, or the host's stand-in for it */
};

struct tpv_catalog_entry {
    const char *name;
    enum tpv_level level; /* the lowest that runs it */
    enum tpv_check_kind kind;
    const char *summary;
};

/* Bit i stands for tpv_catalog[i]. */
typedef uint64_t tpv_check_set;
#define TPV_CHECK_BIT(index) ((tpv_check_set)1 << (index))

extern const struct tpv_catalog_entry tpv_catalog[];
extern const int tpv_catalog_size;

/* The index of that check, or -1. */
int tpv_catalog_find(const char *name);

tpv_check_set tpv_catalog_of_level(enum tpv_level level);
tpv_check_set tpv_catalog_of_kind(enum tpv_check_kind kind);

const char *tpv_level_name(enum tpv_level level);

#endif
