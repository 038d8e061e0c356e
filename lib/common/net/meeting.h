/* Where the calls of a team's members come together. */
#ifndef TPV_NET_MEETING_H
#define TPV_NET_MEETING_H

#include "common/base/error.h"

#include <stdbool.h>
#include <stdint.h>

struct tpv_seat {
    int job_rank; /* as users know it; in a retest it differs from the rank in the team */
    int node;     /* equal for ranks of one node */
};

enum tpv_meeting_kind { TPV_MEET_GATHER, TPV_MEET_BROADCAST, TPV_MEET_MAX };

struct tpv_meeting_call {
    uint64_t team; /* the same in every member */
    uint32_t kind;
    uint32_t rank, size, root;
    uint32_t bytes;  /* of one member's share */
    uint32_t anchor; /* the job rank of the first member */
};

struct tpv_meeting {
    struct tpv_meeting *next;
    struct tpv_meeting_call call; /* the first arrival's */
    uint32_t arrived;
    int *guests; /* whom to answer, in order of arrival */
    unsigned char *result;
};

/* The bytes that a caller hands in, and gets back. */
size_t tpv_meeting_share(const struct tpv_meeting_call *call);
size_t tpv_meeting_result(const struct tpv_meeting_call *call);

/* Adds a call to its team's meeting in the list. The last arrival gets the meeting in *complete,
 * taken off the list, and the others NULL. */
int tpv_meeting_join(struct tpv_meeting **list, const struct tpv_meeting_call *call,
                     const void *share, int guest, struct tpv_meeting **complete,
                     struct tpv_error *err);

/* Frees a meeting and all that follow it. */
void tpv_meetings_free(struct tpv_meeting *list);

#endif
