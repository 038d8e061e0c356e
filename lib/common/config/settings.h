/* The options in force. Plain data without pointers, since each rank's process gets a copy. */
#ifndef TPV_CONFIG_SETTINGS_H
#define TPV_CONFIG_SETTINGS_H

#include "common/base/error.h"
#include "common/catalog/checks.h"
#include "common/catalog/thresholds.h"

#include <stdbool.h>
#include <stdint.h>

#define TPV_MAX_RANKS 65536
#define TPV_MAX_LOCAL_RANKS 256
#define TPV_MAX_DRILLS 8
#define TPV_MAX_PATH 4096
#define TPV_MAX_NAME 128
#define TPV_MAX_LIST 1024
#define TPV_MAX_SINCE 16384

#define TPV_QUICK_TIMEOUT 60

#define TPV_NO_LAUNCHER "off"
#define TPV_NO_HISTORY "off"
#define TPV_NCCL_AUTO "auto"
#define TPV_NCCL_SYSTEM "system"

enum tpv_backend { TPV_BACKEND_CUDA, TPV_BACKEND_HOST };
enum tpv_format {
    TPV_FORMAT_TEXT,
    TPV_FORMAT_JSON,
    TPV_FORMAT_JUNIT,
    TPV_FORMAT_PROMETHEUS,
    TPV_FORMAT_NODES,
    TPV_FORMAT_CSV,
    TPV_FORMAT_HTML
};
enum tpv_pairing { TPV_PAIRS_SAMPLE, TPV_PAIRS_ALL };
enum tpv_action { TPV_ACTION_STOP, TPV_ACTION_CONTINUE, TPV_ACTION_REQUEUE };
enum tpv_after { TPV_AFTER_QUICK, TPV_AFTER_PASSIVE, TPV_AFTER_OFF };
enum tpv_recorded { TPV_RECORD_ALL, TPV_RECORD_FAULTS, TPV_RECORD_OFF };

enum tpv_when {
    TPV_WHEN_COMMAND,
    TPV_WHEN_BEFORE,
    TPV_WHEN_AFTER,
    TPV_WHEN_PROLOG,
    TPV_WHEN_EPILOG,
    TPV_WHEN_HEALTH,
    TPV_WHEN_UNKNOWN, /* of a report that was stored without it */
};

/* Each is a tpv_vocabulary, in the order of its enumeration. */
const char *tpv_level_word(size_t level);
const char *tpv_backend_word(size_t backend);
const char *tpv_when_word(size_t when);

enum tpv_drill_kind {
    TPV_DRILL_CORRUPT,
    TPV_DRILL_MEMORY,
    TPV_DRILL_HANG,
    TPV_DRILL_CRASH,
    TPV_DRILL_SLOW,
    TPV_DRILL_COMPUTE,
};

enum {
#define UNIT(symbol, name, gives) tpv_unit_index_##symbol,
#include "common/catalog/units.def"
#undef UNIT
    TPV_DRILL_UNITS /* and in a drill, all of them */
};
const char *tpv_unit_word(size_t unit); /* a tpv_vocabulary, which ends with "all" */

#define TPV_DRILL_ALL (-1)  /* rank=all */
#define TPV_DRILL_NONE (-2) /* no rank= or peer= was given */

/* One --inject. */
struct tpv_drill {
    enum tpv_drill_kind kind;
    int rank;
    char node[TPV_MAX_NAME];   /* in place of rank */
    int peer;                  /* only the link to this rank */
    uint64_t min_bytes;        /* only messages of this size or more */
    char collective[16];       /* only allreduce, allgather, reducescatter, broadcast, alltoall or
                                  sendrecv */
    char reduction[8];         /* operator=: only sum, prod, min or max */
    bool across_nodes;         /* across-nodes: only communicators that span nodes */
    bool once;                 /* once: gone in every retest */
    char unless[TPV_MAX_NAME]; /* gone where this variable is set */
    double delay;              /* slow: seconds added to each message (0.02) */
    int unit, sm;              /* compute: where a bit flips (fp32 on SM 0) */
};

