/* What the hub makes of each message from an agent or its rank. */
#include "control/hub.h"

void tpv_line_reset(struct tpv_hub *hub, struct tpv_line *line)
{
    json_decref(line->now.records);
    json_decref(line->now.facts);
    tpv_meetings_free(line->meetings);
    line->meetings = NULL;
    line->now = (struct tpv_outcome){ .state = TPV_RANK_RUNNING };
    line->pulse = (struct tpv_pulse){ .starting = true, .permille = -1 };
    line->planned = line->stopping = false;
    line->progressed = line->heard = hub->clock;
}

void tpv_line_settle(struct tpv_hub *hub, struct tpv_line *line, enum tpv_rank_state state,
                     const struct tpv_error *error)
{
    const bool open = line->now.state == TPV_RANK_RUNNING ||
                      (line->now.state == TPV_RANK_FINISHED && state == TPV_RANK_DIED);

    if (!open || line->stopping)
        return;
    line->now.state = state;
    line->now.at = hub->clock;
    if (error)
        line->now.error = *error;
}

static void feel_pulse(struct tpv_hub *hub, struct tpv_line *line, const struct tpv_pulse *pulse)
{
    if (pulse->progress != line->pulse.progress)
        line->progressed = hub->clock;
    if (!line->pulse.stopped)
        line->stopped_since = hub->clock;
    line->pulse = *pulse;
    line->pulse.check[TPV_TRACE_TEXT - 1] = '\0';
    line->pulse.step[TPV_TRACE_TEXT - 1] = '\0';
    line->pulse.call[TPV_TRACE_TEXT - 1] = '\0';
}

static void mourn(struct tpv_hub *hub, struct tpv_line *line, struct tpv_gone *gone)
{
    gone->how.message[sizeof gone->how.message - 1] = '\0';
    gone->how.remedy[sizeof gone->how.remedy - 1] = '\0';
    feel_pulse(hub, line, &gone->last);
    line->alive = false;
    line->now.unkillable = gone->unkillable;

    /* A process that could not be started has a cause of its own. */
    if (gone->how.verdict != TPV_FAIL)
        tpv_line_settle(hub, line, TPV_RANK_ERROR, &gone->how);
    else if (line->now.state != TPV_RANK_FINISHED || !(gone->clean || gone->unkillable))
        tpv_line_settle(hub, line, TPV_RANK_DIED, &gone->how);
}

static void adjourn(struct tpv_hub *hub, struct tpv_meeting *meeting)
{
    for (uint32_t i = 0; i < meeting->arrived; i++) {
        struct tpv_line *guest = hub->lines[meeting->guests[i]];

        guest->now.meeting = false;
        tpv_wire_put(&guest->wire, TPV_MET, meeting->result, tpv_meeting_result(&meeting->call));
        tpv_hub_sent(hub, guest);
    }
    tpv_meetings_free(meeting);
}

static int meet(struct tpv_hub *hub, struct tpv_line *line, const struct tpv_frame *frame,
                struct tpv_error *err)
{
    struct tpv_meeting_call call;
    struct tpv_meeting *complete;

    if (!tpv_frame_struct(frame, &call, sizeof call) || call.anchor >= (uint32_t)hub->capacity ||
        !hub->lines[call.anchor] || call.size > (uint32_t)hub->capacity ||
        frame->bytes != sizeof call + tpv_meeting_share(&call))
        return tpv_fail_bug(err, "a rank made a malformed exchange");
    line->now.meeting = true;
    if (tpv_meeting_join(&hub->lines[call.anchor]->meetings, &call, frame->data + sizeof call,
                         line->rank, &complete, err) < 0)
        return -1;
    if (complete)
        adjourn(hub, complete);
    return 0;
}

static void hear_json(struct tpv_hub *hub, struct tpv_line *line, uint32_t type, json_t *said)
{
    struct tpv_error error;

    if (type == TPV_FACTS && !line->now.facts) {
        line->now.facts = json_incref(said);
    } else if (type == TPV_RECORD) {
        if (!line->now.records)
            line->now.records = json_object();
        if (json_object_set(line->now.records, tpv_json_get_text(said, "check"), said) < 0) {
            tpv_error_set(&error, TPV_UNTESTED, "Give the job more host memory.",
                          "the leader could not keep a result");
            tpv_line_settle(hub, line, TPV_RANK_ERROR, &error);
        }
    } else if (type == TPV_DONE && said && json_object_size(said) == 0) {
        tpv_line_settle(hub, line, TPV_RANK_FINISHED, NULL);
    } else if (type == TPV_DONE) {
        tpv_error_from_json(&error, said);
        tpv_line_settle(hub, line, TPV_RANK_ERROR, &error);
    }
    json_decref(said);
}

void tpv_line_hear(struct tpv_hub *hub, struct tpv_line *line, const struct tpv_frame *frame)
{
    struct tpv_error err;
    struct tpv_pulse pulse;
    struct tpv_gone gone;

    if (!line->alive)
        return;
    if (frame->type == TPV_PULSE) {
        if (tpv_frame_struct(frame, &pulse, sizeof pulse))
            feel_pulse(hub, line, &pulse);
        return;
    }

    line->progressed = hub->clock;
    if (frame->type == TPV_GONE && tpv_frame_struct(frame, &gone, sizeof gone))
        mourn(hub, line, &gone);
    else if (frame->type != TPV_MEET)
        hear_json(hub, line, frame->type, tpv_frame_json(frame));
    else if (!line->stopping && meet(hub, line, frame, &err) < 0)
        tpv_line_settle(hub, line, TPV_RANK_ERROR, &err);
}
