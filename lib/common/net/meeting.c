#include "common/net/meeting.h"

#include <stdlib.h>
#include <string.h>

size_t tpv_meeting_share(const struct tpv_meeting_call *call)
{
    return call->kind == TPV_MEET_BROADCAST && call->rank != call->root ? 0 : call->bytes;
}

size_t tpv_meeting_result(const struct tpv_meeting_call *call)
{
    return (size_t)call->bytes * (call->kind == TPV_MEET_GATHER ? call->size : 1);
}

void tpv_meetings_free(struct tpv_meeting *list)
{
    while (list) {
        struct tpv_meeting *next = list->next;

        free(list->guests);
        free(list->result);
        free(list);
        list = next;
    }
}

static struct tpv_meeting *convene(const struct tpv_meeting_call *call)
{
    struct tpv_meeting *meeting = calloc(1, sizeof *meeting);

    if (!meeting)
        return NULL;
    meeting->call = *call;
    meeting->guests = calloc(call->size, sizeof *meeting->guests);
    meeting->result = calloc(tpv_meeting_result(call) + 1, 1);
    if (meeting->guests && meeting->result)
        return meeting;
    tpv_meetings_free(meeting);
    return NULL;
}

static void keep_larger(unsigned char *result, const unsigned char *share, size_t bytes)
{
    for (size_t at = 0; at + sizeof(int64_t) <= bytes; at += sizeof(int64_t)) {
        int64_t kept, offered;

        memcpy(&kept, result + at, sizeof kept);
        memcpy(&offered, share + at, sizeof offered);
        if (offered > kept)
            memcpy(result + at, &offered, sizeof offered);
    }
}

static void contribute(struct tpv_meeting *meeting, const struct tpv_meeting_call *call,
                       const void *share)
{
    const size_t bytes = tpv_meeting_share(call);
    const size_t offset = call->kind == TPV_MEET_GATHER ? call->rank * bytes : 0;

    if (call->kind == TPV_MEET_MAX && meeting->arrived > 0)
        keep_larger(meeting->result, share, bytes);
    else if (bytes > 0)
        memcpy(meeting->result + offset, share, bytes);
}

int tpv_meeting_join(struct tpv_meeting **list, const struct tpv_meeting_call *call,
                     const void *share, int guest, struct tpv_meeting **complete,
                     struct tpv_error *err)
{
    *complete = NULL;
    if (call->rank >= call->size)
        return tpv_fail_bug(err, "a rank outside its team made an exchange");
    while (*list && (*list)->call.team != call->team)
        list = &(*list)->next;
    if (!*list)
        *list = convene(call);

    struct tpv_meeting *meeting = *list;
    if (!meeting)
        return tpv_fail_memory(err);
    if (meeting->call.kind != call->kind || meeting->call.size != call->size ||
        meeting->call.root != call->root || meeting->call.bytes != call->bytes)
        return tpv_fail_bug(err, "the ranks of a team made different exchanges");

    contribute(meeting, call, share);
    meeting->guests[meeting->arrived++] = guest;
    if (meeting->arrived == call->size) {
        *list = meeting->next;
        meeting->next = NULL;
        *complete = meeting;
    }
    return 0;
}
