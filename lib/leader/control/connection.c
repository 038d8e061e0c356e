/* What the hub makes of each message from an agent or its rank. */
#include "leader/control/hub.h"

#include <stdlib.h>

void tpv_connection_reset(struct tpv_hub *hub, struct tpv_connection *conn)
{
    tpv_outcome_clear(&conn->now);
    tpv_meetings_free(conn->meetings);
    conn->meetings = NULL;
    conn->now = (struct tpv_outcome){ .state = TPV_RANK_RUNNING };
    conn->pulse = (struct tpv_pulse){ .starting = true, .permille = -1 };
    conn->planned = conn->stopping = false;
    conn->progressed = conn->heard = hub->clock;
}

void tpv_connection_settle(struct tpv_hub *hub, struct tpv_connection *conn,
                           enum tpv_rank_state state, const struct tpv_error *error)
{
    const bool open = conn->now.state == TPV_RANK_RUNNING ||
                      (conn->now.state == TPV_RANK_FINISHED && state == TPV_RANK_DIED);

    if (!open || conn->stopping)
        return;
    conn->now.state = state;
    conn->now.at = hub->clock;
    if (error)
        conn->now.error = *error;
}

static void note_pulse(struct tpv_hub *hub, struct tpv_connection *conn,
                       const struct tpv_pulse *pulse)
{
    if (pulse->progress != conn->pulse.progress)
        conn->progressed = hub->clock;
    if (!conn->pulse.stopped)
        conn->stopped_since = hub->clock;
    conn->pulse = *pulse;
    if (pulse->check < 0 || pulse->check > TPV_CHECK_COUNT)
        conn->pulse.check = 0;
    conn->pulse.step[TPV_TRACE_TEXT - 1] = '\0';
    conn->pulse.call[TPV_TRACE_TEXT - 1] = '\0';
}

static void note_exit(struct tpv_hub *hub, struct tpv_connection *conn, struct tpv_gone *gone)
{
    gone->how.message[sizeof gone->how.message - 1] = '\0';
    gone->how.remedy[sizeof gone->how.remedy - 1] = '\0';
    if (gone->how.id >= TPV_ID_COUNT)
        gone->how.id = TPV_ID_ERROR;
    note_pulse(hub, conn, &gone->last);
    conn->alive = false;
    conn->now.unkillable = gone->unkillable;
    conn->now.from_outside |= gone->from_outside && !conn->stopping;

    /* A process that could not be started has a cause of its own. */
    if (gone->how.verdict != TPV_FAIL)
        tpv_connection_settle(hub, conn, TPV_RANK_ERROR, &gone->how);
    else if (conn->now.state != TPV_RANK_FINISHED || !(gone->clean || gone->unkillable))
        tpv_connection_settle(hub, conn, TPV_RANK_DIED, &gone->how);
}

static void answer_meeting(struct tpv_hub *hub, struct tpv_meeting *meeting)
{
    for (uint32_t i = 0; i < meeting->arrived; i++) {
        struct tpv_connection *guest = hub->connections[meeting->guests[i]];

        guest->now.meeting = false;
        tpv_wire_put(&guest->wire, TPV_MET, meeting->result, tpv_meeting_result(&meeting->call));
        tpv_hub_sent(hub, guest);
    }
    tpv_meetings_free(meeting);
}

static int meet(struct tpv_hub *hub, struct tpv_connection *conn, const struct tpv_frame *frame,
                struct tpv_error *err)
{
    struct tpv_meeting_call call;
    struct tpv_meeting *complete;

    if (!tpv_frame_struct(frame, &call, sizeof call) || call.anchor >= (uint32_t)hub->capacity ||
        !hub->connections[call.anchor] || call.size > (uint32_t)hub->capacity ||
        frame->bytes != sizeof call + tpv_meeting_share(&call))
        return tpv_fail_bug(err, "a rank made a malformed exchange");
    conn->now.meeting = true;
    if (tpv_meeting_join(&hub->connections[call.anchor]->meetings, &call, frame->data + sizeof call,
                         conn->rank, &complete, err) < 0)
        return -1;
    if (complete)
        answer_meeting(hub, complete);
    return 0;
}

