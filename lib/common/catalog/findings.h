/* What is known of each finding. findings.def is the list. */
#ifndef TPV_CATALOG_FINDINGS_H
#define TPV_CATALOG_FINDINGS_H

#include "common/catalog/verdict.h"

#include <stdbool.h>

/* When the site's own test drains the node for a finding. */
enum tpv_drains {
    TPV_DRAINS_NEVER,
    TPV_DRAINS_IF_HARDWARE, /* where its verdict is hardware */
    TPV_DRAINS_IF_LASTING,  /* no job can use the GPUs, and a second test finds the same */
    TPV_DRAINS_ALWAYS,      /* data is wrong; beyond max-drained it still keeps the job off */
};

enum tpv_trait {
    TPV_TRAIT_BOOTING = 1 << 0,   /* a healthy node shows it for a while after it has booted */
    TPV_TRAIT_UNDER_WAY = 1 << 1, /* while it is only untested, it may end by itself */
    TPV_TRAIT_JOBS_OWN = 1 << 2,  /* the job's settings can cause it on any node */
    TPV_TRAIT_COMPARES = 1 << 3,  /* it sets nodes against each other, so it is never shared */
    TPV_TRAIT_RETRIED = 1 << 4,   /* the gate starts the validating step once more */
};

enum tpv_id {
    TPV_ID_NONE, /* only in reports that were stored without ids */
#define FINDING(symbol, id, verdict, drains, traits, meaning, remedy) TPV_ID_##symbol,
#include "common/catalog/findings.def"
#undef FINDING
    TPV_ID_COUNT
};

struct tpv_id_entry {
    const char *name;
    enum tpv_verdict verdict; /* the gravest; the code that emits it may choose a milder one */
    enum tpv_drains drains;
    unsigned traits;
    const char *meaning, *remedy;
};

extern const struct tpv_id_entry tpv_ids[TPV_ID_COUNT];

/* TPV_ID_NONE for an unknown name, or NULL. */
enum tpv_id tpv_id_from_name(const char *name);

/* Whether a finding with that verdict proves the node faulty at once. */
bool tpv_id_proves_fault(enum tpv_id id, enum tpv_verdict verdict);

#endif
