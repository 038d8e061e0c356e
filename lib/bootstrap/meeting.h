/* Where the calls of a team's members come together. */
#ifndef TPV_BOOTSTRAP_MEETING_H
#define TPV_BOOTSTRAP_MEETING_H

#include "bootstrap/team.h"

#include <stdbool.h>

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
