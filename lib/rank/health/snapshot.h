/* What NVML says of the node's cards, as plain data, and the calls that collect it. */
#ifndef TPV_RANK_HEALTH_SNAPSHOT_H
#define TPV_RANK_HEALTH_SNAPSHOT_H

#include "rank/health/survey.h"

#define TPV_MAX_INSTANCES 448
#define TPV_MAX_NVLINKS 64
#define TPV_MAX_OCCUPANTS 256

/* From TPV_BLOCKED on, an answer concerns the whole card, and nothing more is asked of it. */
enum tpv_answer {
    TPV_UNSUPPORTED, /* the card has no such thing */
    TPV_KNOWN,
    TPV_MISSING, /* the driver lacks the call */
    TPV_DENIED,
    TPV_UNEXPECTED,
    TPV_BLOCKED,
    TPV_LOST,
    TPV_NEEDS_RESET,
    TPV_UNPOWERED,
};

struct tpv_reading {
    enum tpv_answer answer;
    uint64_t value; /* 0 unless known */
};

static inline bool tpv_known(struct tpv_reading reading)
{
    return reading.answer == TPV_KNOWN;
}

/* Known where either is. */
static inline struct tpv_reading tpv_sum(struct tpv_reading a, struct tpv_reading b)
{
    return (struct tpv_reading){ tpv_known(b) ? TPV_KNOWN : a.answer, a.value + b.value };
}

/* The whole number that a file starts with. */
struct tpv_reading tpv_file_reading(const char *folder, const char *name);

/* What NVML gives for a GPU that the driver cannot start or reach. */
#define TPV_NVML_UNKNOWN 999

/* Why a card cannot be asked. There is no trouble while call is NULL. */
struct tpv_trouble {
    enum tpv_answer answer;
    const char *call;
    int code;
};

/* Says what the trouble means for a card that the job relies on. Returns -1. */
int tpv_trouble_explain(const struct tpv_trouble *trouble, struct tpv_error *err);

struct tpv_card {
    struct tpv_gpu gpu; /* parts may be empty where the card is in trouble */
    int minor;          /* the N of /dev/nvidiaN, or -1 */
    bool mig;
    bool guest; /* a hypervisor hands it to this machine */
    struct tpv_trouble trouble;
    void *handle;
};

/* A module sits on a board that wires all of its lanes and NVLinks. A card sits in a slot, with or
 * without bridges. Some names are given to both. */
enum tpv_form { TPV_FORM_CARD, TPV_FORM_EITHER, TPV_FORM_MODULE };
enum tpv_form tpv_model_form(const char *name);

/* How many NVLinks the model has, if it was sold with some turned off; or 0. */
int tpv_model_capped_nvlinks(const char *name);

struct tpv_instance {
    char uuid[64];
    int card;
    void *handle;
};

/* The cards in NVML's order, and their MIG instances. */
struct tpv_inventory {
    int count, ninstances;
    int driver; /* its branch, such as 580; 0 if unknown */
    struct tpv_card cards[TPV_MAX_NODE_GPUS];
    struct tpv_instance instances[TPV_MAX_INSTANCES];
};

/* Taken once in a process. NULL where the driver is unusable. */
const struct tpv_inventory *tpv_inventory(const struct tpv_settings *settings,
                                          struct tpv_error *err);

/* The card that is this GPU or holds it as a MIG instance, and that instance; or NULL. */
const struct tpv_card *tpv_inventory_card(const struct tpv_inventory *inventory,
                                          const struct tpv_gpu *gpu);
const struct tpv_instance *tpv_inventory_instance(const struct tpv_inventory *inventory,
                                                  const char *uuid);

/* Whether MIG is on without an instance, so that CUDA cannot use the card. */
bool tpv_card_undivided(const struct tpv_inventory *inventory, const struct tpv_card *card);

/* Another job's card, which a cgroup or the device file's mode keeps from this process. */
bool tpv_card_hidden(const struct tpv_card *card);

/* How long the node has been up, in seconds. */
struct tpv_reading tpv_uptime(const char *sysroot);

/* Names the cards that NVML could not, from the kernel module's own list. */
void tpv_inventory_name_silent(struct tpv_inventory *inventory, const char *sysroot);

/* That list alone, for when NVML does not answer. Its cards have no handles. */
void tpv_inventory_of_module(struct tpv_inventory *inventory, const char *sysroot);

#define TPV_CLOCKS_PINNED 0x2U
#define TPV_CLOCKS_POWER_CAP 0x4U
#define TPV_CLOCKS_SLOWDOWN 0x8U
#define TPV_CLOCKS_SOFT_THERMAL 0x20U
#define TPV_CLOCKS_THERMAL 0x40U
#define TPV_CLOCKS_BRAKE 0x80U
#define TPV_CLOCKS_HARDWARE (TPV_CLOCKS_SLOWDOWN | TPV_CLOCKS_THERMAL | TPV_CLOCKS_BRAKE)

struct tpv_memory_state {
    struct tpv_reading uncorrected, sram_threshold;
    struct tpv_reading remapped_rows, remap_pending, remap_failure;
    struct tpv_reading repair_pending, unrepairable;
    struct tpv_reading retired_pages, retirement_pending;
};

struct tpv_clock_state {
    struct tpv_reading reasons; /* of the first sample */
    uint64_t held;              /* the hardware's bits, if some were set in every sample */
    int alike;                  /* how many cards the node has, if all of several share them */
    struct tpv_reading thermal_ns, brake_ns;
};

struct tpv_pcie_errors {
    struct tpv_reading correctable, nonfatal, fatal;
};

