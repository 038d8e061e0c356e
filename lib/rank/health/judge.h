/* Turns readings into findings, with the site's waivers and thresholds. Nothing here reads the
 * machine. */
#ifndef TPV_RANK_HEALTH_JUDGE_H
#define TPV_RANK_HEALTH_JUDGE_H

#include "common/config/settings.h"
#include "common/model/result.h"
#include "rank/health/incidents.h"
#include "rank/health/snapshot.h"

struct tpv_judge {
    const struct tpv_settings *settings;
    struct tpv_result *res;
    enum tpv_scope scope;
    bool peers;                     /* the job has other GPUs on this node */
    bool loaded;                    /* the GPU has been put to work */
    const struct tpv_gpu *unranked; /* the GPU, if it is not the rank's own */

    bool counted[TPV_ID_COUNT];
    enum tpv_verdict found[TPV_ID_COUNT], earlier[TPV_ID_COUNT];
};

/* Counts the rule as a case, once. */
void tpv_judge_count(struct tpv_judge *judge, enum tpv_id rule);

/* The same where the reading is known, and only then true. Otherwise it notes why not. */
bool tpv_judge_has(struct tpv_judge *judge, enum tpv_id rule, struct tpv_reading reading);

/* The finding of a rule, whose id it has. The judge gives it its subject. */
void tpv_judge_find(struct tpv_judge *judge, const struct tpv_finding *draft, const char *format,
                    ...) TPV_PRINTF(3);

/* A finding that no rule governs. */
void tpv_judge_error(struct tpv_judge *judge, const struct tpv_error *error);

/* Begins a second look, in which a rule speaks only if it has something graver to say. */
void tpv_judge_again(struct tpv_judge *judge);

/* The threshold, noted if the site has set it. */
double tpv_judge_threshold(struct tpv_judge *judge, enum tpv_threshold threshold);

/* 0 unless both are known, and where the counter was cleared in between. */
uint64_t tpv_growth(struct tpv_reading before, struct tpv_reading after);

/* What one snapshot shows, and what only the difference between two does. */
void tpv_judge_state(struct tpv_judge *judge, const struct tpv_snapshot *now);
void tpv_judge_growth(struct tpv_judge *judge, const struct tpv_snapshot *before,
                      const struct tpv_snapshot *after);

/* Their parts for PCIe, NVLink and the fabric. */
void tpv_judge_pcie(struct tpv_judge *judge, const struct tpv_snapshot *now);
void tpv_judge_nvlinks(struct tpv_judge *judge, const struct tpv_snapshot *now);
void tpv_judge_fabric(struct tpv_judge *judge, const struct tpv_snapshot *now);
void tpv_judge_pcie_growth(struct tpv_judge *judge, const struct tpv_snapshot *before,
                           const struct tpv_snapshot *after);
void tpv_judge_nvlink_growth(struct tpv_judge *judge, const struct tpv_snapshot *before,
                             const struct tpv_snapshot *after);

/* For any PCIe device. where ends the message. */
void tpv_judge_pcie_errors(struct tpv_judge *judge, const struct tpv_pcie_errors *before,
                           const struct tpv_pcie_errors *after, double seconds, const char *where);

/* Whether a witness says that more NVLinks should be up; and whether links are down, with or
 * without one, for which neither design nor set-up accounts. */
bool tpv_nvlinks_lacking(const struct tpv_settings *settings, const struct tpv_snapshot *now);
bool tpv_nvlinks_broken(const struct tpv_settings *settings, const struct tpv_snapshot *now);

/* Whether a counter has moved that is judged by its rate. */
bool tpv_rated_errors_grew(const struct tpv_snapshot *before, const struct tpv_snapshot *after);
bool tpv_nvlink_errors_grew(const struct tpv_snapshot *before, const struct tpv_snapshot *after);

/* Those of NVIDIA's driver, or all others, that have not been judged yet. */
void tpv_judge_incidents(struct tpv_judge *judge, struct tpv_incident_log *log, bool of_gpus,
                         struct tpv_reading uptime);

/* For NVML's reasons for low clocks. */
const char *tpv_slowdown_remedy(uint64_t reasons, bool whole_node);

/* Whether the card still shows the damage that an old Xid told of. */
bool tpv_snapshot_ailing(const struct tpv_snapshot *now);

#endif
