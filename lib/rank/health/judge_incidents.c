/* The rule for the kernel's messages: what is fresh counts in full, and what is old fades. */
#include "common/base/text.h"
#include "rank/health/judge.h"

static bool has_faded(struct tpv_judge *judge, const struct tpv_incident *incident,
                      struct tpv_reading uptime)
{
    if (incident->kind->afterlife != TPV_WARNS_A_WHILE)
        return incident->kind->afterlife == TPV_ONLY_NOTED;
    return (double)uptime.value - incident->seconds >
           3600 * tpv_judge_threshold(judge, TPV_THRESHOLD_LOG_HOURS);
}

void tpv_judge_incidents(struct tpv_judge *judge, struct tpv_incident_log *log, bool of_gpus,
                         struct tpv_reading uptime)
{
    for (struct tpv_incident *it = log->each; it < log->each + log->count; it++) {
        const struct tpv_incident_kind *kind = it->kind;
        char text[320] = "";

        if (it->told || kind->of_gpus != of_gpus)
            continue;
        it->told = true;
        tpv_text_append(text, sizeof text, "the kernel logged %s", kind->meaning);
        if (*it->subject)
            tpv_text_append(text, sizeof text, " (%s)", it->subject);
        tpv_text_append(text, sizeof text, " %s the run%s%s", it->fresh ? "during" : "before",
                        *it->quote ? ": " : "", it->quote);
        if (!it->fresh && has_faded(judge, it, uptime))
            tpv_result_note(judge->res, "%s", text);
        else
            tpv_judge_find(judge,
                           TPV_FINDING(kind->id, .verdict = it->fresh ? kind->verdict : TPV_WARN),
                           "%s", text);
    }
}