static int take_result(struct tpv_connection *conn, json_t *json, struct tpv_error *err)
{
    struct tpv_result *result = calloc(1, sizeof *result);

    if (!result)
        return tpv_fail_memory(err);

    struct tpv_reader reader = { &result->pool, .closed = true };
    tpv_result_from_json(&reader, json, result);

    const int rc = result->pool.exhausted ? tpv_fail_memory(err)
                   : reader.failed
                       ? tpv_fail_bug(err, "a rank's result is malformed: %s", reader.why)
                       : 0;
    if (rc == 0) { /* a check that looks twice sends all again */
        struct tpv_result *earlier = conn->now.results[result->check];

        conn->now.results[result->check] = result;
        result = earlier;
    }
    if (result)
        tpv_result_clear(result);
    free(result);
    return rc;
}

static int take_facts(struct tpv_connection *conn, json_t *json, struct tpv_error *err)
{
    struct tpv_reader reader = { &conn->pool, .closed = true };

    tpv_facts_from_json(&reader, json, &conn->facts);
    if (conn->pool.exhausted)
        return tpv_fail_memory(err);
    if (reader.failed)
        return tpv_fail_bug(err, "a rank's facts are malformed: %s", reader.why);
    conn->now.facts = &conn->facts;
    return 0;
}

static int take_account(struct tpv_connection *conn, json_t *json, struct tpv_error *err)
{
    struct tpv_reader reader = { .closed = true };

    if (!conn->now.nccl && !(conn->now.nccl = malloc(sizeof *conn->now.nccl)))
        return tpv_fail_memory(err);
    tpv_nccl_account_from_json(&reader, json, conn->now.nccl);
    return reader.failed ? tpv_fail_bug(err, "NCCL's account is malformed: %s", reader.why) : 0;
}

/* -1 for the rank's own error too. */
static int take_json(struct tpv_hub *hub, struct tpv_connection *conn, uint32_t type, json_t *json,
                     struct tpv_error *err)
{
    if (type == TPV_FACTS)
        return take_facts(conn, json, err);
    if (type == TPV_ACCOUNT)
        return take_account(conn, json, err);
    if (type == TPV_RESULT)
        return take_result(conn, json, err);
    if (type == TPV_DONE && json_is_object(json) && json_object_size(json) == 0) {
        tpv_connection_settle(hub, conn, TPV_RANK_FINISHED, NULL);
        return 0;
    }
    tpv_error_from_json(&(struct tpv_reader){ .closed = true }, json, err);
    err->verdict = TPV_MAX(err->verdict, TPV_UNTESTED); /* an error never passes */
    return -1;
}

void tpv_connection_hear(struct tpv_hub *hub, struct tpv_connection *conn,
                         const struct tpv_frame *frame)
{
    struct tpv_error err;
    struct tpv_pulse pulse;
    struct tpv_gone gone;

    if (!conn->alive)
        return;
    if (frame->type == TPV_PULSE) {
        if (tpv_frame_struct(frame, &pulse, sizeof pulse))
            note_pulse(hub, conn, &pulse);
        return;
    }

    conn->progressed = hub->clock;
    if (frame->type == TPV_GONE && tpv_frame_struct(frame, &gone, sizeof gone)) {
        note_exit(hub, conn, &gone);
    } else if (frame->type != TPV_MEET) {
        json_t *json = tpv_frame_json(frame);

        if (take_json(hub, conn, frame->type, json, &err) < 0)
            tpv_connection_settle(hub, conn, TPV_RANK_ERROR, &err);
        json_decref(json);
    } else if (!conn->stopping && meet(hub, conn, frame, &err) < 0) {
        tpv_connection_settle(hub, conn, TPV_RANK_ERROR, &err);
    }
}
