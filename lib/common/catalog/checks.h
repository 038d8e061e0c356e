/* What is known of each check without linking it: enough to list, choose and plan. */
#ifndef TPV_CATALOG_CHECKS_H
#define TPV_CATALOG_CHECKS_H

#include <stdint.h>

/* The first three each hold those before them. The last is "passive", and holds that kind. */
enum tpv_level { TPV_QUICK, TPV_STANDARD, TPV_DEEP, TPV_READ_ONLY };

enum tpv_check_kind {
    TPV_PASSIVE,    /* reads state: needs no libcuda, and is safe beside running jobs */
    TPV_DEVICE,     /* exercises the rank's own GPU */
    TPV_PEER,       /* moves data among GPUs, without NCCL */
    TPV_COLLECTIVE, /* uses NCCL, or the host's stand-in for it */
};

/* What other code needs a check for. No two checks have the same role. */
enum tpv_check_role {
    TPV_NEEDS_NO_DRIVER = 1,  /* it still works where the driver hangs */
    TPV_FILLS_MEMORY,         /* it leaves little of the GPU's memory while it runs */
    TPV_RATE_DEPENDS_ON_HOST, /* so its slowness never convicts a GPU by comparison */
    TPV_PROBES_ANY_GROUP,     /* it suits a retest of any size and shape, and tells the most */
    TPV_TIMES_LINKS,
    TPV_RUNS_BESIDE_START, /* of NCCL, which it does not need */
    TPV_USES_LAYOUT,       /* of --tp and --pp */
    TPV_USES_DURATION,
    TPV_PROBES_MULTICAST, /* a hang or a crash in it is the node's set-up */
};

enum {
#define TPV_CHECK(symbol, name, level, kind, role, summary) tpv_check_index_##symbol,
#include "common/catalog/checks.def"
#undef TPV_CHECK
    TPV_CHECK_COUNT
};

struct tpv_catalog_entry {
    const char *name;
    enum tpv_level level; /* the lowest that runs it */
    enum tpv_check_kind kind;
    enum tpv_check_role role; /* or 0 */
    const char *summary;
};

/* Bit i stands for tpv_catalog[i]. */
typedef uint64_t tpv_check_set;
#define TPV_CHECK_BIT(index) ((tpv_check_set)1 << (index))

extern const struct tpv_catalog_entry tpv_catalog[TPV_CHECK_COUNT];

/* The index of that check, or -1. */
int tpv_catalog_find(const char *name);
int tpv_catalog_with_role(enum tpv_check_role role);

/* For -1, which stands for the time outside any check, "launch". */
const char *tpv_catalog_name(int index);

tpv_check_set tpv_catalog_of_level(enum tpv_level level);
tpv_check_set tpv_catalog_of_kind(enum tpv_check_kind kind);

const char *tpv_level_name(enum tpv_level level);

#endif
