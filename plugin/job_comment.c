#include "plugin/job_comment.h"

#include "common/base/text.h"
#include "common/handoff/comment.h"
#include "plugin/hosts.h"

#include <stdlib.h>
#include <string.h>

#define PATIENCE_SECONDS 1.0

static void name_verdict(char *out, const struct tpv_listener *listener)
{
    snprintf(out, TPV_COMMENT_FIELD, "%s%s", tpv_verdict_name(listener->verdict),
             listener->culprits.count ? ":" : "");
    tpv_hosts_append(out, TPV_COMMENT_FIELD, &listener->culprits);
}

static void amend(const struct tpv_gate *gate, const char *answer, struct tpv_comment *ours)
{
    const bool wanted =
        gate->request.settings.record == TPV_RECORD_ALL || gate->listener.verdict > TPV_WARN;

    *ours->after = '\0';
    if (answer && strcmp(answer, "fault") == 0)
        name_verdict(ours->after, &gate->listener);
    else if (answer && wanted)
        tpv_text_copy(ours->after, sizeof ours->after, answer);
    if (answer)
        return;
    *ours->verdict = '\0';
    if (wanted)
        name_verdict(ours->verdict, &gate->listener);
    if (gate->subject->takes_spares)
        *ours->replaced = '\0';
    tpv_hosts_append(ours->replaced, sizeof ours->replaced, &gate->replaced);
}

static void write_comment(const struct tpv_gate *gate, const char *answer)
{
    const char *old = gate->job.info->comment;
    struct tpv_comment ours;

    tpv_comment_read(old, &ours);
    amend(gate, answer, &ours);

    char *text = tpv_comment_write(old, &ours);
    if (text && strcmp(text, old ? old : "") != 0)
        tpv_job_change(&gate->job, text, NULL);
    free(text);
}

/* The record is loaded again, since its owner may have changed the comment meanwhile. */
void tpv_job_comment(struct tpv_gate *gate, const char *answer)
{
    if (!gate->job.info || !gate->listener.lines[0] || gate->request.refusal[0] ||
        gate->request.settings.record == TPV_RECORD_OFF)
        return;

    const double usual = tpv_records_patience(PATIENCE_SECONDS);
    if (tpv_job_lives(&gate->job, gate->subject->job))
        write_comment(gate, answer);
    tpv_records_patience(usual);
}
