/* Xids, the driver's reports of trouble. */
#ifndef TPV_RANK_HEALTH_XID_H
#define TPV_RANK_HEALTH_XID_H

#include <stdbool.h>
#include <stddef.h>

#define TPV_MAX_XIDS 256
#define TPV_MAX_RECOVERIES 32
#define TPV_XID_ADDRESS 16

/* In order of gravity. */
enum tpv_xid_class { TPV_XID_HARMLESS, TPV_XID_DOUBTFUL, TPV_XID_FATAL };

struct tpv_xid {
    char address[TPV_XID_ADDRESS]; /* "0000:9b:00", without the function */
    unsigned code;
    enum tpv_xid_class class;
    bool fresh;    /* from this run */
    bool of_probe; /* from the probe that precedes the line with which the driver loads */
};

/* The Xids that matter since the driver last loaded, each once. */
struct tpv_xid_log {
    char subject[TPV_XID_ADDRESS]; /* of a message that goes on in the next records */
    int count, nrecoveries, nprograms;
    struct tpv_xid
        programs[TPV_MAX_RECOVERIES]; /* each GPU's first fresh one of a program's making */
    struct tpv_xid xids[TPV_MAX_XIDS];
    struct {
        char address[TPV_XID_ADDRESS];
        bool over;
    } recoveries[TPV_MAX_RECOVERIES]; /* that the driver has asked for */
};

/* Takes in a message of the driver's, without its "NVRM: ". */
void tpv_xid_parse(struct tpv_xid_log *log, const char *text, bool fresh);

/* Takes in what NVML has announced. The driver's own line, if the log has it, says more. */
void tpv_xid_add_event(struct tpv_xid_log *log, const char *pci, unsigned code);

/* Forgets what came before, except what that load's probe has found. */
void tpv_xid_driver_loaded(struct tpv_xid_log *log);

/* If so, the driver's present recovery action tells whether the GPU has been reset since. */
bool tpv_xid_recovery_was_asked(const struct tpv_xid_log *log, const struct tpv_xid *xid);

/* The gravest of that GPU, or with NULL of any, and a fresh one before an old; or NULL. */
const struct tpv_xid *tpv_xid_gravest(const struct tpv_xid_log *log, const char *pci);

/* The code of a fresh one that a kernel on that GPU has caused by itself, or 0. */
unsigned tpv_xid_of_program(const struct tpv_xid_log *log, const char *pci);

/* The driver waits for such a card's firmware while it holds a lock that all callers need. */
static inline bool tpv_xid_blocks_driver(unsigned code)
{
    return code == 119;
}

bool tpv_xid_is_of_nvlink(unsigned code);
const char *tpv_xid_meaning(unsigned code);
const char *tpv_xid_remedy(const struct tpv_xid *xid);

#endif
