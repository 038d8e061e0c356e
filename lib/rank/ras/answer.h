/* What NCCL's RAS answers to "verbose status". The text is the job's own, and may be anything. */
#ifndef TPV_RANK_RAS_ANSWER_H
#define TPV_RANK_RAS_ANSWER_H

#include <stdbool.h>
#include <stdint.h>

#define TPV_RAS_SUSPECTS 8

/* In order of gravity. */
enum tpv_ras_trouble { TPV_RAS_LAGS, TPV_RAS_FAILED, TPV_RAS_LOST };

struct tpv_ras_suspect {
    enum tpv_ras_trouble trouble;
    int rank, pid, gpu; /* in its communicator, and by NVML; each is -1 where RAS does not say */
    int ranks;          /* more than 1 for a group that is too large for RAS to list */
    char address[48];
    char what[96];            /* the collective that it lags in, or its error */
    long long launched, most; /* operations of that collective: its own, and the furthest rank's */
};

/* Plain data, so that ranks can pass it on. */
struct tpv_ras_answer {
    bool whole;
    uint64_t counts; /* a digest of all counts of operations */
    int count;
    struct tpv_ras_suspect suspects[TPV_RAS_SUSPECTS]; /* the gravest, and each process once */
};

/* Cuts the text up. */
void tpv_ras_parse(char *text, struct tpv_ras_answer *out);

/* Leaves in the later answer only what has lasted. A lag has not where any count has advanced. */
void tpv_ras_keep_lasting(const struct tpv_ras_answer *earlier, struct tpv_ras_answer *later);

#endif