struct tpv_pcie_state {
    struct tpv_reading generation, max_generation, width, max_width, replays;
    /* Driver and kernel each miss the errors that the other, or the firmware, clears first. */
    struct tpv_pcie_errors errors, kernel_errors;
    unsigned like_width; /* the most lanes of a card of this model, where this one lacks some */
    bool c2c;            /* it has NVLink to a Grace CPU; asked only of a link that falls short */
};

struct tpv_nvlink {
    struct tpv_reading up; /* active or asleep */
    struct tpv_reading replays, recoveries, failed_recoveries;
    struct tpv_reading crc_errors;    /* from Blackwell on: of packets and symbols */
    struct tpv_reading lesser_errors; /* that a retry mends, or that arose on another link */
    double symbol_ber, effective_ber;
};

struct tpv_nvlink_state {
    struct tpv_reading count;
    int up, down;       /* the rest could not be read */
    int switched_peers; /* how many a card of this model has up to a switch, if that is more */
    int meshed_peers;   /* how many one has to other GPUs, if that is more and all that it has */
    bool switched;      /* its links lead to a switch */
    bool meshed;        /* some are down, and the rest lead to several GPUs */
    bool beside_mig;    /* another card is divided, which turns off the links that end there */
    struct tpv_nvlink links[TPV_MAX_NVLINKS];
};

enum { TPV_FABRIC_NONE, TPV_FABRIC_NOT_STARTED, TPV_FABRIC_STARTING, TPV_FABRIC_COMPLETED };
enum { TPV_FABRIC_DEGRADED, TPV_FABRIC_REROUTING, TPV_FABRIC_UNHEALTHY, TPV_FABRIC_TIMED_OUT };

enum { TPV_FABRIC_SUMMARY_UNHEALTHY = 2, TPV_FABRIC_SUMMARY_LIMITED };

struct tpv_fabric_state {
    struct tpv_reading state, health;
    int status;
    unsigned summary;
    bool others_registered;    /* while this card has not */
    unsigned char cluster[16]; /* all zeros where NVLink ends at the node */
    unsigned clique;
};

/* Each flag has two bits, of which 1 means true, and both 0 and 2 do not. */
static inline bool tpv_fabric_flag(const struct tpv_fabric_state *fabric, int flag)
{
    return (fabric->health.value >> (2 * flag) & 3) == 1;
}

static inline bool tpv_fabric_pending(const struct tpv_fabric_state *fabric)
{
    return fabric->state.value == TPV_FABRIC_NOT_STARTED ||
           fabric->state.value == TPV_FABRIC_STARTING;
}

static inline bool tpv_fabric_recovering(const struct tpv_fabric_state *fabric)
{
    return tpv_fabric_flag(fabric, TPV_FABRIC_REROUTING) ||
           tpv_fabric_flag(fabric, TPV_FABRIC_TIMED_OUT);
}

enum {
    TPV_RECOVERY_NONE,
    TPV_RECOVERY_RESET,
    TPV_RECOVERY_REBOOT,
    TPV_RECOVERY_DRAIN_PEERS,
    TPV_RECOVERY_DRAIN_AND_RESET,
    TPV_RECOVERY_IMEX,
};

struct tpv_snapshot {
    double taken;
    struct tpv_reading uptime; /* of the node, in seconds */
    struct tpv_trouble trouble;
    bool mig, guest;
    enum tpv_form form;
    int capped_nvlinks;
    struct tpv_reading recovery_action;
    struct tpv_memory_state memory;
    struct tpv_clock_state clocks;
    struct tpv_pcie_state pcie;
    struct tpv_nvlink_state nvlink;
    struct tpv_fabric_state fabric;
};

/* Links train, and services start, for some minutes after the boot. */
static inline bool tpv_just_booted(const struct tpv_snapshot *now)
{
    return tpv_known(now->uptime) && now->uptime.value < 300;
}

/* From NVML and sysfs. It waits only to see whether a slowdown lasts. */
void tpv_take_snapshot(const char *sysroot, const struct tpv_inventory *inventory,
                       const struct tpv_card *card, struct tpv_snapshot *out);

/* NVML's part of that. */
void tpv_collect_snapshot(const struct tpv_inventory *inventory, const struct tpv_card *card,
                          struct tpv_snapshot *out);

/* One way, in GB/s, over the links that reach peer, or with NULL over all that are up. */
double tpv_collect_nvlink_gbps(const struct tpv_card *card, const struct tpv_card *peer);
void tpv_collect_ceilings(const struct tpv_settings *settings,
                          const struct tpv_inventory *inventory, const struct tpv_card *card,
                          struct tpv_ceilings *out);
void tpv_collect_details(const struct tpv_card *card, bool with_links, struct tpv_gpu_details *out);
bool tpv_collect_sample(const struct tpv_card *card, struct tpv_load_sample *out);

struct tpv_occupant {
    unsigned pid;
    uint64_t bytes; /* 0 if unknown */
};

/* The compute processes on a card's or an instance's handle: their number, or 0 if unknown. */
int tpv_collect_occupants(void *handle, struct tpv_occupant out[TPV_MAX_OCCUPANTS]);

/* Xids as NVML announces them, which needs no access to the kernel log. NULL if it will not. */
struct tpv_xid_listener;
struct tpv_xid_listener *tpv_xid_listen(const struct tpv_card *card);
bool tpv_xid_heard(struct tpv_xid_listener *listener, unsigned *xid);
void tpv_xid_stop(struct tpv_xid_listener *listener);

/* Lowers the maxima to what sysfs gives for card and slot: the driver does not always allow for it.
 */
void tpv_pcie_allow_for_slot(const char *sysroot, const char *pci, struct tpv_pcie_state *pcie);

/* The transfer rate of one lane, in GT/s; 0 for generation 0. */
double tpv_pcie_gts(unsigned generation);

#endif
