#ifndef TPV_CATALOG_FINDINGS_H
#define TPV_CATALOG_FINDINGS_H

enum tpv_trait {
    TPV_CORRUPTS = 1 << 0,  /* data was wrong, and that was repeated or pinned on a part */
    TPV_UNUSABLE = 1 << 1,  /* while it lasts, no job can use the node's GPUs */
    TPV_BOOTING = 1 << 2,   /* a healthy node shows it for a while after it has booted */
    TPV_UNDER_WAY = 1 << 3, /* it may end by itself at any time */
    TPV_JOBS_OWN = 1 << 4,  /* the job's settings can cause it on any node */
};

enum tpv_id {
    TPV_ID_NONE,
#define TPV_FINDING(symbol, id, traits) TPV_ID_##symbol,
#include "common/catalog/findings.def"
#undef TPV_FINDING
};

/* "" for TPV_ID_NONE, which is also what an unknown name or NULL reads as. */
const char *tpv_id_name(enum tpv_id id);
enum tpv_id tpv_id_from_name(const char *name);

unsigned tpv_id_traits(enum tpv_id id);

#endif
