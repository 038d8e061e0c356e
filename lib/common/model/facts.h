/* What a rank says of itself before any check. A number that is not known is 0, and such text NULL.
 */
#ifndef TPV_MODEL_FACTS_H
#define TPV_MODEL_FACTS_H

#include "common/base/error.h"
#include "common/base/pool.h"
#include "common/model/gpu.h"
#include "common/model/nccl_origin.h"
#include "common/model/nccl_settings.h"

/* Set in a retest, it has the rank add what is too slow to read before every job: the obstacles,
 * and with the value "speed" also the handicap. */
#define TPV_CLOSER_LOOK "TPV_CLOSER_LOOK"

/* The step that the user is about to run, as the plugin describes it. */
struct tpv_step_shape {
    int tasks_per_node, gpus_per_node; /* at most */
    bool binds_gpus;                   /* each task will see only GPUs of its own */
    int cpus_per_node;                 /* where it has fewer than its job */
    bool container;
    bool unasked; /* only the site's default has it validated */
};

enum tpv_port_kind { TPV_PORT_INFINIBAND, TPV_PORT_ROCE, TPV_PORT_EFA };

/* An RDMA port that could carry a job's data. Text that is not known is "". */
struct tpv_port_facts {
    const char *adapter, *state; /* "mlx5_0", "Polling" */
    int number;
    enum tpv_port_kind kind;
    bool active;
    bool selected;  /* NCCL_IB_HCA leaves it to NCCL */
    bool gid_empty; /* the entry that NCCL_IB_GID_INDEX names */
    double gbps;
    int mtu;
    const char *gid_type, *pkey, *firmware;
};

struct tpv_facts {
    char host[64]; /* equal for ranks under one kernel and network */
    char version[32];
    struct tpv_gpu gpu;
    struct tpv_gpu_details details;
    int gpu_index;          /* the number that people know it by */
    int visible, allocated; /* the node's GPUs that the job sees, and that Slurm gave it */
    int cuda_version;       /* the driver's */
    char driver_release[32];
    char nccl_version[16];
    const char *nccl_path;
    struct tpv_nccl_origin nccl_origin;
    const char *hidden_nccl; /* the Python environment's own, which the library path hides */
    char hidden_version[16];
    struct tpv_nccl_settings nccl_settings;
    struct tpv_nccl_settings nccl_remarks;  /* settings that change nothing of its work */
    TPV_ARRAY(struct tpv_port_facts) ports; /* from the rank with a node's first GPU */
    int tasks;                              /* of the validating step */
    int open_files;                         /* the hard limit */
    int cpus, first_cpu;                    /* where it may use only some of the machine's */
    struct tpv_step_shape step;
    const char *leaf;         /* the node's lowest switch or block in Slurm's topology */
    const char *bad_topology; /* what Slurm said in its place, if that could not be read */

    const struct tpv_error *restricted; /* why it may have passive checks only */
    const struct tpv_error *no_nccl;    /* why it can have no collectives */

    const char *obstacles; /* ACS or an IOMMU above its GPU */
    const char *handicap;  /* a cause of slowness in its set-up */
};

#endif
