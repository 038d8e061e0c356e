/* A check is one piece of code for both back ends. Every rank of a run calls it at the same time.
 *
 * A wrong answer goes into res, and the check goes on, so that no rank is left alone in a
 * collective. A check that does not apply counts no case and notes why. -1 means that it could not
 * finish. In a passive check that ends only the check; in others it ends the run, so ranks that can
 * foresee trouble agree on it through the team and add a finding instead. */
#ifndef TPV_RANK_CHECKS_CHECK_H
#define TPV_RANK_CHECKS_CHECK_H

#include "rank/checks/run.h"

struct tpv_check {
    bool machine; /* examines the real machine, so the host back end skips it */

    /* The scratch it needs. Where any rank lacks it, the runner reports that and runs nothing. */
    size_t (*scratch)(const struct tpv_run *run);

    int (*run)(struct tpv_run *run, struct tpv_result *res, struct tpv_error *err);

    /* Optional: runs after the last check, with the same res, to judge what grew meanwhile. */
    int (*finish)(struct tpv_run *run, struct tpv_result *res, struct tpv_error *err);
};

#define TPV_CHECK(symbol, name, level, kind, role, summary)                                        \
    extern const struct tpv_check tpv_check_##symbol;
#include "common/catalog/checks.def"
#undef TPV_CHECK

#endif
