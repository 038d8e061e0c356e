/* What Slurm's own files say of this node's GPUs. */
#ifndef TPV_RANK_HEALTH_GRES_H
#define TPV_RANK_HEALTH_GRES_H

#include "rank/health/survey.h"

#define TPV_MAX_MINORS 256

struct tpv_gres {
    bool autodetect;             /* by NVML, which makes Slurm count in NVML's order */
    bool unclear;                /* Links, Include or other files may give yet another order */
    bool constrained;            /* a cgroup will confine the job to its device files */
    bool shared;                 /* the node offers shards or MPS */
    int files;                   /* how many of the next are set */
    bool minors[TPV_MAX_MINORS]; /* File= names /dev/nvidiaN */
};

/* Reads gres.conf, slurm.conf and cgroup.conf. What is unreadable leaves its members zero. */
void tpv_gres_read(const char *sysroot, struct tpv_gres *out);

/* Takes in one line of any of them, which it cuts up. */
void tpv_gres_parse(char *line, const char *node, struct tpv_gres *gres);

/* Whether a list such as "a[01-04,7]b,c" holds the name. */
bool tpv_ranges_hold(const char *list, const char *name);

#endif
