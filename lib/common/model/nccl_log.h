/* NCCL's own account of a rank, as its log gives it at the level INFO. */
#ifndef TPV_MODEL_NCCL_LOG_H
#define TPV_MODEL_NCCL_LOG_H

#include <stdbool.h>
#include <stddef.h>

#define TPV_NCCL_ADAPTERS 32
#define TPV_NCCL_WARNINGS 8
#define TPV_NCCL_WARNING_TEXT 320

enum tpv_nccl_use {
    TPV_USE_UNKNOWN, /* the log does not say */
    TPV_USE_OFF,
    TPV_USE_ON,
    TPV_USE_FAILED, /* NCCL tried */
};

struct tpv_nccl_adapter {
    char name[24];
    int mbps; /* 0 where the log has no rate */
};

/* Starts zeroed. Text that the log does not give stays empty. */
struct tpv_nccl_account {
    char network[32];  /* "IB", "Socket", "Libfabric", ... */
    char plugin[32];   /* the network plugin that was loaded, and perhaps not chosen */
    char provider[16]; /* libfabric's */
    char domain[64];   /* equal for GPUs that NVLink joins across nodes */
    int clique;        /* ranks in that domain */

    struct tpv_nccl_adapter adapters[TPV_NCCL_ADAPTERS]; /* by NCCL's numbers */
    int nadapters;
    char own_adapter[24]; /* that of its first connection over the network */

    /* Connections by transport. direct is those of network that use GPUDirect RDMA. */
    struct tpv_nccl_connections {
        int peer, shared_memory, network, direct;
    } connections;

    enum tpv_nccl_use gpudirect; /* on, if some adapter can do it */
    enum tpv_nccl_use nvls, mnnvl;

    /* The latest that differ. Those before a start that succeeded have proved harmless. */
    char warnings[TPV_NCCL_WARNINGS][TPV_NCCL_WARNING_TEXT];
    int nwarnings, nharmless;
    char last_words[120]; /* of any level */
};

/* One line of the log, which it points into. */
struct tpv_nccl_line {
    const char *text; /* NULL where the line is none of NCCL's own */
    bool warning;
    bool from_nvls; /* a warning of the code for NVLS */
};
struct tpv_nccl_line tpv_nccl_line(const char *line);

void tpv_nccl_account_add(struct tpv_nccl_account *account, struct tpv_nccl_line line);

/* Hands on each whole line of the file from *offset, and moves that past them. */
void tpv_nccl_log_read(int fd, size_t *offset, void (*take)(void *arg, const char *line),
                       void *arg);

/* The user's NCCL_DEBUG, or NULL where that asks for no log. */
const char *tpv_nccl_log_wanted(void);

/* Whether the connections between nodes go through the kernel's TCP. */
bool tpv_nccl_uses_sockets(const struct tpv_nccl_account *account);

/* On where some connection uses it. Without connections, off where no adapter could. */
enum tpv_nccl_use tpv_nccl_gpudirect(const struct tpv_nccl_account *account);

#endif
