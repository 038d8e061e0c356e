/* Xids, the driver's reports of trouble, and the kernel log that holds them. */
#ifndef TPV_RANK_HEALTH_XID_H
#define TPV_RANK_HEALTH_XID_H

#include <stdbool.h>
#include <stddef.h>

#define TPV_MAX_XIDS 256
#define TPV_XID_ADDRESS 16

/* In order of gravity. */
enum tpv_xid_class { TPV_XID_HARMLESS, TPV_XID_DOUBTFUL, TPV_XID_FATAL };

struct tpv_xid {
    char address[TPV_XID_ADDRESS]; /* "0000:9b:00", without the function */
    unsigned code;
    enum tpv_xid_class class;
    bool fresh; /* from this run */
};

/* The Xids that matter since the driver last loaded, each once. */
struct tpv_xid_log {
    double since, until;           /* times in the log between which a record is fresh */
    char subject[TPV_XID_ADDRESS]; /* of a message that goes on in the next records */
    int count;
    struct tpv_xid xids[TPV_MAX_XIDS];
};

/* Takes in a record of /dev/kmsg, or a line of dmesg, which without a time counts as fresh. */
void tpv_xid_parse(struct tpv_xid_log *log, const char *line);

/* text is the rest of the driver's message, if there is one. */
void tpv_xid_add(struct tpv_xid_log *log, const char *pci, unsigned code, const char *text,
                 bool fresh);

/* The kernel log, or -1 with errno. */
int tpv_xid_open(const char *sysroot);

/* Takes in what it has gained since the last call. */
void tpv_xid_read(struct tpv_xid_log *log, int fd);

/* A log that counts as fresh what was written since that value of tpv_now(). */
void tpv_xid_begin(struct tpv_xid_log *log, double since);

/* The gravest of that GPU, or with NULL of any, and a fresh one before an old; or NULL. */
const struct tpv_xid *tpv_xid_gravest(const struct tpv_xid_log *log, const char *pci);

/* The driver waits for such a card's firmware while it holds a lock that all callers need. */
static inline bool tpv_xid_blocks_driver(unsigned code)
{
    return code == 119;
}

const char *tpv_xid_meaning(unsigned code);
const char *tpv_xid_remedy(const struct tpv_xid *xid);

#endif