/* Both are in the order given. */
struct tpv_waivers {
    int count;
    enum tpv_id ids[TPV_ID_COUNT];
};
struct tpv_thresholds {
    int count;
    struct {
        enum tpv_threshold which;
        double value;
    } set[TPV_THRESHOLD_COUNT];
};

struct tpv_settings {
    enum tpv_level level;
    tpv_check_set checks; /* what level, checks and skip leave */
    enum tpv_backend backend;
    int ranks;      /* 0: one for each visible GPU */
    int tp;         /* 0: not given */
    int pp;         /* 0: not given */
    double timeout; /* for a job of a few nodes: see time_limits.h */
    bool has_timeout;
    double duration;
    enum tpv_pairing pairs;
    bool idle_layout, idle_duration; /* the user gave those options, and no check will use them */
    bool has_seed;
    uint64_t seed;                   /* below 2^63 */
    char nccl_library[TPV_MAX_PATH]; /* TPV_NCCL_AUTO, TPV_NCCL_SYSTEM, a file or a folder */
    char launcher[TPV_MAX_PATH];     /* words for tpv_strings_split, or TPV_NO_LAUNCHER */
    bool in_container;               /* the ranks are, by that launcher or with the user's tasks */
    char nvml_library[TPV_MAX_PATH];
    char interface[TPV_MAX_NAME]; /* for our own connections between nodes */

    enum tpv_format format;
    bool verbose;
    char report[TPV_MAX_PATH];
    char baseline[TPV_MAX_PATH];
    bool report_required, baseline_required; /* a file that cannot be used refuses the run */

    enum tpv_when when;

    /* Seconds that Slurm leaves for the run, or 0. Unlike a shorter timeout, this does not shorten
     * the patience after which a rank counts as hung. */
    double cut_off;
    double soft_limit; /* or 0: see tpv_config_set_soft_limit */

    enum tpv_action on_fail;
    enum tpv_action on_untested;
    int max_requeues;
    enum tpv_after after;
    int spares;
    enum tpv_recorded record;

    int program_status;        /* of the program that has failed, where when is TPV_WHEN_AFTER */
    char since[TPV_MAX_SINCE]; /* the node's counters at an earlier run: see model/counters.h */

    bool prolog;
    bool drain; /* off: a prolog only logs */
    int max_drained;
    bool site_job;              /* a job of root's that tests whole nodes for the site */
    char history[TPV_MAX_PATH]; /* a folder, or TPV_NO_HISTORY */
    char metrics[TPV_MAX_PATH];

    int expect_gpus;                 /* -1: not declared */
    int expect_nvlinks;              /* active links of each GPU; -1: not declared */
    char expect_ports[TPV_MAX_LIST]; /* normalised: "mlx5_0:400,mlx5_1:400", in Gb/s */
    double expect_busbw;             /* GB/s; 0: not declared */
    struct tpv_thresholds thresholds;
    struct tpv_waivers waivers;
    struct tpv_waivers job_waivers; /* those that hold for other nodes too */
    char sysroot[TPV_MAX_PATH];     /* prefix of /sys, /proc and /dev for the passive checks */

    int ndrills;
    struct tpv_drill drills[TPV_MAX_DRILLS];
};

/* Makes a job of root's such a one. Its value is the node to drain if it is the culprit, or "". */
#define TPV_ENV_SITE_JOB "TP_VALIDATE_SITE_JOB"

/* Whether this is one of root's runs. */
static inline bool tpv_is_the_sites(const struct tpv_settings *settings)
{
    return settings->prolog || settings->site_job;
}

bool tpv_is_waived(const struct tpv_waivers *waivers, enum tpv_id id);

bool tpv_threshold_is_set(const struct tpv_settings *settings, enum tpv_threshold threshold);
double tpv_threshold(const struct tpv_settings *settings, enum tpv_threshold threshold);

#endif
